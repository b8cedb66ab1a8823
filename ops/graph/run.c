/* Running a plan on the sizes, numbers and memory of the present recording. */
#include "ops/graph/run.h"

#include "ops/call/kernel.h"
#include "ops/call/scratch.h"
#include "ops/device/derived.h"
#include "ops/graph/epilogue.h"

#include <string.h>

/* Above this size, a copy costs more than the kernels around a write to one row. */
enum { PATCHED_BYTES = 64 << 10 };

/* In place, since copying an operand that was just written field by field stalls the processor. */
static inline void describe_edge(const Run *run, uint32_t edge, Operand *operand) {
    int64_t *words = run->words + run->layouts[edge];
    uint32_t source = run->plan->sources[edge];
    *operand = (Operand){.address = words, .dtype = run->plan->edges[edge].dtype, .immediate = source == NO_NODE};
    if (operand->immediate)
        return;
    int64_t rank = words[0];
    operand->address = run->details[source].address + words[1 + 2 * rank] * dtype_size(operand->dtype);
    operand->sizes = words + 1;
    operand->strides = words + 1 + rank;
    operand->rank = (int)rank;
}

/* Gives the number of elements. */
static inline int64_t fill_dense_strides(int rank, const int64_t sizes[], int64_t strides[]) {
    int64_t count = 1;
    for (int axis = rank; axis-- > 0; count *= sizes[axis])
        strides[axis] = count;
    return count;
}

/* Takes a node's block away from it. NULL if it has none. */
static Block *take_block(const Run *run, uint32_t node) {
    NodeDetail *detail = &run->details[node];
    Data *data = detail->data;
    Block **owner = data ? block_of(run, data) : &detail->block;
    Block *block = *owner;
    *owner = NULL;
    derived_drop(run->pool, block);
    if (block && data && run->device == run->runtime->cpu)
        data->host = NULL;
    return block;
}

/* The block of a node that dies in this launch, unless the script or the journal can still see it. */
static Block *inherit(const Run *run, uint32_t node) {
    const NodeDetail *detail = &run->details[node];
    bool is_seen = detail->data && (detail->data->references > 1 || detail->data->exposed);
    bool is_lent = detail->lender && run->phase == PHASE_FALLIBLE;
    return is_seen || is_lent ? NULL : take_block(run, node);
}

/* A write to part of a large variable, such as a cache of keys and values, must not cost a copy of the whole. So
 * outside training it borrows the saved value's block before the commit, and is not undone if the graph then fails. */
static Block *borrow(const Run *run, uint32_t node, uint32_t dying) {
    const NodeDetail *source = &run->details[dying];
    bool may_lend = run->plan->nodes[dying].saved && source->data->size > PATCHED_BYTES && !source->data->exposed &&
                    !run->runtime->recording->journal.has_update;
    Data *lender = may_lend ? source->data : source->lender;
    Block *block = lender ? take_block(run, dying) : NULL;
    if (block)
        run->details[node].lender = lender;
    return block;
}

static void repay_lenders(const Run *run) {
    for (uint32_t node = 0; node < run->plan->node_count; node++) {
        NodeDetail *detail = &run->details[node];
        Block *block = detail->lender ? take_block(run, node) : NULL;
        if (!block)
            continue;
        data_adopt(run->runtime, detail->lender, run->device, block);
        data_keep_only(run->runtime, detail->lender, run->device);
        if (detail->data)
            detail->data->state = DATA_POISONED;
    }
}

static inline Block *reusable_block(const Run *run, uint32_t node, uint32_t dying) {
    if (dying == NO_NODE)
        return NULL;
    Block *block = inherit(run, dying);
    bool may_borrow = !block && run->phase == PHASE_FALLIBLE;
    return may_borrow && descriptor_of(run->plan->nodes[node].primitive)->overwrites ? borrow(run, node, dying) : block;
}

/* Gives a result its memory, and the address of that; NULL if there is none. */
static inline void *place_result(const Run *run, uint32_t node, int64_t count, uint32_t dying) {
    NodeDetail *detail = &run->details[node];
    if (UNLIKELY(run->phase == PHASE_REHEARSAL))
        return detail->address;
    Block *block = reusable_block(run, node, dying);
    if (!detail->data) {
        size_t size = (size_t)(count * dtype_size(run->plan->nodes[node].dtype));
        detail->block = block ? block : pool_take(run->pool, size);
        detail->address = detail->block ? detail->block->address : NULL;
    } else if (block) {
        detail->address = data_adopt(run->runtime, detail->data, run->device, block);
    } else {
        detail->address = data_allocate(run->runtime, detail->data, run->device);
    }
    return detail->address;
}

static inline void fulfil(const Run *run, uint32_t node) {
    if (run->details[node].data && run->phase != PHASE_REHEARSAL)
        run->details[node].data->state = DATA_READY;
}

static inline void bury(const Run *run, uint32_t node) {
    NodeDetail *detail = &run->details[node];
    if (UNLIKELY(detail->lender) && run->phase == PHASE_FALLIBLE)
        return;
    pool_give(run->pool, detail->block);
    detail->block = NULL;
    if (detail->data) {
        detail->data->node = 0;
        data_release(run->runtime, detail->data);
        detail->data = NULL;
    }
}

/* Gives a node's result its memory, and describes it with `strides`. */
static inline bool place_output(const Run *run, uint32_t node, uint32_t dying, int64_t strides[], Operand *output) {
    const int64_t *shape = run->words + run->details[node].shape;
    int rank = (int)shape[0];
    void *address = place_result(run, node, fill_dense_strides(rank, shape + 1, strides), dying);
    *output = (Operand){address, shape + 1, strides, rank, run->plan->nodes[node].dtype, false};
    return address != NULL;
}

static inline Block *steady_block(const Run *run, uint32_t edge) {
    const NodeDetail *source = &run->details[run->plan->sources[edge]];
    return source->data ? data_steady_block(source->data) : source->block;
}

/* With an epilogue, the launch gives the `result` that the next one would have. */
static bool run_node(const Run *run, const Launch *launch, const Epilogue *epilogue, uint32_t result) {
    const Node *node = &run->plan->nodes[launch->node];
    if (UNLIKELY(node->primitive == PRIMITIVE_RESULT))
        return true;
    const NodeDetail *detail = &run->details[launch->node];
    int input_count = (int)(node_edges_end(run->runtime->recording, launch->node) - node->first_edge);
    Scratch scratch;
    Operand *inputs = scratch_open(run->runtime, &scratch, (size_t)input_count, sizeof *inputs);
    if (!inputs)
        return false;
    for (int i = 0; i < input_count; i++)
        describe_edge(run, node->first_edge + (uint32_t)i, &inputs[i]);

    const int64_t *shape = run->words + detail->shape;
    Operand further[MAX_RESULTS - 1];
    Task task = {node->primitive, input_count,         inputs, .attributes = shape + 1 + shape[0], detail->site,
                 further,         .epilogue = epilogue};
    int64_t strides[MAX_RESULTS][MAX_RANK];
    uint32_t further_count = (uint32_t)primitive_result_count(node->primitive) - 1;
    bool placed = true;
    for (uint32_t i = 0; placed && i < further_count; i++)
        placed = place_output(run, launch->node + 1 + i, NO_NODE, strides[1 + i], &further[i]);
    placed = placed && place_output(run, result, replaced_by_node(run->plan, launch), strides[0], &task.output);

    Block *blocks[MAX_INPUTS];
    if (!primitive_is_elementwise(node->primitive) && input_count <= MAX_INPUTS) {
        for (int i = 0; i < input_count; i++)
            blocks[i] = steady_block(run, node->first_edge + (uint32_t)i);
        task.blocks = blocks;
    }

    run->runtime->is_writing = detail->lender != NULL;
    bool done = placed && kernel_run(run->runtime, run->device, &task);
    run->runtime->is_writing = false;
    scratch_close(run->runtime, &scratch);
    if (!done) {
        if (placed && !run->runtime->error.site)
            run->runtime->error.site = detail->site;
        return false;
    }
    fulfil(run, result);
    for (uint32_t i = 0; i < further_count; i++)
        (launch->unused_results >> i & 1 ? bury : fulfil)(run, launch->node + 1 + i);
    return true;
}

/* Fills in one operand's strides over a space whose first `leading` axes number the rows. */
static void bind_input(const Run *run, const FusedLaunch *fused, int index, int leading, GroupRun *bound) {
    Operand operand;
    describe_edge(run, fused->operands[index].place, &operand);
    uint32_t reader = fused->operands[index].reader;
    int64_t *strides = bound->strides[index];
    bound->addresses[index] = operand.address;
    if (!node_reads_rows(&run->plan->nodes[reader])) {
        operand_broadcast(&operand, bound->rank, strides);
        return;
    }
    operand_broadcast(&operand, (int)run->words[run->details[reader].shape], strides);
    for (int axis = leading; axis < bound->rank; axis++)
        strides[axis] = 0;
}

static bool bind_output(const Run *run, const FusedLaunch *fused, int index, int leading, GroupRun *bound) {
    uint32_t node = fused->operands[index].place;
    int first = run->plan->nodes[node].columns ? fused->column_rank : 0;
    int end = run->plan->nodes[node].per_row ? leading : bound->rank;
    for (int axis = 0; axis < bound->rank; axis++)
        bound->strides[index][axis] = 0;
    int64_t count = fill_dense_strides(end - first, bound->sizes + first, bound->strides[index] + first);
    bound->addresses[index] = place_result(run, node, count, replaced_by_output(run->plan, fused, index));
    return bound->addresses[index];
}

static bool steps_evenly(const GroupRun *bound, int index, int leading) {
    int64_t sizes[MAX_RANK], strides[1][MAX_RANK];
    memcpy(sizes, bound->sizes, sizeof sizes);
    memcpy(strides, bound->strides[index], sizeof strides);
    return merge_axes(sizes, strides, 1, leading, bound->rank, leading) == leading + 1;
}

/* A device takes rows of one axis. An input that does not step evenly along a row of several is copied out first. */
static bool straighten_rows(const Run *run, const FusedLaunch *fused, int leading, GroupRun *bound, Block **copies) {
    for (int i = 0; i < fused->group.input_count; i++) {
        if (steps_evenly(bound, i, leading))
            continue;
        Dtype dtype = run->plan->edges[fused->operands[i].place].dtype;
        int64_t strides[MAX_RANK], count = fill_dense_strides(bound->rank, bound->sizes, strides);
        Block *copy = pool_take(run->pool, (size_t)(count * dtype_size(dtype)));
        if (!copy)
            return false;
        copy->next = *copies;
        *copies = copy;
        Operand from = {bound->addresses[i], bound->sizes, bound->strides[i], bound->rank, dtype, false};
        Operand to = {copy->address, bound->sizes, strides, bound->rank, dtype, false};
        if (!kernel_copy(run->runtime, run->device, &to, &from, COMBINE_SET))
            return false;
        bound->addresses[i] = copy->address;
        memcpy(bound->strides[i], strides, sizeof strides);
    }
    return true;
}

/* Merges the first `leading` axes among themselves, and the rest among themselves. */
static void merge_space(GroupRun *bound, int operand_count, int leading) {
    int leading_end = leading ? merge_axes(bound->sizes, bound->strides, operand_count, 0, leading, 0) : 0;
    bound->rank = merge_axes(bound->sizes, bound->strides, operand_count, leading, bound->rank, leading_end);
    bound->column_rank = leading_end;
}

static bool run_group(const Run *run, const Launch *launch) {
    const FusedLaunch *fused = launch->fused;
    const Group *group = &fused->group;
    const int64_t *space = run->words + run->details[launch->node].space;
    int leading = (int)space[0] - fused->row_rank, operand_count = group->input_count + group->output_count;
    GroupRun bound;
    bound.rank = fused->rows_only ? leading : (int)space[0];
    for (int axis = 0; axis < bound.rank; axis++)
        bound.sizes[axis] = space[1 + axis];
    for (int i = 0; i < group->input_count; i++)
        bind_input(run, fused, i, leading, &bound);
    for (int i = group->input_count; i < operand_count; i++)
        if (!bind_output(run, fused, i, leading, &bound))
            return false;

    Block *copies = NULL;
    bool rows_span_axes = group->has_rows && fused->row_rank > 1;
    bool done = !rows_span_axes || straighten_rows(run, fused, leading, &bound, &copies);
    if (done) {
        merge_space(&bound, operand_count, group->has_rows ? leading : fused->column_rank);
        Site site = run->details[launch->node].site;
        done = kernel_run_group(run->runtime, run->device, group, fused->compiled, &bound, site);
    }
    for (Block *next; copies; copies = next) {
        next = copies->next;
        pool_give(run->pool, copies);
    }
    for (int i = group->input_count; done && i < operand_count; i++)
        fulfil(run, fused->operands[i].place);
    return done;
}

bool launch_run(const Run *run, const Launch *launch) {
    return launch->fused ? run_group(run, launch) : run_node(run, launch, NULL, launch->node);
}

static bool find_epilogue(const Run *run, const Launch *launch, Epilogue *epilogue) {
    const int64_t *shape = run->words + run->details[launch->node].shape;
    const Window *window = (const Window *)(shape + 1 + shape[0]);
    const FusedLaunch *fused = launch[1].fused;
    if (!window->channels_last)
        return false;
    Operand inputs[GROUP_MAX_OPERANDS];
    int64_t strides[MAX_RANK];
    fill_dense_strides((int)shape[0], shape + 1, strides);
    for (int i = 0; i < fused->group.input_count; i++)
        if (i != launch->feeds)
            describe_edge(run, fused->operands[i].place, &inputs[i]);
    inputs[launch->feeds] =
        (Operand){NULL, shape + 1, strides, (int)shape[0], run->plan->nodes[launch->node].dtype, false};
    return epilogue_match(&fused->group, inputs, launch->feeds, epilogue);
}

static bool run_launches(const Run *run, size_t first, size_t end) {
    const Plan *plan = run->plan;
    DeviceHost *host = &run->runtime->host;
    size_t death = deaths_begin(plan, first);
    for (const Launch *launch = plan->launches.items + first; launch < plan->launches.items + end; launch++) {
        if (UNLIKELY(host_must_stop(host)))
            return host->overseer->report_stop(host);
        Epilogue epilogue;
        bool may_have_epilogue = UNLIKELY(launch->feeds != NO_OPERAND) && launch + 1 < plan->launches.items + end;
        if (may_have_epilogue && find_epilogue(run, launch, &epilogue)) {
            const FusedLaunch *fused = launch[1].fused;
            if (!run_node(run, launch++, &epilogue, fused->operands[fused->group.input_count].place))
                return false;
        } else if (!launch_run(run, launch)) {
            return false;
        }
        while (death < launch->deaths_end)
            bury(run, plan->deaths.items[death++]);
    }
    return true;
}

/* A stretch is launches that a device may replay as one. */
static bool begin_stretch(const Run *run, void **memo) {
    return !run->device->begin_plan || run->device->begin_plan(run->device, memo);
}

/* Gives `done` back, unless this fails. The first error is the one that is kept. */
static bool end_stretch(const Run *run, void **memo, bool done) {
    if (!run->device->end_plan)
        return done;
    if (done)
        return run->device->end_plan(run->device, memo);
    Error first = run->runtime->error;
    run->device->end_plan(run->device, memo);
    run->runtime->error = first;
    return false;
}

/* If the device cannot get what it needs for the work that it has put off, none of that has been done. */
static bool prepare_device(const Run *run) {
    if (!run->device->prepare || run->device->prepare(run->device))
        return true;
    for (size_t node = 0; node < run->plan->node_count; node++)
        if (run->plan->nodes[node].primitive != NODE_INPUT && run->details[node].data)
            run->details[node].data->state = DATA_POISONED;
    return false;
}

static bool run_fallible(Run *run, size_t commit) {
    bool has_overwrites = commit < run->plan->launches.count;
    bool done = run_launches(run, 0, commit) && (!has_overwrites || commit_reserve(run));
    return prepare_device(run) && done;
}

static bool run_committed(Run *run, size_t commit) {
    if (!journal_commit(run->runtime))
        return false;
    run->phase = PHASE_COMMITTED;
    run->runtime->is_committing = true;
    bool done = run_launches(run, commit, run->plan->launches.count);
    run->runtime->is_committing = false;
    return done;
}

static bool run_stretches(Run *run) {
    Plan *plan = run->plan;
    bool overwrites = plan->commit < plan->launches.count && commit_is_brief(run);
    size_t commit = overwrites ? plan->commit : plan->launches.count;
    void **memo = &plan->memos[0];
    if (!begin_stretch(run, memo))
        return false;
    bool done = run_fallible(run, commit);
    if (done && journal_must_wait(run->runtime)) {
        if (!end_stretch(run, memo, true))
            return false;
        memo = &plan->memos[1];
        if (!journal_wait(run->runtime) || !begin_stretch(run, memo))
            return false;
    }
    return end_stretch(run, memo, done && run_committed(run, commit));
}

static bool fetch_inputs(const Run *run) {
    for (size_t node = 0; node < run->plan->node_count; node++) {
        NodeDetail *detail = &run->details[node];
        if (run->plan->nodes[node].primitive != NODE_INPUT)
            continue;
        detail->address = data_address(run->runtime, detail->data, run->device);
        if (!detail->address)
            return false;
    }
    return true;
}

bool plan_run(Runtime *runtime, Plan *plan) {
    Recording *recording = runtime->recording;
    Run run = {.runtime = runtime,
               .plan = plan,
               .device = plan->device,
               .pool = pool_of(runtime, plan->device),
               .details = recording->details.items,
               .layouts = recording->layouts.items,
               .words = recording->words.items,
               .phase = PHASE_FALLIBLE};
    bool done = fetch_inputs(&run) && run_stretches(&run);
    if (!done && run.phase == PHASE_FALLIBLE)
        repay_lenders(&run);
    return done;
}
