/* Making tensors: from numbers and nested sequences, from bytes, and from nothing. */
#include "stdlib/tensor/bindings.h"

#include "ops/tensor/data.h"

#include "ops/primitives/numbers.h"

#include <math.h>

/* ---- Nested sequences, in two walks: one for the shape and the dtype, one for the elements ---- */

typedef struct Nest {
    VM *vm;
    Flavour flavour;
    Shape shape;
    bool rank_known, dtype_known;
    Dtype dtype;
    char *next; /* NULL in the first walk. */
} Nest;

static Dtype dtype_of_kind(DtypeKind kind) {
    static const Dtype dtypes[] = {DTYPE_BOOL, DTYPE_UINT64, DTYPE_INT64, DTYPE_FLOAT64, DTYPE_COMPLEX128};
    return dtypes[kind];
}

static Dtype promote_in_flavour(VM *vm, Flavour flavour, Dtype a, Dtype b) {
    const HostHooks *host = tensor_state(vm)->host;
    return a == b ? a : flavour == FLAVOUR_HOST && host ? host->promote(a, b) : dtype_promote(a, b);
}

static bool fail_ragged(Nest *nest, int depth) {
    return vm_fail(nest->vm, ValueError,
                   "setting an array element with a sequence: the data has an inhomogeneous shape after %d dimensions",
                   depth);
}

/* Notes that the items at `depth` are sequences of that length. */
static bool nest_axis(Nest *nest, int depth, int64_t length) {
    if (nest->rank_known || depth < nest->shape.rank)
        return (depth < nest->shape.rank && nest->shape.sizes[depth] == length) || fail_ragged(nest, depth);
    if (depth == MAX_RANK)
        return vm_fail(nest->vm, ValueError, "a tensor has at most %d axes", MAX_RANK);
    nest->shape.sizes[nest->shape.rank++] = length;
    return true;
}

/* Notes that the items at `depth` are elements. */
static bool nest_element(Nest *nest, int depth, Dtype dtype) {
    nest->rank_known = true;
    if (!nest->next)
        nest->dtype = nest->dtype_known ? promote_in_flavour(nest->vm, nest->flavour, nest->dtype, dtype) : dtype;
    nest->dtype_known = true;
    return depth == nest->shape.rank || fail_ragged(nest, depth < nest->shape.rank ? depth : nest->shape.rank);
}

static bool nest_array(Nest *nest, Value array, int depth) {
    Runtime *runtime = vm_runtime(nest->vm);
    Tensor *tensor = array_value(nest->vm, array);
    if (!tensor)
        return false;
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        if (!nest_axis(nest, depth + axis, tensor->shape.sizes[axis]))
            return false;
    if (!nest_element(nest, depth + tensor->shape.rank, tensor->dtype))
        return false;
    if (!nest->next)
        return true;
    Suspension suspension = runtime_suspend(runtime);
    Tensor *converted = tensor_cast(runtime, tensor, nest->dtype);
    bool read = converted && tensor_read_into(runtime, converted, nest->next);
    if (read)
        nest->next += tensor_count(converted) * dtype_size(nest->dtype);
    tensor_release(runtime, converted);
    runtime_resume(runtime, suspension);
    return read;
}

/* An int past 64 bits is read as a real, which no integer dtype may then take. A host array wraps the others round. */
static bool fits(VM *vm, Value value, Scalar scalar, Flavour flavour, Dtype dtype) {
    if (UNLIKELY(scalar.kind == KIND_COMPLEX) && flavour == FLAVOUR_HOST && dtype != DTYPE_BOOL &&
        !dtype_is_complex(dtype))
        return vm_fail(vm, TypeError, "cannot convert a complex number to %s", dtype_name(dtype));
    if (!dtype_is_integer(dtype))
        return true;
    if (UNLIKELY(scalar.kind == KIND_FLOAT && value_is_int(value)))
        return vm_fail(vm, flavour == FLAVOUR_HOST ? OverflowError : RuntimeError,
                       "Python int too large to convert to %s", dtype_name(dtype));
    if (UNLIKELY(scalar.kind == KIND_FLOAT && !isfinite(scalar.real)) && flavour == FLAVOUR_HOST)
        return vm_fail(vm, isnan(scalar.real) ? ValueError : OverflowError, "cannot convert float %s to %s",
                       isnan(scalar.real) ? "NaN" : "infinity", dtype_name(dtype));
    return flavour == FLAVOUR_HOST || number_is_in_range(scalar, dtype) ||
           number_refuse(scalar, dtype, &vm_runtime(vm)->error);
}

static bool nest_walk(Nest *nest, Value value, int depth);

static bool nest_sequence(Nest *nest, Value sequence, int depth) {
    size_t count = sequence_items(sequence).count;
    if (!nest_axis(nest, depth, (int64_t)count) || !vm_poll(nest->vm))
        return false;
    if (count == 0) {
        nest->rank_known = true;
        return depth + 1 == nest->shape.rank || fail_ragged(nest, depth + 1);
    }
    for (size_t i = 0; i < count; i++) {
        if (sequence_items(sequence).count != count)
            return vm_fail(nest->vm, RuntimeError, "a list changed size while a tensor was made from it");
        Value item = value_retain(sequence_items(sequence).items[i]);
        bool walked = nest_walk(nest, item, depth + 1);
        value_release(nest->vm, item);
        if (!walked)
            return false;
    }
    return true;
}

static bool nest_walk(Nest *nest, Value value, int depth) {
    Scalar scalar;
    if (value_as_scalar(value, &scalar)) {
        if (!nest_element(nest, depth, dtype_of_kind(scalar.kind)))
            return false;
        if (nest->next) {
            if (!fits(nest->vm, value, scalar, nest->flavour, nest->dtype))
                return false;
            scalar_store(scalar, nest->dtype, nest->next);
            nest->next += dtype_size(nest->dtype);
        }
        return true;
    }
    if (value_is_list_or_tuple(value))
        return nest_sequence(nest, value, depth);
    if (value_is_array(value))
        return nest_array(nest, value, depth);
    if (!value_is(value, &range_type))
        return vm_fail(nest->vm, TypeError, "expected a tensor, a number or a sequence of numbers, not %s",
                       value_type_name(nest->vm, value));
    Value items = tuple_from_iterable(nest->vm, value);
    bool walked = !value_is_empty(items) && nest_sequence(nest, items, depth);
    value_release(nest->vm, items);
    return walked;
}

static bool nest_measure(Nest *nest, VM *vm, Value value, Flavour flavour) {
    *nest = (Nest){.vm = vm, .flavour = flavour, .dtype = DTYPE_FLOAT64};
    if (!nest_walk(nest, value, 0))
        return false;
    if (nest->dtype == DTYPE_FLOAT64 && !value_is_array(value) && flavour_of(&value, 1) != FLAVOUR_HOST)
        nest->dtype = flavour_policy(vm, flavour)->default_float;
    return true;
}

static Tensor *tensor_from_nest(VM *vm, Value value, Flavour flavour, const Dtype *dtype) {
    Nest nest;
    void *elements;
    if (!nest_measure(&nest, vm, value, flavour))
        return NULL;
    if (dtype)
        nest.dtype = *dtype;
    Tensor *tensor = tensor_new(vm_runtime(vm), nest.dtype, &nest.shape, &elements);
    if (!tensor || tensor_count(tensor) == 0)
        return tensor;
    nest.next = elements;
    if (nest_walk(&nest, value, 0))
        return tensor;
    tensor_release(vm_runtime(vm), tensor);
    return NULL;
}

static Tensor *tensor_from_array(VM *vm, Value array, Flavour flavour, const Dtype *dtype) {
    Runtime *runtime = vm_runtime(vm);
    Tensor *value = array_value(vm, array);
    /* No gradient passes through a host array, even where it shares a tensor's memory. */
    bool crosses = value && value->level && (flavour == FLAVOUR_HOST || !value_is_tensor(array));
    Tensor *tensor = crosses ? tensor_detach(runtime, value) : tensor_retain(value);
    if (!tensor || !dtype || *dtype == tensor->dtype)
        return tensor;
    Tensor *converted = tensor_cast(runtime, tensor, *dtype);
    tensor_release(runtime, tensor);
    return converted;
}

Tensor *value_to_tensor(VM *vm, Value value, Flavour flavour, const Dtype *dtype) {
    Scalar scalar;
    Tensor *tensor;
    if (value_is_array(value))
        tensor = tensor_from_array(vm, value, flavour, dtype);
    else if (dtype && value_as_scalar(value, &scalar))
        tensor = fits(vm, value, scalar, flavour, *dtype) ? tensor_scalar(vm_runtime(vm), *dtype, scalar) : NULL;
    else
        tensor = tensor_from_nest(vm, value, flavour, dtype);
    if (UNLIKELY(!tensor))
        raise_runtime_error(vm);
    return tensor;
}

Tensor *scope_operand(Scope *scope, Value value) {
    if (UNLIKELY(vm_failed(scope->vm)))
        return NULL;
    return temporary(scope->runtime, value_to_tensor(scope->vm, value, scope->flavour, NULL));
}

Tensor *scope_operand_as(Scope *scope, Value value, Dtype dtype) {
    if (UNLIKELY(vm_failed(scope->vm)))
        return NULL;
    return temporary(scope->runtime, value_to_tensor(scope->vm, value, scope->flavour, &dtype));
}

bool operands_dtype(VM *vm, Flavour flavour, const Value *operands, size_t count, Dtype *dtype) {
    const Policy *policy = flavour_policy(vm, flavour);
    bool found = false, found_axes = false, beside_tensor = false;
    int number = -1;
    for (size_t i = 0; i < count; i++)
        beside_tensor |= value_is_tensor(operands[i]);
    for (size_t i = 0; i < count; i++) {
        Scalar scalar;
        Nest nest;
        int weak =
            beside_tensor ? value_as_weak_scalar(vm, operands[i], &scalar) : value_as_scalar(operands[i], &scalar);
        if (weak < 0 || (!weak && !nest_measure(&nest, vm, operands[i], flavour)))
            return false;
        if (weak) {
            number = (int)scalar.kind > number ? (int)scalar.kind : number;
        } else {
            bool has_axes = nest.shape.rank > 0;
            if (found && policy->weak_zero_rank && has_axes != found_axes)
                *dtype = has_axes ? promote_weakly(nest.dtype, *dtype) : promote_weakly(*dtype, nest.dtype);
            else
                *dtype = found ? promote_in_flavour(vm, flavour, *dtype, nest.dtype) : nest.dtype;
            found = true;
            found_axes |= has_axes;
        }
    }
    if (number < 0)
        return found || vm_fail(vm, ValueError, "at least one tensor is needed");
    Dtype own = dtype_of_kind((DtypeKind)number);
    bool is_exact = !found || dtype_kind(*dtype) < KIND_FLOAT;
    if (is_exact && number == KIND_FLOAT)
        *dtype = policy->default_float;
    else if (!found || (is_exact && number == KIND_COMPLEX && policy->default_float == DTYPE_FLOAT64))
        *dtype = own;
    else
        *dtype = dtype_promote_with_number(*dtype, (DtypeKind)number);
    return true;
}

/* ---- The module's functions ---- */

static Flavour class_flavour(const Type *type) {
    return type->spec == &tensor_type ? type->tag : FLAVOUR_HOST;
}

/* The class that `like` stands for: itself, or that of its flavour. */
static Type *class_like(VM *vm, Value like) {
    if (value_is_array(like) || flavour_of(&like, 1) == FLAVOUR_HOST)
        return flavour_class(vm, flavour_of(&like, 1));
    if (value_is(like, &type_type) && type_inherits_spec((Type *)like.object, &array_type))
        return flavour_class(vm, class_flavour((Type *)like.object)) ? (Type *)like.object : NULL;
    vm_raise(vm, TypeError, "expected an array or a class of arrays, not %s", value_type_name(vm, like));
    return NULL;
}

static Scope scope_for_class(VM *vm, const Type *type) {
    return scope_enter(vm, class_flavour(type));
}

static Value scope_instance(Scope *scope, Type *type, Tensor *owned) {
    scope_leave(scope, owned);
    return array_wrap(scope->vm, type, owned);
}

/* With its elements in row-major order, as those of a new array are. */
static Tensor *fresh_value(Scope *scope, Value data, Value wanted) {
    Dtype dtype;
    if (value_is_given(wanted) && !value_to_dtype(scope->vm, wanted, &dtype))
        return NULL;
    Tensor *value = value_is_given(wanted) ? scope_operand_as(scope, data, dtype) : scope_operand(scope, data);
    value = temporary(scope->runtime, tensor_dense(scope->runtime, value));
    /* A cast to the same dtype is free, but for memory that a host can write to, which it copies. */
    return value ? tensor_trim(scope->runtime, tensor_cast(scope->runtime, value, value->dtype)) : NULL;
}

NATIVE(make_array) {
    Type *type = class_like(vm, args[0]);
    if (!type)
        return VALUE_EMPTY;
    Scope scope = scope_for_class(vm, type);
    return scope_instance(&scope, type, fresh_value(&scope, args[1], args[2]));
}

NATIVE(rebind) {
    if (!value_is_array(args[0]))
        return vm_raise(vm, TypeError, "rebind: expected a tensor, not %s", value_type_name(vm, args[0]));
    Scope scope = scope_enter(vm, flavour_of(args, 1));
    Tensor *value = fresh_value(&scope, args[1], args[2]);
    /* This cannot be rolled back, so a Parameter is not given a promise that a later failure could break. */
    if (value && value_is_parameter(vm, args[0]) && value->data->state == DATA_PENDING &&
        !runtime_flush(scope.runtime)) {
        tensor_release(scope.runtime, value);
        value = NULL;
    }
    if (!scope_leave(&scope, value))
        return VALUE_EMPTY;
    Variable *variable = &((ArrayObject *)args[0].object)->variable;
    variable_reset(scope.runtime, variable, value);
    return value_retain(args[0]);
}

NATIVE(make_alias) {
    Type *type = class_like(vm, args[0]);
    return type ? array_view_as(vm, type, args[1], NULL) : VALUE_EMPTY;
}

NATIVE(make_full) {
    Type *type = class_like(vm, args[0]);
    Shape shape;
    Dtype dtype;
    Scalar scalar;
    if (!type || !value_to_shape(vm, args[1], &shape))
        return VALUE_EMPTY;
    Scope scope = scope_for_class(vm, type);
    Tensor *result = NULL;
    if (value_is_given(args[3]) ? value_to_dtype(vm, args[3], &dtype)
                                : operands_dtype(vm, scope.flavour, &args[2], 1, &dtype)) {
        Tensor *value = NULL;
        if (value_as_scalar(args[2], &scalar))
            result = fits(vm, args[2], scalar, scope.flavour, dtype) ? tensor_full(scope.runtime, dtype, &shape, scalar)
                                                                     : NULL;
        else if ((value = scope_operand_as(&scope, args[2], dtype)) && tensor_count(value) == 1)
            value = temporary(scope.runtime, tensor_reshape(scope.runtime, value, &(Shape){0}));
        if (value)
            result = tensor_broadcast(scope.runtime, value, &shape);
    }
    if (result && result->references == 1 && value_is_tensor(args[0]))
        tensor_inherit_tag(result, variable_storage_value(own_variable(args[0])));
    return scope_instance(&scope, type, result);
}

NATIVE(make_iota) {
    Type *type = class_like(vm, args[0]);
    Shape shape;
    if (!type || !value_to_shape(vm, args[1], &shape))
        return VALUE_EMPTY;
    Scope scope = scope_for_class(vm, type);
    return scope_instance(&scope, type, tensor_iota(scope.runtime, &shape));
}

NATIVE(make_random) {
    Type *type = class_like(vm, args[0]);
    Shape shape;
    Dtype dtype;
    if (!type || !value_to_dtype(vm, args[2], &dtype) || !value_to_shape(vm, args[3], &shape))
        return VALUE_EMPTY;
    if (args[1].integer < DISTRIBUTION_BITS || args[1].integer > DISTRIBUTION_NORMAL)
        return vm_raise(vm, ValueError, "random: unknown distribution");
    if (!value_is_int(args[4]) || !value_is_int(args[5]))
        return vm_raise(vm, TypeError, "random: a seed must be an int");
    Scope scope = scope_for_class(vm, type);
    return scope_instance(&scope, type,
                          tensor_random(scope.runtime, (Distribution)args[1].integer, dtype, &shape,
                                        int_low_bits(args[4]), int_low_bits(args[5])));
}

NATIVE(from_bytes) {
    Type *type = class_like(vm, args[0]);
    Dtype dtype;
    ByteSpan span;
    if (!type || !value_to_dtype(vm, args[2], &dtype) || !value_to_byte_span(vm, args[1], &span))
        return VALUE_EMPTY;
    int64_t offset = args[3].integer, wanted = args[4].integer, size = dtype_size(dtype);
    if (offset < 0 || (size_t)offset > span.length)
        return vm_raise(vm, ValueError, "offset must be non-negative and no greater than buffer length (%zu)",
                        span.length);
    int64_t left = (int64_t)span.length - offset;
    if (wanted < 0 && left % size)
        return vm_raise(vm, ValueError, "buffer size must be a multiple of element size");
    if (wanted > left / size)
        return vm_raise(vm, ValueError, "buffer is smaller than requested size");
    Shape shape = {1, {wanted < 0 ? left / size : wanted}};
    void *elements;
    Tensor *tensor = tensor_new(vm_runtime(vm), dtype, &shape, &elements);
    if (tensor && dtype == DTYPE_BOOL)
        for (int64_t i = 0; i < shape.sizes[0]; i++)
            ((uint8_t *)elements)[i] = span.bytes[offset + i] != 0;
    else if (tensor && shape.sizes[0])
        memcpy(elements, span.bytes + offset, (size_t)(shape.sizes[0] * size));
    return array_wrap(vm, type, tensor);
}

NATIVE(to_bytes) {
    Scope scope = scope_enter(vm, flavour_of(args, 1));
    Tensor *x = scope_operand(&scope, args[0]);
    Bytes *bytes = x ? bytes_allocate(vm, (size_t)(tensor_count(x) * dtype_size(x->dtype))) : NULL;
    if (scope_leave(&scope, bytes && tensor_read_into(scope.runtime, x, bytes->bytes)))
        return value_object(bytes);
    object_release(vm, bytes);
    return VALUE_EMPTY;
}

NATIVE(is_filled) {
    const Variable *variable = value_is_array(args[0]) ? &((ArrayObject *)args[0].object)->variable : NULL;
    return value_bool(variable && (variable->value || variable->alias));
}

const NativeSpec creation_functions[] = {
    {"array", make_array, "like, data, dtype = None"},
    {"rebind", rebind, "x, data, dtype = None"},
    {"alias", make_alias, "like, x"},
    {"full", make_full, "like, shape, value, dtype = None"},
    {"iota", make_iota, "like, shape"},
    {"random", make_random, "like, distribution: int, dtype, shape, seed, draw"},
    {"from_bytes", from_bytes, "like, data, dtype, offset: int = 0, count: int = -1"},
    {"to_bytes", to_bytes, "x"},
    {"is_filled", is_filled, "x"},
    {0},
};
