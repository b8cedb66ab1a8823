/* Pooling of channels-last images, a vector of channels at a time. */
#pragma once

#include "ops/cpu/vector/pixel_finish.h"

/* One window: the pixels that it has inside the image, and its own in the feature map. */
typedef struct Pooled {
    char **pixels;
    int64_t count;
    Real *feature;
    uintptr_t gradient_distance;
} Pooled;

INLINE Vector load_tap(const Pooled *window, int64_t tap, int64_t channel, int64_t count) {
    return load_some((const Real *)window->pixels[tap] + channel, count);
}

INLINE void add_to_tap(const Pooled *window, int64_t tap, int64_t channel, Vector value, int64_t count) {
    Real *gradient = (Real *)((uintptr_t)window->pixels[tap] + window->gradient_distance) + channel;
    store_some(gradient, load_some(gradient, count) + value, count);
}

INLINE void place_at_maximum(const Pooled *window, int64_t channel, int64_t count) {
    Vector best = load_tap(window, 0, channel, count), feature = load_some(window->feature + channel, count);
    Mask winner = {0};
    for (int64_t tap = 1; tap < window->count; tap++) {
        Vector value = load_tap(window, tap, channel, count);
        Mask wins = ~(value <= best) & (best <= (Real)INFINITY);
        best = choose(wins, value, best);
        winner = (Mask)choose(wins, (Vector)((Mask){0} + (Integer)tap), (Vector)winner);
    }
    for (int64_t tap = 0; tap < window->count; tap++)
        add_to_tap(window, tap, channel, choose(winner == (Integer)tap, feature, splat(0)), count);
}

INLINE void pool_vector(Primitive primitive, const Pooled *window, int64_t channel, int64_t count) {
    if (primitive == PRIMITIVE_WINDOW_PLACE) {
        if (window->count > 0)
            place_at_maximum(window, channel, count);
    } else if (primitive == PRIMITIVE_WINDOW_SPREAD) {
        Vector feature = load_some(window->feature + channel, count);
        for (int64_t tap = 0; tap < window->count; tap++)
            add_to_tap(window, tap, channel, feature, count);
    } else {
        Vector total = window->count > 0 ? load_tap(window, 0, channel, count) : splat(0);
        for (int64_t tap = 1; tap < window->count; tap++) {
            Vector value = load_tap(window, tap, channel, count);
            total = primitive == PRIMITIVE_WINDOW_PICK ? maximum_of(value, total) : total + value;
        }
        store_some(window->feature + channel, total, count);
    }
}

INLINE void pool_windows(Primitive primitive, const Windows *shared, char *const *features, uintptr_t distance) {
    const Windows windows = *shared;
    const int64_t end = windows.first_channel + windows.channels;
    for (int64_t position = 0; position < windows.count; position++) {
        Pooled window = {windows.pixels + position * windows.taps, 0, (Real *)features[position], distance};
        for (int64_t tap = 0; tap < windows.taps; tap++)
            if (window.pixels[tap])
                window.pixels[window.count++] = window.pixels[tap];
        int64_t channel = windows.first_channel;
        for (; channel + LANES <= end; channel += LANES)
            pool_vector(primitive, &window, channel, LANES);
        if (channel < end)
            pool_vector(primitive, &window, channel, end - channel);
    }
}

static void pool(Primitive primitive, const Windows *windows, char *const *features, uintptr_t gradient_distance) {
    switch (primitive) {
    case PRIMITIVE_WINDOW_PICK: pool_windows(PRIMITIVE_WINDOW_PICK, windows, features, gradient_distance); break;
    case PRIMITIVE_WINDOW_PLACE: pool_windows(PRIMITIVE_WINDOW_PLACE, windows, features, gradient_distance); break;
    case PRIMITIVE_WINDOW_SUM: pool_windows(PRIMITIVE_WINDOW_SUM, windows, features, gradient_distance); break;
    default: pool_windows(PRIMITIVE_WINDOW_SPREAD, windows, features, gradient_distance); break;
    }
}
