#include "lang/compiler/emitter.h"

#include <string.h>

/* A `finally` block is compiled once for each way out, so nested ones multiply. This keeps the total linear. */
enum { INSTRUCTIONS_PER_BYTE = 8, FREE_INSTRUCTIONS = 1 << 20 };

uint32_t emitter_out_of_memory(Emitter *emitter) {
    if (!tree_failed(emitter->tree))
        error_out_of_memory(emitter->tree->source.error);
    return 0;
}

static bool ends_flow(Opcode opcode) {
    return opcode == OP_JUMP || opcode == OP_FOR_START || opcode == OP_RETURN ||
           (opcode >= OP_RAISE && opcode <= OP_RESUME_RAISE);
}

void emit(Emitter *emitter, Extent range, Instruction instruction) {
    const Source *source = &emitter->tree->source;
    if (++emitter->compilation->instruction_count > FREE_INSTRUCTIONS + (size_t)source->length * INSTRUCTIONS_PER_BYTE)
        syntax_error(source, range, "too many statically nested blocks");
    if (!emitter->is_reachable || tree_failed(emitter->tree))
        return;
    emitter_append(emitter, instructions, instruction);
    emitter_append(emitter, spans, source_span(source, range));
    emitter_append(emitter, instruction_regions, emitter->region);
    emitter->is_reachable = !ends_flow(instruction.opcode);
}

void emit_jump(Emitter *emitter, Extent range, Label *label, Instruction instruction) {
    instruction.a = label->index;
    if (!label->is_placed && emitter->is_reachable)
        label->index = emitter->instructions.count + 1;
    emit(emitter, range, instruction);
}

void place_label(Emitter *emitter, Label *label) {
    uint32_t here = emitter->instructions.count;
    emitter->is_reachable |= label->index != 0;
    for (uint32_t link = label->index; link && !tree_failed(emitter->tree);) {
        Instruction *jump = &emitter->instructions.items[link - 1];
        link = jump->a;
        jump->a = here;
    }
    *label = (Label){true, here};
}

void emit_move(Emitter *emitter, const Node *node, Register to, Register from) {
    if (to != from)
        EMIT(emitter, node, MOVE, .a = to, .b = from);
}

void emit_clear_from(Emitter *emitter, const Node *node, Register first) {
    if (first < emitter->top)
        EMIT(emitter, node, CLEAR, .a = first, .b = emitter->top - first);
}

Register take_registers(Emitter *emitter, size_t count) {
    Register first = emitter->top;
    if (first + count > MAX_REGISTERS) {
        syntax_error(&emitter->tree->source, (Extent){0}, "a function needs more than %d registers", MAX_REGISTERS);
        return first;
    }
    emitter->top += count;
    if (emitter->header.register_count < emitter->top)
        emitter->header.register_count = emitter->top;
    return first;
}

Register take_register(Emitter *emitter) {
    return take_registers(emitter, 1);
}

/* The entry's value is an index plus one, or zero if it is new. */
static TableEntry *index_entry(Emitter *emitter, Table *table, const void *key, size_t length) {
    TableEntry *entry = tree_failed(emitter->tree) ? NULL : table_enter(table, &emitter->tree->arena, key, length);
    if (!entry)
        emitter_out_of_memory(emitter);
    return entry;
}

static uint32_t add_constant(Emitter *emitter, const void *key, size_t length, Constant constant) {
    TableEntry *entry = index_entry(emitter, &emitter->constant_indices, key, length);
    if (entry && !entry->index)
        entry->index = emitter_append(emitter, constants, constant) + 1;
    return entry ? entry->index - 1 : 0;
}

/* Texts are interned, so the bits of a constant tell it from all others: 0.0 from -0.0, and 1 from True. */
static uint32_t add_scalar(Emitter *emitter, Constant constant) {
    char key[1 + sizeof constant.integer] = {(char)constant.kind}; /* Of odd length, unlike a tuple's. */
    memcpy(key + 1, &constant.integer, sizeof constant.integer);
    return add_constant(emitter, key, sizeof key, constant);
}

uint32_t constant_none(Emitter *emitter) {
    return add_scalar(emitter, (Constant){.kind = CONSTANT_NONE});
}

uint32_t constant_text(Emitter *emitter, const Text *text) {
    return text ? add_scalar(emitter, (Constant){CONSTANT_STRING, .text = span_of_text(text)}) : 0;
}

uint32_t constant_string(Emitter *emitter, const char *string) {
    return constant_text(emitter, tree_text(emitter->tree, string, strlen(string)));
}

uint32_t constant_tuple(Emitter *emitter, const Node *items) {
    size_t count = node_count(items);
    uint32_t *indices = tree_allocate(emitter->tree, count + 1, sizeof *indices), *next = indices;
    if (!indices || (items && !tree_descend(emitter->tree, items)))
        return 0;
    for (const Node *item = items; item; item = item->next)
        *next++ = constant_of(emitter, item);
    if (items)
        tree_ascend(emitter->tree);
    return add_constant(emitter, indices, count * sizeof *indices,
                        (Constant){CONSTANT_TUPLE, .tuple = {indices, count}});
}

uint32_t constant_of(Emitter *emitter, const Node *node) {
    static const uint8_t kinds[] = {
        [NODE_NONE] = CONSTANT_NONE,           [NODE_TRUE] = CONSTANT_TRUE,
        [NODE_FALSE] = CONSTANT_FALSE,         [NODE_ELLIPSIS] = CONSTANT_ELLIPSIS,
        [NODE_INTEGER] = CONSTANT_INT,         [NODE_FLOAT] = CONSTANT_FLOAT,
        [NODE_BYTES] = CONSTANT_BYTES,         [NODE_BIG_INTEGER] = CONSTANT_BIG_INT,
        [NODE_IMAGINARY] = CONSTANT_IMAGINARY,
    };
    switch (node->kind) {
    case NODE_TUPLE: return constant_tuple(emitter, node->items);
    case NODE_STRING:
    case NODE_KEYWORD: return constant_text(emitter, node->text);
    case NODE_BYTES:
    case NODE_BIG_INTEGER: return add_scalar(emitter, (Constant){kinds[node->kind], .text = span_of_text(node->text)});
    case NODE_INTEGER: return add_scalar(emitter, (Constant){CONSTANT_INT, .integer = node->integer});
    case NODE_FLOAT:
    case NODE_IMAGINARY: return add_scalar(emitter, (Constant){kinds[node->kind], .number = node->number});
    default: return add_scalar(emitter, (Constant){.kind = kinds[node->kind]});
    }
}

uint32_t capture_index(Emitter *emitter, Symbol *variable) {
    TableEntry *entry = index_entry(emitter, &emitter->capture_indices, &variable, sizeof variable);
    if (entry && !entry->index)
        entry->index = emitter_append(emitter, captured, variable) + 1;
    return entry ? entry->index - 1 : 0;
}

uint32_t open_region(Emitter *emitter, Register exception) {
    emitter->region = emitter_append(emitter, regions, (Region){emitter->region, exception, NO_OPERAND}) + 1;
    return emitter->region;
}

void catch_region(Emitter *emitter, uint32_t protected, bool is_reachable) {
    if (tree_failed(emitter->tree))
        return;
    Region *region = &emitter->regions.items[protected - 1];
    region->target = is_reachable ? emitter->instructions.count : 0;
    emitter->is_reachable = is_reachable;
    emitter->region = region->parent;
    open_region(emitter, region->exception_register);
}

void note_bound(Emitter *emitter, Symbol *variable) {
    if (!variable->is_bound && !(variable->flags & SYMBOL_DELETED)) {
        variable->is_bound = true;
        emitter_append(emitter, bound, variable);
    }
}

void forget_bound(Emitter *emitter, size_t count) {
    while (emitter->bound.count > count)
        emitter->bound.items[--emitter->bound.count]->is_bound = false;
}

static const void *keep(Tree *tree, const void *items, size_t count, size_t size) {
    void *copy = count ? tree_allocate(tree, count, size) : NULL;
    return copy ? memcpy(copy, items, count * size) : NULL;
}

static const Capture *list_captures(Emitter *emitter, Emitter *parent) {
    Capture *captures = tree_allocate(emitter->tree, emitter->captured.count + 1, sizeof *captures);
    for (size_t i = 0; captures && i < emitter->captured.count; i++) {
        Symbol *variable = emitter->captured.items[i];
        bool is_register = variable->scope->frame == parent->scope;
        captures[i] = (Capture){span_of_text(variable->name),
                                is_register ? variable->place : capture_index(parent, variable), is_register};
    }
    return captures;
}

const Prototype *emitter_finish(Emitter *emitter, Emitter *parent) {
    Tree *tree = emitter->tree;
    Allocator *allocator = tree->source.allocator;
    Prototype code = {.header = emitter->header, .captures = list_captures(emitter, parent)};
    code.header.instruction_count = emitter->instructions.count;
    code.header.constant_count = emitter->constants.count;
    code.header.region_count = emitter->regions.count;
    code.header.local_count = emitter->local_names.count;
    code.header.child_count = emitter->children.count;
    code.header.capture_count = emitter->captured.count;
    for (size_t i = 0; i < emitter->instructions.count; i++)
        code.header.lookup_count += opcode_looks_up(emitter->instructions.items[i].opcode);
#define MOVE(array)                                                                                                    \
    code.array = keep(tree, emitter->array.items, emitter->array.count, sizeof *emitter->array.items);                 \
    array_free(allocator, &emitter->array)
    MOVE(instructions);
    MOVE(spans);
    MOVE(instruction_regions);
    MOVE(constants);
    MOVE(regions);
    MOVE(local_names);
    MOVE(children);
#undef MOVE
    array_free(allocator, &emitter->captured);
    array_free(allocator, &emitter->bound);
    return tree_failed(tree) ? NULL : keep(tree, &code, 1, sizeof code);
}
