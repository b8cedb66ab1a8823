#include "lang/syntax/tree.h"

#include <string.h>

enum { DEPTH_LIMIT = 3000 };

static const struct {
    uint8_t child_count;
    char description[23];
} kinds[] = {
#define X(name, child_count, description) {child_count, description},
    NODE_KINDS(X)
#undef X
};

int node_child_count(const Node *node) {
    return kinds[node->kind].child_count;
}

const char *node_description(const Node *node) {
    return kinds[node->kind].description;
}

size_t node_count(const Node *list) {
    size_t count = 0;
    for (; list; list = list->next)
        count++;
    return count;
}

bool text_is(const Text *text, const char *other) {
    return text->length == strlen(other) && memcmp(text->key, other, text->length) == 0;
}

static void *checked(Tree *tree, void *block) {
    if (!block && !tree_failed(tree))
        error_out_of_memory(tree->source.error);
    return block;
}

void *tree_allocate(Tree *tree, size_t count, size_t size) {
    return checked(tree, arena_allocate(&tree->arena, count, size));
}

Text *tree_text(Tree *tree, const char *bytes, size_t length) {
    return checked(tree, table_enter(&tree->texts, &tree->arena, length ? bytes : "", length));
}

Node *tree_node(Tree *tree, NodeKind kind, uint32_t start, Node *const children[NODE_MAX_CHILDREN]) {
    size_t children_size = kinds[kind].child_count * sizeof(Node *);
    Node *node = tree_allocate(tree, 1, offsetof(Node, children) + children_size);
    if (!node)
        return &tree->spare;
    node->kind = kind;
    node->outer_start = start;
    node->range = (Extent){start, tree->position};
    memcpy(node->children, children, children_size);
    return node;
}

Node *tree_leaf(Tree *tree, NodeKind kind, const Node *place, Text *text) {
    Node *node = tree_node(tree, kind, place->range.start, (Node *[NODE_MAX_CHILDREN]){0});
    node->range = place->range;
    node->text = text;
    return node;
}

bool tree_may_go_on(Tree *tree) {
    if (UNLIKELY(tree->stop && __atomic_load_n(tree->stop, __ATOMIC_RELAXED)) && !tree_failed(tree))
        error_set(tree->source.error, ERROR_RUNTIME, "compilation was interrupted");
    return !tree_failed(tree);
}

bool tree_descend(Tree *tree, const Node *node) {
    if (!tree_may_go_on(tree))
        return false;
    if (tree->depth == DEPTH_LIMIT || (uintptr_t)__builtin_frame_address(0) < tree->stack_floor)
        return source_fail(&tree->source, ERROR_RECURSION, node->range,
                           "maximum recursion depth exceeded during compilation");
    tree->depth++;
    return true;
}

void tree_free(Tree *tree) {
    arena_free(&tree->arena);
    source_free(&tree->source);
}
