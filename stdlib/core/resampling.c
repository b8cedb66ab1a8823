/* The `_resampling` module: a filter along one axis of some images, for resampling.tc. It has no gradient. */
#include "stdlib/tensor/array.h"

/* Each of `count` new positions is a weighted sum of `taps` old ones, each of which is `inner` floats. */
typedef struct Filter {
    int64_t count, taps, inner;
    const int64_t *indices;
    const float *weights;
} Filter;

typedef float Floats __attribute__((vector_size(16)));
enum { LANES = sizeof(Floats) / sizeof(float) };

/* With `has_slack`, a vector may reach a little past the end of both lines. So a pixel of three channels takes one. */
static void filter_line(const Filter *filter, const float *restrict old, float *restrict new, bool has_slack) {
    const int64_t *index = filter->indices, inner = filter->inner;
    const float *weight = filter->weights;
    for (int64_t at = 0; at < filter->count; at++, new += inner, index += filter->taps, weight += filter->taps) {
        int64_t i = 0;
        for (; has_slack ? i < inner : i + LANES <= inner; i += LANES) {
            Floats sum = {0}, part;
            for (int64_t tap = 0; tap < filter->taps; tap++) {
                memcpy(&part, old + index[tap] * inner + i, sizeof part);
                sum += weight[tap] * part;
            }
            memcpy(new + i, &sum, sizeof sum);
        }
        for (; i < inner; i++) {
            float sum = 0;
            for (int64_t tap = 0; tap < filter->taps; tap++)
                sum += weight[tap] * old[index[tap] * inner + i];
            new[i] = sum;
        }
    }
}

/* The operand's elements in that dtype and in row-major order. They last until the scope is left. */
static const void *dense_elements(Scope *scope, Value operand, Dtype dtype, Shape *shape) {
    Tensor *given = scope_operand(scope, operand);
    Tensor *cast = given ? temporary(scope->runtime, tensor_cast(scope->runtime, given, dtype)) : NULL;
    Tensor *dense = cast ? temporary(scope->runtime, tensor_dense(scope->runtime, cast)) : NULL;
    if (!dense)
        return NULL;
    *shape = dense->shape;
    return tensor_read(scope->runtime, dense);
}

enum { BYTES_AT_ONCE = 64 }; /* The compiler vectorizes a loop of a known length. */

static inline void round_run(const float *restrict values, uint8_t *restrict bytes, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        int rounded = (int)(values[i] + 0.5F); /* A filter of bytes gives no more than a few times 255. */
        rounded = rounded > 0 ? rounded : 0;
        bytes[i] = rounded < UINT8_MAX ? rounded : UINT8_MAX;
    }
}

static Tensor *rounded_to_bytes(Runtime *runtime, const Shape *shape, const float *values) {
    void *elements;
    Tensor *result = tensor_new(runtime, DTYPE_UINT8, shape, &elements);
    int64_t i = 0, count = result ? shape_count(shape) : 0;
    for (; i + BYTES_AT_ONCE <= count; i += BYTES_AT_ONCE)
        round_run(values + i, (uint8_t *)elements + i, BYTES_AT_ONCE);
    if (i < count)
        round_run(values + i, (uint8_t *)elements + i, count - i);
    return result;
}

static Tensor *resample(Scope *scope, const Value *args) {
    Shape shape, indices_shape, weights_shape;
    const float *old = dense_elements(scope, args[0], DTYPE_FLOAT32, &shape);
    const int64_t *indices = old ? dense_elements(scope, args[2], DTYPE_INT64, &indices_shape) : NULL;
    const float *weights = indices ? dense_elements(scope, args[3], DTYPE_FLOAT32, &weights_shape) : NULL;
    if (!weights)
        return NULL;
    int64_t axis = args[1].integer, total = shape_count(&indices_shape);
    bool fits = axis >= 0 && axis < shape.rank && indices_shape.rank == 2 && total == shape_count(&weights_shape);
    for (int64_t i = 0; fits && i < total; i++)
        fits = indices[i] >= 0 && indices[i] < shape.sizes[axis];
    if (!fits || !total || !shape_count(&shape)) {
        vm_raise(scope->vm, ValueError, "resample: the image is empty, or the filter does not fit it");
        return NULL;
    }
    Filter filter = {indices_shape.sizes[0], indices_shape.sizes[1], 1, indices, weights};
    for (int after = axis + 1; after < shape.rank; after++)
        filter.inner *= shape.sizes[after];
    int64_t line = shape.sizes[axis] * filter.inner, lines = shape_count(&shape) / line;
    shape.sizes[axis] = filter.count;
    void *new;
    Tensor *result = temporary(scope->runtime, tensor_new(scope->runtime, DTYPE_FLOAT32, &shape, &new));
    int64_t new_line = filter.count * filter.inner;
    for (int64_t i = 0; result && i < lines; i++)
        filter_line(&filter, old + i * line, (float *)new + (i * new_line),
                    i + 1 < lines && line >= LANES && new_line >= LANES);
    return result && args[4].integer ? rounded_to_bytes(scope->runtime, &shape, new) : tensor_retain(result);
}

NATIVE(images_resample) {
    Scope scope = scope_enter(vm, flavour_of(args, 1));
    return scope_result(&scope, resample(&scope, args));
}

static bool initialize(VM *vm, Module *module) {
    return module_add(vm, module, "_tensor", vm_import(vm, "_tensor"));
}

const ModuleSpec resampling_module = {
    .name = "_resampling",
    .functions =
        (const NativeSpec[]){{"resample", images_resample, "images, axis: int, indices, weights, to_bytes: bool"}, {0}},
    .initialize = initialize,
};
