/* Attention written out in other primitives, which stores its scores. It serves where the kernel does not: for the
 * weights themselves, for the gradient of a bias, and for a gradient that a transform follows. */
#include "ops/primitives/attention.h"

#include "ops/primitives/shorthand.h"

#include <math.h>

#define MATMUL(a, b) KEEP(tensor_matmul(runtime, a, b, NULL))
#define TRANSPOSE(x) KEEP(tensor_move_axis(runtime, x, -1, -2))

/* `scores`, but `hidden` where the mask hides them and `outside` where the band does. */
static Tensor *hide(Runtime *runtime, Tensor *scores, Tensor *mask, const Attention *attention, double hidden,
                    double outside) {
    if (scores && attention->has_mask) {
        Tensor *fill = CONSTANT(scores->dtype, hidden);
        scores = attention->mask_hides ? WHERE(mask, fill, scores) : WHERE(mask, scores, fill);
    }
    if (!scores)
        return NULL;
    int64_t queries = scores->shape.sizes[scores->shape.rank - 2], keys = scores->shape.sizes[scores->shape.rank - 1];
    if (attention->lookback >= queries && attention->lookahead >= keys)
        return scores;
    Tensor *query_places = KEEP(tensor_iota(runtime, &(Shape){2, {queries, 1}}));
    Tensor *ahead = SUBTRACT(KEEP(tensor_iota(runtime, &(Shape){1, {keys}})), query_places);
    Tensor *in_band =
        BINARY(AND, WITH(GREATER_EQUAL, ahead, -attention->lookback), WITH(LESS_EQUAL, ahead, attention->lookahead));
    return WHERE(in_band, scores, CONSTANT(scores->dtype, outside));
}

static Tensor *probabilities_of(Runtime *runtime, Tensor *const inputs[], const Attention *attention) {
    Tensor *products = MATMUL(WIDEN(inputs[ATTENTION_QUERY]), TRANSPOSE(WIDEN(inputs[ATTENTION_KEY])));
    Tensor *scores = WITH(MULTIPLY, products, attention->scale);
    if (scores && attention->has_bias)
        scores = ADD(scores, CAST(inputs[ATTENTION_BIAS], scores->dtype));
    if (!(scores = hide(runtime, scores, inputs[ATTENTION_MASK], attention, attention->fill, -INFINITY)))
        return NULL;
    AxisSet keys = 1u << (scores->shape.rank - 1);
    if (!attention->zeroes_empty_rows || tensor_count(scores) == 0)
        return KEEP(tensor_softmax(runtime, PRIMITIVE_SOFTMAX, scores, keys));
    Tensor *is_empty = WITH(EQUAL, REDUCE(MAXIMUM, scores, keys), (double)-INFINITY),
           *zero = CONSTANT(scores->dtype, 0);
    return WHERE(is_empty, zero, KEEP(tensor_softmax(runtime, PRIMITIVE_SOFTMAX, WHERE(is_empty, zero, scores), keys)));
}

static Tensor *draw_kept(Runtime *runtime, const Tensor *probabilities, const struct Dropout *dropout) {
    if (dropout->rate == 0)
        return CONSTANT(DTYPE_BOOL, 1);
    Tensor *uniform = KEEP(tensor_random(runtime, DISTRIBUTION_UNIFORM, DTYPE_FLOAT32, &probabilities->shape,
                                         dropout->seed, dropout->draw));
    return WITH(GREATER_EQUAL, uniform, dropout->rate);
}

static Tensor *drop(Runtime *runtime, Tensor *x, Tensor *is_kept, const struct Dropout *dropout) {
    if (dropout->scale != 1)
        x = WITH(MULTIPLY, x, dropout->scale);
    return x && dropout->rate > 0 ? WHERE(is_kept, x, CONSTANT(x->dtype, 0)) : x;
}

Tensor *attention_compose_weights(Runtime *runtime, Tensor *const inputs[], const Attention *attention) {
    Tensor *probabilities = probabilities_of(runtime, inputs, attention);
    Tensor *is_kept = probabilities ? draw_kept(runtime, probabilities, &attention->dropout) : NULL;
    return is_kept ? drop(runtime, probabilities, is_kept, &attention->dropout) : NULL;
}

bool attention_compose_gradient(Runtime *runtime, JointBackward *backward) {
    const Attention *attention = backward->attributes;
    Tensor **inputs = backward->inputs, **gradients = backward->gradients;
    Tensor *probabilities = probabilities_of(runtime, inputs, attention), *g = WIDEN(backward->result_gradients[0]);
    if (!probabilities)
        return false;
    /* The forward pass drew once, whatever vmap has opened since. */
    struct Level *levels = runtime->level;
    runtime->level = NULL;
    Tensor *is_kept = draw_kept(runtime, probabilities, &attention->dropout);
    runtime->level = levels;
    if (!is_kept)
        return false;

    Tensor *weights = drop(runtime, probabilities, is_kept, &attention->dropout);
    Tensor *shares = TIMES(weights, MATMUL(g, TRANSPOSE(WIDEN(inputs[ATTENTION_VALUE]))));
    Tensor *deltas = REDUCE(ADD, shares, 1u << (probabilities->shape.rank - 1));
    Tensor *of_scores = SUBTRACT(shares, TIMES(probabilities, deltas));
    of_scores = hide(runtime, of_scores, inputs[ATTENTION_MASK], attention, 0, 0);
    Tensor *of_products = WITH(MULTIPLY, of_scores, attention->scale);
    gradients[ATTENTION_QUERY] = MATMUL(of_products, WIDEN(inputs[ATTENTION_KEY]));
    gradients[ATTENTION_KEY] = MATMUL(TRANSPOSE(of_products), WIDEN(inputs[ATTENTION_QUERY]));
    gradients[ATTENTION_VALUE] = MATMUL(TRANSPOSE(weights), g);
    gradients[ATTENTION_BIAS] = of_scores;
    return gradients[ATTENTION_QUERY] && gradients[ATTENTION_KEY] && gradients[ATTENTION_VALUE];
}
