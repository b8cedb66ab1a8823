/* What the tensors of all front ends share: an object that holds a Variable, and the module `_tensor`.
 *
 * The bindings know no front end. Each hands them a class and a policy, which together are a flavour. An operation has
 * the flavour of its first tensor operand, and gives that class. If it has only host arrays (NumPy's), it runs at once
 * on the CPU, unseen by any transform. With no array at all, it has the default flavour. */
#pragma once

#include "ops/operations.h"
#include "ops/runtime.h"
#include "ops/variable/variable.h"
#include "vm/types/types.h"

/* ---- The state of one VM ---- */

/* A place in `TensorState.policies`, and the tag of a class of tensors. */
typedef uint8_t Flavour;
enum { FLAVOUR_DEFAULT, FLAVOUR_HOST, MAX_FLAVOURS = 8 };

/* Where front ends differ. `register_tensor_class` in _tensor.pyi describes each member. */
typedef struct Policy {
    Type *tensor_class; /* NULL until its front end is imported. */
    Tuple *dtypes;
    Type *shape_class;
    Dtype default_float;
    bool weak_zero_rank, writes_in_place, inverts_bits, simple_indexing, is_strict;
    ExceptionKind mask_error, size_error;
} Policy;

static inline Policy default_policy(Dtype default_float) {
    return (Policy){.default_float = default_float, .mask_error = IndexError, .size_error = ValueError};
}

/* The front end of host arrays has a native type and rules of its own. Its module stores a pointer to these. */
typedef struct HostHooks {
    const TypeSpec *type; /* Its base is `array_type`. */
    /* An elementwise primitive. At least one operand is a host array, and none is a tensor. */
    Value (*unary)(VM *vm, Primitive primitive, Value x);
    Value (*binary)(VM *vm, Primitive primitive, Value left, Value right);
    Dtype (*promote)(Dtype a, Dtype b);
    /* For what `value_to_dtype` does not know itself, such as `numpy.float32` and "<f4". It raises if it fails. */
    bool (*to_dtype)(VM *vm, Value value, Dtype *dtype);
} HostHooks;

typedef struct TensorState {
    VM *vm;
    const HostHooks *host;  /* NULL until there are host arrays. */
    Object *graph_owner;    /* Borrowed from the outermost call in Graph mode: its Cell, or else its function. */
    bool graph_mode;        /* Whether Cells and gradient calls record. */
    Autocast idle_autocast; /* That of the device which is not in use. */
    Str *cell_entries[MAX_FLAVOURS]; /* By the tag of a class of cells, the method that a call runs. */
    bool guards_all[MAX_FLAVOURS];   /* By that tag too: whether each counts as `guarded`. */
    Str *guarded_name, *size_name;

    /* The `keeper` is an object in the module's globals, which shows the collector the references that follow it. */
    Object *keeper;
    Policy policies[MAX_FLAVOURS];
    Object *dtypes[DTYPE_COUNT];
    Object *observer;                     /* For the module `_observer`. */
    Dict *flushes;                        /* Counts by "file:line", if they are wanted. */
    struct Rule *kept_rules, *dead_rules; /* Gradient rules that the history may hold: see transforms.c. */
    bool is_sweeping;
} TensorState;

/* These two hold once `_tensor` has been imported, which a module that uses this header does first. */
static inline Runtime *vm_runtime(const VM *vm) {
    return vm->runtime;
}

static inline TensorState *tensor_state(const VM *vm) {
    return vm_runtime(vm)->hooks.owner;
}

static inline const Policy *flavour_policy(const VM *vm, Flavour flavour) {
    return &tensor_state(vm)->policies[flavour];
}

/* After a failure: raises the runtime's error, unless an exception is pending already. Gives the empty value. */
__attribute__((cold)) Value raise_runtime_error(VM *vm);

/* ---- Dtypes and numbers ---- */

/* `_tensor.float32` and its kin. A type that derives from `dtype_type` is understood wherever they are. */
typedef struct DtypeObject {
    Object header;
    Dtype dtype;
} DtypeObject;

extern const TypeSpec dtype_type;

Value dtype_value(VM *vm, Dtype dtype);
/* From a DtypeObject, a name, a Python number type (`float` is float64), or what the host arrays know as a dtype. */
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
 * int, float, complex and index. `tensor_type` adds the operators, and takes part in transforms. */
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

static inline Flavour tensor_flavour(Value tensor) {
    return tensor.object->type->tag;
}

Flavour flavour_of_any(const Value *operands, size_t count);

static inline Flavour flavour_of(const Value *operands, size_t count) {
    return LIKELY(count && value_is_tensor(operands[0])) ? tensor_flavour(operands[0])
                                                         : flavour_of_any(operands, count);
}

/* The same, but host arrays count as plain data. */
static inline Flavour tensor_flavour_of(const Value *operands, size_t count) {
    Flavour flavour = flavour_of(operands, count);
    return flavour == FLAVOUR_HOST ? FLAVOUR_DEFAULT : flavour;
}

Type *flavour_load_class(VM *vm, Flavour flavour);

/* Borrowed, and imported if need be. NULL has raised. */
static inline Type *flavour_class(VM *vm, Flavour flavour) {
    return flavour_policy(vm, flavour)->tensor_class ?: flavour_load_class(vm, flavour);
}

/* array_wrap, with the class of a flavour. */
static inline Value flavour_wrap(VM *vm, Flavour flavour, Tensor *owned) {
    return array_wrap(vm, owned ? flavour_class(vm, flavour) : NULL, owned);
}

static inline Value tensor_wrap(VM *vm, Tensor *owned) {
    return flavour_wrap(vm, FLAVOUR_DEFAULT, owned);
}

/* The value of an array, or a new tensor from a number or from nested lists, tuples and ranges of numbers and arrays.
 * `dtype` may be NULL: Python's floats then become the flavour's default float. NULL has raised. */
Tensor *value_to_tensor(VM *vm, Value value, Flavour flavour, const Dtype *dtype);

/* All of NumPy's indexing, in the flavour of `self`. A basic index gives an alias, even of rank 0.
 * `combine` other than COMBINE_SET accumulates over repeated indices, as `numpy.add.at` does. */
Value array_get_item(VM *vm, Value self, Value subscript);
MUST_CHECK bool array_write_item(VM *vm, Value self, Value subscript, Value given, Combine combine);

/* The `unary` slot of `array_type`: __index__, __int__ and __float__. */
Value array_convert(VM *vm, UnaryOperator operation, Value self);

/* An alias of `self`, in its flavour, seen through `view`, or of all of it if that is NULL. */
Value array_view(VM *vm, Value self, const View *view);

static inline DtypeDomain elementwise_domain(Primitive primitive) {
    static const uint8_t domains[] = {
#define X(name, spelling, inputs, domain, result) DOMAIN_##domain,
        ELEMENTWISE_PRIMITIVES(X)
#undef X
    };
    return (DtypeDomain)domains[primitive];
}

/* For any operator but `divmod`. */
Primitive binary_operator_primitive(BinaryOperator operation);
Primitive compare_operator_primitive(CompareOperator operation);

/* Writes the result of `self += other` or its kin to `self`, unless it is of a higher kind. Consumes `result`. */
Value array_store_result(VM *vm, BinaryOperator operation, Value self, Value result);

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
    if (flavour == FLAVOUR_HOST)
        scope.suspension = runtime_suspend(scope.runtime);
    return scope;
}

/* Gives `succeeded` back, having raised the failure if it is false. */
static inline bool scope_leave(Scope *scope, bool succeeded) {
    if (UNLIKELY(!succeeded))
        raise_runtime_error(scope->vm);
    temporaries_release(scope->runtime, scope->mark);
    if (scope->flavour == FLAVOUR_HOST)
        runtime_resume(scope->runtime, scope->suspension);
    return succeeded;
}

/* value_to_tensor, borrowed. NULL on failure, and at once if an exception is pending. */
Tensor *scope_operand(Scope *scope, Value value);

/* `x`, which may be NULL, in a dtype, and borrowed. */
static inline Tensor *scope_cast(Scope *scope, Tensor *x, Dtype dtype) {
    return !x || x->dtype == dtype ? x : temporary(scope->runtime, tensor_cast(scope->runtime, x, dtype));
}

/* Leaves the scope, and wraps `owned` in its flavour. */
Value scope_result(Scope *scope, Tensor *owned);
/* The same for a tuple of `count` tensors, which are owned if the operation is `done`. */
Value scope_results(Scope *scope, bool done, int count, Tensor *const owned[]);
