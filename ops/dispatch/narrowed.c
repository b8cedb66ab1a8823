#include "ops/dispatch/narrowed.h"

#include "ops/dispatch/dispatch.h"
#include "ops/graph/recording.h"

static bool can_keep_copy(const Tensor *x) {
    return x->dtype == DTYPE_FLOAT32 && tensor_is_whole(x) && !x->data->exposed && !x->data->immediate;
}

Data *narrowed_find(const Call *call) {
    const Tensor *x = call->inputs[0];
    Data *data = x->data;
    if (!dtype_is_half(call->dtype) || !can_keep_copy(x) || (data->narrowed && data->narrow_dtype != call->dtype))
        return NULL;
    data->was_narrowed = true;
    data->narrow_dtype = call->dtype;
    return data->narrowed && data->narrowed->state != DATA_POISONED ? data->narrowed : NULL;
}

bool narrowed_pass_on(Runtime *runtime, const Tensor *old, Tensor *value) {
    const Data *from = old->data;
    Data *to = value->data;
    /* An optimizer may write a weight more than once. */
    bool is_wanted = from->was_narrowed || (from->narrowed && from->state == DATA_PENDING);
    bool is_updating = runtime->recording->journal.open_updates > 0 && runtime->recording_depth > 0 && !runtime->level;
    if (LIKELY(!is_wanted) || !is_updating || to->state != DATA_PENDING || to->narrowed || !can_keep_copy(value))
        return true;
    const Dtype dtype = from->narrow_dtype;
    Tensor *copy = apply(runtime, PRIMITIVE_CAST, 1, &value, &dtype, sizeof dtype);
    if (!copy)
        return false;
    to->was_narrowed = false;
    to->narrow_dtype = dtype;
    to->narrowed = copy->data;
    copy->data->references++;
    tensor_release(runtime, copy);
    return true;
}
