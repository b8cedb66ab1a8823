/* Fourier transforms on cuFFT, in their own precision. Without that library they run on the host. */
#pragma once

#include "cuda/runtime/gpu.h"
#include "ops/device/attributes.h"

bool gpu_takes_fft(Gpu *gpu, const FftAttributes *options);
bool gpu_fft(Gpu *gpu, const Task *task);
void fft_close(Gpu *gpu);
