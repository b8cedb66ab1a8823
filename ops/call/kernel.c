#include "ops/call/kernel.h"

#include "ops/device/attributes.h"
#include "ops/device/group.h"
#include "ops/device/window.h"

#include <time.h>

static bool run_elementwise(Runtime *runtime, Device *device, const Task *task) {
    int count = task->input_count, rank = task->output.rank;
    int64_t sizes[MAX_RANK], strides[NAMED_INPUTS + 1][MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        sizes[axis] = task->output.sizes[axis];
        strides[count][axis] = task->output.strides[axis];
    }
    for (int i = 0; i < count; i++)
        operand_broadcast(&task->inputs[i], rank, strides[i]);
    rank = merge_axes(sizes, strides, count + 1, 0, rank, 0);
    if (rank == 1 && sizes[0] == 1)
        strides[count][0] = 1;

    Operand inputs[NAMED_INPUTS];
    for (int i = 0; i < count; i++) {
        const Operand *input = &task->inputs[i];
        inputs[i] = (Operand){input->address, sizes, strides[i], rank, input->dtype, input->immediate};
        runtime->host.bytes_moved += (uint64_t)operand_bytes(&inputs[i]);
    }
    Operand output = {task->output.address, sizes, strides[count], rank, task->output.dtype, false};
    runtime->host.bytes_moved += (uint64_t)operand_bytes(&output);
    return device->run(device, &(Task){task->primitive, count, inputs, .output = output});
}

bool kernel_copy(Runtime *runtime, Device *device, const Operand *output, const Operand *input, Combine combine) {
    for (int axis = 0; axis < output->rank; axis++)
        if (output->sizes[axis] == 0)
            return true;
    Operand inputs[] = {*input, *output};
    bool adds = combine == COMBINE_ADD;
    return run_elementwise(runtime, device,
                           &(Task){adds ? PRIMITIVE_ADD : PRIMITIVE_COPY, 1 + adds, inputs, .output = *output});
}

/* What follows an index touches only the elements that it picks. */
static int64_t task_bytes(const Task *task) {
    const Operand *inputs = task->inputs;
    int64_t bytes = operand_bytes(&task->output);
    if (task->primitive == PRIMITIVE_GATHER)
        return bytes + smaller(bytes, operand_bytes(&inputs[0])) + operand_bytes(&inputs[1]);
    if (task->primitive == PRIMITIVE_SCATTER) {
        int64_t picked = smaller(bytes, operand_count(&inputs[1]) * dtype_size(task->output.dtype));
        bool reads_them = ((const AxisAttributes *)task->attributes)->combine != COMBINE_SET;
        return picked * (1 + reads_them) + operand_bytes(&inputs[1]) + operand_bytes(&inputs[2]);
    }
    for (int i = 0; i < task->input_count; i++)
        if (i == 0 || inputs[i].address != inputs[0].address)
            bytes += operand_bytes(&inputs[i]);
    for (int i = 1; i < primitive_result_count(task->primitive); i++)
        bytes += operand_bytes(&task->further_outputs[i - 1]);
    return bytes + (task->epilogue && task->epilogue->residual ? operand_bytes(&task->output) : 0);
}

bool kernel_hand_over(Runtime *runtime, Device *device, const Task *task) {
    runtime->host.bytes_moved += (uint64_t)task_bytes(task);
    return device->run(device, task);
}

static inline bool run_task(Runtime *runtime, Device *device, const Task *task) {
    if (primitive_is_elementwise(task->primitive))
        return run_elementwise(runtime, device, task);
    const Descriptor *descriptor = descriptor_of(task->primitive);
    if (descriptor->overwrites && task->output.address != task->inputs[0].address &&
        !kernel_copy(runtime, device, &task->output, &task->inputs[0], COMBINE_SET))
        return false;
    runtime->may_yet_fail |= descriptor->fallible && device != runtime->cpu;
    bool done = (descriptor->run ? descriptor->run : kernel_hand_over)(runtime, device, task);
    runtime->host_pool.kernel++;
    return done;
}

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static bool report_time(Runtime *runtime, Device *device, const char *kernel, Site site, double start) {
    if (device->synchronize && !device->synchronize(device))
        return false;
    runtime->hooks.ran(runtime->hooks.owner, kernel, site, seconds_now() - start);
    return true;
}

bool kernel_run(Runtime *runtime, Device *device, const Task *task) {
    runtime->counters.kernels++;
    double start = UNLIKELY(runtime->hooks.ran) ? seconds_now() : 0;
    return run_task(runtime, device, task) &&
           (LIKELY(!runtime->hooks.ran) ||
            report_time(runtime, device, primitive_name(task->primitive), task->site, start));
}

bool kernel_run_group(Runtime *runtime, Device *device, const Group *group, void *compiled, const GroupRun *run,
                      Site site) {
    runtime->counters.kernels++;
    runtime->host.bytes_moved += (uint64_t)group_bytes(group, run, true);
    double start = UNLIKELY(runtime->hooks.ran) ? seconds_now() : 0;
    return device->run_group(device, compiled, run) &&
           (LIKELY(!runtime->hooks.ran) ||
            report_time(runtime, device, group->has_rows ? "fused rows" : "fused elementwise", site, start));
}
