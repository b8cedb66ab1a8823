/* Reductions and scans. */
#include "ops/dispatch/dispatch.h"
#include "ops/primitives/order.h"
#include "ops/primitives/shorthand.h"

static bool infer_reduce(Runtime *runtime, Call *call) {
    const ReduceAttributes *reduce = call->attributes;
    const Tensor *x = call->inputs[0];
    call->dtype = reduce->dtype;
    call->shape.rank = 0;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (!(reduce->axes >> axis & 1))
            call->shape.sizes[call->shape.rank++] = x->shape.sizes[axis];
        else if (reduce->keep_axes)
            call->shape.sizes[call->shape.rank++] = 1;
    }
    return reduce->combine < COMBINE_MAXIMUM || check_order(runtime, combine_name(reduce->combine), x, reduce->axes);
}

static Needs reduce_needs(const Call *call, int input) {
    (void)input;
    Combine combine = ((const ReduceAttributes *)call->attributes)->combine;
    return combine == COMBINE_ADD ? FLOWS : combine == COMBINE_MULTIPLY ? FLOWS | SAVE_A : FLOWS | SAVE_A | SAVE_OUT;
}

/* The product of all the other elements, with no division by zero. */
static Tensor *product_of_others(Runtime *runtime, Tensor *x, AxisSet axes) {
    Tensor *zero = WITH(EQUAL, x, 0), *nonzero = WHERE(zero, CONSTANT(x->dtype, 1), x);
    Tensor *other_zeros = SUBTRACT(REDUCE(ADD, CAST(zero, DTYPE_INT64), axes), zero);
    Tensor *whole = REDUCE(MULTIPLY, nonzero, axes);
    Tensor *others = dtype_is_integer(x->dtype) ? BINARY(TRUNC_DIVIDE, whole, nonzero) : OVER(whole, nonzero);
    return WHERE(WITH(EQUAL, other_zeros, 0), others, CONSTANT(x->dtype, 0));
}

static Tensor *reduce_gradient(Runtime *runtime, Backward *backward) {
    const ReduceAttributes *reduce = backward->attributes;
    Shape kept = backward->shape;
    for (int axis = 0; axis < kept.rank; axis++)
        if (reduce->axes >> axis & 1)
            kept.sizes[axis] = 1;
    Tensor *g = RESHAPE(backward->gradient, &kept), *x = backward->a;
    if (reduce->combine == COMBINE_ADD)
        return BROADCAST(g, &backward->shape);
    if (reduce->combine == COMBINE_MULTIPLY)
        return TIMES(g, product_of_others(runtime, CAST(x, reduce->dtype), reduce->axes));
    Tensor *chosen = BINARY(OR, BINARY(EQUAL, x, RESHAPE(backward->out, &kept)), UNARY(IS_NAN, x));
    Tensor *ties = REDUCE(ADD, CAST(chosen, dtype_promote(x->dtype, DTYPE_FLOAT32)), reduce->axes);
    return WHERE(chosen, OVER(g, ties), CONSTANT(x->dtype, 0));
}

static Tensor *batch_reduce(Runtime *runtime, const Batching *batching) {
    const ReduceAttributes *reduce = batching->call->attributes;
    return KEEP(tensor_reduce_as(runtime, batching->inputs[0], reduce->dtype, reduce->combine, reduce->axes << 1,
                                 reduce->keep_axes));
}

const Descriptor reduce_descriptor = {
    .name = "reduce",
    .fusion = FUSION_REDUCTION,
    .infer = infer_reduce,
    .gradient = reduce_gradient,
    .needs_for = reduce_needs,
    .batch = batch_reduce,
    .takes_strides = true,
};

/* Only a reduction of the last axes can be fused. These are those of `axes`, if they are worth summing first. */
static AxisSet rows_within(const Tensor *x, Dtype dtype, AxisSet axes) {
    AxisSet rows = 0;
    int64_t length = 1;
    for (int axis = x->shape.rank; axis-- > 0 && axes >> axis & 1; length *= x->shape.sizes[axis])
        rows |= 1u << axis;
    bool is_exact_enough = dtype == DTYPE_FLOAT32 || dtype == DTYPE_FLOAT64;
    return rows != axes && length >= 16 && is_exact_enough && layout_is_dense(&x->layout) ? rows : 0;
}

/* Whether a kernel can convert the elements as it reads them. */
static bool widens_on_the_way(Dtype from, Dtype to, Combine combine) {
    bool is_wider = dtype_size(to) > dtype_size(from) && dtype_size(to) >= 4;
    bool keeps_values = dtype_kind(from) < KIND_FLOAT || dtype_is_float(to);
    return is_wider && keeps_values && !dtype_is_complex(from) && !dtype_is_complex(to) && combine < COMBINE_MAXIMUM;
}

Tensor *tensor_reduce_as(Runtime *runtime, Tensor *x, Dtype dtype, Combine combine, AxisSet axes, bool keep_axes) {
    if (!x)
        return NULL;
    axes &= all_axes(x->shape.rank);
    if (x->dtype != dtype && (!axes || !widens_on_the_way(x->dtype, dtype, combine))) {
        Tensor *converted = tensor_cast(runtime, x, dtype);
        Tensor *result = tensor_reduce(runtime, converted, combine, axes, keep_axes);
        tensor_release(runtime, converted);
        return result;
    }
    if (!axes)
        return tensor_retain(x);
    AxisSet rows = runtime->recording_depth > 0 && combine == COMBINE_ADD ? rows_within(x, dtype, axes) : 0;
    if (rows) {
        Tensor *sums = tensor_reduce_as(runtime, x, dtype, combine, rows, keep_axes);
        Tensor *result = tensor_reduce(runtime, sums, combine, axes & ~rows, keep_axes);
        tensor_release(runtime, sums);
        return result;
    }
    ReduceAttributes reduce = {axes, combine, keep_axes, dtype};
    return apply(runtime, PRIMITIVE_REDUCE, 1, &x, &reduce, sizeof reduce);
}

Tensor *tensor_reduce(Runtime *runtime, Tensor *x, Combine combine, AxisSet axes, bool keep_axes) {
    return x ? tensor_reduce_as(runtime, x, x->dtype, combine, axes, keep_axes) : NULL;
}

Tensor *tensor_mean_as(Runtime *runtime, Tensor *x, Dtype dtype, AxisSet axes, bool keep_axes) {
    if (!x)
        return NULL;
    size_t mark = temporaries_mark(runtime);
    double count = 1;
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (axes >> axis & 1)
            count *= (double)x->shape.sizes[axis];
    /* The sum of 16-bit floats overflows long before their mean does. */
    Dtype wide = dtype_promote(dtype, DTYPE_FLOAT32);
    Tensor *sum = KEEP(tensor_reduce_as(runtime, x, wide, COMBINE_ADD, axes, keep_axes));
    return give(runtime, mark, CAST(WITH(DIVIDE, sum, count), dtype_is_half(dtype) ? dtype : wide));
}

Tensor *tensor_mean(Runtime *runtime, Tensor *x, AxisSet axes, bool keep_axes) {
    return x ? tensor_mean_as(runtime, x, x->dtype, axes, keep_axes) : NULL;
}

static bool infer_scan(Runtime *runtime, Call *call) {
    const AxisAttributes *scan = call->attributes;
    call->dtype = call->inputs[0]->dtype;
    call->shape = call->inputs[0]->shape;
    return scan->combine < COMBINE_MAXIMUM || check_order(runtime, combine_name(scan->combine), call->inputs[0], 0);
}

static Needs scan_needs(const Call *call, int input) {
    (void)input;
    return ((const AxisAttributes *)call->attributes)->combine == COMBINE_ADD ? FLOWS : FLOWS | SAVE_A | SAVE_OUT;
}

#define SCAN(combine, x, reverse) KEEP(tensor_scan(runtime, x, combine, scan->axis, reverse))

/* Up to the first zero the rule divides by x. The first zero is treated as a one, and what follows has no effect. */
static Tensor *running_product_gradient(Runtime *runtime, const Backward *backward) {
    const AxisAttributes *scan = backward->attributes;
    Tensor *g = backward->gradient, *x = backward->a, *one = CONSTANT(x->dtype, 1), *zero = WITH(EQUAL, x, 0);
    Tensor *zeros_so_far = SCAN(COMBINE_ADD, CAST(zero, DTYPE_INT64), scan->reverse);
    Tensor *first_zero = BINARY(AND, zero, WITH(EQUAL, zeros_so_far, 1));
    Tensor *before = OVER(SCAN(COMBINE_ADD, TIMES(g, backward->out), !scan->reverse), WHERE(zero, one, x));
    Tensor *at =
        SCAN(COMBINE_ADD, TIMES(g, SCAN(COMBINE_MULTIPLY, WHERE(first_zero, one, x), scan->reverse)), !scan->reverse);
    return WHERE(first_zero, at, before);
}

/* Each result's gradient goes to the latest element that equalled it. */
static Tensor *running_extreme_gradient(Runtime *runtime, const Backward *backward) {
    const AxisAttributes *scan = backward->attributes;
    Tensor *x = backward->a;
    int64_t length = x->shape.sizes[scan->axis];
    Shape line = {x->shape.rank - scan->axis, {length}};
    for (int axis = 1; axis < line.rank; axis++)
        line.sizes[axis] = 1;
    Tensor *records = BINARY(OR, BINARY(EQUAL, x, backward->out), UNARY(IS_NAN, x));
    Tensor *places =
        WHERE(records, KEEP(tensor_iota(runtime, &line)), CONSTANT(DTYPE_INT64, scan->reverse ? length : 0));
    places = SCAN(scan->reverse ? COMBINE_MINIMUM : COMBINE_MAXIMUM, places, scan->reverse);
    return KEEP(
        tensor_scatter(runtime, FULL(x->dtype, &x->shape, 0), scan->axis, places, backward->gradient, COMBINE_ADD));
}

static Tensor *scan_gradient(Runtime *runtime, Backward *backward) {
    const AxisAttributes *scan = backward->attributes;
    if (scan->combine == COMBINE_ADD)
        return SCAN(COMBINE_ADD, backward->gradient, !scan->reverse);
    return (scan->combine == COMBINE_MULTIPLY ? running_product_gradient : running_extreme_gradient)(runtime, backward);
}

const Descriptor scan_descriptor = {
    .name = "scan",
    .infer = infer_scan,
    .gradient = scan_gradient,
    .needs_for = scan_needs,
    .batch = batch_along_axis,
};

Tensor *tensor_scan(Runtime *runtime, Tensor *x, Combine combine, int64_t axis, bool reverse) {
    AxisAttributes along = {.combine = combine, .reverse = reverse};
    if (!x || !axis_resolve(axis, x->shape.rank, "scan", &along.axis, &runtime->error))
        return NULL;
    return apply(runtime, PRIMITIVE_SCAN, 1, &x, &along, sizeof along);
}
