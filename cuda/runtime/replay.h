/* Runs a plan that repeats as CUDA Graphs.
 *
 * The commands of each run are held, and compared with those of the last few. A run that is nearly the same as one of
 * them is captured, so cuBLASLt has always done a call before it is captured doing it. From then on such a run costs
 * one launch, and one update for each kernel whose addresses, sizes or scalars have changed. A cuBLASLt call cannot be
 * updated, so one that keeps changing is taken out of the graph, and issued between the graphs of its neighbours.
 * A graph also ends at the last kernel that can meet a bad index, so that the host can wait for just that much. */
#pragma once

#include "cuda/runtime/gpu.h"

typedef struct Replay Replay;

bool replay_begin(Gpu *gpu);
bool replay_end(Gpu *gpu, Replay **replay);
void replay_free(Gpu *gpu, Replay *replay);
