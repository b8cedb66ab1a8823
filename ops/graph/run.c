/* Running a plan on the sizes, numbers and memory of the present recording. */
#include "ops/graph/plan.h"

#include "ops/call/kernel.h"
#include "ops/call/scratch.h"

#include <string.h>

typedef struct Run {
    Runtime *runtime;
    const Plan *plan;
    Device *device;
    Pool *pool;
    NodeDetail *details;
    const uint32_t *layouts;
    int64_t *words;
} Run;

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

/* The block of a node that dies in this launch, unless the script can still see it. */
static Block *inherit(const Run *run, uint32_t node) {
    NodeDetail *detail = &run->details[node];
    Data *data = detail->data;
    Block **owner = &detail->block;
    if (data) {
        if (data->references > 1 || data->exposed)
            return NULL;
        owner = run->device == run->runtime->cpu ? &data->host_block : &data->device_block;
        if (*owner && owner == &data->host_block)
            data->host = NULL;
    }
    Block *block = *owner;
    *owner = NULL;
    return block;
}

static inline void *place_result(const Run *run, uint32_t node, int64_t count, uint32_t dying) {
    NodeDetail *detail = &run->details[node];
    Block *block = dying == NO_NODE ? NULL : inherit(run, dying);
    if (detail->data)
        return detail->address = block ? data_adopt(run->runtime, detail->data, run->device, block)
                                       : data_allocate(run->runtime, detail->data, run->device);
    detail->block = block ? block : pool_take(run->pool, (size_t)(count * dtype_size(run->plan->nodes[node].dtype)));
    return detail->address = detail->block ? detail->block->address : NULL;
}

static inline void fulfil(const Run *run, uint32_t node) {
    if (run->details[node].data)
        run->details[node].data->state = DATA_READY;
}

static inline void bury(const Run *run, uint32_t node) {
    NodeDetail *detail = &run->details[node];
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

static bool run_node(const Run *run, const Launch *launch) {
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
    Task task = {node->primitive, input_count, inputs, .attributes = shape + 1 + shape[0], detail->site, further};
    int64_t strides[MAX_RESULTS][MAX_RANK];
    uint32_t further_count = (uint32_t)primitive_result_count(node->primitive) - 1;
    bool placed = true;
    for (uint32_t i = 0; placed && i < further_count; i++)
        placed = place_output(run, launch->node + 1 + i, NO_NODE, strides[1 + i], &further[i]);
    uint32_t dying = launch->in_place ? run->plan->sources[node->first_edge] : NO_NODE;
    placed = placed && place_output(run, launch->node, dying, strides[0], &task.output);

    bool done = placed && kernel_run(run->runtime, run->device, &task);
    scratch_close(run->runtime, &scratch);
    if (!done) {
        if (placed && !run->runtime->error.site)
            run->runtime->error.site = detail->site;
        return false;
    }
    fulfil(run, launch->node);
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
    uint8_t replaces = fused->operands[index].replaces;
    int rank = run->plan->nodes[node].per_row ? leading : bound->rank;
    int64_t count = fill_dense_strides(rank, bound->sizes, bound->strides[index]);
    for (int axis = rank; axis < bound->rank; axis++)
        bound->strides[index][axis] = 0;
    uint32_t dying = replaces == NO_OPERAND ? NO_NODE : run->plan->sources[fused->operands[replaces].place];
    return (bound->addresses[index] = place_result(run, node, count, dying)) != NULL;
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
        if (!kernel_copy(run->device, &to, &from, COMBINE_SET))
            return false;
        bound->addresses[i] = copy->address;
        memcpy(bound->strides[i], strides, sizeof strides);
    }
    return true;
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
    bool done = !group->has_rows || fused->row_rank == 1 || straighten_rows(run, fused, leading, &bound, &copies);
    if (done) {
        int first = group->has_rows ? leading : 0;
        int rows_end = first ? merge_axes(bound.sizes, bound.strides, operand_count, 0, first, 0) : 0;
        bound.rank = merge_axes(bound.sizes, bound.strides, operand_count, first, bound.rank, rows_end);
        done = kernel_run_group(run->runtime, run->device, group, fused->compiled, &bound,
                                run->details[launch->node].site);
    }
    for (Block *next; copies; copies = next) {
        next = copies->next;
        pool_give(run->pool, copies);
    }
    for (int i = group->input_count; done && i < operand_count; i++)
        fulfil(run, fused->operands[i].place);
    return done;
}

static bool run_launches(const Run *run) {
    const Plan *plan = run->plan;
    DeviceHost *host = &run->runtime->host;
    size_t death = 0;
    for (const Launch *launch = plan->launches.items; launch < plan->launches.items + plan->launches.count; launch++) {
        if (UNLIKELY(host_must_stop(host)))
            return host->overseer->report_stop(host);
        if (!(launch->fused ? run_group(run, launch) : run_node(run, launch)))
            return false;
        while (death < launch->deaths_end)
            bury(run, plan->deaths.items[death++]);
    }
    return true;
}

bool plan_run(Runtime *runtime, Plan *plan) {
    Recording *recording = runtime->recording;
    Device *device = plan->device;
    Run run = {runtime,
               plan,
               device,
               pool_of(runtime, device),
               recording->details.items,
               recording->layouts.items,
               recording->words.items};
    for (size_t node = 0; node < plan->node_count; node++)
        if (plan->nodes[node].primitive == NODE_INPUT &&
            !(run.details[node].address = data_address(runtime, run.details[node].data, device)))
            return false;
    if (!device->begin_plan)
        return run_launches(&run);
    if (!device->begin_plan(device, &plan->memo))
        return false;
    if (run_launches(&run))
        return device->end_plan(device, &plan->memo);
    Error first = runtime->error;
    device->end_plan(device, &plan->memo);
    runtime->error = first;
    return false;
}
