/* The primitives that compare elements and give their places. */
#include "ops/primitives/order.h"

#include "ops/dispatch/dispatch.h"
#include "ops/primitives/shorthand.h"

bool check_order(Runtime *runtime, const char *what, const Tensor *x, AxisSet needing_elements) {
    if (dtype_is_complex(x->dtype))
        return error_set(&runtime->error, ERROR_TYPE, "%s: complex numbers have no order", what);
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (needing_elements >> axis & 1 && x->shape.sizes[axis] == 0)
            return error_set(&runtime->error, ERROR_VALUE, "%s: axis %d of shape %s is empty", what, axis,
                             shape_text(&x->shape).text);
    return true;
}

static bool infer_arg_reduce(Runtime *runtime, Call *call) {
    const AxisAttributes *along = call->attributes;
    call->dtype = DTYPE_INT64;
    call->shape = call->inputs[0]->shape;
    shape_remove_axis(&call->shape, along->axis);
    return check_order(runtime, along->reverse ? "argmin" : "argmax", call->inputs[0], 1u << along->axis);
}

const Descriptor arg_reduce_descriptor = {.name = "argmax", .infer = infer_arg_reduce, .batch = batch_along_axis};

static bool infer_argsort(Runtime *runtime, Call *call) {
    call->dtype = DTYPE_INT64;
    call->shape = call->inputs[0]->shape;
    return check_order(runtime, "sort", call->inputs[0], 0);
}

const Descriptor argsort_descriptor = {.name = "argsort", .infer = infer_argsort, .batch = batch_along_axis};

static Tensor *apply_along(Runtime *runtime, Primitive primitive, Tensor *x, int64_t axis, bool reverse) {
    AxisAttributes along = {.reverse = reverse};
    if (!x || !axis_resolve(axis, x->shape.rank, primitive_name(primitive), &along.axis, &runtime->error))
        return NULL;
    return apply(runtime, primitive, 1, &x, &along, sizeof along);
}

Tensor *tensor_arg_reduce(Runtime *runtime, Tensor *x, int64_t axis, bool minimum) {
    return apply_along(runtime, PRIMITIVE_ARG_REDUCE, x, axis, minimum);
}

Tensor *tensor_argsort(Runtime *runtime, Tensor *x, int64_t axis, bool descending) {
    return apply_along(runtime, PRIMITIVE_ARGSORT, x, axis, descending);
}

enum { VALUES, INDICES };

static bool infer_top_k(Runtime *runtime, Call *call) {
    const AxisAttributes *along = call->attributes;
    call->dtype = call->inputs[0]->dtype;
    call->shape = call->inputs[0]->shape;
    call->shape.sizes[along->axis] = along->count;
    call->further[0] = (FurtherResult){.dtype = DTYPE_INT64, .shape = call->shape};
    return check_order(runtime, "topk", call->inputs[0], 0);
}

static bool top_k_gradient(Runtime *runtime, JointBackward *backward) {
    const AxisAttributes *along = backward->attributes;
    Tensor *g = backward->result_gradients[VALUES];
    if (!g)
        return true;
    Tensor *zeros = FULL(g->dtype, &backward->shapes[0], 0);
    backward->gradients[0] =
        KEEP(tensor_scatter(runtime, zeros, along->axis, backward->results[INDICES], g, COMBINE_ADD));
    return backward->gradients[0] != NULL;
}

const Descriptor top_k_descriptor = {
    .name = "topk",
    .infer = infer_top_k,
    .joint_gradient = top_k_gradient,
    .needs = {FLOWS | SAVE_OUT},
    .batch = batch_along_axis,
};

bool tensor_top_k(Runtime *runtime, Tensor *x, int64_t count, int64_t axis, bool largest, Tensor *results[2]) {
    AxisAttributes along = {.reverse = largest, .count = count};
    if (!x || !axis_resolve(axis, x->shape.rank, "topk", &along.axis, &runtime->error))
        return false;
    if (count < 0 || count > x->shape.sizes[along.axis])
        return error_set(&runtime->error, ERROR_VALUE, "topk: cannot take %lld elements along axis %d of shape %s",
                         (long long)count, along.axis, shape_text(&x->shape).text);
    size_t mark = temporaries_mark(runtime);
    bool done = true;
    if (runtime->device == runtime->cpu || count <= MOST_GPU_TOP_K) {
        done = apply_several(runtime, PRIMITIVE_TOP_K, 1, &x, &along, sizeof along, results);
    } else {
        Tensor *order = KEEP(tensor_argsort(runtime, x, axis, largest));
        results[INDICES] = KEEP(tensor_narrow(runtime, order, axis, 0, count));
        results[VALUES] = KEEP(tensor_gather(runtime, x, axis, results[INDICES]));
    }
    return give_several(runtime, mark, done, 2, results);
}

static bool infer_search_sorted(Runtime *runtime, Call *call) {
    const Shape *sorted = &call->inputs[0]->shape;
    call->dtype = DTYPE_INT64;
    call->shape = call->inputs[1]->shape;
    Shape rows = *sorted, other_rows = call->shape;
    rows.rank--;
    other_rows.rank--;
    if (sorted->rank == 0 || !shape_equal(&rows, &other_rows))
        return error_set(&runtime->error, ERROR_VALUE,
                         "searchsorted: shapes %s and %s must agree but for the last axis", shape_text(sorted).text,
                         shape_text(&call->shape).text);
    return check_order(runtime, "searchsorted", call->inputs[0], 0);
}

const Descriptor search_sorted_descriptor = {
    .name = "searchsorted", .infer = infer_search_sorted, .batch = batch_along_axis};

Tensor *tensor_search_sorted(Runtime *runtime, Tensor *sorted, Tensor *values, bool after_equals) {
    if (!sorted || !values)
        return NULL;
    size_t mark = temporaries_mark(runtime);
    Dtype dtype = dtype_promote(sorted->dtype, values->dtype);
    AxisAttributes along = {.axis = sorted->shape.rank - 1, .reverse = after_equals};
    const Shape flat = {1, {tensor_count(values)}};
    Tensor *inputs[] = {CAST(sorted, dtype), CAST(sorted->shape.rank == 1 ? RESHAPE(values, &flat) : values, dtype)};
    Tensor *places = KEEP(apply(runtime, PRIMITIVE_SEARCH_SORTED, 2, inputs, &along, sizeof along));
    return give(runtime, mark, RESHAPE(places, &values->shape));
}
