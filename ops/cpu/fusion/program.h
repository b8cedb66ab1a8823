/* Fused groups, with no compiler at run time.
 *
 * A group's space is cut into tiles small enough that every value between its steps stays in the L1 cache. For each
 * run the steps are bound to a list of calls, which is then run on tile after tile. Operands are read and written where
 * they lie, and a value that is the same along rows or columns is computed once for them. */
#pragma once

#include "ops/cpu/space.h"

enum { NO_STEP = 0xff };

typedef struct Binding Binding;

/* What can be known of a group before its sizes are. */
typedef struct Program {
    const Group *group;
    GroupAnalysis analysis;
    size_t size;
    uint8_t last_use[GROUP_MAX_STEPS]; /* The last step that reads each step's value, or the step itself. */
    uint16_t use_count[GROUP_MAX_STEPS];
    uint8_t store[GROUP_MAX_STEPS]; /* A step that stores it as it is, or NO_STEP. */
    int slots;                      /* The most values that are alive at once, */
    int computed_slots;             /* and the most that are not loads. */
    int64_t element_size;           /* The largest. */
    int work;                       /* For each point. */
    uint8_t operand_sizes[GROUP_MAX_OPERANDS];
    uint32_t sums; /* The outputs that are sums of columns. Until the end they are kept in their dtype's family. */

    /* The calling thread's binding is kept from run to run, with what it was made for. */
    Binding *binding;
    int64_t *signature;
    bool is_bound;
} Program;

/* In words. */
static inline size_t signature_length(const Group *group) {
    return 5 + 3 * (size_t)(group->input_count + group->output_count);
}

void *program_compile(Device *device, const Group *group);
bool program_run(Device *device, void *compiled, const GroupRun *run);
void program_discard(Device *device, void *compiled);
