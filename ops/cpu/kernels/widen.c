/* Narrow dtypes have no kernels of their own: they are converted on the way in and out. */
#include "ops/cpu/cpu.h"

enum { MAX_OPERANDS = 4 };

/* A dense copy of an operand's distinct elements: an axis that is broadcast stays so. */
typedef struct WideCopy {
    int64_t sizes[MAX_RANK], strides[MAX_RANK];
    int64_t count, offset;
} WideCopy;

static void plan_copy(WideCopy *copy, const Operand *operand, int64_t *bytes) {
    copy->count = 1;
    for (int axis = operand->rank; axis-- > 0;) {
        bool is_broadcast = operand->strides[axis] == 0 && operand->sizes[axis] > 1;
        copy->sizes[axis] = is_broadcast ? 1 : operand->sizes[axis];
        copy->strides[axis] = is_broadcast ? 0 : copy->count;
        copy->count *= copy->sizes[axis];
    }
    copy->offset = *bytes;
    *bytes += align_up(copy->count * dtype_size(dtype_family(operand->dtype)));
}

bool cpu_run_widened(Cpu *cpu, const Task *task, Kernel *kernel) {
    int count = task->input_count;
    Operand operands[MAX_OPERANDS];
    WideCopy copies[MAX_OPERANDS];
    int64_t bytes = 0;
    for (int k = 0; k <= count; k++) {
        operands[k] = k < count ? task->inputs[k] : task->output;
        if (dtype_family(operands[k].dtype) != operands[k].dtype)
            plan_copy(&copies[k], &operands[k], &bytes);
    }
    if ((size_t)bytes >= cpu->widened.size && !cpu_grow_scratch(cpu, &cpu->widened, (size_t)bytes))
        return false;
    for (int k = 0; k <= count; k++) {
        Operand narrow = operands[k], *wide = &operands[k];
        if (dtype_family(narrow.dtype) == narrow.dtype)
            continue;
        wide->address = cpu->widened.bytes + copies[k].offset;
        wide->strides = copies[k].strides;
        wide->dtype = dtype_family(narrow.dtype);
        Operand distinct = *wide;
        distinct.sizes = copies[k].sizes;
        /* A scatter finds its first input in its output. */
        if (copies[k].count > 0 && (task->primitive == PRIMITIVE_SCATTER ? k > 0 : k < count))
            cpu_convert(cpu, &distinct, &narrow);
    }
    Task widened = *task;
    widened.inputs = operands;
    widened.output = operands[count];
    if (!kernel(cpu, &widened))
        return false;
    if (widened.output.dtype != task->output.dtype)
        cpu_convert(cpu, &task->output, &widened.output);
    return true;
}
