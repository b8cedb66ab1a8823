/* cuDNN's backend API: from a graph to a plan, and from a plan to a call. This knows nothing else of the device. */
#pragma once

#include "cuda/cudnn/graph.h"
#include "cuda/runtime/libraries.h"
#include "lang/base/buffer.h"

/* 9.12. Earlier ones want other graphs for masks and scratch, and 9.10 has faults. */
enum { OLDEST_CUDNN = 91200 };

typedef void *DnnDescriptor;

typedef struct Planner {
    CudnnLibrary library;
    void *handle;
    DnnDescriptor described_device; /* In place of the handle, to plan with no GPU. */
} Planner;

typedef struct PlanLimits {
    int64_t workspace;
    bool may_compile; /* Whether an engine may compile a kernel, which takes about a second. */
} PlanLimits;

/* The plan of the first engine that cuDNN suggests, that the graph and the limits allow, and that can be built.
 * NULL if there is none. The caller destroys it. */
DnnDescriptor planner_choose(const Planner *planner, const DnnGraph *graph, PlanLimits limits);

/* A plan as text, with its compiled kernels, and back. */
bool planner_write(const Planner *planner, DnnDescriptor plan, Buffer *text);
DnnDescriptor planner_read(const Planner *planner, const Buffer *text);

/* In bytes. INT64_MAX if cuDNN does not say. */
int64_t planner_workspace(const Planner *planner, DnnDescriptor plan);

/* Gives cuDNN's status. */
int planner_execute(const Planner *planner, DnnDescriptor plan, const DnnGraph *graph, const DnnSlot *slots,
                    void *workspace);
