#include "ops/device/pages.h"

#include <sys/mman.h>
#include <unistd.h>

enum { SMALLEST_BLOCK = 32 << 10, LARGEST_BLOCK = 16 << 20, MAPPING_SIZE = 4 * LARGEST_BLOCK };

/* An allocator that pools nothing is being watched by a test or a sanitizer, which must see each block. */
bool pages_suit(const Allocator *allocator, size_t size) {
    bool is_in_range = size >= SMALLEST_BLOCK && size <= LARGEST_BLOCK;
    return is_in_range && allocator->pooled_limit && size % (size_t)getpagesize() == 0;
}

void pages_trim(Pages *pages) {
    if (pages->next != pages->end)
        munmap(pages->next, (size_t)(pages->end - pages->next));
    *pages = (Pages){0};
}

static bool map_more(Pages *pages) {
    pages_trim(pages);
    char *mapping = mmap(NULL, MAPPING_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return false;
    madvise(mapping, MAPPING_SIZE, MADV_HUGEPAGE);
    *pages = (Pages){mapping, mapping + MAPPING_SIZE};
    return true;
}

void *pages_allocate(Pages *pages, Allocator *allocator, size_t size) {
    if (!memory_charge(allocator, size))
        return NULL;
    if ((size_t)(pages->end - pages->next) < size && !map_more(pages)) {
        memory_refund(allocator, size);
        return NULL;
    }
    allocator->live_bytes += size;
    pages->next += size;
    return pages->next - size;
}

void pages_free(Allocator *allocator, void *block, size_t size) {
    munmap(block, size);
    allocator->live_bytes -= size;
    memory_refund(allocator, size);
}
