/* Quantised weights, which are turned into floats in registers. */
#pragma once

#include "cuda/kernels/prelude.cuh"

/* A block is as long as a warp is wide. */
enum { BLOCK_WEIGHTS = WARP_THREADS };

/* Weight `place` of a block: see ops/device/attributes.h. */
template <int BITS> DEVICE float quantized_weight(const void *blocks, Index number, int place) {
    const uint8_t *block = (const uint8_t *)blocks + (int64_t)number * (2 + BLOCK_WEIGHTS * BITS / 8);
    const float scale = float_from_float16((uint16_t)(block[0] | block[1] << 8));
    if constexpr (BITS == 8)
        return scale * (float)(int8_t)block[2 + place];
    else
        return scale * (float)((block[2 + place % 16] >> place / 16 * 4 & 15) - 8);
}

template <int BITS> DEVICE void dequantize(const QuantizedArguments &a) {
    FOR_EACH(item, a.count) {
        a.output[item] = quantized_weight<BITS>(a.weight, item / BLOCK_WEIGHTS, item % BLOCK_WEIGHTS);
    }
}

/* A warp makes one element of the output. */
template <int BITS> DEVICE void quantized_matmul(const QuantizedArguments &a) {
    FOR_EACH(item, a.count) {
        const int place = item % WARP_THREADS;
        Index column = item / WARP_THREADS;
        const Index row = divide(&column, a.columns);
        const float *x = a.x + row * a.blocks * BLOCK_WEIGHTS + place;
        float sum = 0;
        UNROLL_BY_FOUR for (Index block = 0; block < a.blocks; block++) {
            sum += x[block * BLOCK_WEIGHTS] * quantized_weight<BITS>(a.weight, column * a.blocks + block, place);
        }
        UNROLL for (int distance = 1; distance < WARP_THREADS; distance *= 2) {
            sum += __uint_as_float(__shfl_xor_sync(0xffffffffu, __float_as_uint(sum), distance));
        }
        if (place == 0)
            a.output[item / WARP_THREADS] = sum;
    }
}
