/* The MPI plug-in. MPI's state belongs to the process, so it is left as found if the host has started it. */
#include "ops/device/transport.h"

#include <limits.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

static bool succeeded(int status, Error *error) {
    if (status == MPI_SUCCESS)
        return true;
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(status, text, &length);
    return error_set(error, ERROR_RUNTIME, "MPI failed: %s", text);
}

static bool is_finished(void) {
    int finished;
    return MPI_Finalized(&finished) == MPI_SUCCESS && finished;
}

/* Finalizing waits for the other ranks, which may be waiting for this one. When a rank exits without it, the launcher
 * ends them all. */
static void finish(int status, void *unused) {
    (void)unused;
    if (status == 0 && !is_finished())
        MPI_Finalize();
}

static bool start(Place *place, Error *error) {
    int started, threading;
    if (is_finished())
        return error_set(error, ERROR_RUNTIME, "MPI has been finalized in this process");
    if (MPI_Initialized(&started) == MPI_SUCCESS && !started) {
        if (!succeeded(MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &threading), error))
            return false;
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        on_exit(finish, NULL);
    }
    MPI_Comm machine;
    if (!succeeded(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine), error))
        return false;
    MPI_Comm_rank(MPI_COMM_WORLD, &place->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &place->size);
    MPI_Comm_rank(machine, &place->local_rank);
    MPI_Comm_size(machine, &place->local_size);
    MPI_Comm_free(&machine);
    return true;
}

/* A channel is one more than a communicator's integer handle, so that it takes no memory and is never NULL. */
static MPI_Comm communicator_of(const Channel *channel) {
    return MPI_Comm_f2c((MPI_Fint)((intptr_t)channel - 1));
}

static Channel *open_channel(const int ranks[], int count, Error *error) {
    MPI_Group world, members;
    MPI_Comm communicator;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    int status = MPI_Group_incl(world, count, ranks, &members);
    if (status == MPI_SUCCESS) {
        status = MPI_Comm_create_group(MPI_COMM_WORLD, members, 0, &communicator);
        MPI_Group_free(&members);
    }
    MPI_Group_free(&world);
    if (!succeeded(status, error))
        return NULL;
    MPI_Comm_set_errhandler(communicator, MPI_ERRORS_RETURN);
    return (Channel *)((intptr_t)MPI_Comm_c2f(communicator) + 1); // NOLINT(performance-no-int-to-ptr)
}

static void close_channel(Channel *channel) {
    if (is_finished())
        return;
    MPI_Comm communicator = communicator_of(channel);
    MPI_Comm_free(&communicator);
}

static MPI_Datatype type_of(Dtype dtype) {
    switch (dtype) {
    case DTYPE_INT8: return MPI_INT8_T;
    case DTYPE_UINT32: return MPI_UINT32_T;
    case DTYPE_INT32: return MPI_INT32_T;
    case DTYPE_UINT64: return MPI_UINT64_T;
    case DTYPE_INT64: return MPI_INT64_T;
    case DTYPE_FLOAT32: return MPI_FLOAT;
    case DTYPE_FLOAT64: return MPI_DOUBLE;
    default: return MPI_UINT8_T;
    }
}

static MPI_Op operation_of(Combine combine) {
    switch (combine) {
    case COMBINE_MULTIPLY: return MPI_PROD;
    case COMBINE_MAXIMUM: return MPI_MAX;
    case COMBINE_MINIMUM: return MPI_MIN;
    default: return MPI_SUM;
    }
}

static bool run_collective(Channel *channel, const Collective *collective, Error *error) {
    if (collective->count > INT_MAX)
        return error_set(error, ERROR_VALUE, "MPI cannot send %lld items in one message", (long long)collective->count);
    MPI_Comm communicator = communicator_of(channel);
    MPI_Datatype type = type_of(collective->dtype);
    MPI_Op operation = operation_of(collective->combine);
    const void *input = collective->input;
    void *output = collective->output;
    int count = (int)collective->count;
    switch (collective->kind) {
    case COLLECTIVE_ALL_REDUCE:
        return succeeded(MPI_Allreduce(input, output, count, type, operation, communicator), error);
    case COLLECTIVE_ALL_GATHER:
        return succeeded(MPI_Allgather(input, count, type, output, count, type, communicator), error);
    case COLLECTIVE_REDUCE_SCATTER:
        return succeeded(MPI_Reduce_scatter_block(input, output, count, type, operation, communicator), error);
    case COLLECTIVE_BROADCAST: break;
    }
    memcpy(output, input, (size_t)(count * dtype_size(collective->dtype)));
    return succeeded(MPI_Bcast(output, count, type, collective->root, communicator), error);
}

__attribute__((visibility("default")))
const Transport tensorc_transport = {start, open_channel, close_channel, run_collective};
