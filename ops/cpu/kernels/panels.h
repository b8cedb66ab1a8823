/* Packing the right side of a GEMM into the panels that the inner kernels read. */
#pragma once

#include "ops/cpu/cpu.h"

/* Makes `packed` the GEMM's b, and fills it from a matrix of floats of its depth and columns. That takes room for the
 * columns rounded up to whole panels. 16-bit floats become float32. */
void gemm_pack_b(const VectorSet *vectors, Dtype stored, Gemm *gemm, Stream b, char *packed);

/* The same, for what has been filled already. */
void gemm_use_packed_b(const VectorKernels *kernels, Gemm *gemm, const char *packed);
