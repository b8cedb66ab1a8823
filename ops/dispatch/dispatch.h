/* The way from a call to its result: the shape rule, the levels, and then running or recording. */
#pragma once

#include "ops/primitives/descriptor.h"

/* Gives NULL if any input is NULL. */
Tensor *dispatch(Runtime *runtime, Call *call);

static inline Tensor *apply(Runtime *runtime, Primitive primitive, int input_count, Tensor *const inputs[],
                            const void *attributes, size_t attributes_size) {
    Call call;
    call_init(&call, primitive, input_count, inputs, attributes, attributes_size);
    return dispatch(runtime, &call);
}

/* For a call that the shape rule has passed. */
Tensor *dispatch_checked(Runtime *runtime, Call *call);

/* The last step, for a call that a kernel can take as it is. It keeps no reference to the input tensors themselves. */
Tensor *execute(Runtime *runtime, const Call *call);

/* Room for one item for each input of a call. The room for a few is inside, so the struct must not move. */
typedef struct Scratch {
    Block *block;
    Operand few[NAMED_INPUTS];
} Scratch;

static inline void *scratch_open(Runtime *runtime, Scratch *scratch, size_t count, size_t item_size) {
    scratch->block = NULL;
    if (LIKELY(count * item_size <= sizeof scratch->few))
        return scratch->few;
    scratch->block = pool_take(&runtime->host_pool, count * item_size);
    return scratch->block ? scratch->block->address : NULL;
}

static inline void scratch_close(Runtime *runtime, Scratch *scratch) {
    if (UNLIKELY(scratch->block))
        pool_give(&runtime->host_pool, scratch->block);
}
