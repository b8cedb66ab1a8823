/* The inner kernels of matmuls and convolutions: each keeps a tile of the result in registers.
 *
 * A multiply-add is quicker than the two loads that would feed it, so each load must serve several. Take vectors of
 * 2 lanes, and a tile of 2 rows by 2 vectors. The columns of b are cut into *panels* as wide as a tile, and *packing*
 * lays each panel out by itself, so that it is read in order:
 *
 *         a            b, 2 by 8                 packed
 *       p  q       0  1  2  3 |  4  5  6  7      0 1 2 3  8 9 10 11 | 4 5 6 7  12 13 14 15
 *       r  s       8  9 10 11 | 12 13 14 15
 *
 * For each k, the tile loads one line of its panel, and one element of a for each of its rows:
 *
 *     k = 0:   sums[0] += (p p) * (0 1), (p p) * (2 3)        sums[1] += (r r) * (0 1), (r r) * (2 3)
 *     k = 1:   sums[0] += (q q) * (8 9), (q q) * (10 11)      sums[1] += (s s) * (8 9), (s s) * (10 11)
 *
 * With AVX-512 a tile is 6 rows by 4 vectors: 24 multiply-adds for 10 loads, and c is written once, at the end.
 * A *strip* is the tiles of the same rows. Its part of a stays in the L1 cache while the panels pass by from L2. */
#pragma once

#include "ops/cpu/vector/dots.h"

/* A tile's sums, and one line of its inputs, fill the 32 or 16 vector registers. */
#if VECTOR_BYTES == 64
#define PANEL_VECTORS 4
#else
#define PANEL_VECTORS 2
#endif
enum { STRIP_HEIGHT = 6, PANEL_WIDTH = PANEL_VECTORS * LANES };

/* How a tile finds its operands. With ACCESS_PACKED, the rows of a are dense, and so is the panel of b. */
typedef enum Access { ACCESS_ANY, ACCESS_STRIDED, ACCESS_PACKED } Access;

typedef Vector Sums[STRIP_HEIGHT][PANEL_VECTORS];

INLINE void add_outer_product(Sums sums, const Real *const a[], int64_t place, const Real *items, int height,
                              int vectors) {
    Vector line[PANEL_VECTORS];
    UNROLLED for (int j = 0; j < vectors; j++) line[j] = load(items + j * LANES);
    UNROLLED for (int i = 0; i < height; i++) {
        Vector factor = splat(a[i][place]);
        UNROLLED for (int j = 0; j < vectors; j++) sums[i][j] = multiply_add(sums[i][j], factor, line[j]);
    }
}

/* Packed operands are read about as fast as the L2 cache can give them, so all is fetched ahead. */
INLINE void sum_packed(Sums sums, const Gemm *gemm, const Real *const a[], const Real *b, int vectors) {
    const int64_t next_strip = STRIP_HEIGHT * gemm->a_row_stride, depth = gemm->depth;
    int64_t k = 0;
    while (k + LINE_ITEMS <= depth) {
        UNROLLED for (int i = 0; i < STRIP_HEIGHT; i++) {
            __builtin_prefetch(a[i] + k + next_strip, 0, 2);
            if (VECTOR_BYTES == 64)
                __builtin_prefetch(a[i] + k + LINE_ITEMS);
        }
        _Pragma("GCC unroll 4") for (int turn = 0; turn < LINE_ITEMS; turn++, k++, b += vectors * LANES) {
            UNROLLED for (int j = 0; VECTOR_BYTES == 64 && vectors == PANEL_VECTORS && j < vectors; j++)
                __builtin_prefetch(b + 6 * PANEL_WIDTH + j * LANES);
            add_outer_product(sums, a, k, b, STRIP_HEIGHT, vectors);
        }
    }
    for (; k < depth; k++, b += vectors * LANES)
        add_outer_product(sums, a, k, b, STRIP_HEIGHT, vectors);
}

INLINE void sum_strided(Sums sums, const Gemm *gemm, const Real *const a[], const Real *b, int height, int vectors) {
    const int64_t b_stride = gemm->b_stride, a_depth_stride = gemm->a_depth_stride;
    for (int64_t left = gemm->depth, place = 0; left > 0; left--, b += b_stride, place += a_depth_stride)
        add_outer_product(sums, a, place, b, height, vectors);
}

INLINE void sum_any(Sums sums, const Gemm *gemm, const Real *const a[], const Real *b, int height, int vectors) {
    const int64_t *offsets = gemm->b_offsets, next_strip = height * gemm->a_row_stride, depth = gemm->depth;
    const int64_t b_stride = gemm->b_stride, a_depth_stride = gemm->a_depth_stride;
    for (int64_t k = 0, offset = 0, place = 0; k < depth;) {
        UNROLLED for (int i = 0; i < height; i++) __builtin_prefetch(a[i] + place + next_strip, 0, 2);
        for (int64_t end = k + LINE_ITEMS < depth ? k + LINE_ITEMS : depth; k < end;
             k++, offset += b_stride, place += a_depth_stride)
            add_outer_product(sums, a, place, b + (offsets ? offsets[k] : offset), height, vectors);
    }
}

INLINE void finish_vector(const Gemm *gemm, int64_t row, int64_t column, Vector sum, int64_t count) {
    if (gemm->addend.address) {
        const Real *addend = (const Real *)gemm->addend.address + row * gemm->addend.row_stride;
        sum += gemm->addend.column_stride ? load_some(addend + column, count) : splat(*addend);
    }
    store_some((Real *)gemm->c + row * gemm->c_row_stride + column, sum, count);
}

INLINE void finish_any(Sums sums, const Gemm *shared, int64_t row, int64_t column, int height, int vectors) {
    const Gemm gemm = *shared; /* A copy, which the stores cannot be thought to change. */
    int64_t last = gemm.columns - column - (vectors - 1) * LANES;
    UNROLLED for (int i = 0; i < height; i++) {
        int64_t own = row + i;
        UNROLLED for (int j = 0; j < vectors - 1; j++) finish_vector(&gemm, own, column + j * LANES, sums[i][j], LANES);
        if (last >= LANES)
            finish_vector(&gemm, own, column + (vectors - 1) * LANES, sums[i][vectors - 1], LANES);
        else
            finish_vector(&gemm, own, column + (vectors - 1) * LANES, sums[i][vectors - 1], last);
    }
}

/* For whole vectors, rows in order, and an addend that is dense if there is one. */
INLINE void finish_plain(Sums sums, const Gemm *gemm, int64_t row, int64_t column, int height, int vectors) {
    const int64_t c_stride = gemm->c_row_stride, addend_stride = gemm->addend.row_stride;
    Real *c = (Real *)gemm->c + row * c_stride + column;
    if (gemm->addend.address) {
        const Real *addend = (const Real *)gemm->addend.address + row * addend_stride + column;
        UNROLLED for (int i = 0; i < height; i++, addend += addend_stride) {
            UNROLLED for (int j = 0; j < vectors; j++) sums[i][j] += load(addend + j * LANES);
        }
    }
    UNROLLED for (int i = 0; i < height; i++, c += c_stride) {
        UNROLLED for (int j = 0; j < vectors; j++) store(c + j * LANES, sums[i][j]);
    }
}

INLINE void fetch_addend(const Gemm *gemm, int64_t row, int64_t column, int height, int vectors) {
    const Real *addend = (const Real *)gemm->addend.address + row * gemm->addend.row_stride + column;
    UNROLLED for (int i = 0; i < height; i++, addend += gemm->addend.row_stride) {
        UNROLLED for (int j = 0; j < vectors * LANES; j += LINE_ITEMS) __builtin_prefetch(addend + j);
    }
}

INLINE void multiply_tile(const Gemm *gemm, int64_t row, int64_t column, const Real *b, int height, int vectors,
                          Access access) {
    Sums sums;
    const Real *a[STRIP_HEIGHT];
    UNROLLED for (int i = 0; i < height; i++) {
        a[i] = (const Real *)gemm->a + (row + i) * gemm->a_row_stride;
        const Real *c = (Real *)gemm->c + (row + i) * gemm->c_row_stride + column;
        UNROLLED for (int j = 0; j < vectors; j++) {
            sums[i][j] = splat(0);
            if (access != ACCESS_STRIDED && j * LANES % LINE_ITEMS == 0)
                __builtin_prefetch(c + j * LANES, 1);
        }
    }
    if (access == ACCESS_PACKED && gemm->addend.address != gemm->c && gemm->addend.row_stride)
        fetch_addend(gemm, row, column, height, vectors);
    if (access == ACCESS_PACKED)
        sum_packed(sums, gemm, a, b, vectors);
    else if (access == ACCESS_STRIDED)
        sum_strided(sums, gemm, a, b, height, vectors);
    else
        sum_any(sums, gemm, a, b, height, vectors);
    if (access == ACCESS_ANY)
        finish_any(sums, gemm, row, column, height, vectors);
    else
        finish_plain(sums, gemm, row, column, height, vectors);
}

#if PANEL_VECTORS == 4
#define TILE_WIDTHS(X, height) X(height, 1) X(height, 2) X(height, 3) X(height, 4)
#else
#define TILE_WIDTHS(X, height) X(height, 1) X(height, 2)
#endif
#define TILES(X) TILE_WIDTHS(X, 1) TILE_WIDTHS(X, 2) TILE_WIDTHS(X, 4) TILE_WIDTHS(X, 6)

#define X(height, vectors)                                                                                             \
    __attribute__((noinline)) static void tile_##height##_##vectors(const Gemm *gemm, int64_t row, int64_t column,     \
                                                                    const Real *b) {                                   \
        multiply_tile(gemm, row, column, b, height, vectors, ACCESS_ANY);                                              \
    }
TILES(X)
#undef X

/* Does the strip's whole panels, and gives the number of columns in them. */
INLINE int64_t multiply_panels(const Gemm *gemm, int64_t row, int height, int vectors, Access access) {
    const Real *b = gemm->b;
    int64_t column = 0;
    for (; column + vectors * LANES <= gemm->columns; column += vectors * LANES, b += gemm->b_panel_stride)
        multiply_tile(gemm, row, column, b, height, vectors, access);
    return column;
}

__attribute__((noinline)) static int64_t multiply_plain_strip(const Gemm *gemm, int64_t row, int64_t height) {
    bool is_packed = gemm->a_depth_stride == 1 && height == STRIP_HEIGHT;
    if (is_packed && gemm->b_stride == PANEL_WIDTH)
        return multiply_panels(gemm, row, STRIP_HEIGHT, PANEL_VECTORS, ACCESS_PACKED);
    if (VECTOR_BYTES == 64 && is_packed && gemm->b_stride == PANEL_WIDTH / 2 && gemm->columns == PANEL_WIDTH / 2)
        return multiply_panels(gemm, row, STRIP_HEIGHT, PANEL_VECTORS / 2, ACCESS_PACKED);
    bool is_near = gemm->depth * (gemm->rows + gemm->columns) * sizeof(Real) <= 128 << 10;
    return !is_near      ? 0
           : height == 6 ? multiply_panels(gemm, row, 6, PANEL_VECTORS, ACCESS_STRIDED)
           : height == 4 ? multiply_panels(gemm, row, 4, PANEL_VECTORS, ACCESS_STRIDED)
                         : 0;
}

/* The rows of b that follow a GEMM's own are fetched in order, a few cache lines before each tile. */
typedef struct Fetching {
    int64_t row, column, lines;
} Fetching;

INLINE void fetch_later_rows(const Gemm *gemm, Fetching *next) {
    for (int64_t left = next->lines; left > 0 && next->row < 2 * gemm->depth; left--) {
        __builtin_prefetch((const Real *)gemm->b + next->row * gemm->b_stride + next->column, 0, 2);
        if ((next->column += LINE_ITEMS) >= gemm->columns)
            *next = (Fetching){next->row + 1, 0, next->lines};
    }
}

static void multiply(const Gemm *gemm) {
    bool is_plain = !gemm->b_offsets && !gemm->b_is_far && (!gemm->addend.address || gemm->addend.column_stride == 1);
    Fetching next = {gemm->depth, 0, 0};
    if (gemm->b_is_far)
        next.lines = gemm->depth * (PANEL_WIDTH * sizeof(Real)) / 64 / ((gemm->rows - 1) / STRIP_HEIGHT + 1) + 1;
    Pacer pacer = pacer_of(gemm->cpu);
    for (int64_t row = 0, height; row < gemm->rows; row += height) {
        int64_t left = gemm->rows - row;
        height = left >= 6 && left != 8 ? 6 : left >= 4 ? 4 : left >= 2 ? 2 : 1;
        int64_t column = is_plain ? multiply_plain_strip(gemm, row, height) : 0;
        if (!pacer_allows(&pacer, height * column * gemm->depth))
            return;
        const Real *b = (const Real *)gemm->b + column / PANEL_WIDTH * gemm->b_panel_stride;
        for (; column < gemm->columns; column += PANEL_WIDTH, b += gemm->b_panel_stride) {
            int64_t width = gemm->columns - column;
            if (!pacer_allows(&pacer, height * PANEL_WIDTH * gemm->depth))
                return;
            fetch_later_rows(gemm, &next);
            switch (height * 8 + (width < PANEL_WIDTH ? (width + LANES - 1) / LANES : PANEL_VECTORS)) {
#define X(height, vectors)                                                                                             \
    case height * 8 + vectors: tile_##height##_##vectors(gemm, row, column, b); break;
                TILES(X)
#undef X
            default: __builtin_unreachable();
            }
        }
    }
}

INLINE void pack_stored(const Gemm *gemm, const void *rows, int64_t stride, Dtype stored) {
    enum { ROWS_AHEAD = 6 };
    const int64_t columns = gemm->columns, panel_stride = gemm->b_panel_stride;
    for (int64_t k = 0; k < gemm->depth; k++) {
        int64_t from = k * stride;
        Real *to = (Real *)gemm->b + k * gemm->b_stride;
        int64_t left = columns;
        for (; left >= PANEL_WIDTH; left -= PANEL_WIDTH, from += PANEL_WIDTH, to += panel_stride) {
            UNROLLED for (int i = 0; i < PANEL_WIDTH; i += LINE_ITEMS)
                __builtin_prefetch(stored_at(stored, rows, from + ROWS_AHEAD * stride + i), 0, 2);
            UNROLLED for (int i = 0; i < PANEL_WIDTH; i += LANES)
                store(to + i, load_stored(stored, rows, from + i, LANES));
        }
        for (; left > 0; left -= LANES, from += LANES, to += LANES) {
            __builtin_prefetch(stored_at(stored, rows, from + 2 * ROWS_AHEAD * stride), 0, 2);
            store(to, load_stored(stored, rows, from, left < LANES ? left : LANES));
        }
    }
}

static void pack(const Gemm *gemm, const void *rows, int64_t stride) {
    pack_stored(gemm, rows, stride, REAL_DTYPE);
}

/* Each round takes one bit of an element's vector number into its lane number, and one the other way. */
INLINE void transpose_square(Real *to, int64_t to_stride, const void *from, int64_t from_stride, int64_t rows,
                             int64_t columns, Dtype stored) {
    Vector lines[LANES];
    UNROLLED for (int i = 0; i < LANES; i++) lines[i] =
        i < columns ? load_stored(stored, from, i * from_stride, rows) : splat(0);
    UNROLLED for (int bit = 0; bit < __builtin_ctz(LANES); bit++) {
        Vector next[LANES];
        UNROLLED for (int i = 0; i < LANES / 2; i++) {
            Vector a = lines[2 * i], b = lines[2 * i + 1];
            next[i] = 1 << bit < PART_LANES ? SHUFFLE(NEAR_EVEN, a, b) : SHUFFLE(FAR_EVEN, a, b);
            next[i + LANES / 2] = 1 << bit < PART_LANES ? SHUFFLE(NEAR_ODD, a, b) : SHUFFLE(FAR_ODD, a, b);
        }
        UNROLLED for (int i = 0; i < LANES; i++) lines[i] = next[i];
    }
    UNROLLED for (int i = 0; i < LANES; i++) if (i < rows) store_some(to + i * to_stride, lines[i], columns);
}

INLINE void transpose_stored(void *to, int64_t to_stride, const void *from, int64_t from_stride, int64_t rows,
                             int64_t columns, Dtype stored) {
    enum { BAND = 256 }; /* Of rows, whose cache lines stay near while they are filled. */
    bool is_large = (from_stride * columns + to_stride * rows) * sizeof(Real) > 128 << 10;
    for (int64_t band = 0; band < rows; band += BAND) {
        for (int64_t column = 0; column < columns; column += LANES) {
            for (int64_t row = band; row < rows && row < band + BAND; row += LANES) {
                Real *target = (Real *)to + row * to_stride + column;
                const void *source = stored_at(stored, from, column * from_stride + row);
                int64_t height = rows - row, width = columns - column;
                /* Each line is too short, or too far from the last, for the processor to see what comes next. */
                for (int i = 0; i < LANES && is_large; i++) {
                    __builtin_prefetch(stored_at(stored, source, (LANES + i) * from_stride), 0, 2);
                    __builtin_prefetch(target + i * to_stride + LINE_ITEMS, 1, 2);
                }
                if (height >= LANES && width >= LANES)
                    transpose_square(target, to_stride, source, from_stride, LANES, LANES, stored);
                else
                    transpose_square(target, to_stride, source, from_stride, height < LANES ? height : LANES,
                                     width < LANES ? width : LANES, stored);
            }
        }
    }
}

static void transpose(void *to, int64_t to_stride, const void *from, int64_t from_stride, int64_t rows,
                      int64_t columns) {
    transpose_stored(to, to_stride, from, from_stride, rows, columns, REAL_DTYPE);
}
