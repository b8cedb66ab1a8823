/* The bytes beneath tensors. They never change while anything else can see them, so the host and the GPU may each
 * hold a copy. In Graph mode they are at first only a promise, made by a recorded node. */
#pragma once

#include "ops/tensor/state.h"

typedef enum __attribute__((packed)) DataState {
    DATA_READY,
    DATA_PENDING,
    DATA_POISONED, /* The graph that was to compute it failed. */
} DataState;

struct Data {
    size_t references, size;
    void *host; /* NULL if there is no copy on the host. */
    Block *host_block, *device_block;
    Data *narrowed; /* NULL, or its elements in `narrow_dtype`: see dispatch/narrowed.h. Owned. */
    uint32_t node;  /* One more than the recorded node that stands for it, or 0. */
    DataState state;
    bool immediate;     /* One element that came from a number, which kernels take by value. */
    bool read_only : 1; /* The host's copy is lent, and shared. It has no block, so nothing derived is kept. */
    bool exposed : 1;   /* Someone outside has the address, so it may not be reused, and a copy may go stale. */
    bool was_narrowed : 1;
    uint8_t narrow_dtype : 7;
    union {
        _Alignas(16) char small[DTYPE_MAX_SIZE];
        struct {
            void (*release)(void *owner);
            void *owner;
        } lender; /* When `host` is neither `small` nor the block's. */
    };
};

/* With no memory yet. */
static inline Data *data_new(Runtime *runtime, size_t size) {
    Data *data = memory_allocate(runtime->allocator, sizeof *data);
    if (UNLIKELY(!data)) {
        error_out_of_memory(&runtime->error);
        return NULL;
    }
    *data = (Data){.references = 1, .size = size};
    return data;
}

void data_release(Runtime *runtime, Data *data);

static inline Pool *pool_of(Runtime *runtime, const Device *device) {
    return device == runtime->cpu ? &runtime->host_pool : &runtime->device_pool;
}

/* Makes `block` the data's memory on `device`, and gives its address; NULL if `block` is. */
void *data_adopt(Runtime *runtime, Data *data, const Device *device, Block *block);

/* Gives new data memory on `device`. */
static inline void *data_allocate(Runtime *runtime, Data *data, const Device *device) {
    if (device == runtime->cpu && data->size <= sizeof data->small)
        return data->host = data->small;
    return data_adopt(runtime, data, device, pool_take(pool_of(runtime, device), data->size));
}

void *data_fetch(Runtime *runtime, Data *data, Device *device);

/* Its address on `device`, after whatever flush or transfer that takes. */
static inline void *data_address(Runtime *runtime, Data *data, Device *device) {
    if (LIKELY(device == runtime->cpu && data->host && data->state == DATA_READY))
        return data->host;
    return data_fetch(runtime, data, device);
}

/* The block that may keep what is derived from the data, or NULL. */
static inline Block *data_steady_block(const Data *data) {
    return data->exposed ? NULL : data->host_block;
}

/* Drops the copy that is not on `device`, and all that was derived, before the one that is gets written to. */
void data_keep_only(Runtime *runtime, Data *data, const Device *device);

/* New exposed data at the same host address. `data` keeps its value in a copy, and is no longer exposed. */
Data *data_take_memory(Runtime *runtime, Data *data);

/* A dense tensor over new data that has no memory yet. `shape` has been checked. */
Tensor *tensor_promise(Runtime *runtime, Dtype dtype, const Shape *shape);

/* Another tensor with the same data and layout, which no level follows. */
Tensor *tensor_duplicate(Runtime *runtime, const Tensor *tensor);

/* If the tensor is a small part of data that is only on the GPU, gives it dense data of its own on the host. Its value
 * stays, but its layout does not. */
bool tensor_prepare_read(Runtime *runtime, Tensor *tensor);

/* Whether the tensor is all of its data, in order. */
static inline bool tensor_is_whole(const Tensor *tensor) {
    return layout_is_dense(&tensor->layout) &&
           (size_t)(tensor_count(tensor) * dtype_size(tensor->dtype)) == tensor->data->size;
}

/* Whether only the holder of this reference can see the elements. */
static inline bool tensor_is_exclusive(const Tensor *tensor) {
    return tensor->references == 1 && tensor->data->references == 1;
}
