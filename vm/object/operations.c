/* Truth, hashing, text, containers, iteration and class tests, for any value. */
#include "vm/object/layout.h"

static Value call_override(VM *vm, Value self, NameId name, const Value *args, size_t count) {
    return value_call_special(vm, self, vm->names[name], args, count);
}

/* Whether the class has turned the operation off, as with `__hash__ = None`. */
static bool is_disabled(VM *vm, Type *type, NameId name) {
    return value_is_none(type_lookup(vm, type, vm->names[name]));
}

int value_truth(VM *vm, Value self) {
    switch (self.tag) {
    case TAG_NONE: return 0;
    case TAG_BOOL:
    case TAG_INT: return self.integer != 0;
    case TAG_FLOAT: return self.number != 0;
    case TAG_OBJECT: break;
    default: return 1;
    }
    const Type *type = self.object->type;
    if (OVERRIDES(type, __bool__)) {
        Value result = call_override(vm, self, NAME___bool__, NULL, 0);
        if (result.tag == TAG_BOOL)
            return (int)result.integer;
        if (!value_is_empty(result))
            vm_raise(vm, TypeError, "__bool__ should return bool, returned %s", value_type_name(vm, result));
        value_release(vm, result);
        return -1;
    }
    if (type->slots.truth)
        return type->slots.truth(vm, self);
    if (!type->slots.length && !OVERRIDES(type, __len__))
        return 1;
    int64_t length = value_length(vm, self);
    return length < 0 ? -1 : length > 0;
}

bool object_hash(VM *vm UNUSED, Value self, uint64_t *hash) {
    *hash = self.tag == TAG_OBJECT ? (uintptr_t)self.object >> 4 : self.tag * 0x9E3779B9u;
    return true;
}

bool value_hash(VM *vm, Value self, uint64_t *hash) {
    if (self.tag == TAG_INT) {
        *hash = hash_integer(self.integer);
        return true;
    }
    Type *type = value_type(vm, self);
    bool overridden = OVERRIDES(type, __hash__);
    if (overridden ? is_disabled(vm, type, NAME___hash__) : !type->slots.hash)
        return vm_fail(vm, TypeError, "unhashable type: '%s'", type_message_name(type));
    if (!overridden)
        return vm_check_stack(vm) && type->slots.hash(vm, self, hash);
    Value result = call_override(vm, self, NAME___hash__, NULL, 0);
    if (value_is_empty(result))
        return false;
    bool is_int = value_is_int(result);
    if (is_int)
        *hash = result.tag == TAG_INT && result.integer != -1 ? (uint64_t)result.integer : int_hash(result);
    value_release(vm, result);
    return is_int || vm_fail(vm, TypeError, "__hash__ method should return an integer");
}

static Value text_of(VM *vm, Value self, NameId name, Value (*slot)(VM *, Value)) {
    if (!type_overrides(value_type(vm, self), name))
        return vm_check_stack(vm) ? slot(vm, self) : VALUE_EMPTY;
    Value text = call_override(vm, self, name, NULL, 0);
    if (value_is_empty(text) || value_is_str(text))
        return text;
    return after_releasing(
        vm, text,
        vm_raise(vm, TypeError, "%s returned non-string (type %s)", name_texts[name], value_type_name(vm, text)));
}

Value value_repr(VM *vm, Value self) {
    return text_of(vm, self, NAME___repr__, value_type(vm, self)->slots.repr);
}

Value value_str(VM *vm, Value self) {
    if (value_has_class(self, vm->str_class))
        return value_retain(self);
    return text_of(vm, self, NAME___str__, value_type(vm, self)->slots.str);
}

int64_t value_length(VM *vm, Value self) {
    const Type *type = value_type(vm, self);
    if (LIKELY(!OVERRIDES(type, __len__))) {
        if (LIKELY(type->slots.length))
            return type->slots.length(vm, self);
        vm_raise(vm, TypeError, "object of type '%s' has no len()", type_message_name(type));
        return -1;
    }
    Value result = call_override(vm, self, NAME___len__, NULL, 0);
    int64_t length = -1;
    if (!value_is_empty(result) && value_to_int(vm, result, &length) && length < 0)
        vm_raise(vm, ValueError, "__len__() should return >= 0");
    value_release(vm, result);
    return length < 0 ? -1 : length;
}

static Value subscript_class(VM *vm, Value self, Value key) {
    Value method = value_find_attribute(vm, self, NAME(vm, __class_getitem__));
    if (!value_is_empty(method))
        return after_releasing(vm, method, value_call(vm, method, &key, 1, NULL));
    if (vm_failed(vm))
        return VALUE_EMPTY;
    static const TypeSpec *const generic[] = {&list_type,      &tuple_type, &dict_type,   &set_type,
                                              &frozenset_type, &type_type,  &weakref_type};
    for (size_t i = 0; i < COUNT_OF(generic); i++)
        if (type_inherits_spec(as_type(self), generic[i]))
            return alias_new(vm, self, key);
    return vm_raise(vm, TypeError, "type '%s' is not subscriptable", as_type(self)->name);
}

Value value_get_item(VM *vm, Value self, Value key) {
    const Type *type = value_type(vm, self);
    if (OVERRIDES(type, __getitem__))
        return call_override(vm, self, NAME___getitem__, &key, 1);
    if (type->slots.get_item)
        return type->slots.get_item(vm, self, key);
    if (value_is_type(self))
        return subscript_class(vm, self, key);
    return vm_raise(vm, TypeError, "'%s' object is not subscriptable", type_message_name(type));
}

bool value_set_item(VM *vm, Value self, Value key, Value value) {
    const Type *type = value_type(vm, self);
    bool deletes = value_is_empty(value);
    NameId name = deletes ? NAME___delitem__ : NAME___setitem__;
    if (type_overrides(type, name))
        return value_discard(vm, call_override(vm, self, name, (Value[]){key, value}, 2 - deletes));
    if (type->slots.set_item)
        return type->slots.set_item(vm, self, key, value);
    if (OVERRIDES(type, __setitem__) || OVERRIDES(type, __delitem__))
        return vm_fail(vm, AttributeError, "%s", name_texts[name]);
    return vm_fail(vm, TypeError, "'%s' object %s", type_message_name(type),
                   !deletes                                   ? "does not support item assignment"
                   : type->slots.length && key.tag == TAG_INT ? "doesn't support item deletion"
                                                              : "does not support item deletion");
}

int value_contains(VM *vm, Value container, Value item) {
    const Type *type = value_type(vm, container);
    if (OVERRIDES(type, __contains__))
        return truth_of_owned(vm, call_override(vm, container, NAME___contains__, &item, 1));
    if (type->slots.contains)
        return type->slots.contains(vm, container, item);
    if (!value_is_iterable(vm, container)) {
        vm_raise(vm, TypeError, "argument of type '%s' is not iterable", type_message_name(type));
        return -1;
    }
    Value iterator = value_iterate(vm, container), next;
    int found = 0;
    while (!found && !value_is_empty(iterator) && !value_is_empty(next = value_next(vm, iterator))) {
        found = value_equal(vm, next, item);
        value_release(vm, next);
    }
    value_release(vm, iterator);
    return vm_failed(vm) ? -1 : found;
}

/* Iterates over anything with __getitem__, by counting up until IndexError. */
typedef struct IndexIterator {
    Object header;
    Value sequence;
    int64_t index;
} IndexIterator;

static Value index_iterator_next(VM *vm, Value self) {
    IndexIterator *iterator = (IndexIterator *)self.object;
    Value sequence = value_retain(iterator->sequence);
    if (value_is_empty(sequence))
        return sequence;
    Value item = value_get_item(vm, sequence, value_int(iterator->index));
    if (!value_is_empty(item))
        iterator->index++;
    else if (vm_catch(vm, IndexError) || vm_catch(vm, StopIteration))
        value_replace(vm, &iterator->sequence, VALUE_EMPTY);
    return after_releasing(vm, sequence, item);
}

static void index_iterator_traverse(Object *self, Visitor *visitor) {
    visit_value(visitor, &((IndexIterator *)self)->sequence);
}

static const TypeSpec index_iterator_type = {
    .name = "iterator",
    .size = sizeof(IndexIterator),
    .flags = TYPE_FINAL,
    .slots = {.traverse = index_iterator_traverse, .next = index_iterator_next},
};

bool value_is_iterator(VM *vm, Value value) {
    const Type *type = value_type(vm, value);
    return type->slots.next || OVERRIDES(type, __next__);
}

bool value_is_iterable(VM *vm, Value value) {
    Type *type = value_type(vm, value);
    if (OVERRIDES(type, __iter__))
        return !is_disabled(vm, type, NAME___iter__);
    return type->slots.iterate || type->slots.next || type->slots.get_item || OVERRIDES(type, __getitem__);
}

Value value_iterate(VM *vm, Value iterable) {
    const Type *type = value_type(vm, iterable);
    if (!value_is_iterable(vm, iterable))
        return vm_raise(vm, TypeError, "'%s' object is not iterable", type_message_name(type));
    if (OVERRIDES(type, __iter__)) {
        Value iterator = call_override(vm, iterable, NAME___iter__, NULL, 0);
        if (value_is_empty(iterator) || value_is_iterator(vm, iterator))
            return iterator;
        return after_releasing(
            vm, iterator,
            vm_raise(vm, TypeError, "iter() returned non-iterator of type '%s'", value_type_name(vm, iterator)));
    }
    if (type->slots.iterate)
        return type->slots.iterate(vm, iterable);
    if (type->slots.next)
        return value_retain(iterable);
    IndexIterator *iterator = object_new(vm, &index_iterator_type);
    if (iterator)
        iterator->sequence = value_retain(iterable);
    return value_object(iterator);
}

/* Polling here makes every native loop over an iterator stop for an interrupt. */
Value value_next(VM *vm, Value iterator) {
    const Type *type = value_type(vm, iterator);
    if (!vm_poll(vm) || !vm_check_stack(vm))
        return VALUE_EMPTY;
    if (UNLIKELY(OVERRIDES(type, __next__))) {
        Value item = call_override(vm, iterator, NAME___next__, NULL, 0);
        if (value_is_empty(item))
            vm_catch(vm, StopIteration);
        return item;
    }
    if (UNLIKELY(!type->slots.next))
        return vm_raise(vm, TypeError, "'%s' object is not an iterator", type_message_name(type));
    return type->slots.next(vm, iterator);
}

typedef int ClassTest(VM *vm, Value subject, Value classes);

/* Applies the test to each member of a tuple or a union, or else asks the metaclass's `hook`. */
static int test_classes(VM *vm, Value subject, Value classes, ClassTest *test, Str *hook, const char *refusal) {
    if (!vm_check_stack(vm) || !vm_poll(vm))
        return -1;
    if (value_is_exactly(classes, &union_type))
        classes = value_object(((GenericAlias *)classes.object)->arguments);
    if (value_is_tuple(classes)) {
        int answer = 0;
        for (size_t i = 0; !answer && i < as_tuple(classes)->count; i++)
            answer = test(vm, subject, as_tuple(classes)->items[i]);
        return answer;
    }
    Value result = value_call_special(vm, classes, hook, &subject, 1);
    if (value_is_empty(result) && !vm_failed(vm))
        vm_raise(vm, TypeError, "%s", refusal);
    return truth_of_owned(vm, result);
}

/* A proxy may pass for an instance of another class, by a `__class__` of its own. */
static int claims_class(VM *vm, Value value, const Type *wanted) {
    Value claimed = value_find_attribute(vm, value, NAME(vm, __class__));
    int passes = vm_failed(vm) ? -1 : value_is_type(claimed) && type_is_subtype(as_type(claimed), wanted);
    value_release(vm, claimed);
    return passes;
}

int value_is_instance(VM *vm, Value value, Value classes) {
    const Type *type = value_type(vm, value);
    if ((value_is_type(classes) && !OVERRIDES(classes.object->type, __instancecheck__)) ||
        value_identical(classes, value_object(type)))
        return type_is_subtype(type, as_type(classes)) ? 1
               : UNLIKELY(OVERRIDES(type, __class__))  ? claims_class(vm, value, as_type(classes))
                                                       : 0;
    return test_classes(vm, value, classes, value_is_instance, NAME(vm, __instancecheck__),
                        "isinstance() arg 2 must be a type, a tuple of types, or a union");
}

int value_is_subclass(VM *vm, Value type, Value classes) {
    if (value_has_class(classes, vm->type_class) && value_is_type(type))
        return type_is_subtype(as_type(type), as_type(classes));
    return test_classes(vm, type, classes, value_is_subclass, NAME(vm, __subclasscheck__),
                        "issubclass() arg 2 must be a class, a tuple of classes, or a union");
}
