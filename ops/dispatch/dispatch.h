/* The way from a call to its result: the shape rule, the rewrites, the levels, and then running or recording. */
#pragma once

#include "ops/call/descriptor.h"
#include "ops/call/scratch.h"

/* Gives NULL if any input is NULL. */
Tensor *dispatch(Runtime *runtime, Call *call);

static inline Tensor *apply(Runtime *runtime, Primitive primitive, int input_count, Tensor *const inputs[],
                            const void *attributes, size_t attributes_size) {
    Call call;
    call_init(&call, primitive, input_count, inputs, attributes, attributes_size);
    return dispatch(runtime, &call);
}

/* For a primitive with any number of results, which it stores as temporaries. */
bool apply_several(Runtime *runtime, Primitive primitive, int input_count, Tensor *const inputs[],
                   const void *attributes, size_t attributes_size, Tensor *results[]);

/* What `dispatch` does while `runtime->autocast` is on. The calls that this one leads to are left as they are. */
Tensor *dispatch_autocast(Runtime *runtime, Call *call);

/* For a call that the shape rule has passed. */
Tensor *dispatch_checked(Runtime *runtime, Call *call);

/* The last step, for a call that a kernel can take as it is. It keeps no reference to the input tensors themselves. */
Tensor *execute(Runtime *runtime, const Call *call);

/* The same, after copying the inputs that are not row-major. */
Tensor *execute_on_dense_inputs(Runtime *runtime, Call *call);
