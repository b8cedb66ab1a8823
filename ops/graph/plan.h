/* A plan says how to run every recording of one structure: which kernels, in what order, and when each result dies.
 * It holds no tensors and no sizes. Take this script, in which `v` is a Parameter, and only `y` is returned:
 *
 *     h = relu(x @ w + b)
 *     unused = exp(h)
 *     v.assign(v * 0.9)
 *     y = h / h.sum(-1, keepdims=True)
 *     y = y[rows]
 *
 *     node          reads                   stage   cluster
 *     2  matmul     x, w                    0       A
 *     4  add        2 whole, b in part      1       B         An edge from a matmul cannot be fused: a later stage.
 *     5  relu       4 fusable               1       B
 *     6  exp        5 fusable                                 Nothing reads it, and it cannot fail: dropped.
 *     8  multiply   v whole, a number       0       C         `v` is saved: only the journal still holds its old value.
 *     9  sum        5 fusable               1       B         It makes B work on rows.
 *     10 divide     5 fusable, 9 spread     1       B
 *     12 gather     10 whole, rows in part  2       D
 *
 * The missing numbers are inputs. partition.c fills in the last two columns, and schedule.c turns them into launches:
 *
 *     A  matmul
 *     B  load 2, load b, add, relu, sum the row, divide, store 10    2 dies here, so 10 takes its memory.
 *     D  gather                                                      It can fail, so it goes before C.
 *        the commit                                                  The journal lets the old `v` go.
 *     C  multiply                                                    In place.
 *
 * run.c then binds each launch to the sizes and addresses of the recording at hand. */
#pragma once

#include "ops/graph/recording.h"

#define NO_OPERAND UINT8_MAX

/* A group, with its operands' places in the recording. */
typedef struct FusedLaunch {
    Group group;
    void *compiled;
    uint8_t row_rank;    /* How many of the space's last axes make a row. */
    bool rows_only;      /* Every node has one value for each row, so the rows are the space. */
    uint8_t column_rank; /* How many of its first axes make a column. */
    struct {
        uint32_t place;   /* An input's edge, or an output's node. */
        uint32_t reader;  /* The node that an input's edge leads to. */
        uint8_t replaces; /* The input whose memory an output may take, or NO_OPERAND. */
    } operands[GROUP_MAX_OPERANDS];
} FusedLaunch;

typedef struct Launch {
    uint32_t node;          /* The one that it runs, or the first of a group. */
    uint32_t deaths_end;    /* The plan's `deaths` up to here are not needed after it. */
    bool in_place;          /* The node's first input dies here, and the result may take its memory. */
    uint8_t unused_results; /* Bit i is set if nothing reads the further result i, which then dies here. */
    /* For a convolution that only the next launch reads: as which of that group's inputs. Otherwise NO_OPERAND. */
    uint8_t feeds;
    FusedLaunch *fused;
} Launch;

typedef struct Plan {
    struct Plan *next;
    size_t bytes;

    /* The key. */
    Device *device;
    bool fusion;
    size_t node_count, edge_count;
    Node *nodes;
    Edge *edges;

    uint32_t *sources; /* For each edge, its source once repeated work is merged. */
    Array(Launch) launches;
    Array(uint32_t) deaths;
    size_t commit;      /* The first launch that may overwrite a saved input; with none, the number of launches. */
    uint64_t rehearsed; /* What the launches from there on were last tried out on: see commit.c. */
    void *memos[2];     /* The device's. The second serves after a wait at the commit. */
} Plan;

static inline const Launch *launches_end(const Plan *plan) {
    return plan->launches.items + plan->launches.count;
}

static inline size_t deaths_begin(const Plan *plan, size_t launch) {
    return launch > 0 ? plan->launches.items[launch - 1].deaths_end : 0;
}

/* From the cache, or new. It lasts until the next call. */
Plan *plan_for_recording(Runtime *runtime);
void plans_free(Runtime *runtime);

/* Fills in a plan whose key has been set. */
bool plan_build(Runtime *runtime, Plan *plan);

/* Fulfils the recording's promises, and commits the journal. */
bool plan_run(Runtime *runtime, Plan *plan);

/* Hands the recording, with the plan's groups, to the dump hook. */
bool plan_dump(Runtime *runtime, Plan *plan);
