/* How a set stores its keys, and the algebra of sets. */
#include "vm/types/collection/dict.h"
#include "vm/types/collection/item.h"
#include "vm/types/collection/set.h"

enum { SMALLEST_CAPACITY = 8, NEIGHBOURS = 9, REMOVED = 1 };

/* Looks at a place and the neighbours after it, if they fit, and then jumps. */
typedef struct Probe {
    size_t place, first, last, mask;
    uint64_t unused_bits;
} Probe;

static inline void probe_land(Probe *probe, size_t place) {
    probe->first = probe->place = place & probe->mask;
    probe->last = probe->first + (probe->first + NEIGHBOURS <= probe->mask ? NEIGHBOURS : 0);
}

static inline Probe probe_start(const Set *set, uint64_t hash) {
    Probe probe = {.mask = set->capacity - 1, .unused_bits = hash};
    probe_land(&probe, hash);
    return probe;
}

static inline void probe_advance(Probe *probe) {
    if (probe->place++ == probe->last)
        probe_land(probe, probe->first * 5 + 1 + (probe->unused_bits >>= 5));
}

static inline bool is_vacant(const SetEntry *entry) {
    return value_is_empty(entry->key) && entry->hash == 0;
}

static void place_new(Set *set, SetEntry owned) {
    Probe probe = probe_start(set, owned.hash);
    while (!is_vacant(&set->entries[probe.place]))
        probe_advance(&probe);
    set->entries[probe.place] = owned;
}

/* The new table has more than `least` places. */
static bool resize(VM *vm, Set *set, size_t least) {
    size_t capacity = SMALLEST_CAPACITY;
    while (capacity <= least)
        capacity *= 2;
    SetEntry *entries = memory_allocate_zeroed(&vm->allocator, capacity, sizeof(SetEntry));
    if (!entries) {
        vm_raise_out_of_memory(vm);
        return false;
    }
    Set old = *set;
    set->entries = entries;
    set->capacity = capacity;
    set->load = set->count;
    const SetEntry *entry;
    for (size_t at = 0; (entry = set_next(&old, &at));)
        place_new(set, *entry);
    vm_deallocate(vm, old.entries, old.capacity * sizeof(SetEntry));
    return true;
}

static bool grow(VM *vm, Set *set) {
    return resize(vm, set, set->count * (set->count > 50000 ? 2 : 4));
}

static bool is_crowded(const Set *set, size_t extra) {
    return set->capacity == 0 || (set->load + extra) * 5 >= (set->capacity - 1) * 3;
}

/* Gives 1 and the key's entry; 0 and the entry where it would go, NULL if there is no table; or -1. */
static inline int find(VM *vm, const Set *set, Value key, uint64_t hash, SetEntry **found) {
restart:
    *found = NULL;
    if (set->capacity == 0)
        return 0;
    SetEntry *entries = set->entries;
    for (Probe probe = probe_start(set, hash);; probe_advance(&probe)) {
        SetEntry *entry = &entries[probe.place];
        Value candidate = entry->key;
        if (value_is_empty(candidate)) {
            if (entry->hash == REMOVED || !*found || !value_is_empty((*found)->key))
                *found = entry;
            if (entry->hash != REMOVED)
                return 0;
        } else if (entry->hash == hash) {
            int equal = item_equal(vm, candidate, key);
            if (equal >= 0 && UNLIKELY(set->entries != entries || set->capacity - 1 != probe.mask ||
                                       !value_identical(entry->key, candidate)))
                goto restart;
            if (equal) {
                *found = entry;
                return equal;
            }
        }
    }
}

/* The actions on a key whose hash is known. Each gives 1, 0 or -1. */
typedef int KeyAction(VM *vm, Set *set, Value key, uint64_t hash);

static int add_hashed(VM *vm, Set *set, Value key, uint64_t hash) {
    SetEntry *entry;
    int found = find(vm, set, key, hash, &entry);
    if (found)
        return found < 0 ? -1 : 0;
    /* The table is crowded here only if it is new, or failed to grow. */
    if (is_crowded(set, 0) && set->load + 1 >= set->capacity) {
        if (!grow(vm, set))
            return -1;
        place_new(set, (SetEntry){value_retain(key), hash});
        set->load++;
    } else {
        set->load += is_vacant(entry);
        *entry = (SetEntry){value_retain(key), hash};
    }
    set->count++;
    return is_crowded(set, 0) && !grow(vm, set) ? -1 : 0;
}

static int contains_hashed(VM *vm, Set *set, Value key, uint64_t hash) {
    SetEntry *entry;
    return find(vm, set, key, hash, &entry);
}

static int lacks_hashed(VM *vm, Set *set, Value key, uint64_t hash) {
    int found = contains_hashed(vm, set, key, hash);
    return found < 0 ? -1 : !found;
}

Value set_remove_entry(Set *set, SetEntry *entry) {
    entry->hash = REMOVED;
    set->count--;
    return value_take(&entry->key);
}

static int discard_hashed(VM *vm, Set *set, Value key, uint64_t hash) {
    SetEntry *entry;
    int found = find(vm, set, key, hash, &entry);
    if (found > 0)
        value_release(vm, set_remove_entry(set, entry));
    return found;
}

static int drop_hashed(VM *vm, Set *set, Value key, uint64_t hash) {
    return discard_hashed(vm, set, key, hash) < 0 ? -1 : 0;
}

static int toggle_hashed(VM *vm, Set *set, Value key, uint64_t hash) {
    int found = discard_hashed(vm, set, key, hash);
    return found == 0 ? add_hashed(vm, set, key, hash) : found < 0 ? -1 : 0;
}

static inline int hash_and_act(VM *vm, KeyAction *action, Set *set, Value key) {
    uint64_t hash;
    return item_hash(vm, key, &hash) ? action(vm, set, key, hash) : -1;
}

bool set_add(VM *vm, Set *set, Value key) {
    return hash_and_act(vm, add_hashed, set, key) == 0;
}

/* A set cannot be a key, but stands for the equal frozenset when one is looked for. */
static inline int look_for(VM *vm, KeyAction *action, Set *set, Value key) {
    if (LIKELY(!value_is(key, &set_type) || OVERRIDES(key.object->type, __hash__)))
        return hash_and_act(vm, action, set, key);
    Value frozen = set_from_iterable(vm, &frozenset_type, key);
    int found = value_is_empty(frozen) ? -1 : hash_and_act(vm, action, set, frozen);
    value_release(vm, frozen);
    return found;
}

int set_contains(VM *vm, const Set *set, Value key) {
    return look_for(vm, contains_hashed, (Set *)set, key);
}

int set_discard(VM *vm, Set *set, Value key) {
    return look_for(vm, discard_hashed, set, key);
}

/* Applies `action` to `set` with each key of some source. Where that gives 1, the key is added to `chosen`, or if
 * there is no such set the walk stops. */
typedef struct Walk {
    KeyAction *action;
    Set *set, *chosen;
} Walk;

static int walk_key(VM *vm, const Walk *walk, Value key, uint64_t hash) {
    int outcome = walk->action(vm, walk->set, key, hash);
    return outcome > 0 && walk->chosen ? add_hashed(vm, walk->chosen, key, hash) : outcome;
}

static int walk_item(VM *vm, void *walk, Value key) {
    uint64_t hash;
    return item_hash(vm, key, &hash) ? walk_key(vm, walk, key, hash) : -1;
}

static int walk_over(VM *vm, Value source, Walk walk) {
    if (!value_is_any_set(source))
        return for_each_item(vm, source, walk_item, &walk);
    int outcome = 0;
    const SetEntry *entry;
    for (size_t at = 0; outcome == 0 && (entry = set_next(as_set(source), &at));) {
        Value key = value_retain(entry->key);
        outcome = walk_key(vm, &walk, key, entry->hash);
        value_release(vm, key);
    }
    return outcome;
}

int set_is_subset(VM *vm, Set *set, Set *other) {
    int stray = set->count > other->count ? 1 : walk_over(vm, value_object(set), (Walk){lacks_hashed, other, NULL});
    return stray < 0 ? -1 : !stray;
}

int set_overlaps(VM *vm, Set *set, Value iterable) {
    return walk_over(vm, iterable, (Walk){contains_hashed, set, NULL});
}

static void copy_into_vacant(Set *set, const Set *source) {
    bool same_places = set->capacity == source->capacity && source->load == source->count;
    const SetEntry *entry;
    for (size_t at = 0; (entry = set_next(source, &at));) {
        value_retain(entry->key);
        if (same_places)
            set->entries[at - 1] = *entry;
        else
            place_new(set, *entry);
    }
    set->load = set->count = source->count;
}

bool set_update(VM *vm, Set *set, Value iterable) {
    bool from_set = value_is_any_set(iterable);
    size_t extra = from_set                                 ? as_set(iterable)->count
                   : value_is_exactly(iterable, &dict_type) ? as_dict(iterable)->count
                                                            : 0;
    if (from_set && (extra == 0 || as_set(iterable) == set))
        return true;
    if (extra > 0 && set->capacity == 0 && !resize(vm, set, 0))
        return false;
    if (extra > 0 && is_crowded(set, extra) && !resize(vm, set, (set->count + extra) * 2))
        return false;
    if (!from_set || set->load > 0)
        return walk_over(vm, iterable, (Walk){add_hashed, set, NULL}) == 0;
    copy_into_vacant(set, as_set(iterable));
    return true;
}

Set *set_new(VM *vm, const TypeSpec *spec) {
    return object_new(vm, spec);
}

/* Consumes `set`. */
static Value set_if(VM *vm, Set *set, bool succeeded) {
    if (!succeeded)
        object_release(vm, set);
    return value_object(succeeded ? set : NULL);
}

Value set_from_iterable(VM *vm, const TypeSpec *spec, Value iterable) {
    Set *set = set_new(vm, spec);
    return set_if(vm, set, set && set_update(vm, set, iterable));
}

void set_clear(VM *vm, Set *set) {
    Set old = *set;
    *set = (Set){.header = old.header};
    for (size_t i = 0; i < old.capacity; i++)
        value_release(vm, old.entries[i].key);
    vm_deallocate(vm, old.entries, old.capacity * sizeof(SetEntry));
}

static bool intersect_in_place(VM *vm, Set *set, Value iterable) {
    Set *common = as_set(set_combined(vm, set, BINARY_AND, iterable));
    if (!common)
        return false;
    Set old = *set;
    *set = *common;
    set->header = old.header;
    old.header = common->header;
    *common = old;
    object_release(vm, common);
    return true;
}

bool set_combine(VM *vm, Set *set, BinaryOperator operation, Value iterable) {
    if (operation == BINARY_OR)
        return set_update(vm, set, iterable);
    if (operation == BINARY_AND)
        return intersect_in_place(vm, set, iterable);
    if (value_identical(iterable, value_object(set))) {
        set_clear(vm, set);
        return true;
    }
    if (operation == BINARY_SUBTRACT)
        return walk_over(vm, iterable, (Walk){drop_hashed, set, NULL}) == 0 &&
               (set->load - set->count <= (set->capacity - 1) / 4 || grow(vm, set));
    bool distinct = value_is_any_set(iterable) || value_is_exactly(iterable, &dict_type);
    Value other = distinct ? value_retain(iterable) : set_from_iterable(vm, &set_type, iterable);
    bool toggled = !value_is_empty(other) && walk_over(vm, other, (Walk){toggle_hashed, set, NULL}) == 0;
    value_release(vm, other);
    return toggled;
}

static bool add_keys_not_in(VM *vm, Set *result, const Set *set, const Dict *dict) {
    const SetEntry *entry;
    for (size_t at = 0; !vm_failed(vm) && (entry = set_next(set, &at));) {
        SetEntry held = {value_retain(entry->key), entry->hash};
        if (!dict_find_hashed(vm, dict, held.key, held.hash) && !vm_failed(vm))
            add_hashed(vm, result, held.key, held.hash);
        value_release(vm, held.key);
    }
    return !vm_failed(vm);
}

Value set_combined(VM *vm, Set *set, BinaryOperator operation, Value iterable) {
    Set *result = set_new(vm, set->header.type->spec), *other = value_is_any_set(iterable) ? as_set(iterable) : NULL;
    if (!result)
        return VALUE_EMPTY;
    Value self = value_object(set);
    bool made;
    if (operation == BINARY_AND && other && other->count > set->count)
        made = walk_over(vm, self, (Walk){contains_hashed, other, result}) == 0;
    else if (operation == BINARY_AND)
        made = walk_over(vm, iterable, (Walk){contains_hashed, set, result}) == 0;
    else if (operation == BINARY_SUBTRACT && other && set->count / 4 <= other->count)
        made = walk_over(vm, self, (Walk){lacks_hashed, other, result}) == 0;
    else if (operation == BINARY_SUBTRACT && value_is_exactly(iterable, &dict_type) &&
             set->count / 4 <= as_dict(iterable)->count)
        made = add_keys_not_in(vm, result, set, as_dict(iterable));
    else if (operation == BINARY_XOR)
        made = set_update(vm, result, iterable) && set_combine(vm, result, operation, self);
    else
        made = set_update(vm, result, self) && set_combine(vm, result, operation, iterable);
    return set_if(vm, result, made);
}
