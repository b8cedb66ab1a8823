/* Hashing and comparing the items of a container, with the common kinds answered inline. */
#pragma once

#include "vm/types/number/int.h"
#include "vm/types/text/str.h"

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

/* Whether a subclass has replaced a special method, so that its instances must not be read directly. */
static inline bool value_overrides(Value value, NameId special) {
    return value.object->type->overridden[special / 64] >> special % 64 & 1;
}

static inline void values_copy(Value *target, const Value *source, size_t count) {
    for (size_t i = 0; i < count; i++)
        target[i] = value_retain(source[i]);
}

static inline void values_release(VM *vm, const Value *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        value_release(vm, values[i]);
}

/* Calls `action` on each item until it gives something other than zero, and gives that: -1 is failure. */
static inline int for_each_item(VM *vm, Value iterable, int (*action)(VM *vm, void *context, Value item),
                                void *context) {
    Value iterator = value_iterate(vm, iterable), item;
    if (value_is_empty(iterator))
        return -1;
    int outcome = 0;
    while (outcome == 0 && vm_poll(vm) && !value_is_empty(item = value_next(vm, iterator))) {
        outcome = action(vm, context, item);
        value_release(vm, item);
    }
    value_release(vm, iterator);
    return vm_failed(vm) ? -1 : outcome;
}
