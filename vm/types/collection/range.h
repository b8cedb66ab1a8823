/* `range`, whose bounds and step must fit 64 bits. */
#pragma once

#include "vm/vm.h"

typedef struct Range {
    Object header;
    int64_t start, stop, step;
    uint64_t count;
} Range;

/* A step is: `if (left) { left--; give next; next += step; }`, with the sum wrapping. */
typedef struct RangeIterator {
    Object header;
    uint64_t next, step, left;
} RangeIterator;

extern const TypeSpec range_type, range_iterator_type;

/* `step` is not zero. */
static inline uint64_t range_count(int64_t start, int64_t stop, int64_t step) {
    if (step > 0)
        return start < stop ? ((uint64_t)stop - (uint64_t)start - 1) / (uint64_t)step + 1 : 0;
    return start > stop ? ((uint64_t)start - (uint64_t)stop - 1) / -(uint64_t)step + 1 : 0;
}

Value range_new(VM *vm, int64_t start, int64_t stop, int64_t step);
