/* The float32 and float64 kernels. kernels.c is built for each of the two types and for each instruction set. */
#pragma once

#include "ops/cpu/loops/dense.h"

/* c = addend + a b, where a is `rows` by `depth`. Strides count elements. */
typedef struct Product {
    int64_t rows, columns, depth;
    const void *a;
    int64_t a_row_stride, a_depth_stride;
    /* b is made of dense lines. Line i starts at `b_offsets[i]`, or without those at `i * b_stride`. */
    const void *b;
    const int64_t *b_offsets;
    int64_t b_stride, b_panel_stride;
    void *c;
    int64_t c_row_stride;
    Stream addend; /* Its address may be NULL, or that of c. Its column stride is 0 or 1. */
} Product;

typedef struct VectorKernels {
    int lanes, panel_width, strip_height;

    /* These give NULL for what they leave to the dense loops. */
    Loop *(*map)(Primitive primitive);           /* Column strides are 1, or for an input 0. */
    Loop *(*reduce_along)(Primitive primitive);  /* The input's column stride is 1. */
    Loop *(*reduce_across)(Primitive primitive); /* Its row stride is 1. */
    DenseLoop *(*cast)(Dtype to, Dtype from);

    /* to[row * to_stride + column] = from[column * from_stride + row] */
    void (*transpose)(void *to, int64_t to_stride, const void *from, int64_t from_stride, int64_t rows,
                      int64_t columns);

    /* The lines of b are its rows. They come in panels of `panel_width` columns, `b_panel_stride` apart, and are read
     * up to a whole number of vectors. */
    void (*multiply)(const Product *product);
    /* The lines of b are its columns, and the rows of a are dense. */
    void (*multiply_by_dots)(const Product *product);
} VectorKernels;

struct VectorSet {
    const VectorKernels *float32, *float64;
};

/* NULL for the other dtypes. */
static inline const VectorKernels *vector_kernels(const VectorSet *vectors, Dtype dtype) {
    return dtype == DTYPE_FLOAT32 ? vectors->float32 : dtype == DTYPE_FLOAT64 ? vectors->float64 : NULL;
}

extern const VectorKernels vector_baseline_32, vector_baseline_64;
extern const VectorKernels vector_avx2_32, vector_avx2_64;
extern const VectorKernels vector_avx512_32, vector_avx512_64;
