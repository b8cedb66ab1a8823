/* Joins neighbouring launches of a plan that repeats. A launch costs the GPU a microsecond or two however little it
 * does.
 *
 *     a batch   One elementwise group, on many sets of operands that do not meet: an optimizer's step.
 *     a chain   Small groups, one after another on a single block: a rotary embedding, or a recurrent cell's gates.
 *     matvecs   Several weights that multiply one vector: see matvec.h.
 *
 * The launches are what tasks have made already, so a join only saves time. If one cannot be had, they run as they
 * are. */
#pragma once

#include "cuda/runtime/gpu.h"

void join_held_commands(Gpu *gpu);
