/* Collectives with the GPUs of other processes through NCCL, which is loaded at the first one.
 *
 * A communicator lasts until the process ends. Destroying one waits for the other members, which would hang the exit of
 * a member that has failed, and aborting one can lose the last message that it sent. */
#pragma once

#include "cuda/runtime/gpu.h"

bool nccl_new_token(Gpu *gpu, JoinToken *token);
Communicator *nccl_join(Gpu *gpu, const JoinToken *token, int rank, int size);
bool nccl_collective(Gpu *gpu, Communicator *communicator, const Collective *collective);
