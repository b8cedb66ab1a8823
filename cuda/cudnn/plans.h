/* cuDNN's plans, in memory and in the disk cache, and the calls that run them. */
#pragma once

#include "cuda/cudnn/cudnn.h"
#include "cuda/cudnn/graph.h"

typedef struct Plan Plan;

/* Loads cuDNN at the first call. Declines if it is absent or turned off, or if work of so many multiply-adds is below
 * `threshold`. Everything else here needs this to have been DNN_DONE. */
DnnOutcome dnn_open(Gpu *gpu, double work, double threshold);

/* 91900 for 9.19.0. */
size_t dnn_version(const Gpu *gpu);

/* The most scratch that one call may take, in bytes, for its workspace and for its copies of operands. */
int64_t dnn_scratch_limit(const Gpu *gpu);

/* A family is a layer of a model, at any batch size and length: `key` has what those leave alone. Its count is of the
 * graphs that it has had, by which the caller sees that a size keeps changing. Families may share a count. */
int *dnn_family_count(Gpu *gpu, const void *key, size_t size);

/* NULL if the graph is new. A plan lasts until the next is added. */
Plan *plan_find(Gpu *gpu, const DnnGraph *graph);

/* A plan that is not trusted, or for which cuDNN has no engine, records that its graph is declined. */
Plan *plan_add(Gpu *gpu, const DnnGraph *graph, bool is_trusted, bool may_compile);

/* Takes the workspace, unless the plan declines. Then `plan_submit` can follow. */
DnnOutcome plan_reserve(Gpu *gpu, const Plan *plan);
DnnOutcome plan_submit(Gpu *gpu, const Plan *plan, const DnnSlot slots[DNN_MOST_SLOTS]);

typedef enum Verdict { UNTRIED, MATCHED, MISMATCHED } Verdict;

/* Runs a trial's plan against our own kernels. It gives UNTRIED if that was declined, or failed with `*failed` set. */
typedef Verdict Judge(Gpu *gpu, const Plan *plan, void *context, bool *failed);

/* DNN_DONE if the small graph has matched on this machine. `judge` is asked only if no verdict has been kept. */
DnnOutcome plan_verdict(Gpu *gpu, const DnnGraph *graph, Judge *judge, void *context);
