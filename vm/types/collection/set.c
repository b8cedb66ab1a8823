/* What scripts see of `set` and `frozenset`. The table itself is in set_table.c. */
#include "vm/types/collection/set.h"

#include "vm/types/collection/item.h"
#include "vm/types/collection/list.h"

typedef struct SetIterator {
    Object header;
    Set *set; /* NULL at the end. */
    size_t position, expected_count;
} SetIterator;

static void iterator_traverse(Object *self, Visitor *visitor) {
    visit_object(visitor, &((SetIterator *)self)->set);
}

static Value iterator_next(VM *vm, Value self) {
    SetIterator *iterator = (SetIterator *)self.object;
    Set *set = iterator->set;
    if (!set)
        return VALUE_EMPTY;
    if (UNLIKELY(set->count != iterator->expected_count)) {
        iterator->expected_count = SIZE_MAX;
        return vm_raise(vm, RuntimeError, "Set changed size during iteration");
    }
    const SetEntry *entry = set_next(set, &iterator->position);
    if (entry)
        return value_retain(entry->key);
    iterator->set = NULL;
    object_release(vm, set);
    return VALUE_EMPTY;
}

static const TypeSpec iterator_type = {
    .name = "set_iterator",
    .size = sizeof(SetIterator),
    .flags = TYPE_FINAL,
    .slots = {.traverse = iterator_traverse, .next = iterator_next},
};

static Value set_iterate(VM *vm, Value self) {
    SetIterator *iterator = object_new(vm, &iterator_type);
    if (iterator) {
        iterator->set = object_retain(self.object);
        iterator->expected_count = as_set(self)->count;
    }
    return value_object(iterator);
}

static void set_traverse(Object *self, Visitor *visitor) {
    Set *set = (Set *)self;
    for (size_t i = 0; i < set->capacity; i++)
        visit_value(visitor, &set->entries[i].key);
}

static void set_destroy(VM *vm, Object *self) {
    set_clear(vm, (Set *)self);
}

static Value set_repr(VM *vm, Value self) {
    const char *name = value_type_name(vm, self);
    if (as_set(self)->count == 0)
        return str_printf(vm, "%s()", name);
    if (!repr_enter(self.object))
        return str_printf(vm, "%s(...)", name);
    bool plain = value_is_exactly(self, &set_type);
    Buffer buffer = vm_buffer(vm);
    buffer_append_text(&buffer, plain ? "" : name);
    buffer_append_text(&buffer, plain ? "{" : "({");
    const List *keys = as_list(list_from_iterable(vm, self));
    for (size_t i = 0; !vm_failed(vm) && i < keys->count; i++) {
        buffer_append(&buffer, ", ", i ? 2 : 0);
        buffer_append_repr(vm, &buffer, keys->items[i]);
    }
    object_release(vm, keys);
    buffer_append_text(&buffer, plain ? "}" : "})");
    repr_leave(self.object);
    return str_from_buffer(vm, &buffer);
}

/* Independent of order. The constants give CPython's numbers, on which the order of a set of sets depends. */
static bool frozenset_hash(VM *vm UNUSED, Value self, uint64_t *hash) {
    Set *set = as_set(self);
    if (!set->hash) {
        uint64_t state = (set->count + 1) * 1927868237;
        const SetEntry *entry;
        for (size_t at = 0; (entry = set_next(set, &at));)
            state ^= (entry->hash ^ entry->hash << 16 ^ 89869747) * 3644798167;
        set->hash = (state ^ state >> 11 ^ state >> 25) * 69069 + 907133923;
    }
    *hash = set->hash;
    return true;
}

static Value set_compare(VM *vm, CompareOperator operation, Value self, Value other) {
    if (!value_is_any_set(other))
        return VALUE_NOT_IMPLEMENTED;
    Set *left = as_set(self), *right = as_set(other);
    bool negated = operation == COMPARE_NOT_EQUAL;
    int order = (left->count > right->count) - (left->count < right->count);
    if (!order_satisfies(negated ? COMPARE_EQUAL : operation, order))
        return value_bool(negated);
    int inside = order > 0 ? set_is_subset(vm, right, left) : set_is_subset(vm, left, right);
    return inside < 0 ? VALUE_EMPTY : value_bool(inside != negated);
}

static Value set_binary(VM *vm, BinaryOperator operation, Value left, Value right) {
    if (!value_is_any_set(left) || !value_is_any_set(right))
        return VALUE_NOT_IMPLEMENTED;
    return set_combined(vm, as_set(left), operation, right);
}

static Value set_in_place(VM *vm, BinaryOperator operation, Value self, Value other) {
    if (!value_is_any_set(other))
        return VALUE_NOT_IMPLEMENTED;
    return set_combine(vm, as_set(self), operation, other) ? value_retain(self) : VALUE_EMPTY;
}

static int64_t set_length(VM *vm UNUSED, Value self) {
    return (int64_t)as_set(self)->count;
}

static int set_has(VM *vm, Value self, Value key) {
    return set_contains(vm, as_set(self), key);
}

NATIVE(frozenset_construct) {
    Value set = value_object(object_new_of(vm, (Type *)self.object, 0));
    if (!value_is_empty(set) && !value_is_empty(args[0]) && !set_update(vm, as_set(set), args[0]))
        value_replace(vm, &set, VALUE_EMPTY);
    return set;
}

NATIVE(method_init) {
    set_clear(vm, as_set(self));
    return value_none_if(value_is_empty(args[0]) || set_update(vm, as_set(self), args[0]));
}

NATIVE(method_combined) {
    BinaryOperator operation = vm->variant;
    if (count == 0)
        return set_from_iterable(vm, self.object->type->spec, self);
    Value result = set_combined(vm, as_set(self), operation, args[0]);
    for (size_t i = 1; i < count && !value_is_empty(result); i++)
        if (!set_combine(vm, as_set(result), operation, args[i]))
            value_replace(vm, &result, VALUE_EMPTY);
    return result;
}

NATIVE(method_combine) {
    BinaryOperator operation = vm->variant;
    for (size_t i = 0; i < count; i++)
        if (!set_combine(vm, as_set(self), operation, args[i]))
            return VALUE_EMPTY;
    return VALUE_NONE;
}

NATIVE(method_compare) {
    CompareOperator operation = vm->variant;
    Value other = value_is_any_set(args[0]) ? value_retain(args[0]) : set_from_iterable(vm, &set_type, args[0]);
    if (!value_is_empty(other))
        value_replace(vm, &other, set_compare(vm, operation, self, other));
    return other;
}

NATIVE(method_is_disjoint) {
    int shared = set_overlaps(vm, as_set(self), args[0]);
    return shared < 0 ? VALUE_EMPTY : value_bool(!shared);
}

NATIVE(method_add) {
    return value_none_if(set_add(vm, as_set(self), args[0]));
}

NATIVE(method_clear) {
    set_clear(vm, as_set(self));
    return VALUE_NONE;
}

NATIVE(method_discard) {
    return value_none_if(set_discard(vm, as_set(self), args[0]) >= 0);
}

NATIVE(method_remove) {
    int found = set_discard(vm, as_set(self), args[0]);
    return found == 0 ? vm_raise_with(vm, KeyError, args[0]) : value_none_if(found > 0);
}

NATIVE(method_pop) {
    Set *set = as_set(self);
    if (set->count == 0)
        return vm_raise(vm, KeyError, "pop from an empty set");
    set->pop_from &= set->capacity - 1;
    SetEntry *entry;
    while (!(entry = set_next(set, &set->pop_from)))
        set->pop_from = 0;
    return set_remove_entry(set, entry);
}

/* clang-format off */
#define SHARED_METHODS                                                                                                 \
    {"copy", method_combined, ""},                                                                                     \
    {"difference", method_combined, "*others", .variant = BINARY_SUBTRACT},                                            \
    {"intersection", method_combined, "*others", .variant = BINARY_AND},                                               \
    {"isdisjoint", method_is_disjoint, "other, /"},                                                                    \
    {"issubset", method_compare, "other, /", .variant = COMPARE_LESS_EQUAL},                                           \
    {"issuperset", method_compare, "other, /", .variant = COMPARE_GREATER_EQUAL},                                      \
    {"symmetric_difference", method_combined, "other, /", .variant = BINARY_XOR},                                      \
    {"union", method_combined, "*others", .variant = BINARY_OR}
/* clang-format on */

#define SHARED_SLOTS                                                                                                   \
    .traverse = set_traverse, .destroy = set_destroy, .repr = set_repr, .compare = set_compare, .binary = set_binary,  \
    .length = set_length, .contains = set_has, .iterate = set_iterate

static const NativeSpec set_methods[] = {
    {"__init__", method_init, "iterable = _, /"},
    {"add", method_add, "element, /"},
    {"clear", method_clear, ""},
    {"difference_update", method_combine, "*others", .variant = BINARY_SUBTRACT},
    {"discard", method_discard, "element, /"},
    {"intersection_update", method_combine, "*others", .variant = BINARY_AND},
    {"pop", method_pop, ""},
    {"remove", method_remove, "element, /"},
    {"symmetric_difference_update", method_combine, "other, /", .variant = BINARY_XOR},
    {"update", method_combine, "*others", .variant = BINARY_OR},
    SHARED_METHODS,
    {0},
};

const TypeSpec set_type = {
    .name = "set",
    .size = sizeof(Set),
    .binary_operators = SET_OPERATORS,
    .in_place_operators = SET_OPERATORS,
    .slots = {SHARED_SLOTS, .in_place = set_in_place},
    .methods = set_methods,
};

const TypeSpec frozenset_type = {
    .name = "frozenset",
    .size = sizeof(Set),
    .binary_operators = SET_OPERATORS,
    .slots = {SHARED_SLOTS, .hash = frozenset_hash},
    .methods = (const NativeSpec[]){{"__new__", frozenset_construct, "iterable = _, /"}, SHARED_METHODS, {0}},
};
