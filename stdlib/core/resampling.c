/* The `_resampling` module: a filter along one axis of some images, for resampling.tc. It has no gradient. */
#include "stdlib/tensor/array.h"

/* Each of `count` new positions is a weighted sum of `taps` old ones, each of which is `inner` floats. */
typedef struct Filter {
    int64_t count, taps, inner;
    const int64_t *indices;
    const float *weights;
} Filter;

static void filter_line(const Filter *filter, const float *restrict old, float *restrict new) {
    const int64_t *index = filter->indices, inner = filter->inner;
    const float *weight = filter->weights;
    for (int64_t at = 0; at < filter->count; at++, new += inner, index += filter->taps, weight += filter->taps) {
        int64_t i = 0;
        for (; i + 4 <= inner; i += 4) {
            float __attribute__((vector_size(16))) sum = {0}, part;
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
    void *elements;
    if (!cast || !temporary(scope->runtime, tensor_new(scope->runtime, dtype, &cast->shape, &elements)))
        return NULL;
    *shape = cast->shape;
    return tensor_read_into(scope->runtime, cast, elements) ? elements : NULL;
}

static Tensor *rounded_to_bytes(Runtime *runtime, const Shape *shape, const float *values) {
    void *elements;
    Tensor *result = tensor_new(runtime, DTYPE_UINT8, shape, &elements);
    for (int64_t i = 0, count = result ? shape_count(shape) : 0; i < count; i++) {
        float raised = values[i] > 0 ? values[i] + 0.5F : 0;
        ((uint8_t *)elements)[i] = (int)(raised < 255 ? raised : 255);
    }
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
    for (int64_t i = 0; result && i < lines; i++)
        filter_line(&filter, old + i * line, (float *)new + i *filter.count *filter.inner);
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
