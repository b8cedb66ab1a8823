/* What is derived from a tensor's memory is kept with it: a packed weight, say, which then is not packed on every call.
 *
 * It hangs on the host's block, and is dropped when that is written to or given back. It is only a cache: it gives way
 * under the memory limit, and whoever asks for it must be able to do without. Kernels use ops/cpu/kernels/derived.h. */
#pragma once

#include "ops/device/pool.h"

/* A recipe's name, the layout of its source, and its parameters. */
enum { DERIVED_KEY_WORDS = 2 * MAX_RANK + 12 };

typedef struct Derived {
    Block *memory; /* NULL until it has been asked for twice. */
    bool is_filled;

    struct Derived *sibling;      /* The next of the same source. The latest used comes first. */
    struct Derived *next, **link; /* Among all in the pool that have memory. */
    uint64_t last_kernel;
    int key_length;
    int64_t key[DERIVED_KEY_WORDS];
} Derived;

/* What `key` names, with at least `size` bytes of memory, which stay until the running kernel ends. NULL the first time
 * that it is asked for, since most tensors are used once; and NULL if there is no room. It never sets an error. */
Derived *derived_find(Pool *pool, Block *source, const int64_t *key, int key_length, size_t size);

void derived_drop_all(Pool *pool, Block *source);

/* To be called before a block is written to. `source` may be NULL. */
static inline void derived_drop(Pool *pool, Block *source) {
    if (UNLIKELY(source && source->derived))
        derived_drop_all(pool, source);
}

/* Moves the memory of all that the running kernel is not using to the pool's cache. */
void derived_trim(Pool *pool);
