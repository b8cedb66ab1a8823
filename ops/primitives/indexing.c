/* Reading and writing at places that a tensor names. */
#include "ops/dispatch/dispatch.h"
#include "ops/primitives/shorthand.h"

#define GATHER(x) KEEP(tensor_gather(runtime, x, along->axis, index))
#define SCATTER(x, updates, combine) KEEP(tensor_scatter(runtime, x, along->axis, index, updates, combine))

/* Kernels take int32 and int64. */
static Tensor *as_index(Runtime *runtime, Tensor *index) {
    if (!index || index->dtype == DTYPE_INT32 || index->dtype == DTYPE_INT64)
        return index;
    if (!dtype_is_integer(index->dtype))
        return REFUSE(TYPE, "an index must be an integer tensor, not %s", dtype_name(index->dtype));
    return CAST(index, DTYPE_INT64);
}

static bool infer_gather(Runtime *runtime, Call *call) {
    (void)runtime;
    call->dtype = call->inputs[0]->dtype;
    call->shape = call->inputs[1]->shape;
    return true;
}

static Tensor *gather_gradient(Runtime *runtime, Backward *backward) {
    const AxisAttributes *along = backward->attributes;
    Tensor *g = backward->gradient, *sum = backward->sum ? backward->sum : FULL(g->dtype, &backward->shape, 0);
    backward->accumulated = true;
    return KEEP(tensor_overwrite_at(runtime, sum, along->axis, backward->b, g, COMBINE_ADD, true));
}

const Descriptor gather_descriptor = {
    .name = "gather",
    .infer = infer_gather,
    .gradient = gather_gradient,
    .needs = {FLOWS | SAVE_B},
    .batch = batch_along_axis,
    .takes_strides = true,
    .fallible = true,
};

Tensor *tensor_gather(Runtime *runtime, Tensor *x, int64_t axis, Tensor *index) {
    AxisAttributes along = {0};
    if (!x || !index || !axis_resolve(axis, x->shape.rank, "gather", &along.axis, &runtime->error))
        return NULL;
    Shape source = x->shape, places = index->shape;
    source.sizes[along.axis] = 1;
    if (places.rank != source.rank || !shape_broadcast(&places, &source))
        return REFUSE(VALUE, "gather: an index of shape %s does not fit shape %s off axis %d",
                      shape_text(&index->shape).text, shape_text(&x->shape).text, along.axis);
    source = places;
    source.sizes[along.axis] = x->shape.sizes[along.axis];
    size_t mark = temporaries_mark(runtime);
    Tensor *inputs[] = {BROADCAST(x, &source), BROADCAST(as_index(runtime, index), &places)};
    return give(runtime, mark, KEEP(apply(runtime, PRIMITIVE_GATHER, 2, inputs, &along, sizeof along)));
}

Tensor *tensor_take(Runtime *runtime, Tensor *x, int64_t axis, Tensor *index) {
    int along;
    if (!x || !index || !axis_resolve(axis, x->shape.rank, "gather", &along, &runtime->error))
        return NULL;
    Shape line = {.rank = x->shape.rank}, result = x->shape;
    for (int other = 0; other < line.rank; other++)
        line.sizes[other] = other == along ? tensor_count(index) : 1;
    shape_remove_axis(&result, along);
    for (int i = 0; i < index->shape.rank; i++)
        if (!shape_insert_axis(&result, along + i, index->shape.sizes[i], &runtime->error))
            return NULL;
    size_t mark = temporaries_mark(runtime);
    return give(runtime, mark, RESHAPE(KEEP(tensor_gather(runtime, x, along, RESHAPE(index, &line))), &result));
}

static bool infer_scatter(Runtime *runtime, Call *call) {
    call->dtype = call->inputs[0]->dtype;
    call->shape = call->inputs[0]->shape;
    return ((const AxisAttributes *)call->attributes)->combine < COMBINE_MAXIMUM || !dtype_is_complex(call->dtype) ||
           error_set(&runtime->error, ERROR_TYPE, "scatter: complex numbers have no order");
}

static Needs scatter_needs(const Call *call, int input) {
    if (input == 1)
        return 0;
    if (((const AxisAttributes *)call->attributes)->combine <= COMBINE_ADD)
        return FLOWS | SAVE_B;
    return FLOWS | SAVE_A | SAVE_B | SAVE_C | SAVE_OUT;
}

/* Of several updates to one place, only the last has any effect. */
static Tensor *scatter_set_gradient(Runtime *runtime, const Backward *backward) {
    const AxisAttributes *along = backward->attributes;
    Tensor *g = backward->gradient, *index = backward->b, *zero = CONSTANT(g->dtype, 0);
    if (backward->input == 0)
        return SCATTER(g, zero, COMBINE_SET);
    Tensor *order = KEEP(tensor_iota(runtime, &index->shape));
    Tensor *last = GATHER(SCATTER(FULL(DTYPE_INT64, &g->shape, 0), order, COMBINE_SET));
    return WHERE(BINARY(EQUAL, order, last), GATHER(g), zero);
}

static Tensor *scatter_product_gradient(Runtime *runtime, const Backward *backward) {
    const AxisAttributes *along = backward->attributes;
    Tensor *g = backward->gradient, *index = backward->b, *updates = backward->c;
    if (backward->input == 0)
        return SCATTER(g, updates, COMBINE_MULTIPLY);
    Tensor *zero = WITH(EQUAL, updates, 0), *nonzero = WHERE(zero, CONSTANT(g->dtype, 1), updates);
    Tensor *other_zeros = SUBTRACT(GATHER(SCATTER(FULL(DTYPE_INT64, &g->shape, 0), zero, COMBINE_ADD)), zero);
    Tensor *others = OVER(GATHER(SCATTER(TIMES(g, backward->a), nonzero, COMBINE_MULTIPLY)), nonzero);
    return WHERE(WITH(EQUAL, other_zeros, 0), others, CONSTANT(g->dtype, 0));
}

/* All that equal the result share its gradient. */
static Tensor *scatter_extreme_gradient(Runtime *runtime, const Backward *backward) {
    const AxisAttributes *along = backward->attributes;
    Tensor *g = backward->gradient, *index = backward->b, *zero = CONSTANT(g->dtype, 0);
    Tensor *kept = BINARY(EQUAL, backward->a, backward->out), *won = BINARY(EQUAL, backward->c, GATHER(backward->out));
    Tensor *share = OVER(g, SCATTER(CAST(kept, DTYPE_INT32), won, COMBINE_ADD));
    return backward->input == 0 ? WHERE(kept, share, zero) : WHERE(won, GATHER(share), zero);
}

static Tensor *scatter_gradient(Runtime *runtime, Backward *backward) {
    const AxisAttributes *along = backward->attributes;
    Tensor *index = backward->b;
    switch (along->combine) {
    case COMBINE_SET: return scatter_set_gradient(runtime, backward);
    case COMBINE_ADD: return backward->input == 0 ? backward->gradient : GATHER(backward->gradient);
    case COMBINE_MULTIPLY: return scatter_product_gradient(runtime, backward);
    default: return scatter_extreme_gradient(runtime, backward);
    }
}

const Descriptor scatter_descriptor = {
    .name = "scatter",
    .infer = infer_scatter,
    .gradient = scatter_gradient,
    .needs_for = scatter_needs,
    .batch = batch_along_axis,
    .takes_strides = true,
    .overwrites = true,
    .fallible = true,
};

Tensor *tensor_overwrite_at(Runtime *runtime, Tensor *x, int64_t axis, Tensor *index, Tensor *updates, Combine combine,
                            bool consumes) {
    AxisAttributes along = {.combine = combine};
    if (!x || !index || !updates || !axis_resolve(axis, x->shape.rank, "scatter", &along.axis, &runtime->error))
        return NULL;
    Shape given = index->shape, places = x->shape;
    bool fits = shape_broadcast(&given, &updates->shape) && given.rank == places.rank;
    if (fits)
        places.sizes[along.axis] = given.sizes[along.axis];
    if (!fits || !shape_broadcasts_to(&given, &places))
        return REFUSE(VALUE, "scatter: an index of shape %s and updates of shape %s do not fit shape %s off axis %d",
                      shape_text(&index->shape).text, shape_text(&updates->shape).text, shape_text(&x->shape).text,
                      along.axis);
    size_t mark = temporaries_mark(runtime);
    Tensor *inputs[] = {x, BROADCAST(as_index(runtime, index), &places), BROADCAST(CAST(updates, x->dtype), &places)};
    Call call;
    call_init(&call, PRIMITIVE_SCATTER, 3, inputs, &along, sizeof along);
    call.consumes = consumes;
    return give(runtime, mark, KEEP(dispatch(runtime, &call)));
}

Tensor *tensor_scatter(Runtime *runtime, Tensor *x, int64_t axis, Tensor *index, Tensor *updates, Combine combine) {
    return tensor_overwrite_at(runtime, x, axis, index, updates, combine, false);
}

static bool infer_check_index(Runtime *runtime, Call *call) {
    (void)runtime;
    call->dtype = DTYPE_INT64;
    call->shape = call->inputs[0]->shape;
    return true;
}

const Descriptor check_index_descriptor = {
    .name = "index",
    .infer = infer_check_index,
    .batch = batch_by_broadcasting,
    .fallible = true,
};

Tensor *tensor_check_index(Runtime *runtime, Tensor *index, int64_t size, int axis) {
    if (size < 0) {
        error_set(&runtime->error, ERROR_VALUE, "an axis to index cannot have a size of %lld", (long long)size);
        return NULL;
    }
    size_t mark = temporaries_mark(runtime);
    IndexAttributes bounds = {size, axis};
    index = as_index(runtime, index);
    return give(runtime, mark, KEEP(apply(runtime, PRIMITIVE_CHECK_INDEX, 1, &index, &bounds, sizeof bounds)));
}

Tensor *tensor_check_label(Runtime *runtime, Tensor *labels, int64_t classes) {
    return tensor_check_index(runtime, labels, classes, CLASS_AXIS);
}

Tensor *tensor_nonzero(Runtime *runtime, Tensor *x) {
    size_t mark = temporaries_mark(runtime);
    Tensor *mask = KEEP(tensor_dense(runtime, CAST(x, DTYPE_BOOL)));
    const uint8_t *set = tensor_read(runtime, mask);
    if (!set)
        return give(runtime, mark, NULL);
    int64_t count = tensor_count(mask), *places;
    Shape shape = {1, {0}};
    for (int64_t i = 0; i < count; i++)
        shape.sizes[0] += set[i] != 0;
    Tensor *result = KEEP(tensor_new(runtime, DTYPE_INT64, &shape, (void **)&places));
    for (int64_t i = 0, found = 0; result && found < shape.sizes[0]; found += set[i++] != 0)
        places[found] = i;
    return give(runtime, mark, tensor_inherit_tag(result, x));
}
