/* `float`. It lives in its Value; only an instance of a subclass is on the heap. Its text forms are in float_text.h. */
#pragma once

#include "vm/vm.h"

typedef struct FloatObject {
    Object header;
    double number;
} FloatObject;

extern const TypeSpec float_type;

/* `isinstance(value, float)` */
static inline bool value_is_float(Value value) {
    return value.tag == TAG_FLOAT || value_is(value, &float_type);
}

static inline double as_double(Value value) {
    return value.tag == TAG_FLOAT ? value.number : ((const FloatObject *)value.object)->number;
}

/* Python's arithmetic, errors included. NotImplemented for an operator that floats lack. */
Value float_arithmetic(VM *vm, BinaryOperator operation, double left, double right);
uint64_t hash_double(double number);
