/* The inner kernels for channels-last images. pixel_kernels.c is built for each float type and instruction set.
 *
 * A *pixel* is all the channels at one place, which lie together, and vectors run along them. No kernel here knows a
 * window's geometry. Each is given *tables* of pixels' addresses: for each position, one for each tap. So padding,
 * strides, dilation and the number of axes are all dealt with once, where the tables are made (kernels/pixels.h). */
#pragma once

#include "ops/device/window.h"

/* How a sum is stored: as clamp((sum + offset) * scale + shift + residual). */
typedef struct Finish {
    Dtype dtype;
    const void *offset, *scale, *shift; /* All NULL, or one for each channel, and readable for a vector more. */
    bool has_residual, clamps;
    uintptr_t residual_distance; /* In bytes, from each element of the result. */
    double low, high;
} Finish;

/* Memory that the next call will want: `rows` pieces that lie `stride` bytes apart. A kernel spreads the fetching of it
 * over its own work, since the processor cannot foresee a walk through tables. */
typedef struct Region {
    const char *start;
    int64_t rows, row_bytes, stride;
} Region;

enum { MOST_REGIONS = 3 };

/* The product of a and b. Each of the `rows` of a is in `taps` pieces of `depth` elements. */
typedef struct PixelGemm {
    int64_t rows, columns, taps, depth;
    /* Element k of piece t of row i is at a_offset + k * a_stride in a[i * table_stride + t]. */
    char *const *a;
    int64_t table_stride, a_offset, a_stride;
    /* b is in panels of `panel_width` columns, or at the end of fewer whole vectors, and is read from row `b_first` on.
     */
    const void *b;
    int64_t b_first, b_panel_stride;
    bool b_is_far; /* Whether as much again, which follows its one panel, should be fetched for the next GEMM. */
    Region ahead[MOST_REGIONS];

    void *sums; /* Rows of whole vectors. */
    int64_t sums_stride;
    bool adds_sums; /* Whether they are added to the product. */
    /* With a finish, row i goes to the channels of results[i] from `first_channel` on. Without, it goes to `sums`. */
    const Finish *finish;
    char *const *results;
    int64_t first_channel;
} PixelGemm;

/* Some channels of the pixels under some windows. */
typedef struct Windows {
    Dtype dtype;
    char **pixels; /* The table. */
    int64_t count, taps;
    int64_t first_channel, channels;
    Region ahead[MOST_REGIONS];
} Windows;

/* A piece of a weight, on its way into a panel. */
typedef struct FilterPiece {
    const void *turned; /* As (channel, tap, panel_width). */
    int64_t channels, taps;
    const int64_t *places; /* Of the taps, in the panel's order. */
    void *panel;           /* As (tap, all the channels, width), from the piece's first channel on. */
    int64_t width, tap_stride;
} FilterPiece;

/* Tiles of a Winograd convolution, as (tile, point, channel). A tile has `side` by `side` outputs, for a side of 2 or
 * 4, and (side + 2) squared points. */
typedef struct Tiles {
    int side;
    void *values;
    int64_t tile_stride, point_stride;
} Tiles;

/* The weight's gradient is summed for so many taps at once, and its table is read for as many entries more. */
enum { TAPS_AT_ONCE = 9 };

/* The commonest depthwise windows, which are square, are done a patch of positions at a time: by size and stride. */
#define PATCHED_WINDOWS(X) X(3, 1) X(3, 2) X(5, 1) X(5, 2) X(7, 1)
enum { PATCH_HEIGHT = 2, PATCH_WIDTH = 4 };

typedef struct PixelKernels {
    int lanes, panel_width;

    void (*multiply)(const PixelGemm *gemm);
    /* Makes each window a row, by tap and then by channel, and keeps those columns. It may write a vector more. */
    void (*unfold)(const Windows *windows, Span columns, void *rows, int64_t stride);
    /* With `in_pairs`, each two channels become one, of two bfloat16s. */
    void (*pack_filters)(const FilterPiece *piece, bool in_pairs);

    /* Depthwise convolution, by weights that are (tap, channel rounded up to vectors); and adding to their gradient. */
    void (*convolve_channels)(const Windows *windows, const void *weights, const Finish *finish, char *const *results);
    void (*sum_channel_products)(const Windows *windows, char *const *features, void *weights);
    /* NULL, or the first of those on patches' windows and results: for whole vectors of channels, and no residual. */
    void (*convolve_patches)(const Windows *windows, int size, int stride, const void *weights, const Finish *finish,
                             char *const *results);

    /* Winograd's transforms, for float32 only. The last has windows of the results, with NULL for a pixel that there is
     * not, and says whether every sum was finite. */
    void (*transform_filters)(const FilterPiece *piece, int side);
    void (*transform_images)(const Windows *windows, const Tiles *tiles);
    bool (*transform_sums)(const Windows *results, const Tiles *tiles, const Finish *finish);
    /* For the weight's gradient, the adjoints of two of those, for tiles of 4. The second takes (point, channel) to
     * (tap, channel), both `stride` apart. */
    void (*spread_sums)(const Windows *features, const Tiles *tiles);
    bool (*gather_filter)(const void *points, void *taps, int64_t stride);

    /* The four pooling primitives, on tables that have NULL outside the image. The adjoints add to `gradients`, which
     * is `gradient_distance` bytes from each pixel. */
    void (*pool)(Primitive primitive, const Windows *windows, char *const *features, uintptr_t gradient_distance);
} PixelKernels;

extern const PixelKernels pixels_baseline_32, pixels_baseline_64;
extern const PixelKernels pixels_avx2_32, pixels_avx2_64;
extern const PixelKernels pixels_avx512_32;

/* As `multiply` of pixels_avx512_32, where each element of a and b is two bfloat16s: see kernels/paired.c. */
void pixels_multiply_pairs(const PixelGemm *gemm);
