#include "vm/types/collection/dict_view.h"

#include "vm/types/collection/item.h"
#include "vm/types/collection/list.h"
#include "vm/types/collection/set.h"

typedef struct DictView {
    Object header;
    Dict *dict;
    DictPart part;
} DictView;

typedef struct DictIterator {
    DictView view; /* Its dict becomes NULL at the end. */
    bool backward;
    uint32_t expected_count, left;
    size_t position;
    Value spare;
} DictIterator;

static DictView *as_view(Value value) {
    return (DictView *)value.object;
}

static void view_traverse(Object *self, Visitor *visitor) {
    visit_object(visitor, &((DictView *)self)->dict);
}

static void iterator_traverse(Object *self, Visitor *visitor) {
    view_traverse(self, visitor);
    visit_value(visitor, &((DictIterator *)self)->spare);
}

static DictEntry *previous_entry(const Dict *dict, size_t *position) {
    while (*position > 0)
        if (--*position < dict->used && !value_is_empty(dict->entries[*position].key))
            return &dict->entries[*position];
    return NULL;
}

static Value iterator_next(VM *vm, Value self) {
    DictIterator *iterator = (DictIterator *)self.object;
    Dict *dict = iterator->view.dict;
    if (!dict)
        return VALUE_EMPTY;
    if (UNLIKELY(dict->count != iterator->expected_count)) {
        iterator->expected_count = UINT32_MAX;
        return vm_raise(vm, RuntimeError, "dictionary changed size during iteration");
    }
    const DictEntry *entry =
        iterator->backward ? previous_entry(dict, &iterator->position) : dict_next(dict, &iterator->position);
    if (!entry || iterator->left-- == 0) {
        iterator->view.dict = NULL;
        object_release(vm, dict);
        value_replace(vm, &iterator->spare, VALUE_EMPTY);
        return entry ? vm_raise(vm, RuntimeError, "dictionary keys changed during iteration") : VALUE_EMPTY;
    }
    if (iterator->view.part == DICT_ITEMS)
        return tuple_recycled(vm, &iterator->spare, (Value[]){value_retain(entry->key), value_retain(entry->value)}, 2);
    return value_retain(value_load(iterator->view.part == DICT_KEYS ? &entry->key : &entry->value));
}

#define DICT_ITERATOR(type_name)                                                                                       \
    {                                                                                                                  \
        .name = type_name, .size = sizeof(DictIterator), .flags = TYPE_FINAL,                                          \
        .slots = {.traverse = iterator_traverse, .next = iterator_next},                                               \
    }

static const TypeSpec iterator_types[] = {
    DICT_ITERATOR("dict_keyiterator"),
    DICT_ITERATOR("dict_valueiterator"),
    DICT_ITERATOR("dict_itemiterator"),
};

static void *view_allocate(VM *vm, const TypeSpec *spec, Dict *dict, DictPart part) {
    DictView *view = object_new(vm, spec);
    if (view) {
        view->dict = object_retain(dict);
        view->part = part;
    }
    return view;
}

Value dict_iterator_new(VM *vm, Dict *dict, DictPart part, bool backward) {
    DictIterator *iterator = view_allocate(vm, &iterator_types[part], dict, part);
    if (iterator) {
        iterator->backward = backward;
        iterator->expected_count = iterator->left = dict->count;
        iterator->position = backward ? dict->used : dict->first;
    }
    return value_object(iterator);
}

Value dict_view_new(VM *vm, Dict *dict, DictPart part) {
    static const TypeSpec *const specs[] = {&dict_keys_type, &dict_values_type, &dict_items_type};
    return value_object(view_allocate(vm, specs[part], dict, part));
}

static Value view_repr(VM *vm, Value self) {
    if (!repr_enter(self.object))
        return str_from_text(vm, "...");
    Value list = list_from_iterable(vm, self);
    Buffer buffer = vm_buffer(vm);
    buffer_printf(&buffer, "%s(", value_type_name(vm, self));
    if (!value_is_empty(list))
        buffer_append_repr(vm, &buffer, list);
    buffer_append_byte(&buffer, ')');
    value_release(vm, list);
    repr_leave(self.object);
    return str_from_buffer(vm, &buffer);
}

static int64_t view_length(VM *vm UNUSED, Value self) {
    return as_view(self)->dict->count;
}

static Value view_iterate(VM *vm, Value self) {
    return dict_iterator_new(vm, as_view(self)->dict, as_view(self)->part, false);
}

NATIVE(view_reversed) {
    return dict_iterator_new(vm, as_view(self)->dict, as_view(self)->part, true);
}

int dict_has_item(VM *vm, const Dict *dict, Value key, Value value) {
    Value found = dict_get(vm, dict, key);
    return value_is_empty(found) ? -vm_failed(vm) : item_equal(vm, found, value);
}

static int view_contains(VM *vm, Value self, Value item) {
    const Dict *dict = as_view(self)->dict;
    if (as_view(self)->part == DICT_KEYS)
        return value_is_empty(dict_get(vm, dict, item)) ? -vm_failed(vm) : 1;
    if (!value_is_tuple(item) || as_tuple(item)->count != 2)
        return 0;
    return dict_has_item(vm, dict, as_tuple(item)->items[0], as_tuple(item)->items[1]);
}

static int is_inside(VM *vm, void *container, Value item) {
    return value_contains(vm, *(Value *)container, item);
}

static int is_outside(VM *vm, void *container, Value item) {
    int inside = is_inside(vm, container, item);
    return inside < 0 ? -1 : !inside;
}

static Value view_compare(VM *vm, CompareOperator operation, Value self, Value other) {
    if (!value_is_any_set(other) && !value_is(other, &dict_keys_type) && !value_is(other, &dict_items_type))
        return VALUE_NOT_IMPLEMENTED;
    int64_t other_length = value_length(vm, other), length = view_length(vm, self);
    bool negated = operation == COMPARE_NOT_EQUAL;
    if (other_length < 0)
        return VALUE_EMPTY;
    if (!order_satisfies(negated ? COMPARE_EQUAL : operation, (length > other_length) - (length < other_length)))
        return value_bool(negated);
    int stray = operation >= COMPARE_GREATER ? for_each_item(vm, other, is_outside, &self)
                                             : for_each_item(vm, self, is_outside, &other);
    return stray < 0 ? VALUE_EMPTY : value_bool(stray == negated);
}

static Value view_binary(VM *vm, BinaryOperator operation, Value left, Value right) {
    Value result = set_from_iterable(vm, &set_type, left);
    if (!value_is_empty(result) && !set_combine(vm, as_set(result), operation, right))
        value_replace(vm, &result, VALUE_EMPTY);
    return result;
}

NATIVE(view_is_disjoint) {
    int shared = for_each_item(vm, args[0], is_inside, &self);
    return shared < 0 ? VALUE_EMPTY : value_bool(!shared);
}

static const NativeSpec set_like_methods[] = {
    {"isdisjoint", view_is_disjoint, "other, /"},
    {"__reversed__", view_reversed, ""},
    {0},
};

#define VIEW_SLOTS .traverse = view_traverse, .repr = view_repr, .length = view_length, .iterate = view_iterate
#define SET_LIKE_VIEW(type_name)                                                                                       \
    {                                                                                                                  \
        .name = type_name, .size = sizeof(DictView), .flags = TYPE_FINAL, .binary_operators = SET_OPERATORS,           \
        .slots = {VIEW_SLOTS, .compare = view_compare, .binary = view_binary, .contains = view_contains},              \
        .methods = set_like_methods,                                                                                   \
    }

const TypeSpec dict_keys_type = SET_LIKE_VIEW("dict_keys");
const TypeSpec dict_items_type = SET_LIKE_VIEW("dict_items");

const TypeSpec dict_values_type = {
    .name = "dict_values",
    .size = sizeof(DictView),
    .flags = TYPE_FINAL,
    .slots = {VIEW_SLOTS},
    .methods = (const NativeSpec[]){{"__reversed__", view_reversed, ""}, {0}},
};
