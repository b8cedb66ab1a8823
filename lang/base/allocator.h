/* The one source of memory for a VM and all that it owns.
 *
 * Every request can fail, and then gives NULL. A block is freed with the size it was asked for, so blocks need no
 * header and the count of live bytes is exact. Small blocks come from per-size free lists, without a call to malloc.
 * An allocator belongs to one thread at a time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MUST_CHECK __attribute__((warn_unused_result))

enum { MEMORY_GRAIN = 16, MEMORY_SMALL_LIMIT = 512, MEMORY_SPARE_COUNT = 16, MEMORY_VECTOR_ALIGNMENT = 64 };

typedef struct FreeBlock {
    struct FreeBlock *next;
} FreeBlock;

typedef struct Allocator {
    FreeBlock *free_lists[MEMORY_SMALL_LIMIT / MEMORY_GRAIN + 1];
    size_t pooled_limit; /* Blocks below this size are pooled; 0 sends every block to the system. */
    size_t live_bytes;   /* Asked for and not yet freed: zero at the end, or something leaked. */

    /* Middling blocks that were freed lately, the latest last, so that a loop with long tuples allocates nothing. */
    struct SpareBlock {
        void *block;
        size_t size;
    } spares[MEMORY_SPARE_COUNT];
    size_t spare_count;

    struct Slab *slabs;
    char *slab_next, *slab_end;

    size_t system_bytes, peak_bytes; /* Held from the system, now and at most. */
    size_t limit;                    /* On system_bytes. */
    size_t idle_bytes;               /* Of system_bytes, what the owner of a cache holds only for reuse. */
    uint64_t system_allocations;
    /* What the owner's objects hold on a GPU, outside the limit, and what that has; or 0. For the cycle collector. */
    size_t device_bytes, device_capacity;

    uint64_t failure_countdown; /* See allocator_fail_at. */
    bool failure_lasts;

    /* Called before a request is refused, so that the owner of a cache can give memory back. */
    void (*reclaim)(void *owner);
    void *reclaim_owner;
} Allocator;

static inline size_t memory_in_use(const Allocator *allocator) {
    return allocator->system_bytes - allocator->idle_bytes + allocator->device_bytes;
}

/* How much more can be in use before either the limit or the GPU may refuse. */
static inline size_t memory_room(const Allocator *allocator) {
    size_t on_host = allocator->system_bytes - allocator->idle_bytes;
    size_t host_room = allocator->limit > on_host ? allocator->limit - on_host : 0;
    size_t device_room = allocator->device_bytes ? allocator->device_capacity - allocator->device_bytes : SIZE_MAX;
    return host_room < device_room ? host_room : device_room;
}

/* Without `pooled`, each block is its own system allocation: failure injection needs that, and sanitizers force it. */
void allocator_init(Allocator *allocator, bool pooled);
void allocator_finish(Allocator *allocator);

/* Makes the `nth` system allocation from now fail, and with `lasting` all those after it. Zero turns this off. */
void allocator_fail_at(Allocator *allocator, uint64_t nth, bool lasting);

/* Accounts for memory that a device or a library gets by itself, under the same limit and failure injection. */
MUST_CHECK bool memory_charge(Allocator *allocator, size_t size);
void memory_refund(Allocator *allocator, size_t size);

void *memory_allocate_slowly(Allocator *allocator, size_t size);
void memory_free_slowly(Allocator *allocator, void *block, size_t size);
void memory_free_to_system(Allocator *allocator, void *block, size_t size);

static inline size_t memory_size_class(size_t size) {
    return (size + MEMORY_GRAIN - 1) / MEMORY_GRAIN;
}

static inline bool memory_is_pooled(const Allocator *allocator, size_t size) {
    if (size < allocator->pooled_limit && size > MEMORY_SMALL_LIMIT)
        __builtin_unreachable(); /* Lets the compiler drop the pooled path for a size that it knows to be large. */
    return size < allocator->pooled_limit;
}

/* The block is aligned to MEMORY_GRAIN. A size of zero is allowed. */
MUST_CHECK static inline void *memory_allocate(Allocator *allocator, size_t size) {
    if (LIKELY(memory_is_pooled(allocator, size))) {
        FreeBlock **list = &allocator->free_lists[memory_size_class(size)];
        FreeBlock *block = *list;
        if (LIKELY(block)) {
            *list = block->next;
            allocator->live_bytes += size;
            return block;
        }
    }
    return memory_allocate_slowly(allocator, size);
}

/* `block` may be NULL. */
static inline void memory_free(Allocator *allocator, void *block, size_t size) {
    if (UNLIKELY(!block))
        return;
    if (LIKELY(memory_is_pooled(allocator, size))) {
        FreeBlock **list = &allocator->free_lists[memory_size_class(size)];
        ((FreeBlock *)block)->next = *list;
        *list = block;
        allocator->live_bytes -= size;
    } else {
        memory_free_slowly(allocator, block, size);
    }
}

/* `count * size` zero bytes; NULL also when that product overflows. */
MUST_CHECK void *memory_allocate_zeroed(Allocator *allocator, size_t count, size_t size);

/* On failure the old block is untouched. `block` may be NULL, with an `old_size` of zero. */
MUST_CHECK void *memory_resize(Allocator *allocator, void *block, size_t old_size, size_t new_size);

/* Aligned to MEMORY_VECTOR_ALIGNMENT, and never pooled. Freed by memory_free_to_system. */
MUST_CHECK void *memory_allocate_aligned(Allocator *allocator, size_t size);
