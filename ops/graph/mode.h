/* Turning Graph mode on and off, and running what has been recorded. */
#pragma once

#include "ops/tensor/state.h"

/* Graph mode is on between these two, which nest. Leaving the outermost runs what was recorded, so release all that
 * should be fused away first. */
static inline void runtime_enter_graph(Runtime *runtime) {
    runtime->recording_depth++;
}
bool runtime_leave_graph(Runtime *runtime);

/* Runs what has been recorded. */
bool runtime_flush(Runtime *runtime);

/* Runs it, and waits, only if some of it can fail on its values: for the edges of a `try`. */
bool runtime_flush_fallible(Runtime *runtime);

/* Runs it, and waits for the device. */
bool runtime_synchronize(Runtime *runtime);
