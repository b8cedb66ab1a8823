/* Parses a source into a tree, and says what is wrong with one that is not in the language. */
#pragma once

#include "lang/syntax/tree.h"

/* Sets `tree->root` to a list of statements. A lone expression becomes a `return` of it. */
MUST_CHECK bool parse(Tree *tree, bool expression_only);
