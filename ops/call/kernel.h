/* Hands work to a device in the form that device.h promises, for both modes. */
#pragma once

#include "ops/call/descriptor.h"

/* Runs and counts one primitive. The inputs of an elementwise one need only broadcast to its output. */
bool kernel_run(Runtime *runtime, Device *device, const Task *task);

/* Gives the device a task that is not elementwise. A descriptor's `run` may end so. */
bool kernel_hand_over(Runtime *runtime, Device *device, const Task *task);

/* Part of another kernel's work: `output = input`, or with COMBINE_ADD `output += input`. The output may be strided. */
bool kernel_copy(Runtime *runtime, Device *device, const Operand *output, const Operand *input, Combine combine);

bool kernel_run_group(Runtime *runtime, Device *device, const Group *group, void *compiled, const GroupRun *run,
                      Site site);

/* The strides that broadcast `operand` to `rank` axes. */
static inline void operand_broadcast(const Operand *operand, int rank, int64_t strides[]) {
    int extra = rank - operand->rank;
    for (int axis = 0; axis < rank; axis++)
        strides[axis] = axis < extra || operand->sizes[axis - extra] == 1 ? 0 : operand->strides[axis - extra];
}

/* Merges the axes from `first` to `end` wherever all the operands step evenly across two, and drops those of size 1,
 * but leaves at least one. The result is stored from axis `into` on; gives where it ends. */
static inline int merge_axes(int64_t sizes[], int64_t strides[][MAX_RANK], int operand_count, int first, int end,
                             int into) {
    int next = into;
    for (int axis = first; axis < end; axis++) {
        int64_t size = sizes[axis];
        if (size == 1)
            continue;
        bool even = next > into;
        for (int i = 0; even && i < operand_count; i++)
            even = strides[i][next - 1] == strides[i][axis] * size;
        if (even)
            sizes[next - 1] *= size;
        else
            sizes[next++] = size;
        for (int i = 0; i < operand_count; i++)
            strides[i][next - 1] = strides[i][axis];
    }
    if (next > into)
        return next;
    sizes[into] = 1;
    for (int i = 0; i < operand_count; i++)
        strides[i][into] = 0;
    return into + 1;
}
