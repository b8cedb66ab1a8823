/* `list`. Script code can change a list at any call, so a loop that makes one reads `items` and `count` afresh. */
#pragma once

#include "vm/types/collection/tuple.h"

struct List {
    Object header;
    size_t count;
    Value *items;
    size_t capacity;
};

/* What `iter` gives for a list or a tuple. `sequence` becomes NULL at the end. */
typedef struct SequenceIterator {
    Object header;
    Object *sequence;
    size_t index;
} SequenceIterator;

extern const TypeSpec list_type, list_iterator_type, tuple_iterator_type;

static inline bool value_is_list(Value value) {
    return value.tag == TAG_OBJECT && value.object->type->spec == &list_type;
}

static inline List *as_list(Value value) {
    return (List *)value.object;
}

/* An empty list, with room for `capacity` items. */
List *list_new(VM *vm, size_t capacity);
Value list_from_array(VM *vm, const Value *items, size_t count);
/* `list(iterable)` */
Value list_from_iterable(VM *vm, Value iterable);

/* Makes room for `extra` more items. */
MUST_CHECK bool list_reserve(VM *vm, List *list, size_t extra);

/* Consumes `owned`, even on failure, and fails if it is empty, so that a constructor can be passed. */
MUST_CHECK static inline bool list_append_owned(VM *vm, List *list, Value owned) {
    if (UNLIKELY(value_is_empty(owned) || (list->count == list->capacity && !list_reserve(vm, list, 1)))) {
        value_release(vm, owned);
        return false;
    }
    list->items[list->count++] = owned;
    return true;
}

MUST_CHECK static inline bool list_append(VM *vm, List *list, Value item) {
    return list_append_owned(vm, list, value_retain(item));
}

MUST_CHECK bool list_insert(VM *vm, List *list, size_t index, Value item);
MUST_CHECK bool list_extend(VM *vm, List *list, Value iterable);
/* Removes the item at `index`, which must exist, and gives it. */
Value list_take(List *list, size_t index);
void list_reverse(List *list);
void list_clear(VM *vm, List *list);
/* Stable. `key` may be empty or None. */
MUST_CHECK bool list_sort(VM *vm, List *list, Value key, bool reverse);

/* Borrowed items. */
typedef struct ValueSpan {
    Value *items;
    size_t count;
} ValueSpan;

static inline bool value_is_list_or_tuple(Value value) {
    return value_is_list(value) || value_is_tuple(value);
}

/* The items of a list or a tuple, as they are now. */
static inline ValueSpan sequence_items(Value sequence) {
    if (value_is_list(sequence))
        return (ValueSpan){as_list(sequence)->items, as_list(sequence)->count};
    return (ValueSpan){as_tuple(sequence)->items, as_tuple(sequence)->count};
}
