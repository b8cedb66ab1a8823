#include "ops/distributed/process_group.h"

#include "ops/device/plugin.h"
#include "ops/dispatch/dispatch.h"
#include "ops/primitives/shorthand.h"

#include <math.h>

static const Transport *load_transport(Runtime *runtime) {
    const Transport *transport = plugin_symbol("libtensorc-mpi.so", TRANSPORT_NAME, &runtime->error);
    if (!transport)
        error_set(&runtime->error, ERROR_RUNTIME,
                  "training on many processes needs MPI: install openmpi-bin and libopenmpi-dev, and build tensorc "
                  "again (%s)",
                  runtime->error.message);
    return transport;
}

bool job_join(Runtime *runtime) {
    if (runtime->place.size > 0)
        return true;
    SignalActions hosts_own = {0};
    for (int number = 1; number < SIGNAL_COUNT; number++)
        sigaction(number, NULL, &hosts_own.actions[number]);
    const Transport *transport = load_transport(runtime);
    return transport && transport->start(&runtime->place, &hosts_own, &runtime->error);
}

ProcessGroup *process_group_new(Runtime *runtime, const int ranks[], int size, int rank) {
    const Transport *transport = load_transport(runtime);
    Channel *channel = transport ? transport->open(ranks, size, &runtime->error) : NULL;
    if (!channel)
        return NULL;
    ProcessGroup *process_group = memory_allocate(runtime->allocator, sizeof *process_group);
    if (!process_group) {
        transport->close(channel);
        error_out_of_memory(&runtime->error);
        return NULL;
    }
    *process_group = (ProcessGroup){runtime->process_groups, transport, channel, NULL, rank, size};
    return runtime->process_groups = process_group;
}

void process_groups_free(Runtime *runtime) {
    for (ProcessGroup *process_group; (process_group = runtime->process_groups);) {
        runtime->process_groups = process_group->next;
        process_group->transport->close(process_group->channel);
        memory_free(runtime->allocator, process_group, sizeof *process_group);
    }
}

typedef struct CollectiveAttributes {
    ProcessGroup *process_group;
    CollectiveKind kind;
    Combine combine;
    int root;
} CollectiveAttributes;

static bool combines(CollectiveKind kind) {
    return kind == COLLECTIVE_ALL_REDUCE || kind == COLLECTIVE_REDUCE_SCATTER;
}

static bool infer_collective(Runtime *runtime, Call *call) {
    const CollectiveAttributes *how = call->attributes;
    int size = how->process_group->size;
    Shape *shape = &call->shape;
    call->dtype = call->inputs[0]->dtype;
    *shape = call->inputs[0]->shape;
    if (combines(how->kind) && dtype_is_complex(call->dtype))
        return error_set(&runtime->error, ERROR_TYPE, "complex tensors cannot be reduced across processes");
    if (how->kind == COLLECTIVE_BROADCAST && (how->root < 0 || how->root >= size))
        return error_set(&runtime->error, ERROR_VALUE, "Broadcast: a group of %d has no rank %d", size, how->root);
    if (how->kind == COLLECTIVE_REDUCE_SCATTER) {
        if (shape->rank == 0 || shape->sizes[0] % size)
            return error_set(&runtime->error, ERROR_VALUE,
                             "ReduceScatter: the first axis of shape %s does not divide among %d processes",
                             shape_text(shape).text, size);
        shape->sizes[0] /= size;
    }
    if (how->kind == COLLECTIVE_ALL_GATHER &&
        (shape->rank == 0 || __builtin_mul_overflow(shape->sizes[0], size, &shape->sizes[0])))
        return error_set(&runtime->error, ERROR_VALUE, "AllGather: shape %s cannot be joined along its first axis",
                         shape_text(&call->inputs[0]->shape).text);
    return shape_check(shape, &runtime->error);
}

static Tensor *perform_collective(Runtime *runtime, const Call *call) {
    int recording_depth = runtime->recording_depth;
    runtime->recording_depth = 0;
    Tensor *dense = tensor_dense(runtime, call->inputs[0]);
    Call now = *call;
    now.inputs = &dense;
    Tensor *result = dense ? execute(runtime, &now) : NULL;
    tensor_release(runtime, dense);
    runtime->recording_depth = recording_depth;
    return result;
}

static bool join_on_device(Runtime *runtime, Device *device, ProcessGroup *process_group) {
    JoinToken own = {0}, shared;
    Collective sharing = {COLLECTIVE_BROADCAST, .dtype = DTYPE_UINT8, .count = sizeof own, .input = &own,
                          .output = &shared};
    if (!device->join_process_group)
        return error_set(&runtime->error, ERROR_NOT_IMPLEMENTED, "this build of the %s device has no collectives",
                         device->name);
    return (process_group->rank != 0 || device->new_token(device, &own)) &&
           process_group->transport->run_collective(process_group->channel, &sharing, &runtime->error) &&
           (process_group->on_device =
                device->join_process_group(device, &shared, process_group->rank, process_group->size)) != NULL;
}

static bool run_collective(Runtime *runtime, Device *device, const Task *task) {
    const CollectiveAttributes *how = task->attributes;
    const Operand *smaller = how->kind == COLLECTIVE_ALL_GATHER ? &task->inputs[0] : &task->output;
    bool typed = combines(how->kind);
    Collective collective = {how->kind,
                             how->combine,
                             typed ? smaller->dtype : DTYPE_UINT8,
                             how->root,
                             typed ? 1 : dtype_size(smaller->dtype),
                             task->inputs[0].address,
                             task->output.address};
    for (int axis = 0; axis < smaller->rank; axis++)
        collective.count *= smaller->sizes[axis];
    ProcessGroup *process_group = how->process_group;
    if (device == runtime->cpu)
        return process_group->transport->run_collective(process_group->channel, &collective, &runtime->error);
    return (process_group->on_device || join_on_device(runtime, device, process_group)) &&
           device->run_collective(device, process_group->on_device, &collective);
}

#define COLLECTIVE(name, x) KEEP(tensor_collective(runtime, how->process_group, COLLECTIVE_##name, x, COMBINE_ADD, 0))

static Needs collective_needs(const Call *call, int input) {
    (void)input;
    const CollectiveAttributes *how = call->attributes;
    return combines(how->kind) && how->combine != COMBINE_ADD ? FLOWS | SAVE_A | SAVE_OUT : FLOWS;
}

/* The gradient of the sum of every member's loss. */
static Tensor *collective_gradient(Runtime *runtime, Backward *backward) {
    const CollectiveAttributes *how = backward->attributes;
    Tensor *g = backward->gradient, *x = backward->a, *out = backward->out;
    if (how->kind == COLLECTIVE_ALL_GATHER)
        return COLLECTIVE(REDUCE_SCATTER, g);
    bool scattered = how->kind == COLLECTIVE_REDUCE_SCATTER;
    g = scattered ? COLLECTIVE(ALL_GATHER, g) : COLLECTIVE(ALL_REDUCE, g);
    if (!g || (!x && (how->kind != COLLECTIVE_BROADCAST || how->process_group->rank == how->root)))
        return g;
    if (!x)
        return FULL(g->dtype, &g->shape, 0);
    out = scattered ? COLLECTIVE(ALL_GATHER, out) : out;
    return how->combine == COMBINE_MULTIPLY ? OVER(TIMES(g, out), x)
                                            : WHERE(BINARY(EQUAL, x, out), g, CONSTANT(g->dtype, 0));
}

const Descriptor collective_descriptor = {
    .name = "collective",
    .infer = infer_collective,
    .gradient = collective_gradient,
    .needs_for = collective_needs,
    .perform = perform_collective,
    .run = run_collective,
};

static Tensor *communicate(Runtime *runtime, Tensor *x, const CollectiveAttributes *how) {
    return x ? KEEP(apply(runtime, PRIMITIVE_COLLECTIVE, 1, &x, how, sizeof *how)) : NULL;
}

Tensor *tensor_collective(Runtime *runtime, ProcessGroup *process_group, CollectiveKind kind, Tensor *x,
                          Combine combine, int root) {
    if (!x)
        return NULL;
    size_t mark = temporaries_mark(runtime);
    CollectiveAttributes how = {process_group, kind, combine, root};
    if (!combines(kind))
        return give(runtime, mark, communicate(runtime, x, &how));
    /* Narrow integers would saturate in Open MPI's sums, and narrow floats would be rounded at each member. */
    Dtype wide = dtype_size(x->dtype) >= 4 ? x->dtype : dtype_is_half(x->dtype) ? DTYPE_FLOAT32 : DTYPE_INT32;
    Tensor *result = communicate(runtime, CAST(x, wide), &how);
    if (result && dtype_is_float(wide) && combine >= COMBINE_MAXIMUM) {
        how.combine = COMBINE_ADD;
        Tensor *nans = communicate(runtime, CAST(UNARY(IS_NAN, x), DTYPE_INT32), &how);
        result = WHERE(WITH(GREATER, nans, 0), KEEP(tensor_scalar(runtime, wide, scalar_real(NAN))), result);
    }
    return give(runtime, mark, CAST(result, x->dtype));
}
