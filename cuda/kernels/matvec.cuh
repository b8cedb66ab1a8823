/* A few rows by the transposes of some weights, at the speed at which those can be read. A warp makes one column of the
 * output. Its threads take the row of the weight in turn, each PIECES runs of MATVEC_RUN at a time. */
#pragma once

#include "cuda/kernels/combine.cuh"

template <typename T> struct alignas(16) Run { T values[MATVEC_RUN]; };

template <typename T> struct Plain {
    using Element = T; /* Of x and of the output. */
    static constexpr int PIECES = 1;
    DEVICE int start_of(int chunk, int) {
        return chunk * MATVEC_RUN;
    }
    DEVICE void load(const char *row, int chunk, float (&weights)[PIECES][MATVEC_RUN]) {
        const Run<T> run = ((const Run<T> *)row)[chunk];
        UNROLL for (int i = 0; i < MATVEC_RUN; i++) {
            weights[0][i] = widen(run.values[i]);
        }
    }
};

/* The blocks of ops/device/attributes.h, which are aligned to two bytes. A chunk is eight bytes of codes. */
template <int BITS> struct Quantized {
    using Element = float;
    static constexpr int PIECES = 8 / BITS, BLOCK = 32, CHUNKS = BLOCK / MATVEC_RUN / PIECES;
    DEVICE int start_of(int chunk, int piece) {
        return chunk / CHUNKS * BLOCK + chunk % CHUNKS * MATVEC_RUN + piece * (BLOCK / 2);
    }
    DEVICE void load(const char *row, int chunk, float (&weights)[PIECES][MATVEC_RUN]) {
        const uint16_t *block = (const uint16_t *)row + chunk / CHUNKS * (1 + CHUNKS * MATVEC_RUN / 2);
        const float scale = float_from_float16(block[0]);
        UNROLL for (int i = 0; i < MATVEC_RUN; i++) {
            const uint8_t code = (uint8_t)(block[1 + chunk % CHUNKS * (MATVEC_RUN / 2) + i / 2] >> i % 2 * 8);
            UNROLL for (int piece = 0; piece < PIECES; piece++) {
                weights[piece][i] = scale * (float)(BITS == 8 ? (int8_t)code : (code >> 4 * piece & 15) - 8);
            }
        }
    }
};

template <typename Weights> DEVICE void dequantize(const QuantizedArguments &a) {
    constexpr int BLOCK_BYTES = 2 + Weights::CHUNKS * MATVEC_RUN;
    FOR_EACH(item, a.count) {
        const int64_t block = item / Weights::CHUNKS;
        const int chunk = item % Weights::CHUNKS;
        float weights[Weights::PIECES][MATVEC_RUN];
        Weights::load((const char *)a.weight + block * BLOCK_BYTES, chunk, weights);
        UNROLL for (int piece = 0; piece < Weights::PIECES; piece++) {
            *(Run<float> *)(a.output + block * Weights::BLOCK + Weights::start_of(chunk, piece)) =
                from_bytes<Run<float>>(weights[piece]);
        }
    }
}

template <typename Weights, int ROWS> DEVICE void matvec(const MatvecArguments &a) {
    using T = typename Weights::Element;
    int number = 0, first_block = 0;
    while ((int)blockIdx.x >= a.matrices[number].end_block)
        first_block = a.matrices[number++].end_block;
    const MatvecMatrix &matrix = a.matrices[number];
    const int lane = threadIdx.x % WARP_THREADS;
    const int column = ((int)blockIdx.x - first_block) * (BLOCK_THREADS / WARP_THREADS) + threadIdx.x / WARP_THREADS;
    if (column >= matrix.columns)
        return;

    const char *weight_row = (const char *)matrix.weight + column * matrix.row_bytes;
    float sums[ROWS] = {};
    UNROLL_BY_FOUR for (int chunk = lane; chunk < a.depth / (MATVEC_RUN * Weights::PIECES); chunk += WARP_THREADS) {
        float weights[Weights::PIECES][MATVEC_RUN];
        Weights::load(weight_row, chunk, weights);
        UNROLL for (int row = 0; row < ROWS; row++) {
            const T *x = (const T *)a.x + (row < a.rows ? row : 0) * a.x_stride;
            UNROLL for (int piece = 0; piece < Weights::PIECES; piece++) {
                const Run<T> run = *(const Run<T> *)(x + Weights::start_of(chunk, piece));
                UNROLL for (int i = 0; i < MATVEC_RUN; i++) {
                    sums[row] = __fmaf_rn(widen(run.values[i]), weights[piece][i], sums[row]);
                }
            }
        }
    }
    UNROLL for (int row = 0; row < ROWS; row++) {
        UNROLL for (int distance = 1; distance < WARP_THREADS; distance *= 2) {
            sums[row] += exchange_in_warp(sums[row], distance);
        }
        if (lane != 0 || row >= a.rows)
            continue;
        if (matrix.addend)
            sums[row] += widen(
                ((const T *)matrix.addend)[row * matrix.addend_row_stride + column * matrix.addend_column_stride]);
        ((T *)matrix.output)[(int64_t)row * matrix.columns + column] = narrow<T>(sums[row]);
    }
}
