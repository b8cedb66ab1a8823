/* One matmul, as matmul_plan.c cuts it up and matmul.c runs it. */
#pragma once

#include "ops/cpu/space.h"

typedef struct Matrices {
    int64_t rows, columns, depth;
    Stream a, b, addend, c;
    int64_t first_column; /* Of a tile, in the whole. */
} Matrices;

enum { A, B, ADDEND, C };

/* How many rows of an unpacked b are read side by side. */
enum { STREAMED_DEPTH = 32 };

typedef enum Strategy {
    STRATEGY_PACKED,   /* b is packed into panels, a block at a time: the way for large matrices. */
    STRATEGY_IN_PLACE, /* b is read where it lies, because it is small or meets few rows. */
    STRATEGY_DOTS,     /* Each element is the dot product of a dense row and a dense column. */
    STRATEGY_TURNED,   /* Each tile is done transposed, so that the small a is packed and the large b is not. */
    STRATEGY_ROWS,     /* Each of a few rows is a weighted sum of the dense rows of a 16-bit b. */
} Strategy;

typedef struct Job {
    Cpu *cpu;
    const VectorSet *vectors;
    const VectorKernels *kernels; /* NULL for integers and complex numbers. */
    Dtype dtype;                  /* In which it is computed. */
    Dtype stored, result;         /* Of a and b, and of the addend and c. */
    Matrices whole;
    Space batch;
    Strategy strategy;
    bool b_is_far;       /* Whether it is too large to be expected in the L2 cache. */
    int64_t packed_rows; /* How many rows of a are packed at a time, or 0 if it is read where it lies. */
    const char *kept_b;  /* NULL, or all of b in panels, one block of the depth after another. */
    int64_t tile_rows, tile_columns, block_depth, row_tiles, column_tiles;
    char *scratch;
    /* A thread's scratch starts with a packed block of b. These say where its other buffers start, and where it ends.
     */
    int64_t packed_a_offset, turned_offset, sums_offset, thread_bytes;
} Job;

static inline bool packs_b(const Job *job) {
    return job->strategy == STRATEGY_PACKED || job->strategy == STRATEGY_TURNED;
}

/* Whether a and b are 16-bit floats, which become float32 as they are read. */
static inline bool widens(const Job *job) {
    return job->stored != job->dtype;
}

static inline bool suits_kernels(Stream addend) {
    return addend.column_stride == 0 || addend.column_stride == 1;
}

/* These go in turn. The first fills in the strategy, and gives whether the matmul is too small to cut up. */
bool matmul_choose_strategy(Job *job);

/* Gives how many tiles there are, and says how many threads they are for. */
int64_t matmul_choose_tiles(Job *job, int *threads);

/* Whether a packed copy of the whole of b is worth keeping, should it come again. */
bool matmul_keeps_b(const Job *job);
