/* Elementwise operations and changes of dtype. */
#include "stdlib/tensor/bindings.h"

Value array_unary(VM *vm, Primitive primitive, Value x) {
    if (LIKELY(value_is_tensor(x)))
        return tensor_wrap(vm, tensor_unary(vm_runtime(vm), primitive, array_value(vm, x)));
    if (flavour_of(&x, 1) == FLAVOUR_NUMPY && tensor_state(vm)->numpy)
        return tensor_state(vm)->numpy->unary(vm, primitive, x);
    Scope scope = scope_enter(vm, FLAVOUR_TENSOR);
    return scope_result(&scope, tensor_unary(scope.runtime, primitive, scope_operand(&scope, x)));
}

/* Like a Python number, a sequence of them takes the dtype of a tensor that is of its own kind. */
static Tensor *as_weak_operand(Runtime *runtime, Tensor *sequence, const Tensor *other) {
    if (!sequence || !other || dtype_kind(sequence->dtype) != dtype_kind(other->dtype))
        return sequence;
    return temporary(runtime, tensor_cast(runtime, sequence, other->dtype));
}

/* For operands that are not both tensors with their elements at hand, nor such a tensor and a Python number. */
static Value binary_in_general(VM *vm, Primitive primitive, Value left, Value right) {
    if (flavour_of((Value[]){left, right}, 2) == FLAVOUR_NUMPY && tensor_state(vm)->numpy)
        return tensor_state(vm)->numpy->binary(vm, primitive, left, right);
    Scalar number;
    int on_right = value_as_weak_scalar(vm, right, &number);
    int on_left = on_right ? 0 : value_as_weak_scalar(vm, left, &number);
    if (on_right < 0 || on_left < 0)
        return VALUE_EMPTY;
    Scope scope = scope_enter(vm, FLAVOUR_TENSOR);
    Tensor *first = scope_operand(&scope, on_left ? right : left);
    if (on_left || on_right)
        return scope_result(&scope, tensor_binary_number(scope.runtime, primitive, first, number, on_left));
    Tensor *second = scope_operand(&scope, right);
    if (value_is_list_or_tuple(left) && value_is_tensor(right))
        first = as_weak_operand(scope.runtime, first, second);
    else if (value_is_list_or_tuple(right) && value_is_tensor(left))
        second = as_weak_operand(scope.runtime, second, first);
    return scope_result(&scope, tensor_binary(scope.runtime, primitive, first, second));
}

/* The value of a Tensor that is filled, or NULL. */
static inline Tensor *value_at_hand(Runtime *runtime, Value value) {
    return value_is_tensor(value) ? variable_value(runtime, &((ArrayObject *)value.object)->variable) : NULL;
}

Value array_binary(VM *vm, Primitive primitive, Value left, Value right) {
    Runtime *runtime = vm_runtime(vm);
    Tensor *a = value_at_hand(runtime, left), *b = value_at_hand(runtime, right);
    if (a && b)
        return tensor_wrap(vm, tensor_binary(runtime, primitive, a, b));
    Value other = a ? right : left;
    if ((!a && !b) || (other.tag != TAG_FLOAT && other.tag != TAG_INT))
        return binary_in_general(vm, primitive, left, right);
    Scalar number = other.tag == TAG_FLOAT ? scalar_real(other.number) : scalar_integer(other.integer);
    return tensor_wrap(vm, tensor_binary_number(runtime, primitive, a ? a : b, number, !a));
}

Value array_cast(VM *vm, Value x, Dtype dtype) {
    Scope scope = scope_enter(vm, flavour_of(&x, 1));
    return scope_result(&scope, tensor_cast(scope.runtime, scope_operand_as(&scope, x, dtype), dtype));
}

NATIVE(apply_1) {
    return array_unary(vm, (Primitive)vm->variant, args[0]);
}

NATIVE(apply_2) {
    return array_binary(vm, (Primitive)vm->variant, args[0], args[1]);
}

NATIVE(apply_3) {
    Scope scope = scope_enter(vm, flavour_of(args, 3));
    Dtype dtype;
    if (!operands_dtype(vm, scope.flavour, args + 1, 2, &dtype))
        return scope_result(&scope, NULL);
    Tensor *condition = scope_operand_as(&scope, args[0], DTYPE_BOOL);
    Tensor *if_true = scope_operand_as(&scope, args[1], dtype), *if_false = scope_operand_as(&scope, args[2], dtype);
    return scope_result(&scope, tensor_select(scope.runtime, condition, if_true, if_false));
}

NATIVE(cast) {
    Dtype dtype;
    return value_to_dtype(vm, args[1], &dtype) ? array_cast(vm, args[0], dtype) : VALUE_EMPTY;
}

NATIVE(bitcast) {
    Dtype dtype;
    if (!value_to_dtype(vm, args[1], &dtype))
        return VALUE_EMPTY;
    Scope scope = scope_enter(vm, flavour_of(args, 1));
    return scope_result(&scope, tensor_bitcast(scope.runtime, scope_operand(&scope, args[0]), dtype));
}

typedef enum Copying { AS_IT_IS, DENSE, DETACHED } Copying;

NATIVE(copy) {
    Copying how = (Copying)vm->variant;
    Scope scope = scope_enter(vm, flavour_of(args, 1));
    Tensor *x = scope_operand(&scope, args[0]);
    if (how == AS_IT_IS)
        return scope_result(&scope, x ? tensor_cast(scope.runtime, x, x->dtype) : NULL);
    return scope_result(&scope, how == DENSE ? tensor_dense(scope.runtime, x) : tensor_detach(scope.runtime, x));
}

#define SIGNATURE_1 "input"
#define SIGNATURE_2 "input, other"
#define SIGNATURE_3 "condition, input, other"
#define X(name, spelling, arity, domain, result)                                                                       \
    {spelling, apply_##arity, SIGNATURE_##arity, NATIVE_PLAIN, PRIMITIVE_##name},

/* A later row replaces an earlier one of its name. */
const NativeSpec elementwise_functions[] = {
    ELEMENTWISE_PRIMITIVES(X) /* Then those that do more, or less, than the primitive. */
    {"cast", cast, "input, dtype"},
    {"bitcast", bitcast, "x, dtype"},
    {"copy", copy, "input", NATIVE_PLAIN, AS_IT_IS},
    {"dense", copy, "x", NATIVE_PLAIN, DENSE},
    {"detach", copy, "value", NATIVE_PLAIN, DETACHED},
    {0},
};
