/* Views, which share memory with their source, and the joining and padding of tensors. */
#include "stdlib/tensor/bindings.h"

Value array_view_as(VM *vm, Type *type, Value self, const View *view) {
    Variable *source = operand_variable(vm, self, "view");
    ArrayObject *result = source ? object_new_of(vm, type, 0) : NULL;
    if (!result)
        return VALUE_EMPTY;
    Scope scope = scope_enter(vm, flavour_of(&self, 1));
    /* A Tensor is always writable, so it takes the value alone from an ndarray that is not. */
    Access access = variable_access(source);
    bool copies = UNLIKELY(access != ACCESS_WRITABLE) && access != ACCESS_STAND_IN && type->spec == &tensor_type;
    bool made = copies ? (result->variable.value = tensor_retain(variable_value(scope.runtime, source))) != NULL
                       : variable_view(scope.runtime, source, view, &result->variable);
    if (LIKELY(scope_leave(&scope, made)))
        return value_object(result);
    object_release(vm, result);
    return VALUE_EMPTY;
}

Value array_view(VM *vm, Value self, const View *view) {
    Type *type = flavour_class(vm, flavour_of(&self, 1));
    return type ? array_view_as(vm, type, self, view) : VALUE_EMPTY;
}

static bool operand_shape(VM *vm, Value x, const char *what, Shape *shape) {
    const Variable *variable = operand_variable(vm, x, what);
    if (variable)
        *shape = *variable_shape(variable);
    return variable;
}

static Value view_with_shape(VM *vm, Value x, ViewKind kind, Value shape, const char *what) {
    View view = {kind};
    if (!value_to_shape(vm, shape, &view.shape) || !operand_variable(vm, x, what))
        return VALUE_EMPTY;
    return array_view(vm, x, &view);
}

Value array_reshape(VM *vm, Value x, Value shape) {
    return view_with_shape(vm, x, VIEW_RESHAPE, shape, "reshape");
}

/* A permutation that changes nothing, for the caller to change. */
static bool start_permutation(VM *vm, Value x, const char *what, View *view) {
    *view = (View){VIEW_PERMUTE};
    for (int axis = 0; axis < MAX_RANK; axis++)
        view->axes[axis] = (int8_t)axis;
    return operand_shape(vm, x, what, &view->shape);
}

Value array_permute(VM *vm, Value x, Value axes) {
    Shape listed;
    View view;
    if ((value_is_given(axes) && !value_to_shape(vm, axes, &listed)) || !start_permutation(vm, x, "transpose", &view))
        return VALUE_EMPTY;
    int rank = view.shape.rank;
    if (value_is_given(axes) && listed.rank != rank)
        return vm_raise(vm, ValueError, "transpose: axes %s don't match a shape of %s", shape_text(&listed).text,
                        shape_text(&view.shape).text);
    for (int i = 0; i < rank; i++) {
        int axis = rank - 1 - i;
        if (value_is_given(axes) && !resolve_axis(vm, listed.sizes[i], rank, "transpose", &axis))
            return VALUE_EMPTY;
        view.axes[i] = (int8_t)axis;
    }
    return array_view(vm, x, &view);
}

Value array_swap_axes(VM *vm, Value x, int64_t first, int64_t second) {
    View view;
    int a, b;
    if (!start_permutation(vm, x, "swapaxes", &view))
        return VALUE_EMPTY;
    int rank = view.shape.rank ? view.shape.rank : 1;
    if (!resolve_axis(vm, first, rank, "swapaxes", &a) || !resolve_axis(vm, second, rank, "swapaxes", &b))
        return VALUE_EMPTY;
    view.axes[a] = (int8_t)b;
    view.axes[b] = (int8_t)a;
    return array_view(vm, x, &view);
}

NATIVE(reshape) {
    return array_reshape(vm, args[0], args[1]);
}

NATIVE(strict_view) {
    View view = {VIEW_RESHAPE};
    if (!value_to_shape(vm, args[1], &view.shape) || !operand_variable(vm, args[0], "view"))
        return VALUE_EMPTY;
    Scope scope = scope_enter(vm, flavour_of(args, 1));
    Variable result = {0};
    bool made = variable_view_strictly(scope.runtime, own_variable(args[0]), &view, &result);
    return scope_variable(&scope, &result, made);
}

NATIVE(whole) {
    if (!operand_variable(vm, args[0], "whole"))
        return VALUE_EMPTY;
    Scope scope = scope_enter(vm, flavour_of(args, 1));
    Variable result = {0};
    bool made = variable_whole(scope.runtime, own_variable(args[0]), &result);
    return scope_variable(&scope, &result, made);
}

NATIVE(broadcast) {
    return view_with_shape(vm, args[0], VIEW_BROADCAST, args[1], "broadcast_to");
}

NATIVE(permute) {
    return array_permute(vm, args[0], args[1]);
}

NATIVE(swap_axes) {
    return array_swap_axes(vm, args[0], args[1].integer, args[2].integer);
}

NATIVE(move_axis) {
    View view;
    int from, to;
    if (!start_permutation(vm, args[0], "moveaxis", &view) ||
        !resolve_axis(vm, args[1].integer, view.shape.rank, "moveaxis", &from) ||
        !resolve_axis(vm, args[2].integer, view.shape.rank, "moveaxis", &to))
        return VALUE_EMPTY;
    for (int axis = from, step = from < to ? 1 : -1; axis != to; axis += step)
        view.axes[axis] = (int8_t)(axis + step);
    view.axes[to] = (int8_t)from;
    return array_view(vm, args[0], &view);
}

NATIVE(insert_axis) {
    View view = {VIEW_RESHAPE};
    Shape *shape = &view.shape;
    int axis;
    if (!operand_shape(vm, args[0], "expand_dims", shape) ||
        !resolve_axis(vm, args[1].integer, shape->rank + 1, "expand_dims", &axis))
        return VALUE_EMPTY;
    if (shape->rank == MAX_RANK)
        return vm_raise(vm, ValueError, "a tensor has at most %d axes", MAX_RANK);
    memmove(shape->sizes + axis + 1, shape->sizes + axis, (size_t)(shape->rank++ - axis) * sizeof *shape->sizes);
    shape->sizes[axis] = 1;
    return array_view(vm, args[0], &view);
}

NATIVE(narrow) {
    Shape shape;
    View view;
    int axis;
    if (!operand_shape(vm, args[0], "narrow", &shape) ||
        !resolve_axis(vm, args[1].integer, shape.rank, "narrow", &axis))
        return VALUE_EMPTY;
    view_init_slice(&view, &shape);
    view.starts[axis] = args[2].integer < 0 ? args[2].integer + shape.sizes[axis] : args[2].integer;
    view.shape.sizes[axis] = args[3].integer;
    view.steps[axis] = args[4].integer;
    return array_view(vm, args[0], &view);
}

NATIVE(flip) {
    Shape shape;
    View view;
    AxisSet axes;
    if (!operand_shape(vm, args[0], "flip", &shape) || !value_to_axes(vm, args[1], shape.rank, "flip", &axes))
        return VALUE_EMPTY;
    view_init_slice(&view, &shape);
    for (int axis = 0; axis < shape.rank; axis++)
        if (axes >> axis & 1 && shape.sizes[axis] > 1) {
            view.starts[axis] = shape.sizes[axis] - 1;
            view.steps[axis] = -1;
        }
    return array_view(vm, args[0], &view);
}

NATIVE(as_strided) {
    View view = {VIEW_STRIDED, .starts = {args[3].integer}};
    Shape strides;
    if (!value_to_shape(vm, args[1], &view.shape) || !value_to_shape(vm, args[2], &strides))
        return VALUE_EMPTY;
    if (strides.rank != view.shape.rank)
        return vm_raise(vm, ValueError, "as_strided: the shape and the strides differ in length");
    memcpy(view.steps, strides.sizes, (size_t)strides.rank * sizeof *view.steps);
    return array_view(vm, args[0], &view);
}

static Value restride(VM *vm, Value x, const Layout *layout) {
    Scope scope = scope_enter(vm, flavour_of(&x, 1));
    Variable result = {0};
    bool made = variable_restride(scope.runtime, own_variable(x), layout, &result);
    return scope_variable(&scope, &result, made);
}

NATIVE(with_strides) {
    Layout layout;
    Shape shape, strides;
    if (!value_to_shape(vm, args[1], &shape) || !value_to_shape(vm, args[2], &strides) ||
        !operand_variable(vm, args[0], "as_strided"))
        return VALUE_EMPTY;
    if (strides.rank != shape.rank)
        return vm_raise(vm, ValueError, "as_strided: the shape and the strides differ in length");
    variable_layout(own_variable(args[0]), &layout);
    layout.shape = shape;
    memcpy(layout.strides, strides.sizes, (size_t)strides.rank * sizeof *layout.strides);
    return restride(vm, args[0], &layout);
}

/* The diagonal that starts `skipped` elements along the axis `across`. */
static Layout diagonal_of(const Layout *matrix, int down, int across, uint64_t skipped) {
    const int64_t *sizes = matrix->shape.sizes;
    int64_t length = skipped < (uint64_t)sizes[across] ? sizes[across] - (int64_t)skipped : 0;
    length = length < sizes[down] ? length : sizes[down];
    Layout diagonal = {.offset = matrix->offset + (length ? (int64_t)skipped * matrix->strides[across] : 0)};
    for (int axis = 0; axis < matrix->shape.rank; axis++) {
        if (axis == down || axis == across)
            continue;
        diagonal.strides[diagonal.shape.rank] = matrix->strides[axis];
        diagonal.shape.sizes[diagonal.shape.rank++] = sizes[axis];
    }
    diagonal.strides[diagonal.shape.rank] = matrix->strides[down] + matrix->strides[across];
    diagonal.shape.sizes[diagonal.shape.rank++] = length;
    return diagonal;
}

NATIVE(diagonal) {
    Layout matrix;
    int rows, columns;
    if (!operand_variable(vm, args[0], "diagonal"))
        return VALUE_EMPTY;
    variable_layout(own_variable(args[0]), &matrix);
    if (!resolve_axis(vm, args[2].integer, matrix.shape.rank, "diagonal", &rows) ||
        !resolve_axis(vm, args[3].integer, matrix.shape.rank, "diagonal", &columns))
        return VALUE_EMPTY;
    if (rows == columns)
        return vm_raise(vm, ValueError, "diagonal: the two axes must differ, but both are %d", rows);
    uint64_t offset = (uint64_t)args[1].integer;
    Layout layout = args[1].integer >= 0 ? diagonal_of(&matrix, rows, columns, offset)
                                         : diagonal_of(&matrix, columns, rows, -offset);
    return restride(vm, args[0], &layout);
}

NATIVE(reinterpret) {
    Dtype dtype;
    if (!value_to_dtype(vm, args[1], &dtype) || !operand_variable(vm, args[0], "view"))
        return VALUE_EMPTY;
    const Tensor *value = value_is_tensor(args[0]) ? array_value(vm, args[0]) : NULL;
    if (vm_failed(vm))
        return VALUE_EMPTY;
    if (value && tensor_is_watched(vm_runtime(vm), value) && !bitcast_has_gradient(value->dtype, dtype))
        return vm_raise(vm, TypeError, "view: a write through another dtype would cut a Tensor's gradient");
    Scope scope = scope_enter(vm, flavour_of(args, 1));
    Variable result = {0};
    Access of_copy = flavour_policy(vm, scope.flavour)->is_strict ? ACCESS_STAND_IN : ACCESS_LOCKED;
    bool made = variable_reinterpret(scope.runtime, own_variable(args[0]), dtype, of_copy, &result);
    return scope_variable(&scope, &result, made);
}

/* The array's aliases stay its aliases. */
NATIVE(reshape_in_place) {
    Value view = array_reshape(vm, args[0], args[1]);
    if (value_is_empty(view))
        return view;
    Variable *variable = own_variable(args[0]), *reshaped = own_variable(view);
    bool is_view = variables_share_storage(variable, reshaped);
    if (is_view) {
        Variable old = *variable;
        *variable = *reshaped;
        *reshaped = old;
    }
    value_release(vm, view);
    return is_view ? VALUE_NONE
                   : vm_raise(vm, AttributeError, "no view has that shape, so it cannot be set: use reshape()");
}

NATIVE(is_writable) {
    const Variable *variable = operand_variable(vm, args[0], "flags");
    return variable ? value_bool(variable_access(variable) == ACCESS_WRITABLE) : VALUE_EMPTY;
}

NATIVE(set_writable) {
    Variable *variable = operand_variable(vm, args[0], "setflags");
    Access refusal = args[2].integer ? ACCESS_LOCKED : ACCESS_READ_ONLY;
    if (variable && variable_set_access(vm_runtime(vm), variable, args[1].integer ? ACCESS_WRITABLE : refusal))
        return value_retain(args[0]);
    return raise_runtime_error(vm);
}

NATIVE(has_aliases) {
    const Variable *variable = operand_variable(vm, args[0], "has_aliases");
    return variable ? value_bool(variable_has_aliases(variable)) : VALUE_EMPTY;
}

NATIVE(shares_memory) {
    const Variable *a = operand_variable(vm, args[0], "shares_memory");
    const Variable *b = a ? operand_variable(vm, args[1], "shares_memory") : NULL;
    return b ? value_bool(a == b || variables_share_storage(a, b)) : VALUE_EMPTY;
}

NATIVE(storage_id) {
    Variable *variable = operand_variable(vm, args[0], "storage_id");
    uintptr_t id = variable ? variable_storage_id(vm_runtime(vm), variable) : 0;
    return id ? value_int((int64_t)id) : raise_runtime_error(vm);
}

NATIVE(is_tagged) {
    const Variable *variable = operand_variable(vm, args[0], "is_tagged");
    return variable ? value_bool(variable_storage_value(variable)->is_tagged) : VALUE_EMPTY;
}

NATIVE(set_tag) {
    Variable *variable = operand_variable(vm, args[0], "set_tag");
    if (variable && variable_set_tag(vm_runtime(vm), variable, args[1].integer))
        return value_retain(args[0]);
    return raise_runtime_error(vm);
}

NATIVE(describe_layout) {
    bool wants_offset = vm->variant;
    const Variable *variable = operand_variable(vm, args[0], "layout");
    Layout layout;
    if (!variable)
        return VALUE_EMPTY;
    variable_layout(variable, &layout);
    return wants_offset ? value_int(layout.offset) : value_bool(layout_is_dense(&layout));
}

NATIVE(address) {
    Variable *variable = operand_variable(vm, args[0], "address");
    if (variable && shape_count(variable_shape(variable)) == 0)
        return value_int(0);
    const void *first = variable ? variable_elements(vm_runtime(vm), variable, true, &(Layout){0}) : NULL;
    return first ? value_int((intptr_t)first) : raise_runtime_error(vm);
}

/* ---- Joining and padding ---- */

static Tensor *join_parts(Scope *scope, const Tuple *parts, int64_t axis, bool stacked) {
    Runtime *runtime = scope->runtime;
    Dtype dtype;
    if (!operands_dtype(scope->vm, scope->flavour, parts->items, parts->count, &dtype))
        return NULL;
    Tensor **tensors = vm_allocate(scope->vm, parts->count * sizeof *tensors), *result = NULL;
    size_t made = 0;
    for (; tensors && made < parts->count; made++) {
        Tensor *part = scope_operand_as(scope, parts->items[made], dtype);
        tensors[made] = stacked ? temporary(runtime, tensor_insert_axis(runtime, part, axis)) : part;
        if (!tensors[made])
            break;
        if (stacked && !shape_equal(&tensors[made]->shape, &tensors[0]->shape)) {
            vm_raise(scope->vm, ValueError, "stack: all input arrays must have the same shape, but item %zu has %s",
                     made, shape_text(&part->shape).text);
            break;
        }
    }
    if (made == parts->count)
        result = tensor_concatenate(runtime, made, tensors, axis);
    vm_deallocate(scope->vm, tensors, parts->count * sizeof *tensors);
    return result;
}

NATIVE(join) {
    bool stacked = vm->variant;
    Value parts = tuple_from_iterable(vm, args[0]);
    if (value_is_empty(parts))
        return VALUE_EMPTY;
    Scope scope = scope_enter(vm, flavour_of(as_tuple(parts)->items, as_tuple(parts)->count));
    Value result = scope_result(&scope, join_parts(&scope, as_tuple(parts), args[1].integer, stacked));
    value_release(vm, parts);
    return result;
}

static Tensor *pad_tensor(Scope *scope, Tensor *x, const Shape *before, const Shape *after, Value filler) {
    Runtime *runtime = scope->runtime;
    if (before->rank != after->rank || before->rank > x->shape.rank) {
        vm_raise(scope->vm, ValueError, "pad: cannot pad %d axes of shape %s", before->rank,
                 shape_text(&x->shape).text);
        return NULL;
    }
    Shape shape = x->shape;
    View kept, placed;
    view_init_slice(&kept, &shape);
    view_init_slice(&placed, &shape);
    for (int i = 0, axis = shape.rank - before->rank; i < before->rank; i++, axis++) {
        int64_t front = before->sizes[i], back = after->sizes[i], size = shape.sizes[axis];
        if (front < -MAX_ELEMENTS || front > MAX_ELEMENTS || back < -MAX_ELEMENTS || back > MAX_ELEMENTS ||
            size + front + back < 0) {
            vm_raise(scope->vm, ValueError, "pad: cannot pad a size of %lld by %lld and %lld", (long long)size,
                     (long long)front, (long long)back);
            return NULL;
        }
        int64_t left = size + (front < 0 ? front : 0) + (back < 0 ? back : 0);
        shape.sizes[axis] = size + front + back;
        kept.shape.sizes[axis] = placed.shape.sizes[axis] = left > 0 ? left : 0;
        kept.starts[axis] = left > 0 && front < 0 ? -front : 0;
        placed.starts[axis] = left > 0 && front > 0 ? front : 0;
    }
    Tensor *part = temporary(runtime, tensor_view(runtime, x, &kept));
    if (!part || shape_equal(&shape, &kept.shape))
        return tensor_retain(part);
    Tensor *ground = temporary(runtime, tensor_broadcast(runtime, scope_operand_as(scope, filler, x->dtype), &shape));
    return tensor_update(runtime, ground, &placed, part, COMBINE_SET);
}

NATIVE(pad) {
    Shape before, after;
    if (!value_to_shape(vm, args[1], &before) || !value_to_shape(vm, args[2], &after))
        return VALUE_EMPTY;
    Scope scope = scope_enter(vm, flavour_of(args, 1));
    Tensor *x = scope_operand(&scope, args[0]);
    return scope_result(&scope, x ? pad_tensor(&scope, x, &before, &after, args[3]) : NULL);
}

const NativeSpec view_functions[] = {
    {"reshape", reshape, "input, shape"},
    {"view", strict_view, "input, shape"},
    {"whole", whole, "x"},
    {"storage_id", storage_id, "x"},
    {"is_tagged", is_tagged, "x"},
    {"set_tag", set_tag, "x, is_tagged: bool"},
    {"permute", permute, "input, axes = None"},
    {"broadcast", broadcast, "input, shape"},
    {"swap_axes", swap_axes, "input, axis0: int, axis1: int"},
    {"move_axis", move_axis, "x, source: int, destination: int"},
    {"insert_axis", insert_axis, "x, axis: int"},
    {"narrow", narrow, "input, axis: int, start: int, length: int, step: int = 1"},
    {"flip", flip, "x, axes = None"},
    {"as_strided", as_strided, "x, shape, strides, offset: int = 0"},
    {"with_strides", with_strides, "x, shape, strides"},
    {"diagonal", diagonal, "x, offset: int = 0, axis1: int = 0, axis2: int = 1"},
    {"reinterpret", reinterpret, "x, dtype"},
    {"reshape_in_place", reshape_in_place, "x, shape"},
    {"is_writable", is_writable, "x"},
    {"set_writable", set_writable, "x, writable: bool, lasting: bool = False"},
    {"has_aliases", has_aliases, "x"},
    {"shares_memory", shares_memory, "a, b"},
    {"is_dense", describe_layout, "x", NATIVE_PLAIN, false},
    {"storage_offset", describe_layout, "x", NATIVE_PLAIN, true},
    {"address", address, "x"},
    {"concatenate", join, "parts, axis: int = 0", NATIVE_PLAIN, false},
    {"stack", join, "parts, axis: int = 0", NATIVE_PLAIN, true},
    {"pad", pad, "x, before, after, value = 0"},
    {0},
};
