/* Keeping images channels-last, once a convolution has made them so.
 *
 * Such a tensor has the shape (batch, channels, ...) like any other, and only its strides differ. An elementwise
 * operation, a reduction or a concatenation on it is the same operation on (batch, ..., channels), where it is dense.
 * So that is what is run or recorded, and the result is given the script's order of axes back:
 *
 *     the script                    (8, 64, 56, 56) * (64, 1, 1)       ->   (8, 64, 56, 56), strides (200704, 1, 3584,
 * 64) the graph, and the device     (8, 56, 56, 64) * (1, 1, 1, 64)    ->   (8, 56, 56, 64), dense
 *
 * COPY alone always gives row-major memory. It is how a reshape, or a primitive that takes no strides, gets that. */
#pragma once

#include "ops/call/descriptor.h"
#include "ops/device/attributes.h"

/* Whether the channels are innermost, as they are in any slice of a channels-last image. */
static inline bool layout_has_channels_last(const Layout *layout) {
    const Shape *shape = &layout->shape;
    if (LIKELY(shape->rank < 3 || layout->strides[1] != 1) || shape->rank > MAX_WINDOW_RANK + 2 || shape->sizes[1] < 2)
        return false;
    for (int axis = 2; axis < shape->rank; axis++)
        if (shape->sizes[axis] > 1 && layout->strides[axis] >= shape->sizes[1])
            return true;
    return false;
}

/* Stands in for `execute`, for a call that takes strides and has such an input. */
Tensor *execute_keeping_channels_last(Runtime *runtime, const Call *call);

/* Executes a call as it is, but for its result, which is laid out with the channels last. */
Tensor *execute_into_channels_last(Runtime *runtime, const Call *call);
