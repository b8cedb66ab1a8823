/* The kernels that have been asked for. They stay until the device is closed.
 *
 * Outside a plan a kernel is compiled at once. Within one it is only queued, since its launch is being held anyway: the
 * whole queue is then compiled on several threads, before the first launch is issued. */
#pragma once

#include "cuda/runtime/gpu.h"

/* What a key means, and so what else can be done with a launch. */
typedef enum KernelKind { KERNEL_OF_TEMPLATE, KERNEL_OF_GROUP, KERNEL_OF_JOIN } KernelKind;

struct Kernel {
    Kernel *next;
    CUmodule module;
    CUfunction function; /* NULL until it has been built. */
    struct Build *build; /* While it is queued. */
    KernelKind kind;
    size_t key_size;
    _Alignas(8) char key[];
};

/* A key is any bytes that determine a kernel's text, and is much quicker to make than the text. */
const Kernel *kernel_find(const Gpu *gpu, KernelKind kind, const void *key, size_t key_size);

/* `source` defines the kernel `name`. */
const Kernel *kernel_add(Gpu *gpu, KernelKind kind, const void *key, size_t key_size, const Buffer *source,
                         const char *name);

/* Compiles what is queued, or finds it on disk, and loads it. A kernel that fails is not found again. */
bool kernels_build(Gpu *gpu);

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
const Kernel *kernel_instance(Gpu *gpu, const Template *template, int64_t reach, const char *first, const char *second,
                              const char *third);

bool kernel_is_instance(const Kernel *kernel, const Template *template);

/* How kernel text spells a dtype. */
const char *kernel_type(Dtype dtype);

void kernels_unload(Gpu *gpu);
