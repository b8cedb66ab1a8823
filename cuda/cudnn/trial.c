#include "cuda/cudnn/trial.h"

#include "cuda/runtime/memory.h"
#include "ops/layout/half.h"

#include <math.h>
#include <stdlib.h>

Verdict trial_finish(Trial *trial, DnnOutcome outcome, bool *failed) {
    while (trial->array_count > 0)
        gpu_deallocate(trial->gpu, trial->arrays[--trial->array_count]);
    arena_free(&trial->arena);
    *failed = trial->failed || outcome == DNN_FAILED;
    return *failed || outcome == DNN_DECLINED ? UNTRIED : trial->differs ? MISMATCHED : MATCHED;
}

void trial_pack(Strided *x) {
    const Strided old = *x;
    for (int axis = 0; axis < x->rank; axis++) {
        x->strides[axis] = old.strides[axis] != 0;
        for (int other = 0; other < x->rank; other++) {
            int64_t stride = llabs(old.strides[other]), own = llabs(old.strides[axis]);
            bool is_inner = stride != 0 && (stride < own || (stride == own && other > axis));
            x->strides[axis] *= is_inner ? old.sizes[other] : 1;
        }
    }
}

static void *host_memory(Trial *trial, int64_t count, size_t size) {
    void *memory = trial->failed ? NULL : arena_allocate(&trial->arena, count, size);
    if (!memory && !trial->failed)
        trial->failed = !error_out_of_memory(trial->gpu->host->error);
    return memory;
}

static float next_noise(Trial *trial) {
    trial->random_state = trial->random_state * 6364136223846793005u + 1442695040888963407u;
    return (float)(int32_t)(trial->random_state >> 32) * 0x1p-31f;
}

static int64_t place_along(const Strided *x, int axis, int64_t index) {
    return x->strides[axis] ? index / x->strides[axis] % x->sizes[axis] : 0;
}

float fill_with_nan(const Strided *x __attribute__((unused)), int64_t row __attribute__((unused)),
                    int64_t column __attribute__((unused)), float noise __attribute__((unused))) {
    return NAN;
}

void trial_fill(Trial *trial, Strided *x, Filler *filler) {
    const int64_t count = strided_span(x), size = dtype_size(x->dtype);
    void *elements = host_memory(trial, count, size);
    if (!elements)
        return;
    for (int64_t i = 0; i < count; i++) {
        float value = next_noise(trial);
        if (filler)
            value = filler(x, place_along(x, x->rank - 2, i), place_along(x, x->rank - 1, i), value);
        switch (x->dtype) {
        case DTYPE_FLOAT16: ((uint16_t *)elements)[i] = float16_from_float(value); break;
        case DTYPE_BFLOAT16: ((uint16_t *)elements)[i] = bfloat16_from_float(value); break;
        case DTYPE_BOOL: ((bool *)elements)[i] = value != 0; break;
        default: ((float *)elements)[i] = value;
        }
    }
    if (!x->address)
        x->address = trial->arrays[trial->array_count++] = gpu_allocate(trial->gpu, count * size);
    trial->failed = !x->address || !gpu_upload(trial->gpu, x->address, elements, count * size);
}

float *trial_read(Trial *trial, const Strided *x) {
    const int64_t count = strided_span(x), size = dtype_size(x->dtype);
    void *elements = host_memory(trial, count, size);
    float *values = x->dtype == DTYPE_FLOAT32 ? elements : host_memory(trial, count, sizeof *values);
    trial->failed = trial->failed || !gpu_download(trial->gpu, elements, x->address, count * size);
    for (int64_t i = 0; !trial->failed && values != elements && i < count; i++) {
        uint16_t bits = ((const uint16_t *)elements)[i];
        values[i] = x->dtype == DTYPE_FLOAT16 ? float_from_float16(bits) : float_from_bfloat16(bits);
    }
    return trial->failed ? NULL : values;
}

void trial_compare(Trial *trial, const float *expected, const float *actual, int64_t count, float tolerance) {
    if (trial->failed)
        return;
    float largest = 0;
    for (int64_t i = 0; i < count; i++)
        largest = isfinite(expected[i]) ? fmaxf(largest, fabsf(expected[i])) : largest;
    for (int64_t i = 0; i < count; i++)
        trial->differs |= expected[i] != actual[i] && !(fabsf(expected[i] - actual[i]) <= tolerance * largest);
}

/* A few roundings: tensor cores round attention's weights, and TF32 has float16's precision. */
float trial_tolerance(const Gpu *gpu, Dtype dtype) {
    if (dtype == DTYPE_BFLOAT16)
        return 0x1p-5f;
    return dtype == DTYPE_FLOAT16 || gpu->allows_tf32 ? 0x1p-8f : 0x1p-13f;
}
