/* cuBLASLt applies GELU as it stores a matmul, so the matmul's own result need never exist. Under a gradient it must,
 * and composites.c has both stored. */
#include "ops/dispatch/dispatch.h"
#include "ops/primitives/logical.h"
#include "ops/primitives/shorthand.h"
#include "ops/rewrite/rewrite.h"

static bool is_part(const Call *call, bool continues) {
    (void)continues;
    return call->primitive == PRIMITIVE_MATMUL && dtype_is_half(call->dtype);
}

static bool replace(Runtime *runtime, const Call *call, Tensor **result) {
    const Origin *origin = origin_if(runtime, call->inputs[0], PRIMITIVE_MATMUL);
    bool suits = ((const Composite *)call->attributes)->approximate && dtype_is_half(call->dtype);
    if (!origin || !suits || runtime->device == runtime->cpu || runtime->level)
        return false;
    const ActivatedMatmul matmul = {*(const Transposed *)origin->attributes, {.gelu = true}};
    Tensor *inputs[NAMED_INPUTS];
    for (int i = 0; i < origin->input_count; i++)
        inputs[i] = KEEP(tensor_retain(origin->inputs[i]));
    *result = KEEP(apply(runtime, PRIMITIVE_MATMUL, origin->input_count, inputs, &matmul, sizeof matmul));
    return true;
}

const Rewrite matmul_gelu_rewrite = {"gelu(x @ w + b)", is_part, PRIMITIVE_GELU, replace};
