/* Winograd's transforms for filters of 3 by 3 (Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks").
 *
 * In one dimension, 2 outputs of a filter g0 g1 g2 on the inputs d0 d1 d2 d3 take 4 multiplications, and not 6:
 *
 *     m0 = (d0 - d2) * g0                        m2 = (d2 - d1) * (g0 - g1 + g2) / 2         y0 = m0 + m1 + m2
 *     m1 = (d1 + d2) * (g0 + g1 + g2) / 2        m3 = (d3 - d1) * g2                         y1 = m1 - m2 + m3
 *
 * Each m is a product of two polynomials at one *point*: 0, 1, -1 and infinity. On both axes, a tile of 2 by 2 outputs
 * takes 16 for 36, and one of 4 by 4 takes 36 for 144. The sum over channels comes before the last transform, so each
 * point is a GEMM, and the transforms cost little beside those. */
#pragma once

#include "ops/cpu/vector/pixel_finish.h"

enum { MOST_POINTS = 6 };

/* The points for 4 outputs are 0, these two with either sign, and infinity. They round less than the usual 1 and 2. */
#define NEAR ((Real)0.625)
#define FAR ((Real)1.5)
#define NEAR2 (NEAR * NEAR)
#define FAR2 (FAR * FAR)

/* One over the product of a point's distances from the others. */
#define ZERO_WEIGHT (1 / (NEAR2 * FAR2))
#define NEAR_WEIGHT (1 / (2 * NEAR2 * (NEAR2 - FAR2)))
#define FAR_WEIGHT (1 / (2 * FAR2 * (FAR2 - NEAR2)))

INLINE void transform_input_line(int side, const Vector d[], Vector points[]) {
    if (side == 2) {
        points[0] = d[0] - d[2];
        points[1] = d[1] + d[2];
        points[2] = d[2] - d[1];
        points[3] = d[3] - d[1];
        return;
    }
    Vector near_even = d[4] - FAR2 * d[2], near_odd = d[3] - FAR2 * d[1];
    Vector far_even = d[4] - NEAR2 * d[2], far_odd = d[3] - NEAR2 * d[1];
    points[0] = d[4] - (NEAR2 + FAR2) * d[2] + NEAR2 * FAR2 * d[0];
    points[1] = near_even + NEAR * near_odd;
    points[2] = near_even - NEAR * near_odd;
    points[3] = far_even + FAR * far_odd;
    points[4] = far_even - FAR * far_odd;
    points[5] = d[5] - (NEAR2 + FAR2) * d[3] + NEAR2 * FAR2 * d[1];
}

INLINE void transform_filter_line(int side, const Vector g[], Vector points[]) {
    if (side == 2) {
        points[0] = g[0];
        points[1] = (g[0] + g[2] + g[1]) * (Real)0.5;
        points[2] = (g[0] + g[2] - g[1]) * (Real)0.5;
        points[3] = g[2];
        return;
    }
    Vector near_even = g[0] + NEAR2 * g[2], far_even = g[0] + FAR2 * g[2];
    points[0] = g[0] * ZERO_WEIGHT;
    points[1] = (near_even + NEAR * g[1]) * NEAR_WEIGHT;
    points[2] = (near_even - NEAR * g[1]) * NEAR_WEIGHT;
    points[3] = (far_even + FAR * g[1]) * FAR_WEIGHT;
    points[4] = (far_even - FAR * g[1]) * FAR_WEIGHT;
    points[5] = g[2];
}

INLINE void transform_sum_line(int side, const Vector m[], Vector outputs[]) {
    if (side == 2) {
        outputs[0] = m[0] + m[1] + m[2];
        outputs[1] = m[1] - m[2] + m[3];
        return;
    }
    Vector near_even = m[1] + m[2], near_odd = m[1] - m[2], far_even = m[3] + m[4], far_odd = m[3] - m[4];
    outputs[0] = m[0] + near_even + far_even;
    outputs[1] = NEAR * near_odd + FAR * far_odd;
    outputs[2] = NEAR2 * near_even + FAR2 * far_even;
    outputs[3] = m[5] + NEAR2 * NEAR * near_odd + FAR2 * FAR * far_odd;
}

/* The adjoint of transform_sum_line. */
INLINE void spread_sum_line(const Vector y[], Vector points[]) {
    Vector near_even = y[0] + NEAR2 * y[2], near_odd = y[1] + NEAR2 * y[3];
    Vector far_even = y[0] + FAR2 * y[2], far_odd = y[1] + FAR2 * y[3];
    points[0] = y[0];
    points[1] = near_even + NEAR * near_odd;
    points[2] = near_even - NEAR * near_odd;
    points[3] = far_even + FAR * far_odd;
    points[4] = far_even - FAR * far_odd;
    points[5] = y[3];
}

/* The adjoint of transform_filter_line. */
INLINE void gather_filter_line(const Vector m[], Vector g[]) {
    Vector near_even = (m[1] + m[2]) * NEAR_WEIGHT, far_even = (m[3] + m[4]) * FAR_WEIGHT;
    g[0] = m[0] * ZERO_WEIGHT + near_even + far_even;
    g[1] = (m[1] - m[2]) * (NEAR * NEAR_WEIGHT) + (m[3] - m[4]) * (FAR * FAR_WEIGHT);
    g[2] = m[5] + NEAR2 * near_even + FAR2 * far_even;
}

INLINE void transform_filters_for(int side, const FilterPiece *shared) {
    const FilterPiece piece = *shared;
    const int points = side + 2;
    /* An adjoint has its taps in reverse. */
    const int64_t first = piece.places[0] * TILE_WIDTH, step = piece.places[0] ? -TILE_WIDTH : TILE_WIDTH;
    for (int64_t channel = 0; channel < piece.channels; channel++) {
        for (int64_t j = 0; j < piece.width; j += LANES) {
            const Real *from = (const Real *)piece.turned + channel * 9 * TILE_WIDTH + first + j;
            Real *to = (Real *)piece.panel + channel * piece.width + j;
            Vector columns[3][MOST_POINTS], line[3], row[MOST_POINTS];
            UNROLLED for (int x = 0; x < 3; x++) {
                UNROLLED for (int y = 0; y < 3; y++) line[y] = load(from + (y * 3 + x) * step);
                transform_filter_line(side, line, columns[x]);
            }
            for (int y = 0; y < points; y++) {
                UNROLLED for (int x = 0; x < 3; x++) line[x] = columns[x][y];
                transform_filter_line(side, line, row);
                UNROLLED for (int x = 0; x < points; x++) store(to + (y * points + x) * piece.tap_stride, row[x]);
            }
        }
    }
}

static void transform_filters(const FilterPiece *piece, int side) {
    if (side == 2)
        transform_filters_for(2, piece);
    else
        transform_filters_for(4, piece);
}

/* With `spreads`, the windows are tiles of a feature map. */
INLINE void transform_images_for(Dtype stored, int side, bool spreads, const Windows *shared,
                                 const Tiles *shared_tiles) {
    const Windows windows = *shared;
    const Tiles tiles = *shared_tiles;
    const int points = side + 2, inputs = spreads ? side : points;
    for (int64_t tile = 0; tile < windows.count; tile++) {
        char *const *pixels = windows.pixels + tile * inputs * inputs;
        char *const *next = tile + 1 < windows.count ? pixels + inputs * inputs : pixels;
        for (int64_t channel = 0; channel < windows.channels; channel += LANES) {
            int64_t count = lanes_left(windows.channels - channel);
            Real *to = (Real *)tiles.values + tile * tiles.tile_stride + channel;
            Vector rows[MOST_POINTS][MOST_POINTS], line[MOST_POINTS], column[MOST_POINTS];
            for (int y = 0; y < inputs; y++) {
                UNROLLED for (int x = 0; x < inputs; x++) {
                    line[x] = load_stored(stored, pixels[y * inputs + x], windows.first_channel + channel, count);
                    __builtin_prefetch(stored_at(stored, next[y * inputs + x], windows.first_channel + channel), 0, 2);
                }
                spreads ? spread_sum_line(line, rows[y]) : transform_input_line(side, line, rows[y]);
            }
            for (int x = 0; x < points; x++) {
                UNROLLED for (int y = 0; y < inputs; y++) line[y] = rows[y][x];
                spreads ? spread_sum_line(line, column) : transform_input_line(side, line, column);
                UNROLLED for (int y = 0; y < points; y++) store(to + (y * points + x) * tiles.point_stride, column[y]);
            }
        }
    }
}

static void transform_images(const Windows *windows, const Tiles *tiles) {
    if (tiles->side == 2)
        FOR_STORED(windows->dtype, transform_images_for, 2, false, windows, tiles);
    else
        FOR_STORED(windows->dtype, transform_images_for, 4, false, windows, tiles);
}

static void spread_sums(const Windows *features, const Tiles *tiles) {
    FOR_STORED(features->dtype, transform_images_for, 4, true, features, tiles);
}

INLINE bool transform_sums_for(Dtype stored, int side, const Windows *shared, const Tiles *shared_tiles,
                               const Finish *shared_finish) {
    const Windows results = *shared;
    const Tiles tiles = *shared_tiles;
    const Finish finish = *shared_finish;
    const int points = side + 2;
    Vector zeros = splat(0); /* Until a sum is not finite. */
    for (int64_t tile = 0; tile < results.count; tile++) {
        char *const *pixels = results.pixels + tile * side * side;
        for (int64_t channel = 0; channel < results.channels; channel += LANES) {
            int64_t count = lanes_left(results.channels - channel);
            const Real *from = (const Real *)tiles.values + tile * tiles.tile_stride + channel;
            Vector columns[MOST_POINTS][MOST_POINTS], line[MOST_POINTS], row[MOST_POINTS];
            for (int x = 0; x < points; x++) {
                UNROLLED for (int y = 0; y < points; y++) line[y] = load(from + (y * points + x) * tiles.point_stride);
                transform_sum_line(side, line, columns[x]);
            }
            for (int y = 0; y < side; y++) {
                UNROLLED for (int x = 0; x < points; x++) line[x] = columns[x][y];
                transform_sum_line(side, line, row);
                Vector total = splat(0);
                for (int x = 0; x < side && pixels[y * side + x]; x++) {
                    Tile sum;
                    sum[0][0] = row[x];
                    total += row[x];
                    finish_tile(stored, sum, &finish, &pixels[y * side + x], results.first_channel + channel, 1, 1,
                                count);
                }
                zeros += total * 0;
            }
        }
    }
    return !any(zeros != 0);
}

static bool transform_sums(const Windows *results, const Tiles *tiles, const Finish *finish) {
    if (tiles->side == 2)
        return FOR_STORED(results->dtype, transform_sums_for, 2, results, tiles, finish);
    return FOR_STORED(results->dtype, transform_sums_for, 4, results, tiles, finish);
}

static bool gather_filter(const void *points, void *taps, int64_t stride) {
    Vector zeros = splat(0);
    for (int64_t channel = 0; channel < stride; channel += LANES) {
        Vector columns[MOST_POINTS][3], line[MOST_POINTS], row[3];
        for (int x = 0; x < MOST_POINTS; x++) {
            UNROLLED for (int y = 0; y < MOST_POINTS; y++) line[y] =
                load((const Real *)points + (y * MOST_POINTS + x) * stride + channel);
            gather_filter_line(line, columns[x]);
        }
        for (int y = 0; y < 3; y++) {
            UNROLLED for (int x = 0; x < MOST_POINTS; x++) line[x] = columns[x][y];
            gather_filter_line(line, row);
            UNROLLED for (int x = 0; x < 3; x++) store((Real *)taps + (y * 3 + x) * stride + channel, row[x]);
            zeros += (row[0] + row[1] + row[2]) * 0;
        }
    }
    return !any(zeros != 0);
}
