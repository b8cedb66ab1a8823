/* Quantised weights. A few rows meet the blocks as they lie; for more, cuBLASLt is given a float copy. */
#include "cuda/runtime/commands.h"
#include "cuda/runtime/kernels.h"
#include "cuda/runtime/memory.h"
#include "cuda/tasks/geometry.h"
#include "cuda/tasks/tasks.h"

/* Writing the copy and reading it moves as many bytes as reading 8-bit blocks for about so many rows. */
enum { FEW_ROWS = 8 };

_Static_assert((int)QUANTIZED_BLOCK == (int)WARP_THREADS, "a thread takes one weight of each block");

static bool launch_quantized(Gpu *gpu, const Template *template, const Operand *weight, int64_t reach,
                             const QuantizedArguments *arguments) {
    const char *bits = quantized_bits(weight->sizes[weight->rank - 1]) == 4 ? "4" : "8";
    return launch_over(gpu, kernel_instance(gpu, template, larger(reach, arguments->count), bits, NULL, NULL),
                       arguments->count, arguments, sizeof *arguments);
}

static bool dequantize(Gpu *gpu, const Operand *weight, const Operand *output) {
    static const Template template = {"quantized", "dequantize", "QuantizedArguments"};
    QuantizedArguments arguments = {
        .count = operand_count(output), .weight = weight->address, .output = output->address};
    return launch_quantized(gpu, &template, weight, 0, &arguments);
}

bool gpu_dequantize(Gpu *gpu, const Task *task) {
    return dequantize(gpu, &task->inputs[0], &task->output);
}

static Operand float_matrix(void *address, const int64_t sizes[2], const int64_t strides[2]) {
    return (Operand){address, sizes, strides, 2, DTYPE_FLOAT32, false};
}

bool gpu_quantized_matmul(Gpu *gpu, const Task *task) {
    static const Template template = {"quantized", "quantized_matmul", "QuantizedArguments"};
    const Operand *x = &task->inputs[0], *weight = &task->inputs[1];
    int64_t columns = weight->sizes[0], depth = x->sizes[x->rank - 1], rows = operand_count(x) / depth;
    if (rows <= FEW_ROWS) {
        QuantizedArguments arguments = {.count = rows * columns * WARP_THREADS,
                                        .blocks = weight->sizes[1],
                                        .columns = divider_for(columns),
                                        .x = x->address,
                                        .weight = weight->address,
                                        .output = task->output.address};
        return launch_quantized(gpu, &template, weight, task_reach(task), &arguments);
    }
    void *copy = gpu_scratch(gpu, SCRATCH_COLUMNS, (size_t)(columns * depth) * sizeof(float));
    const int64_t sizes[][2] = {{rows, depth}, {depth, columns}, {rows, columns}};
    const int64_t strides[][2] = {{depth, 1}, {1, depth}, {columns, 1}};
    Operand left = float_matrix(x->address, sizes[0], strides[0]), right = float_matrix(copy, sizes[1], strides[1]);
    Operand output = float_matrix(task->output.address, sizes[2], strides[2]);
    return copy && dequantize(gpu, weight, &right) && multiply_matrices(gpu, &left, &right, NULL, &output);
}
