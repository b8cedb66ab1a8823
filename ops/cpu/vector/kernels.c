/* The build gives the table's name, the width of a vector and the width of a float. */
#ifndef VECTOR_TABLE
#define VECTOR_TABLE vector_baseline_32
#define VECTOR_BYTES 16
#define REAL_BITS 32
#endif

#include "ops/cpu/vector/casts.h"
#include "ops/cpu/vector/elementwise.h"
#include "ops/cpu/vector/gemm.h"
#include "ops/cpu/vector/pooling.h"
#include "ops/cpu/vector/reductions.h"
#include "ops/cpu/vector/scores.h"

#if REAL_BITS == 32
#include "ops/cpu/vector/chains.h"
#include "ops/cpu/vector/half_gemm.h"
#else
#include "ops/cpu/vector/philox.h"
#endif

const VectorKernels VECTOR_TABLE = {
    .lanes = LANES,
    .panel_width = PANEL_WIDTH,
    .sleef_suffix = SLEEF_SUFFIX,
    .elementwise = choose_elementwise,
    .integer_elementwise = choose_integer_elementwise,
    .elementwise_function = elementwise_function,
    .reduce_along = choose_along,
    .reduce_across = choose_across,
    .cast = choose_cast,
    .transpose = transpose,
    .pack = pack,
    .multiply = multiply,
    .multiply_by_dots = multiply_by_dots,
    .find_maxima = find_maxima,
    .sum_windows = sum_windows,
    .find_value = find_value,
    .weigh_scores = weigh_scores,
    .normalize_sums = normalize_sums,
    .differentiate_scores = differentiate_scores,
#if REAL_BITS == 32
    .chain_width = CHAIN_WIDTH,
    .run_chain = run_chain,
    .float16 = HALF_KERNELS(float16),
    .bfloat16 = HALF_KERNELS(bfloat16),
#else
    .fill_random = fill_random,
#endif
};
