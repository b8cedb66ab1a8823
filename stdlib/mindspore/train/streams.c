/* The `_streams` module: tensors read straight from a file into their own memory, so that loading needs no copy. */
#include "stdlib/python/native/file.h"
#include "stdlib/tensor/array.h"

NATIVE(read_tensor) {
    Dtype dtype;
    Shape shape;
    if (!value_to_dtype(vm, args[1], &dtype) || !value_to_shape(vm, args[2], &shape))
        return VALUE_EMPTY;
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.sizes[axis] < 0)
            return vm_raise(vm, ValueError, "a size cannot be negative");
    void *elements;
    Tensor *tensor = tensor_new(vm_runtime(vm), dtype, &shape, &elements);
    if (!tensor)
        return raise_runtime_error(vm);
    size_t length = tensor_count(tensor) * dtype_size(dtype);
    if (!stream_read_exactly(vm, args[0], elements, length)) {
        tensor_release(vm_runtime(vm), tensor);
        return VALUE_EMPTY;
    }
    for (size_t i = 0; dtype == DTYPE_BOOL && i < length; i++)
        ((uint8_t *)elements)[i] = ((uint8_t *)elements)[i] != 0;
    return tensor_wrap(vm, tensor);
}

static bool initialize(VM *vm, Module *module) {
    return module_add(vm, module, "_tensor", vm_import(vm, "_tensor"));
}

const ModuleSpec streams_module = {
    .name = "_streams",
    .functions = (const NativeSpec[]){{"read_tensor", read_tensor, "file, dtype, shape"}, {0}},
    .initialize = initialize,
};
