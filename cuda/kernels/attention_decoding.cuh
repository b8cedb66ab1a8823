/* Attention for a few queries and many keys, whose cost is reading the keys and values once.
 *
 * A block takes up to DECODING_ROWS queries that have the same keys, as those of grouped heads do, and one part of the
 * keys. In each round, every thread multiplies one key by all the queries; a team for each query turns those products
 * into weights; and the threads then share the values, LANES columns each. The block that finishes last merges the
 * parts, in their own order, so one launch does it all and results repeat. */
#pragma once

#include "cuda/kernels/attention_scores.cuh"

enum { TEAM = BLOCK_THREADS / DECODING_ROWS };

template <typename T, int LANES> struct alignas(sizeof(T) * LANES) Lanes { T items[LANES]; };

template <typename T, int LANES> DEVICE Lanes<T, LANES> lanes_at(const Matrix<T> &matrix, Index row, Index column) {
    return *(const Lanes<T, LANES> *)&matrix.at(row, column);
}

template <typename Real, int LANES> struct DecodingTiles {
    alignas(16) Real queries[DECODING_ROWS][DECODING_WIDTH];
    Real weights[DECODING_ROWS][BLOCK_THREADS], decays[DECODING_ROWS];
    Real sums[DECODING_ROWS][BLOCK_THREADS * LANES];
};

/* What one part knows of a row. */
template <typename Real> struct Partial : Statistics<Real> { Real sums[DECODING_WIDTH]; };

template <typename T, int LANES>
DEVICE void multiply_key(DecodingTiles<Wide<T>, LANES> &tiles, const Head &head, Index key) {
    const Matrix<T> keys = head.matrix<T>(HEAD_KEY);
    Wide<T> products[DECODING_ROWS] = {};
    UNROLL_BY_FOUR for (int column = 0; column < head.a.key_width; column += LANES) {
        const Lanes<T, LANES> lanes = lanes_at<T, LANES>(keys, key, column);
        FOR_BELOW(lane, LANES) FOR_BELOW(row, DECODING_ROWS) {
            products[row] = multiply_add(tiles.queries[row][column + lane], widen(lanes.items[lane]), products[row]);
        }
    }
    FOR_BELOW(row, DECODING_ROWS) {
        tiles.weights[row][threadIdx.x] = products[row];
    }
}

/* A team's turn: `count` products from `first` on become weights. `own` has the total of this thread's keys alone. */
template <typename Bias, typename Real, int LANES>
DEVICE void weigh_keys(DecodingTiles<Real, LANES> &tiles, const Head &head, const Member &member, Index query,
                       Index first, int count, Statistics<Real> *own) {
    constexpr int RUN = BLOCK_THREADS / TEAM;
    Real *weights = &tiles.weights[threadIdx.x / TEAM][member.number * RUN], peak = own->peak;
    int dropped = 0;
    Draws draws;
    NO_UNROLL for (int i = 0; i < RUN; i++) {
        const int place = member.number * RUN + i;
        const int mark = member.active && place < count ? mark_of(head, query, first + place, &draws) : OUTSIDE;
        weights[i] = score_of<Bias>(head, weights[i], mark, query, first + place);
        peak = Peak::apply(peak, weights[i]);
        dropped |= (mark & DROPPED) << i;
    }
    peak = combine_in_team<Peak>(member, peak);
    const Real shift = shift_for(peak), decay = exponential(own->peak - shift);
    *own = {peak, own->total * decay};
    FOR_BELOW(i, RUN) {
        const Real weight = exponential(weights[i] - shift);
        own->total += weight;
        weights[i] = dropped >> i & DROPPED ? 0 : weight;
    }
    if (member.number == 0)
        tiles.decays[threadIdx.x / TEAM] = decay;
}

template <typename T, int LANES>
DEVICE void add_values(const DecodingTiles<Wide<T>, LANES> &tiles, const Head &head, Index first, int count,
                       Wide<T> (&sums)[DECODING_ROWS][LANES]) {
    const int threads_log = (int)head.a.decoding.row_threads_log;
    const int column = ((int)threadIdx.x & ((1 << threads_log) - 1)) * LANES;
    if (column >= head.a.value_width)
        return;
    const Matrix<T> values = head.matrix<T>(HEAD_VALUE);
    FOR_BELOW(row, DECODING_ROWS) FOR_BELOW(lane, LANES) {
        sums[row][lane] *= tiles.decays[row];
    }
    UNROLL_BY_FOUR for (int key = (int)threadIdx.x >> threads_log; key < count; key += BLOCK_THREADS >> threads_log) {
        const Lanes<T, LANES> lanes = lanes_at<T, LANES>(values, first + key, column);
        FOR_BELOW(row, DECODING_ROWS) FOR_BELOW(lane, LANES) {
            sums[row][lane] = multiply_add(tiles.weights[row][key], widen(lanes.items[lane]), sums[row][lane]);
        }
    }
}

/* Other blocks wrote the parts, so they are read past this multiprocessor's cache. */
template <typename T>
DEVICE void merge_parts(const Head &head, const Member &member, Index query, const volatile Partial<Wide<T>> *parts) {
    using Real = Wide<T>;
    const Index count = head.a.decoding.parts.size;
    Real peak = -INFINITY;
    for (Index part = 0; part < count; part++)
        peak = Peak::apply(peak, (Real)parts[part].peak);
    for (int column = member.number; column < head.a.value_width; column += TEAM) {
        Real total = 0, sum = 0;
        for (Index part = 0; part < count; part++) {
            const Real decay = exponential(parts[part].peak - shift_for(peak));
            total = multiply_add((Real)parts[part].total, decay, total);
            sum = multiply_add((Real)parts[part].sums[column], decay, sum);
        }
        const Real factor = inverse_total(head.a, total) * (Real)head.a.kept_scale;
        head.matrix<T>(HEAD_OUTPUT).at(query, column) = narrow<T>(sum * factor);
        if (column == 0)
            statistics_at<Real>(head, query) = {peak, total};
    }
}

/* Whether every other part of the tile has been written. The whole block must call it. */
DEVICE bool arrives_last(const Decoding &decoding, Index tile) {
    __threadfence();
    __syncthreads();
    bool is_last = threadIdx.x == 0 && atomicAdd(&decoding.arrivals[tile], 1u) + 1 == (uint32_t)decoding.parts.size;
    if (is_last)
        decoding.arrivals[tile] = 0;
    __threadfence();
    return __syncthreads_or(is_last);
}

template <typename T, typename Bias, int LANES> DEVICE void decode(const AttentionArguments &a) {
    using Real = Wide<T>;
    __shared__ DecodingTiles<Real, LANES> tiles;
    const Decoding &decoding = a.decoding;
    const int team = (int)threadIdx.x / TEAM;
    Index part = (Index)blockIdx.x;
    const Index tile = divide(&part, decoding.parts);
    Index sharer = tile;
    Index query = divide(&sharer, decoding.tiles) * decoding.sharers;
    sharer = sharer * DECODING_ROWS + team;
    const Member member = {0, (int)threadIdx.x % TEAM, TEAM, 1, 0, sharer < decoding.sharers};
    query += member.active ? sharer : 0;
    const Head head = head_at(a, divide(&query, a.queries));
    for (int column = member.number; column < a.key_width; column += TEAM)
        tiles.queries[team][column] = widen(head.matrix<T>(HEAD_QUERY).at(query, column));

    Statistics<Real> own = {-INFINITY, 0};
    Real sums[DECODING_ROWS][LANES] = {};
    const Index start = decoding.first_key + part * decoding.part_keys;
    const Index end = clamped(start + decoding.part_keys, decoding.end_key);
    NO_UNROLL for (Index first = start; first < end; first += BLOCK_THREADS) {
        const int count = (int)clamped(end - first, BLOCK_THREADS);
        __syncthreads();
        if ((int)threadIdx.x < count)
            multiply_key<T>(tiles, head, first + (Index)threadIdx.x);
        __syncthreads();
        weigh_keys<Bias>(tiles, head, member, query, first, count, &own);
        __syncthreads();
        add_values<T>(tiles, head, first, count, sums);
    }
    FOR_BELOW(row, DECODING_ROWS) FOR_BELOW(lane, LANES) {
        tiles.sums[row][threadIdx.x * LANES + lane] = sums[row][lane];
    }
    own.total = combine_in_team<Add>(member, own.total); /* Its barrier is also for the sums. */

    const bool is_split = decoding.parts.size > 1;
    const Real factor = inverse_total(a, own.total) * (Real)a.kept_scale;
    Partial<Real> *parts = (Partial<Real> *)decoding.partials + (tile * DECODING_ROWS + team) * decoding.parts.size;
    for (int column = member.number; member.active && column < a.value_width; column += TEAM) {
        Real sum = 0;
        for (int place = column; place < BLOCK_THREADS * LANES; place += LANES << decoding.row_threads_log)
            sum += tiles.sums[team][place];
        if (is_split)
            parts[part].sums[column] = sum;
        else
            head.matrix<T>(HEAD_OUTPUT).at(query, column) = narrow<T>(sum * factor);
    }
    if (member.active && member.number == 0)
        (is_split ? parts[part] : statistics_at<Real>(head, query)) = own;
    if (is_split && arrives_last(decoding, tile) && member.active)
        merge_parts<T>(head, member, query, parts);
}
