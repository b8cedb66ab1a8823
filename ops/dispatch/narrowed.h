/* Mixed precision narrows each weight at every step, which reads it once more than need be. So on a GPU a weight that
 * was narrowed has its next value narrowed as the optimizer makes it, in the same kernel. The copy stays with that
 * Data, and the next step's cast is given it. */
#pragma once

#include "ops/call/descriptor.h"

/* For a cast on a GPU. The data that holds its result already, borrowed, or NULL. */
Data *narrowed_find(const Call *call);

/* Comes before `value` replaces `old` in a variable. */
bool narrowed_pass_on(Runtime *runtime, const Tensor *old, Tensor *value);
