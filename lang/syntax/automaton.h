/* The entry points of the automaton that lemon makes from grammar.y. */
#pragma once

#include "lang/syntax/lexer.h"
#include "lang/syntax/tree.h"

size_t automaton_size(void);
void grammarInit(void *automaton, Tree *tree);
/* Takes one token. */
void grammar(void *automaton, int kind, Token token);
