/* Hand-written attention becomes the primitive. attention_match.c lists the spellings. */
#include "ops/primitives/attention.h"

#include "ops/primitives/logical.h"
#include "ops/primitives/shorthand.h"
#include "ops/rewrite/attention_match.h"
#include "ops/rewrite/rewrite.h"

static bool is_part(const Call *call, bool continues) {
    switch (call->primitive) {
    case PRIMITIVE_MATMUL: return is_plain_matmul(call->input_count, call->attributes) && dtype_is_float(call->dtype);
    case PRIMITIVE_RANDOM: return true;
    case PRIMITIVE_VIEW: return continues || ((const View *)call->attributes)->kind == VIEW_BROADCAST;
    case PRIMITIVE_ADD:
    case PRIMITIVE_SUBTRACT:
    case PRIMITIVE_MULTIPLY:
    case PRIMITIVE_DIVIDE:
    case PRIMITIVE_SELECT:
    case PRIMITIVE_GREATER_EQUAL:
    case PRIMITIVE_CAST:
    case PRIMITIVE_COPY:
    case PRIMITIVE_SOFTMAX: return continues;
    default: return false;
    }
}

/* The batch axes of `space`, and then the last two of `matrix`. */
static Shape batch_of(const Shape *space, const Shape *matrix) {
    Shape shape = *space;
    for (int back = 1; back <= 2; back++)
        shape.sizes[shape.rank - back] = matrix->sizes[matrix->rank - back];
    return shape;
}

/* Grouped heads are written as a broadcast and then a reshape, which copies. The kernel can read the broadcast. */
static void unrepeat(const Runtime *runtime, Use *use) {
    const Origin *reshape = origin_if(runtime, use->tensor, PRIMITIVE_VIEW);
    if (!reshape || origin_view_kind(reshape) != VIEW_RESHAPE)
        return;
    const Origin *copy = origin_if(runtime, reshape->inputs[0], PRIMITIVE_COPY);
    Tensor *repeated = (copy ? copy : reshape)->inputs[0];
    Shape whole = batch_of(&use->space, &use->tensor->shape);
    if (same_matrices(&repeated->shape, &whole) && same_matrices(&use->tensor->shape, &whole))
        *use = (Use){repeated, batch_of(&repeated->shape, &use->space)};
}

/* Whether a bias or a mask takes the shape `scores` with no copy, which would be as large as they are. */
static bool regroups_freely(const Use *use, const Shape *scores) {
    if (!use->tensor)
        return true;
    Layout spread = {.shape = use->space}, regrouped = {.shape = *scores};
    layout_broadcast(&use->tensor->layout, &spread);
    return view_apply(&(View){.kind = VIEW_RESHAPE, .shape = *scores}, &spread, &regrouped);
}

/* One grouping of the batch axes for all the operands: the finest that the bias and the mask allow. */
static bool choose_batch(const AttentionMatch *match, const Use *key, const Use *value, Shape *scores) {
    const Use *const uses[] = {&match->mask, &match->bias, key, value, &match->query};
    scores->rank = 0;
    for (size_t i = 0; i < COUNT_OF(uses); i++) {
        if (!uses[i]->tensor || uses[i]->space.rank <= scores->rank)
            continue;
        Shape shape = batch_of(&uses[i]->space, &match->query.space);
        if (regroups_freely(&match->mask, &shape) && regroups_freely(&match->bias, &shape))
            *scores = shape;
    }
    return scores->rank > 0;
}

static Tensor *regroup_matrices(Runtime *runtime, Tensor *x, const Shape *space, const Shape *scores, Dtype dtype) {
    if (!x)
        return NULL;
    Shape own = batch_of(space, &x->shape), common = batch_of(scores, &x->shape);
    return RESHAPE(BROADCAST(CAST(x, dtype), &own), &common);
}

static Tensor *regroup_like_scores(Runtime *runtime, Tensor *x, const Shape *space, const Shape *scores) {
    return RESHAPE(BROADCAST(x, space), scores);
}

/* Any operation may run the graph, and so drop the origins that the match borrows from. */
static bool hold(Runtime *runtime, Tensor *tensor) {
    return !tensor || KEEP(tensor_retain(tensor));
}

/* What a tensor is the transposition of, or NULL. */
static Tensor *before_transposition(const Runtime *runtime, const Tensor *x) {
    const Origin *view = origin_if(runtime, x, PRIMITIVE_VIEW);
    return view && origin_keeps_axes(view, true) ? view->inputs[0] : NULL;
}

typedef struct Operands {
    Use key, value;
    bool is_key_transposed;
    Tensor *transposed_weights; /* If the last matmul is value.T @ weights.T, as convolutional networks have it. */
    Shape scores;
} Operands;

static Tensor *build(Runtime *runtime, const AttentionMatch *match, const Operands *found) {
    const Shape *scores = &found->scores;
    Tensor *query = match->query.tensor, *key = found->key.tensor, *value = found->value.tensor;
    Tensor *bias = match->bias.tensor, *mask = match->mask.tensor;
    if (!hold(runtime, query) || !hold(runtime, key) || !hold(runtime, value) || !hold(runtime, bias) ||
        !hold(runtime, mask) || !hold(runtime, match->query_factor))
        return NULL;
    if (found->transposed_weights)
        origins_bypass(runtime, 1, &found->transposed_weights);
    origins_bypass(runtime, match->step_count, match->steps);

    Dtype dtype = dtype_promote(query->dtype, value->dtype);
    if (match->query_factor)
        query = KEEP(tensor_binary(runtime, match->query_scaling, query, match->query_factor));
    if (found->is_key_transposed)
        key = KEEP(tensor_move_axis(runtime, key, -1, -2));
    if (found->transposed_weights)
        value = KEEP(tensor_move_axis(runtime, value, -1, -2));
    if (bias && match->bias_scale != 1 && !(bias = WITH(MULTIPLY, WIDEN(bias), match->bias_scale)))
        return NULL;
    AttentionOperands operands = {regroup_matrices(runtime, query, &match->query.space, scores, dtype),
                                  regroup_matrices(runtime, key, &found->key.space, scores, dtype),
                                  regroup_matrices(runtime, value, &found->value.space, scores, dtype), NULL, NULL};
    if (bias && !(operands.bias = regroup_like_scores(runtime, bias, &match->bias.space, scores)))
        return NULL;
    if (mask && !(operands.mask = regroup_like_scores(runtime, mask, &match->mask.space, scores)))
        return NULL;
    Tensor *output = KEEP(tensor_attention(runtime, &operands, match->attention));
    return found->transposed_weights ? KEEP(tensor_move_axis(runtime, output, -1, -2)) : output;
}

static bool replace(Runtime *runtime, const Call *call, Tensor **result) {
    if (!is_part(call, true))
        return false;
    AttentionMatch match;
    Operands found = {.value.tensor = call->inputs[1]};
    Tensor *weights = call->inputs[0];
    if (!match_attention_weights(runtime, weights, &match)) {
        found = (Operands){.value.tensor = call->inputs[0], .transposed_weights = call->inputs[1]};
        weights = before_transposition(runtime, found.transposed_weights);
        if (!match_attention_weights(runtime, weights, &match))
            return false;
    }
    found.value.space = batch_of(&call->shape, &weights->shape);
    bool has_one_value_each = same_matrices(&found.value.space, &match.query.space);
    if (!has_one_value_each || tensor_count(weights) == 0 || !attention_can_fuse(runtime, &match.attention))
        return false;

    Tensor *key = before_transposition(runtime, match.transposed_key.tensor);
    found.key = (Use){key ? key : match.transposed_key.tensor, match.transposed_key.space};
    found.is_key_transposed = !key;
    unrepeat(runtime, &found.key);
    unrepeat(runtime, &found.value);
    if (!choose_batch(&match, &found.key, &found.value, &found.scores))
        return false;
    *result = CAST(RESHAPE(build(runtime, &match, &found), &call->shape), call->dtype);
    return true;
}

const Rewrite attention_rewrite = {"softmax(q @ k) @ v", is_part, PRIMITIVE_MATMUL, replace};
