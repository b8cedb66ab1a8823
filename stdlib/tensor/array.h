/* What `mindspore.Tensor` and `numpy.ndarray` share: an object that holds a Variable, and the module `_tensor`.
 *
 * An operation takes its flavour from its operands. If some are NumPy's and none is a Tensor, it runs at once on the
 * CPU, unseen by any transform, promotes as NumPy does and gives an ndarray. Otherwise it gives a Tensor. */
#pragma once

#include "ops/operations.h"
#include "ops/runtime.h"
#include "ops/variable/variable.h"
#include "vm/types/types.h"

/* ---- The state of one VM ---- */

/* How NumPy's module takes part: its `initialize` stores a pointer to one of these in the TensorState. */
typedef struct NumpyHooks {
    const TypeSpec *type; /* ndarray, whose base is `array_type`. */
    /* An elementwise primitive by NumPy's promotion. At least one operand is NumPy's, and none is a Tensor. */
    Value (*unary)(VM *vm, Primitive primitive, Value x);
    Value (*binary)(VM *vm, Primitive primitive, Value left, Value right);
    Dtype (*promote)(Dtype a, Dtype b);
    /* For what `value_to_dtype` does not know itself, such as `numpy.float32` and "<f4". It raises if it fails. */
    bool (*to_dtype)(VM *vm, Value value, Dtype *dtype);
} NumpyHooks;

typedef struct TensorState {
    VM *vm;
    const NumpyHooks *numpy; /* NULL until NumPy is imported. */
    bool graph_mode;         /* Whether Cells and gradient calls record. */

    /* The `keeper` is an object in the module's globals, which shows the collector the references that follow it. */
    Object *keeper;
    Type *tensor_class;
    Object *dtypes[DTYPE_COUNT];
    Str *construct_name, *guarded_name;
    Object *observer; /* For the module `_observer`. */
    Dict *flushes;    /* Counts by "file:line", if they are wanted. */
} TensorState;

/* These two hold once `_tensor` has been imported, which a module that uses this header does first. */
static inline Runtime *vm_runtime(const VM *vm) {
    return vm->runtime;
}

static inline TensorState *tensor_state(const VM *vm) {
    return vm_runtime(vm)->hooks.owner;
}

/* After a failure: raises the runtime's error, unless an exception is pending already. Gives the empty value. */
__attribute__((cold)) Value raise_runtime_error(VM *vm);

/* ---- Dtypes and numbers ---- */

/* `mindspore.float32` and its kin. A type that derives from `dtype_type` is understood wherever they are. */
typedef struct DtypeObject {
    Object header;
    Dtype dtype;
} DtypeObject;

extern const TypeSpec dtype_type;

Value dtype_value(VM *vm, Dtype dtype);
/* From a DtypeObject, a name, a Python number type (`float` is float64), or what NumPy knows as a dtype. */
MUST_CHECK bool value_to_dtype(VM *vm, Value value, Dtype *dtype);

/* From a bool, an int, a float or a complex; false, with nothing raised, for all else. An int past 64 bits is real. */
bool value_as_scalar(Value value, Scalar *scalar);
Value scalar_value(VM *vm, Scalar scalar);

/* From an integer, a sequence of integers or an array of them. Sizes are not checked, so that -1 passes. */
MUST_CHECK bool value_to_shape(VM *vm, Value value, Shape *shape);
/* From None, which is all axes, an integer or a sequence of them. `what` names the operation in errors. */
MUST_CHECK bool value_to_axes(VM *vm, Value value, int rank, const char *what, AxisSet *axes);

/* ---- Arrays ---- */

/* The variable is empty in a Tensor that is only declared, and between __new__ and __init__. */
typedef struct ArrayObject {
    Object header;
    Variable variable;
} ArrayObject;

/* `array_type` has shape, ndim, size, itemsize, nbytes, strides, item, tolist, len, iteration, `in`, indexing, truth,
 * int, float, complex and index. `tensor_type` adds MindSpore's operators. */
extern const TypeSpec array_type, tensor_type;

static inline bool value_is_tensor(Value value) {
    return value.tag == TAG_OBJECT && value.object->type->spec == &tensor_type;
}

static inline bool value_is_array(Value value) {
    return value_is_tensor(value) || value_is(value, &array_type);
}

/* For any array. NULL if it is empty and cannot be filled; filling it runs script code. */
Variable *array_fill_variable(VM *vm, Value array);

static inline Variable *array_variable(VM *vm, Value array) {
    Variable *variable = &((ArrayObject *)array.object)->variable;
    return LIKELY(variable->value || variable->alias) ? variable : array_fill_variable(vm, array);
}

/* A new instance of `type`, which consumes `owned`. If that is NULL, the failure behind it is raised. */
Value array_wrap(VM *vm, Type *type, Tensor *owned);
/* The same for `mindspore.Tensor`. */
Value tensor_wrap(VM *vm, Tensor *owned);

typedef enum Flavour { FLAVOUR_TENSOR, FLAVOUR_NUMPY } Flavour;

Flavour flavour_of(const Value *operands, size_t count);
/* `mindspore.Tensor` or `numpy.ndarray`, borrowed, and imported if need be. */
Type *flavour_class(VM *vm, Flavour flavour);

/* The value of an array, or a new tensor from a number or from nested lists, tuples and ranges of numbers and arrays.
 * `dtype` may be NULL: Python's floats are then float32 for a Tensor and float64 for NumPy. NULL has raised. */
Tensor *value_to_tensor(VM *vm, Value value, Flavour flavour, const Dtype *dtype);

/* All of NumPy's indexing, in the flavour of `self`. A basic index gives an alias, even of rank 0.
 * `combine` other than COMBINE_SET accumulates over repeated indices, as `numpy.add.at` does. */
Value array_get_item(VM *vm, Value self, Value subscript);
MUST_CHECK bool array_write_item(VM *vm, Value self, Value subscript, Value given, Combine combine);

/* The `unary` slot of `array_type`: __index__, __int__ and __float__. */
Value array_convert(VM *vm, UnaryOperator operation, Value self);

/* An alias of `self`, in its flavour, seen through `view`, or of all of it if that is NULL. */
Value array_view(VM *vm, Value self, const View *view);

/* An elementwise primitive in the flavour of its operands, which are whatever value_to_tensor takes. */
Value array_unary(VM *vm, Primitive primitive, Value x);
Value array_binary(VM *vm, Primitive primitive, Value left, Value right);

/* The body of an operation:
 *
 *     Scope scope = scope_enter(vm, flavour_of(args, 1));
 *     return scope_result(&scope, tensor_argsort(scope.runtime, scope_operand(&scope, args[0]), 0, false));
 *
 * Operands, and whatever is passed to `temporary`, last until the scope is left. */
typedef struct Scope {
    VM *vm;
    Runtime *runtime;
    Flavour flavour;
    size_t mark;
    Suspension suspension;
} Scope;

static inline Scope scope_enter(VM *vm, Flavour flavour) {
    Scope scope = {vm, vm_runtime(vm), flavour, temporaries_mark(vm_runtime(vm))};
    if (flavour == FLAVOUR_NUMPY)
        scope.suspension = runtime_suspend(scope.runtime);
    return scope;
}

/* Gives `succeeded` back, having raised the failure if it is false. */
static inline bool scope_leave(Scope *scope, bool succeeded) {
    if (UNLIKELY(!succeeded))
        raise_runtime_error(scope->vm);
    temporaries_release(scope->runtime, scope->mark);
    if (scope->flavour == FLAVOUR_NUMPY)
        runtime_resume(scope->runtime, scope->suspension);
    return succeeded;
}

/* value_to_tensor, borrowed. NULL on failure, and at once if an exception is pending. */
Tensor *scope_operand(Scope *scope, Value value);
/* Leaves the scope, and wraps `owned` in its flavour. */
Value scope_result(Scope *scope, Tensor *owned);
/* The same for a tuple of `count` tensors, which are owned if the operation is `done`. */
Value scope_results(Scope *scope, bool done, int count, Tensor *const owned[]);
