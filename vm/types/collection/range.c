#include "vm/types/collection/range.h"

#include "vm/types/collection/item.h"
#include "vm/types/collection/sequence.h"

#include <inttypes.h>

static const Range *as_range(Value value) {
    return (const Range *)value.object;
}

Value range_new(VM *vm, int64_t start, int64_t stop, int64_t step) {
    Range *range = object_new(vm, &range_type);
    if (range) {
        range->start = start;
        range->stop = stop;
        range->step = step;
        range->count = step == 1 ? range_count(start, stop, 1) : range_count(start, stop, step);
    }
    return value_object(range);
}

NATIVE(range_construct) {
    if (value_is_empty(args[1]))
        return range_new(vm, 0, args[0].integer, 1);
    if (args[2].integer == 0)
        return vm_raise(vm, ValueError, "range() arg 3 must not be zero");
    return range_new(vm, args[0].integer, args[1].integer, args[2].integer);
}

static Value range_repr(VM *vm, Value self) {
    const Range *range = as_range(self);
    if (range->step == 1)
        return str_printf(vm, "range(%" PRId64 ", %" PRId64 ")", range->start, range->stop);
    return str_printf(vm, "range(%" PRId64 ", %" PRId64 ", %" PRId64 ")", range->start, range->stop, range->step);
}

/* Ranges with the same numbers have the same identity. */
typedef struct Identity {
    uint64_t count;
    int64_t start, step;
} Identity;

static Identity identity_of(const Range *range) {
    return (Identity){range->count, range->count > 0 ? range->start : 0, range->count > 1 ? range->step : 0};
}

static bool range_hash(VM *vm UNUSED, Value self, uint64_t *hash) {
    Identity identity = identity_of(as_range(self));
    *hash = hash_bytes((const char *)&identity, sizeof identity);
    return true;
}

static Value range_compare(VM *vm UNUSED, CompareOperator operation, Value self, Value other) {
    if (!value_is(other, &range_type) || (operation != COMPARE_EQUAL && operation != COMPARE_NOT_EQUAL))
        return VALUE_NOT_IMPLEMENTED;
    Identity left = identity_of(as_range(self)), right = identity_of(as_range(other));
    return value_bool(order_satisfies(operation, memcmp(&left, &right, sizeof left)));
}

static int range_truth(VM *vm UNUSED, Value self) {
    return as_range(self)->count > 0;
}

static int64_t range_length(VM *vm, Value self) {
    if (as_range(self)->count <= INT64_MAX)
        return (int64_t)as_range(self)->count;
    vm_raise(vm, OverflowError, "range() has too many items to count");
    return -1;
}

static int64_t clamp(__int128 number) {
    return number > INT64_MAX ? INT64_MAX : number < INT64_MIN ? INT64_MIN : (int64_t)number;
}

static Value range_get_item(VM *vm, Value self, Value key) {
    const Range *range = as_range(self);
    int64_t length = range_length(vm, self), index;
    if (length < 0)
        return VALUE_EMPTY;
    if (value_is_slice(key)) {
        SliceIndices picked;
        __int128 step = range->step;
        if (!slice_resolve(vm, as_slice(key), length, &picked))
            return VALUE_EMPTY;
        Value part = range_new(vm, clamp(range->start + picked.start * step), clamp(range->start + picked.stop * step),
                               clamp(picked.step * step));
        if (value_is_empty(part) || as_range(part)->count == (uint64_t)picked.count)
            return part;
        value_release(vm, part);
        return vm_raise(vm, OverflowError, "the bounds of a range must fit 64 bits");
    }
    if (!subscript_read(vm, key, "range indices must be integers or slices, not %s", &index))
        return VALUE_EMPTY;
    if (!index_fit(&index, length))
        return vm_raise(vm, IndexError, "range object index out of range");
    return value_int((int64_t)(range->start + (uint64_t)index * range->step));
}

typedef struct Search {
    Value wanted;
    uint64_t position;
} Search;

static int try_number(VM *vm, void *context, Value number) {
    Search *search = context;
    int equal = value_equal(vm, number, search->wanted);
    search->position += equal == 0;
    return equal;
}

static int find(VM *vm, Value self, Search *search) {
    const Range *range = as_range(self);
    if (search->wanted.tag != TAG_INT)
        return value_is_exactly(search->wanted, &int_type) ? 0 : for_each_item(vm, self, try_number, search);
    __int128 distance = (__int128)search->wanted.integer - range->start, position = distance / range->step;
    search->position = (uint64_t)position;
    return position * range->step == distance && position >= 0 && position < range->count;
}

static int range_contains(VM *vm, Value self, Value item) {
    return find(vm, self, &(Search){item, 0});
}

NATIVE(method_count) {
    int found = range_contains(vm, self, args[0]);
    return found < 0 ? VALUE_EMPTY : value_int(found);
}

NATIVE(method_index) {
    Search search = {args[0], 0};
    int found = find(vm, self, &search);
    if (found == 0)
        return vm_raise_repr(vm, ValueError, "%s is not in range", args[0]);
    return found < 0 ? VALUE_EMPTY : int_from_unsigned(vm, search.position);
}

static Value iterator_new(VM *vm, uint64_t first, uint64_t step, uint64_t count) {
    RangeIterator *iterator = object_new(vm, &range_iterator_type);
    if (iterator) {
        iterator->next = first;
        iterator->step = step;
        iterator->left = count;
    }
    return value_object(iterator);
}

static Value range_iterate(VM *vm, Value self) {
    return iterator_new(vm, as_range(self)->start, as_range(self)->step, as_range(self)->count);
}

NATIVE(method_reversed) {
    const Range *range = as_range(self);
    return iterator_new(vm, range->start + (range->count - 1) * range->step, -(uint64_t)range->step, range->count);
}

static Value iterator_next(VM *vm UNUSED, Value self) {
    RangeIterator *iterator = (RangeIterator *)self.object;
    if (iterator->left == 0)
        return VALUE_EMPTY;
    iterator->left--;
    iterator->next += iterator->step;
    return value_int((int64_t)(iterator->next - iterator->step));
}

GETTER(range_part) {
    return value_int(*(int64_t *)((char *)self.object + vm->variant));
}

static const NativeSpec methods[] = {
    {"__new__", range_construct, "start: int, stop: int = _, step: int = 1, /"},
    {"__reversed__", method_reversed, ""},
    {"count", method_count, "value, /"},
    {"index", method_index, "value, /"},
    {0},
};

static const GetterSpec getters[] = {
    {"start", range_part, .variant = offsetof(Range, start)},
    {"stop", range_part, .variant = offsetof(Range, stop)},
    {"step", range_part, .variant = offsetof(Range, step)},
    {0},
};

const TypeSpec range_type = {
    .name = "range",
    .size = sizeof(Range),
    .flags = TYPE_FINAL,
    .slots = {.repr = range_repr,
              .hash = range_hash,
              .truth = range_truth,
              .compare = range_compare,
              .length = range_length,
              .get_item = range_get_item,
              .contains = range_contains,
              .iterate = range_iterate},
    .methods = methods,
    .getters = getters,
};

const TypeSpec range_iterator_type = {
    .name = "range_iterator",
    .size = sizeof(RangeIterator),
    .flags = TYPE_FINAL,
    .slots = {.next = iterator_next},
};
