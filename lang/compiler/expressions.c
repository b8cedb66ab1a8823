#include "lang/compiler/generator.h"

#include <ctype.h>

Register generate_pushed(Emitter *emitter, Node *node) {
    Register to = take_register(emitter);
    generate_into(emitter, node, to);
    return to;
}

Register generate_operand(Emitter *emitter, Node *node) {
    bool is_plain_name = node->kind == NODE_NAME && !node->is_shown;
    if (is_plain_name && node->symbol->variable && !(node->symbol->variable->flags & SYMBOL_VOLATILE)) {
        Register local = generate_local(emitter, node);
        if (local != NO_OPERAND)
            return local;
    }
    return generate_pushed(emitter, node);
}

Either generate_either(Emitter *emitter, Node *node) {
    if (node_is_constant(node))
        return (Either){constant_of(emitter, node), CONSTANT_C};
    return (Either){generate_operand(emitter, node), 0};
}

Extent range_from_attribute(const Emitter *emitter, const Node *attribute, const Node *whole) {
    const Source *source = &emitter->tree->source;
    uint32_t start = attribute->range.end;
    while (isalnum((unsigned char)source->text[start - 1]) || source->text[start - 1] == '_' ||
           source->text[start - 1] & 0x80)
        start--;
    bool on_first_line = source_line(source, start) == source_line(source, whole->range.start);
    return on_first_line ? whole->range : (Extent){start, whole->range.end};
}

static void generate_binary(Emitter *emitter, Node *node, Opcode opcode, Register to) {
    Register left = generate_operand(emitter, node->left);
    Either right = generate_either(emitter, node->right);
    emit(emitter, node->range, (Instruction){opcode, right.flags, .a = to, .b = left, .c = right.index});
}

static void generate_short_circuit(Emitter *emitter, Node *node, Register to) {
    Label end = {0};
    Register value = generate_pushed(emitter, node->left);
    size_t bound_count = emitter->bound.count;
    EMIT_JUMP(emitter, node, JUMP_IF, &end, .b = value, .flags = KEEP_B | (node->kind == NODE_AND ? NEGATE : 0));
    emit_clear_from(emitter, node, value);
    generate_into(emitter, node->right, value);
    forget_bound(emitter, bound_count);
    place_label(emitter, &end);
    emit_move(emitter, node, to, value);
}

static void generate_conditional(Emitter *emitter, Node *node, Register to) {
    Label otherwise = {0}, end = {0};
    generate_branch(emitter, node->branch.test, false, &otherwise);
    size_t bound_count = emitter->bound.count;
    generate_into(emitter, node->branch.body, to);
    forget_bound(emitter, bound_count);
    EMIT_JUMP(emitter, node, JUMP, &end);
    place_label(emitter, &otherwise);
    generate_into(emitter, node->branch.otherwise, to);
    forget_bound(emitter, bound_count);
    place_label(emitter, &end);
}

static void generate_field(Emitter *emitter, Node *node, Register to) {
    Register value = generate_operand(emitter, node->left);
    Node *specification = node->right;
    Either format = {constant_string(emitter, ""), CONSTANT_C};
    if (specification && specification->items)
        format = generate_either(emitter, specification->items->next ? specification : specification->items);
    EMIT(emitter, node, FORMAT, .a = to, .b = value, .c = format.index, .flags = format.flags, .d = node->detail);
}

static void generate_fstring(Emitter *emitter, Node *node, Register to) {
    Register first = emitter->top;
    if (node->items && !node->items->next) {
        generate_into(emitter, node->items, to);
        return;
    }
    for (EACH_NODE(part, node->items))
        generate_pushed(emitter, part);
    EMIT(emitter, node, MAKE_STRING, .a = to, .b = first, .c = emitter->top - first);
}

static Register push_or_none(Emitter *emitter, const Node *place, Node *node) {
    if (node)
        return generate_pushed(emitter, node);
    Register none = take_register(emitter);
    EMIT(emitter, place, LOAD, .a = none, .b = constant_none(emitter));
    return none;
}

static void generate_slice(Emitter *emitter, Node *node, Register to) {
    Register first = emitter->top;
    uint32_t count = node->children[2] ? 3 : 2;
    for (uint32_t i = 0; i < count; i++)
        push_or_none(emitter, node, node->children[i]);
    EMIT(emitter, node, MAKE_SLICE, .a = to, .b = first, .c = count);
}

static void generate_unary(Emitter *emitter, Node *node, Opcode opcode, Register to) {
    Register operand = node->operand ? generate_operand(emitter, node->operand) : push_or_none(emitter, node, NULL);
    emit(emitter, node->range, (Instruction){opcode, .a = to, .b = operand});
}

static void generate_generator(Emitter *emitter, Node *node, Register to) {
    Register function = take_registers(emitter, 2), iterator = emitter->top;
    generate_function(emitter, node->scope, function);
    Register iterable = generate_operand(emitter, as_sequence(node->comprehension.clauses->right));
    emitter->top = iterator;
    EMIT(emitter, node, ITERATE, .a = take_register(emitter), .b = iterable);
    EMIT(emitter, node, CALL, .a = to, .b = function, .c = NO_OPERAND, .d = 1);
}

static void generate_by_kind(Emitter *emitter, Node *node, Register to) {
    Register value;
    switch (node->kind) {
    case NODE_NAME: generate_load(emitter, node, to); break;
    case NODE_FSTRING: generate_fstring(emitter, node, to); break;
    case NODE_FIELD: generate_field(emitter, node, to); break;
    case NODE_TUPLE ... NODE_DICT: generate_display(emitter, node, to); break;
    case NODE_LIST_COMPREHENSION ... NODE_DICT_COMPREHENSION: generate_comprehension(emitter, node, to); break;
    case NODE_GENERATOR: generate_generator(emitter, node, to); break;
    case NODE_BINARY: generate_binary(emitter, node, OP_ADD + node->detail, to); break;
    case NODE_SUBSCRIPT: generate_binary(emitter, node, OP_GET_ITEM, to); break;
    case NODE_NEGATIVE ... NODE_NOT: generate_unary(emitter, node, OP_NEGATIVE + node->kind - NODE_NEGATIVE, to); break;
    case NODE_AND:
    case NODE_OR: generate_short_circuit(emitter, node, to); break;
    case NODE_COMPARE: generate_comparison(emitter, node, to); break;
    case NODE_CONDITIONAL: generate_conditional(emitter, node, to); break;
    case NODE_LAMBDA:
    case NODE_CLASS_BODY: generate_function(emitter, node->scope, to); break;
    case NODE_CALL: generate_call(emitter, node, to); break;
    case NODE_SLICE: generate_slice(emitter, node, to); break;
    case NODE_YIELD: generate_unary(emitter, node, OP_YIELD, to); break;
    case NODE_YIELD_FROM:
        value = generate_pushed(emitter, node->operand);
        EMIT(emitter, node, ITERATE, .a = value, .b = value);
        EMIT(emitter, node, YIELD_FROM, .a = to, .b = value);
        break;
    case NODE_ATTRIBUTE:
        value = generate_operand(emitter, node->operand);
        emit(emitter, range_from_attribute(emitter, node, node),
             (Instruction){OP_GET_ATTRIBUTE, .a = to, .b = value, .c = constant_text(emitter, node->text)});
        break;
    case NODE_WALRUS:
        value = generate_pushed(emitter, node->assignment.value);
        generate_store(emitter, node->assignment.target, value, true);
        emit_move(emitter, node, to, value);
        break;
    case NODE_STARRED: refuse(emitter, node, "can't use starred expression here"); break;
    default: refuse(emitter, node, "invalid syntax"); break;
    }
}

void generate_into(Emitter *emitter, Node *node, Register to) {
    if (!tree_descend(emitter->tree, node))
        return;
    Register top = emitter->top;
    if (to + 1 == top && is_temporary(emitter, to))
        emitter->top = to; /* It is free until the last step, so the steps before may use it. */
    if (node_is_constant(node))
        EMIT(emitter, node, LOAD, .a = to, .b = constant_of(emitter, node));
    else
        generate_by_kind(emitter, node, to);
    emitter->top = top;
    if (node->is_shown)
        generate_showing(emitter, node, to);
    tree_ascend(emitter->tree);
}
