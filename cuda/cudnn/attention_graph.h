/* Attention and its gradient, as the graphs of small operations that cuDNN recognises and replaces by fused kernels. */
#pragma once

#include "cuda/cudnn/ports.h"

/* The ports go on from the operands of attention_arguments.h, with the mask made part of the bias. Each has the axes
 * (batch, key heads, heads that share one, rows, columns), of which cuDNN sees the second and third as one. */
enum {
    PORT_LOGSUMEXPS = HEAD_OPERANDS,
    PORT_QUERY_LENGTHS,
    PORT_KEY_LENGTHS,
    PORT_DELTAS,     /* Scratch for cuDNN's gradient, */
    PORT_OUR_DELTAS, /* and for ours. */
    PORT_QUERY_SUMS, /* With this float32 scratch, cuDNN adds up the queries' gradient by atomics. */
    ATTENTION_PORTS,
};

enum { BATCH, KEY_HEADS, GROUP, ROWS, COLUMNS };

typedef enum Causality {
    SEES_ALL,
    FROM_FIRST_KEY, /* The first query sees only the first key. */
    TO_LAST_KEY,    /* The last query is the first to see all. */
} Causality;

/* The ports that are present say the rest: a gradient, a bias, lengths, and a sum by atomics. */
void attention_graph_build(DnnGraph *graph, const Port *ports, Causality causality);

/* Fills the slots after those of the ports. */
void attention_graph_bind(DnnSlot *slots, double scale, int64_t queries, int64_t keys);
