#include "cuda/runtime/kernels.h"

#include "cuda/runtime/disk_cache.h"
#include "cuda/runtime/hash.h"
#include "cuda/runtime/memory.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

enum {
    MOST_THREADS = 16,
    /* Held launches may use the pool's idle blocks, so those cannot be freed to make room for the queue's modules. This
     * much is set aside for them instead. */
    ROOM_FOR_MODULES = 16 << 20,
};

/* One kernel's way to a cubin. Any thread may do it, so it has memory of its own, as NVRTC has. */
typedef struct Build {
    struct Build *next;
    Kernel *kernel;
    Allocator allocator;
    Buffer source, cubin;
    char name[64];
    enum { BUILD_FAILED, BUILD_FOUND, BUILD_COMPILED } outcome;
    Error error;
} Build;

typedef struct Builders {
    const Gpu *gpu;
    _Atomic(Build *) next;
} Builders;

static size_t bucket_of(const void *key, size_t key_size) {
    return hash_more(0, key, key_size) % KERNEL_BUCKET_COUNT;
}

const Kernel *kernel_find(const Gpu *gpu, KernelKind kind, const void *key, size_t key_size) {
    for (const Kernel *kernel = gpu->kernels[bucket_of(key, key_size)]; kernel; kernel = kernel->next) {
        bool is_usable = kernel->function || kernel->build;
        if (is_usable && kernel->kind == kind && kernel->key_size == key_size &&
            memcmp(kernel->key, key, key_size) == 0)
            return kernel;
    }
    return NULL;
}

static void get_cubin(const Gpu *gpu, Build *build) {
    Buffer key = {.allocator = &build->allocator}, report = {.allocator = &build->allocator};
    if (!build->source.failed)
        compiler_write_key(&gpu->compiler, build->source.bytes, &key);
    if (build->source.failed || key.failed) {
        error_out_of_memory(&build->error);
    } else if (gpu->features.cache && disk_cache_find(key.bytes, &build->cubin)) {
        build->outcome = BUILD_FOUND;
    } else if (compiler_run(&gpu->compiler, build->source.bytes, &build->cubin, &report, &build->error)) {
        build->outcome = BUILD_COMPILED;
        if (gpu->features.cache)
            disk_cache_store(key.bytes, &build->cubin);
    }
    buffer_free(&report);
    buffer_free(&key);
}

static void *take_builds(void *context) {
    Builders *builders = context;
    for (Build *build = atomic_load(&builders->next); build;) {
        if (!atomic_compare_exchange_weak(&builders->next, &build, build->next))
            continue;
        get_cubin(builders->gpu, build);
        build = atomic_load(&builders->next);
    }
    return NULL;
}

/* The calling thread is one of them, and does it all if no other can be started. Signals stay the host's. */
static void get_cubins(const Gpu *gpu, Build *queue) {
    Builders builders = {gpu, queue};
    pthread_t helpers[MOST_THREADS - 1];
    int started = 0, most = (int)smaller(gpu->host->threads, MOST_THREADS) - 1;
    sigset_t all, hosts;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &hosts);
    for (const Build *build = queue->next; build && started < most; build = build->next)
        if (pthread_create(&helpers[started], NULL, take_builds, &builders) == 0)
            started++;
    pthread_sigmask(SIG_SETMASK, &hosts, NULL);
    take_builds(&builders);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
}

static bool load(Gpu *gpu, const Build *build, bool may_trim_pool) {
    Kernel *kernel = build->kernel;
    if (build->outcome == BUILD_FAILED) {
        *gpu->host->error = build->error;
        return false;
    }
    gpu_count(gpu, build->outcome == BUILD_FOUND ? "cuda_cache_hits" : "cuda_compilations");
    bool loaded = may_trim_pool ? WITH_ROOM(gpu, DRIVER(gpu, cuModuleLoadData, &kernel->module, build->cubin.bytes))
                                : DRIVER(gpu, cuModuleLoadData, &kernel->module, build->cubin.bytes);
    return loaded && DRIVER(gpu, cuModuleGetFunction, &kernel->function, kernel->module, build->name);
}

static void builds_free(Gpu *gpu, Build *queue) {
    for (Build *build = queue, *next; build; build = next) {
        next = build->next;
        build->kernel->build = NULL;
        buffer_free(&build->source);
        buffer_free(&build->cubin);
        allocator_finish(&build->allocator);
        memory_free(gpu->host->allocator, build, sizeof *build);
    }
}

static bool build_all(Gpu *gpu, Build *queue, bool may_trim_pool) {
    get_cubins(gpu, queue);
    bool loaded = true;
    for (const Build *build = queue; loaded && build; build = build->next)
        loaded = load(gpu, build, may_trim_pool);
    builds_free(gpu, queue);
    return loaded;
}

static Build *take_queue(Gpu *gpu) {
    Build *queue = gpu->queue;
    if (queue)
        gpu->driver.cuMemFree(gpu->room_for_modules);
    gpu->queue = NULL;
    return queue;
}

bool kernels_build(Gpu *gpu) {
    return !gpu->queue || build_all(gpu, take_queue(gpu), false);
}

static bool may_queue(Gpu *gpu) {
    return gpu->holding &&
           (gpu->queue || gpu->driver.cuMemAlloc(&gpu->room_for_modules, ROOM_FOR_MODULES) == CUDA_SUCCESS);
}

const Kernel *kernel_add(Gpu *gpu, KernelKind kind, const void *key, size_t key_size, const Buffer *source,
                         const char *name) {
    Allocator *allocator = gpu->host->allocator;
    Build *build = source->failed ? NULL : memory_allocate_zeroed(allocator, 1, sizeof *build);
    Kernel *kernel = build ? memory_allocate(allocator, sizeof *kernel + key_size) : NULL;
    if (!kernel) {
        memory_free(allocator, build, sizeof *build);
        error_out_of_memory(gpu->host->error);
        return NULL;
    }
    Kernel **bucket = &gpu->kernels[bucket_of(key, key_size)];
    *kernel = (Kernel){.next = *bucket, .build = build, .kind = kind, .key_size = key_size};
    memcpy(kernel->key, key, key_size);
    *bucket = kernel;

    build->kernel = kernel;
    allocator_init(&build->allocator, false);
    build->source.allocator = build->cubin.allocator = &build->allocator;
    buffer_append(&build->source, source->bytes, source->length);
    snprintf(build->name, sizeof build->name, "%s", name);
    if (!may_queue(gpu))
        return build_all(gpu, build, kind != KERNEL_OF_JOIN) ? kernel : NULL;
    build->next = gpu->queue;
    gpu->queue = build;
    return kernel;
}

typedef struct InstanceKey {
    const Template *template;
    const char *preamble, *arguments[3];
} InstanceKey;

const Kernel *kernel_instance(Gpu *gpu, const Template *template, int64_t reach, const char *first, const char *second,
                              const char *third) {
    const InstanceKey key = {template, needs_long_index(gpu, reach) ? LONG_INDEX_TEXT : "", {first, second, third}};
    const Kernel *kernel = kernel_find(gpu, KERNEL_OF_TEMPLATE, &key, sizeof key);
    if (kernel)
        return kernel;

    char name[64] = "tensorc_";
    strncat(name, template->name, sizeof name - sizeof "tensorc_");
    Buffer source = {.allocator = gpu->host->allocator};
    buffer_printf(&source, "%s#include \"cuda/kernels/%s.cuh\"\nKERNEL(%s, %s) {\n    %s", key.preamble, template->file,
                  name, template->arguments, template->name);
    for (size_t i = 0; i < COUNT_OF(key.arguments) && key.arguments[i]; i++)
        buffer_printf(&source, "%s%s", i == 0 ? "<" : ", ", key.arguments[i]);
    buffer_printf(&source, "%s(a);\n}\n", first ? ">" : "");
    kernel = kernel_add(gpu, KERNEL_OF_TEMPLATE, &key, sizeof key, &source, name);
    buffer_free(&source);
    return kernel;
}

bool kernel_is_instance(const Kernel *kernel, const Template *template) {
    return kernel && kernel->kind == KERNEL_OF_TEMPLATE && ((const InstanceKey *)kernel->key)->template == template;
}

const char *kernel_type(Dtype dtype) {
    static const char *const types[DTYPE_COUNT] = {
        [DTYPE_BOOL] = "bool",       [DTYPE_UINT8] = "uint8_t",       [DTYPE_UINT16] = "uint16_t",
        [DTYPE_UINT32] = "uint32_t", [DTYPE_UINT64] = "uint64_t",     [DTYPE_INT8] = "int8_t",
        [DTYPE_INT16] = "int16_t",   [DTYPE_INT32] = "int32_t",       [DTYPE_INT64] = "int64_t",
        [DTYPE_FLOAT16] = "Float16", [DTYPE_BFLOAT16] = "Bfloat16",   [DTYPE_FLOAT32] = "float",
        [DTYPE_FLOAT64] = "double",  [DTYPE_COMPLEX64] = "Complex64", [DTYPE_COMPLEX128] = "Complex128",
    };
    return types[dtype];
}

void kernels_unload(Gpu *gpu) {
    builds_free(gpu, take_queue(gpu));
    for (size_t i = 0; i < KERNEL_BUCKET_COUNT; i++)
        while (gpu->kernels[i]) {
            Kernel *kernel = gpu->kernels[i];
            gpu->kernels[i] = kernel->next;
            if (kernel->module)
                gpu->driver.cuModuleUnload(kernel->module);
            memory_free(gpu->host->allocator, kernel, sizeof *kernel + kernel->key_size);
        }
}
