/* What the primitives that compare elements ask of their input. */
#pragma once

#include "ops/tensor/state.h"

/* Refuses complex numbers, and an empty axis among `needing_elements`. `what` names the operation. */
bool check_order(Runtime *runtime, const char *what, const Tensor *x, AxisSet needing_elements);
