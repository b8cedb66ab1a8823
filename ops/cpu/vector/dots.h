/* The inner kernels of a matmul with few rows, for which packing b would cost more than it saves.
 *
 * If the columns of b are dense, the depth goes along the vectors, and each vector's lanes are added up at the end.
 * Four columns are done at once, one from each quarter of b. Memory is then read as four long streams, which the
 * processor fetches ahead at 24 GB/s; four neighbours, which are short streams, come at 14. */
#pragma once

#include "ops/cpu/vector/halves.h"
#include "ops/cpu/vector/kernels.h"

#if VECTOR_BYTES == 64
#define DOT_HEIGHT 6
#else
#define DOT_HEIGHT 3
#endif
enum { DOT_WIDTH = 4 };

INLINE void dot_step(Vector sums[][DOT_WIDTH], const Real *a, int64_t a_row_stride, const void *const lines[],
                     int64_t k, int height, int64_t count, Dtype stored) {
    Vector factors[DOT_HEIGHT];
    UNROLLED for (int i = 0; i < height; i++) factors[i] = load_some(a + i * a_row_stride + k, count);
    UNROLLED for (int j = 0; j < DOT_WIDTH; j++) {
        Vector items = load_stored(stored, lines[j], k, count);
        UNROLLED for (int i = 0; i < height; i++) sums[i][j] = multiply_add(sums[i][j], factors[i], items);
    }
}

INLINE void finish_dot(const Gemm *gemm, int64_t row, int64_t column, Real sum) {
    const Stream *addend = &gemm->addend;
    int64_t place = row * addend->row_stride + column * addend->column_stride;
    Real *c = (Real *)gemm->c + row * gemm->c_row_stride + column;
    *c = sum + (addend->address ? ((const Real *)addend->address)[place] : 0);
}

/* Does the columns from `first` on. */
INLINE void dot_strip(const Gemm *shared, int64_t row, int64_t first, int height, Pacer *pacer, Dtype stored) {
    const Gemm gemm = *shared;
    const Real *a = (const Real *)gemm.a + row * gemm.a_row_stride;
    const int64_t quarter = (gemm.columns - first + DOT_WIDTH - 1) / DOT_WIDTH;
    for (int64_t column = first; column < first + quarter; column++) {
        if (!pacer_allows(pacer, height * DOT_WIDTH * gemm.depth))
            return;
        const void *lines[DOT_WIDTH];
        Vector sums[DOT_HEIGHT][DOT_WIDTH];
        UNROLLED for (int j = 0; j < DOT_WIDTH; j++) {
            int64_t line = column + j * quarter < gemm.columns ? column + j * quarter : column;
            lines[j] = stored_at(stored, gemm.b, gemm.b_offsets ? gemm.b_offsets[line] : line * gemm.b_stride);
            UNROLLED for (int i = 0; i < height; i++) sums[i][j] = splat(0);
        }
        int64_t k = 0;
        for (; k + LANES <= gemm.depth; k += LANES)
            dot_step(sums, a, gemm.a_row_stride, lines, k, height, LANES, stored);
        if (k < gemm.depth)
            dot_step(sums, a, gemm.a_row_stride, lines, k, height, gemm.depth - k, stored);
        Real results[DOT_HEIGHT][DOT_WIDTH];
        UNROLLED for (int i = 0; i < height; i++) fold_four(sum_of, sums[i], results[i]);
        for (int i = 0; i < height; i++) {
            UNROLLED for (int j = 0; j < DOT_WIDTH; j++) {
                if (column + j * quarter < gemm.columns)
                    finish_dot(&gemm, row + i, column + j * quarter, results[i][j]);
            }
        }
    }
}

/* One row that is whole vectors long, against a b that is in the cache: a small dense layer on one sample. Gives the
 * number of columns that it did. */
static int64_t dot_near_row(const Gemm *shared) {
    typedef Real Four __attribute__((vector_size(DOT_WIDTH * sizeof(Real)), aligned(sizeof(Real)), may_alias));
    const Gemm gemm = *shared;
    const Real *b = gemm.b, *addend = (const Real *)gemm.addend.address;
    int64_t column = 0;
    for (; column + DOT_WIDTH <= gemm.columns; column += DOT_WIDTH, b += DOT_WIDTH * gemm.b_stride) {
        const void *lines[] = {b, b + gemm.b_stride, b + 2 * gemm.b_stride, b + 3 * gemm.b_stride};
        Vector sums[1][DOT_WIDTH] = {0};
        for (int64_t k = 0; k < gemm.depth; k += LANES)
            dot_step(sums, gemm.a, 0, lines, k, 1, LANES, REAL_DTYPE);
        Real results[DOT_WIDTH];
        fold_four(sum_of, sums[0], results);
        *(Four *)((Real *)gemm.c + column) = *(Four *)results + (addend ? *(const Four *)(addend + column) : (Four){0});
    }
    return column;
}

INLINE bool is_near_row(const Gemm *gemm) {
    bool has_plain_addend = !gemm->addend.address || gemm->addend.column_stride == 1;
    bool is_plain = gemm->rows == 1 && gemm->depth % LANES == 0 && !gemm->b_offsets && has_plain_addend;
    return is_plain && !gemm->b_is_far;
}

INLINE void multiply_stored_by_dots(const Gemm *gemm, Dtype stored) {
    Pacer pacer = pacer_of(gemm->cpu);
    int64_t row = 0;
    for (; gemm->rows - row >= DOT_HEIGHT && gemm->rows - row != DOT_HEIGHT * 4 / 3; row += DOT_HEIGHT)
        dot_strip(gemm, row, 0, DOT_HEIGHT, &pacer, stored);
#if DOT_HEIGHT > 4
    for (; gemm->rows - row >= 4; row += 4)
        dot_strip(gemm, row, 0, 4, &pacer, stored);
#endif
    for (; gemm->rows - row >= 2; row += 2)
        dot_strip(gemm, row, 0, 2, &pacer, stored);
    if (row < gemm->rows)
        dot_strip(gemm, row, stored == REAL_DTYPE && is_near_row(gemm) ? dot_near_row(gemm) : 0, 1, &pacer, stored);
}

static void multiply_by_dots(const Gemm *gemm) {
    multiply_stored_by_dots(gemm, REAL_DTYPE);
}

/* If the rows of b are dense instead, a row of c is their weighted sum. It stays in the L1 cache while they stream by,
 * a few at a time. */
enum { SUMMED_ROWS = 8 };

INLINE void add_weighted(Real *c, const Vector factors[], const void *b, int64_t b_stride, int64_t count, int height,
                         Dtype stored) {
    Vector sum = splat(0);
    UNROLLED for (int k = 0; k < height; k++) sum += factors[k] * load_stored(stored, b, k * b_stride, count);
    store_some(c, load_some(c, count) + sum, count);
}

INLINE void add_weighted_rows(const Gemm *gemm, int64_t first, int height, Dtype stored) {
    const void *b = stored_at(stored, gemm->b, first * gemm->b_stride);
    for (int64_t row = 0; row < gemm->rows; row++) {
        const Real *a = (const Real *)gemm->a + row * gemm->a_row_stride + first;
        Real *c = (Real *)gemm->c + row * gemm->c_row_stride;
        Vector factors[SUMMED_ROWS];
        UNROLLED for (int k = 0; k < height; k++) factors[k] = splat(a[k]);
        int64_t column = 0;
        for (; column + LANES <= gemm->columns; column += LANES) {
            const void *items = stored_at(stored, b, column);
            UNROLLED for (int k = 0; k < height; k++)
                __builtin_prefetch(stored_at(stored, items, (SUMMED_ROWS + k) * gemm->b_stride), 0, 2);
            add_weighted(c + column, factors, items, gemm->b_stride, LANES, height, stored);
        }
        if (column < gemm->columns)
            add_weighted(c + column, factors, stored_at(stored, b, column), gemm->b_stride, gemm->columns - column,
                         height, stored);
    }
}

INLINE void add_stored_rows(const Gemm *shared, Dtype stored) {
    const Gemm gemm = *shared;
    int64_t k = 0;
    for (; k + SUMMED_ROWS <= gemm.depth; k += SUMMED_ROWS)
        add_weighted_rows(&gemm, k, SUMMED_ROWS, stored);
    for (; k < gemm.depth; k++)
        add_weighted_rows(&gemm, k, 1, stored);
}
