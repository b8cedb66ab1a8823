#include "cuda/cudnn/attention_job.h"

#include "cuda/runtime/commands.h"
#include "cuda/runtime/kernels.h"
#include "cuda/tasks/tasks.h"

#include <string.h>

static bool can_take_in_place(const Strided *x) {
    const int64_t *sizes = x->sizes, *strides = x->strides;
    uint64_t bytes = (uintptr_t)x->address;
    for (int axis = BATCH; axis < COLUMNS; axis++) {
        if (sizes[axis] > 1 && strides[axis] < sizes[COLUMNS])
            return false;
        bytes |= sizes[axis] > 1 ? strides[axis] * dtype_size(x->dtype) : 0;
    }
    bool has_even_heads =
        sizes[KEY_HEADS] == 1 || sizes[GROUP] == 1 || strides[KEY_HEADS] == sizes[GROUP] * strides[GROUP];
    return strides[COLUMNS] == 1 && bytes % DNN_ALIGNMENT == 0 && has_even_heads && strided_span(x) <= INT32_MAX;
}

/* The stride of an axis of size 1 means nothing to us, but is part of the graph, and cuDNN checks it. */
static void settle_unit_axes(Strided *x) {
    if (x->sizes[ROWS] == 1)
        x->strides[ROWS] = x->sizes[COLUMNS];
    int64_t extent = x->sizes[ROWS] * x->strides[ROWS];
    for (int axis = GROUP; axis >= BATCH; axis--) {
        if (x->sizes[axis] == 1)
            x->strides[axis] = extent;
        extent = larger(extent, x->sizes[axis] * x->strides[axis]);
    }
}

/* The forward pass reads one key head for its whole group. The gradient is wanted for each, so it gets copies. */
static Port matrix_port(const AttentionJob *job, int operand) {
    Port port = {.own = job->operands[operand]};
    port.is_written = job->is_gradient ? operand >= HEAD_QUERY_GRADIENT : operand == HEAD_OUTPUT;
    if (attention_is_of_keys(operand) && !job->is_gradient)
        port.own.sizes[GROUP] = 1;
    port.seen = port.own;
    port.seen.sizes[BATCH] = job->batch_capacity;
    port.seen.sizes[ROWS] = attention_is_of_keys(operand) ? job->key_capacity : job->query_capacity;
    bool has_rows =
        port.seen.sizes[ROWS] == port.own.sizes[ROWS] || (attention_is_of_keys(operand) && job->reads_past_keys);
    if (has_rows && port.seen.sizes[BATCH] == port.own.sizes[BATCH] && can_take_in_place(&port.seen))
        settle_unit_axes(&port.seen);
    else
        port_stage(&port, NULL);
    return port;
}

static bool varies_along(const AttentionJob *job, int axis) {
    bool has_stride = job->operands[HEAD_BIAS].strides[axis] != 0 || job->operands[HEAD_MASK].strides[axis] != 0;
    return has_stride && job->operands[HEAD_QUERY].sizes[axis] > 1;
}

/* Dense, with one element on each axis that is broadcast. With a mask it has no address: apply_mask fills it. */
static Port bias_port(const AttentionJob *job) {
    const Strided *bias = &job->operands[HEAD_BIAS], *mask = &job->operands[HEAD_MASK];
    Port port = {.own = bias->rank ? *bias : *mask};
    port.own.address = mask->rank ? NULL : bias->address;
    port.own.dtype = bias->rank ? bias->dtype : job->operands[HEAD_QUERY].dtype;
    if (!varies_along(job, KEY_HEADS) && !varies_along(job, GROUP))
        port.own.sizes[KEY_HEADS] = port.own.sizes[GROUP] = 1;
    port.seen = port.own;
    port.seen.sizes[BATCH] = job->batch_capacity;
    port.seen.sizes[ROWS] = job->query_capacity;
    port.seen.sizes[COLUMNS] = job->key_capacity;
    for (int axis = BATCH; axis <= ROWS; axis += ROWS)
        if (!varies_along(job, axis))
            port.own.sizes[axis] = port.seen.sizes[axis] = 1;
    strided_pack(&port.seen, NULL);
    port.is_staged = mask->rank || (uintptr_t)port.own.address % DNN_ALIGNMENT != 0;
    for (int axis = BATCH; axis <= COLUMNS; axis++)
        port.is_staged |= port.own.sizes[axis] != port.seen.sizes[axis] ||
                          (port.own.sizes[axis] > 1 && port.own.strides[axis] != port.seen.strides[axis]);
    return port;
}

static Port scratch_port(Strided shape, Dtype dtype, int64_t columns, bool is_written) {
    Port port = {.seen = shape, .is_written = is_written};
    port.seen.dtype = dtype;
    port.seen.sizes[COLUMNS] = columns;
    port_stage(&port, NULL);
    return port;
}

void attention_job_describe(const Gpu *gpu, AttentionJob *job) {
    Port *ports = job->ports;
    memset(ports, 0, sizeof job->ports);
    for (int i = 0; i < HEAD_OPERANDS; i++)
        if (job->operands[i].rank && i != HEAD_BIAS && i != HEAD_MASK)
            ports[i] = matrix_port(job, i);
    if (job->operands[HEAD_BIAS].rank || job->operands[HEAD_MASK].rank)
        ports[HEAD_BIAS] = bias_port(job);

    const Strided queries = ports[HEAD_QUERY].seen,
                  examples = {.sizes = {job->batch_capacity, 1, 1, 1}, .rank = DNN_RANK};
    ports[PORT_LOGSUMEXPS] = scratch_port(queries, DTYPE_FLOAT32, 1, !job->is_gradient);
    if (job->has_lengths)
        ports[PORT_QUERY_LENGTHS] = ports[PORT_KEY_LENGTHS] = scratch_port(examples, DTYPE_INT32, 1, false);
    if (job->is_gradient)
        ports[PORT_DELTAS] = ports[PORT_OUR_DELTAS] = scratch_port(queries, DTYPE_FLOAT32, 1, true);
    bool is_deterministic = gpu->host->gpu_options.deterministic;
    if (job->is_gradient && !is_deterministic)
        ports[PORT_QUERY_SUMS] = scratch_port(queries, DTYPE_FLOAT32, queries.sizes[COLUMNS], true);

    attention_graph_build(&job->graph, ports, job->causality);
    job->graph.reads_past_lengths = job->reads_past_keys || attention_is_decoding(job);
    if (is_deterministic)
        job->graph.banned_notes |= DNN_NOTE(NONDETERMINISTIC);
}

AttentionWork attention_job_work(const AttentionJob *job) {
    AttentionWork work = {&job->attention, .statistics = job->statistics, .is_gradient = job->is_gradient};
    for (int i = 0; i < HEAD_OPERANDS; i++)
        work.operands[i] = strided_operand(&job->operands[i]);
    return work;
}

/* cuDNN's bias is ours, or 0, with minus infinity where the mask hides a key. */
static bool apply_mask(Gpu *gpu, const AttentionJob *job) {
    static const int64_t no_strides[DNN_RANK];
    static const uint32_t zero,
        minus_infinities[] = {[DTYPE_FLOAT16] = 0xfc00, [DTYPE_BFLOAT16] = 0xff80, [DTYPE_FLOAT32] = 0xff800000};
    const Strided copy = port_copy(&job->ports[HEAD_BIAS]);
    Operand mask = strided_operand(&job->operands[HEAD_MASK]), shown = strided_operand(&job->operands[HEAD_BIAS]);
    Operand hidden = {(void *)&minus_infinities[copy.dtype], copy.sizes, no_strides, DNN_RANK, copy.dtype, true};
    if (!shown.rank)
        shown = (Operand){(void *)&zero, copy.sizes, no_strides, DNN_RANK, copy.dtype, true};
    mask.sizes = shown.sizes = copy.sizes;
    bool hides = job->attention.mask_hides;
    Operand inputs[] = {mask, hides ? hidden : shown, hides ? shown : hidden};
    return gpu_elementwise(gpu, &(Task){PRIMITIVE_SELECT, 3, inputs, .output = strided_operand(&copy)});
}

static bool write_lengths(Gpu *gpu, const AttentionJob *job, const DnnSlot *slots) {
    static const Template template = {"attention", "write_lengths", "LengthArguments"};
    const int64_t *sizes = job->operands[HEAD_QUERY].sizes;
    LengthArguments arguments = {slots[PORT_QUERY_LENGTHS].address,
                                 slots[PORT_KEY_LENGTHS].address,
                                 .batch = sizes[BATCH],
                                 .capacity = job->batch_capacity,
                                 .queries = sizes[ROWS],
                                 .keys = job->operands[HEAD_KEY].sizes[ROWS]};
    return launch_over(gpu, kernel_instance(gpu, &template, arguments.capacity, NULL, NULL, NULL), arguments.capacity,
                       &arguments, sizeof arguments);
}

DnnOutcome attention_job_run(Gpu *gpu, const Plan *plan, AttentionJob *job) {
    DnnSlot slots[DNN_MOST_SLOTS] = {{0}};
    DnnOutcome outcome = ports_open(gpu, plan, job->ports, ATTENTION_PORTS, slots);
    if (outcome != DNN_DONE)
        return outcome;
    attention_graph_bind(slots, job->attention.scale, job->query_capacity, job->key_capacity);

    const AttentionWork work = attention_job_work(job);
    const RowScratch rows = {slots[PORT_LOGSUMEXPS].address, job->query_capacity, slots[PORT_OUR_DELTAS].address};
    if ((job->operands[HEAD_MASK].rank && !apply_mask(gpu, job)) ||
        (job->has_lengths && !write_lengths(gpu, job, slots)) || !attention_before_cudnn(gpu, &work, &rows))
        return DNN_FAILED;
    outcome = plan_submit(gpu, plan, slots);
    if (outcome != DNN_DONE)
        return outcome;
    return ports_close(gpu, job->ports, ATTENTION_PORTS) && attention_after_cudnn(gpu, &work, &rows) ? DNN_DONE
                                                                                                     : DNN_FAILED;
}
