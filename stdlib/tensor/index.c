/* Subscripts. The integers, slices and new axes of a key make a view. Its index arrays and masks are then folded into
 * one index along one axis of that view, so that every advanced read is one take and every write one scatter. */
#include "stdlib/tensor/bindings.h"

enum { MAX_KEY_ITEMS = 2 * MAX_RANK + 1 };

typedef enum ItemKind { ITEM_INTEGER, ITEM_SLICE, ITEM_NEW_AXIS, ITEM_ELLIPSIS, ITEM_INDEX, ITEM_MASK } ItemKind;

typedef struct Item {
    ItemKind kind;
    int source_axis, view_axis; /* The first of those that an index or a mask stands for. */
    union {
        int64_t integer;
        SliceIndices slice;
        Tensor *tensor; /* One of the scope's temporaries. */
    };
} Item;

typedef struct Key {
    int count, advanced_count, axes_used;
    Item items[MAX_KEY_ITEMS];
    View view;
} Key;

/* ---- Reading the key. This can run script code, so nothing is known yet of the array. ---- */

static bool read_array_item(Scope *scope, Value value, Item *item) {
    Scalar scalar;
    Tensor *tensor = scope_operand(scope, value);
    if (tensor && value_is_list_or_tuple(value) && tensor_count(tensor) == 0)
        tensor = scope_operand_as(scope, value, DTYPE_INT64);
    if (!tensor)
        return false;
    if (tensor->dtype != DTYPE_BOOL && !dtype_is_integer(tensor->dtype))
        return vm_fail(scope->vm, IndexError, "arrays used as indices must be of integer (or boolean) type");
    bool is_simple = flavour_policy(scope->vm, scope->flavour)->simple_indexing;
    bool is_scripts = is_simple && vm_subscripting(scope->vm, value) != SUBSCRIPTED_BY_LIBRARY;
    if (is_scripts && tensor->dtype == DTYPE_UINT8 && !(tensor = scope_cast(scope, tensor, DTYPE_BOOL)))
        return false;
    /* With no axes, only NumPy's scalars count as integers, and give a view. Its arrays do so in the library alone. */
    const HostHooks *host = tensor_state(scope->vm)->host;
    bool is_users_ndarray =
        host && value_is(value, host->type) && vm_subscripting(scope->vm, value) != SUBSCRIPTED_BY_LIBRARY;
    bool stays_array = is_scripts ? tensor->batched : value_is_tensor(value) || is_users_ndarray;
    if (tensor->dtype == DTYPE_BOOL || tensor->shape.rank > 0 || stays_array) {
        *item = (Item){tensor->dtype == DTYPE_BOOL ? ITEM_MASK : ITEM_INDEX, .tensor = tensor};
        return true;
    }
    if (!tensor_item(scope->runtime, tensor, &scalar))
        return false;
    *item = (Item){ITEM_INTEGER,
                   .integer = scalar.kind == KIND_UNSIGNED && scalar.integer < 0 ? INT64_MAX : scalar.integer};
    return true;
}

static bool read_item(Scope *scope, Value value, Item *item) {
    VM *vm = scope->vm;
    if (value.tag == TAG_INT) {
        item->kind = ITEM_INTEGER;
        item->integer = value.integer;
        return true;
    }
    if (value_is_slice(value)) {
        item->kind = ITEM_SLICE;
        return slice_unpack(vm, as_slice(value), &item->slice);
    }
    if (value.tag == TAG_NONE || value.tag == TAG_ELLIPSIS) {
        item->kind = value.tag == TAG_NONE ? ITEM_NEW_AXIS : ITEM_ELLIPSIS;
        return true;
    }
    if (value.tag == TAG_BOOL || value_is_array(value) || value_is_list_or_tuple(value) || value_is(value, &range_type))
        return read_array_item(scope, value, item);
    if (!value_has_unary(vm, UNARY_INDEX, value))
        return vm_fail(vm, IndexError,
                       "only integers, slices (`:`), ellipsis (`...`), None and integer or boolean arrays are valid "
                       "indices, not %s",
                       value_type_name(vm, value));
    item->kind = ITEM_INTEGER;
    return slice_read_bound(vm, value, &item->integer);
}

static int axes_of_item(const Item *item) {
    if (item->kind == ITEM_MASK)
        return item->tensor->shape.rank;
    return item->kind != ITEM_NEW_AXIS && item->kind != ITEM_ELLIPSIS;
}

/* For a Tensor, a short list that holds more than numbers stands for a tuple, as it did in early NumPy. */
static bool stands_for_tuple(const Scope *scope, Value value) {
    if (scope->flavour == FLAVOUR_HOST || !value_is_list_or_tuple(value))
        return false;
    ValueSpan items = sequence_items(value);
    for (size_t i = 0; items.count <= MAX_KEY_ITEMS && i < items.count; i++) {
        Value item = items.items[i];
        if (value_is_list_or_tuple(item) || value_is_tensor(item) || value_is_slice(item) || item.tag == TAG_NONE ||
            item.tag == TAG_ELLIPSIS)
            return true;
    }
    return false;
}

static bool read_key(Scope *scope, Value value, Key *key) {
    if (!value_is_tuple(value) && stands_for_tuple(scope, value)) {
        Value tuple = tuple_from_iterable(scope->vm, value);
        bool read = !value_is_empty(tuple) && read_key(scope, tuple, key);
        value_release(scope->vm, tuple);
        return read;
    }
    ValueSpan items = value_is_tuple(value) ? sequence_items(value) : (ValueSpan){&value, 1};
    if (items.count > MAX_KEY_ITEMS)
        return vm_fail(scope->vm, IndexError, "too many indices for array");
    key->count = (int)items.count;
    key->advanced_count = key->axes_used = 0;
    int ellipses = 0;
    for (int i = 0; i < key->count; i++) {
        Item *item = &key->items[i];
        if (!read_item(scope, items.items[i], item))
            return false;
        key->axes_used += axes_of_item(item);
        key->advanced_count += item->kind >= ITEM_INDEX;
        ellipses += item->kind == ITEM_ELLIPSIS;
    }
    return ellipses <= 1 || vm_fail(scope->vm, IndexError, "an index can only have a single ellipsis ('...')");
}

/* ---- The view ---- */

static bool add_axis(VM *vm, View *view, int source_axis, int64_t size, int64_t step) {
    if (UNLIKELY(view->shape.rank == MAX_RANK))
        return vm_fail(vm, IndexError, "a tensor has at most %d axes", MAX_RANK);
    view->axes[view->shape.rank] = (int8_t)source_axis;
    view->steps[view->shape.rank] = step;
    view->shape.sizes[view->shape.rank++] = size;
    return true;
}

static bool add_whole_axes(VM *vm, View *view, const Shape *source, int *axis, int count) {
    for (; count > 0; count--, ++*axis)
        if (!add_axis(vm, view, *axis, source->sizes[*axis], 1))
            return false;
    return true;
}

static bool add_mask_axes(const Scope *scope, View *view, const Shape *source, int *axis, const Shape *mask) {
    VM *vm = scope->vm;
    for (int i = 0; i < mask->rank; i++)
        if (mask->sizes[i] != source->sizes[*axis + i])
            return vm_fail(vm, flavour_policy(vm, scope->flavour)->mask_error,
                           "boolean index did not match indexed array along dimension %d; dimension is %lld but "
                           "corresponding boolean dimension is %lld",
                           *axis + i, (long long)source->sizes[*axis + i], (long long)mask->sizes[i]);
    return mask->rank ? add_whole_axes(vm, view, source, axis, mask->rank) : add_axis(vm, view, NEW_AXIS, 1, 1);
}

static bool add_item(const Scope *scope, Key *key, Item *item, const Shape *source, int *axis) {
    VM *vm = scope->vm;
    View *view = &key->view;
    item->source_axis = *axis;
    item->view_axis = view->shape.rank;
    switch (item->kind) {
    case ITEM_INTEGER: {
        int64_t size = source->sizes[*axis];
        if (item->integer < -size || item->integer >= size) {
            refuse_index(&vm_runtime(vm)->error, item->integer, *axis, size);
            raise_runtime_error(vm);
            return false;
        }
        view->starts[(*axis)++] = item->integer < 0 ? item->integer + size : item->integer;
        return true;
    }
    case ITEM_SLICE:
        slice_fit(&item->slice, source->sizes[*axis]);
        view->starts[*axis] = item->slice.count ? item->slice.start : 0;
        return add_axis(vm, view, (*axis)++, item->slice.count, item->slice.count > 1 ? item->slice.step : 1);
    case ITEM_NEW_AXIS: return add_axis(vm, view, NEW_AXIS, 1, 1);
    case ITEM_ELLIPSIS: return add_whole_axes(vm, view, source, axis, source->rank - key->axes_used);
    case ITEM_INDEX: return add_whole_axes(vm, view, source, axis, 1);
    default: return add_mask_axes(scope, view, source, axis, &item->tensor->shape);
    }
}

/* Reads the key and makes its view. Gives the variable of `self`. */
static Variable *apply_key(Scope *scope, Value self, Value value, Key *key) {
    Variable *variable = read_key(scope, value, key) ? array_variable(scope->vm, self) : NULL;
    if (!variable)
        return NULL;
    const Shape *source = variable_shape(variable);
    if (key->axes_used > source->rank) {
        vm_raise(scope->vm, IndexError, "too many indices for array: array is %d-dimensional, but %d were indexed",
                 source->rank, key->axes_used);
        return NULL;
    }
    key->view = (View){VIEW_SLICE};
    int axis = 0;
    for (int i = 0; i < key->count; i++)
        if (!add_item(scope, key, &key->items[i], source, &axis))
            return NULL;
    return add_whole_axes(scope->vm, &key->view, source, &axis, source->rank - axis) ? variable : NULL;
}

/* ---- Folding the advanced items ---- */

typedef struct Fold {
    Variable arranged; /* The key's view, with the indexed axes side by side from `axis` on. */
    Variable folded;   /* The same with those axes made one: a copy, if no strides can do that. */
    int axis;
    Tensor *index; /* One of the scope's temporaries. */
} Fold;

static int view_axes_of_item(const Item *item) {
    return item->kind == ITEM_MASK && item->tensor->shape.rank ? item->tensor->shape.rank : 1;
}

/* The result's new axes stand where the indexed ones stood if the key has nothing between those, and else in front. */
static bool advanced_items_are_adjacent(const Key *key, bool integers_go_first) {
    int runs = 0;
    for (int i = 0, within = false; i < key->count; i++) {
        if (integers_go_first && key->items[i].kind == ITEM_INTEGER)
            continue;
        bool advanced = key->items[i].kind >= ITEM_INDEX || key->items[i].kind == ITEM_INTEGER;
        runs += advanced && !within;
        within = advanced;
    }
    return runs == 1;
}

static bool fold_index(Scope *scope, const Key *key, const Item *item, int64_t size, Tensor **folded) {
    Runtime *runtime = scope->runtime;
    Tensor *index = item->tensor;
    if (item->kind == ITEM_MASK)
        index = temporary(runtime, tensor_nonzero(runtime, index));
    else if (key->advanced_count > 1 || item->source_axis != item->view_axis)
        index = temporary(runtime, tensor_check_index(runtime, index, size, item->source_axis));
    if (index && *folded) {
        Shape shape = (*folded)->shape;
        if (!shape_broadcast(&shape, &index->shape))
            return vm_fail(scope->vm, IndexError,
                           "shape mismatch: indexing arrays could not be broadcast together with shapes %s %s",
                           shape_text(&shape).text, shape_text(&index->shape).text);
        Tensor *rows = tensor_binary_number(runtime, PRIMITIVE_MULTIPLY, *folded, scalar_integer(size), false);
        index = temporary(runtime, tensor_binary(runtime, PRIMITIVE_ADD, temporary(runtime, rows), index));
    }
    *folded = index;
    return index;
}

static bool fold_key(Scope *scope, Variable *variable, const Key *key, Fold *fold) {
    const Shape *shape = &key->view.shape;
    AxisSet indexed = 0;
    int64_t total = 1;
    for (const Item *item = key->items; item < key->items + key->count; item++) {
        if (item->kind < ITEM_INDEX)
            continue;
        int64_t size = 1;
        for (int i = 0; i < view_axes_of_item(item); i++) {
            size *= shape->sizes[item->view_axis + i];
            indexed |= (AxisSet)1 << (item->view_axis + i);
        }
        total *= size;
        if (!fold_index(scope, key, item, size, &fold->index))
            return false;
    }
    bool is_simple = flavour_policy(scope->vm, scope->flavour)->simple_indexing;
    fold->axis = advanced_items_are_adjacent(key, is_simple) ? __builtin_ctz(indexed) : 0;

    View arranged = key->view, folded = {VIEW_RESHAPE};
    const AxisSet before = all_axes(fold->axis),
                  groups[] = {before, indexed, all_axes(shape->rank) & ~before & ~indexed};
    arranged.shape.rank = 0;
    for (size_t group = 0; group < COUNT_OF(groups); group++) {
        for (AxisSet axes = groups[group]; axes; axes &= axes - 1) {
            int axis = __builtin_ctz(axes);
            add_axis(scope->vm, &arranged, key->view.axes[axis], shape->sizes[axis], key->view.steps[axis]);
            if (group != 1)
                folded.shape.sizes[folded.shape.rank++] = shape->sizes[axis];
        }
        if (group == 1)
            folded.shape.sizes[folded.shape.rank++] = total;
    }
    return variable_view(scope->runtime, variable, &arranged, &fold->arranged) &&
           variable_view(scope->runtime, &fold->arranged, &folded, &fold->folded);
}

static void fold_clear(Runtime *runtime, Fold *fold) {
    variable_clear(runtime, &fold->folded);
    variable_clear(runtime, &fold->arranged);
}

/* In MindSpore, `x[rows][:, 0] = 1` reaches `x`, though an index array gives a copy. So does an assignment to a
 * selection that has a name, but only in PyNative mode. The library's own subscripts follow NumPy. */

static Subscripting subscripting_of(VM *vm, Value self) {
    bool may_reach = value_is_tensor(self) && !flavour_policy(vm, tensor_flavour(self))->simple_indexing;
    Subscripting how = may_reach ? vm_subscripting(vm, self) : SUBSCRIPTED_BY_LIBRARY;
    bool is_named_elsewhere = how == SUBSCRIPTED_UNNAMED && variable_has_aliases(own_variable(self));
    return is_named_elsewhere ? SUBSCRIPTED_NAMED : how;
}

static Value get_view(VM *vm, Value self, const View *view) {
    Value result = array_view(vm, self, view);
    if (!value_is_empty(result))
        variable_inherit_origin(own_variable(result), own_variable(self));
    return result;
}

static Value get_selection(Scope *scope, Value self, const Key *key) {
    Runtime *runtime = scope->runtime;
    Subscripting how = subscripting_of(scope->vm, self);
    Fold fold = {0};
    Variable selection = {0};
    if (fold_key(scope, own_variable(self), key, &fold))
        selection.value = tensor_take(runtime, variable_value(runtime, &fold.folded), fold.axis, fold.index);
    bool done = selection.value != NULL;
    if (done && how != SUBSCRIPTED_BY_LIBRARY) {
        Origin origin = {.source = fold.arranged,
                         .source_is_unnamed = how == SUBSCRIPTED_UNNAMED,
                         .source_reaches_origin = variable_origin(own_variable(self)) != NULL,
                         .folded = *variable_shape(&fold.folded),
                         .axis = fold.axis,
                         .index = fold.index};
        done = variable_set_origin(runtime, &selection, &origin);
    }
    fold_clear(runtime, &fold);
    return scope_variable(scope, &selection, done);
}

Value array_get_item(VM *vm, Value self, Value subscript) {
    Scope scope = scope_enter(vm, flavour_of(&self, 1));
    Key key;
    Variable *variable = apply_key(&scope, self, subscript, &key);
    if (variable && key.advanced_count > 0)
        return get_selection(&scope, self, &key);
    return scope_leave(&scope, variable) ? get_view(vm, self, &key.view) : VALUE_EMPTY;
}

/* ---- Writing ---- */

/* `value` at the given shape. It may have more axes than that, if those in front are of size 1. */
static Tensor *fit_value(Scope *scope, Tensor *value, const Shape *shape) {
    Shape given = value->shape, joint = *shape;
    while (given.rank > shape->rank && given.sizes[0] == 1)
        memmove(given.sizes, given.sizes + 1, (size_t)--given.rank * sizeof *given.sizes);
    if (!shape_broadcast(&joint, &given) || !shape_equal(&joint, shape)) {
        vm_raise(scope->vm, ValueError, "could not broadcast input array from shape %s into shape %s",
                 shape_text(&value->shape).text, shape_text(shape).text);
        return NULL;
    }
    if (given.rank != value->shape.rank)
        value = temporary(scope->runtime, tensor_reshape(scope->runtime, value, &given));
    if (value && !shape_equal(&given, shape))
        value = temporary(scope->runtime, tensor_broadcast(scope->runtime, value, shape));
    return value;
}

static bool write_view(Scope *scope, Variable *variable, const View *view, Tensor *value, Combine combine) {
    Runtime *runtime = scope->runtime;
    value = fit_value(scope, value, view ? &view->shape : variable_shape(variable));
    if (value && combine > COMBINE_ADD) {
        static const Primitive primitives[] = {
            [COMBINE_MULTIPLY] = PRIMITIVE_MULTIPLY, PRIMITIVE_MAXIMUM, PRIMITIVE_MINIMUM};
        Tensor *old = temporary(runtime, tensor_view(runtime, variable_value(runtime, variable), view));
        value = temporary(runtime, tensor_binary(runtime, primitives[combine], old, value));
        combine = COMBINE_SET;
    }
    return value && check_distinct_places(scope, variable, view, value) &&
           variable_write(runtime, variable, view, value, combine);
}

static bool write_fold(Scope *scope, Fold *fold, Tensor *value, Combine combine) {
    Runtime *runtime = scope->runtime;
    Shape updates = *variable_shape(&fold->folded), selected = {0}, index = {updates.rank};
    if (updates.rank - 1 + fold->index->shape.rank > MAX_RANK)
        return vm_fail(scope->vm, IndexError, "a tensor has at most %d axes", MAX_RANK);
    for (int axis = 0; axis < updates.rank; axis++) {
        index.sizes[axis] = 1;
        if (axis != fold->axis)
            selected.sizes[selected.rank++] = updates.sizes[axis];
        for (int i = 0; axis == fold->axis && i < fold->index->shape.rank; i++)
            selected.sizes[selected.rank++] = fold->index->shape.sizes[i];
    }
    index.sizes[fold->axis] = updates.sizes[fold->axis] = tensor_count(fold->index);
    value = temporary(runtime, tensor_reshape(runtime, fit_value(scope, value, &selected), &updates));
    Tensor *places = value ? temporary(runtime, tensor_reshape(runtime, fold->index, &index)) : NULL;
    if (!places || !variable_scatter(runtime, &fold->folded, fold->axis, places, value, combine))
        return false;
    if (variables_share_storage(&fold->folded, &fold->arranged))
        return true;
    Tensor *whole = tensor_reshape(runtime, variable_value(runtime, &fold->folded), variable_shape(&fold->arranged));
    return temporary(runtime, whole) && variable_write(runtime, &fold->arranged, NULL, whole, COMBINE_SET);
}

/* `x[mask] = number` needs no look at the mask, so it neither runs a graph nor stops a vmap. */
static bool write_masked(Scope *scope, Variable *variable, Tensor *mask, Tensor *value) {
    Runtime *runtime = scope->runtime;
    Shape shape = mask->shape;
    while (shape.rank < variable_shape(variable)->rank)
        shape.sizes[shape.rank++] = 1;
    mask = temporary(runtime, tensor_reshape(runtime, mask, &shape));
    Tensor *whole = temporary(runtime, tensor_select(runtime, mask, value, variable_value(runtime, variable)));
    return whole && variable_write(runtime, variable, NULL, whole, COMBINE_SET);
}

/* The value comes first, since making it can run script code. A part of the array itself is copied out of it, or the
 * write could not be made in place. */
static Tensor *value_for(Scope *scope, Value array, Value value, const char *what) {
    Runtime *runtime = scope->runtime;
    const Variable *variable = operand_variable(scope->vm, array, what);
    if (!variable)
        return NULL;
    Dtype dtype = variable_dtype(variable);
    if (!check_fill(scope->vm, scope->flavour, value, dtype))
        return NULL;
    Tensor *tensor = value_to_tensor(scope->vm, value, scope->flavour, &dtype);
    bool is_own_part = tensor && tensor->data == variable_storage_value(variable)->data;
    return temporary(runtime, is_own_part ? tensor_trim(runtime, tensor) : tensor);
}

static bool write_key(Scope *scope, Variable *variable, const Key *key, Tensor *value, Combine combine) {
    if (key->advanced_count == 0)
        return write_view(scope, variable, &key->view, value, combine);
    if (!check_distinct_places(scope, variable, NULL, NULL))
        return false;
    bool fills_mask = key->count == 1 && key->items[0].kind == ITEM_MASK && value->shape.rank == 0;
    if (fills_mask && combine == COMBINE_SET)
        return write_masked(scope, variable, key->items[0].tensor, value);
    Fold fold = {0};
    bool written = fold_key(scope, variable, key, &fold) && write_fold(scope, &fold, value, combine);
    fold_clear(scope->runtime, &fold);
    return written;
}

/* Writes a selection back to where it was taken from, and so on up the chain of subscripts. */
static bool write_to_origin(Scope *scope, const Variable *selection, bool is_unnamed) {
    Runtime *runtime = scope->runtime;
    Origin *origin = variable_origin(selection);
    if (!origin || (!is_unnamed && runtime->recording_depth > 0))
        return true;
    Fold fold = {.axis = origin->axis, .index = origin->index};
    bool written =
        variable_view(runtime, &origin->source, NULL, &fold.arranged) &&
        variable_view(runtime, &fold.arranged, &(View){VIEW_RESHAPE, .shape = origin->folded}, &fold.folded) &&
        write_fold(scope, &fold, variable_storage_value(selection), COMBINE_SET);
    fold_clear(runtime, &fold);
    return written && write_to_origin(scope, &origin->source, origin->source_is_unnamed);
}

bool array_write_item(VM *vm, Value self, Value subscript, Value given, Combine combine) {
    Scope scope = scope_enter(vm, flavour_of(&self, 1));
    Key key;
    Tensor *value = value_for(&scope, self, given, "item assignment");
    Variable *variable = value ? apply_key(&scope, self, subscript, &key) : NULL;
    bool written = variable && write_key(&scope, variable, &key, value, combine);
    Subscripting how = written && variable_origin(variable) ? subscripting_of(vm, self) : SUBSCRIPTED_BY_LIBRARY;
    if (how != SUBSCRIPTED_BY_LIBRARY)
        written = write_to_origin(&scope, variable, how == SUBSCRIPTED_UNNAMED);
    return scope_leave(&scope, written);
}

/* A parameter stays a leaf when it is assigned to: later reads add to its own gradient alone. */
bool array_assign(Scope *scope, Value array, Tensor *value) {
    Runtime *runtime = scope->runtime;
    Variable *variable = value ? operand_variable(scope->vm, array, "assign") : NULL;
    if (variable && value->dtype != variable_dtype(variable))
        value = temporary(runtime, tensor_cast(runtime, value, variable_dtype(variable)));
    bool is_parameter = value_is_parameter(scope->vm, array);
    if (variable && value && is_parameter && runtime_is_transforming(runtime)) {
        value = fit_value(scope, value, variable_shape(variable));
        value = temporary(runtime, tensor_in_place_of(runtime, variable_value(runtime, variable), value));
    }
    if (!variable || !value || !write_view(scope, variable, NULL, value, COMBINE_SET))
        return false;
    if (is_parameter)
        variable_mark_parameter(variable);
    return true;
}

NATIVE(assign) {
    Scope scope = scope_enter(vm, flavour_of(args, 1));
    bool written = array_assign(&scope, args[0], value_for(&scope, args[0], args[1], "assign"));
    return scope_leave(&scope, written) ? value_retain(args[0]) : VALUE_EMPTY;
}

NATIVE(write_item) {
    Combine combine;
    if (!value_to_combine(vm, args[3], &combine) || !array_write_item(vm, args[0], args[1], args[2], combine))
        return VALUE_EMPTY;
    return value_retain(args[0]);
}

NATIVE(scatter_into) {
    Combine combine;
    if (!value_to_combine(vm, args[4], &combine))
        return VALUE_EMPTY;
    Scope scope = scope_enter(vm, flavour_of(args, 1));
    Tensor *updates = value_for(&scope, args[0], args[3], "scatter"), *index = scope_operand(&scope, args[2]);
    Variable *variable = updates && index ? array_variable(vm, args[0]) : NULL;
    bool written = variable && check_distinct_places(&scope, variable, NULL, NULL) &&
                   variable_scatter(scope.runtime, variable, args[1].integer, index, updates, combine);
    return scope_leave(&scope, written) ? value_retain(args[0]) : VALUE_EMPTY;
}

const NativeSpec writing_functions[] = {
    {"assign", assign, "x, value"},
    {"write_item", write_item, "x, key, value, combine: int = 0"},
    {"scatter_into", scatter_into, "x, axis: int, index, updates, combine: int = 0"},
    {0},
};
