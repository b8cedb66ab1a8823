#include "cuda/runtime/kernels.h"

#include "cuda/runtime/disk_cache.h"
#include "cuda/runtime/hash.h"
#include "cuda/runtime/memory.h"

typedef struct Kernel {
    struct Kernel *next;
    CUmodule module;
    CUfunction function;
    size_t key_size;
    char key[];
} Kernel;

static size_t bucket_of(const void *key, size_t key_size) {
    return hash_more(0, key, key_size) % KERNEL_BUCKET_COUNT;
}

CUfunction kernel_find(const Gpu *gpu, const void *key, size_t key_size) {
    for (const Kernel *kernel = gpu->kernels[bucket_of(key, key_size)]; kernel; kernel = kernel->next)
        if (kernel->key_size == key_size && memcmp(kernel->key, key, key_size) == 0)
            return kernel->function;
    return NULL;
}

static bool get_cubin(Gpu *gpu, const char *source, Buffer *cubin) {
    Buffer key = {.allocator = gpu->host->allocator}, report = {.allocator = gpu->host->allocator};
    compiler_write_key(&gpu->compiler, source, &key);
    if (key.failed) {
        buffer_free(&key);
        return error_out_of_memory(gpu->host->error);
    }
    bool found = gpu->features.cache && disk_cache_find(key.bytes, cubin);
    bool compiled = !found && compiler_run(&gpu->compiler, source, cubin, &report, gpu->host->error);
    if (compiled && gpu->features.cache)
        disk_cache_store(key.bytes, cubin);
    if (found || compiled)
        gpu_count(gpu, found ? "cuda_cache_hits" : "cuda_compilations");
    buffer_free(&report);
    buffer_free(&key);
    return found || compiled;
}

static void kernel_free(Gpu *gpu, Kernel *kernel) {
    if (kernel->module)
        gpu->driver.cuModuleUnload(kernel->module);
    memory_free(gpu->host->allocator, kernel, sizeof *kernel + kernel->key_size);
}

CUfunction kernel_add(Gpu *gpu, const void *key, size_t key_size, const Buffer *source, const char *name) {
    Kernel *kernel = source->failed ? NULL : memory_allocate_zeroed(gpu->host->allocator, 1, sizeof *kernel + key_size);
    if (!kernel) {
        error_out_of_memory(gpu->host->error);
        return NULL;
    }
    kernel->key_size = key_size;
    memcpy(kernel->key, key, key_size);

    Buffer cubin = {.allocator = gpu->host->allocator};
    bool loaded = get_cubin(gpu, source->bytes, &cubin) &&
                  WITH_ROOM(gpu, DRIVER(gpu, cuModuleLoadData, &kernel->module, cubin.bytes)) &&
                  DRIVER(gpu, cuModuleGetFunction, &kernel->function, kernel->module, name);
    buffer_free(&cubin);
    if (!loaded) {
        kernel_free(gpu, kernel);
        return NULL;
    }
    Kernel **bucket = &gpu->kernels[bucket_of(key, key_size)];
    kernel->next = *bucket;
    *bucket = kernel;
    return kernel->function;
}

CUfunction kernel_instance(Gpu *gpu, const Template *template, int64_t reach, const char *first, const char *second,
                           const char *third) {
    const char *preamble = needs_long_index(gpu, reach) ? LONG_INDEX_TEXT : "";
    const char *const key[] = {NULL,  preamble, template->name,
                               first, second,   third}; /* No group's key starts with zero. */
    CUfunction function = kernel_find(gpu, key, sizeof key);
    if (function)
        return function;

    char name[64] = "tensorc_";
    strncat(name, template->name, sizeof name - sizeof "tensorc_");
    Buffer source = {.allocator = gpu->host->allocator};
    buffer_printf(&source, "%s#include \"cuda/kernels/%s.cuh\"\nKERNEL(%s, %s) {\n    %s", preamble, template->file,
                  name, template->arguments, template->name);
    for (size_t i = 3; i < COUNT_OF(key) && key[i]; i++)
        buffer_printf(&source, "%s%s", i == 3 ? "<" : ", ", key[i]);
    buffer_printf(&source, "%s(a);\n}\n", first ? ">" : "");
    function = kernel_add(gpu, key, sizeof key, &source, name);
    buffer_free(&source);
    return function;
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
    for (size_t i = 0; i < KERNEL_BUCKET_COUNT; i++)
        while (gpu->kernels[i]) {
            Kernel *kernel = gpu->kernels[i];
            gpu->kernels[i] = kernel->next;
            kernel_free(gpu, kernel);
        }
}
