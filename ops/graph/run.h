/* One run of a plan, on the sizes, numbers and memory of the present recording. */
#pragma once

#include "ops/graph/plan.h"

typedef enum RunPhase {
    PHASE_FALLIBLE,  /* Before the commit. The values that the journal keeps stay whole. */
    PHASE_REHEARSAL, /* The launches after the commit are tried out on addresses that are only reserved. */
    PHASE_COMMITTED, /* Nothing can fail, and nothing stops the run. */
} RunPhase;

typedef struct Run {
    Runtime *runtime;
    Plan *plan;
    Device *device;
    Pool *pool;
    NodeDetail *details;
    const uint32_t *layouts;
    int64_t *words;
    RunPhase phase;
} Run;

/* Where `data` keeps its block on the run's device. */
static inline Block **block_of(const Run *run, Data *data) {
    return run->device == run->runtime->cpu ? &data->host_block : &data->device_block;
}

/* The node whose memory a group's output may take, or NO_NODE. */
static inline uint32_t replaced_by_output(const Plan *plan, const FusedLaunch *fused, int output) {
    uint8_t input = fused->operands[output].replaces;
    return input == NO_OPERAND ? NO_NODE : plan->sources[fused->operands[input].place];
}

/* The same for a launch of one node. */
static inline uint32_t replaced_by_node(const Plan *plan, const Launch *launch) {
    return launch->in_place ? plan->sources[plan->nodes[launch->node].first_edge] : NO_NODE;
}

bool launch_run(const Run *run, const Launch *launch);

/* Whether the launches from the plan's `commit` on are little enough work to run with no way to stop them. */
bool commit_is_brief(const Run *run);

/* Gets all that those launches need: memory for their results, and the device's scratch and kernels. */
bool commit_reserve(Run *run);
