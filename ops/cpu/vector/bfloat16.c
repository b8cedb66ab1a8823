/* The GEMM kernels once more, on pairs of bfloat16: see kernels/paired.c. Only for AVX-512 with its BF16 extension. */
#define REALS_ARE_PAIRS

#include "ops/cpu/vector/gemm.h"

void vector_use_bfloat16_pairs(VectorKernels *kernels) {
    kernels->multiply = multiply;
    kernels->multiply_by_dots = multiply_by_dots;
    kernels->pack = pack;
    kernels->transpose = transpose;
}
