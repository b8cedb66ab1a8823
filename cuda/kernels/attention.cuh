/* Attention by the online softmax, which ops/cpu/kernels/attention.c explains. A block takes one tile of queries. */
#pragma once

#include "cuda/kernels/attention_plain_cores.cuh"
#include "cuda/kernels/attention_tensor_cores.cuh"

/* After cuDNN: whether all of a tile's rows can stand, in which case this writes their statistics. */
template <typename Cores> DEVICE bool accept_rows(const Head &head, const Piece &piece) {
    const Index query = piece.first + (Index)threadIdx.x;
    const bool has_row = threadIdx.x < Cores::ROWS && query < head.a.queries.size;
    const float logsumexp = has_row ? logsumexp_at(head, query) : 0;
    if (__syncthreads_or(has_row && !is_plain_row(head.a, logsumexp)))
        return false;
    if (has_row && piece.start == 0)
        statistics_at<typename Cores::Real>(head, query) = {logsumexp, 1};
    return true;
}

/* Turns this thread's products in its row `i` into weights, and gives what the row's sums so far must be scaled by.
 * `own` has the total of this thread's columns alone. */
template <typename Bias, typename Cores, typename Real>
DEVICE Real weigh_row(Tiles<Cores> &tiles, const Head &head, Marking marking, Index query, Index key, int i,
                      Share<Cores> &weights, Statistics<Real> &own) {
    const int row = Cores::row(i);
    uint32_t dropped = 0;
    Real peak = own.peak;
    FOR_BELOW(j, Cores::HELD_COLUMNS) {
        const int mark = mark_at<Cores::COLUMNS>(tiles, marking, row, Cores::column(j));
        weights.at[i][j] = score_of<Bias>(head, weights.at[i][j], mark, query + row, key + Cores::column(j));
        peak = Peak::apply(peak, weights.at[i][j]);
        dropped |= (mark & DROPPED) << j;
    }
    peak = combine_neighbours<Peak, Cores::ROW_THREADS>(peak);
    if (Cores::column(0) == 0)
        tiles.peaks[row] = peak;
    const Real shift = shift_for(peak), decay = exponential(own.peak - shift);
    own = {peak, own.total * decay};
    FOR_BELOW(j, Cores::HELD_COLUMNS) {
        const Real weight = exponential(weights.at[i][j] - shift);
        own.total += weight;
        weights.at[i][j] = dropped >> j & DROPPED ? 0 : weight;
    }
    return decay;
}

template <typename Cores, int CHUNKS>
DEVICE void scale_row(Share<Cores> (&sums)[CHUNKS], int i, typename Cores::Real factor) {
    FOR_BELOW(chunk, CHUNKS) FOR_BELOW(j, Cores::HELD_COLUMNS) {
        sums[chunk].at[i][j] *= factor;
    }
}

template <typename T, typename Bias, template <typename> class CoresFor, int CHUNKS>
DEVICE void attend(const AttentionArguments &a) {
    using Cores = CoresFor<T>;
    using Real = Wide<T>;
    __shared__ Tiles<Cores> tiles;
    /* Under a causal mask the last queries cost the most, so they start first. */
    const Piece piece = piece_at<Cores, CHUNKS>(a.by_queries, (Index)(gridDim.x - 1 - blockIdx.x));
    const Head head = head_at(a, piece.head);
    if (a.logsumexps && accept_rows<Cores>(head, piece))
        return;

    Share<Cores> sums[CHUNKS] = {};
    Statistics<Real> rows[Cores::HELD_ROWS];
    FOR_BELOW(i, Cores::HELD_ROWS) {
        rows[i] = {-INFINITY, 0};
    }
    if (threadIdx.x < Cores::ROWS)
        tiles.peaks[threadIdx.x] = -INFINITY;
    __syncthreads();

    const Index end = clamped(piece.first + Cores::ROWS + a.lookahead, a.keys);
    NO_UNROLL for (Index key = clamped(piece.first - a.lookback, a.keys); key < end; key += Cores::COLUMNS) {
        const Marking marking = mark_tile<Cores::ROWS, Cores::COLUMNS>(tiles, head, piece.first, key);
        if (marking == NOTHING_COUNTS)
            continue;
        Share<Cores> weights =
            Cores::products(tiles.room, rows_of<T>(head, HEAD_QUERY, piece.first), rows_of<T>(head, HEAD_KEY, key));
        FOR_BELOW(i, Cores::HELD_ROWS) {
            scale_row<Cores>(sums, i, weigh_row<Bias>(tiles, head, marking, piece.first, key, i, weights, rows[i]));
        }
        Cores::add_weighted(tiles.room, sums, weights, rows_of<T>(head, HEAD_VALUE, key), piece.start);
    }

    FOR_BELOW(i, Cores::HELD_ROWS) {
        const Index query = piece.first + Cores::row(i);
        const Real total = combine_neighbours<Add, Cores::ROW_THREADS>(rows[i].total);
        if (query < a.queries.size && piece.start == 0 && Cores::column(0) == 0)
            statistics_at<Real>(head, query) = {rows[i].peak, total};
        scale_row<Cores>(sums, i, inverse_total(a, total) * (Real)a.kept_scale);
    }
    store_sums<Cores>(rows_of<T>(head, HEAD_OUTPUT, piece.first), piece.start, sums, false);
}

/* cuDNN reads each example's number of queries, and of keys, from the device. */
DEVICE void write_lengths(const LengthArguments &a) {
    FOR_EACH(example, a.capacity) {
        a.query_lengths[example] = example < a.batch ? a.queries : 1;
        a.key_lengths[example] = example < a.batch ? a.keys : 1;
    }
}
