#include "ops/variable/gpu_interchange.h"

#include "ops/call/kernel.h"
#include "ops/operations.h"
#include "ops/tensor/data.h"

Tensor *tensor_copy_from_gpu(Runtime *runtime, Dtype dtype, const Shape *shape, void *address) {
    Device *gpu = runtime->gpu;
    if (!gpu || runtime->device != gpu) {
        error_set(&runtime->error, ERROR_RUNTIME, "a tensor in CUDA memory needs the GPU to be the device in use");
        return NULL;
    }
    Tensor *tensor = shape_check(shape, &runtime->error) ? tensor_promise(runtime, dtype, shape) : NULL;
    int64_t count = shape_count(shape), stride = 1;
    Operand from = {address, &count, &stride, 1, dtype, false}, to = from;
    to.address = tensor ? data_allocate(runtime, tensor->data, gpu) : NULL;
    if (to.address && (!count || kernel_copy(gpu, &to, &from, COMBINE_SET)) && gpu->synchronize(gpu))
        return tensor;
    tensor_release(runtime, tensor);
    return NULL;
}

Tensor *tensor_settle_on_gpu(Runtime *runtime, Tensor *tensor, void **address) {
    Tensor *settled = tensor_detach(runtime, tensor);
    char *base = settled ? data_address(runtime, settled->data, runtime->gpu) : NULL;
    if (base && runtime_synchronize(runtime)) {
        *address = base + settled->offset * dtype_size(settled->dtype);
        return settled;
    }
    tensor_release(runtime, settled);
    return NULL;
}
