/* The built-in functions that ask about any object, or about the running code's names. */
#include "vm/builtins/tables.h"

static Str *attribute_name(VM *vm, Value name) {
    if (value_is_str(name))
        return vm_prefer_interned(vm, as_str(name));
    vm_raise(vm, TypeError, "attribute name must be string, not '%s'", value_type_name(vm, name));
    return NULL;
}

NATIVE(builtin_getattr) {
    Str *name = attribute_name(vm, args[1]);
    if (!name || value_is_empty(args[2]))
        return name ? value_get_attribute(vm, args[0], name) : VALUE_EMPTY;
    Value value = value_find_attribute(vm, args[0], name);
    return value_is_empty(value) && !vm_failed(vm) ? value_retain(args[2]) : value;
}

NATIVE(builtin_hasattr) {
    Str *name = attribute_name(vm, args[1]);
    bool found = name && value_discard(vm, value_find_attribute(vm, args[0], name));
    return vm_failed(vm) ? VALUE_EMPTY : value_bool(found);
}

NATIVE(builtin_change_attribute) {
    Str *name = attribute_name(vm, args[1]);
    return value_none_if(name && value_set_attribute(vm, args[0], name, count > 2 ? args[2] : VALUE_EMPTY));
}

NATIVE(builtin_callable) {
    return value_bool(value_is_callable(vm, args[0]));
}

NATIVE(builtin_isinstance) {
    return value_from_answer(value_is_instance(vm, args[0], args[1]));
}

NATIVE(builtin_issubclass) {
    return value_from_answer(value_is_subclass(vm, args[0], args[1]));
}

NATIVE(builtin_hash) {
    uint64_t hash;
    return value_hash(vm, args[0], &hash) ? value_int((int64_t)hash) : VALUE_EMPTY;
}

/* What lives in its Value has no address. It gets a number past all addresses, from its tag and its bits. */
NATIVE(builtin_id) {
    if (args[0].tag == TAG_OBJECT)
        return value_int(args[0].integer);
    return int_from_bytes(vm, (uint64_t[]){args[0].integer, args[0].tag}, 2 * sizeof(uint64_t), true, false);
}

NATIVE(builtin_len) {
    int64_t length = value_length(vm, args[0]);
    return length < 0 ? VALUE_EMPTY : value_int(length);
}

NATIVE(builtin_convert) {
    return value_convert(vm, args[0], vm->variant);
}

NATIVE(builtin_globals) {
    return vm_globals(vm) ? value_or_none(vm_globals(vm)) : value_object(dict_new(vm));
}

NATIVE(builtin_locals) {
    return vm_locals(vm);
}

NATIVE(builtin_vars) {
    if (value_is_empty(args[0]))
        return vm_locals(vm);
    Value names = value_find_attribute(vm, args[0], NAME(vm, __dict__));
    if (value_is_empty(names) && !vm_failed(vm))
        return vm_raise(vm, TypeError, "vars() argument must have __dict__ attribute");
    return names;
}

NATIVE(builtin_dir) {
    if (!value_is_empty(args[0]))
        return value_dir(vm, args[0]);
    Value names = vm_locals(vm);
    if (!value_is_empty(names))
        value_replace(vm, &names, list_from_iterable(vm, names));
    if (!value_is_empty(names) && !list_sort(vm, as_list(names), VALUE_NONE, false))
        return after_releasing(vm, names, VALUE_EMPTY);
    return names;
}

const NativeSpec reflection_builtins[] = {
    {"ascii", builtin_convert, "obj, /", .variant = 'a'},
    {"callable", builtin_callable, "obj, /"},
    {"delattr", builtin_change_attribute, "obj, name, /"},
    {"dir", builtin_dir, "object = _, /"},
    {"getattr", builtin_getattr, "object, name, default = _, /"},
    {"globals", builtin_globals, ""},
    {"hasattr", builtin_hasattr, "obj, name, /"},
    {"hash", builtin_hash, "obj, /"},
    {"id", builtin_id, "obj, /"},
    {"isinstance", builtin_isinstance, "obj, class_or_tuple, /"},
    {"issubclass", builtin_issubclass, "cls, class_or_tuple, /"},
    {"len", builtin_len, "obj, /"},
    {"locals", builtin_locals, ""},
    {"repr", builtin_convert, "obj, /", .variant = 'r'},
    {"setattr", builtin_change_attribute, "obj, name, value, /"},
    {"vars", builtin_vars, "object = _, /"},
    {0},
};
