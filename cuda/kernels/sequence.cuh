/* The kernels that make an array from nothing but each element's place. */
#pragma once

#include "cuda/kernels/prelude.cuh"

#include "ops/device/formulas/random.h"

DEVICE void iota(const SequenceArguments &a) {
    FOR_EACH(item, a.count) {
        ((int64_t *)a.output)[item] = item;
    }
}

template <typename T, auto from_block> DEVICE void draw(const SequenceArguments &a) {
    constexpr int LANES = sizeof(RandomBlock) / sizeof(T);
    FOR_EACH(item, (a.count + LANES - 1) / LANES) {
        const RandomBlock block = philox(a.seed, a.draw, item);
        UNROLL for (int lane = 0; lane < LANES; lane++) {
            if (item * LANES + lane < a.count)
                ((T *)a.output)[item * LANES + lane] = from_block(block, lane);
        }
    }
}
