/* The GEMM of a channels-last convolution. It keeps a tile in registers as gemm.h does, but finds its rows by tables,
 * and ends with the epilogue. */
#pragma once

#include "ops/cpu/vector/pixel_finish.h"

/* One tile's share of a GEMM. */
typedef struct TileTask {
    const PixelGemm *gemm;
    int64_t row, column;
    const Real *panel;
    const char *ahead; /* What to fetch from afar, `ahead_step` bytes of it at each step. */
    int64_t ahead_step;
} TileTask;

/* Tiles of three heights waste no work on 49 rows, which float32 on wide vectors is worth the code for. */
#if REAL_BITS == 32 && VECTOR_BYTES > 16
#define SHORTEST_TILE 4
#else
#define SHORTEST_TILE 6
#endif
enum { ROWS_AHEAD = 6 };

INLINE void finish_rows(Dtype stored, Tile sums, const Finish *shared, char *const results[], int64_t channel,
                        int height, int64_t width) {
    const Finish finish = *shared;
    for (int64_t j = 0; j * LANES < width; j++) {
        int64_t count = lanes_left(width - j * LANES);
        Tile column;
        UNROLLED for (int i = 0; i < TILE_HEIGHT; i++) column[i][0] = sums[i < height ? i : 0][j];
        if (count == LANES)
            finish_tile(stored, column, &finish, results, channel + j * LANES, TILE_HEIGHT, 1, LANES);
        else
            finish_tile(stored, column, &finish, results, channel + j * LANES, TILE_HEIGHT, 1, count);
    }
}

/* For 16-bit results and partial vectors, which would make every tile's code several times as long. */
__attribute__((noinline)) static void finish_from_memory(Tile sums, const Finish *finish, char *const results[],
                                                         int64_t channel, int height, int64_t width) {
    char *rows[TILE_HEIGHT];
    for (int i = 0; i < TILE_HEIGHT; i++)
        rows[i] = results[i < height ? i : 0];
    FOR_STORED(finish->dtype, finish_rows, sums, finish, rows, channel, height, width);
}

/* A tile that is taller than what is left does the last row again. */
INLINE int64_t row_of(const TileTask *task, int height, int i) {
    return height > SHORTEST_TILE ? task->row + i : smaller(task->row + i, task->gemm->rows - 1);
}

INLINE void sum_tile(Tile sums, const TileTask *task, int height, int vectors) {
    const PixelGemm *gemm = task->gemm;
    const int64_t a_stride = gemm->a_stride, ahead_step = task->ahead_step, end = gemm->depth * a_stride;
    const Real *b = task->panel + gemm->b_first * vectors * LANES;
    const char *ahead = task->ahead;
    EACH_SUM(i, j) sums[i][j] = splat(0);
    for (int64_t tap = 0; tap < gemm->taps; tap++) {
        const Real *a[TILE_HEIGHT];
        UNROLLED for (int i = 0; i < height; i++) a[i] =
            (const Real *)gemm->a[row_of(task, height, i) * gemm->table_stride + tap] + gemm->a_offset + end;
        for (int64_t place = -end; place < 0; place += a_stride, b += vectors * LANES, ahead += ahead_step) {
            Vector line[TILE_VECTORS];
            UNROLLED for (int j = 0; j < vectors; j++) {
                line[j] = load(b + j * LANES);
                if (VECTOR_BYTES == 64 && vectors > 1)
                    __builtin_prefetch(b + (ROWS_AHEAD * vectors + j) * LANES);
            }
            if (vectors > 1)
                __builtin_prefetch(ahead, 0, 2);
            UNROLLED for (int i = 0; i < height; i++) {
                Vector factor = splat(a[i][place]);
                UNROLLED for (int j = 0; j < vectors; j++) sums[i][j] = multiply_add(sums[i][j], factor, line[j]);
            }
        }
    }
}

/* What the tile will write, and add, arrives while it sums. */
INLINE void fetch_results(const TileTask *task, int height, int vectors) {
    const PixelGemm *gemm = task->gemm;
    const bool is_narrow = gemm->finish->dtype != REAL_DTYPE;
    const int64_t offset =
        (gemm->first_channel + task->column) * (int64_t)(is_narrow ? sizeof(uint16_t) : sizeof(Real));
    const int64_t step = is_narrow ? VECTOR_BYTES / 2 : VECTOR_BYTES;
    for (int pass = 0; pass <= gemm->finish->has_residual; pass++) {
        uintptr_t distance = offset + (pass ? gemm->finish->residual_distance : 0);
        for (int i = 0; i < height; i++) {
            const char *first = (const char *)((uintptr_t)gemm->results[row_of(task, height, i)] + distance);
            UNROLLED for (int j = 0; j < vectors; j += 64 / VECTOR_BYTES) __builtin_prefetch(first + j * step);
        }
    }
}

INLINE void multiply_tile(const TileTask *task, int height, int vectors) {
    const PixelGemm *gemm = task->gemm;
    if (gemm->finish)
        fetch_results(task, height, vectors);
    Tile sums;
    sum_tile(sums, task, height, vectors);

    if (gemm->adds_sums || !gemm->finish) {
        Real *kept[TILE_HEIGHT];
        UNROLLED for (int i = 0; i < height; i++) kept[i] =
            (Real *)gemm->sums + row_of(task, height, i) * gemm->sums_stride + task->column;
        if (gemm->adds_sums)
            EACH_SUM(i, j) sums[i][j] += load(kept[i] + j * LANES);
        if (!gemm->finish) {
            EACH_SUM(i, j) store(kept[i] + j * LANES, sums[i][j]);
            return;
        }
    }

    char *results[TILE_HEIGHT];
    UNROLLED for (int i = 0; i < height; i++) results[i] = gemm->results[row_of(task, height, i)];
    int64_t channel = gemm->first_channel + task->column;
    int64_t width = smaller(vectors * LANES, gemm->columns - task->column);
#ifndef REALS_ARE_PAIRS
    if (gemm->finish->dtype == REAL_DTYPE && width == vectors * LANES) {
        finish_tile(REAL_DTYPE, sums, gemm->finish, results, channel, height, vectors, LANES);
        return;
    }
#endif
    Tile spilled;
    EACH_SUM(i, j) spilled[i][j] = sums[i][j];
    finish_from_memory(spilled, gemm->finish, results, channel, height, width);
}

#if TILE_VECTORS == 4
#define TILE_WIDTHS(X, height) X(height, 1) X(height, 2) X(height, 3) X(height, 4)
#else
#define TILE_WIDTHS(X, height) X(height, 1) X(height, 2)
#endif
#if SHORTEST_TILE == 4
#define TILES(X) TILE_WIDTHS(X, 4) TILE_WIDTHS(X, 5) TILE_WIDTHS(X, 6)
#else
#define TILES(X) TILE_WIDTHS(X, 6)
#endif

#define X(height, vectors)                                                                                             \
    __attribute__((noinline)) static void tile_##height##_##vectors(const TileTask *task) {                            \
        multiply_tile(task, height, vectors);                                                                          \
    }
TILES(X)
#undef X

/* The last strips share out what six does not divide: 49 rows are four strips of 6 and five of 5. */
static void multiply(const PixelGemm *gemm) {
    int64_t strips = divide_up(gemm->rows, TILE_HEIGHT);
    TileTask task = {.gemm = gemm, .ahead = gemm->b};
    if (gemm->b_is_far) {
        int64_t row_bytes = round_up(gemm->columns, LANES) * (int64_t)sizeof(Real);
        task.ahead += (gemm->b_first + gemm->taps * gemm->depth) * row_bytes;
        task.ahead_step = smaller(64, divide_up(row_bytes, strips));
    }
    Fetcher fetcher = fetcher_of(gemm->ahead, strips * divide_up(gemm->columns, TILE_WIDTH));
    for (int64_t height; task.row < gemm->rows; task.row += height, strips--) {
        int64_t left = gemm->rows - task.row;
        height = larger(SHORTEST_TILE, 4 + (left > 4 * strips) + (left > 5 * strips));
        task.panel = gemm->b;
        for (task.column = 0; task.column < gemm->columns; task.column += TILE_WIDTH) {
            int64_t width = gemm->columns - task.column;
            fetch_step(&fetcher);
            switch (height * 8 + (width < TILE_WIDTH ? (width + LANES - 1) / LANES : TILE_VECTORS)) {
#define X(height, vectors)                                                                                             \
    case height * 8 + vectors: tile_##height##_##vectors(&task); break;
                TILES(X)
#undef X
            default: __builtin_unreachable();
            }
            task.panel += gemm->b_panel_stride;
        }
        task.ahead += gemm->taps * gemm->depth * task.ahead_step;
    }
}
