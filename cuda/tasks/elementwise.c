/* The tasks that are groups of one step: elementwise primitives and reductions. */
#include "cuda/runtime/commands.h"
#include "cuda/runtime/kernels.h"
#include "cuda/tasks/geometry.h"
#include "cuda/tasks/group.h"
#include "cuda/tasks/tasks.h"
#include "ops/device/group.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_INPUTS = 3,
    /* A shorter side leaves most of a tile empty, and a smaller array stays in the cache. */
    SHORTEST_TRANSPOSED_SIDE = 16,
    FEWEST_TRANSPOSED_POINTS = 1 << 14,
    FEWEST_COLUMN_POINTS = 1 << 14, /* Below this, the kernel for rows is as quick. */
};

/* Loads the inputs, does `step` to them, and stores the result. Only the steps that it counts are filled. */
static void make_group(Group *group, GroupRun *run, const Operand *inputs, int count, const Operand *output,
                       Step step) {
    bool reduces = step.kind == STEP_REDUCE;
    group->step_count = count + 2;
    group->input_count = count;
    group->output_count = 1;
    group->has_rows = reduces;
    group->has_columns = false;
    for (int i = 0; i < count; i++) {
        Dtype dtype = step.primitive == PRIMITIVE_COPY ? step.dtype : inputs[i].dtype;
        group->steps[i] = (Step){.kind = STEP_LOAD, .dtype = dtype, .immediate = inputs[i].immediate, .operand = i};
        step.arguments[i] = i;
        run->addresses[i] = inputs[i].address;
    }
    group->steps[count] = step;
    group->steps[count + 1] =
        (Step){.kind = STEP_STORE, .dtype = step.dtype, .per_row = reduces, .operand = count, .arguments = {count}};
    run->addresses[count] = output->address;
    run->rank = 0;
}

/* The axis along which operand `index` of a copy has its neighbours, if that is long enough for tiles. Otherwise -1. */
static int tiled_axis(const GroupRun *run, int index) {
    for (int axis = 0; axis < run->rank; axis++)
        if (run->strides[index][axis] == 1 && run->sizes[axis] >= SHORTEST_TRANSPOSED_SIDE)
            return axis;
    return -1;
}

static bool transpose(Gpu *gpu, const Task *task, const GroupRun *run, int row_axis, int column_axis) {
    static const Template template = {"transpose", "transpose", "TransposeArguments"};
    TransposeArguments arguments = {
        .rows = run->sizes[row_axis],
        .columns = run->sizes[column_axis],
        .input_stride = run->strides[0][column_axis],
        .output_stride = run->strides[1][row_axis],
        .row_tiles = divider_for(divide_up(run->sizes[row_axis], TRANSPOSE_TILE)),
        .column_tiles = divider_for(divide_up(run->sizes[column_axis], TRANSPOSE_TILE)),
        .input = run->addresses[0],
        .output = run->addresses[1],
    };
    int64_t blocks = arguments.row_tiles.size * arguments.column_tiles.size;
    for (int axis = run->rank; axis-- > 0;) {
        if (axis == row_axis || axis == column_axis)
            continue;
        arguments.axes[arguments.rank++] =
            (TransposeAxis){divider_for(run->sizes[axis]), {run->strides[0][axis], run->strides[1][axis]}};
        blocks *= run->sizes[axis];
    }
    const char *type = kernel_type(opaque_dtype(task->output.dtype));
    return launch(gpu, kernel_instance(gpu, &template, task_reach(task), type, NULL, NULL), blocks, &arguments,
                  sizeof arguments);
}

bool gpu_elementwise(Gpu *gpu, const Task *task) {
    const Operand *output = &task->output;
    int count = task->input_count;
    Step step = {.kind = STEP_COMPUTE, .primitive = task->primitive, .dtype = output->dtype};
    if (step.primitive == PRIMITIVE_COPY)
        step.dtype = opaque_dtype(step.dtype);
    Group group;
    GroupRun run;
    make_group(&group, &run, task->inputs, count, output, step);
    for (int axis = 0; axis < output->rank; axis++) {
        int64_t strides[MOST_INPUTS + 1];
        for (int i = 0; i < count; i++)
            strides[i] = task->inputs[i].strides[axis];
        strides[count] = output->strides[axis];
        space_add_axis(&run, 0, output->sizes[axis], strides, count + 1);
    }
    if (run.rank == 0) {
        run.rank = run.sizes[0] = 1;
        for (int i = 0; i <= count; i++)
            run.strides[i][0] = 0;
    }
    bool may_transpose = step.primitive == PRIMITIVE_COPY && run.rank > 1 && !dtype_is_complex(step.dtype) &&
                         operand_count(output) >= FEWEST_TRANSPOSED_POINTS;
    int row_axis = may_transpose ? tiled_axis(&run, 0) : -1, column_axis = may_transpose ? tiled_axis(&run, 1) : -1;
    if (row_axis >= 0 && column_axis >= 0 && row_axis != column_axis)
        return transpose(gpu, task, &run, row_axis, column_axis);
    return group_launch(gpu, &group, &run, 1);
}

bool copy_operand(Gpu *gpu, const Operand *to, const Operand *from) {
    Primitive primitive = to->dtype == from->dtype ? PRIMITIVE_COPY : PRIMITIVE_CAST;
    return operand_count(to) == 0 ||
           gpu_elementwise(gpu, &(Task){.primitive = primitive, .input_count = 1, .inputs = from, .output = *to});
}

/* Adds the reduced axes in the order in which they lie in memory, which is free to choose. */
static void add_row_axes(GroupRun *run, const Operand *input, AxisSet axes) {
    for (int kept = run->rank; axes;) {
        int widest = __builtin_ctz(axes);
        for (int axis = widest; axis < input->rank; axis++)
            if (axes >> axis & 1 && llabs(input->strides[axis]) > llabs(input->strides[widest]))
                widest = axis;
        space_add_axis(run, kept, input->sizes[widest], (int64_t[]){input->strides[widest], 0}, 2);
        axes &= ~((AxisSet)1 << widest);
    }
}

/* Moves the one kept axis to the end, so that a thread can take several neighbouring results. */
static void turn_to_columns(Group *group, GroupRun *run) {
    int64_t *const lists[] = {run->sizes, run->strides[0], run->strides[1]};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        int64_t kept = lists[i][0];
        memmove(lists[i], lists[i] + 1, (run->rank - 1) * sizeof kept);
        lists[i][run->rank - 1] = kept;
    }
    run->column_rank = run->rank - 1;
    group->has_rows = false;
    group->has_columns = true;
}

bool gpu_reduce(Gpu *gpu, const Task *task) {
    const ReduceAttributes *attributes = task->attributes;
    const Operand *input = task->inputs;
    Step step = {.kind = STEP_REDUCE,
                 .primitive = combining_primitive(attributes->combine),
                 .dtype = task->output.dtype,
                 .per_row = true};
    Group group;
    GroupRun run;
    make_group(&group, &run, input, 1, &task->output, step);

    int64_t output_stride = operand_count(&task->output);
    for (int axis = 0; axis < input->rank; axis++) {
        if (attributes->axes >> axis & 1)
            continue;
        output_stride /= input->sizes[axis];
        space_add_axis(&run, 0, input->sizes[axis], (int64_t[]){input->strides[axis], output_stride}, 2);
    }
    int kept = run.rank;
    add_row_axes(&run, input, attributes->axes);
    bool keeps_innermost = kept == 1 && run.rank > kept && run.strides[0][0] == 1;
    if (keeps_innermost && operand_count(input) >= FEWEST_COLUMN_POINTS && !dtype_is_complex(step.dtype))
        turn_to_columns(&group, &run);
    if (run.rank > kept)
        return group_launch(gpu, &group, &run, run.rank - kept);

    int64_t strides[MAX_RANK];
    Operand output = dense_operand(task->output.address, task->output.dtype, input, strides);
    return copy_operand(gpu, &output, input);
}
