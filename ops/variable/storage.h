/* What lies behind a variable that shares its elements. Only this folder sees it. */
#pragma once

#include "ops/graph/journal.h"
#include "ops/variable/variable.h"

/* What aliases share. */
typedef struct Storage {
    size_t references, weak_references; /* The first counts both. With only weak ones left, the value is freed. */
    Slot slot;
    struct Alias *cached; /* The aliases that hold a view of the value, which a write must drop. */
    Origin *origin;       /* NULL unless it holds a selection from another variable. */
} Storage;

typedef struct Alias {
    Storage *storage;
    Tensor *view;
    struct Alias *next, **link;
    Dtype dtype; /* If it is not the storage's, the same bytes are seen as this, and the layout counts in it. */
    Access access;
    bool whole;          /* It sees the storage's value just as that is. */
    bool weak;           /* It does not keep that value alive. */
    bool reaches_origin; /* See Origin. */
    Layout layout;       /* Over the storage's value in row-major order, however that lies in memory. */
} Alias;

/* Moves a variable's value into a storage, if it is not in one. */
bool variable_share(Runtime *runtime, Variable *variable);

/* Makes the empty `result` another alias of the storage of `from`, with its dtype and access. */
bool alias_create(Runtime *runtime, const Alias *from, const Layout *layout, bool whole, Variable *result);

void storage_drop_views(Runtime *runtime, Storage *storage);

/* The same bytes as one row of `dtype`. */
Tensor *tensor_as_row(Runtime *runtime, Tensor *x, Dtype dtype);

void origin_free(Runtime *runtime, Origin *origin);
