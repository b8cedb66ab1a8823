/* What convolutions and pooling share: a window's axes, always three of them. */
#pragma once

#include "ops/cpu/cpu.h"

/* Outer axes of size 1 make up the number. */
static inline void slides_of(const Window *window, Slide slides[MAX_WINDOW_RANK]) {
    for (int axis = 0; axis < MAX_WINDOW_RANK; axis++) {
        int k = axis - (MAX_WINDOW_RANK - window->rank);
        slides[axis] =
            k < 0 ? (Slide){1, 1, 1, 0, 1, 1} : (Slide){window->size[k],    window->stride[k], window->dilation[k],
                                                        window->padding[k], window->image[k],  window->feature_map[k]};
    }
}

/* Those i below `count` for which start + i * step is in [0, limit). */
static inline Span span_inside(int64_t start, int64_t step, int64_t count, int64_t limit) {
    int64_t first = start >= 0 ? 0 : divide_up(-start, step);
    int64_t end = start + (count - 1) * step < limit ? count : divide_up(limit - start, step);
    return (Span){first, larger(0, end - first)};
}

/* Whether each feature position meets just the same position of the image. */
static inline bool window_is_pointwise(const Window *window) {
    for (int k = 0; k < window->rank; k++)
        if (window->size[k] != 1 || window->stride[k] != 1 || window->padding[k] ||
            window->image[k] != window->feature_map[k])
            return false;
    return true;
}

/* The operands of a convolution or of either adjoint, by the part that each plays. */
typedef struct Convolution {
    const Operand *image, *feature_map, *weight, *bias;
} Convolution;

static inline Convolution convolution_of(const Task *task) {
    const Operand *inputs = task->inputs, *output = &task->output;
    switch (task->primitive) {
    case PRIMITIVE_CONVOLVE:
        return (Convolution){inputs, output, inputs + 1, task->input_count > 2 ? inputs + 2 : NULL};
    case PRIMITIVE_CONVOLVE_TRANSPOSED: return (Convolution){output, inputs, inputs + 1, NULL};
    default: return (Convolution){inputs, inputs + 1, output, NULL};
    }
}
