#include "ops/cpu/kernels/panels.h"

#include <string.h>

void gemm_use_packed_b(const VectorKernels *kernels, Gemm *gemm, const char *packed) {
    bool is_narrow = gemm->columns <= kernels->panel_width / 2;
    gemm->b = packed;
    gemm->b_stride = is_narrow ? round_up(gemm->columns, kernels->lanes) : kernels->panel_width;
    gemm->b_panel_stride = gemm->depth * gemm->b_stride;
}

void gemm_pack_b(const VectorSet *vectors, Dtype stored, Gemm *gemm, Stream b, char *packed) {
    const Dtype dtype = dtype_family(stored);
    const VectorKernels *kernels = vector_kernels(vectors, dtype);
    int64_t panel_width = kernels->panel_width, size = dtype_size(dtype);
    gemm_use_packed_b(kernels, gemm, packed);
    if (b.column_stride == 1) {
        (stored == dtype ? kernels->pack : half_kernels(vectors, stored)->pack)(gemm, b.address, b.row_stride);
        return;
    }
    for (int64_t column = 0; column < gemm->columns; column += panel_width) {
        int64_t width = smaller(panel_width, gemm->columns - column);
        if (width & (kernels->lanes - 1))
            memset(packed, 0, (size_t)(gemm->b_panel_stride * size));
        block_convert(vectors, dtype, dense_stream(packed, gemm->b_stride), stored, stream_at(b, stored, 0, column),
                      gemm->depth, width);
        packed += gemm->b_panel_stride * size;
    }
}
