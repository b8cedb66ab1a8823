#include "vm/types/collection/item.h"
#include "vm/types/collection/range.h"
#include "vm/types/collection/reversed.h"
#include "vm/types/collection/sequence.h"

enum { SHRINK_ABOVE = 1024, FETCH_AHEAD = 8 };

static bool set_capacity(VM *vm, List *list, size_t capacity) {
    Value *items = memory_resize(&vm->allocator, list->items, list->capacity * sizeof(Value), capacity * sizeof(Value));
    if (items) {
        list->items = items;
        list->capacity = capacity;
    }
    return items;
}

bool list_reserve(VM *vm, List *list, size_t extra) {
    if (extra <= list->capacity - list->count)
        return true;
    size_t needed = list->count + extra, grown = list->capacity + list->capacity / 2 + 4;
    if (extra < PTRDIFF_MAX / sizeof(Value) / 2 && set_capacity(vm, list, needed > grown ? needed : grown))
        return true;
    vm_raise_out_of_memory(vm);
    return false;
}

static void give_back_spare_room(VM *vm, List *list) {
    if (UNLIKELY(list->capacity > SHRINK_ABOVE && list->count < list->capacity / 4))
        set_capacity(vm, list, list->count * 2 + 4);
}

List *list_new(VM *vm, size_t capacity) {
    List *list = object_new_of(vm, vm->list_class, 0);
    if (!list || capacity == 0)
        return list;
    list->items = vm_allocate(vm, capacity <= PTRDIFF_MAX / sizeof(Value) ? capacity * sizeof(Value) : PTRDIFF_MAX);
    if (!list->items) {
        object_release(vm, list);
        return NULL;
    }
    list->capacity = capacity;
    return list;
}

Value list_from_array(VM *vm, const Value *items, size_t count) {
    List *list = list_new(vm, count);
    if (list)
        values_copy(list->items, items, list->count = count);
    return value_object(list);
}

Value list_from_iterable(VM *vm, Value iterable) {
    List *list = list_new(vm, 0);
    if (list && list_extend(vm, list, iterable))
        return value_object(list);
    object_release(vm, list);
    return VALUE_EMPTY;
}

static int append_item(VM *vm, void *list, Value item) {
    return list_append(vm, list, item) ? 0 : -1;
}

bool list_extend(VM *vm, List *list, Value iterable) {
    if (value_is_list_or_tuple(iterable) &&
        (!OVERRIDES(iterable.object->type, __iter__) || iterable.object == &list->header)) {
        size_t count = sequence_items(iterable).count;
        if (!list_reserve(vm, list, count))
            return false;
        if (count > 0)
            values_copy(list->items + list->count, sequence_items(iterable).items, count);
        list->count += count;
        return true;
    }
    if (value_is_exactly(iterable, &range_type)) {
        const Range *range = (const Range *)iterable.object;
        if (!list_reserve(vm, list, range->count))
            return false;
        for (uint64_t i = 0; i < range->count && vm_poll_seldom(vm, i); i++)
            list->items[list->count++] = value_int((int64_t)(range->start + i * range->step));
        return !vm_failed(vm);
    }
    return for_each_item(vm, iterable, append_item, list) == 0;
}

bool list_insert(VM *vm, List *list, size_t index, Value item) {
    if (!list_reserve(vm, list, 1))
        return false;
    memmove(list->items + index + 1, list->items + index, (list->count++ - index) * sizeof(Value));
    list->items[index] = value_retain(item);
    return true;
}

Value list_take(List *list, size_t index) {
    Value item = list->items[index];
    if (index < --list->count)
        memmove(list->items + index, list->items + index + 1, (list->count - index) * sizeof(Value));
    return item;
}

void list_reverse(List *list) {
    for (size_t low = 0, high = list->count; low + 1 < high; low++) {
        Value item = list->items[low];
        list->items[low] = list->items[--high];
        list->items[high] = item;
    }
}

void list_clear(VM *vm, List *list) {
    List old = *list;
    list->items = NULL;
    list->count = list->capacity = 0;
    for (size_t i = 0; i < old.count; i++) {
        if (i + FETCH_AHEAD < old.count && old.items[i + FETCH_AHEAD].tag == TAG_OBJECT)
            __builtin_prefetch(old.items[i + FETCH_AHEAD].object, 1);
        value_release(vm, old.items[i]);
    }
    vm_deallocate(vm, old.items, old.capacity * sizeof(Value));
}

static void list_traverse(Object *self, Visitor *visitor) {
    List *list = (List *)self;
    for (size_t i = 0; i < list->count; i++)
        visit_value(visitor, &list->items[i]);
}

static void list_destroy(VM *vm, Object *self) {
    list_clear(vm, (List *)self);
}

static void close_holes(List *list, size_t from) {
    size_t kept = from;
    for (size_t i = from; i < list->count; i++)
        if (!value_is_empty(list->items[i]))
            list->items[kept++] = list->items[i];
    list->count = kept;
}

/* Puts `source`, or nothing, in place of the picked items. These go to `removed`, to be released only when the list is
 * whole again. */
static bool replace_picked(VM *vm, List *list, SliceIndices picked, const Tuple *source, Value *removed) {
    size_t added = source ? source->count : 0, count = picked.count;
    if (picked.step != 1 && source && added != count)
        return vm_fail(vm, ValueError, "attempt to assign sequence of size %zu to extended slice of size %zu", added,
                       count);
    if (added > count && !list_reserve(vm, list, added - count))
        return false;
    for (int64_t i = 0; i < picked.count; i++)
        removed[i] = value_take(&list->items[picked.start + i * picked.step]);
    if (picked.step == 1 && added != count) {
        Value *start = list->items + picked.start;
        memmove(start + added, start + count, (list->count - picked.start - count) * sizeof(Value));
        list->count += added - count;
    } else if (!source && count > 0) {
        close_holes(list, picked.step > 0 ? picked.start : picked.start + (picked.count - 1) * picked.step);
    }
    for (int64_t i = 0; i < (int64_t)added; i++)
        list->items[picked.start + i * picked.step] = value_retain(source->items[i]);
    give_back_spare_room(vm, list);
    return true;
}

static bool set_slice(VM *vm, List *list, const Slice *slice, Value iterable) {
    SliceIndices picked;
    if (!slice_unpack(vm, slice, &picked))
        return false;
    Tuple *source = NULL;
    if (!value_is_empty(iterable)) {
        if (!value_is_iterable(vm, iterable))
            return vm_fail(vm, TypeError,
                           picked.step == 1 ? "can only assign an iterable" : "must assign iterable to extended slice");
        if (!(source = as_tuple(tuple_from_iterable(vm, iterable))))
            return false;
    }
    slice_fit(&picked, (int64_t)list->count);
    Value *removed = vm_allocate(vm, picked.count * sizeof(Value));
    bool replaced = removed && replace_picked(vm, list, picked, source, removed);
    if (replaced)
        values_release(vm, removed, picked.count);
    vm_deallocate(vm, removed, picked.count * sizeof(Value));
    object_release(vm, source);
    return replaced;
}

static bool list_set_item(VM *vm, Value self, Value key, Value value) {
    List *list = as_list(self);
    if (value_is_slice(key))
        return set_slice(vm, list, as_slice(key), value);
    int64_t index;
    if (!subscript_read(vm, key, "list indices must be integers or slices, not %s", &index))
        return false;
    if (!index_fit(&index, list->count))
        return vm_fail(vm, IndexError, "list assignment index out of range");
    if (value_is_empty(value))
        value_release(vm, list_take(list, index));
    else
        value_replace(vm, &list->items[index], value_retain(value));
    return true;
}

static Value list_binary(VM *vm, BinaryOperator operation, Value left, Value right) {
    return sequence_binary(vm, &list_type, operation, left, right);
}

static Value list_in_place(VM *vm, BinaryOperator operation, Value self, Value other) {
    List *list = as_list(self);
    if (operation == BINARY_ADD)
        return list_extend(vm, list, other) ? value_retain(self) : VALUE_EMPTY;
    size_t times, total;
    int found = repetition_read(vm, &list_type, self, other, &self, &times);
    if (found <= 0)
        return found < 0 ? VALUE_EMPTY : VALUE_NOT_IMPLEMENTED;
    size_t length = list->count;
    if (times == 0)
        list_clear(vm, list);
    else if (repetition_size(vm, length, times, sizeof(Value), &total) && list_reserve(vm, list, total - length))
        for (; list->count < total; list->count += length)
            values_copy(list->items + list->count, list->items, length);
    else
        return VALUE_EMPTY;
    return value_retain(self);
}

NATIVE(method_init) {
    list_clear(vm, as_list(self));
    return value_none_if(value_is_empty(args[0]) || list_extend(vm, as_list(self), args[0]));
}

NATIVE(method_append) {
    return value_none_if(list_append(vm, as_list(self), args[0]));
}

NATIVE(method_clear) {
    list_clear(vm, as_list(self));
    return VALUE_NONE;
}

NATIVE(method_copy) {
    return list_from_array(vm, as_list(self)->items, as_list(self)->count);
}

NATIVE(method_extend) {
    return value_none_if(list_extend(vm, as_list(self), args[0]));
}

NATIVE(method_insert) {
    return value_none_if(list_insert(vm, as_list(self), bound_fit(args[0].integer, as_list(self)->count), args[1]));
}

NATIVE(method_pop) {
    List *list = as_list(self);
    int64_t index = args[0].integer;
    if (!index_fit(&index, list->count))
        return vm_raise(vm, IndexError, list->count ? "pop index out of range" : "pop from empty list");
    Value item = list_take(list, index);
    give_back_spare_room(vm, list);
    return item;
}

NATIVE(method_remove) {
    int64_t position = sequence_find(vm, self, args[0], 0, SIZE_MAX);
    if (position == FIND_ABSENT)
        return vm_raise(vm, ValueError, "list.remove(x): x not in list");
    if (position >= 0 && (size_t)position < as_list(self)->count)
        value_release(vm, list_take(as_list(self), position));
    return value_none_if(position >= 0);
}

NATIVE(method_reverse) {
    list_reverse(as_list(self));
    return VALUE_NONE;
}

NATIVE(method_reversed) {
    return reversed_new(vm, self, (int64_t)as_list(self)->count);
}

NATIVE(method_sort) {
    return value_none_if(list_sort(vm, as_list(self), args[0], args[1].integer));
}

static const NativeSpec methods[] = {
    {"__init__", method_init, "iterable = _, /"},
    {"__reversed__", method_reversed, ""},
    {"append", method_append, "object, /"},
    {"clear", method_clear, ""},
    {"copy", method_copy, ""},
    {"count", sequence_count, "value, /"},
    {"extend", method_extend, "iterable, /"},
    {"index", sequence_index, "value, start = _, stop = _, /"},
    {"insert", method_insert, "index: int, object, /"},
    {"pop", method_pop, "index: int = -1, /"},
    {"remove", method_remove, "value, /"},
    {"reverse", method_reverse, ""},
    {"sort", method_sort, "*, key = None, reverse: int = 0"},
    {0},
};

const TypeSpec list_type = {
    .name = "list",
    .size = sizeof(List),
    .flags = TYPE_SEQUENCE,
    .binary_operators = OPERATOR(BINARY_ADD) | OPERATOR(BINARY_MULTIPLY),
    .in_place_operators = OPERATOR(BINARY_ADD) | OPERATOR(BINARY_MULTIPLY),
    .slots = {.traverse = list_traverse,
              .destroy = list_destroy,
              .repr = sequence_repr,
              .compare = sequence_compare,
              .binary = list_binary,
              .in_place = list_in_place,
              .length = sequence_length,
              .get_item = sequence_get_item,
              .set_item = list_set_item,
              .contains = sequence_contains,
              .iterate = sequence_iterate},
    .methods = methods,
};
