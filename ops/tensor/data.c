#include "ops/tensor/data.h"

#include "ops/device/derived.h"

#include <string.h>

static void free_host_copy(Runtime *runtime, Data *data) {
    if (data->host_block)
        pool_give(&runtime->host_pool, data->host_block);
    else if (data->host && data->host != data->small && data->lender.release)
        data->lender.release(data->lender.owner);
    data->host = data->host_block = NULL;
    data->read_only = false;
}

static inline void drop_narrowed(Runtime *runtime, Data *data) {
    if (UNLIKELY(data->narrowed))
        data_release(runtime, data->narrowed);
    data->narrowed = NULL;
}

void data_release(Runtime *runtime, Data *data) {
    if (--data->references > 0)
        return;
    if (data->node)
        runtime->recorder.forget(runtime, data);
    drop_narrowed(runtime, data);
    free_host_copy(runtime, data);
    if (data->device_block)
        pool_give(&runtime->device_pool, data->device_block);
    memory_free(runtime->allocator, data, sizeof *data);
}

void *data_adopt(Runtime *runtime, Data *data, const Device *device, Block *block) {
    if (!block)
        return NULL;
    if (device != runtime->cpu)
        return (data->device_block = block)->address;
    data->host_block = block;
    return data->host = block->address;
}

void data_keep_only(Runtime *runtime, Data *data, const Device *device) {
    data->immediate = false;
    drop_narrowed(runtime, data);
    if (device != runtime->cpu) {
        free_host_copy(runtime, data);
    } else {
        derived_drop(&runtime->host_pool, data->host_block);
        pool_give(&runtime->device_pool, data->device_block);
        data->device_block = NULL;
    }
}

static void *download(Runtime *runtime, Data *data) {
    if (!data_allocate(runtime, data, runtime->cpu))
        return NULL;
    runtime->counters.host_trips++;
    if (data->size == 0 || runtime->gpu->download(runtime->gpu, data->host, data->device_block->address, data->size))
        return data->host;
    free_host_copy(runtime, data);
    return NULL;
}

static void *upload(Runtime *runtime, Data *data, Device *device) {
    if (!data->device_block && !data_allocate(runtime, data, device))
        return NULL;
    if (data->size == 0 || device->upload(device, data->device_block->address, data->host, data->size))
        return data->device_block->address;
    pool_give(&runtime->device_pool, data->device_block);
    data->device_block = NULL;
    return NULL;
}

void *data_fetch(Runtime *runtime, Data *data, Device *device) {
    if (data->state == DATA_PENDING && !runtime->recorder.flush(runtime))
        return NULL;
    if (data->state == DATA_POISONED) {
        error_set(&runtime->error, ERROR_RUNTIME, "this tensor has no value, since the graph that computes it failed");
        return NULL;
    }
    if (device == runtime->cpu)
        return data->host ? data->host : download(runtime, data);
    return data->device_block && !data->exposed ? data->device_block->address : upload(runtime, data, device);
}

Data *data_take_memory(Runtime *runtime, Data *data) {
    Data *taker = data_new(runtime, data->size);
    Block *copy = taker ? pool_take(&runtime->host_pool, data->size) : NULL;
    if (!copy) {
        memory_free(runtime->allocator, taker, sizeof *taker);
        return NULL;
    }
    memcpy(copy->address, data->host, data->size);
    taker->host = data->host;
    taker->host_block = data->host_block;
    taker->lender = data->lender;
    taker->exposed = true;
    data->exposed = false;
    data_adopt(runtime, data, runtime->cpu, copy);
    data_keep_only(runtime, data, runtime->cpu);
    return taker;
}
