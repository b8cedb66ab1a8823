/* Attention by the online softmax, which ops/cpu/kernels/attention.c explains. A block takes one tile of queries. */
#pragma once

#include "cuda/kernels/attention_tiles.cuh"

template <typename Combine, typename Real> DEVICE Real combine_in_tile_row(Real value) {
    UNROLL for (int distance = 1; distance < SIDE; distance *= 2) {
        value = Combine::apply(value, exchange_in_warp(value, distance));
    }
    return value;
}

/* After cuDNN: whether all of a tile's rows can stand, in which case this writes their statistics. */
template <typename Real> DEVICE bool accept_rows(const Head &head, const Piece &piece) {
    const Index query = piece.first + (Index)threadIdx.x;
    const bool has_row = threadIdx.x < TILE<Real> && query < head.a.queries.size;
    const float logsumexp = has_row ? logsumexp_at(head, query) : 0;
    if (__syncthreads_or(has_row && !is_plain_row(head.a, logsumexp)))
        return false;
    if (has_row && piece.start == 0)
        statistics_at<Real>(head, query) = {logsumexp, 1};
    return true;
}

template <typename T, typename Bias, int CHUNKS> DEVICE void attend(const AttentionArguments &a) {
    using Real = Wide<T>;
    constexpr int N = SPAN<Real>;
    __shared__ Tiles<Real> tiles;
    /* Under a causal mask the last queries cost the most, so they start first. */
    const Piece piece = piece_at<Real, CHUNKS>(a.by_queries, (Index)(gridDim.x - 1 - blockIdx.x));
    const Head head = head_at(a, piece.head);
    if (a.logsumexps && accept_rows<Real>(head, piece))
        return;

    Share<Real> sums[CHUNKS] = {};
    Real peaks[N], totals[N] = {}; /* A total is of this thread's columns alone. */
    FOR_BELOW(i, N) {
        peaks[i] = -INFINITY;
    }
    if (threadIdx.x < TILE<Real>)
        tiles.peaks[threadIdx.x] = -INFINITY;
    __syncthreads();

    const Index end = clamped(piece.first + TILE<Real> + a.lookahead, a.keys);
    NO_UNROLL for (Index key = clamped(piece.first - a.lookback, a.keys); key < end; key += TILE<Real>) {
        const Marking marking = mark_tile(tiles, head, piece.first, key);
        if (marking == NOTHING_COUNTS)
            continue;
        Share<Real> weights =
            tile_products(tiles, rows_of<T>(head, HEAD_QUERY, piece.first), rows_of<T>(head, HEAD_KEY, key));
        FOR_BELOW(i, N) {
            const int row = tile_row<Real>(i);
            int marks[N];
            Real peak = peaks[i];
            FOR_BELOW(j, N) {
                marks[j] = marking == MARKED ? tiles.marks[row][tile_column(j)] : 0;
                weights.at[i][j] =
                    score_of<Bias>(head, weights.at[i][j], marks[j], piece.first + row, key + tile_column(j));
                peak = Peak::apply(peak, weights.at[i][j]);
            }
            peak = combine_in_tile_row<Peak>(peak);
            const Real shift = shift_for(peak), decay = exponential(peaks[i] - shift);
            peaks[i] = peak;
            if (tile_column(0) == 0)
                tiles.peaks[row] = peak;
            totals[i] *= decay;
            FOR_BELOW(j, N) {
                const Real weight = exponential(weights.at[i][j] - shift);
                totals[i] += weight;
                weights.at[i][j] = marks[j] & DROPPED ? 0 : weight;
                FOR_BELOW(chunk, CHUNKS) {
                    sums[chunk].at[i][j] *= decay;
                }
            }
        }
        add_weighted(tiles, sums, weights, rows_of<T>(head, HEAD_VALUE, key), piece.start);
    }

    FOR_BELOW(i, N) {
        const Index query = piece.first + tile_row<Real>(i);
        const Real total = combine_in_tile_row<Add>(totals[i]), factor = inverse_total(a, total) * (Real)a.kept_scale;
        if (query < a.queries.size && piece.start == 0 && tile_column(0) == 0)
            statistics_at<Real>(head, query) = {peaks[i], total};
        FOR_BELOW(chunk, CHUNKS) FOR_BELOW(j, N) {
            sums[chunk].at[i][j] *= factor;
        }
    }
    store_sums(rows_of<T>(head, HEAD_OUTPUT, piece.first), piece.start, sums, false);
}

/* cuDNN reads each example's number of queries, and of keys, from the device. */
DEVICE void write_lengths(const LengthArguments &a) {
    FOR_EACH(example, a.capacity) {
        a.query_lengths[example] = example < a.batch ? a.queries : 1;
        a.key_lengths[example] = example < a.batch ? a.keys : 1;
    }
}
