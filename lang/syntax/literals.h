/* Reads the value of a token: a name, a number, or a string with its escapes. Failures go to the tree's error. */
#pragma once

#include "lang/syntax/lexer.h"
#include "lang/syntax/tree.h"

/* Checked and normalised as Unicode's rules for identifiers ask. */
Text *literal_name(Tree *tree, Token token);

Node *literal_number(Tree *tree, Token token);

/* A whole string or bytes literal, or the text between an f-string's fields. */
Node *literal_string(Tree *tree, Token token);

/* Makes one node of literals and fields that stand side by side. */
Node *literal_join(Tree *tree, uint32_t start, Node *parts, bool is_formatted);
