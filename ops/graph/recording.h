/* The graph that is being recorded.
 *
 * It is kept in two halves. Nodes and edges are its structure, which is the key to its plan and compares by its bytes.
 * Their details (sizes, strides, attributes, numbers) are read only when the plan runs, so they may change freely.
 * The recording does not keep what it promises alive: a result that nothing refers to by the flush need not exist. */
#pragma once

#include "ops/call/descriptor.h"
#include "ops/graph/journal.h"
#include "ops/graph/mode.h"
#include "ops/tensor/data.h"

/* In place of a primitive: data that was ready before it was used. */
#define NODE_INPUT PRIMITIVE_COUNT

#define NO_NODE UINT32_MAX

typedef struct Node {
    uint32_t first_edge; /* Its edges end where the next node's begin. */
    Primitive primitive;
    Dtype dtype;
    /* If it is a reduction of the last axes, is computed from one, or spreads one back out: how many axes.
     * The same if it sums `columns`. */
    uint8_t row_rank;
    uint8_t combine : 3; /* Of a reduction. */
    bool fusable : 1;
    bool per_row : 1; /* It has one value for each of those rows. */
    bool live : 1;    /* Something outside refers to its result. Set by the flush. */
    bool saved : 1;   /* An input that a write has replaced, and that only the journal keeps. Set by the flush. */
    bool columns : 1; /* It reduces the first axes. It can end a group, and nothing in that can use it. */
} Node;

typedef enum __attribute__((packed)) EdgeKind {
    EDGE_IMMEDIATE, /* A number, with no source. */
    EDGE_PART,      /* Any view of the source. */
    EDGE_WHOLE,     /* All of the source in order, and not broadcast. */
    EDGE_FUSABLE,   /* The same, and the two nodes could share a group. */
    EDGE_SPREAD,    /* A value for each row, broadcast along the row, and the two could share a group. */
} EdgeKind;

typedef struct Edge {
    uint32_t source;
    EdgeKind kind;
    Dtype dtype;     /* As it lies in memory. */
    bool same_shape; /* It is whole, and has the shape that the source was made or first used with. */
    bool widens;     /* The node computes on it as float32: see `look_through_cast`. */
} Edge;

/* Shapes lie in `words` as a rank and then sizes. */
typedef struct NodeDetail {
    Data *data;                 /* An input's is owned. A result's is not, and becomes NULL when it is freed. */
    uint32_t shape;             /* Followed by its attributes. */
    uint32_t space;             /* The shape that it is computed over: with a `row_rank`, that of the rows' elements. */
    const char *rewritten_from; /* For a dump. */
    Site site;
    /* While the plan runs. */
    char *address;
    Block *block;    /* If no Data owns it. */
    Block *reserved; /* See commit.c. */
    Data *lender;    /* The saved input whose memory it has taken before the commit. */
} NodeDetail;

typedef struct Recording {
    Array(Node) nodes;
    Array(Edge) edges;
    Array(NodeDetail) details;
    Array(uint32_t) layouts; /* For each edge, where its rank, sizes, strides and offset lie, or its number. */
    Array(int64_t) words;
    Device *device;
    size_t input_bytes; /* No less than those of the inputs that only the recording kept, when that was last asked. */
    uint32_t plain_layout; /* One more than where the latest plain node's dense layout lies in `words`, or 0. */
    bool fallible;
    bool writes_precede_try; /* They must run before anything that can fail, or that would take them back. */
    Journal journal;
} Recording;

/* Whether an edge reads all of its source in order, so that two such edges read the same. */
static inline bool edge_is_whole(const Edge *edge) {
    return edge->kind == EDGE_WHOLE || edge->kind == EDGE_FUSABLE;
}

/* Whether its inputs, too, have one value for each row. */
static inline bool node_reads_rows(const Node *node) {
    return node->per_row && node->primitive != PRIMITIVE_REDUCE;
}

static inline uint32_t node_edges_end(const Recording *recording, uint32_t node) {
    return node + 1 < recording->nodes.count ? recording->nodes.items[node + 1].first_edge
                                             : (uint32_t)recording->edges.count;
}

/* Adds a node that promises `result`. Each further result of the call is promised by a RESULT node, straight after it.
 * Such a node reads the call's own, which is all that the planner need know, and has no work to do. */
bool record(Runtime *runtime, const Call *call, Data *result);

/* Whether `x` is all of the result of the latest node, and that is a `primitive`. */
bool is_latest_result(const Runtime *runtime, const Tensor *x, Primitive primitive);

/* Turns that node into the primitive of `call`, which has the same inputs and attributes, and further results. */
bool record_instead(Runtime *runtime, const Call *call);

void recording_forget(Runtime *runtime, const Data *data);

void recording_free(Runtime *runtime);
