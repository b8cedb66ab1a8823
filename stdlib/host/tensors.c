#include "stdlib/host/tensors.h"

#include "ops/variable/gpu_interchange.h"

_Static_assert((int)TC_MAX_RANK == (int)MAX_RANK && (int)TC_COMPLEX128 == (int)DTYPE_COMPLEX128 &&
                   (int)TC_FLOAT32 == (int)DTYPE_FLOAT32,
               "the public header numbers dtypes as ops does");

bool call_needs_tensors(Call *call) {
    VM *vm = call->vm;
    if (call_may_go_on(call) && !vm->runtime)
        value_release(vm, vm_import(vm, "_tensor"));
    if (call_may_go_on(call) && !vm->runtime)
        vm_raise(vm, ImportError, "the built-in module _tensor has been replaced");
    return call_may_go_on(call) && flavour_class(vm, FLAVOUR_DEFAULT);
}

Variable *call_variable(Call *call, tc_value handle) {
    Value value = call_value(call, handle);
    if (call_may_go_on(call) && !value_is_array(value))
        vm_raise(call->vm, TypeError, "expected a tensor, not %s", value_type_name(call->vm, value));
    return call_may_go_on(call) ? array_variable(call->vm, value) : NULL;
}

static bool check_dtype(Call *call, tc_dtype dtype) {
    return call_require(call, (unsigned)dtype < DTYPE_COUNT, "there is no such dtype");
}

static bool check_elements(Call *call, const void *elements, int64_t count) {
    return call_require(call, elements || !count, "the elements are NULL");
}

static bool read_shape(Call *call, int rank, const int64_t *sizes, Shape *shape) {
    if (!call_require(call, rank >= 0 && rank <= MAX_RANK, "the rank is out of range") ||
        !call_require(call, sizes || !rank, "the shape is NULL"))
        return false;
    int64_t bytes = DTYPE_MAX_SIZE;
    shape->rank = rank;
    for (int i = 0; i < rank; i++) {
        shape->sizes[i] = sizes[i];
        call_require(call, sizes[i] >= 0 && !__builtin_mul_overflow(bytes, sizes[i] ?: 1, &bytes),
                     "a size is negative, or the shape is too large");
    }
    return call_may_go_on(call);
}

static Tensor *copy_in(VM *vm, tc_dtype dtype, const Shape *shape, const void *elements) {
    void *room;
    Tensor *tensor = tensor_new(vm_runtime(vm), (Dtype)dtype, shape, &room);
    if (tensor && shape_count(shape))
        memcpy(room, elements, shape_count(shape) * dtype_size(tensor->dtype));
    return tensor;
}

tc_status tc_new_tensor(tc_vm *vm, tc_dtype dtype, int rank, const int64_t *shape, const void *elements,
                        tc_value *result) {
    BEGIN_CALL(call, vm);
    Shape sizes;
    bool is_valid = check_dtype(&call, dtype) && read_shape(&call, rank, shape, &sizes) &&
                    check_elements(&call, elements, shape_count(&sizes)) && call_needs_tensors(&call);
    return call_give(&call, is_valid ? tensor_wrap(vm, copy_in(vm, dtype, &sizes, elements)) : VALUE_EMPTY, result);
}

/* What to call when lent memory is done with. It is filled in last, since the host keeps what a failed call was lent.
 */
typedef struct Repayment {
    Allocator *allocator;
    tc_releaser *release;
    void *context;
} Repayment;

static void repay(void *owner) {
    Repayment *repayment = owner;
    if (repayment->release)
        repayment->release(repayment->context);
    memory_free(repayment->allocator, repayment, sizeof *repayment);
}

/* Describes strided elements as a view of the one run of memory, `*run`, that holds them all. */
static bool view_of_run(Call *call, const int64_t *strides, View *view, Shape *run) {
    int64_t reach = 0, limit = INT64_MAX / DTYPE_MAX_SIZE / MAX_RANK;
    for (int i = 0; i < view->shape.rank; i++) {
        int64_t extent;
        if (!call_require(call,
                          !__builtin_mul_overflow(strides[i], view->shape.sizes[i] - 1, &extent) && extent < limit &&
                              extent > -limit,
                          "a stride is too large"))
            return false;
        view->steps[i] = strides[i];
        view->starts[0] -= extent < 0 ? extent : 0;
        reach += extent < 0 ? -extent : extent;
    }
    *run = (Shape){.rank = 1, .sizes = {reach + 1}};
    return true;
}

static bool is_row_major(const Shape *shape, const int64_t *strides) {
    int64_t expected = 1;
    for (int i = shape->rank - 1; strides && shape_count(shape) && i >= 0; expected *= shape->sizes[i--])
        if (shape->sizes[i] != 1 && strides[i] != expected)
            return false;
    return true;
}

/* A Tensor over the lent run of memory that starts at `first`; `*repayment` belongs to it, unless it is a copy. */
static Value borrow_run(VM *vm, const Loan *loan, const Shape *run, void *first, Repayment **repayment) {
    Runtime *runtime = vm_runtime(vm);
    if (loan->is_on_gpu)
        return tensor_wrap(vm, tensor_copy_from_gpu(runtime, (Dtype)loan->dtype, run, first, loan->gpu_number));
    if (loan->is_read_only)
        return tensor_wrap(vm, copy_in(vm, loan->dtype, run, first));
    if (!(*repayment = vm_allocate(vm, sizeof **repayment)))
        return VALUE_EMPTY;
    **repayment = (Repayment){.allocator = &vm->allocator};
    Tensor *memory = loan->is_constant
                         ? tensor_over_constants(runtime, (Dtype)loan->dtype, run, first, repay, *repayment)
                         : tensor_over_memory(runtime, (Dtype)loan->dtype, run, first, repay, *repayment);
    if (!memory)
        repay(*repayment);
    Value whole = tensor_wrap(vm, memory);
    if (!value_is_empty(whole) && !loan->is_constant &&
        !variable_elements(runtime, array_variable(vm, whole), true, &(Layout){0}))
        value_replace(vm, &whole, raise_runtime_error(vm));
    return whole;
}

tc_status call_give_loan(Call *call, const Loan *loan, tc_value *result) {
    VM *vm = call->vm;
    View view = {.kind = VIEW_STRIDED};
    if (!call_require(call, result, "the result pointer is NULL") || !check_dtype(call, loan->dtype) ||
        !read_shape(call, loan->rank, loan->shape, &view.shape) ||
        !check_elements(call, loan->elements, shape_count(&view.shape)))
        return call_give(call, VALUE_EMPTY, result);
    Dtype dtype = (Dtype)loan->dtype;
    Shape run = view.shape;
    bool is_dense = is_row_major(&view.shape, loan->strides);
    call_require(call, (uintptr_t)loan->elements % dtype_size(dtype_real(dtype)) == 0, "the elements are misaligned");
    if (!(is_dense || view_of_run(call, loan->strides, &view, &run)) || !call_needs_tensors(call))
        return call_give(call, VALUE_EMPTY, result);

    Repayment *repayment = NULL;
    void *first = is_dense ? loan->elements : (char *)loan->elements - view.starts[0] * dtype_size(dtype);
    Value whole = borrow_run(vm, loan, &run, first, &repayment);
    Value tensor = is_dense || value_is_empty(whole) ? value_retain(whole) : array_view(vm, whole, &view);
    if (handle_new(vm, tensor, result)) {
        if (repayment)
            *repayment = (Repayment){&vm->allocator, loan->release, loan->context};
        else if (loan->release)
            loan->release(loan->context);
    }
    value_release(vm, whole);
    return call_end(call);
}

tc_status tc_wrap_tensor(tc_vm *vm, tc_dtype dtype, int rank, const int64_t *shape, const int64_t *strides,
                         void *elements, tc_releaser *release, void *context, tc_value *result) {
    BEGIN_CALL(call, vm);
    return call_give_loan(&call, &(Loan){dtype, rank, shape, strides, elements, .release = release, .context = context},
                          result);
}

tc_status tc_wrap_constant_tensor(tc_vm *vm, tc_dtype dtype, int rank, const int64_t *shape, const int64_t *strides,
                                  const void *elements, tc_releaser *release, void *context, tc_value *result) {
    BEGIN_CALL(call, vm);
    Loan loan = {
        dtype, rank, shape, strides, (void *)elements, .is_constant = true, .release = release, .context = context};
    return call_give_loan(&call, &loan, result);
}

tc_status tc_describe_tensor(tc_vm *vm, tc_value tensor, tc_dtype *dtype, int *rank, int64_t *shape) {
    BEGIN_CALL(call, vm);
    const Variable *variable = call_variable(&call, tensor);
    STORE(dtype, variable ? (tc_dtype)variable_dtype(variable) : TC_BOOL);
    STORE(rank, variable ? variable_shape(variable)->rank : 0);
    if (variable && shape)
        memcpy(shape, variable_shape(variable)->sizes, variable_shape(variable)->rank * sizeof *shape);
    return call_end(&call);
}

/* The variable of a tensor that has just `count` elements, or NULL. */
static Variable *variable_to_copy(Call *call, tc_value tensor, tc_dtype dtype, const void *elements, int64_t count) {
    Variable *variable =
        check_dtype(call, dtype) && check_elements(call, elements, count) ? call_variable(call, tensor) : NULL;
    if (!variable || shape_count(variable_shape(variable)) == count)
        return variable;
    vm_raise(call->vm, ValueError, "the tensor has %lld elements, but the host's buffer has %lld",
             (long long)shape_count(variable_shape(variable)), (long long)count);
    return NULL;
}

tc_status tc_read_tensor(tc_vm *vm, tc_value tensor, tc_dtype dtype, void *elements, int64_t count) {
    BEGIN_CALL(call, vm);
    const Variable *variable = variable_to_copy(&call, tensor, dtype, elements, count);
    if (variable && count) {
        Runtime *runtime = vm_runtime(vm);
        Tensor *value = tensor_retain(variable_value(runtime, variable));
        Tensor *converted =
            value && value->dtype != (Dtype)dtype ? tensor_cast(runtime, value, (Dtype)dtype) : tensor_retain(value);
        if (!converted || !tensor_read_into(runtime, converted, elements))
            raise_runtime_error(vm);
        tensor_release(runtime, converted);
        tensor_release(runtime, value);
    }
    return call_end(&call);
}

tc_status tc_write_tensor(tc_vm *vm, tc_value tensor, tc_dtype dtype, const void *elements, int64_t count) {
    BEGIN_CALL(call, vm);
    Variable *variable = variable_to_copy(&call, tensor, dtype, elements, count);
    if (variable) {
        Tensor *value = copy_in(vm, dtype, variable_shape(variable), elements);
        if (!value || !variable_write(vm_runtime(vm), variable, NULL, value, COMBINE_SET))
            raise_runtime_error(vm);
        tensor_release(vm_runtime(vm), value);
    }
    return call_end(&call);
}

tc_status tc_new_operation(tc_vm *vm, const char *name, tc_value forward, tc_value backward, tc_value *result) {
    BEGIN_CALL(call, vm);
    Value arguments[3] = {value_object(call_text(&call, name))};
    arguments[1] = call_value(&call, forward);
    arguments[2] = call_value(&call, backward);
    call_require(&call,
                 call_may_go_on(&call) && value_is_callable(vm, arguments[1]) &&
                     (backward == TC_NONE || value_is_callable(vm, arguments[2])),
                 "an operation's forward and backward must be functions");
    Value operation = call_needs_tensors(&call) ? vm_import_from(vm, "_operation", "Operation") : VALUE_EMPTY;
    if (!value_is_empty(operation))
        value_replace(vm, &operation, value_call(vm, operation, arguments, COUNT_OF(arguments), NULL));
    return call_give(&call, operation, result);
}
