#include "ops/device/pool.h"

#include "lang/base/poison.h"
#include "ops/device/derived.h"

/* Each doubling from the smallest size has eight classes, so at most an eighth of a block is wasted. */
enum { SMALLEST_SHIFT = 6, STEP_SHIFT = 3, STEPS = 1 << STEP_SHIFT };

/* A cache this small is never worth trimming. */
static const size_t CACHE_FLOOR = (size_t)64 << 20;

/* Until tensors take more, they are in the processor's cache, and a huge page would only be slow to clear. */
static const size_t PAGES_FLOOR = (size_t)8 << 20;

static int class_of(size_t size) {
    if (size <= 1u << SMALLEST_SHIFT)
        return 0;
    int shift = 63 - __builtin_clzll(size - 1);
    return (shift - SMALLEST_SHIFT) * STEPS + (int)((size - 1) >> (shift - STEP_SHIFT)) - STEPS + 1;
}

static size_t size_of(int size_class) {
    return (size_t)(STEPS + size_class % STEPS) << (size_class / STEPS + SMALLEST_SHIFT - STEP_SHIFT);
}

/* The host's cached blocks are a stack, whose top is warm. A device's are a skew heap by address, so that which block
 * is taken does not depend on the order in which they came back: a repeated step then repeats its addresses, and the
 * device can replay it. */
static Block *merge_heaps(Block *a, Block *b) {
    Block *root, **link = &root;
    while (a && b) {
        Block *lower = (uintptr_t)a->address < (uintptr_t)b->address ? a : b;
        b = lower == a ? b : a;
        a = lower->other;
        lower->other = lower->next;
        *link = lower;
        link = &lower->next;
    }
    *link = a ? a : b;
    return root;
}

static inline void remove_cached(Pool *pool, const Block *first) {
    pool->cached[first->size_class] = pool->device ? merge_heaps(first->next, first->other) : first->next;
    pool->cached_bytes -= size_of(first->size_class);
    if (!pool->device)
        pool->host->allocator->idle_bytes -= size_of(first->size_class);
}

static inline void add_cached(Pool *pool, Block *block) {
    Block **cached = &pool->cached[block->size_class];
    block->next = pool->device ? NULL : *cached;
    block->other = NULL;
    *cached = pool->device ? merge_heaps(*cached, block) : block;
    pool->cached_bytes += size_of(block->size_class);
    if (!pool->device)
        pool->host->allocator->idle_bytes += size_of(block->size_class);
}

static void *system_allocate(Pool *pool, Block *block) {
    size_t size = size_of(block->size_class);
    if (pool->device) {
        ++*pool->allocations;
        /* A device's memory is outside the host's limit, but takes its turn at failing. */
        if (memory_charge(pool->host->allocator, 0))
            return pool->device->allocate(pool->device, size);
        error_out_of_memory(pool->host->error);
        return NULL;
    }
    Allocator *allocator = pool->host->allocator;
    bool wants_pages = pool->used_bytes > PAGES_FLOOR && pages_suit(allocator, size);
    void *address = wants_pages ? pages_allocate(&pool->pages, allocator, size) : NULL;
    block->is_of_pages = address != NULL;
    if (!address)
        address = memory_allocate_aligned(allocator, size);
    if (!address)
        error_set(pool->host->error, ERROR_MEMORY, "cannot allocate %zu bytes for a tensor", size);
    return address;
}

void pool_trim(Pool *pool) {
    pages_trim(&pool->pages);
    for (int size_class = 0; pool->cached_bytes > 0; size_class++) {
        size_t size = size_of(size_class);
        for (Block *block; (block = pool->cached[size_class]);) {
            remove_cached(pool, block);
            if (pool->device)
                pool->device->deallocate(pool->device, block->address, size);
            else if (block->is_of_pages)
                pages_free(pool->host->allocator, block->address, size);
            else
                memory_free_to_system(pool->host->allocator, block->address, size);
            memory_free(pool->host->allocator, block, sizeof *block);
        }
    }
}

static Block *new_block(Pool *pool, int size_class) {
    /* A steady loop reuses what it caches. One whose sizes keep changing would otherwise hoard a block of each. */
    if (pool->cached_bytes > 2 * pool->most_used_bytes + CACHE_FLOOR)
        pool_trim(pool);
    if (pool->host->overseer)
        pool->host->overseer->note_growth(pool->host);
    Block *block = memory_allocate(pool->host->allocator, sizeof *block);
    if (!block) {
        error_out_of_memory(pool->host->error);
        return NULL;
    }
    *block = (Block){.size_class = size_class};
    block->address = system_allocate(pool, block);
    if (!block->address && pool->device && pool->cached_bytes > 0) {
        pool_trim(pool);
        block->address = system_allocate(pool, block);
    }
    if (block->address)
        return block;
    memory_free(pool->host->allocator, block, sizeof *block);
    return NULL;
}

Block *pool_take(Pool *pool, size_t size) {
    int size_class = class_of(size);
    Block *block = pool->cached[size_class];
    if (LIKELY(block))
        remove_cached(pool, block);
    else if (!(block = new_block(pool, size_class)))
        return NULL;
    if (!pool->device)
        poison_beyond(block->address, size, size_of(size_class));
    pool->used_bytes += size_of(size_class);
    if (pool->device)
        pool->host->allocator->device_bytes = pool->used_bytes;
    if (pool->used_bytes > pool->most_used_bytes)
        pool->most_used_bytes = pool->used_bytes;
    return block;
}

size_t pool_block_size(const Block *block) {
    return size_of(block->size_class);
}

bool pool_block_fits(const Block *block, size_t size) {
    return block->size_class == class_of(size);
}

void pool_give(Pool *pool, Block *block) {
    if (!block)
        return;
    derived_drop(pool, block);
    if (!pool->device)
        poison_beyond(block->address, 0, size_of(block->size_class));
    add_cached(pool, block);
    pool->used_bytes -= size_of(block->size_class);
    if (pool->device)
        pool->host->allocator->device_bytes = pool->used_bytes;
}
