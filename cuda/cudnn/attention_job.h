/* One attention, or its gradient, in the form that cuDNN takes. */
#pragma once

#include "cuda/cudnn/attention_graph.h"

typedef struct AttentionJob {
    Attention attention;
    Strided operands[HEAD_OPERANDS]; /* On the five axes of attention_graph.h. */
    void *statistics;
    bool is_gradient;
    Causality causality;

    /* The sizes that the plan is for. With `has_lengths` they may be greater than the operands'. */
    int64_t batch_capacity, query_capacity, key_capacity;
    bool has_lengths;
    bool reads_past_keys; /* Keys and values are read where they lie, with whatever follows them up to the capacity. */

    Port ports[ATTENTION_PORTS];
    DnnGraph graph;
} AttentionJob;

/* Whether an operand has a row for each key. */
static inline bool attention_is_of_keys(int operand) {
    return operand == HEAD_KEY || operand == HEAD_VALUE || operand == HEAD_KEY_GRADIENT ||
           operand == HEAD_VALUE_GRADIENT;
}

static inline bool attention_is_decoding(const AttentionJob *job) {
    return job->operands[HEAD_QUERY].sizes[ROWS] <= FEW_QUERIES;
}

/* Makes the ports and the graph from the rest. */
void attention_job_describe(const Gpu *gpu, AttentionJob *job);

DnnOutcome attention_job_run(Gpu *gpu, const Plan *plan, AttentionJob *job);

/* The same job, for our own kernels. */
AttentionWork attention_job_work(const AttentionJob *job);

/* DNN_DONE if jobs of this kind can be trusted to cuDNN. */
DnnOutcome attention_job_try_kind(Gpu *gpu, const AttentionJob *job);
