/* Convolution and pooling of channels-last images, with the channels along the vectors, where sheet.h has the
 * positions.
 *
 * All of it rests on a *sweep*: a grid of positions, numbered through the batch, each of which sees a window of an
 * array's pixels. Listing a sweep gives the table of addresses that the kernels of vector/pixel_kernels.h take. For a
 * row of the pixels a b c d, and a window of 3 with 1 of padding:
 *
 *     position    0        1        2        3
 *     table       0 a b    a b c    b c d    c d 0          where 0 is the address of a pixel of zeros
 *
 * The pixels that results go to are a sweep too, with a window of 1. */
#pragma once

#include "ops/cpu/cpu.h"
#include "ops/cpu/vector/pixel_kernels.h"

/* So that a table stays small, larger windows are left to the row-major kernels. */
enum { MOST_PIXEL_TAPS = 1024 };

typedef struct Sweep {
    Slide slides[MAX_WINDOW_RANK]; /* `image` is the array's size, and `feature_map` the grid's. */
    char *pixels, *outside;        /* The array, and what stands for a pixel that is not in it: at first NULL. */
    Dtype dtype;
    int64_t batch, channels; /* Of a tap. */
    int64_t pixel_bytes, taps, positions;
} Sweep;

void sweep_init(Sweep *sweep, const Operand *array, const Slide slides[MAX_WINDOW_RANK]);

/* Each pixel of the array in turn. */
void sweep_init_plain(Sweep *sweep, const Operand *array);

/* Fills in `taps` addresses for each of the positions. */
void sweep_list(const Sweep *sweep, Span positions, char **table);

static inline Windows sweep_windows(const Sweep *sweep, char **table, int64_t count, Span channels) {
    return (Windows){sweep->dtype, table, count, sweep->taps, channels.first, .channels = channels.count};
}

/* Those channels of the pixels that the positions see, and that the earlier ones, of which there are some, have not. */
Region sweep_region(const Sweep *sweep, Span positions, Span channels);

/* A picture's three channels are too few to be worth a tap each. With its rows padded, what a row of the window sees
 * lies together, and counts as one tap of more channels. This points the sweep at such a copy, which is in the dtype's
 * family, and lasts until the kernel ends. */
bool rows_are_worth_merging(const Window *window, int64_t channels);
bool sweep_merge_rows(Sweep *sweep, Cpu *cpu);

/* Makes each position stand for a tile of them, in a sweep of the input, which is not dilated, and one of the output.
 */
void slides_tile(Slide windows[MAX_WINDOW_RANK], Slide outputs[MAX_WINDOW_RANK], int64_t height, int64_t width);

static inline const PixelKernels *pixel_kernels(const Cpu *cpu, Dtype dtype) {
    return dtype == DTYPE_FLOAT64 ? cpu->vectors.pixels64 : cpu->vectors.pixels;
}

/* A window of 1 on each position of another's grid. */
static inline Slide slide_over_grid(const Slide *slide) {
    return (Slide){1, 1, 1, 0, slide->feature_map, slide->feature_map};
}

/* Hands out the parts of a block of scratch memory by their offsets, while its size is still being found. */
static inline int64_t carve(int64_t *total, int64_t bytes) {
    int64_t offset = *total;
    *total += align_up(bytes);
    return offset;
}

/* Rows that lie an odd number of cache lines apart spread over the cache's sets. This has room for a vector more. */
static inline int64_t spread_stride(int64_t count, int64_t size) {
    int64_t line = MEMORY_VECTOR_ALIGNMENT / size;
    return ((divide_up(count, line) + 1) | 1) * line;
}

static inline bool is_depthwise(const Window *window, int64_t image_channels, int64_t feature_channels) {
    return window->groups > 1 && window->groups == image_channels && window->groups == feature_channels;
}

/* The device's `prefers_channels_last`, and the kernels for what it prefers. */
bool cpu_prefers_channels_last(Device *device, Primitive primitive, const Window *window, Dtype dtype,
                               int64_t image_channels, int64_t feature_channels);
Kernel cpu_convolve_pixels, cpu_convolve_pixels_weight, cpu_pool_pixels;
