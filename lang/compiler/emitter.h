/* Builds the code of one frame: its instructions, labels, registers, constants and regions.
 * A failure sticks in the tree's error, and makes all these do nothing, so that their callers need no checks. */
#pragma once

#include "lang/compiler/compiler.h"
#include "lang/compiler/scopes.h"

typedef struct Compilation {
    Tree *tree;
    const CompileOptions *options;
    size_t instruction_count;
} Compilation;

typedef uint32_t Register;

/* A place that jumps go to. Starts as `{0}`. */
typedef struct Label {
    bool is_placed;
    uint32_t index; /* Of its instruction. Until it is placed, of the last jump to it, plus one: they form a chain. */
} Label;

typedef struct Emitter {
    Compilation *compilation;
    Tree *tree;
    Scope *scope;
    CodeHeader header;

    Array(Instruction) instructions;
    Array(SourceSpan) spans;
    Array(uint32_t) instruction_regions;
    Array(Constant) constants;
    Array(Region) regions;
    Array(ByteSpan) local_names;
    Array(const Prototype *) children;
    Array(Symbol *) captured;
    Array(Symbol *) bound; /* The locals that are known to be bound, in the order that they became so. */
    Table constant_indices, capture_indices;

    Register top;        /* The first free temporary. They are taken and given back as a stack. */
    Register shown;      /* Within an `assert`, the dict of the values that it shows. */
    uint32_t region;     /* That new instructions go into. */
    bool is_reachable;   /* If not, instructions are dropped. */
    struct Block *block; /* The innermost statement that a jump may have to leave. */
} Emitter;

/* Appends to one of the emitter's arrays, and gives the item's index. */
#define emitter_append(emitter, array, ...)                                                                            \
    (array_push((emitter)->tree->source.allocator, &(emitter)->array, __VA_ARGS__)                                     \
         ? (uint32_t)(emitter)->array.count - 1                                                                        \
         : emitter_out_of_memory(emitter))
uint32_t emitter_out_of_memory(Emitter *emitter);

#define refuse(emitter, node, ...) syntax_error(&(emitter)->tree->source, (node)->range, __VA_ARGS__)

/* `EMIT(emitter, node, GET_ITEM, .a = ..., .b = ...)`: an error in the instruction points at `node`. */
#define EMIT(emitter, node, name, ...) emit(emitter, (node)->range, (Instruction){.opcode = OP_##name, __VA_ARGS__})
#define EMIT_JUMP(emitter, node, name, label, ...)                                                                     \
    emit_jump(emitter, (node)->range, label, (Instruction){.opcode = OP_##name, __VA_ARGS__})
void emit(Emitter *emitter, Extent range, Instruction instruction);
void emit_jump(Emitter *emitter, Extent range, Label *label, Instruction instruction);
void emit_move(Emitter *emitter, const Node *node, Register to, Register from);
/* Releases the temporaries from `first` up. */
void emit_clear_from(Emitter *emitter, const Node *node, Register first);
void place_label(Emitter *emitter, Label *label);

Register take_register(Emitter *emitter);
Register take_registers(Emitter *emitter, size_t count);

static inline bool is_temporary(const Emitter *emitter, Register place) {
    return place >= emitter->local_names.count;
}

/* These give the index of a constant. */
uint32_t constant_of(Emitter *emitter, const Node *node);
uint32_t constant_none(Emitter *emitter);
uint32_t constant_text(Emitter *emitter, const Text *text);
uint32_t constant_string(Emitter *emitter, const char *string);
/* A tuple of the constants in a list of nodes. A KEYWORD stands for its name. */
uint32_t constant_tuple(Emitter *emitter, const Node *items);

/* The index among this code's captures of a variable that belongs to an outer frame. */
uint32_t capture_index(Emitter *emitter, Symbol *variable);

/* New instructions go into a new region. An exception in a protected one continues where catch_region is called. */
uint32_t open_region(Emitter *emitter, Register exception);
/* Starts the code that handles what `protected` catches, in a handling region beside it. */
void catch_region(Emitter *emitter, uint32_t protected, bool is_reachable);

/* Code that may be skipped notes `emitter->bound.count` first, and afterwards forgets what it has bound. */
void note_bound(Emitter *emitter, Symbol *variable);
void forget_bound(Emitter *emitter, size_t count);

/* Moves the code into the tree's arena, and frees the emitter. `parent` is the frame that it captures from. */
const Prototype *emitter_finish(Emitter *emitter, Emitter *parent);

static inline ByteSpan span_of_text(const Text *text) {
    return (ByteSpan){text->key, text->length};
}
