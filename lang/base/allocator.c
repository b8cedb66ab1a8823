#include "lang/base/allocator.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { SLAB_SIZE = 32 * 1024, LARGEST_SPARE = 32 * 1024, HUGE_PAGE_SIZE = 2 << 20 };

typedef struct Slab {
    struct Slab *next;
    uint32_t carved; /* Bytes that have been handed out, whether or not they came back. */
    uint32_t freed;  /* Those that came back. Counted only by release_empty_slabs. */
} Slab;
_Static_assert(sizeof(Slab) <= MEMORY_GRAIN, "a slab's blocks start one grain in");

void allocator_init(Allocator *allocator, bool pooled) {
#ifdef __SANITIZE_ADDRESS__
    pooled = false;
#endif
    *allocator = (Allocator){.pooled_limit = pooled ? MEMORY_SMALL_LIMIT + 1 : 0, .limit = PTRDIFF_MAX};
}

static void *take_spare(Allocator *allocator, size_t index) {
    struct SpareBlock *spare = &allocator->spares[index];
    void *block = spare->block;
    memmove(spare, spare + 1, (--allocator->spare_count - index) * sizeof *spare);
    return block;
}

static void release_spares(Allocator *allocator, size_t kept) {
    while (allocator->spare_count > kept) {
        memory_refund(allocator, allocator->spares[0].size);
        free(take_spare(allocator, 0));
    }
}

void allocator_finish(Allocator *allocator) {
    release_spares(allocator, 0);
    while (allocator->slabs) {
        Slab *slab = allocator->slabs;
        allocator->slabs = slab->next;
        free(slab);
        allocator->system_bytes -= SLAB_SIZE;
    }
}

void allocator_fail_at(Allocator *allocator, uint64_t nth, bool lasting) {
    allocator->failure_countdown = nth;
    allocator->failure_lasts = lasting;
}

static bool failure_is_due(Allocator *allocator) {
    if (allocator->failure_countdown == 1 && allocator->failure_lasts)
        return true;
    return allocator->failure_countdown && --allocator->failure_countdown == 0;
}

static bool fits(const Allocator *allocator, size_t size) {
    return size <= allocator->limit && allocator->system_bytes <= allocator->limit - size;
}

static int slab_order(const void *left, const void *right) {
    uintptr_t a = *(const uintptr_t *)left, b = *(const uintptr_t *)right;
    return (a > b) - (a < b);
}

static Slab *slab_of(Slab *const *sorted, size_t count, const void *block) {
    while (count > 1) {
        size_t half = count / 2;
        sorted += (uintptr_t)sorted[half] <= (uintptr_t)block ? half : 0;
        count -= half;
    }
    return *sorted;
}

/* Without this, small blocks that once filled the limit would deny it to every other size for good. */
static void release_empty_slabs(Allocator *allocator) {
    size_t count = 0;
    Slab **sorted = malloc((allocator->system_bytes / SLAB_SIZE + 1) * sizeof *sorted);
    if (!sorted)
        return;
    for (Slab *slab = allocator->slabs; slab; slab = slab->next) {
        slab->freed = slab == allocator->slabs; /* The one that is being carved never comes out even, and so stays. */
        sorted[count++] = slab;
    }
    qsort(sorted, count, sizeof *sorted, slab_order);
    for (size_t kind = 0; kind < COUNT_OF(allocator->free_lists); kind++)
        for (FreeBlock *block = allocator->free_lists[kind]; block; block = block->next)
            slab_of(sorted, count, block)->freed += (kind ?: 1) * MEMORY_GRAIN;
    for (size_t kind = 0; kind < COUNT_OF(allocator->free_lists); kind++)
        for (FreeBlock **link = &allocator->free_lists[kind]; *link;) {
            const Slab *slab = slab_of(sorted, count, *link);
            if (slab->freed == slab->carved)
                *link = (*link)->next;
            else
                link = &(*link)->next;
        }
    for (Slab **link = &allocator->slabs, *slab; (slab = *link);) {
        if (slab->freed != slab->carved) {
            link = &slab->next;
            continue;
        }
        *link = slab->next;
        free(slab);
        allocator->system_bytes -= SLAB_SIZE;
    }
    free(sorted);
}

static bool reclaim(Allocator *allocator) {
    size_t before = allocator->system_bytes;
    if (allocator->reclaim)
        allocator->reclaim(allocator->reclaim_owner);
    release_spares(allocator, 0);
    release_empty_slabs(allocator);
    return allocator->system_bytes < before;
}

bool memory_charge(Allocator *allocator, size_t size) {
    if (failure_is_due(allocator) || !(fits(allocator, size) || (reclaim(allocator) && fits(allocator, size))))
        return false;
    allocator->system_allocations++;
    allocator->system_bytes += size;
    if (allocator->system_bytes > allocator->peak_bytes)
        allocator->peak_bytes = allocator->system_bytes;
    return true;
}

void memory_refund(Allocator *allocator, size_t size) {
    allocator->system_bytes -= size;
}

static void *ask_system(size_t size, size_t alignment) {
    void *block = NULL;
    return posix_memalign(&block, alignment, size ? size : 1) == 0 ? block : NULL;
}

static void *allocate_from_system(Allocator *allocator, size_t size, size_t alignment) {
    if (!memory_charge(allocator, size))
        return NULL;
    void *block = ask_system(size, alignment);
    if (!block && reclaim(allocator))
        block = ask_system(size, alignment);
    if (!block)
        memory_refund(allocator, size);
    return block;
}

static void *allocate_from_slab(Allocator *allocator, size_t size) {
    size_t rounded = size ? memory_size_class(size) * MEMORY_GRAIN : MEMORY_GRAIN;
    if ((size_t)(allocator->slab_end - allocator->slab_next) < rounded) {
        Slab *slab = allocate_from_system(allocator, SLAB_SIZE, MEMORY_GRAIN);
        if (!slab)
            return NULL;
        *slab = (Slab){.next = allocator->slabs};
        allocator->slabs = slab;
        allocator->slab_next = (char *)slab + MEMORY_GRAIN;
        allocator->slab_end = (char *)slab + SLAB_SIZE;
    }
    allocator->slabs->carved += rounded;
    allocator->slab_next += rounded;
    return allocator->slab_next - rounded;
}

static void *allocate_unpooled(Allocator *allocator, size_t size) {
    for (size_t index = allocator->spare_count; index-- > 0;)
        if (allocator->spares[index].size == size)
            return take_spare(allocator, index);
    return allocate_from_system(allocator, size, MEMORY_GRAIN);
}

void *memory_allocate_slowly(Allocator *allocator, size_t size) {
    void *block =
        size < allocator->pooled_limit ? allocate_from_slab(allocator, size) : allocate_unpooled(allocator, size);
    if (block)
        allocator->live_bytes += size;
    return block;
}

void *memory_allocate_aligned(Allocator *allocator, size_t size) {
    /* Huge pages spare a large array most of its page faults and address translations. They are only advice. */
    bool is_huge = size >= HUGE_PAGE_SIZE;
    void *block = allocate_from_system(allocator, size, is_huge ? HUGE_PAGE_SIZE : MEMORY_VECTOR_ALIGNMENT);
    if (!block)
        return NULL;
    if (is_huge)
        madvise(block, size - size % HUGE_PAGE_SIZE, MADV_HUGEPAGE);
    allocator->live_bytes += size;
    return block;
}

void memory_free_slowly(Allocator *allocator, void *block, size_t size) {
    if (!allocator->pooled_limit || size > LARGEST_SPARE) {
        memory_free_to_system(allocator, block, size);
        return;
    }
    release_spares(allocator, MEMORY_SPARE_COUNT - 1);
    allocator->spares[allocator->spare_count++] = (struct SpareBlock){block, size};
    allocator->live_bytes -= size;
}

void memory_free_to_system(Allocator *allocator, void *block, size_t size) {
    free(block);
    allocator->live_bytes -= size;
    memory_refund(allocator, size);
}

void *memory_allocate_zeroed(Allocator *allocator, size_t count, size_t size) {
    size_t total;
    void *block = __builtin_mul_overflow(count, size, &total) ? NULL : memory_allocate(allocator, total);
    return block ? memset(block, 0, total) : NULL;
}

static void *resize_in_system(Allocator *allocator, void *block, size_t old_size, size_t new_size) {
    size_t growth = new_size > old_size ? new_size - old_size : 0;
    if (!memory_charge(allocator, growth))
        return NULL;
    void *resized = realloc(block, new_size ? new_size : 1);
    memory_refund(allocator, resized ? old_size + growth - new_size : growth);
    if (resized)
        allocator->live_bytes += new_size - old_size;
    return resized;
}

void *memory_resize(Allocator *allocator, void *block, size_t old_size, size_t new_size) {
    if (block && old_size >= allocator->pooled_limit && new_size >= allocator->pooled_limit)
        return resize_in_system(allocator, block, old_size, new_size);
    void *resized = memory_allocate(allocator, new_size);
    if (resized && block) {
        memcpy(resized, block, old_size < new_size ? old_size : new_size);
        memory_free(allocator, block, old_size);
    }
    return resized;
}
