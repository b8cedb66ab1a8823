/* The matmuls of attention_tiles.cuh by ordinary multiply-adds, for any dtype and strides.
 *
 * The threads of a block form a square of SIDE by SIDE. With a SPAN of 4, as floats have, thread (y, x) holds the
 * scores of rows 4y to 4y + 3 at columns x, x + 16, x + 32 and x + 48; and of each chunk of a result, the same rows at
 * columns 4x to 4x + 3. Every read of shared memory is then of 16 bytes, and meets no bank conflict. */
#pragma once

#include "cuda/kernels/attention_tiles.cuh"

template <typename T> struct PlainCores {
    using Element = T;
    using Real = Wide<T>;
    static constexpr int SIDE = 16, ROWS = PLAIN_TILE_BYTES / sizeof(Real), COLUMNS = ROWS, SPAN = ROWS / SIDE;
    static constexpr int HELD_ROWS = SPAN, HELD_COLUMNS = SPAN, ROW_THREADS = SIDE, DEPTH = COLUMNS / 2;
    static_assert(SIDE * SIDE == BLOCK_THREADS, "the threads form a square");

    struct Share {
        Real at[SPAN][SPAN];
    };

    struct alignas(16) Vector {
        Real items[SPAN];
    };

    /* Each row has one spare vector, so that neighbouring rows start in different banks. */
    template <int WIDTH> struct Panel { Vector vectors[ROWS][WIDTH / SPAN + 1]; };

    struct Room {
        union {
            Panel<DEPTH> factors[2];
            Panel<COLUMNS> terms;
        };
        Panel<COLUMNS> weights;
    };

    DEVICE int row(int i) {
        return (int)threadIdx.x / SIDE * SPAN + i;
    }

    DEVICE int column(int j) {
        return (int)threadIdx.x % SIDE + j * SIDE;
    }

    DEVICE int result_column(int j) {
        return column(0) * SPAN + j;
    }

    template <int WIDTH> DEVICE void put(Panel<WIDTH> &panel, int y, int x, Real value) {
        panel.vectors[y][x / SPAN].items[x % SPAN] = value;
    }

    template <int WIDTH> DEVICE void load(Panel<WIDTH> &panel, const Rows<T> &rows, Index start) {
        const int x = (int)threadIdx.x % WIDTH;
        UNROLL for (int step = 0; step < ROWS; step += BLOCK_THREADS / WIDTH) {
            const int y = step + (int)threadIdx.x / WIDTH;
            bool is_inside = rows.first + y < rows.count && start + x < rows.width;
            put(panel, y, x, is_inside ? widen(rows.matrix.at(rows.first + y, start + x)) : 0);
        }
    }

    DEVICE Share products(Room &room, const Rows<T> &left, const Rows<T> &right) {
        Share sum = {};
        NO_UNROLL for (Index start = 0; start < left.width; start += DEPTH) {
            __syncthreads();
            load(room.factors[0], left, start);
            load(room.factors[1], right, start);
            __syncthreads();
            const int depth = (int)clamped(left.width - start, DEPTH), y = row(0), x = column(0);
            for (int step = 0; step * SPAN < depth; step++) {
                Vector lefts[SPAN], rights[SPAN];
                FOR_BELOW(i, SPAN) {
                    lefts[i] = room.factors[0].vectors[y + i][step];
                    rights[i] = room.factors[1].vectors[x + i * SIDE][step];
                }
                FOR_BELOW(k, SPAN) FOR_BELOW(i, SPAN) FOR_BELOW(j, SPAN) {
                    sum.at[i][j] = multiply_add(lefts[i].items[k], rights[j].items[k], sum.at[i][j]);
                }
            }
        }
        return sum;
    }

    DEVICE void add_panels(const Room &room, Share &sum, int depth) {
        const int y = row(0), x = column(0);
        for (int step = 0; step * SPAN < depth; step++) {
            Vector lefts[SPAN], rights[SPAN];
            FOR_BELOW(i, SPAN) {
                lefts[i] = room.weights.vectors[y + i][step];
                rights[i] = room.terms.vectors[step * SPAN + i][x];
            }
            FOR_BELOW(k, SPAN) FOR_BELOW(i, SPAN) FOR_BELOW(j, SPAN) {
                sum.at[i][j] = multiply_add(lefts[i].items[k], rights[k].items[j], sum.at[i][j]);
            }
        }
    }

    template <int CHUNKS>
    DEVICE void add_weighted(Room &room, Share (&sums)[CHUNKS], const Share &weights, const Rows<T> &terms,
                             Index start) {
        __syncthreads();
        FOR_BELOW(i, SPAN) FOR_BELOW(j, SPAN) {
            put(room.weights, row(i), column(j), weights.at[i][j]);
        }
        FOR_BELOW(chunk, CHUNKS) {
            const Index first_column = start + chunk * COLUMNS;
            if (first_column >= terms.width)
                continue;
            if (chunk > 0)
                __syncthreads();
            load(room.terms, terms, first_column);
            __syncthreads();
            if (first_column + result_column(0) < terms.width)
                add_panels(room, sums[chunk], (int)clamped(terms.count - terms.first, COLUMNS));
        }
    }
};
