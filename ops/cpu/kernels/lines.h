/* A dense array, seen as the lines that run along one of its axes. */
#pragma once

#include "ops/cpu/cpu.h"

typedef struct Lines {
    int64_t count, length, stride;
} Lines;

static inline Lines lines_along(const Operand *operand, int axis) {
    if (operand->rank == 0)
        return (Lines){1, 1, 1};
    int64_t stride = product_of(operand->sizes + axis + 1, operand->rank - axis - 1);
    return (Lines){product_of(operand->sizes, axis) * stride, operand->sizes[axis], stride};
}

/* The offset of a line's first element. */
static inline int64_t line_start(Lines lines, int64_t line) {
    return lines.stride == 1 ? line * lines.length : line + line / lines.stride * lines.stride * (lines.length - 1);
}

/* Copies an array whose lines are strided to one where each is dense, or with `restores` back again. */
static inline void lines_rearrange(Cpu *cpu, Lines lines, Dtype dtype, void *strided, void *dense, bool restores) {
    int64_t block = lines.stride * lines.length, sizes[] = {lines.count / lines.stride, lines.stride, lines.length};
    Operand ends[] = {{dense, sizes, (int64_t[]){block, lines.length, 1}, 3, dtype, false},
                      {strided, sizes, (int64_t[]){block, 1, lines.stride}, 3, dtype, false}};
    cpu_convert(cpu, &ends[restores], &ends[!restores]);
}
