/* `type`: calling a class, and the attributes of classes. */
#include "vm/object/layout.h"
#include "vm/types/collection/mapping_proxy.h"

static Value construct(VM *vm, Value self, const Value *args, size_t count, const Tuple *keywords) {
    Type *type = as_type(self);
    if (!OVERRIDES(type, __new__)) {
        if ((count || keywords) && !OVERRIDES(type, __init__) && type->flags & TYPE_STARTS_ZEROED)
            return vm_raise(vm, TypeError, "%s() takes no arguments", type->name);
        return instance_new(vm, type);
    }
    Value found = type_lookup(vm, type, NAME(vm, __new__));
    Value maker = value_is_empty(found) ? found : descriptor_bind(vm, found, VALUE_EMPTY, type);
    return value_is_empty(maker)
               ? maker
               : after_releasing(vm, maker, value_call_prepending(vm, maker, self, args, count, keywords));
}

bool check_init_result(VM *vm, Value owned) {
    if (value_is_given(owned))
        vm_raise(vm, TypeError, "__init__() should return None, not '%s'", value_type_name(vm, owned));
    value_release(vm, owned);
    return value_is_none(owned);
}

/* Nothing can replace the __new__ and __init__ of a closed native type, so they are found once. */
static void remember_constructor(VM *vm, Type *type) {
    for (const TypeSpec *spec = type->spec; spec; spec = spec->base)
        if (spec->flags & TYPE_OPEN)
            return;
    Value maker = type_lookup(vm, type, NAME(vm, __new__)), init = type_lookup(vm, type, NAME(vm, __init__));
    if (!vm_failed(vm) && (type->flags & TYPE_STARTS_ZEROED || OVERRIDES(type, __new__))) {
        type->constructor = (Native *)maker.object;
        type->initializer = OVERRIDES(type, __init__) ? (Native *)init.object : NULL;
    }
}

NATIVE(type_call) {
    Type *class = as_type(self);
    if (class == vm->type_class && count == 1 && !keywords)
        return value_or_none(value_type(vm, args[0]));
    if (class->constructor) {
        Value made = native_run(vm, class->constructor, self, args, count, keywords);
        if (!class->initializer || !value_is(made, class->spec) ||
            check_init_result(vm, native_run(vm, class->initializer, made, args, count, keywords)))
            return made;
        return after_releasing(vm, made, VALUE_EMPTY);
    }
    if (class->exact && class != vm->type_class)
        remember_constructor(vm, class);
    if (vm_failed(vm))
        return VALUE_EMPTY;
    Value instance = construct(vm, self, args, count, keywords);
    if (value_is_empty(instance))
        return instance;
    Type *type = value_type(vm, instance);
    if (!OVERRIDES(type, __init__) || !type_is_subtype(type, as_type(self)))
        return instance;
    Value init = type_lookup(vm, type, NAME(vm, __init__));
    if (value_is_empty(init) || !check_init_result(vm, descriptor_call(vm, init, instance, args, count, keywords)))
        return after_releasing(vm, instance, VALUE_EMPTY);
    return instance;
}

static Value type_get_attribute(VM *vm, Value self, Str *name, bool *missing) {
    Type *metaclass = self.object->type;
    Value above = type_lookup(vm, metaclass, name);
    if (above.tag == TAG_OBJECT && type_is_data_descriptor(above.object->type) &&
        type_is_descriptor(above.object->type))
        return descriptor_bind(vm, above, self, metaclass);
    Value own = vm_failed(vm) ? VALUE_EMPTY : type_lookup(vm, as_type(self), name);
    if (!value_is_empty(own))
        return descriptor_bind(vm, own, VALUE_EMPTY, as_type(self));
    if (vm_failed(vm))
        return VALUE_EMPTY;
    return value_is_empty(above) ? attribute_is_missing(vm, self, name, missing)
                                 : descriptor_bind(vm, above, self, metaclass);
}

static bool store(VM *vm, Value self, Str *name, Value value) {
    const Dict *dict = type_dict(vm, as_type(self));
    if (dict && value_is_empty(value) && !dict_find_str(dict, name))
        attribute_is_missing(vm, self, name, NULL);
    return !vm_failed(vm) && type_store(vm, as_type(self), name, value);
}

static bool type_set_attribute(VM *vm, Value self, Str *name, Value value) {
    const Type *type = as_type(self);
    if (type->exact && !(type->flags & TYPE_OPEN))
        return vm_fail(vm, TypeError, "cannot set '%s' attribute of immutable type '%s'", name->bytes,
                       type_message_name(type));
    Value above = type_lookup(vm, self.object->type, name);
    if (above.tag == TAG_OBJECT && type_is_data_descriptor(above.object->type))
        return descriptor_assign(vm, above, self, value);
    return store(vm, self, name, value);
}

static Value type_repr(VM *vm, Value self) {
    Buffer buffer = vm_buffer(vm);
    buffer_append_text(&buffer, "<class '");
    buffer_append_type_name(vm, &buffer, as_type(self));
    buffer_append_text(&buffer, "'>");
    return str_from_buffer(vm, &buffer);
}

GETTER(type_get_name) {
    return value_or_none(vm->variant ? as_type(self)->qualified_name : as_type(self)->name_text);
}

/* A name is interned, since C code borrows `type->name` across calls. */
SETTER(type_set_name) {
    Type *type = as_type(self);
    bool qualified = vm->variant;
    if (!value_is_str(value))
        return vm_fail(vm, TypeError, "can only assign string to %s.%s", type->name,
                       qualified ? "__qualname__" : "__name__");
    Str *name = vm_intern(vm, as_str(value)->bytes, as_str(value)->length);
    if (!name)
        return false;
    object_assign(vm, qualified ? &type->qualified_name : &type->name_text, name);
    type->name = type->name_text->bytes;
    return true;
}

/* The entries that a class does not inherit. */
GETTER(type_get_own) {
    NameId which = vm->variant;
    Type *type = as_type(self);
    Str *name = vm->names[which];
    const Dict *dict = type_dict(vm, type);
    if (!dict)
        return VALUE_EMPTY;
    Value own = dict_get_str(dict, name);
    if (!value_is_empty(own) && !value_is_exactly(own, &getter_type))
        return descriptor_bind(vm, own, VALUE_EMPTY, type);
    if (which == NAME___doc__)
        return VALUE_NONE;
    if (which == NAME___module__ && type->exact) {
        const char *full = type->exact->name, *dot = strrchr(full, '.');
        return dot ? str_new(vm, full, (size_t)(dot - full)) : str_from_text(vm, "builtins");
    }
    if (which != NAME___annotations__ || type->exact)
        return attribute_is_missing(vm, self, name, NULL);
    Value fresh = value_object(dict_new(vm));
    return value_is_empty(fresh) || type_store(vm, type, name, fresh) ? fresh : after_releasing(vm, fresh, VALUE_EMPTY);
}

SETTER(type_set_own) {
    NameId which = vm->variant;
    Type *type = as_type(self);
    if (type->exact && !(type->flags & TYPE_OPEN))
        return vm_fail(vm, TypeError, "cannot set '%s' attribute of immutable type '%s'", name_texts[which],
                       type->name);
    int abstract = which == NAME___abstractmethods__ && !value_is_empty(value) ? value_truth(vm, value) : 0;
    if (abstract < 0 || !store(vm, self, vm->names[which], value))
        return false;
    if (which == NAME___abstractmethods__)
        type->flags = (type->flags & ~(uint32_t)TYPE_IS_ABSTRACT) | (abstract ? TYPE_IS_ABSTRACT : 0);
    return true;
}

GETTER(type_get_bases) {
    const Type *type = as_type(self);
    if (type->bases)
        return value_or_none(type->bases);
    Value base = value_object(type->ancestor_count > 1 ? type->ancestors[1] : NULL);
    return tuple_from_array(vm, &base, !value_is_empty(base));
}

/* They can be set only to what they are. */
SETTER(type_set_bases) {
    Value bases = type_get_bases(vm, self);
    int same = value_is_empty(bases) ? -1 : value_is_tuple(value) ? value_equal(vm, bases, value) : 0;
    value_release(vm, bases);
    return same > 0 ||
           (!same && vm_fail(vm, AttributeError, "tensorc cannot change the bases of '%s'", as_type(self)->name));
}

GETTER(type_get_base) {
    return value_or_none(as_type(self)->ancestor_count > 1 ? as_type(self)->ancestors[1] : NULL);
}

/* Of CPython's flags: whether a script made the class, and whether it is abstract. */
GETTER(type_get_flags) {
    return value_int((as_type(self)->exact ? 0 : 1 << 9) | (as_type(self)->flags & TYPE_IS_ABSTRACT ? 1 << 20 : 0));
}

GETTER(type_get_mro) {
    const Type *type = as_type(self);
    Tuple *order = tuple_new(vm, type->ancestor_count);
    for (size_t i = 0; order && i < order->count; i++)
        order->items[i] = value_or_none(type->ancestors[i]);
    return value_object(order);
}

GETTER(type_get_dict) {
    Dict *dict = type_dict(vm, as_type(self));
    return dict ? mapping_proxy_new(vm, value_object(dict)) : VALUE_EMPTY;
}

NATIVE(type_mro) {
    Value order = type_get_mro(vm, self);
    return value_is_empty(order) ? order : after_releasing(vm, order, list_from_iterable(vm, order));
}

static bool has_direct_base(const Type *type, Value base) {
    if (type->exact)
        return type->ancestors[1] == as_type(base);
    if (!type->header.references || type->header.bits & OBJECT_UNREACHED)
        return false;
    for (size_t i = 0; i < type->bases->count; i++)
        if (value_identical(type->bases->items[i], base))
            return true;
    return false;
}

NATIVE(type_subclasses) {
    const Type *type = as_type(self);
    List *list = list_new(vm, type->subclasses.count);
    for (size_t i = 0; list && i < type->subclasses.count; i++)
        if (has_direct_base(type->subclasses.items[i], self))
            list->items[list->count++] = value_or_none(type->subclasses.items[i]);
    return value_object(list);
}

NATIVE(type_instance_check) {
    return value_bool(type_is_subtype(value_type(vm, args[0]), as_type(self)));
}

NATIVE(type_subclass_check) {
    if (!value_is_type(args[0]))
        return vm_raise(vm, TypeError, "issubclass() arg 1 must be a class");
    return value_bool(type_is_subtype(as_type(args[0]), as_type(self)));
}

NATIVE(type_dir) {
    return attribute_names(vm, NULL, as_type(self));
}

NATIVE(type_prepare) {
    return value_object(dict_new(vm));
}

NATIVE(type_init) {
    return VALUE_NONE;
}

static const NativeSpec type_methods[] = {
    {"__new__", class_new},
    {"__init__", type_init},
    {"__prepare__", type_prepare, NULL, NATIVE_CLASS_METHOD},
    {"__instancecheck__", type_instance_check, "instance, /"},
    {"__subclasscheck__", type_subclass_check, "subclass, /"},
    {"__subclasses__", type_subclasses, ""},
    {"__dir__", type_dir, ""},
    {"mro", type_mro, ""},
    {0},
};

static const GetterSpec type_getters[] = {
    {"__name__", type_get_name, type_set_name},
    {"__qualname__", type_get_name, type_set_name, 1},
    {"__module__", type_get_own, type_set_own, NAME___module__},
    {"__doc__", type_get_own, type_set_own, NAME___doc__},
    {"__annotations__", type_get_own, type_set_own, NAME___annotations__},
    {"__abstractmethods__", type_get_own, type_set_own, NAME___abstractmethods__},
    {"__flags__", type_get_flags},
    {"__bases__", type_get_bases, type_set_bases},
    {"__base__", type_get_base},
    {"__mro__", type_get_mro},
    {"__dict__", type_get_dict},
    {0},
};

const TypeSpec type_type = {
    .name = "type",
    .size = sizeof(Type),
    .flags = TYPE_HAS_DICT | TYPE_IS_METACLASS,
    .binary_operators = OPERATOR(BINARY_OR),
    .slots = {.traverse = type_traverse,
              .destroy = type_destroy,
              .repr = type_repr,
              .binary = union_binary,
              .call = type_call,
              .get_attribute = type_get_attribute,
              .set_attribute = type_set_attribute},
    .methods = type_methods,
    .getters = type_getters,
};
