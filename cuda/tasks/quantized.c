/* Quantised weights. A few rows meet the blocks as they lie; for more, cuBLASLt is given a float copy. */
#include "cuda/runtime/commands.h"
#include "cuda/runtime/kernels.h"
#include "cuda/runtime/memory.h"
#include "cuda/tasks/geometry.h"
#include "cuda/tasks/matvec.h"
#include "cuda/tasks/tasks.h"

/* Writing the copy and reading it moves as many bytes as reading 8-bit blocks eight times. */
enum { FEW_ROWS = 8 * MATVEC_MOST_ROWS };

static int bits_of(const Operand *weight) {
    return quantized_bits(weight->sizes[weight->rank - 1]);
}

static const char *format_of(const Operand *weight) {
    return bits_of(weight) == 4 ? "Quantized<4>" : "Quantized<8>";
}

/* Kernels read two bytes at a time, and a view of other bytes may start at an odd one. */
static const void *align_blocks(Gpu *gpu, const Operand *weight) {
    if ((uintptr_t)weight->address % 2 == 0)
        return weight->address;
    Operand copy = *weight;
    copy.address = gpu_scratch(gpu, SCRATCH_STAGED, operand_count(weight));
    return copy.address && copy_operand(gpu, &copy, weight) ? copy.address : NULL;
}

static bool dequantize(Gpu *gpu, const Operand *weight, const Operand *output) {
    static const Template template = {"matvec", "dequantize", "QuantizedArguments"};
    QuantizedArguments arguments = {.count = operand_count(output) / MATVEC_RUN * bits_of(weight) / 8,
                                    .weight = align_blocks(gpu, weight),
                                    .output = output->address};
    return arguments.weight &&
           launch_over(gpu, kernel_instance(gpu, &template, arguments.count, format_of(weight), NULL, NULL),
                       arguments.count, &arguments, sizeof arguments);
}

bool gpu_dequantize(Gpu *gpu, const Task *task) {
    return dequantize(gpu, &task->inputs[0], &task->output);
}

static Operand float_matrix(void *address, const int64_t sizes[2], const int64_t strides[2]) {
    return (Operand){address, sizes, strides, 2, DTYPE_FLOAT32, false};
}

static bool multiply_few_rows(Gpu *gpu, const Operand *weight, MatvecArguments arguments, int64_t rows) {
    MatvecMatrix *matrix = arguments.matrices;
    if (!(matrix->weight = align_blocks(gpu, weight)))
        return false;
    gpu->host->bytes_moved += (rows - 1) / MATVEC_MOST_ROWS * operand_count(weight);
    for (; rows > 0; rows -= arguments.rows) {
        arguments.rows = (int32_t)smaller(rows, MATVEC_MOST_ROWS);
        if (!matvec_launch(gpu, format_of(weight), &arguments))
            return false;
        arguments.x = (const float *)arguments.x + arguments.rows * arguments.x_stride;
        matrix->output = (float *)matrix->output + (int64_t)arguments.rows * matrix->columns;
    }
    return true;
}

bool gpu_quantized_matmul(Gpu *gpu, const Task *task) {
    const Operand *x = &task->inputs[0], *weight = &task->inputs[1];
    int64_t columns = weight->sizes[0], depth = x->sizes[x->rank - 1], rows = operand_count(x) / depth;
    const MatvecArguments arguments = {
        .x = x->address,
        .x_stride = depth,
        .depth = (int32_t)depth,
        .element_size = sizeof(float),
        .matrices = {{.output = task->output.address,
                      .row_bytes = count_axes(weight, 1, weight->rank),
                      .columns = (int32_t)columns}},
    };
    if (rows <= FEW_ROWS && (columns | depth) <= INT32_MAX / 2 && matvec_takes(gpu, &arguments))
        return multiply_few_rows(gpu, weight, arguments, rows);
    void *copy = gpu_scratch(gpu, SCRATCH_COLUMNS, (size_t)(columns * depth) * sizeof(float));
    const int64_t sizes[][2] = {{rows, depth}, {depth, columns}, {rows, columns}};
    const int64_t strides[][2] = {{depth, 1}, {1, depth}, {columns, 1}};
    Operand left = float_matrix(x->address, sizes[0], strides[0]), right = float_matrix(copy, sizes[1], strides[1]);
    Operand output = float_matrix(task->output.address, sizes[2], strides[2]);
    return copy && dequantize(gpu, weight, &right) && multiply_matrices(gpu, &left, &right, NULL, &output);
}
