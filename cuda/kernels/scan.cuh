/* A running combination. Each thread takes one segment of a line: first for its total, and once the totals have been
 * scanned in their turn, for its results. */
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
