/* Some terms of a gradient are cheaper to join first and add once, so the backward pass puts them off.
 *
 *     the forward pass had                      term by term                         gathered
 *     h[t] @ w, at each step of a loop          a pass over w's gradient for each    one matmul of all the steps' rows
 *     ... + b                                   a sum and an addition for each       one sum
 *     q, k, v = x[0], x[1], x[2]                zeros, and an update for each        one concatenation */
#pragma once

#include "ops/transform/entries.h"

/* Starts as `(Gathering){runtime, tape}`. */
typedef struct Gathering {
    Runtime *runtime;
    const Tape *tape;
    struct Terms **terms; /* NULL, or for each entry NULL or what has been put off. */
} Gathering;

/* Whether it has kept the term of `entry`'s gradient that a rule would make of `backward`. Else the rule must. */
bool gathering_takes(Gathering *gathering, uint32_t entry, const Backward *backward);

static inline bool gathering_holds(const Gathering *gathering, uint32_t entry) {
    return gathering->terms && gathering->terms[entry];
}

/* Whether they should be added now, since no more would fit. */
bool gathering_is_full(const Gathering *gathering, uint32_t entry);

/* Gives their sum as a temporary, or a tensor that sums to it where the entry was broadcast, and lets go of them. */
Tensor *gathering_finish(Gathering *gathering, uint32_t entry);

void gathering_free(Gathering *gathering);
