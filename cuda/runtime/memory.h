/* Device memory, transfers through pinned memory, and waiting. */
#pragma once

#include "cuda/runtime/gpu.h"

bool gpu_memory_open(Gpu *gpu);
void gpu_memory_close(Gpu *gpu);

/* The pool of tensors and the device's own needs share one memory, so each gives back what is idle when the other is
 * short: the first of these trims the pool, and the second frees the scratch. */
void *gpu_allocate(Gpu *gpu, size_t size);
void *gpu_allocate_for_tensor(Gpu *gpu, size_t size);
void gpu_deallocate(Gpu *gpu, void *address);

/* False if there is no pool. */
bool gpu_trim_pool(Gpu *gpu);

/* Makes a call that takes memory on the device, and again if the pool may have been in its way. */
#define WITH_ROOM(gpu, call) ((call) || ((gpu)->host->error->kind == ERROR_MEMORY && gpu_trim_pool(gpu) && (call)))

/* At least `size` bytes, whose contents are lost at the next request of the same kind. They count as written and read.
 */
void *gpu_scratch(Gpu *gpu, ScratchKind kind, size_t size);

bool gpu_upload(Gpu *gpu, void *address, const void *host, size_t size);

/* These two wait for all work, and fail if a kernel has met an index out of range. */
bool gpu_download(Gpu *gpu, void *host, const void *address, size_t size);
bool gpu_synchronize(Gpu *gpu);

/* This fails likewise, but waits only for the kernels that can. */
bool gpu_await_fault(Gpu *gpu);
