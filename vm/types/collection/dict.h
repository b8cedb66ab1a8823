/* `dict`: entries in the order of insertion, and beside all but the smallest a hash index into them. */
#pragma once

#include "vm/vm.h"

typedef struct DictEntry {
    Value key, value; /* Both are empty once the entry has been removed. */
    uint64_t hash;
} DictEntry;

/* An inline cache can keep a position: it holds while `position < used` and that entry's key is still the name.
 * The value of a live entry may be replaced in place. */
struct Dict {
    Object header;
    DictEntry *entries;
    uint32_t count, used, capacity; /* Live entries; those and the removed ones; room. */
    uint32_t index_mask;            /* Zero if there is no index. */
    uint32_t index_load;            /* Places in the index that are not vacant. */
    uint32_t first;                 /* No entry before this is live, so that a dict can serve as a queue. */
    uint64_t stamp; /* A new `vm->dict_stamp` whenever a key comes, goes or moves. Zero in a dict that never had one. */
};

extern const TypeSpec dict_type, dict_keys_type, dict_values_type, dict_items_type;

static inline bool value_is_dict(Value value) {
    return value_is(value, &dict_type);
}

static inline Dict *as_dict(Value value) {
    return (Dict *)value.object;
}

Dict *dict_new(VM *vm);
Dict *dict_copy(VM *vm, const Dict *dict);
/* Makes room for `extra` more keys. */
MUST_CHECK bool dict_reserve(VM *vm, Dict *dict, size_t extra);
void dict_clear(VM *vm, Dict *dict);

/* With any key. These can run script code. dict_get's result is borrowed, and dict_pop's owned; for an absent key each
 * is empty with no exception pending. */
Value dict_get(VM *vm, const Dict *dict, Value key);
Value dict_pop(VM *vm, Dict *dict, Value key);
MUST_CHECK bool dict_set(VM *vm, Dict *dict, Value key, Value value);

/* The same with the key's hash at hand. dict_add_hashed takes a key that is known to be absent. */
DictEntry *dict_find_hashed(VM *vm, const Dict *dict, Value key, uint64_t hash);
MUST_CHECK bool dict_set_hashed(VM *vm, Dict *dict, Value key, uint64_t hash, Value value);
MUST_CHECK bool dict_add_hashed(VM *vm, Dict *dict, Value key, uint64_t hash, Value value);
/* Gives the entry's value, or the empty one if `entry` is NULL. */
Value dict_remove_entry(VM *vm, Dict *dict, DictEntry *entry);

/* With a key that is a name: only Strs can match it, so a look-up runs no script code and cannot fail. */
DictEntry *dict_find_str(const Dict *dict, const Str *key);
Value dict_pop_str(VM *vm, Dict *dict, const Str *key);
MUST_CHECK bool dict_set_str(VM *vm, Dict *dict, Str *key, Value value);
/* The same, for a key that is known to be absent. */
MUST_CHECK bool dict_add_str(VM *vm, Dict *dict, Str *key, Value value);

/* Borrowed, or empty. */
static inline Value dict_get_str(const Dict *dict, const Str *key) {
    const DictEntry *entry = dict_find_str(dict, key);
    return entry ? entry->value : VALUE_EMPTY;
}

Value dict_get_text(const Dict *dict, const char *key);
/* Interns `key`. Consumes `owned`, even on failure, and fails if it is empty, so that a constructor can be passed. */
MUST_CHECK bool dict_set_text(VM *vm, Dict *dict, const char *key, Value owned);

/* `dict.update(source)`, from a mapping or from pairs. */
MUST_CHECK bool dict_update(VM *vm, Dict *dict, Value source);
/* `{**source}`: from a mapping only. With `duplicate`, a key that is there already stops the merge: the result is then
 * false with no exception pending, and `*duplicate` owns the key. */
MUST_CHECK bool dict_merge(VM *vm, Dict *dict, Value source, Value *duplicate);

/* The next live entry, or NULL: `for (size_t at = 0; (entry = dict_next(dict, &at));)`. The loop is safe while the dict
 * changes, but an entry's address holds only until then. */
static inline DictEntry *dict_next(const Dict *dict, size_t *position) {
    while (*position < dict->used) {
        DictEntry *entry = &dict->entries[(*position)++];
        if (!value_is_empty(entry->key))
            return entry;
    }
    return NULL;
}

/* `list(dict)` */
Value dict_key_list(VM *vm, const Dict *dict);
