/* vmap: code written for one example runs on a whole batch at once. */
#pragma once

#include "ops/tensor/state.h"

typedef struct Batch Batch;

/* Opens a level for `size` examples. It nests with tapes. With `draws_apart` each example has random numbers of its
 * own, and without it they share them, as the rows of one Jacobian must. */
Batch *batch_begin(Runtime *runtime, int64_t size, bool draws_apart);

/* One example of `tensor`, whose examples lie along `axis`. */
Tensor *batch_enter(Runtime *runtime, Batch *batch, Tensor *tensor, int64_t axis);

/* All the examples of `tensor`, along `axis`. One that does not depend on the example is repeated. */
Tensor *batch_leave(Runtime *runtime, Batch *batch, Tensor *tensor, int64_t axis);

/* Closes the level and frees it. */
void batch_end(Runtime *runtime, Batch *batch);
