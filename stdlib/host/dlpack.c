/* Exchanges tensors by DLPack. The structures are those of its specification, version 1.0. */
#include "stdlib/host/tensors.h"

#include "ops/variable/gpu_interchange.h"

#include <stdlib.h>

enum { DLPACK_MAJOR = 1, DLPACK_READ_ONLY = 1 };
enum { DLPACK_CPU = 1, DLPACK_CUDA = 2, DLPACK_CUDA_HOST = 3 };
enum { DLPACK_INT = 0, DLPACK_UINT = 1, DLPACK_FLOAT = 2, DLPACK_BFLOAT = 4, DLPACK_COMPLEX = 5, DLPACK_BOOL = 6 };

typedef struct DLManagedTensorVersioned {
    uint32_t major, minor;
    void *manager;
    void (*deleter)(struct DLManagedTensorVersioned *self);
    uint64_t flags;

    void *data;
    int32_t device_type, device_number;
    int32_t rank;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} Managed;

/* It is the consumer who frees one, perhaps after the VM, so it is not in the VM's memory. */
typedef struct Export {
    Managed managed;
    VM *vm; /* NULL once that is closed. */
    struct Export *next, **link;
    Variable variable;
    Layout layout;
} Export;

static uint8_t code_of(Dtype dtype) {
    static const uint8_t codes[] = {[KIND_BOOL] = DLPACK_BOOL,
                                    [KIND_UNSIGNED] = DLPACK_UINT,
                                    [KIND_SIGNED] = DLPACK_INT,
                                    [KIND_FLOAT] = DLPACK_FLOAT,
                                    [KIND_COMPLEX] = DLPACK_COMPLEX};
    return dtype == DTYPE_BFLOAT16 ? DLPACK_BFLOAT : codes[dtype_kind(dtype)];
}

static void detach_export(Export *export) {
    *export->link = export->next;
    if (export->next)
        export->next->link = export->link;
    variable_clear(vm_runtime(export->vm), &export->variable);
    export->vm = NULL;
}

static void delete_export(Managed *managed) {
    Export *export = (Export *)managed;
    if (export->vm)
        detach_export(export);
    free(export);
}

static void detach_exports(VM *vm) {
    while (vm_host(vm)->exports)
        detach_export(vm_host(vm)->exports);
}

/* On the CPU the export is an alias of the variable. On the GPU it holds the present value, which must not be written.
 */
static void *hold_elements(Runtime *runtime, Export *export, Variable *variable, bool on_gpu) {
    if (!on_gpu)
        return variable_view(runtime, variable, NULL, &export->variable)
                   ? variable_elements(runtime, &export->variable, true, &export->layout)
                   : NULL;
    void *address = NULL;
    export->variable.value = tensor_settle_on_gpu(runtime, variable_value(runtime, variable), &address);
    if (address)
        export->layout = export->variable.value->layout;
    return address;
}

static Export *export_variable(VM *vm, Variable *variable) {
    Host *host = vm_host(vm);
    Runtime *runtime = vm_runtime(vm);
    Export *export = calloc(1, sizeof *export);
    if (!export) {
        vm_raise_out_of_memory(vm);
        return NULL;
    }
    *export = (Export){.vm = vm, .next = host->exports, .link = &host->exports};
    if (export->next)
        export->next->link = &export->next;
    host->exports = export;
    host->close_tensors = detach_exports;

    Dtype dtype = variable_dtype(variable);
    bool on_gpu = runtime->device != runtime->cpu;
    void *data = hold_elements(runtime, export, variable, on_gpu);
    if (!data) {
        raise_runtime_error(vm);
        delete_export(&export->managed);
        return NULL;
    }
    export->managed = (Managed){.major = DLPACK_MAJOR,
                                .deleter = delete_export,
                                .flags = on_gpu ? DLPACK_READ_ONLY : 0,
                                .data = data,
                                .device_type = on_gpu ? DLPACK_CUDA : DLPACK_CPU,
                                .device_number = on_gpu ? runtime->gpu->number : 0,
                                .rank = export->layout.shape.rank,
                                .code = code_of(dtype),
                                .bits = 8 * dtype_size(dtype),
                                .lanes = 1,
                                .shape = export->layout.shape.sizes,
                                .strides = export->layout.strides};
    return export;
}

tc_status tc_to_dlpack(tc_vm *vm, tc_value tensor, Managed **managed) {
    BEGIN_CALL(call, vm);
    Variable *variable =
        call_require(&call, managed, "the result pointer is NULL") ? call_variable(&call, tensor) : NULL;
    Export *export = variable ? export_variable(vm, variable) : NULL;
    STORE(managed, export ? &export->managed : NULL);
    return call_end(&call);
}

static void delete_import(void *context) {
    Managed *managed = context;
    if (managed->deleter)
        managed->deleter(managed);
}

static bool find_dtype(VM *vm, const Managed *managed, tc_dtype *found) {
    for (int dtype = 0; dtype < DTYPE_COUNT && managed->lanes == 1; dtype++)
        if (code_of(dtype) == managed->code && 8 * dtype_size(dtype) == managed->bits) {
            *found = dtype;
            return true;
        }
    return vm_fail(vm, BufferError, "no dtype has DLPack's code %d, %d bits and %d lanes", managed->code, managed->bits,
                   managed->lanes);
}

static bool read_import(VM *vm, Managed *managed, Loan *loan) {
    if (managed->major != DLPACK_MAJOR)
        return vm_fail(vm, BufferError, "DLPack version %u is not supported", managed->major);
    if (managed->device_type < DLPACK_CPU || managed->device_type > DLPACK_CUDA_HOST ||
        (managed->device_type == DLPACK_CPU && managed->device_number))
        return vm_fail(vm, BufferError, "DLPack's device %d of type %d is not supported", managed->device_number,
                       managed->device_type);
    *loan = (Loan){.rank = managed->rank,
                   .shape = managed->shape,
                   .strides = managed->strides,
                   .elements = managed->data ? (char *)managed->data + managed->byte_offset : NULL,
                   .is_on_gpu = managed->device_type == DLPACK_CUDA,
                   .is_read_only = managed->flags & DLPACK_READ_ONLY,
                   .gpu_number = managed->device_number,
                   .release = delete_import,
                   .context = managed};
    return find_dtype(vm, managed, &loan->dtype);
}

tc_status tc_from_dlpack(tc_vm *vm, Managed *managed, tc_value *result) {
    BEGIN_CALL(call, vm);
    Loan loan;
    if (call_require(&call, managed, "the DLPack tensor is NULL") && read_import(vm, managed, &loan))
        return call_give_loan(&call, &loan, result);
    return call_give(&call, VALUE_EMPTY, result);
}
