/* The syntax tree. Every node has the same shape: a kind, a payload, and a few children, each the head of a list.
 * So a pass can walk any node through `children`, and name the parts of those that it cares about. */
#pragma once

#include "lang/bytecode/operators.h"
#include "lang/syntax/source.h"
#include "lang/syntax/table.h"

/* Each kind, with its number of children and what an error message calls it. */
#define NODE_KINDS(X)                                                                                                  \
    X(NONE, 0, "None")                                                                                                 \
    X(TRUE, 0, "True")                                                                                                 \
    X(FALSE, 0, "False")                                                                                               \
    X(ELLIPSIS, 0, "ellipsis")                                                                                         \
    X(INTEGER, 0, "literal")                                                                                           \
    X(BIG_INTEGER, 0, "literal") /* `text` is as written, less underscores. */                                         \
    X(FLOAT, 0, "literal")                                                                                             \
    X(IMAGINARY, 0, "literal")                                                                                         \
    X(STRING, 0, "literal")                                                                                            \
    X(BYTES, 0, "literal")                                                                                             \
    X(NAME, 0, "name")                                                                                                 \
    X(FSTRING, 1, "f-string expression")                                                                               \
    X(FIELD, 2, "expression") /* A value and its specification; `detail` is the conversion's letter. */                \
    X(TUPLE, 1, "tuple")                                                                                               \
    X(LIST, 1, "list")                                                                                                 \
    X(SET, 1, "set display")                                                                                           \
    X(DICT, 1, "dict literal")                                                                                         \
    X(PAIR, 2, "expression")                                                                                           \
    X(STARRED, 1, "starred")                                                                                           \
    X(DOUBLE_STARRED, 1, "expression")                                                                                 \
    X(KEYWORD, 1, "expression")                                                                                        \
    X(LIST_COMPREHENSION, 2, "list comprehension")                                                                     \
    X(SET_COMPREHENSION, 2, "set comprehension")                                                                       \
    X(DICT_COMPREHENSION, 2, "dict comprehension")                                                                     \
    X(GENERATOR, 2, "generator expression")                                                                            \
    X(FOR_CLAUSE, 2, "expression") /* A target and an iterable; `detail` says `async`. */                              \
    X(IF_CLAUSE, 1, "expression")                                                                                      \
    X(BINARY, 2, "expression")                                                                                         \
    X(NEGATIVE, 1, "expression")                                                                                       \
    X(POSITIVE, 1, "expression")                                                                                       \
    X(INVERT, 1, "expression")                                                                                         \
    X(NOT, 1, "expression")                                                                                            \
    X(AND, 2, "expression")                                                                                            \
    X(OR, 2, "expression")                                                                                             \
    X(COMPARE, 2, "comparison") /* The first operand, and a list of RELATION. */                                       \
    X(RELATION, 1, "comparison")                                                                                       \
    X(CONDITIONAL, 3, "conditional expression")                                                                        \
    X(LAMBDA, 5, "lambda")                                                                                             \
    X(WALRUS, 2, "named expression")                                                                                   \
    X(YIELD, 1, "yield expression")                                                                                    \
    X(YIELD_FROM, 1, "yield expression")                                                                               \
    X(AWAIT, 1, "await expression")                                                                                    \
    X(CALL, 2, "function call")                                                                                        \
    X(ATTRIBUTE, 1, "attribute")                                                                                       \
    X(SUBSCRIPT, 2, "subscript")                                                                                       \
    X(SLICE, 3, "slice")                                                                                               \
    X(WITH_ITEM, 2, "expression") /* A manager and a target. */                                                        \
    X(PARAMETER, 3, "parameter")                                                                                       \
    X(CLASS_BODY, 0, "expression") /* The function that runs the body of the class whose `scope` this has. */          \
    X(WILDCARD, 0, "pattern")                                                                                          \
    X(AS_PATTERN, 2, "pattern")                                                                                        \
    X(OR_PATTERN, 1, "pattern")                                                                                        \
    X(CLASS_PATTERN, 2, "pattern") /* A class, and a list of patterns and KEYWORD. */                                  \
    X(EXPRESSION, 1, "statement")                                                                                      \
    X(ASSIGN, 3, "statement")                                                                                          \
    X(AUGMENTED, 3, "statement")                                                                                       \
    X(ANNOTATED, 3, "statement")                                                                                       \
    X(DELETE, 1, "statement")                                                                                          \
    X(PASS, 0, "statement")                                                                                            \
    X(BREAK, 0, "statement")                                                                                           \
    X(CONTINUE, 0, "statement")                                                                                        \
    X(RETURN, 1, "statement")                                                                                          \
    X(RAISE, 2, "statement")  /* An exception and its cause. */                                                        \
    X(ASSERT, 2, "statement") /* A test and a message. */                                                              \
    X(GLOBAL, 1, "global")                                                                                             \
    X(NONLOCAL, 1, "nonlocal")                                                                                         \
    X(IMPORT, 1, "statement")                                                                                          \
    X(IMPORT_FROM, 1, "statement") /* `detail` is the number of dots. No items means `*`. */                           \
    X(IMPORTED, 1, "statement")    /* `text` is what to import, `operand` its variable, and `detail` says "as". */     \
    X(IF, 2, "statement")          /* A list of BRANCH, and the `else` block. */                                       \
    X(BRANCH, 2, "statement")                                                                                          \
    X(WHILE, 3, "statement")                                                                                           \
    X(FOR, 4, "statement")                                                                                             \
    X(TRY, 4, "statement")                                                                                             \
    X(HANDLER, 3, "statement")                                                                                         \
    X(WITH, 2, "statement")  /* A list of WITH_ITEM, and the block. */                                                 \
    X(ASYNC, 1, "statement") /* Around a FOR or a WITH. */                                                             \
    X(MATCH, 2, "statement") /* The subject, and a list of CASE. */                                                    \
    X(CASE, 3, "statement")                                                                                            \
    X(FUNCTION, 5, "statement") /* `detail` says `async`. */                                                           \
    X(CLASS, 5, "statement")

typedef enum NodeKind {
#define X(name, child_count, description) NODE_##name,
    NODE_KINDS(X)
#undef X
} NodeKind;

enum { NODE_MAX_CHILDREN = 5 };

/* The `detail` of a RELATION is a CompareOperator, or one of these. */
enum { RELATION_IS = COMPARE_COUNT, RELATION_IS_NOT, RELATION_IN, RELATION_NOT_IN };

typedef enum ParameterKind { PARAMETER_PLAIN, PARAMETER_SLASH, PARAMETER_STAR, PARAMETER_DOUBLE_STAR } ParameterKind;

/* A name or the content of a literal. Equal texts are the same pointer. */
typedef TableEntry Text;

typedef struct Node Node;

struct Node {
    NodeKind kind : 8;
    bool parenthesized : 1;
    bool is_shown : 1; /* A failed `assert` shows its value. */
    uint16_t detail;
    uint32_t outer_start; /* Of the parentheses around it, if any. */
    Extent range;
    Node *next;
    union {
        Text *text;
        int64_t integer;
        double number;
        struct Scope *scope;   /* Of a function, class or comprehension, once scopes are resolved. */
        struct Symbol *symbol; /* Of a NAME, which gives up its text for it. */
    };
    /* clang-format off */
    union { /* Only the children that the kind has are allocated. */
        Node *children[NODE_MAX_CHILDREN];
        Node *operand, *items;
        struct { Node *left, *right; };
        struct { Node *callee, *arguments; } call;
        struct { Node *element, *clauses; } comprehension;
        struct { Node *test, *body, *otherwise; } branch; /* CONDITIONAL, BRANCH and WHILE */
        struct { Node *target, *iterable, *body, *otherwise; } loop;
        struct { Node *target, *value, *annotation; } assignment; /* Also WALRUS and PARAMETER. */
        struct { Node *body, *handlers, *otherwise, *finally; } attempt;
        struct { Node *type, *target, *body; } handler;
        struct { Node *pattern, *guard, *body; } choice; /* CASE */
        struct { Node *target, *parameters, *returns, *body, *decorators; } definition; /* A class's bases, too. */
    };
    /* clang-format on */
};

typedef struct NodeList {
    Node *first, *last;
} NodeList;

#define EACH_NODE(node, list)                                                                                          \
    Node *node = (list);                                                                                               \
    node;                                                                                                              \
    node = node->next

typedef struct Tree {
    Source source;
    Arena arena;
    Table texts;
    Node *root;
    bool rejected;     /* The grammar has no place for the last token. */
    bool incomplete;   /* The error could be mended by more lines. */
    uint32_t position; /* Where the last token that the parser took ends, and so where a new node does. */
    uint32_t depth;
    uintptr_t stack_floor;
    const bool *stop;
    Node spare; /* Stands in for a node that could not be made, so that the parser's actions need no checks. */
} Tree;

int node_child_count(const Node *node);
const char *node_description(const Node *node);
size_t node_count(const Node *list);
bool text_is(const Text *text, const char *other);

/* A literal, or a tuple whose `detail` folding has set to say that it holds only constants. */
static inline bool node_is_constant(const Node *node) {
    return node->kind <= NODE_BYTES || (node->kind == NODE_TUPLE && node->detail);
}

static inline bool tree_failed(const Tree *tree) {
    return tree->source.error->kind != ERROR_NONE;
}

/* These record a failure in the tree's error, and then give NULL, or the spare node. */
void *tree_allocate(Tree *tree, size_t count, size_t size);
Text *tree_text(Tree *tree, const char *bytes, size_t length);
Node *tree_node(Tree *tree, NodeKind kind, uint32_t start, Node *const children[NODE_MAX_CHILDREN]);
/* A node with no children that stands where `place` does. */
Node *tree_leaf(Tree *tree, NodeKind kind, const Node *place, Text *text);

/* A pass brackets its recursion with these. Going too deep is an error. */
MUST_CHECK bool tree_descend(Tree *tree, const Node *node);
/* False once there has been an error, or the compiler has been told to stop. */
MUST_CHECK bool tree_may_go_on(Tree *tree);
static inline void tree_ascend(Tree *tree) {
    tree->depth--;
}

static inline NodeList list_of(Node *node) {
    return (NodeList){node, node};
}

static inline NodeList list_join(NodeList front, NodeList back) {
    if (!front.first || !back.first)
        return front.first ? front : back;
    front.last->next = back.first;
    return (NodeList){front.first, back.last};
}

static inline NodeList list_with(NodeList list, Node *node) {
    return list_join(list, list_of(node));
}

void tree_free(Tree *tree);
