/* Laying out the two sides of a channels-last convolution's GEMM. */
#pragma once

#include "ops/cpu/vector/pixel_finish.h"

/* It may write up to a vector more. */
INLINE void copy_channels(Dtype stored, Real *to, const char *pixel, int64_t first, int64_t count) {
    int64_t done = 0;
    for (; done + LANES <= count; done += LANES)
        store(to + done, load_stored(stored, pixel, first + done, LANES));
    if (done < count)
        store(to + done, load_stored(stored, pixel, first + done, count - done));
}

INLINE void unfold_stored(Dtype stored, const Windows *windows, const Unfolding *unfolding) {
    const int64_t channels = windows->channels, first_channel = windows->first_channel, run = unfolding->run;
    const int64_t first_tap = unfolding->columns.first / channels, skipped = unfolding->columns.first % channels;
    const int64_t first_run = round_up(first_tap + (skipped > 0), run);
    const char *outside = unfolding->outside;
    for (int64_t window = 0; window < windows->count; window++) {
        char *const *pixels = windows->pixels + window * windows->taps;
        Real *to = (Real *)unfolding->rows + window * unfolding->stride, *end = to + unfolding->columns.count;
        for (int64_t tap = first_tap, next_run = first_run, start = skipped; to < end; start = 0) {
            int64_t taps = 1;
            if (tap == next_run) {
                next_run += run;
                taps = pixels[tap] != outside && pixels[tap + run - 1] != outside ? run : 1;
            }
            int64_t count = smaller(taps * channels - start, end - to);
            copy_channels(stored, to, pixels[tap], first_channel + start, count);
            to += count;
            tap += taps;
        }
        store(end, splat(0));
    }
}

static void unfold(const Windows *windows, const Unfolding *unfolding) {
    FOR_STORED(windows->dtype, unfold_stored, windows, unfolding);
}

static void pack_filters(const FilterPiece *piece, bool in_pairs) {
    const int64_t width = piece->width, next_channel = piece->taps * TILE_WIDTH;
    for (int64_t tap = 0; tap < piece->taps; tap++) {
        const Real *from = (const Real *)piece->turned + tap * TILE_WIDTH;
        Real *to = (Real *)piece->panel + piece->places[tap] * piece->tap_stride;
        for (int64_t channel = 0; channel < piece->channels; channel += 1 + in_pairs, to += width) {
            for (int64_t j = 0; j < width; j += LANES) {
                Bits bits = (Bits)load(from + channel * next_channel + j);
                if (in_pairs)
                    bits = bits >> 16 | (Bits)load(from + (channel + 1) * next_channel + j);
                store(to + j, (Vector)bits);
            }
        }
    }
}
