/* The grammar's longer actions: those that check what a rule, kept loose to stay LALR(1), has let through.
 * After a failure they do nothing, since the lists that they walk may then hold the spare node. */
#pragma once

#include "lang/syntax/literals.h"

Node *action_name(Tree *tree, NodeKind kind, Token name, Node *operand);
Text *action_dotted(Tree *tree, const Text *front, Token name);
/* `alias` is a NAME, or NULL to bind the first part of `path`. */
Node *action_imported(Tree *tree, uint32_t start, Text *path, Node *alias);

/* In a pattern, `_` is no variable. */
Node *action_capture(Tree *tree, Node *name);

Node *action_parentheses(Tree *tree, uint32_t start, Node *inside);
Node *action_braces(Tree *tree, uint32_t start, Node *entries);
Node *action_comprehension(Tree *tree, NodeKind kind, uint32_t start, Node *element, Node *clauses);
Node *action_keyword(Tree *tree, Node *name, Token sign, Node *value);
/* These check the order of a list, and give it back. `closing` is the parenthesis or comma after the arguments. */
Node *action_arguments(Tree *tree, Token opening, Node *arguments, Token closing);
Node *action_parameters(Tree *tree, Node *parameters);
Node *action_with_items(Tree *tree, Node *items);

/* `sign` is the `=` that asks for the expression's own text, and `conversion` the name after `!`. Either may be zero.
 */
NodeList action_field(Tree *tree, Token opening, Node *value, Token sign, Token conversion, Node *specification);
