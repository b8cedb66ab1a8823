/* What the attention primitive shares with its composite form, and with the rewrite that finds it in a script. */
#pragma once

#include "ops/call/descriptor.h"

enum { ATTENTION_INPUTS = ATTENTION_MASK + 1 };

/* Whether the kernel serves such attention here and now. If not, it is composed of other primitives. */
bool attention_can_fuse(const Runtime *runtime, const Attention *attention);

/* The composite. Inputs are the primitive's, and results are temporaries in float32 at least. */
Tensor *attention_compose_weights(Runtime *runtime, Tensor *const inputs[], const Attention *attention);
bool attention_compose_gradient(Runtime *runtime, JointBackward *backward);
