/* Native functions, methods and computed attributes as values. */
#include "vm/interpreter/import.h"
#include "vm/object/layout.h"

static Native *as_native(Value value) {
    return (Native *)value.object;
}

static Value make(VM *vm, const TypeSpec *type, const NativeSpec *spec, Value self, Type *owner) {
    Native *native = object_new(vm, type);
    if (native) {
        native->spec = spec;
        native->self = value_retain(self);
        native->owner = owner;
        native->plain_arity = UINT32_MAX;
    }
    return value_object(native);
}

Value native_new(VM *vm, const NativeSpec *spec, Value self) {
    return make(vm, &native_type, spec, self, NULL);
}

static bool is_constructor(const NativeSpec *spec) {
    return spec->name[0] == '_' && !strcmp(spec->name, "__new__");
}

const char *native_display_name(const Native *native) {
    bool makes_instance = native->owner && (is_constructor(native->spec) || !strcmp(native->spec->name, "__init__"));
    return makes_instance ? native->owner->name : native->spec->name;
}

/* A __new__ may only fill an instance whose nearest native __new__ it is, or the struct would be left half made. */
static bool is_safe_constructor(const Native *native, const Type *type) {
    if (type->exact && native->owner->spec == &object_type)
        return false;
    for (const TypeSpec *spec = type->spec; spec && spec != native->owner->spec; spec = spec->base) {
        for (const NativeSpec *row = spec->methods; row && row->name; row++)
            if (is_constructor(row))
                return row->function == native->spec->function || type->flags & TYPE_IS_EXCEPTION;
    }
    return true;
}

/* Calls a __new__ or a class method, whose first argument is the class. */
NATIVE(class_function_call) {
    Native *native = as_native(self);
    const char *owner = native->owner->name, *name = native->spec->name;
    if (!count || !value_is_type(args[0]))
        return vm_raise(vm, TypeError, "%s.%s(X): X is not a type object (%s)", owner, name,
                        count ? value_type_name(vm, args[0]) : "nothing");
    const Type *type = as_type(args[0]);
    if (type->spec != native->owner->spec) {
        if (!type_is_subtype(type, native->owner))
            return vm_raise(vm, TypeError, "%s.%s(%s): %s is not a subtype of %s", owner, name, type->name, type->name,
                            owner);
        if (is_constructor(native->spec) && !is_safe_constructor(native, type))
            return vm_raise(vm, TypeError, "%s.__new__(%s) is not safe, use %s.__new__()", owner, type->name,
                            type->name);
    }
    return native_run(vm, native, args[0], args + 1, count - 1, keywords);
}

NATIVE(function_call) {
    return native_run(vm, as_native(self), as_native(self)->self, args, count, keywords);
}

NATIVE(method_call) {
    Native *native = as_native(self);
    if (UNLIKELY(!count))
        return vm_raise(vm, TypeError, "unbound method %s.%s() needs an argument", native->owner->name,
                        native->spec->name);
    const Type *type = value_type(vm, args[0]);
    if (type->spec != native->owner->spec && !type_is_subtype(type, native->owner))
        return vm_raise(vm, TypeError, "descriptor '%s' for '%s' objects doesn't apply to a '%s' object",
                        native->spec->name, native->owner->name, type->name);
    return native_run(vm, native, args[0], args + 1, count - 1, keywords);
}

static void native_traverse(Object *self, Visitor *visitor) {
    visit_value(visitor, &((Native *)self)->self);
}

static void native_destroy(VM *vm, Object *self) {
    value_release(vm, ((Native *)self)->self);
    signature_free(vm, ((Native *)self)->signature);
}

static Value native_repr(VM *vm, Value self) {
    const Native *native = as_native(self);
    return native->owner ? str_printf(vm, "<method '%s' of '%s' objects>", native->spec->name, native->owner->name)
                         : str_printf(vm, "<built-in function %s>", native->spec->name);
}

GETTER(native_name) {
    const Native *native = as_native(self);
    return vm->variant && native->owner ? str_printf(vm, "%s.%s", native->owner->name, native->spec->name)
                                        : str_from_text(vm, native->spec->name);
}

GETTER(native_module) {
    Value module = as_native(self)->self;
    return value_is(module, &module_type) ? value_get_attribute(vm, module, NAME(vm, __name__)) : VALUE_NONE;
}

GETTER(native_signature) {
    const char *signature = as_native(self)->spec->signature;
    return signature ? str_printf(vm, "(%s)", signature) : VALUE_NONE;
}

GETTER(native_doc) {
    static const char descriptions[] = "_native_docs";
    if (!find_embedded(vm, descriptions))
        return VALUE_NONE;
    const Native *native = as_native(self);
    Value describe = vm_import_from(vm, descriptions, "describe");
    if (value_is_empty(describe))
        return describe;
    Value owner = native->owner ? str_from_text(vm, native->owner->name) : native_module(vm, self);
    Value names = TUPLE_OF_OWNED(vm, owner, str_from_text(vm, native->spec->name));
    Value doc = value_is_empty(names) ? names : value_call(vm, describe, as_tuple(names)->items, 2, NULL);
    value_release(vm, describe);
    return after_releasing(vm, names, doc);
}

static const GetterSpec native_getters[] = {
    {"__doc__", native_doc},
    {"__name__", native_name},
    {"__qualname__", native_name, NULL, 1},
    {"__module__", native_module},
    {"__text_signature__", native_signature},
    {0},
};

const TypeSpec native_type = {
    .name = "builtin_function_or_method",
    .size = sizeof(Native),
    .flags = TYPE_FINAL,
    .slots = {.traverse = native_traverse, .destroy = native_destroy, .repr = native_repr, .call = function_call},
    .getters = native_getters,
};

const TypeSpec native_method_type = {
    .name = "method_descriptor",
    .size = sizeof(Native),
    .flags = TYPE_FINAL | TYPE_BINDS_SELF,
    .slots = {.destroy = native_destroy, .repr = native_repr, .call = method_call, .bind = bind_as_method},
    .getters = native_getters,
};

static const TypeSpec class_function_type = {
    .name = "builtin_class_function",
    .size = sizeof(Native),
    .flags = TYPE_FINAL,
    .slots = {.destroy = native_destroy, .repr = native_repr, .call = class_function_call},
    .getters = native_getters,
};

Value native_method_new(VM *vm, Type *owner, const NativeSpec *spec) {
    if (is_constructor(spec))
        return make(vm, &class_function_type, spec, VALUE_EMPTY, owner);
    if (spec->kind == NATIVE_PLAIN)
        return make(vm, &native_method_type, spec, VALUE_EMPTY, owner);
    if (spec->kind == NATIVE_STATIC_METHOD)
        return make(vm, &native_type, spec, value_object(owner), owner);
    Value function = make(vm, &class_function_type, spec, VALUE_EMPTY, owner);
    return value_is_empty(function) ? function
                                    : after_releasing(vm, function, wrapper_new(vm, &classmethod_type, function));
}

static bool getter_applies(VM *vm, const Getter *getter, Value instance) {
    const Type *type = value_type(vm, instance);
    vm->variant = getter->spec->variant;
    return type->spec == getter->owner->spec || type_is_subtype(type, getter->owner) ||
           vm_fail(vm, TypeError, "descriptor '%s' for '%s' objects doesn't apply to a '%s' object", getter->spec->name,
                   getter->owner->name, type->name);
}

static Value getter_bind(VM *vm, Value self, Value instance, Type *owner UNUSED) {
    const Getter *getter = (Getter *)self.object;
    if (value_is_empty(instance))
        return value_retain(self);
    return getter_applies(vm, getter, instance) ? getter->spec->get(vm, instance) : VALUE_EMPTY;
}

static bool getter_assign(VM *vm, Value self, Value instance, Value value) {
    const Getter *getter = (Getter *)self.object;
    if (!getter->spec->set)
        return vm_fail(vm, AttributeError, "attribute '%s' of '%s' objects is not writable", getter->spec->name,
                       getter->owner->name);
    return getter_applies(vm, getter, instance) && getter->spec->set(vm, instance, value);
}

static Value getter_repr(VM *vm, Value self) {
    const Getter *getter = (Getter *)self.object;
    return str_printf(vm, "<attribute '%s' of '%s' objects>", getter->spec->name, getter->owner->name);
}

const TypeSpec getter_type = {
    .name = "getset_descriptor",
    .size = sizeof(Getter),
    .flags = TYPE_FINAL,
    .slots = {.repr = getter_repr, .bind = getter_bind, .assign = getter_assign},
};

Value getter_new(VM *vm, Type *owner, const GetterSpec *spec) {
    Getter *getter = object_new(vm, &getter_type);
    if (getter) {
        getter->spec = spec;
        getter->owner = owner;
    }
    return value_object(getter);
}
