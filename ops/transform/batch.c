#include "ops/transform/batch.h"

#include "ops/dispatch/dispatch.h"
#include "ops/dispatch/level.h"
#include "ops/primitives/shorthand.h"
#include "ops/tensor/data.h"

#include <string.h>

struct Batch {
    Level level;
    int64_t size;
};

/* Lies as the first example does, so that code which asks about layout gets an answer that holds for all. */
static Tensor *one_example(Runtime *runtime, const Batch *batch, Tensor *examples) {
    Tensor *example = examples ? tensor_duplicate(runtime, examples) : NULL;
    if (!example)
        return NULL;
    shape_remove_axis(&example->shape, 0);
    memcpy(example->strides, examples->strides + 1, (size_t)example->shape.rank * sizeof *example->strides);
    example->level = batch->level.number;
    example->batched = true;
    example->beneath = tensor_retain(examples);
    return example;
}

static Tensor *apply_to_batch(Runtime *runtime, Level *level, Call *call) {
    const Batch *batch = (const Batch *)level;
    Scratch scratch;
    Tensor **inputs = scratch_open(runtime, &scratch, (size_t)call->input_count, sizeof(Tensor *));
    if (!inputs)
        return NULL;
    for (int i = 0; i < call->input_count; i++)
        inputs[i] = level_beneath(level, call->inputs[i]);
    size_t mark = temporaries_mark(runtime);
    const Descriptor *descriptor = descriptor_of(call->primitive);
    Tensor *further[MAX_RESULTS - 1];
    Batching batching = {call, inputs, batch->size, further};
    Tensor *result =
        one_example(runtime, batch, (descriptor->batch ? descriptor->batch : batch_one_by_one)(runtime, &batching));
    for (int i = 0; result && i < call->further_count; i++) {
        if (!(call->further[i].tensor = one_example(runtime, batch, further[i]))) {
            tensor_release(runtime, result);
            result = call_drop_further(runtime, call);
        }
    }
    temporaries_release(runtime, mark);
    scratch_close(runtime, &scratch);
    return result;
}

Batch *batch_begin(Runtime *runtime, int64_t size, bool draws_apart) {
    if (size < 1) {
        error_set(&runtime->error, ERROR_VALUE, "vmap: the mapped axis is empty");
        return NULL;
    }
    Batch *batch = memory_allocate(runtime->allocator, sizeof *batch);
    if (!batch) {
        error_out_of_memory(&runtime->error);
        return NULL;
    }
    *batch = (Batch){.level = {.takes_draws = draws_apart, .apply = apply_to_batch}, .size = size};
    level_open(runtime, &batch->level);
    return batch;
}

Tensor *batch_enter(Runtime *runtime, Batch *batch, Tensor *tensor, int64_t axis) {
    int along;
    if (!tensor || !axis_resolve(axis, tensor->shape.rank, "vmap", &along, &runtime->error))
        return NULL;
    if (tensor->shape.sizes[along] != batch->size)
        return REFUSE(VALUE, "vmap: axis %d of shape %s should have size %lld, as the other mapped axes have", along,
                      shape_text(&tensor->shape).text, (long long)batch->size);
    Tensor *examples = tensor_move_axis(runtime, level_sight(&batch->level, tensor), along, 0);
    Tensor *example = one_example(runtime, batch, examples);
    tensor_release(runtime, examples);
    return example;
}

Tensor *batch_leave(Runtime *runtime, Batch *batch, Tensor *tensor, int64_t axis) {
    if (!tensor)
        return NULL;
    Shape shape = tensor->shape;
    if (!shape_insert_axis(&shape, 0, batch->size, &runtime->error))
        return NULL;
    size_t mark = temporaries_mark(runtime);
    Tensor *examples = BROADCAST(level_beneath(&batch->level, tensor), &shape);
    return give(runtime, mark, KEEP(tensor_move_axis(runtime, examples, 0, axis)));
}

void batch_end(Runtime *runtime, Batch *batch) {
    if (!batch)
        return;
    level_close(runtime, &batch->level);
    memory_free(runtime->allocator, batch, sizeof *batch);
}
