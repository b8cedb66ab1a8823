/* The types of NumPy's arrays and scalars, and the module `_numpy`. Most of their methods are set by _methods.tc. */
#include "stdlib/numpy/numpy.h"

Type *scalar_class(VM *vm, Dtype dtype) {
    Type *owner = flavour_class(vm, FLAVOUR_HOST);
    Str *name = owner ? vm_intern_text(vm, "_scalar_classes") : NULL;
    Value classes = name ? type_lookup(vm, owner, name) : VALUE_EMPTY;
    if (value_is_tuple(classes) && as_tuple(classes)->count == DTYPE_COUNT) {
        Value found = as_tuple(classes)->items[dtype];
        if (value_is(found, &type_type) &&
            ((Type *)found.object)->spec == (dtype == DTYPE_FLOAT64 ? &double_type : &scalar_type))
            return (Type *)found.object;
    }
    if (!vm_failed(vm))
        vm_raise(vm, RuntimeError, "numpy has no class for scalars of dtype %s", dtype_name(dtype));
    return NULL;
}

/* The element is copied out: a scalar that shared its array's memory would make the next write copy all of it. */
static Value scalar_from_array(VM *vm, Value array) {
    Scope scope = scope_enter(vm, FLAVOUR_HOST);
    Tensor *x = scope_operand(&scope, array);
    Scalar item;
    Type *type = x && tensor_item(scope.runtime, x, &item) ? scalar_class(vm, x->dtype) : NULL;
    Value result = VALUE_EMPTY;
    if (type && x->dtype == DTYPE_FLOAT64) {
        FloatObject *number = object_new_of(vm, type, 0);
        if (number)
            number->number = item.real;
        result = value_object(number);
    } else if (type) {
        result = array_wrap(vm, type, tensor_scalar(scope.runtime, x->dtype, item));
    }
    scope_leave(&scope, !value_is_empty(result));
    return result;
}

Value scalar_if_rank_zero(VM *vm, Value owned) {
    if (!value_is(owned, &ndarray_type))
        return owned;
    const Variable *variable = array_variable(vm, owned);
    if (variable && variable_shape(variable)->rank > 0)
        return owned;
    Value scalar = variable ? scalar_from_array(vm, owned) : VALUE_EMPTY;
    value_release(vm, owned);
    return scalar;
}

static bool has_ellipsis(Value key) {
    for (size_t i = 0; value_is_tuple(key) && i < as_tuple(key)->count; i++)
        if (as_tuple(key)->items[i].tag == TAG_ELLIPSIS)
            return true;
    return key.tag == TAG_ELLIPSIS;
}

static Value ndarray_get_item(VM *vm, Value self, Value key) {
    Value part = array_get_item(vm, self, key);
    return has_ellipsis(key) ? part : scalar_if_rank_zero(vm, part);
}

GETTER(get_dtype) {
    const Variable *variable = array_variable(vm, self);
    return variable ? numpy_dtype_new(vm, variable_dtype(variable)) : VALUE_EMPTY;
}

static const GetterSpec getters[] = {{"dtype", get_dtype}, {0}};

#define ARITHMETIC_SLOTS .compare = numpy_compare, .binary = numpy_binary_operator, .unary = numpy_unary_operator

const TypeSpec ndarray_type = {
    .name = "numpy.ndarray",
    .base = &array_type,
    .flags = TYPE_OPEN,
    .binary_operators = ALL_OPERATORS,
    .in_place_operators = OPERATOR(BINARY_DIVMOD) - 1,
    .unary_operators = ALL_OPERATORS,
    .slots = {ARITHMETIC_SLOTS, .in_place = numpy_in_place_operator, .get_item = ndarray_get_item},
    .getters = getters,
};

const TypeSpec scalar_type = {
    .name = "_numpy.Scalar",
    .base = &array_type,
    .binary_operators = ALL_OPERATORS,
    .unary_operators = ALL_OPERATORS,
    .slots = {ARITHMETIC_SLOTS},
    .getters = getters,
};

const TypeSpec double_type = {
    .name = "_numpy.Double",
    .base = &float_type,
    .binary_operators = ALL_OPERATORS,
    .unary_operators = ALL_OPERATORS & ~OPERATOR(UNARY_INDEX),
    .slots = {ARITHMETIC_SLOTS},
};

NATIVE(module_scalar_of) {
    return scalar_if_rank_zero(vm, value_retain(args[0]));
}

NATIVE(module_promote_types) {
    Dtype a, b;
    return value_to_dtype(vm, args[0], &a) && value_to_dtype(vm, args[1], &b) ? numpy_dtype_new(vm, numpy_promote(a, b))
                                                                              : VALUE_EMPTY;
}

NATIVE(module_common_dtype) {
    Tensor *few[8] = {0};
    Tensor **operands = count <= COUNT_OF(few) ? few : (Tensor **)vm_allocate(vm, count * sizeof(Tensor *));
    if (!operands)
        return VALUE_EMPTY;
    Scope scope = scope_enter(vm, FLAVOUR_HOST);
    for (size_t i = 0; i < count; i++)
        operands[i] = scope_operand(&scope, args[i]);
    Dtype dtype;
    bool found = scope_leave(&scope, numpy_result_type(scope.runtime, operands, count, &dtype));
    if (operands != few)
        vm_deallocate(vm, (void *)operands, count * sizeof(Tensor *));
    return found ? numpy_dtype_new(vm, dtype) : VALUE_EMPTY;
}

static bool initialize(VM *vm, Module *module UNUSED) {
    static const HostHooks hooks = {
        .type = &ndarray_type,
        .unary = numpy_unary,
        .binary = numpy_binary,
        .promote = numpy_promote,
        .to_dtype = numpy_to_dtype,
    };
    Value tensors = vm_import(vm, "_tensor");
    if (value_is_empty(tensors))
        return false;
    tensor_state(vm)->host = &hooks;
    value_release(vm, tensors);
    return true;
}

const ModuleSpec numpy_module = {
    .name = "_numpy",
    .functions =
        (const NativeSpec[]){
            {"scalar_of", module_scalar_of, "x, /"},
            {"promote_types", module_promote_types, "type1, type2, /"},
            {"common_dtype", module_common_dtype, "*operands"},
            {0},
        },
    .types = (const TypeSpec *const[]){&ndarray_type, &scalar_type, &double_type, &numpy_dtype_type, NULL},
    .initialize = initialize,
};
