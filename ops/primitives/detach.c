/* Taking a value out of the sight of gradients, or out of the runtime altogether. */
#include "ops/operations.h"

#include "ops/tensor/data.h"

#include <string.h>

/* Recurses once for each vmap that is open. */
static Tensor *without_tapes(Runtime *runtime, Tensor *tensor) {
    while (tensor->beneath && !tensor->batched)
        tensor = tensor->beneath;
    if (!tensor->level)
        return tensor_retain(tensor);
    Tensor *detached = tensor_duplicate(runtime, tensor);
    if (!detached || !tensor->batched)
        return detached;
    detached->level = tensor->level;
    detached->batched = true;
    if ((detached->beneath = without_tapes(runtime, tensor->beneath)))
        return detached;
    tensor_release(runtime, detached);
    return NULL;
}

Tensor *tensor_detach(Runtime *runtime, Tensor *tensor) {
    Tensor *detached = tensor ? without_tapes(runtime, tensor) : NULL;
    Tensor *result = detached ? tensor_cast(runtime, detached, detached->dtype) : NULL;
    tensor_release(runtime, detached);
    return result;
}

bool tensor_read_into(Runtime *runtime, Tensor *tensor, void *elements) {
    if (!tensor_read(runtime, tensor))
        return false;
    Suspension suspension = runtime_suspend(runtime);
    Tensor *dense = tensor_dense(runtime, tensor);
    runtime_resume(runtime, suspension);
    const void *source = tensor_read(runtime, dense);
    if (source && tensor_count(tensor) > 0)
        memmove(elements, source, (size_t)(tensor_count(tensor) * dtype_size(tensor->dtype)));
    tensor_release(runtime, dense);
    return source != NULL;
}
