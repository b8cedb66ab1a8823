#include "vm/types/collection/mapping_proxy.h"

#include "vm/object/layout.h"

typedef struct MappingProxy {
    Object header;
    Value mapping;
} MappingProxy;

static Value mapping_of(Value self) {
    return ((MappingProxy *)self.object)->mapping;
}

Value mapping_proxy_new(VM *vm, Value mapping) {
    MappingProxy *proxy = object_new(vm, &mapping_proxy_type);
    if (proxy)
        proxy->mapping = value_retain(mapping);
    return value_object(proxy);
}

NATIVE(proxy_construct) {
    if (value_is_list_or_tuple(args[0]) ||
        value_is_empty(type_lookup(vm, value_type(vm, args[0]), NAME(vm, __getitem__))))
        return vm_raise(vm, TypeError, "mappingproxy() argument must be a mapping, not %s",
                        value_type_name(vm, args[0]));
    return mapping_proxy_new(vm, args[0]);
}

static void proxy_traverse(Object *self, Visitor *visitor) {
    visit_value(visitor, &((MappingProxy *)self)->mapping);
}

static Value proxy_str(VM *vm, Value self) {
    return value_str(vm, mapping_of(self));
}

static Value proxy_repr(VM *vm, Value self) {
    Value inner = value_repr(vm, mapping_of(self));
    return value_is_empty(inner) ? inner
                                 : after_releasing(vm, inner, str_printf(vm, "mappingproxy(%s)", as_str(inner)->bytes));
}

/* What stands for an operand. Another object's operator gets a copy of a dict, since it could change it. */
static Value as_operand(VM *vm, Value value) {
    if (!value_is(value, &mapping_proxy_type))
        return value_retain(value);
    Value mapping = mapping_of(value);
    return value_is_exactly(mapping, &dict_type) ? value_object(dict_copy(vm, as_dict(mapping)))
                                                 : value_retain(mapping);
}

static Value proxy_compare(VM *vm, CompareOperator operation, Value self, Value other) {
    Value own = as_operand(vm, self);
    return value_is_empty(own) ? own : after_releasing(vm, own, value_compare(vm, operation, own, other));
}

static Value proxy_union(VM *vm, BinaryOperator operation, Value left, Value right) {
    Value a = as_operand(vm, left), b = value_is_empty(a) ? a : as_operand(vm, right);
    Value result = value_is_empty(b) ? b : value_binary(vm, operation, a, b);
    return after_releasing(vm, a, after_releasing(vm, b, result));
}

/* A proxy of a proxy of a proxy can be as deep as a script likes, so each of these checks the stack. */

static int64_t proxy_length(VM *vm, Value self) {
    return vm_check_stack(vm) ? value_length(vm, mapping_of(self)) : -1;
}

static Value proxy_get_item(VM *vm, Value self, Value key) {
    return vm_check_stack(vm) ? value_get_item(vm, mapping_of(self), key) : VALUE_EMPTY;
}

static int proxy_contains(VM *vm, Value self, Value key) {
    return vm_check_stack(vm) ? value_contains(vm, mapping_of(self), key) : -1;
}

static Value proxy_iterate(VM *vm, Value self) {
    return vm_check_stack(vm) ? value_iterate(vm, mapping_of(self)) : VALUE_EMPTY;
}

static const NativeSpec methods[];

/* A row's variant is its place. */
NATIVE(proxy_forward) {
    Str *name = vm_intern_text(vm, methods[vm->variant].name);
    return name && vm_check_stack(vm) ? value_call_method(vm, mapping_of(self), name, args, count) : VALUE_EMPTY;
}

static const NativeSpec methods[] = {
    {"get", proxy_forward, "key, default = None, /", .variant = 0},
    {"keys", proxy_forward, "", .variant = 1},
    {"values", proxy_forward, "", .variant = 2},
    {"items", proxy_forward, "", .variant = 3},
    {"copy", proxy_forward, "", .variant = 4},
    {"__reversed__", proxy_forward, "", .variant = 5},
    {"__new__", proxy_construct, "mapping"},
    {0},
};

const TypeSpec mapping_proxy_type = {
    .name = "mappingproxy",
    .size = sizeof(MappingProxy),
    .flags = TYPE_FINAL,
    .binary_operators = OPERATOR(BINARY_OR),
    .slots =
        {
            .traverse = proxy_traverse,
            .repr = proxy_repr,
            .str = proxy_str,
            .compare = proxy_compare,
            .binary = proxy_union,
            .length = proxy_length,
            .get_item = proxy_get_item,
            .contains = proxy_contains,
            .iterate = proxy_iterate,
        },
    .methods = methods,
};
