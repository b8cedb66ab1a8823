/* The plain matmul, for what cuBLASLt does not take. A block makes one square tile of the output. */
#pragma once

#include "cuda/kernels/combine.cuh"

static_assert(MATMUL_TILE * MATMUL_TILE == BLOCK_THREADS, "a thread makes one element of a tile");

template <typename T>
DEVICE Wide<T> matrix_element(const StridedMatrices &matrices, Index batch, Index row, Index column) {
    const T *matrix = (const T *)matrices.address + batch * matrices.spacing;
    return widen(matrix[row * matrices.row_stride + column * matrices.column_stride]);
}

/* For when cuBLASLt has no such epilogue. (1 + tanh(u)) / 2 is the sigmoid of 2u. */
template <typename T> DEVICE void gelu(const GeluArguments &a) {
    constexpr float SLOPE = 1.5957691216057308f, CUBIC = 0.044715f;
    FOR_EACH(item, a.count) {
        const float x = widen(((const T *)a.input)[item]);
        ((T *)a.output)[item] = narrow<T>(formula_SIGMOID_float32((x * x * (SLOPE * CUBIC) + SLOPE) * x) * x);
    }
}

template <typename T> DEVICE void matmul(const MatmulArguments &a) {
    __shared__ Wide<T> left[MATMUL_TILE][MATMUL_TILE], right[MATMUL_TILE][MATMUL_TILE];
    Index tile_column = blockIdx.x, tile_row = divide(&tile_column, a.tile_columns);
    const Index batch = divide(&tile_row, a.tile_rows);
    const int y = threadIdx.x / MATMUL_TILE, x = threadIdx.x % MATMUL_TILE;
    const Index row = tile_row * MATMUL_TILE + y, column = tile_column * MATMUL_TILE + x;

    Wide<T> sum = {};
    for (Index first = 0; first < a.k; first += MATMUL_TILE) {
        left[y][x] = row < a.m && first + x < a.k ? matrix_element<T>(a.left, batch, row, first + x) : Wide<T>();
        right[y][x] =
            first + y < a.k && column < a.n ? matrix_element<T>(a.right, batch, first + y, column) : Wide<T>();
        __syncthreads();
        Wide<T> part = {};
        UNROLL for (int i = 0; i < MATMUL_TILE; i++) {
            part = Add::apply(part, Multiply::apply(left[y][i], right[i][x]));
        }
        sum = Add::apply(sum, part);
        __syncthreads();
    }
    if (row < a.m && column < a.n) {
        T *output = (T *)a.output + (batch * a.m + row) * a.n + column;
        *output = narrow<T>(a.accumulate ? Add::apply(sum, widen(*output)) : sum);
    }
}
