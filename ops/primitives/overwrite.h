/* The operations that make a tensor by changing part of another.
 * With `consumes`, the caller will drop its reference to `x` on success, so the result may take x's memory. */
#pragma once

#include "ops/operations.h"

/* As tensor_update. `region` lies over the elements of `x` in row-major order. */
Tensor *tensor_overwrite(Runtime *runtime, Tensor *x, const Layout *region, Tensor *values, Combine combine,
                         bool consumes);

/* As tensor_scatter. If it fails on an index, a consumed `x` may be partly written. */
Tensor *tensor_overwrite_at(Runtime *runtime, Tensor *x, int64_t axis, Tensor *index, Tensor *updates, Combine combine,
                            bool consumes);

/* The elements of `x` that lie at `region`. */
Tensor *tensor_region(Runtime *runtime, Tensor *x, const Layout *region);
