/* The gradient of attention, by the formulas of ops/cpu/kernels/attention_gradient.c. Some blocks take a tile of
 * queries and the others a tile of keys. That finds each score twice, and needs no atomics, so results repeat. */
#pragma once

#include "cuda/kernels/attention_plain_cores.cuh"
#include "cuda/kernels/attention_tensor_cores.cuh"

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
    delta = combine_neighbours<Add, WARP_THREADS>(delta);
    if (lane == 0)
        ((Real *)a.deltas)[head.row(query)] = delta;
}

template <typename Cores> struct GradientTiles : Tiles<Cores> {
    typename Cores::Real inverses[Cores::ROWS], deltas[Cores::ROWS]; /* Both are 0 for a query that adds nothing. */
};

DEVICE bool is_our_row(const Head &head, Index query) {
    return query < head.a.queries.size && (!head.a.logsumexps || logsumexp_at(head, query) == LEFT_OUT);
}

/* Gives whether any of the `count` queries is ours. */
template <typename Cores>
DEVICE bool load_queries(GradientTiles<Cores> &tiles, const Head &head, Index first, int count) {
    using Real = typename Cores::Real;
    const int row = (int)threadIdx.x;
    const bool is_ours = row < count && is_our_row(head, first + row);
    if (is_ours) {
        const Statistics<Real> statistics = statistics_at<Real>(head, first + row);
        tiles.peaks[row] = statistics.peak;
        tiles.inverses[row] = inverse_total(head.a, statistics.total);
        tiles.deltas[row] = ((const Real *)head.a.deltas)[head.row(first + row)];
    } else if (row < count) {
        tiles.peaks[row] = INFINITY;
        tiles.inverses[row] = tiles.deltas[row] = 0;
    }
    return __syncthreads_or(is_ours);
}

template <typename Cores> struct TileGradient {
    Share<Cores> weights, slopes; /* The slopes are the gradient of the products of queries and keys. */
};

/* BY_KEYS has a row for each key. */
template <typename Bias, bool BY_KEYS, typename Cores>
DEVICE TileGradient<Cores> differentiate_tile(GradientTiles<Cores> &tiles, const Head &head, Marking marking,
                                              Index first_query, Index first_key) {
    using T = typename Cores::Element;
    using Real = Wide<T>;
    const Rows<T> queries = rows_of<T>(head, HEAD_QUERY, first_query), keys = rows_of<T>(head, HEAD_KEY, first_key);
    const Rows<T> gradients = rows_of<T>(head, HEAD_OUTPUT_GRADIENT, first_query);
    const Rows<T> values = rows_of<T>(head, HEAD_VALUE, first_key);
    TileGradient<Cores> tile;
    tile.weights = Cores::products(tiles.room, BY_KEYS ? keys : queries, BY_KEYS ? queries : keys);
    tile.slopes = Cores::products(tiles.room, BY_KEYS ? values : gradients, BY_KEYS ? gradients : values);
    constexpr int KEYS = BY_KEYS ? Cores::ROWS : Cores::COLUMNS;
    FOR_EACH_HELD(i, j) {
        const int query = BY_KEYS ? Cores::column(j) : Cores::row(i), key = BY_KEYS ? Cores::row(i) : Cores::column(j);
        const int mark = mark_at<KEYS>(tiles, marking, query, key);
        const Real score = score_of<Bias>(head, tile.weights.at[i][j], mark, first_query + query, first_key + key);
        const Real probability = exponential(score - shift_for(tiles.peaks[query])) * tiles.inverses[query];
        const Real weight = mark & DROPPED ? 0 : probability * (Real)head.a.kept_scale;
        const Real slope = weight * tile.slopes.at[i][j] - probability * tiles.deltas[query];
        tile.weights.at[i][j] = weight;
        tile.slopes.at[i][j] = mark & (OUTSIDE | HIDDEN) ? 0 : slope * (Real)head.a.scale;
    }
    return tile;
}

template <typename Bias, int CHUNKS, typename Cores>
DEVICE void differentiate_queries(GradientTiles<Cores> &tiles, const Head &head, const Piece &piece) {
    using T = typename Cores::Element;
    const AttentionArguments &a = head.a;
    if (!load_queries(tiles, head, piece.first, Cores::ROWS))
        return;
    Share<Cores> sums[CHUNKS] = {};
    const Index end = clamped(piece.first + Cores::ROWS + a.lookahead, a.keys);
    NO_UNROLL for (Index key = clamped(piece.first - a.lookback, a.keys); key < end; key += Cores::COLUMNS) {
        const Marking marking = mark_tile<Cores::ROWS, Cores::COLUMNS>(tiles, head, piece.first, key);
        if (marking == NOTHING_COUNTS)
            continue;
        const TileGradient<Cores> tile = differentiate_tile<Bias, false>(tiles, head, marking, piece.first, key);
        Cores::add_weighted(tiles.room, sums, tile.slopes, rows_of<T>(head, HEAD_KEY, key), piece.start);
    }
    store_sums<Cores>(rows_of<T>(head, HEAD_QUERY_GRADIENT, piece.first), piece.start, sums, a.logsumexps);
}

DEVICE bool has_rows_left_out(const Head &head) {
    bool found = false;
    for (Index query = (Index)threadIdx.x; query < head.a.queries.size; query += BLOCK_THREADS)
        found |= is_our_row(head, query);
    return __syncthreads_or(found);
}

template <typename Bias, int CHUNKS, typename Cores>
DEVICE void differentiate_keys(GradientTiles<Cores> &tiles, const Head &head, const Piece &piece) {
    using T = typename Cores::Element;
    const AttentionArguments &a = head.a;
    if (a.logsumexps && !has_rows_left_out(head))
        return;
    Share<Cores> of_keys[CHUNKS] = {}, of_values[CHUNKS] = {};
    const Index end = clamped(piece.first + Cores::ROWS + a.lookback, a.queries.size);
    NO_UNROLL for (Index query = clamped(piece.first - a.lookahead, a.queries.size); query < end;
                   query += Cores::COLUMNS) {
        if (!load_queries(tiles, head, query, Cores::COLUMNS))
            continue;
        const Marking marking = mark_tile<Cores::COLUMNS, Cores::ROWS>(tiles, head, query, piece.first);
        if (marking == NOTHING_COUNTS)
            continue;
        const TileGradient<Cores> tile = differentiate_tile<Bias, true>(tiles, head, marking, query, piece.first);
        Cores::add_weighted(tiles.room, of_values, tile.weights, rows_of<T>(head, HEAD_OUTPUT_GRADIENT, query),
                            piece.start);
        Cores::add_weighted(tiles.room, of_keys, tile.slopes, rows_of<T>(head, HEAD_QUERY, query), piece.start);
    }
    store_sums<Cores>(rows_of<T>(head, HEAD_KEY_GRADIENT, piece.first), piece.start, of_keys, a.logsumexps);
    store_sums<Cores>(rows_of<T>(head, HEAD_VALUE_GRADIENT, piece.first), piece.start, of_values, a.logsumexps);
}

/* After cuDNN, this adds the terms of the rows that it left out. */
template <typename T, typename Bias, template <typename> class CoresFor, int CHUNKS>
DEVICE void differentiate(const AttentionArguments &a) {
    using Cores = CoresFor<T>;
    __shared__ GradientTiles<Cores> tiles;
    const Index block = (Index)blockIdx.x;
    if (block < a.by_keys.blocks) {
        const Piece piece = piece_at<Cores, CHUNKS>(a.by_keys, block);
        differentiate_keys<Bias, CHUNKS>(tiles, head_at(a, piece.head), piece);
    } else {
        const Piece piece = piece_at<Cores, CHUNKS>(a.by_queries, block - a.by_keys.blocks);
        differentiate_queries<Bias, CHUNKS>(tiles, head_at(a, piece.head), piece);
    }
}
