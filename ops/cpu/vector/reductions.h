/* Sums, maxima and minima of the rows of a block. */
#pragma once

#include "ops/cpu/vector/kernels.h"
#include "ops/cpu/vector/vector.h"

/* A lane adds this many numbers before its total joins the row's, which keeps a long sum's error small. */
enum { RUN_LENGTH = 32 };

/* A row, combined down to one vector. */
INLINE Vector combine_row(Combiner *combine, Real identity, const Real *items, int64_t count) {
    Vector total = splat(identity);
    while (count >= 4 * LANES) {
        Vector run[4] = {load(items), load(items + LANES), load(items + 2 * LANES), load(items + 3 * LANES)};
        for (int step = 1; items += 4 * LANES, count -= 4 * LANES, step < RUN_LENGTH && count >= 4 * LANES; step++)
            UNROLLED for (int k = 0; k < 4; k++) run[k] = combine(run[k], load(items + k * LANES));
        total = combine(total, combine(combine(run[0], run[1]), combine(run[2], run[3])));
    }
    for (; count >= LANES; count -= LANES, items += LANES)
        total = combine(total, load(items));
    return count ? choose(first_lanes(count), combine(total, load_part(items, count)), total) : total;
}

INLINE void reduce_along(Combiner *combine, Real identity, const Call *call, int64_t rows, int64_t columns) {
    Real *output = (Real *)call->streams[0].address;
    const Stream *input = &call->streams[1];
    int64_t row = 0;
    for (; columns <= LANES && row + 4 <= rows; row += 4) {
        const Real *items = (const Real *)input->address + row * input->row_stride;
        Vector values[4];
        UNROLLED for (int k = 0; k < 4; k++) values[k] =
            choose(first_lanes(columns), load_part(items + k * input->row_stride, columns), splat(identity));
        fold_four(combine, values, output + row);
    }
    for (; row < rows; row += 4) {
        int64_t count = rows - row < 4 ? rows - row : 4;
        Vector totals[4];
        for (int k = 0; k < 4; k++)
            totals[k] = combine_row(combine, identity,
                                    (const Real *)input->address + (k < count ? row + k : 0) * input->row_stride,
                                    k < count ? columns : 0);
        Real results[4];
        fold_four(combine, totals, results);
        UNROLLED for (int k = 0; k < 4; k++) if (k < count) output[row + k] = results[k];
    }
}

/* Combines `width` columns into `count` rows' totals. */
INLINE void combine_columns(Combiner *combine, Real *totals, bool is_first, const Real *items, int64_t stride,
                            int width, int64_t count) {
    Vector total = load_some(items, count);
    UNROLLED for (int k = 1; k < width; k++) total = combine(total, load_some(items + k * stride, count));
    store_some(totals, is_first ? total : combine(load_some(totals, count), total), count);
}

INLINE void sweep_columns(Combiner *combine, const Call *call, int64_t rows, int64_t column, int width) {
    int64_t stride = call->streams[1].column_stride, row = 0;
    const Real *items = (const Real *)call->streams[1].address + column * stride;
    Real *totals = (Real *)call->streams[0].address;
    for (; row + LANES <= rows; row += LANES)
        combine_columns(combine, totals + row, column == 0, items + row, stride, width, LANES);
    if (row < rows)
        combine_columns(combine, totals + row, column == 0, items + row, stride, width, rows - row);
}

INLINE void reduce_across(Combiner *combine, const Call *call, int64_t rows, int64_t columns) {
    int64_t column = 0;
    for (; column + 8 <= columns; column += 8)
        sweep_columns(combine, call, rows, column, 8);
    for (; column < columns; column++)
        sweep_columns(combine, call, rows, column, 1);
}

static int64_t find_value(const void *items, int64_t count, const void *value) {
    const Real *all = items, wanted = *(const Real *)value;
    int64_t place = 0;
    while (place + LANES <= count && !isnan(wanted) && !any(load(all + place) == wanted))
        place += LANES;
    while (all[place] != wanted && !isnan(all[place]))
        place++;
    return place;
}

#define REDUCTIONS(X) X(ADD, sum_of, 0) X(MAXIMUM, maximum_of, -INFINITY) X(MINIMUM, minimum_of, INFINITY)

#define X(name, combine, identity)                                                                                     \
    static void along_##name(const Call *call, int64_t rows, int64_t columns) {                                        \
        reduce_along(combine, identity, call, rows, columns);                                                          \
    }                                                                                                                  \
    static void across_##name(const Call *call, int64_t rows, int64_t columns) {                                       \
        reduce_across(combine, call, rows, columns);                                                                   \
    }
REDUCTIONS(X)
#undef X

static Loop *choose_along(Primitive primitive) {
#define X(name, combine, identity) primitive == PRIMITIVE_##name ? along_##name:
    return REDUCTIONS(X) NULL;
#undef X
}

static Loop *choose_across(Primitive primitive) {
#define X(name, combine, identity) primitive == PRIMITIVE_##name ? across_##name:
    return REDUCTIONS(X) NULL;
#undef X
}
