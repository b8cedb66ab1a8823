/* Scaled dot-product attention, as one primitive whose memory grows with the length and not with its square. */
#include "ops/primitives/attention.h"

#include "ops/dispatch/dispatch.h"
#include "ops/dispatch/level.h"
#include "ops/primitives/shorthand.h"
#include "ops/tensor/data.h"

#include <string.h>

enum { OUTPUT, STATISTICS };

/* `shape` with other sizes on its last two axes. */
static Shape with_matrix(Shape shape, int64_t rows, int64_t columns) {
    shape.sizes[shape.rank - 2] = rows;
    shape.sizes[shape.rank - 1] = columns;
    return shape;
}

static int64_t rows_of(const Tensor *x) {
    return x->shape.sizes[x->shape.rank - 2];
}

static int64_t columns_of(const Tensor *x) {
    return x->shape.sizes[x->shape.rank - 1];
}

static Dtype wide_dtype(const Tensor *x) {
    return dtype_promote(x->dtype, DTYPE_FLOAT32);
}

static bool infer_attention(Runtime *runtime, Call *call) {
    const Tensor *query = call->inputs[ATTENTION_QUERY];
    call->dtype = query->dtype;
    call->shape = with_matrix(query->shape, rows_of(query), columns_of(call->inputs[ATTENTION_VALUE]));
    call->further[0] =
        (FurtherResult){.dtype = wide_dtype(query), .shape = with_matrix(query->shape, rows_of(query), 2)};
    return shape_check(&call->shape, &runtime->error);
}

static bool infer_attention_gradient(Runtime *runtime, Call *call) {
    const Attention *attention = call->attributes;
    const Tensor *query = call->inputs[ATTENTION_QUERY];
    call->dtype = attention->takes_output ? query->dtype : wide_dtype(query);
    call->shape = query->shape;
    call->further[0] = (FurtherResult){.dtype = call->dtype, .shape = call->inputs[ATTENTION_KEY]->shape};
    call->further[1] = (FurtherResult){.dtype = call->dtype, .shape = call->inputs[ATTENTION_VALUE]->shape};
    return attention->parts == 1 || shape_insert_axis(&call->shape, 0, attention->parts, &runtime->error);
}

/* Enough pieces of work for a machine's threads, even with few heads. It goes by the shape alone, so that the count of
 * threads does not change how sums are rounded. */
static int64_t parts_for(const Tensor *key) {
    enum { WANTED_PIECES = 8, LEAST_KEYS = 512 };
    int64_t heads = tensor_count(key) / (rows_of(key) * columns_of(key));
    int64_t wanted = WANTED_PIECES / heads, most = rows_of(key) / LEAST_KEYS;
    int64_t parts = wanted < most ? wanted : most;
    return parts > 1 && key->shape.rank < MAX_RANK ? parts : 1;
}

static bool is_followed(const Runtime *runtime, const Tensor *x) {
    for (const Level *level = runtime->level; level; level = level->outer)
        if (!level->pauses && level_follows(level, x))
            return true;
    return false;
}

static bool attention_gradient(Runtime *runtime, JointBackward *backward) {
    Tensor *g = backward->result_gradients[OUTPUT];
    bool composes = backward->is_wanted[ATTENTION_BIAS] || is_followed(runtime, g);
    Tensor *inputs[MAX_INPUTS];
    for (int i = 0; i < ATTENTION_INPUTS; i++)
        composes |= is_followed(runtime, inputs[i] = backward->inputs[i]);
    if (composes)
        return attention_compose_gradient(runtime, backward);

    Attention attention = *(const Attention *)backward->attributes;
    attention.takes_output = runtime->device != runtime->cpu;
    attention.parts = attention.takes_output ? 1 : parts_for(inputs[ATTENTION_KEY]);
    Tensor *output = backward->results[OUTPUT];
    inputs[ATTENTION_STATISTICS] = backward->results[STATISTICS];
    inputs[ATTENTION_OUTPUT_GRADIENT] = attention.takes_output ? CAST(g, output->dtype) : g;
    inputs[ATTENTION_DELTAS] = output;
    if (!attention.takes_output) {
        /* The kernel reads them in order, and over a width of 1 they would lie as the gradient does. */
        Tensor *deltas = REDUCE(ADD, TIMES(WIDEN(g), WIDEN(output)), 1u << (g->shape.rank - 1));
        inputs[ATTENTION_DELTAS] = KEEP(tensor_dense(runtime, deltas));
    }
    return apply_several(runtime, PRIMITIVE_ATTENTION_GRADIENT, ATTENTION_DELTAS + 1, inputs, &attention,
                         sizeof attention, backward->gradients);
}

static Needs attention_needs(const Call *call, int input) {
    (void)call;
    return input == ATTENTION_MASK ? 0 : FLOWS | SAVE_A | SAVE_B | SAVE_C | SAVE_OUT;
}

/* A vmap whose examples draw apart never sees dropout here, so they all have the same. */
static Tensor *batch_attention(Runtime *runtime, const Batching *batching) {
    const Attention *attention = batching->call->attributes;
    return (attention->dropout.rate > 0 ? batch_one_by_one : batch_in_front)(runtime, batching);
}

const Descriptor attention_descriptor = {
    .name = "attention",
    .infer = infer_attention,
    .joint_gradient = attention_gradient,
    .needs_for = attention_needs,
    .fused_gradient = true,
    .batch = batch_attention,
    .takes_strides = true,
};

/* No level ever sees it. */
const Descriptor attention_gradient_descriptor = {
    .name = "attention_gradient",
    .infer = infer_attention_gradient,
    .takes_strides = true,
};

bool attention_can_fuse(const Runtime *runtime, const Attention *attention) {
    for (const Level *level = runtime->level; level; level = level->outer)
        if (level->takes_draws && attention->dropout.rate > 0)
            return false;
    return true;
}

static bool check_operands(Runtime *runtime, const AttentionOperands *operands) {
    const Tensor *query = operands->query, *key = operands->key, *value = operands->value;
    bool are_matrices = query->shape.rank >= 2 && key->shape.rank >= 2 && value->shape.rank >= 2;
    if (!are_matrices || columns_of(query) != columns_of(key) || rows_of(key) != rows_of(value))
        return error_set(&runtime->error, ERROR_VALUE, "attention: queries %s, keys %s and values %s do not fit",
                         shape_text(&query->shape).text, shape_text(&key->shape).text, shape_text(&value->shape).text);
    if (!dtype_is_float(query->dtype) || key->dtype != query->dtype || value->dtype != query->dtype)
        return error_set(&runtime->error, ERROR_TYPE,
                         "attention: queries, keys and values must have one float dtype, not %s, %s and %s",
                         dtype_name(query->dtype), dtype_name(key->dtype), dtype_name(value->dtype));
    if (operands->bias && !dtype_is_float(operands->bias->dtype))
        return error_set(&runtime->error, ERROR_TYPE, "attention: a bias must hold floats, not %s",
                         dtype_name(operands->bias->dtype));
    return true;
}

/* The shape of the scores. */
static bool infer_scores(Runtime *runtime, const AttentionOperands *operands, Shape *scores) {
    const Tensor *query = operands->query, *key = operands->key, *value = operands->value;
    Shape of_keys = with_matrix(key->shape, 1, rows_of(key)), of_values = with_matrix(value->shape, 1, 1);
    *scores = with_matrix(query->shape, rows_of(query), 1);
    if (!shape_broadcast(scores, &of_keys) || !shape_broadcast(scores, &of_values))
        return error_set(&runtime->error, ERROR_VALUE, "attention: batch sizes differ: %s, %s and %s",
                         shape_text(&query->shape).text, shape_text(&key->shape).text, shape_text(&value->shape).text);
    const Tensor *masks[] = {operands->bias, operands->mask};
    for (size_t i = 0; i < COUNT_OF(masks); i++)
        if (masks[i] && !shape_broadcasts_to(&masks[i]->shape, scores))
            return error_set(&runtime->error, ERROR_VALUE,
                             "attention: a mask of shape %s does not fit scores of shape %s",
                             shape_text(&masks[i]->shape).text, shape_text(scores).text);
    return shape_check(scores, &runtime->error);
}

/* Whether a mask hides just the keys more than `*lookahead` past each query, in every head. Only the host's copy is
 * looked at, which a mask that was made from an ndarray has. */
static bool is_causal_mask(const Tensor *mask, bool hides, int64_t *lookahead) {
    const int rows = mask->shape.rank - 2;
    const int64_t queries = rows_of(mask), keys = columns_of(mask);
    bool is_one_matrix = mask->strides[rows + 1] == 1 && queries > 1;
    for (int axis = 0; axis < rows; axis++)
        is_one_matrix &= mask->shape.sizes[axis] == 1 || mask->strides[axis] == 0;
    if (!is_one_matrix || tensor_count(mask) == 0 || mask->level || !mask->data->host ||
        mask->data->state != DATA_READY)
        return false;
    const char *row = (const char *)mask->data->host + mask->offset, *first_hidden = memchr(row, hides, keys);
    *lookahead = (first_hidden ? first_hidden - row : keys) - 1;
    for (int64_t query = 0; query < queries; query++, row += mask->strides[rows]) {
        int64_t shown = query + *lookahead < keys ? query + *lookahead + 1 : keys;
        if (memchr(row, hides, shown) || memchr(row + shown, !hides, keys - shown))
            return false;
    }
    return true;
}

/* A GPU skips the tiles outside a band, but must read a mask, and cuDNN then computes all that it hides. */
static bool becomes_band(const Runtime *runtime, const Tensor *mask, Attention *attention) {
    int64_t lookahead;
    if (runtime->device == runtime->cpu || !mask || attention->fill != -__builtin_inf() ||
        !is_causal_mask(mask, attention->mask_hides, &lookahead))
        return false;
    attention->lookahead = lookahead < attention->lookahead ? lookahead : attention->lookahead;
    return true;
}

/* Checks the operands, and makes the primitive's inputs and attributes of them. */
static bool prepare(Runtime *runtime, const AttentionOperands *operands, Tensor *inputs[], Attention *attention) {
    Tensor *const matrices[] = {operands->query, operands->key, operands->value};
    Shape scores;
    if (!matrices[0] || !matrices[1] || !matrices[2] || !check_operands(runtime, operands) ||
        !infer_scores(runtime, operands, &scores))
        return false;
    for (size_t i = 0; i < COUNT_OF(matrices); i++) {
        Shape shape = with_matrix(scores, rows_of(matrices[i]), columns_of(matrices[i]));
        inputs[i] = BROADCAST(matrices[i], &shape);
    }
    attention->has_bias = operands->bias != NULL;
    attention->has_mask = operands->mask != NULL;
    Tensor *absent = FULL(DTYPE_BOOL, &scores, 0);
    inputs[ATTENTION_BIAS] = operands->bias ? BROADCAST(operands->bias, &scores) : absent;
    inputs[ATTENTION_MASK] = operands->mask ? BROADCAST(CAST(operands->mask, DTYPE_BOOL), &scores) : absent;
    if (operands->mask && becomes_band(runtime, inputs[ATTENTION_MASK], attention)) {
        inputs[ATTENTION_MASK] = absent;
        attention->has_mask = false;
    }
    for (int i = 0; i < ATTENTION_INPUTS; i++)
        if (!inputs[i])
            return false;
    return true;
}

static Tensor *attend(Runtime *runtime, Tensor *const inputs[], const Attention *attention) {
    bool has_empty = false;
    for (int i = 0; i < ATTENTION_INPUTS; i++)
        has_empty |= tensor_count(inputs[i]) == 0;
    if (has_empty || !attention_can_fuse(runtime, attention)) {
        Tensor *weights = attention_compose_weights(runtime, inputs, attention), *value = inputs[ATTENTION_VALUE];
        return CAST(KEEP(tensor_matmul(runtime, weights, WIDEN(value), NULL)), value->dtype);
    }
    Tensor *results[MAX_RESULTS];
    bool done =
        apply_several(runtime, PRIMITIVE_ATTENTION, ATTENTION_INPUTS, inputs, attention, sizeof *attention, results);
    return done ? results[OUTPUT] : NULL;
}

Tensor *tensor_attention(Runtime *runtime, const AttentionOperands *operands, Attention attention) {
    size_t mark = temporaries_mark(runtime);
    Tensor *inputs[ATTENTION_INPUTS];
    bool is_ready = prepare(runtime, operands, inputs, &attention);
    return give(runtime, mark, is_ready ? attend(runtime, inputs, &attention) : NULL);
}

Tensor *tensor_attention_weights(Runtime *runtime, const AttentionOperands *operands, Attention attention) {
    size_t mark = temporaries_mark(runtime);
    Tensor *inputs[ATTENTION_INPUTS];
    if (!prepare(runtime, operands, inputs, &attention))
        return give(runtime, mark, NULL);
    runtime_enter_graph(runtime);
    Tensor *weights = CAST(attention_compose_weights(runtime, inputs, &attention), operands->query->dtype);
    return leave_graph_with(runtime, give(runtime, mark, weights));
}
