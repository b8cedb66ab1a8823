/* Automatic mixed precision: matmuls and convolutions narrow their inputs, and what needs range or sums many terms
 * widens them. All else computes in the dtype that it is given. */
#include "ops/dispatch/dispatch.h"

#include "ops/device/attributes.h"

static bool narrows(Primitive primitive) {
    return primitive == PRIMITIVE_MATMUL || primitive == PRIMITIVE_CONVOLVE ||
           primitive == PRIMITIVE_CONVOLVE_TRANSPOSED;
}

static bool widens(Primitive primitive) {
    switch (primitive) {
    case PRIMITIVE_SCAN:
    case PRIMITIVE_POWER:
    case PRIMITIVE_SQUARE:
    case PRIMITIVE_RSQRT:
    case PRIMITIVE_EXP:
    case PRIMITIVE_EXPM1:
    case PRIMITIVE_LOG:
    case PRIMITIVE_LOG1P:
    case PRIMITIVE_LOG2:
    case PRIMITIVE_LOG10:
    case PRIMITIVE_TAN:
    case PRIMITIVE_ASIN:
    case PRIMITIVE_ACOS:
    case PRIMITIVE_SINH:
    case PRIMITIVE_COSH:
    case PRIMITIVE_ERFINV:
    case PRIMITIVE_SOFTMAX:
    case PRIMITIVE_LOG_SOFTMAX:
    case PRIMITIVE_NORMALIZE: return true;
    default: return false;
    }
}

static Tensor *dispatch_in(Runtime *runtime, Call *call, Dtype dtype) {
    size_t mark = temporaries_mark(runtime);
    Tensor *const *given = call->inputs;
    Tensor *inputs[NAMED_INPUTS];
    for (int i = 0; i < call->input_count; i++) {
        inputs[i] = given[i];
        bool may_change = inputs[i] && (inputs[i]->dtype == DTYPE_FLOAT32 || dtype_is_half(inputs[i]->dtype));
        if (may_change && inputs[i]->dtype != dtype)
            inputs[i] = temporary(runtime, apply(runtime, PRIMITIVE_CAST, 1, &given[i], &dtype, sizeof dtype));
    }
    call->inputs = inputs;
    Tensor *result = dispatch(runtime, call);
    call->inputs = given;
    temporaries_release(runtime, mark);
    return result;
}

static Tensor *dispatch_reduction(Runtime *runtime, Call *call) {
    const ReduceAttributes *given = call->attributes;
    if (given->combine >= COMBINE_MAXIMUM || !dtype_is_half(given->dtype))
        return dispatch(runtime, call);
    ReduceAttributes wide = *given;
    wide.dtype = DTYPE_FLOAT32;
    call->attributes = &wide;
    Tensor *result = dispatch_in(runtime, call, DTYPE_FLOAT32);
    call->attributes = given;
    return result;
}

static Tensor *dispatch_by_kind(Runtime *runtime, Call *call, Dtype narrow) {
    if (call->primitive == PRIMITIVE_REDUCE)
        return dispatch_reduction(runtime, call);
    if (narrows(call->primitive))
        return dispatch_in(runtime, call, narrow);
    return widens(call->primitive) ? dispatch_in(runtime, call, DTYPE_FLOAT32) : dispatch(runtime, call);
}

Tensor *dispatch_autocast(Runtime *runtime, Call *call) {
    Autocast autocast = autocast_pause(runtime);
    Tensor *result = dispatch_by_kind(runtime, call, autocast.narrow);
    runtime->autocast = autocast;
    return result;
}
