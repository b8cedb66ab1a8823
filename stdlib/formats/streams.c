/* The `_streams` module: tensors read straight from a file into their own memory, so that loading needs no copy.
 * Those of a mapped file stay where they lie. */
#include "stdlib/python/native/file.h"
#include "stdlib/tensor/array.h"

/* Fills `bytes` from a list of (offset, length) pairs, which must cover it exactly. */
static bool read_spans(VM *vm, Value file, const List *spans, char *bytes, size_t length) {
    size_t filled = 0;
    for (size_t i = 0; i < spans->count; i++) {
        Shape span;
        Value pair = value_retain(spans->items[i]);
        bool is_valid = value_to_shape(vm, pair, &span);
        value_release(vm, pair);
        if (!is_valid)
            return false;
        if (span.rank != 2 || (uint64_t)span.sizes[1] > length - filled)
            return vm_fail(vm, ValueError, "a span must be an offset and a length that fits the tensor");
        if (!stream_seek(vm, file, span.sizes[0]) || !stream_read_exactly(vm, file, bytes + filled, span.sizes[1]))
            return false;
        filled += span.sizes[1];
    }
    return filled == length || vm_fail(vm, ValueError, "the spans hold %zu of %zu bytes", filled, length);
}

/* Where a tensor's bytes are, if they are mapped, in one piece and fit to be used as they are; or NULL. */
static const char *mapped_elements(ByteSpan contents, Value spans, Dtype dtype, const Shape *shape) {
    if (value_is_none(spans) || as_list(spans)->count != 1 || dtype == DTYPE_BOOL)
        return NULL;
    Value pair = as_list(spans)->items[0];
    if (!value_is_tuple(pair) || as_tuple(pair)->count != 2 || as_tuple(pair)->items[0].tag != TAG_INT)
        return NULL;
    size_t offset = as_tuple(pair)->items[0].integer, length = dtype_size(dtype);
    for (int axis = 0; axis < shape->rank; axis++)
        if (__builtin_mul_overflow(length, shape->sizes[axis], &length))
            return NULL;
    bool lies_within = offset <= contents.length && length <= contents.length - offset;
    return lies_within && (uintptr_t)(contents.bytes + offset) % dtype_size(dtype) == 0 ? contents.bytes + offset
                                                                                        : NULL;
}

NATIVE(read_tensor) {
    Value file = args[1], spans = args[4];
    Type *type = (Type *)args[0].object;
    if (!value_is(args[0], &type_type) || !type_inherits_spec(type, &array_type))
        return vm_raise(vm, TypeError, "expected a class of arrays, not %s", value_type_name(vm, args[0]));
    Dtype dtype;
    Shape shape;
    if (!value_to_dtype(vm, args[2], &dtype) || !value_to_shape(vm, args[3], &shape))
        return VALUE_EMPTY;
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.sizes[axis] < 0)
            return vm_raise(vm, ValueError, "a size cannot be negative");
    ByteSpan contents;
    Mapping *mapping = stream_mapping(file, &contents);
    const char *mapped = mapping ? mapped_elements(contents, spans, dtype, &shape) : NULL;
    if (mapped) {
        Tensor *tensor = tensor_over_constants(vm_runtime(vm), dtype, &shape, mapped, mapping_release, mapping);
        if (tensor)
            mapping_retain(mapping);
        return array_wrap(vm, type, tensor);
    }
    void *elements;
    Tensor *tensor = tensor_new(vm_runtime(vm), dtype, &shape, &elements);
    if (!tensor)
        return raise_runtime_error(vm);
    size_t length = tensor_count(tensor) * dtype_size(dtype);
    bool is_read = value_is_none(spans) ? stream_read_exactly(vm, file, elements, length)
                                        : read_spans(vm, file, as_list(spans), elements, length);
    if (!is_read) {
        tensor_release(vm_runtime(vm), tensor);
        return VALUE_EMPTY;
    }
    for (size_t i = 0; dtype == DTYPE_BOOL && i < length; i++)
        ((uint8_t *)elements)[i] = ((uint8_t *)elements)[i] != 0;
    return array_wrap(vm, type, tensor);
}

static bool initialize(VM *vm, Module *module) {
    return module_add(vm, module, "_tensor", vm_import(vm, "_tensor"));
}

const ModuleSpec streams_module = {
    .name = "_streams",
    .functions =
        (const NativeSpec[]){{"read_tensor", read_tensor, "cls, file, dtype, shape, spans: list? = None"}, {0}},
    .initialize = initialize,
};
