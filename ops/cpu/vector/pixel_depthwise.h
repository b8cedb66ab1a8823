/* Convolutions in which each channel meets only its own filter. */
#pragma once

#include "ops/cpu/vector/pixel_finish.h"

enum { FETCHING_CHANNELS = 64 }; /* Patches fetch ahead once for so many. */

/* Each vector of weights serves a tile's height of positions. */
INLINE void convolve_tile(Dtype stored, char *const *const windows[], int64_t taps, const Real *weights,
                          int64_t tap_stride, const Finish *finish, char *const results[], int64_t channel, int vectors,
                          int64_t count) {
    const int height = TILE_HEIGHT;
    Tile sums;
    EACH_SUM(i, j) sums[i][j] = splat(0);
    weights += channel;
    for (int64_t tap = 0; tap < taps; tap++, weights += tap_stride) {
        Vector line[TILE_VECTORS];
        UNROLLED for (int j = 0; j < vectors; j++) line[j] = load(weights + j * LANES);
        EACH_SUM(i, j) sums[i][j] += line[j] * load_stored(stored, windows[i][tap], channel + j * LANES, count);
    }
    finish_tile(stored, sums, finish, results, channel, height, vectors, count);
}

INLINE void convolve_stored(Dtype stored, const Windows *shared, const Real *weights, const Finish *shared_finish,
                            char *const *results) {
    const Windows all = *shared;
    const Finish finish = *shared_finish;
    const int64_t tap_stride = round_up(all.channels, LANES);
    Fetcher fetcher =
        fetcher_of(shared->ahead, divide_up(all.count, TILE_HEIGHT) * larger(1, all.channels / (2 * LANES)));
    for (int64_t first = 0; first < all.count; first += TILE_HEIGHT) {
        char *const *windows[TILE_HEIGHT];
        char *rows[TILE_HEIGHT];
        UNROLLED for (int i = 0; i < TILE_HEIGHT; i++) {
            int64_t position = smaller(first + i, all.count - 1);
            windows[i] = all.pixels + position * all.taps;
            rows[i] = results[position];
        }
        char *const *later = results + larger(0, smaller(first + 2 * TILE_HEIGHT, all.count - TILE_HEIGHT));
        int64_t channel = 0;
        for (; channel + 2 * LANES <= all.channels; channel += 2 * LANES) {
            fetch_step(&fetcher);
            UNROLLED for (int i = 0; i < 2 * TILE_HEIGHT; i++) if (all.count >= TILE_HEIGHT)
                __builtin_prefetch(stored_at(stored, later[i / 2], channel + i % 2 * LANES), 1);
            convolve_tile(stored, windows, all.taps, weights, tap_stride, &finish, rows, channel, 2, LANES);
        }
        for (; channel < all.channels; channel += LANES)
            convolve_tile(stored, windows, all.taps, weights, tap_stride, &finish, rows, channel, 1,
                          lanes_left(all.channels - channel));
    }
}

static void convolve_channels(const Windows *windows, const void *weights, const Finish *finish, char *const *results) {
    FOR_STORED(windows->dtype, convolve_stored, windows, weights, finish, results);
}

/* ---- Patches. Their windows overlap, so each pixel is loaded once for up to PATCH_HEIGHT * `size` products. ---- */

#if REAL_BITS == 32 && VECTOR_BYTES > 16
#define HAS_PATCHES

typedef Vector Patch[PATCH_HEIGHT][PATCH_WIDTH];

INLINE void sum_patch(Dtype stored, int size, int stride, Patch sums, char *const *pixels, const Real *weights,
                      int64_t tap_stride, int64_t channel) {
    enum { MOST_PIXELS = 11 };
    const int width = (PATCH_WIDTH - 1) * stride + size, height = (PATCH_HEIGHT - 1) * stride + size;
    for (int y = 0; y < height; y++, pixels += width) {
        Vector row[MOST_PIXELS];
        UNROLLED for (int x = 0; x < width; x++) row[x] = load_stored(stored, pixels[x], channel, LANES);
        UNROLLED for (int i = 0; i < PATCH_HEIGHT; i++) {
            int filter_row = y - i * stride;
            if (filter_row < 0 || filter_row >= size)
                continue;
            const Real *line = weights + filter_row * size * tap_stride;
            UNROLLED for (int k = 0; k < size; k++, line += tap_stride) {
                Vector weight = load(line);
                UNROLLED for (int j = 0; j < PATCH_WIDTH; j++) sums[i][j] += weight * row[j * stride + k];
            }
        }
    }
}

INLINE void convolve_stored_patches(Dtype stored, const Windows *shared, int size, int stride, const Real *weights,
                                    const Finish *shared_finish, char *const *results) {
    const Windows all = *shared;
    Finish finish = *shared_finish;
    finish.has_residual = false;
    Fetcher fetcher = fetcher_of(shared->ahead, all.count * divide_up(all.channels, FETCHING_CHANNELS));
    for (int64_t patch = 0; patch < all.count; patch++, results += PATCH_HEIGHT * PATCH_WIDTH) {
        char *const *pixels = all.pixels + patch * all.taps;
        char *const *next = patch + 1 < all.count ? results + PATCH_HEIGHT * PATCH_WIDTH : results;
        for (int64_t channel = 0; channel < all.channels; channel += LANES) {
            if (channel % FETCHING_CHANNELS == 0)
                fetch_step(&fetcher);
            Patch sums;
            UNROLLED for (int i = 0; i < PATCH_HEIGHT * PATCH_WIDTH; i++) {
                sums[i / PATCH_WIDTH][i % PATCH_WIDTH] = splat(0);
                __builtin_prefetch(stored_at(stored, next[i], channel), 1);
            }
            switch (size * 2 + stride) {
#define X(size, stride)                                                                                                \
    case size * 2 + stride:                                                                                            \
        sum_patch(stored, size, stride, sums, pixels, weights + channel, all.channels, channel);                       \
        break;
                PATCHED_WINDOWS(X)
#undef X
            default: __builtin_unreachable();
            }
            UNROLLED for (int i = 0; i < PATCH_HEIGHT; i++) {
                Tile row;
                UNROLLED for (int j = 0; j < PATCH_WIDTH; j++) row[j][0] = sums[i][j];
                finish_tile(stored, row, &finish, results + i * PATCH_WIDTH, channel, PATCH_WIDTH, 1, LANES);
            }
        }
    }
}

static void convolve_patches(const Windows *windows, int size, int stride, const void *weights, const Finish *finish,
                             char *const *results) {
    FOR_STORED(windows->dtype, convolve_stored_patches, windows, size, stride, weights, finish, results);
}
#endif

/* ---- The weight's gradient ---- */

INLINE void sum_vector_products(Dtype stored, const Windows *windows, char *const *features, Real *weights,
                                int64_t first_tap, int64_t channel, int64_t count) {
    Vector sums[TAPS_AT_ONCE];
    UNROLLED for (int k = 0; k < TAPS_AT_ONCE; k++) sums[k] = splat(0);
    char *const *pixels = windows->pixels + first_tap;
    for (int64_t position = 0; position < windows->count; position++, pixels += windows->taps) {
        Vector feature = load_stored(stored, features[position], channel, count);
        UNROLLED for (int k = 0; k < TAPS_AT_ONCE; k++) sums[k] +=
            feature * load_stored(stored, pixels[k], channel, count);
    }
    int64_t tap_stride = round_up(windows->channels, LANES);
    weights += first_tap * tap_stride + channel;
    UNROLLED for (int k = 0; k < TAPS_AT_ONCE; k++) if (first_tap + k < windows->taps)
        store(weights + k * tap_stride, load(weights + k * tap_stride) + sums[k]);
}

INLINE void sum_stored_products(Dtype stored, const Windows *shared, char *const *features, Real *weights) {
    const Windows windows = *shared;
    Fetcher fetcher = fetcher_of(shared->ahead, divide_up(windows.channels, LANES));
    for (int64_t channel = 0; channel < windows.channels; channel += LANES) {
        fetch_step(&fetcher);
        for (int64_t tap = 0; tap < windows.taps; tap += TAPS_AT_ONCE) {
            if (channel + LANES <= windows.channels)
                sum_vector_products(stored, &windows, features, weights, tap, channel, LANES);
            else
                sum_vector_products(stored, &windows, features, weights, tap, channel, windows.channels - channel);
        }
    }
}

static void sum_channel_products(const Windows *windows, char *const *features, void *weights) {
    FOR_STORED(windows->dtype, sum_stored_products, windows, features, weights);
}
