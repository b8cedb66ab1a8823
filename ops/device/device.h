/* What a device must do: hold memory, run one primitive, and run a fused group.
 *
 * A device does its work in the order given, and may put it off until `download` or `synchronize`. Memory is pooled
 * above this interface, and a block may be handed to later work as soon as the earlier work has been given.
 * A function that fails fills the Error in its DeviceHost, and gives NULL or false. */
#pragma once

#include "lang/base/allocator.h"
#include "ops/device/attributes.h"
#include "ops/device/collective.h"
#include "ops/device/primitives.h"
#include "ops/layout/dtype.h"

struct Shape;

/* An array, as a kernel sees it. */
typedef struct Operand {
    void *address; /* Of the first element. */
    const int64_t *sizes, *strides;
    int rank;
    Dtype dtype;
    /* The operand is one element in host memory, with strides of 0, to be read before the call returns.
     * Only inputs of elementwise tasks and of groups can be so; this is how Python numbers arrive. */
    bool immediate;
} Operand;

/* One primitive to run.
 * For an elementwise one, every operand has the output's sizes, by strides of 0 where it is broadcast. Axes have been
 * merged where they can be, and at least one is left, so the dense case is rank 1 with strides of 1 or 0. Its output
 * may be strided if the primitive is COPY, CAST or ADD, and may be exactly one of its inputs. */
typedef struct Task {
    Primitive primitive;
    int input_count;
    const Operand *inputs;
    Operand output;
    const void *attributes;
    Site site;                      /* For Error.site, if the task fails on its values after the call has returned. */
    const Operand *further_outputs; /* Those after the first, of a primitive with several results. */
    /* NULL, or for each input NULL or the host's block that it lies in, and that keeps what is derived from it. */
    struct Block *const *blocks;
    const struct Epilogue *epilogue; /* NULL, but for a channels-last CONVOLVE on a device that `takes_epilogues`. */
} Task;

enum { GROUP_MAX_STEPS = 96, GROUP_MAX_OPERANDS = 32 };

typedef enum __attribute__((packed)) StepKind {
    STEP_LOAD,    /* Reads `operand`. */
    STEP_COMPUTE, /* Applies an elementwise `primitive` to earlier steps. */
    STEP_REDUCE,  /* Combines step `arguments[0]` along the row: ADD, MAXIMUM or MINIMUM, as `primitive` says.
                   * It may widen it, as REDUCE does. */
    STEP_STORE,   /* Writes step `arguments[0]` to `operand`. */
} StepKind;

typedef struct Step {
    StepKind kind;
    Primitive primitive;
    Dtype dtype;    /* Of the value that the step gives or stores; never complex. */
    bool per_row;   /* One value for each row, not for each element. Steps of either sort may use such a value. */
    bool immediate; /* A load whose operand is immediate on every run. */
    uint8_t operand;
    uint8_t arguments[3];
} Step;

/* A straight-line program, run at every point of a space. Unused fields are zero, so groups compare by their bytes. */
typedef struct Group {
    uint8_t step_count, input_count, output_count; /* Operands are numbered inputs first, then outputs. */
    bool has_rows;                                 /* Whether any step is a STEP_REDUCE, along rows. */
    /* Or whether any is, down columns: over the space's first axes. No step but its store then uses its value, and both
     * are `per_row`. A device is given only those that `fuses_columns` accepts. */
    bool has_columns;
    Step steps[GROUP_MAX_STEPS];
} Group;

/* One run of a group. The space has at least one axis and is not empty, and its axes have been merged where they can
 * be. With rows, a row is its last axis, which may be of any length, up to the whole space; a per-row operand has a
 * stride of 0 there. Outputs are dense. An output may be exactly an input, which no later step loads. */
typedef struct GroupRun {
    int rank;
    int column_rank; /* With columns, how many axes make one. A column's result has strides of 0 on those. */
    int64_t sizes[MAX_RANK];
    void *addresses[GROUP_MAX_OPERANDS];
    int64_t strides[GROUP_MAX_OPERANDS][MAX_RANK];
} GroupRun;

/* These can change between calls. */
typedef struct GpuOptions {
    bool matmul_tf32, convolution_tf32; /* Whether float32 inputs may be rounded to TF32. */
    bool deterministic;                 /* No float may be summed in an order that varies. */
    bool blocking;                      /* Each call waits for its work. */
} GpuOptions;

/* What the runtime lends to its devices. A plug-in links its own copy of lang/base, which has no state. */
typedef struct DeviceHost {
    Allocator *allocator;
    Error *error;
    int threads;    /* How many the CPU may use. It can change between calls. */
    int gpu_number; /* Which of the visible GPUs to open. */
    GpuOptions gpu_options;
    /* While this is set, elementwise tasks and groups take their scratch and find their kernels, but do not run. They
     * then cannot fail on the same layouts, until a device frees some scratch, which it counts in `scratch_epoch`. */
    bool rehearsing;
    uint64_t scratch_epoch;
    /* What kernels have read and written. Each operand is counted once above the device, which may add what it moves
     * besides. */
    uint64_t bytes_moved;
    struct Pool *pool; /* Of the host's memory. */
    /* Adds to a counter of the device's own, for tensorc.stats(). `name` must last as long as the device. */
    void (*count)(struct DeviceHost *host, const char *name, uint64_t amount);
    /* NULL, or frees the GPU's cached blocks, for a device that is short of memory for its own needs. */
    void (*trim_pool)(struct DeviceHost *host);
    /* NULL, or how long work is contained. It is charged before it starts, and is given up if that fails or once any of
     * its threads is told to stop. Either way, `report_stop` then sets the error, and gives false. */
    const struct Overseer {
        bool (*charge)(struct DeviceHost *host, uint64_t steps);
        bool (*must_stop)(struct DeviceHost *host);
        bool (*report_stop)(struct DeviceHost *host);
        void (*note_growth)(struct DeviceHost *host); /* A pool has had to take more memory. */
    } * overseer;
} DeviceHost;

static inline bool host_must_stop(DeviceHost *host) {
    return host->overseer && host->overseer->must_stop(host);
}

typedef struct Device Device;
struct Device {
    const char *name;  /* "CPU" or "GPU". */
    int number, count; /* Of a GPU: which of the visible ones it is, and how many there are, */
    size_t capacity;   /* and its bytes of memory. */
    bool takes_epilogues;
    void (*close)(Device *device);

    /* These two cannot fail. Whether a group may end with a reduction down the columns of a matrix of that size. */
    bool (*fuses_columns)(Combine combine, Dtype dtype, int64_t rows, int64_t columns);
    /* Optional: whether a window primitive is better done channels-last. The window says how its input lies now. */
    bool (*prefers_channels_last)(Device *device, Primitive primitive, const Window *window, Dtype dtype,
                                  int64_t image_channels, int64_t feature_channels);

    bool (*run)(Device *device, const Task *task);

    /* Optional: whether it will run one of the HOST_PRIMITIVES, on a first input of this type. It never fails. */
    bool (*takes)(Device *device, Primitive primitive, Dtype dtype, const struct Shape *shape, const void *attributes);

    /* A plan keeps what `compile` gives for as long as it lives. `group` lives as long. */
    void *(*compile)(Device *device, const Group *group);
    bool (*run_group)(Device *device, void *compiled, const GroupRun *run);
    void (*discard)(Device *device, void *compiled);

    /* The rest is NULL for the CPU, whose memory is the host's. */
    void *(*allocate)(Device *device, size_t size);
    void (*deallocate)(Device *device, void *address, size_t size);
    bool (*upload)(Device *device, void *address, const void *host, size_t size); /* `host` is free on return. */
    bool (*download)(Device *device, void *host, const void *address, size_t size);
    bool (*synchronize)(Device *device);
    bool (*check)(Device *device); /* Like `synchronize`, but waits only for the work that can fail on its values. */

    /* Optional. These bracket each run of a plan, so that a device can replay one that repeats. `*memo` starts as NULL
     * and stays with the plan until it is given to `forget`. Any call above may come between the two. */
    bool (*begin_plan)(Device *device, void **memo);
    bool (*end_plan)(Device *device, void **memo);
    void (*forget)(Device *device, void *memo);
    /* Between the two, a device may put off what it needs for its work, such as compiling. This does that now. */
    bool (*prepare)(Device *device);

    /* Optional: collectives with the devices of other processes, never within a plan. One member makes a token, and
     * then all of them join with it. A process group lasts as long as the process. */
    bool (*new_token)(Device *device, JoinToken *token);
    void *(*join_process_group)(Device *device, const JoinToken *token, int rank, int size);
    bool (*run_collective)(Device *device, void *process_group, const Collective *collective);
};

/* The CPU device, in ops/cpu. */
Device *cpu_open(DeviceHost *host);

/* An elementwise primitive on single elements of `dtype` in host memory, in a few nanoseconds. Not for CAST. */
void cpu_compute_one(Primitive primitive, Dtype dtype, void *result, const void *const inputs[]);

/* The plug-in libtensorc-cuda.so exports one function, of this type and name. */
typedef Device *DeviceOpener(DeviceHost *host);
#define DEVICE_OPENER_NAME "tensorc_open_device"
