/* The first half of planning: which nodes are worth running, and which of them share a kernel. All passes are linear.
 * plan.h has a worked example. */
#pragma once

#include "lang/base/arena.h"
#include "ops/graph/plan.h"

/* What the planner knows of a node. */
typedef struct Vertex {
    uint32_t uses;    /* By the edges of nodes that will run. */
    uint32_t cluster; /* NO_NODE for an input, and for a node that will not run. */
    uint32_t next;    /* The next member of its cluster. */
} Vertex;

/* The nodes of one kernel, in the order in which they were recorded. Clusters never depend on each other in a cycle. */
typedef struct Cluster {
    uint32_t first, last;
    uint8_t row_rank;
    bool rows_only;
    uint8_t column_rank; /* How many axes its column sums reduce, or 0. */
    /* Bounds on what the group will need. */
    uint8_t members, loads, casts, stores;
} Cluster;

typedef struct Partition {
    Vertex *vertices;
    Cluster *clusters;
    uint32_t cluster_count;
} Partition;

/* Also fills in the plan's `sources`. False if memory is out. */
bool partition_recording(const Recording *recording, Plan *plan, Arena *arena, Partition *partition);
