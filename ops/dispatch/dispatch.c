#include "ops/dispatch/dispatch.h"

#include "ops/call/kernel.h"
#include "ops/dispatch/level.h"
#include "ops/graph/recording.h"
#include "ops/tensor/data.h"

Tensor *dispatch(Runtime *runtime, Call *call) {
    for (int i = 0; i < call->input_count; i++)
        if (UNLIKELY(!call->inputs[i]))
            return NULL;
    return descriptor_of(call->primitive)->infer(runtime, call) ? dispatch_checked(runtime, call) : NULL;
}

static Tensor *execute_on_dense_inputs(Runtime *runtime, Call *call) {
    size_t mark = temporaries_mark(runtime);
    Tensor *const *given = call->inputs;
    Tensor *inputs[NAMED_INPUTS];
    bool copied = true;
    for (int i = 0; copied && i < call->input_count; i++) {
        inputs[i] = given[i];
        if (!layout_is_dense(&given[i]->layout))
            copied = (inputs[i] = temporary(runtime, apply(runtime, PRIMITIVE_COPY, 1, &given[i], NULL, 0))) != NULL;
    }
    call->inputs = inputs;
    Tensor *result = copied ? execute(runtime, call) : NULL;
    call->inputs = given;
    temporaries_release(runtime, mark);
    return result;
}

static Tensor *refuse_escaped(Runtime *runtime, const Call *call) {
    error_set(&runtime->error, ERROR_RUNTIME, "%s: a tensor that vmap batches is used outside that vmap",
              primitive_name(call->primitive));
    return NULL;
}

Tensor *dispatch_checked(Runtime *runtime, Call *call) {
    Level *innermost = runtime->level;
    for (Level *level = innermost; level; level = level->outer) {
        for (int i = 0; i < call->input_count; i++) {
            if (level_follows(level, call->inputs[i]) && !level->pauses) {
                runtime->level = level->outer;
                Tensor *result = level->apply(runtime, level, call);
                runtime->level = innermost;
                return result;
            }
        }
    }
    for (int i = 0; i < call->input_count; i++)
        if (UNLIKELY(call->inputs[i]->batched))
            return refuse_escaped(runtime, call);

    const Descriptor *descriptor = descriptor_of(call->primitive);
    if (descriptor->perform)
        return descriptor->perform(runtime, call);
    return descriptor->takes_strides ? execute(runtime, call) : execute_on_dense_inputs(runtime, call);
}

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
    return tensor_is_exclusive(first) && tensor_is_whole(first) && !first->data->exposed;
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

static bool run_now(Runtime *runtime, const Call *call, Tensor *result) {
    Scratch scratch;
    Operand *inputs = scratch_open(runtime, &scratch, (size_t)call->input_count, sizeof *inputs);
    bool done = inputs != NULL;
    for (int i = 0; done && i < call->input_count; i++)
        done = describe_input(runtime, call->inputs[i], primitive_is_elementwise(call->primitive), &inputs[i]);
    if (done) {
        Task task = {call->primitive,
                     call->input_count,
                     inputs,
                     {place_result(runtime, call, result), result->shape.sizes, result->strides, result->shape.rank,
                      result->dtype, false},
                     call->attributes,
                     0};
        if (runtime->device != runtime->cpu && descriptor_of(call->primitive)->fallible && runtime->hooks.site)
            task.site = runtime->hooks.site(runtime->hooks.owner);
        runtime->is_writing = call->consumes;
        done = task.output.address && kernel_run(runtime, runtime->device, &task);
        runtime->is_writing = false;
    }
    scratch_close(runtime, &scratch);
    return done;
}

Tensor *execute(Runtime *runtime, const Call *call) {
    Tensor *result = tensor_promise(runtime, call->dtype, &call->shape);
    if (UNLIKELY(!result))
        return NULL;
    Data *data = result->data;
    if (UNLIKELY(data->size == 0)) {
        data->host = data->small;
        return result;
    }
    if (data->size == (size_t)dtype_size(call->dtype) && primitive_is_elementwise(call->primitive) &&
        compute_one(runtime, call, data))
        return result;
    if (runtime->recording_depth > 0 ? record(runtime, call, data) : run_now(runtime, call, result))
        return result;
    tensor_release(runtime, result);
    return NULL;
}
