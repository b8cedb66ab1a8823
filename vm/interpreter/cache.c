/* Filling inline caches. The interpreter checks them, and comes here when one fails. */
#include "vm/interpreter/frame.h"

Value find_builtin(const VM *vm, const Dict *globals, Str *name) {
    Value own = dict_get_str(globals, NAME(vm, __builtins__));
    const Dict *builtins = value_is_empty(own)           ? vm->builtins
                           : value_is(own, &module_type) ? ((Module *)own.object)->globals
                           : value_is_dict(own)          ? as_dict(own)
                                                         : NULL;
    return builtins ? dict_get_str(builtins, name) : VALUE_EMPTY;
}

bool cache_global(const VM *vm, const Dict *globals, Step *step) {
    Cache *cache = step_relative(step, step->c);
    DictEntry *own = dict_find_str(globals, cache->name), *entry = own;
    if (!own && value_is_empty(dict_get_str(globals, NAME(vm, __builtins__))))
        entry = dict_find_str(vm->builtins, cache->name);
    if (!entry)
        return false;
    cache->version = globals->stamp;
    cache->stamp = vm->builtins->stamp;
    cache->slot = &entry->value;
    step->opcode = own ? OP_GET_GLOBAL : OP_GET_BUILTIN;
    return true;
}

/* Whether the class's attribute, which may be empty, leaves the name to the instance dict. */
static bool yields_to_instance(Value found, const Str *name) {
    if (found.tag != TAG_OBJECT)
        return true;
    if (found.object->type->exact == &member_type)
        return ((Member *)found.object)->name == name;
    /* A script's class can gain a __set__ without the holder's version changing. */
    return found.object->type->exact &&
           !(found.object->type->flags & TYPE_OPEN && type_is_descriptor(found.object->type)) &&
           !type_is_data_descriptor(found.object->type);
}

static bool is_plain_value(Value found) {
    return !value_is_empty(found) &&
           (found.tag != TAG_OBJECT || (found.object->type->exact && !type_is_descriptor(found.object->type)));
}

static bool settle(Step *step, uint8_t opcode, uint64_t version, Value value) {
    Cache *cache = step_relative(step, step->c);
    step->opcode = opcode;
    cache->version = version;
    cache->value = value;
    return true;
}

static bool cache_of_class(VM *vm, Type *type, Step *step, Str *name) {
    Value above = type_lookup(vm, vm->type_class, name), found = type_lookup(vm, type, name);
    return value_is_empty(above) && (is_plain_value(found) || value_has_class(found, vm->function_class)) &&
           settle(step, OP_GET_OF_CLASS, type->version, found);
}

bool cache_attribute(VM *vm, Value self, Step *step, bool for_call) {
    Cache *cache = step_relative(step, step->c);
    Type *type = value_type(vm, self);
    Str *name = cache->name;
    step->opcode = for_call ? OP_GET_METHOD : OP_GET_ATTRIBUTE;
    if (type == vm->type_class)
        return !for_call && cache_of_class(vm, as_type(self), step, name);
    if (self.tag != TAG_OBJECT || OVERRIDES(type, __getattribute__) ||
        (type->slots.get_attribute && type->spec != &module_type))
        return false;

    Value found = type_lookup(vm, type, name);
    if (UNLIKELY(vm_failed(vm)))
        return false;
    const Dict *dict = object_dict_if_any(self.object);
    const DictEntry *entry = dict ? dict_find_str(dict, name) : NULL;
    if (entry && yields_to_instance(found, name))
        return entry->key.object == &name->header && settle(step, for_call ? OP_GET_OWN_CALLABLE : OP_GET_OWN,
                                                            type->version, value_int(entry - dict->entries));
    cache->stamp = 0;
    if (for_call)
        return !entry && found.tag == TAG_OBJECT && found.object->type->flags & TYPE_BINDS_SELF &&
               settle(step, OP_GET_CLASS_METHOD, type->version, found);
    if (is_plain_value(found))
        return !entry && settle(step, OP_GET_SHARED, type->version, found);
    if (type->slots.get_attribute)
        return false;
    if (value_is_exactly(found, &getter_type))
        return type_is_subtype(type, ((Getter *)found.object)->owner) &&
               settle(step, OP_GET_COMPUTED, type->version, found);
    /* A property that runs as a frame of the loop could not fall back on __getattr__. */
    return value_is_exactly(found, &property_type) && !OVERRIDES(type, __getattr__) &&
           settle(step, OP_GET_PROPERTY, type->version, found);
}

bool cache_and_set_attribute(VM *vm, Value self, Step *step, Value value) {
    Cache *cache = step_relative(step, step->c);
    Type *type = value_type(vm, self);
    Str *name = cache->name;
    if (type->version != cache->version) {
        if (!(type->flags & TYPE_HAS_DICT) || type->slots.set_attribute || OVERRIDES(type, __setattr__) ||
            name == NAME(vm, __dict__))
            return value_set_attribute(vm, self, name, value);
        Value found = type_lookup(vm, type, name);
        if (vm_failed(vm))
            return false;
        if (!yields_to_instance(found, name) ||
            (type->flags & TYPE_ONLY_SLOTS && !value_is_exactly(found, &member_type)))
            return value_set_attribute(vm, self, name, value);
        settle(step, OP_SET_OWN, type->version, value_int(0));
    }
    Dict *dict = object_dict(vm, self.object);
    if (!dict)
        return false;
    DictEntry *entry = dict_find_str(dict, name);
    if (!entry)
        return dict_add_str(vm, dict, name, value);
    cache->value.integer = entry - dict->entries;
    value_replace(vm, &entry->value, value_retain(value));
    return true;
}
