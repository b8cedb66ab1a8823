/* The two matmuls on a square tile of scores, in shared memory and registers.
 *
 * The threads of a block form a square of SIDE by SIDE. With a SPAN of 4, as floats have, thread (y, x) holds the
 * scores of rows 4y to 4y + 3 at columns x, x + 16, x + 32 and x + 48; and of each chunk of 64 columns of a result, the
 * same rows at columns 4x to 4x + 3. Every read of shared memory is then of 16 bytes, and meets no bank conflict. */
#pragma once

#include "cuda/kernels/attention_scores.cuh"

enum { SIDE = 16 };
static_assert(SIDE * SIDE == BLOCK_THREADS, "the threads form a square");

template <typename Real> constexpr int TILE = ATTENTION_TILE_BYTES / sizeof(Real);
template <typename Real> constexpr int SPAN = TILE<Real> / SIDE;

template <typename Real> struct alignas(16) Vector { Real items[SPAN<Real>]; };

/* Each row has one spare vector, so that neighbouring rows start in different banks. */
template <typename Real, int WIDTH> struct Panel {
    Vector<Real> vectors[TILE<Real>][WIDTH / SPAN<Real> + 1];
    __device__ __forceinline__ Real &at(int row, int column) {
        return vectors[row][column / SPAN<Real>].items[column % SPAN<Real>];
    }
};

template <typename Real> struct Tiles {
    static constexpr int SIZE = TILE<Real>, DEPTH = SIZE / 2;
    union {
        Panel<Real, DEPTH> factors[2];
        Panel<Real, SIZE> terms;
    };
    Panel<Real, SIZE> weights;
    uint8_t marks[SIZE][SIZE + 4]; /* By query and key. */
    Real peaks[SIZE];              /* Of the queries. */
};

/* A thread's share of a tile, or of one chunk of a result. */
template <typename Real> struct Share { Real at[SPAN<Real>][SPAN<Real>]; };

template <typename Real> DEVICE int tile_row(int i) {
    return (int)threadIdx.x / SIDE * SPAN<Real> + i;
}

DEVICE int tile_column(int j) {
    return (int)threadIdx.x % SIDE + j * SIDE;
}

template <typename Real> DEVICE int result_column(int chunk, int j) {
    return chunk * TILE<Real> + (int)threadIdx.x % SIDE * SPAN<Real> + j;
}

/* The rows of a matrix from `first` on. It has `count` in all. */
template <typename T> struct Rows {
    Matrix<T> matrix;
    Index first, count, width;
};

template <typename T> DEVICE Rows<T> rows_of(const Head &head, int operand, Index first) {
    const AttentionArguments &a = head.a;
    bool are_keys = operand == HEAD_KEY || operand == HEAD_KEY_GRADIENT;
    bool are_values = operand == HEAD_VALUE || operand == HEAD_VALUE_GRADIENT;
    bool are_queries = operand == HEAD_QUERY || operand == HEAD_QUERY_GRADIENT;
    return {head.matrix<T>(operand), first, are_keys || are_values ? a.keys : a.queries.size,
            are_keys || are_queries ? a.key_width : a.value_width};
}

/* What lies beyond the matrix becomes 0. */
template <typename T, int WIDTH>
DEVICE void load_panel(Panel<Wide<T>, WIDTH> &panel, const Rows<T> &rows, Index start) {
    const int column = (int)threadIdx.x % WIDTH;
    UNROLL for (int step = 0; step < TILE<Wide<T>>; step += BLOCK_THREADS / WIDTH) {
        const int row = step + (int)threadIdx.x / WIDTH;
        bool is_inside = rows.first + row < rows.count && start + column < rows.width;
        panel.at(row, column) = is_inside ? widen(rows.matrix.at(rows.first + row, start + column)) : 0;
    }
}

/* left @ right.T. The whole block must call it, and so for the rest. */
template <typename T>
DEVICE Share<Wide<T>> tile_products(Tiles<Wide<T>> &tiles, const Rows<T> &left, const Rows<T> &right) {
    using Real = Wide<T>;
    constexpr int N = SPAN<Real>, DEPTH = Tiles<Real>::DEPTH;
    Share<Real> products = {};
    NO_UNROLL for (Index start = 0; start < left.width; start += DEPTH) {
        __syncthreads();
        load_panel(tiles.factors[0], left, start);
        load_panel(tiles.factors[1], right, start);
        __syncthreads();
        const int depth = (int)clamped(left.width - start, DEPTH), row = tile_row<Real>(0), column = tile_column(0);
        for (int step = 0; step * N < depth; step++) {
            Vector<Real> lefts[N], rights[N];
            FOR_BELOW(i, N) {
                lefts[i] = tiles.factors[0].vectors[row + i][step];
                rights[i] = tiles.factors[1].vectors[column + i * SIDE][step];
            }
            FOR_BELOW(k, N) FOR_BELOW(i, N) FOR_BELOW(j, N) {
                products.at[i][j] = multiply_add(lefts[i].items[k], rights[j].items[k], products.at[i][j]);
            }
        }
    }
    return products;
}

/* sums += weights @ terms, for the columns of the terms from `start` on. */
template <typename T, int CHUNKS>
DEVICE void add_weighted(Tiles<Wide<T>> &tiles, Share<Wide<T>> (&sums)[CHUNKS], const Share<Wide<T>> &weights,
                         const Rows<T> &terms, Index start) {
    using Real = Wide<T>;
    constexpr int N = SPAN<Real>;
    const int depth = (int)clamped(terms.count - terms.first, TILE<Real>), row = tile_row<Real>(0), x = tile_column(0);
    __syncthreads();
    FOR_BELOW(i, N) FOR_BELOW(j, N) {
        tiles.weights.at(row + i, tile_column(j)) = weights.at[i][j];
    }
    FOR_BELOW(chunk, CHUNKS) {
        if (start + chunk * TILE<Real> >= terms.width)
            continue;
        if (chunk > 0)
            __syncthreads();
        load_panel(tiles.terms, terms, start + chunk * TILE<Real>);
        __syncthreads();
        if (start + result_column<Real>(chunk, 0) >= terms.width)
            continue;
        Share<Real> sum = sums[chunk];
        for (int step = 0; step * N < depth; step++) {
            Vector<Real> lefts[N], rights[N];
            FOR_BELOW(i, N) {
                lefts[i] = tiles.weights.vectors[row + i][step];
                rights[i] = tiles.terms.vectors[step * N + i][x];
            }
            FOR_BELOW(k, N) FOR_BELOW(i, N) FOR_BELOW(j, N) {
                sum.at[i][j] = multiply_add(lefts[i].items[k], rights[k].items[j], sum.at[i][j]);
            }
        }
        sums[chunk] = sum;
    }
}

template <typename T, int CHUNKS>
DEVICE void store_sums(const Rows<T> &result, Index start, const Share<Wide<T>> (&sums)[CHUNKS], bool adds) {
    using Real = Wide<T>;
    FOR_BELOW(chunk, CHUNKS) FOR_BELOW(i, SPAN<Real>) FOR_BELOW(j, SPAN<Real>) {
        const Index row = result.first + tile_row<Real>(i), column = start + result_column<Real>(chunk, j);
        if (row < result.count && column < result.width) {
            T &element = result.matrix.at(row, column);
            element = narrow<T>(adds ? sums[chunk].at[i][j] + widen(element) : sums[chunk].at[i][j]);
        }
    }
}

enum Marking { NOTHING_COUNTS, UNMARKED, MARKED };

/* Fills in the marks of the tile that starts at this query and key, unless they would all be 0. */
template <typename Real> DEVICE Marking mark_tile(Tiles<Real> &tiles, const Head &head, Index query, Index key) {
    constexpr int LAST = TILE<Real> - 1, RUN = TILE<Real> * TILE<Real> / BLOCK_THREADS;
    const AttentionArguments &a = head.a;
    bool is_whole = query + LAST < a.queries.size && key + LAST < a.keys;
    bool is_in_band = key >= query + LAST - a.lookback && key + LAST <= query + a.lookahead;
    if (is_whole && is_in_band && !a.matrices[HEAD_MASK].address && a.least_kept == 0)
        return UNMARKED;

    const int row = (int)threadIdx.x * RUN / TILE<Real>, first = (int)threadIdx.x * RUN % TILE<Real>;
    const int weightless = hidden_keys_vanish(a, tiles.peaks[row]) ? OUTSIDE | HIDDEN : OUTSIDE;
    bool counts = false;
    Draws draws;
    NO_UNROLL for (int column = first; column < first + RUN; column++) {
        const int mark = mark_of(head, query + row, key + column, &draws);
        tiles.marks[row][column] = (uint8_t)mark;
        counts |= !(mark & weightless);
    }
    return __syncthreads_or(counts) ? MARKED : NOTHING_COUNTS;
}

/* A block's work: some rows of one head, and the first of their result's columns. */
struct Piece {
    Index head, first, start;
};

template <typename Real, int CHUNKS> DEVICE Piece piece_at(const Tiling &tiling, Index block) {
    Index tile = divide(&block, tiling.slices);
    const Index head = divide(&tile, tiling.tiles);
    return {head, tile * TILE<Real>, block * CHUNKS * TILE<Real>};
}
