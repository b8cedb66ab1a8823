#include "cuda/tasks/group.h"

#include "cuda/runtime/commands.h"
#include "cuda/runtime/kernels.h"
#include "cuda/tasks/geometry.h"
#include "cuda/tasks/group_text.h"

#include <stdlib.h>
#include <string.h>

enum {
    LANES = 4,                /* Twice as many where no element is wider than 16 bits. */
    MOST_REPEATED_STEPS = 24, /* A longer group keeps a thread busy as it is, and would be slow to compile. */
    WIDEST_ACCESS = 16,
    FEWEST_VECTOR_POINTS = 1 << 14, /* Below this, a launch takes the same time without, and needs no new kernel. */
    LARGEST_ARGUMENT = 4096,
};

typedef struct GroupArguments {
    GroupHeader header;
    char
        rest[GROUP_MAX_OPERANDS * sizeof(Slot) + SPACE_AXES * (sizeof(Divider) + GROUP_MAX_OPERANDS * sizeof(int64_t))];
} GroupArguments;

_Static_assert(sizeof(GroupArguments) <= LARGEST_ARGUMENT, "a kernel's argument must fit in constant memory");

static bool is_transfer(const Step *step) {
    return step->kind == STEP_STORE || (step->kind == STEP_LOAD && !step->immediate);
}

static bool moves_as_vector(const GroupRun *run, const Step *step, int lanes) {
    const int64_t *strides = run->strides[step->operand];
    int64_t size = dtype_size(step->dtype), alignment = smaller(size * lanes, WIDEST_ACCESS);
    uint64_t distances = (uintptr_t)run->addresses[step->operand];
    for (int axis = 0; axis < run->rank - 1; axis++)
        distances |= strides[axis] * size;
    return strides[run->rank - 1] == 1 && distances % alignment == 0;
}

/* Lanes pay if most of what varies along the innermost axis can move as vectors. */
static bool try_lanes(const Group *group, const GroupRun *run, int lanes, Premises *premises) {
    uint32_t vectors = 0;
    int balance = 0;
    if (run->sizes[run->rank - 1] % lanes != 0)
        return false;
    for (const Step *step = group->steps; step < group->steps + group->step_count; step++) {
        if (!is_transfer(step) || run->strides[step->operand][run->rank - 1] == 0)
            continue;
        if (lanes > LANES && dtype_size(step->dtype) * lanes > WIDEST_ACCESS)
            return false;
        bool is_vector = moves_as_vector(run, step, lanes);
        vectors |= (uint32_t)is_vector << step->operand;
        balance += is_vector ? 1 : -1;
    }
    if (balance > 0) {
        premises->vectors = vectors;
        premises->lanes = lanes;
    }
    return balance > 0;
}

static int64_t group_reach(const Group *group, const GroupRun *run) {
    int64_t reach = 0;
    for (int i = 0; i < group->input_count + group->output_count; i++)
        reach = larger(reach, operand_reach(&(Operand){.sizes = run->sizes, run->strides[i], run->rank}));
    return reach;
}

static Premises choose_premises(const Gpu *gpu, const Group *group, const GroupRun *run, int row_rank, int64_t points) {
    Premises premises = {
        .lanes = 1, .long_index = needs_long_index(gpu, group_reach(group, run)), .straight_rows = row_rank == 1};
    if (!gpu->features.vectors || points < FEWEST_VECTOR_POINTS)
        return premises;
    bool is_short = group->step_count <= MOST_REPEATED_STEPS;
    if (!(is_short && try_lanes(group, run, 2 * LANES, &premises)) && !try_lanes(group, run, LANES, &premises))
        premises.long_rows = is_short && group->has_rows;
    return premises;
}

/* Whether most inputs have neighbouring rows closer together than the neighbouring points of a row. */
static bool rows_lie_across(const Group *group, const GroupRun *run, int row_rank) {
    int inner = run->rank - 1, outer = inner - row_rank, balance = 0;
    for (const Step *step = group->steps; outer >= 0 && step < group->steps + group->step_count; step++) {
        const int64_t *strides = run->strides[step->operand];
        if (step->kind == STEP_LOAD && is_transfer(step) && strides[inner] != 0 && strides[outer] != 0)
            balance += llabs(strides[outer]) < llabs(strides[inner]) ? 1 : -1;
    }
    return balance > 0;
}

static CUfunction group_kernel(Gpu *gpu, const Group *group, Premises premises) {
    char key[sizeof premises + sizeof *group];
    size_t used = offsetof(Group, steps) + group->step_count * sizeof(Step);
    memcpy(key, &premises, sizeof premises);
    memcpy(key + sizeof premises, group, used);
    CUfunction function = kernel_find(gpu, key, sizeof premises + used);
    if (!function) {
        Buffer text = {.allocator = gpu->host->allocator};
        group_write_text(group, premises, &text);
        function = kernel_add(gpu, key, sizeof premises + used, &text, GROUP_KERNEL_NAME);
        buffer_free(&text);
    }
    return function;
}

/* Fills all but the teams, and gives the argument's size. */
static size_t describe_operands(const Group *group, const GroupRun *run, int row_rank, GroupArguments *arguments) {
    size_t count = group->input_count + group->output_count, axis_size = sizeof(Divider) + count * sizeof(int64_t);
    size_t size = count * sizeof(Slot) + SPACE_AXES * axis_size;
    arguments->header = (GroupHeader){.rank = run->rank, .row_rank = row_rank};
    memset(arguments->rest, 0, size);
    for (const Step *step = group->steps; step < group->steps + group->step_count; step++) {
        char *slot = arguments->rest + step->operand * sizeof(Slot);
        if (is_transfer(step))
            memcpy(slot, &run->addresses[step->operand], sizeof(void *));
        else if (step->kind == STEP_LOAD)
            memcpy(slot, run->addresses[step->operand], dtype_size(step->dtype));
    }
    char *next = arguments->rest + count * sizeof(Slot);
    for (int axis = run->rank; axis-- > 0; next += axis_size) {
        Divider divider = divider_for(run->sizes[axis]);
        memcpy(next, &divider, sizeof divider);
        for (size_t operand = 0; operand < count; operand++)
            memcpy(next + sizeof divider + operand * sizeof(int64_t), &run->strides[operand][axis], sizeof(int64_t));
    }
    return offsetof(GroupArguments, rest) + size;
}

/* Blocks cannot wait for each other, so each pass over split rows is a launch. */
static bool launch_passes(Gpu *gpu, CUfunction function, const Passes *passes, GroupArguments *arguments, size_t size) {
    Teams *teams = &arguments->header.teams;
    if (teams->parts == 1)
        return launch(gpu, function, teams->tiles, arguments, size);
    for (teams->pass = 0; teams->pass < passes->analysis.levels || teams->pass == passes->storing; teams->pass++)
        if (!launch(gpu, function, (int64_t)teams->tiles * teams->parts, arguments, size))
            return false;
    teams->pass = passes->analysis.levels + 1;
    return !passes->stores_rows || launch(gpu, function, teams->tiles, arguments, size);
}

bool group_launch(Gpu *gpu, const Group *group, const GroupRun *run, int row_rank) {
    int64_t rows = 1, length = 1;
    for (int axis = 0; axis < run->rank; axis++)
        *(axis < run->rank - row_rank ? &rows : &length) *= run->sizes[axis];
    Premises premises = choose_premises(gpu, group, run, row_rank, rows * length);
    CUfunction function = group_kernel(gpu, group, premises);
    if (!function)
        return false;

    GroupArguments arguments;
    size_t size = describe_operands(group, run, row_rank, &arguments);
    Teams *teams = &arguments.header.teams;
    if (!group->has_rows) {
        teams->rows = rows * length / premises.lanes;
        return launch_over(gpu, function, teams->rows, &arguments, size);
    }
    Passes passes;
    group_find_passes(group, &passes);
    return teams_arrange(gpu, teams, rows, length / premises.lanes, rows_lie_across(group, run, row_rank),
                         passes.analysis.reductions) &&
           launch_passes(gpu, function, &passes, &arguments, size);
}
