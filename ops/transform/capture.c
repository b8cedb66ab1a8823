#include "ops/transform/capture.h"

#include "ops/dispatch/dispatch.h"
#include "ops/tensor/data.h"
#include "ops/transform/history.h"

Tensor *capture_unknown(Runtime *runtime, const Capture *capture, Dtype dtype, const Shape *shape) {
    Tensor *zeros = tensor_full(runtime, dtype, shape, scalar_integer(0));
    Tensor *unknown = zeros ? tensor_duplicate(runtime, zeros) : NULL;
    if (!unknown) {
        tensor_release(runtime, zeros);
        return NULL;
    }
    unknown->level = capture->level.number;
    unknown->batched = true;
    unknown->beneath = zeros;
    return unknown;
}

static Tensor *unknown_results(Runtime *runtime, const Capture *capture, Call *call) {
    for (int i = 0; i < call->further_count; i++) {
        FurtherResult *further = &call->further[i];
        if (!(further->tensor = capture_unknown(runtime, capture, further->dtype, &further->shape)))
            return NULL;
    }
    return capture_unknown(runtime, capture, call->dtype, &call->shape);
}

static Tensor *apply_in_capture(Runtime *runtime, Level *level, Call *call) {
    Capture *capture = (Capture *)level;
    bool is_unknown = descriptor_of(call->primitive)->draws;
    for (int i = 0; i < call->input_count; i++) {
        const Tensor *input = level_sight(level, call->inputs[i]);
        if (input->batched && input->level != level->number)
            return dispatch_checked(runtime, call); /* It has outlived its own level, and is refused there. */
        is_unknown |= input->batched;
    }
    runtime->level = NULL; /* The history has no part in it. Dispatch puts the levels back. */
    call->consumes = false;
    Tensor *results[MAX_RESULTS] = {is_unknown ? unknown_results(runtime, capture, call)
                                               : dispatch_checked(runtime, call)};
    for (int i = 0; i < call->further_count; i++)
        results[1 + i] = call->further[i].tensor;
    if (results[0] && capture->note(capture, call, results))
        return results[0];
    tensor_release(runtime, results[0]);
    return call_drop_further(runtime, call);
}

bool capture_begin(Runtime *runtime, Capture *capture) {
    if (runtime_is_transforming(runtime))
        return error_set(&runtime->error, ERROR_RUNTIME, "cannot export inside a gradient call, a vmap or an export");
    capture->level = (Level){.takes_draws = true, .takes_all = true, .apply = apply_in_capture};
    level_open(runtime, &capture->level);
    runtime->rewriter.pauses++;
    return true;
}

void capture_end(Runtime *runtime, Capture *capture) {
    runtime->rewriter.pauses--;
    level_close(runtime, &capture->level);
}
