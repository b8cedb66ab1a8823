/* The kernels that read a matmul's operands, once more for each 16-bit float. */
#pragma once

#include "ops/cpu/vector/gemm.h"

#define DEFINE_HALF_KERNELS(name, stored)                                                                              \
    static void transpose_##name(void *to, int64_t to_stride, const void *from, int64_t from_stride, int64_t rows,     \
                                 int64_t columns) {                                                                    \
        transpose_stored(to, to_stride, from, from_stride, rows, columns, stored);                                     \
    }                                                                                                                  \
    static void pack_##name(const Gemm *gemm, const void *rows, int64_t stride) {                                      \
        pack_stored(gemm, rows, stride, stored);                                                                       \
    }                                                                                                                  \
    static void multiply_##name##_by_dots(const Gemm *gemm) {                                                          \
        multiply_stored_by_dots(gemm, stored);                                                                         \
    }                                                                                                                  \
    static void add_##name##_rows(const Gemm *gemm) {                                                                  \
        add_stored_rows(gemm, stored);                                                                                 \
    }

DEFINE_HALF_KERNELS(float16, DTYPE_FLOAT16)
DEFINE_HALF_KERNELS(bfloat16, DTYPE_BFLOAT16)

#define HALF_KERNELS(name)                                                                                             \
    { transpose_##name, pack_##name, multiply_##name##_by_dots, add_##name##_rows }
