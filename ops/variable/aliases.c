/* The aliases that are more than a view: of other strides or another dtype, read-only, or with an origin. */
#include "ops/variable/storage.h"

#include "ops/operations.h"

/* Each copy that stands for a view keeps the one before it alive. */
enum { MOST_COPIES_OF_COPIES = 16 };

static int64_t storage_bytes(const Storage *storage) {
    return tensor_count(storage->slot.value) * dtype_size(storage->slot.value->dtype);
}

bool variable_stand_alone(Runtime *runtime, Variable *variable) {
    const Alias *alias = variable->alias;
    const Storage *storage = alias->storage;
    bool has_own_history = alias->family && (alias->family->mark.node || alias->family->frozen.node);
    bool is_reached = storage->references > 1 || storage->slot.pinned || storage->origin;
    if (is_reached || has_own_history || alias->access != ACCESS_WRITABLE)
        return true;
    Tensor *value = tensor_retain(variable_value(runtime, variable));
    if (value)
        variable_reset(runtime, variable, value);
    return value != NULL;
}

static bool has_strides_for(const Layout *layout, const View *view) {
    Layout result;
    Error ignored = {0};
    return !view_check(view, &layout->shape, &result.shape, &ignored) || view_apply(view, layout, &result);
}

/* Ties `copy` to the `source` of which it should have been a view. It can then be read, but not written to. */
static bool stand_in(Runtime *runtime, Variable *source, Access access, Variable *copy) {
    int copies = 1;
    for (const Alias *alias = source->alias; (alias = alias->storage->original.alias);)
        copies++;
    if (copies > MOST_COPIES_OF_COPIES)
        return error_set(&runtime->error, ERROR_RUNTIME,
                         "view: the source's strides or bytes allow no such view: use reshape(), or a copy");
    View all = {VIEW_RESHAPE, .shape = *variable_shape(source)};
    return variable_set_access(runtime, copy, access) &&
           variable_view(runtime, source, &all, &copy->alias->storage->original);
}

bool variable_view_strictly(Runtime *runtime, Variable *source, const View *view, Variable *result) {
    const Layout *layout = source->alias ? &source->alias->layout : NULL;
    bool needs_copy = layout && !layout_is_dense(layout) && !has_strides_for(layout, view);
    if ((needs_copy && !variable_stand_alone(runtime, source)) || !variable_view(runtime, source, view, result))
        return false;
    return result->alias || stand_in(runtime, source, ACCESS_STAND_IN, result);
}

bool variable_whole(Runtime *runtime, Variable *source, Variable *result) {
    if (!variable_share(runtime, source))
        return false;
    const Tensor *all = variable_storage_value(source);
    Layout layout = {.shape = all->shape};
    layout_make_dense(&layout);
    if (!alias_create(runtime, source->alias, &layout, true, result))
        return false;
    result->alias->dtype = all->dtype;
    return alias_found_family(runtime, result->alias, (Mark){0});
}

bool variable_restride(Runtime *runtime, Variable *source, const Layout *layout, Variable *result) {
    if (!shape_check(&layout->shape, &runtime->error) || !variable_share(runtime, source))
        return false;
    const Alias *from = source->alias;
    if (!layout_fits(layout, storage_bytes(from->storage) / dtype_size(from->dtype)))
        return error_set(&runtime->error, ERROR_VALUE, "a view of shape %s reaches outside the memory of its array",
                         shape_text(&layout->shape).text);
    bool is_unrecorded = runtime->history.state && !history_is_recording(runtime);
    return alias_create(runtime, from, layout, false, result) &&
           (!is_unrecorded || alias_found_family(runtime, result->alias, (Mark){0}));
}

/* Counts a layout in elements of another size, where the last axis takes up the difference. False if none can. */
static bool resize_elements(Layout *layout, int64_t from, int64_t to) {
    int last = layout->shape.rank - 1;
    if (last < 0 || (layout->shape.sizes[last] != 1 && layout->strides[last] != 1))
        return false;
    bool divides = layout->offset * from % to == 0 && layout->shape.sizes[last] * from % to == 0;
    layout->offset = layout->offset * from / to;
    layout->shape.sizes[last] = layout->shape.sizes[last] * from / to;
    layout->strides[last] = 1;
    for (int axis = 0; axis < last; axis++) {
        divides &= layout->shape.sizes[axis] == 1 || layout->strides[axis] * from % to == 0;
        layout->strides[axis] = layout->strides[axis] * from / to;
    }
    return divides;
}

static bool can_reinterpret(const Alias *alias, Dtype dtype, Layout *layout) {
    const Storage *storage = alias->storage;
    int64_t from = dtype_size(alias->dtype), to = dtype_size(dtype);
    bool would_change_bytes = dtype == DTYPE_BOOL && storage->slot.value->dtype != DTYPE_BOOL;
    if (would_change_bytes || storage->slot.pinned || storage_bytes(storage) % to != 0)
        return false;
    *layout = alias->layout;
    return from == to || resize_elements(layout, from, to);
}

bool variable_reinterpret(Runtime *runtime, Variable *source, Dtype dtype, Access of_copy, Variable *result) {
    Layout layout;
    if (!variable_share(runtime, source))
        return false;
    if (!can_reinterpret(source->alias, dtype, &layout)) {
        result->value = tensor_bitcast(runtime, variable_value(runtime, source), dtype);
        return result->value && stand_in(runtime, source, of_copy, result);
    }
    if (!alias_create(runtime, source->alias, &layout, false, result))
        return false;
    result->alias->dtype = dtype;
    return true;
}

Access variable_access(const Variable *variable) {
    return variable->alias ? variable->alias->access : ACCESS_WRITABLE;
}

bool variable_set_access(Runtime *runtime, Variable *variable, Access access) {
    if (variable_access(variable) >= ACCESS_LOCKED)
        return access != ACCESS_WRITABLE ||
               error_set(&runtime->error, ERROR_VALUE, "cannot set WRITEABLE flag to True of this array");
    if (!variable_share(runtime, variable))
        return false;
    variable->alias->access = access;
    return true;
}

bool variable_has_aliases(const Variable *variable) {
    const Storage *storage = variable->alias ? variable->alias->storage : NULL;
    return storage && storage->references - storage->weak_references > 1;
}

bool variable_repeats_elements(const Variable *variable) {
    const Alias *alias = variable->alias;
    for (int axis = 0; alias && !alias->whole && axis < alias->layout.shape.rank; axis++)
        if (alias->layout.strides[axis] == 0 && alias->layout.shape.sizes[axis] > 1)
            return shape_count(&alias->layout.shape) > 0;
    return false;
}

uintptr_t variable_storage_id(Runtime *runtime, Variable *variable) {
    return variable_share(runtime, variable) ? (uintptr_t)variable->alias->storage : 0;
}

/* ---- Origins ---- */

bool variable_set_origin(Runtime *runtime, Variable *selection, const Origin *origin) {
    const Alias *source = origin->source.alias;
    Origin *own = variable_share(runtime, selection) ? memory_allocate(runtime->allocator, sizeof *own) : NULL;
    if (!own)
        return error_out_of_memory(&runtime->error);
    *own = *origin;
    own->source = (Variable){0};
    tensor_retain(own->index);
    if (!alias_create(runtime, source, &source->layout, false, &own->source)) {
        origin_free(runtime, own);
        return false;
    }
    own->source.alias->reaches_origin = origin->source_reaches_origin;
    own->source.alias->weak = !(origin->source_is_unnamed && origin->source_reaches_origin);
    source->storage->weak_references += own->source.alias->weak;
    selection->alias->storage->origin = own;
    selection->alias->reaches_origin = true;
    return true;
}

Origin *variable_origin(const Variable *variable) {
    Origin *origin = variable->alias && variable->alias->reaches_origin ? variable->alias->storage->origin : NULL;
    return origin && origin->source.alias->storage->slot.value ? origin : NULL;
}

void variable_inherit_origin(Variable *view, const Variable *source) {
    if (view->alias)
        view->alias->reaches_origin = source->alias->reaches_origin;
}

Tensor *variable_storage_value(const Variable *variable) {
    return variable->alias ? variable->alias->storage->slot.value : variable->value;
}

void origin_free(Runtime *runtime, Origin *origin) {
    variable_clear(runtime, &origin->source);
    tensor_release(runtime, origin->index);
    memory_free(runtime->allocator, origin, sizeof *origin);
}
