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

/* How a tile finds its operands. With ACCESS_PACKED, the rows of a are dense, and so is the panel of b. */
typedef enum Access { ACCESS_ANY, ACCESS_STRIDED, ACCESS_PACKED } Access;

typedef Vector Sums[STRIP_HEIGHT][PANEL_VECTORS];

INLINE int64_t row_in(const int64_t *rows, int64_t row) {
    return rows ? rows[row] : row;
}

INLINE void add_outer_product(Sums sums, const Real *const a[], int64_t place, const Real *items, int height,
                              int vectors) {
    Vector line[PANEL_VECTORS];
    UNROLLED for (int j = 0; j < vectors; j++) line[j] = load(items + j * LANES);
    UNROLLED for (int i = 0; i < height; i++) {
        Vector factor = splat(a[i][place]);
        UNROLLED for (int j = 0; j < vectors; j++) sums[i][j] += factor * line[j];
    }
}

/* Packed operands are read about as fast as the second cache can give them, so all is fetched ahead. */
INLINE void sum_packed(Sums sums, const Product *product, const Real *const a[], const Real *b, int vectors) {
    const int64_t next_strip = STRIP_HEIGHT * product->a_row_stride, depth = product->depth;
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

INLINE void sum_strided(Sums sums, const Product *product, const Real *const a[], const Real *b, int height,
                        int vectors) {
    const int64_t b_stride = product->b_stride, a_depth_stride = product->a_depth_stride;
    for (int64_t left = product->depth, place = 0; left > 0; left--, b += b_stride, place += a_depth_stride)
        add_outer_product(sums, a, place, b, height, vectors);
}

INLINE void sum_any(Sums sums, const Product *product, const Real *const a[], const Real *b, int height, int vectors) {
    const int64_t *offsets = product->b_offsets, next_strip = height * product->a_row_stride, depth = product->depth;
    const int64_t b_stride = product->b_stride, a_depth_stride = product->a_depth_stride;
    for (int64_t k = 0, offset = 0, place = 0; k < depth;) {
        UNROLLED for (int i = 0; i < height; i++) __builtin_prefetch(a[i] + place + next_strip, 0, 2);
        for (int64_t end = k + LINE_ITEMS < depth ? k + LINE_ITEMS : depth; k < end;
             k++, offset += b_stride, place += a_depth_stride)
            add_outer_product(sums, a, place, b + (offsets ? offsets[k] : offset), height, vectors);
    }
}

INLINE void finish_vector(const Product *product, int64_t row, int64_t column, Vector sum, int64_t count) {
    if (product->addend.address) {
        const Real *addend = (const Real *)product->addend.address + row * product->addend.row_stride;
        sum += product->addend.column_stride ? load_some(addend + column, count) : splat(*addend);
    }
    store_some((Real *)product->c + row * product->c_row_stride + column, sum, count);
}

INLINE void finish_any(Sums sums, const Product *shared, int64_t row, int64_t column, int height, int vectors) {
    const Product product = *shared; /* A copy, which the stores cannot be thought to change. */
    int64_t last = product.columns - column - (vectors - 1) * LANES;
    UNROLLED for (int i = 0; i < height; i++) {
        int64_t own = row_in(product.c_rows, row + i);
        UNROLLED for (int j = 0; j < vectors - 1; j++)
            finish_vector(&product, own, column + j * LANES, sums[i][j], LANES);
        if (last >= LANES)
            finish_vector(&product, own, column + (vectors - 1) * LANES, sums[i][vectors - 1], LANES);
        else
            finish_vector(&product, own, column + (vectors - 1) * LANES, sums[i][vectors - 1], last);
    }
}

/* For whole vectors, rows in order, and an addend that is dense if there is one. */
INLINE void finish_plain(Sums sums, const Product *product, int64_t row, int64_t column, int height, int vectors) {
    const int64_t c_stride = product->c_row_stride, addend_stride = product->addend.row_stride;
    Real *c = (Real *)product->c + row * c_stride + column;
    if (product->addend.address) {
        const Real *addend = (const Real *)product->addend.address + row * addend_stride + column;
        UNROLLED for (int i = 0; i < height; i++, addend += addend_stride) {
            UNROLLED for (int j = 0; j < vectors; j++) sums[i][j] += load(addend + j * LANES);
        }
    }
    UNROLLED for (int i = 0; i < height; i++, c += c_stride) {
        UNROLLED for (int j = 0; j < vectors; j++) store(c + j * LANES, sums[i][j]);
    }
}

INLINE void multiply_tile(const Product *product, int64_t row, int64_t column, const Real *b, int height, int vectors,
                          Access access) {
    Sums sums;
    const Real *a[STRIP_HEIGHT];
    const int64_t *a_rows = access == ACCESS_ANY ? product->a_rows : NULL;
    const int64_t *c_rows = access == ACCESS_ANY ? product->c_rows : NULL;
    UNROLLED for (int i = 0; i < height; i++) {
        a[i] = (const Real *)product->a + row_in(a_rows, row + i) * product->a_row_stride;
        const Real *c = (Real *)product->c + row_in(c_rows, row + i) * product->c_row_stride + column;
        UNROLLED for (int j = 0; j < vectors; j++) {
            sums[i][j] = splat(0);
            if (access != ACCESS_STRIDED && j * LANES % LINE_ITEMS == 0)
                __builtin_prefetch(c + j * LANES, 1);
        }
    }
    if (access == ACCESS_PACKED)
        sum_packed(sums, product, a, b, vectors);
    else if (access == ACCESS_STRIDED)
        sum_strided(sums, product, a, b, height, vectors);
    else
        sum_any(sums, product, a, b, height, vectors);
    if (access == ACCESS_ANY)
        finish_any(sums, product, row, column, height, vectors);
    else
        finish_plain(sums, product, row, column, height, vectors);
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
        multiply_tile(product, row, column, b, height, vectors, ACCESS_ANY);                                           \
    }
TILES(X)
#undef X

/* Does the strip's whole panels, and gives the number of columns in them. */
INLINE int64_t multiply_panels(const Product *product, int64_t row, int height, int vectors, Access access) {
    const Real *b = product->b;
    int64_t column = 0;
    for (; column + vectors * LANES <= product->columns; column += vectors * LANES, b += product->b_panel_stride)
        multiply_tile(product, row, column, b, height, vectors, access);
    return column;
}

__attribute__((noinline)) static int64_t multiply_plain_strip(const Product *product, int64_t row, int64_t height) {
    bool is_packed = product->a_depth_stride == 1 && height == STRIP_HEIGHT;
    if (is_packed && product->b_stride == PANEL_WIDTH)
        return multiply_panels(product, row, STRIP_HEIGHT, PANEL_VECTORS, ACCESS_PACKED);
    if (VECTOR_BYTES == 64 && is_packed && product->b_stride == PANEL_WIDTH / 2 && product->columns == PANEL_WIDTH / 2)
        return multiply_panels(product, row, STRIP_HEIGHT, PANEL_VECTORS / 2, ACCESS_PACKED);
    bool is_near = product->depth * (product->rows + product->columns) * sizeof(Real) <= 128 << 10;
    return !is_near      ? 0
           : height == 6 ? multiply_panels(product, row, 6, PANEL_VECTORS, ACCESS_STRIDED)
           : height == 4 ? multiply_panels(product, row, 4, PANEL_VECTORS, ACCESS_STRIDED)
                         : 0;
}

/* The rows of b that follow a product's own are fetched in order, a few cache lines before each tile. */
typedef struct Fetching {
    int64_t row, column, lines;
} Fetching;

INLINE void fetch_later_rows(const Product *product, Fetching *next) {
    for (int64_t left = next->lines; left > 0 && next->row < 2 * product->depth; left--) {
        __builtin_prefetch((const Real *)product->b + next->row * product->b_stride + next->column, 0, 2);
        if ((next->column += LINE_ITEMS) >= product->columns)
            *next = (Fetching){next->row + 1, 0, next->lines};
    }
}

static void multiply(const Product *product) {
    bool is_plain = !product->b_offsets && !product->a_rows && !product->c_rows && !product->b_is_far &&
                    (!product->addend.address || product->addend.column_stride == 1);
    Fetching next = {product->depth, 0, 0};
    if (product->b_is_far)
        next.lines = product->depth * (PANEL_WIDTH * sizeof(Real)) / 64 / ((product->rows - 1) / STRIP_HEIGHT + 1) + 1;
    for (int64_t row = 0, height; row < product->rows; row += height) {
        int64_t left = product->rows - row;
        height = left >= 6 && left != 8 ? 6 : left >= 4 ? 4 : left >= 2 ? 2 : 1;
        int64_t column = is_plain ? multiply_plain_strip(product, row, height) : 0;
        const Real *b = (const Real *)product->b + column / PANEL_WIDTH * product->b_panel_stride;
        for (; column < product->columns; column += PANEL_WIDTH, b += product->b_panel_stride) {
            int64_t width = product->columns - column;
            fetch_later_rows(product, &next);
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

static void pack(const Product *product, const void *rows, int64_t stride) {
    enum { ROWS_AHEAD = 6 };
    const int64_t columns = product->columns, panel_stride = product->b_panel_stride;
    for (int64_t k = 0; k < product->depth; k++) {
        const Real *from = (const Real *)rows + k * stride;
        Real *to = (Real *)product->b + k * product->b_stride;
        int64_t left = columns;
        for (; left >= PANEL_WIDTH; left -= PANEL_WIDTH, from += PANEL_WIDTH, to += panel_stride) {
            UNROLLED for (int i = 0; i < PANEL_WIDTH; i += LINE_ITEMS)
                __builtin_prefetch(from + ROWS_AHEAD * stride + i, 0, 2);
            UNROLLED for (int i = 0; i < PANEL_WIDTH; i += LANES) store(to + i, load(from + i));
        }
        for (; left > 0; left -= LANES, from += LANES, to += LANES) {
            __builtin_prefetch(from + 2 * ROWS_AHEAD * stride, 0, 2);
            store(to, load_part(from, left < LANES ? left : LANES));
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
    bool is_large = (from_stride * columns + to_stride * rows) * sizeof(Real) > 128 << 10;
    for (int64_t band = 0; band < rows; band += BAND) {
        for (int64_t column = 0; column < columns; column += LANES) {
            for (int64_t row = band; row < rows && row < band + BAND; row += LANES) {
                Real *target = (Real *)to + row * to_stride + column;
                const Real *source = (const Real *)from + column * from_stride + row;
                int64_t height = rows - row, width = columns - column;
                /* Each line is too short, or too far from the last, for the processor to see what comes next. */
                for (int i = 0; i < LANES && is_large; i++) {
                    __builtin_prefetch(source + (LANES + i) * from_stride, 0, 2);
                    __builtin_prefetch(target + i * to_stride + LINE_ITEMS, 1, 2);
                }
                if (height >= LANES && width >= LANES)
                    transpose_square(target, to_stride, source, from_stride, LANES, LANES);
                else
                    transpose_square(target, to_stride, source, from_stride, height < LANES ? height : LANES,
                                     width < LANES ? width : LANES);
            }
        }
    }
}
