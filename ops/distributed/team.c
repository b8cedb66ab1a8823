#include "ops/distributed/team.h"

#include "ops/device/plugin.h"
#include "ops/dispatch/dispatch.h"
#include "ops/primitives/shorthand.h"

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
    const Transport *transport = load_transport(runtime);
    return transport && (runtime->place.size > 0 || transport->start(&runtime->place, &runtime->error));
}

Team *team_new(Runtime *runtime, const int ranks[], int size, int rank) {
    const Transport *transport = load_transport(runtime);
    Channel *channel = transport ? transport->open(ranks, size, &runtime->error) : NULL;
    if (!channel)
        return NULL;
    Team *team = memory_allocate(runtime->allocator, sizeof *team);
    if (!team) {
        transport->close(channel);
        error_out_of_memory(&runtime->error);
        return NULL;
    }
    *team = (Team){runtime->teams, transport, channel, NULL, rank, size};
    return runtime->teams = team;
}

void teams_free(Runtime *runtime) {
    for (Team *team; (team = runtime->teams);) {
        runtime->teams = team->next;
        team->transport->close(team->channel);
        memory_free(runtime->allocator, team, sizeof *team);
    }
}

typedef struct ExchangeAttributes {
    Team *team;
    Exchange exchange;
    Combine combine;
    int root;
} ExchangeAttributes;

static bool combines(Exchange exchange) {
    return exchange == EXCHANGE_ALL_REDUCE || exchange == EXCHANGE_REDUCE_SCATTER;
}

static bool infer_exchange(Runtime *runtime, Call *call) {
    const ExchangeAttributes *how = call->attributes;
    int size = how->team->size;
    Shape *shape = &call->shape;
    call->dtype = call->inputs[0]->dtype;
    *shape = call->inputs[0]->shape;
    if (combines(how->exchange) && dtype_is_complex(call->dtype))
        return error_set(&runtime->error, ERROR_TYPE, "complex tensors cannot be reduced across processes");
    if (how->exchange == EXCHANGE_BROADCAST && (how->root < 0 || how->root >= size))
        return error_set(&runtime->error, ERROR_VALUE, "Broadcast: a group of %d has no rank %d", size, how->root);
    if (how->exchange == EXCHANGE_REDUCE_SCATTER) {
        if (shape->rank == 0 || shape->sizes[0] % size)
            return error_set(&runtime->error, ERROR_VALUE,
                             "ReduceScatter: the first axis of shape %s does not divide among %d processes",
                             shape_text(shape).text, size);
        shape->sizes[0] /= size;
    }
    if (how->exchange == EXCHANGE_ALL_GATHER &&
        (shape->rank == 0 || __builtin_mul_overflow(shape->sizes[0], size, &shape->sizes[0])))
        return error_set(&runtime->error, ERROR_VALUE, "AllGather: shape %s cannot be joined along its first axis",
                         shape_text(&call->inputs[0]->shape).text);
    return shape_check(shape, &runtime->error);
}

static Tensor *perform_exchange(Runtime *runtime, const Call *call) {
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

static bool join_on_device(Runtime *runtime, Device *device, Team *team) {
    TeamToken own = {0}, shared;
    Collective sharing = {EXCHANGE_BROADCAST, .dtype = DTYPE_UINT8, .count = sizeof own, .input = &own,
                          .output = &shared};
    if (!device->join_team)
        return error_set(&runtime->error, ERROR_NOT_IMPLEMENTED, "this build of the %s device cannot exchange tensors",
                         device->name);
    return (team->rank != 0 || device->new_token(device, &own)) &&
           team->transport->exchange(team->channel, &sharing, &runtime->error) &&
           (team->on_device = device->join_team(device, &shared, team->rank, team->size)) != NULL;
}

static bool run_exchange(Runtime *runtime, Device *device, const Task *task) {
    const ExchangeAttributes *how = task->attributes;
    const Operand *smaller = how->exchange == EXCHANGE_ALL_GATHER ? &task->inputs[0] : &task->output;
    bool typed = combines(how->exchange);
    Collective collective = {how->exchange,
                             how->combine,
                             typed ? smaller->dtype : DTYPE_UINT8,
                             how->root,
                             typed ? 1 : dtype_size(smaller->dtype),
                             task->inputs[0].address,
                             task->output.address};
    for (int axis = 0; axis < smaller->rank; axis++)
        collective.count *= smaller->sizes[axis];
    Team *team = how->team;
    if (device == runtime->cpu)
        return team->transport->exchange(team->channel, &collective, &runtime->error);
    return (team->on_device || join_on_device(runtime, device, team)) &&
           device->exchange(device, team->on_device, &collective);
}

#define EXCHANGE(name, x) KEEP(tensor_exchange(runtime, how->team, EXCHANGE_##name, x, COMBINE_ADD, 0))

static Needs exchange_needs(const Call *call, int input) {
    (void)input;
    const ExchangeAttributes *how = call->attributes;
    return combines(how->exchange) && how->combine != COMBINE_ADD ? FLOWS | SAVE_A | SAVE_OUT : FLOWS;
}

/* The gradient of the sum of every member's loss. */
static Tensor *exchange_gradient(Runtime *runtime, Backward *backward) {
    const ExchangeAttributes *how = backward->attributes;
    Tensor *g = backward->gradient, *x = backward->a, *out = backward->out;
    if (how->exchange == EXCHANGE_ALL_GATHER)
        return EXCHANGE(REDUCE_SCATTER, g);
    bool scattered = how->exchange == EXCHANGE_REDUCE_SCATTER;
    g = scattered ? EXCHANGE(ALL_GATHER, g) : EXCHANGE(ALL_REDUCE, g);
    if (!g || (!x && (how->exchange != EXCHANGE_BROADCAST || how->team->rank == how->root)))
        return g;
    if (!x)
        return FULL(g->dtype, &g->shape, 0);
    out = scattered ? EXCHANGE(ALL_GATHER, out) : out;
    return how->combine == COMBINE_MULTIPLY ? OVER(TIMES(g, out), x)
                                            : WHERE(BINARY(EQUAL, x, out), g, CONSTANT(g->dtype, 0));
}

const Descriptor exchange_descriptor = {
    .name = "exchange",
    .infer = infer_exchange,
    .gradient = exchange_gradient,
    .needs_for = exchange_needs,
    .perform = perform_exchange,
    .run = run_exchange,
};

Tensor *tensor_exchange(Runtime *runtime, Team *team, Exchange exchange, Tensor *x, Combine combine, int root) {
    if (!x)
        return NULL;
    size_t mark = temporaries_mark(runtime);
    ExchangeAttributes how = {team, exchange, combine, root};
    Tensor *sent = x;
    if (combines(exchange) && (x->dtype == DTYPE_BOOL || dtype_size(x->dtype) == 2))
        sent = CAST(x, dtype_is_half(x->dtype) ? DTYPE_FLOAT32 : DTYPE_INT32);
    return give(runtime, mark, CAST(KEEP(apply(runtime, PRIMITIVE_EXCHANGE, 1, &sent, &how, sizeof how)), x->dtype));
}
