#include "cuda/cudnn/plans.h"

#include "cuda/cudnn/planner.h"
#include "cuda/runtime/commands.h"
#include "cuda/runtime/disk_cache.h"
#include "cuda/runtime/hash.h"
#include "cuda/runtime/memory.h"

enum {
    OLDEST_ARCHITECTURE = 75,
    BUCKET_COUNT = 1024,
    FAMILY_COUNT = 4096,
    MOST_PLANS = 4096,  /* Past this, all are dropped. Those that are still in use come back from the disk. */
    SCRATCH_SHARE = 16, /* Of the GPU's memory. */
};

struct Plan {
    Plan *next;
    uint64_t number;
    DnnDescriptor descriptor; /* NULL if the graph is declined. */
    int64_t workspace_size;
    Verdict verdict; /* Of a trial. */
    DnnGraph graph;
};

typedef struct Dnn {
    Planner planner; /* With no handle, cuDNN is absent. */
    size_t version, cuda_version;
    Plan *buckets[BUCKET_COUNT];
    uint64_t plans_added;
    int plan_count, family_counts[FAMILY_COUNT];
} Dnn;

/* Replay compares calls by their bytes. The number tells a plan from a dropped one that had its address. */
typedef struct DnnCall {
    const Plan *plan;
    uint64_t plan_number;
    void *workspace;
    DnnSlot slots[DNN_MOST_SLOTS];
} DnnCall;

static void start(Gpu *gpu, Dnn *dnn) {
    CudnnLibrary *library = &dnn->planner.library;
    if (gpu->compiler.architecture < OLDEST_ARCHITECTURE || !cudnn_load(library))
        return;
    dnn->version = library->cudnnGetVersion();
    dnn->cuda_version = library->cudnnGetCudartVersion();
    if (dnn->version < OLDEST_CUDNN || dnn->cuda_version / 1000 > (size_t)gpu->toolkit_version / 1000)
        return;
    /* cuDNN opens cuBLASLt by its bare name, which off the loader's path works only if it is already loaded. */
    blas_load(&(BlasLibrary){0}, (int)dnn->cuda_version, &(Error){0});
    void *handle;
    if (library->cudnnCreate(&handle) != 0 && !(gpu_trim_pool(gpu) && library->cudnnCreate(&handle) == 0))
        return;
    if (library->cudnnSetStream(handle, gpu->stream) == 0)
        dnn->planner.handle = handle;
    else
        library->cudnnDestroy(handle);
}

DnnOutcome dnn_open(Gpu *gpu, double work, double threshold) {
    if (!gpu->features.cudnn || (gpu->features.thresholds && work < threshold))
        return DNN_DECLINED;
    if (!gpu->dnn) {
        if (!(gpu->dnn = memory_allocate_zeroed(gpu->host->allocator, 1, sizeof *gpu->dnn)))
            return error_out_of_memory(gpu->host->error), DNN_FAILED;
        start(gpu, gpu->dnn);
    }
    return gpu->dnn->planner.handle ? DNN_DONE : DNN_DECLINED;
}

/* The stream must be idle. */
static void drop_plans(Gpu *gpu) {
    Dnn *dnn = gpu->dnn;
    for (Plan **bucket = dnn->buckets; bucket < dnn->buckets + BUCKET_COUNT; bucket++) {
        for (Plan *plan; (plan = *bucket);) {
            *bucket = plan->next;
            if (plan->descriptor)
                dnn->planner.library.cudnnBackendDestroyDescriptor(plan->descriptor);
            memory_free(gpu->host->allocator, plan, sizeof *plan);
        }
    }
    dnn->plan_count = 0;
}

void dnn_close(Gpu *gpu) {
    Dnn *dnn = gpu->dnn;
    if (!dnn)
        return;
    drop_plans(gpu);
    if (dnn->planner.handle)
        dnn->planner.library.cudnnDestroy(dnn->planner.handle);
    memory_free(gpu->host->allocator, dnn, sizeof *dnn);
    gpu->dnn = NULL;
}

size_t dnn_version(const Gpu *gpu) {
    return gpu->dnn->version;
}

int64_t dnn_scratch_limit(const Gpu *gpu) {
    return (int64_t)(gpu->device.capacity / SCRATCH_SHARE);
}

int *dnn_family_count(Gpu *gpu, const void *key, size_t size) {
    return &gpu->dnn->family_counts[hash_more(0, key, size) % FAMILY_COUNT];
}

static Plan **bucket_of(Gpu *gpu, const DnnGraph *graph) {
    return &gpu->dnn->buckets[hash_more(0, graph, dnn_graph_size(graph)) % BUCKET_COUNT];
}

Plan *plan_find(Gpu *gpu, const DnnGraph *graph) {
    Plan *plan = *bucket_of(gpu, graph);
    while (plan && memcmp(&plan->graph, graph, dnn_graph_size(graph)) != 0)
        plan = plan->next;
    return plan;
}

/* The disk cache's key for something about a graph. False if the disk is not to be used. */
static bool write_key(Gpu *gpu, const char *subject, const DnnGraph *graph, Buffer *key) {
    static const char digits[] = "0123456789abcdef";
    if (!gpu->features.cache)
        return false;
    buffer_printf(key, "cuDNN %zu for CUDA %zu, driver %d, sm_%d with %d multiprocessors: %s of graph ",
                  gpu->dnn->version, gpu->dnn->cuda_version, gpu->driver.version, gpu->compiler.architecture,
                  gpu->multiprocessors, subject);
    for (const uint8_t *byte = (const uint8_t *)graph; byte < (const uint8_t *)graph + dnn_graph_size(graph); byte++)
        buffer_append(key, (char[]){digits[*byte >> 4], digits[*byte & 15]}, 2);
    return !key->failed;
}

static DnnDescriptor read_or_choose(Gpu *gpu, const DnnGraph *graph, bool may_compile) {
    const Planner *planner = &gpu->dnn->planner;
    Buffer key = {.allocator = gpu->host->allocator}, text = {.allocator = gpu->host->allocator};
    bool has_key = write_key(gpu, "plan", graph, &key);
    DnnDescriptor descriptor = has_key && disk_cache_find(key.bytes, &text) ? planner_read(planner, &text) : NULL;
    if (descriptor) {
        gpu_count(gpu, "cuda_cudnn_cache_hits");
    } else {
        descriptor = planner_choose(planner, graph, (PlanLimits){dnn_scratch_limit(gpu), may_compile});
        gpu_count(gpu, descriptor ? "cuda_cudnn_plans" : "cuda_cudnn_refusals");
        text.length = 0;
        if (descriptor && has_key && planner_write(planner, descriptor, &text))
            disk_cache_store(key.bytes, &text);
    }
    buffer_free(&text);
    buffer_free(&key);
    return descriptor;
}

Plan *plan_add(Gpu *gpu, const DnnGraph *graph, bool is_trusted, bool may_compile) {
    Dnn *dnn = gpu->dnn;
    if (dnn->plan_count == MOST_PLANS) {
        if (!commands_release(gpu) || !DRIVER(gpu, cuStreamSynchronize, gpu->stream))
            return NULL;
        drop_plans(gpu);
    }
    Plan *plan = memory_allocate_zeroed(gpu->host->allocator, 1, sizeof *plan), **bucket = bucket_of(gpu, graph);
    if (!plan) {
        error_out_of_memory(gpu->host->error);
        return NULL;
    }
    memcpy(&plan->graph, graph, dnn_graph_size(graph));
    plan->number = dnn->plans_added++;
    plan->descriptor = is_trusted ? read_or_choose(gpu, graph, may_compile) : NULL;
    plan->workspace_size = plan->descriptor ? planner_workspace(&dnn->planner, plan->descriptor) : 0;
    plan->next = *bucket;
    dnn->plan_count++;
    return *bucket = plan;
}

/* Our own kernels may need less memory. */
DnnOutcome plan_reserve(Gpu *gpu, const Plan *plan) {
    if (!plan->descriptor || plan->workspace_size > dnn_scratch_limit(gpu))
        return DNN_DECLINED;
    if (gpu_scratch(gpu, SCRATCH_WORKSPACE, plan->workspace_size))
        return DNN_DONE;
    return gpu->host->error->kind == ERROR_MEMORY ? DNN_DECLINED : DNN_FAILED;
}

static bool issue(Gpu *gpu, const void *arguments) {
    const DnnCall *call = arguments;
    const Planner *planner = &gpu->dnn->planner;
    int status = planner_execute(planner, call->plan->descriptor, &call->plan->graph, call->slots, call->workspace);
    return status == 0 ||
           error_set(gpu->host->error, ERROR_RUNTIME, "cuDNN: %s; TENSORC_CUDA_DISABLE=cudnn runs without it",
                     planner->library.cudnnGetErrorString(status));
}

DnnOutcome plan_submit(Gpu *gpu, const Plan *plan, const DnnSlot slots[DNN_MOST_SLOTS]) {
    DnnCall call = {plan, plan->number, gpu->scratch[SCRATCH_WORKSPACE].address, {{0}}};
    memcpy(call.slots, slots, sizeof call.slots);
    if (plan->graph.is_trial)
        return !commands_release(gpu) ? DNN_FAILED : issue(gpu, &call) ? DNN_DONE : DNN_DECLINED;
    gpu_count(gpu, "cuda_cudnn_calls");
    return command_submit(gpu, (Command){.issue = issue, .size = sizeof call}, &call) ? DNN_DONE : DNN_FAILED;
}

static Plan *hold_trial(Gpu *gpu, const DnnGraph *graph, Judge *judge, void *context) {
    Buffer key = {.allocator = gpu->host->allocator}, text = {.allocator = gpu->host->allocator};
    bool has_key = write_key(gpu, "verdict", graph, &key), failed = false;
    bool is_known = has_key && disk_cache_find(key.bytes, &text);
    Plan *plan = plan_find(gpu, graph) ?: plan_add(gpu, graph, !is_known, true);
    if (plan && is_known) {
        plan->verdict = text.bytes[0] == 'y' ? MATCHED : MISMATCHED;
    } else if (plan && plan->descriptor) {
        plan->verdict = judge(gpu, plan, context, &failed);
        gpu_count(gpu, "cuda_cudnn_trials");
        buffer_append_byte(&text, plan->verdict == MATCHED ? 'y' : 'n');
        if (plan->verdict != UNTRIED && has_key && !text.failed)
            disk_cache_store(key.bytes, &text);
    }
    if (plan && plan->verdict == MISMATCHED)
        gpu_count(gpu, "cuda_cudnn_mismatches");
    buffer_free(&text);
    buffer_free(&key);
    return failed ? NULL : plan;
}

DnnOutcome plan_verdict(Gpu *gpu, const DnnGraph *graph, Judge *judge, void *context) {
    const Plan *plan = plan_find(gpu, graph);
    if (!plan || plan->verdict == UNTRIED)
        plan = hold_trial(gpu, graph, judge, context);
    return !plan ? DNN_FAILED : plan->verdict == MATCHED ? DNN_DONE : DNN_DECLINED;
}
