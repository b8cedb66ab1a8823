/* Attention and its gradient on our own kernels, whole or around a call of cuDNN. */
#pragma once

#include "cuda/kernels/attention_arguments.h"
#include "cuda/runtime/gpu.h"

/* With no more queries in a head, as in decoding, the time goes on reading keys and values. */
enum { FEW_QUERIES = 8 };

typedef struct AttentionWork {
    const Attention *attention;
    Operand operands[HEAD_OPERANDS]; /* One that is absent has a rank of 0. All may have any strides. */
    void *statistics;
    bool is_gradient;
} AttentionWork;

bool attention_run(Gpu *gpu, const AttentionWork *work);

/* Scratch with a number for each query. */
typedef struct RowScratch {
    float *logsumexps; /* cuDNN's statistics, */
    int64_t stride;    /* with this distance from head to head. */
    void *deltas;      /* For the gradient. */
} RowScratch;

/* cuDNN is trusted with plain rows alone, as is_plain_row tells them. These convert the statistics, and do the rest. */
bool attention_before_cudnn(Gpu *gpu, const AttentionWork *work, const RowScratch *rows);
bool attention_after_cudnn(Gpu *gpu, const AttentionWork *work, const RowScratch *rows);

/* Adds one of the operands' leading axes to `space`, as space_add_axis does. */
void attention_add_axis(GroupRun *space, int fixed, const AttentionWork *work, int axis);
