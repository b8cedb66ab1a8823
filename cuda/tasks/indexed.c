/* The tasks that follow an index. */
#include "cuda/runtime/commands.h"
#include "cuda/runtime/kernels.h"
#include "cuda/runtime/memory.h"
#include "cuda/tasks/geometry.h"
#include "cuda/tasks/tasks.h"

/* Up to this many updates in a line, or from this many lines up, a thread for each line is quick enough. */
enum { SHORT_LINE = 16, MANY_LINES = 1 << 16 };

static IndexCheck check_for(Gpu *gpu, const Task *task, const Operand *index, int axis, int64_t size) {
    gpu->task_can_fault = true;
    return (IndexCheck){gpu->fault, task->site, size, axis, index->dtype == DTYPE_INT64};
}

/* The items are the elements of the index, or with `by_lines` its lines along the axis. */
static IndexedArguments describe(Gpu *gpu, const Task *task, const Operand *table, const Operand *values,
                                 bool by_lines) {
    const Operand *index = &task->inputs[1];
    int along = ((const AxisAttributes *)task->attributes)->axis;
    IndexedArguments arguments = {
        .check = check_for(gpu, task, index, along, table->sizes[along]),
        .count = 1,
        .table = table->address,
        .values = values->address,
        .index = index->address,
        .along = {divider_for(index->sizes[along]),
                  {table->strides[along], index->strides[along], values->strides[along]}},
    };
    GroupRun space;
    space.rank = 0;
    for (int axis = 0; axis < index->rank; axis++) {
        int64_t strides[] = {axis == along ? 0 : table->strides[axis], index->strides[axis], values->strides[axis]};
        if (axis != along || !by_lines)
            space_add_axis(&space, 0, index->sizes[axis], strides, INDEXED_COUNT);
    }
    arguments.rank = space.rank;
    for (int axis = 0; axis < space.rank; axis++) {
        IndexedAxis *described = &arguments.axes[space.rank - 1 - axis];
        described->size = divider_for(space.sizes[axis]);
        for (int operand = 0; operand < INDEXED_COUNT; operand++)
            described->strides[operand] = space.strides[operand][axis];
        arguments.count *= space.sizes[axis];
    }
    return arguments;
}

static bool launch_indexed(Gpu *gpu, const Kernel *kernel, const IndexedArguments *arguments) {
    return launch_over(gpu, kernel, arguments->count, arguments, sizeof *arguments);
}

bool gpu_check_index(Gpu *gpu, const Task *task) {
    static const Template template = {"indexed", "check_index", "IndexedArguments"};
    const IndexAttributes *attributes = task->attributes;
    IndexedArguments arguments = {
        .check = check_for(gpu, task, task->inputs, attributes->axis, attributes->size),
        .count = operand_count(&task->output),
        .index = task->inputs[0].address,
        .values = task->output.address,
    };
    return launch_indexed(gpu, kernel_instance(gpu, &template, task_reach(task), NULL, NULL, NULL), &arguments);
}

bool gpu_gather(Gpu *gpu, const Task *task) {
    static const Template template = {"indexed", "gather", "IndexedArguments"};
    IndexedArguments arguments = describe(gpu, task, &task->inputs[0], &task->output, false);
    const char *type = kernel_type(opaque_dtype(task->output.dtype));
    return launch_indexed(gpu, kernel_instance(gpu, &template, task_reach(task), type, NULL, NULL), &arguments);
}

static const Template scatter_lines = {"indexed", "scatter_lines", "IndexedArguments"};

static bool scatter_setting(Gpu *gpu, const Task *task, bool by_lines) {
    static const Template scatter_last = {"indexed", "scatter_last", "IndexedArguments"};
    const char *type = kernel_type(opaque_dtype(task->output.dtype));
    IndexedArguments arguments = describe(gpu, task, &task->output, &task->inputs[2], by_lines);
    if (by_lines)
        return launch_indexed(
            gpu, kernel_instance(gpu, &scatter_lines, task_reach(task), type, type, combine_type(COMBINE_SET)),
            &arguments);

    arguments.winners = gpu_scratch(gpu, SCRATCH_PARTIALS, operand_count(&task->output) * sizeof(int64_t));
    const Kernel *kernel =
        arguments.winners ? kernel_instance(gpu, &scatter_last, task_reach(task), type, NULL, NULL) : NULL;
    for (; arguments.pass < 3; arguments.pass++)
        if (!launch_indexed(gpu, kernel, &arguments))
            return false;
    return true;
}

/* A narrow dtype is combined in a 32-bit copy, which has atomics and rounds only once. */
static bool scatter_combining(Gpu *gpu, const Task *task, bool by_lines, Combine combine) {
    static const Template scatter_atomically = {"indexed", "scatter_atomically", "IndexedArguments"};
    const Operand *output = &task->output;
    Operand table = *output;
    table.dtype = output->dtype == DTYPE_BOOL ? DTYPE_UINT32 : wide_dtype(output->dtype);
    bool widens = table.dtype != output->dtype;
    if (widens) {
        table.address = gpu_scratch(gpu, SCRATCH_PARTIALS, operand_count(output) * dtype_size(table.dtype));
        if (!table.address || !copy_operand(gpu, &table, output))
            return false;
    }
    bool order_matters = dtype_is_float(table.dtype) && combine < COMBINE_MAXIMUM;
    by_lines |= dtype_is_complex(table.dtype) || (order_matters && gpu->host->gpu_options.deterministic);
    IndexedArguments arguments = describe(gpu, task, &table, &task->inputs[2], by_lines);
    const Kernel *kernel = kernel_instance(gpu, by_lines ? &scatter_lines : &scatter_atomically, task_reach(task),
                                           kernel_type(output->dtype), kernel_type(table.dtype), combine_type(combine));
    return launch_indexed(gpu, kernel, &arguments) && (!widens || copy_operand(gpu, output, &table));
}

bool gpu_scatter(Gpu *gpu, const Task *task) {
    const AxisAttributes *attributes = task->attributes;
    int64_t count = operand_count(&task->inputs[1]), length = task->inputs[1].sizes[attributes->axis];
    if (count == 0)
        return true;
    bool by_lines = length <= SHORT_LINE || count / length >= MANY_LINES;
    return attributes->combine == COMBINE_SET ? scatter_setting(gpu, task, by_lines)
                                              : scatter_combining(gpu, task, by_lines, attributes->combine);
}
