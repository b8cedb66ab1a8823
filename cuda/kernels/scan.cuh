/* A running combination. A thread, or a warp where a line's elements are neighbours, takes one segment of a line:
 * first for its total, and once the totals have been scanned in their turn, for its results. */
#pragma once

#include "cuda/kernels/combine.cuh"

template <typename T, typename Combine, bool FOR_TOTALS> DEVICE void scan(const ScanArguments &a) {
    Wide<T> *totals = (Wide<T> *)a.totals;
    const Index stride = a.segments.inner.size;
    FOR_EACH(item, a.segments.count) {
        const LinePoint segment = line_point(a.segments, item);
        const Index first = segment.position * SCAN_SEGMENT;
        const bool carries = !FOR_TOTALS && first > 0;
        Wide<T> value = carries ? totals[item - stride] : Wide<T>();
        for (Index step = first; step < first + SCAN_SEGMENT && step < a.length; step++) {
            Index offset =
                (segment.outer * a.length + (a.reverse ? a.length - 1 - step : step)) * stride + segment.inner;
            Wide<T> next = widen(((const T *)a.input)[offset]);
            value = carries || step > first ? Combine::apply(value, next) : next;
            if (!FOR_TOTALS)
                ((T *)a.output)[offset] = narrow<T>(value);
        }
        if (FOR_TOTALS)
            totals[item] = value;
    }
}

/* Gives each thread the combination of its value and those of the threads before it, and stores that of all. */
template <typename Combine, typename T> DEVICE T scan_in_warp(T value, T *total) {
    *total = value;
    UNROLL for (int distance = 1; distance < WARP_THREADS; distance *= 2) {
        const T other = exchange_in_warp(*total, distance);
        const bool other_is_first = threadIdx.x & distance;
        value = other_is_first ? Combine::apply(other, value) : value;
        *total = other_is_first ? Combine::apply(other, *total) : Combine::apply(*total, other);
    }
    return value;
}

template <typename T, typename Combine, bool FOR_TOTALS> DEVICE void scan_by_warps(const ScanArguments &a) {
    constexpr int ROUNDS = WARP_SCAN_SEGMENT / WARP_THREADS;
    Wide<T> *totals = (Wide<T> *)a.totals;
    const int lane = threadIdx.x % WARP_THREADS;
    FOR_EACH(thread, a.segments.count * WARP_THREADS) {
        const Index item = thread / WARP_THREADS;
        const LinePoint segment = line_point(a.segments, item);
        const Index first = segment.position * WARP_SCAN_SEGMENT;
        auto offset_of = [&](Index step) {
            return segment.outer * a.length + (a.reverse ? a.length - 1 - step : step);
        };
        /* All are asked for before any is needed. What lies past the line's end comes after every result. */
        T values[ROUNDS];
        UNROLL for (int round = 0; round < ROUNDS; round++) {
            const Index step = first + round * WARP_THREADS + lane;
            values[round] = step < a.length ? ((const T *)a.input)[offset_of(step)] : T();
        }
        const bool carries = !FOR_TOTALS && first > 0;
        Wide<T> carry = carries ? totals[item - 1] : Wide<T>(), total;
        UNROLL for (int round = 0; round < ROUNDS; round++) {
            const Index step = first + round * WARP_THREADS + lane;
            if (step - lane >= a.length)
                break;
            const Wide<T> value = scan_in_warp<Combine>(widen(values[round]), &total);
            if (!FOR_TOTALS && step < a.length)
                ((T *)a.output)[offset_of(step)] =
                    narrow<T>(carries || round > 0 ? Combine::apply(carry, value) : value);
            carry = carries || round > 0 ? Combine::apply(carry, total) : total;
        }
        if (FOR_TOTALS && lane == 0)
            totals[item] = carry;
    }
}
