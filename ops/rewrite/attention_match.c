/* From the weights back to the first matmul, a script may have:
 *
 *     dropout, as a select or as a product with a mask; and scaling by numbers
 *     the softmax
 *     scaling, one added bias, one masked fill, and the subtraction of each row's maximum, in any order
 *     query @ key
 *
 * with casts between floats, and regrouping of the batch axes, anywhere. */
#include "ops/rewrite/attention_match.h"

#include "ops/graph/recording.h"
#include "ops/primitives/logical.h"

#include <math.h>

bool same_matrices(const Shape *a, const Shape *b) {
    if (a->rank < 2 || b->rank < 2 || shape_count(a) != shape_count(b))
        return false;
    return a->sizes[a->rank - 1] == b->sizes[b->rank - 1] && a->sizes[a->rank - 2] == b->sizes[b->rank - 2];
}

bool origin_keeps_axes(const Origin *origin, bool swaps) {
    if (origin_view_kind(origin) != VIEW_PERMUTE)
        return false;
    const int8_t *axes = (const int8_t *)origin->attributes + offsetof(View, axes);
    int rank = origin->inputs[0]->shape.rank;
    for (int axis = 0; axis < rank - 2; axis++)
        if (axes[axis] != axis)
            return false;
    return rank >= 2 && axes[rank - 1] == rank - 1 - swaps;
}

static bool changes_nothing(const Origin *origin) {
    const Tensor *before = origin->inputs[0], *after = origin->result;
    switch (origin->primitive) {
    case PRIMITIVE_COPY: return true;
    case PRIMITIVE_CAST:
        return dtype_is_float(before->dtype) && (before->dtype == DTYPE_FLOAT64) == (after->dtype == DTYPE_FLOAT64);
    case PRIMITIVE_VIEW:
        if (origin_view_kind(origin) <= VIEW_BROADCAST)
            return same_matrices(&before->shape, &after->shape);
        return origin_keeps_axes(origin, false);
    default: return false;
    }
}

/* Steps back over what changes nothing, and gives the origin of the first step that does. */
static const Origin *step_back(const Runtime *runtime, Tensor *x, AttentionMatch *match) {
    for (const Origin *origin; match->step_count < MAX_PATTERN_STEPS && (origin = origin_of(runtime, x));) {
        match->steps[match->step_count++] = x;
        if (!changes_nothing(origin))
            return origin;
        x = origin->inputs[0];
    }
    return NULL;
}

/* Whether the call's input is as large as its result, and so may be the scores or the weights. */
static bool runs_through(const Origin *origin, int input) {
    return same_matrices(&origin->inputs[input]->shape, &origin->result->shape);
}

/* For a call that multiplies or divides by a number: the other operand, with the factor that it is scaled by. */
static Tensor *scaled_by_number(const Origin *origin, double *factor) {
    bool divides = origin->primitive == PRIMITIVE_DIVIDE;
    if (!divides && origin->primitive != PRIMITIVE_MULTIPLY)
        return NULL;
    for (int scaled = 0; scaled < (divides ? 1 : 2); scaled++) {
        if (runs_through(origin, scaled) && tensor_is_number(origin->inputs[!scaled], factor)) {
            *factor = divides ? 1 / *factor : *factor;
            return isfinite(*factor) && *factor != 0 ? origin->inputs[scaled] : NULL;
        }
    }
    return NULL;
}

/* ---- The scores. `scale` is the product of the factors that come after the present step. ---- */

static bool match_scores(const Runtime *runtime, Tensor *scores, AttentionMatch *match);

static bool match_product(const Origin *origin, AttentionMatch *match) {
    match->query = (Use){origin->inputs[0], origin->result->shape};
    match->transposed_key = (Use){origin->inputs[1], origin->result->shape};
    return true;
}

static bool match_tensor_scale(const Runtime *runtime, const Origin *origin, int scaled, AttentionMatch *match) {
    Tensor *products = origin->inputs[scaled], *factor = origin->inputs[!scaled];
    const Origin *matmul = origin_if(runtime, products, PRIMITIVE_MATMUL);
    bool is_same_for_all_keys = factor->shape.rank == 0 || factor->shape.sizes[factor->shape.rank - 1] == 1;
    if (!matmul || !is_same_for_all_keys || !shape_equal(&products->shape, &origin->result->shape))
        return false;
    match->query_factor = factor;
    match->query_scaling = origin->primitive;
    return match_scores(runtime, products, match);
}

/* Softmax does not see this subtraction. The maximum is often detached, so it is known by its recorded node. */
static bool is_row_maximum(const Runtime *runtime, const Tensor *peaks, const Tensor *scores) {
    const Recording *recording = runtime->recording;
    if (!peaks->data->node || !tensor_is_whole(peaks) || !tensor_is_whole(scores))
        return false;
    const Node *node = &recording->nodes.items[peaks->data->node - 1];
    if (node->primitive != PRIMITIVE_REDUCE || node->combine != COMBINE_MAXIMUM || node->row_rank != 1)
        return false;
    const Edge *edge = &recording->edges.items[node->first_edge];
    Shape rows = scores->shape;
    rows.sizes[rows.rank - 1] = 1;
    bool reads_the_scores = edge->source + 1 == scores->data->node && edge->kind >= EDGE_WHOLE;
    return reads_the_scores && shape_equal(&peaks->shape, &rows);
}

static bool match_bias(const Runtime *runtime, const Origin *origin, int running, AttentionMatch *match) {
    Tensor *bias = origin->inputs[!running];
    /* A gradient for the bias would be as large as the scores, and fusing would then save nothing. */
    if (match->bias.tensor || bias->level || !runs_through(origin, running))
        return false;
    AttentionMatch attempt = *match;
    attempt.bias = (Use){bias, origin->result->shape};
    attempt.bias_scale = origin->primitive == PRIMITIVE_SUBTRACT ? -match->attention.scale : match->attention.scale;
    if (!match_scores(runtime, origin->inputs[running], &attempt))
        return false;
    *match = attempt;
    return true;
}

static bool match_subtraction(const Runtime *runtime, const Origin *origin, AttentionMatch *match) {
    Tensor *scores = origin->inputs[0], *taken = origin->inputs[1];
    bool is_last_step = !match->mask.tensor && !match->bias.tensor;
    if (!is_last_step || !is_row_maximum(runtime, taken, scores))
        return match_bias(runtime, origin, 0, match);
    if (match->step_count < MAX_PATTERN_STEPS)
        match->steps[match->step_count++] = taken;
    return match_scores(runtime, scores, match);
}

static bool match_fill(const Runtime *runtime, const Origin *origin, AttentionMatch *match) {
    double fill;
    bool hides = tensor_is_number(origin->inputs[1], &fill);
    int running = hides ? 2 : 1;
    if (match->mask.tensor || !runs_through(origin, running) || (!hides && !tensor_is_number(origin->inputs[2], &fill)))
        return false;
    fill *= match->attention.scale;
    /* The kernel fills last. A bias that the script adds later would move any fill but this. */
    if (match->bias.tensor && fill != -INFINITY)
        return false;
    match->attention.fill = fill;
    match->attention.mask_hides = hides;
    match->mask = (Use){origin->inputs[0], origin->result->shape};
    return match_scores(runtime, origin->inputs[running], match);
}

/* Recurses at most MAX_PATTERN_STEPS deep. */
static bool match_scores(const Runtime *runtime, Tensor *scores, AttentionMatch *match) {
    const Origin *origin = step_back(runtime, scores, match);
    if (!origin)
        return false;
    double factor;
    Tensor *scaled = scaled_by_number(origin, &factor);
    if (scaled) {
        match->attention.scale *= factor;
        return match_scores(runtime, scaled, match);
    }
    switch (origin->primitive) {
    case PRIMITIVE_MATMUL:
        return is_plain_matmul(origin->input_count, origin->attributes) && match_product(origin, match);
    case PRIMITIVE_MULTIPLY:
        return match_tensor_scale(runtime, origin, 0, match) || match_tensor_scale(runtime, origin, 1, match);
    case PRIMITIVE_DIVIDE: return match_tensor_scale(runtime, origin, 0, match);
    case PRIMITIVE_ADD: return match_bias(runtime, origin, 0, match) || match_bias(runtime, origin, 1, match);
    case PRIMITIVE_SUBTRACT: return match_subtraction(runtime, origin, match);
    case PRIMITIVE_SELECT: return match_fill(runtime, origin, match);
    default: return false;
    }
}

/* ---- The weights ---- */

/* Whether the mask is `uniform >= rate`, with a number drawn for each of the weights. */
static bool match_kept(const Runtime *runtime, const Tensor *is_kept, const Shape *weights, struct Dropout *dropout) {
    const Origin *cast = origin_if(runtime, is_kept, PRIMITIVE_CAST);
    const Origin *comparison = origin_if(runtime, cast ? cast->inputs[0] : is_kept, PRIMITIVE_GREATER_EQUAL);
    const Origin *random = comparison ? origin_if(runtime, comparison->inputs[0], PRIMITIVE_RANDOM) : NULL;
    if (!random || dropout->rate > 0 || random->result->dtype != DTYPE_FLOAT32 ||
        !shape_equal(&random->result->shape, weights))
        return false;
    RandomAttributes drawn;
    __builtin_memcpy(&drawn, random->attributes, offsetof(RandomAttributes, dtype));
    double rate;
    if (drawn.distribution != DISTRIBUTION_UNIFORM || !tensor_is_number(comparison->inputs[1], &rate) ||
        !(rate > 0 && rate <= 1))
        return false;
    *dropout = (struct Dropout){rate, dropout->scale, drawn.seed, drawn.draw};
    return true;
}

/* For a call that is part of dropout: what it was given. */
static Tensor *before_dropout(const Runtime *runtime, const Origin *origin, struct Dropout *dropout) {
    const Shape *shape = &origin->result->shape;
    double number;
    Tensor *scaled = scaled_by_number(origin, &number);
    if (scaled) {
        dropout->scale *= number;
        return scaled;
    }
    if (origin->primitive == PRIMITIVE_SELECT) {
        bool drops_to_zero = tensor_is_number(origin->inputs[2], &number) && number == 0 && runs_through(origin, 1);
        return drops_to_zero && match_kept(runtime, origin->inputs[0], shape, dropout) ? origin->inputs[1] : NULL;
    }
    for (int mask = 0; mask < 2 && origin->primitive == PRIMITIVE_MULTIPLY; mask++)
        if (runs_through(origin, !mask) && match_kept(runtime, origin->inputs[mask], shape, dropout))
            return origin->inputs[!mask];
    return NULL;
}

bool match_attention_weights(const Runtime *runtime, Tensor *weights, AttentionMatch *match) {
    match->attention = PLAIN_ATTENTION;
    match->bias.tensor = match->mask.tensor = match->query_factor = NULL;
    match->step_count = 0;
    for (const Origin *origin; weights && (origin = step_back(runtime, weights, match));) {
        if (origin->primitive == PRIMITIVE_SOFTMAX) {
            bool is_over_keys = ((const Composite *)origin->attributes)->axes == 1u << (origin->result->shape.rank - 1);
            return is_over_keys && match_scores(runtime, origin->inputs[0], match);
        }
        weights = before_dropout(runtime, origin, &match->attention.dropout);
    }
    return false;
}
