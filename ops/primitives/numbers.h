/* How a Python number meets a tensor. It takes the tensor's dtype only where that changes no result:
 *
 *     float16 0.5 * 65536.0    is computed in float32, and rounded once: 32768, not infinity
 *     int32 x < 2.5            is x < 3
 *     uint8 x % 256            is computed in int64, since the result always fits
 *     uint8 x + 300            is refused */
#pragma once

#include "ops/operations.h"

#include <float.h>
#include <math.h>

/* A binary primitive on a tensor and a number. `number_fit` may change the last two members. */
typedef struct NumberOperation {
    Primitive primitive;
    bool reflected; /* The number is on the left. */
    Dtype tensor_dtype;
    Dtype dtype; /* In which to compute. At first, what the operands promote to. */
    Scalar number;
} NumberOperation;

MUST_CHECK bool number_fit(NumberOperation *operation, Error *error);

/* A quick test for the usual cases, in which `number_fit` would change nothing beside a tensor of that dtype. */
static inline bool number_suits(Scalar number, Dtype dtype) {
    if (number.kind == KIND_FLOAT)
        return dtype == DTYPE_FLOAT32 && fabs(number.real) >= FLT_MIN && fabs(number.real) <= FLT_MAX;
    return number.kind == KIND_SIGNED && number.natural <= INT8_MAX;
}

/* Whether an integer dtype has the number, or the whole part of a real one, within its range. */
bool number_is_in_range(Scalar number, Dtype dtype);

/* Sets an OverflowError that names both, and gives false. */
bool number_refuse(Scalar number, Dtype dtype, Error *error);

static inline bool primitive_is_comparison(Primitive primitive) {
    return primitive >= PRIMITIVE_EQUAL && primitive <= PRIMITIVE_GREATER_EQUAL;
}
