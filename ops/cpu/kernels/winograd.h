/* When a convolution, or either adjoint, may take Winograd's method (vector/pixel_winograd.h). */
#pragma once

#include "ops/cpu/cpu.h"

/* For a channels-last task. Whether the method pays also depends on the number of tiles, which the caller weighs. */
bool winograd_suits(const Cpu *cpu, const Task *task);
