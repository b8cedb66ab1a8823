/* Matmuls through cuBLASLt, which is loaded at the first one. */
#pragma once

#include "cuda/runtime/gpu.h"

/* A batch of evenly spaced matrices. Distances count elements. */
typedef struct BlasMatrix {
    int64_t leading;      /* From row to row, or from column to column, */
    int64_t column_major; /* as this says. */
    int64_t spacing;      /* From matrix to matrix. */
} BlasMatrix;

/* Some of its kernels give each matrix a place on an axis of the grid that is no longer than this. */
enum { BLAS_LARGEST_BATCH = 65535 };

typedef enum BlasAddend {
    ADDEND_NONE,
    ADDEND_ROW,    /* One dense row, added to every row. */
    ADDEND_MATRIX, /* Laid out as the output is. It may be the output. */
} BlasAddend;

typedef enum BlasGelu { GELU_NONE, GELU_ALONE, GELU_AND_ITS_INPUT } BlasGelu;

/* output = left (m, k) by right (k, n), plus the addend, and then perhaps GELU. The output is dense. All fields are
 * words, so that shapes compare by their bytes. */
typedef struct BlasShape {
    int64_t dtype, addend, gelu;
    int64_t batch, m, n, k;
    BlasMatrix left, right;
} BlasShape;

typedef struct BlasOperands {
    const void *left, *right, *addend;
    void *output, *before_gelu; /* The second is laid out as the first. */
} BlasOperands;

typedef enum BlasOutcome { BLAS_FAILED, BLAS_SUBMITTED, BLAS_DECLINED } BlasOutcome;

BlasOutcome blas_submit(Gpu *gpu, const BlasShape *shape, BlasOperands operands);

void blas_close(Gpu *gpu);
