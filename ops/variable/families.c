/* Aliases that share their elements, but not their history: `w` and `w.detach()`, or a leaf and its source.
 *
 * The storage's value carries the history of its first variable, and of that one's views. Any other family keeps a mark
 * of its own, and sees the value with that. For a write, the value borrows the mark of the family that writes. A write
 * that the history does not record, such as an optimizer's, changes the elements and leaves every mark as it was. */
#include "ops/variable/storage.h"

#include "ops/operations.h"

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
    if (storage->slot.value->node)
        set_mark(runtime, &storage->slot.value, (Mark){0});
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

bool variable_adopt(Runtime *runtime, Variable *variable, Variable *source, Mark mark, bool is_leaf) {
    Variable fresh = {0};
    Tensor *value = variable_value(runtime, source);
    if (!value)
        return false;
    /* A mark stands for all of a storage, so a part that is to have one gets a storage to itself. */
    bool is_part = source->alias && !source->alias->whole;
    bool made =
        (mark.node && is_part) || variable_access(source) != ACCESS_WRITABLE
            ? (fresh.value = tensor_trim(runtime, tensor_detach(runtime, value))) && variable_share(runtime, &fresh)
            : variable_view(runtime, source, NULL, &fresh);
    made = made && alias_found_family(runtime, fresh.alias, mark);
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
