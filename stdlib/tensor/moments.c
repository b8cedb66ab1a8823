/* The running moments of the optimizers, which would take half of a small model's step to interpret. */
#include "stdlib/tensor/bindings.h"

#include "ops/primitives/shorthand.h"

static Tensor *widened(Scope *scope, Value value) {
    Runtime *runtime = scope->runtime;
    Tensor *x = scope_operand(scope, value);
    return x && dtype_size(x->dtype) <= 2 ? CAST(x, DTYPE_FLOAT32) : x;
}

/* `other` is a number or a tensor. With `complement`, one less it is used. */
static Tensor *combine(Scope *scope, Primitive primitive, Tensor *x, Value other, bool complement) {
    Runtime *runtime = scope->runtime;
    Scalar number = scalar_real(other.number);
    int is_number = !x ? -1 : other.tag == TAG_FLOAT ? 1 : value_as_weak_scalar(scope->vm, other, &number);
    if (is_number < 0)
        return NULL;
    if (is_number)
        return KEEP(tensor_binary_number(runtime, primitive, x,
                                         complement ? scalar_real(1 - scalar_to_double(number)) : number, false));
    Tensor *given = scope_operand(scope, other);
    return KEEP(tensor_binary(runtime, primitive, x, complement ? FROM(SUBTRACT, 1, given) : given));
}

static Tensor *move_average(Scope *scope, Value average, Tensor *sample, Value keep) {
    Runtime *runtime = scope->runtime;
    if (!sample)
        return NULL;
    Tensor *kept = combine(scope, PRIMITIVE_MULTIPLY, widened(scope, average), keep, false);
    Tensor *moved = kept ? ADD(kept, combine(scope, PRIMITIVE_MULTIPLY, sample, keep, true)) : NULL;
    return moved && array_assign(scope, average, moved) ? moved : NULL;
}

NATIVE(blend) {
    Scope scope = scope_enter(vm, FLAVOUR_TENSOR);
    return scope_result(&scope, tensor_retain(move_average(&scope, args[0], widened(&scope, args[1]), args[2])));
}

NATIVE(adam) {
    Scope scope = scope_enter(vm, FLAVOUR_TENSOR);
    Runtime *runtime = scope.runtime;
    Tensor *gradient = widened(&scope, args[2]), *mean = move_average(&scope, args[0], gradient, args[3]);
    Tensor *spread = mean ? move_average(&scope, args[1], SQUARE(gradient), args[4]) : NULL;
    Tensor *root = combine(&scope, PRIMITIVE_ADD, UNARY(SQRT, spread), args[5], false);
    return scope_result(&scope, tensor_binary(runtime, PRIMITIVE_DIVIDE, mean, root));
}

const NativeSpec moment_functions[] = {
    {"blend", blend, "average, sample, keep"}, {"adam", adam, "m, v, gradient, beta1, beta2, epsilon"}, {0}};
