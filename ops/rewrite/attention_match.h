/* Reading hand-written attention backwards, from the weights that the last matmul is given. */
#pragma once

#include "ops/layout/view.h"
#include "ops/primitives/logical.h"
#include "ops/rewrite/origins.h"

/* A tensor that the pattern takes in, and the shape of the call that took it. Scripts regroup the batch axes on the
 * way, so each has its own. */
typedef struct Use {
    Tensor *tensor; /* NULL if there is none. */
    Shape space;
} Use;

enum { MAX_PATTERN_STEPS = 24 };

/* All its tensors are borrowed from origins. */
typedef struct AttentionMatch {
    Attention attention;
    Use query, transposed_key, bias, mask;
    double bias_scale;

    /* A scale that is a tensor, as a learned temperature is, goes onto the queries: by MULTIPLY or DIVIDE. */
    Tensor *query_factor;
    Primitive query_scaling;

    int step_count;
    Tensor *steps[MAX_PATTERN_STEPS]; /* The results on the way, the latest first. */
} AttentionMatch;

bool match_attention_weights(const Runtime *runtime, Tensor *weights, AttentionMatch *match);

/* Whether the two shapes are the same matrices, in the same order, however the batch axes group them. */
bool same_matrices(const Shape *a, const Shape *b);

static inline ViewKind origin_view_kind(const Origin *origin) {
    ViewKind kind;
    __builtin_memcpy(&kind, origin->attributes + offsetof(View, kind), sizeof kind);
    return kind;
}

/* Whether the origin is a permutation that keeps every axis in its place, or with `swaps` all but the last two. */
bool origin_keeps_axes(const Origin *origin, bool swaps);

/* A dense layer's matmul, which has its weight transposed, is neither of attention's two. */
static inline bool is_plain_matmul(int input_count, const void *attributes) {
    const Transposed *transposed = attributes;
    return input_count == 2 && !transposed->a && !transposed->b;
}
