/* Does arithmetic on literals at compile time, where C gives just what the VM would. */
#pragma once

#include "lang/syntax/tree.h"

/* Turns the node into a literal if it can. Its children have been folded already. */
void fold_constants(Node *node);
