/* `set` and `frozenset`. The table is probed and grown on CPython's schedule, so a set of numbers, or of tuples of
 * them, iterates in the order that it does there. */
#pragma once

#include "vm/vm.h"

typedef struct SetEntry {
    Value key;     /* Empty in a vacant entry, and in a removed one. */
    uint64_t hash; /* Zero in a vacant entry, and not in a removed one. */
} SetEntry;

typedef struct Set {
    Object header;
    SetEntry *entries;
    size_t capacity;    /* A power of two, or zero. */
    size_t count, load; /* Live entries; those and the removed ones. */
    size_t pop_from;
    uint64_t hash; /* Of a frozenset; zero until it is asked for. */
} Set;

extern const TypeSpec set_type, frozenset_type;

static inline bool value_is_any_set(Value value) {
    return value_is(value, &set_type) || value_is(value, &frozenset_type);
}

static inline Set *as_set(Value value) {
    return (Set *)value.object;
}

/* `spec` is `&set_type` or `&frozenset_type`. */
Set *set_new(VM *vm, const TypeSpec *spec);
Value set_from_iterable(VM *vm, const TypeSpec *spec, Value iterable);
MUST_CHECK bool set_add(VM *vm, Set *set, Value key);
MUST_CHECK bool set_update(VM *vm, Set *set, Value iterable);
/* Whether the key is, or was, there: 1, 0, or -1 for failure. */
int set_contains(VM *vm, const Set *set, Value key);
int set_discard(VM *vm, Set *set, Value key);

void set_clear(VM *vm, Set *set);

#define SET_OPERATORS (OPERATOR(BINARY_OR) | OPERATOR(BINARY_AND) | OPERATOR(BINARY_SUBTRACT) | OPERATOR(BINARY_XOR))

/* One of those operators with any iterable, in place, and into a new set of the same kind. */
MUST_CHECK bool set_combine(VM *vm, Set *set, BinaryOperator operation, Value iterable);
Value set_combined(VM *vm, Set *set, BinaryOperator operation, Value iterable);
/* Whether each key of `set` is in `other`, and whether any item of `iterable` is in `set`: 1, 0, or -1. */
int set_is_subset(VM *vm, Set *set, Set *other);
int set_overlaps(VM *vm, Set *set, Value iterable);
/* Gives the entry's key. */
Value set_remove_entry(Set *set, SetEntry *entry);

/* The next live entry, or NULL, as with dict_next. */
static inline SetEntry *set_next(const Set *set, size_t *position) {
    while (*position < set->capacity) {
        SetEntry *entry = &set->entries[(*position)++];
        if (!value_is_empty(entry->key))
            return entry;
    }
    return NULL;
}
