/* Runs a fused group as one generated kernel. An elementwise task and a reduction are small groups. */
#pragma once

#include "cuda/runtime/gpu.h"

/* A row is the last `row_rank` axes, and may be empty. Beyond the device interface's groups, steps may be complex, a
 * reduction may be MULTIPLY, and outputs may be strided, but for the sums of columns. */
bool group_launch(Gpu *gpu, const Group *group, const GroupRun *run, int row_rank);
