/* The gradient rules of the matrix primitives. */
#pragma once

#include "ops/call/descriptor.h"

#define X(name, spelling, ...) bool spelling##_gradient(Runtime *runtime, JointBackward *backward);
MATRIX_PRIMITIVES(X)
#undef X
