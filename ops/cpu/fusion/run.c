/* Cuts a group's run into tiles and shares them among threads. */
#include "ops/cpu/fusion/binding.h"
#include "ops/cpu/fusion/columns.h"

#include <string.h>

enum {
    CACHE_BYTES = 24 << 10,      /* What a tile's values may take of the L1 cache. */
    WHOLE_ROW_BYTES = 512 << 10, /* A row whose values fit in this is one tile. */
    MOST_POINTS = 2048,
    FEWEST_POINTS = 256,
    /* Each step on a row's own values is a call for every tile. With tiles cut to the L1 cache, those calls made a
     * layer norm of 768 columns 1.4 times as slow. */
    ROW_TILE_POINTS = 4096,
    NEAR_POINTS = 1 << 16,
    CACHED_POINTS = 1 << 22,
    CROSSING_COLUMNS = 64,
};

typedef struct Job {
    Run run;
    char *scratch;
    int64_t thread_bytes;
    uint8_t is_bound[MAX_THREADS];
    int64_t first_tile;
    Cell *partials; /* In a pass: for each tile of the row, for each reduction. */
    int reductions;
    const Columns *columns;
} Job;

static void run_range(Job *job, int64_t begin, int64_t end, int thread, int64_t share_offset) {
    const Run *run = &job->run;
    char *slots = job->scratch + thread * job->thread_bytes;
    Binding *binding = thread == 0 ? run->program->binding : (Binding *)(slots + slots_size(run));
    if (!job->is_bound[thread]) {
        binding_make(binding, run, slots);
        job->is_bound[thread] = true;
    }
    int64_t index[MAX_RANK];
    tiling_seek(&run->tiling, job->first_tile + begin, index);
    for (int64_t tile = begin; tile < end; tile++, tiling_advance(&run->tiling, index)) {
        binding_run_tile(binding, run, index, share_offset);
        if (!run->pass)
            continue;
        Cell *partial = job->partials + tile * job->reductions;
        for (int step = 0; step < run->program->group->step_count; step++)
            if (run->program->group->steps[step].kind == STEP_REDUCE && run->pass->runs[step])
                *partial++ = binding->partials[step];
    }
}

static void run_tiles(void *context, int64_t begin, int64_t end, int thread) {
    run_range(context, begin, end, thread, 0);
}

static void run_shares(void *context, int64_t begin, int64_t end, int thread) {
    Job *job = context;
    const Columns *columns = job->columns;
    int64_t tiles = tiling_count(&job->run.tiling), each = tiles / columns->shares, longer = tiles % columns->shares;
    for (int64_t share = begin; share < end; share++) {
        int64_t first = share * each + smaller(share, longer);
        columns_clear_share(columns, job->run.program, share);
        run_range(job, first, first + each + (share < longer), thread, share * columns->share_bytes);
    }
}

/* Bit i is set if input i lies where this output does. */
static int64_t inputs_under(const Group *group, const GroupRun *operands, int output) {
    int64_t inputs = 0;
    for (int input = 0; input < group->input_count; input++)
        inputs |= (int64_t)(operands->addresses[input] == operands->addresses[output]) << input;
    return inputs;
}

static bool works_in_place(const Group *group, const GroupRun *operands) {
    for (int output = group->input_count; output < group->input_count + group->output_count; output++)
        if (inputs_under(group, operands, output))
            return true;
    return false;
}

/* A pass makes the next level's reductions and this level's stores, and computes again whatever they need. In place,
 * all stores wait for the last pass. Gives whether there is anything to do. */
static bool choose_steps(Job *job, Pass *pass, int level) {
    const Group *group = job->run.program->group;
    const GroupAnalysis *analysis = &job->run.program->analysis;
    bool in_place = works_in_place(group, job->run.operands);
    for (int index = 0; index < group->step_count; index++) {
        const Step *step = &group->steps[index];
        int storing_level = in_place ? analysis->levels : analysis->level[index];
        pass->runs[index] = step->kind == STEP_STORE && !step->per_row && level == storing_level;
    }
    group_complete_pass(group, analysis, level, pass->runs);
    bool has_work = false;
    job->reductions = 0;
    for (int index = 0; index < group->step_count; index++) {
        has_work |= pass->runs[index];
        job->reductions += pass->runs[index] && group->steps[index].kind == STEP_REDUCE;
    }
    return has_work;
}

static Stream single(const void *address) {
    return (Stream){(char *)address, 0, 1};
}

/* Does a level's loads and computations at the row's first point, which gives every per-row value. */
static void compute_row_values(const Run *run, Pass *pass, int level, const int64_t *index) {
    const Group *group = run->program->group;
    for (int number = 0; number < group->step_count; number++) {
        const Step *step = &group->steps[number];
        if (run->program->analysis.level[number] != level)
            continue;
        if (step->kind == STEP_LOAD) {
            int64_t offset = index_offset(index, run->operands->strides[step->operand], run->operands->rank);
            memcpy(&pass->known[number],
                   (char *)run->operands->addresses[step->operand] + offset * dtype_size(step->dtype),
                   (size_t)dtype_size(step->dtype));
        } else if (step->kind == STEP_COMPUTE) {
            Call call = {.vectors = &run->cpu->vectors, .primitive = step->primitive, .to = step->dtype};
            call.from = group->steps[step->arguments[step_arity(step) - 1]].dtype;
            call.streams[0] = single(&pass->known[number]);
            for (int k = 0; k < step_arity(step); k++)
                call.streams[k + 1] = single(&pass->known[step->arguments[k]]);
            call_prepare(&call);
            call.loop(&call, 1, 1);
        }
    }
}

static void finish_reductions(const Job *job, Pass *pass, int64_t tiles) {
    const Group *group = job->run.program->group;
    const Cell *partial = job->partials;
    for (int number = 0; number < group->step_count; number++) {
        const Step *step = &group->steps[number];
        if (step->kind != STEP_REDUCE || !pass->runs[number])
            continue;
        Call call = {.vectors = &job->run.cpu->vectors,
                     .primitive = step->primitive,
                     .from = dtype_family(step->dtype),
                     .to = step->dtype};
        call.streams[0] = single(&pass->known[number]);
        call.streams[1] =
            (Stream){(char *)partial++, 0, job->reductions * (int64_t)sizeof(Cell) / dtype_size(call.from)};
        call_prepare_reduction(&call);
        call.loop(&call, 1, tiles);
    }
}

static void store_row_values(const Run *run, const Pass *pass, const int64_t *index) {
    const Group *group = run->program->group;
    for (const Step *step = group->steps; step < group->steps + group->step_count; step++) {
        if (step->kind != STEP_STORE || !step->per_row)
            continue;
        int64_t offset = index_offset(index, run->operands->strides[step->operand], run->operands->rank);
        block_convert(&run->cpu->vectors, step->dtype,
                      single((char *)run->operands->addresses[step->operand] + offset * dtype_size(step->dtype)),
                      group->steps[step->arguments[0]].dtype, single(&pass->known[step->arguments[0]]), 1, 1);
    }
}

static void run_long_rows(Cpu *cpu, Job *job, int threads, int64_t tiles) {
    Run *run = &job->run;
    Pass pass;
    run->pass = &pass;
    for (int64_t all = tiling_count(&run->tiling); job->first_tile < all && !cpu_must_stop(cpu);
         job->first_tile += tiles) {
        int64_t index[MAX_RANK];
        tiling_seek(&run->tiling, job->first_tile, index);
        for (int level = 0; level <= run->program->analysis.levels; level++) {
            compute_row_values(run, &pass, level, index);
            if (!choose_steps(job, &pass, level))
                continue;
            memset(job->is_bound, 0, sizeof job->is_bound);
            parallel_for(cpu, threads, tiles, run_tiles, job);
            finish_reductions(job, &pass, tiles);
        }
        store_row_values(run, &pass, index);
    }
    run->pass = NULL;
}

/* The axis along which an input is dense, if it is scattered along the last one; or -1. */
static int crossing_axis(const Group *group, const GroupRun *operands) {
    int last = operands->rank - 1;
    for (int input = 0; input < group->input_count; input++)
        for (int axis = 0; axis < last && (uint64_t)operands->strides[input][last] > 1; axis++)
            if (operands->strides[input][axis] == 1)
                return axis;
    return -1;
}

static Tiling choose_tiling(const Program *program, const GroupRun *operands) {
    const int64_t *sizes = operands->sizes;
    int rank = operands->rank, row_axis = tiling_row_axis(sizes, rank);
    int64_t point_bytes = (program->computed_slots + 2) * program->element_size, points = MOST_POINTS;
    while (points > FEWEST_POINTS && points * point_bytes > CACHE_BYTES)
        points /= 2;
    if (program->group->has_rows)
        return sizes[rank - 1] * point_bytes <= WHOLE_ROW_BYTES
                   ? tiling_of(sizes, rank, row_axis, ROW_TILE_POINTS, INT64_MAX)
                   : tiling_of(sizes, rank, -1, points, points);
    int crossing = crossing_axis(program->group, operands);
    return crossing >= 0 ? tiling_of(sizes, rank, crossing, points, CROSSING_COLUMNS)
                         : tiling_of(sizes, rank, row_axis, points, points);
}

static inline void sign(int64_t **next, int64_t word, bool *is_same) {
    *is_same &= **next == word;
    *(*next)++ = word;
}

/* Notes all that a binding depends on, and gives whether the program's own was made for just that. */
static bool renew_signature(Program *program, const Job *job) {
    const Group *group = program->group;
    const GroupRun *operands = job->run.operands;
    const Tiling *tiling = &job->run.tiling;
    int64_t *next = program->signature;
    bool is_same = program->is_bound;
    sign(&next, (int64_t)(intptr_t)job->scratch, &is_same);
    sign(&next, job->run.reach, &is_same);
    sign(&next, tiling->rows, &is_same);
    sign(&next, tiling->columns, &is_same);
    sign(&next, operands->sizes[operands->rank - 1], &is_same);
    for (int operand = 0; operand < group->input_count + group->output_count; operand++) {
        Stream stream = tile_stream(tiling, NULL, operands->strides[operand]);
        sign(&next, stream.row_stride, &is_same);
        sign(&next, stream.column_stride, &is_same);
        if (operand >= group->input_count)
            sign(&next, inputs_under(group, operands, operand), &is_same);
    }
    return is_same;
}

bool program_run(Device *device, void *compiled, const GroupRun *given) {
    Cpu *cpu = (Cpu *)device;
    Program *program = compiled;
    Columns columns;
    bool is_by_columns = given->rank > 1 && columns_plan(&columns, cpu, program, given);
    const GroupRun *operands = is_by_columns ? &columns.run : given;
    int64_t all = product_of(operands->sizes, operands->rank);
    Job job = {.run = {cpu, program, operands, NULL, choose_tiling(program, operands), 0,
                       (Reach)((all > NEAR_POINTS) + (all > CACHED_POINTS))}};
    const Tiling *tiling = &job.run.tiling;
    int64_t length = operands->sizes[operands->rank - 1], points = tiling->rows * tiling->columns;
    bool has_long_rows = program->group->has_rows && tiling->columns < length;
    int64_t tiles = has_long_rows ? divide_up(length, tiling->columns) : tiling_count(tiling);
    int threads = cpu_start_work(cpu, tiles, (double)points * program->work);
    if (has_long_rows) /* The tiles were those of one row. */
        cpu_charge(cpu, (double)(all - length) * program->work);

    /* The extra line keeps the slots from sharing cache sets. */
    job.run.slot_bytes = align_up(points * program->element_size) + MEMORY_VECTOR_ALIGNMENT;
    job.thread_bytes = slots_size(&job.run) + align_up((int64_t)binding_size(program->group));
    int64_t partial_bytes = has_long_rows ? program->analysis.reductions * tiles * (int64_t)sizeof(Cell) : 0;
    if (is_by_columns)
        partial_bytes = columns.scratch_bytes;
    if (!(job.scratch = cpu_scratch(cpu, (size_t)(job.thread_bytes * threads + partial_bytes))))
        return false;
    if (UNLIKELY(cpu->host->rehearsing))
        return true;
    job.partials = (Cell *)(job.scratch + job.thread_bytes * threads);
    if (is_by_columns)
        columns_begin(&columns, program, (char *)job.partials);
    job.is_bound[0] = !has_long_rows && renew_signature(program, &job);
    if (has_long_rows) {
        run_long_rows(cpu, &job, threads, tiles);
    } else if (is_by_columns && program->sums) {
        job.columns = &columns;
        parallel_for(cpu, (int)smaller(threads, columns.shares), columns.shares, run_shares, &job);
        columns_finish(&columns, cpu, program, given);
    } else {
        parallel_for(cpu, threads, tiles, run_tiles, &job);
    }
    program->is_bound = job.is_bound[0] && !has_long_rows && !cpu->abandoned;
    return cpu_finish(cpu, true);
}
