/* Elementwise operations and operators, in the dtypes that NumPy computes them in. */
#include "stdlib/numpy/numpy.h"

#include <math.h>

static bool choose_dtype(VM *vm, Primitive primitive, Dtype *dtype) {
    DtypeDomain domain = elementwise_domain(primitive);
    if (dtype_kind(*dtype) >= KIND_FLOAT)
        return true;
    if (primitive == PRIMITIVE_DIVIDE)
        *dtype = DTYPE_FLOAT64;
    else if (domain == DOMAIN_FLOATS || domain == DOMAIN_INEXACT)
        *dtype = numpy_promote(*dtype, DTYPE_FLOAT16);
    else if (*dtype != DTYPE_BOOL)
        return true;
    else if (primitive == PRIMITIVE_SUBTRACT || primitive == PRIMITIVE_NEGATIVE || primitive == PRIMITIVE_SIGN)
        return vm_fail(vm, TypeError, "%s is not defined for booleans: use the logical operators, or cast them",
                       primitive_name(primitive));
    else if (primitive == PRIMITIVE_SHIFT_LEFT || primitive == PRIMITIVE_SHIFT_RIGHT || domain == DOMAIN_REALS ||
             (domain == DOMAIN_NUMBERS && primitive != PRIMITIVE_ABS))
        *dtype = DTYPE_INT8;
    return true;
}

static bool check_exponent(Scope *scope, Tensor *exponent) {
    if (dtype_kind(exponent->dtype) != KIND_SIGNED || tensor_count(exponent) == 0)
        return true;
    Runtime *runtime = scope->runtime;
    Tensor *least =
        temporary(runtime, tensor_reduce(runtime, exponent, COMBINE_MINIMUM, all_axes(exponent->shape.rank), false));
    Scalar value;
    return least && tensor_item(runtime, least, &value) &&
           (value.integer >= 0 ||
            vm_fail(scope->vm, ValueError, "Integers to negative integer powers are not allowed."));
}

Value numpy_unary(VM *vm, Primitive primitive, Value x) {
    Scope scope = scope_enter(vm, FLAVOUR_HOST);
    Tensor *operand = scope_operand(&scope, x);
    Dtype dtype = operand ? operand->dtype : DTYPE_BOOL;
    if (!operand || !choose_dtype(vm, primitive, &dtype))
        return scope_result(&scope, NULL);
    if (primitive == PRIMITIVE_ABS && dtype == DTYPE_BOOL)
        return scope_result(&scope, tensor_retain(operand));
    return scope_result(&scope, tensor_unary(scope.runtime, primitive, scope_cast(&scope, operand, dtype)));
}

/* A product of bool matrices asks whether any pair of elements is true. */
static Tensor *product(Scope *scope, Tensor *a, Tensor *b, Dtype dtype) {
    Runtime *runtime = scope->runtime;
    Dtype counted = dtype == DTYPE_BOOL ? DTYPE_INT64 : dtype;
    Tensor *sums = tensor_matmul(runtime, scope_cast(scope, a, counted), scope_cast(scope, b, counted), NULL);
    return counted == dtype ? sums : tensor_cast(runtime, temporary(runtime, sums), dtype);
}

/* Complex numbers are ordered by their real parts, and then by their imaginary ones. */
static Tensor *order_complex(Runtime *runtime, Primitive primitive, Tensor *a, Tensor *b) {
    Tensor *verdicts[2], *tied = NULL;
    for (int imaginary = 1; imaginary >= 0; imaginary--) {
        Primitive part = imaginary ? PRIMITIVE_IMAG : PRIMITIVE_REAL;
        Tensor *x = temporary(runtime, tensor_unary(runtime, part, a));
        Tensor *y = temporary(runtime, tensor_unary(runtime, part, b));
        verdicts[imaginary] = temporary(runtime, tensor_binary(runtime, primitive, x, y));
        if (!imaginary)
            tied = temporary(runtime, tensor_binary(runtime, PRIMITIVE_EQUAL, x, y));
    }
    return tensor_select(runtime, tied, verdicts[1], verdicts[0]);
}

/* An int64 and a uint64 meet in float64, where neighbours round to one value. Those are compared again. */
static Tensor *compare_mixed_signs(Scope *scope, Primitive primitive, Tensor *a, Tensor *b) {
    Runtime *runtime = scope->runtime;
    Tensor *x = scope_cast(scope, a, DTYPE_FLOAT64), *y = scope_cast(scope, b, DTYPE_FLOAT64);
    Tensor *is_close = temporary(runtime, tensor_binary(runtime, PRIMITIVE_EQUAL, x, y));
    Tensor *roughly = temporary(runtime, tensor_binary(runtime, primitive, x, y));
    x = scope_cast(scope, a, DTYPE_UINT64);
    y = scope_cast(scope, b, DTYPE_UINT64);
    return tensor_select(runtime, is_close, temporary(runtime, tensor_binary(runtime, primitive, x, y)), roughly);
}

/* PRIMITIVE_MATMUL is taken too. */
Value numpy_binary(VM *vm, Primitive primitive, Value left, Value right) {
    Scope scope = scope_enter(vm, FLAVOUR_HOST);
    Tensor *a = scope_operand(&scope, left), *b = scope_operand(&scope, right);
    Dtype dtype;
    if (!numpy_result_type(scope.runtime, (Tensor *[]){a, b}, 2, &dtype))
        return scope_result(&scope, NULL);
    if (primitive == PRIMITIVE_MATMUL)
        return scope_result(&scope, product(&scope, a, b, dtype));
    if (dtype_is_complex(dtype) && primitive >= PRIMITIVE_LESS && primitive <= PRIMITIVE_GREATER_EQUAL)
        return scope_result(&scope, order_complex(scope.runtime, primitive, a, b));
    if (dtype == DTYPE_FLOAT64 && dtype_is_integer(a->dtype) && dtype_is_integer(b->dtype) &&
        primitive >= PRIMITIVE_EQUAL && primitive <= PRIMITIVE_GREATER_EQUAL)
        return scope_result(&scope, compare_mixed_signs(&scope, primitive, a, b));
    if (!choose_dtype(vm, primitive, &dtype) ||
        (primitive == PRIMITIVE_POWER && dtype_is_integer(dtype) && !check_exponent(&scope, b)))
        return scope_result(&scope, NULL);
    return scope_result(
        &scope, tensor_binary(scope.runtime, primitive, scope_cast(&scope, a, dtype), scope_cast(&scope, b, dtype)));
}

/* A Tensor is left to its own operators, so that gradients flow through it. */
static bool is_operand(Value value) {
    Scalar number;
    return value_as_scalar(value, &number) || (value_is_array(value) && !value_is_tensor(value)) ||
           value_is_list_or_tuple(value) || value_is(value, &range_type);
}

static bool repeats(Value sequence, Value count) {
    return value_is_list_or_tuple(sequence) && value_is(count, &scalar_type);
}

Value numpy_binary_operator(VM *vm, BinaryOperator operation, Value left, Value right) {
    if (!is_operand(left) || !is_operand(right) ||
        (operation == BINARY_MULTIPLY && (repeats(left, right) || repeats(right, left))))
        return VALUE_NOT_IMPLEMENTED;
    if (operation != BINARY_DIVMOD)
        return scalar_if_rank_zero(vm, numpy_binary(vm, binary_operator_primitive(operation), left, right));
    Value quotient = numpy_binary_operator(vm, BINARY_FLOOR_DIVIDE, left, right);
    if (value_is_empty(quotient))
        return quotient;
    return TUPLE_OF_OWNED(vm, quotient, numpy_binary_operator(vm, BINARY_MODULO, left, right));
}

Value numpy_in_place_operator(VM *vm, BinaryOperator operation, Value self, Value other) {
    if (!is_operand(other) && !value_is_tensor(other))
        return VALUE_NOT_IMPLEMENTED;
    return array_store_result(vm, operation, self, numpy_binary(vm, binary_operator_primitive(operation), self, other));
}

Value numpy_unary_operator(VM *vm, UnaryOperator operation, Value self) {
    static const Primitive primitives[] = {
        [UNARY_NEGATIVE] = PRIMITIVE_NEGATIVE,
        [UNARY_POSITIVE] = PRIMITIVE_COPY,
        [UNARY_INVERT] = PRIMITIVE_INVERT,
        [UNARY_ABSOLUTE] = PRIMITIVE_ABS,
    };
    if (operation > UNARY_ABSOLUTE)
        return (value_is_float(self) ? &float_type : &array_type)->slots.unary(vm, operation, self);
    return scalar_if_rank_zero(vm, numpy_unary(vm, primitives[operation], self));
}

Value numpy_compare(VM *vm, CompareOperator operation, Value self, Value other) {
    /* No element equals None or a string, as none equals NaN. */
    if ((value_is_none(other) || value_is_str(other)) && (operation == COMPARE_EQUAL || operation == COMPARE_NOT_EQUAL))
        other = value_float(NAN);
    if (!is_operand(other))
        return VALUE_NOT_IMPLEMENTED;
    return scalar_if_rank_zero(vm, numpy_binary(vm, compare_operator_primitive(operation), self, other));
}
