/* Elementwise operations and changes of dtype. */
#include "stdlib/tensor/bindings.h"

#include "ops/primitives/numbers.h"

/* Whether the operations of ops/ promote just as the policy asks. */
static inline bool promotes_plainly(const VM *vm, Flavour flavour, Dtype a, Dtype b) {
    const Policy *policy = flavour_policy(vm, flavour);
    return a == b ? dtype_kind(a) >= KIND_FLOAT || policy->default_float == DTYPE_FLOAT32
                  : !policy->weak_zero_rank && policy->default_float == DTYPE_FLOAT32;
}

static bool makes_floats_of_integers(Primitive primitive) {
    DtypeDomain domain = elementwise_domain(primitive);
    bool only_rounds = primitive >= PRIMITIVE_FLOOR && primitive <= PRIMITIVE_TRUNC;
    return (domain == DOMAIN_FLOATS || domain == DOMAIN_INEXACT) && !only_rounds;
}

/* Integers and booleans in the default float. Left alone, they become float32. */
static Tensor *floating(Scope *scope, Tensor *x) {
    Dtype dtype = flavour_policy(scope->vm, scope->flavour)->default_float;
    return x && dtype_kind(x->dtype) < KIND_FLOAT && dtype != DTYPE_FLOAT32 ? scope_cast(scope, x, dtype) : x;
}

Value array_unary(VM *vm, Primitive primitive, Value x) {
    if (LIKELY(value_is_tensor(x) && flavour_policy(vm, tensor_flavour(x))->default_float == DTYPE_FLOAT32))
        return flavour_wrap(vm, tensor_flavour(x), tensor_unary(vm_runtime(vm), primitive, array_value(vm, x)));
    Flavour flavour = flavour_of(&x, 1);
    if (flavour == FLAVOUR_HOST && tensor_state(vm)->host)
        return tensor_state(vm)->host->unary(vm, primitive, x);
    Scope scope = scope_enter(vm, flavour);
    Tensor *operand = scope_operand(&scope, x);
    operand = makes_floats_of_integers(primitive) ? floating(&scope, operand) : operand;
    return scope_result(&scope, tensor_unary(scope.runtime, primitive, operand));
}

/* The operand beside `other`. Like a Python number, a sequence of them takes the dtype of a tensor of its own kind. */
static Tensor *operand_beside(Scope *scope, Value value, Value other, Primitive primitive, bool *is_weak) {
    Tensor *strong = value_is_list_or_tuple(value) && value_is_tensor(other) ? scope_operand(scope, other) : NULL;
    Tensor *operand = scope_operand(scope, value);
    *is_weak = operand && strong && dtype_kind(operand->dtype) == dtype_kind(strong->dtype);
    if (!*is_weak || operand->dtype == strong->dtype || dtype_is_half(strong->dtype))
        return operand;
    *is_weak = !(dtype_is_integer(strong->dtype) && primitive_is_comparison(primitive));
    return *is_weak ? scope_operand_as(scope, value, strong->dtype) : operand;
}

/* With a result of `dtype`, which is that of the stronger operand. The weaker is not rounded to 16 bits first. */
static Tensor *combine_as(Scope *scope, Primitive primitive, Tensor *a, Tensor *b, Dtype dtype) {
    if (!dtype_is_half(dtype) || primitive_is_comparison(primitive))
        return tensor_binary(scope->runtime, primitive, scope_cast(scope, a, dtype), scope_cast(scope, b, dtype));
    return tensor_cast(scope->runtime, temporary(scope->runtime, tensor_binary(scope->runtime, primitive, a, b)),
                       dtype);
}

static Tensor *combine_operands(Scope *scope, Primitive primitive, Value left, Value right) {
    bool is_weak[2];
    Tensor *a = operand_beside(scope, left, right, primitive, &is_weak[0]);
    Tensor *b = operand_beside(scope, right, left, primitive, &is_weak[1]);
    if (!a || !b)
        return NULL;
    if (flavour_policy(scope->vm, scope->flavour)->weak_zero_rank && !is_weak[0] && !is_weak[1]) {
        is_weak[0] = a->shape.rank == 0 && b->shape.rank > 0;
        is_weak[1] = b->shape.rank == 0 && a->shape.rank > 0;
    }
    if (makes_floats_of_integers(primitive) && dtype_kind(dtype_promote(a->dtype, b->dtype)) < KIND_FLOAT)
        return tensor_binary(scope->runtime, primitive, floating(scope, a), floating(scope, b));
    if (!is_weak[0] && !is_weak[1])
        return tensor_binary(scope->runtime, primitive, a, b);
    Dtype dtype = is_weak[0] ? promote_weakly(b->dtype, a->dtype) : promote_weakly(a->dtype, b->dtype);
    return combine_as(scope, primitive, a, b, dtype);
}

/* For operands that are not both tensors with their elements at hand, nor such a tensor and a Python number. */
__attribute__((noinline)) static Value binary_in_general(VM *vm, Primitive primitive, Value left, Value right) {
    Flavour flavour = flavour_of((Value[]){left, right}, 2);
    if (flavour == FLAVOUR_HOST && tensor_state(vm)->host)
        return tensor_state(vm)->host->binary(vm, primitive, left, right);
    Scalar number;
    int on_right = value_as_weak_scalar(vm, right, &number);
    int on_left = on_right ? 0 : value_as_weak_scalar(vm, left, &number);
    if (on_right < 0 || on_left < 0)
        return VALUE_EMPTY;
    Scope scope = scope_enter(vm, flavour);
    if (!on_left && !on_right)
        return scope_result(&scope, combine_operands(&scope, primitive, left, right));
    Tensor *x = scope_operand(&scope, on_left ? right : left);
    if (makes_floats_of_integers(primitive) || (number.kind == KIND_FLOAT && !primitive_is_comparison(primitive)))
        x = floating(&scope, x);
    return scope_result(&scope, tensor_binary_number(scope.runtime, primitive, x, number, on_left));
}

/* The value of a tensor that is filled, or NULL. */
static inline Tensor *value_at_hand(Runtime *runtime, Value value) {
    return value_is_tensor(value) ? variable_value(runtime, &((ArrayObject *)value.object)->variable) : NULL;
}

Value array_binary(VM *vm, Primitive primitive, Value left, Value right) {
    Runtime *runtime = vm_runtime(vm);
    Tensor *a = value_at_hand(runtime, left), *b = value_at_hand(runtime, right), *x = a ? a : b;
    Flavour flavour = x ? tensor_flavour(a ? left : right) : FLAVOUR_DEFAULT;
    if (a && b && LIKELY(promotes_plainly(vm, flavour, a->dtype, b->dtype)))
        return flavour_wrap(vm, flavour, tensor_binary(runtime, primitive, a, b));
    Value other = a ? right : left;
    if (!x || (other.tag != TAG_FLOAT && other.tag != TAG_INT) || !promotes_plainly(vm, flavour, x->dtype, x->dtype))
        return binary_in_general(vm, primitive, left, right);
    Scalar number = other.tag == TAG_FLOAT ? scalar_real(other.number) : scalar_integer(other.integer);
    return flavour_wrap(vm, flavour, tensor_binary_number(runtime, primitive, x, number, !a));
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
