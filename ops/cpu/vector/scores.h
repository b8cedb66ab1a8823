/* What attention does to a tile of scores between its matmuls: masks, softmax and dropout, and their gradient. */
#pragma once

#include "ops/cpu/vector/functions.h"
#include "ops/cpu/vector/kernels.h"

typedef struct RowStatistics {
    Real peak, total;
} RowStatistics;

/* One row of a ScoreTile, in a form that stays in registers. */
typedef struct ScoreRow {
    Real *values;
    const Real *bias;
    const uint8_t *mask;
    const uint32_t *draws;
    int64_t first, end; /* The columns in the band. */
    Real scale, fill;
    Integer mask_flip;  /* All ones if true in the mask shows a key. */
    Integer least_kept; /* Of the top 24 bits of a draw, which are a uniform float32 number. */
} ScoreRow;

INLINE int64_t clamped(int64_t place, int64_t limit) {
    return place < 0 ? 0 : place < limit ? place : limit;
}

INLINE ScoreRow score_row(const ScoreTile *tile, int64_t row) {
    const Attention *attention = tile->attention;
    return (ScoreRow){
        .values = (Real *)tile->values + row * tile->stride,
        .bias = tile->bias.address ? (const Real *)tile->bias.address + row * tile->bias.row_stride : NULL,
        .mask = tile->mask.address ? (const uint8_t *)tile->mask.address + row * tile->mask.row_stride : NULL,
        .draws = tile->draws ? tile->draws + row * tile->stride : NULL,
        .first = clamped(tile->diagonal + row - attention->lookback, tile->columns),
        .end = clamped(tile->diagonal + row + attention->lookahead + 1, tile->columns),
        .scale = (Real)attention->scale,
        .fill = (Real)attention->fill,
        .mask_flip = attention->mask_hides ? 0 : -1,
        .least_kept = tile->draws ? (Integer)ceil(attention->dropout.rate * 0x1p24) : 0,
    };
}

/* The scores of `count` columns. `is_fixed` tells those that do not depend on their product. */
INLINE Vector scores_at(const ScoreRow *row, int64_t column, int64_t count, Mask *is_fixed) {
    Vector scores = load(row->values + column) * row->scale;
    *is_fixed = (Mask){0};
    if (row->bias)
        scores += load_some(row->bias + column, count);
    if (row->mask) {
        *is_fixed = load_bools(row->mask + column, count) ^ row->mask_flip;
        scores = choose(*is_fixed, splat(row->fill), scores);
    }
    if (column < row->first || column + LANES > row->end) {
        Mask is_outside = first_lanes(row->first - column) | ~first_lanes(row->end - column);
        *is_fixed |= is_outside;
        scores = choose(is_outside, splat(-INFINITY), scores);
    }
    return scores;
}

INLINE Vector scores_within(const ScoreRow *row, int64_t column, int64_t columns, Mask *is_fixed) {
    return column + LANES <= columns ? scores_at(row, column, LANES, is_fixed)
                                     : scores_at(row, column, columns - column, is_fixed);
}

INLINE Vector after_dropout(const ScoreRow *row, int64_t column, Vector values) {
    if (!row->draws)
        return values;
    VECTOR_OF(uint32_t) words;
    memcpy(&words, row->draws + column, sizeof words);
    return choose(__builtin_convertvector(words >> 8, Mask) >= row->least_kept, values, splat(0));
}

INLINE Real fold_lanes(Combiner *combine, Vector a) {
    a = fold_parts(combine, a);
    UNROLLED for (int lanes = PART_LANES; lanes > 1; lanes /= 2) a =
        combine(SHUFFLE(NEAR_EVEN, a, a), SHUFFLE(NEAR_ODD, a, a));
    return a[0];
}

/* What to take from a row's scores before exp. With every key hidden, that gives weights of 0 and not NaN. */
INLINE Real shift_for(Real peak) {
    return peak == -INFINITY ? 0 : peak;
}

INLINE Real inverse_total(const Attention *attention, Real total) {
    return total == 0 && attention->zeroes_empty_rows ? 0 : 1 / total;
}

INLINE void scale_line(Real *items, int64_t count, Real factor) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        store(items + i, load(items + i) * factor);
    if (i < count)
        store_part(items + i, load_part(items + i, count - i) * factor, count - i);
}

static void weigh_scores(const ScoreTile *shared, void *sums, int64_t width) {
    const ScoreTile tile = *shared;
    for (int64_t i = 0; i < tile.rows; i++) {
        const ScoreRow row = score_row(&tile, i);
        RowStatistics *statistics = (RowStatistics *)tile.statistics + i;
        Vector peaks = splat(statistics->peak), totals = splat(0);
        for (int64_t column = 0; column < tile.columns; column += LANES) {
            Mask is_fixed;
            Vector scores = scores_within(&row, column, tile.columns, &is_fixed);
            peaks = vector_max(scores, peaks);
            store(row.values + column, scores);
        }
        Real peak = fold_lanes(vector_max, peaks), shift = shift_for(peak);
        for (int64_t column = 0; column < tile.columns; column += LANES) {
            Vector weights = vector_exp(load(row.values + column) - shift);
            totals += weights;
            store(row.values + column, after_dropout(&row, column, weights));
        }
        if (peak != statistics->peak && statistics->total != 0) {
            Real decay = vector_exp(splat(statistics->peak - shift))[0];
            statistics->total *= decay;
            scale_line((Real *)sums + i * width, width, decay);
        }
        statistics->peak = peak;
        statistics->total += fold_lanes(sum_of, totals);
    }
}

static void normalize_sums(const ScoreTile *tile, void *sums, int64_t width) {
    const RowStatistics *statistics = tile->statistics;
    Real kept_scale = (Real)tile->attention->dropout.scale;
    for (int64_t i = 0; i < tile->rows; i++)
        scale_line((Real *)sums + i * width, width, inverse_total(tile->attention, statistics[i].total) * kept_scale);
}

static void differentiate_scores(const ScoreTile *shared, void *gradients, const void *deltas) {
    const ScoreTile tile = *shared;
    const Real kept_scale = (Real)tile.attention->dropout.scale;
    for (int64_t i = 0; i < tile.rows; i++) {
        const ScoreRow row = score_row(&tile, i);
        const RowStatistics statistics = ((const RowStatistics *)tile.statistics)[i];
        const Real shift = shift_for(statistics.peak), inverse = inverse_total(tile.attention, statistics.total);
        const Real delta = ((const Real *)deltas)[i];
        Real *slopes = (Real *)gradients + i * tile.stride;
        for (int64_t column = 0; column < tile.columns; column += LANES) {
            Mask is_fixed;
            Vector probabilities = vector_exp(scores_within(&row, column, tile.columns, &is_fixed) - shift) * inverse;
            Vector weights = after_dropout(&row, column, probabilities * kept_scale);
            Vector of_scores = weights * load(slopes + column) - probabilities * delta;
            store(row.values + column, weights);
            store(slopes + column, choose(is_fixed, splat(0), of_scores * row.scale));
        }
    }
}
