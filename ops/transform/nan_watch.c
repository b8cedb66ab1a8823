#include "ops/transform/nan_watch.h"

#include "ops/dispatch/dispatch.h"
#include "ops/primitives/shorthand.h"

bool tensor_find_nan(Runtime *runtime, Tensor *tensor, bool *found) {
    if (*found || !tensor || !(dtype_is_float(tensor->dtype) || dtype_is_complex(tensor->dtype)))
        return true;
    while (tensor->beneath)
        tensor = tensor->beneath;
    size_t mark = temporaries_mark(runtime);
    struct Level *level = runtime->level;
    Autocast autocast = autocast_pause(runtime);
    runtime->level = NULL;
    Tensor *count = REDUCE(ADD, CAST(UNARY(IS_NAN, tensor), DTYPE_INT64), all_axes(tensor->shape.rank));
    Scalar item;
    bool done = count && tensor_item(runtime, count, &item);
    runtime->level = level;
    runtime->autocast = autocast;
    temporaries_release(runtime, mark);
    *found = done && scalar_is_nonzero(item);
    return done;
}

static bool find_in_inputs(Runtime *runtime, const Call *call, bool *found) {
    for (int i = 0; i < call->input_count; i++)
        if (!tensor_find_nan(runtime, call->inputs[i], found))
            return false;
    return true;
}

static bool check_results(Runtime *runtime, const Call *call, Tensor *result) {
    bool has_nan = false, had_nan = false, done = tensor_find_nan(runtime, result, &has_nan);
    for (int i = 0; done && i < call->further_count; i++)
        done = tensor_find_nan(runtime, call->further[i].tensor, &has_nan);
    if (!has_nan || !find_in_inputs(runtime, call, &had_nan))
        return done && !has_nan;
    return had_nan || error_set(&runtime->error, ERROR_FLOATING_POINT, "%s made a NaN, in a result of shape %s",
                                primitive_name(call->primitive), shape_text(&result->shape).text);
}

/* A call with no inputs makes a NaN only when told to, and one that consumes its input only moves elements. */
static Tensor *watch(Runtime *runtime, Call *call) {
    nan_watch_set(runtime, false);
    Tensor *result = dispatch_checked(runtime, call);
    if (result && call->input_count && !call->consumes && !check_results(runtime, call, result)) {
        tensor_release(runtime, result);
        result = call_drop_further(runtime, call);
    }
    nan_watch_set(runtime, true);
    return result;
}

void nan_watch_set(Runtime *runtime, bool is_on) {
    runtime->nan_watch = is_on ? watch : NULL;
}
