/* Takes out of library code all that only a type checker reads, so that types cost nothing when it is imported:
 * annotations, `if TYPE_CHECKING` blocks, `@overload` definitions, `cast`, `TypeVar`s, and the imports that
 * served only those. */
#pragma once

#include "lang/syntax/tree.h"

MUST_CHECK bool erase_typing(Tree *tree);

/* A string literal that holds the source text of `expression`. */
Node *quote_expression(Tree *tree, const Node *expression);
