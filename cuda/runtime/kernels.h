/* The kernels that have been compiled and loaded. They stay until the device is closed. */
#pragma once

#include "cuda/runtime/gpu.h"

/* A key is any bytes that determine a kernel's text, and is much quicker to make than the text. */
CUfunction kernel_find(const Gpu *gpu, const void *key, size_t key_size);

/* Compiles `source`, or finds it on disk, and gives its kernel `name`. */
CUfunction kernel_add(Gpu *gpu, const void *key, size_t key_size, const Buffer *source, const char *name);

/* Whether a kernel must count in 64 bits, if no size, place or distance that it meets is above `reach`.
 * The limit leaves room for a loop to step past its end. */
static inline bool needs_long_index(const Gpu *gpu, int64_t reach) {
    return reach > 1 << 30 || !gpu->features.index32;
}

#define LONG_INDEX_TEXT "#define LONG_INDEX\n"

/* The template `name` in cuda/kernels/`file`.cuh, which takes a struct named `arguments`. */
typedef struct Template {
    const char *file, *name, *arguments;
} Template;

/* Its instance for up to three template arguments, which are static strings, or NULL after the last. */
CUfunction kernel_instance(Gpu *gpu, const Template *template, int64_t reach, const char *first, const char *second,
                           const char *third);

/* How kernel text spells a dtype. */
const char *kernel_type(Dtype dtype);

void kernels_unload(Gpu *gpu);
