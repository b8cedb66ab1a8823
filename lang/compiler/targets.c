/* Reading, assigning and deleting variables, and the other things that can be assigned to. */
#include "lang/compiler/generator.h"

/* The opcodes of each kind of variable come in this order. */
typedef enum Access { ACCESS_GET, ACCESS_SET, ACCESS_DELETE } Access;

static Symbol *plain_local(const Emitter *emitter, const Node *node) {
    Symbol *variable = node->kind == NODE_NAME ? node->symbol->variable : NULL;
    return variable && variable->scope->frame == emitter->scope && !(variable->flags & SYMBOL_CAPTURED) ? variable
                                                                                                        : NULL;
}

/* For all but plain locals. */
static void emit_access(Emitter *emitter, const Node *name, Access access, Register value, uint8_t flags) {
    const Symbol *symbol = name->symbol;
    Instruction instruction = {.flags = flags, .a = value};
    if (symbol->storage != STORAGE_FRAME) {
        instruction.opcode = symbol->storage == STORAGE_GLOBAL ? OP_GET_GLOBAL : OP_GET_NAME;
        instruction.c = constant_text(emitter, symbol->name);
    } else if (symbol->variable->scope->frame == emitter->scope) {
        instruction.opcode = OP_GET_CELL;
        instruction.b = symbol->variable->place;
        instruction.flags |= symbol == symbol->variable ? 0 : AS_FREE;
    } else {
        instruction.opcode = OP_GET_FREE;
        instruction.b = capture_index(emitter, symbol->variable);
    }
    instruction.opcode += access;
    emit(emitter, name->range, instruction);
}

Register generate_local(Emitter *emitter, const Node *name) {
    Symbol *local = plain_local(emitter, name);
    if (!local)
        return NO_OPERAND;
    if (!local->is_bound)
        EMIT(emitter, name, CHECK_BOUND, .flags = name->symbol == local ? 0 : AS_FREE, .a = local->place);
    note_bound(emitter, local);
    return local->place;
}

void generate_load(Emitter *emitter, const Node *name, Register to) {
    Register local = generate_local(emitter, name);
    if (local == NO_OPERAND)
        emit_access(emitter, name, ACCESS_GET, to, 0);
    else
        emit_move(emitter, name, to, local);
}

void generate_cells(Emitter *emitter, const Scope *scope, const Node *place) {
    for (const Symbol *symbol = scope->symbols; symbol; symbol = symbol->next)
        if (symbol->flags & SYMBOL_CAPTURED)
            EMIT(emitter, place, MAKE_CELL, .a = symbol->place);
}

Register register_for(Emitter *emitter, const Node *target) {
    const Symbol *local = plain_local(emitter, target);
    return local ? local->place : take_register(emitter);
}

/* Evaluates the object and the key of an attribute or a subscript, and gives the instruction that reads it. */
static Instruction generate_member(Emitter *emitter, Node *target) {
    Register object = generate_operand(emitter, target->left);
    if (target->kind == NODE_ATTRIBUTE)
        return (Instruction){OP_GET_ATTRIBUTE, .b = object, .c = constant_text(emitter, target->text)};
    Either key = generate_either(emitter, target->right);
    return (Instruction){OP_GET_ITEM, key.flags, .b = object, .c = key.index};
}

static void emit_member(Emitter *emitter, const Node *target, Instruction member, Access access, Register value,
                        uint8_t flags) {
    member.opcode += access;
    member.flags |= flags;
    member.a = value;
    emit(emitter, target->range, member);
}

static void generate_unpacking(Emitter *emitter, Node *target, Register value, bool keep) {
    size_t count = 0, star = SIZE_MAX;
    for (EACH_NODE(item, target->items), count++)
        star = item->kind == NODE_STARRED ? count : star;
    Register part = take_registers(emitter, count);
    Instruction unpack = {OP_UNPACK, keep ? KEEP_B : 0, .a = part, .b = value, .c = count};
    if (star != SIZE_MAX) {
        if (count - star - 1 > MAX_OPERAND_D)
            refuse(emitter, target, "too many expressions in star-unpacking assignment");
        unpack.opcode = OP_UNPACK_STAR;
        unpack.c = star;
        unpack.d = count - star - 1;
    }
    emit(emitter, target->range, unpack);
    for (EACH_NODE(item, target->items))
        generate_store(emitter, item->kind == NODE_STARRED ? item->operand : item, part++, false);
}

void generate_store(Emitter *emitter, Node *target, Register value, bool keep) {
    if (!tree_descend(emitter->tree, target))
        return;
    Register top = emitter->top;
    Symbol *local = plain_local(emitter, target);
    if (local) {
        if (value != local->place)
            EMIT(emitter, target, MOVE, .a = local->place, .b = value, .flags = keep ? KEEP_B : 0);
        note_bound(emitter, local);
    } else if (target->kind == NODE_NAME) {
        emit_access(emitter, target, ACCESS_SET, value, keep ? KEEP_A : 0);
    } else if (target->kind == NODE_TUPLE || target->kind == NODE_LIST) {
        generate_unpacking(emitter, target, value, keep);
    } else {
        emit_member(emitter, target, generate_member(emitter, target), ACCESS_SET, value, keep ? KEEP_A : 0);
    }
    emitter->top = top;
    tree_ascend(emitter->tree);
}

/* `a, b = b, a + b` needs no tuple. */
static bool is_parallel(const Node *target, const Node *value) {
    if (target->next || target->kind != NODE_TUPLE || value->kind != NODE_TUPLE)
        return false;
    for (target = target->items, value = value->items; target && value; target = target->next, value = value->next)
        if (target->kind == NODE_STARRED || value->kind == NODE_STARRED)
            return false;
    return !target && !value;
}

void generate_assignment(Emitter *emitter, Node *targets, Node *value) {
    if (is_parallel(targets, value)) {
        Register part = emitter->top;
        for (EACH_NODE(item, value->items))
            generate_pushed(emitter, item);
        for (EACH_NODE(target, targets->items))
            generate_store(emitter, target, part++, false);
    } else if (targets->next) {
        Register shared = generate_pushed(emitter, value);
        for (EACH_NODE(target, targets))
            generate_store(emitter, target, shared, target->next);
    } else if (plain_local(emitter, targets)) {
        Register place = register_for(emitter, targets);
        generate_into(emitter, value, place);
        generate_store(emitter, targets, place, false);
    } else {
        generate_store(emitter, targets, generate_operand(emitter, value), false);
    }
}

void generate_augmented(Emitter *emitter, Node *statement) {
    Node *target = statement->assignment.target;
    Instruction member = {0};
    Register old;
    if (target->kind == NODE_NAME) {
        old = generate_operand(emitter, target);
    } else {
        member = generate_member(emitter, target);
        old = take_register(emitter);
        emit_member(emitter, target, member, ACCESS_GET, old, KEEP_B | (target->kind == NODE_SUBSCRIPT ? KEEP_C : 0));
    }
    Either right = generate_either(emitter, statement->assignment.value);
    emit(emitter, statement->range,
         (Instruction){OP_ADD + statement->detail, IN_PLACE | right.flags, .a = old, .b = old, .c = right.index});
    if (target->kind == NODE_NAME)
        generate_store(emitter, target, old, false);
    else
        emit_member(emitter, target, member, ACCESS_SET, old, 0);
}

void generate_delete(Emitter *emitter, Node *target, bool quietly) {
    if (!tree_descend(emitter->tree, target))
        return;
    Register top = emitter->top;
    const Symbol *local = plain_local(emitter, target);
    if (local) {
        EMIT(emitter, target, CLEAR, .a = quietly ? local->place : generate_local(emitter, target), .b = 1);
    } else if (target->kind == NODE_NAME) {
        emit_access(emitter, target, ACCESS_DELETE, 0, quietly ? QUIET : 0);
    } else if (target->kind == NODE_TUPLE || target->kind == NODE_LIST) {
        for (EACH_NODE(item, target->items))
            generate_delete(emitter, item, quietly);
    } else {
        emit_member(emitter, target, generate_member(emitter, target), ACCESS_DELETE, 0, 0);
    }
    emitter->top = top;
    tree_ascend(emitter->tree);
}
