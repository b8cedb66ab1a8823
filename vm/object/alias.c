/* What annotations evaluate to: `list[int]` and `int | None`. */
#include "vm/object/layout.h"

static GenericAlias *as_alias(Value value) {
    return (GenericAlias *)value.object;
}

/* Consumes `arguments`. */
static Value make(VM *vm, Type *type, Value origin, Value arguments) {
    GenericAlias *alias = value_is_empty(arguments) || !type ? NULL : object_new_of(vm, type, 0);
    if (!alias)
        return after_releasing(vm, arguments, VALUE_EMPTY);
    alias->origin = value_retain(origin);
    alias->arguments = as_tuple(arguments);
    return value_object(alias);
}

static Value as_arguments(VM *vm, Value value) {
    return value_is_tuple(value) ? value_retain(value) : tuple_from_array(vm, &value, 1);
}

Value alias_new(VM *vm, Value origin, Value arguments) {
    return make(vm, vm_type(vm, &alias_type), origin, as_arguments(vm, arguments));
}

NATIVE(alias_construct) {
    return make(vm, as_type(self), args[0], as_arguments(vm, args[1]));
}

static bool add_alternative(VM *vm, List *list, Value value) {
    if (value_is_exactly(value, &union_type)) {
        const Tuple *members = as_alias(value)->arguments;
        for (size_t i = 0; i < members->count; i++)
            if (!add_alternative(vm, list, members->items[i]))
                return false;
        return true;
    }
    if (value_is_none(value))
        value = value_object(value_type(vm, value));
    int known = value_contains(vm, value_object(list), value);
    return known > 0 || (known == 0 && list_append(vm, list, value));
}

static bool can_unite(Value value) {
    return value_is_none(value) || value_is_type(value) || value_is(value, &alias_type) || value_is(value, &union_type);
}

Value union_binary(VM *vm, BinaryOperator operation UNUSED, Value left, Value right) {
    if (!can_unite(left) || !can_unite(right))
        return VALUE_NOT_IMPLEMENTED;
    List *list = list_new(vm, 2);
    Value result = VALUE_EMPTY;
    if (list && add_alternative(vm, list, left) && add_alternative(vm, list, right))
        result = list->count == 1
                     ? value_retain(list->items[0])
                     : make(vm, vm_type(vm, &union_type), VALUE_EMPTY, tuple_from_array(vm, list->items, list->count));
    return after_releasing(vm, value_object(list), result);
}

static bool append_part(VM *vm, Buffer *buffer, Value value, bool in_union) {
    if (value.tag == TAG_ELLIPSIS)
        buffer_append_text(buffer, "...");
    else if (!value_is_type(value))
        return buffer_append_repr(vm, buffer, value);
    else if (in_union && as_type(value)->exact == &none_type)
        buffer_append_text(buffer, "None");
    else
        buffer_append_type_name(vm, buffer, as_type(value));
    return true;
}

static Value alias_repr(VM *vm, Value self) {
    const GenericAlias *alias = as_alias(self);
    bool is_union = value_is_empty(alias->origin);
    Buffer buffer = vm_buffer(vm);
    bool going = is_union || append_part(vm, &buffer, alias->origin, false);
    buffer_append_text(&buffer, is_union ? "" : alias->arguments->count ? "[" : "[()");
    for (size_t i = 0; going && i < alias->arguments->count; i++) {
        buffer_append_text(&buffer, !i ? "" : is_union ? " | " : ", ");
        going = append_part(vm, &buffer, alias->arguments->items[i], is_union);
    }
    buffer_append_text(&buffer, is_union ? "" : "]");
    return str_from_buffer(vm, &buffer);
}

/* What decides equality and the hash. The order of a union's members does not. */
static Value identity_of(VM *vm, Value self) {
    const GenericAlias *alias = as_alias(self);
    if (value_is_empty(alias->origin))
        return set_from_iterable(vm, &frozenset_type, value_object(alias->arguments));
    return TUPLE_OF_OWNED(vm, value_retain(alias->origin), value_or_none(alias->arguments));
}

static Value alias_compare(VM *vm, CompareOperator operation, Value self, Value other) {
    if ((operation != COMPARE_EQUAL && operation != COMPARE_NOT_EQUAL) || !value_is(other, self.object->type->spec))
        return VALUE_NOT_IMPLEMENTED;
    Value left = identity_of(vm, self), right = value_is_empty(left) ? left : identity_of(vm, other);
    Value result = value_is_empty(right) ? right : value_compare(vm, operation, left, right);
    value_release(vm, left);
    return after_releasing(vm, right, result);
}

static bool alias_hash(VM *vm, Value self, uint64_t *hash) {
    Value identity = identity_of(vm, self);
    bool done = !value_is_empty(identity) && value_hash(vm, identity, hash);
    value_release(vm, identity);
    return done;
}

NATIVE(alias_call) {
    return value_call(vm, as_alias(self)->origin, args, count, keywords);
}

NATIVE(alias_forward) {
    Str *name = as_str(args[0]);
    if (str_equal(name, NAME(vm, __bases__)) || str_equals_text(name, "__deepcopy__") ||
        str_equals_text(name, "__copy__"))
        return attribute_is_missing(vm, self, name, NULL);
    return value_get_attribute(vm, as_alias(self)->origin, name);
}

NATIVE(alias_mro_entries) {
    return tuple_from_array(vm, &as_alias(self)->origin, 1);
}

NATIVE(alias_refuse_check) {
    return vm_raise(vm, TypeError, "%s() argument 2 cannot be a parameterized generic",
                    vm->variant ? "issubclass" : "isinstance");
}

/* Type variables are not followed, so to subscript an alias again changes nothing. */
static Value alias_get_item(VM *vm UNUSED, Value self, Value key UNUSED) {
    return value_retain(self);
}

static Value alias_refuse_iteration(VM *vm, Value self) {
    return vm_raise(vm, TypeError, "'%s' object is not iterable", self.object->type->name);
}

GETTER(alias_origin) {
    return value_retain(as_alias(self)->origin);
}

GETTER(alias_arguments) {
    return value_or_none(as_alias(self)->arguments);
}

static void alias_traverse(Object *self, Visitor *visitor) {
    visit_value(visitor, &((GenericAlias *)self)->origin);
    visit_object(visitor, &((GenericAlias *)self)->arguments);
}

#define SHARED_SLOTS                                                                                                   \
    .traverse = alias_traverse, .repr = alias_repr, .hash = alias_hash, .compare = alias_compare,                      \
    .binary = union_binary, .get_item = alias_get_item, .iterate = alias_refuse_iteration

static const NativeSpec alias_methods[] = {
    {"__new__", alias_construct, "origin, args, /"},
    {"__getattr__", alias_forward, "name: str, /"},
    {"__mro_entries__", alias_mro_entries, "bases, /"},
    {"__instancecheck__", alias_refuse_check, "instance, /"},
    {"__subclasscheck__", alias_refuse_check, "subclass, /", .variant = 1},
    {0},
};

const TypeSpec alias_type = {
    .name = "types.GenericAlias",
    .size = sizeof(GenericAlias),
    .binary_operators = OPERATOR(BINARY_OR),
    .slots = {SHARED_SLOTS, .call = alias_call},
    .methods = alias_methods,
    .getters = (const GetterSpec[]){{"__origin__", alias_origin}, {"__args__", alias_arguments}, {0}},
};

const TypeSpec union_type = {
    .name = "types.UnionType",
    .size = sizeof(GenericAlias),
    .flags = TYPE_FINAL,
    .binary_operators = OPERATOR(BINARY_OR),
    .slots = {SHARED_SLOTS},
    .getters = (const GetterSpec[]){{"__args__", alias_arguments}, {0}},
};
