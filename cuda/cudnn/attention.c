/* Which attention goes to cuDNN, and the sizes that it is planned for.
 *
 * cuDNN compiles each new graph, for about a second, so sizes that vary must share graphs. A plan can be for greater
 * sizes than its operands have, and read their true lengths from the device. Keys that are the start of a cache are
 * planned for its capacity from the first. Other sizes are planned exactly, until a layer has had a few; from then on
 * they are rounded up to powers of two, and the operands are staged with zeros after them. */
#include "cuda/cudnn/attention_job.h"
#include "cuda/tasks/geometry.h"

/* An estimate: our kernels do fewer multiply-adds in the time of a few launches, which cuDNN cannot better. */
#define LEAST_WORK 0x1p29

/* A fill above this may leave hidden keys some weight, so that every row would have to be done again. */
#define HIGHEST_FILL (-1e3)

enum {
    EXACT_GRAPHS = 3, /* Enough for a model's usual batch, the last of an epoch, and evaluation. */
    KEY_TILE = 128,
    WIDEST_HEAD = 256,
    LONGEST_GRID_AXIS = 65535,
    OLDEST_ARCHITECTURE = 80,
    /* Up to this version, the gradient for keys that are no whole number of tiles is right only with lengths. */
    LAST_NEEDING_LENGTHS = 91500,
};

static bool find_causality(const Attention *attention, int64_t queries, int64_t keys, Causality *causality) {
    int64_t lookahead = attention->lookahead;
    *causality = lookahead >= keys - 1 ? SEES_ALL : lookahead == 0 ? FROM_FIRST_KEY : TO_LAST_KEY;
    bool is_known = *causality != TO_LAST_KEY || (lookahead == keys - queries && lookahead > 0);
    return is_known && attention->lookback >= queries - 1;
}

static bool suits_dtype(const Gpu *gpu, const AttentionWork *work) {
    const Operand *bias = &work->operands[HEAD_BIAS];
    Dtype dtype = work->operands[HEAD_QUERY].dtype;
    if (bias->rank && bias->dtype != dtype && bias->dtype != DTYPE_FLOAT32)
        return false;
    return dtype_is_half(dtype) || (dtype == DTYPE_FLOAT32 && gpu->allows_tf32 && !work->is_gradient);
}

static bool suits_width(const Operand *operand) {
    int64_t width = operand->sizes[operand->rank - 1];
    return width % 8 == 0 && width <= WIDEST_HEAD;
}

/* Its dropout draws other numbers than ours. Its gradient in a fixed order is known only for sm_90. */
static bool suits_cudnn(const Gpu *gpu, const AttentionWork *work) {
    const Attention *attention = work->attention;
    int architecture = gpu->compiler.architecture;
    if (attention->dropout.rate > 0 || attention->dropout.scale != 1 ||
        (attention->has_mask && !(attention->fill <= HIGHEST_FILL)))
        return false;
    if (architecture < OLDEST_ARCHITECTURE ||
        (work->is_gradient && gpu->host->gpu_options.deterministic && architecture != 90))
        return false;
    return suits_dtype(gpu, work) && suits_width(&work->operands[HEAD_KEY]) && suits_width(&work->operands[HEAD_VALUE]);
}

/* Brings the leading axes to three: the batch, the key heads, and the heads that share one. False if there are more. */
static bool fold_heads(AttentionJob *job, const AttentionWork *work) {
    const Operand *operands = work->operands;
    const int leading = operands[HEAD_QUERY].rank - 2;
    int group = leading - 1;
    while (group >= 0 && operands[HEAD_QUERY].sizes[group] == 1)
        group--;
    bool is_grouped = group >= 0 && operands[HEAD_KEY].strides[group] == 0 && operands[HEAD_VALUE].strides[group] == 0;
    GroupRun space;
    space.rank = 0;
    for (int axis = 0; axis < (is_grouped ? group : leading); axis++)
        attention_add_axis(&space, 1, work, axis);
    if (space.rank > GROUP)
        return false;

    for (int i = 0; i < HEAD_OPERANDS; i++) {
        const Operand *operand = &operands[i];
        if (!operand->rank)
            continue;
        Strided *x = &job->operands[i];
        *x = (Strided){
            operand->address,
            {1, 1, is_grouped ? operand->sizes[group] : 1, operand->sizes[leading], operand->sizes[leading + 1]},
            {0, 0, is_grouped ? operand->strides[group] : 0, operand->strides[leading], operand->strides[leading + 1]},
            DNN_RANK,
            operand->dtype};
        for (int axis = 0; axis < space.rank; axis++) {
            x->sizes[axis] = space.sizes[axis];
            x->strides[axis] = space.strides[i][axis];
        }
    }
    const int64_t *sizes = job->operands[HEAD_QUERY].sizes;
    return larger(2 * sizes[BATCH], sizes[KEY_HEADS] * sizes[GROUP]) <= LONGEST_GRID_AXIS;
}

/* How many rows a head has room for before the next begins, or 0 if the rows are the outermost axis. */
static int64_t room_for_rows(const Strided *x) {
    int64_t nearest = INT64_MAX;
    for (int axis = BATCH; axis < ROWS; axis++)
        if (x->sizes[axis] > 1 && x->strides[axis] > x->strides[ROWS])
            nearest = smaller(nearest, x->strides[axis]);
    return nearest == INT64_MAX ? 0 : nearest / x->strides[ROWS];
}

/* Whether it would be within one allocation if it had so many rows, and no head would run into the next. */
static bool can_extend(Gpu *gpu, Strided x, int64_t rows) {
    CUdeviceptr start;
    size_t size;
    if (x.strides[ROWS] <= 0 || (room_for_rows(&x) > 0 && room_for_rows(&x) < rows))
        return false;
    x.sizes[ROWS] = rows;
    return gpu->driver.cuMemGetAddressRange(&start, &size, (CUdeviceptr)x.address) == CUDA_SUCCESS &&
           (CUdeviceptr)x.address + strided_span(&x) * dtype_size(x.dtype) <= start + size;
}

/* Plans for so many keys, if they can be read where they lie. */
static bool try_key_capacity(Gpu *gpu, AttentionJob *job, int64_t capacity) {
    if (job->is_gradient || capacity <= job->operands[HEAD_KEY].sizes[ROWS] ||
        !can_extend(gpu, job->operands[HEAD_KEY], capacity) || !can_extend(gpu, job->operands[HEAD_VALUE], capacity))
        return false;
    job->key_capacity = capacity;
    return job->has_lengths = job->reads_past_keys = true;
}

static void choose_exact_sizes(Gpu *gpu, AttentionJob *job) {
    const Strided *query = &job->operands[HEAD_QUERY], *key = &job->operands[HEAD_KEY];
    job->batch_capacity = query->sizes[BATCH];
    job->query_capacity = query->sizes[ROWS];
    job->key_capacity = key->sizes[ROWS];
    bool needs_lengths =
        job->is_gradient && dnn_version(gpu) <= LAST_NEEDING_LENGTHS && key->sizes[ROWS] % KEY_TILE != 0;
    job->has_lengths =
        needs_lengths || attention_is_decoding(job); /* So a full cache has the graph that it had while filling. */
    if (key->strides[ROWS] > 0)
        try_key_capacity(gpu, job, room_for_rows(key));
}

static int64_t power_of_two(int64_t size, int64_t least) {
    while (least < size)
        least *= 2;
    return least;
}

static void round_sizes_up(Gpu *gpu, AttentionJob *job) {
    job->has_lengths = true;
    if (!attention_is_decoding(job))
        job->query_capacity = power_of_two(job->query_capacity, KEY_TILE);
    int64_t keys = power_of_two(job->key_capacity, KEY_TILE);
    if (job->reads_past_keys || (attention_is_decoding(job) && try_key_capacity(gpu, job, keys)))
        return;
    job->key_capacity = keys;
    if (!attention_is_decoding(job))
        job->batch_capacity = power_of_two(job->batch_capacity, 1);
}

/* For a few queries, copying the keys would cost as much as our own kernel does. */
static bool describe_if_worthwhile(const Gpu *gpu, AttentionJob *job) {
    attention_job_describe(gpu, job);
    return !attention_is_decoding(job) || (!job->ports[HEAD_KEY].is_staged && !job->ports[HEAD_VALUE].is_staged);
}

static int *count_of_family(Gpu *gpu, const AttentionJob *job) {
    const Strided *query = &job->operands[HEAD_QUERY];
    const int64_t family[] = {
        query->dtype,     query->sizes[KEY_HEADS], query->sizes[GROUP],        query->sizes[COLUMNS],
        job->is_gradient, job->causality,          attention_is_decoding(job), job->ports[HEAD_BIAS].seen.rank};
    return dnn_family_count(gpu, family, sizeof family);
}

static DnnOutcome plan_and_run(Gpu *gpu, AttentionJob *job) {
    choose_exact_sizes(gpu, job);
    if (!describe_if_worthwhile(gpu, job))
        return DNN_DECLINED;
    const Plan *plan = plan_find(gpu, &job->graph);
    int *count = count_of_family(gpu, job);
    /* Decoding has a new length at every step. */
    if (!plan && *count >= (attention_is_decoding(job) ? 1 : EXACT_GRAPHS)) {
        round_sizes_up(gpu, job);
        if (!describe_if_worthwhile(gpu, job))
            return DNN_DECLINED;
        plan = plan_find(gpu, &job->graph);
    }
    if (!plan) {
        ++*count;
        DnnOutcome verdict = attention_job_try_kind(gpu, job);
        plan = verdict == DNN_FAILED ? NULL : plan_add(gpu, &job->graph, verdict == DNN_DONE, true);
    }
    return plan ? attention_job_run(gpu, plan, job) : DNN_FAILED;
}

DnnOutcome dnn_attend(Gpu *gpu, const AttentionWork *work) {
    const Operand *query = &work->operands[HEAD_QUERY], *value = &work->operands[HEAD_VALUE];
    const int64_t queries = query->sizes[query->rank - 2], keys = value->sizes[value->rank - 2];
    Causality causality;
    /* Its gradient is known to fail for one query and one key. */
    bool is_too_short = keys == 1 || (work->is_gradient && queries <= FEW_QUERIES);
    if (is_too_short || larger(queries, keys) > INT32_MAX / 2 || !suits_cudnn(gpu, work) ||
        !find_causality(work->attention, queries, keys, &causality))
        return DNN_DECLINED;
    double elements = (double)(operand_count(query) + operand_count(&work->operands[HEAD_OUTPUT]));
    DnnOutcome outcome = dnn_open(gpu, elements * (double)keys, LEAST_WORK);
    if (outcome != DNN_DONE)
        return outcome;
    AttentionJob job = {*work->attention, .statistics = work->statistics, work->is_gradient, causality};
    return fold_heads(&job, work) ? plan_and_run(gpu, &job) : DNN_DECLINED;
}
