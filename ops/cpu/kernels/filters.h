/* A weight, laid out for a channels-last convolution or its adjoint, and kept with its data where it can be.
 *
 * The adjoint is a convolution too, with the weight's two kinds of channel changing places and its taps in reverse.
 * With a stride it is several: one for each *phase* of the image, by the taps that reach it. For a stride of 2 and the
 * taps w0 w1 w2, the even pixels take w2 w0, and the odd ones w1. So the taps are laid out in that order, by *class*.
 */
#pragma once

#include "ops/cpu/kernels/pixels.h"

typedef struct Filters {
    const Task *task;
    const PixelKernels *kernels;
    int64_t groups, channels, count; /* A group has `count` filters, each over so many channels. */
    int64_t taps, sizes[MAX_WINDOW_RANK];
    int64_t periods[MAX_WINDOW_RANK]; /* Taps that are so far apart are of one class. */
    bool is_adjoint, is_depthwise;

    /* The caller chooses these two. */
    bool in_pairs; /* Of bfloat16 channels. */
    int side;      /* Of Winograd's tiles, or 0. */

    /* Each group's panels, which are (tap or point, channel, filter). A depthwise weight is (tap, channel). */
    const char *packed;
} Filters;

/* For a task of CONVOLVE or CONVOLVE_TRANSPOSED. */
void filters_describe(Filters *filters, const Cpu *cpu, const Task *task);

/* Sets `packed`, until the kernel ends. It uses the scratch memory meanwhile. */
bool filters_pack(Filters *filters, Cpu *cpu);

/* How many taps on an axis are of the class that starts with tap `first`. */
static inline int64_t filters_class_size(const Filters *filters, int axis, int64_t first) {
    return divide_up(filters->sizes[axis] - first, filters->periods[axis]);
}

/* How many taps come before the class that starts with those. */
int64_t filters_class_start(const Filters *filters, const int64_t first[MAX_WINDOW_RANK]);

/* How many rows a panel has for each tap, and in all. */
static inline int64_t filters_tap_depth(const Filters *filters) {
    return filters->in_pairs ? filters->channels / 2 : filters->channels;
}

static inline int64_t filters_depth(const Filters *filters) {
    int64_t points = (int64_t)(filters->side + 2) * (filters->side + 2);
    return (filters->side ? points : filters->taps) * filters_tap_depth(filters);
}

/* Where the panel that starts with that filter lies, in elements. */
static inline int64_t filters_panel_offset(const Filters *filters, int64_t group, int64_t filter) {
    return (group * round_up(filters->count, filters->kernels->lanes) + filter) * filters_depth(filters);
}
