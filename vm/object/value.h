/* Values and their reference counts.
 *
 * A Value is two words and is passed by value. None, booleans, 64-bit integers and floats live in it; all else is an
 * Object on the heap. Arguments are borrowed and results are owned, unless a name or a comment says otherwise.
 *
 * Zeroed memory is the empty value, which no script ever sees. As a result it means failure, with an exception pending
 * on the VM, as NULL, false and -1 do for other result types. As an argument or a field it means "absent". */
#pragma once

#include "lang/base/allocator.h"

typedef struct tc_vm VM;
typedef struct Type Type;
typedef struct Str Str;
typedef struct Tuple Tuple;
typedef struct List List;
typedef struct Dict Dict;

enum {
    OBJECT_INTERNED = 1,   /* A Str that vm_intern gives. */
    OBJECT_FINALIZED = 2,  /* Its __del__ has run. */
    OBJECT_HUGE = 4,       /* Its size does not fit the header, and is stored in front of it. */
    OBJECT_CANDIDATE = 8,  /* For the collector: may be garbage. */
    OBJECT_IN_REPR = 16,   /* See repr_enter. */
    OBJECT_UNREACHED = 32, /* For the collector: not yet shown to be alive. */
    OBJECT_SIZE_SHIFT = 8,
};

/* The first member of every heap object. */
typedef struct Object {
    uint32_t references;
    uint32_t bits; /* OBJECT_ flags, and above them the size of the allocation. */
    Type *type;
} Object;

typedef enum Tag {
    TAG_EMPTY,
    TAG_NONE,
    TAG_BOOL, /* `integer` is 0 or 1. */
    TAG_INT,
    TAG_FLOAT,
    TAG_NOT_IMPLEMENTED,
    TAG_ELLIPSIS,
    TAG_OBJECT,
} Tag;

typedef struct Value {
    uint64_t tag; /* A Tag, as wide as a register. */
    union {
        int64_t integer;
        double number;
        Object *object;
    };
} Value;

#define VALUE_EMPTY ((Value){.tag = TAG_EMPTY})
#define VALUE_NONE ((Value){.tag = TAG_NONE})
#define VALUE_TRUE ((Value){.tag = TAG_BOOL, .integer = 1})
#define VALUE_FALSE ((Value){.tag = TAG_BOOL})
#define VALUE_NOT_IMPLEMENTED ((Value){.tag = TAG_NOT_IMPLEMENTED})
#define VALUE_ELLIPSIS ((Value){.tag = TAG_ELLIPSIS})

static inline Value value_bool(bool truth) {
    return (Value){.tag = TAG_BOOL, .integer = truth};
}

static inline Value value_int(int64_t integer) {
    return (Value){.tag = TAG_INT, .integer = integer};
}

static inline Value value_float(double number) {
    return (Value){.tag = TAG_FLOAT, .number = number};
}

/* Wraps a pointer to any heap object, leaving its count alone. NULL gives the empty value, so failure passes through.
 */
static inline Value value_object(const void *object) {
    return (Value){.tag = object ? TAG_OBJECT : TAG_EMPTY, .object = (Object *)object};
}

static inline bool value_is_empty(Value value) {
    return value.tag == TAG_EMPTY;
}

static inline bool value_is_none(Value value) {
    return value.tag == TAG_NONE;
}

/* Whether an optional argument was passed, as something other than None. */
static inline bool value_is_given(Value value) {
    return value.tag > TAG_NONE;
}

/* Python's `is`. */
static inline bool value_identical(Value left, Value right) {
    return left.tag == right.tag && left.integer == right.integer;
}

void object_destroy(VM *vm, Object *object);

/* Gives its argument back. `object` may be NULL. */
static inline void *object_retain(const void *object) {
    if (object)
        ((Object *)object)->references++;
    return (void *)object;
}

/* `object` may be NULL. Releasing can run script code (__del__), but never changes the pending exception. */
static inline void object_release(VM *vm, const void *object) {
    if (object && --((Object *)object)->references == 0)
        object_destroy(vm, (Object *)object);
}

static inline Value value_retain(Value value) {
    if (value.tag == TAG_OBJECT)
        value.object->references++;
    return value;
}

static inline void value_release(VM *vm, Value value) {
    if (value.tag == TAG_OBJECT && --value.object->references == 0)
        object_destroy(vm, value.object);
}

/* Stores `owned` in `*place`, and only then releases what was there. */
static inline void value_replace(VM *vm, Value *place, Value owned) {
    Value old = *place;
    *place = owned;
    value_release(vm, old);
}

/* Moves the value out of `*place`, which becomes empty. */
static inline Value value_take(Value *place) {
    Value value = *place;
    *place = VALUE_EMPTY;
    return value;
}

/* A new reference to `object`, or None for NULL: what most getters return. */
static inline Value value_or_none(const void *object) {
    return object ? value_retain(value_object(object)) : VALUE_NONE;
}

/* The result of a native function that has nothing to return. */
static inline Value value_none_if(bool succeeded) {
    return succeeded ? VALUE_NONE : VALUE_EMPTY;
}

/* The result of a native function from an answer that is 1, 0, or -1 for failure. */
static inline Value value_from_answer(int answer) {
    return answer < 0 ? VALUE_EMPTY : value_bool(answer);
}
