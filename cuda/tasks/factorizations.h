/* LU, Cholesky, QR, solves, eigh and SVD of large real matrices, on cuSOLVER. All else runs on the host. */
#pragma once

#include "cuda/runtime/gpu.h"
#include "ops/device/attributes.h"

bool gpu_takes_factorization(Gpu *gpu, Primitive primitive, Dtype dtype, const Shape *shape);
bool gpu_factorize(Gpu *gpu, const Task *task);
void solver_close(Gpu *gpu);
