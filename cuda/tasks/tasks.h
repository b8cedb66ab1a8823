/* How the GPU does each primitive. ops/device/attributes.h has their contracts. */
#pragma once

#include "cuda/runtime/gpu.h"

bool gpu_elementwise(Gpu *gpu, const Task *task);

#define X(name, function, ...) bool gpu_##function(Gpu *gpu, const Task *task);
KERNEL_PRIMITIVES(X)
#undef X

/* For the tasks that are built on others. */

bool is_dense(const Operand *operand);

/* Copies, or casts, between strided operands of one shape. */
bool copy_operand(Gpu *gpu, const Operand *to, const Operand *from);

/* The operands are as MATMUL's, but `addend` may be NULL, or the output itself. */
bool multiply_matrices(Gpu *gpu, const Operand *left, const Operand *right, const Operand *addend,
                       const Operand *output);
