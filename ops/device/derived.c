#include "ops/device/derived.h"

#include <string.h>

/* A weight has a form for the forward pass and one for the backward, and may be a few matrices side by side. */
enum { MOST_PER_SOURCE = 8 };

/* Beyond this, a second copy of a model's weights costs its user more than packing them does. */
static const size_t MOST_BYTES = (size_t)384 << 20;

/* While it is derived, a block counts as idle, and not as used by tensors. */
static void take_memory(Pool *pool, Derived *derived, size_t size) {
    Allocator *allocator = pool->host->allocator;
    if (pool->derived_bytes + size > MOST_BYTES || allocator->system_bytes + size > allocator->limit)
        return;
    const Error error = *pool->host->error;
    const size_t most_used_bytes = pool->most_used_bytes;
    derived->memory = pool_take(pool, size);
    pool->most_used_bytes = most_used_bytes;
    if (!derived->memory) {
        *pool->host->error = error;
        return;
    }
    size_t bytes = pool_block_size(derived->memory);
    pool->used_bytes -= bytes;
    pool->derived_bytes += bytes;
    allocator->idle_bytes += bytes;

    derived->link = &pool->derived;
    if ((derived->next = pool->derived))
        derived->next->link = &derived->next;
    pool->derived = derived;
}

static void give_memory(Pool *pool, Derived *derived) {
    if (!derived->memory)
        return;
    if ((*derived->link = derived->next))
        derived->next->link = derived->link;

    size_t bytes = pool_block_size(derived->memory);
    pool->used_bytes += bytes;
    pool->derived_bytes -= bytes;
    pool->host->allocator->idle_bytes -= bytes;
    pool_give(pool, derived->memory);
    derived->memory = NULL;
    derived->is_filled = false;
}

static void remove_at(Pool *pool, Derived **link) {
    Derived *derived = *link;
    *link = derived->sibling;
    give_memory(pool, derived);
    memory_free(pool->host->allocator, derived, sizeof *derived);
}

static bool has_key(const Derived *derived, const int64_t *key, int key_length) {
    return derived->key_length == key_length && memcmp(derived->key, key, (size_t)key_length * sizeof *key) == 0;
}

static void note_request(Pool *pool, Block *source, const int64_t *key, int key_length) {
    Derived *derived = memory_allocate(pool->host->allocator, sizeof *derived);
    if (!derived)
        return;
    *derived = (Derived){.sibling = source->derived, .key_length = key_length};
    memcpy(derived->key, key, (size_t)key_length * sizeof *key);
    source->derived = derived;
}

Derived *derived_find(Pool *pool, Block *source, const int64_t *key, int key_length, size_t size) {
    Derived **link = &source->derived;
    for (int count = 1; *link && !has_key(*link, key, key_length); count++) {
        if (count >= MOST_PER_SOURCE && (*link)->last_kernel != pool->kernel)
            remove_at(pool, link);
        else
            link = &(*link)->sibling;
    }
    Derived *derived = *link;
    if (!derived) {
        note_request(pool, source, key, key_length);
        return NULL;
    }
    *link = derived->sibling;
    derived->sibling = source->derived;
    source->derived = derived;

    derived->last_kernel = pool->kernel;
    if (!derived->memory)
        take_memory(pool, derived, size);
    return derived->memory ? derived : NULL;
}

void derived_drop_all(Pool *pool, Block *source) {
    while (source->derived)
        remove_at(pool, &source->derived);
}

void derived_trim(Pool *pool) {
    for (Derived *derived = pool->derived, *next; derived; derived = next) {
        next = derived->next;
        if (derived->last_kernel != pool->kernel)
            give_memory(pool, derived);
    }
}
