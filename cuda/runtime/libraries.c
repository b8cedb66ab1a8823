#include "cuda/runtime/libraries.h"

#include "lang/base/allocator.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OLDEST_MAJOR = OLDEST_CUDA / 1000, OLDEST_MINOR = OLDEST_CUDA % 1000 / 10, NEWEST_MAJOR = 13 };

typedef struct Symbol {
    const char *name;
    size_t offset;
} Symbol;

#define SPELLING(name) #name
#define DRIVER_SYMBOL(name) {SPELLING(name), offsetof(Driver, name)},
#define NVRTC_SYMBOL(name) {SPELLING(name), offsetof(Nvrtc, name)},
#define BLAS_SYMBOL(name) {SPELLING(name), offsetof(BlasLibrary, name)},
#define NCCL_SYMBOL(Result, name, ...) {#name, offsetof(Nccl, name)},
#define FFT_SYMBOL(Result, name, ...) {#name, offsetof(FftLibrary, name)},
#define SOLVER_SYMBOL(Result, name, ...) {#name, offsetof(SolverLibrary, name)},
#define CUDNN_SYMBOL(Result, name, ...) {#name, offsetof(CudnnLibrary, name)},

static bool resolve(void *library, const Symbol *symbols, size_t count, void *table, Error *error) {
    for (size_t i = 0; i < count; i++) {
        void *address = dlsym(library, symbols[i].name);
        if (!address)
            return error_set(error, ERROR_RUNTIME, "the CUDA libraries lack %s: install CUDA %d.%d or later",
                             symbols[i].name, OLDEST_MAJOR, OLDEST_MINOR);
        memcpy((char *)table + symbols[i].offset, &address, sizeof address);
    }
    return true;
}

static void *open_in(const char *folder, const char *subfolder, const char *file) {
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s/%s", folder, subfolder, file) >= (int)sizeof path)
        return NULL;
    return dlopen(path, RTLD_LAZY);
}

static void *open_in_toolkit(const char *root, const char *file) {
    void *library = open_in(root, "lib64", file);
    return library ? library : open_in(root, "lib", file);
}

/* Cuts the last name off `path`. */
static void climb(char *path) {
    char *slash = strrchr(path, '/');
    if (slash)
        *slash = '\0';
}

static void *open_beside_nvcc(const char *file) {
    for (const char *folder = getenv("PATH"); folder && *folder; folder += strspn(folder, ":")) {
        int length = (int)strcspn(folder, ":");
        char nvcc[PATH_MAX], root[PATH_MAX];
        if (*folder == '/' && snprintf(nvcc, sizeof nvcc, "%.*s/nvcc", length, folder) < (int)sizeof nvcc &&
            realpath(nvcc, root)) {
            climb(root);
            climb(root);
            return open_in_toolkit(root, file);
        }
        folder += length;
    }
    return NULL;
}

static void *open_anywhere(const char *file) {
    const char *home = getenv("CUDA_HOME");
    void *library = dlopen(file, RTLD_LAZY);
    if (!library && home && *home)
        library = open_in_toolkit(home, file);
    if (!library)
        library = open_beside_nvcc(file);
    return library ? library : open_in_toolkit("/usr/local/cuda", file);
}

static void *open_from_toolkit(const char *stem, const char *title, int toolkit_version, Error *error) {
    int newest = toolkit_version / 1000 < NEWEST_MAJOR ? toolkit_version / 1000 : NEWEST_MAJOR;
    for (int major = newest; major >= OLDEST_MAJOR; major--) {
        char file[64];
        snprintf(file, sizeof file, "%s.so.%d", stem, major);
        void *library = open_anywhere(file);
        if (library)
            return library;
    }
    error_set(error, ERROR_RUNTIME,
              "%s (%s.so.%d) was not found: install the CUDA Toolkit %d, which the driver and the GPU support, "
              "or set CUDA_HOME to where it is",
              title, stem, newest, newest);
    return NULL;
}

bool driver_load(Driver *driver, Error *error) {
    static const Symbol symbols[] = {DRIVER_FUNCTIONS(DRIVER_SYMBOL)};
    void *library = dlopen("libcuda.so.1", RTLD_LAZY);
    if (!library)
        return error_set(error, ERROR_RUNTIME, "no NVIDIA driver was found (%s): install one for CUDA %d.%d or later",
                         dlerror(), OLDEST_MAJOR, OLDEST_MINOR);
    __typeof__(cuDriverGetVersion) *get_version = dlsym(library, "cuDriverGetVersion");
    if (!get_version || get_version(&driver->version) != CUDA_SUCCESS)
        return error_set(error, ERROR_RUNTIME, "libcuda.so.1 is not a working NVIDIA driver: install the driver");
    if (driver->version < OLDEST_CUDA)
        return error_set(error, ERROR_RUNTIME, "the NVIDIA driver is for CUDA %d.%d: install one for %d.%d or later",
                         driver->version / 1000, driver->version % 1000 / 10, OLDEST_MAJOR, OLDEST_MINOR);
    return resolve(library, symbols, COUNT_OF(symbols), driver, error);
}

/* NVRTC opens its built-ins by bare name, which off the loader's path works only if they are already loaded. */
static void load_builtins(const Nvrtc *nvrtc) {
    Dl_info place;
    if (!dladdr(nvrtc->nvrtcVersion, &place))
        return;
    char folder[PATH_MAX], file[64];
    snprintf(folder, sizeof folder, "%s", place.dli_fname);
    climb(folder);
    snprintf(file, sizeof file, "libnvrtc-builtins.so.%d.%d", nvrtc->major, nvrtc->minor);
    open_in(folder, ".", file);
}

bool nvrtc_load(Nvrtc *nvrtc, int toolkit_version, Error *error) {
    static const Symbol symbols[] = {NVRTC_FUNCTIONS(NVRTC_SYMBOL)};
    void *library = open_from_toolkit("libnvrtc", "NVRTC", toolkit_version, error);
    if (!library || !resolve(library, symbols, COUNT_OF(symbols), nvrtc, error))
        return false;
    nvrtc->nvrtcVersion(&nvrtc->major, &nvrtc->minor);
    load_builtins(nvrtc);
    return true;
}

bool blas_load(BlasLibrary *blas, int toolkit_version, Error *error) {
    static const Symbol symbols[] = {BLAS_FUNCTIONS(BLAS_SYMBOL)};
    void *library = open_from_toolkit("libcublasLt", "cuBLASLt", toolkit_version, error);
    return library && resolve(library, symbols, COUNT_OF(symbols), blas, error);
}

/* From the toolkit that NVRTC is of. In CUDA 12 and 13, these libraries' own major number is one less. */
static bool load_optional(const char *stem, const Nvrtc *nvrtc, const Symbol *symbols, size_t count, void *table) {
    char file[64];
    snprintf(file, sizeof file, "%s.so.%d", stem, nvrtc->major - 1);
    void *library = open_anywhere(file);
    return library && resolve(library, symbols, count, table, &(Error){0});
}

bool fft_load(FftLibrary *fft, const Nvrtc *nvrtc) {
    static const Symbol symbols[] = {CUFFT_FUNCTIONS(FFT_SYMBOL)};
    return load_optional("libcufft", nvrtc, symbols, COUNT_OF(symbols), fft);
}

bool solver_load(SolverLibrary *solver, const Nvrtc *nvrtc) {
    static const Symbol symbols[] = {CUSOLVER_FUNCTIONS(SOLVER_SYMBOL)};
    return load_optional("libcusolver", nvrtc, symbols, COUNT_OF(symbols), solver);
}

bool nccl_load(Nccl *nccl, Error *error) {
    static const Symbol symbols[] = {NCCL_FUNCTIONS(NCCL_SYMBOL)};
    void *library = open_anywhere("libnccl.so.2");
    return (library && resolve(library, symbols, COUNT_OF(symbols), nccl, error)) ||
           error_set(error, ERROR_RUNTIME,
                     "communication between GPUs needs NCCL 2.13 or later (libnccl.so.2): "
                     "install it, or add its folder to LD_LIBRARY_PATH");
}

/* NVIDIA's wheel, under the prefix of a Python: the first `length` bytes of `prefix`, and then `rest`. */
static void *open_cudnn_wheel(const char *prefix, size_t length, const char *rest) {
    char pattern[PATH_MAX];
    glob_t found = {0};
    int size = snprintf(pattern, sizeof pattern, "%.*s%s/lib/python3*/*-packages/nvidia/cudnn/lib/libcudnn.so.9",
                        (int)length, prefix, rest);
    bool is_there = *prefix == '/' && size < (int)sizeof pattern && glob(pattern, 0, NULL, &found) == 0;
    void *library = is_there ? dlopen(found.gl_pathv[0], RTLD_LAZY) : NULL;
    globfree(&found);
    return library;
}

static void *open_cudnn(void) {
    const char *chosen = getenv("TENSORC_CUDNN"), *home = getenv("HOME");
    if (chosen && *chosen)
        return dlopen(chosen, RTLD_LAZY);
    void *library = open_anywhere("libcudnn.so.9");
    for (const char *folder = getenv("PATH"); !library && folder && *folder; folder += strspn(folder, ":")) {
        size_t length = strcspn(folder, ":");
        library = open_cudnn_wheel(folder, length, "/..");
        folder += length;
    }
    return library || !home ? library : open_cudnn_wheel(home, strlen(home), "/.local");
}

bool cudnn_load(CudnnLibrary *cudnn) {
    static const Symbol symbols[] = {CUDNN_FUNCTIONS(CUDNN_SYMBOL)};
    void *library = open_cudnn();
    return library && resolve(library, symbols, COUNT_OF(symbols), cudnn, &(Error){0});
}
