/* With the registers that the assembler picks for it, this kernel spills on sm_90. */
#include "cuda/kernels/indexed.cuh"
KERNEL(tensorc_scatter_lines, IndexedArguments) {
    scatter_lines<Complex128, Complex128, Multiply>(a);
}
