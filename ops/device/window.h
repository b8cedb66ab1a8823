/* The geometry of a sliding window, as the kernels of every device see it: always on three axes. */
#pragma once

#include "ops/device/sizes.h"

/* One axis of a Window. */
typedef struct Slide {
    int64_t size, stride, dilation, padding, image, feature_map;
} Slide;

/* Taps that are so many apart meet the same pixels of the image, at different positions. */
static inline int64_t slide_period(const Slide *slide) {
    return slide->stride / greatest_common_divisor(slide->stride, slide->dilation);
}

/* A plane is one channel of one sample, and a tap is one position in the window. */
typedef struct WindowGeometry {
    Slide slides[MAX_WINDOW_RANK]; /* A window of fewer axes gets outer ones of size 1. */
    int64_t image_plane, feature_plane, taps;
    bool is_pointwise; /* Each position of the feature map meets just the same position of the image. */
} WindowGeometry;

static inline Slide slide_along(const Window *window, int axis) {
    if (axis < 0)
        return (Slide){.size = 1, .stride = 1, .dilation = 1, .image = 1, .feature_map = 1};
    return (Slide){window->size[axis],    window->stride[axis], window->dilation[axis],
                   window->padding[axis], window->image[axis],  window->feature_map[axis]};
}

static inline WindowGeometry window_geometry(const Window *window) {
    WindowGeometry geometry = {.image_plane = 1, .feature_plane = 1, .taps = 1, .is_pointwise = true};
    for (int axis = 0; axis < MAX_WINDOW_RANK; axis++) {
        Slide slide = slide_along(window, axis - (MAX_WINDOW_RANK - window->rank));
        geometry.slides[axis] = slide;
        geometry.image_plane *= slide.image;
        geometry.feature_plane *= slide.feature_map;
        geometry.taps *= slide.size;
        bool stays_in_place = slide.stride == 1 && slide.padding == 0 && slide.image == slide.feature_map;
        geometry.is_pointwise &= slide.size == 1 && stays_in_place;
    }
    return geometry;
}

typedef struct Span {
    int64_t first, count;
} Span;

/* Those i below `count` for which start + i * step is in [0, limit): the taps of a window that are inside the image. */
static inline Span span_inside(int64_t start, int64_t step, int64_t count, int64_t limit) {
    int64_t first = start >= 0 ? 0 : divide_up(-start, step);
    int64_t end = start + (count - 1) * step < limit ? count : divide_up(limit - start, step);
    return (Span){first, larger(0, end - first)};
}

/* One value for each channel of a feature map, of any float dtype. With no address, there are none. */
typedef struct ChannelValues {
    const void *address;
    int64_t stride;
    Dtype dtype;
    bool immediate; /* As for an Operand. */
} ChannelValues;

/* What CONVOLVE may be asked to do to each element before it stores it, which covers an inference batch norm, a
 * residual and ReLU or ReLU6:   minimum(maximum((sum + bias - mean) * scale + shift + residual, low), high) For 16-bit
 * floats that is computed in float32, and rounded once. */
typedef struct Epilogue {
    ChannelValues mean, scale, shift;
    const void *residual; /* NULL, or other memory that is laid out as the output is. */
    double low, high;
} Epilogue;

#define PLAIN_EPILOGUE ((Epilogue){.low = -__builtin_inf(), .high = __builtin_inf()})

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
