#include "cuda/tasks/matvec.h"

#include "cuda/runtime/commands.h"
#include "cuda/runtime/kernels.h"
#include "cuda/tasks/geometry.h"

/* One warp does a whole sum, so long sums need many columns to keep the GPU busy. */
enum { ALIGNMENT = 16, SHORT_SUM = 4096, MOST_DEPTH_PER_COLUMN = 64 };

static const Template template = {"matvec", "matvec", "MatvecArguments"};

bool matvec_takes(const Gpu *gpu, const MatvecArguments *arguments) {
    const MatvecMatrix *matrix = arguments->matrices;
    bool is_aligned = ((uintptr_t)arguments->x | arguments->x_stride * arguments->element_size) % ALIGNMENT == 0;
    bool has_columns_enough = arguments->depth <= larger(SHORT_SUM, (int64_t)MOST_DEPTH_PER_COLUMN * matrix->columns);
    return gpu->features.matvec && arguments->rows <= MATVEC_MOST_ROWS && arguments->depth > 0 &&
           arguments->depth % MATVEC_RUN == 0 && is_aligned && has_columns_enough;
}

bool matvec_launch(Gpu *gpu, const char *weights, MatvecArguments *arguments) {
    static const char *const row_counts[MATVEC_MOST_ROWS] = {"1", "2", "4", "4"};
    arguments->matrix_count = 1;
    arguments->matrices[0].end_block = (int32_t)divide_up(arguments->matrices[0].columns, BLOCK_THREADS / WARP_THREADS);
    return launch(gpu, kernel_instance(gpu, &template, 0, weights, row_counts[arguments->rows - 1], NULL),
                  matvec_blocks(arguments), arguments, sizeof *arguments);
}

bool kernel_is_matvec(const Kernel *kernel) {
    return kernel_is_instance(kernel, &template);
}

static bool writes_where_it_works(const MatvecArguments *arguments, const MatvecMatrix *writer,
                                  const MatvecMatrix *other) {
    const int64_t rows = arguments->rows, size = arguments->element_size;
    const int64_t last_addend =
        (rows - 1) * other->addend_row_stride + (other->columns - 1) * other->addend_column_stride;
    const Region written = region_at(writer->output, rows * writer->columns * size);
    return regions_meet(written,
                        region_at(arguments->x, ((rows - 1) * arguments->x_stride + arguments->depth) * size)) ||
           regions_meet(written, region_at(other->weight, other->columns * other->row_bytes)) ||
           regions_meet(written, region_at(other->addend, other->addend ? (last_addend + 1) * size : 0)) ||
           regions_meet(written, region_at(other->output, rows * other->columns * size));
}

bool matvec_join(MatvecArguments *arguments, const MatvecArguments *later) {
    MatvecMatrix matrix = later->matrices[0];
    bool has_same_x = arguments->x == later->x && arguments->x_stride == later->x_stride &&
                      arguments->rows == later->rows && arguments->depth == later->depth;
    if (!has_same_x || arguments->matrix_count == MATVEC_MATRICES)
        return false;
    for (const MatvecMatrix *earlier = arguments->matrices; earlier < arguments->matrices + arguments->matrix_count;
         earlier++)
        if (writes_where_it_works(arguments, earlier, &matrix) || writes_where_it_works(arguments, &matrix, earlier))
            return false;
    matrix.end_block += (int32_t)matvec_blocks(arguments);
    arguments->matrices[arguments->matrix_count++] = matrix;
    return true;
}
