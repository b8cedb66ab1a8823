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

INLINE void unfold_stored(Dtype stored, const Windows *windows, Span columns, Real *rows, int64_t stride) {
    const int64_t channels = windows->channels, first_channel = windows->first_channel;
    const int64_t first_tap = columns.first / channels, skipped = columns.first % channels;
    for (int64_t window = 0; window < windows->count; window++) {
        char *const *pixel = windows->pixels + window * windows->taps + first_tap;
        Real *to = rows + window * stride, *end = to + columns.count;
        for (int64_t start = skipped, count; to < end; start = 0, to += count) {
            count = smaller(channels - start, end - to);
            copy_channels(stored, to, *pixel++, first_channel + start, count);
        }
        if (columns.count % LANES)
            store(end, splat(0));
    }
}

static void unfold(const Windows *windows, Span columns, void *rows, int64_t stride) {
    FOR_STORED(windows->dtype, unfold_stored, windows, columns, rows, stride);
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
