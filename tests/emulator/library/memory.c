/* Device memory, which the host cannot touch and which starts poisoned; pinned memory; and copies between them. */
#include "tests/emulator/library/emulator.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE = 1 << 16, POISON = 0x7ff7 /* NaN in every float format, and a large integer. */ };

typedef struct Block {
    Object object;
    char *start;
    size_t size;
    struct Block *next;
} Block;

Heap heap;
static Block *device_blocks, *pinned_blocks; /* The first list is in the order of addresses. */
static size_t allocated;

static size_t round_up(size_t size, size_t unit) {
    return (size + unit - 1) / unit * unit;
}

static bool heap_create(void) {
    size_t size = (size_t)(is_dry() ? 256 : 16) << 30;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *start = mmap(NULL, size, PROT_NONE, flags, -1, 0);
    void *granules = mmap(NULL, size / GRANULE * sizeof *heap.granules, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (start != MAP_FAILED && granules != MAP_FAILED)
        heap = (Heap){.start = start, .size = size, .granules = granules};
    return heap.start != NULL;
}

void heap_expose(bool exposed) {
    if (heap.used > 0)
        mprotect(heap.start, round_up(heap.used, PAGE), exposed ? PROT_READ | PROT_WRITE : PROT_NONE);
}

static void mark_granules(const Block *block, bool live) {
    uint16_t *granule = heap.granules + (block->start - heap.start) / GRANULE;
    for (size_t done = 0; done < block->size; done += GRANULE)
        *granule++ = !live ? 0 : block->size - done < GRANULE ? block->size - done : GRANULE;
}

static void poison(const Block *block) {
    size_t offset = block->start - heap.start, first = offset / PAGE * PAGE;
    size_t length = round_up(offset + block->size, PAGE) - first;
    mprotect(heap.start + first, length, PROT_READ | PROT_WRITE);
    for (size_t i = 0; i < (block->size + 1) / 2; i++)
        ((uint16_t *)block->start)[i] = POISON;
    mprotect(heap.start + first, length, PROT_NONE);
}

static bool lies_in(const Block *block, const void *address, size_t size) {
    for (; block; block = block->next) {
        size_t offset = (uintptr_t)address - (uintptr_t)block->start;
        if (offset < block->size)
            return size <= block->size - offset;
    }
    return false;
}

bool is_device_memory(const void *address, size_t size) {
    return lies_in(device_blocks, address, size);
}

bool is_pinned_memory(const void *address, size_t size) {
    return lies_in(pinned_blocks, address, size);
}

static Block *block_new(Block **link, char *start, size_t size) {
    Block *block = object_new(MEMORY, sizeof *block);
    block->start = start;
    block->size = size;
    block->next = *link;
    return *link = block;
}

/* NULL if no block of the list starts there. */
static Block *block_remove(Block **link, const void *start) {
    while (*link && (*link)->start != start)
        link = &(*link)->next;
    Block *block = *link;
    if (block) {
        *link = block->next;
        object_end(block);
    }
    return block;
}

static size_t capacity(void) {
    return setting("MEMORY", (size_t)(is_dry() ? 80 : 4) << 30);
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device __attribute__((unused))) {
    *bytes = capacity();
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    IN_CONTEXT;
    REQUIRE(forbid_capture(__func__));
    if (size == 0)
        return refuse(CUDA_ERROR_INVALID_VALUE, "cuMemAlloc: the size is zero");
    if (size > capacity() || allocated > capacity() - size || (!heap.start && !heap_create()))
        return CUDA_ERROR_OUT_OF_MEMORY;

    /* A granule is left free on each side, to catch overruns. */
    size_t offset = GRANULE, span = round_up(size, GRANULE) + GRANULE;
    Block **link = &device_blocks;
    for (; *link && heap.start + offset + span > (*link)->start; link = &(*link)->next)
        offset = (*link)->start - heap.start + round_up((*link)->size, GRANULE) + GRANULE;
    if (offset + span > heap.size)
        return CUDA_ERROR_OUT_OF_MEMORY;
    Block *block = block_new(link, heap.start + offset, size);
    heap.used = offset + span > heap.used ? offset + span : heap.used;
    allocated += size;
    if (!is_dry()) {
        mark_granules(block, true);
        poison(block);
    }
    *address = (CUdeviceptr)block->start;
    return CUDA_SUCCESS;
}

/* It does not wait, since the real one need not: work that still uses the block will fault. */
CUresult cuMemFree(CUdeviceptr address) {
    IN_CONTEXT;
    REQUIRE(forbid_capture(__func__));
    Block *block = block_remove(&device_blocks, (void *)address);
    if (!block)
        return refuse(CUDA_ERROR_INVALID_VALUE, "cuMemFree: %p was not allocated", (void *)address);
    allocated -= block->size;
    if (!is_dry())
        mark_granules(block, false);
    return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange(CUdeviceptr *start, size_t *size, CUdeviceptr address) {
    IN_CONTEXT;
    for (const Block *block = device_blocks; block; block = block->next) {
        if (address - (CUdeviceptr)block->start < block->size) {
            *start = (CUdeviceptr)block->start;
            *size = block->size;
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_NOT_FOUND;
}

CUresult cuMemAllocHost(void **address, size_t size) {
    IN_CONTEXT;
    REQUIRE(forbid_capture(__func__));
    *address = block_new(&pinned_blocks, allocate_or_exit(size), size)->start;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *address) {
    IN_CONTEXT;
    if (!block_remove(&pinned_blocks, address))
        return refuse(CUDA_ERROR_INVALID_VALUE, "cuMemFreeHost: %p was not allocated", address);
    free(address);
    return CUDA_SUCCESS;
}

/* Without a `pinned` side, it fills the device's with `value`. */
typedef struct Transfer {
    Work work;
    char *device, *pinned;
    size_t size;
    bool to_device;
    unsigned char value;
} Transfer;

static bool is_valid(const Transfer *transfer) {
    return is_device_memory(transfer->device, transfer->size) &&
           (!transfer->pinned || is_pinned_memory(transfer->pinned, transfer->size));
}

static void run_transfer(const Work *work) {
    const Transfer *transfer = (const Transfer *)work;
    if (!is_valid(transfer))
        lose_context(CUDA_ERROR_ILLEGAL_ADDRESS, "memory was freed before a transfer had used it");
    else if (!transfer->pinned)
        memset(transfer->device, transfer->value, transfer->size);
    else if (transfer->to_device)
        memcpy(transfer->device, transfer->pinned, transfer->size);
    else
        memcpy(transfer->pinned, transfer->device, transfer->size);
}

static CUresult submit_transfer(Transfer transfer, CUstream stream, const char *function) {
    LOCKED;
    REQUIRE(check_context(function));
    if (!is_valid(&transfer))
        return refuse(CUDA_ERROR_INVALID_VALUE, "%s: %zu bytes do not lie in one block of device or pinned memory",
                      function, transfer.size);
    if (is_dry() && transfer.pinned && !transfer.to_device)
        memset(transfer.pinned, 0, transfer.size);
    transfer.work = (Work){run_transfer, sizeof transfer};
    return stream_submit(stream, &transfer.work, function);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
    Transfer transfer = {.device = (char *)to, .pinned = (char *)from, .size = size, .to_device = true};
    return submit_transfer(transfer, stream, __func__);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
    return submit_transfer((Transfer){.device = (char *)from, .pinned = to, .size = size}, stream, __func__);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream) {
    return submit_transfer((Transfer){.device = (char *)to, .size = size, .value = value}, stream, __func__);
}
