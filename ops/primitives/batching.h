/* What batching rules are made of, and the rules that many primitives share. */
#pragma once

#include "ops/call/descriptor.h"

static inline bool batching_has(const Batching *batching, int input) {
    return batching->inputs[input]->shape.rank > batching->call->inputs[input]->shape.rank;
}

/* An input with the batch in front, repeated if it had none, and then axes of size 1 until an example has `rank`. */
Tensor *batching_input(Runtime *runtime, const Batching *batching, int input, int rank);

/* The rule for a primitive that works on its inputs' last axes, and treats the leading ones alike. */
Tensor *batch_in_front(Runtime *runtime, const Batching *batching);

/* The rule for one with AxisAttributes. */
Tensor *batch_along_axis(Runtime *runtime, const Batching *batching);

/* The rule for a primitive whose inputs broadcast against its result. */
Tensor *batch_by_broadcasting(Runtime *runtime, const Batching *batching);

/* The rule of last resort. */
Tensor *batch_one_by_one(Runtime *runtime, const Batching *batching);
