#include "cuda/runtime/commands.h"

#include "cuda/runtime/kernels.h"

#include <string.h>

/* Enough blocks to even out the load, and few enough that each does several items of a large array. */
enum { MOST_BLOCKS_PER_MULTIPROCESSOR = 256 };

bool command_issue(Gpu *gpu, const Command *command, const void *arguments) {
    if (!command->kernel)
        return command->issue(gpu, arguments);
    void *parameters[] = {(void *)arguments};
    return DRIVER(gpu, cuLaunchKernel, command->kernel->function, command->blocks, 1, 1, BLOCK_THREADS, 1, 1, 0,
                  gpu->stream, parameters, NULL);
}

static bool copy_fault(Gpu *gpu) {
    return DRIVER(gpu, cuMemcpyDtoHAsync, gpu->fault_copy, (CUdeviceptr)gpu->fault, sizeof(Fault), gpu->stream) &&
           DRIVER(gpu, cuEventRecord, gpu->fault_copied, gpu->stream);
}

bool commands_follow_fault(Gpu *gpu) {
    gpu->fault_awaited = true;
    if (!gpu->holding || gpu->held.commands.count == 0)
        return copy_fault(gpu);
    gpu->held.fallible_end = gpu->held.commands.count;
    return true;
}

bool commands_copy_fault_at(Gpu *gpu, const CommandList *list, size_t end) {
    return end != list->fallible_end || copy_fault(gpu);
}

bool commands_issue(Gpu *gpu, const CommandList *list, size_t first, size_t end) {
    for (size_t i = first; i < end; i++)
        if (!command_issue(gpu, &list->commands.items[i], command_arguments(list, i)) ||
            !commands_copy_fault_at(gpu, list, i + 1))
            return false;
    return true;
}

bool command_list_add(Gpu *gpu, CommandList *list, Command command, const void *arguments) {
    size_t word_count = divide_up(command.size, sizeof(uint64_t));
    command.offset = list->words.count;
    if (!array_reserve(gpu->host->allocator, &list->words, word_count) ||
        !array_push(gpu->host->allocator, &list->commands, command))
        return false;
    memcpy(list->words.items + command.offset, arguments, command.size);
    list->words.count += word_count;
    return true;
}

bool command_submit(Gpu *gpu, Command command, const void *arguments) {
    if (gpu->host->rehearsing || (gpu->holding && command_list_add(gpu, &gpu->held, command, arguments)))
        return true;
    if (!commands_release(gpu))
        return false;
    gpu_count(gpu, "cuda_launches");
    return command_issue(gpu, &command, arguments);
}

bool commands_prepare(Gpu *gpu) {
    if (!gpu->has_lost_commands && !kernels_build(gpu)) {
        gpu->has_lost_commands = true;
        gpu->loss = *gpu->host->error;
        gpu->holding = false;
    }
    if (gpu->has_lost_commands)
        *gpu->host->error = gpu->loss;
    return !gpu->has_lost_commands;
}

bool commands_release(Gpu *gpu) {
    if (!commands_prepare(gpu))
        return false;
    if (!gpu->holding)
        return true;
    gpu->holding = false;
    gpu_count_many(gpu, "cuda_launches", gpu->held.commands.count);
    return commands_issue(gpu, &gpu->held, 0, gpu->held.commands.count);
}

void command_list_free(Gpu *gpu, CommandList *list) {
    array_free(gpu->host->allocator, &list->commands);
    array_free(gpu->host->allocator, &list->words);
}

bool launch(Gpu *gpu, const Kernel *kernel, int64_t blocks, const void *arguments, size_t size) {
    if (!kernel)
        return false;
    if (blocks > INT32_MAX)
        return error_set(gpu->host->error, ERROR_VALUE, "the operation is too large for the GPU: it needs %lld blocks",
                         (long long)blocks);
    return blocks == 0 || command_submit(gpu, (Command){.kernel = kernel, .blocks = blocks, .size = size}, arguments);
}

bool launch_over(Gpu *gpu, const Kernel *kernel, int64_t count, const void *arguments, size_t size) {
    int64_t most = (int64_t)gpu->multiprocessors * MOST_BLOCKS_PER_MULTIPROCESSOR;
    return launch(gpu, kernel, smaller(divide_up(count, BLOCK_THREADS), most), arguments, size);
}
