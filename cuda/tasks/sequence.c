/* The tasks with no inputs. */
#include "cuda/runtime/commands.h"
#include "cuda/runtime/kernels.h"
#include "cuda/tasks/geometry.h"
#include "cuda/tasks/tasks.h"

bool gpu_iota(Gpu *gpu, const Task *task) {
    static const Template template = {"sequence", "iota", "SequenceArguments"};
    SequenceArguments arguments = {.count = operand_count(&task->output), .output = task->output.address};
    return launch_over(gpu, kernel_instance(gpu, &template, arguments.count, NULL, NULL, NULL), arguments.count,
                       &arguments, sizeof arguments);
}

bool gpu_random(Gpu *gpu, const Task *task) {
    static const Template template = {"sequence", "draw", "SequenceArguments"};
    static const char *const formulas[][2] = {
        [DISTRIBUTION_BITS] = {"random_bits", "random_bits"},
        [DISTRIBUTION_UNIFORM] = {"random_uniform_float32", "random_uniform_float64"},
        [DISTRIBUTION_NORMAL] = {"random_normal_float32", "random_normal_float64"},
    };
    const RandomAttributes *attributes = task->attributes;
    Dtype dtype = task->output.dtype;
    SequenceArguments arguments = {operand_count(&task->output), task->output.address, attributes->seed,
                                   attributes->draw};
    const char *formula = formulas[attributes->distribution][dtype != DTYPE_FLOAT32];
    int64_t blocks = divide_up(arguments.count, dtype == DTYPE_FLOAT32 ? 4 : 2);
    return launch_over(gpu, kernel_instance(gpu, &template, arguments.count, kernel_type(dtype), formula, NULL), blocks,
                       &arguments, sizeof arguments);
}
