#include "ops/tensor/data.h"

#include <string.h>

/* Takes over a reference to `data`, and leaves the layout to the caller. */
static inline Tensor *tensor_over(Runtime *runtime, Data *data, Dtype dtype) {
    if (!data)
        return NULL;
    Tensor *tensor = memory_allocate(runtime->allocator, sizeof *tensor);
    if (UNLIKELY(!tensor)) {
        data_release(runtime, data);
        error_out_of_memory(&runtime->error);
        return NULL;
    }
    tensor->references = 1;
    tensor->data = data;
    tensor->level = 0;
    tensor->beneath = NULL;
    tensor->node = NULL;
    tensor->index = 0;
    tensor->batched = false;
    tensor->origin = 0;
    tensor->is_tagged = false;
    tensor->dtype = dtype;
    return tensor;
}

void tensor_destroy(Runtime *runtime, Tensor *tensor) {
    do {
        Tensor *beneath = tensor->beneath;
        if (UNLIKELY(tensor->node))
            runtime->history.release(runtime, tensor->node);
        data_release(runtime, tensor->data);
        memory_free(runtime->allocator, tensor, sizeof *tensor);
        tensor = beneath;
    } while (tensor && --tensor->references == 0);
}

/* Every result starts here, so its sizes, its strides and its count are found in one pass. */
Tensor *tensor_promise(Runtime *runtime, Dtype dtype, const Shape *shape) {
    Tensor *tensor = tensor_over(runtime, data_new(runtime, 0), dtype);
    if (UNLIKELY(!tensor))
        return NULL;
    int64_t count = 1;
    for (int64_t axis = shape->rank; axis-- > 0; count *= shape->sizes[axis]) {
        tensor->shape.sizes[axis] = shape->sizes[axis];
        tensor->strides[axis] = count;
    }
    tensor->shape.rank = shape->rank;
    tensor->offset = 0;
    tensor->data->size = (size_t)(count * dtype_size(dtype));
    return tensor;
}

Tensor *tensor_duplicate(Runtime *runtime, const Tensor *tensor) {
    tensor->data->references++;
    Tensor *duplicate = tensor_over(runtime, tensor->data, tensor->dtype);
    if (duplicate) {
        duplicate->layout = tensor->layout;
        duplicate->is_tagged = tensor->is_tagged;
    }
    return duplicate;
}

Tensor *tensor_new(Runtime *runtime, Dtype dtype, const Shape *shape, void **elements) {
    Tensor *tensor = shape_check(shape, &runtime->error) ? tensor_promise(runtime, dtype, shape) : NULL;
    if (tensor && (*elements = data_allocate(runtime, tensor->data, runtime->cpu)))
        return tensor;
    tensor_release(runtime, tensor);
    return NULL;
}

Tensor *tensor_scalar(Runtime *runtime, Dtype dtype, Scalar value) {
    Tensor *tensor = tensor_over(runtime, data_new(runtime, (size_t)dtype_size(dtype)), dtype);
    if (!tensor)
        return NULL;
    tensor->offset = tensor->shape.rank = 0;
    tensor->data->immediate = true;
    scalar_store(value, dtype, tensor->data->host = tensor->data->small);
    return tensor;
}

Tensor *tensor_full(Runtime *runtime, Dtype dtype, const Shape *shape, Scalar value) {
    Tensor *tensor = shape_check(shape, &runtime->error) ? tensor_scalar(runtime, dtype, value) : NULL;
    if (tensor) {
        tensor->shape = *shape;
        memset(tensor->strides, 0, sizeof tensor->strides);
    }
    return tensor;
}

Tensor *tensor_over_memory(Runtime *runtime, Dtype dtype, const Shape *shape, void *elements,
                           void (*release)(void *owner), void *owner) {
    Tensor *tensor = shape_check(shape, &runtime->error) ? tensor_promise(runtime, dtype, shape) : NULL;
    if (tensor) {
        Data *data = tensor->data;
        /* An empty buffer may have no address, but `host` must be set. */
        data->host = elements ? elements : data;
        data->exposed = true;
        data->lender.release = release;
        data->lender.owner = owner;
    }
    return tensor;
}

Tensor *tensor_over_constants(Runtime *runtime, Dtype dtype, const Shape *shape, const void *elements,
                              void (*release)(void *owner), void *owner) {
    Tensor *tensor = tensor_over_memory(runtime, dtype, shape, (void *)elements, release, owner);
    if (tensor) {
        tensor->data->exposed = false;
        tensor->data->read_only = true;
    }
    return tensor;
}

void refuse_unknown(Runtime *runtime) {
    error_set(&runtime->error, ERROR_RUNTIME,
              "export: this needs the value of a tensor, which the file would freeze. "
              "Use `where`, or ship the script itself with `tensorc bundle`");
}

const void *tensor_read(Runtime *runtime, Tensor *tensor) {
    if (!tensor)
        return NULL;
    for (const Tensor *seen = tensor; seen; seen = seen->beneath) {
        if (seen->batched) {
            if (tensor_is_unknown(seen))
                refuse_unknown(runtime);
            else
                error_set(&runtime->error, ERROR_RUNTIME, "a tensor that vmap batches has no single value to read");
            return NULL;
        }
    }
    if (UNLIKELY(runtime->gpu) && !tensor_prepare_read(runtime, tensor))
        return NULL;
    const char *base = data_address(runtime, tensor->data, runtime->cpu);
    return base ? base + tensor->offset * dtype_size(tensor->dtype) : NULL;
}

bool tensor_item(Runtime *runtime, Tensor *tensor, Scalar *item) {
    if (tensor && tensor_count(tensor) != 1)
        return error_set(&runtime->error, ERROR_VALUE, "a tensor of shape %s is not a single value",
                         shape_text(&tensor->shape).text);
    const void *element = tensor_read(runtime, tensor);
    if (element)
        *item = scalar_load(tensor->dtype, element);
    return element != NULL;
}
