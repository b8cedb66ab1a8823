/* What all of attention's kernels know about one score: where its operands are, and what hides or drops it. */
#pragma once

#include "cuda/kernels/attention_arguments.h"
#include "cuda/kernels/combine.cuh"
#include "ops/device/formulas/random.h"

/* These loops index arrays that must stay in registers, under the host's compiler too. */
#ifdef __CUDA_ARCH__
#define IN_REGISTERS UNROLL
#else
#define IN_REGISTERS _Pragma("GCC unroll 16")
#endif
#define FOR_BELOW(i, count) IN_REGISTERS for (int i = 0; i < (count); i++)

DEVICE float multiply_add(float a, float b, float c) {
    return __fmaf_rn(a, b, c);
}

DEVICE double multiply_add(double a, double b, double c) {
    return __fma_rn(a, b, c);
}

DEVICE float exponential(float x) {
    return expf(x);
}

DEVICE double exponential(double x) {
    return exp(x);
}

/* A NaN score is passed over here, and spoils the row's total instead. */
struct Peak {
    template <typename Real> DEVICE Real apply(Real peak, Real score) {
        return score > peak ? score : peak;
    }
};

/* Gives each of THREADS neighbours the combination of their values. The whole warp must call it. */
template <typename Combine, int THREADS, typename Real> DEVICE Real combine_neighbours(Real value) {
    UNROLL for (int distance = 1; distance < THREADS; distance *= 2) {
        value = Combine::apply(value, exchange_in_warp(value, distance));
    }
    return value;
}

DEVICE Index clamped(Index place, Index limit) {
    return place < 0 ? 0 : place < limit ? place : limit;
}

/* One head's matrix of an operand. */
template <typename T> struct Matrix {
    T *address;
    Index row_stride, column_stride;
    __device__ __forceinline__ T &at(Index row, Index column) const {
        return address[row * row_stride + column * column_stride];
    }
};

struct Head {
    const AttentionArguments &a;
    Index number;
    Place<HEAD_OPERANDS> place;
    template <typename T> __device__ __forceinline__ Matrix<T> matrix(int operand) const {
        const HeadMatrix &all = a.matrices[operand];
        return {(T *)all.address + place.offsets[operand], all.row_stride, all.column_stride};
    }
    /* A query's place among those of all heads. */
    __device__ __forceinline__ Index row(Index query) const {
        return number * a.queries.size + query;
    }
};

DEVICE Head head_at(const AttentionArguments &a, Index number) {
    return {a, number, locate(Place<HEAD_OPERANDS>{}, a.axes, a.rank, number)};
}

/* The bits of a score's mark. What is beyond the last query or key is OUTSIDE too. */
enum { OUTSIDE = 1, HIDDEN = 2, DROPPED = 4 };

/* The last random block, which serves four neighbouring keys. */
struct Draws {
    uint64_t index = ~0ull;
    RandomBlock block = {};
};

DEVICE bool is_dropped(const AttentionArguments &a, uint64_t place, Draws *draws) {
    if (draws->index != place / 4)
        *draws = {place / 4, philox(a.seed, a.draw, place / 4)};
    const uint32_t *words = draws->block.words;
    uint32_t word = place & 2 ? (place & 1 ? words[3] : words[2]) : (place & 1 ? words[1] : words[0]);
    return word >> 8 < a.least_kept;
}

DEVICE int mark_of(const Head &head, Index query, Index key, Draws *draws) {
    const AttentionArguments &a = head.a;
    if (query >= a.queries.size || key >= a.keys || key < query - a.lookback || key > query + a.lookahead)
        return OUTSIDE;
    int mark = 0;
    if (a.matrices[HEAD_MASK].address && head.matrix<bool>(HEAD_MASK).at(query, key) == (bool)a.mask_hides)
        mark = HIDDEN;
    if (a.least_kept > 0 && is_dropped(a, (uint64_t)head.row(query) * a.keys.written + key, draws))
        mark |= DROPPED;
    return mark;
}

template <typename Bias, typename Real>
DEVICE Real score_of(const Head &head, Real product, int mark, Index query, Index key) {
    if (mark & (OUTSIDE | HIDDEN))
        return mark & OUTSIDE ? (Real)-INFINITY : (Real)head.a.fill;
    Real score = product * (Real)head.a.scale;
    if (head.a.matrices[HEAD_BIAS].address)
        score += (Real)widen(head.matrix<Bias>(HEAD_BIAS).at(query, key));
    return score;
}

/* What to take from a row's scores before exp. With every key hidden, that gives weights of 0 and not NaN. */
template <typename Real> DEVICE Real shift_for(Real peak) {
    return peak == -INFINITY ? 0 : peak;
}

template <typename Real> DEVICE Real inverse_total(const AttentionArguments &a, Real total) {
    return total == 0 && a.zeroes_empty_rows ? 0 : 1 / total;
}

/* Whether hidden keys weigh nothing in a row that has this score. exp gives 0 below -750, in float64 too. */
template <typename Real> DEVICE bool hidden_keys_vanish(const AttentionArguments &a, Real score) {
    return (Real)a.fill == -INFINITY || score - (Real)a.fill > 750;
}

/* Whether cuDNN can be trusted with a row. It gives hidden keys no weight whatever their fill, promises nothing for a
 * row that sees none, and keeps the log-sum-exp in one float, where a bias such as -1e9 rounds the sum away. */
DEVICE bool is_plain_row(const AttentionArguments &a, float logsumexp) {
    return fabsf(logsumexp) < 8192 && (!a.matrices[HEAD_MASK].address || hidden_keys_vanish(a, logsumexp));
}

DEVICE float &logsumexp_at(const Head &head, Index query) {
    return head.a.logsumexps[(int64_t)head.number * head.a.logsumexp_stride.written + query];
}

template <typename Real> struct Statistics { Real peak, total; };

template <typename Real> DEVICE Statistics<Real> &statistics_at(const Head &head, Index query) {
    return ((Statistics<Real> *)head.a.statistics)[head.row(query)];
}
