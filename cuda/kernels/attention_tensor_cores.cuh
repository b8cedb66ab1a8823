/* The matmuls of attention_tiles.cuh on tensor cores, for 16-bit floats whose rows are whole, aligned vectors.
 *
 * Each warp has 16 rows of the tile, and multiplies 16 by 16 elements with 16 by 8 at a time. All of those are made of
 * blocks of 8 by 8, of which lane 4g + t holds row g, at columns 2t and 2t + 1. The sums are held in the same way, so a
 * thread's scores are already where the second matmul wants its weights, and never pass through shared memory. */
#pragma once

#include "cuda/kernels/attention_tiles.cuh"

/* A lane's part of four blocks. */
struct Blocks {
    uint32_t pairs[4];
};

#ifdef __CUDA_ARCH__
/* Lanes 8i to 8i + 7 give the addresses of the rows of block i. */
template <bool TRANSPOSES> DEVICE Blocks load_blocks(const void *row) {
    const uint32_t address = (uint32_t)__cvta_generic_to_shared(row);
    uint32_t a, b, c, d;
    if constexpr (TRANSPOSES)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
                     : "r"(address)
                     : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
                     : "r"(address)
                     : "memory");
    return {{a, b, c, d}};
}

#define MULTIPLY_BLOCKS(type)                                                                                          \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                                                \
                 ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                                \
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                          \
                 : "r"(left.pairs[0]), "r"(left.pairs[1]), "r"(left.pairs[2]), "r"(left.pairs[3]), "r"(first),         \
                   "r"(second))

/* sums += left @ right.T. The left's blocks go down and then across; the right has `first` and `second` side by side.
 */
template <typename T>
DEVICE void multiply_blocks(float (&sums)[4], const Blocks &left, uint32_t first, uint32_t second) {
    if constexpr (is_same<T, Bfloat16>)
        MULTIPLY_BLOCKS("bf16");
    else
        MULTIPLY_BLOCKS("f16");
}

template <typename T> DEVICE uint32_t narrow_pair(float low, float high) {
    uint32_t pair;
    if constexpr (is_same<T, Bfloat16>)
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    else
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}
#else
template <bool TRANSPOSES> DEVICE Blocks load_blocks(const void *row) {
    Blocks blocks;
    emulator_ldmatrix(row, TRANSPOSES, blocks.pairs);
    return blocks;
}

template <typename T>
DEVICE void multiply_blocks(float (&sums)[4], const Blocks &left, uint32_t first, uint32_t second) {
    emulator_mma(is_same<T, Bfloat16>, sums, left.pairs, first, second);
}

template <typename T> static uint32_t narrow_pair(float low, float high) {
    return narrow<T>(low).bits | (uint32_t)narrow<T>(high).bits << 16;
}
#endif

template <typename T> struct TensorCores {
    using Element = T;
    using Real = float;
    static constexpr int ROWS = TENSOR_TILE_ROWS, COLUMNS = TENSOR_TILE_COLUMNS, HELD_ROWS = 2,
                         HELD_COLUMNS = COLUMNS / 4;
    static constexpr int ROW_THREADS = 4, VECTORS = COLUMNS / 8, STEPS = COLUMNS / 16;
    static_assert(ROWS == BLOCK_THREADS / WARP_THREADS * 16, "each warp has 16 rows");

    struct Share {
        float at[HELD_ROWS][HELD_COLUMNS];
    };

    struct alignas(16) Vector {
        uint32_t pairs[4];
    };

    /* Each row has one spare vector, so that the rows of a block lie in different banks. */
    struct Room {
        Vector left[ROWS][VECTORS + 1], right[COLUMNS][VECTORS + 1];
    };

    DEVICE int lane() {
        return (int)threadIdx.x % WARP_THREADS;
    }

    DEVICE int first_row() {
        return (int)threadIdx.x / WARP_THREADS * 16;
    }

    DEVICE int row(int i) {
        return first_row() + 8 * i + lane() / 4;
    }

    DEVICE int column(int j) {
        return j / 2 * 8 + lane() % 4 * 2 + j % 2;
    }

    DEVICE int result_column(int j) {
        return column(j);
    }

    template <int COUNT> DEVICE void load(Vector (&panel)[COUNT][VECTORS + 1], const Rows<T> &rows, Index start) {
        const int x = (int)threadIdx.x % VECTORS;
        UNROLL for (int step = 0; step < COUNT; step += BLOCK_THREADS / VECTORS) {
            const int y = step + (int)threadIdx.x / VECTORS;
            Vector vector = {};
            if (rows.first + y < rows.count && start + 8 * x < rows.width)
                vector = *(const Vector *)&rows.matrix.at(rows.first + y, start + 8 * x);
            panel[y][x] = vector;
        }
    }

    /* Adds to the 16 columns from 16 * `part` on. The right's blocks go across and then down. */
    DEVICE void multiply(Share &share, int part, const Blocks &left, const Blocks &right) {
        FOR_BELOW(half, 2) {
            const int j = 4 * part + 2 * half;
            float sums[] = {share.at[0][j], share.at[0][j + 1], share.at[1][j], share.at[1][j + 1]};
            multiply_blocks<T>(sums, left, right.pairs[2 * half], right.pairs[2 * half + 1]);
            FOR_BELOW(i, 4) {
                share.at[i / 2][j + i % 2] = sums[i];
            }
        }
    }

    DEVICE Share products(Room &room, const Rows<T> &left, const Rows<T> &right) {
        Share sum = {};
        NO_UNROLL for (Index start = 0; start < left.width; start += COLUMNS) {
            __syncthreads();
            load(room.left, left, start);
            load(room.right, right, start);
            __syncthreads();
            const int depth = (int)clamped(left.width - start, COLUMNS);
            for (int step = 0; 16 * step < depth; step++) {
                const Blocks lefts = load_blocks<false>(&room.left[first_row() + lane() % 16][2 * step + lane() / 16]);
                FOR_BELOW(part, STEPS) {
                    const int y = 16 * part + lane() / 16 * 8 + lane() % 8;
                    multiply(sum, part, lefts, load_blocks<false>(&room.right[y][2 * step + lane() / 8 % 2]));
                }
            }
        }
        return sum;
    }

    template <int CHUNKS>
    DEVICE void add_weighted(Room &room, Share (&sums)[CHUNKS], const Share &weights, const Rows<T> &terms,
                             Index start) {
        Blocks lefts[STEPS];
        FOR_BELOW(step, STEPS) FOR_BELOW(block, 4) {
            const int i = block % 2, j = 4 * step + block / 2 * 2;
            lefts[step].pairs[block] = narrow_pair<T>(weights.at[i][j], weights.at[i][j + 1]);
        }
        FOR_BELOW(chunk, CHUNKS) {
            const Index first_column = start + chunk * COLUMNS;
            __syncthreads();
            if (first_column >= terms.width)
                continue;
            load(room.right, terms, first_column);
            __syncthreads();
            FOR_BELOW(part, STEPS) {
                if (first_column + 16 * part >= terms.width)
                    continue;
                FOR_BELOW(step, STEPS) {
                    const Vector *own_row = &room.right[16 * step + lane() % 16][2 * part + lane() / 16];
                    multiply(sums[chunk], part, lefts[step], load_blocks<true>(own_row));
                }
            }
        }
    }
};
