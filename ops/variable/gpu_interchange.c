#include "ops/variable/gpu_interchange.h"

#include "ops/call/kernel.h"
#include "ops/operations.h"
#include "ops/tensor/data.h"

Tensor *tensor_copy_from_gpu(Runtime *runtime, Dtype dtype, const Shape *shape, void *address, int gpu_number) {
    Device *gpu = runtime->gpu;
    if (!gpu || runtime->device != gpu) {
        error_set(&runtime->error, ERROR_RUNTIME, "a tensor in CUDA memory needs the GPU to be the device in use");
        return NULL;
    }
    if (gpu_number != gpu->number) {
        error_set(&runtime->error, ERROR_RUNTIME, "the tensor is on GPU %d, but GPU %d is in use", gpu_number,
                  gpu->number);
        return NULL;
    }
    Tensor *tensor = shape_check(shape, &runtime->error) ? tensor_promise(runtime, dtype, shape) : NULL;
    int64_t count = shape_count(shape), stride = 1;
    Operand from = {address, &count, &stride, 1, dtype, false}, to = from;
    to.address = tensor ? data_allocate(runtime, tensor->data, gpu) : NULL;
    if (to.address && (!count || kernel_copy(runtime, gpu, &to, &from, COMBINE_SET)) && gpu->synchronize(gpu))
        return tensor;
    tensor_release(runtime, tensor);
    return NULL;
}

Tensor *tensor_settle_on_gpu(Runtime *runtime, Tensor *tensor, void **address) {
    /* A tensor that the script can see may let go of its data when it is read. */
    Tensor *detached = tensor_detach(runtime, tensor);
    Tensor *settled = detached ? tensor_duplicate(runtime, detached) : NULL;
    tensor_release(runtime, detached);
    char *base = settled ? data_address(runtime, settled->data, runtime->gpu) : NULL;
    if (base && runtime_synchronize(runtime)) {
        *address = base + settled->offset * dtype_size(settled->dtype);
        return settled;
    }
    tensor_release(runtime, settled);
    return NULL;
}
