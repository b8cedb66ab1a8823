/* `--detect-nan`: a call fails if it makes a NaN from inputs that have none, and so does its gradient.
 * Each result is read at once, so nothing is fused, and the error is raised where the script is. */
#pragma once

#include "ops/tensor/state.h"

void nan_watch_set(Runtime *runtime, bool is_on);

/* Sets `*found` if the tensor, which may be NULL, holds a NaN. The watch must be off. */
MUST_CHECK bool tensor_find_nan(Runtime *runtime, Tensor *tensor, bool *found);
