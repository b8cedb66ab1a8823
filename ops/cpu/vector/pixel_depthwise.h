/* Convolutions in which each channel meets only its own filter. */
#pragma once

#include "ops/cpu/vector/pixel_finish.h"

/* Each vector of weights serves a tile's height of positions. */
INLINE void convolve_tile(Dtype stored, char *const *const windows[], int64_t taps, const Real *weights,
                          int64_t tap_stride, const Finish *finish, char *const results[], int64_t channel, int vectors,
                          int64_t count) {
    const int height = TILE_HEIGHT;
    Tile sums;
    EACH_SUM(i, j) {
        sums[i][j] = splat(0);
        __builtin_prefetch(stored_at(stored, results[i], channel + j * LANES), 1);
    }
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
        int64_t channel = 0;
        for (; channel + 2 * LANES <= all.channels; channel += 2 * LANES) {
            fetch_step(&fetcher);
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
