/* Plain loops over dense arrays, for every dtype: the formulas, left to the compiler to vectorise. */
#pragma once

#include "ops/cpu/loops/call.h"

/* The output may be exactly an input of its size. */
typedef void DenseLoop(void *output, const void *const inputs[], int64_t count);

/* Combines each of `rows` runs of `columns` elements into one. */
typedef void DenseFold(void *output, const void *input, int64_t rows, int64_t columns);

/* The running combination of `count` elements that lie `stride` apart in both arrays. */
typedef void DenseScan(void *output, const void *input, int64_t count, int64_t stride);

/* These take a dtype that is its own family, and give NULL for a primitive that is not defined on it. */
DenseLoop *dense_loop(Primitive primitive, Dtype family);
DenseFold *dense_fold(Primitive primitive, Dtype family);
DenseScan *dense_scan(Primitive primitive, Dtype family);

/* Between two families, or between a narrow dtype and its family. */
DenseLoop *dense_cast(Dtype to, Dtype from);

/* From float64 to a float32 that is to be rounded again. */
DenseLoop dense_round_to_odd;
