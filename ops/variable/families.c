/* Aliases that share their elements, but not their history: `w` and `w.detach()`, or a leaf and its source.
 *
 * The storage's value carries the history of its first variable, and of that one's views. Any other family keeps a mark
 * of its own, and sees the value with that. For a write, the value borrows the mark of the family that writes. A write
 * that the history does not record, such as an optimizer's, changes the elements and leaves every mark as it was.
 *
 * A mark stands for all of the value, unless the family has a part. After `p = Parameter(flat[2:6])`, p is that region
 * of the value, marked. `p[1:]` is then a view of p, and not of the value, so that its gradient reaches the leaf. */
#include "ops/variable/storage.h"

#include "ops/primitives/overwrite.h"
#include "ops/primitives/shorthand.h"

#include <string.h>

static Family *family_of(const Variable *variable) {
    return variable->alias ? variable->alias->family : NULL;
}

void alias_join_family(Alias *alias, Family *family) {
    alias->family = family;
    alias->is_leaf = alias->was_leaf = false;
    if (family) {
        family->references++;
        alias->storage->in_families++;
    }
}

void alias_leave_family(Runtime *runtime, Alias *alias) {
    Family *family = alias->family;
    if (alias->is_leaf)
        leaf_set_owner(family->mark.node, NULL);
    alias->storage->in_families--;
    if (--family->references > 0)
        return;
    mark_release(runtime, family->mark);
    mark_release(runtime, family->frozen);
    if (family->part)
        memory_free(runtime->allocator, family->part, sizeof *family->part);
    memory_free(runtime->allocator, family, sizeof *family);
}

/* If there is no memory for it, the value stays as it is. */
static bool set_mark(Runtime *runtime, Tensor **held, Mark mark) {
    Tensor *marked = tensor_with_mark(runtime, tensor_retain(*held), mark);
    if (!marked)
        return false;
    tensor_release(runtime, *held);
    *held = marked;
    return true;
}

void storage_forget_history(Runtime *runtime, Storage *storage) {
    if (!storage->slot.value->node)
        return;
    set_mark(runtime, &storage->slot.value, (Mark){0});
    if (storage->original.alias) {
        alias_drop_view(runtime, storage->original.alias);
        alias_found_family(runtime, storage->original.alias, (Mark){0});
        storage = storage->original.alias->storage;
        if (storage->references == storage->in_families)
            storage_forget_history(runtime, storage);
    }
}

bool alias_found_family(Runtime *runtime, Alias *alias, Mark mark) {
    Family *family = memory_allocate(runtime->allocator, sizeof *family);
    if (!family)
        return error_out_of_memory(&runtime->error);
    *family = (Family){.mark = mark_retain(mark)};
    if (alias->family)
        alias_leave_family(runtime, alias);
    alias_join_family(alias, family);
    return true;
}

bool variable_is_leaf(const Variable *variable) {
    return variable->alias && variable->alias->is_leaf;
}

Mark variable_frozen_leaf(const Variable *variable) {
    return variable->alias && variable->alias->was_leaf ? family_of(variable)->frozen : (Mark){0};
}

/* ---- Parts ---- */

static bool is_same_layout(const Layout *a, const Layout *b) {
    return a->offset == b->offset && shape_equal(&a->shape, &b->shape) &&
           memcmp(a->strides, b->strides, (size_t)a->shape.rank * sizeof *a->strides) == 0;
}

/* These give temporaries. */
static Tensor *unmarked_value(Runtime *runtime, const Alias *alias) {
    return KEEP(tensor_with_mark(runtime, tensor_retain(alias->storage->slot.value), (Mark){0}));
}

static Tensor *marked_part(Runtime *runtime, const Family *family, Tensor *all) {
    const Part *part = family->part;
    return KEEP(tensor_with_mark(runtime, tensor_region_as(runtime, all, part->dtype, &part->layout), family->mark));
}

/* All the elements, in the part's dtype, with a history that leads to its mark. */
static Tensor *around_part(Runtime *runtime, const Family *family, Tensor *all) {
    const Part *part = family->part;
    if (layout_may_overlap(&part->layout))
        return REFUSE(RUNTIME, "this view of a leaf whose elements overlap can have no gradient: clone() the leaf");
    if (all && all->dtype != part->dtype)
        all = KEEP(tensor_as_row(runtime, all, part->dtype));
    return KEEP(tensor_overwrite(runtime, all, &part->layout, marked_part(runtime, family, all), COMBINE_SET, false));
}

Tensor *view_through_part(Runtime *runtime, const Alias *alias) {
    size_t mark = temporaries_mark(runtime);
    const Family *family = alias->family;
    const Layout *part = &family->part->layout;
    Tensor *all = unmarked_value(runtime, alias);
    bool has_its_dtype = alias->dtype == family->part->dtype;
    if (has_its_dtype && is_same_layout(&alias->layout, part))
        return give(runtime, mark, marked_part(runtime, family, all));
    Layout within = alias->layout;
    within.offset -= part->offset;
    if (has_its_dtype && layout_is_dense(part) && layout_fits(&within, shape_count(&part->shape)))
        return give(runtime, mark, KEEP(tensor_region(runtime, marked_part(runtime, family, all), &within)));
    all = around_part(runtime, family, all);
    return give(runtime, mark, KEEP(tensor_region_as(runtime, all, alias->dtype, &alias->layout)));
}

/* Makes the family's mark stand for all of the storage, as a recorded write needs. */
static bool widen_mark(Runtime *runtime, const Alias *alias) {
    size_t mark = temporaries_mark(runtime);
    Family *family = alias->family;
    const Tensor *model = alias->storage->slot.value;
    Tensor *all = around_part(runtime, family, unmarked_value(runtime, alias));
    all = all ? RESHAPE(KEEP(tensor_as_row(runtime, all, model->dtype)), &model->shape) : NULL;
    if (all) {
        Mark old = family->mark;
        family->mark = mark_retain(tensor_mark(all));
        mark_release(runtime, old);
        memory_free(runtime->allocator, family->part, sizeof *family->part);
        family->part = NULL;
    }
    temporaries_release(runtime, mark);
    return all != NULL;
}

/* ---- Adoption ---- */

/* As `randn(6).view(2, 3)` is. A leaf that takes such a storage for itself is quicker to update. */
static bool is_only_reshaped(const Alias *alias) {
    return alias && !alias->whole && layout_is_dense(&alias->layout) &&
           shape_count(&alias->layout.shape) == tensor_count(alias->storage->slot.value);
}

/* For an alias of a part, which has just founded a family. It keeps `value`, since the storage's may not lie in order,
 * and would then be copied for each part. */
static bool claim_part(Runtime *runtime, Alias *alias, Tensor *value) {
    Family *family = alias->family;
    if (family->mark.node) {
        if (!(family->part = memory_allocate(runtime->allocator, sizeof *family->part)))
            return error_out_of_memory(&runtime->error);
        *family->part = (Part){alias->dtype, alias->layout};
    }
    Tensor *view = tensor_with_mark(runtime, tensor_retain(value), family->mark);
    if (view)
        alias_cache_view(alias, view);
    return view != NULL;
}

bool variable_adopt(Runtime *runtime, Variable *variable, Variable *source, Mark mark, bool is_leaf) {
    Variable fresh = {0};
    if (mark.node && !runtime->journaling && is_only_reshaped(source->alias) && !variable_stand_alone(runtime, source))
        return false;
    Tensor *value = variable_value(runtime, source);
    bool made = value && variable_view(runtime, source, NULL, &fresh) &&
                alias_found_family(runtime, fresh.alias, mark) &&
                (fresh.alias->whole || claim_part(runtime, fresh.alias, value));
    if (made && variable == source && variable_is_leaf(variable) && !is_leaf) {
        fresh.alias->family->frozen = mark_retain(family_of(variable)->mark);
        fresh.alias->was_leaf = true;
    }
    variable_clear(runtime, made ? variable : &fresh);
    if (!made)
        return false;
    *variable = fresh;
    fresh.alias->is_leaf = fresh.alias->family->is_of_leaf = is_leaf;
    if (is_leaf)
        leaf_set_owner(mark.node, variable);
    return true;
}

/* ---- Writes ---- */

bool loan_begin(Runtime *runtime, Variable *variable, Loan *loan) {
    Family *family = family_of(variable);
    bool records = history_is_recording(runtime);
    if (records && !family)
        return true;
    if (records && family->is_of_leaf)
        return error_set(
            &runtime->error, ERROR_RUNTIME,
            "a leaf Variable that requires grad, or a view of one, is being used in an in-place operation");
    if (records && family->part && !widen_mark(runtime, variable->alias))
        return false;
    *loan = (Loan){true, records, mark_retain(tensor_mark(variable_storage_value(variable)))};
    return !records || set_mark(runtime, open_for_writing(runtime, variable), family->mark);
}

bool loan_end(Runtime *runtime, Variable *variable, const Loan *loan) {
    Tensor **held = open_for_writing(runtime, variable);
    if (loan->is_recorded && !tensor_is_transformed(runtime, *held)) {
        Mark old = family_of(variable)->mark;
        family_of(variable)->mark = mark_retain(tensor_mark(*held));
        mark_release(runtime, old);
    }
    bool done = set_mark(runtime, held, loan->own);
    mark_release(runtime, loan->own);
    return done;
}
