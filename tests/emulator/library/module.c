/* Loads kernels, and checks their launches. */
#include "tests/emulator/library/emulator.h"
#include "tests/emulator/library/image.h"

#include <dlfcn.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LARGEST_SHARED_MEMORY = 48 << 10 };

struct CUmod_st {
    Object object;
    void *library;
    struct CUfunc_st function; /* A module has one. */
};

/* Kernels call this library and libm, which were loaded privately. */
__attribute__((constructor)) static void share_symbols(void) {
    Dl_info self;
    if (dladdr(&heap, &self))
        dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
}

static void *load_library(const void *bytes, size_t size) {
    static unsigned long loaded; /* The loader would take a name that it has seen for the same library. */
    char path[64];
    snprintf(path, sizeof path, P_tmpdir "/tensorc-kernel-%lu-XXXXXX", loaded++);
    int descriptor = mkstemp(path);
    if (descriptor < 0)
        return NULL;
    bool written = write(descriptor, bytes, size) == (ssize_t)size;
    close(descriptor);
    void *library = written ? dlopen(path, RTLD_NOW) : NULL;
    unlink(path);
    return library;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    IN_CONTEXT;
    REQUIRE(forbid_capture(__func__));
    const ImageHeader *header = image;
    if (memcmp(header->magic, IMAGE_MAGIC, sizeof header->magic) != 0)
        return refuse(CUDA_ERROR_INVALID_IMAGE, "the image was not made by the emulator's NVRTC");
    if (header->architecture != setting("ARCHITECTURE", 90))
        return refuse(CUDA_ERROR_NO_BINARY_FOR_GPU, "the image is for sm_%u", header->architecture);
    void *library = is_dry() ? NULL : load_library(header + 1, header->size);
    if (!library && !is_dry())
        return refuse(CUDA_ERROR_INVALID_IMAGE, "cannot load a kernel: %s", dlerror());
    *module = object_new(MODULE, sizeof **module);
    (*module)->library = library;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
    IN_CONTEXT;
    REQUIRE_HANDLE(module, MODULE);
    if (module->library)
        dlclose(module->library);
    object_end(module);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    IN_CONTEXT;
    REQUIRE_HANDLE(module, MODULE);
    char symbol[128];
    snprintf(symbol, sizeof symbol, "%s_description", name);
    static const KernelDescription of_dry_run = {.most_threads = LARGEST_BLOCK};
    const KernelDescription *description = module->library ? dlsym(module->library, symbol) : &of_dry_run;
    if (!description)
        return refuse(CUDA_ERROR_NOT_FOUND, "the module has no kernel %s", name);
    if (description->argument_size > LARGEST_ARGUMENT ||
        description->shared_end - description->shared_start > LARGEST_SHARED_MEMORY)
        return refuse(CUDA_ERROR_INVALID_IMAGE, "%s has too large an argument, or too much shared memory", name);
    module->function = (struct CUfunc_st){module, description};
    *function = &module->function;
    return CUDA_SUCCESS;
}

static void run_launch(const Work *work) {
    const Launch *launch = (const Launch *)work;
    if (launch->function->module->object.kind == MODULE)
        run_grid(launch);
    else
        lose_context(CUDA_ERROR_LAUNCH_FAILED, "a module was unloaded before its kernel had run");
}

bool work_is_launch(const Work *work) {
    return work->run == run_launch;
}

CUresult launch_describe(const CUDA_KERNEL_NODE_PARAMS *parameters, Launch *launch) {
    CUfunction function = parameters->func;
    REQUIRE_HANDLE(function ? function->module : NULL, MODULE);
    const KernelDescription *description = function->description;
    unsigned blocks = parameters->gridDimX, threads = parameters->blockDimX;
    if (parameters->gridDimY != 1 || parameters->gridDimZ != 1 || parameters->blockDimY != 1 ||
        parameters->blockDimZ != 1 || parameters->sharedMemBytes != 0 || parameters->extra)
        return refuse(CUDA_ERROR_NOT_SUPPORTED,
                      "only one dimension, static shared memory and kernelParams are emulated");
    if (blocks == 0 || blocks > INT32_MAX || threads == 0 || threads > LARGEST_BLOCK ||
        threads > description->most_threads || !parameters->kernelParams)
        return refuse(CUDA_ERROR_INVALID_VALUE, "cannot launch %u blocks of %u threads", blocks, threads);
    launch->work = (Work){run_launch, offsetof(Launch, argument) + description->argument_size};
    launch->function = function;
    launch->blocks = blocks;
    launch->threads = threads;
    memcpy(launch->argument, parameters->kernelParams[0], description->argument_size);
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **arguments,
                        void **extra) {
    IN_CONTEXT;
    CUDA_KERNEL_NODE_PARAMS parameters = {function, grid_x,       grid_y,    grid_z, block_x, block_y,
                                          block_z,  shared_bytes, arguments, extra,  NULL,    NULL};
    Launch launch;
    REQUIRE(launch_describe(&parameters, &launch));
    return stream_submit(stream, &launch.work, __func__);
}
