#include "ops/runtime.h"

#include "ops/device/derived.h"
#include "ops/device/plugin.h"
#include "ops/distributed/process_group.h"
#include "ops/graph/plan.h"
#include "ops/rewrite/rewrite.h"
#include "ops/transform/nodes.h"

#include <stdlib.h>
#include <string.h>

static void count_for_device(DeviceHost *host, const char *name, uint64_t amount) {
    Counters *counters = &((Runtime *)host)->counters;
    for (size_t i = 0; i < COUNT_OF(counters->of_devices); i++) {
        if (!counters->of_devices[i].name || strcmp(counters->of_devices[i].name, name) == 0) {
            counters->of_devices[i].name = name;
            counters->of_devices[i].value += amount;
            return;
        }
    }
}

static void reclaim(void *runtime) {
    derived_trim(&((Runtime *)runtime)->host_pool);
    pool_trim(&((Runtime *)runtime)->host_pool);
}

static void trim_device_pool(DeviceHost *host) {
    pool_trim(&((Runtime *)host)->device_pool);
}

Runtime *runtime_new(Allocator *allocator, Error *error) {
    error_out_of_memory(error);
    Runtime *runtime = memory_allocate_zeroed(allocator, 1, sizeof *runtime);
    if (!runtime)
        return NULL;
    runtime->host = (DeviceHost){allocator, &runtime->error, .threads = 1, .count = count_for_device};
    runtime->host.trim_pool = trim_device_pool;
    runtime->host.pool = &runtime->host_pool;
    runtime->allocator = allocator;
    runtime->host_pool.host = runtime->device_pool.host = &runtime->host;
    runtime->device_pool.allocations = &runtime->counters.device_allocations;
    runtime->recorder.flush = runtime_flush;
    runtime->recorder.forget = recording_forget;
    runtime->rewriter.dispatch = rewrite_or_dispatch;
    runtime->rewriter.settle = origins_settle;
    runtime->fusion = true;
    const char *fusion = getenv("TENSORC_FUSION");
    runtime->never_fuse = fusion && strcmp(fusion, "0") == 0;
    runtime->recording = memory_allocate_zeroed(allocator, 1, sizeof *runtime->recording);
    runtime->device = runtime->cpu = cpu_open(&runtime->host);
    if (!runtime->recording || !runtime->cpu) {
        if (!runtime->cpu)
            *error = runtime->error;
        runtime_free(runtime);
        return NULL;
    }
    allocator->reclaim = reclaim;
    allocator->reclaim_owner = runtime;
    return runtime;
}

void runtime_free(Runtime *runtime) {
    if (!runtime)
        return;
    Allocator *allocator = runtime->allocator;
    if (allocator->reclaim_owner == runtime)
        allocator->reclaim = NULL;
    origins_free(runtime);
    temporaries_release(runtime, 0);
    array_free(allocator, &runtime->temporaries);
    if (runtime->recording)
        recording_free(runtime);
    plans_free(runtime);
    process_groups_free(runtime);
    spare_tapes_free(runtime);
    history_free(runtime);
    pool_trim(&runtime->host_pool);
    pool_trim(&runtime->device_pool);
    if (runtime->gpu)
        runtime->gpu->close(runtime->gpu);
    if (runtime->cpu)
        runtime->cpu->close(runtime->cpu);
    memory_free(allocator, runtime, sizeof *runtime);
}

static Device *open_gpu(Runtime *runtime) {
    DeviceOpener *open = (DeviceOpener *)plugin_symbol("libtensorc-cuda.so", DEVICE_OPENER_NAME, &runtime->error);
    if (open) {
        Device *gpu = open(&runtime->host);
        if (gpu)
            runtime->allocator->device_capacity = gpu->capacity;
        return gpu;
    }
    error_set(&runtime->error, ERROR_RUNTIME,
              "this tensorc has no CUDA plug-in: install the CUDA Toolkit 12.3 or later, and build it again (%s)",
              runtime->error.message);
    return NULL;
}

bool runtime_use_gpu(Runtime *runtime, bool gpu) {
    if (gpu && !runtime->gpu && !(runtime->device_pool.device = runtime->gpu = open_gpu(runtime)))
        return false;
    Device *device = gpu ? runtime->gpu : runtime->cpu;
    if (device != runtime->device && !runtime_flush(runtime))
        return false;
    runtime->device = device;
    return true;
}

bool runtime_choose_gpu(Runtime *runtime, int number) {
    Device *old = runtime->gpu;
    int old_number = runtime->host.gpu_number;
    if (old && number != old_number && !runtime_flush(runtime))
        return false;
    if (!old || number == old_number) {
        runtime->host.gpu_number = number;
        return true;
    }
    if (runtime->counters.device_allocations > 0)
        return error_set(&runtime->error, ERROR_RUNTIME, "device_id must be set before a tensor is on the GPU");
    runtime->host.gpu_number = number;
    Device *chosen = open_gpu(runtime);
    if (!chosen) {
        runtime->host.gpu_number = old_number;
        return false;
    }
    plans_free(runtime);
    runtime->device = runtime->device == old ? chosen : runtime->device;
    runtime->device_pool.device = runtime->gpu = chosen;
    old->close(old);
    return true;
}

bool runtime_set_fusion(Runtime *runtime, bool fusion) {
    bool flushed = fusion == runtime->fusion || runtime_flush(runtime);
    runtime->fusion = fusion;
    return flushed;
}
