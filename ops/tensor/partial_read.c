/* Reading a small view of large data that is on the GPU, without bringing the rest back. */
#include "ops/tensor/data.h"

enum {
    /* Up to this size, a download costs little more than the wait for it, and serves every later read. */
    SMALL_DATA_BYTES = 64 << 10,
    /* So does one of which so large a share is wanted. */
    LARGE_SHARE = 4,
};

static bool is_small_part(const Tensor *tensor) {
    size_t bytes = (size_t)(tensor_count(tensor) * dtype_size(tensor->dtype));
    return tensor->data->size > SMALL_DATA_BYTES && bytes < tensor->data->size / LARGE_SHARE;
}

/* Fills `part`, a dense tensor on the host, with the elements of `view`. */
static bool download_view(Runtime *runtime, const Tensor *view, Tensor *part) {
    Device *gpu = runtime->gpu;
    Data *data = part->data;
    void *source = (char *)view->data->device_block->address + view->offset * dtype_size(view->dtype);
    if (!layout_is_dense(&view->layout)) {
        Operand from = {source, view->shape.sizes, view->strides, view->shape.rank, view->dtype, false}, to = from;
        to.strides = part->strides;
        source = to.address = data_allocate(runtime, data, gpu);
        if (!source || !gpu->run(gpu, &(Task){PRIMITIVE_COPY, 1, &from, .output = to}))
            return false;
    }
    runtime->counters.host_trips++;
    return gpu->download(gpu, data->host, source, data->size);
}

bool tensor_prepare_read(Runtime *runtime, Tensor *tensor) {
    if (tensor->data->state == DATA_PENDING && !runtime->recorder.flush(runtime))
        return false;
    bool is_only_on_gpu = tensor->data->state == DATA_READY && !tensor->data->host;
    if (!is_only_on_gpu || tensor_count(tensor) == 0 || !is_small_part(tensor))
        return true;
    Tensor *part = tensor_promise(runtime, tensor->dtype, &tensor->shape);
    bool done = part && data_allocate(runtime, part->data, runtime->cpu) && download_view(runtime, tensor, part);
    if (done) {
        Data *whole = tensor->data;
        tensor->data = part->data;
        tensor->layout = part->layout;
        part->data = whole;
    }
    tensor_release(runtime, part);
    return done;
}
