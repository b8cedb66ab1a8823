/* A variable is what a script calls a tensor or an ndarray: something that can be written to, and can share its
 * elements with other variables. It holds an immutable Tensor, and a write replaces that, for it and for all its
 * aliases. The memory is reused when nothing else refers to the old value, so a write costs only what it touches. */
#pragma once

#include "ops/device/attributes.h"
#include "ops/layout/view.h"
#include "ops/transform/history.h"

/* Embed it in an object; `(Variable){.value = owned_tensor}` makes one, and it may be moved. */
typedef struct Variable {
    Tensor *value;       /* NULL when there is an alias. Read it with variable_value. */
    struct Alias *alias; /* NULL until the variable first shares its elements. */
} Variable;

/* Lets go of the value and of any aliases. The variable may then be given a new `value`. */
void variable_clear(Runtime *runtime, Variable *variable);
/* Parts it from its aliases, and gives it a value of any shape and dtype. */
void variable_reset(Runtime *runtime, Variable *variable, Tensor *owned);

Tensor *alias_value(Runtime *runtime, struct Alias *alias);

/* The present value, borrowed until the next write to any variable, or NULL on failure. */
static inline Tensor *variable_value(Runtime *runtime, const Variable *variable) {
    return LIKELY(!variable->alias) ? variable->value : alias_value(runtime, variable->alias);
}

/* These two cannot fail. */
Dtype variable_dtype(const Variable *variable);
const Shape *variable_shape(const Variable *variable);

/* Where the elements lie in the storage that aliases share: what `strides` and `is_contiguous` report. */
void variable_layout(const Variable *variable, Layout *layout);
bool variables_share_storage(const Variable *a, const Variable *b);

/* Makes `result`, which must be empty, an alias of `source` seen through `view`, or of all of it if `view` is NULL.
 * A reshape that no strides can express gives a copy, as in NumPy. */
bool variable_view(Runtime *runtime, Variable *source, const View *view, Variable *result);

/* As variable_view, for a view on which writes must not be lost. Where only a copy will do, that is ACCESS_STAND_IN,
 * and is made again when it is read after a write to the source. */
bool variable_view_strictly(Runtime *runtime, Variable *source, const View *view, Variable *result);

/* Whether a variable may be written to. Its later views are locked if it may not: that cannot be undone. */
typedef enum __attribute__((packed)) Access {
    ACCESS_WRITABLE,
    ACCESS_READ_ONLY,
    ACCESS_LOCKED,
    ACCESS_STAND_IN, /* Locked, as it is a copy in place of a view. So are its views. */
} Access;

Access variable_access(const Variable *variable);
bool variable_set_access(Runtime *runtime, Variable *variable, Access access);

/* These three also make the empty `result` an alias of `source`. This one lies anywhere in the storage. */
bool variable_restride(Runtime *runtime, Variable *source, const Layout *layout, Variable *result);
/* It sees the same bytes as `dtype`. Where no alias can, it is such a copy, with the access `of_copy`. */
bool variable_reinterpret(Runtime *runtime, Variable *source, Dtype dtype, Access of_copy, Variable *result);
/* It sees all of the storage, in that one's shape and dtype, with no history. */
bool variable_whole(Runtime *runtime, Variable *source, Variable *result);

bool variable_has_aliases(const Variable *variable);
/* Whether it is a view that broadcasts, so that several of its elements have one place. */
bool variable_repeats_elements(const Variable *variable);

/* A number that only its aliases share. 0 on failure. */
uintptr_t variable_storage_id(Runtime *runtime, Variable *variable);

/* Sets Tensor's `is_tagged`, for the variable and its aliases. A write leaves that as it is. */
bool variable_set_tag(Runtime *runtime, Variable *variable, bool is_tagged);

/* Makes `variable`, which may be empty or `source` itself, an alias of `source` with `mark` as its history. The mark
 * of a leaf gets the variable as its owner, which then may not move. families.c has the rules. */
bool variable_adopt(Runtime *runtime, Variable *variable, Variable *source, Mark mark, bool is_leaf);
bool variable_is_leaf(const Variable *variable);
/* Borrowed: the mark of the leaf that it was before it adopted itself with none, if that was its last change. */
Mark variable_frozen_leaf(const Variable *variable);

/* For a new variable's value, which it consumes: a copy, if that is a small part of memory that it would keep alive. */
Tensor *tensor_trim(Runtime *runtime, Tensor *owned);

/* Where a selection by an index array came from, so that an assignment to it can be passed on. The selection is
 * `source`, reshaped to `folded`, taken at `index` along `axis`. It does not keep the source's elements alive,
 * unless that is itself a selection which nothing else refers to. */
typedef struct Origin {
    Variable source; /* An alias. */
    bool source_is_unnamed, source_reaches_origin;
    Shape folded;
    int axis;
    Tensor *index;
} Origin;

/* Copies `origin`. */
bool variable_set_origin(Runtime *runtime, Variable *selection, const Origin *origin);
/* NULL if the variable has none, or its source is gone. A view has none unless it has inherited it. */
Origin *variable_origin(const Variable *variable);
void variable_inherit_origin(Variable *view, const Variable *source);

/* The value of all that the variable and its aliases share, borrowed. */
Tensor *variable_storage_value(const Variable *variable);

/* Writes `value`, cast and broadcast as needed, to the part that `view` selects, or to all if `view` is NULL.
 * `combine` is COMBINE_SET or COMBINE_ADD. Writes are recorded and differentiated like any operation. */
bool variable_write(Runtime *runtime, Variable *variable, const View *view, Tensor *value, Combine combine);

/* As tensor_scatter, written back. */
bool variable_scatter(Runtime *runtime, Variable *variable, int64_t axis, Tensor *index, Tensor *updates,
                      Combine combine);

/* After a write: says that the variable is part of a model, which an update that fails leaves as it was. */
void variable_mark_parameter(Variable *variable);

/* Holds `value` in place of an equal value, in a way that aliases see: how a gradient call follows a Parameter. */
bool variable_substitute(Runtime *runtime, Variable *variable, Tensor *value);

/* The host address of the first element, for the caller to write to before any other operation; the others lie by
 * `layout->strides`. Earlier readers keep the old value, and no gradient flows through the write.
 * With `pinned`, the address holds for as long as the storage lives, and later writes go there too. */
void *variable_elements(Runtime *runtime, Variable *variable, bool pinned, Layout *layout);
