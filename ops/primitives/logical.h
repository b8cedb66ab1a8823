/* The attributes that no device sees, and that a rewrite or a capture may read. */
#pragma once

#include "ops/device/attributes.h"
#include "ops/layout/view.h"

/* Of MATMUL, until its matrices are laid out. */
typedef struct Transposed {
    bool a, b;
} Transposed;

/* The same, of a matmul that no transform follows. */
typedef struct ActivatedMatmul {
    Transposed transposed;
    MatmulAttributes epilogue;
} ActivatedMatmul;

/* Of SOFTMAX, LOG_SOFTMAX, NORMALIZE, GELU and HARDTANH. */
typedef struct Composite {
    AxisSet axes;
    bool approximate;
    double epsilon, low, high;
} Composite;

/* UPDATE(x, values): x, with `values` set or added at a region that does not overlap itself. */
typedef struct UpdateAttributes {
    Combine combine;
    Layout region;
} UpdateAttributes;

static inline View view_inverse_permutation(const View *view) {
    View inverse = {.kind = VIEW_PERMUTE, .shape.rank = view->shape.rank};
    for (int axis = 0; axis < view->shape.rank; axis++)
        inverse.axes[view->axes[axis]] = (int8_t)axis;
    return inverse;
}
