/* The gradient rules of the elementwise primitives, for their descriptors. */
#pragma once

#include "ops/call/descriptor.h"

Needs elementwise_needs(const Call *call, int input);
Tensor *elementwise_gradient(Runtime *runtime, Backward *backward);
