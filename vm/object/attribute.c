/* Getting, setting and listing attributes. */
#include "vm/object/layout.h"

/* An AttributeError, even a script's own from `__getattr__`, says what was looked for, so that a name can be suggested.
 */
static void name_missing_attribute(VM *vm, Value self, Str *name) {
    if (!vm_exception_is(vm, AttributeError))
        return;
    const Dict *details = object_dict_if_any(&vm->exception->header);
    if (details && value_is_given(dict_get_str(details, NAME(vm, name))))
        return;
    exception_annotate(vm, "name", value_or_none(name));
    exception_annotate(vm, "obj", value_retain(self));
}

Value attribute_is_missing(VM *vm, Value self, Str *name, bool *missing) {
    if (missing) {
        *missing = true;
        return VALUE_EMPTY;
    }
    Value module_name =
        value_is(self, &module_type) ? dict_get_str(((Module *)self.object)->globals, NAME(vm, __name__)) : VALUE_EMPTY;
    if (value_is_type(self))
        vm_raise(vm, AttributeError, "type object '%s' has no attribute '%s'", as_type(self)->name, name->bytes);
    else if (value_is_str(module_name))
        vm_raise(vm, AttributeError, "module '%s' has no attribute '%s'", as_str(module_name)->bytes, name->bytes);
    else
        vm_raise(vm, AttributeError, "'%s' object has no attribute '%s'", type_message_name(value_type(vm, self)),
                 name->bytes);
    name_missing_attribute(vm, self, name);
    return VALUE_EMPTY;
}

Value object_get_attribute(VM *vm, Value self, Str *name, bool *missing) {
    Type *type = value_type(vm, self);
    Value found = type_lookup(vm, type, name);
    if (found.tag == TAG_OBJECT && type_is_data_descriptor(found.object->type) &&
        type_is_descriptor(found.object->type))
        return descriptor_bind(vm, found, self, type);
    if (UNLIKELY(value_is_empty(found) && vm_failed(vm)))
        return VALUE_EMPTY;
    const Dict *dict = self.tag == TAG_OBJECT ? object_dict_if_any(self.object) : NULL;
    const DictEntry *entry = dict ? dict_find_str(dict, name) : NULL;
    if (entry)
        return value_retain(entry->value);
    if (!value_is_empty(found))
        return descriptor_bind(vm, found, self, type);
    if (type_shows_dict(type) && str_equal(name, NAME(vm, __dict__)))
        return value_retain(value_object(object_dict(vm, self.object)));
    return attribute_is_missing(vm, self, name, missing);
}

/* With `quiet`, an absent attribute leaves no exception. */
static Value get_attribute(VM *vm, Value self, Str *name, bool quiet) {
    Type *type = value_type(vm, self);
    bool missing = false, has_fallback = OVERRIDES(type, __getattr__), *note = quiet || has_fallback ? &missing : NULL;
    Value key = value_object(name), result;
    if (UNLIKELY(OVERRIDES(type, __getattribute__)))
        result = value_call_special(vm, self, NAME(vm, __getattribute__), &key, 1);
    else if (type->slots.get_attribute)
        result = vm_check_stack(vm) ? type->slots.get_attribute(vm, self, name, note) : VALUE_EMPTY;
    else
        result = object_get_attribute(vm, self, name, note);
    if (LIKELY(!value_is_empty(result)))
        return result;
    if (has_fallback && (missing || vm_catch(vm, AttributeError)))
        result = value_call_special(vm, self, NAME(vm, __getattr__), &key, 1);
    if (!value_is_empty(result))
        return result;
    if (quiet)
        vm_catch(vm, AttributeError);
    else
        name_missing_attribute(vm, self, name);
    return quiet || vm_failed(vm) ? result : attribute_is_missing(vm, self, name, NULL);
}

Value value_get_attribute(VM *vm, Value self, Str *name) {
    return get_attribute(vm, self, vm_prefer_interned(vm, name), false);
}

Value value_find_attribute(VM *vm, Value self, Str *name) {
    return get_attribute(vm, self, vm_prefer_interned(vm, name), true);
}

bool descriptor_assign(VM *vm, Value found, Value self, Value value) {
    Type *type = found.object->type;
    bool deletes = value_is_empty(value), done;
    NameId special = deletes ? NAME___delete__ : NAME___set__;
    value_retain(found);
    if (type_overrides(type, special))
        done =
            value_discard(vm, value_call_special(vm, found, vm->names[special], (Value[]){self, value}, 2 - deletes));
    else if (type->slots.assign)
        done = type->slots.assign(vm, found, self, value);
    else
        done = vm_fail(vm, AttributeError, "%s", name_texts[special]);
    value_release(vm, found);
    return done;
}

static bool replace_dict(VM *vm, Value self, Value value) {
    if (value_is(self, &module_type))
        return vm_fail(vm, AttributeError, "readonly attribute");
    if (!value_is_empty(value) && !value_is_dict(value))
        return vm_fail(vm, TypeError, "__dict__ must be set to a dictionary, not a '%s'", value_type_name(vm, value));
    if (!object_dict(vm, self.object))
        return false;
    object_assign(vm, &object_extras(self.object)->dict, value_is_empty(value) ? NULL : as_dict(value));
    return true;
}

bool object_set_attribute(VM *vm, Value self, Str *name, Value value) {
    Type *type = value_type(vm, self);
    Value found = type_lookup(vm, type, name);
    if (found.tag == TAG_OBJECT && type_is_data_descriptor(found.object->type))
        return descriptor_assign(vm, found, self, value);
    if (UNLIKELY(vm_failed(vm)))
        return false;
    if (type_shows_dict(type)) {
        if (UNLIKELY(name == NAME(vm, __dict__)))
            return replace_dict(vm, self, value);
        Dict *dict = object_dict(vm, self.object);
        if (!dict || !value_is_empty(value))
            return dict && dict_set_str(vm, dict, name, value);
        if (value_discard(vm, dict_pop_str(vm, dict, name)))
            return true;
    } else if (!value_is_empty(found)) {
        return vm_fail(vm, AttributeError, "'%s' object attribute '%s' is read-only", type_message_name(type),
                       name->bytes);
    }
    attribute_is_missing(vm, self, name, NULL);
    return false;
}

bool value_set_attribute(VM *vm, Value self, Str *name, Value value) {
    Type *type = value_type(vm, self);
    bool deletes = value_is_empty(value);
    NameId special = deletes ? NAME___delattr__ : NAME___setattr__;
    name = vm_prefer_interned(vm, name);
    if (type_overrides(type, special))
        return value_discard(
            vm, value_call_special(vm, self, vm->names[special], (Value[]){value_object(name), value}, 2 - deletes));
    return (type->slots.set_attribute ? type->slots.set_attribute : object_set_attribute)(vm, self, name, value);
}

Value attribute_names(VM *vm, const Dict *own, Type *type) {
    Dict *names = own ? dict_copy(vm, own) : dict_new(vm);
    bool merged = names != NULL;
    for (uint32_t i = 0; merged && i < type->ancestor_count; i++) {
        Dict *dict = type_dict(vm, type->ancestors[i]);
        merged = dict && dict_update(vm, names, value_object(dict));
    }
    if (merged && type_shows_dict(type))
        merged = dict_set_str(vm, names, NAME(vm, __dict__), VALUE_NONE);
    return after_releasing(vm, value_object(names), merged ? dict_key_list(vm, names) : VALUE_EMPTY);
}

Value value_dir(VM *vm, Value self) {
    Value names = value_call_special(vm, self, NAME(vm, __dir__), NULL, 0);
    if (value_is_empty(names))
        return vm_failed(vm) ? names : vm_raise(vm, TypeError, "object does not provide __dir__");
    Value list = after_releasing(vm, names, list_from_iterable(vm, names));
    if (!value_is_empty(list) && !list_sort(vm, as_list(list), VALUE_EMPTY, false))
        return after_releasing(vm, list, VALUE_EMPTY);
    return list;
}
