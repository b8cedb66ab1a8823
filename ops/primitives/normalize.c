/* Layer, group, instance and batch normalisation, with their weight and bias. Like the composites it has no kernel, and
 * is recorded as a small graph. The tape keeps x and its moments, and nothing else of x's size.
 *
 * Over the last axes, each direction is one kernel. Over others, as in batch norm, a kernel ends at each reduction: one
 * pass then finds the sums, and a second makes the result. It subtracts the mean again, which is cheaper than storing.
 */
#include "ops/dispatch/dispatch.h"
#include "ops/primitives/logical.h"
#include "ops/primitives/shorthand.h"

enum { X, WEIGHT, BIAS };
enum { OUTPUT, MEAN_OF_X, VARIANCE, RESULT_COUNT };

/* The mean of a sixteenth of the elements is within four deviations of the whole's, whatever they are, so a variance
 * taken about it loses four bits at worst. A small tensor is not worth the extra kernels. */
enum { SAMPLED_SHARE = 16, FEWEST_SAMPLED = 1 << 18 };

static bool is_one_kernel(const Tensor *x, AxisSet axes) {
    return (axes | (axes - 1)) == all_axes(x->shape.rank);
}

/* Whether it has one value for all the elements that share their moments. */
static bool is_even_along(const Shape *weight, const Tensor *x, AxisSet axes) {
    int extra = x->shape.rank - weight->rank;
    for (int axis = 0; axis < weight->rank; axis++)
        if (axes >> (extra + axis) & 1 && weight->sizes[axis] != 1)
            return false;
    return true;
}

static Shape shape_of_moments(const Tensor *x, AxisSet axes) {
    Shape shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (axes >> axis & 1)
            shape.sizes[axis] = 1;
    return shape;
}

static bool infer_normalize(Runtime *runtime, Call *call) {
    const Tensor *x = call->inputs[X];
    call->dtype = x->dtype;
    call->shape = x->shape;
    Shape moments = shape_of_moments(x, ((const Composite *)call->attributes)->axes);
    call->further[0] = call->further[1] =
        (FurtherResult){.dtype = dtype_promote(x->dtype, DTYPE_FLOAT32), .shape = moments};
    for (int i = WEIGHT; i < call->input_count; i++)
        if (!shape_broadcasts_to(&call->inputs[i]->shape, &x->shape))
            return error_set(
                &runtime->error, ERROR_VALUE, "normalize: a %s of shape %s does not fit an input of shape %s",
                i == WEIGHT ? "weight" : "bias", shape_text(&call->inputs[i]->shape).text, shape_text(&x->shape).text);
    return dtype_is_float(x->dtype) ||
           error_set(&runtime->error, ERROR_TYPE, "normalize: %s tensors are not supported", dtype_name(x->dtype));
}

static Tensor *estimate_mean(Runtime *runtime, Tensor *x, AxisSet axes) {
    if (!axes || is_one_kernel(x, axes) || tensor_count(x) < FEWEST_SAMPLED)
        return MEAN(x, axes);
    int axis = __builtin_ctz(axes);
    int64_t length = (x->shape.sizes[axis] + SAMPLED_SHARE - 1) / SAMPLED_SHARE;
    return MEAN(KEEP(tensor_narrow(runtime, x, axis, 0, length)), axes);
}

static Tensor *scale_for(Runtime *runtime, Tensor *variance, const Composite *composite) {
    return UNARY(RSQRT, WITH(ADD, variance, composite->epsilon));
}

/* The estimate of the mean is off, if only by its rounding, which a constant row would show as its whole spread. So the
 * pass that finds the variance finds that error too. */
static void normalize(Runtime *runtime, const Call *call, Tensor *x, Tensor *results[RESULT_COUNT]) {
    const Composite *composite = call->attributes;
    const AxisSet axes = composite->axes;
    Tensor *estimate = estimate_mean(runtime, x, axes), *centred = SUBTRACT(x, estimate);
    Tensor *error = MEAN(centred, axes), *mean_square = MEAN(SQUARE(centred), axes);
    results[VARIANCE] = UNARY(RELU, SUBTRACT(mean_square, SQUARE(error)));
    results[MEAN_OF_X] = ADD(estimate, error);

    Tensor *scale = scale_for(runtime, results[VARIANCE], composite);
    Tensor *weight = call->input_count > WEIGHT ? call->inputs[WEIGHT] : NULL;
    bool joins_scale = weight && is_even_along(&weight->shape, x, axes);
    if (joins_scale)
        scale = TIMES(scale, WIDEN(weight));
    Tensor *y = TIMES(is_one_kernel(x, axes) ? SUBTRACT(centred, error) : SUBTRACT(x, results[MEAN_OF_X]), scale);
    if (weight && !joins_scale)
        y = TIMES(y, WIDEN(weight));
    results[OUTPUT] = CAST(call->input_count > BIAS ? ADD(y, WIDEN(call->inputs[BIAS])) : y, call->dtype);
}

static Tensor *perform_normalize(Runtime *runtime, const Call *call) {
    size_t mark = temporaries_mark(runtime);
    runtime_enter_graph(runtime);
    Tensor *x = WIDEN(call->inputs[X]), *results[RESULT_COUNT] = {0};
    if (x && tensor_count(x) > 0) {
        normalize(runtime, call, x, results);
    } else if (x) {
        results[OUTPUT] = FULL(call->dtype, &call->shape, 0);
        results[MEAN_OF_X] = FULL(x->dtype, &call->further[0].shape, 0);
        results[VARIANCE] = FULL(x->dtype, &call->further[1].shape, 0);
    }
    give_several(runtime, mark, true, RESULT_COUNT, results);
    call->further[0].tensor = results[MEAN_OF_X];
    call->further[1].tensor = results[VARIANCE];
    Tensor *output = leave_graph_with(runtime, results[OUTPUT]);
    return output ? output : call_drop_further(runtime, call);
}

static double share_of_one(const Tensor *x, const Tensor *moment) {
    return tensor_count(x) > 0 ? (double)tensor_count(moment) / (double)tensor_count(x) : 0;
}

/* With u = (x - mean) * scale, and h the gradient of u, that of x is (h - mean(h) - u * mean(h * u)) * scale. A weight
 * that is even along the axes comes out of both means, whose sums are then its own gradient and the bias's. */
static bool pull_output(Runtime *runtime, JointBackward *backward, Tensor *x, Tensor *g) {
    const Composite *composite = backward->attributes;
    const AxisSet axes = composite->axes;
    Tensor *mean = backward->results[MEAN_OF_X], *weight = backward->inputs[WEIGHT], **gradients = backward->gradients;
    bool is_even = !weight || is_even_along(&weight->shape, x, axes);
    Tensor *h = is_even ? g : TIMES(g, WIDEN(weight)), *centred = SUBTRACT(x, mean);
    Tensor *total = REDUCE(ADD, h, axes), *covariance = REDUCE(ADD, TIMES(h, centred), axes);
    Tensor *scale = scale_for(runtime, backward->results[VARIANCE], composite), *along = TIMES(covariance, scale);

    double share = share_of_one(x, mean);
    Tensor *offset = WITH(MULTIPLY, total, share), *slope = WITH(MULTIPLY, TIMES(along, scale), share);
    Tensor *factor = weight && is_even ? TIMES(scale, WIDEN(weight)) : scale;
    Tensor *explained = ADD(TIMES(is_one_kernel(x, axes) ? centred : SUBTRACT(x, mean), slope), offset);
    gradients[X] = TIMES(SUBTRACT(h, explained), factor);

    if (backward->is_wanted[WEIGHT] &&
        !(gradients[WEIGHT] = is_even ? along : TIMES(TIMES(SUBTRACT(x, mean), g), scale)))
        return false;
    if (backward->is_wanted[BIAS])
        gradients[BIAS] = is_even && is_even_along(&backward->shapes[BIAS], x, axes) ? total : g;
    return gradients[X] != NULL;
}

static bool normalize_gradient(Runtime *runtime, JointBackward *backward) {
    Tensor *x = WIDEN(backward->inputs[X]), *mean = backward->results[MEAN_OF_X], **of_x = &backward->gradients[X];
    Tensor *const *given = backward->result_gradients;
    Tensor *g = WIDEN(given[OUTPUT]);
    if (!x || (given[OUTPUT] && !(g && pull_output(runtime, backward, x, g))))
        return false;
    for (int moment = MEAN_OF_X; moment <= VARIANCE; moment++) {
        if (!given[moment])
            continue;
        Tensor *term = WITH(MULTIPLY, given[moment], share_of_one(x, mean));
        term = moment == VARIANCE ? TIMES(SUBTRACT(x, mean), WITH(MULTIPLY, term, 2)) : BROADCAST(term, &x->shape);
        if (!(*of_x = *of_x ? ADD(*of_x, term) : term))
            return false;
    }
    return true;
}

static Needs normalize_needs(const Call *call, int input) {
    (void)input;
    return FLOWS | SAVE_A | SAVE_FURTHER | (call->input_count > WEIGHT ? SAVE_B : 0);
}

static Tensor *batch_normalize(Runtime *runtime, const Batching *batching) {
    const Call *call = batching->call;
    Composite composite = *(const Composite *)call->attributes;
    composite.axes <<= 1;
    Tensor *inputs[NAMED_INPUTS], *results[RESULT_COUNT];
    for (int i = 0; i < call->input_count; i++)
        inputs[i] = i == X || batching_has(batching, i) ? batching_input(runtime, batching, i, call->shape.rank)
                                                        : batching->inputs[i];
    if (!apply_several(runtime, PRIMITIVE_NORMALIZE, call->input_count, inputs, &composite, sizeof composite, results))
        return NULL;
    batching->further[0] = results[MEAN_OF_X];
    batching->further[1] = results[VARIANCE];
    return results[OUTPUT];
}

const Descriptor normalize_descriptor = {
    .name = "normalize",
    .infer = infer_normalize,
    .joint_gradient = normalize_gradient,
    .needs_for = normalize_needs,
    .fused_gradient = true,
    .batch = batch_normalize,
    .perform = perform_normalize,
};

bool tensor_normalize(Runtime *runtime, Tensor *x, AxisSet axes, double epsilon, Tensor *weight, Tensor *bias,
                      Tensor *results[3]) {
    if (!x)
        return false;
    size_t mark = temporaries_mark(runtime);
    const Composite composite = {.axes = axes, .epsilon = epsilon};
    Tensor *inputs[] = {x, weight || !bias ? weight : CONSTANT(x->dtype, 1), bias};
    int count = bias ? 3 : weight ? 2 : 1;
    bool done = apply_several(runtime, PRIMITIVE_NORMALIZE, count, inputs, &composite, sizeof composite, results);
    return give_several(runtime, mark, done, RESULT_COUNT, results);
}
