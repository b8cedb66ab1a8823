/* For `--detect-nan`. While `runtime->nan_watch` is set, it looks at each call, and a backward pass fails at the first
 * entry whose gradient makes a NaN. Each result is read at once, so nothing is fused. */
#pragma once

#include "ops/tensor/state.h"

/* Sets `*found` if the tensor, which may be NULL, holds a NaN. The watch must be off meanwhile. */
MUST_CHECK bool tensor_find_nan(Runtime *runtime, Tensor *tensor, bool *found);
