/* What the history is made of. history.h describes it. */
#pragma once

#include "ops/transform/entries.h"
#include "ops/transform/history.h"

/* The entries of one call's results, with their links and words, in one allocation. A link's `entry` is a result of
 * the node in `sources`. A saved output has no mark, since it would keep its own node alive. */
struct HistoryNode {
    size_t references, size;
    uint64_t number;  /* Higher than those of its sources. */
    uint64_t stretch; /* The number of the stretch that it lies in, or 0. */
    union {
        void *owner;             /* Of a leaf. */
        HistoryNode *next_dying; /* Once nothing refers to it. */
    };
    Array(Hook) hooks; /* In a tape's order. */
    Link *links;
    HistoryNode **sources;
    int64_t *words;
    uint32_t result_count, link_count, word_count;
    bool is_spent;     /* A backward pass has taken what it saved. */
    bool was_recorded; /* It was made in Graph mode. */

    /* While a backward pass lays out its tape. */
    bool is_reached, is_wanted, is_pulled;
    uint32_t place;

    Entry entries[];
};

typedef struct History {
    Level level;
    uint64_t nodes_made, stretches_made;
    int stretch_depth;
    HistoryNode *dying;
    bool is_freeing;
} History;

/* The history's parts in tape_attach and tape_add_hook. */
bool history_attach(Runtime *runtime, const ForeignUse *use, size_t input_count, Tensor *const inputs[],
                    Tensor *outputs[]);
bool history_add_hook(Runtime *runtime, const Foreign *rule, const Tensor *tensor);

/* Frees a node that nothing refers to, and those that die with it. */
void node_destroy(Runtime *runtime, HistoryNode *node);

static inline void node_release(Runtime *runtime, HistoryNode *node) {
    if (node && --node->references == 0)
        node_destroy(runtime, node);
}

void history_free(Runtime *runtime);
