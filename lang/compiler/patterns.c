/* `match`. A pattern with parts asks the library's `_patterns` for them, and goes on with each:
 *
 *     case [0, *rest]:     parts = _patterns.of_sequence(subject, 2, 1)
 *                          if parts is None: goto failed
 *                          first, second = parts
 *                          if first != 0: goto failed
 *                          rest = second
 *
 * Captured values wait in temporaries until the whole pattern has matched, so a case that fails binds nothing. */
#include "lang/compiler/generator.h"

typedef struct Matcher {
    Emitter *emitter;
    Table places;         /* By symbol: a Captured. */
    struct Captured *all; /* The latest first. */
    Register first;       /* Of the temporaries that hold them. */
    uint32_t count;
    Array(struct Captured *) bound; /* On the way to this point of the pattern. */
} Matcher;

typedef struct Captured {
    struct Captured *next;
    Node *name;
    uint32_t index;
    bool is_bound;
} Captured;

static void find_captures(Matcher *matcher, Node *node) {
    Tree *tree = matcher->emitter->tree;
    if (pattern_is_value(node) || !tree_descend(tree, node))
        return;
    if (node->kind == NODE_NAME) {
        TableEntry *entry = table_enter(&matcher->places, &tree->arena, &node->symbol, sizeof node->symbol);
        Captured *captured = entry ? entry->value ?: tree_allocate(tree, 1, sizeof *captured) : NULL;
        if (!captured) {
            emitter_out_of_memory(matcher->emitter);
        } else if (!entry->value) {
            *captured = (Captured){matcher->all, node, matcher->count++, false};
            matcher->all = entry->value = captured;
        }
    }
    for (int i = node->kind == NODE_PAIR || node->kind == NODE_CLASS_PATTERN; i < node_child_count(node); i++)
        for (EACH_NODE(part, node->children[i]))
            find_captures(matcher, part);
    tree_ascend(tree);
}

static void capture(Matcher *matcher, const Node *name, Register value) {
    Emitter *emitter = matcher->emitter;
    Captured *captured = table_find(&matcher->places, &name->symbol, sizeof name->symbol)->value;
    if (captured->is_bound)
        refuse(emitter, name, "multiple assignments to name '%s' in pattern", name->symbol->name->key);
    captured->is_bound = true;
    if (!array_push(emitter->tree->source.allocator, &matcher->bound, captured))
        emitter_out_of_memory(emitter);
    emit_move(emitter, name, matcher->first + captured->index, value);
}

static Register push_copy(Emitter *emitter, const Node *node, Register value) {
    Register copy = take_register(emitter);
    EMIT(emitter, node, MOVE, .a = copy, .b = value, .flags = KEEP_B);
    return copy;
}

static void push_number(Emitter *emitter, const Node *place, int64_t number) {
    generate_pushed(emitter, &(Node){.kind = NODE_INTEGER, .range = place->range, .integer = number});
}

/* A pattern that failed may have left parts in any of the temporaries from `first` on. */
static void clear_leftovers(Emitter *emitter, const Node *node, Register first) {
    EMIT(emitter, node, CLEAR, .a = first, .b = emitter->header.register_count - first);
}

static void push_sequence_form(Emitter *emitter, const Node *node) {
    int64_t count = 0, star = -1;
    for (EACH_NODE(item, node->items), count++) {
        if (item->kind == NODE_STARRED && star >= 0)
            refuse(emitter, node, "multiple starred names in sequence pattern");
        star = item->kind == NODE_STARRED ? count : star;
    }
    push_number(emitter, node, count);
    push_number(emitter, node, star);
}

static void push_mapping_form(Emitter *emitter, const Node *node) {
    Register keys = emitter->top;
    for (EACH_NODE(item, node->items)) {
        if (item->kind == NODE_PAIR)
            generate_pushed(emitter, item->left);
        else if (item->next || item->operand->kind == NODE_WILDCARD)
            refuse(emitter, item, "invalid syntax");
    }
    uint32_t key_count = emitter->top - keys;
    emitter->top = keys;
    EMIT(emitter, node, MAKE_TUPLE, .a = take_register(emitter), .b = keys, .c = key_count);
    push_number(emitter, node, (int64_t)node_count(node->items) - key_count);
}

static void push_class_form(Emitter *emitter, const Node *node) {
    const Node *keywords = node->right;
    int64_t count = 0;
    for (; keywords && keywords->kind != NODE_KEYWORD; keywords = keywords->next)
        count++;
    for (const Node *item = keywords; item; item = item->next)
        if (item->kind != NODE_KEYWORD)
            refuse(emitter, item, "positional patterns follow keyword patterns");
    generate_pushed(emitter, node->left);
    push_number(emitter, node, count);
    if (!tree_failed(emitter->tree))
        EMIT(emitter, node, LOAD, .a = take_register(emitter), .b = constant_tuple(emitter, keywords));
}

static void generate_pattern(Matcher *matcher, Node *node, Register value, Label *failed);

static void generate_parts(Matcher *matcher, Node *node, Register value, Label *failed) {
    Emitter *emitter = matcher->emitter;
    bool is_sequence = node->kind == NODE_LIST, is_mapping = node->kind == NODE_DICT;
    const char *function = is_sequence ? "of_sequence" : is_mapping ? "of_mapping" : "of_instance";
    Register parts = take_registers(emitter, 2);
    EMIT(emitter, node, IMPORT, .a = parts, .c = constant_string(emitter, "_patterns"));
    EMIT(emitter, node, GET_ATTRIBUTE, .a = parts, .b = parts, .c = constant_string(emitter, function));
    emit_move(emitter, node, take_register(emitter), value);
    (is_sequence ? push_sequence_form : is_mapping ? push_mapping_form : push_class_form)(emitter, node);
    EMIT(emitter, node, CALL, .a = parts, .b = parts, .c = NO_OPERAND, .d = emitter->top - parts - 2);
    EMIT_JUMP(emitter, node, JUMP_IF_IS, failed, .b = parts, .c = constant_none(emitter), .flags = KEEP_B | CONSTANT_C);

    Node *items = is_sequence || is_mapping ? node->items : node->right;
    emitter->top = parts + 1;
    Register part = take_registers(emitter, node_count(items));
    EMIT(emitter, node, UNPACK, .a = part, .b = parts, .c = emitter->top - part);
    for (EACH_NODE(item, items)) {
        bool is_wrapped = item->kind >= NODE_STARRED && item->kind <= NODE_KEYWORD;
        generate_pattern(matcher,
                         item->kind == NODE_PAIR ? item->right
                         : is_wrapped            ? item->operand
                                                 : item,
                         part++, failed);
    }
}

/* Each alternative must bind what the first one does. `matcher->bound` lists the first one's names from `start` on. */
static void generate_alternatives(Matcher *matcher, Node *node, Register value, Label *failed) {
    Emitter *emitter = matcher->emitter;
    size_t start = matcher->bound.count, end = start, bound_count = emitter->bound.count;
    Label matched = {0};
    for (EACH_NODE(alternative, node->items)) {
        Label next = {0};
        Register copy = push_copy(emitter, node, value);
        for (size_t i = start; i < end; i++)
            matcher->bound.items[i]->is_bound = false;
        generate_pattern(matcher, alternative, copy, alternative->next ? &next : failed);
        if (alternative == node->items) {
            end = matcher->bound.count;
        } else {
            bool is_alike = matcher->bound.count - end == end - start;
            for (size_t i = start; i < end; i++)
                is_alike &= matcher->bound.items[i]->is_bound;
            if (!is_alike)
                refuse(emitter, node, "alternative patterns bind different names");
            matcher->bound.count = end;
        }
        forget_bound(emitter, bound_count);
        EMIT_JUMP(emitter, node, JUMP, &matched);
        place_label(emitter, &next);
        clear_leftovers(emitter, node, copy);
        emitter->top = copy;
    }
    place_label(emitter, &matched);
    EMIT(emitter, node, CLEAR, .a = value, .b = 1);
}

/* Consumes the temporary `value`, if it matches. */
static void generate_pattern(Matcher *matcher, Node *node, Register value, Label *failed) {
    Emitter *emitter = matcher->emitter;
    if (!tree_descend(emitter->tree, node))
        return;
    Register top = emitter->top;
    switch (node->kind) {
    case NODE_WILDCARD: EMIT(emitter, node, CLEAR, .a = value, .b = 1); break;
    case NODE_NAME: capture(matcher, node, value); break;
    case NODE_OR_PATTERN: generate_alternatives(matcher, node, value, failed); break;
    case NODE_LIST:
    case NODE_DICT:
    case NODE_CLASS_PATTERN: generate_parts(matcher, node, value, failed); break;
    case NODE_AS_PATTERN:
        if (node->right->kind == NODE_WILDCARD)
            refuse(emitter, node->right, "cannot use '_' as a target");
        generate_pattern(matcher, node->left, push_copy(emitter, node, value), failed);
        generate_pattern(matcher, node->right, value, failed);
        break;
    default: {
        Either other = generate_either(emitter, node);
        Opcode opcode = node->kind <= NODE_FALSE ? OP_JUMP_IF_IS : OP_JUMP_IF_EQUAL;
        emit_jump(emitter, node->range, failed,
                  (Instruction){opcode, other.flags | NEGATE, .b = value, .c = other.index});
    }
    }
    emitter->top = top;
    tree_ascend(emitter->tree);
}

/* A bare name is often a constant that was meant to be compared. */
static void refuse_if_irrefutable(Emitter *emitter, const Node *node) {
    if (node->kind == NODE_NAME)
        refuse(emitter, node, "name capture '%s' makes remaining patterns unreachable", node->symbol->name->key);
    else if (node->kind == NODE_WILDCARD)
        refuse(emitter, node, "wildcard makes remaining patterns unreachable");
}

static void generate_case(Emitter *emitter, Node *node, Register subject, Label *end) {
    Node *pattern = node->choice.pattern;
    if (node->next && !node->choice.guard)
        refuse_if_irrefutable(emitter, pattern);
    for (const Node *item = pattern->kind == NODE_OR_PATTERN ? pattern->items : NULL; item; item = item->next)
        if (item->next || (node->next && !node->choice.guard))
            refuse_if_irrefutable(emitter, item);

    Matcher matcher = {.emitter = emitter};
    Label failed = {0};
    size_t bound_count = emitter->bound.count;
    find_captures(&matcher, pattern);
    matcher.first = take_registers(emitter, matcher.count);
    generate_pattern(&matcher, pattern, push_copy(emitter, pattern, subject), &failed);
    array_free(emitter->tree->source.allocator, &matcher.bound);
    for (const Captured *captured = matcher.all; captured; captured = captured->next)
        generate_store(emitter, captured->name, matcher.first + captured->index, false);
    if (node->choice.guard)
        generate_branch(emitter, node->choice.guard, false, &failed);

    EMIT(emitter, pattern, CLEAR, .a = subject, .b = 1);
    emitter->top = subject;
    generate_block(emitter, node->choice.body);
    emit_jump(emitter, (Extent){node->range.end, node->range.end}, end, (Instruction){.opcode = OP_JUMP});
    forget_bound(emitter, bound_count);
    place_label(emitter, &failed);
    emitter->top = subject + 1;
    clear_leftovers(emitter, pattern, emitter->top);
}

void generate_match(Emitter *emitter, Node *node) {
    Register subject = generate_pushed(emitter, node->left);
    Label end = {0};
    for (EACH_NODE(choice, node->right))
        generate_case(emitter, choice, subject, &end);
    EMIT(emitter, node->left, CLEAR, .a = subject, .b = 1);
    place_label(emitter, &end);
}
