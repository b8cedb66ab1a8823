/* The primitives that move no elements. */
#include "ops/dispatch/dispatch.h"
#include "ops/dispatch/level.h"
#include "ops/primitives/logical.h"
#include "ops/primitives/shorthand.h"
#include "ops/tensor/data.h"

#include <string.h>

/* Only slices and strided views have steps, so the tape need not keep those of the others. */
static size_t view_size(const View *view) {
    return view->kind >= VIEW_SLICE ? sizeof *view : offsetof(View, steps);
}

static bool infer_view(Runtime *runtime, Call *call) {
    call->dtype = call->inputs[0]->dtype;
    return view_check(call->attributes, &call->inputs[0]->shape, &call->shape, &runtime->error);
}

static Tensor *perform_view(Runtime *runtime, const Call *call) {
    Tensor *source = call->inputs[0], *result = tensor_duplicate(runtime, source);
    if (!result)
        return NULL;
    result->shape = call->shape;
    if (LIKELY(view_apply(call->attributes, &source->layout, &result->layout)))
        return result;
    tensor_release(runtime, result);
    Tensor *dense = tensor_dense(runtime, source);
    result = tensor_view(runtime, dense, call->attributes);
    tensor_release(runtime, dense);
    return result;
}

static Tensor *view_gradient(Runtime *runtime, Backward *backward) {
    const View *view = backward->attributes;
    Tensor *g = backward->gradient;
    if (view->kind == VIEW_BROADCAST)
        return g;
    if (view->kind == VIEW_RESHAPE)
        return RESHAPE(g, &backward->shape);
    if (view->kind == VIEW_PERMUTE) {
        const View inverse = view_inverse_permutation(view);
        return KEEP(tensor_view(runtime, g, &inverse));
    }
    Layout whole = {.shape = backward->shape}, region = {.shape = g->shape};
    layout_make_dense(&whole);
    view_apply(view, &whole, &region);
    backward->accumulated = true;
    if (backward->sum)
        return KEEP(tensor_overwrite(runtime, backward->sum, &region, g, COMBINE_ADD, true));
    Combine combine = layout_may_overlap(&region) ? COMBINE_ADD : COMBINE_SET;
    return KEEP(tensor_overwrite(runtime, FULL(g->dtype, &whole.shape, 0), &region, g, combine, false));
}

static Tensor *batch_view(Runtime *runtime, const Batching *batching) {
    const Call *call = batching->call;
    const View *view = call->attributes;
    View wider = {.kind = view->kind, .shape = call->shape, .steps = {1}};
    if (!shape_insert_axis(&wider.shape, 0, batching->size, &runtime->error))
        return NULL;
    for (int axis = 0; axis < call->shape.rank; axis++) {
        if (view->kind == VIEW_PERMUTE || view->kind == VIEW_SLICE)
            wider.axes[axis + 1] = (int8_t)(view->axes[axis] == NEW_AXIS ? NEW_AXIS : view->axes[axis] + 1);
        if (view->kind >= VIEW_SLICE)
            wider.steps[axis + 1] = view->steps[axis];
    }
    if (view->kind == VIEW_SLICE)
        memcpy(wider.starts + 1, view->starts, (size_t)call->inputs[0]->shape.rank * sizeof *view->starts);
    if (view->kind == VIEW_STRIDED) {
        wider.starts[0] = view->starts[0];
        wider.steps[0] = tensor_count(call->inputs[0]);
    }
    Tensor *source = batching_input(runtime, batching, 0, view->kind == VIEW_BROADCAST ? call->shape.rank : 0);
    return KEEP(tensor_view(runtime, source, &wider));
}

const Descriptor view_descriptor = {
    .name = "view",
    .infer = infer_view,
    .gradient = view_gradient,
    .needs = {FLOWS},
    .batch = batch_view,
    .perform = perform_view,
};

Tensor *tensor_view(Runtime *runtime, Tensor *x, const View *view) {
    return apply(runtime, PRIMITIVE_VIEW, 1, &x, view, view_size(view));
}

/* A capture sees even a view that changes nothing, since at other sizes it may. */
static Tensor *view_as(Runtime *runtime, Tensor *x, ViewKind kind, const Shape *shape) {
    if (!x || (shape_equal(&x->shape, shape) && !runtime_is_capturing(runtime)))
        return tensor_retain(x);
    View view;
    view.kind = kind;
    view.shape = *shape;
    return tensor_view(runtime, x, &view);
}

Tensor *tensor_reshape(Runtime *runtime, Tensor *x, const Shape *shape) {
    return view_as(runtime, x, VIEW_RESHAPE, shape);
}

Tensor *tensor_broadcast(Runtime *runtime, Tensor *x, const Shape *shape) {
    return view_as(runtime, x, VIEW_BROADCAST, shape);
}

Tensor *tensor_region(Runtime *runtime, Tensor *x, const Layout *region) {
    View view;
    view_init_strided(&view, region);
    return tensor_view(runtime, x, &view);
}

Tensor *tensor_move_axis(Runtime *runtime, Tensor *x, int64_t from, int64_t to) {
    int source, target;
    if (!x || !axis_resolve(from, x->shape.rank, "moveaxis", &source, &runtime->error) ||
        !axis_resolve(to, x->shape.rank, "moveaxis", &target, &runtime->error))
        return NULL;
    if (source == target)
        return tensor_retain(x);
    View view = {.kind = VIEW_PERMUTE, .shape.rank = x->shape.rank};
    for (int axis = 0, next = 0; axis < x->shape.rank; axis++) {
        next += next == source;
        view.axes[axis] = (int8_t)(axis == target ? source : next++);
    }
    return tensor_view(runtime, x, &view);
}

Tensor *tensor_insert_axis(Runtime *runtime, Tensor *x, int64_t axis) {
    int place;
    if (!x || !axis_resolve(axis, x->shape.rank + 1, "expand_dims", &place, &runtime->error))
        return NULL;
    Shape shape = x->shape;
    return shape_insert_axis(&shape, place, 1, &runtime->error) ? tensor_reshape(runtime, x, &shape) : NULL;
}

Tensor *tensor_narrow(Runtime *runtime, Tensor *x, int64_t axis, int64_t start, int64_t length) {
    int along;
    if (!x || !axis_resolve(axis, x->shape.rank, "narrow", &along, &runtime->error))
        return NULL;
    View view;
    view_init_slice(&view, &x->shape);
    view.starts[along] = start;
    view.shape.sizes[along] = length;
    return tensor_view(runtime, x, &view);
}

static bool infer_bitcast(Runtime *runtime, Call *call) {
    const Tensor *x = call->inputs[0];
    call->dtype = *(const Dtype *)call->attributes;
    call->shape = x->shape;
    int64_t from = dtype_size(x->dtype), to = dtype_size(call->dtype);
    if (from == to)
        return true;
    int last = x->shape.rank - 1;
    if (last < 0 || x->shape.sizes[last] * from % to)
        return error_set(&runtime->error, ERROR_VALUE, "cannot view a %s tensor of shape %s as %s",
                         dtype_name(x->dtype), shape_text(&x->shape).text, dtype_name(call->dtype));
    call->shape.sizes[last] = x->shape.sizes[last] * from / to;
    return shape_check(&call->shape, &runtime->error);
}

static Tensor *perform_bitcast(Runtime *runtime, const Call *call) {
    size_t mark = temporaries_mark(runtime);
    Tensor *x = call->inputs[0];
    bool resizes = dtype_size(x->dtype) != dtype_size(call->dtype);
    /* An immediate is one element, and lent memory may be aligned only for its own dtype. */
    if ((resizes && (!tensor_is_whole(x) || x->data->read_only)) || x->data->immediate || x->data->exposed)
        x = UNARY(COPY, x);
    Tensor *result = x ? KEEP(tensor_duplicate(runtime, x)) : NULL;
    if (result && resizes) {
        result->data->immediate = false;
        result->shape = call->shape;
        layout_make_dense(&result->layout);
    }
    if (result)
        result->dtype = call->dtype;
    return give(runtime, mark, result);
}

bool bitcast_has_gradient(Dtype from, Dtype to) {
    return from != to && dtype_real(from) == dtype_real(to);
}

static Needs bitcast_needs(const Call *call, int input) {
    return bitcast_has_gradient(call->inputs[input]->dtype, *(const Dtype *)call->attributes) ? FLOWS : 0;
}

static Tensor *bitcast_gradient(Runtime *runtime, Backward *backward) {
    Dtype result = *(const Dtype *)backward->attributes;
    Dtype input = dtype_is_complex(result) ? dtype_real(result) : dtype_promote(result, DTYPE_COMPLEX64);
    return KEEP(tensor_bitcast(runtime, CAST(backward->gradient, result), input));
}

const Descriptor bitcast_descriptor = {
    .name = "bitcast",
    .infer = infer_bitcast,
    .gradient = bitcast_gradient,
    .needs_for = bitcast_needs,
    .batch = batch_by_broadcasting,
    .perform = perform_bitcast,
};

Tensor *tensor_bitcast(Runtime *runtime, Tensor *x, Dtype dtype) {
    size_t mark = temporaries_mark(runtime);
    /* A bool must hold 0 or 1. */
    Dtype bits = dtype == DTYPE_BOOL ? DTYPE_UINT8 : dtype;
    return give(runtime, mark, CAST(KEEP(apply(runtime, PRIMITIVE_BITCAST, 1, &x, &bits, sizeof bits)), dtype));
}
