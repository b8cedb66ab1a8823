/* One element picked from each row of a log-softmax is minus a cross entropy. */
#include "ops/primitives/logical.h"
#include "ops/primitives/shorthand.h"
#include "ops/rewrite/rewrite.h"

static bool is_part(const Call *call, bool continues) {
    (void)continues;
    return call->primitive == PRIMITIVE_LOG_SOFTMAX;
}

static bool replace(Runtime *runtime, const Call *call, Tensor **result) {
    Tensor *log_probabilities = call->inputs[0], *index = call->inputs[1];
    const Origin *origin = origin_if(runtime, log_probabilities, PRIMITIVE_LOG_SOFTMAX);
    int last = call->shape.rank - 1;
    bool picks_one = ((const AxisAttributes *)call->attributes)->axis == last && call->shape.sizes[last] == 1;
    if (!origin || !picks_one || ((const Composite *)origin->attributes)->axes != 1u << last ||
        tensor_count(log_probabilities) == 0)
        return false;

    Tensor *logits = KEEP(tensor_retain(origin->inputs[0]));
    origins_bypass(runtime, 1, &log_probabilities);
    Shape rows = call->shape;
    rows.rank--;
    Tensor *losses = KEEP(tensor_cross_entropy(runtime, logits, RESHAPE(index, &rows)));
    /* Negating a loss of 0 would give -0. */
    *result = CAST(FROM(SUBTRACT, 0, RESHAPE(losses, &call->shape)), call->dtype);
    return true;
}

const Rewrite cross_entropy_rewrite = {"gather(log_softmax(x), labels)", is_part, PRIMITIVE_GATHER, replace};
