/* Decoding's matmuls: a few rows by a weight whose rows lie along the sum, in 16 bits or quantised. Unlike a call of
 * cuBLASLt, such a launch can be updated in a CUDA Graph, and can take several weights at once. */
#pragma once

#include "cuda/runtime/gpu.h"

enum { MATVEC_MOST_ROWS = 4 };

/* `arguments` has one matrix. Whether its sizes and addresses suit the kernel. */
bool matvec_takes(const Gpu *gpu, const MatvecArguments *arguments);

/* `weights` names their format in matvec.cuh. */
bool matvec_launch(Gpu *gpu, const char *weights, MatvecArguments *arguments);

bool kernel_is_matvec(const Kernel *kernel);

/* Adds the matrix of a later launch of the same kernel, if that has the same x and could run at the same time. */
bool matvec_join(MatvecArguments *arguments, const MatvecArguments *later);

static inline int64_t matvec_blocks(const MatvecArguments *arguments) {
    return arguments->matrices[arguments->matrix_count - 1].end_block;
}
