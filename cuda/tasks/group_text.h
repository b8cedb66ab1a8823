/* Writes the kernel of a group. One with rows reads them in the passes of ops/device/group.h: a value of each element
 * is not kept from pass to pass, but computed again from the inputs, which the cache still holds. */
#pragma once

#include "lang/base/buffer.h"
#include "ops/device/group.h"

#define GROUP_KERNEL_NAME "tensorc_group"

/* What a kernel takes for granted about its operands. */
typedef struct Premises {
    uint32_t vectors; /* A bit for each operand that has its lanes side by side, and aligned. */
    uint8_t lanes;    /* Divides the size of the innermost axis. */
    bool long_index;
    bool straight_rows; /* A row is one axis. */
    bool long_rows;     /* They are worth unrolling, so that a thread has several reads under way. */
} Premises;

/* That of a group's kernel. Only the steps that the group counts are part of it. */
typedef struct GroupKey {
    Premises premises;
    Group group;
} GroupKey;

typedef struct Passes {
    GroupAnalysis analysis; /* The first `levels` passes end in reductions. */
    int storing;      /* The pass that stores a value for each element: the last of those, the one after, or -1. */
    bool stores_rows; /* Values of whole rows are stored last of all, as pass `levels + 1`. */
} Passes;

void group_find_passes(const Group *group, Passes *passes);
void group_write_text(const Group *group, Premises premises, Buffer *text);

/* The kernel of a batch of up to `capacity` runs of an elementwise group, each along one axis. */
void group_write_batch(const Group *group, Premises premises, int capacity, Buffer *text);

/* One link of a chain. Its argument is the group's own, cut off after `rank` axes. */
typedef struct Link {
    const Group *group;
    Premises premises;
    int64_t rank;
} Link;

/* The kernel of one block that runs each of them in turn. Its argument is theirs, end to end. */
void group_write_chain(const Link *links, int count, Buffer *text);

static inline bool step_is_transfer(const Step *step) {
    return step->kind == STEP_STORE || (step->kind == STEP_LOAD && !step->immediate);
}
