/* What can be done to any value, as the language does it: through a native slot, or a script's special method.
 * Any of these can run script code, and each checks the C stack before it does. */
#pragma once

#include "vm/object/object.h"

/* Calls. `args` holds `count` positional values, then one for each Str in `keywords`, which may be NULL. */
Value value_call(VM *vm, Value callee, const Value *args, size_t count, const Tuple *keywords);
/* `callee(first, *args)`, and `callee(*args, **options)` where `options` may be NULL. */
Value value_call_prepending(VM *vm, Value callee, Value first, const Value *args, size_t count, const Tuple *keywords);
Value value_call_with_dict(VM *vm, Value callee, const Value *args, size_t count, const Dict *options);
/* `self.name(*args)`. */
Value value_call_method(VM *vm, Value self, Str *name, const Value *args, size_t count);
/* The same, looking on the type alone as for special methods. If there is none: empty, with no exception pending. */
Value value_call_special(VM *vm, Value self, Str *name, const Value *args, size_t count);
bool value_is_callable(VM *vm, Value value);
/* `function` bound to `self`. */
Value method_new(VM *vm, Value function, Value self);

/* Attributes. An empty `value` deletes. */
Value value_get_attribute(VM *vm, Value self, Str *name);
bool value_set_attribute(VM *vm, Value self, Str *name, Value value);
/* If there is no such attribute: empty, with no exception pending, and none was made. */
Value value_find_attribute(VM *vm, Value self, Str *name);
/* What `object.__getattribute__` and `object.__setattr__` do, for slots that add to them. `missing` may be NULL. */
Value object_get_attribute(VM *vm, Value self, Str *name, bool *missing);
bool object_set_attribute(VM *vm, Value self, Str *name, Value value);
/* The sorted list that `dir` gives. */
Value value_dir(VM *vm, Value self);

/* Containers. An empty `value` deletes. */
int64_t value_length(VM *vm, Value self);
Value value_get_item(VM *vm, Value self, Value key);
bool value_set_item(VM *vm, Value self, Value key, Value value);
int value_contains(VM *vm, Value container, Value item);

/* Iteration. At the end value_next gives empty with no exception pending, so a loop ends by asking vm_failed. */
Value value_iterate(VM *vm, Value iterable);
Value value_next(VM *vm, Value iterator);
bool value_is_iterable(VM *vm, Value value);
bool value_is_iterator(VM *vm, Value value);

/* Operators. */
Value value_binary(VM *vm, BinaryOperator operation, Value left, Value right);
Value value_in_place(VM *vm, BinaryOperator operation, Value left, Value right);
Value value_unary(VM *vm, UnaryOperator operation, Value self);
bool value_has_unary(VM *vm, UnaryOperator operation, Value self);
Value value_compare(VM *vm, CompareOperator operation, Value left, Value right);
/* The truth of the comparison. */
int value_compare_truth(VM *vm, CompareOperator operation, Value left, Value right);
/* `left is right or left == right`, as containers ask. */
int value_equal(VM *vm, Value left, Value right);
int value_truth(VM *vm, Value self);
bool value_hash(VM *vm, Value self, uint64_t *hash);
/* A `hash` slot that goes by identity, as object's does. */
bool object_hash(VM *vm, Value self, uint64_t *hash);

/* Whether `order`, which is negative, zero or positive, satisfies the comparison. */
static inline bool order_satisfies(CompareOperator operation, int order) {
    static const uint8_t accepted[] = {1, 3, 2, 5, 4, 6};
    return accepted[operation] >> (1 + (order > 0) - (order < 0)) & 1;
}

/* Conversions: by __index__, with OverflowError past 64 bits; and by __float__ or __index__. */
bool value_to_int(VM *vm, Value value, int64_t *integer);
bool value_to_float(VM *vm, Value value, double *number);

/* Text. The result is a Str. */
Value value_repr(VM *vm, Value self);
Value value_str(VM *vm, Value self);

/* For the repr of a container that may hold itself: false if it is being shown already. Else call repr_leave. */
static inline bool repr_enter(Object *object) {
    bool entered = !(object->bits & OBJECT_IN_REPR);
    object->bits |= OBJECT_IN_REPR;
    return entered;
}

static inline void repr_leave(Object *object) {
    object->bits &= ~(uint32_t)OBJECT_IN_REPR;
}

/* `isinstance` and `issubclass`, with tuples, unions and __instancecheck__. */
int value_is_instance(VM *vm, Value value, Value classes);
int value_is_subclass(VM *vm, Value type, Value classes);
