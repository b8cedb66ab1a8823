/* From operands to what kernels are told about them. */
#pragma once

#include "cuda/runtime/gpu.h"

Divider divider_for(int64_t size);

/* The product of the sizes of the axes from `first` up to `end`. */
int64_t count_axes(const Operand *operand, int first, int end);

/* No less than the number of an operand's elements, and than the distance between any two. */
int64_t operand_reach(const Operand *operand);

/* The greatest among a task's operands. */
int64_t task_reach(const Task *task);

/* A dense operand, seen as lines along `axis`. */
Lines lines_along(const Operand *operand, int axis);

/* Dense memory of the shape of `like`. The result points to `strides`, which this fills. */
Operand dense_operand(void *address, Dtype dtype, const Operand *like, int64_t strides[MAX_RANK]);

/* Some memory, up to `end`. */
typedef struct Region {
    uintptr_t start, end;
} Region;

static inline Region region_at(const void *address, int64_t size) {
    return (Region){(uintptr_t)address, (uintptr_t)address + size};
}

static inline bool regions_meet(Region a, Region b) {
    return (a.start < b.end) & (b.start < a.end);
}

/* The least power of two that is not below `value`, as an exponent. */
static inline int ceiling_log(int64_t value) {
    return value <= 1 ? 0 : 64 - __builtin_clzll(value - 1);
}

/* The dtype that `dtype` is computed in. */
Dtype wide_dtype(Dtype dtype);

/* One dtype for all those of a size, so that they share the kernels that only move elements. */
Dtype opaque_dtype(Dtype dtype);

/* How kernel text names a way of combining. */
const char *combine_type(Combine combine);

/* Adds an inner axis to the space of `run`, with a stride for each of `count` operands. It drops an axis of size 1, and
 * merges one with the axis before if it can, unless that is among the first `fixed`. */
void space_add_axis(GroupRun *run, int fixed, int64_t size, const int64_t *strides, int count);

/* Shares `rows` rows of `length` points among threads, with room for the partial results of `reductions`. */
bool teams_arrange(Gpu *gpu, Teams *teams, int64_t rows, int64_t length, bool across, int reductions);

/* The same for columns, which lie across. The partial results of one take `part_size` bytes for each part. */
bool teams_arrange_columns(Gpu *gpu, Teams *teams, int64_t columns, int64_t depth, size_t part_size);
