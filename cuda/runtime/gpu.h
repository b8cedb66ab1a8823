/* The state of the CUDA device. Every function that takes a Gpu expects its context to be current, and reports a
 * failure by filling the host's error and giving false or NULL. */
#pragma once

#include "cuda/kernels/arguments.h"
#include "cuda/runtime/compiler.h"
#include "lang/base/array.h"
#include "ops/device/sizes.h"

/* What TENSORC_CUDA_DISABLE can turn off, so that a fault can be traced to one part. */
#define FEATURES(X)                                                                                                    \
    X(blas)                                                                                                            \
    X(cudnn)                                                                                                           \
    X(thresholds) X(epilogues) X(fft) X(solver) X(matvec) X(joins) X(replay) X(vectors) X(index32) X(cache) X(async)

typedef struct Features {
#define X(name) bool name;
    FEATURES(X)
#undef X
} Features;

/* Memory that a task may use until it ends. Tasks that are built on others use different kinds. */
typedef enum ScratchKind {
    SCRATCH_COLUMN_PARTS, /* The sums of each block's share of some columns. */
    SCRATCH_PARTIALS,     /* Of reductions, scans, sorts, scatters and pooling. */
    SCRATCH_LEFT,         /* A matmul's operands, where their batches are unevenly spaced. */
    SCRATCH_RIGHT,
    SCRATCH_COLUMNS,   /* A convolution's unfolded image, */
    SCRATCH_FEATURES,  /* and its rearranged feature map. */
    SCRATCH_STAGED,    /* Copies of operands, in the layout that cuDNN or an unfolding takes. */
    SCRATCH_WORKSPACE, /* cuDNN's own. */
    SCRATCH_KIND_COUNT
} ScratchKind;

typedef struct Scratch {
    void *address;
    size_t size;
} Scratch;

/* Pinned memory for transfers. The host fills or drains one half while the GPU works on the other. */
typedef struct Staging {
    char *memory;
    CUevent done[2]; /* Follows the last transfer that uses each half. */
    int half;
    size_t used; /* Of that half. */
} Staging;

typedef struct Gpu Gpu;
typedef struct Kernel Kernel;

/* A kernel launch, or without a `kernel` a call of a library. */
typedef struct Command {
    const Kernel *kernel;
    bool (*issue)(Gpu *gpu, const void *arguments); /* Puts that call on the stream. */
    uint32_t blocks, size;
    size_t offset; /* Of its arguments, in words. */
    uint64_t note; /* For whoever may join it to others. */
} Command;

typedef struct CommandList {
    Array(Command) commands;
    Array(uint64_t) words;
    size_t fallible_end; /* Just past the last command that can set the fault, or 0. */
} CommandList;

enum { KERNEL_BUCKET_COUNT = 1024 };

typedef struct Gpu {
    Device device;
    DeviceHost *host;
    Features features;

    Driver driver;
    CUdevice ordinal;
    CUcontext context;
    CUstream stream;
    int multiprocessors;
    int entries;                            /* Calls of the device nest, when one trims the pool. */
    CUstreamCaptureMode hosts_capture_mode; /* The calling thread's, during them. */
    int toolkit_version; /* The newest that both the driver and the GPU can run, in the driver's form. */

    Compiler compiler;
    Kernel *kernels[KERNEL_BUCKET_COUNT];
    struct Build *queue;          /* Of kernels to be built, */
    CUdeviceptr room_for_modules; /* and memory that is set aside while there are any. */
    int chain_count;              /* Of the kernels that run several small groups. */
    struct Blas *blas;            /* NULL until the first matmul. */
    struct Dnn *dnn;              /* NULL until work is first offered to cuDNN. */
    struct Fft *fft;              /* The same for cuFFT, */
    struct Solver *solver;        /* and for cuSOLVER. */
    Nccl nccl;
    bool has_nccl;
    bool allows_tf32; /* For the running task. */

    Staging staging;
    Scratch scratch[SCRATCH_KIND_COUNT];
    uint32_t *arrivals; /* NULL, or counters by which the blocks of a kernel find the last. Zero between kernels. */

    Fault *fault;       /* On the device, */
    Fault *fault_copy;  /* and in pinned memory. */
    bool fault_awaited; /* Whether a kernel that can set it has been launched since it was last read. */
    bool task_can_fault;
    CUevent fault_copied; /* Follows the last such kernel, and a copy of the fault. */

    int plan_depth;
    bool holding; /* Commands go to `held`, so that the end of the plan can replay them. */
    CommandList held, joined;
    bool has_lost_commands; /* Some of this plan's were dropped, for want of their kernels. */
    Error loss;
} Gpu;

__attribute__((cold)) bool gpu_fail(Gpu *gpu, CUresult result, const char *function);

static inline bool gpu_check(Gpu *gpu, CUresult result, const char *function) {
    return LIKELY(result == CUDA_SUCCESS) || gpu_fail(gpu, result, function);
}

/* Calls the driver, and gives whether it succeeded. */
#define DRIVER(gpu, function, ...) gpu_check(gpu, (gpu)->driver.function(__VA_ARGS__), #function)

static inline void gpu_count_many(Gpu *gpu, const char *counter, uint64_t amount) {
    if (gpu->host->count)
        gpu->host->count(gpu->host, counter, amount);
}

static inline void gpu_count(Gpu *gpu, const char *counter) {
    gpu_count_many(gpu, counter, 1);
}

/* Whether work may be left running when a call returns. */
static inline bool gpu_is_async(const Gpu *gpu) {
    return gpu->features.async && !gpu->host->gpu_options.blocking;
}
