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
    /* With a thousand rows under way, a longer one is reckoned to have left the L2 cache before its next pass. */
    LONGEST_CACHED_ROW = 32 << 10,
};

typedef struct GroupArguments {
    GroupHeader header;
    char
        rest[GROUP_MAX_OPERANDS * sizeof(Slot) + SPACE_AXES * (sizeof(Divider) + GROUP_MAX_OPERANDS * sizeof(int64_t))];
} GroupArguments;

_Static_assert(sizeof(GroupArguments) <= LARGEST_KERNEL_ARGUMENT, "a kernel's argument must fit in constant memory");

static bool moves_as_vector(const GroupRun *run, const Step *step, int lanes) {
    const int64_t *strides = run->strides[step->operand];
    int64_t size = dtype_size(step->dtype), alignment = smaller(size * lanes, WIDEST_ACCESS);
    uint64_t distances = (uintptr_t)run->addresses[step->operand];
    for (int axis = 0; axis < run->rank - 1; axis++)
        distances |= strides[axis] * size;
    return strides[run->rank - 1] == 1 && distances % alignment == 0;
}

/* Such an operand, like a bias, comes from the cache. */
static bool is_repeated(const GroupRun *run, const Step *step) {
    return run->rank > 1 && run->strides[step->operand][0] == 0;
}

/* Lanes pay if most of what varies along the innermost axis can move as vectors. */
static bool try_lanes(const Group *group, const GroupRun *run, int lanes, Premises *premises) {
    uint32_t vectors = 0;
    int balance = 0;
    if (run->sizes[run->rank - 1] % lanes != 0)
        return false;
    for (const Step *step = group->steps; step < group->steps + group->step_count; step++) {
        bool is_column_sum = group->has_columns && step->per_row;
        if (!step_is_transfer(step) || is_column_sum || run->strides[step->operand][run->rank - 1] == 0)
            continue;
        if (lanes > LANES && dtype_size(step->dtype) * lanes > WIDEST_ACCESS && !is_repeated(run, step))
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

static bool try_any_lanes(const Group *group, const GroupRun *run, Premises *premises) {
    bool is_short = group->step_count <= MOST_REPEATED_STEPS;
    return (is_short && try_lanes(group, run, 2 * LANES, premises)) || try_lanes(group, run, LANES, premises);
}

static Premises choose_premises(const Gpu *gpu, const Group *group, const GroupRun *run, int row_rank, int64_t points) {
    Premises premises = {
        .lanes = 1, .long_index = needs_long_index(gpu, group_reach(group, run)), .straight_rows = row_rank == 1};
    if (gpu->features.vectors && points >= FEWEST_VECTOR_POINTS && !try_any_lanes(group, run, &premises))
        premises.long_rows = group->step_count <= MOST_REPEATED_STEPS && group->has_rows;
    return premises;
}

/* In a chain one block does all of a group, so lanes pay however small that is. */
static void note_premises_for_chain(Gpu *gpu, const Group *group, const GroupRun *run, Premises premises) {
    _Static_assert(sizeof premises == sizeof(uint64_t), "a command's note holds them");
    if (!gpu->holding || gpu->host->rehearsing)
        return;
    if (gpu->features.vectors && premises.lanes == 1)
        try_any_lanes(group, run, &premises);
    memcpy(&gpu->held.commands.items[gpu->held.commands.count - 1].note, &premises, sizeof premises);
}

/* Whether most inputs have neighbouring rows closer together than the neighbouring points of a row. */
static bool rows_lie_across(const Group *group, const GroupRun *run, int row_rank) {
    int inner = run->rank - 1, outer = inner - row_rank, balance = 0;
    for (const Step *step = group->steps; outer >= 0 && step < group->steps + group->step_count; step++) {
        const int64_t *strides = run->strides[step->operand];
        if (step->kind == STEP_LOAD && step_is_transfer(step) && strides[inner] != 0 && strides[outer] != 0)
            balance += llabs(strides[outer]) < llabs(strides[inner]) ? 1 : -1;
    }
    return balance > 0;
}

static const Kernel *group_kernel(Gpu *gpu, const Group *group, Premises premises) {
    GroupKey key;
    size_t used = offsetof(Group, steps) + group->step_count * sizeof(Step),
           key_size = offsetof(GroupKey, group) + used;
    key.premises = premises;
    memcpy(&key.group, group, used);
    const Kernel *kernel = kernel_find(gpu, KERNEL_OF_GROUP, &key, key_size);
    if (!kernel) {
        Buffer text = {.allocator = gpu->host->allocator};
        group_write_text(group, premises, &text);
        kernel = kernel_add(gpu, KERNEL_OF_GROUP, &key, key_size, &text, GROUP_KERNEL_NAME);
        buffer_free(&text);
    }
    return kernel;
}

/* Fills all but the teams, and gives the argument's size. */
static size_t describe_operands(const Group *group, const GroupRun *run, int row_rank, GroupArguments *arguments) {
    size_t count = group->input_count + group->output_count, axis_size = sizeof(Divider) + count * sizeof(int64_t);
    size_t size = count * sizeof(Slot) + SPACE_AXES * axis_size;
    arguments->header = (GroupHeader){.rank = run->rank, .row_rank = row_rank};
    memset(arguments->rest, 0, size);
    for (const Step *step = group->steps; step < group->steps + group->step_count; step++) {
        char *slot = arguments->rest + step->operand * sizeof(Slot);
        if (step_is_transfer(step))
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
static bool launch_passes(Gpu *gpu, const Kernel *kernel, const Passes *passes, GroupArguments *arguments,
                          size_t size) {
    Teams *teams = &arguments->header.teams;
    if (teams->parts == 1)
        return launch(gpu, kernel, teams->tiles, arguments, size);
    for (teams->pass = 0; teams->pass < passes->analysis.levels || teams->pass == passes->storing; teams->pass++)
        if (!launch(gpu, kernel, (int64_t)teams->tiles * teams->parts, arguments, size))
            return false;
    teams->pass = passes->analysis.levels + 1;
    return !passes->stores_rows || launch(gpu, kernel, teams->tiles, arguments, size);
}

/* The parts of each column lie side by side, so that a group of rows sums them. */
static bool sum_parts(Gpu *gpu, const Step *sum, void *parts, void *output, int64_t columns, int64_t part_count) {
    const Group group = {
        .step_count = 3,
        .input_count = 1,
        .output_count = 1,
        .has_rows = true,
        .steps = {{.kind = STEP_LOAD, .dtype = wide_dtype(sum->dtype)},
                  {.kind = STEP_REDUCE, .primitive = sum->primitive, .dtype = sum->dtype, .per_row = true},
                  {.kind = STEP_STORE, .dtype = sum->dtype, .per_row = true, .operand = 1, .arguments = {1}}},
    };
    const GroupRun run = {
        .rank = 2, .sizes = {columns, part_count}, .addresses = {parts, output}, .strides = {{part_count, 1}, {1, 0}}};
    return group_launch(gpu, &group, &run, 1);
}

static bool launch_columns(Gpu *gpu, const Group *group, const GroupRun *run, const Kernel *kernel, int lanes,
                           GroupArguments *arguments, size_t size) {
    Teams *teams = &arguments->header.teams;
    const int64_t depth = product_of(run->sizes, run->column_rank);
    const int64_t columns = product_of(run->sizes + run->column_rank, run->rank - run->column_rank);
    int sums = 0;
    for (int i = 0; i < group->step_count; i++)
        sums += group->steps[i].kind == STEP_REDUCE;
    if (!teams_arrange_columns(gpu, teams, columns / lanes, depth, (size_t)sums * lanes * sizeof(uint64_t)) ||
        !launch(gpu, kernel, (int64_t)teams->tiles * teams->parts, arguments, size))
        return false;
    uint64_t *parts = teams->partials;
    for (const Step *step = group->steps; teams->parts > 1 && step < group->steps + group->step_count; step++) {
        if (step->kind != STEP_STORE || !step->per_row)
            continue;
        if (!sum_parts(gpu, &group->steps[step->arguments[0]], parts, run->addresses[step->operand], columns,
                       teams->parts))
            return false;
        parts += columns * teams->parts;
    }
    return true;
}

static const Step *argument_if(const Group *group, const Step *step, int argument, StepKind kind, Primitive primitive) {
    const Step *found = step ? &group->steps[step->arguments[argument]] : NULL;
    return found && found->kind == kind && found->primitive == primitive ? found : NULL;
}

/* Turns each sum of exp(x - max(x)) into a reduction of x by PRIMITIVE_EXP, which needs no earlier pass. */
static void sum_exponentials_at_once(Group *group) {
    for (Step *sum = group->steps; sum < group->steps + group->step_count; sum++) {
        if (sum->kind != STEP_REDUCE || sum->primitive != PRIMITIVE_ADD)
            continue;
        const Step *power = argument_if(group, sum, 0, STEP_COMPUTE, PRIMITIVE_EXP);
        const Step *shifted = argument_if(group, power, 0, STEP_COMPUTE, PRIMITIVE_SUBTRACT);
        const Step *peak = argument_if(group, shifted, 1, STEP_REDUCE, PRIMITIVE_MAXIMUM);
        if (peak && peak->arguments[0] == shifted->arguments[0] && peak->dtype == DTYPE_FLOAT32 &&
            sum->dtype == DTYPE_FLOAT32) {
            sum->primitive = PRIMITIVE_EXP;
            sum->arguments[0] = peak->arguments[0];
        }
    }
}

bool group_launch(Gpu *gpu, const Group *group, const GroupRun *run, int row_rank) {
    int64_t rows = 1, length = 1;
    for (int axis = 0; axis < run->rank; axis++)
        *(axis < run->rank - row_rank ? &rows : &length) *= run->sizes[axis];
    const int64_t loaded = group->has_rows ? group_bytes(group, run, false) : 0;
    const bool outgrows_cache = loaded / rows > LONGEST_CACHED_ROW;
    Group with_fewer_passes;
    if (outgrows_cache) {
        with_fewer_passes = *group;
        sum_exponentials_at_once(&with_fewer_passes);
        group = &with_fewer_passes;
    }
    Premises premises = choose_premises(gpu, group, run, row_rank, rows * length);
    const Kernel *kernel = group_kernel(gpu, group, premises);
    if (!kernel)
        return false;

    GroupArguments arguments;
    size_t size = describe_operands(group, run, row_rank, &arguments);
    Teams *teams = &arguments.header.teams;
    if (group->has_columns)
        return launch_columns(gpu, group, run, kernel, premises.lanes, &arguments, size);
    if (!group->has_rows) {
        teams->rows = rows * length / premises.lanes;
        if (!launch_over(gpu, kernel, teams->rows, &arguments, size))
            return false;
        if (teams->rows > 0)
            note_premises_for_chain(gpu, group, run, premises);
        return true;
    }
    Passes passes;
    group_find_passes(group, &passes);
    if (outgrows_cache)
        gpu->host->bytes_moved += loaded * (larger(passes.analysis.levels, passes.storing + 1) - 1);
    return teams_arrange(gpu, teams, rows, length / premises.lanes, rows_lie_across(group, run, row_rank),
                         passes.analysis.reductions) &&
           launch_passes(gpu, kernel, &passes, &arguments, size);
}
