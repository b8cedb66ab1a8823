/* The interpreter's own forms: instructions as they run, their inline caches, and frames. */
#pragma once

#include "vm/interpreter/code.h"
#include "vm/object/layout.h"

/* clang-format off */

/* Opcodes that are never in an image. The loader picks the first group, in which c is a small integer itself or, for
 * the last, a constant. An inline cache picks from the second, by what it has seen. */
#define QUICK_OPCODES(X)                                                                                               \
    X(ADD_INT) X(SUBTRACT_INT) X(MULTIPLY_INT) X(FLOOR_DIVIDE_INT) X(MODULO_INT) X(AND_INT)                            \
    X(JUMP_IF_LESS_INT) X(JUMP_IF_LESS_EQUAL_INT) X(JUMP_IF_EQUAL_INT) X(JUMP_IF_NOT_EQUAL_INT)                        \
    X(JUMP_IF_GREATER_INT) X(JUMP_IF_GREATER_EQUAL_INT) X(RETURN_CONSTANT)                                             \
                                                                                                                       \
    X(GET_BUILTIN)                                                                                                     \
    X(GET_OWN)           /* From the instance dict. */                                                                 \
    X(GET_SHARED)        /* A plain value in the instance's class. */                                                  \
    X(GET_OF_CLASS)      /* The same, of the class itself. */                                                          \
    X(GET_COMPUTED)      /* By a native getter. */                                                                     \
    X(GET_PROPERTY)                                                                                                    \
    X(GET_CLASS_METHOD)  /* A function in the instance's class. */                                                     \
    X(GET_OWN_CALLABLE)                                                                                                \
    X(SET_OWN)

enum {
    OP_LAST_IN_IMAGE = OPCODE_COUNT - 1,
#define X(name) OP_##name,
    QUICK_OPCODES(X)
#undef X
    STEP_OPCODE_COUNT,
};
/* clang-format on */

enum { TRAP = 0x80 }; /* Added to an opcode: see tracing.h. */
_Static_assert((int)STEP_OPCODE_COUNT <= (int)TRAP, "an opcode shares its byte with TRAP");

/* A Step has these where an Instruction has the KEEP flags, with the opposite sense. */
enum { SPENDS_A = KEEP_A, SPENDS_B = KEEP_B, SPENDS_C = KEEP_C, IMMEDIATE_C = 128 };

/* An instruction, decoded. A register is a byte offset from the frame; a constant, a cache or a target is one from the
 * step itself. Arithmetic and comparisons have their operator in d. */
typedef struct Step {
    uint8_t opcode, flags;
    uint16_t d;
    int32_t a, b, c;
} Step;

static inline uint8_t step_opcode(const Step *step) {
    return step->opcode & ~TRAP;
}

/* Stands in for the name of a global or an attribute. What it points to is borrowed, and guarded by the versions. */
typedef struct Cache {
    Str *name;
    uint64_t version; /* Of the class, or the stamp of the globals. */
    uint64_t stamp;   /* Of an instance dict that lacks the name, or of the builtins. */
    union {
        Value value; /* What the class holds; or, as an integer, a position in the instance dict. */
        Value *slot;
    };
} Cache;

enum {
    FRAME_FROM_C = 1,       /* Its result goes to the caller of frame_run. */
    FRAME_OF_GENERATOR = 2, /* It lies in the generator, not on the stack. */
    FRAME_CONSTRUCTS = 4,   /* An __init__: the instance waits in the register that the class was called from. */
    FRAME_OPENS_CHUNK = 8,
};

typedef struct Frame {
    struct Frame *caller;
    Function *function;
    Step *step; /* The one that is running. NULL once a generator has finished. */
    uint64_t flags;
    Value registers[];
} Frame;

static inline Value *frame_register(const Frame *frame, int32_t operand) {
    return (Value *)((char *)frame + operand);
}

static inline void *step_relative(const Step *step, int32_t operand) {
    return (char *)step + operand;
}

static inline uint32_t frame_position(const Frame *frame) {
    return (uint32_t)(frame->step - frame->function->code->steps);
}

/* A local's value, borrowed, even if it is in a cell. */
static inline Value frame_local(const Frame *frame, uint32_t index) {
    Value value = frame->registers[index];
    return value_is_exactly(value, &cell_type) ? ((Cell *)value.object)->value : value;
}

/* A dead register may hold anything but an object. */
INLINE void register_clear(VM *vm, Value *place) {
    uint64_t tag = place->tag;
    place->tag = TAG_EMPTY;
    if (tag == TAG_OBJECT && --place->object->references == 0)
        object_destroy(vm, place->object);
}

INLINE void registers_clear(VM *vm, Value *first, size_t count) {
    for (Value *end = first + count; first < end; first++)
        register_clear(vm, first);
}

/* Releases the registers from `first` up to `end`, innermost first. */
INLINE void temporaries_clear(VM *vm, const Value *first, Value *end) {
    while (end > first)
        if ((--end)->tag == TAG_OBJECT)
            register_clear(vm, end);
}

/* In CPython's order, which finalizers can see. */
INLINE void frame_release_registers(VM *vm, Frame *frame) {
    const CodeHeader *info = &frame->function->code->info;
    Value *temporaries = frame->registers + info->local_count;
    temporaries_clear(vm, temporaries, frame->registers + info->register_count);
    for (Value *local = frame->registers; local < temporaries; local++)
        if (local->tag == TAG_OBJECT)
            register_clear(vm, local);
}

static inline void value_store(Value *place, Value value) {
    place->tag = value.tag;
    place->integer = value.integer;
}

/* Operand c of a step for which it may be a constant. Borrowed. */
INLINE Value step_operand_c(const Frame *frame, const Step *step) {
    if (step->flags & IMMEDIATE_C)
        return value_int(step->c);
    return value_load((Value *)((step->flags & CONSTANT_C ? (char *)step : (char *)frame) + step->c));
}

/* Releases the temporaries that a step consumes. */
static inline void step_spend(VM *vm, const Frame *frame, const Step *step) {
    if (step->flags & SPENDS_A)
        register_clear(vm, frame_register(frame, step->a));
    if (step->flags & SPENDS_B)
        register_clear(vm, frame_register(frame, step->b));
    if (step->flags & SPENDS_C)
        register_clear(vm, frame_register(frame, step->c));
}

/* Fills a frame's registers from a call's arguments. On failure they may still need releasing. */
MUST_CHECK bool frame_bind(VM *vm, Frame *frame, const Value *args, size_t count, const Tuple *keywords);
/* A frame on the stack, with its arguments bound, as `vm->frame`. The code must be loaded, and not a generator's. */
Frame *frame_push(VM *vm, Function *function, const Value *args, size_t count, const Tuple *keywords);
/* Ends `vm->frame`, releasing all that it holds. */
void frame_pop(VM *vm, Frame *frame);
/* If a region of the frame catches the pending exception, takes it, and moves the frame to the handler. */
bool frame_catch(VM *vm, Frame *frame);
void stack_finish(VM *vm);
/* What `locals()` gives in that frame. */
Value frame_locals(VM *vm, const Frame *frame);

/* Runs `vm->frame` from its step until it returns, raises or yields. A pending exception is raised at that step. */
Value frame_run(VM *vm, Frame *frame);

/* Runs one of the less common steps, none of which jumps unless it gives 1. Gives -1 on failure. */
int step_run_rare(VM *vm, Frame *frame, Step *step);

/* Borrowed, or empty. Globals may name builtins of their own in `__builtins__`, which are never cached. */
Value find_builtin(const VM *vm, const Dict *globals, Str *name);

/* These fill the step's cache and may change its opcode. True if the step, run again, will find the cache good. */
bool cache_global(const VM *vm, const Dict *globals, Step *step);
bool cache_attribute(VM *vm, Value self, Step *step, bool for_call);
/* Sets the attribute, and fills the cache for the next time. */
bool cache_and_set_attribute(VM *vm, Value self, Step *step, Value value);

/* What `super().name(...)` calls, and with which `*self`, both borrowed. Empty if that is anything but a plain method.
 */
Value super_find_method(VM *vm, const Str *name, Value *self);

/* The script function that `self.name` would bind to `self`, borrowed. NULL if the attribute is anything else. */
Function *find_plain_method(VM *vm, Value self, Str *name);

Value vm_raise_undefined(VM *vm, Str *name);
/* Raises the error for an unbound local or captured variable, which the step names. */
Value vm_raise_unbound(VM *vm, const Frame *frame, const Step *step);

/* `name` is __name__, __qualname__, __doc__ or __module__. */
Value function_get_text(VM *vm, Function *function, NameId name);
bool function_set_part(VM *vm, Function *function, FunctionPart part, Value value);

Value generator_new(VM *vm, Function *function, const Value *args, size_t count, const Tuple *keywords);
