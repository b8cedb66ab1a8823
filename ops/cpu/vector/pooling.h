/* The maxima and sums of sliding windows, for a vector of neighbouring windows at a time. */
#pragma once

#include "ops/cpu/vector/kernels.h"
#include "ops/cpu/vector/vector.h"

/* Elements `stride` apart from `start` on. Lanes that are not `inside` may hold any other elements of the array. */
INLINE Vector load_spaced(const Pooling *pooling, int64_t start, int64_t stride, Mask inside) {
    const Real *items = pooling->images;
    if (stride <= 2 && start >= 0 && start + 2 * LANES <= pooling->element_count)
        return stride == 1 ? load(items + start) : evens(load(items + start), load(items + start + LANES));
    Real values[LANES];
    for (int lane = 0; lane < LANES; lane++)
        values[lane] = inside[lane] ? items[start + lane * stride] : 0;
    return load(values);
}

INLINE void slide_over(const Pooling *shared, int64_t plane, void *results, void *places, bool sums) {
    const Pooling pooling = *shared;
    const Slide *slide = &pooling.slides[2];
    Mask lanes = {EACH_LANE(LANE_ITSELF)};
    int64_t origin = plane * pooling.image_size, rows = pooling.slides[0].feature_map * pooling.slides[1].feature_map;
    Pacer pacer = pacer_of(pooling.cpu);
    for (int64_t position = 0; position < slide->feature_map; position += LANES) {
        int64_t count = slide->feature_map - position < LANES ? slide->feature_map - position : LANES;
        int64_t left = position * slide->stride - slide->padding;
        Mask spacing = lanes * (Integer)slide->stride;
        const Span *z = pooling.spans[0], *y = pooling.spans[1];
        for (int64_t row = 0; row < rows; row++) {
            if (!pacer_allows(&pacer, z->count * y->count * slide->size + 1))
                return;
            Vector best = splat(0);
            Mask place = (Mask){0} - 1;
            for (int64_t i = 0; i < z->count; i++) {
                for (int64_t j = 0; j < y->count; j++) {
                    int64_t line = z->first + i * pooling.steps[0] + y->first + j * pooling.steps[1];
                    for (int64_t k = 0, x = left; k < slide->size; k++, x += slide->dilation) {
                        Mask columns = spacing + (Integer)x, inside = (Bits)columns < (Natural)slide->image;
                        Vector value = load_spaced(&pooling, origin + line + x, slide->stride, inside);
                        Mask wins =
                            sums ? inside : inside & ((place < 0) | (~(value <= best) & (best <= (Real)INFINITY)));
                        best = choose(wins, sums ? best + value : value, best);
                        place = (Mask)choose(wins, (Vector)(columns + (Integer)line), (Vector)place);
                    }
                }
            }
            store_part((Real *)results + row * slide->feature_map + position, best, count);
            if (!sums)
                store_part((Real *)places + row * slide->feature_map + position, (Vector)place, count);
            if (++y == pooling.spans[1] + pooling.slides[1].feature_map) {
                y = pooling.spans[1];
                z++;
            }
        }
    }
}

static void find_maxima(const Pooling *pooling, int64_t plane, void *maxima, void *places) {
    slide_over(pooling, plane, maxima, places, false);
}

static void sum_windows(const Pooling *pooling, int64_t plane, void *sums) {
    slide_over(pooling, plane, sums, NULL, true);
}
