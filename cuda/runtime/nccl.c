#include "cuda/runtime/nccl.h"

#include "cuda/runtime/commands.h"
#include "cuda/runtime/memory.h"

static bool nccl_check(Gpu *gpu, int status, const char *function) {
    if (status == 0)
        return true;
    const char *detail = gpu->nccl.ncclGetLastError(NULL);
    return error_set(gpu->host->error, ERROR_RUNTIME, "NCCL: %s in %s%s%s", gpu->nccl.ncclGetErrorString(status),
                     function, *detail ? ": " : "", detail);
}

#define NCCL(gpu, function, ...) nccl_check(gpu, (gpu)->nccl.function(__VA_ARGS__), #function)

static bool nccl_open(Gpu *gpu) {
    gpu->has_nccl = gpu->has_nccl || nccl_load(&gpu->nccl, gpu->host->error);
    return gpu->has_nccl;
}

bool nccl_new_token(Gpu *gpu, JoinToken *token) {
    return nccl_open(gpu) && NCCL(gpu, ncclGetUniqueId, token);
}

Communicator *nccl_join(Gpu *gpu, const JoinToken *token, int rank, int size) {
    Communicator *communicator = NULL;
    gpu_trim_pool(gpu); /* NCCL takes its buffers now, and one member alone could not try again. */
    return nccl_open(gpu) && NCCL(gpu, ncclCommInitRank, &communicator, size, *token, rank) ? communicator : NULL;
}

bool nccl_collective(Gpu *gpu, Communicator *communicator, const Collective *collective) {
    /* The values of ncclDataType_t and ncclRedOp_t. */
    static const int types[DTYPE_COUNT] = {
        [DTYPE_INT8] = 0,  [DTYPE_UINT8] = 1,  [DTYPE_INT32] = 2,   [DTYPE_UINT32] = 3,
        [DTYPE_INT64] = 4, [DTYPE_UINT64] = 5, [DTYPE_FLOAT32] = 7, [DTYPE_FLOAT64] = 8};
    static const int operations[] = {
        [COMBINE_ADD] = 0, [COMBINE_MULTIPLY] = 1, [COMBINE_MAXIMUM] = 2, [COMBINE_MINIMUM] = 3};
    if (!commands_release(gpu))
        return false;
    const void *input = collective->input;
    void *output = collective->output;
    size_t count = collective->count;
    int type = types[collective->dtype], operation = operations[collective->combine];
    switch (collective->kind) {
    case COLLECTIVE_ALL_REDUCE:
        return NCCL(gpu, ncclAllReduce, input, output, count, type, operation, communicator, gpu->stream);
    case COLLECTIVE_ALL_GATHER: return NCCL(gpu, ncclAllGather, input, output, count, type, communicator, gpu->stream);
    case COLLECTIVE_REDUCE_SCATTER:
        return NCCL(gpu, ncclReduceScatter, input, output, count, type, operation, communicator, gpu->stream);
    default: return NCCL(gpu, ncclBroadcast, input, output, count, type, collective->root, communicator, gpu->stream);
    }
}
