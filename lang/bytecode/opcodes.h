/* The instruction set, listed once.
 *
 * A frame's registers are its locals, parameters first, and then its temporaries. An instruction that reads a
 * temporary consumes it, unless it has the KEEP flag for that operand: the value is released, and the register is dead.
 * A value that no instruction consumes must be released by CLEAR, though RETURN and exceptions release all by
 * themselves. Operands are consumed before the result is stored, so a result may go to any register, even an operand's.
 *
 * No instruction may read an unbound local: where the compiler cannot prove it bound, CHECK_BOUND comes first. */
#pragma once

#include "lang/base/error.h"
#include "lang/bytecode/operators.h"

typedef enum OperandKind {
    OPERAND__,        /* Not used. */
    OPERAND_OUT,      /* A register that is written. */
    OPERAND_IN,       /* A register that is read, and consumed if it is a temporary. */
    OPERAND_EITHER,   /* As IN; or, with the flag CONSTANT_C, the index of a constant. */
    OPERAND_PLACE,    /* A register, or the first of a run, that is used as the opcode's comment says. */
    OPERAND_CONSTANT, /* The index of a constant. Names are string constants. */
    OPERAND_TARGET,   /* The index of an instruction. */
    OPERAND_NUMBER,
} OperandKind;

/* clang-format off */

/* X(name, a, b, c, d). R[x] is a register and K[x] a constant. A run of registers is always of temporaries. */
#define OPCODES(X)                                                                                                     \
    X(MOVE, OUT, IN, _, _)                    /* R[a] = R[b] */                                                        \
    X(LOAD, OUT, CONSTANT, _, _)              /* R[a] = K[b] */                                                        \
    X(CLEAR, PLACE, NUMBER, _, _)             /* Releases and unbinds b registers from a on, locals or not. */         \
    X(CHECK_BOUND, PLACE, _, _, _)            /* UnboundLocalError if the local R[a] is unbound. */                    \
                                                                                                                       \
    /* Variables. GET raises if one is unbound; so does DELETE, unless it has the flag QUIET. */                       \
    X(GET_GLOBAL, OUT, _, CONSTANT, _)        /* R[a] = the global, or else the builtin, K[c] */                       \
    X(SET_GLOBAL, IN, _, CONSTANT, _)                                                                                  \
    X(DELETE_GLOBAL, _, _, CONSTANT, _)                                                                                \
    X(GET_NAME, OUT, _, CONSTANT, _)          /* As above, but first in the namespace: see CODE_NAMESPACE. */          \
    X(SET_NAME, IN, _, CONSTANT, _)                                                                                    \
    X(DELETE_NAME, _, _, CONSTANT, _)                                                                                  \
    X(MAKE_CELL, PLACE, _, _, _)              /* R[a] = a new cell that holds what the local R[a] held, if anything */ \
    X(GET_CELL, OUT, PLACE, _, _)             /* R[a] = what is in the cell that the local R[b] holds */               \
    X(SET_CELL, IN, PLACE, _, _)                                                                                       \
    X(DELETE_CELL, _, PLACE, _, _)                                                                                     \
    X(GET_FREE, OUT, NUMBER, _, _)            /* R[a] = what is in the function's captured cell b */                   \
    X(SET_FREE, IN, NUMBER, _, _)                                                                                      \
    X(DELETE_FREE, _, NUMBER, _, _)                                                                                    \
    X(ANNOTATE, IN, _, CONSTANT, _)           /* __annotations__[K[c]] = R[a], in the namespace or else the globals */ \
                                                                                                                       \
    X(GET_ATTRIBUTE, OUT, IN, CONSTANT, _)    /* R[a] = R[b].K[c] */                                                   \
    X(SET_ATTRIBUTE, IN, IN, CONSTANT, _)     /* R[b].K[c] = R[a] */                                                   \
    X(DELETE_ATTRIBUTE, _, IN, CONSTANT, _)                                                                            \
    X(GET_ITEM, OUT, IN, EITHER, _)           /* R[a] = R[b][c] */                                                     \
    X(SET_ITEM, IN, IN, EITHER, _)            /* R[b][c] = R[a] */                                                     \
    X(DELETE_ITEM, _, IN, EITHER, _)                                                                                   \
                                                                                                                       \
    /* R[a] = R[b] op c. The opcode is OP_ADD + a BinaryOperator. With the flag IN_PLACE, it is `op=`. */              \
    X(ADD, OUT, IN, EITHER, _) X(SUBTRACT, OUT, IN, EITHER, _) X(MULTIPLY, OUT, IN, EITHER, _)                         \
    X(DIVIDE, OUT, IN, EITHER, _) X(FLOOR_DIVIDE, OUT, IN, EITHER, _) X(MODULO, OUT, IN, EITHER, _)                    \
    X(POWER, OUT, IN, EITHER, _) X(MATMUL, OUT, IN, EITHER, _) X(SHIFT_LEFT, OUT, IN, EITHER, _)                       \
    X(SHIFT_RIGHT, OUT, IN, EITHER, _) X(AND, OUT, IN, EITHER, _) X(OR, OUT, IN, EITHER, _)                            \
    X(XOR, OUT, IN, EITHER, _)                                                                                         \
    X(NEGATIVE, OUT, IN, _, _) X(POSITIVE, OUT, IN, _, _) X(INVERT, OUT, IN, _, _) X(NOT, OUT, IN, _, _)               \
    X(COMPARE, OUT, IN, EITHER, NUMBER)       /* R[a] = R[b] op c, where d is a CompareOperator */                     \
    X(IS, OUT, IN, EITHER, _)                 /* R[a] = R[b] is c; `is not` with the flag NEGATE */                    \
    X(IN, OUT, IN, EITHER, _)                 /* R[a] = R[b] in c; `not in` with the flag NEGATE */                    \
                                                                                                                       \
    /* Jumps go to a. With the flag NEGATE, a conditional one is taken when its condition is false. */                 \
    X(JUMP, TARGET, _, _, _)                                                                                           \
    X(JUMP_IF, TARGET, IN, _, _)              /* If R[b] is true. KEEP_B keeps it whether or not the jump is taken. */ \
    /* If R[b] op c is true. The opcode is OP_JUMP_IF_LESS + a CompareOperator. */                                     \
    X(JUMP_IF_LESS, TARGET, IN, EITHER, _) X(JUMP_IF_LESS_EQUAL, TARGET, IN, EITHER, _)                                \
    X(JUMP_IF_EQUAL, TARGET, IN, EITHER, _) X(JUMP_IF_NOT_EQUAL, TARGET, IN, EITHER, _)                                \
    X(JUMP_IF_GREATER, TARGET, IN, EITHER, _) X(JUMP_IF_GREATER_EQUAL, TARGET, IN, EITHER, _)                          \
    X(JUMP_IF_IS, TARGET, IN, EITHER, _)                                                                               \
    X(JUMP_IF_IN, TARGET, IN, EITHER, _)                                                                               \
                                                                                                                       \
    /* A loop holds LOOP_REGISTERS temporaries from b on, and its test is at the bottom. `break` must CLEAR them. */   \
    X(FOR_START, TARGET, PLACE, IN, _)        /* Starts on R[c], which may be R[b], and jumps to the FOR_NEXT. */      \
    X(FOR_NEXT, TARGET, PLACE, OUT, _)        /* R[c] = the next item, and jump; at the end, clear and go on. */       \
    X(ITERATE, OUT, IN, _, _)                 /* R[a] = iter(R[b]) */                                                  \
                                                                                                                       \
    /* R[a] = a new value from the c registers from b on, which are consumed. */                                       \
    X(MAKE_TUPLE, OUT, PLACE, NUMBER, _)                                                                               \
    X(MAKE_LIST, OUT, PLACE, NUMBER, _)                                                                                \
    X(MAKE_SET, OUT, PLACE, NUMBER, _)                                                                                 \
    X(MAKE_DICT, OUT, PLACE, NUMBER, _)       /* Key, value, key, value: c is even. */                                 \
    X(MAKE_SLICE, OUT, PLACE, NUMBER, _)      /* Start, stop and, if c is 3, step. */                                  \
    X(MAKE_STRING, OUT, PLACE, NUMBER, _)     /* Joins strings. */                                                     \
    /* These add to the container R[a], which one of the above made, and which is not consumed. */                     \
    X(LIST_APPEND, PLACE, IN, _, _)                                                                                    \
    X(LIST_EXTEND, PLACE, IN, _, _)                                                                                    \
    X(SET_ADD, PLACE, IN, _, _)                                                                                        \
    X(SET_UPDATE, PLACE, IN, _, _)                                                                                     \
    X(DICT_SET, PLACE, IN, IN, _)             /* R[a][R[b]] = R[c] */                                                  \
    X(DICT_UPDATE, PLACE, IN, _, _)           /* {**R[b]} */                                                           \
    X(MERGE_KEYWORDS, PLACE, IN, PLACE, _)    /* f(**R[b]): refuses repeats. R[c] is f, kept, for the message. */      \
    X(LIST_TO_TUPLE, OUT, IN, _, _)                                                                                    \
    X(FORMAT, OUT, IN, EITHER, NUMBER)        /* R[a] = f"{R[b]!d:c}". d is 0, 's', 'r' or 'a'; c is "" if absent. */  \
    X(UNPACK, PLACE, IN, NUMBER, _)           /* The c temporaries from a on = *R[b], which may be one of them. */     \
    X(UNPACK_STAR, PLACE, IN, NUMBER, NUMBER) /* The same, into c values, then a list, then d values. */               \
                                                                                                                       \
    /* R[a] = R[b](...). R[b + 1] is left free for `self`. The d arguments start at R[b + 2], and the last of them     \
     * are named by K[c], a tuple of strings, unless c is NO_OPERAND. All of these registers are consumed. */          \
    X(CALL, OUT, PLACE, CONSTANT, NUMBER)                                                                              \
    X(CALL_METHOD, OUT, PLACE, CONSTANT, NUMBER) /* The same, where GET_METHOD has filled R[b] and R[b + 1]. */        \
    X(GET_METHOD, PLACE, IN, CONSTANT, _)     /* R[a], R[a + 1] = R[b].K[c], not yet bound. b may be a. */             \
    X(CALL_SPREAD, OUT, PLACE, NUMBER, _)     /* R[a] = R[b](*R[b + 1]); if c is 3, with the dict **R[b + 2]. */       \
    X(RETURN, _, _, EITHER, _)                                                                                         \
    X(YIELD, OUT, IN, _, _)                   /* R[a] = yield R[b] */                                                  \
    X(YIELD_FROM, OUT, PLACE, _, _)           /* R[a] = yield from R[b], a temporary from ITERATE; consumed. */        \
                                                                                                                       \
    X(MAKE_FUNCTION, OUT, NUMBER, _, _)       /* R[a] = a function of child b, with the cells that it captures */      \
    X(SET_FUNCTION, PLACE, IN, NUMBER, _)     /* The FunctionPart c of the function R[a], which is kept, = R[b] */     \
    /* R[a] = what makes a class, when it is called with (body function, name, *bases, **keywords). It sets            \
     * __module__, __qualname__ and __doc__ from the body's code. The body returns its __class__ cell, or None. */     \
    X(CLASS_BUILDER, OUT, _, _, _)                                                                                     \
                                                                                                                       \
    X(RAISE, _, IN, _, _)                                                                                              \
    X(RAISE_FROM, _, IN, IN, _)               /* raise R[b] from R[c] */                                               \
    X(RAISE_HANDLED, _, _, _, _)              /* A bare `raise`. */                                                    \
    /* With the message in the temporary R[b] if c is 1. If d is 1, R[b - 1] is a dict of the values to show. */       \
    X(RAISE_ASSERTION, _, PLACE, NUMBER, NUMBER)                                                                       \
    X(RESUME_RAISE, _, IN, _, _)              /* The exception R[b], which a region caught, goes on unchanged. */      \
    X(JUMP_IF_MATCH, TARGET, PLACE, IN, _)    /* If the exception R[b], which is kept, matches `except R[c]`. */       \
    X(WITH_ENTER, OUT, PLACE, IN, _)          /* The temporary R[b] = R[c].__exit__; R[a] = R[c].__enter__() */        \
    X(WITH_EXIT, _, IN, _, _)                 /* R[b](None, None, None) */                                             \
    X(JUMP_IF_SUPPRESSED, TARGET, IN, PLACE, _) /* If R[b](...) is true for the exception R[c], which is kept. */      \
    /* Runs work that was put off, so that its errors are raised on the right side of a `with`, or of a `try` that has \
     * handlers. One stands just before the protected region, and one is last in it on each ordinary way out. */       \
    X(BARRIER, _, _, _, _)                                                                                             \
                                                                                                                       \
    X(IMPORT, OUT, NUMBER, CONSTANT, _)       /* R[a] = the module K[c], after b leading dots: for `x.y`, it is y. */  \
    X(IMPORT_FROM, OUT, IN, CONSTANT, _)      /* R[a] = the attribute or submodule K[c] of R[b] */                     \
    X(IMPORT_STAR, _, IN, _, _)                                                                                        \
    X(DISPLAY, _, IN, _, _)                   /* Shows R[b], as the REPL does, unless it is None. */

typedef enum Opcode {
#define X(name, a, b, c, d) OP_##name,
    OPCODES(X)
#undef X
    OPCODE_COUNT,
} Opcode;
/* clang-format on */

enum {
    KEEP_A = 1,
    KEEP_B = 2,
    KEEP_C = 4,
    CONSTANT_C = 8,
    NEGATE = 16,
    IN_PLACE = 32,
    QUIET = 64,
    AS_FREE = 32, /* On CHECK_BOUND and GET_CELL: a comprehension reads a variable of the scope around it. */
};

#define NO_OPERAND UINT32_MAX

enum {
    LOOP_REGISTERS = 3,
    MAX_REGISTERS = 1 << 24,
    MAX_OPERAND_D = UINT16_MAX, /* So a call with more arguments must use CALL_SPREAD. */
};

typedef enum FunctionPart {
    FUNCTION_DEFAULTS,         /* A tuple. */
    FUNCTION_KEYWORD_DEFAULTS, /* A dict. */
    FUNCTION_ANNOTATIONS,      /* A dict. */
} FunctionPart;

typedef struct Instruction {
    uint8_t opcode, flags;
    uint16_t d;
    uint32_t a, b, c;
} Instruction;

/* Whether it finds a global or an attribute by name. The interpreter keeps a cache for each such instruction. */
static inline bool opcode_looks_up(Opcode opcode) {
    return opcode == OP_GET_GLOBAL || opcode == OP_SET_GLOBAL || opcode == OP_GET_ATTRIBUTE ||
           opcode == OP_SET_ATTRIBUTE || opcode == OP_GET_METHOD;
}

/* The OperandKind of a, b, c and d. */
extern const uint8_t opcode_operands[OPCODE_COUNT][4];
