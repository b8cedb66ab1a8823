/* The MPI plug-in. MPI's state belongs to the process, so it is left as found if the host has started it. */
#include "ops/device/sizes.h"
#include "ops/device/transport.h"

#include <mpi.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* MPI counts in `int`, and makes buffers as large as a message. This much takes far longer to send than to start. */
enum { MESSAGE_BYTES = 64 << 20 };

/* What the VMs of one process must share, since MPI is one for them all. */
static struct {
    pthread_mutex_t lock; /* Held to start MPI, to make or free a communicator, and for all else without threads. */
    Place place;          /* Its size is 0 until the job has been joined. */
    int threading;
} job = {.lock = PTHREAD_MUTEX_INITIALIZER};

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

static bool may_be_called(Error *error) {
    if (is_finished())
        return error_set(error, ERROR_RUNTIME, "MPI has been finalized in this process");
    int is_main = true;
    if (job.threading < MPI_THREAD_SERIALIZED)
        MPI_Is_thread_main(&is_main);
    return is_main || error_set(error, ERROR_RUNTIME, "MPI was started for one thread, and this is another");
}

/* Finalizing waits for the other ranks, which may be waiting for this one. When a rank exits without it, the launcher
 * ends them all. */
static void finish(int status, void *unused) {
    (void)unused;
    if (status == 0 && !is_finished())
        MPI_Finalize();
}

static bool initialize(const SignalActions *hosts_own, Error *error) {
    int started;
    if (is_finished() || (MPI_Initialized(&started) == MPI_SUCCESS && started))
        return is_finished() || succeeded(MPI_Query_thread(&job.threading), error);
    int status = MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &job.threading);
    for (int number = 1; number < SIGNAL_COUNT; number++)
        sigaction(number, &hosts_own->actions[number], NULL);
    if (!succeeded(status, error))
        return false;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    on_exit(finish, NULL);
    return true;
}

static bool find_place(Place *place, Error *error) {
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

static bool start(Place *place, const SignalActions *hosts_own, Error *error) {
    pthread_mutex_lock(&job.lock);
    bool is_first = job.place.size == 0;
    bool joined = (!is_first || initialize(hosts_own, error)) && may_be_called(error) &&
                  (!is_first || find_place(&job.place, error));
    if (joined)
        *place = job.place;
    pthread_mutex_unlock(&job.lock);
    return joined;
}

/* A channel is one more than a communicator's integer handle, so that it takes no memory and is never NULL. */
static MPI_Comm communicator_of(const Channel *channel) {
    return MPI_Comm_f2c((MPI_Fint)((intptr_t)channel - 1));
}

static Channel *make_channel(const int ranks[], int count, Error *error) {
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

static Channel *open_channel(const int ranks[], int count, Error *error) {
    pthread_mutex_lock(&job.lock);
    Channel *channel = may_be_called(error) ? make_channel(ranks, count, error) : NULL;
    pthread_mutex_unlock(&job.lock);
    return channel;
}

static void close_channel(Channel *channel) {
    Error ignored;
    pthread_mutex_lock(&job.lock);
    if (may_be_called(&ignored)) {
        MPI_Comm communicator = communicator_of(channel);
        MPI_Comm_free(&communicator);
    }
    pthread_mutex_unlock(&job.lock);
}

static MPI_Datatype type_of(Dtype dtype) {
    switch (dtype) {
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

/* Some neighbouring elements of each member's `count`. */
typedef struct Message {
    const Collective *collective;
    MPI_Comm communicator;
    int rank, size;
    int64_t first;
    int count;
} Message;

/* Where the message starts in a buffer, in the part that is `member`'s. */
static char *place_in(const Message *message, const void *buffer, int member) {
    const Collective *collective = message->collective;
    return (char *)buffer + (member * collective->count + message->first) * dtype_size(collective->dtype);
}

static int broadcast(const Message *message, void *output, int root) {
    Dtype dtype = message->collective->dtype;
    if (message->rank == root)
        memcpy(output, place_in(message, message->collective->input, 0), (size_t)message->count * dtype_size(dtype));
    return MPI_Bcast(output, message->count, type_of(dtype), root, message->communicator);
}

/* A part of each member's share has gaps between them, so gathering and scattering then go one member at a time. */
static int send_message(const Message *message) {
    const Collective *collective = message->collective;
    MPI_Comm communicator = message->communicator;
    MPI_Datatype type = type_of(collective->dtype);
    MPI_Op operation = operation_of(collective->combine);
    char *input = place_in(message, collective->input, 0), *output = place_in(message, collective->output, 0);
    int count = message->count, status = MPI_SUCCESS;
    bool is_whole = count == collective->count && collective->count * message->size <= INT32_MAX;
    switch (collective->kind) {
    case COLLECTIVE_ALL_REDUCE: return MPI_Allreduce(input, output, count, type, operation, communicator);
    case COLLECTIVE_BROADCAST: return broadcast(message, output, collective->root);
    case COLLECTIVE_ALL_GATHER:
        if (is_whole)
            return MPI_Allgather(input, count, type, output, count, type, communicator);
        for (int member = 0; member < message->size && status == MPI_SUCCESS; member++)
            status = broadcast(message, place_in(message, collective->output, member), member);
        break;
    case COLLECTIVE_REDUCE_SCATTER:
        if (is_whole)
            return MPI_Reduce_scatter_block(input, output, count, type, operation, communicator);
        for (int member = 0; member < message->size && status == MPI_SUCCESS; member++)
            status = MPI_Reduce(place_in(message, collective->input, member), output, count, type, operation, member,
                                communicator);
        break;
    }
    return status;
}

static bool send_in_messages(Channel *channel, const Collective *collective, Error *error) {
    Message message = {collective, .communicator = communicator_of(channel)};
    MPI_Comm_rank(message.communicator, &message.rank);
    MPI_Comm_size(message.communicator, &message.size);
    for (; message.first < collective->count; message.first += message.count) {
        message.count = (int)smaller(collective->count - message.first, MESSAGE_BYTES / dtype_size(collective->dtype));
        if (!succeeded(send_message(&message), error))
            return false;
    }
    return true;
}

static bool run_collective(Channel *channel, const Collective *collective, Error *error) {
    bool takes_turns = job.threading < MPI_THREAD_MULTIPLE;
    if (takes_turns)
        pthread_mutex_lock(&job.lock);
    bool done = may_be_called(error) && send_in_messages(channel, collective, error);
    if (takes_turns)
        pthread_mutex_unlock(&job.lock);
    return done;
}

__attribute__((visibility("default")))
const Transport tensorc_transport = {start, open_channel, close_channel, run_collective};
