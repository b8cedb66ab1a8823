/* `assert`. Under a test runner it keeps the values of its parts, each evaluated once as ever, in a dict by their text.
 * `assert ready and f(x) == 3` keeps `ready`, `x` and `f(x)`, or as many of them as were reached. */
#include "lang/compiler/erasure.h"
#include "lang/compiler/generator.h"

enum { SHOWN_DEPTH = 8 };

static void choose_shown(Node *node, int depth) {
    if (depth == SHOWN_DEPTH)
        return;
    switch (node->kind) {
    case NODE_NOT:
    case NODE_AND:
    case NODE_OR:
    case NODE_COMPARE:
    case NODE_RELATION:
    case NODE_KEYWORD:
        for (int i = 0; i < node_child_count(node); i++)
            for (EACH_NODE(part, node->children[i]))
                choose_shown(part, depth + 1);
        break;
    case NODE_CALL:
        if (node->call.callee->kind == NODE_ATTRIBUTE && node->call.callee->operand->parenthesized)
            choose_shown(node->call.callee->operand, depth + 1); /* As in `(a == b).all()`. */
        for (EACH_NODE(argument, node->call.arguments))
            choose_shown(argument, depth + 1);
        __attribute__((fallthrough));
    case NODE_NAME:
    case NODE_ATTRIBUTE:
    case NODE_SUBSCRIPT:
    case NODE_LIST_COMPREHENSION:
    case NODE_BINARY: node->is_shown = true; break;
    default: break;
    }
}

void generate_showing(Emitter *emitter, const Node *node, Register value) {
    Register text = take_register(emitter);
    EMIT(emitter, node, LOAD, .a = text, .b = constant_text(emitter, quote_expression(emitter->tree, node)->text));
    EMIT(emitter, node, DICT_SET, .a = emitter->shown, .b = text, .c = value, .flags = KEEP_C);
    emitter->top = text;
}

void generate_assert(Emitter *emitter, Node *node) {
    bool shows = emitter->compilation->options->shows_assertions;
    if (shows) {
        choose_shown(node->left, 0);
        emitter->shown = take_register(emitter);
        EMIT(emitter, node, MAKE_DICT, .a = emitter->shown, .b = emitter->shown);
    }
    Label end = {0};
    generate_branch(emitter, node->left, true, &end);
    size_t bound_count = emitter->bound.count;
    Register message = node->right ? generate_pushed(emitter, node->right) : take_register(emitter);
    const Node *place = node->left->kind == NODE_COMPARE ? node->left : node;
    EMIT(emitter, place, RAISE_ASSERTION, .b = message, .c = node->right != NULL, .d = shows);
    forget_bound(emitter, bound_count);
    place_label(emitter, &end);
    if (shows)
        EMIT(emitter, node, CLEAR, .a = emitter->shown, .b = 1);
}
