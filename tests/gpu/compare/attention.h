/* Attention on both devices, for the suites of our own kernels and of cuDNN. */
#pragma once

#include "tests/gpu/compare/compare.h"

/* The bias and the mask count if they have memory. */
typedef struct AttentionCase {
    const char *name;
    Sample query, key, value, bias, mask;
    Attention attention;
} AttentionCase;

/* Dense operands, every key seen, and a scale that spreads the weights. `queries` has the batch and heads too. */
AttentionCase attention_case(const char *name, Dtype dtype, Shape queries, int64_t keys, int64_t value_width);

/* The axes of scores of rank 4. */
enum { EXAMPLES = 1, HEADS = 2, QUERIES = 4, KEYS = 8 };

/* A sample of the scores' shape, of which only the axes in `axes` are not broadcast. A mask is mostly true. */
Sample over_scores(const AttentionCase *c, Dtype dtype, AxisSet axes);

/* The output and the statistics; and then the gradients. */
void compare_attention_forward(AttentionCase c);
void compare_attention_both_ways(AttentionCase c);

/* A dense copy, in any dtype. */
Sample converted(const Sample *x, Dtype dtype);

/* A few roundings of the dtype, or of TF32 if that is allowed. */
double tolerance_for(Dtype dtype);

/* Whether the GPU's memory, laid out as `layout`, is within `tolerance` times the largest element of `expected`. */
void expect_close(const Sample *expected, const Sample *layout, const void *memory, double tolerance, const char *what);
