/* The last step of dispatch: a call is run now, or recorded. */
#include "ops/dispatch/dispatch.h"

#include "ops/call/kernel.h"
#include "ops/dispatch/narrowed.h"
#include "ops/graph/recording.h"
#include "ops/tensor/data.h"

/* Computes a one-element result on the spot, in either mode, if the inputs are at hand. */
static bool compute_one(Runtime *runtime, const Call *call, Data *result) {
    const void *elements[NAMED_INPUTS];
    bool immediate = true;
    for (int i = 0; i < call->input_count; i++) {
        const Tensor *input = call->inputs[i];
        if (!input->data->host || input->data->state != DATA_READY)
            return false;
        elements[i] = (char *)input->data->host + input->offset * dtype_size(input->dtype);
        immediate &= input->data->immediate;
    }
    if ((!immediate && runtime->device != runtime->cpu) || runtime->hooks.dump || runtime->hooks.ran)
        return false;
    result->host = result->small;
    result->immediate = immediate;
    Dtype dtype = call->inputs[call->input_count - 1]->dtype;
    if (call->primitive == PRIMITIVE_CAST)
        scalar_store(scalar_load(dtype, elements[0]), call->dtype, result->host);
    else
        cpu_compute_one(call->primitive, dtype, result->host, elements);
    runtime->counters.kernels++;
    return true;
}

static inline bool describe_input(Runtime *runtime, const Tensor *input, bool by_value, Operand *operand) {
    Data *data = input->data;
    bool immediate = by_value && data->immediate;
    char *base = immediate ? data->host : data_address(runtime, data, runtime->device);
    if (UNLIKELY(!base))
        return false;
    *operand = (Operand){base + input->offset * dtype_size(input->dtype),
                         input->shape.sizes,
                         input->strides,
                         input->shape.rank,
                         input->dtype,
                         immediate};
    return true;
}

static bool can_reuse_first_input(const Call *call) {
    const Tensor *first = call->inputs[0];
    for (int i = 1; i < call->input_count; i++)
        if (call->inputs[i] == first)
            return false;
    return tensor_is_exclusive(first) && tensor_is_whole(first) && !first->data->exposed && !first->data->read_only;
}

static void *place_result(Runtime *runtime, const Call *call, Tensor *result) {
    if (!call->consumes || !can_reuse_first_input(call))
        return data_allocate(runtime, result->data, runtime->device);
    data_release(runtime, result->data);
    result->data = call->inputs[0]->data;
    result->data->references++;
    data_keep_only(runtime, result->data, runtime->device);
    return data_address(runtime, result->data, runtime->device);
}

static inline Operand output_at(void *address, const Tensor *result) {
    return (Operand){address, result->shape.sizes, result->strides, result->shape.rank, result->dtype, false};
}

static bool run_now(Runtime *runtime, const Call *call, Tensor *result) {
    Scratch scratch;
    Operand *inputs = scratch_open(runtime, &scratch, (size_t)call->input_count, sizeof *inputs);
    Operand further[MAX_RESULTS - 1];
    bool done = inputs != NULL;
    for (int i = 0; done && i < call->input_count; i++)
        done = describe_input(runtime, call->inputs[i], primitive_is_elementwise(call->primitive), &inputs[i]);
    for (int i = 0; done && i < call->further_count; i++) {
        Tensor *other = call->further[i].tensor;
        further[i] = output_at(data_allocate(runtime, other->data, runtime->device), other);
        done = further[i].address != NULL;
    }
    if (done) {
        Operand output = output_at(place_result(runtime, call, result), result);
        Task task = {call->primitive, call->input_count, inputs, output, call->attributes, 0, further, NULL, NULL};
        Block *blocks[MAX_INPUTS];
        if (!primitive_is_elementwise(call->primitive) && call->input_count <= MAX_INPUTS && !call->consumes) {
            for (int i = 0; i < call->input_count; i++)
                blocks[i] = data_steady_block(call->inputs[i]->data);
            task.blocks = blocks;
        }
        if (runtime->device != runtime->cpu && descriptor_of(call->primitive)->fallible && runtime->hooks.site)
            task.site = runtime->hooks.site(runtime->hooks.owner);
        runtime->is_writing = call->consumes;
        done = task.output.address && kernel_run(runtime, runtime->device, &task);
        runtime->is_writing = false;
    }
    scratch_close(runtime, &scratch);
    return done;
}

static bool must_run_on_host(Device *device, const Call *call) {
    if (!primitive_is_host_only(call->primitive))
        return false;
    const Tensor *first = call->inputs[0];
    return !device->takes || !device->takes(device, call->primitive, first->dtype, &first->shape, call->attributes);
}

static inline __attribute__((always_inline)) bool run_or_record(Runtime *runtime, const Call *call, Tensor *result) {
    if (UNLIKELY(runtime->device != runtime->cpu) && must_run_on_host(runtime->device, call)) {
        Suspension suspension = runtime_suspend(runtime);
        bool done = run_now(runtime, call, result);
        runtime_resume(runtime, suspension);
        return done;
    }
    return runtime->recording_depth > 0 ? record(runtime, call, result->data) : run_now(runtime, call, result);
}

/* Gives an empty tensor its value, which needs no kernel. False for any other. */
static inline bool settle_empty(Tensor *result) {
    if (result->data->size == 0)
        result->data->host = result->data->small;
    return result->data->size == 0;
}

static bool execute_several(Runtime *runtime, const Call *call, Tensor *first) {
    bool are_empty = settle_empty(first);
    for (int i = 0; i < call->further_count; i++) {
        FurtherResult *further = &call->further[i];
        if (!(further->tensor = tensor_promise(runtime, further->dtype, &further->shape)))
            return false;
        are_empty &= settle_empty(further->tensor);
    }
    return are_empty || run_or_record(runtime, call, first);
}

static inline bool execute_one(Runtime *runtime, const Call *call, Tensor *result) {
    if (UNLIKELY(settle_empty(result)))
        return true;
    Data *narrowed =
        UNLIKELY(runtime->device != runtime->cpu) && call->primitive == PRIMITIVE_CAST ? narrowed_find(call) : NULL;
    if (narrowed) {
        data_release(runtime, result->data);
        result->data = narrowed;
        narrowed->references++;
        return true;
    }
    bool is_one_element = result->data->size == (size_t)dtype_size(call->dtype);
    if (is_one_element && primitive_is_elementwise(call->primitive) && compute_one(runtime, call, result->data))
        return true;
    return run_or_record(runtime, call, result);
}

Tensor *execute(Runtime *runtime, const Call *call) {
    Tensor *result = tensor_promise(runtime, call->dtype, &call->shape);
    if (UNLIKELY(!result))
        return NULL;
    if (UNLIKELY(call->further_count) ? execute_several(runtime, call, result) : execute_one(runtime, call, result))
        return result;
    tensor_release(runtime, result);
    return call_drop_further(runtime, call);
}
