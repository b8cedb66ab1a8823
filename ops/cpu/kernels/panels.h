/* Packing the right side of a GEMM into the panels that the inner kernels read. */
#pragma once

#include "ops/cpu/cpu.h"

/* Makes `packed` the GEMM's b, and fills it from a float32 or float64 matrix of its depth and columns. That takes room
 * for the columns rounded up to whole panels. */
void gemm_pack_b(const VectorSet *vectors, Dtype dtype, Gemm *gemm, Stream b, char *packed);
