/* The primitives that put a tensor together from parts, by strided copies. */
#include "ops/call/kernel.h"
#include "ops/dispatch/channels_last.h"
#include "ops/dispatch/dispatch.h"
#include "ops/primitives/logical.h"
#include "ops/primitives/shorthand.h"
#include "ops/tensor/data.h"

#include <limits.h>
#include <string.h>

static bool infer_update(Runtime *runtime, Call *call) {
    (void)runtime;
    call->dtype = call->inputs[0]->dtype;
    call->shape = call->inputs[0]->shape;
    return true;
}

static bool run_update(Runtime *runtime, Device *device, const Task *task) {
    const UpdateAttributes *update = task->attributes;
    const Layout *region = &update->region;
    Operand part = {(char *)task->output.address + region->offset * dtype_size(task->output.dtype),
                    region->shape.sizes,
                    region->strides,
                    region->shape.rank,
                    task->output.dtype,
                    false};
    return kernel_copy(runtime, device, &part, &task->inputs[1], update->combine);
}

static Tensor *update_gradient(Runtime *runtime, Backward *backward) {
    const UpdateAttributes *update = backward->attributes;
    Tensor *g = backward->gradient;
    if (backward->input == 1)
        return KEEP(tensor_region(runtime, g, &update->region));
    if (update->combine == COMBINE_ADD)
        return g;
    return KEEP(tensor_overwrite(runtime, g, &update->region, CONSTANT(g->dtype, 0), COMBINE_SET, false));
}

static Tensor *batch_update(Runtime *runtime, const Batching *batching) {
    const UpdateAttributes *update = batching->call->attributes;
    Layout region = update->region;
    if (!shape_insert_axis(&region.shape, 0, batching->size, &runtime->error))
        return NULL;
    region.strides[0] = shape_count(&batching->call->shape);
    memcpy(region.strides + 1, update->region.strides, (size_t)update->region.shape.rank * sizeof *region.strides);
    Tensor *x = batching_input(runtime, batching, 0, 0);
    Tensor *values = batching_input(runtime, batching, 1, update->region.shape.rank);
    return KEEP(tensor_overwrite(runtime, x, &region, values, update->combine, false));
}

const Descriptor update_descriptor = {
    .name = "update",
    .infer = infer_update,
    .gradient = update_gradient,
    .needs = {FLOWS, FLOWS},
    .batch = batch_update,
    .run = run_update,
    .takes_strides = true,
    .overwrites = true,
};

/* As in NumPy, the values may have extra axes of size 1 in front. */
static Tensor *fit_values(Runtime *runtime, Tensor *values, Dtype dtype, const Shape *target) {
    if (values->shape.rank > target->rank) {
        Shape shape = values->shape;
        while (shape.rank > target->rank && shape.sizes[0] == 1)
            shape_remove_axis(&shape, 0);
        if (!(values = RESHAPE(values, &shape)))
            return NULL;
    }
    if (!shape_broadcasts_to(&values->shape, target))
        return REFUSE(VALUE, "cannot write values of shape %s to a place of shape %s", shape_text(&values->shape).text,
                      shape_text(target).text);
    return values->dtype == dtype && !values->data->exposed ? values : CAST(values, dtype);
}

/* Where several elements share a place, the writes have to go by index. */
static Tensor *overwrite_overlapping(Runtime *runtime, Tensor *x, const Layout *region, Tensor *values,
                                     Combine combine) {
    const Shape flat = {1, {-1}};
    Tensor *places = KEEP(tensor_region(runtime, KEEP(tensor_iota(runtime, &x->shape)), region));
    Tensor *updates = RESHAPE(BROADCAST(values, &region->shape), &flat);
    return RESHAPE(KEEP(tensor_scatter(runtime, RESHAPE(x, &flat), 0, RESHAPE(places, &flat), updates, combine)),
                   &x->shape);
}

Tensor *tensor_overwrite(Runtime *runtime, Tensor *x, const Layout *region, Tensor *values, Combine combine,
                         bool consumes) {
    size_t mark = temporaries_mark(runtime);
    if (!x || !values || !(values = fit_values(runtime, values, x->dtype, &region->shape)))
        return give(runtime, mark, NULL);
    int64_t count = shape_count(&region->shape);
    if (count == 0)
        return give(runtime, mark, x);
    if (count == tensor_count(x) && layout_is_dense(region)) {
        values = RESHAPE(BROADCAST(values, &region->shape), &x->shape);
        if (combine == COMBINE_ADD)
            return give(runtime, mark, ADD(x, values));
        bool stays_as_it_lies =
            values && layout_has_channels_last(&values->layout) && !layout_may_overlap(&values->layout);
        return give(runtime, mark, stays_as_it_lies ? values : KEEP(tensor_dense(runtime, values)));
    }
    if (layout_may_overlap(region))
        return give(runtime, mark, overwrite_overlapping(runtime, x, region, values, combine));

    UpdateAttributes update = {combine, *region};
    Tensor *inputs[] = {x, values};
    Call call;
    call_init(&call, PRIMITIVE_UPDATE, 2, inputs, &update, sizeof update);
    call.consumes = consumes;
    return give(runtime, mark, KEEP(dispatch(runtime, &call)));
}

Tensor *tensor_update(Runtime *runtime, Tensor *x, const View *view, Tensor *values, Combine combine) {
    Layout whole, region;
    if (!x || !view_check(view, &x->shape, &region.shape, &runtime->error))
        return NULL;
    whole.shape = x->shape;
    layout_make_dense(&whole);
    view_apply(view, &whole, &region);
    return tensor_overwrite(runtime, x, &region, values, combine, false);
}

/* CONCATENATE(parts...): each part begins at its own start along `axis`. */
typedef struct JoinAttributes {
    int64_t axis; /* First, for dispatch/channels_last.c and a capture. */
    int64_t starts[];
} JoinAttributes;

static bool infer_concatenate(Runtime *runtime, Call *call) {
    const JoinAttributes *join = call->attributes;
    const Tensor *last = call->inputs[call->input_count - 1];
    call->dtype = last->dtype;
    call->shape = last->shape;
    call->shape.sizes[join->axis] += join->starts[call->input_count - 1];
    return shape_check(&call->shape, &runtime->error);
}

static bool run_concatenate(Runtime *runtime, Device *device, const Task *task) {
    const JoinAttributes *join = task->attributes;
    int64_t step = task->output.strides[join->axis] * dtype_size(task->output.dtype);
    for (int i = 0; i < task->input_count; i++) {
        Operand part = task->output;
        part.address = (char *)part.address + join->starts[i] * step;
        part.sizes = task->inputs[i].sizes;
        if (!kernel_copy(runtime, device, &part, &task->inputs[i], COMBINE_SET))
            return false;
    }
    return true;
}

static Tensor *concatenate_gradient(Runtime *runtime, Backward *backward) {
    const JoinAttributes *join = backward->attributes;
    return KEEP(tensor_narrow(runtime, backward->gradient, join->axis, join->starts[backward->input],
                              backward->shape.sizes[join->axis]));
}

static Tensor *batch_concatenate(Runtime *runtime, const Batching *batching) {
    const JoinAttributes *join = batching->call->attributes;
    size_t count = (size_t)batching->call->input_count;
    Scratch scratch;
    Tensor **parts = scratch_open(runtime, &scratch, count, sizeof(Tensor *));
    if (!parts)
        return NULL;
    parts[0] = batching_input(runtime, batching, 0, 0);
    for (size_t i = 1; i < count; i++)
        parts[i] = batching_input(runtime, batching, (int)i, 0);
    Tensor *result = KEEP(tensor_concatenate(runtime, count, parts, join->axis + 1));
    scratch_close(runtime, &scratch);
    return result;
}

const Descriptor concatenate_descriptor = {
    .name = "concatenate",
    .infer = infer_concatenate,
    .gradient = concatenate_gradient,
    .needs = {FLOWS, FLOWS, FLOWS},
    .batch = batch_concatenate,
    .run = run_concatenate,
    .takes_strides = true,
};

/* Fills in the starts, and finds the dtype. */
static bool plan_join(Runtime *runtime, size_t count, Tensor *const parts[], JoinAttributes *join, Dtype *dtype) {
    Shape expected = parts[0]->shape;
    int64_t start = 0;
    *dtype = parts[0]->dtype;
    for (size_t i = 0; i < count; i++) {
        if (!parts[i])
            return false;
        const Shape *shape = &parts[i]->shape;
        if (shape->rank == expected.rank)
            expected.sizes[join->axis] = shape->sizes[join->axis];
        if (!shape_equal(shape, &expected))
            return error_set(&runtime->error, ERROR_VALUE, "concatenate: shapes %s and %s differ off axis %d",
                             shape_text(&parts[0]->shape).text, shape_text(shape).text, (int)join->axis);
        join->starts[i] = start;
        if ((start += shape->sizes[join->axis]) >= MAX_ELEMENTS)
            return error_set(&runtime->error, ERROR_VALUE, "concatenate: the result has too many elements");
        *dtype = dtype_promote(*dtype, parts[i]->dtype);
    }
    return true;
}

Tensor *tensor_concatenate(Runtime *runtime, size_t count, Tensor *const parts[], int64_t axis) {
    if (count == 0 || count > INT_MAX)
        return REFUSE(VALUE, "concatenate: cannot join %zu tensors", count);
    int along;
    if (!parts[0] || !axis_resolve(axis, parts[0]->shape.rank, "concatenate", &along, &runtime->error))
        return NULL;
    size_t mark = temporaries_mark(runtime), size = sizeof(JoinAttributes) + count * sizeof(int64_t);
    Scratch scratch;
    JoinAttributes *join = scratch_open(runtime, &scratch, 1, size + count * sizeof(Tensor *));
    if (!join)
        return NULL;
    join->axis = along;
    Tensor **cast = (Tensor **)(join->starts + count), *result = NULL;
    Dtype dtype;
    if (plan_join(runtime, count, parts, join, &dtype)) {
        for (size_t i = 0; i < count; i++)
            cast[i] = parts[i]->dtype == dtype ? parts[i] : CAST(parts[i], dtype);
        result = KEEP(apply(runtime, PRIMITIVE_CONCATENATE, (int)count, cast, join, size));
    }
    scratch_close(runtime, &scratch);
    return give(runtime, mark, result);
}
