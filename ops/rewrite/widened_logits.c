/* Cross entropy widens logits as it reads them. Given those that a script has widened first, it takes the 16-bit ones,
 * so that neither they nor their gradient is ever stored as float32. */
#include "ops/dispatch/dispatch.h"
#include "ops/primitives/shorthand.h"
#include "ops/rewrite/rewrite.h"

static bool is_widening(Primitive primitive, const Tensor *input, Dtype dtype) {
    return primitive == PRIMITIVE_CAST && dtype_is_half(input->dtype) && dtype == DTYPE_FLOAT32;
}

static bool is_reshape(Primitive primitive, const void *attributes) {
    return primitive == PRIMITIVE_VIEW && *(const ViewKind *)attributes == VIEW_RESHAPE;
}

static bool is_part(const Call *call, bool continues) {
    if (call->input_count != 1)
        return false;
    return is_widening(call->primitive, call->inputs[0], call->dtype) ||
           (continues && is_reshape(call->primitive, call->attributes));
}

static bool replace(Runtime *runtime, const Call *call, Tensor **result) {
    const Tensor *logits = call->inputs[0];
    const Origin *origin = origin_of(runtime, logits);
    while (origin && is_reshape(origin->primitive, origin->attributes))
        origin = origin_of(runtime, origin->inputs[0]);
    if (!origin || !is_widening(origin->primitive, origin->inputs[0], logits->dtype))
        return false;

    Tensor *inputs[] = {RESHAPE(KEEP(tensor_retain(origin->inputs[0])), &logits->shape), call->inputs[1]};
    Tensor *results[MAX_RESULTS];
    bool done = apply_several(runtime, PRIMITIVE_CROSS_ENTROPY, 2, inputs, NULL, 0, results);
    for (int i = 0; done && i < call->further_count; i++)
        call->further[i].tensor = tensor_retain(results[1 + i]);
    *result = done ? results[0] : NULL;
    return true;
}

const Rewrite widened_logits_rewrite = {"cross_entropy(float32(x), labels)", is_part, PRIMITIVE_CROSS_ENTROPY, replace};
