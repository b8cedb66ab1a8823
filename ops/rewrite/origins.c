#include "ops/rewrite/origins.h"

#include "ops/dispatch/level.h"
#include "ops/primitives/projections.h"
#include "ops/tensor/data.h"

#include <string.h>

/* The latest so many are kept: several times the calls between the two matmuls of any attention. */
enum { ORIGIN_COUNT = 64 };

typedef struct Origins {
    Origin ring[ORIGIN_COUNT];
    size_t noted; /* Since they were last settled. */
    Array(Tensor *) bypassed;
} Origins;

static uint64_t level_number(const Runtime *runtime) {
    return runtime->level ? runtime->level->number : 0;
}

static void forget(Runtime *runtime, Origin *origin) {
    origin->result = NULL;
    while (origin->input_count > 0)
        tensor_release(runtime, origin->inputs[--origin->input_count]);
}

void origin_note(Runtime *runtime, const Call *call, Tensor *result) {
    Origins *origins = runtime->rewriter.origins;
    if (!origins &&
        !(origins = runtime->rewriter.origins = memory_allocate_zeroed(runtime->allocator, 1, sizeof *origins)))
        return;
    size_t place = origins->noted++ % ORIGIN_COUNT;
    Origin *origin = &origins->ring[place];
    forget(runtime, origin);
    origin->result = result;
    origin->level = level_number(runtime);
    origin->primitive = call->primitive;
    origin->input_count = call->input_count;
    for (int i = 0; i < call->input_count; i++)
        origin->inputs[i] = tensor_retain(call->inputs[i]);
    if (call->attributes_size >= sizeof origin->attributes)
        memcpy(origin->attributes, call->attributes, sizeof origin->attributes);
    else if (call->attributes_size > 0)
        memcpy(origin->attributes, call->attributes, call->attributes_size);
    result->origin = (uint8_t)(place + 1);
}

/* A new tensor at the address of a dead one has no origin, or one of its own, so the two are never confused. */
const Origin *origin_of(const Runtime *runtime, const Tensor *tensor) {
    if (!tensor->origin)
        return NULL;
    const Origin *origin = &runtime->rewriter.origins->ring[tensor->origin - 1];
    return origin->result == tensor && origin->level == level_number(runtime) ? origin : NULL;
}

void origins_bypass(Runtime *runtime, int count, Tensor *const tensors[]) {
    Origins *origins = runtime->rewriter.origins;
    if (runtime->level && array_reserve(runtime->allocator, &origins->bypassed, (size_t)count))
        for (int i = 0; i < count; i++)
            origins->bypassed.items[origins->bypassed.count++] = tensor_retain(tensors[i]);
}

/* Takes over the tensor, and offers it to each level that marked it, from the innermost. */
static void abandon(Runtime *runtime, Tensor *tensor) {
    for (Level *level = runtime->level; level && tensor; level = level->outer) {
        if (tensor->level != level->number)
            continue;
        if (level->abandon)
            level->abandon(runtime, level, tensor);
        Tensor *beneath = tensor_retain(tensor->beneath);
        tensor_release(runtime, tensor);
        tensor = beneath;
    }
    tensor_release(runtime, tensor);
}

void origins_settle(Runtime *runtime) {
    projections_forget(runtime);
    Origins *origins = runtime->rewriter.origins;
    if (!origins)
        return;
    for (size_t i = 0; i < origins->noted && i < ORIGIN_COUNT; i++)
        forget(runtime, &origins->ring[i]);
    for (size_t i = 0; i < origins->bypassed.count; i++)
        abandon(runtime, origins->bypassed.items[i]);
    origins->noted = origins->bypassed.count = 0;
}

void origins_free(Runtime *runtime) {
    projections_forget(runtime);
    Origins *origins = runtime->rewriter.origins;
    if (!origins)
        return;
    origins_settle(runtime);
    array_free(runtime->allocator, &origins->bypassed);
    memory_free(runtime->allocator, origins, sizeof *origins);
    runtime->rewriter.origins = NULL;
}

bool tensor_is_number(const Tensor *tensor, double *number) {
    const Data *data = tensor->data;
    if (tensor->level || dtype_is_complex(tensor->dtype) || data->state != DATA_READY || !data->host || data->exposed)
        return false;
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        if (tensor->shape.sizes[axis] == 0 || (tensor->shape.sizes[axis] > 1 && tensor->strides[axis] != 0))
            return false;
    *number =
        scalar_to_double(scalar_load(tensor->dtype, (char *)data->host + tensor->offset * dtype_size(tensor->dtype)));
    return true;
}
