/* Brings a batched matmul into the form that cuBLASLt takes, and falls back on the plain kernel. */
#include "cuda/runtime/blas.h"
#include "cuda/runtime/commands.h"
#include "cuda/runtime/kernels.h"
#include "cuda/runtime/memory.h"
#include "cuda/tasks/geometry.h"
#include "cuda/tasks/matvec.h"
#include "cuda/tasks/tasks.h"

/* Whether the axes before `end` step through memory as one axis would, and if so by what stride. */
static bool find_spacing(const Operand *operand, int end, int64_t *spacing) {
    int64_t count = 1;
    *spacing = 0;
    for (int axis = end; axis-- > 0; count *= operand->sizes[axis]) {
        if (operand->sizes[axis] == 1)
            continue;
        if (count == 1)
            *spacing = operand->strides[axis];
        else if (operand->strides[axis] != *spacing * count)
            return false;
    }
    return true;
}

bool is_dense(const Operand *operand) {
    int64_t spacing;
    return find_spacing(operand, operand->rank, &spacing) && (spacing == 1 || operand_count(operand) == 1);
}

static bool repeats_one_dense_row(const Operand *operand) {
    int64_t spacing;
    return find_spacing(operand, operand->rank - 1, &spacing) && spacing == 0 &&
           operand->strides[operand->rank - 1] == 1;
}

/* Describes an operand as evenly spaced matrices. One that is not is first copied to `kind` of scratch. */
static bool describe_matrices(Gpu *gpu, const Operand *operand, ScratchKind kind, BlasMatrix *matrix,
                              const void **address) {
    int axis = operand->rank - 2;
    int64_t rows = operand->sizes[axis], columns = operand->sizes[axis + 1];
    int64_t row_stride = operand->strides[axis], column_stride = operand->strides[axis + 1];
    *address = operand->address;
    if (find_spacing(operand, axis, &matrix->spacing)) {
        matrix->column_major = !((columns == 1 || column_stride == 1) && (rows == 1 || row_stride >= columns));
        matrix->leading =
            matrix->column_major ? (columns == 1 ? rows : column_stride) : (rows == 1 ? columns : row_stride);
        if (!matrix->column_major || ((rows == 1 || row_stride == 1) && matrix->leading >= rows))
            return true;
    }
    int64_t strides[MAX_RANK];
    void *spare = gpu_scratch(gpu, kind, operand_count(operand) * dtype_size(operand->dtype));
    Operand copy = dense_operand(spare, operand->dtype, operand, strides);
    *address = spare;
    *matrix = (BlasMatrix){.leading = columns, .spacing = rows * columns};
    return spare && copy_operand(gpu, &copy, operand);
}

/* A batch of stacked rows against one matrix is one tall matmul. */
static void fold_batch(BlasShape *shape) {
    if (shape->right.spacing == 0 && !shape->left.column_major &&
        shape->left.spacing == shape->m * shape->left.leading) {
        shape->m *= shape->batch;
        shape->batch = 1;
        shape->left.spacing = 0;
    }
}

static StridedMatrices strided(BlasMatrix matrix, const void *address) {
    return (StridedMatrices){address, matrix.spacing, matrix.column_major ? 1 : matrix.leading,
                             matrix.column_major ? matrix.leading : 1};
}

static bool multiply_plainly(Gpu *gpu, const BlasShape *shape, BlasOperands operands) {
    static const Template template = {"matmul", "matmul", "MatmulArguments"};
    MatmulArguments arguments = {
        .left = strided(shape->left, operands.left),
        .right = strided(shape->right, operands.right),
        .output = operands.output,
        .m = shape->m,
        .n = shape->n,
        .k = shape->k,
        .accumulate = shape->addend != ADDEND_NONE,
        .tile_columns = divider_for(divide_up(shape->n, MATMUL_TILE)),
        .tile_rows = divider_for(divide_up(shape->m, MATMUL_TILE)),
    };
    return launch(gpu, kernel_instance(gpu, &template, INT64_MAX, kernel_type(shape->dtype), NULL, NULL),
                  shape->batch * arguments.tile_rows.size * arguments.tile_columns.size, &arguments, sizeof arguments);
}

static void *skip_matrices(const void *address, int64_t count, int64_t spacing, int64_t dtype) {
    return address ? (char *)address + count * spacing * dtype_size(dtype) : NULL;
}

/* An addend must already be in the output. */
static bool multiply_in_pieces(Gpu *gpu, BlasShape shape, BlasOperands operands) {
    enum { PIECE = BLAS_LARGEST_BATCH & -256 }; /* So that each piece is as well aligned as the first. */
    for (int64_t rest = shape.batch; rest > 0; rest -= PIECE) {
        shape.batch = smaller(rest, PIECE);
        operands.addend = shape.addend == ADDEND_NONE ? NULL : operands.output;
        BlasOutcome outcome = blas_submit(gpu, &shape, operands);
        if (outcome == BLAS_FAILED || (outcome == BLAS_DECLINED && !multiply_plainly(gpu, &shape, operands)))
            return false;
        operands.left = skip_matrices(operands.left, shape.batch, shape.left.spacing, shape.dtype);
        operands.right = skip_matrices(operands.right, shape.batch, shape.right.spacing, shape.dtype);
        operands.output = skip_matrices(operands.output, shape.batch, shape.m * shape.n, shape.dtype);
    }
    return true;
}

/* Whether this is a matmul for matvec.h. Its rows may have been a batch, so an addend's must be evenly spaced. */
static bool describe_matvec(const Gpu *gpu, const BlasShape *shape, BlasOperands operands, const Operand *addend,
                            MatvecArguments *arguments) {
    enum { ELEMENT_SIZE = 2, WEIGHT_ALIGNMENT = 16 };
    bool lies_along_sum = shape->batch == 1 && !shape->left.column_major && shape->right.column_major;
    if (!dtype_is_half(shape->dtype) || !lies_along_sum || (shape->m | shape->n | shape->k) > INT32_MAX / 2)
        return false;
    *arguments = (MatvecArguments){.x = operands.left,
                                   .x_stride = shape->left.leading,
                                   .rows = (int32_t)shape->m,
                                   .depth = (int32_t)shape->k,
                                   .element_size = ELEMENT_SIZE};
    MatvecMatrix *matrix = arguments->matrices;
    *matrix = (MatvecMatrix){.weight = operands.right,
                             .output = operands.output,
                             .row_bytes = shape->right.leading * ELEMENT_SIZE,
                             .columns = (int32_t)shape->n};
    if (addend) {
        matrix->addend = addend->address;
        matrix->addend_column_stride = addend->strides[addend->rank - 1];
        if (!find_spacing(addend, addend->rank - 1, &matrix->addend_row_stride) ||
            (matrix->addend_row_stride | matrix->addend_column_stride) < 0)
            return false;
    }
    return ((uintptr_t)matrix->weight | matrix->row_bytes) % WEIGHT_ALIGNMENT == 0 && matvec_takes(gpu, arguments);
}

static bool apply_gelu(Gpu *gpu, const Operand *output, void *result) {
    static const Template template = {"matmul", "gelu", "GeluArguments"};
    const GeluArguments arguments = {operand_count(output), output->address, result};
    gpu->host->bytes_moved += (result == output->address ? 2 : 1) * operand_bytes(output);
    return launch_over(gpu, kernel_instance(gpu, &template, arguments.count, kernel_type(output->dtype), NULL, NULL),
                       arguments.count, &arguments, sizeof arguments);
}

static BlasAddend kind_of_addend(const Operand *addend) {
    return !addend                         ? ADDEND_NONE
           : repeats_one_dense_row(addend) ? ADDEND_ROW
           : is_dense(addend)              ? ADDEND_MATRIX
                                           : ADDEND_NONE;
}

static bool multiply_and_add(Gpu *gpu, BlasShape shape, BlasOperands operands, const Operand *addend,
                             const Operand *output) {
    MatvecArguments matvec;
    if (describe_matvec(gpu, &shape, operands, addend, &matvec))
        return matvec_launch(gpu, shape.dtype == DTYPE_FLOAT16 ? "Plain<Float16>" : "Plain<Bfloat16>", &matvec);
    if (addend && addend->address != output->address) {
        shape.addend = kind_of_addend(addend);
        BlasOutcome outcome = shape.addend == ADDEND_NONE ? BLAS_DECLINED : blas_submit(gpu, &shape, operands);
        if (outcome != BLAS_DECLINED)
            return outcome == BLAS_SUBMITTED;
        gpu->host->bytes_moved += 2 * operand_bytes(output);
        if (!copy_operand(gpu, output, addend))
            return false;
    }
    shape.addend = addend ? ADDEND_MATRIX : ADDEND_NONE;
    return multiply_in_pieces(gpu, shape, operands);
}

/* `gelu` is NULL, or where the GELU of the output goes, which may be in its place. */
static bool multiply_with_epilogue(Gpu *gpu, const Operand *left, const Operand *right, const Operand *addend,
                                   const Operand *output, void *gelu) {
    int axis = output->rank - 2;
    BlasShape shape = {
        .dtype = output->dtype,
        .batch = count_axes(output, 0, axis),
        .m = output->sizes[axis],
        .n = output->sizes[axis + 1],
        .k = left->sizes[axis + 1],
    };
    BlasOperands operands = {.addend = addend ? addend->address : NULL, .output = output->address};
    if (!describe_matrices(gpu, left, SCRATCH_LEFT, &shape.left, &operands.left) ||
        !describe_matrices(gpu, right, SCRATCH_RIGHT, &shape.right, &operands.right))
        return false;
    fold_batch(&shape);

    BlasShape activated = shape;
    activated.gelu = gelu == output->address ? GELU_ALONE : GELU_AND_ITS_INPUT;
    activated.addend = kind_of_addend(addend);
    const BlasOperands both = {operands.left, operands.right, operands.addend, gelu, operands.output};
    bool may_ride = gelu && gpu->features.epilogues && shape.batch == 1 && (!addend || activated.addend == ADDEND_ROW);
    BlasOutcome outcome = may_ride ? blas_submit(gpu, &activated, both) : BLAS_DECLINED;
    if (outcome != BLAS_DECLINED)
        return outcome == BLAS_SUBMITTED;
    return multiply_and_add(gpu, shape, operands, addend, output) && (!gelu || apply_gelu(gpu, output, gelu));
}

bool multiply_matrices(Gpu *gpu, const Operand *left, const Operand *right, const Operand *addend,
                       const Operand *output) {
    return multiply_with_epilogue(gpu, left, right, addend, output, NULL);
}

bool gpu_matmul(Gpu *gpu, const Task *task) {
    const Operand *inputs = task->inputs;
    const MatmulAttributes *attributes = task->attributes;
    const Operand *output = &task->output, *addend = task->input_count > 2 ? &inputs[2] : NULL;
    void *first = attributes && attributes->gelu ? output->address : NULL;
    void *second = task->primitive == PRIMITIVE_MATMUL_AND_GELU ? task->further_outputs[0].address : NULL;
    return multiply_with_epilogue(gpu, &inputs[0], &inputs[1], addend, output, first ?: second) &&
           (!first || !second || apply_gelu(gpu, output, second));
}
