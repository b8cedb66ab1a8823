#include "vm/types/collection/item.h"
#include "vm/types/collection/sequence.h"

static Tuple *allocate(VM *vm, Type *type, size_t count) {
    Tuple *tuple = object_new_unfilled(vm, type, count * sizeof(Value));
    if (tuple)
        tuple->count = count;
    return tuple;
}

static inline Tuple *allocate_exact(VM *vm, size_t count) {
    if (count > 0)
        return allocate(vm, vm->tuple_class, count);
    if (!vm->empty_tuple)
        vm->empty_tuple = allocate(vm, vm->tuple_class, 0);
    return object_retain(vm->empty_tuple);
}

Tuple *tuple_new(VM *vm, size_t count) {
    if (count > PTRDIFF_MAX / sizeof(Value)) {
        vm_raise_out_of_memory(vm);
        return NULL;
    }
    Tuple *tuple = allocate_exact(vm, count);
    if (tuple)
        memset(tuple->items, 0, count * sizeof(Value));
    return tuple;
}

Value tuple_from_array(VM *vm, const Value *items, size_t count) {
    Tuple *tuple = allocate_exact(vm, count);
    if (tuple)
        values_copy(tuple->items, items, count);
    return value_object(tuple);
}

Value tuple_from_owned(VM *vm, const Value *owned, size_t count) {
    bool whole = true;
    for (size_t i = 0; i < count; i++)
        whole &= !value_is_empty(owned[i]);
    Tuple *tuple = whole ? allocate_exact(vm, count) : NULL;
    if (!tuple)
        values_release(vm, owned, count);
    for (size_t i = 0; tuple && i < count; i++)
        tuple->items[i] = value_load(owned + i);
    return value_object(tuple);
}

Value tuple_from_integers(VM *vm, const int64_t *integers, size_t count) {
    Tuple *tuple = allocate_exact(vm, count);
    for (size_t i = 0; tuple && i < count; i++)
        tuple->items[i] = value_int(integers[i]);
    return value_object(tuple);
}

Value tuple_from_iterable(VM *vm, Value iterable) {
    if (value_is_exactly(iterable, &tuple_type))
        return value_retain(iterable);
    Value list = value_is_exactly(iterable, &list_type) ? value_retain(iterable) : list_from_iterable(vm, iterable);
    if (value_is_empty(list))
        return VALUE_EMPTY;
    Value tuple = tuple_from_array(vm, as_list(list)->items, as_list(list)->count);
    value_release(vm, list);
    return tuple;
}

NATIVE(tuple_construct) {
    Value plain = value_is_empty(args[0]) ? tuple_from_array(vm, NULL, 0) : tuple_from_iterable(vm, args[0]);
    if (value_is_empty(plain) || (Type *)self.object == vm->tuple_class)
        return plain;
    Tuple *tuple = allocate(vm, (Type *)self.object, as_tuple(plain)->count);
    if (tuple)
        values_copy(tuple->items, as_tuple(plain)->items, tuple->count);
    value_release(vm, plain);
    return value_object(tuple);
}

NATIVE(tuple_new_arguments) {
    return TUPLE_OF_OWNED(vm, tuple_from_array(vm, as_tuple(self)->items, as_tuple(self)->count));
}

static void tuple_traverse(Object *self, Visitor *visitor) {
    Tuple *tuple = (Tuple *)self;
    for (size_t i = 0; i < tuple->count; i++)
        visit_value(visitor, &tuple->items[i]);
}

static void tuple_destroy(VM *vm, Object *self) {
    values_release(vm, ((Tuple *)self)->items, ((Tuple *)self)->count);
}

/* The rounds of xxHash64, finished so as to give CPython's numbers, on which the order of a set depends. */
static bool tuple_hash(VM *vm, Value self, uint64_t *hash) {
    const uint64_t prime1 = 0x9E3779B185EBCA87, prime2 = 0xC2B2AE3D27D4EB4F, prime5 = 0x27D4EB2F165667C5;
    const Tuple *tuple = as_tuple(self);
    uint64_t state = prime5, lane;
    for (size_t i = 0; i < tuple->count; i++) {
        if (!vm_poll(vm) || !item_hash(vm, tuple->items[i], &lane))
            return false;
        state += lane * prime2;
        state = (state << 31 | state >> 33) * prime1;
    }
    *hash = state + (tuple->count ^ prime5 ^ 3527539);
    return true;
}

static Value tuple_binary(VM *vm, BinaryOperator operation, Value left, Value right) {
    return sequence_binary(vm, &tuple_type, operation, left, right);
}

static const NativeSpec methods[] = {
    {"__new__", tuple_construct, "iterable = _, /"},
    {"__getnewargs__", tuple_new_arguments, ""},
    {"count", sequence_count, "value, /"},
    {"index", sequence_index, "value, start = _, stop = _, /"},
    {0},
};

const TypeSpec tuple_type = {
    .name = "tuple",
    .size = sizeof(Tuple),
    .flags = TYPE_SEQUENCE,
    .binary_operators = OPERATOR(BINARY_ADD) | OPERATOR(BINARY_MULTIPLY),
    .slots = {.traverse = tuple_traverse,
              .destroy = tuple_destroy,
              .repr = sequence_repr,
              .hash = tuple_hash,
              .compare = sequence_compare,
              .binary = tuple_binary,
              .length = sequence_length,
              .get_item = sequence_get_item,
              .contains = sequence_contains,
              .iterate = sequence_iterate},
    .methods = methods,
};
