/* Moves tensors between the GPU's memory and another library that uses the same device, without the host. */
#pragma once

#include "ops/tensor/tensor.h"

/* A copy of the dense elements at `address`, which are free again on return. The GPU must be the device in use. */
Tensor *tensor_copy_from_gpu(Runtime *runtime, Dtype dtype, const Shape *shape, void *address, int gpu_number);

/* The same value in memory that nobody changes while it is held, and the address there of its first element.
 * It waits until the elements are ready. */
Tensor *tensor_settle_on_gpu(Runtime *runtime, Tensor *tensor, void **address);
