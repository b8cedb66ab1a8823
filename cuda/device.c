/* The plug-in's face: opens the GPU, and makes its context current around each call. */
#include "cuda/cudnn/cudnn.h"
#include "cuda/runtime/blas.h"
#include "cuda/runtime/commands.h"
#include "cuda/runtime/kernels.h"
#include "cuda/runtime/memory.h"
#include "cuda/runtime/nccl.h"
#include "cuda/runtime/replay.h"
#include "cuda/tasks/factorizations.h"
#include "cuda/tasks/fft.h"
#include "cuda/tasks/group.h"
#include "cuda/tasks/joins.h"
#include "cuda/tasks/tasks.h"

#include <stdlib.h>
#include <string.h>

enum { OLDEST_ARCHITECTURE = 70, OLDEST_IN_CUDA_13 = 75, LAST_CUDA_12 = 12999 };

/* NULL if the context cannot be made current.
 * While a thread of the host captures a CUDA Graph, it and perhaps every other thread may neither allocate nor wait,
 * unless it says that it is safe. That is so here: our stream is no part of their capture. */
static Gpu *enter(Device *device) {
    Gpu *gpu = (Gpu *)device;
    if (!DRIVER(gpu, cuCtxPushCurrent, gpu->context))
        return NULL;
    if (gpu->entries++ == 0) {
        gpu->hosts_capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        gpu->driver.cuThreadExchangeStreamCaptureMode(&gpu->hosts_capture_mode);
    }
    return gpu;
}

/* Gives `outcome` back. */
static bool leave(Gpu *gpu, bool outcome) {
    if (--gpu->entries == 0)
        gpu->driver.cuThreadExchangeStreamCaptureMode(&gpu->hosts_capture_mode);
    CUcontext popped;
    gpu->driver.cuCtxPopCurrent(&popped);
    return outcome;
}

static bool wait_if_asked(Gpu *gpu) {
    return gpu_is_async(gpu) || gpu_synchronize(gpu);
}

static bool run_task(Gpu *gpu, const Task *task) {
    switch (task->primitive) {
#define X(name, function, ...)                                                                                         \
    case PRIMITIVE_##name: return gpu_##function(gpu, task);
        KERNEL_PRIMITIVES(X)
#undef X
    case PRIMITIVE_MATMUL_AND_GELU: return gpu_matmul(gpu, task);
    case PRIMITIVE_FFT: return gpu_fft(gpu, task);
    default: return primitive_is_host_only(task->primitive) ? gpu_factorize(gpu, task) : gpu_elementwise(gpu, task);
    }
}

static bool convolves(Primitive primitive) {
    return primitive >= PRIMITIVE_CONVOLVE && primitive <= PRIMITIVE_CONVOLVE_WEIGHT;
}

static bool prefers_channels_last(Device *device, Primitive primitive, const Window *window, Dtype dtype,
                                  int64_t image_channels, int64_t feature_channels) {
    if (!convolves(primitive))
        return window->channels_last;
    Gpu *gpu = enter(device);
    return gpu && leave(gpu, dnn_wants_channels_last(gpu, window, dtype, image_channels, feature_channels));
}

static bool run(Device *device, const Task *task) {
    Gpu *gpu = enter(device);
    if (!gpu)
        return false;
    const GpuOptions *options = &gpu->host->gpu_options;
    gpu->allows_tf32 = convolves(task->primitive) ? options->convolution_tf32 : options->matmul_tf32;
    gpu->task_can_fault = false;
    bool ran = run_task(gpu, task);
    bool followed = !gpu->task_can_fault || commands_follow_fault(gpu);
    return leave(gpu, ran && followed && wait_if_asked(gpu));
}

static bool takes(Device *device, Primitive primitive, Dtype dtype, const Shape *shape, const void *attributes) {
    Gpu *gpu = (Gpu *)device;
    return primitive == PRIMITIVE_FFT ? gpu_takes_fft(gpu, attributes)
                                      : gpu_takes_factorization(gpu, primitive, dtype, shape);
}

/* A group's kernel depends on the alignment of its operands, so it is found or compiled as the group runs. */
static void *compile(Device *device __attribute__((unused)), const Group *group) {
    return (void *)group;
}

static void discard(Device *device __attribute__((unused)), void *compiled __attribute__((unused))) {}

static bool run_group(Device *device, void *compiled, const GroupRun *group_run) {
    Gpu *gpu = enter(device);
    return gpu && leave(gpu, group_launch(gpu, compiled, group_run, 1) && wait_if_asked(gpu));
}

static void *allocate(Device *device, size_t size) {
    Gpu *gpu = enter(device);
    if (!gpu)
        return NULL;
    void *address = gpu_allocate_for_tensor(gpu, size);
    leave(gpu, true);
    return address;
}

static void deallocate(Device *device, void *address, size_t size __attribute__((unused))) {
    Gpu *gpu = enter(device);
    if (gpu) {
        gpu_deallocate(gpu, address);
        leave(gpu, true);
    }
}

static bool upload(Device *device, void *address, const void *host, size_t size) {
    Gpu *gpu = enter(device);
    return gpu && leave(gpu, gpu_upload(gpu, address, host, size));
}

static bool download(Device *device, void *host, const void *address, size_t size) {
    Gpu *gpu = enter(device);
    return gpu && leave(gpu, gpu_download(gpu, host, address, size));
}

static bool synchronize(Device *device) {
    Gpu *gpu = enter(device);
    return gpu && leave(gpu, gpu_synchronize(gpu));
}

static bool check(Device *device) {
    Gpu *gpu = enter(device);
    return gpu && leave(gpu, gpu_await_fault(gpu));
}

static bool begin_plan(Device *device, void **memo __attribute__((unused))) {
    Gpu *gpu = enter(device);
    return gpu && leave(gpu, replay_begin(gpu));
}

static bool end_plan(Device *device, void **memo) {
    Gpu *gpu = enter(device);
    Replay *replay = *memo;
    if (gpu && replay)
        join_held_commands(gpu);
    bool ran = gpu && leave(gpu, replay_end(gpu, &replay));
    *memo = replay;
    return ran;
}

static bool prepare(Device *device) {
    Gpu *gpu = enter(device);
    return gpu && leave(gpu, commands_prepare(gpu));
}

static bool new_token(Device *device, JoinToken *token) {
    Gpu *gpu = enter(device);
    return gpu && leave(gpu, nccl_new_token(gpu, token));
}

static void *join_process_group(Device *device, const JoinToken *token, int rank, int size) {
    Gpu *gpu = enter(device);
    if (!gpu)
        return NULL;
    Communicator *communicator = nccl_join(gpu, token, rank, size);
    leave(gpu, true);
    return communicator;
}

static bool run_collective(Device *device, void *process_group, const Collective *collective) {
    Gpu *gpu = enter(device);
    return gpu && leave(gpu, nccl_collective(gpu, process_group, collective) && wait_if_asked(gpu));
}

/* This and `close_device` free the host's memory even when the context is lost. */
static void forget(Device *device, void *memo) {
    Gpu *gpu = (Gpu *)device;
    bool entered = enter(device);
    replay_free(gpu, memo);
    if (entered)
        leave(gpu, true);
}

static void close_device(Device *device) {
    Gpu *gpu = (Gpu *)device;
    bool entered = gpu->context && enter(device);
    gpu->holding = false;
    if (gpu->stream)
        gpu->driver.cuStreamSynchronize(gpu->stream);
    blas_close(gpu);
    fft_close(gpu);
    solver_close(gpu);
    dnn_close(gpu);
    kernels_unload(gpu);
    gpu_memory_close(gpu);
    command_list_free(gpu, &gpu->held);
    command_list_free(gpu, &gpu->joined);
    if (gpu->stream)
        gpu->driver.cuStreamDestroy(gpu->stream);
    if (entered)
        leave(gpu, true);
    if (gpu->context)
        gpu->driver.cuDevicePrimaryCtxRelease(gpu->ordinal);
    memory_free(gpu->host->allocator, gpu, sizeof *gpu);
}

static bool *feature_named(Features *features, const char *word, size_t length) {
#define X(name)                                                                                                        \
    if (length == strlen(#name) && memcmp(word, #name, length) == 0)                                                   \
        return &features->name;
    FEATURES(X)
#undef X
    return NULL;
}

#define FEATURE_ON(name) .name = true,
#define FEATURE_WORD(name) " " #name

static bool read_features(Features *features, Error *error) {
    *features = (Features){FEATURES(FEATURE_ON)};
    for (const char *word = getenv("TENSORC_CUDA_DISABLE"); word && *word; word += strspn(word, ", ")) {
        size_t length = strcspn(word, ", ");
        bool *feature = feature_named(features, word, length);
        if (feature)
            *feature = false;
        else if (length > 0)
            return error_set(error, ERROR_VALUE, "TENSORC_CUDA_DISABLE: '%.*s' is not one of:" FEATURES(FEATURE_WORD),
                             (int)length, word);
        word += length;
    }
    return true;
}

/* This process's place among those that a launcher started on its machine, or NULL. MPI's own launchers come first:
 * under Slurm, each runs one task on a machine, whose variables all its ranks inherit. */
static const char *find_local_rank(void) {
    static const char *const names[] = {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "MV2_COMM_WORLD_LOCAL_RANK",
                                        "PALS_LOCAL_RANKID"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (getenv(names[i]))
            return getenv(names[i]);
    bool is_mpi_job = getenv("PMIX_RANK") || getenv("PMI_RANK");
    return is_mpi_job ? getenv("SLURM_LOCALID") : NULL;
}

/* The processes that mpirun or srun starts on one machine take its GPUs in turn, whatever their script asks for. */
static bool choose_gpu(Gpu *gpu) {
    int count = 0, number = gpu->host->gpu_number;
    if (!DRIVER(gpu, cuDeviceGetCount, &count))
        return false;
    const char *local_rank = find_local_rank();
    if (local_rank && count > 0)
        number = (int)(strtoul(local_rank, NULL, 10) % count);
    if (number >= count)
        return error_set(gpu->host->error, ERROR_RUNTIME, "device_id is %d, but the number of visible GPUs is %d",
                         number, count);
    gpu->device.number = number;
    gpu->device.count = count;
    return DRIVER(gpu, cuDeviceGet, &gpu->ordinal, number);
}

static bool find_gpu(Gpu *gpu) {
    int major = 0, minor = 0;
    if (!DRIVER(gpu, cuInit, 0) || !choose_gpu(gpu) ||
        !DRIVER(gpu, cuDeviceTotalMem, &gpu->device.capacity, gpu->ordinal) ||
        !DRIVER(gpu, cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, gpu->ordinal) ||
        !DRIVER(gpu, cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, gpu->ordinal) ||
        !DRIVER(gpu, cuDeviceGetAttribute, &gpu->multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                gpu->ordinal))
        return false;
    gpu->compiler.architecture = 10 * major + minor;
    bool was_dropped = gpu->compiler.architecture < OLDEST_IN_CUDA_13;
    gpu->toolkit_version = was_dropped ? (int)smaller(gpu->driver.version, LAST_CUDA_12) : gpu->driver.version;
    return gpu->compiler.architecture >= OLDEST_ARCHITECTURE ||
           error_set(gpu->host->error, ERROR_RUNTIME, "the GPU has compute capability %d.%d, and %d.%d is needed",
                     major, minor, OLDEST_ARCHITECTURE / 10, OLDEST_ARCHITECTURE % 10);
}

static bool start(Gpu *gpu) {
    Error *error = gpu->host->error;
    return read_features(&gpu->features, error) && driver_load(&gpu->driver, error) && find_gpu(gpu) &&
           nvrtc_load(&gpu->compiler.nvrtc, gpu->toolkit_version, error) &&
           DRIVER(gpu, cuDevicePrimaryCtxRetain, &gpu->context, gpu->ordinal) && enter(&gpu->device) &&
           leave(gpu, DRIVER(gpu, cuStreamCreate, &gpu->stream, CU_STREAM_NON_BLOCKING) && gpu_memory_open(gpu));
}

static bool fuses_columns(Combine combine, Dtype dtype, int64_t rows, int64_t columns) {
    (void)combine, (void)dtype, (void)rows, (void)columns;
    return true;
}

__attribute__((visibility("default"))) DeviceOpener tensorc_open_device;

Device *tensorc_open_device(DeviceHost *host) {
    Gpu *gpu = memory_allocate_zeroed(host->allocator, 1, sizeof *gpu);
    if (!gpu) {
        error_out_of_memory(host->error);
        return NULL;
    }
    gpu->host = host;
    gpu->device = (Device){
        .name = "GPU",
        .fuses_columns = fuses_columns,
        .close = close_device,
        .prefers_channels_last = prefers_channels_last,
        .run = run,
        .takes = takes,
        .compile = compile,
        .run_group = run_group,
        .discard = discard,
        .allocate = allocate,
        .deallocate = deallocate,
        .upload = upload,
        .download = download,
        .synchronize = synchronize,
        .check = check,
        .begin_plan = begin_plan,
        .end_plan = end_plan,
        .forget = forget,
        .prepare = prepare,
        .new_token = new_token,
        .join_process_group = join_process_group,
        .run_collective = run_collective,
    };
    if (start(gpu))
        return &gpu->device;
    close_device(&gpu->device);
    return NULL;
}
