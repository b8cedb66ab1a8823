#include "cuda/runtime/memory.h"

#include "cuda/runtime/commands.h"
#include "ops/device/requirements.h"

#include <string.h>

enum { STAGING_HALF = 4 << 20, STAGING_ALIGNMENT = 256, SMALLEST_SCRATCH = 64 << 10 };

static void *ask_driver(Gpu *gpu, size_t size) {
    CUdeviceptr address = 0;
    CUresult result = gpu->driver.cuMemAlloc(&address, size ? size : 1);
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        error_set(gpu->host->error, ERROR_MEMORY, "the GPU is out of memory: cannot allocate %zu bytes", size);
    else if (gpu_check(gpu, result, "cuMemAlloc"))
        return (void *)address;
    return NULL;
}

bool gpu_trim_pool(Gpu *gpu) {
    if (gpu->host->trim_pool)
        gpu->host->trim_pool(gpu->host);
    return gpu->host->trim_pool != NULL;
}

void *gpu_allocate(Gpu *gpu, size_t size) {
    void *address;
    return WITH_ROOM(gpu, (address = ask_driver(gpu, size)) != NULL) ? address : NULL;
}

static void free_scratch(Gpu *gpu, Scratch *scratch) {
    if (scratch->address)
        gpu->host->scratch_epoch++;
    gpu_deallocate(gpu, scratch->address);
    *scratch = (Scratch){0};
}

static void free_all_scratch(Gpu *gpu) {
    for (int kind = 0; kind < SCRATCH_KIND_COUNT; kind++)
        free_scratch(gpu, &gpu->scratch[kind]);
}

void *gpu_allocate_for_tensor(Gpu *gpu, size_t size) {
    void *address = ask_driver(gpu, size);
    if (address || gpu->host->error->kind != ERROR_MEMORY)
        return address;
    free_all_scratch(gpu);
    return ask_driver(gpu, size);
}

/* Work that was given earlier may still use the block. A failure here is met again by the next call that can fail. */
void gpu_deallocate(Gpu *gpu, void *address) {
    if (!address)
        return;
    commands_release(gpu);
    gpu->driver.cuStreamSynchronize(gpu->stream);
    gpu->driver.cuMemFree((CUdeviceptr)address);
}

void *gpu_scratch(Gpu *gpu, ScratchKind kind, size_t size) {
    Scratch *scratch = &gpu->scratch[kind];
    gpu->host->bytes_moved += 2 * size;
    if (scratch->address && size <= scratch->size)
        return scratch->address;
    free_scratch(gpu, scratch);
    size_t roomy = larger(size + size / 4, SMALLEST_SCRATCH);
    *scratch = (Scratch){ask_driver(gpu, roomy), roomy};
    if (!scratch->address)
        *scratch = (Scratch){gpu_allocate(gpu, size), size};
    return scratch->address;
}

static bool clear_fault(Gpu *gpu) {
    return DRIVER(gpu, cuMemsetD8Async, (CUdeviceptr)gpu->fault, 0, sizeof(Fault), gpu->stream);
}

bool gpu_memory_open(Gpu *gpu) {
    Staging *staging = &gpu->staging;
    void *pinned = NULL;
    if (!DRIVER(gpu, cuMemAllocHost, &pinned, 2 * STAGING_HALF + sizeof(Fault)))
        return false;
    staging->memory = pinned;
    gpu->fault_copy = (Fault *)(staging->memory + 2 * STAGING_HALF);
    gpu->fault_copy->raised = false;
    gpu->fault = gpu_allocate(gpu, sizeof(Fault));
    return gpu->fault && clear_fault(gpu) && DRIVER(gpu, cuEventCreate, &gpu->fault_copied, CU_EVENT_DISABLE_TIMING) &&
           DRIVER(gpu, cuEventCreate, &staging->done[0], CU_EVENT_DISABLE_TIMING) &&
           DRIVER(gpu, cuEventCreate, &staging->done[1], CU_EVENT_DISABLE_TIMING);
}

void gpu_memory_close(Gpu *gpu) {
    free_all_scratch(gpu);
    if (gpu->fault_copied)
        gpu->driver.cuEventDestroy(gpu->fault_copied);
    gpu_deallocate(gpu, gpu->arrivals);
    gpu_deallocate(gpu, gpu->fault);
    for (int half = 0; half < 2; half++)
        if (gpu->staging.done[half])
            gpu->driver.cuEventDestroy(gpu->staging.done[half]);
    if (gpu->staging.memory)
        gpu->driver.cuMemFreeHost(gpu->staging.memory);
}

/* Pinned memory that no transfer is using, for at most STAGING_HALF bytes. */
static char *stage(Gpu *gpu, size_t size) {
    Staging *staging = &gpu->staging;
    if (staging->used + size > STAGING_HALF) {
        if (!DRIVER(gpu, cuEventRecord, staging->done[staging->half], gpu->stream) ||
            !DRIVER(gpu, cuEventSynchronize, staging->done[!staging->half]))
            return NULL;
        staging->half = !staging->half;
        staging->used = 0;
    }
    char *place = staging->memory + (size_t)staging->half * STAGING_HALF + staging->used;
    staging->used += divide_up(size, STAGING_ALIGNMENT) * STAGING_ALIGNMENT;
    return place;
}

bool gpu_upload(Gpu *gpu, void *address, const void *host, size_t size) {
    if (!commands_release(gpu))
        return false;
    for (size_t done = 0; done < size; done += STAGING_HALF) {
        size_t piece = smaller(size - done, STAGING_HALF);
        char *pinned = stage(gpu, piece);
        if (!pinned)
            return false;
        memcpy(pinned, (const char *)host + done, piece);
        if (!DRIVER(gpu, cuMemcpyHtoDAsync, (CUdeviceptr)address + done, pinned, piece, gpu->stream))
            return false;
    }
    return true;
}

bool gpu_synchronize(Gpu *gpu) {
    bool awaited = gpu->fault_awaited;
    Fault *fault = gpu->fault_copy;
    if (!commands_release(gpu) || !DRIVER(gpu, cuStreamSynchronize, gpu->stream))
        return false;
    gpu->fault_awaited = false;
    if (!awaited || !fault->raised)
        return true;
    fault->raised = false;
    if (clear_fault(gpu)) {
        refuse_checked(gpu->host->error, fault->index, fault->axis, fault->size);
        gpu->host->error->site = fault->site;
    }
    return false;
}

bool gpu_await_fault(Gpu *gpu) {
    if (!gpu->fault_awaited)
        return true;
    if (!commands_release(gpu) || !DRIVER(gpu, cuEventSynchronize, gpu->fault_copied))
        return false;
    gpu->fault_awaited = gpu->fault_copy->raised;
    return !gpu->fault_awaited || gpu_synchronize(gpu);
}

/* Each piece is copied out of pinned memory while the next is on its way into the other half. */
bool gpu_download(Gpu *gpu, void *host, const void *address, size_t size) {
    if (!commands_release(gpu))
        return false;
    gpu_count_many(gpu, "cuda_bytes_downloaded", size);
    const char *previous = NULL;
    size_t done = 0, piece = 0;
    for (; done < size; done += piece) {
        piece = smaller(size - done, STAGING_HALF);
        char *pinned = stage(gpu, piece);
        if (!pinned || !DRIVER(gpu, cuMemcpyDtoHAsync, pinned, (CUdeviceptr)address + done, piece, gpu->stream))
            return false;
        if (previous) {
            if (!DRIVER(gpu, cuEventSynchronize, gpu->staging.done[!gpu->staging.half]))
                return false;
            memcpy((char *)host + done - STAGING_HALF, previous, STAGING_HALF);
        }
        previous = pinned;
    }
    if (!gpu_synchronize(gpu))
        return false;
    if (previous)
        memcpy((char *)host + done - piece, previous, piece);
    return true;
}
