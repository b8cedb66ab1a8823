/* `object`, and the types of None, Ellipsis and NotImplemented. */
#include "vm/object/layout.h"

static Value refuse_abstract(VM *vm, Type *type) {
    Value names = list_from_iterable(vm, dict_get_str(type->dict, NAME(vm, __abstractmethods__)));
    Str *separator = value_is_empty(names) ? NULL : vm_intern_text(vm, ", ");
    if (separator && list_sort(vm, as_list(names), VALUE_EMPTY, false)) {
        Value joined = str_join(vm, separator, names);
        if (!value_is_empty(joined))
            vm_raise(vm, TypeError, "Can't instantiate abstract class %s with abstract method%s %s", type->name,
                     as_list(names)->count > 1 ? "s" : "", as_str(joined)->bytes);
        value_release(vm, joined);
    }
    return after_releasing(vm, names, VALUE_EMPTY);
}

Value instance_new(VM *vm, Type *type) {
    if (UNLIKELY(type->flags & TYPE_IS_ABSTRACT))
        return refuse_abstract(vm, type);
    if (UNLIKELY(!(type->flags & TYPE_STARTS_ZEROED)))
        return vm_raise(vm, TypeError, "cannot create '%s' instances", type_message_name(type));
    return value_object(object_new_of(vm, type, 0));
}

NATIVE(object_construct) {
    Type *type = as_type(self);
    if ((count || keywords) && OVERRIDES(type, __new__))
        return vm_raise(vm, TypeError, "object.__new__() takes exactly one argument (the type to instantiate)");
    if ((count || keywords) && !OVERRIDES(type, __init__))
        return vm_raise(vm, TypeError, "%s() takes no arguments", type->name);
    return instance_new(vm, type);
}

NATIVE(object_init) {
    const Type *type = value_type(vm, self);
    if ((count || keywords) && (OVERRIDES(type, __init__) || !OVERRIDES(type, __new__)))
        return vm_raise(vm, TypeError, "%s.__init__() takes exactly one argument (the instance to initialize)",
                        OVERRIDES(type, __init__) ? "object" : type->name);
    return VALUE_NONE;
}

NATIVE(object_init_subclass) {
    if (count || keywords)
        return vm_raise(vm, TypeError, "%s.__init_subclass__() takes no %sarguments",
                        as_type(self)->qualified_name->bytes, keywords ? "keyword " : "");
    return VALUE_NONE;
}

NATIVE(object_subclass_hook) {
    return VALUE_NOT_IMPLEMENTED;
}

NATIVE(object_format) {
    if (as_str(args[0])->length)
        return vm_raise(vm, TypeError, "unsupported format string passed to %s.__format__",
                        type_message_name(value_type(vm, self)));
    return value_str(vm, self);
}

NATIVE(object_dir) {
    return attribute_names(vm, self.tag == TAG_OBJECT ? object_dict_if_any(self.object) : NULL, value_type(vm, self));
}

enum { COPYREG_REDUCE, COPYREG_REDUCE_EX, COPYREG_GETSTATE };

NATIVE(object_by_copyreg) {
    static const char *const names[] = {"_reduce", "_reduce_ex", "_getstate"};
    Value function = vm_import_from(vm, "copyreg", names[vm->variant]);
    return value_is_empty(function) ? function
                                    : after_releasing(vm, function, value_call(vm, function, &self, 1, NULL));
}

static Value object_repr(VM *vm, Value self) {
    Buffer buffer = vm_buffer(vm);
    buffer_append_byte(&buffer, '<');
    buffer_append_type_name(vm, &buffer, value_type(vm, self));
    buffer_printf(&buffer, " object at %p>", (void *)self.object);
    return str_from_buffer(vm, &buffer);
}

static Value object_compare(VM *vm, CompareOperator operation, Value self, Value other) {
    if (operation == COMPARE_EQUAL && value_identical(self, other))
        return VALUE_TRUE;
    if (operation != COMPARE_NOT_EQUAL)
        return VALUE_NOT_IMPLEMENTED;
    Value equal = compare_one_way(vm, COMPARE_EQUAL, self, other);
    if (equal.tag == TAG_NOT_IMPLEMENTED)
        return equal;
    int truth = truth_of_owned(vm, equal);
    return truth < 0 ? VALUE_EMPTY : value_bool(!truth);
}

GETTER(object_class) {
    return value_or_none(value_type(vm, self));
}

SETTER(object_set_class) {
    if (!value_is_type(value))
        return vm_fail(vm, TypeError, "__class__ must be set to a class");
    Type *old = value_type(vm, self), *type = as_type(value);
    const TypeSpec *spec = old->spec;
    bool may_change = (!old->exact || spec == &module_type || spec->flags & TYPE_OPEN) &&
                      (!type->exact || spec == &module_type || spec->flags & TYPE_OPEN);
    if (!may_change)
        return vm_fail(vm, TypeError, "__class__ assignment only supported for mutable types or ModuleType subclasses");
    if (type->spec != spec || type->prefix_size != old->prefix_size || (type->flags ^ old->flags) & TYPE_ONLY_SLOTS)
        return vm_fail(vm, TypeError, "__class__ assignment: '%s' object layout differs from '%s'", type->name,
                       old->name);
    if (type == old)
        return true;
    /* C code that is running may have borrowed the old class from this object, so it must outlive the change. */
    if (!object_dict(vm, self.object) || !dict_set(vm, vm->former_classes, value_int((intptr_t)old), value_object(old)))
        return false;
    self.object->type = type->exact ? type : object_retain(type);
    if (!old->exact)
        object_release(vm, old);
    return true;
}

static const NativeSpec object_methods[] = {
    {"__new__", object_construct},
    {"__init__", object_init},
    {"__init_subclass__", object_init_subclass, NULL, NATIVE_CLASS_METHOD},
    {"__subclasshook__", object_subclass_hook, NULL, NATIVE_CLASS_METHOD},
    {"__format__", object_format, "format_spec: str, /"},
    {"__dir__", object_dir, ""},
    {"__reduce__", object_by_copyreg, "", .variant = COPYREG_REDUCE},
    {"__reduce_ex__", object_by_copyreg, "protocol: int, /", .variant = COPYREG_REDUCE_EX},
    {"__getstate__", object_by_copyreg, "", .variant = COPYREG_GETSTATE},
    {0},
};

const TypeSpec object_type = {
    .name = "object",
    .size = sizeof(Object),
    .flags = TYPE_STARTS_ZEROED,
    .slots = {.repr = object_repr, .str = value_repr, .hash = object_hash, .compare = object_compare},
    .methods = object_methods,
    .getters = (const GetterSpec[]){{"__class__", object_class, object_set_class}, {0}},
    .doc = "The base of every class.",
};

static Value singleton_repr(VM *vm, Value self) {
    return str_from_text(vm, self.tag == TAG_NONE ? "None" : self.tag == TAG_ELLIPSIS ? "Ellipsis" : "NotImplemented");
}

NATIVE(singleton_construct) {
    return (Value){.tag = (uint64_t)vm->variant};
}

#define SINGLETON_TYPE(text, tag)                                                                                      \
    {                                                                                                                  \
        .name = (text), .flags = TYPE_FINAL, .slots = {.repr = singleton_repr, .truth = value_truth},                  \
        .methods = (const NativeSpec[]){{"__new__", singleton_construct, "", .variant = (tag)}, {0}},                  \
    }

const TypeSpec none_type = SINGLETON_TYPE("NoneType", TAG_NONE);
const TypeSpec ellipsis_type = SINGLETON_TYPE("ellipsis", TAG_ELLIPSIS);
const TypeSpec not_implemented_type = SINGLETON_TYPE("NotImplementedType", TAG_NOT_IMPLEMENTED);
