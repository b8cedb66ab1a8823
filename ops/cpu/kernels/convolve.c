/* Chooses how a convolution, or either of its adjoints, becomes matmuls. */
#include "ops/cpu/kernels/pixels.h"
#include "ops/cpu/kernels/sheet.h"

#include <string.h>

/* The rows of a smaller plane leave vectors partly empty. */
enum { SMALLEST_MATMUL_PLANE = 128 };

/* With nothing to sum over, the result is its bias. */
static void fill_with_bias(const Cpu *cpu, const Operand *result, const Operand *bias) {
    int64_t plane = product_of(result->sizes + 2, result->rank - 2);
    memset(result->address, 0, (size_t)(operand_count(result) * dtype_size(result->dtype)));
    for (int64_t image = 0; bias && image < result->sizes[0]; image++)
        block_convert(&cpu->vectors, result->dtype,
                      stream_at(dense_stream(result->address, plane), result->dtype, image * result->sizes[1], 0),
                      result->dtype, (Stream){bias->address, 1, 0}, result->sizes[1], plane);
}

/* Each image of a pointwise convolution is a matrix as it lies. */
static bool multiply_planes(Cpu *cpu, const Task *task, int64_t plane) {
    int64_t batch = task->output.sizes[0], rows = task->output.sizes[1], depth = task->inputs[0].sizes[1];
    int64_t sizes[] = {batch, rows, plane};
    bool is_forward = task->primitive == PRIMITIVE_CONVOLVE;
    Dtype dtype = task->output.dtype;
    Operand inputs[] = {
        {task->inputs[1].address, (int64_t[]){batch, rows, depth},
         (int64_t[]){0, is_forward ? depth : 1, is_forward ? 1 : rows}, 3, dtype, false},
        {task->inputs[0].address, (int64_t[]){batch, depth, plane}, (int64_t[]){depth * plane, plane, 1}, 3, dtype,
         false},
        {task->input_count > 2 ? task->inputs[2].address : NULL, sizes, (int64_t[]){0, 1, 0}, 3, dtype, false}};
    Operand output = {task->output.address, sizes, (int64_t[]){rows * plane, plane, 1}, 3, dtype, false};
    return cpu_matmul(cpu, &(Task){PRIMITIVE_MATMUL, task->input_count, inputs, .output = output});
}

static bool convolve(Cpu *cpu, const Task *task) {
    const Window *window = task->attributes;
    if (window->channels_last)
        return (task->primitive == PRIMITIVE_CONVOLVE_WEIGHT ? cpu_convolve_pixels_weight : cpu_convolve_pixels)(cpu,
                                                                                                                 task);
    if (cpu_can_pair(cpu, task))
        return cpu_run_paired(cpu, task, convolve);
    if (dtype_is_half(task->output.dtype))
        return cpu_run_widened(cpu, task, convolve);
    if (operand_count(&task->inputs[1]) == 0 ||
        (task->primitive != PRIMITIVE_CONVOLVE && operand_count(&task->inputs[0]) == 0)) {
        fill_with_bias(cpu, &task->output, convolution_of(task).bias);
        return true;
    }
    WindowGeometry geometry = window_geometry(window);
    bool is_matmul = task->primitive != PRIMITIVE_CONVOLVE_WEIGHT && window->groups == 1 && geometry.is_pointwise;
    if (is_matmul && geometry.feature_plane >= SMALLEST_MATMUL_PLANE)
        return multiply_planes(cpu, task, geometry.feature_plane);
    return cpu_convolve_sheets(cpu, task);
}

bool cpu_convolve(Cpu *cpu, const Task *task) __attribute__((alias("convolve")));
bool cpu_convolve_transposed(Cpu *cpu, const Task *task) __attribute__((alias("convolve")));
bool cpu_convolve_weight(Cpu *cpu, const Task *task) __attribute__((alias("convolve")));
