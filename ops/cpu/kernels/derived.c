#include "ops/cpu/kernels/derived.h"

#include "ops/device/derived.h"

/* A task whose inputs have been converted keeps the blocks of the originals. */
static bool lies_in(const Block *block, const Operand *operand) {
    return block && (uintptr_t)operand->address - (uintptr_t)block->address < pool_block_size(block);
}

const void *cpu_derived(Cpu *cpu, const Task *task, int input, const Recipe *recipe, const void *context) {
    const Operand *source = &task->inputs[input];
    if (!task->blocks || !lies_in(task->blocks[input], source))
        return NULL;

    int64_t key[DERIVED_KEY_WORDS] = {(intptr_t)recipe->fill, (int64_t)recipe->size, (intptr_t)source->address,
                                      source->dtype, (intptr_t)cpu->vectors.float32->multiply};
    int length = 5;
    for (size_t i = 0; i < COUNT_OF(recipe->parameters); i++)
        key[length++] = recipe->parameters[i];
    /* An axis that only repeats the elements, as a batch does a weight, makes no difference. */
    for (int axis = 0; axis < source->rank; axis++) {
        bool repeats = source->strides[axis] == 0 || source->sizes[axis] == 1;
        key[length++] = repeats ? 1 : source->sizes[axis];
        key[length++] = repeats ? 0 : source->strides[axis];
    }

    Derived *derived = derived_find(cpu->host->pool, task->blocks[input], key, length, recipe->size);
    if (!derived)
        return NULL;
    if (!derived->is_filled) {
        recipe->fill(cpu, derived->memory->address, context);
        derived->is_filled = !cpu->abandoned;
    }
    return derived->memory->address;
}
