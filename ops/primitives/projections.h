/* A loop that multiplies each step of a sequence by one weight, `xs[t] @ w`, need not wait for any state to do so.
 *
 * So when a recorded matmul differs from an earlier one only in that its left side lies further on in the same data,
 * the next several at that spacing are recorded as one matmul, and each call that follows is given its slice. This
 * happens beneath the tape, which sees only the matmuls that the script made: those that it never asks for can harm
 * nothing. */
#pragma once

#include "ops/call/descriptor.h"

/* Stands in for `execute`, for a matmul whose operands have been laid out. */
Tensor *execute_projection(Runtime *runtime, const Call *call);

/* Must come before the recording is run or freed. */
void projections_forget(Runtime *runtime);
