/* The native part of each front end's tensors: their operators, and the methods that models call most. */
#include "stdlib/tensor/bindings.h"

static bool is_operand(Value value) {
    Scalar scalar;
    return value_is_tensor(value) || value_as_scalar(value, &scalar) || value_is_list_or_tuple(value) ||
           value_is_array(value);
}

Primitive binary_operator_primitive(BinaryOperator operation) {
    static const Primitive primitives[BINARY_COUNT] = {
        [BINARY_ADD] = PRIMITIVE_ADD,
        [BINARY_SUBTRACT] = PRIMITIVE_SUBTRACT,
        [BINARY_MULTIPLY] = PRIMITIVE_MULTIPLY,
        [BINARY_DIVIDE] = PRIMITIVE_DIVIDE,
        [BINARY_FLOOR_DIVIDE] = PRIMITIVE_FLOOR_DIVIDE,
        [BINARY_MODULO] = PRIMITIVE_REMAINDER,
        [BINARY_POWER] = PRIMITIVE_POWER,
        [BINARY_MATMUL] = PRIMITIVE_MATMUL,
        [BINARY_SHIFT_LEFT] = PRIMITIVE_SHIFT_LEFT,
        [BINARY_SHIFT_RIGHT] = PRIMITIVE_SHIFT_RIGHT,
        [BINARY_AND] = PRIMITIVE_AND,
        [BINARY_OR] = PRIMITIVE_OR,
        [BINARY_XOR] = PRIMITIVE_XOR,
    };
    return primitives[operation];
}

Primitive compare_operator_primitive(CompareOperator operation) {
    static const Primitive primitives[] = {
#define X(name, symbol, stem) PRIMITIVE_##name,
        COMPARE_OPERATORS(X)
#undef X
    };
    return primitives[operation];
}

/* The library's formulas may divide by 0 where they then drop the result. */
static Value divide_whole(VM *vm, BinaryOperator operation, Value left, Value right) {
    bool is_checked = vm_subscripting(vm, left) != SUBSCRIPTED_BY_LIBRARY;
    Value divisor = is_checked ? checked_divisor(vm, left, right) : value_retain(right);
    Value result =
        value_is_empty(divisor) ? divisor : array_binary(vm, binary_operator_primitive(operation), left, divisor);
    value_release(vm, divisor);
    return result;
}

static Value tensor_arithmetic(VM *vm, BinaryOperator operation, Value left, Value right) {
    if (UNLIKELY(!is_operand(left) || !is_operand(right)))
        return VALUE_NOT_IMPLEMENTED;
    if (UNLIKELY(operation == BINARY_FLOOR_DIVIDE || operation == BINARY_MODULO))
        return divide_whole(vm, operation, left, right);
    return operation == BINARY_MATMUL ? array_matmul(vm, left, right)
                                      : array_binary(vm, binary_operator_primitive(operation), left, right);
}

Value array_store_result(VM *vm, BinaryOperator operation, Value self, Value result) {
    if (value_is_empty(result))
        return result;
    Scope scope = scope_enter(vm, flavour_of(&self, 1));
    Tensor *value = scope_operand(&scope, result);
    Variable *target = value ? array_variable(vm, self) : NULL;
    Dtype own = target ? variable_dtype(target) : DTYPE_BOOL;
    bool written =
        target &&
        (dtype_kind(value->dtype) <= dtype_kind(own) ||
         vm_fail(vm, TypeError, "%s: cannot store a result of dtype %s in an array of dtype %s",
                 primitive_name(binary_operator_primitive(operation)), dtype_name(value->dtype), dtype_name(own))) &&
        check_distinct_places(&scope, target, NULL, value) &&
        variable_write(scope.runtime, target, NULL, value, COMBINE_SET);
    scope_leave(&scope, written);
    value_release(vm, result);
    return written ? value_retain(self) : VALUE_EMPTY;
}

static Value tensor_in_place(VM *vm, BinaryOperator operation, Value self, Value other) {
    const Policy *policy = flavour_policy(vm, tensor_flavour(self));
    if (policy->writes_in_place && operation != BINARY_MATMUL && is_operand(other))
        return array_store_result(vm, operation, self, tensor_arithmetic(vm, operation, self, other));
    /* A subclass may have operators of its own. */
    bool has_subclass = value_is_parameter(vm, self) || value_is_parameter(vm, other);
    if (has_subclass && is_operand(other))
        return value_binary(vm, operation, self, other);
    return tensor_arithmetic(vm, operation, self, other);
}

static Value tensor_compare(VM *vm, CompareOperator operation, Value self, Value other) {
    /* A tensor equals no sequence, so that `in`, `count` and `index` can search one that holds both. */
    if (value_is_list_or_tuple(other) && (operation == COMPARE_EQUAL || operation == COMPARE_NOT_EQUAL))
        return VALUE_NOT_IMPLEMENTED;
    return LIKELY(is_operand(other)) ? array_binary(vm, compare_operator_primitive(operation), self, other)
                                     : VALUE_NOT_IMPLEMENTED;
}

static Value tensor_prefix(VM *vm, UnaryOperator operation, Value self) {
    switch (operation) {
    case UNARY_NEGATIVE: return array_unary(vm, PRIMITIVE_NEGATIVE, self);
    case UNARY_POSITIVE: return value_retain(self);
    case UNARY_INVERT:
        if (flavour_policy(vm, tensor_flavour(self))->inverts_bits)
            return array_unary(vm, PRIMITIVE_INVERT, self);
        return array_binary(vm, PRIMITIVE_EQUAL, self, VALUE_FALSE);
    case UNARY_ABSOLUTE: return array_unary(vm, PRIMITIVE_ABS, self);
    default: return array_convert(vm, operation, self);
    }
}

NATIVE(tensor_allocate) {
    return value_object(object_new_of(vm, (Type *)self.object, 0));
}

/* The result shares the tensor's elements on the CPU, and under a strict policy on any device. */
NATIVE(tensor_to_host) {
    Runtime *runtime = vm_runtime(vm);
    Type *ndarray = flavour_class(vm, FLAVOUR_HOST);
    Tensor *value = ndarray ? array_value(vm, self) : NULL;
    if (!value || !runtime_flush(runtime) || (tensor_count(value) && !tensor_read(runtime, value)))
        return raise_runtime_error(vm);
    if (runtime->device == runtime->cpu || flavour_policy(vm, flavour_of(&self, 1))->is_strict)
        return array_view_as(vm, ndarray, self, NULL);
    return array_wrap(vm, ndarray, tensor_detach(runtime, value));
}

NATIVE(tensor_astype) {
    const Variable *variable = array_variable(vm, self);
    if (variable && !args[1].integer && value_is(args[0], &dtype_type) &&
        ((const DtypeObject *)args[0].object)->dtype == variable_dtype(variable))
        return value_retain(self);
    Dtype dtype;
    return variable && value_to_dtype(vm, args[0], &dtype) ? array_cast(vm, self, dtype) : VALUE_EMPTY;
}

/* Sizes or axes come one by one, or as one sequence. */
static Value rearrange(VM *vm, Value self, Value (*operation)(VM *, Value, Value), const Value *items, size_t count) {
    Value listed = count == 1 ? value_retain(items[0]) : tuple_from_array(vm, items, count);
    Value result = value_is_empty(listed) ? listed : operation(vm, self, listed);
    value_release(vm, listed);
    return result;
}

NATIVE(tensor_reshape_method) {
    bool by_name = !value_is_empty(args[0]);
    if (by_name == (count > 1))
        return vm_raise(vm, TypeError, "reshape: give the shape once, by position or by name");
    return by_name ? array_reshape(vm, self, args[0]) : rearrange(vm, self, array_reshape, args + 1, count - 1);
}

/* Two axes by themselves are swapped. */
NATIVE(tensor_transpose_method) {
    enum { NAMED = 2 };
    Value axes[] = {args[0], args[1]};
    const Value *given = args + NAMED;
    size_t given_count = count - NAMED;
    if (!value_is_empty(axes[0]) || !value_is_empty(axes[1])) {
        if (given_count == 1 && value_is_empty(axes[0]))
            axes[0] = given[--given_count];
        if (given_count || axes[0].tag != TAG_INT || axes[1].tag != TAG_INT)
            return vm_raise(vm, TypeError, "transpose: 'dim0' and 'dim1' must both be ints");
        given = axes;
        given_count = 2;
    }
    if (given_count == 2 && given[0].tag == TAG_INT && given[1].tag == TAG_INT)
        return array_swap_axes(vm, self, given[0].integer, given[1].integer);
    return given_count ? rearrange(vm, self, array_permute, given, given_count) : array_permute(vm, self, VALUE_NONE);
}

NATIVE(tensor_swapaxes) {
    return array_swap_axes(vm, self, args[0].integer, args[1].integer);
}

GETTER(get_transposed) {
    return array_permute(vm, self, VALUE_NONE);
}

NATIVE(apply_unary) {
    return array_unary(vm, (Primitive)vm->variant, self);
}

NATIVE(apply_binary) {
    return array_binary(vm, (Primitive)vm->variant, self, args[0]);
}

#define UNARY(name, primitive)                                                                                         \
    { name, apply_unary, "", NATIVE_PLAIN, PRIMITIVE_##primitive }
#define BINARY(name, primitive)                                                                                        \
    { name, apply_binary, "other", NATIVE_PLAIN, PRIMITIVE_##primitive }

static const NativeSpec methods[] = {
    {"__new__", tensor_allocate},
    {"numpy", tensor_to_host, ""},
    {"astype", tensor_astype, "dtype, copy: bool = True"},
    {"reshape", tensor_reshape_method, "*sizes, shape = _"},
    {"transpose", tensor_transpose_method, "*axes, dim0 = _, dim1 = _"},
    {"swapaxes", tensor_swapaxes, "axis0: int, axis1: int"},
    UNARY("abs", ABS),
    UNARY("neg", NEGATIVE),
    UNARY("square", SQUARE),
    UNARY("sqrt", SQRT),
    UNARY("rsqrt", RSQRT),
    UNARY("exp", EXP),
    UNARY("log", LOG),
    UNARY("sin", SIN),
    UNARY("cos", COS),
    UNARY("tanh", TANH),
    UNARY("sigmoid", SIGMOID),
    BINARY("mul", MULTIPLY),
    BINARY("maximum", MAXIMUM),
    BINARY("minimum", MINIMUM),
    {0},
};

static const GetterSpec getters[] = {{"T", get_transposed}, {0}};

const TypeSpec tensor_type = {
    .name = "_tensor.TensorBase",
    .base = &array_type,
    .flags = TYPE_HAS_DICT,
    .binary_operators = OPERATOR(BINARY_DIVMOD) - 1,
    .in_place_operators = OPERATOR(BINARY_DIVMOD) - 1,
    .unary_operators = OPERATOR(UNARY_COUNT) - 1,
    .slots = {.hash = object_hash,
              .compare = tensor_compare,
              .binary = tensor_arithmetic,
              .in_place = tensor_in_place,
              .unary = tensor_prefix},
    .methods = methods,
    .getters = getters,
};
