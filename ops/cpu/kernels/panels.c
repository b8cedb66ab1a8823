#include "ops/cpu/kernels/panels.h"

#include <string.h>

void gemm_pack_b(const VectorSet *vectors, Dtype dtype, Gemm *gemm, Stream b, char *packed) {
    const VectorKernels *kernels = vector_kernels(vectors, dtype);
    int64_t panel_width = kernels->panel_width, size = dtype_size(dtype);
    gemm->b = packed;
    bool is_narrow = gemm->columns <= panel_width / 2;
    gemm->b_stride = is_narrow ? round_up(gemm->columns, kernels->lanes) : panel_width;
    gemm->b_panel_stride = gemm->depth * gemm->b_stride;
    if (b.column_stride == 1) {
        kernels->pack(gemm, b.address, b.row_stride);
        return;
    }
    for (int64_t column = 0; column < gemm->columns; column += panel_width) {
        int64_t width = smaller(panel_width, gemm->columns - column);
        if (width & (kernels->lanes - 1))
            memset(packed, 0, (size_t)(gemm->b_panel_stride * size));
        block_convert(vectors, dtype, dense_stream(packed, gemm->b_stride), dtype, stream_at(b, dtype, 0, column),
                      gemm->depth, width);
        packed += gemm->b_panel_stride * size;
    }
}
