/* Writing to a variable: its storage gets a new value, in the old one's memory if nothing else can see that. */
#include "ops/variable/storage.h"

#include "ops/dispatch/narrowed.h"
#include "ops/primitives/overwrite.h"
#include "ops/primitives/shorthand.h"
#include "ops/tensor/data.h"

/* Up to this size, or this ratio, a part may keep the whole alive. A third of a packed q, k and v is not copied. */
enum { TRIMMED_BYTES = 4096, MOST_BYTES_KEPT_PER_BYTE = 4 };

/* Below this many elements, or this ratio to the updates, a scatter copies its view: that costs less than the places.
 */
enum { COPIED_ELEMENTS = 4096, MOST_COPIED_PER_UPDATE = 8 };

static const Shape ROW = {1, {-1}};

static bool reinterprets(const Variable *variable) {
    const Alias *alias = variable->alias;
    return alias && alias->dtype != alias->storage->slot.value->dtype;
}

static bool is_pinned(const Variable *variable) {
    return variable->alias && variable->alias->storage->slot.pinned;
}

static void save_value(Runtime *runtime, Variable *variable) {
    if (variable->alias)
        journal_save(runtime, &variable->alias->storage->slot);
}

static bool check_writable(Runtime *runtime, const Variable *variable) {
    Access access = variable_access(variable);
    if (LIKELY(access == ACCESS_WRITABLE))
        return true;
    if (access == ACCESS_STAND_IN)
        return error_set(&runtime->error, ERROR_RUNTIME,
                         "this view is a copy, since its source's strides or bytes allow no such view, so a write to "
                         "it would be lost: write to the source, or to a clone()");
    return error_set(&runtime->error, ERROR_VALUE, "assignment destination is read-only");
}

/* Gives the journal the value that a write is about to replace, whose memory that write then cannot reuse. */
static bool begin_write(Runtime *runtime, Variable *variable, Loan *loan) {
    bool needs_slot = runtime->journaling && !variable->alias && variable->value->data->state == DATA_READY;
    if (!check_writable(runtime, variable) || (needs_slot && !variable_share(runtime, variable)))
        return false;
    save_value(runtime, variable);
    return LIKELY(!runtime->history.state) || loan_begin(runtime, variable, loan);
}

static bool end_write(Runtime *runtime, Variable *variable, const Loan *loan, bool succeeded) {
    return (LIKELY(!loan->is_open) || loan_end(runtime, variable, loan)) && succeeded;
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

/* `tensor`, which no level follows, takes the place of `model` in each. */
static void take_levels(Tensor *tensor, const Tensor *model, Tensor *beneath) {
    tensor->level = model->level;
    tensor->index = model->index;
    tensor->node = mark_retain((Mark){.node = model->node}).node;
    tensor->beneath = tensor_retain(beneath);
}

/* The same value, which every level follows as before. It consumes `owned`, which may be NULL. */
static Tensor *with_tag(Runtime *runtime, Tensor *owned, bool is_tagged) {
    if (!owned || LIKELY(owned->is_tagged == is_tagged))
        return owned;
    Tensor *beneath = with_tag(runtime, tensor_retain(owned->beneath), is_tagged);
    Tensor *twin = beneath || !owned->beneath ? tensor_duplicate(runtime, owned) : NULL;
    if (twin) {
        twin->is_tagged = is_tagged;
        twin->batched = owned->batched;
        take_levels(twin, owned, beneath);
    }
    tensor_release(runtime, beneath);
    tensor_release(runtime, owned);
    return twin;
}

bool variable_set_tag(Runtime *runtime, Variable *variable, bool is_tagged) {
    if (variable_storage_value(variable)->is_tagged == is_tagged)
        return true;
    Tensor **held = open_for_writing(runtime, variable);
    return replace(runtime, held, with_tag(runtime, tensor_retain(*held), is_tagged));
}

/* Makes the owned `value` the storage's. Pinned memory cannot be swapped, so the elements are copied into it. */
static bool finish_write(Runtime *runtime, Variable *variable, Tensor *value) {
    const Tensor *old = variable->alias ? variable->alias->storage->slot.value : variable->value;
    value = with_tag(runtime, value, old->is_tagged);
    if (UNLIKELY(runtime->device != runtime->cpu) && value && !narrowed_pass_on(runtime, old, value)) {
        tensor_release(runtime, value);
        value = NULL;
    }
    bool done = value && (!is_pinned(variable) || tensor_read(runtime, value));
    save_value(runtime, variable); /* A flush may have committed the journal since the write began. */
    Tensor **held = open_for_writing(runtime, variable);
    if (!is_pinned(variable))
        return replace(runtime, held, value);
    done = done && replace(runtime, held, evict_readers(runtime, *held));
    runtime->is_writing = true;
    done = done && tensor_read_into(runtime, value, (*held)->data->host);
    runtime->is_writing = false;
    if (done)
        take_levels(*held, value, value->beneath);
    tensor_release(runtime, value);
    return done;
}

/* A write drops the view that the original holds, and so shows that the copy is out of date. */
bool alias_copy_original(Runtime *runtime, Alias *alias) {
    Alias *original = alias->storage->original.alias;
    if (!alias_catch_up(runtime, original))
        return false;
    if (original->view && !original->storage->slot.was_restored && !alias->storage->slot.was_restored)
        return true;
    size_t mark = temporaries_mark(runtime);
    const Tensor *old = alias->storage->slot.value;
    Tensor *copy = alias_value(runtime, original);
    bool resumes = copy && copy->node && resume_history(runtime);
    copy = give(runtime, mark, RESHAPE(KEEP(tensor_as_row(runtime, copy, old->dtype)), &old->shape));
    if (resumes)
        history_set_recording(runtime, false);
    if (finish_write(runtime, &(Variable){.alias = alias}, copy))
        return true;
    alias_drop_view(runtime, original);
    return false;
}

Tensor *tensor_trim(Runtime *runtime, Tensor *owned) {
    if (LIKELY(!owned || owned->data->size <= TRIMMED_BYTES))
        return owned;
    for (const Tensor *seen = owned; seen; seen = seen->beneath)
        if (seen->batched)
            return owned;
    size_t own_bytes = (size_t)(tensor_count(owned) * dtype_size(owned->dtype));
    if (own_bytes >= owned->data->size / MOST_BYTES_KEPT_PER_BYTE)
        return owned;
    Tensor *copy = tensor_unary(runtime, PRIMITIVE_COPY, owned);
    tensor_release(runtime, owned);
    return copy;
}

/* A write that is made to `row`, another view of all of the storage's value `old`, could not reuse its memory. So while
 * it lasts, an `old` that only the storage holds is not counted among the readers. Gives 1 if that is so, or else 0. */
static size_t step_aside(const Tensor *old, const Tensor *row) {
    size_t uncounted = row && row != old && row->data == old->data && old->references == 1;
    old->data->references -= uncounted;
    return uncounted;
}

/* The storage's new value. `region` and `value` are in the variable's own dtype. */
static Tensor *overwritten(Runtime *runtime, Variable *variable, const Layout *region, Tensor *value, Combine combine) {
    Tensor *old = *open_for_writing(runtime, variable);
    bool consumes = !is_pinned(variable);
    if (LIKELY(!reinterprets(variable)))
        return tensor_trim(runtime, tensor_overwrite(runtime, old, region, value, combine, consumes));
    size_t mark = temporaries_mark(runtime);
    Tensor *row = temporary(runtime, tensor_as_row(runtime, old, variable_dtype(variable)));
    size_t uncounted = step_aside(old, row);
    row = KEEP(tensor_overwrite(runtime, row, region, value, combine, consumes && uncounted));
    old->data->references += uncounted;
    return give(runtime, mark, RESHAPE(KEEP(tensor_as_row(runtime, row, old->dtype)), &old->shape));
}

/* Whether a write to part of pinned memory can be made there, and so need not copy all the rest: nothing records it. */
static bool can_write_in_place(const Runtime *runtime, const Variable *variable, const Tensor *value) {
    bool is_recorded = runtime->recording_depth || runtime_is_transforming(runtime) || runtime->journaling ||
                       value->level || variable_storage_value(variable)->node;
    return is_pinned(variable) && !reinterprets(variable) && !is_recorded && runtime->device == runtime->cpu;
}

static bool write_pinned(Runtime *runtime, Variable *variable, const Layout *region, Tensor *value, Combine combine) {
    Tensor **held = open_for_writing(runtime, variable);
    if (!replace(runtime, held, evict_readers(runtime, *held)))
        return false;
    Data *data = (*held)->data;
    data->exposed = false; /* Exposed memory is never reused for a result. */
    Tensor *updated = tensor_overwrite(runtime, *held, region, value, combine, true);
    updated = with_tag(runtime, updated, (*held)->is_tagged);
    data->exposed = true;
    return updated && updated->data == data ? replace(runtime, held, updated)
                                            : finish_write(runtime, variable, updated);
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
    /* The value may be borrowed from a view that is about to be dropped. */
    tensor_retain(value);
    Loan loan = {0};
    bool begun = begin_write(runtime, variable, &loan);
    if (begun && can_write_in_place(runtime, variable, value)) {
        bool done = write_pinned(runtime, variable, view ? &part : &own, value, combine);
        tensor_release(runtime, value);
        return end_write(runtime, variable, &loan, done);
    }
    Tensor *updated = begun ? overwritten(runtime, variable, view ? &part : &own, value, combine) : NULL;
    tensor_release(runtime, value);
    return end_write(runtime, variable, &loan, begun && finish_write(runtime, variable, updated));
}

typedef struct Scatter {
    int axis;
    Tensor *index, *updates;
    Combine combine;
} Scatter;

static bool sees_all_as_it_is(const Variable *variable) {
    const Alias *alias = variable->alias;
    if (!alias || alias->whole)
        return true;
    const Layout *layout = &alias->layout;
    return !reinterprets(variable) && shape_equal(&layout->shape, &alias->storage->slot.value->shape) &&
           layout_is_dense(layout);
}

/* Whether a scatter to a view writes to few of its elements, which then have the shape `places`. */
static bool writes_few(const Variable *variable, const Scatter *scatter, Shape *places) {
    Shape given = scatter->index->shape;
    *places = *variable_shape(variable);
    int64_t view_count = shape_count(places);
    if (reinterprets(variable) || !shape_broadcast(&given, &scatter->updates->shape) || given.rank != places->rank)
        return false;
    places->sizes[scatter->axis] = given.sizes[scatter->axis];
    bool is_small_share =
        given.sizes[scatter->axis] * MOST_COPIED_PER_UPDATE < variable_shape(variable)->sizes[scatter->axis];
    return view_count > COPIED_ELEMENTS && is_small_share && shape_broadcasts_to(&given, places);
}

/* Where in the storage each update goes. A temporary. */
static Tensor *storage_places(Runtime *runtime, const Layout *layout, const Scatter *scatter, const Shape *shape) {
    Tensor *places = KEEP(tensor_scalar(runtime, DTYPE_INT64, scalar_integer(layout->offset)));
    for (int axis = 0; axis < shape->rank; axis++) {
        Shape line = {.rank = shape->rank};
        for (int other = 0; other < shape->rank; other++)
            line.sizes[other] = other == axis ? shape->sizes[axis] : 1;
        Tensor *steps = axis == scatter->axis ? scatter->index : KEEP(tensor_iota(runtime, &line));
        Scalar stride = scalar_integer(layout->strides[axis]);
        places = ADD(places, KEEP(tensor_binary_number(runtime, PRIMITIVE_MULTIPLY, steps, stride, false)));
    }
    return RESHAPE(BROADCAST(places, shape), &ROW);
}

/* The storage's new value, by a scatter to all its elements as one row. */
static Tensor *scattered_by_places(Runtime *runtime, Variable *variable, const Scatter *scatter, const Shape *shape) {
    size_t mark = temporaries_mark(runtime);
    Tensor *places = storage_places(runtime, &variable->alias->layout, scatter, shape);
    Tensor *updates = RESHAPE(BROADCAST(scatter->updates, shape), &ROW);
    Tensor *old = *open_for_writing(runtime, variable);
    Tensor *row = old->shape.rank == 1 ? old : KEEP(tensor_as_row(runtime, old, old->dtype));
    size_t uncounted = step_aside(old, row);
    bool consumes = !is_pinned(variable) && (uncounted || row == old);
    row = KEEP(tensor_overwrite_at(runtime, row, 0, places, updates, scatter->combine, consumes));
    old->data->references += uncounted;
    return give(runtime, mark, RESHAPE(row, &old->shape));
}

static bool scatter_checked(Runtime *runtime, Variable *variable, const Scatter *scatter) {
    Shape places;
    if (sees_all_as_it_is(variable)) {
        Tensor *old = *open_for_writing(runtime, variable);
        return finish_write(runtime, variable,
                            tensor_overwrite_at(runtime, old, scatter->axis, scatter->index, scatter->updates,
                                                scatter->combine, !is_pinned(variable)));
    }
    if (writes_few(variable, scatter, &places))
        return finish_write(runtime, variable, scattered_by_places(runtime, variable, scatter, &places));
    Tensor *old = variable_value(runtime, variable);
    Tensor *view = tensor_scatter(runtime, old, scatter->axis, scatter->index, scatter->updates, scatter->combine);
    Tensor *updated = view ? overwritten(runtime, variable, &variable->alias->layout, view, COMBINE_SET) : NULL;
    tensor_release(runtime, view);
    return finish_write(runtime, variable, updated);
}

bool variable_scatter(Runtime *runtime, Variable *variable, int64_t axis, Tensor *index, Tensor *updates,
                      Combine combine) {
    if (!updates)
        return false;
    const Shape *shape = variable_shape(variable);
    Scatter scatter = {.updates = updates, .combine = combine};
    if (!axis_resolve(axis, shape->rank, "scatter", &scatter.axis, &runtime->error))
        return false;
    tensor_retain(updates);
    /* Checked first, so that a bad index leaves the variable as it was. */
    scatter.index = tensor_check_index(runtime, index, shape->sizes[scatter.axis], scatter.axis);
    Loan loan = {0};
    bool done = scatter.index && begin_write(runtime, variable, &loan) && scatter_checked(runtime, variable, &scatter);
    done = end_write(runtime, variable, &loan, done);
    tensor_release(runtime, updates);
    tensor_release(runtime, scatter.index);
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
    Tensor *copy = tensor_inherit_tag(tensor_promise(runtime, tensor->dtype, &tensor->shape), tensor);
    if (copy && data_adopt(runtime, copy->data, runtime->cpu, pool_take(&runtime->host_pool, copy->data->size)) &&
        tensor_read_into(runtime, tensor, copy->data->host))
        return copy;
    tensor_release(runtime, copy);
    return NULL;
}

static bool can_be_written(const Tensor *tensor, bool pinned) {
    const Data *data = tensor->data;
    return tensor_is_exclusive(tensor) && tensor_is_whole(tensor) && !tensor->level && !data->read_only &&
           (pinned ? data->host != data->small : !data->exposed);
}

void *variable_elements(Runtime *runtime, Variable *variable, bool pinned, Layout *layout) {
    if (pinned && !variable_share(runtime, variable))
        return NULL;
    if (variable->alias && !alias_catch_up(runtime, variable->alias))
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
    return (char *)data->host + layout->offset * dtype_size(variable_dtype(variable));
}
