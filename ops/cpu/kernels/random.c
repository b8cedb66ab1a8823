#include "ops/primitives/formulas/random.h"

#include "ops/cpu/cpu.h"

static void fill_blocks(void *context, int64_t begin, int64_t end, __attribute__((unused)) int thread) {
    const Task *task = context;
    const RandomAttributes *attributes = task->attributes;
    bool is_normal = attributes->distribution == DISTRIBUTION_NORMAL;
    int64_t count = operand_count(&task->output);
    int lanes = task->output.dtype == DTYPE_FLOAT32 ? 4 : 2;
    for (int64_t index = begin; index < end; index++) {
        RandomBlock block = philox(attributes->seed, attributes->draw, (uint64_t)index);
        for (int lane = 0; lane < lanes && index * lanes + lane < count; lane++) {
            int64_t i = index * lanes + lane;
            if (attributes->distribution == DISTRIBUTION_BITS)
                ((uint64_t *)task->output.address)[i] = random_bits(block, lane);
            else if (lanes == 4)
                ((float *)task->output.address)[i] =
                    is_normal ? random_normal_float32(block, lane) : random_uniform_float32(block, lane);
            else
                ((double *)task->output.address)[i] =
                    is_normal ? random_normal_float64(block, lane) : random_uniform_float64(block, lane);
        }
    }
}

bool cpu_random(Cpu *cpu, const Task *task) {
    int64_t blocks = divide_up(operand_count(&task->output) * dtype_size(task->output.dtype), sizeof(RandomBlock));
    parallel_for(cpu, cpu_threads_for(cpu, blocks, 100), blocks, fill_blocks, (void *)task);
    return true;
}
