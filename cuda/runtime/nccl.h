/* Exchanges with the GPUs of other processes through NCCL, which is loaded at the first one.
 *
 * A communicator lasts until the process ends. Destroying one waits for the other members, which would hang the exit of
 * a member that has failed, and aborting one can lose the last message that it sent. */
#pragma once

#include "cuda/runtime/gpu.h"

bool nccl_new_token(Gpu *gpu, TeamToken *token);
Communicator *nccl_join(Gpu *gpu, const TeamToken *token, int rank, int size);
bool nccl_exchange(Gpu *gpu, Communicator *communicator, const Collective *collective);
