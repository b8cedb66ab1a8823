#include "ops/variable/variable.h"

#include "ops/graph/journal.h"
#include "ops/primitives/overwrite.h"
#include "ops/tensor/data.h"

/* What aliases share. */
typedef struct Storage {
    size_t references;
    Slot slot;
    struct Alias *cached; /* The aliases that hold a view of the value, which a write must drop. */
} Storage;

typedef struct Alias {
    Storage *storage;
    Tensor *view;
    struct Alias *next, **link;
    bool whole;    /* It sees the storage's value just as that is. */
    Layout layout; /* Over the storage's value in row-major order, however that lies in memory. */
} Alias;

static void cache_view(Alias *alias, Tensor *view) {
    alias->view = view;
    alias->link = &alias->storage->cached;
    if ((alias->next = *alias->link))
        alias->next->link = &alias->next;
    *alias->link = alias;
}

static void drop_view(Runtime *runtime, Alias *alias) {
    if (!alias->view)
        return;
    if ((*alias->link = alias->next))
        alias->next->link = alias->link;
    tensor_release(runtime, alias->view);
    alias->view = NULL;
}

static void drop_views(Runtime *runtime, Storage *storage) {
    storage->slot.was_restored = false;
    while (storage->cached)
        drop_view(runtime, storage->cached);
}

static Alias *alias_new(Runtime *runtime, Storage *storage, const Layout *layout, bool whole) {
    Alias *alias = memory_allocate(runtime->allocator, sizeof *alias);
    if (!alias) {
        error_out_of_memory(&runtime->error);
        return NULL;
    }
    alias->storage = storage;
    alias->view = NULL;
    alias->whole = whole;
    alias->layout = *layout;
    storage->references++;
    return alias;
}

/* Moves a variable's value into a storage, if it is not in one. */
static bool share(Runtime *runtime, Variable *variable) {
    if (variable->alias)
        return true;
    Storage *storage = memory_allocate(runtime->allocator, sizeof *storage);
    if (!storage)
        return error_out_of_memory(&runtime->error);
    *storage = (Storage){.slot.value = variable->value};
    Layout layout;
    variable_layout(variable, &layout);
    if (!(variable->alias = alias_new(runtime, storage, &layout, true))) {
        memory_free(runtime->allocator, storage, sizeof *storage);
        return false;
    }
    variable->value = NULL;
    return true;
}

void variable_clear(Runtime *runtime, Variable *variable) {
    Variable old = *variable;
    *variable = (Variable){0};
    tensor_release(runtime, old.value);
    if (!old.alias)
        return;
    Storage *storage = old.alias->storage;
    drop_view(runtime, old.alias);
    memory_free(runtime->allocator, old.alias, sizeof *old.alias);
    if (--storage->references == 0) {
        journal_forget(runtime, &storage->slot);
        tensor_release(runtime, storage->slot.value);
        memory_free(runtime->allocator, storage, sizeof *storage);
    }
}

Tensor *alias_value(Runtime *runtime, Alias *alias) {
    if (alias->whole)
        return alias->storage->slot.value;
    if (UNLIKELY(alias->storage->slot.was_restored))
        drop_views(runtime, alias->storage);
    if (!alias->view) {
        Tensor *view = tensor_region(runtime, alias->storage->slot.value, &alias->layout);
        if (view)
            cache_view(alias, view);
    }
    return alias->view;
}

Dtype variable_dtype(const Variable *variable) {
    return (variable->alias ? variable->alias->storage->slot.value : variable->value)->dtype;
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
    if (!share(runtime, source))
        return false;
    Alias *from = source->alias;
    if (!view)
        return (result->alias = alias_new(runtime, from->storage, &from->layout, from->whole)) != NULL;

    Tensor *value = tensor_view(runtime, alias_value(runtime, from), view);
    if (!value)
        return false;
    Layout layout;
    layout.shape = value->shape;
    if (!view_apply(view, &from->layout, &layout)) {
        result->value = value;
        return true;
    }
    if (!(result->alias = alias_new(runtime, from->storage, &layout, false))) {
        tensor_release(runtime, value);
        return false;
    }
    cache_view(result->alias, value);
    return true;
}

static bool is_pinned(const Variable *variable) {
    return variable->alias && variable->alias->storage->slot.pinned;
}

/* Where the variable's whole storage is held, with no view of it left to keep the old value alive. */
static Tensor **open_for_writing(Runtime *runtime, Variable *variable) {
    if (!variable->alias)
        return &variable->value;
    drop_views(runtime, variable->alias->storage);
    return &variable->alias->storage->slot.value;
}

static void save_value(Runtime *runtime, Variable *variable) {
    if (variable->alias)
        journal_save(runtime, &variable->alias->storage->slot);
}

/* Gives the journal the value that a write is about to replace, whose memory that write then cannot reuse. */
static bool begin_write(Runtime *runtime, Variable *variable) {
    bool needs_slot = runtime->journaling && !variable->alias && variable->value->data->state == DATA_READY;
    if (needs_slot && !share(runtime, variable))
        return false;
    save_value(runtime, variable);
    return true;
}

void variable_mark_parameter(Variable *variable) {
    if (variable->alias)
        variable->alias->storage->slot.is_parameter = true;
}

/* Takes over `value`, which may be NULL for failure. */
static bool replace(Runtime *runtime, Tensor **held, Tensor *value) {
    if (!value)
        return false;
    tensor_release(runtime, *held);
    *held = value;
    return true;
}

void variable_reset(Runtime *runtime, Variable *variable, Tensor *owned) {
    variable_clear(runtime, variable);
    replace(runtime, &variable->value, owned);
}

/* A tensor at the same exposed address that nothing else sees. Those who read the old one get a copy. */
static Tensor *evict_readers(Runtime *runtime, Tensor *pinned) {
    bool exclusive = tensor_is_exclusive(pinned);
    Tensor *tensor = tensor_duplicate(runtime, pinned);
    if (!tensor || exclusive)
        return tensor;
    Data *data = data_take_memory(runtime, pinned->data);
    if (!data) {
        tensor_release(runtime, tensor);
        return NULL;
    }
    data_release(runtime, tensor->data);
    tensor->data = data;
    return tensor;
}

/* Makes the owned `value` the storage's. Pinned memory cannot be swapped, so the elements are copied into it. */
static bool finish_write(Runtime *runtime, Variable *variable, Tensor *value) {
    bool done = value && (!is_pinned(variable) || tensor_read(runtime, value));
    save_value(runtime, variable); /* A flush may have committed the journal since the write began. */
    Tensor **held = open_for_writing(runtime, variable);
    if (!is_pinned(variable))
        return replace(runtime, held, value);
    done = done && replace(runtime, held, evict_readers(runtime, *held));
    runtime->is_writing = true;
    done = done && tensor_read_into(runtime, value, (*held)->data->host);
    runtime->is_writing = false;
    if (done) {
        (*held)->level = value->level;
        (*held)->index = value->index;
        (*held)->beneath = tensor_retain(value->beneath);
    }
    tensor_release(runtime, value);
    return done;
}

bool variable_write(Runtime *runtime, Variable *variable, const View *view, Tensor *value, Combine combine) {
    if (!value)
        return false;
    Layout own, part;
    variable_layout(variable, &own);
    if (view && !view_check(view, &own.shape, &part.shape, &runtime->error))
        return false;
    if (view && !view_apply(view, &own, &part)) {
        Tensor *updated = tensor_update(runtime, variable_value(runtime, variable), view, value, combine);
        bool done = variable_write(runtime, variable, NULL, updated, COMBINE_SET);
        tensor_release(runtime, updated);
        return done;
    }
    if (!begin_write(runtime, variable))
        return false;
    /* The value may be borrowed from a view that is about to be dropped. */
    tensor_retain(value);
    Tensor *old = *open_for_writing(runtime, variable);
    Tensor *updated = tensor_overwrite(runtime, old, view ? &part : &own, value, combine, !is_pinned(variable));
    tensor_release(runtime, value);
    return finish_write(runtime, variable, updated);
}

bool variable_scatter(Runtime *runtime, Variable *variable, int64_t axis, Tensor *index, Tensor *updates,
                      Combine combine) {
    if (!updates || !begin_write(runtime, variable))
        return false;
    const Shape *shape = variable_shape(variable);
    int along;
    if (!axis_resolve(axis, shape->rank, "scatter", &along, &runtime->error))
        return false;
    /* Checked first, so that a bad index leaves the variable as it was. */
    Tensor *checked = tensor_check_index(runtime, index, shape->sizes[along], along), *result;
    bool done;
    tensor_retain(updates);
    if (variable->alias && !variable->alias->whole) {
        result = tensor_scatter(runtime, variable_value(runtime, variable), along, checked, updates, combine);
        done = variable_write(runtime, variable, NULL, result, COMBINE_SET);
        tensor_release(runtime, result);
    } else {
        Tensor *old = *open_for_writing(runtime, variable);
        result = tensor_overwrite_at(runtime, old, along, checked, updates, combine, !is_pinned(variable));
        done = finish_write(runtime, variable, result);
    }
    tensor_release(runtime, updates);
    tensor_release(runtime, checked);
    return done;
}

bool variable_substitute(Runtime *runtime, Variable *variable, Tensor *value) {
    if (variable->alias && !variable->alias->whole)
        return variable_write(runtime, variable, NULL, value, COMBINE_SET);
    tensor_retain(value);
    return replace(runtime, open_for_writing(runtime, variable), value);
}

/* A copy on the host that no level follows, in memory that does not move with its Data. */
static Tensor *private_copy(Runtime *runtime, Tensor *tensor) {
    Tensor *copy = tensor_promise(runtime, tensor->dtype, &tensor->shape);
    if (copy && data_adopt(runtime, copy->data, runtime->cpu, pool_take(&runtime->host_pool, copy->data->size)) &&
        tensor_read_into(runtime, tensor, copy->data->host))
        return copy;
    tensor_release(runtime, copy);
    return NULL;
}

static bool can_be_written(const Tensor *tensor, bool pinned) {
    const Data *data = tensor->data;
    return tensor_is_exclusive(tensor) && tensor_is_whole(tensor) && !tensor->level &&
           (pinned ? data->host != data->small : !data->exposed);
}

void *variable_elements(Runtime *runtime, Variable *variable, bool pinned, Layout *layout) {
    if (pinned && !share(runtime, variable))
        return NULL;
    Tensor **held = open_for_writing(runtime, variable);
    if (!tensor_read(runtime, *held))
        return NULL;
    if (is_pinned(variable)) {
        if (!replace(runtime, held, evict_readers(runtime, *held)))
            return NULL;
    } else if (!can_be_written(*held, pinned) && !replace(runtime, held, private_copy(runtime, *held))) {
        return NULL;
    }
    if (variable->alias)
        journal_forget(runtime, &variable->alias->storage->slot);
    Data *data = (*held)->data;
    data_keep_only(runtime, data, runtime->cpu);
    if (pinned)
        variable->alias->storage->slot.pinned = data->exposed = true;
    variable_layout(variable, layout);
    return (char *)data->host + layout->offset * dtype_size((*held)->dtype);
}
