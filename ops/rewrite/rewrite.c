#include "ops/rewrite/rewrite.h"

#include "ops/dispatch/dispatch.h"
#include "ops/graph/recording.h"

/* The table. The first row that matches wins. */
static const Rewrite *const rewrites[] = {&attention_rewrite, &cross_entropy_rewrite, &widened_logits_rewrite,
                                          &matmul_gelu_rewrite};

static bool try_rewrite(Runtime *runtime, const Rewrite *rewrite, const Call *call, Tensor **result) {
    Recording *recording = runtime->recording;
    size_t mark = temporaries_mark(runtime), first_node = recording->nodes.count;
    runtime->rewriter.pauses++;
    bool matches = rewrite->replace(runtime, call, result);
    runtime->rewriter.pauses--;
    if (matches) {
        tensor_retain(*result);
        runtime->counters.rewrites++;
        for (size_t node = first_node; node < recording->nodes.count; node++)
            recording->details.items[node].rewritten_from = rewrite->pattern;
    }
    temporaries_release(runtime, mark);
    return matches;
}

Tensor *rewrite_or_dispatch(Runtime *runtime, Call *call) {
    if (call->input_count > NAMED_INPUTS)
        return dispatch_checked(runtime, call);
    bool continues = false, is_part = false;
    for (int i = 0; i < call->input_count; i++)
        continues |= origin_of(runtime, call->inputs[i]) != NULL;

    Tensor *result;
    for (size_t i = 0; i < COUNT_OF(rewrites); i++) {
        if (continues && rewrites[i]->last == call->primitive && try_rewrite(runtime, rewrites[i], call, &result))
            return result;
        is_part = is_part || rewrites[i]->is_part(call, continues);
    }
    result = dispatch_checked(runtime, call);
    if (result && is_part)
        origin_note(runtime, call, result);
    return result;
}
