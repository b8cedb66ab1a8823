/* Stand-ins for the CUDA driver, NVRTC, cuBLASLt, cuDNN, cuFFT, cuSOLVER and NCCL, built against the real headers, as
 * one library. They run the real kernel text on the CPU, and refuse, with a line on stderr, whatever the real ones may
 * refuse. This is for tests only: a pass here is not a result on a GPU. */
#pragma once

#pragma GCC visibility push(default)
#include <cublasLt.h>
#include <cuda.h>
#include <nvrtc.h>
#pragma GCC visibility pop

#include <stdbool.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))

/* context.c */

/* A number from the environment variable TENSORC_EMULATOR_`name`. */
uint64_t setting(const char *name, uint64_t otherwise);

/* With TENSORC_EMULATOR_DRY=1 the emulator has an H100's size, checks calls, and compiles and runs nothing. Downloads
 * give zeros. That is enough to count a full-size model's launches, bytes and memory. */
static inline bool is_dry(void) {
    return setting("DRY", false);
}

/* Says why on stderr, and gives `status`. */
__attribute__((format(printf, 2, 3))) int refuse(int status, const char *format, ...);

/* Like a fault on a GPU, this makes every later call fail with `status`. */
__attribute__((format(printf, 2, 3))) void lose_context(CUresult status, const char *format, ...);
CUresult context_status(void);
CUdevice current_device(void);

/* Each entry point starts with one of these, which hold the one lock until it returns. */
int lock_acquire(void);
void lock_release(int *held);
#define LOCKED __attribute__((cleanup(lock_release), unused)) int held = lock_acquire()

CUresult check_context(const char *function);
#define REQUIRE(status)                                                                                                \
    do {                                                                                                               \
        CUresult required = (status);                                                                                  \
        if (required != CUDA_SUCCESS)                                                                                  \
            return required;                                                                                           \
    } while (0)
#define IN_CONTEXT                                                                                                     \
    LOCKED;                                                                                                            \
    REQUIRE(check_context(__func__))

/* Everything that has a handle starts with an Object. Its memory is never reused, so a stale handle is always seen. */
typedef enum ObjectKind {
    DEAD,
    STREAM,
    EVENT,
    MODULE,
    GRAPH,
    EXECUTABLE,
    BLAS_HANDLE,
    MEMORY,
    FFT_PLAN,
    SOLVER_HANDLE,
    DNN_HANDLE,
    DNN_DESCRIPTOR,
    KIND_COUNT
} ObjectKind;

typedef struct Object {
    ObjectKind kind;
    struct Object *older;
} Object;

void *allocate_or_exit(size_t size);
void *object_new(ObjectKind kind, size_t size);
CUresult object_check(const void *handle, ObjectKind kind, const char *function);
void object_end(void *handle);
#define REQUIRE_HANDLE(handle, kind) REQUIRE(object_check(handle, kind, __func__))

/* memory.c */

enum { GRANULE = 256 };

/* Device memory: for each granule, how many of its bytes are allocated. */
typedef struct Heap {
    char *start;
    size_t size, used;
    uint16_t *granules;
} Heap;
extern Heap heap;

bool is_device_memory(const void *address, size_t size);
bool is_pinned_memory(const void *address, size_t size);

/* Device memory can be touched only while the device works. */
void heap_expose(bool exposed);

/* stream.c */

/* Something for the device to do. It is copied by its bytes, and may be the start of a larger struct. */
typedef struct Work {
    void (*run)(const struct Work *work);
    size_t size;
} Work;

/* Puts a copy of the work off until something waits for it, or adds it to the graph that is being captured. */
CUresult stream_submit(CUstream stream, const Work *work, const char *function);

/* Refuses a call that is not allowed while this thread captures, and spoils the capture. */
CUresult forbid_capture(const char *function);

/* module.c */

enum { LARGEST_ARGUMENT = 4096, LARGEST_BLOCK = 1024 };

/* What device.h exports for each kernel, as NAME_description. */
typedef struct KernelDescription {
    void (*entry)(const void *argument);
    uint64_t argument_size, most_threads;
    char *shared_start, *shared_end;
    const char *image_start;
} KernelDescription;

struct CUfunc_st {
    CUmodule module;
    const KernelDescription *description;
};

typedef struct Launch {
    Work work;
    CUfunction function;
    unsigned blocks, threads;
    _Alignas(16) char argument[LARGEST_ARGUMENT];
} Launch;

/* Checks a launch, and freezes its argument. */
CUresult launch_describe(const CUDA_KERNEL_NODE_PARAMS *parameters, Launch *launch);
bool work_is_launch(const Work *work);

/* threads.c */

void run_grid(const Launch *launch);

enum { WARP = 32 };

/* For a kernel's thread: waits for the rest of its warp. The last to come calls `act` on the `own` of all the lanes. */
void meet_warp(void *own, void (*act)(void *const lanes[WARP]));

/* Faults unless the bytes are the running kernel's shared memory, and aligned to their size. */
void check_shared(const void *address, size_t size);
