/* The other way to convolve: with the channels along the vectors, where sheet.h has the positions.
 *
 * Part of the image is laid out, padded, as pixels, each with all its channels together. What a row of the window meets
 * at one feature position is then a dense run, so a table of the positions' offsets makes the runs the rows of a
 * matrix. No multiplication is wasted, however small the feature map or long the stride, but both arrays and the weight
 * are transposed. */
#pragma once

#include "ops/cpu/cpu.h"

typedef struct Pixels {
    const VectorSet *vectors;
    const Operand *image, *feature_map;
    Slide slides[MAX_WINDOW_RANK];
    int64_t leads[MAX_WINDOW_RANK], extents[MAX_WINDOW_RANK]; /* The padding before the image, and the padded size. */
    int64_t image_plane, feature_plane, padded_plane, taps;
    int64_t reach; /* From a window's first pixel to its last. */
} Pixels;

/* False if most of the pixels would be padding. */
bool pixels_plan(Pixels *pixels, const VectorSet *vectors, const Window *window, const Operand *image,
                 const Operand *feature_map);

/* Pixels and feature positions are numbered through the whole batch. This gives the pixels that some windows span. */
Span pixels_under(const Pixels *pixels, Span positions);

/* The offsets of some positions' windows from pixel `origin`, and of the taps within a window. Both count elements. */
void pixels_list_windows(const Pixels *pixels, Span positions, int64_t origin, int64_t *offsets);
void pixels_list_taps(const Pixels *pixels, int64_t *offsets);

/* These copy a span of an array into `staged`, or with `to_array` the other way. The image's padding becomes zeros.
 * The rows of a staged feature map are its channels. */
void pixels_move_image(const Pixels *pixels, Span span, char *staged, bool to_array);
void pixels_move_features(const Pixels *pixels, Span positions, Stream staged, bool to_array);

/* Whether a convolution, or either adjoint, is quicker done so; and doing it. The dtype is float32 or float64. */
bool cpu_prefers_pixels(Cpu *cpu, const Task *task);
Kernel cpu_convolve_pixels;
