/* The special methods of native types, such as `list.__len__`, each of which calls a slot. */
#include "vm/object/layout.h"

typedef struct SlotWrapper {
    Object header;
    Type *owner;
    NameId name;
} SlotWrapper;

static void add_slots(uint64_t bits[2], NameId first, uint64_t mask) {
    bits[first >> 6] |= mask << (first & 63);
    if (first < 64 && first > 0)
        bits[1] |= mask >> (64 - first);
}

void spec_list_slots(const TypeSpec *spec, uint64_t bits[2]) {
    const Slots *slots = &spec->slots;
    const unsigned binary = (1u << BINARY_COUNT) - 1, unary = (1u << UNARY_COUNT) - 1;
    if (slots->binary) {
        unsigned operators = spec->binary_operators & binary;
        add_slots(bits, NAME_FIRST_BINARY, operators);
        add_slots(bits, NAME_FIRST_REFLECTED,
                  spec->flags & TYPE_SEQUENCE ? operators & ~OPERATOR(BINARY_ADD) : operators);
    }
    add_slots(bits, NAME_FIRST_IN_PLACE, slots->in_place ? spec->in_place_operators & binary >> 1 : 0);
    add_slots(bits, NAME___neg__, slots->unary ? spec->unary_operators & unary : 0);
    add_slots(bits, NAME___lt__, slots->compare ? (1u << COMPARE_COUNT) - 1 : 0);
    add_slots(bits, NAME___repr__, slots->repr != NULL);
    add_slots(bits, NAME___str__, slots->str != NULL);
    add_slots(bits, NAME___hash__, slots->hash || slots->compare);
    add_slots(bits, NAME___bool__, slots->truth != NULL);
    add_slots(bits, NAME___len__, slots->length != NULL);
    add_slots(bits, NAME___getitem__, slots->get_item != NULL);
    add_slots(bits, NAME___setitem__, slots->set_item ? 3 : 0);
    add_slots(bits, NAME___contains__, slots->contains != NULL);
    add_slots(bits, NAME___iter__, slots->iterate || slots->next);
    add_slots(bits, NAME___next__, slots->next != NULL);
    add_slots(bits, NAME___call__, slots->call != NULL);
    add_slots(bits, NAME___getattribute__, slots->get_attribute || spec == &object_type);
    add_slots(bits, NAME___setattr__, slots->set_attribute || spec == &object_type ? 3 : 0);
    add_slots(bits, NAME___get__, slots->bind != NULL);
    add_slots(bits, NAME___set__, slots->assign ? 3 : 0);
}

static size_t argument_count(NameId name) {
    switch (name) {
    case NAME___neg__ ... NAME___float__:
    case NAME___repr__ ... NAME___len__:
    case NAME___iter__:
    case NAME___next__: return 0;
    case NAME___setitem__:
    case NAME___setattr__:
    case NAME___get__:
    case NAME___set__: return 2;
    default: return 1;
    }
}

static Value call_attribute_slot(VM *vm, const Slots *slots, NameId which, Value self, Value name, Value value) {
    if (!value_is_str(name))
        return vm_raise(vm, TypeError, "attribute name must be string, not '%s'", value_type_name(vm, name));
    Str *text = vm_prefer_interned(vm, as_str(name));
    if (which == NAME___getattribute__)
        return (slots->get_attribute ? slots->get_attribute : object_get_attribute)(vm, self, text, NULL);
    if (!slots->set_attribute && value_is_type(self))
        return vm_raise(vm, TypeError, "can't apply this %s to type object", name_texts[which]);
    return value_none_if((slots->set_attribute ? slots->set_attribute : object_set_attribute)(vm, self, text, value));
}

static Value call_bind_slot(VM *vm, const Slots *slots, Value self, Value instance, Value owner) {
    if (value_is_none(instance) && !value_is_type(owner))
        return vm_raise(vm, TypeError, "__get__(None, None) is invalid");
    return slots->bind(vm, self, value_is_none(instance) ? VALUE_EMPTY : instance,
                       value_is_type(owner) ? as_type(owner) : value_type(vm, instance));
}

/* Arguments that the method does not take are empty. */
static Value call_slot(VM *vm, const Slots *slots, NameId name, Value self, Value first, Value second) {
    switch ((int)name) {
    case NAME_FIRST_BINARY ... NAME_FIRST_REFLECTED - 1: return slots->binary(vm, (BinaryOperator)name, self, first);
    case NAME_FIRST_REFLECTED ... NAME_FIRST_IN_PLACE - 1:
        return slots->binary(vm, (BinaryOperator)(name - NAME_FIRST_REFLECTED), first, self);
    case NAME_FIRST_IN_PLACE ... NAME_LAST_IN_PLACE:
        return slots->in_place(vm, (BinaryOperator)(name - NAME_FIRST_IN_PLACE), self, first);
    case NAME___neg__ ... NAME___float__: return slots->unary(vm, (UnaryOperator)(name - NAME___neg__), self);
    case NAME___lt__ ... NAME___ge__: return slots->compare(vm, (CompareOperator)(name - NAME___lt__), self, first);
    case NAME___repr__: return slots->repr(vm, self);
    case NAME___str__: return slots->str(vm, self);
    case NAME___hash__: {
        uint64_t hash;
        return slots->hash(vm, self, &hash) ? value_int((int64_t)hash) : VALUE_EMPTY;
    }
    case NAME___bool__: return value_from_answer(slots->truth(vm, self));
    case NAME___len__: {
        int64_t length = slots->length(vm, self);
        return length < 0 ? VALUE_EMPTY : value_int(length);
    }
    case NAME___getitem__: return slots->get_item(vm, self, first);
    case NAME___setitem__:
    case NAME___delitem__: return value_none_if(slots->set_item(vm, self, first, second));
    case NAME___contains__: return value_from_answer(slots->contains(vm, self, first));
    case NAME___iter__: return slots->iterate ? slots->iterate(vm, self) : value_retain(self);
    case NAME___next__: {
        if (value_is_exactly(self, &generator_type))
            return generator_send(vm, self, VALUE_NONE);
        Value item = slots->next(vm, self);
        return value_is_empty(item) && !vm_failed(vm) ? vm_raise_with(vm, StopIteration, VALUE_EMPTY) : item;
    }
    case NAME___get__: return call_bind_slot(vm, slots, self, first, second);
    case NAME___set__:
    case NAME___delete__: return value_none_if(slots->assign(vm, self, first, second));
    default: return call_attribute_slot(vm, slots, name, self, first, second);
    }
}

/* `__pow__` and `__rpow__`, when they are given a modulus. Only `int` takes one. */
static Value call_power_modulo(VM *vm, const SlotWrapper *wrapper, const Value *args) {
    bool reflected = wrapper->name >= NAME_FIRST_REFLECTED;
    if (wrapper->owner->spec != &int_type)
        return vm_raise(vm, TypeError, "pow() 3rd argument not allowed unless all arguments are integers");
    if (!value_is_int(args[1]) || !value_is_int(args[2]))
        return VALUE_NOT_IMPLEMENTED;
    return int_power_modulo(vm, args[reflected], args[!reflected], args[2]);
}

NATIVE(wrapper_call) {
    const SlotWrapper *wrapper = (SlotWrapper *)self.object;
    const Type *owner = wrapper->owner;
    const char *name = name_texts[wrapper->name];
    if (!count)
        return vm_raise(vm, TypeError, "descriptor '%s' of '%s' object needs an argument", name, owner->name);
    if (!type_is_subtype(value_type(vm, args[0]), owner))
        return vm_raise(vm, TypeError, "descriptor '%s' requires a '%s' object but received a '%s'", name, owner->name,
                        value_type_name(vm, args[0]));
    if (wrapper->name == NAME___call__)
        return owner->slots.call(vm, args[0], args + 1, count - 1, keywords);
    if (keywords)
        return vm_raise(vm, TypeError, "wrapper %s() takes no keyword arguments", name);
    if (count == 3 &&
        (wrapper->name == NAME_FIRST_BINARY + BINARY_POWER || wrapper->name == NAME_FIRST_REFLECTED + BINARY_POWER))
        return value_is_none(args[2]) ? call_slot(vm, &owner->slots, wrapper->name, args[0], args[1], VALUE_EMPTY)
                                      : call_power_modulo(vm, wrapper, args);
    size_t expected = argument_count(wrapper->name);
    if (count - 1 != expected && !(wrapper->name == NAME___get__ && count == 2))
        return vm_raise(vm, TypeError, "expected %zu argument%s, got %zu", expected, expected == 1 ? "" : "s",
                        count - 1);
    return call_slot(vm, &owner->slots, wrapper->name, args[0], count > 1 ? args[1] : VALUE_EMPTY,
                     count > 2 ? args[2] : VALUE_EMPTY);
}

static Value wrapper_repr(VM *vm, Value self) {
    const SlotWrapper *wrapper = (SlotWrapper *)self.object;
    return str_printf(vm, "<slot wrapper '%s' of '%s' objects>", name_texts[wrapper->name], wrapper->owner->name);
}

GETTER(wrapper_name) {
    const SlotWrapper *wrapper = (SlotWrapper *)self.object;
    return vm->variant ? str_printf(vm, "%s.%s", wrapper->owner->name, name_texts[wrapper->name])
                       : value_or_none(vm->names[wrapper->name]);
}

static const TypeSpec slot_wrapper_type = {
    .name = "wrapper_descriptor",
    .size = sizeof(SlotWrapper),
    .flags = TYPE_FINAL | TYPE_BINDS_SELF,
    .slots = {.repr = wrapper_repr, .call = wrapper_call, .bind = bind_as_method},
    .getters = (const GetterSpec[]){{"__name__", wrapper_name}, {"__qualname__", wrapper_name, NULL, 1}, {0}},
};

Value slot_wrapper_new(VM *vm, Type *owner, NameId name) {
    SlotWrapper *wrapper = object_new(vm, &slot_wrapper_type);
    if (wrapper) {
        wrapper->owner = owner;
        wrapper->name = name;
    }
    return value_object(wrapper);
}
