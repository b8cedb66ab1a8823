/* The inner kernels of matrix products and convolutions: each keeps a tile of the result in registers. */
#pragma once

#include "ops/cpu/vector/kernels.h"
#include "ops/cpu/vector/vector.h"

/* A tile's sums, and one line of its inputs, fill the 32 or 16 vector registers. */
#if VECTOR_BYTES == 64
#define PANEL_VECTORS 4
#define DOT_HEIGHT 6
#else
#define PANEL_VECTORS 2
#define DOT_HEIGHT 3
#endif
enum { STRIP_HEIGHT = 6, PANEL_WIDTH = PANEL_VECTORS * LANES, DOT_WIDTH = 4 };

INLINE void finish_vector(const Product *product, int64_t row, int64_t column, Vector sum, int64_t count) {
    if (product->addend.address) {
        const Real *addend = (const Real *)product->addend.address + row * product->addend.row_stride;
        sum += product->addend.column_stride ? load_some(addend + column, count) : splat(*addend);
    }
    store_some((Real *)product->c + row * product->c_row_stride + column, sum, count);
}

INLINE void multiply_tile(const Product *shared, int64_t row, int64_t column, const Real *b, int height, int vectors) {
    Vector sums[STRIP_HEIGHT][PANEL_VECTORS];
    UNROLLED for (int i = 0; i < height; i++) {
        UNROLLED for (int j = 0; j < vectors; j++) {
            sums[i][j] = splat(0);
            __builtin_prefetch((Real *)shared->c + (row + i) * shared->c_row_stride + column + j * LANES, 1);
        }
    }
    const int64_t *offsets = shared->b_offsets, a_row_stride = shared->a_row_stride, depth = shared->depth;
    const int64_t b_stride = shared->b_stride, a_depth_stride = shared->a_depth_stride;
    const Real *a = (const Real *)shared->a + row * a_row_stride;
    for (int64_t k = 0, offset = 0; k < depth;) {
        /* The next strip of a is fetched while this one is used. */
        UNROLLED for (int i = 0; i < height; i++) __builtin_prefetch(a + (height + i) * a_row_stride, 0, 2);
        for (int64_t end = k + LINE_ITEMS < depth ? k + LINE_ITEMS : depth; k < end;
             k++, offset += b_stride, a += a_depth_stride) {
            const Real *items = b + (offsets ? offsets[k] : offset);
            Vector line[PANEL_VECTORS];
            UNROLLED for (int j = 0; j < vectors; j++) line[j] = load(items + j * LANES);
            UNROLLED for (int i = 0; i < height; i++) {
                Vector factor = splat(a[i * a_row_stride]);
                UNROLLED for (int j = 0; j < vectors; j++) sums[i][j] += factor * line[j];
            }
        }
    }
    const Product product = *shared; /* A copy, which the stores cannot be thought to change. */
    int64_t last = product.columns - column - (vectors - 1) * LANES;
    UNROLLED for (int i = 0; i < height; i++) {
        UNROLLED for (int j = 0; j < vectors - 1; j++)
            finish_vector(&product, row + i, column + j * LANES, sums[i][j], LANES);
        if (last >= LANES)
            finish_vector(&product, row + i, column + (vectors - 1) * LANES, sums[i][vectors - 1], LANES);
        else
            finish_vector(&product, row + i, column + (vectors - 1) * LANES, sums[i][vectors - 1], last);
    }
}

#if PANEL_VECTORS == 4
#define TILE_WIDTHS(X, height) X(height, 1) X(height, 2) X(height, 3) X(height, 4)
#else
#define TILE_WIDTHS(X, height) X(height, 1) X(height, 2)
#endif
#define TILES(X) TILE_WIDTHS(X, 1) TILE_WIDTHS(X, 2) TILE_WIDTHS(X, 4) TILE_WIDTHS(X, 6)

#define X(height, vectors)                                                                                             \
    __attribute__((noinline)) static void tile_##height##_##vectors(const Product *product, int64_t row,               \
                                                                    int64_t column, const Real *b) {                   \
        multiply_tile(product, row, column, b, height, vectors);                                                       \
    }
TILES(X)
#undef X

/* After a block's last panels come the first of the next block's rows. */
static void fetch_later_panel(const Product *product, int64_t column) {
    column += 2 * PANEL_WIDTH;
    const Real *items =
        (const Real *)product->b +
        (column < product->columns ? column : column - product->columns + product->depth * product->b_stride);
    for (int64_t k = 0; k < product->depth; k++, items += product->b_stride)
        UNROLLED for (int i = 0; i < PANEL_WIDTH; i += LINE_ITEMS) __builtin_prefetch(items + i, 0, 2);
}

static void multiply(const Product *product) {
    for (int64_t row = 0, height; row < product->rows; row += height) {
        int64_t left = product->rows - row;
        height = left >= 6 && left != 8 ? 6 : left >= 4 ? 4 : left >= 2 ? 2 : 1;
        const Real *b = product->b;
        for (int64_t column = 0; column < product->columns; column += PANEL_WIDTH, b += product->b_panel_stride) {
            int64_t width = product->columns - column;
            if (product->b_is_far && row == 0)
                fetch_later_panel(product, column);
            switch (height * 8 + (width < PANEL_WIDTH ? (width + LANES - 1) / LANES : PANEL_VECTORS)) {
#define X(height, vectors)                                                                                             \
    case height * 8 + vectors: tile_##height##_##vectors(product, row, column, b); break;
                TILES(X)
#undef X
            default: __builtin_unreachable();
            }
        }
    }
}

INLINE void dot_step(Vector sums[][DOT_WIDTH], const Real *a, int64_t a_row_stride, const Real *const lines[],
                     int64_t k, int height, int64_t count) {
    Vector factors[DOT_HEIGHT];
    UNROLLED for (int i = 0; i < height; i++) factors[i] = load_some(a + i * a_row_stride + k, count);
    UNROLLED for (int j = 0; j < DOT_WIDTH; j++) {
        Vector items = load_some(lines[j] + k, count);
        UNROLLED for (int i = 0; i < height; i++) sums[i][j] += factors[i] * items;
    }
}

INLINE void dot_strip(const Product *shared, int64_t row, int64_t column, int height) {
    const Product product = *shared;
    const Real *a = (const Real *)product.a + row * product.a_row_stride;
    for (; column < product.columns; column += DOT_WIDTH) {
        int64_t width = product.columns - column, k = 0;
        const Real *lines[DOT_WIDTH];
        Vector sums[DOT_HEIGHT][DOT_WIDTH];
        UNROLLED for (int j = 0; j < DOT_WIDTH; j++) {
            int64_t line = j < width ? column + j : column;
            lines[j] =
                (const Real *)product.b + (product.b_offsets ? product.b_offsets[line] : line * product.b_stride);
            UNROLLED for (int i = 0; i < height; i++) sums[i][j] = splat(0);
        }
        for (; k + LANES <= product.depth; k += LANES)
            dot_step(sums, a, product.a_row_stride, lines, k, height, LANES);
        if (k < product.depth)
            dot_step(sums, a, product.a_row_stride, lines, k, height, product.depth - k);
        Real results[DOT_HEIGHT][DOT_WIDTH];
        UNROLLED for (int i = 0; i < height; i++) fold_four(sum_of, sums[i], results[i]);
        for (int i = 0; i < height; i++) {
            const Stream *addend = &product.addend;
            int64_t place = (row + i) * addend->row_stride + column * addend->column_stride;
            Real *c = (Real *)product.c + (row + i) * product.c_row_stride + column;
            UNROLLED for (int j = 0; j < DOT_WIDTH; j++) if (j < width) c[j] =
                results[i][j] +
                (addend->address ? ((const Real *)addend->address)[place + j * addend->column_stride] : 0);
        }
    }
}

/* One row that is whole vectors long, as a dense layer has for one sample. Gives the number of columns that it did. */
static int64_t dot_row(const Product *shared) {
    typedef Real Four __attribute__((vector_size(DOT_WIDTH * sizeof(Real)), aligned(sizeof(Real)), may_alias));
    const Product product = *shared;
    const Real *b = product.b, *addend = (const Real *)product.addend.address;
    int64_t column = 0;
    for (; column + DOT_WIDTH <= product.columns; column += DOT_WIDTH, b += DOT_WIDTH * product.b_stride) {
        const Real *lines[] = {b, b + product.b_stride, b + 2 * product.b_stride, b + 3 * product.b_stride};
        Vector sums[1][DOT_WIDTH] = {0};
        for (int64_t k = 0; k < product.depth; k += LANES)
            dot_step(sums, product.a, 0, lines, k, 1, LANES);
        Real results[DOT_WIDTH];
        fold_four(sum_of, sums[0], results);
        *(Four *)((Real *)product.c + column) =
            *(Four *)results + (addend ? *(const Four *)(addend + column) : (Four){0});
    }
    return column;
}

static void multiply_by_dots(const Product *product) {
    int64_t row = 0;
    for (; product->rows - row >= DOT_HEIGHT && product->rows - row != DOT_HEIGHT * 4 / 3; row += DOT_HEIGHT)
        dot_strip(product, row, 0, DOT_HEIGHT);
#if DOT_HEIGHT > 4
    for (; product->rows - row >= 4; row += 4)
        dot_strip(product, row, 0, 4);
#endif
    for (; product->rows - row >= 2; row += 2)
        dot_strip(product, row, 0, 2);
    bool is_plain = product->rows == 1 && product->depth % LANES == 0 && !product->b_offsets &&
                    (!product->addend.address || product->addend.column_stride == 1);
    if (row < product->rows)
        dot_strip(product, row, is_plain ? dot_row(product) : 0, 1);
}

/* Each round takes one bit of an element's vector number into its lane number, and one the other way. */
INLINE void transpose_square(Real *to, int64_t to_stride, const Real *from, int64_t from_stride, int64_t rows,
                             int64_t columns) {
    Vector lines[LANES];
    UNROLLED for (int i = 0; i < LANES; i++) lines[i] =
        i < columns ? load_some(from + i * from_stride, rows) : splat(0);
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

static void transpose(void *to, int64_t to_stride, const void *from, int64_t from_stride, int64_t rows,
                      int64_t columns) {
    enum { BAND = 256 }; /* Of rows, whose cache lines stay near while they are filled. */
    for (int64_t band = 0; band < rows; band += BAND) {
        for (int64_t column = 0; column < columns; column += LANES) {
            for (int64_t row = band; row < rows && row < band + BAND; row += LANES) {
                Real *target = (Real *)to + row * to_stride + column;
                const Real *source = (const Real *)from + column * from_stride + row;
                int64_t height = rows - row, width = columns - column;
                if (height >= LANES && width >= LANES)
                    transpose_square(target, to_stride, source, from_stride, LANES, LANES);
                else
                    transpose_square(target, to_stride, source, from_stride, height < LANES ? height : LANES,
                                     width < LANES ? width : LANES);
            }
        }
    }
}
