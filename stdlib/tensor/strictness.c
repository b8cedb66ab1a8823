/* What a strict front end refuses, where the others go on: a fill that its dtype cannot hold, a write that gives one
 * place several values, an integer divisor of 0, and a probability outside [0, 1]. */
#include "stdlib/tensor/bindings.h"

#include "ops/device/requirements.h"
#include "ops/dispatch/level.h"
#include "ops/primitives/shorthand.h"

#include <float.h>
#include <math.h>

static double largest_float(Dtype dtype) {
    switch (dtype) {
    case DTYPE_FLOAT16: return 0x1.ffcp15;
    case DTYPE_BFLOAT16: return 0x1.fep127;
    case DTYPE_FLOAT32: return FLT_MAX;
    default: return INFINITY;
    }
}

bool check_fill(VM *vm, Flavour flavour, Value value, Dtype dtype) {
    double number = value.tag == TAG_FLOAT ? value.number : value.tag == TAG_INT ? (double)value.integer : 0;
    bool overflows = isfinite(number) && fabs(number) > largest_float(dtype);
    return !overflows || !flavour_policy(vm, flavour)->is_strict ||
           vm_fail(vm, RuntimeError, "the value %g cannot be converted to %s without overflow", number,
                   dtype_name(dtype));
}

/* Whether the value, broadcast to the place, may differ along an axis on which the place does not. */
static bool varies_in_one_place(const Layout *place, const Tensor *value) {
    for (int axis = value->shape.rank, at = place->shape.rank; axis-- > 0 && at-- > 0;)
        if (place->strides[at] == 0 && value->shape.sizes[axis] > 1 && value->strides[axis] != 0)
            return true;
    return false;
}

bool check_distinct_places(Scope *scope, const Variable *variable, const View *view, const Tensor *value) {
    if (!flavour_policy(scope->vm, scope->flavour)->is_strict || LIKELY(!variable_repeats_elements(variable)))
        return true;
    Layout own, part = {.shape = view ? view->shape : (Shape){0}};
    variable_layout(variable, &own);
    const Layout *place = view && view_apply(view, &own, &part) ? &part : &own;
    return (value && !varies_in_one_place(place, value)) ||
           vm_fail(
               scope->vm, RuntimeError,
               "more than one element of the written-to tensor refers to a single memory location: clone() it first");
}

/* `x`, in such a way that computing it fails if any of `faults` is true. An export has no such check. */
static Tensor *required(Runtime *runtime, Tensor *x, Tensor *faults, Requirement requirement) {
    if (!faults || runtime_is_capturing(runtime))
        return faults ? tensor_retain(x) : NULL;
    Tensor *any = KEEP(tensor_reduce(runtime, faults, COMBINE_ADD, all_axes(faults->shape.rank), false));
    Tensor *zero = KEEP(tensor_check_index(runtime, CAST(any, DTYPE_INT64), 1, requirement));
    return tensor_binary(runtime, PRIMITIVE_ADD, x, CAST(zero, x->dtype));
}

static bool is_whole_number(VM *vm, Value value) {
    const Variable *variable = value_is_array(value) ? array_variable(vm, value) : NULL;
    return variable ? dtype_kind(variable_dtype(variable)) < KIND_FLOAT : value.tag == TAG_INT || value.tag == TAG_BOOL;
}

Value checked_divisor(VM *vm, Value dividend, Value divisor) {
    Flavour flavour = flavour_of((Value[]){dividend, divisor}, 2);
    if (!flavour_policy(vm, flavour)->is_strict || !is_whole_number(vm, dividend) || !is_whole_number(vm, divisor))
        return vm_failed(vm) ? VALUE_EMPTY : value_retain(divisor);
    Runtime *runtime = vm_runtime(vm);
    if (!value_is_array(divisor))
        return divisor.integer || refuse_checked(&runtime->error, 1, REQUIRE_DIVISOR, 1) ? divisor
                                                                                         : raise_runtime_error(vm);
    Scope scope = scope_enter(vm, flavour);
    Tensor *x = scope_operand(&scope, divisor);
    return scope_result(&scope, required(runtime, x, WITH(EQUAL, x, 0), REQUIRE_DIVISOR));
}

NATIVE(check_divisor) {
    return checked_divisor(vm, args[0], args[1]);
}

NATIVE(check_probabilities) {
    Scope scope = scope_enter(vm, flavour_of(args, 1));
    Runtime *runtime = scope.runtime;
    Tensor *x = scope_operand(&scope, args[0]);
    Tensor *is_inside = BINARY(AND, WITH(GREATER_EQUAL, x, 0), WITH(LESS_EQUAL, x, 1));
    return scope_result(&scope, required(runtime, x, UNARY(INVERT, is_inside), REQUIRE_PROBABILITY));
}

NATIVE(check_fill_of) {
    const Variable *variable = operand_variable(vm, args[0], "fill");
    bool fits = variable && check_fill(vm, flavour_of(args, 1), args[1], variable_dtype(variable));
    return fits ? value_retain(args[1]) : VALUE_EMPTY;
}

const NativeSpec strictness_functions[] = {
    {"check_divisor", check_divisor, "dividend, divisor"},
    {"check_probabilities", check_probabilities, "x"},
    {"check_fill", check_fill_of, "x, value"},
    {0},
};
