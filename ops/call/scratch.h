/* Room for one item for each input of a call. The room for a few is inside, so the struct must not move. */
#pragma once

#include "ops/call/descriptor.h"

typedef struct Scratch {
    Block *block;
    Operand few[NAMED_INPUTS];
} Scratch;

static inline void *scratch_open(Runtime *runtime, Scratch *scratch, size_t count, size_t item_size) {
    scratch->block = NULL;
    if (LIKELY(count * item_size <= sizeof scratch->few))
        return scratch->few;
    scratch->block = pool_take(&runtime->host_pool, count * item_size);
    return scratch->block ? scratch->block->address : NULL;
}

static inline void scratch_close(Runtime *runtime, Scratch *scratch) {
    if (UNLIKELY(scratch->block))
        pool_give(&runtime->host_pool, scratch->block);
}
