/* What the channels-last kernels share: a tile of sums in registers, its epilogue, and fetching ahead. */
#pragma once

#include "ops/cpu/vector/halves.h"
#include "ops/cpu/vector/pixel_kernels.h"

/* A tile's sums, and one line of its inputs, fill the 32 or 16 vector registers. */
#if VECTOR_BYTES == 64
#define TILE_VECTORS 4
#else
#define TILE_VECTORS 2
#endif
enum { TILE_HEIGHT = 6, TILE_WIDTH = TILE_VECTORS * LANES };

typedef Vector Tile[TILE_HEIGHT][TILE_VECTORS];

/* Within a function that has `height` and `vectors`. */
#define EACH_SUM(i, j) UNROLLED for (int i = 0; i < height; i++) UNROLLED for (int j = 0; j < vectors; j++)

/* Calls `function(stored, ...)` with the dtype as a constant. The baseline tests it as it goes, in a third of the code.
 */
#if REAL_BITS == 32 && VECTOR_BYTES == 16
#define FOR_STORED(dtype, function, ...) function(dtype, __VA_ARGS__)
#elif REAL_BITS == 32
#define FOR_STORED(dtype, function, ...)                                                                               \
    ((dtype) == DTYPE_FLOAT32   ? function(DTYPE_FLOAT32, __VA_ARGS__)                                                 \
     : (dtype) == DTYPE_FLOAT16 ? function(DTYPE_FLOAT16, __VA_ARGS__)                                                 \
                                : function(DTYPE_BFLOAT16, __VA_ARGS__))
#else
#define FOR_STORED(dtype, function, ...) function(DTYPE_FLOAT64, __VA_ARGS__)
#endif

INLINE int64_t lanes_left(int64_t count) {
    return count < LANES ? count : LANES;
}

/* How far the fetching of some regions has got. They are done one after another. */
typedef struct Fetcher {
    const Region *region, *end;
    int64_t row, byte;
    int64_t lines; /* For each step. */
} Fetcher;

INLINE Fetcher fetcher_of(const Region regions[MOST_REGIONS], int64_t steps) {
    int64_t lines = 0;
    for (int i = 0; i < MOST_REGIONS; i++)
        lines += regions[i].rows * ((regions[i].row_bytes + 63) / 64);
    return (Fetcher){regions, lines ? regions + MOST_REGIONS : regions, 0, 0, divide_up(lines, steps)};
}

INLINE void fetch_step(Fetcher *fetcher) {
    for (int64_t left = fetcher->lines; left > 0 && fetcher->region < fetcher->end;) {
        const Region *region = fetcher->region;
        if (fetcher->row >= region->rows) {
            fetcher->region++;
            fetcher->row = 0;
            continue;
        }
        const char *row = region->start + fetcher->row * region->stride;
        int64_t byte = fetcher->byte, end = smaller(region->row_bytes, byte + 64 * left);
        for (; byte < end; byte += 64, left--)
            __builtin_prefetch(row + byte, 0, 2);
        fetcher->row += byte >= region->row_bytes;
        fetcher->byte = byte >= region->row_bytes ? 0 : byte;
    }
}

/* Row i goes to the channels of results[i] from `channel` on, `count` lanes of each vector. */
INLINE void finish_tile(Dtype stored, Tile sums, const Finish *finish, char *const results[], int64_t channel,
                        int height, int vectors, int64_t count) {
    if (finish->scale) {
        UNROLLED for (int j = 0; j < vectors; j++) {
            int64_t place = channel + j * LANES;
            Vector offset = load((const Real *)finish->offset + place);
            Vector scale = load((const Real *)finish->scale + place), shift = load((const Real *)finish->shift + place);
            UNROLLED for (int i = 0; i < height; i++) sums[i][j] = (sums[i][j] + offset) * scale + shift;
        }
    }
    if (finish->has_residual) {
        EACH_SUM(i, j) {
            const void *residual = (const void *)((uintptr_t)results[i] + finish->residual_distance);
            sums[i][j] += load_stored(stored, residual, channel + j * LANES, count);
        }
    }
    if (finish->clamps) {
        Vector low = splat((Real)finish->low), high = splat((Real)finish->high);
        EACH_SUM(i, j) sums[i][j] = vector_min(high, vector_max(low, sums[i][j]));
    }
    EACH_SUM(i, j) store_stored(stored, results[i], channel + j * LANES, sums[i][j], count);
}
