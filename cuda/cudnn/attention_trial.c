/* A small attention of the same kind as a job: its dtypes, head sizes, layouts, mask and padding. */
#include "cuda/cudnn/attention_job.h"
#include "cuda/cudnn/trial.h"

#include <math.h>

/* More than one of cuDNN's tiles of keys, and no whole number of them. */
enum { SEVERAL = 2, QUERIES = 40, QUERY_CAPACITY = 128, KEYS = 168, KEY_CAPACITY = 256, KEY_TILE = 128 };

#define LOGSUMEXP_TOLERANCE 0x1p-9f

static bool is_of_scores(int operand) {
    return operand == HEAD_BIAS || operand == HEAD_MASK;
}

static bool is_cache(const AttentionJob *job, int operand) {
    return job->reads_past_keys && (operand == HEAD_KEY || operand == HEAD_VALUE);
}

static void shrink(AttentionJob *job) {
    const int64_t *sizes = job->operands[HEAD_QUERY].sizes;
    const int64_t queries = sizes[ROWS] <= FEW_QUERIES ? sizes[ROWS] : QUERIES;
    job->reads_past_keys = job->graph.reads_past_lengths;
    job->batch_capacity = smaller(sizes[BATCH], SEVERAL) + (job->batch_capacity > sizes[BATCH]);
    job->query_capacity = job->query_capacity > sizes[ROWS] ? QUERY_CAPACITY : queries;
    job->key_capacity = job->has_lengths ? KEY_CAPACITY : KEYS;
    for (int i = 0; i < HEAD_OPERANDS; i++) {
        Strided *x = &job->operands[i];
        if (!x->rank)
            continue;
        x->address = NULL;
        for (int axis = BATCH; axis < ROWS; axis++)
            x->sizes[axis] = smaller(x->sizes[axis], SEVERAL);
        x->sizes[ROWS] = is_cache(job, i) ? KEY_CAPACITY : attention_is_of_keys(i) ? KEYS : queries;
        if (is_of_scores(i))
            x->sizes[COLUMNS] = KEYS;
        for (int axis = ROWS; axis <= COLUMNS && !is_of_scores(i); axis++)
            x->strides[axis] = x->strides[axis] ?: 1;
        trial_pack(x);
        if (is_cache(job, i))
            x->sizes[ROWS] = KEYS;
    }
    job->attention = PLAIN_ATTENTION;
    job->attention.scale = 4 / sqrt((double)sizes[COLUMNS]);
    job->attention.zeroes_empty_rows = true;
    if (job->causality != SEES_ALL)
        job->attention.lookahead = job->causality == TO_LAST_KEY ? KEYS - queries : 0;
}

/* Some keys here and there, the first tile for one query, and all for another. */
static bool is_hidden(const Strided *x, int64_t row, int64_t column, float noise) {
    return x->strides[COLUMNS] != 0 && (noise < -0.75f || row == 2 || (row == 1 && column < KEY_TILE));
}

static float fill_bias(const Strided *x, int64_t row, int64_t column, float noise) {
    return is_hidden(x, row, column, noise) ? -INFINITY : 2 * noise;
}

static float fill_mask(const Strided *x, int64_t row, int64_t column, float noise) {
    return !is_hidden(x, row, column, noise);
}

/* What follows a cache's keys is anything at all, and must not be used. */
static float fill_cache(const Strided *x __attribute__((unused)), int64_t row, int64_t column __attribute__((unused)),
                        float noise) {
    return row < KEYS ? noise : NAN;
}

static void fill_operands(Trial *trial, AttentionJob *job) {
    for (int i = 0; i < HEAD_OPERANDS; i++) {
        Strided whole = job->operands[i];
        if (!whole.rank)
            continue;
        if (is_cache(job, i))
            whole.sizes[ROWS] = KEY_CAPACITY;
        trial_fill(trial, &whole,
                   is_cache(job, i) ? fill_cache
                   : i == HEAD_BIAS ? fill_bias
                   : i == HEAD_MASK ? fill_mask
                                    : NULL);
        job->operands[i].address = whole.address;
    }
}

static void run_own(Trial *trial, const AttentionJob *job, bool is_gradient) {
    AttentionWork work = attention_job_work(job);
    work.is_gradient = is_gradient;
    trial->failed = trial->failed || !attention_run(trial->gpu, &work);
}

/* One for each row, from its two statistics. */
static float *read_logsumexps(Trial *trial, const Strided *statistics) {
    float *values = trial_read(trial, statistics);
    for (int64_t i = 0; values && i < strided_span(statistics) / 2; i++)
        values[i] = values[2 * i] + logf(values[2 * i + 1]);
    return values;
}

static Verdict judge(Gpu *gpu, const Plan *plan, void *context, bool *failed) {
    AttentionJob *job = context;
    Trial trial = trial_start(gpu);
    const int64_t rows = product_of(job->operands[HEAD_QUERY].sizes, COLUMNS);
    Strided statistics = {.sizes = {rows, 2}, .strides = {2, 1}, .rank = 2, .dtype = DTYPE_FLOAT32};
    trial_fill(&trial, &statistics, fill_with_nan);
    job->statistics = statistics.address;
    fill_operands(&trial, job);
    run_own(&trial, job, false);
    if (job->is_gradient)
        run_own(&trial, job, true);

    const int first = job->is_gradient ? HEAD_QUERY_GRADIENT : HEAD_OUTPUT;
    const int last = job->is_gradient ? HEAD_VALUE_GRADIENT : HEAD_OUTPUT;
    const float *expected[HEAD_OPERANDS], *logsumexps = read_logsumexps(&trial, &statistics);
    for (int i = first; i <= last; i++) {
        expected[i] = trial_read(&trial, &job->operands[i]);
        trial_fill(&trial, &job->operands[i], fill_with_nan);
    }
    attention_job_describe(gpu, job); /* The same graph, now with addresses. */
    DnnOutcome outcome = trial.failed ? DNN_FAILED : attention_job_run(gpu, plan, job);
    for (int i = first; outcome == DNN_DONE && i <= last; i++) {
        const Strided *result = &job->operands[i];
        trial_compare(&trial, expected[i], trial_read(&trial, result), strided_span(result),
                      trial_tolerance(gpu, result->dtype));
    }
    if (outcome == DNN_DONE)
        trial_compare(&trial, logsumexps, read_logsumexps(&trial, &statistics), rows, LOGSUMEXP_TOLERANCE);
    return trial_finish(&trial, outcome, failed);
}

DnnOutcome attention_job_try_kind(Gpu *gpu, const AttentionJob *job) {
    AttentionJob small = *job;
    shrink(&small);
    attention_job_describe(gpu, &small);
    DnnGraph graph = small.graph;
    graph.is_trial = true;
    return plan_verdict(gpu, &graph, judge, &small);
}
