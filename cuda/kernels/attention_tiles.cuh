/* A block's tile of scores: its rows are the queries, or the keys, whose results the block makes, and its columns are
 * some of the others.
 *
 * The tile's two matmuls are done by a `Cores`, which is PlainCores or TensorCores. That gives:
 *
 *     ROWS, COLUMNS                  the tile's size. A chunk of a result has as many columns
 *     HELD_ROWS, HELD_COLUMNS        the size of a thread's Share of either
 *     row, column, result_column     where that share lies. ROW_THREADS neighbouring threads have the same rows
 *     products(room, left, right)    left @ right.T
 *     add_weighted(room, sums, weights, terms, start)     sums += weights @ terms, for the columns from `start` on
 *
 * The whole block must call the last two, which use `room` in shared memory, and start with a barrier. */
#pragma once

#include "cuda/kernels/attention_scores.cuh"

/* The rows of a matrix from `first` on. It has `count` in all. What lies beyond it is read as 0. */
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

template <typename Cores> using Share = typename Cores::Share;

#define FOR_EACH_HELD(i, j) FOR_BELOW(i, Cores::HELD_ROWS) FOR_BELOW(j, Cores::HELD_COLUMNS)

/* Four marks make a word, and each query has four spare, so that neighbours start in different banks. */
enum { MARK_RUN = 4 };

template <typename Cores> struct Tiles {
    typename Cores::Room room;
    uint32_t marks[Cores::ROWS * (Cores::COLUMNS / MARK_RUN + 1)];
    typename Cores::Real peaks[Cores::ROWS]; /* Of the queries. */
};

template <typename Cores, int CHUNKS>
DEVICE void store_sums(const Rows<typename Cores::Element> &result, Index start, const Share<Cores> (&sums)[CHUNKS],
                       bool adds) {
    using T = typename Cores::Element;
    FOR_BELOW(chunk, CHUNKS) FOR_EACH_HELD(i, j) {
        const Index row = result.first + Cores::row(i),
                    column = start + chunk * Cores::COLUMNS + Cores::result_column(j);
        if (row < result.count && column < result.width) {
            T &element = result.matrix.at(row, column);
            element = narrow<T>(adds ? sums[chunk].at[i][j] + widen(element) : sums[chunk].at[i][j]);
        }
    }
}

enum Marking { NOTHING_COUNTS, UNMARKED, MARKED };

/* Fills in the marks of so many QUERIES and KEYS, from this query and key on, unless they would all be 0. */
template <int QUERIES, int KEYS, typename Cores>
DEVICE Marking mark_tile(Tiles<Cores> &tiles, const Head &head, Index query, Index key) {
    constexpr int RUNS = KEYS / MARK_RUN;
    const AttentionArguments &a = head.a;
    bool is_whole = query + QUERIES <= a.queries.size && key + KEYS <= a.keys;
    bool is_in_band = key >= query + QUERIES - 1 - a.lookback && key + KEYS - 1 <= query + a.lookahead;
    if (is_whole && is_in_band && !a.matrices[HEAD_MASK].address && a.least_kept == 0)
        return UNMARKED;

    const int run = (int)threadIdx.x % RUNS;
    bool counts = false;
    NO_UNROLL for (int row = (int)threadIdx.x / RUNS; row < QUERIES; row += BLOCK_THREADS / RUNS) {
        const int weightless = hidden_keys_vanish(a, tiles.peaks[row]) ? OUTSIDE | HIDDEN : OUTSIDE;
        uint32_t marks = 0;
        Draws draws;
        NO_UNROLL for (int i = 0; i < MARK_RUN; i++) {
            const int mark = mark_of(head, query + row, key + run * MARK_RUN + i, &draws);
            marks |= mark << 8 * i;
            counts |= !(mark & weightless);
        }
        tiles.marks[row * (RUNS + 1) + run] = marks;
    }
    return __syncthreads_or(counts) ? MARKED : NOTHING_COUNTS;
}

template <int KEYS, typename Cores> DEVICE int mark_at(const Tiles<Cores> &tiles, Marking marking, int query, int key) {
    return marking == MARKED ? ((const uint8_t *)tiles.marks)[query * (KEYS + MARK_RUN) + key] : 0;
}

/* A block's work: some rows of one head, and the first of their result's columns. */
struct Piece {
    Index head, first, start;
};

template <typename Cores, int CHUNKS> DEVICE Piece piece_at(const Tiling &tiling, Index block) {
    Index tile = divide(&block, tiling.slices);
    const Index head = divide(&tile, tiling.tiles);
    return {head, tile * Cores::ROWS, block * CHUNKS * Cores::COLUMNS};
}
