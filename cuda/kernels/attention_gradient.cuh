/* The gradient of attention, by the formulas of ops/cpu/kernels/attention_gradient.c. Some blocks take a tile of
 * queries and the others a tile of keys. That finds each score twice, and needs no atomics, so results repeat. */
#pragma once

#include "cuda/kernels/attention_tiles.cuh"

/* In place of a log-sum-exp, this makes cuDNN give a row's keys no weight. */
#define LEFT_OUT 1e30f

/* A warp takes a row, and finds its delta: the sum of the output times its gradient. Before cuDNN, it also writes the
 * log-sum-exp, and only the rows that are left out need a delta. */
template <typename T> DEVICE void prepare_rows(const AttentionArguments &a) {
    using Real = Wide<T>;
    const int lane = (int)threadIdx.x % WARP_THREADS;
    Index query = (Index)blockIdx.x * (BLOCK_THREADS / WARP_THREADS) + (Index)threadIdx.x / WARP_THREADS;
    if (query >= a.rows)
        return;
    const Head head = head_at(a, divide(&query, a.queries));
    if (a.logsumexps) {
        const Statistics<Real> statistics = statistics_at<Real>(head, query);
        const float logsumexp = (float)statistics.peak + logf((float)statistics.total);
        const bool is_plain = is_plain_row(a, logsumexp);
        if (lane == 0)
            logsumexp_at(head, query) = is_plain ? logsumexp : LEFT_OUT;
        if (is_plain)
            return;
    }
    const Matrix<T> output = head.matrix<T>(HEAD_OUTPUT), gradient = head.matrix<T>(HEAD_OUTPUT_GRADIENT);
    Real delta = 0;
    for (Index column = lane; column < a.value_width; column += WARP_THREADS)
        delta = multiply_add(widen(output.at(query, column)), widen(gradient.at(query, column)), delta);
    UNROLL for (int distance = 1; distance < WARP_THREADS; distance *= 2) {
        delta += exchange_in_warp(delta, distance);
    }
    if (lane == 0)
        ((Real *)a.deltas)[head.row(query)] = delta;
}

template <typename Real> struct GradientTiles : Tiles<Real> {
    Real inverses[TILE<Real>], deltas[TILE<Real>]; /* Both are 0 for a query that adds nothing. */
};

DEVICE bool is_our_row(const Head &head, Index query) {
    return query < head.a.queries.size && (!head.a.logsumexps || logsumexp_at(head, query) == LEFT_OUT);
}

/* Gives whether any query of the tile is ours. */
template <typename Real> DEVICE bool load_queries(GradientTiles<Real> &tiles, const Head &head, Index first) {
    const int row = (int)threadIdx.x;
    const bool is_ours = row < TILE<Real> && is_our_row(head, first + row);
    if (is_ours) {
        const Statistics<Real> statistics = statistics_at<Real>(head, first + row);
        tiles.peaks[row] = statistics.peak;
        tiles.inverses[row] = inverse_total(head.a, statistics.total);
        tiles.deltas[row] = ((const Real *)head.a.deltas)[head.row(first + row)];
    } else if (row < TILE<Real>) {
        tiles.peaks[row] = INFINITY;
        tiles.inverses[row] = tiles.deltas[row] = 0;
    }
    return __syncthreads_or(is_ours);
}

template <typename Real> struct TileGradient {
    Share<Real> weights, slopes; /* The slopes are the gradient of the products of queries and keys. */
};

/* BY_KEYS gives both transposed. */
template <typename T, typename Bias, bool BY_KEYS>
DEVICE TileGradient<Wide<T>> differentiate_tile(GradientTiles<Wide<T>> &tiles, const Head &head, Marking marking,
                                                Index query, Index key) {
    using Real = Wide<T>;
    const Rows<T> queries = rows_of<T>(head, HEAD_QUERY, query), keys = rows_of<T>(head, HEAD_KEY, key);
    const Rows<T> gradients = rows_of<T>(head, HEAD_OUTPUT_GRADIENT, query), values = rows_of<T>(head, HEAD_VALUE, key);
    TileGradient<Real> tile;
    tile.weights = BY_KEYS ? tile_products<T>(tiles, keys, queries) : tile_products<T>(tiles, queries, keys);
    tile.slopes = BY_KEYS ? tile_products<T>(tiles, values, gradients) : tile_products<T>(tiles, gradients, values);
    FOR_BELOW(i, SPAN<Real>) FOR_BELOW(j, SPAN<Real>) {
        const int row = BY_KEYS ? tile_column(j) : tile_row<Real>(i);
        const int column = BY_KEYS ? tile_row<Real>(i) : tile_column(j);
        const int mark = marking == MARKED ? tiles.marks[row][column] : 0;
        const Real score = score_of<Bias>(head, tile.weights.at[i][j], mark, query + row, key + column);
        const Real probability = exponential(score - shift_for(tiles.peaks[row])) * tiles.inverses[row];
        const Real weight = mark & DROPPED ? 0 : probability * (Real)head.a.kept_scale;
        const Real slope = weight * tile.slopes.at[i][j] - probability * tiles.deltas[row];
        tile.weights.at[i][j] = weight;
        tile.slopes.at[i][j] = mark & (OUTSIDE | HIDDEN) ? 0 : slope * (Real)head.a.scale;
    }
    return tile;
}

template <typename T, typename Bias, int CHUNKS>
DEVICE void differentiate_queries(GradientTiles<Wide<T>> &tiles, const Head &head, const Piece &piece) {
    using Real = Wide<T>;
    const AttentionArguments &a = head.a;
    if (!load_queries(tiles, head, piece.first))
        return;
    Share<Real> sums[CHUNKS] = {};
    const Index end = clamped(piece.first + TILE<Real> + a.lookahead, a.keys);
    NO_UNROLL for (Index key = clamped(piece.first - a.lookback, a.keys); key < end; key += TILE<Real>) {
        const Marking marking = mark_tile<Real>(tiles, head, piece.first, key);
        if (marking == NOTHING_COUNTS)
            continue;
        const TileGradient<Real> tile = differentiate_tile<T, Bias, false>(tiles, head, marking, piece.first, key);
        add_weighted<T>(tiles, sums, tile.slopes, rows_of<T>(head, HEAD_KEY, key), piece.start);
    }
    store_sums(rows_of<T>(head, HEAD_QUERY_GRADIENT, piece.first), piece.start, sums, a.logsumexps);
}

DEVICE bool has_rows_left_out(const Head &head) {
    bool found = false;
    for (Index query = (Index)threadIdx.x; query < head.a.queries.size; query += BLOCK_THREADS)
        found |= is_our_row(head, query);
    return __syncthreads_or(found);
}

template <typename T, typename Bias, int CHUNKS>
DEVICE void differentiate_keys(GradientTiles<Wide<T>> &tiles, const Head &head, const Piece &piece) {
    using Real = Wide<T>;
    const AttentionArguments &a = head.a;
    if (a.logsumexps && !has_rows_left_out(head))
        return;
    Share<Real> of_keys[CHUNKS] = {}, of_values[CHUNKS] = {};
    const Index end = clamped(piece.first + TILE<Real> + a.lookback, a.queries.size);
    NO_UNROLL for (Index query = clamped(piece.first - a.lookahead, a.queries.size); query < end; query += TILE<Real>) {
        if (!load_queries(tiles, head, query))
            continue;
        const Marking marking = mark_tile<Real>(tiles, head, query, piece.first);
        if (marking == NOTHING_COUNTS)
            continue;
        const TileGradient<Real> tile = differentiate_tile<T, Bias, true>(tiles, head, marking, query, piece.first);
        add_weighted<T>(tiles, of_values, tile.weights, rows_of<T>(head, HEAD_OUTPUT_GRADIENT, query), piece.start);
        add_weighted<T>(tiles, of_keys, tile.slopes, rows_of<T>(head, HEAD_QUERY, query), piece.start);
    }
    store_sums(rows_of<T>(head, HEAD_KEY_GRADIENT, piece.first), piece.start, of_keys, a.logsumexps);
    store_sums(rows_of<T>(head, HEAD_VALUE_GRADIENT, piece.first), piece.start, of_values, a.logsumexps);
}

/* After cuDNN, this adds the terms of the rows that it left out. */
template <typename T, typename Bias, int CHUNKS> DEVICE void differentiate(const AttentionArguments &a) {
    __shared__ GradientTiles<Wide<T>> tiles;
    const Index block = (Index)blockIdx.x;
    if (block < a.by_keys.blocks) {
        const Piece piece = piece_at<Wide<T>, CHUNKS>(a.by_keys, block);
        differentiate_keys<T, Bias, CHUNKS>(tiles, head_at(a, piece.head), piece);
    } else {
        const Piece piece = piece_at<Wide<T>, CHUNKS>(a.by_queries, block - a.by_keys.blocks);
        differentiate_queries<T, Bias, CHUNKS>(tiles, head_at(a, piece.head), piece);
    }
}
