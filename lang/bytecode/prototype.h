/* What the compiler makes of a module, a class body or a function. image_write packs a tree of these. */
#pragma once

#include "lang/base/buffer.h"
#include "lang/bytecode/opcodes.h"

typedef enum ConstantKind {
    CONSTANT_NONE,
    CONSTANT_FALSE,
    CONSTANT_TRUE,
    CONSTANT_ELLIPSIS,
    CONSTANT_INT,
    CONSTANT_FLOAT,
    CONSTANT_IMAGINARY,
    CONSTANT_BIG_INT, /* `text` is as `int(text, 0)` takes it. */
    CONSTANT_STRING,
    CONSTANT_BYTES,
    CONSTANT_TUPLE,
} ConstantKind;

typedef struct Constant {
    ConstantKind kind;
    union {
        int64_t integer;
        double number;
        ByteSpan text;
        struct {
            const uint32_t *items; /* The indices of constants that come before this one. */
            size_t count;
        } tuple;
    };
} Constant;

/* Regions nest as `try` and `with` do. They are numbered from 1, and each instruction is in one, or in 0 for none.
 *
 * An exception in a protected region releases all temporaries from `exception_register` up, is put in that register,
 * and continues at `target`. In a handling region, that register holds the exception that is being handled: a bare
 * `raise`, `__context__` and sys.exc_info find it there. So the register is kept while the handler runs, and leaving
 * a handler takes no more than a CLEAR. A `finally` body is compiled once for each way out. */
typedef struct Region {
    uint32_t parent;
    uint32_t exception_register; /* A temporary. */
    uint32_t target;             /* NO_OPERAND for a handling region. */
} Region;

/* A cell that a function takes from the frame that makes it. */
typedef struct Capture {
    ByteSpan name;  /* A function that names `super` captures `__class__`, and the VM finds it by this name. */
    uint32_t index; /* Of that frame's register, or of its own captures. */
    bool is_register;
} Capture;

enum {
    CODE_VARARGS = 1,
    CODE_VARKEYWORDS = 2,
    CODE_GENERATOR = 4,
    /* A class body, or text for `exec` and `eval`: its one parameter is the namespace that GET_NAME and its kin use. */
    CODE_NAMESPACE = 8,
    CODE_MODULE = 16, /* The top level of a file. Its variables are globals, and it has no parameter. */
    CODE_HAS_DOC = 32,
    /* From `async def`. Its body only raises. */
    CODE_COROUTINE = 64,
    CODE_ASYNC_GENERATOR = 128,
};

/* What is known of a piece of code without loading its body. */
typedef struct CodeHeader {
    ByteSpan name, qualified_name;
    ByteSpan doc; /* With CODE_HAS_DOC. For a module or a class, the VM stores it as __doc__. */
    uint32_t flags, line;
    /* The first locals are the positional parameters, the keyword-only ones, *args and **kwargs, in that order. */
    uint32_t positional_count, positional_only_count, keyword_only_count;
    uint32_t local_count, register_count;
    uint32_t instruction_count, constant_count, region_count, capture_count, child_count;
    uint32_t lookup_count; /* Of the instructions for which opcode_looks_up. */
} CodeHeader;

typedef struct Prototype {
    CodeHeader header;
    const ByteSpan *local_names; /* `locals()` leaves out those that start with a dot. */
    const Capture *captures;
    const Constant *constants;
    const Region *regions; /* Region n is regions[n - 1]. */
    const struct Prototype *const *children;

    /* One of each for every instruction. The last instruction must not run on. */
    const Instruction *instructions;
    const SourceSpan *spans;
    const uint32_t *instruction_regions; /* May be NULL if there are no regions. */
} Prototype;
