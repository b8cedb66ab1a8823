/* Gradient calls, vmaps and captures form a stack of levels. A level takes each call on a tensor that it follows, and
 * does its part with calls that only the levels further out see. That is all it takes for transforms to nest. */
#pragma once

#include "ops/call/descriptor.h"

/* The number of the history, which lies outside all other levels, whenever it is opened. */
enum { HISTORY_LEVEL = 1 };

typedef struct Level Level;
struct Level {
    uint64_t number; /* Never reused, and higher than those further out. */
    Level *outer;
    int pauses;       /* While above zero, calls pass the level by. */
    bool takes_draws; /* It takes each call that draws random numbers too. */
    bool takes_all;   /* With that, it takes every other call as well: it is a capture. */
    Tensor *(*apply)(Runtime *runtime, Level *level, Call *call);
    /* Optional. If the caller has the last use of a tensor that the level marked, drops what it keeps for its sake. */
    void (*abandon)(Runtime *runtime, Level *level, Tensor *tensor);
};

static inline void level_open(Runtime *runtime, Level *level) {
    level->number = HISTORY_LEVEL + ++runtime->levels_made;
    level->outer = runtime->level;
    level->pauses = 0;
    runtime->level = level;
}

/* Does nothing if the level is not open. */
static inline void level_close(Runtime *runtime, Level *level) {
    for (Level **link = &runtime->level; *link; link = &(*link)->outer) {
        if (*link == level) {
            *link = level->outer;
            return;
        }
    }
}

static inline bool runtime_is_capturing(const Runtime *runtime) {
    for (const Level *level = runtime->level; level; level = level->outer)
        if (level->takes_all)
            return true;
    return false;
}

/* The tensor as `level` sees it, through any tapes that began later. */
static inline Tensor *level_sight(const Level *level, const Tensor *tensor) {
    while (UNLIKELY(tensor->level > level->number) && tensor->beneath && !tensor->batched)
        tensor = tensor->beneath;
    return (Tensor *)tensor;
}

static inline bool level_follows(const Level *level, const Tensor *tensor) {
    return level_sight(level, tensor)->level == level->number;
}

/* The tensor as the levels further out see it. */
static inline Tensor *level_beneath(const Level *level, const Tensor *tensor) {
    Tensor *seen = level_sight(level, tensor);
    return seen->level == level->number && seen->beneath ? seen->beneath : seen;
}
