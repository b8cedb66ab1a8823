/* What lies behind a variable that shares its elements. Only this folder sees it. */
#pragma once

#include "ops/graph/journal.h"
#include "ops/variable/variable.h"

/* What aliases share. */
typedef struct Storage {
    size_t references, weak_references; /* The first counts both. With only weak ones left, the value is freed. */
    size_t in_families;                 /* How many of them have a Family. */
    Slot slot;
    struct Alias *cached; /* The aliases that hold a view of the value, which a write must drop. */
    Origin *origin;       /* NULL unless it holds a selection from another variable. */
    Variable original;    /* Empty, unless the value is a copy that stands for a view of this. */
} Storage;

/* Some of a storage's elements, as an alias sees them. */
typedef struct Part {
    Dtype dtype;
    Layout layout;
} Part;

/* Aliases with a history of their own: see families.c. */
typedef struct Family {
    size_t references;
    Mark mark;
    Mark frozen; /* The leaf that it was until it was frozen, to which results from before then still lead. */
    Part *part;  /* What the mark stands for. NULL for all of the storage's value. */
    bool is_of_leaf;
} Family;

typedef struct Alias {
    Storage *storage;
    Family *family; /* NULL if its history is that of the storage's value. */
    Tensor *view;
    struct Alias *next, **link;
    Dtype dtype; /* If it is not the storage's, the same bytes are seen as this, and the layout counts in it. */
    Access access;
    bool whole;          /* It sees the storage's value just as that is. */
    bool is_leaf;        /* It is the owner of its family's leaf, and not a view of that. */
    bool was_leaf;       /* The same, of the family's frozen leaf. */
    bool weak;           /* It does not keep that value alive. */
    bool reaches_origin; /* See Origin. */
    Layout layout;       /* Over the storage's value in row-major order, however that lies in memory. */
} Alias;

/* Moves a variable's value into a storage, if it is not in one. */
bool variable_share(Runtime *runtime, Variable *variable);

/* Makes the empty `result` another alias of the storage of `from`, with its dtype and access. */
bool alias_create(Runtime *runtime, const Alias *from, const Layout *layout, bool whole, Variable *result);

/* The alias must hold no view yet. It takes over this one. */
void alias_cache_view(Alias *alias, Tensor *view);
void alias_drop_view(Runtime *runtime, Alias *alias);
void storage_drop_views(Runtime *runtime, Storage *storage);

bool alias_copy_original(Runtime *runtime, Alias *alias);

/* If its storage has an original, which has been written to, copies that again. */
static inline bool alias_catch_up(Runtime *runtime, Alias *alias) {
    return LIKELY(!alias->storage->original.alias) || alias_copy_original(runtime, alias);
}

/* What a storage keeps outlives the read that made it, so it has its history even if none is being recorded now.
 * If this gives true, the caller stops the recording again. */
static inline bool resume_history(Runtime *runtime) {
    return runtime->level && !history_is_recording(runtime) && history_set_recording(runtime, true);
}

/* If the variable alone sees its storage, and has no history of its own, gives it one that holds just its value. */
bool variable_stand_alone(Runtime *runtime, Variable *variable);

/* `family` may be NULL for the first, and the alias must have one for the second. */
void alias_join_family(Alias *alias, Family *family);
void alias_leave_family(Runtime *runtime, Alias *alias);
/* Moves the alias, which holds no view, to a new family. */
bool alias_found_family(Runtime *runtime, Alias *alias, Mark mark);
/* The value of an alias whose family has a part. The history must be recording. */
Tensor *view_through_part(Runtime *runtime, const Alias *alias);
/* For when only families are left, so that a detached tensor keeps no history alive. */
void storage_forget_history(Runtime *runtime, Storage *storage);

/* A storage's own mark, put aside during a write. It starts as zeros, and is ended if it `is_open`. */
typedef struct Loan {
    bool is_open, is_recorded;
    Mark own;
} Loan;

bool loan_begin(Runtime *runtime, Variable *variable, Loan *loan);
bool loan_end(Runtime *runtime, Variable *variable, const Loan *loan);

/* Where the variable's whole storage is held, with no view of it left to keep the old value alive. */
static inline Tensor **open_for_writing(Runtime *runtime, Variable *variable) {
    if (!variable->alias)
        return &variable->value;
    storage_drop_views(runtime, variable->alias->storage);
    return &variable->alias->storage->slot.value;
}

/* The same bytes as one row of `dtype`. */
Tensor *tensor_as_row(Runtime *runtime, Tensor *x, Dtype dtype);
/* The elements that lie at `layout` in that row. */
Tensor *tensor_region_as(Runtime *runtime, Tensor *x, Dtype dtype, const Layout *layout);

void origin_free(Runtime *runtime, Origin *origin);
