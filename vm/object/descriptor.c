/* `property`, `classmethod`, `staticmethod`, and the members that __slots__ makes. */
#include "vm/object/layout.h"

Value descriptor_bind(VM *vm, Value found, Value instance, Type *owner) {
    if (found.tag != TAG_OBJECT || !type_is_descriptor(found.object->type))
        return value_retain(found);
    Type *type = found.object->type;
    value_retain(found);
    if (!OVERRIDES(type, __get__))
        return after_releasing(vm, found, type->slots.bind(vm, found, instance, owner));
    /* __get__ is called as it is found: to bind it first could go on for ever. */
    Value get = value_retain(type_lookup(vm, type, NAME(vm, __get__)));
    const Value args[] = {found, value_is_empty(instance) ? VALUE_NONE : instance, value_object(object_retain(owner))};
    Value result = value_is_empty(get) ? get : value_call(vm, get, args, COUNT_OF(args), NULL);
    object_release(vm, owner);
    value_release(vm, get);
    return after_releasing(vm, found, result);
}

Value descriptor_call(VM *vm, Value found, Value self, const Value *args, size_t count, const Tuple *keywords) {
    if (value_type(vm, found)->flags & TYPE_BINDS_SELF)
        return after_releasing(vm, found, value_call_prepending(vm, value_retain(found), self, args, count, keywords));
    Value bound = descriptor_bind(vm, found, self, value_type(vm, self));
    return value_is_empty(bound) ? bound : after_releasing(vm, bound, value_call(vm, bound, args, count, keywords));
}

Value bind_as_method(VM *vm, Value self, Value instance, Type *owner UNUSED) {
    return value_is_empty(instance) ? value_retain(self) : method_new(vm, self, instance);
}

static int is_abstract(VM *vm, Value function) {
    Str *name = vm_intern_text(vm, "__isabstractmethod__");
    Value flag = name && value_is_given(function) ? value_find_attribute(vm, function, name) : VALUE_EMPTY;
    int truth = value_is_empty(flag) ? -vm_failed(vm) : value_truth(vm, flag);
    value_release(vm, flag);
    return truth;
}

/* property */

static Value property_call(VM *vm, Property *property, PropertyPart part, const Value *args, size_t count) {
    static const char *const roles[] = {"getter", "setter", "deleter"};
    Value function = property->parts[part], name = property->parts[PROPERTY_NAME];
    if (value_is_given(function))
        return after_releasing(vm, function, value_call(vm, value_retain(function), args, count, NULL));
    const char *owner = value_type(vm, args[0])->qualified_name->bytes;
    if (value_is_str(name))
        return vm_raise(vm, AttributeError, "property '%s' of '%s' object has no %s", as_str(name)->bytes, owner,
                        roles[part]);
    return vm_raise(vm, AttributeError, "property of '%s' object has no %s", owner, roles[part]);
}

static Value property_bind(VM *vm, Value self, Value instance, Type *owner UNUSED) {
    return value_is_empty(instance) ? value_retain(self)
                                    : property_call(vm, (Property *)self.object, PROPERTY_GET, &instance, 1);
}

static bool property_assign(VM *vm, Value self, Value instance, Value value) {
    bool deletes = value_is_empty(value);
    return value_discard(vm, property_call(vm, (Property *)self.object, deletes ? PROPERTY_DELETE : PROPERTY_SET,
                                           (Value[]){instance, value}, 2 - deletes));
}

NATIVE(property_init) {
    for (size_t i = 0; i < count; i++)
        value_replace(vm, &((Property *)self.object)->parts[i], value_retain(args[i]));
    return VALUE_NONE;
}

NATIVE(property_with) {
    Value parts[PROPERTY_NAME], type = value_retain(value_object(self.object->type));
    for (int i = 0; i < PROPERTY_NAME; i++) {
        Value part = i == vm->variant ? args[0] : ((Property *)self.object)->parts[i];
        parts[i] = value_is_empty(part) ? VALUE_NONE : value_retain(part);
    }
    Value copy = value_call(vm, type, parts, PROPERTY_NAME, NULL);
    for (int i = 0; i < PROPERTY_NAME; i++)
        value_release(vm, parts[i]);
    return after_releasing(vm, type, copy);
}

NATIVE(property_set_name) {
    value_replace(vm, &((Property *)self.object)->parts[PROPERTY_NAME], value_retain(args[1]));
    return VALUE_NONE;
}

GETTER(property_part) {
    const Value *parts = ((Property *)self.object)->parts;
    Value part = parts[vm->variant], get = parts[PROPERTY_GET];
    if (vm->variant == PROPERTY_DOC && !value_is_given(part) && value_is_exactly(get, &function_type))
        return value_get_attribute(vm, get, NAME(vm, __doc__));
    return value_is_empty(part) ? VALUE_NONE : value_retain(part);
}

SETTER(property_set_doc) {
    value_replace(vm, &((Property *)self.object)->parts[PROPERTY_DOC], value_retain(value));
    return true;
}

GETTER(property_is_abstract) {
    int answer = 0;
    for (int i = 0; !answer && i <= PROPERTY_DELETE; i++) {
        Value function = value_retain(((Property *)self.object)->parts[i]);
        answer = is_abstract(vm, function);
        value_release(vm, function);
    }
    return value_from_answer(answer);
}

static void property_traverse(Object *self, Visitor *visitor) {
    for (int i = 0; i < PROPERTY_PART_COUNT; i++)
        visit_value(visitor, &((Property *)self)->parts[i]);
}

static const NativeSpec property_methods[] = {
    {"__init__", property_init, "fget = None, fset = None, fdel = None, doc = None"},
    {"__set_name__", property_set_name, "owner, name, /"},
    {"getter", property_with, "function, /", .variant = PROPERTY_GET},
    {"setter", property_with, "function, /", .variant = PROPERTY_SET},
    {"deleter", property_with, "function, /", .variant = PROPERTY_DELETE},
    {0},
};

static const GetterSpec property_getters[] = {
    {"fget", property_part, NULL, PROPERTY_GET},    {"fset", property_part, NULL, PROPERTY_SET},
    {"fdel", property_part, NULL, PROPERTY_DELETE}, {"__doc__", property_part, property_set_doc, PROPERTY_DOC},
    {"__isabstractmethod__", property_is_abstract}, {0},
};

const TypeSpec property_type = {
    .name = "property",
    .size = sizeof(Property),
    .slots = {.traverse = property_traverse, .bind = property_bind, .assign = property_assign},
    .methods = property_methods,
    .getters = property_getters,
};

/* classmethod and staticmethod */

typedef struct Wrapper {
    Object header;
    Value function;
} Wrapper;

Value wrapper_new(VM *vm, const TypeSpec *spec, Value function) {
    Wrapper *wrapper = object_new(vm, spec);
    if (wrapper)
        wrapper->function = value_retain(function);
    return value_object(wrapper);
}

NATIVE(wrapper_init) {
    value_replace(vm, &((Wrapper *)self.object)->function, value_retain(args[0]));
    return VALUE_NONE;
}

GETTER(wrapper_function) {
    Value function = ((Wrapper *)self.object)->function;
    return value_is_empty(function) ? vm_raise(vm, RuntimeError, "uninitialized %s object", self.object->type->name)
                                    : value_retain(function);
}

GETTER(wrapper_attribute) {
    Str *name = vm->names[vm->variant];
    Value function = wrapper_function(vm, self);
    if (value_is_empty(function) || !vm_check_stack(vm))
        return after_releasing(vm, function, VALUE_EMPTY);
    return after_releasing(vm, function, value_get_attribute(vm, function, name));
}

GETTER(wrapper_is_abstract) {
    Value function = value_retain(((Wrapper *)self.object)->function);
    return after_releasing(vm, function, value_from_answer(vm_check_stack(vm) ? is_abstract(vm, function) : -1));
}

static Value staticmethod_bind(VM *vm, Value self, Value instance UNUSED, Type *owner UNUSED) {
    return wrapper_function(vm, self);
}

NATIVE(staticmethod_call) {
    Value function = wrapper_function(vm, self);
    return value_is_empty(function) ? function
                                    : after_releasing(vm, function, value_call(vm, function, args, count, keywords));
}

static Value classmethod_bind(VM *vm, Value self, Value instance UNUSED, Type *owner) {
    Value function = wrapper_function(vm, self), class = value_object(owner);
    if (value_is_empty(function))
        return function;
    Value bound = value_is(function, &property_type) ? descriptor_bind(vm, function, class, owner)
                                                     : method_new(vm, function, class);
    return after_releasing(vm, function, bound);
}

static void wrapper_traverse(Object *self, Visitor *visitor) {
    visit_value(visitor, &((Wrapper *)self)->function);
}

static const NativeSpec wrapper_methods[] = {{"__init__", wrapper_init, "function, /"}, {0}};

static const GetterSpec wrapper_getters[] = {
    {"__func__", wrapper_function},
    {"__wrapped__", wrapper_function},
    {"__name__", wrapper_attribute, NULL, NAME___name__},
    {"__qualname__", wrapper_attribute, NULL, NAME___qualname__},
    {"__isabstractmethod__", wrapper_is_abstract},
    {0},
};

const TypeSpec classmethod_type = {
    .name = "classmethod",
    .size = sizeof(Wrapper),
    .flags = TYPE_HAS_DICT,
    .slots = {.traverse = wrapper_traverse, .bind = classmethod_bind},
    .methods = wrapper_methods,
    .getters = wrapper_getters,
};

const TypeSpec staticmethod_type = {
    .name = "staticmethod",
    .size = sizeof(Wrapper),
    .flags = TYPE_HAS_DICT,
    .slots = {.traverse = wrapper_traverse, .bind = staticmethod_bind, .call = staticmethod_call},
    .methods = wrapper_methods,
    .getters = wrapper_getters,
};

/* A member of __slots__ keeps its value in the instance dict, where inline caches find it as any other. */

static Dict *member_storage(VM *vm, Value self, Value instance) {
    if (value_type(vm, instance)->flags & TYPE_HAS_DICT && !value_is_type(instance))
        return object_dict(vm, instance.object);
    vm_fail(vm, TypeError, "descriptor '%s' doesn't apply to a '%s' object", ((Member *)self.object)->name->bytes,
            value_type_name(vm, instance));
    return NULL;
}

static Value member_bind(VM *vm, Value self, Value instance, Type *owner UNUSED) {
    if (value_is_empty(instance))
        return value_retain(self);
    Str *name = ((Member *)self.object)->name;
    const Dict *dict = member_storage(vm, self, instance);
    if (!dict)
        return VALUE_EMPTY;
    Value value = dict_get_str(dict, name);
    return value_is_empty(value) ? attribute_is_missing(vm, instance, name, NULL) : value_retain(value);
}

static bool member_assign(VM *vm, Value self, Value instance, Value value) {
    Str *name = ((Member *)self.object)->name;
    Dict *dict = member_storage(vm, self, instance);
    if (!dict)
        return false;
    if (!value_is_empty(value))
        return dict_set_str(vm, dict, name, value);
    return value_discard(vm, dict_pop_str(vm, dict, name)) || vm_fail(vm, AttributeError, "%s", name->bytes);
}

const TypeSpec member_type = {
    .name = "member_descriptor",
    .size = sizeof(Member),
    .flags = TYPE_FINAL,
    .slots = {.bind = member_bind, .assign = member_assign},
};

Value member_new(VM *vm, Str *name) {
    Member *member = object_new(vm, &member_type);
    if (member)
        member->name = name;
    return value_object(member);
}
