#include "ops/cpu/kernels/winograd.h"

#include <math.h>

enum {
    FEWEST_CHANNELS = 32, /* With fewer, the transforms cost more than they save. */
    FINEST_FRACTION = 256,
    PIECE = 64,
};

static bool piece_is_round(const Cpu *cpu, const Operand *operand, int64_t first) {
    float values[PIECE];
    int64_t count = smaller(PIECE, operand_count(operand) - first);
    if (count > 0)
        block_convert(&cpu->vectors, DTYPE_FLOAT32, dense_stream(values, 0), operand->dtype,
                      stream_at(dense_stream(operand->address, 0), operand->dtype, 0, first), 1, count);
    for (int64_t i = 0; i < count; i++)
        if (values[i] * FINEST_FRACTION != truncf(values[i] * FINEST_FRACTION))
            return false;
    return true;
}

/* The plain sum is exact on whole numbers and simple fractions, and people rely on that. The transforms would round.
 * Any other data shows itself within the first few elements of one input or the other. */
static bool inputs_are_round(const Cpu *cpu, const Operand inputs[2]) {
    int64_t count = larger(operand_count(&inputs[0]), operand_count(&inputs[1]));
    for (int64_t first = 0; first < count; first += PIECE)
        if (!piece_is_round(cpu, &inputs[0], first) || !piece_is_round(cpu, &inputs[1], first))
            return false;
    return true;
}

bool winograd_suits(const Cpu *cpu, const Task *task) {
    const Window *window = task->attributes;
    Convolution parts = convolution_of(task);
    int64_t channels = smaller(parts.image->sizes[1], parts.feature_map->sizes[1]) / window->groups;
    bool suits = window->rank == 2 && task->output.dtype != DTYPE_FLOAT64 && channels >= FEWEST_CHANNELS;
    for (int axis = 0; suits && axis < 2; axis++)
        suits = window->size[axis] == 3 && window->stride[axis] == 1 && window->dilation[axis] == 1;
    return suits && !inputs_are_round(cpu, task->inputs);
}
