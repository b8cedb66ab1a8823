/* What the sequence types share. Where a function takes `self`, that is a list or a tuple. */
#pragma once

#include "vm/types/collection/list.h"
#include "vm/types/collection/slice.h"

/* Reads a subscript that is not a slice. `complaint` is the TypeError's text, with a `%s` for the type of `key`. */
MUST_CHECK bool subscript_read(VM *vm, Value key, const char *complaint, int64_t *index);

/* Counts a negative index from the end, and says whether it then lies inside. */
static inline bool index_fit(int64_t *index, size_t length) {
    if (*index < 0)
        *index += (int64_t)length;
    return (uint64_t)*index < length;
}

/* The same for a bound, which is clamped instead. */
static inline size_t bound_fit(int64_t bound, size_t length) {
    if (bound < 0)
        return -(uint64_t)bound > length ? 0 : length + bound;
    return (uint64_t)bound > length ? length : (size_t)bound;
}

/* For `sequence * times`, in either order: 1 with both found, 0 if the other operand is no integer, or -1. */
int repetition_read(VM *vm, const TypeSpec *spec, Value left, Value right, Value *sequence, size_t *times);
/* `length * times`, if that many items of `item_size` bytes could exist. */
MUST_CHECK bool repetition_size(VM *vm, size_t length, size_t times, size_t item_size, size_t *total);
/* The result when `+` or `*` has an operand that the sequence type `spec` does not take. */
Value sequence_refuse(VM *vm, const TypeSpec *spec, BinaryOperator operation, Value left, Value right);

Value sequence_repr(VM *vm, Value self);
Value sequence_compare(VM *vm, CompareOperator operation, Value self, Value other);
Value sequence_binary(VM *vm, const TypeSpec *spec, BinaryOperator operation, Value left, Value right);
int64_t sequence_length(VM *vm, Value self);
Value sequence_get_item(VM *vm, Value self, Value key);
int sequence_contains(VM *vm, Value self, Value item);
Value sequence_iterate(VM *vm, Value self);
Value sequence_index(NATIVE_PARAMETERS);
Value sequence_count(NATIVE_PARAMETERS);

/* The first position in [start, stop) that holds `item`, or one of these. */
enum { FIND_FAILED = -1, FIND_ABSENT = -2 };
int64_t sequence_find(VM *vm, Value self, Value item, size_t start, size_t stop);
