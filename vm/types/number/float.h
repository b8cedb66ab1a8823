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

/* Reads an int or a float, and nothing that merely converts to one: 1, 0 for another type, or -1 for failure. */
int real_operand(VM *vm, Value value, double *number);

/* The operators that floats and complex numbers both have. */
#define FIELD_OPERATORS                                                                                                \
    (OPERATOR(BINARY_ADD) | OPERATOR(BINARY_SUBTRACT) | OPERATOR(BINARY_MULTIPLY) | OPERATOR(BINARY_DIVIDE) |          \
     OPERATOR(BINARY_POWER))
#define SIGN_OPERATORS (OPERATOR(UNARY_NEGATIVE) | OPERATOR(UNARY_POSITIVE) | OPERATOR(UNARY_ABSOLUTE))
