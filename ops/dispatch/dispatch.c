#include "ops/dispatch/dispatch.h"

#include "ops/dispatch/channels_last.h"
#include "ops/dispatch/level.h"

Tensor *execute_on_dense_inputs(Runtime *runtime, Call *call) {
    size_t mark = temporaries_mark(runtime);
    Tensor *const *given = call->inputs;
    Tensor *inputs[MAX_INPUTS];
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

static Tensor *refuse_escaped(Runtime *runtime, const Call *call, const Tensor *escaped) {
    if (tensor_is_unknown(escaped))
        refuse_unknown(runtime);
    else
        error_set(&runtime->error, ERROR_RUNTIME, "%s: a tensor that vmap batches is used outside that vmap",
                  primitive_name(call->primitive));
    return NULL;
}

static inline bool level_takes(const Level *level, const Call *call) {
    for (int i = 0; i < call->input_count; i++)
        if (level_follows(level, call->inputs[i]))
            return true;
    return level->takes_draws && (level->takes_all || descriptor_of(call->primitive)->draws);
}

static inline Tensor *perform(Runtime *runtime, Call *call, bool has_channels_last) {
    const Descriptor *descriptor = descriptor_of(call->primitive);
    if (descriptor->perform)
        return descriptor->perform(runtime, call);
    if (!descriptor->takes_strides)
        return execute_on_dense_inputs(runtime, call);
    return UNLIKELY(has_channels_last) ? execute_keeping_channels_last(runtime, call) : execute(runtime, call);
}

static Tensor *tag_if_new(const Call *call, Tensor *result) {
    bool is_new = result != NULL;
    for (int i = 0; i < call->input_count; i++)
        is_new &= result != call->inputs[i];
    if (is_new)
        result->is_tagged = true;
    return result;
}

static Tensor *perform_and_tag(Runtime *runtime, Call *call, bool has_channels_last) {
    Tensor *result = tag_if_new(call, perform(runtime, call, has_channels_last));
    for (int i = 0; result && i < call->further_count; i++)
        tag_if_new(call, call->further[i].tensor);
    return result;
}

static inline __attribute__((always_inline)) Tensor *pass_down(Runtime *runtime, Call *call) {
    Level *innermost = runtime->level;
    for (Level *level = innermost; level; level = level->outer) {
        if (level_takes(level, call) && !level->pauses) {
            runtime->level = level->outer;
            Tensor *result = level->apply(runtime, level, call);
            runtime->level = innermost;
            return result;
        }
    }
    bool has_channels_last = false, has_tag = false;
    for (int i = 0; i < call->input_count; i++) {
        if (UNLIKELY(call->inputs[i]->batched))
            return refuse_escaped(runtime, call, call->inputs[i]);
        has_channels_last |= layout_has_channels_last(&call->inputs[i]->layout);
        has_tag |= call->inputs[i]->is_tagged;
    }
    if (UNLIKELY(runtime->nan_watch))
        return runtime->nan_watch(runtime, call);
    if (UNLIKELY(has_tag))
        return perform_and_tag(runtime, call, has_channels_last);
    return perform(runtime, call, has_channels_last);
}

Tensor *dispatch_checked(Runtime *runtime, Call *call) {
    return pass_down(runtime, call);
}

/* No pattern starts with an elementwise call but a cast, so most calls need not be looked at. */
static inline bool may_be_in_pattern(const Runtime *runtime, const Call *call, bool has_origins) {
    bool may_start = !primitive_is_elementwise(call->primitive) || call->primitive == PRIMITIVE_CAST;
    if (runtime->recording_depth == 0 || (!has_origins && !may_start))
        return false;
    return runtime->fusion && !runtime->never_fuse && !runtime->rewriter.pauses;
}

Tensor *dispatch(Runtime *runtime, Call *call) {
    if (UNLIKELY(runtime->autocast.is_on))
        return dispatch_autocast(runtime, call);
    uint8_t origins = 0;
    for (int i = 0; i < call->input_count; i++) {
        if (UNLIKELY(!call->inputs[i]))
            return NULL;
        origins |= call->inputs[i]->origin;
    }
    if (!descriptor_of(call->primitive)->infer(runtime, call))
        return NULL;
    return may_be_in_pattern(runtime, call, origins) ? runtime->rewriter.dispatch(runtime, call)
                                                     : pass_down(runtime, call);
}

bool apply_several(Runtime *runtime, Primitive primitive, int input_count, Tensor *const inputs[],
                   const void *attributes, size_t attributes_size, Tensor *results[]) {
    FurtherResult further[MAX_RESULTS - 1] = {0};
    Call call;
    call_init(&call, primitive, input_count, inputs, attributes, attributes_size);
    call.further_count = primitive_result_count(primitive) - 1;
    call.further = further;
    bool done = (results[0] = temporary(runtime, dispatch(runtime, &call))) != NULL;
    for (int i = 0; i < call.further_count; i++)
        done &= (results[1 + i] = temporary(runtime, further[i].tensor)) != NULL;
    return done;
}
