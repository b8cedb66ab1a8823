/* Quantised weights. They take no gradient, but pass one on to what they multiply. */
#include "ops/dispatch/dispatch.h"
#include "ops/primitives/shorthand.h"

static bool are_blocks(const Tensor *x) {
    return x->dtype == DTYPE_UINT8 && x->shape.rank >= 2 && quantized_bits(x->shape.sizes[x->shape.rank - 1]);
}

static bool infer_dequantize(Runtime *runtime, Call *call) {
    const Tensor *blocks = call->inputs[0];
    if (!are_blocks(blocks))
        return error_set(&runtime->error, ERROR_VALUE,
                         "dequantize: expected uint8 blocks of shape (..., n, 34) or (..., n, 18), not a %s tensor of "
                         "shape %s",
                         dtype_name(blocks->dtype), shape_text(&blocks->shape).text);
    call->dtype = DTYPE_FLOAT32;
    call->shape = blocks->shape;
    call->shape.rank--;
    call->shape.sizes[call->shape.rank - 1] *= QUANTIZED_BLOCK;
    return shape_check(&call->shape, &runtime->error);
}

const Descriptor dequantize_descriptor = {
    .name = "dequantize",
    .infer = infer_dequantize,
    .batch = batch_in_front,
};

Tensor *tensor_dequantize(Runtime *runtime, Tensor *blocks) {
    return apply(runtime, PRIMITIVE_DEQUANTIZE, 1, &blocks, NULL, 0);
}

static Tensor *quantized_matmul(Runtime *runtime, Tensor *x, Tensor *blocks) {
    return KEEP(apply(runtime, PRIMITIVE_QUANTIZED_MATMUL, 2, (Tensor *[]){x, blocks}, NULL, 0));
}

static bool infer_quantized_matmul(Runtime *runtime, Call *call) {
    call->dtype = DTYPE_FLOAT32;
    call->shape = call->inputs[0]->shape;
    call->shape.sizes[call->shape.rank - 1] = call->inputs[1]->shape.sizes[0];
    return shape_check(&call->shape, &runtime->error);
}

/* The rounding of x counts for nothing. */
static Tensor *quantized_matmul_gradient(Runtime *runtime, Backward *backward) {
    return KEEP(tensor_matmul(runtime, backward->gradient, KEEP(tensor_dequantize(runtime, backward->b)), NULL));
}

static Tensor *batch_quantized_matmul(Runtime *runtime, const Batching *batching) {
    if (batching_has(batching, 1))
        return batch_one_by_one(runtime, batching);
    return quantized_matmul(runtime, batching->inputs[0], batching->inputs[1]);
}

const Descriptor quantized_matmul_descriptor = {
    .name = "quantized_matmul",
    .infer = infer_quantized_matmul,
    .gradient = quantized_matmul_gradient,
    .needs = {FLOWS | SAVE_B},
    .batch = batch_quantized_matmul,
};

Tensor *tensor_quantized_linear(Runtime *runtime, Tensor *x, Tensor *blocks, Tensor *bias) {
    if (!x || !blocks)
        return NULL;
    int64_t features = blocks->shape.sizes[1] * QUANTIZED_BLOCK;
    if (x->shape.rank == 0 || x->shape.sizes[x->shape.rank - 1] != features)
        return REFUSE(VALUE, "dense: a quantised weight takes %lld features, but the input has the shape %s",
                      (long long)features, shape_text(&x->shape).text);
    size_t mark = temporaries_mark(runtime);
    Dtype dtype = dtype_is_float(x->dtype) ? x->dtype : dtype_promote(x->dtype, DTYPE_FLOAT32);
    if (features == 0 || dtype_promote(dtype, DTYPE_FLOAT32) != DTYPE_FLOAT32) {
        Tensor *weight = CAST(KEEP(tensor_dequantize(runtime, blocks)), dtype);
        return give(runtime, mark, KEEP(tensor_linear(runtime, x, weight, bias)));
    }
    Tensor *result = quantized_matmul(runtime, CAST(x, DTYPE_FLOAT32), blocks);
    if (bias) {
        result = ADD(result, WIDEN(bias));
        dtype = dtype_promote(dtype, bias->dtype);
    }
    return give(runtime, mark, CAST(result, dtype));
}
