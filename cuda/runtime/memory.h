/* Device memory, transfers through pinned memory, and waiting. */
#pragma once

#include "cuda/runtime/gpu.h"

bool gpu_memory_open(Gpu *gpu);
void gpu_memory_close(Gpu *gpu);

void *gpu_allocate(Gpu *gpu, size_t size);
void gpu_deallocate(Gpu *gpu, void *address);

/* At least `size` bytes, whose contents are lost at the next request of the same kind. */
void *gpu_scratch(Gpu *gpu, ScratchKind kind, size_t size);

bool gpu_upload(Gpu *gpu, void *address, const void *host, size_t size);

/* These two wait for all work, and fail if a kernel has met an index out of range. */
bool gpu_download(Gpu *gpu, void *host, const void *address, size_t size);
bool gpu_synchronize(Gpu *gpu);
