/* A copy whose input and output have their neighbours along different axes. A block takes a square tile through shared
 * memory, so that both its reads and its writes are of neighbours. */
#pragma once

#include "cuda/kernels/prelude.cuh"

template <typename T> DEVICE void transpose(const TransposeArguments &a) {
    constexpr int STEP = BLOCK_THREADS / TRANSPOSE_TILE;
    constexpr int PADDING = sizeof(T) < 4 ? 4 / sizeof(T) : 1; /* It puts a column in different banks. */
    __shared__ T tile[TRANSPOSE_TILE][TRANSPOSE_TILE + PADDING];
    Index column_tile = blockIdx.x, row_tile = divide(&column_tile, a.column_tiles);
    const Index matrix = divide(&row_tile, a.row_tiles);
    const Place<2> place = locate(Place<2>{}, a.axes, (int)a.rank, matrix);
    const Index first_row = row_tile * TRANSPOSE_TILE, first_column = column_tile * TRANSPOSE_TILE;
    const int near = threadIdx.x % TRANSPOSE_TILE, start = threadIdx.x / TRANSPOSE_TILE;

    const T *input = (const T *)a.input + place.offsets[0] + first_row + near;
    UNROLL for (int i = 0; i < TRANSPOSE_TILE / STEP; i++) {
        const int far = start + i * STEP;
        if (first_row + near < a.rows && first_column + far < a.columns)
            tile[far][near] = input[(first_column + far) * a.input_stride];
    }
    __syncthreads();
    T *output = (T *)a.output + place.offsets[1] + first_column + near;
    UNROLL for (int i = 0; i < TRANSPOSE_TILE / STEP; i++) {
        const int far = start + i * STEP;
        if (first_row + far < a.rows && first_column + near < a.columns)
            output[(first_row + far) * a.output_stride] = tile[near][far];
    }
}
