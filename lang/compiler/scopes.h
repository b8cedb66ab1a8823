/* Finds the variable that each name means, and checks the rules that the grammar leaves out: what may be assigned
 * to, and where `yield`, `return` and `nonlocal` may stand.
 *
 * List, set and dict comprehensions have scopes of their own, but run in the frame of the code around them. */
#pragma once

#include "lang/syntax/tree.h"

typedef enum ScopeKind { SCOPE_TOP, SCOPE_CLASS, SCOPE_FUNCTION, SCOPE_COMPREHENSION } ScopeKind;

typedef enum Storage { STORAGE_GLOBAL, STORAGE_NAMESPACE, STORAGE_FRAME } Storage;

enum {
    SYMBOL_READ = 1,
    SYMBOL_ASSIGNED = 2,
    SYMBOL_PARAMETER = 4,
    SYMBOL_GLOBAL = 8,
    SYMBOL_NONLOCAL = 16,
    SYMBOL_DELETED = 32,   /* So an assignment does not prove it bound. */
    SYMBOL_VOLATILE = 64,  /* `:=` can change it in the middle of an expression. */
    SYMBOL_CAPTURED = 128, /* By an inner function, and so lives in a cell. */
    SYMBOL_IMPORTED = 256,
};

typedef struct Scope Scope;

/* A name as one scope sees it. */
typedef struct Symbol {
    Text *name;
    Scope *scope;
    struct Symbol *next;
    struct Symbol *variable; /* With STORAGE_FRAME, the symbol in the scope that owns it. */
    Extent first_use;
    uint16_t flags;
    uint8_t storage;
    bool is_bound;  /* For the generator: whether every path to the code that it is at has assigned it. */
    uint32_t place; /* Its register, likewise. */
} Symbol;

struct Scope {
    ScopeKind kind;
    Scope *parent, *frame; /* `frame` is the nearest scope that is no comprehension. */
    Scope *next;           /* All scopes, each before those within it. */
    Scope *next_in_frame;  /* From a frame's scope on, its comprehensions. */
    Node *node;
    Text *name, *class_name;
    Table table;
    Symbol *symbols, **last_symbol;
    Symbol *class_cell; /* A class's `__class__`; for a function that names `super`, its use of that. */
    bool is_generator, has_namespace;
    uint32_t child_number; /* For the generator: its index among its frame's children, plus one. */
};

static inline bool scope_is_async(const Scope *scope) {
    return scope->node && scope->node->kind == NODE_FUNCTION && scope->node->detail;
}

/* Whether a pattern is an expression, to which the subject is compared. */
static inline bool pattern_is_value(const Node *node) {
    return node_is_constant(node) || node->kind == NODE_ATTRIBUTE || node->kind == NODE_NEGATIVE ||
           node->kind == NODE_BINARY;
}

/* Replaces the text of each NAME with its symbol, and folds constants. Gives the top scope, or NULL. */
Scope *resolve_scopes(Tree *tree, bool has_namespace);
