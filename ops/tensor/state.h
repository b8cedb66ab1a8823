/* All the state of tensor computation for one VM: devices, memory, transforms and the graph being recorded. */
#pragma once

#include "lang/base/array.h"
#include "lang/base/buffer.h"
#include "ops/device/device.h"
#include "ops/device/pool.h"
#include "ops/device/transport.h"
#include "ops/tensor/tensor.h"

/* The running counters behind tensorc.stats(); a host trip brings a tensor back from the GPU.
 * The allocator has the host's `system_allocations` and `peak_bytes`. */
#define RUNTIME_COUNTERS(X) X(kernels) X(rewrites) X(plans) X(plan_hits) X(flushes) X(host_trips) X(device_allocations)

typedef struct Counters {
#define X(name) uint64_t name;
    RUNTIME_COUNTERS(X)
#undef X
    struct {
        const char *name;
        uint64_t value;
    } of_devices[24]; /* Up to the first with no name. */
} Counters;

typedef struct DumpedNode {
    uint32_t number;
    int64_t kernel; /* Nodes that are fused have the same one. It is -1 for an input. */
    const char *name, *type;
    const char *operands; /* Separated by spaces: each is a node's number, or `#` for the next of `numbers`. */
    const char *numbers;
    bool is_kept;               /* Its result outlives the graph. */
    const char *rewritten_from; /* NULL, or the pattern in the script that it stands in for. */
    Site site;
} DumpedNode;

/* How the layer above takes part. Any function may be NULL. */
typedef struct RuntimeHooks {
    void *owner;
    Site (*site)(void *owner);    /* Where the user's script is now. */
    void (*flushed)(void *owner); /* A graph is about to run. */
    /* A graph is about to run: this is given each of its nodes in order, and then NULL. */
    void (*dump)(void *owner, const DumpedNode *node);
    /* If set, each kernel is waited for and timed. */
    void (*ran)(void *owner, const char *kernel, Site site, double seconds);
} RuntimeHooks;

struct Call;

/* Automatic mixed precision: see dispatch/autocast.c. */
typedef struct Autocast {
    bool is_on;
    Dtype narrow;
} Autocast;

struct Runtime {
    DeviceHost host; /* The layer above sets `threads` and `gpu_options` here. */
    Allocator *allocator;
    Error error; /* Of the last call that failed. */
    RuntimeHooks hooks;
    Counters counters;

    Device *device; /* Where operations run now: one of the next two. */
    Device *cpu, *gpu;
    Pool host_pool, device_pool;

    struct Level *level; /* The innermost transform. */
    uint64_t levels_made;
    struct Tape *spare_tapes; /* Emptied, and kept for the room that they have grown. */
    struct {
        struct History *state; /* NULL until it is opened. */
        void (*release)(Runtime *runtime, struct HistoryNode *node);
    } history; /* How a Tensor, floors below, reaches transform/history.h. */

    Autocast autocast;
    /* If set, takes each call that the levels have let through: see transform/nan_watch.h. */
    Tensor *(*nan_watch)(Runtime *runtime, struct Call *call);

    int recording_depth; /* Operations are recorded while this is above zero. */
    bool fusion;         /* On by default. Change it with runtime_set_fusion. */
    bool never_fuse;     /* TENSORC_FUSION=0 in the environment, for finding faults. */
    struct Recording *recording;
    struct {
        bool (*flush)(Runtime *runtime);
        void (*forget)(Runtime *runtime, const Data *data); /* Recorded data is being freed. */
    } recorder;                                             /* How Data, a floor below, reaches the recording. */
    struct {
        Tensor *(*dispatch)(Runtime *runtime, struct Call *call);
        void (*settle)(Runtime *runtime); /* Lets go of the tensors that it holds, and of what they alone need. */
        int pauses;
        struct Origins *origins;
    } rewriter;                      /* How the floors below it reach rewrite/. */
    struct Projections *projections; /* See primitives/projections.h. */
    struct Plan *plans;              /* The most recently used first. */
    bool may_yet_fail; /* The GPU has been given work that can fail on its values, and has not been waited for. */

    Place place; /* In the job of processes, once that has been joined. */
    struct ProcessGroup *process_groups;

    bool journaling;    /* Writes can be rolled back: see graph/journal.h. */
    bool is_writing;    /* To stop now would leave a variable partly written. */
    bool is_committing; /* To stop now would leave a step partly made. What is left is brief. */

    Array(Tensor *) temporaries;
};

/* Turns it off, and gives what to put back. */
static inline Autocast autocast_pause(Runtime *runtime) {
    Autocast autocast = runtime->autocast;
    runtime->autocast.is_on = false;
    return autocast;
}

/* Between these two, operations run at once on the CPU and no transform sees them, as NumPy's do. */
typedef struct Suspension {
    Device *device;
    struct Level *level;
    int recording_depth;
    bool journaling;
    Autocast autocast;
} Suspension;

static inline Suspension runtime_suspend(Runtime *runtime) {
    Suspension suspension = {runtime->device, runtime->level, runtime->recording_depth, runtime->journaling,
                             autocast_pause(runtime)};
    runtime->device = runtime->cpu;
    runtime->level = NULL;
    runtime->recording_depth = 0;
    runtime->journaling = false;
    return suspension;
}

static inline void runtime_resume(Runtime *runtime, Suspension suspension) {
    runtime->device = suspension.device;
    runtime->level = suspension.level;
    runtime->recording_depth = suspension.recording_depth;
    runtime->journaling = suspension.journaling;
    runtime->autocast = suspension.autocast;
}

/* Lets a formula be written as one expression:
 *
 *     size_t mark = temporaries_mark(runtime);
 *     Tensor *result = tensor_unary(runtime, PRIMITIVE_EXP, temporary(runtime, tensor_cast(runtime, x, dtype)));
 *     temporaries_release(runtime, mark);
 *
 * `temporary` takes over a reference, and gives the tensor back borrowed, or NULL. */
Tensor *temporary(Runtime *runtime, Tensor *owned);

static inline size_t temporaries_mark(const Runtime *runtime) {
    return runtime->temporaries.count;
}

static inline void temporaries_release(Runtime *runtime, size_t mark) {
    while (runtime->temporaries.count > mark)
        tensor_release(runtime, runtime->temporaries.items[--runtime->temporaries.count]);
}
