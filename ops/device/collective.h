/* One collective in which every member of a process group takes part: the contract for MPI and for NCCL. */
#pragma once

#include "ops/device/attributes.h"
#include "ops/layout/dtype.h"

typedef enum CollectiveKind {
    COLLECTIVE_ALL_REDUCE,     /* `count` elements in, and as many out: all the members' combined. */
    COLLECTIVE_ALL_GATHER,     /* `count` in, and every member's out, in the order of their ranks. */
    COLLECTIVE_REDUCE_SCATTER, /* `count` for each member in, and this member's `count` of the combination out. */
    COLLECTIVE_BROADCAST,      /* `count` in, and the root's out. */
} CollectiveKind;

/* The buffers are dense and apart, and `count` is above zero. What is combined is a 32-bit or 64-bit
 * integer, float32 or float64; a maximum or a minimum may lose NaN. What is only moved is given as uint8. */
typedef struct Collective {
    CollectiveKind kind;
    Combine combine;
    Dtype dtype;
    int root;
    int64_t count;
    const void *input;
    void *output;
} Collective;

/* What one member hands to the others, so that their devices can find each other. */
typedef struct JoinToken {
    char bytes[128];
} JoinToken;
