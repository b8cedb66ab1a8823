#include "ops/variable/storage.h"

#include "ops/primitives/overwrite.h"
#include "ops/primitives/shorthand.h"

void alias_cache_view(Alias *alias, Tensor *view) {
    alias->view = view;
    alias->link = &alias->storage->cached;
    if ((alias->next = *alias->link))
        alias->next->link = &alias->next;
    *alias->link = alias;
}

void alias_drop_view(Runtime *runtime, Alias *alias) {
    if (!alias->view)
        return;
    if ((*alias->link = alias->next))
        alias->next->link = alias->link;
    tensor_release(runtime, alias->view);
    alias->view = NULL;
}

void storage_drop_views(Runtime *runtime, Storage *storage) {
    storage->slot.was_restored = false;
    while (storage->cached)
        alias_drop_view(runtime, storage->cached);
}

bool alias_create(Runtime *runtime, const Alias *from, const Layout *layout, bool whole, Variable *result) {
    Alias *alias = memory_allocate(runtime->allocator, sizeof *alias);
    if (!alias)
        return error_out_of_memory(&runtime->error);
    alias->storage = from->storage;
    alias->view = NULL;
    alias->dtype = from->dtype;
    alias->access = from->access == ACCESS_READ_ONLY ? ACCESS_LOCKED : from->access;
    alias->whole = whole;
    alias->weak = alias->reaches_origin = false;
    alias->layout = *layout;
    from->storage->references++;
    alias_join_family(alias, from->family);
    result->alias = alias;
    return true;
}

bool variable_share(Runtime *runtime, Variable *variable) {
    if (variable->alias)
        return true;
    Storage *storage = memory_allocate(runtime->allocator, sizeof *storage);
    if (!storage)
        return error_out_of_memory(&runtime->error);
    *storage = (Storage){.slot.value = variable->value};
    Alias first;
    first.storage = storage;
    first.family = NULL;
    first.dtype = variable->value->dtype;
    first.access = ACCESS_WRITABLE;
    variable_layout(variable, &first.layout);
    if (!alias_create(runtime, &first, &first.layout, true, variable)) {
        memory_free(runtime->allocator, storage, sizeof *storage);
        return false;
    }
    variable->value = NULL;
    return true;
}

static void empty_storage(Runtime *runtime, Storage *storage) {
    Tensor *value = storage->slot.value;
    Origin *origin = storage->origin;
    Variable original = storage->original;
    storage->original = (Variable){0};
    storage->slot.value = NULL;
    storage->origin = NULL;
    journal_forget(runtime, &storage->slot);
    storage_drop_views(runtime, storage);
    if (storage->references == 0)
        memory_free(runtime->allocator, storage, sizeof *storage);
    tensor_release(runtime, value);
    if (origin)
        origin_free(runtime, origin);
    if (original.alias)
        variable_clear(runtime, &original);
}

void variable_clear(Runtime *runtime, Variable *variable) {
    Variable old = *variable;
    *variable = (Variable){0};
    tensor_release(runtime, old.value);
    if (!old.alias)
        return;
    Storage *storage = old.alias->storage;
    alias_drop_view(runtime, old.alias);
    storage->references--;
    storage->weak_references -= old.alias->weak;
    if (UNLIKELY(old.alias->family))
        alias_leave_family(runtime, old.alias);
    memory_free(runtime->allocator, old.alias, sizeof *old.alias);
    if (storage->references == storage->weak_references)
        empty_storage(runtime, storage);
    else if (UNLIKELY(storage->references == storage->in_families))
        storage_forget_history(runtime, storage);
}

Tensor *tensor_as_row(Runtime *runtime, Tensor *x, Dtype dtype) {
    size_t mark = temporaries_mark(runtime);
    Tensor *row = RESHAPE(x, &((Shape){1, {-1}}));
    return give(runtime, mark, row && row->dtype != dtype ? KEEP(tensor_bitcast(runtime, row, dtype)) : row);
}

Tensor *tensor_region_as(Runtime *runtime, Tensor *x, Dtype dtype, const Layout *layout) {
    size_t mark = temporaries_mark(runtime);
    if (x && x->dtype != dtype)
        x = KEEP(tensor_as_row(runtime, x, dtype));
    return give(runtime, mark, KEEP(tensor_region(runtime, x, layout)));
}

static Tensor *make_view(Runtime *runtime, const Alias *alias) {
    size_t mark = temporaries_mark(runtime);
    Tensor *all = alias->storage->slot.value;
    bool has_part = alias->family && alias->family->part;
    if (alias->family && !has_part)
        all = KEEP(tensor_with_mark(runtime, tensor_retain(all), alias->family->mark));
    if (!all || alias->whole)
        return give(runtime, mark, all);
    bool resumes = (all->node || has_part) && resume_history(runtime);
    Tensor *view = KEEP(has_part ? view_through_part(runtime, alias)
                                 : tensor_region_as(runtime, all, alias->dtype, &alias->layout));
    if (resumes)
        history_set_recording(runtime, false);
    return give(runtime, mark, view);
}

Tensor *alias_value(Runtime *runtime, Alias *alias) {
    if (!alias_catch_up(runtime, alias))
        return NULL;
    if (alias->whole && LIKELY(!alias->family))
        return alias->storage->slot.value;
    if (UNLIKELY(alias->storage->slot.was_restored))
        storage_drop_views(runtime, alias->storage);
    if (!alias->view) {
        Tensor *view = make_view(runtime, alias);
        if (view)
            alias_cache_view(alias, view);
    }
    return alias->view;
}

Dtype variable_dtype(const Variable *variable) {
    return variable->alias ? variable->alias->dtype : variable->value->dtype;
}

const Shape *variable_shape(const Variable *variable) {
    return variable->alias ? &variable->alias->layout.shape : &variable->value->shape;
}

void variable_layout(const Variable *variable, Layout *layout) {
    if (variable->alias) {
        *layout = variable->alias->layout;
    } else {
        layout->shape = variable->value->shape;
        layout_make_dense(layout);
    }
}

bool variables_share_storage(const Variable *a, const Variable *b) {
    return a == b || (a->alias && b->alias && a->alias->storage == b->alias->storage);
}

bool variable_view(Runtime *runtime, Variable *source, const View *view, Variable *result) {
    if (!variable_share(runtime, source))
        return false;
    Alias *from = source->alias;
    if (!view)
        return alias_create(runtime, from, &from->layout, from->whole, result);

    Tensor *all = alias_value(runtime, from);
    bool is_unrecorded = all && UNLIKELY(all->node) && !history_is_recording(runtime);
    Tensor *value = tensor_view(runtime, all, view);
    if (!value)
        return false;
    Layout layout;
    layout.shape = value->shape;
    if (!view_apply(view, &from->layout, &layout)) {
        result->value = value;
        return true;
    }
    if (!alias_create(runtime, from, &layout, false, result) ||
        (is_unrecorded && !alias_found_family(runtime, result->alias, (Mark){0}))) {
        variable_clear(runtime, result);
        tensor_release(runtime, value);
        return false;
    }
    alias_cache_view(result->alias, value);
    return true;
}
