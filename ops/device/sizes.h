/* Arithmetic on sizes, for every device. */
#pragma once

#include "ops/device/device.h"

static inline int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

/* Most counts of tiles are 1, which is found here without dividing. */
static inline int64_t divide_up(int64_t a, int64_t b) {
    return a <= b ? a > 0 : (a + b - 1) / b;
}

static inline int64_t round_up(int64_t a, int64_t b) {
    return (a + b - 1) / b * b;
}

static inline int64_t greatest_common_divisor(int64_t a, int64_t b) {
    return b ? greatest_common_divisor(b, a % b) : a;
}

static inline int64_t product_of(const int64_t *sizes, int count) {
    int64_t product = 1;
    for (int axis = 0; axis < count; axis++)
        product *= sizes[axis];
    return product;
}

static inline int64_t operand_count(const Operand *operand) {
    return product_of(operand->sizes, operand->rank);
}

/* The size of its distinct elements: an axis along which it is broadcast does not count. */
static inline int64_t operand_bytes(const Operand *operand) {
    int64_t bytes = operand->immediate ? 0 : dtype_size(operand->dtype);
    for (int axis = 0; axis < operand->rank; axis++)
        if (operand->strides[axis] != 0)
            bytes *= operand->sizes[axis];
    return bytes;
}
