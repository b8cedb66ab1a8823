/* All computation reaches the stream through here: at once, or at the end of a plan, where it may be replayed. */
#pragma once

#include "cuda/runtime/gpu.h"

/* Launches blocks of BLOCK_THREADS threads, with a copy of `arguments`. A NULL kernel is an error already set. */
bool launch(Gpu *gpu, const Kernel *kernel, int64_t blocks, const void *arguments, size_t size);

/* The same, for a kernel that visits `count` items with FOR_EACH. */
bool launch_over(Gpu *gpu, const Kernel *kernel, int64_t count, const void *arguments, size_t size);

bool command_submit(Gpu *gpu, Command command, const void *arguments);

/* Puts one command on the stream, or those of `list` from `first` up to `end` with the copy of the fault among them. */
bool command_issue(Gpu *gpu, const Command *command, const void *arguments);
bool commands_issue(Gpu *gpu, const CommandList *list, size_t first, size_t end);

/* Issues what is being held, and holds no more for this run of the plan. Anything else that uses the stream must
 * come after this. */
bool commands_release(Gpu *gpu);

/* Builds the kernels of what is being held. If that fails, or has failed in this plan, none of it is ever issued. */
bool commands_prepare(Gpu *gpu);

/* False, with no error, if there is no memory. */
bool command_list_add(Gpu *gpu, CommandList *list, Command command, const void *arguments);

/* To be called after a task that can set the fault. It has that copied to the host as soon as the task has run, so that
 * the host can learn of it without waiting for later work. In a plan, only the last such task is followed. */
bool commands_follow_fault(Gpu *gpu);

/* Puts that copy on the stream, if it is due after the commands of `list` up to `end`. */
bool commands_copy_fault_at(Gpu *gpu, const CommandList *list, size_t end);

void command_list_free(Gpu *gpu, CommandList *list);

static inline void *command_arguments(const CommandList *list, size_t index) {
    return list->words.items + list->commands.items[index].offset;
}
