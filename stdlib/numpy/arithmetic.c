/* Elementwise operations and operators, in the dtypes that NumPy computes them in. */
#include "stdlib/numpy/numpy.h"

#include <math.h>

static DtypeDomain domain_of(Primitive primitive) {
    static const uint8_t domains[] = {
#define X(name, spelling, inputs, domain, result) DOMAIN_##domain,
        ELEMENTWISE_PRIMITIVES(X)
#undef X
    };
    return (DtypeDomain)domains[primitive];
}

static bool choose_dtype(VM *vm, Primitive primitive, Dtype *dtype) {
    DtypeDomain domain = domain_of(primitive);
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

static Tensor *converted(Scope *scope, Tensor *x, Dtype dtype) {
    return x->dtype == dtype ? x : temporary(scope->runtime, tensor_cast(scope->runtime, x, dtype));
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
    Scope scope = scope_enter(vm, FLAVOUR_NUMPY);
    Tensor *operand = scope_operand(&scope, x);
    Dtype dtype = operand ? operand->dtype : DTYPE_BOOL;
    if (!operand || !choose_dtype(vm, primitive, &dtype))
        return scope_result(&scope, NULL);
    if (primitive == PRIMITIVE_ABS && dtype == DTYPE_BOOL)
        return scope_result(&scope, tensor_retain(operand));
    return scope_result(&scope, tensor_unary(scope.runtime, primitive, converted(&scope, operand, dtype)));
}

/* A product of bool matrices asks whether any pair of elements is true. */
static Tensor *product(Scope *scope, Tensor *a, Tensor *b, Dtype dtype) {
    Runtime *runtime = scope->runtime;
    Dtype counted = dtype == DTYPE_BOOL ? DTYPE_INT64 : dtype;
    Tensor *sums = tensor_matmul(runtime, converted(scope, a, counted), converted(scope, b, counted), NULL);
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

/* PRIMITIVE_MATMUL is taken too. */
Value numpy_binary(VM *vm, Primitive primitive, Value left, Value right) {
    Scope scope = scope_enter(vm, FLAVOUR_NUMPY);
    Tensor *a = scope_operand(&scope, left), *b = scope_operand(&scope, right);
    Dtype dtype;
    if (!numpy_result_type(scope.runtime, (Tensor *[]){a, b}, 2, &dtype))
        return scope_result(&scope, NULL);
    if (primitive == PRIMITIVE_MATMUL)
        return scope_result(&scope, product(&scope, a, b, dtype));
    if (dtype_is_complex(dtype) && primitive >= PRIMITIVE_LESS && primitive <= PRIMITIVE_GREATER_EQUAL)
        return scope_result(&scope, order_complex(scope.runtime, primitive, a, b));
    if (!choose_dtype(vm, primitive, &dtype) ||
        (primitive == PRIMITIVE_POWER && dtype_is_integer(dtype) && !check_exponent(&scope, b)))
        return scope_result(&scope, NULL);
    return scope_result(
        &scope, tensor_binary(scope.runtime, primitive, converted(&scope, a, dtype), converted(&scope, b, dtype)));
}

/* A Tensor is left to its own operators, so that gradients flow through it. */
static bool is_operand(Value value) {
    Scalar number;
    return value_as_scalar(value, &number) || (value_is_array(value) && !value_is_tensor(value)) ||
           value_is_list_or_tuple(value) || value_is(value, &range_type);
}

static Primitive primitive_of(BinaryOperator operation) {
    static const Primitive primitives[] = {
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

static bool repeats(Value sequence, Value count) {
    return value_is_list_or_tuple(sequence) && value_is(count, &scalar_type);
}

Value numpy_binary_operator(VM *vm, BinaryOperator operation, Value left, Value right) {
    if (!is_operand(left) || !is_operand(right) ||
        (operation == BINARY_MULTIPLY && (repeats(left, right) || repeats(right, left))))
        return VALUE_NOT_IMPLEMENTED;
    if (operation != BINARY_DIVMOD)
        return scalar_if_rank_zero(vm, numpy_binary(vm, primitive_of(operation), left, right));
    Value quotient = numpy_binary_operator(vm, BINARY_FLOOR_DIVIDE, left, right);
    if (value_is_empty(quotient))
        return quotient;
    return TUPLE_OF_OWNED(vm, quotient, numpy_binary_operator(vm, BINARY_MODULO, left, right));
}

Value numpy_in_place_operator(VM *vm, BinaryOperator operation, Value self, Value other) {
    if (!is_operand(other) && !value_is_tensor(other))
        return VALUE_NOT_IMPLEMENTED;
    Value result = numpy_binary(vm, primitive_of(operation), self, other);
    if (value_is_empty(result))
        return result;
    Scope scope = scope_enter(vm, FLAVOUR_NUMPY);
    Tensor *value = scope_operand(&scope, result);
    Variable *target = value ? array_variable(vm, self) : NULL;
    bool written = target &&
                   (dtype_kind(value->dtype) <= dtype_kind(variable_dtype(target)) ||
                    vm_fail(vm, TypeError, "%s: cannot store a result of dtype %s in an array of dtype %s",
                            primitive_name(primitive_of(operation)), dtype_name(value->dtype),
                            dtype_name(variable_dtype(target)))) &&
                   variable_write(scope.runtime, target, NULL, value, COMBINE_SET);
    scope_leave(&scope, written);
    value_release(vm, result);
    return written ? value_retain(self) : VALUE_EMPTY;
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
    static const Primitive primitives[] = {
#define X(name, symbol, stem) PRIMITIVE_##name,
        COMPARE_OPERATORS(X)
#undef X
    };
    /* No element equals None, as none equals NaN. */
    if (value_is_none(other) && (operation == COMPARE_EQUAL || operation == COMPARE_NOT_EQUAL))
        other = value_float(NAN);
    if (!is_operand(other))
        return VALUE_NOT_IMPLEMENTED;
    return scalar_if_rank_zero(vm, numpy_binary(vm, primitives[operation], self, other));
}
