/* What scripts see of `dict`. The table itself is in dict_table.c. */
#include "vm/types/collection/dict_view.h"
#include "vm/types/collection/item.h"
#include "vm/types/collection/list.h"

typedef struct Merge {
    Dict *target;
    Value source;
    Value *duplicate;
    size_t pair_count;
} Merge;

/* Stops a merge, as for_each_item's actions do, if the key is a duplicate that the caller wants to hear of. */
static int merge_item(VM *vm, const Merge *merge, Value key, uint64_t hash, Value value) {
    if (merge->duplicate && dict_find_hashed(vm, merge->target, key, hash)) {
        *merge->duplicate = value_retain(key);
        return 1;
    }
    return !vm_failed(vm) && dict_set_hashed(vm, merge->target, key, hash, value) ? 0 : -1;
}

static bool merge_entries(VM *vm, const Merge *merge) {
    const Dict *source = as_dict(merge->source);
    uint32_t count = source->count;
    if (merge->target->count == 0 && !dict_reserve(vm, merge->target, count))
        return false;
    const DictEntry *entry;
    for (size_t at = 0; (entry = dict_next(source, &at));) {
        Value held[] = {value_retain(entry->key), value_retain(entry->value)};
        int outcome = merge_item(vm, merge, held[0], entry->hash, held[1]);
        values_release(vm, held, 2);
        if (outcome != 0)
            return false;
        if (source->count != count)
            return vm_fail(vm, RuntimeError, "dict mutated during update");
    }
    return true;
}

static int merge_key(VM *vm, void *context, Value key) {
    const Merge *merge = context;
    Value value = value_get_item(vm, merge->source, key);
    uint64_t hash;
    int outcome = !value_is_empty(value) && item_hash(vm, key, &hash) ? merge_item(vm, merge, key, hash, value) : -1;
    value_release(vm, value);
    return outcome;
}

static int merge_pair(VM *vm, void *context, Value item) {
    Merge *merge = context;
    size_t number = merge->pair_count++;
    if (!value_is_iterable(vm, item)) {
        vm_raise(vm, TypeError, "cannot convert dictionary update sequence element #%zu to a sequence", number);
        return -1;
    }
    const Tuple *pair = as_tuple(tuple_from_iterable(vm, item));
    if (pair && pair->count != 2)
        vm_raise(vm, ValueError, "dictionary update sequence element #%zu has length %zu; 2 is required", number,
                 pair->count);
    bool stored = !vm_failed(vm) && dict_set(vm, merge->target, pair->items[0], pair->items[1]);
    object_release(vm, pair);
    return stored ? 0 : -1;
}

static bool merge_from(VM *vm, Merge *merge, bool takes_pairs) {
    if (value_is_dict(merge->source) && !OVERRIDES(merge->source.object->type, __iter__))
        return merge_entries(vm, merge);
    Value keys = value_find_attribute(vm, merge->source, NAME(vm, keys));
    if (value_is_empty(keys)) {
        if (!takes_pairs && !vm_failed(vm))
            vm_raise(vm, TypeError, "'%s' object is not a mapping", value_type_name(vm, merge->source));
        return !vm_failed(vm) && for_each_item(vm, merge->source, merge_pair, merge) == 0;
    }
    value_replace(vm, &keys, value_call(vm, keys, NULL, 0, NULL));
    if (!value_is_empty(keys))
        value_replace(vm, &keys, list_from_iterable(vm, keys));
    bool merged = !value_is_empty(keys) && for_each_item(vm, keys, merge_key, merge) == 0;
    value_release(vm, keys);
    return merged;
}

bool dict_merge(VM *vm, Dict *dict, Value source, Value *duplicate) {
    return merge_from(vm, &(Merge){dict, source, duplicate, 0}, false);
}

bool dict_update(VM *vm, Dict *dict, Value source) {
    return merge_from(vm, &(Merge){dict, source, NULL, 0}, true);
}

static void dict_traverse(Object *self, Visitor *visitor) {
    Dict *dict = (Dict *)self;
    for (uint32_t i = 0; i < dict->used; i++) {
        visit_value(visitor, &dict->entries[i].key);
        visit_value(visitor, &dict->entries[i].value);
    }
}

static void dict_destroy(VM *vm, Object *self) {
    dict_clear(vm, (Dict *)self);
}

static Value dict_repr(VM *vm, Value self) {
    if (!repr_enter(self.object))
        return str_from_text(vm, "{...}");
    Buffer buffer = vm_buffer(vm);
    buffer_append_byte(&buffer, '{');
    const DictEntry *entry;
    for (size_t at = 0, shown = 0; !vm_failed(vm) && (entry = dict_next(as_dict(self), &at)); shown++) {
        Value value = value_retain(entry->value);
        buffer_append(&buffer, ", ", shown ? 2 : 0);
        if (buffer_append_repr(vm, &buffer, entry->key)) {
            buffer_append(&buffer, ": ", 2);
            buffer_append_repr(vm, &buffer, value);
        }
        value_release(vm, value);
    }
    buffer_append_byte(&buffer, '}');
    repr_leave(self.object);
    return str_from_buffer(vm, &buffer);
}

static Value dict_compare(VM *vm, CompareOperator operation, Value self, Value other) {
    if (!value_is_dict(other) || (operation != COMPARE_EQUAL && operation != COMPARE_NOT_EQUAL))
        return VALUE_NOT_IMPLEMENTED;
    int equal = as_dict(self)->count == as_dict(other)->count;
    const DictEntry *entry;
    for (size_t at = 0; equal > 0 && (entry = dict_next(as_dict(self), &at));) {
        Value held[] = {value_retain(entry->key), value_retain(entry->value)};
        equal = vm_poll(vm) ? dict_has_item(vm, as_dict(other), held[0], held[1]) : -1;
        values_release(vm, held, 2);
    }
    return equal < 0 ? VALUE_EMPTY : value_bool(equal == (operation == COMPARE_EQUAL));
}

static Value dict_in_place(VM *vm, BinaryOperator operation UNUSED, Value self, Value other) {
    return dict_update(vm, as_dict(self), other) ? value_retain(self) : VALUE_EMPTY;
}

static Value dict_binary(VM *vm, BinaryOperator operation, Value left, Value right) {
    if (!value_is_dict(left) || !value_is_dict(right))
        return VALUE_NOT_IMPLEMENTED;
    Value result = value_object(dict_copy(vm, as_dict(left)));
    if (!value_is_empty(result))
        value_replace(vm, &result, dict_in_place(vm, operation, result, right));
    return result;
}

static int64_t dict_length(VM *vm UNUSED, Value self) {
    return as_dict(self)->count;
}

static Value raise_missing(VM *vm, Value key) {
    return vm_failed(vm) ? VALUE_EMPTY : vm_raise_with(vm, KeyError, key);
}

static Value dict_get_item(VM *vm, Value self, Value key) {
    Value value = value_retain(dict_get(vm, as_dict(self), key));
    if (value_is_empty(value) && !vm_failed(vm) && self.object->type != vm->dict_class)
        value = value_call_special(vm, self, NAME(vm, __missing__), &key, 1);
    return value_is_empty(value) ? raise_missing(vm, key) : value;
}

static bool dict_set_item(VM *vm, Value self, Value key, Value value) {
    if (!value_is_empty(value))
        return dict_set(vm, as_dict(self), key, value);
    Value removed = dict_pop(vm, as_dict(self), key);
    if (value_is_empty(removed))
        raise_missing(vm, key);
    value_release(vm, removed);
    return !value_is_empty(removed);
}

static int dict_contains(VM *vm, Value self, Value key) {
    return value_is_empty(dict_get(vm, as_dict(self), key)) ? -vm_failed(vm) : 1;
}

static Value dict_iterate(VM *vm, Value self) {
    return dict_iterator_new(vm, as_dict(self), DICT_KEYS, false);
}

NATIVE(method_reversed) {
    return dict_iterator_new(vm, as_dict(self), DICT_KEYS, true);
}

NATIVE(method_view) {
    return dict_view_new(vm, as_dict(self), vm->variant);
}

NATIVE(method_update) {
    return value_none_if((value_is_empty(args[0]) || dict_update(vm, as_dict(self), args[0])) &&
                         (value_is_empty(args[1]) || dict_update(vm, as_dict(self), args[1])));
}

NATIVE(method_clear) {
    dict_clear(vm, as_dict(self));
    return VALUE_NONE;
}

NATIVE(method_copy) {
    return value_object(dict_copy(vm, as_dict(self)));
}

static int store_key(VM *vm, void *context, Value key) {
    const Value *mapping_and_value = context;
    return value_set_item(vm, mapping_and_value[0], key, mapping_and_value[1]) ? 0 : -1;
}

NATIVE(method_from_keys) {
    Value mapping = value_call(vm, self, NULL, 0, NULL);
    if (!value_is_empty(mapping) && for_each_item(vm, args[0], store_key, (Value[]){mapping, args[1]}) < 0)
        value_replace(vm, &mapping, VALUE_EMPTY);
    return mapping;
}

NATIVE(method_get) {
    Value value = dict_get(vm, as_dict(self), args[0]);
    return value_retain(value_is_empty(value) && !vm_failed(vm) ? args[1] : value);
}

NATIVE(method_pop) {
    Value value = dict_pop(vm, as_dict(self), args[0]);
    if (!value_is_empty(value) || vm_failed(vm))
        return value;
    return value_is_empty(args[1]) ? raise_missing(vm, args[0]) : value_retain(args[1]);
}

NATIVE(method_pop_item) {
    Dict *dict = as_dict(self);
    if (dict->count == 0)
        return vm_raise(vm, KeyError, "popitem(): dictionary is empty");
    DictEntry *last = &dict->entries[dict->used - 1];
    Value pair = tuple_from_array(vm, (Value[]){last->key, last->value}, 2);
    if (!value_is_empty(pair))
        value_release(vm, dict_remove_entry(vm, dict, last));
    return pair;
}

NATIVE(method_set_default) {
    uint64_t hash;
    if (!item_hash(vm, args[0], &hash))
        return VALUE_EMPTY;
    const DictEntry *entry = dict_find_hashed(vm, as_dict(self), args[0], hash);
    if (!entry && (vm_failed(vm) || !dict_add_hashed(vm, as_dict(self), args[0], hash, args[1])))
        return VALUE_EMPTY;
    return value_retain(entry ? entry->value : args[1]);
}

static const NativeSpec methods[] = {
    {"__init__", method_update, "other = _, /, **items"},
    {"__reversed__", method_reversed, ""},
    {"clear", method_clear, ""},
    {"copy", method_copy, ""},
    {"fromkeys", method_from_keys, "iterable, value = None, /", NATIVE_CLASS_METHOD},
    {"get", method_get, "key, default = None, /"},
    {"items", method_view, "", .variant = DICT_ITEMS},
    {"keys", method_view, "", .variant = DICT_KEYS},
    {"pop", method_pop, "key, default = _, /"},
    {"popitem", method_pop_item, ""},
    {"setdefault", method_set_default, "key, default = None, /"},
    {"update", method_update, "other = _, /, **items"},
    {"values", method_view, "", .variant = DICT_VALUES},
    {0},
};

const TypeSpec dict_type = {
    .name = "dict",
    .size = sizeof(Dict),
    .binary_operators = OPERATOR(BINARY_OR),
    .in_place_operators = OPERATOR(BINARY_OR),
    .slots = {.traverse = dict_traverse,
              .destroy = dict_destroy,
              .repr = dict_repr,
              .compare = dict_compare,
              .binary = dict_binary,
              .in_place = dict_in_place,
              .length = dict_length,
              .get_item = dict_get_item,
              .set_item = dict_set_item,
              .contains = dict_contains,
              .iterate = dict_iterate},
    .methods = methods,
};
