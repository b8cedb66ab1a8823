/* NCCL, between processes that meet in a shared file. A collective runs before its call returns, since work that was
 * put off could keep the other members waiting where a GPU would not. */
#include "tests/emulator/library/emulator.h"

#pragma GCC visibility push(default)
#include <nccl.h>
#pragma GCC visibility pop

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { MOST_RANKS = 16, PIECE = 1 << 20 };

typedef enum Kind { ALL_REDUCE, ALL_GATHER, REDUCE_SCATTER, BROADCAST } Kind;

/* What all the members must agree on. */
typedef struct Terms {
    uint64_t kind, type, operation, root, count;
} Terms;

typedef struct Member {
    CUdevice device;
    Terms terms;
    _Alignas(8) char piece[PIECE];
} Member;

typedef struct Meeting {
    _Atomic uint64_t arrivals;
    Member members[MOST_RANKS];
} Meeting;

struct ncclComm {
    Object object;
    Meeting *meeting;
    int rank, size;
    uint64_t barriers;
};

typedef struct Collective {
    Work work;
    ncclComm_t communicator;
    Terms terms;
    const char *input;
    char *output;
} Collective;

static const char *last_error = "";

static ncclResult_t fail(ncclResult_t status, const char *reason) {
    last_error = reason;
    return refuse(status, "NCCL: %s", reason);
}

const char *ncclGetLastError(ncclComm_t communicator __attribute__((unused))) {
    return last_error;
}

const char *ncclGetErrorString(ncclResult_t result) {
    return result == ncclInvalidUsage ? "invalid usage" : "an error of the emulated NCCL";
}

static void wait_for_all(ncclComm_t communicator) {
    communicator->meeting->arrivals++;
    for (communicator->barriers++; communicator->meeting->arrivals < communicator->barriers * communicator->size;)
        usleep(100);
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    snprintf(id->internal, sizeof id->internal, P_tmpdir "/tensorc-nccl-%d-%ld.%ld", getpid(), now.tv_sec, now.tv_nsec);
    return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *result, int size, ncclUniqueId id, int rank) {
    LOCKED;
    if (check_context(__func__) != CUDA_SUCCESS || forbid_capture(__func__) != CUDA_SUCCESS)
        return ncclUnhandledCudaError;
    if (rank < 0 || rank >= size || size > MOST_RANKS)
        return fail(ncclInvalidArgument, "the rank or the size is out of range");
    int file = open(id.internal, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    Meeting *meeting = file < 0 || ftruncate(file, sizeof *meeting) != 0
                           ? MAP_FAILED
                           : mmap(NULL, sizeof *meeting, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (file >= 0)
        close(file);
    if (meeting == MAP_FAILED)
        return fail(ncclSystemError, "the members cannot share a file");
    ncclComm_t communicator = *result = object_new(DEAD, sizeof *communicator); /* It may outlive the context. */
    communicator->meeting = meeting;
    communicator->rank = rank;
    communicator->size = size;
    meeting->members[rank].device = current_device();
    wait_for_all(communicator);
    unlink(id.internal);
    for (int a = 0; a < size; a++)
        for (int b = 0; b < a; b++)
            if (meeting->members[a].device == meeting->members[b].device)
                return fail(ncclInvalidUsage, "two ranks have the same GPU");
    return ncclSuccess;
}

#define TYPES(X)                                                                                                       \
    X(ncclInt8, int8_t, uint64_t)                                                                                      \
    X(ncclUint8, uint8_t, uint64_t)                                                                                    \
    X(ncclInt32, int32_t, uint64_t)                                                                                    \
    X(ncclUint32, uint32_t, uint64_t)                                                                                  \
    X(ncclInt64, int64_t, uint64_t)                                                                                    \
    X(ncclUint64, uint64_t, uint64_t)                                                                                  \
    X(ncclFloat32, float, float)                                                                                       \
    X(ncclFloat64, double, double)

/* 0 for a type that is not emulated. */
static size_t size_of(uint64_t type) {
#define X(name, T, Arithmetic) [name] = sizeof(T),
    static const size_t sizes[] = {TYPES(X)};
#undef X
    return type < sizeof sizes / sizeof *sizes ? sizes[type] : 0;
}

static void combine(const Terms *terms, void *totals, const void *values, size_t size) {
#define X(name, T, Arithmetic)                                                                                         \
    for (size_t i = 0; terms->type == name && i < size / sizeof(T); i++) {                                             \
        T a = ((T *)totals)[i], b = ((const T *)values)[i];                                                            \
        ((T *)totals)[i] = terms->operation == ncclSum                ? (T)((Arithmetic)a + (Arithmetic)b)             \
                           : terms->operation == ncclProd             ? (T)((Arithmetic)a * (Arithmetic)b)             \
                           : (terms->operation == ncclMax) == (a > b) ? a                                              \
                                                                      : b;                                             \
    }
    TYPES(X)
#undef X
}

/* Takes this member's result from the pieces that all have offered. A share is `count` elements. */
static void receive(const Collective *collective, char *output, size_t share, size_t size) {
    const Member *members = collective->communicator->meeting->members;
    const Terms *terms = &collective->terms;
    memcpy(output, members[terms->root].piece, size);
    for (int rank = 1; terms->kind != BROADCAST && rank < collective->communicator->size; rank++)
        if (terms->kind == ALL_GATHER)
            memcpy(output + rank * share, members[rank].piece, size);
        else
            combine(terms, output, members[rank].piece, size);
}

static void run_collective(const Work *work) {
    const Collective *collective = (const Collective *)work;
    const Terms *terms = &collective->terms;
    ncclComm_t communicator = collective->communicator;
    Member *members = communicator->meeting->members;
    members[communicator->rank].terms = *terms;
    wait_for_all(communicator);
    for (int rank = 0; rank < communicator->size; rank++)
        if (memcmp(&members[rank].terms, terms, sizeof *terms) != 0) {
            lose_context(CUDA_ERROR_LAUNCH_FAILED, "NCCL: ranks %d and %d made different calls", communicator->rank,
                         rank);
            return;
        }
    bool scatters = terms->kind == REDUCE_SCATTER;
    size_t share = terms->count * size_of(terms->type);
    for (int turn = 0; turn < (scatters ? communicator->size : 1); turn++)
        for (size_t done = 0; done < share; done += PIECE) {
            size_t size = share - done < PIECE ? share - done : PIECE;
            memcpy(members[communicator->rank].piece, collective->input + turn * share + done, size);
            wait_for_all(communicator);
            if (!scatters || turn == communicator->rank)
                receive(collective, collective->output + done, share, size);
            wait_for_all(communicator);
        }
}

static ncclResult_t submit(Terms terms, const void *input, void *output, ncclComm_t communicator, CUstream stream) {
    LOCKED;
    if (check_context("NCCL") != CUDA_SUCCESS)
        return ncclUnhandledCudaError;
    size_t size = size_of(terms.type), share = terms.count * size;
    if (!communicator || share == 0 || terms.operation > ncclMin || terms.root >= (uint64_t)communicator->size)
        return fail(ncclInvalidArgument, "the communicator, count, type, operation or root is not valid");
    size_t input_size = terms.kind == REDUCE_SCATTER ? share * communicator->size : share;
    size_t output_size = terms.kind == ALL_GATHER ? share * communicator->size : share;
    if (!is_device_memory(input, input_size) || !is_device_memory(output, output_size) ||
        ((uintptr_t)input | (uintptr_t)output) % size != 0)
        return fail(ncclInvalidArgument, "a buffer is too small, misaligned, or not device memory");
    if ((const char *)input < (char *)output + output_size && (char *)output < (const char *)input + input_size)
        return fail(ncclInvalidArgument, "buffers that overlap are not emulated");
    Collective collective = {{run_collective, sizeof collective}, communicator, terms, input, output};
    return stream_submit(stream, &collective.work, "NCCL") == CUDA_SUCCESS &&
                   cuStreamSynchronize(stream) == CUDA_SUCCESS
               ? ncclSuccess
               : ncclUnhandledCudaError;
}

ncclResult_t ncclAllReduce(const void *input, void *output, size_t count, ncclDataType_t type, ncclRedOp_t operation,
                           ncclComm_t communicator, cudaStream_t stream) {
    return submit((Terms){ALL_REDUCE, type, operation, 0, count}, input, output, communicator, stream);
}

ncclResult_t ncclAllGather(const void *input, void *output, size_t count, ncclDataType_t type, ncclComm_t communicator,
                           cudaStream_t stream) {
    return submit((Terms){ALL_GATHER, type, 0, 0, count}, input, output, communicator, stream);
}

ncclResult_t ncclReduceScatter(const void *input, void *output, size_t count, ncclDataType_t type,
                               ncclRedOp_t operation, ncclComm_t communicator, cudaStream_t stream) {
    return submit((Terms){REDUCE_SCATTER, type, operation, 0, count}, input, output, communicator, stream);
}

ncclResult_t ncclBroadcast(const void *input, void *output, size_t count, ncclDataType_t type, int root,
                           ncclComm_t communicator, cudaStream_t stream) {
    return submit((Terms){BROADCAST, type, 0, root, count}, input, output, communicator, stream);
}
