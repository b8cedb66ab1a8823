/* The means to run a small graph on cuDNN and on our own kernels, and compare. cuDNN accepts graphs that mean something
 * else than was intended, so acceptance proves nothing.
 *
 * After one step fails, the rest do nothing, so that the caller checks `failed` once. */
#pragma once

#include "cuda/cudnn/ports.h"
#include "lang/base/arena.h"

enum { TRIAL_MOST_ARRAYS = 12 };

/* Starts as `trial_start(gpu)`. */
typedef struct Trial {
    Gpu *gpu;
    Arena arena;
    void *arrays[TRIAL_MOST_ARRAYS];
    int array_count;
    uint64_t random_state;
    bool failed, differs;
} Trial;

static inline Trial trial_start(Gpu *gpu) {
    return (Trial){gpu, {.allocator = gpu->host->allocator}, .random_state = 1};
}

/* Frees all that it took. `outcome` is that of cuDNN's run. */
Verdict trial_finish(Trial *trial, DnnOutcome outcome, bool *failed);

/* Gives an array dense strides for its present sizes, in the order of the strides that it has. Those of 0 stay. */
void trial_pack(Strided *x);

/* The value of an element, from its place on the last two axes, and noise in [-1, 1). NULL stands for the noise. */
typedef float Filler(const Strided *x, int64_t row, int64_t column, float noise);
Filler fill_with_nan;

/* Fills a packed array, which first gets memory if it has none. */
void trial_fill(Trial *trial, Strided *x, Filler *filler);

/* All its memory, which lasts as long as the trial. NULL after a failure. */
float *trial_read(Trial *trial, const Strided *x);

/* Sets `differs` if any two differ by more than `tolerance` times the largest that is expected. */
void trial_compare(Trial *trial, const float *expected, const float *actual, int64_t count, float tolerance);

/* What two right results of this dtype may differ by. */
float trial_tolerance(const Gpu *gpu, Dtype dtype);
