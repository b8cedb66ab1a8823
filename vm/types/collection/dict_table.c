/* How a dict stores its entries. The index follows them in the same block; each of its places is zero, or one more
 * than an entry's position. A removed entry keeps its place until that is needed, and simply never matches. */
#include "vm/types/collection/dict.h"
#include "vm/types/collection/item.h"
#include "vm/types/collection/list.h"

enum { LARGEST_UNINDEXED = 8, LARGEST_CAPACITY = 1 << 30 };

typedef struct Probe {
    uint64_t place, unused_bits;
} Probe;

/* Starts at the low bits of the hash, which keeps runs of integers together, and then stirs in the rest. */
static inline void probe_advance(Probe *probe) {
    probe->unused_bits >>= 5;
    probe->place = probe->place * 5 + probe->unused_bits + 1;
}

static inline uint32_t *index_of(const Dict *dict) {
    return (uint32_t *)(dict->entries + dict->capacity);
}

static size_t block_size(size_t capacity, size_t index_mask) {
    return capacity * sizeof(DictEntry) + (index_mask ? (index_mask + 1) * sizeof(uint32_t) : 0);
}

static inline void add_to_index(Dict *dict, uint64_t hash, uint32_t position) {
    uint32_t *index = index_of(dict);
    Probe probe = {hash, hash};
    /* The place of a removed entry is taken over, or a key that keeps coming and going would lengthen its own search.
     */
    for (uint32_t held; (held = index[probe.place & dict->index_mask]) && held <= position; probe_advance(&probe))
        if (dict->count != dict->used && value_is_empty(dict->entries[held - 1].key))
            break;
    index[probe.place & dict->index_mask] = position + 1;
    dict->index_load++;
}

/* Drops the removed entries, and leaves room for at least `capacity` in all. */
static bool rebuild(VM *vm, Dict *dict, size_t capacity) {
    if (capacity > LARGEST_CAPACITY) {
        vm_raise_out_of_memory(vm);
        return false;
    }
    size_t index_mask = 0;
    if (capacity > LARGEST_UNINDEXED) {
        index_mask = SIZE_MAX >> __builtin_clzl(capacity * 2 - 1);
        capacity = (index_mask + 1) / 2;
    }
    /* Resizing lets the system grow a large block where it lies. */
    bool in_place = capacity > dict->capacity && dict->count > LARGEST_UNINDEXED;
    size_t old_size = block_size(dict->capacity, dict->index_mask), size = block_size(capacity, index_mask);
    DictEntry *entries =
        in_place ? memory_resize(&vm->allocator, dict->entries, old_size, size) : memory_allocate(&vm->allocator, size);
    if (!entries) {
        vm_raise_out_of_memory(vm);
        return false;
    }
    const DictEntry *old = in_place ? entries : dict->entries;
    for (size_t i = 0, kept = 0; i < dict->used; i++)
        if (!value_is_empty(old[i].key))
            entries[kept++] = old[i];
    if (!in_place)
        vm_deallocate(vm, dict->entries, old_size);
    dict->entries = entries;
    dict->used = dict->count;
    dict->first = 0;
    dict->capacity = capacity;
    dict->index_mask = index_mask;
    dict->index_load = 0;
    dict->stamp = ++vm->dict_stamp;
    if (index_mask) {
        memset(index_of(dict), 0, (index_mask + 1) * sizeof(uint32_t));
        for (uint32_t i = 0; i < dict->used; i++)
            add_to_index(dict, entries[i].hash, i);
    }
    return true;
}

static inline size_t room_in(const Dict *dict) {
    return dict->capacity - (dict->index_mask ? dict->index_load : dict->used);
}

bool dict_reserve(VM *vm, Dict *dict, size_t extra) {
    if (LIKELY(extra <= room_in(dict)))
        return true;
    size_t needed = dict->count + extra, doubled = dict->count * (size_t)2;
    return rebuild(vm, dict, needed > doubled ? needed : doubled);
}

bool dict_add_hashed(VM *vm, Dict *dict, Value key, uint64_t hash, Value value) {
    if (UNLIKELY(room_in(dict) == 0) && !dict_reserve(vm, dict, dict->count ? 1 : 4))
        return false;
    if (dict->index_mask)
        add_to_index(dict, hash, dict->used);
    dict->entries[dict->used++] = (DictEntry){value_retain(key), value_retain(value), hash};
    dict->count++;
    dict->stamp = ++vm->dict_stamp;
    return true;
}

static inline bool entry_has_text(const DictEntry *entry, const char *bytes, size_t length, uint64_t hash) {
    if (entry->hash != hash || !value_is_str(entry->key))
        return false;
    const Str *key = as_str(entry->key);
    return key->bytes == bytes || (key->length == length && memcmp(key->bytes, bytes, length) == 0);
}

static inline DictEntry *find_text(const Dict *dict, const char *bytes, size_t length, uint64_t hash) {
    if (!dict->index_mask) {
        for (uint32_t i = 0; i < dict->used; i++)
            if (entry_has_text(&dict->entries[i], bytes, length, hash))
                return &dict->entries[i];
        return NULL;
    }
    uint32_t place;
    for (Probe probe = {hash, hash}; (place = index_of(dict)[probe.place & dict->index_mask]); probe_advance(&probe))
        if (entry_has_text(&dict->entries[place - 1], bytes, length, hash))
            return &dict->entries[place - 1];
    return NULL;
}

DictEntry *dict_find_str(const Dict *dict, const Str *key) {
    return find_text(dict, key->bytes, key->length, str_hash(key));
}

Value dict_get_text(const Dict *dict, const char *key) {
    size_t length = strlen(key);
    const DictEntry *entry = find_text(dict, key, length, hash_bytes(key, length));
    return entry ? entry->value : VALUE_EMPTY;
}

typedef enum Match { MATCH_FAILED = -1, MATCH_NO, MATCH_YES, MATCH_DISTURBED } Match;

static inline Match match_entry(VM *vm, const Dict *dict, const DictEntry *entry, Value key, uint64_t hash) {
    if (entry->hash != hash || value_is_empty(entry->key))
        return MATCH_NO;
    uint64_t stamp = dict->stamp;
    int equal = item_equal(vm, entry->key, key);
    return equal >= 0 && UNLIKELY(dict->stamp != stamp) ? MATCH_DISTURBED : (Match)equal;
}

static inline Match search(VM *vm, const Dict *dict, Value key, uint64_t hash, DictEntry **entry) {
    Match match = MATCH_NO;
    if (!dict->index_mask) {
        for (uint32_t i = 0; match == MATCH_NO && i < dict->used; i++)
            match = match_entry(vm, dict, *entry = &dict->entries[i], key, hash);
        return match;
    }
    uint32_t place;
    for (Probe probe = {hash, hash}; match == MATCH_NO && (place = index_of(dict)[probe.place & dict->index_mask]);
         probe_advance(&probe))
        match = match_entry(vm, dict, *entry = &dict->entries[place - 1], key, hash);
    return match;
}

DictEntry *dict_find_hashed(VM *vm, const Dict *dict, Value key, uint64_t hash) {
    DictEntry *entry = NULL;
    Match match;
    while (UNLIKELY((match = search(vm, dict, key, hash, &entry)) == MATCH_DISTURBED)) {
    }
    return match == MATCH_YES ? entry : NULL;
}

static inline DictEntry *find(VM *vm, const Dict *dict, Value key) {
    uint64_t hash;
    return item_hash(vm, key, &hash) ? dict_find_hashed(vm, dict, key, hash) : NULL;
}

Value dict_get(VM *vm, const Dict *dict, Value key) {
    const DictEntry *entry = find(vm, dict, key);
    return entry ? entry->value : VALUE_EMPTY;
}

bool dict_set_hashed(VM *vm, Dict *dict, Value key, uint64_t hash, Value value) {
    DictEntry *entry = dict_find_hashed(vm, dict, key, hash);
    if (!entry)
        return !vm_failed(vm) && dict_add_hashed(vm, dict, key, hash, value);
    value_replace(vm, &entry->value, value_retain(value));
    return true;
}

bool dict_set(VM *vm, Dict *dict, Value key, Value value) {
    uint64_t hash;
    return item_hash(vm, key, &hash) && dict_set_hashed(vm, dict, key, hash, value);
}

bool dict_add_str(VM *vm, Dict *dict, Str *key, Value value) {
    return dict_add_hashed(vm, dict, value_object(key), str_hash(key), value);
}

bool dict_set_str(VM *vm, Dict *dict, Str *key, Value value) {
    DictEntry *entry = dict_find_str(dict, key);
    if (!entry)
        return dict_add_str(vm, dict, key, value);
    value_replace(vm, &entry->value, value_retain(value));
    return true;
}

bool dict_set_text(VM *vm, Dict *dict, const char *key, Value owned) {
    Str *name = value_is_empty(owned) ? NULL : vm_intern_text(vm, key);
    bool stored = name && dict_set_str(vm, dict, name, owned);
    value_release(vm, owned);
    return stored;
}

Value dict_remove_entry(VM *vm, Dict *dict, DictEntry *entry) {
    if (!entry)
        return VALUE_EMPTY;
    Value key = value_take(&entry->key), value = value_take(&entry->value);
    dict->count--;
    while (dict->used > 0 && value_is_empty(dict->entries[dict->used - 1].key))
        dict->used--;
    dict->first = dict->count ? dict->first : 0;
    while (dict->count && value_is_empty(dict->entries[dict->first].key))
        dict->first++;
    dict->stamp = ++vm->dict_stamp;
    value_release(vm, key);
    return value;
}

Value dict_pop(VM *vm, Dict *dict, Value key) {
    return dict_remove_entry(vm, dict, find(vm, dict, key));
}

Value dict_pop_str(VM *vm, Dict *dict, const Str *key) {
    return dict_remove_entry(vm, dict, dict_find_str(dict, key));
}

Dict *dict_new(VM *vm) {
    return object_new_of(vm, vm->dict_class, 0);
}

Dict *dict_copy(VM *vm, const Dict *dict) {
    Dict *copy = dict_new(vm);
    bool copied = copy && dict_reserve(vm, copy, dict->count);
    const DictEntry *entry;
    for (size_t at = 0; copied && (entry = dict_next(dict, &at));)
        copied = dict_add_hashed(vm, copy, entry->key, entry->hash, entry->value);
    if (!copied)
        object_release(vm, copy);
    return copied ? copy : NULL;
}

void dict_clear(VM *vm, Dict *dict) {
    Dict old = *dict;
    *dict = (Dict){.header = old.header, .stamp = ++vm->dict_stamp};
    for (uint32_t i = 0; i < old.used; i++) {
        value_release(vm, old.entries[i].key);
        value_release(vm, old.entries[i].value);
    }
    vm_deallocate(vm, old.entries, block_size(old.capacity, old.index_mask));
}

Value dict_key_list(VM *vm, const Dict *dict) {
    List *list = list_new(vm, dict->count);
    const DictEntry *entry;
    for (size_t at = 0; list && (entry = dict_next(dict, &at));)
        list->items[list->count++] = value_retain(entry->key);
    return value_object(list);
}
