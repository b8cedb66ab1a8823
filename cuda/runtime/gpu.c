#include "cuda/runtime/gpu.h"

/* After these, the driver refuses all work for as long as the process lives. */
static bool is_sticky(CUresult result) {
    switch (result) {
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED: return true;
    default: return false;
    }
}

static const char *advice_for(const Gpu *gpu, CUresult result) {
    if (is_sticky(result) && gpu_is_async(gpu))
        return "; the GPU is lost to this process, and a run with TENSORC_CUDA_DISABLE=async will show the line";
    if (is_sticky(result))
        return "; the GPU is lost to this process";
    if (result == CUDA_ERROR_STUB_LIBRARY || result == CUDA_ERROR_SYSTEM_DRIVER_MISMATCH)
        return "; install the NVIDIA driver afresh";
    return "";
}

bool gpu_fail(Gpu *gpu, CUresult result, const char *function) {
    const char *name = NULL, *meaning = NULL;
    gpu->driver.cuGetErrorName(result, &name);
    gpu->driver.cuGetErrorString(result, &meaning);
    return error_set(gpu->host->error, result == CUDA_ERROR_OUT_OF_MEMORY ? ERROR_MEMORY : ERROR_RUNTIME,
                     "CUDA: %s (%s in %s)%s", meaning ? meaning : "unknown error", name ? name : "no name", function,
                     advice_for(gpu, result));
}
