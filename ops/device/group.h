/* What every device must know of a group before it can run one.
 *
 * A row that is too long to keep is read several times, in passes. The *level* of a step is how many reductions, one
 * after another, its value waits for. Pass p makes the reductions of level p + 1, and computes again from the inputs
 * whatever they need. For softmax:
 *
 *     step                      level    pass 0   pass 1   pass 2
 *     x = load                    0        x        x        x
 *     m = reduce(maximum, x)      1        x
 *     e = exp(x - m)              1                 x        x
 *     s = reduce(add, e)          2                 x
 *     store(e / s)                2                          x
 */
#pragma once

#include "ops/device/device.h"

typedef struct GroupAnalysis {
    int reductions;
    int levels; /* The greatest level of any step. */
    uint8_t level[GROUP_MAX_STEPS];
    bool is_uniform[GROUP_MAX_STEPS]; /* Whether a step has one value for a whole row, which is then kept. */
} GroupAnalysis;

void group_analyse(const Group *group, GroupAnalysis *analysis);

/* Says which steps `pass` runs at each point. On entry, `runs` marks only the stores that the device wants of it. */
void group_complete_pass(const Group *group, const GroupAnalysis *analysis, int pass, bool runs[GROUP_MAX_STEPS]);

/* The bytes that the group loads in one pass, and `with_stores` those that it stores. */
int64_t group_bytes(const Group *group, const GroupRun *run, bool with_stores);

/* How many earlier steps a step reads. */
static inline int step_arity(const Step *step) {
    return step->kind == STEP_LOAD ? 0 : step->kind == STEP_COMPUTE ? primitive_arity(step->primitive) : 1;
}

static inline Primitive combining_primitive(Combine combine) {
    static const Primitive primitives[] = {[COMBINE_SET] = PRIMITIVE_COPY,
                                           [COMBINE_ADD] = PRIMITIVE_ADD,
                                           [COMBINE_MULTIPLY] = PRIMITIVE_MULTIPLY,
                                           [COMBINE_MAXIMUM] = PRIMITIVE_MAXIMUM,
                                           [COMBINE_MINIMUM] = PRIMITIVE_MINIMUM};
    return primitives[combine];
}
