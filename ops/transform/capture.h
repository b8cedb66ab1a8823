/* The capture level, which export is built on. It sees every call as the script's operations make it: before any
 * rewrite, with views, and with composites whole.
 *
 * A model's inputs are *unknowns*: tensors with a dtype and a shape, and no elements. So is all that is computed from
 * them, and each random draw. A capture therefore costs no arithmetic, whatever the sizes. Like a tensor that vmap
 * batches, an unknown stands for many values, and cannot be read. Calls on other tensors run, and are seen too. */
#pragma once

#include "ops/dispatch/level.h"

typedef struct Capture Capture;
struct Capture {
    Level level;
    /* Is given each call with its results. If it fails, it has set the runtime's error. */
    bool (*note)(Capture *capture, const Call *call, Tensor *const results[]);
};

/* The caller has filled in `note`. Tapes and vmaps may open inside a capture, but none may be open around it. */
bool capture_begin(Runtime *runtime, Capture *capture);
void capture_end(Runtime *runtime, Capture *capture);

/* Each has Data of its own, by which it can be told from all others. */
Tensor *capture_unknown(Runtime *runtime, const Capture *capture, Dtype dtype, const Shape *shape);
