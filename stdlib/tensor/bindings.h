/* What the files of the module `_tensor` share among themselves. */
#pragma once

#include "stdlib/tensor/array.h"

/* The module's functions, by subject. */
extern const NativeSpec conversion_functions[], creation_functions[], elementwise_functions[], view_functions[],
    axis_functions[], writing_functions[], transform_functions[], graph_functions[], update_functions[],
    front_end_functions[], precision_functions[], linalg_functions[], attention_functions[], history_functions[],
    capture_functions[], strictness_functions[];

extern const TypeSpec window_type, tape_type, compiled_type, transaction_type, cell_base_type, mode_scope_type;

/* An array's variable, even if that is empty. */
static inline Variable *own_variable(Value array) {
    return &((ArrayObject *)array.object)->variable;
}

/* As scope_result, for a variable, which it takes over. */
Value scope_variable(Scope *scope, Variable *variable, bool succeeded);

/* The present value of an array, borrowed until the next write. NULL has raised. */
static inline Tensor *array_value(VM *vm, Value array) {
    Variable *variable = array_variable(vm, array);
    Tensor *value = variable ? variable_value(vm_runtime(vm), variable) : NULL;
    if (UNLIKELY(!value))
        raise_runtime_error(vm);
    return value;
}

/* The variable of any value that is an array; for all else a TypeError that names the operation. */
Variable *operand_variable(VM *vm, Value value, const char *what);

/* Whether the value is an instance of a subclass of its front end's class, which is how a parameter is told. */
static inline bool value_is_parameter(const VM *vm, Value value) {
    return value_is_tensor(value) && value.object->type != flavour_policy(vm, tensor_flavour(value))->tensor_class;
}

/* `value`, with the gradient of `old` in place of its own. The two have one shape. */
Tensor *tensor_in_place_of(Runtime *runtime, Tensor *old, Tensor *value);

/* The value of a Tensor, borrowed. For all else, a TypeError. */
Tensor *followed_value(VM *vm, Value value);

/* A list of tensors, which owns its items. */
typedef Array(Tensor *) Tensors;

/* Appends the values of the items of an iterable. With `optional`, None gives NULL. */
MUST_CHECK bool tensors_extend(VM *vm, Tensors *tensors, Value iterable, bool optional);
void tensors_free(VM *vm, Tensors *tensors);

/* The functions of the rules that the history holds or has held: showing them to the collector, and releasing the
 * latter, which runs script code. */
void kept_rules_traverse(Visitor *visitor);
void kept_rules_sweep(VM *vm);

/* An alias of `self` that is an instance of `type`. */
Value array_view_as(VM *vm, Type *type, Value self, const View *view);

/* The dtype to which the operands promote. A Python number counts by its kind alone, unless all are numbers. */
MUST_CHECK bool operands_dtype(VM *vm, Flavour flavour, const Value *operands, size_t count, Dtype *dtype);

/* The result's dtype if `weak` counts only where it is of a higher category: bool, integer, float or complex. */
static inline Dtype promote_weakly(Dtype strong, Dtype weak) {
    bool is_higher = dtype_kind(weak) > dtype_kind(strong) && !(dtype_is_integer(weak) && dtype_is_integer(strong));
    return is_higher ? dtype_promote(strong, weak) : strong;
}

/* Whether the value acts as a Python number beside a tensor, as a host array of rank 0 does. -1 on failure. */
int value_as_weak_scalar(VM *vm, Value value, Scalar *scalar);

/* As scope_operand, converted to `dtype`. */
Tensor *scope_operand_as(Scope *scope, Value value, Dtype dtype);

/* Writes all of an array, casting and broadcasting `value`, which may be NULL. */
MUST_CHECK bool array_assign(Scope *scope, Value array, Tensor *value);

/* What a policy that `is_strict` refuses: see strictness.c. Under any other, these pass. */
MUST_CHECK bool check_fill(VM *vm, Flavour flavour, Value value, Dtype dtype);
/* `value` is to be written to the view of the variable, or to all of it. NULL stands for any values at any places. */
MUST_CHECK bool check_distinct_places(Scope *scope, const Variable *variable, const View *view, const Tensor *value);
/* The divisor, as one that fails if both are integers and it has a 0. */
Value checked_divisor(VM *vm, Value dividend, Value divisor);

Value array_matmul(VM *vm, Value left, Value right);
Value array_cast(VM *vm, Value x, Dtype dtype);
Value array_reshape(VM *vm, Value x, Value shape);
Value array_permute(VM *vm, Value x, Value axes);
Value array_swap_axes(VM *vm, Value x, int64_t first, int64_t second);

MUST_CHECK bool value_to_combine(VM *vm, Value integer, Combine *combine);

static inline Value shape_value(VM *vm, const Shape *shape) {
    return tuple_from_integers(vm, shape->sizes, (size_t)shape->rank);
}

/* axis_resolve, raising. */
MUST_CHECK static inline bool resolve_axis(VM *vm, int64_t axis, int rank, const char *what, int *resolved) {
    if (LIKELY(axis_resolve(axis, rank, what, resolved, &vm_runtime(vm)->error)))
        return true;
    raise_runtime_error(vm);
    return false;
}
