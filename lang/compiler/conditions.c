#include "lang/compiler/generator.h"

Node *as_sequence(Node *node) {
    if (node->kind != NODE_LIST)
        return node;
    for (EACH_NODE(item, node->items))
        if (!node_is_constant(item))
            return node;
    node->kind = NODE_TUPLE;
    node->detail = true;
    return node;
}

/* The instruction that computes a relation, or that jumps if it holds. */
static Instruction relate(const Node *relation, bool jumps, Register left, Either right) {
    int operation = relation->detail;
    Instruction instruction = {.flags = right.flags, .b = left, .c = right.index};
    if (operation < COMPARE_COUNT) {
        instruction.opcode = jumps ? OP_JUMP_IF_LESS + operation : OP_COMPARE;
        instruction.d = jumps ? 0 : operation;
    } else {
        instruction.opcode = operation < RELATION_IN ? jumps ? OP_JUMP_IF_IS : OP_IS : jumps ? OP_JUMP_IF_IN : OP_IN;
        instruction.flags |= operation == RELATION_IS_NOT || operation == RELATION_NOT_IN ? NEGATE : 0;
    }
    return instruction;
}

/* An operand in the middle of a chain is kept for the next relation. */
static Either generate_right_side(Emitter *emitter, Node *relation) {
    if (relation->next)
        return (Either){generate_operand(emitter, relation->operand), KEEP_C};
    return generate_either(emitter,
                           relation->detail >= RELATION_IN ? as_sequence(relation->operand) : relation->operand);
}

void generate_comparison(Emitter *emitter, Node *node, Register to) {
    bool is_chain = node->right->next;
    Register result = is_chain ? take_register(emitter) : to, left = generate_operand(emitter, node->left);
    size_t bound_count = emitter->bound.count;
    Label end = {0};
    for (EACH_NODE(relation, node->right)) {
        Either right = generate_right_side(emitter, relation);
        Instruction instruction = relate(relation, false, left, right);
        instruction.a = result;
        emit(emitter, node->range, instruction);
        if (relation->next) {
            EMIT_JUMP(emitter, node, JUMP_IF, &end, .b = result, .flags = KEEP_B | NEGATE);
            EMIT(emitter, node, CLEAR, .a = result, .b = 1);
        }
        left = right.index;
    }
    if (is_chain) {
        forget_bound(emitter, bound_count);
        place_label(emitter, &end);
        emit_clear_from(emitter, node, result + 1);
        emit_move(emitter, node, to, result);
    }
}

static void branch_on_comparison(Emitter *emitter, Node *node, bool sense, Label *label) {
    Register first = emitter->top, left = generate_operand(emitter, node->left);
    size_t bound_count = emitter->bound.count;
    Label broken = {0}, end = {0}, *when_false = sense ? &end : label;
    for (EACH_NODE(relation, node->right)) {
        Either right = generate_right_side(emitter, relation);
        Instruction jump = relate(relation, true, left, right);
        jump.flags ^= relation->next || !sense ? NEGATE : 0;
        left = right.index;
        emit_jump(emitter, node->range,
                  !relation->next               ? label
                  : is_temporary(emitter, left) ? &broken
                                                : when_false,
                  jump);
    }
    if (node->right->next)
        forget_bound(emitter, bound_count);
    if (broken.index) {
        EMIT_JUMP(emitter, node, JUMP, &end);
        place_label(emitter, &broken);
        emit_clear_from(emitter, node, first);
        if (!sense)
            EMIT_JUMP(emitter, node, JUMP, label);
    }
    place_label(emitter, &end);
}

static void branch_on_pair(Emitter *emitter, Node *node, bool sense, Label *label) {
    bool decisive = node->kind == NODE_OR;
    Label end = {0};
    generate_branch(emitter, node->left, decisive, decisive == sense ? label : &end);
    size_t bound_count = emitter->bound.count;
    generate_branch(emitter, node->right, sense, label);
    forget_bound(emitter, bound_count);
    place_label(emitter, &end);
}

void generate_branch(Emitter *emitter, Node *node, bool sense, Label *label) {
    if (!tree_descend(emitter->tree, node))
        return;
    Register top = emitter->top;
    switch (node->kind) {
    case NODE_NOT: generate_branch(emitter, node->operand, !sense, label); break;
    case NODE_AND:
    case NODE_OR: branch_on_pair(emitter, node, sense, label); break;
    case NODE_COMPARE: branch_on_comparison(emitter, node, sense, label); break;
    case NODE_NONE ... NODE_FALSE:
    case NODE_INTEGER:
        if (sense == (node->kind == NODE_TRUE || (node->kind == NODE_INTEGER && node->integer)))
            EMIT_JUMP(emitter, node, JUMP, label);
        break;
    default:
        EMIT_JUMP(emitter, node, JUMP_IF, label, .b = generate_operand(emitter, node), .flags = sense ? 0 : NEGATE);
    }
    emitter->top = top;
    tree_ascend(emitter->tree);
}
