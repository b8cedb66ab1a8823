#include "cuda/tasks/geometry.h"

#include "cuda/runtime/memory.h"

#include <stdlib.h>

_Static_assert((int)SPACE_AXES == (int)MAX_RANK && (int)WINDOW_AXES == (int)MAX_WINDOW_RANK,
               "the kernels' limits must be those of tensors");

enum {
    POINTS_PER_THREAD = 4,         /* Aimed at, where there are rows enough to fill the GPU. */
    FEWEST_POINTS_IN_A_PART = 16,  /* For each thread: a split costs further launches. */
    MOST_POINTS_PER_THREAD = 512,  /* A thread adds its points one by one, so this bounds the rounding error. */
    BLOCKS_PER_MULTIPROCESSOR = 8, /* That fill it. */
    LARGEST_TEAM_ACROSS_LOG = 3,   /* Leaves a warp's worth of neighbouring rows in a block. */
    MOST_PARTS = 4096,
};

Divider divider_for(int64_t size) {
    Divider divider = {.size = size};
    if (size > 0 && size <= INT32_MAX) {
        divider.shift = ceiling_log(size);
        divider.multiplier = (uint32_t)(((((uint64_t)1 << divider.shift) - size) << 32) / size + 1);
    }
    return divider;
}

int64_t count_axes(const Operand *operand, int first, int end) {
    int64_t count = 1;
    for (int axis = first; axis < end; axis++)
        count *= operand->sizes[axis];
    return count;
}

int64_t operand_reach(const Operand *operand) {
    int64_t count = 1, distance = 0;
    for (int axis = 0; axis < operand->rank; axis++) {
        count *= operand->sizes[axis];
        distance += llabs(operand->strides[axis]) * larger(operand->sizes[axis] - 1, 0);
    }
    return larger(count, distance);
}

int64_t task_reach(const Task *task) {
    int64_t reach = operand_reach(&task->output);
    for (int i = 0; i < task->input_count; i++)
        reach = larger(reach, operand_reach(&task->inputs[i]));
    return reach;
}

Lines lines_along(const Operand *operand, int axis) {
    return (Lines){operand_count(operand), divider_for(operand->sizes[axis]),
                   divider_for(count_axes(operand, axis + 1, operand->rank))};
}

Operand dense_operand(void *address, Dtype dtype, const Operand *like, int64_t strides[MAX_RANK]) {
    for (int axis = 0; axis < like->rank; axis++)
        strides[axis] = count_axes(like, axis + 1, like->rank);
    return (Operand){.address = address, .sizes = like->sizes, .strides = strides, .rank = like->rank, .dtype = dtype};
}

Dtype wide_dtype(Dtype dtype) {
    if (dtype == DTYPE_BOOL || dtype_size(dtype) >= 4)
        return dtype;
    return dtype_is_half(dtype) ? DTYPE_FLOAT32 : dtype_kind(dtype) == KIND_SIGNED ? DTYPE_INT32 : DTYPE_UINT32;
}

Dtype opaque_dtype(Dtype dtype) {
    if (dtype_is_complex(dtype)) /* It is aligned only as its parts are. */
        return dtype;
    switch (dtype_size(dtype)) {
    case 1: return DTYPE_UINT8;
    case 2: return DTYPE_UINT16;
    case 4: return DTYPE_UINT32;
    default: return DTYPE_UINT64;
    }
}

const char *combine_type(Combine combine) {
    static const char *const types[] = {[COMBINE_SET] = "Set",
                                        [COMBINE_ADD] = "Add",
                                        [COMBINE_MULTIPLY] = "Multiply",
                                        [COMBINE_MAXIMUM] = "Maximum",
                                        [COMBINE_MINIMUM] = "Minimum"};
    return types[combine];
}

void space_add_axis(GroupRun *run, int fixed, int64_t size, const int64_t *strides, int count) {
    if (size == 1)
        return;
    bool merges = run->rank > fixed;
    for (int operand = 0; merges && operand < count; operand++)
        merges = run->strides[operand][run->rank - 1] == strides[operand] * size;
    if (!merges)
        run->sizes[run->rank++] = 1;
    run->sizes[run->rank - 1] *= size;
    for (int operand = 0; operand < count; operand++)
        run->strides[operand][run->rank - 1] = strides[operand];
}

static bool share_rows(Gpu *gpu, Teams *teams, int64_t rows, int64_t length, bool across) {
    int64_t enough_blocks = (int64_t)gpu->multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
    int64_t size_log = ceiling_log(length / (rows < enough_blocks ? 1 : POINTS_PER_THREAD));
    size_log = smaller(size_log, BLOCK_THREADS_LOG);
    if (across)
        size_log = smaller(size_log, larger(LARGEST_TEAM_ACROSS_LOG, BLOCK_THREADS_LOG - ceiling_log(rows)));

    int64_t tiles = divide_up(rows, BLOCK_THREADS >> size_log), points = length >> size_log;
    int64_t parts = smaller(enough_blocks / tiles, points / FEWEST_POINTS_IN_A_PART);
    parts = larger(1, smaller(larger(parts, points / MOST_POINTS_PER_THREAD), MOST_PARTS));
    if (tiles * parts > INT32_MAX)
        return error_set(gpu->host->error, ERROR_VALUE, "a reduction of %lld rows is too large for the GPU",
                         (long long)rows);
    *teams =
        (Teams){.rows = rows, .length = length, .parts = parts, .tiles = tiles, .size_log = size_log, .across = across};
    return true;
}

static bool take_partials(Gpu *gpu, Teams *teams, ScratchKind kind, size_t part_size) {
    if (teams->parts > 1)
        teams->partials = gpu_scratch(gpu, kind, teams->rows * teams->parts * part_size);
    return teams->parts == 1 || teams->partials;
}

bool teams_arrange(Gpu *gpu, Teams *teams, int64_t rows, int64_t length, bool across, int reductions) {
    return share_rows(gpu, teams, rows, length, across) &&
           take_partials(gpu, teams, SCRATCH_PARTIALS, reductions * sizeof(Slot));
}

bool teams_arrange_columns(Gpu *gpu, Teams *teams, int64_t columns, int64_t depth, size_t part_size) {
    return share_rows(gpu, teams, columns, depth, true) && take_partials(gpu, teams, SCRATCH_COLUMN_PARTS, part_size);
}
