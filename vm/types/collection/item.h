/* Hashing and comparing the items of a container, with the common kinds answered inline. */
#pragma once

#include "vm/object/layout.h"

static inline bool item_hash(VM *vm, Value item, uint64_t *hash) {
    if (item.tag == TAG_INT)
        *hash = hash_integer(item.integer);
    else if (value_is_exactly(item, &str_type))
        *hash = str_hash(as_str(item));
    else
        return value_hash(vm, item, hash);
    return true;
}

/* As value_equal. Holds both items while script code runs, since that may take them out of their containers. */
static inline int item_equal(VM *vm, Value left, Value right) {
    if (value_identical(left, right))
        return 1;
    if (left.tag == TAG_INT && right.tag == TAG_INT)
        return 0;
    if (value_is_exactly(left, &str_type) && value_is_exactly(right, &str_type))
        return str_equal(as_str(left), as_str(right));
    int equal = value_equal(vm, value_retain(left), value_retain(right));
    value_release(vm, left);
    value_release(vm, right);
    return equal;
}

static inline void values_copy(Value *target, const Value *source, size_t count) {
    for (size_t i = 0; i < count; i++)
        target[i] = value_retain(value_load(source + i));
}

static inline void values_release(VM *vm, const Value *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        value_release(vm, values[i]);
}

/* Calls `action` on each item until it gives something other than zero, and gives that: -1 is failure. */
INLINE int for_each_item(VM *vm, Value iterable, int (*action)(VM *vm, void *context, Value item), void *context) {
    bool direct = value_is_exactly(iterable, &list_type) || value_is_exactly(iterable, &tuple_type);
    Value source = direct ? value_retain(iterable) : value_iterate(vm, iterable);
    if (value_is_empty(source))
        return -1;
    int outcome = 0;
    for (size_t i = 0; outcome == 0; i++) {
        Value item = !direct ? value_next(vm, source)
                     : i < sequence_items(source).count && vm_poll(vm)
                         ? value_retain(value_load(&sequence_items(source).items[i]))
                         : VALUE_EMPTY;
        if (value_is_empty(item))
            break;
        outcome = action(vm, context, item);
        value_release(vm, item);
    }
    value_release(vm, source);
    return vm_failed(vm) ? -1 : outcome;
}

/* As tuple_from_owned, for an iterator whose tuples are mostly unpacked and dropped: it keeps the latest in `*spare`,
 * and refills that if nothing else holds it. */
INLINE Value tuple_recycled(VM *vm, Value *spare, Value *owned, size_t count) {
    if (spare->tag != TAG_OBJECT || spare->object->references > 1) {
        Value fresh = tuple_from_owned(vm, owned, count);
        value_replace(vm, spare, value_retain(fresh));
        return fresh;
    }
    Value tuple = value_retain(value_load(spare));
    for (size_t i = 0; i < count; i++) {
        Value old = value_load(&as_tuple(tuple)->items[i]);
        as_tuple(tuple)->items[i] = value_load(owned + i);
        owned[i] = old;
    }
    values_release(vm, owned, count);
    return tuple;
}
