/* How a kernel keeps what it has made of an input, such as a packed weight, until that input changes. */
#pragma once

#include "ops/cpu/cpu.h"

typedef struct Recipe {
    /* Writes all `size` bytes. It may start jobs, and must read nothing of the tensors but the input's elements. */
    void (*fill)(Cpu *cpu, void *derived, const void *context);
    size_t size;
    int64_t parameters[6]; /* All that the bytes depend on, besides `fill` and the input. */
} Recipe;

/* The bytes that `recipe` makes of an input, aligned for vectors. They last until the kernel ends, whatever it
 * allocates. NULL if they are not kept: the first time, for memory that a host can write to, and when there is no room.
 * The kernel must then do without, and give the same result. */
const void *cpu_derived(Cpu *cpu, const Task *task, int input, const Recipe *recipe, const void *context);
