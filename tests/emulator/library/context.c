/* The device, its primary context, handles and errors. */
#include "tests/emulator/library/emulator.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { EXIT_EMULATOR = 70, DEVICES = 4 };

struct CUctx_st {
    int references;
    CUresult status;
    CUdevice device; /* The one that was retained last: they all share this context. */
};

static struct CUctx_st primary;
static bool initialised;
static _Thread_local int pushed;
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static Object *newest;

int lock_acquire(void) {
    return pthread_mutex_lock(&lock);
}

void lock_release(int *held __attribute__((unused))) {
    pthread_mutex_unlock(&lock);
}

uint64_t setting(const char *name, uint64_t otherwise) {
    char variable[64];
    snprintf(variable, sizeof variable, "TENSORC_EMULATOR_%s", name);
    const char *text = getenv(variable);
    return text && *text ? strtoull(text, NULL, 0) : otherwise;
}

__attribute__((format(printf, 1, 0))) static void say(const char *format, va_list arguments) {
    if (setting("QUIET", false))
        return;
    fputs("CUDA emulator: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
}

int refuse(int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    return status;
}

void lose_context(CUresult status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    primary.status = status;
}

CUresult context_status(void) {
    return primary.status;
}

CUresult check_context(const char *function) {
    if (pushed == 0 || primary.references == 0)
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "%s: no context is current", function);
    return primary.status;
}

void *allocate_or_exit(size_t size) {
    void *block = calloc(1, size + 1);
    if (!block)
        _exit(refuse(EXIT_EMULATOR, "the host is out of memory"));
    return block;
}

void *object_new(ObjectKind kind, size_t size) {
    Object *object = allocate_or_exit(size);
    *object = (Object){kind, newest};
    return newest = object;
}

CUresult object_check(const void *handle, ObjectKind kind, const char *function) {
    if (handle && ((const Object *)handle)->kind == kind)
        return CUDA_SUCCESS;
    return refuse(CUDA_ERROR_INVALID_HANDLE, "%s: a handle is null, destroyed or of another kind", function);
}

void object_end(void *handle) {
    ((Object *)handle)->kind = DEAD;
}

CUresult cuDriverGetVersion(int *version) {
    *version = (int)setting("DRIVER", CUDA_VERSION);
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
    LOCKED;
    if (flags != 0)
        return CUDA_ERROR_INVALID_VALUE;
    initialised = setting("DEVICES", DEVICES) > 0;
    return initialised ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

static CUresult check_device(CUdevice device) {
    if (!initialised)
        return CUDA_ERROR_NOT_INITIALIZED;
    return (uint64_t)device < setting("DEVICES", DEVICES) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUdevice current_device(void) {
    return primary.device;
}

CUresult cuDeviceGetCount(int *count) {
    LOCKED;
    *count = (int)setting("DEVICES", DEVICES);
    return check_device(0);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    LOCKED;
    *device = ordinal;
    return check_device(ordinal);
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    LOCKED;
    snprintf(name, length, "EMULATOR (not a GPU)");
    return check_device(device);
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    LOCKED;
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = (int)setting("ARCHITECTURE", 90) / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = (int)setting("ARCHITECTURE", 90) % 10; break;
    /* Few, so that arrays of a modest size take the paths for those that overfill a GPU. */
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = is_dry() ? 132 : 2; break;
    default: return refuse(CUDA_ERROR_NOT_SUPPORTED, "device attribute %d is not emulated", attribute);
    }
    return check_device(device);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    LOCKED;
    REQUIRE(check_device(device));
    primary.references++;
    primary.device = device;
    *context = &primary;
    return CUDA_SUCCESS;
}

/* The real driver would free what is left. Here it is a leak, unless a fault had made freeing impossible. */
CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    static const char *const kinds[KIND_COUNT] = {
        "",           "stream",           "event",           "module",
        "graph",      "executable graph", "cuBLASLt handle", "block of memory",
        "cuFFT plan", "cuSOLVER handle",  "cuDNN handle",    "cuDNN descriptor"};
    LOCKED;
    REQUIRE(check_device(device));
    if (primary.references == 0)
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "the context was released more often than it was retained");
    if (--primary.references > 0 || primary.status != CUDA_SUCCESS)
        return CUDA_SUCCESS;
    if (pushed > 0)
        _exit(refuse(EXIT_EMULATOR, "the context was left current"));
    for (const Object *object = newest; object; object = object->older)
        if (object->kind != DEAD)
            _exit(refuse(EXIT_EMULATOR, "a %s was leaked", kinds[object->kind]));
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    LOCKED;
    if (context != &primary || primary.references == 0)
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "cuCtxPushCurrent: the context is not retained");
    pushed++;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    if (pushed == 0)
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "cuCtxPopCurrent: no context is current");
    pushed--;
    if (context)
        *context = &primary;
    return CUDA_SUCCESS;
}

#define ERRORS(X)                                                                                                      \
    X(INVALID_VALUE, "invalid argument")                                                                               \
    X(OUT_OF_MEMORY, "out of memory")                                                                                  \
    X(NOT_INITIALIZED, "not initialised")                                                                              \
    X(NO_DEVICE, "no device was detected")                                                                             \
    X(INVALID_DEVICE, "invalid device")                                                                                \
    X(INVALID_IMAGE, "invalid kernel image")                                                                           \
    X(INVALID_CONTEXT, "invalid context")                                                                              \
    X(NO_BINARY_FOR_GPU, "the kernel image is for another GPU")                                                        \
    X(INVALID_HANDLE, "invalid handle")                                                                                \
    X(NOT_FOUND, "no such symbol")                                                                                     \
    X(ILLEGAL_ADDRESS, "illegal memory access")                                                                        \
    X(MISALIGNED_ADDRESS, "misaligned address")                                                                        \
    X(LAUNCH_FAILED, "the launch failed")                                                                              \
    X(NOT_SUPPORTED, "not supported")                                                                                  \
    X(ILLEGAL_STATE, "not allowed in this state")                                                                      \
    X(STREAM_CAPTURE_UNSUPPORTED, "not allowed during capture")                                                        \
    X(STREAM_CAPTURE_INVALIDATED, "the capture has failed")

static CUresult describe_error(CUresult error, const char **text, bool by_name) {
    switch (error) {
#define X(name, meaning)                                                                                               \
    case CUDA_ERROR_##name: *text = by_name ? "CUDA_ERROR_" #name : meaning; return CUDA_SUCCESS;
        ERRORS(X)
#undef X
    default: *text = NULL; return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuGetErrorName(CUresult error, const char **text) {
    return describe_error(error, text, true);
}

CUresult cuGetErrorString(CUresult error, const char **text) {
    return describe_error(error, text, false);
}
