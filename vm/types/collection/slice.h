/* `slice`, and how a subscript picks from a sequence. */
#pragma once

#include "vm/vm.h"

typedef struct Slice {
    Object header;
    Value start, stop, step; /* None where it was left out. */
} Slice;

extern const TypeSpec slice_type;

static inline bool value_is_slice(Value value) {
    return value_is_exactly(value, &slice_type);
}

static inline Slice *as_slice(Value value) {
    return (Slice *)value.object;
}

/* An empty argument stands for None. */
Value slice_new(VM *vm, Value start, Value stop, Value step);

/* The `count` positions `start`, `start + step` and so on. */
typedef struct SliceIndices {
    int64_t start, stop, step, count;
} SliceIndices;

/* Two steps, because the first can run script code (__index__), which may change the sequence's length. */
MUST_CHECK bool slice_unpack(VM *vm, const Slice *slice, SliceIndices *indices);
void slice_fit(SliceIndices *indices, int64_t length);

/* Both steps, for a length that cannot change. */
MUST_CHECK bool slice_resolve(VM *vm, const Slice *slice, int64_t length, SliceIndices *indices);

/* Reads one bound by __index__, clamped to 64 bits. None and the empty value leave `*bound` alone. */
MUST_CHECK bool slice_read_bound(VM *vm, Value value, int64_t *bound);
