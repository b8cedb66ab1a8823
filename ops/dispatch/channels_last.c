#include "ops/dispatch/channels_last.h"

#include "ops/dispatch/dispatch.h"

#include <string.h>

static void move_channels_last(int64_t values[], int rank) {
    int64_t channels = values[1];
    memmove(values + 1, values + 2, (size_t)(rank - 2) * sizeof *values);
    values[rank - 1] = channels;
}

static void move_channels_back(int64_t values[], int rank) {
    int64_t channels = values[rank - 1];
    memmove(values + 2, values + 1, (size_t)(rank - 2) * sizeof *values);
    values[1] = channels;
}

static AxisSet axes_with_channels_last(AxisSet axes, int rank) {
    return (axes & 1) | (axes >> 2) << 1 | (axes >> 1 & 1) << (rank - 1);
}

Tensor *execute_into_channels_last(Runtime *runtime, const Call *call) {
    Call moved = *call;
    move_channels_last(moved.shape.sizes, moved.shape.rank);
    Tensor *result = execute(runtime, &moved);
    if (result) {
        result->shape = call->shape;
        move_channels_back(result->strides, result->shape.rank);
    }
    return result;
}

/* As the tensor, broadcast to `rank` axes of which the channels are the last. It borrows the data. */
static void stand_in_for(const Tensor *tensor, int rank, Tensor *stand_in) {
    *stand_in = *tensor;
    int extra = rank - tensor->shape.rank;
    if (extra == rank)
        return;
    stand_in->shape.rank = rank;
    for (int axis = 0; axis < rank; axis++) {
        stand_in->shape.sizes[axis] = axis < extra ? 1 : tensor->shape.sizes[axis - extra];
        stand_in->strides[axis] = axis < extra ? 0 : tensor->strides[axis - extra];
    }
    move_channels_last(stand_in->shape.sizes, rank);
    move_channels_last(stand_in->strides, rank);
}

static Tensor *execute_on_stand_ins(Runtime *runtime, Call *call) {
    Scratch scratch;
    size_t count = (size_t)call->input_count;
    Tensor *stand_ins = scratch_open(runtime, &scratch, count, sizeof(Tensor) + sizeof(Tensor *));
    if (!stand_ins)
        return NULL;
    Tensor **inputs = (Tensor **)(stand_ins + count);
    for (size_t i = 0; i < count; i++)
        stand_in_for(call->inputs[i], call->shape.rank, inputs[i] = &stand_ins[i]);
    call->inputs = inputs;
    call->consumes = false;
    Tensor *result = execute_into_channels_last(runtime, call);
    scratch_close(runtime, &scratch);
    return result;
}

/* The reduced axes are kept until the result has been moved back. */
static Tensor *reduce(Runtime *runtime, Call call) {
    const ReduceAttributes *given = call.attributes;
    const Shape wanted = call.shape;
    ReduceAttributes moved = *given;
    call.shape = call.inputs[0]->shape;
    for (int axis = 0; axis < call.shape.rank; axis++)
        if (given->axes >> axis & 1)
            call.shape.sizes[axis] = 1;
    moved.axes = axes_with_channels_last(given->axes, call.shape.rank);
    moved.keep_axes = true;
    call.attributes = &moved;
    Tensor *result = execute_on_stand_ins(runtime, &call);
    if (!result || given->keep_axes)
        return result;
    for (int axis = 0, next = 0; axis < call.shape.rank; axis++)
        if (!(given->axes >> axis & 1))
            result->strides[next++] = result->strides[axis];
    result->shape = wanted;
    return result;
}

/* Its attributes start with the axis. */
static Tensor *concatenate(Runtime *runtime, Call call) {
    Scratch scratch;
    int64_t *axis = scratch_open(runtime, &scratch, 1, call.attributes_size);
    if (!axis)
        return NULL;
    call.attributes = memcpy(axis, call.attributes, call.attributes_size);
    *axis = __builtin_ctz(axes_with_channels_last(1u << *axis, call.shape.rank));
    Tensor *result = execute_on_stand_ins(runtime, &call);
    scratch_close(runtime, &scratch);
    return result;
}

Tensor *execute_keeping_channels_last(Runtime *runtime, const Call *call) {
    if (call->primitive == PRIMITIVE_REDUCE)
        return reduce(runtime, *call);
    if (call->primitive == PRIMITIVE_CONCATENATE)
        return concatenate(runtime, *call);
    bool may_keep = primitive_is_elementwise(call->primitive) && call->primitive != PRIMITIVE_COPY;
    for (int i = 0; may_keep && i < call->input_count; i++) {
        const Tensor *input = call->inputs[i];
        if (layout_has_channels_last(&input->layout) && shape_equal(&input->shape, &call->shape))
            return execute_on_stand_ins(runtime, (Call[]){*call});
    }
    return execute(runtime, call);
}
