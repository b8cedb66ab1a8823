/* One number of any kind, on its way into or out of a tensor. */
#pragma once

#include "ops/layout/dtype.h"

typedef struct Scalar {
    DtypeKind kind;
    union {
        int64_t integer;  /* KIND_BOOL and KIND_SIGNED */
        uint64_t natural; /* KIND_UNSIGNED */
        double real;      /* KIND_FLOAT and KIND_COMPLEX */
    };
    double imaginary;
} Scalar;

static inline Scalar scalar_integer(int64_t value) {
    return (Scalar){.kind = KIND_SIGNED, .integer = value};
}

static inline Scalar scalar_real(double value) {
    return (Scalar){.kind = KIND_FLOAT, .real = value};
}

/* `address` need not be aligned. */
Scalar scalar_load(Dtype dtype, const void *address);

/* Converts as PRIMITIVE_CAST does. */
void scalar_store(Scalar value, Dtype dtype, void *address);

double scalar_to_double(Scalar value);
bool scalar_is_nonzero(Scalar value);
