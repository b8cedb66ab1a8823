/* Dtypes, numbers, shapes and axes, between the VM's values and the runtime's. */
#include "stdlib/tensor/bindings.h"

/* ---- Dtypes ---- */

static Dtype dtype_of_object(Value self) {
    return ((const DtypeObject *)self.object)->dtype;
}

static Value dtype_str(VM *vm, Value self) {
    Dtype dtype = dtype_of_object(self);
    const char *name = dtype_name(dtype);
    if (dtype_kind(dtype) == KIND_UNSIGNED || dtype == DTYPE_BFLOAT16)
        return str_printf(vm, "%c%c%s", name[0] - 'a' + 'A', name[1] - 'a' + 'A', name + 2);
    return str_printf(vm, "%c%s", name[0] - 'a' + 'A', name + 1);
}

GETTER(get_name) {
    return str_from_text(vm, dtype_name(dtype_of_object(self)));
}

GETTER(get_kind) {
    return str_from_code_point(vm, (uint32_t) "buifc"[dtype_kind(dtype_of_object(self))]);
}

GETTER(get_itemsize) {
    return value_int(dtype_size(dtype_of_object(self)));
}

/* The dtypes of `_tensor` are told apart by identity, so only a subclass can have more. */
NATIVE(dtype_new) {
    Dtype dtype;
    if (!value_to_dtype(vm, args[0], &dtype))
        return VALUE_EMPTY;
    if (((const Type *)self.object)->exact)
        return dtype_value(vm, dtype);
    DtypeObject *object = object_new_of(vm, (Type *)self.object, 0);
    if (object)
        object->dtype = dtype;
    return value_object(object);
}

NATIVE(dtype_itself) {
    return value_retain(self);
}

static const GetterSpec getters[] = {{"name", get_name}, {"kind", get_kind}, {"itemsize", get_itemsize}, {0}};
static const NativeSpec methods[] = {
    {"__new__", dtype_new, "dtype"}, {"__copy__", dtype_itself, ""}, {"__deepcopy__", dtype_itself, "memo"}, {0}};

const TypeSpec dtype_type = {
    .name = "_tensor.Dtype",
    .size = sizeof(DtypeObject),
    .flags = TYPE_OPEN,
    .slots = {.repr = dtype_str, .str = dtype_str},
    .methods = methods,
    .getters = getters,
    .doc = "The type of a tensor's elements.",
};

Value dtype_value(VM *vm, Dtype dtype) {
    TensorState *state = tensor_state(vm);
    if (LIKELY(state->dtypes[dtype]))
        return value_retain(value_object(state->dtypes[dtype]));
    DtypeObject *object = object_new(vm, &dtype_type);
    if (!object)
        return VALUE_EMPTY;
    object->dtype = dtype;
    if (state->keeper)
        state->dtypes[dtype] = object_retain(object);
    return value_object(object);
}

bool value_to_dtype(VM *vm, Value value, Dtype *dtype) {
    static const struct {
        const TypeSpec *spec;
        Dtype dtype;
    } numbers[] = {{&bool_type, DTYPE_BOOL},
                   {&int_type, DTYPE_INT64},
                   {&float_type, DTYPE_FLOAT64},
                   {&complex_type, DTYPE_COMPLEX128}};
    if (LIKELY(value_is(value, &dtype_type))) {
        *dtype = dtype_of_object(value);
        return true;
    }
    for (int each = 0; value_is_str(value) && each < DTYPE_COUNT; each++)
        if (str_equals_text(as_str(value), dtype_name(each))) {
            *dtype = each;
            return true;
        }
    for (size_t i = 0; value_is(value, &type_type) && i < COUNT_OF(numbers); i++)
        if (((const Type *)value.object)->exact == numbers[i].spec) {
            *dtype = numbers[i].dtype;
            return true;
        }
    if (value.tag == TAG_OBJECT && !value_is_array(value))
        return flavour_class(vm, FLAVOUR_HOST) && tensor_state(vm)->host->to_dtype(vm, value, dtype);
    return vm_fail(vm, TypeError, "expected a dtype, not %s", value_type_name(vm, value));
}

/* ---- Numbers ---- */

static Scalar scalar_of_big_integer(Value integer) {
    int64_t small;
    uint64_t natural;
    if (int_fits_signed(integer, &small))
        return scalar_integer(small);
    if (int_fits_unsigned(integer, &natural))
        return (Scalar){.kind = KIND_UNSIGNED, .natural = natural};
    /* The nearest double from below, found by comparisons, which cannot fail. */
    uint64_t bits = 0;
    double sign = int_sign(integer), magnitude = 0;
    for (uint64_t bit = (uint64_t)1 << 62; bit; bit >>= 1) {
        double trial;
        memcpy(&trial, &(uint64_t){bits | bit}, sizeof trial);
        if (trial == trial && sign * int_order_double(integer, sign * trial) >= 0) {
            bits |= bit;
            magnitude = trial;
        }
    }
    return scalar_real(sign * magnitude);
}

bool value_as_scalar(Value value, Scalar *scalar) {
    if (value.tag == TAG_INT)
        *scalar = scalar_integer(value.integer);
    else if (value.tag == TAG_BOOL)
        *scalar = (Scalar){.kind = KIND_BOOL, .integer = value.integer};
    else if (value_is_float(value))
        *scalar = scalar_real(as_double(value));
    else if (value_is_int(value))
        *scalar = scalar_of_big_integer(value);
    else if (value_is(value, &complex_type))
        *scalar = (Scalar){KIND_COMPLEX, .real = as_complex(value)->real, .imaginary = as_complex(value)->imaginary};
    else
        return false;
    return true;
}

int value_as_weak_scalar(VM *vm, Value value, Scalar *scalar) {
    if (value_as_scalar(value, scalar))
        return 1;
    if (value_is_tensor(value) || !value_is_array(value))
        return 0;
    Tensor *tensor = array_value(vm, value);
    if (!tensor || (tensor->shape.rank == 0 && !tensor_item(vm_runtime(vm), tensor, scalar))) {
        raise_runtime_error(vm);
        return -1;
    }
    return tensor->shape.rank == 0;
}

Value scalar_value(VM *vm, Scalar scalar) {
    switch (scalar.kind) {
    case KIND_BOOL: return value_bool(scalar.integer);
    case KIND_UNSIGNED: return int_from_unsigned(vm, scalar.natural);
    case KIND_SIGNED: return value_int(scalar.integer);
    case KIND_FLOAT: return value_float(scalar.real);
    default: return complex_new(vm, scalar.real, scalar.imaginary);
    }
}

/* ---- Shapes and axes ---- */

static bool shape_from_items(VM *vm, Value sequence, Shape *shape) {
    for (shape->rank = 0; (size_t)shape->rank < sequence_items(sequence).count; shape->rank++) {
        if (shape->rank == MAX_RANK)
            return vm_fail(vm, ValueError, "a tensor has at most %d axes", MAX_RANK);
        Value item = sequence_items(sequence).items[shape->rank];
        if (LIKELY(item.tag == TAG_INT)) {
            shape->sizes[shape->rank] = item.integer;
            continue;
        }
        bool converted = value_to_int(vm, value_retain(item), &shape->sizes[shape->rank]);
        value_release(vm, item);
        if (!converted)
            return false;
    }
    return true;
}

bool value_to_shape(VM *vm, Value value, Shape *shape) {
    if (LIKELY(value_is_list_or_tuple(value)))
        return shape_from_items(vm, value, shape);
    bool many = value_is(value, &range_type);
    if (value_is_array(value)) {
        const Variable *variable = array_variable(vm, value);
        if (!variable)
            return false;
        int rank = variable_shape(variable)->rank;
        if (rank > 1)
            return vm_fail(vm, ValueError, "a tensor of sizes or axes must have one axis, but its shape is %s",
                           shape_text(variable_shape(variable)).text);
        many = rank == 1;
    }
    if (!many) {
        shape->rank = 1;
        return value_to_int(vm, value, &shape->sizes[0]);
    }
    int64_t length = value_length(vm, value);
    if (length < 0 || length > MAX_RANK)
        return length >= 0 && vm_fail(vm, ValueError, "a tensor has at most %d axes", MAX_RANK);
    Value items = tuple_from_iterable(vm, value);
    bool converted = !value_is_empty(items) && shape_from_items(vm, items, shape);
    value_release(vm, items);
    return converted;
}

bool value_to_axes(VM *vm, Value value, int rank, const char *what, AxisSet *axes) {
    Shape listed;
    *axes = value_is_given(value) ? 0 : all_axes(rank);
    if (!value_is_given(value))
        return true;
    if (!value_to_shape(vm, value, &listed))
        return false;
    for (int i = 0, axis; i < listed.rank; i++) {
        /* A tensor with no axes can be reduced over axis 0 or -1, to no effect. */
        if (!resolve_axis(vm, listed.sizes[i], rank ? rank : 1, what, &axis))
            return false;
        if (*axes >> axis & 1)
            return vm_fail(vm, ValueError, "%s: axis %d is repeated", what, axis);
        *axes |= (AxisSet)1 << axis;
    }
    *axes &= all_axes(rank);
    return true;
}

bool value_to_combine(VM *vm, Value integer, Combine *combine) {
    if (integer.integer < COMBINE_SET || integer.integer > COMBINE_MINIMUM)
        return vm_fail(vm, ValueError, "unknown way to combine values: %lld", (long long)integer.integer);
    *combine = (Combine)integer.integer;
    return true;
}

NATIVE(to_dtype) {
    Dtype dtype;
    return value_to_dtype(vm, args[0], &dtype) ? dtype_value(vm, dtype) : VALUE_EMPTY;
}

NATIVE(promote) {
    Dtype a, b;
    if (!value_to_dtype(vm, args[0], &a) || !value_to_dtype(vm, args[1], &b))
        return VALUE_EMPTY;
    return dtype_value(vm, dtype_promote(a, b));
}

NATIVE(result_type) {
    Dtype dtype;
    return operands_dtype(vm, flavour_of(args, count), args, count, &dtype) ? dtype_value(vm, dtype) : VALUE_EMPTY;
}

NATIVE(to_shape) {
    Shape shape;
    return value_to_shape(vm, args[0], &shape) ? shape_value(vm, &shape) : VALUE_EMPTY;
}

static bool check_rank(VM *vm, int64_t rank) {
    return (rank >= 0 && rank <= MAX_RANK) || vm_fail(vm, ValueError, "a tensor has at most %d axes", MAX_RANK);
}

NATIVE(to_axis) {
    int axis;
    if (!check_rank(vm, args[1].integer) ||
        !resolve_axis(vm, args[0].integer, (int)args[1].integer, as_str(args[2])->bytes, &axis))
        return VALUE_EMPTY;
    return value_int(axis);
}

NATIVE(to_axes) {
    AxisSet axes;
    if (!check_rank(vm, args[1].integer) ||
        !value_to_axes(vm, args[0], (int)args[1].integer, as_str(args[2])->bytes, &axes))
        return VALUE_EMPTY;
    Shape listed = {0};
    for (; axes; axes &= axes - 1)
        listed.sizes[listed.rank++] = __builtin_ctz(axes);
    return shape_value(vm, &listed);
}

NATIVE(broadcast_shapes) {
    Shape result = {0}, shape;
    for (size_t i = 0; i < count; i++) {
        if (!value_to_shape(vm, args[i], &shape))
            return VALUE_EMPTY;
        if (!shape_broadcast(&result, &shape))
            return vm_raise(vm, ValueError, "shapes %s and %s cannot be broadcast together", shape_text(&result).text,
                            shape_text(&shape).text);
    }
    return shape_value(vm, &result);
}

const NativeSpec conversion_functions[] = {
    {"to_dtype", to_dtype, "value"},
    {"dtype_of", result_type, "x"},
    {"promote", promote, "a, b"},
    {"result_type", result_type, "*operands"},
    {"to_shape", to_shape, "value"},
    {"to_axis", to_axis, "axis: int, rank: int, what: str = 'axis'"},
    {"to_axes", to_axes, "axes, rank: int, what: str = 'axis'"},
    {"broadcast_shapes", broadcast_shapes, "*shapes"},
    {0},
};
