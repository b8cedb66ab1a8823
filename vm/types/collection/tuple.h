/* `tuple`. */
#pragma once

#include "vm/vm.h"

struct Tuple {
    Object header;
    size_t count;
    Value items[];
};

extern const TypeSpec tuple_type;

static inline bool value_is_tuple(Value value) {
    return value.tag == TAG_OBJECT && value.object->type->spec == &tuple_type;
}

static inline Tuple *as_tuple(Value value) {
    return (Tuple *)value.object;
}

/* Its items are empty: the caller stores an owned value in each before a script sees it, or releases it. */
Tuple *tuple_new(VM *vm, size_t count);
Value tuple_from_array(VM *vm, const Value *items, size_t count);
/* Consumes the items, even on failure, and fails if one is empty, so that constructors can be passed. */
Value tuple_from_owned(VM *vm, const Value *owned, size_t count);
#define TUPLE_OF_OWNED(vm, ...)                                                                                        \
    tuple_from_owned(vm, (Value[]){__VA_ARGS__}, sizeof((Value[]){__VA_ARGS__}) / sizeof(Value))
Value tuple_from_integers(VM *vm, const int64_t *integers, size_t count);
/* `tuple(iterable)` */
Value tuple_from_iterable(VM *vm, Value iterable);
