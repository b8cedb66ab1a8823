/* The one argument of attention's kernels, under the rules of arguments.h. */
#pragma once

#include "cuda/kernels/arguments.h"

/* The operands that have a matrix for each head. A head is a point of all the leading axes, the batch's among them. */
enum {
    HEAD_QUERY,
    HEAD_KEY,
    HEAD_VALUE,
    HEAD_BIAS,
    HEAD_MASK,
    HEAD_OUTPUT,
    HEAD_OUTPUT_GRADIENT,
    HEAD_QUERY_GRADIENT,
    HEAD_KEY_GRADIENT,
    HEAD_VALUE_GRADIENT,
    HEAD_OPERANDS,
};

enum {
    PLAIN_TILE_BYTES = 256, /* Of one side of a tile of scores: 64 floats, or 32 doubles. */
    TENSOR_TILE_ROWS = 128, /* Of a tile on tensor cores. */
    TENSOR_TILE_COLUMNS = 64,
    DECODING_ROWS = 4,    /* The queries that a block of the decoding kernel takes, */
    DECODING_WIDTH = 256, /* and its widest head. */
};

typedef struct HeadMatrix {
    void *address; /* NULL if the operand is absent. */
    Extent row_stride, column_stride;
} HeadMatrix;

typedef struct HeadAxis {
    Divider size;
    Extent strides[HEAD_OPERANDS];
} HeadAxis;

/* Each head's queries, or its keys, are cut into tiles, and the columns of their results into slices. */
typedef struct Tiling {
    Divider tiles, slices;
    Extent blocks;
} Tiling;

/* `sharers` neighbouring rows have the same keys and values. Those are cut into parts, each for a block of its own. */
typedef struct Decoding {
    Divider tiles, parts;
    Extent sharers, first_key, end_key, part_keys;
    int64_t row_threads_log; /* Of the threads that read one value. */
    void *partials;
    uint32_t *arrivals; /* How many parts of each tile are done. All are zero between launches. */
} Decoding;

typedef struct AttentionArguments {
    HeadMatrix matrices[HEAD_OPERANDS];
    void *statistics, *deltas;
    float *logsumexps; /* NULL, unless cuDNN does the plain rows. */
    Extent logsumexp_stride;
    Divider queries;
    Extent rows; /* The queries of all heads. */
    Extent keys, key_width, value_width, lookback, lookahead;
    double scale, fill, kept_scale;
    uint64_t seed, draw;
    uint32_t least_kept; /* Of the top 24 bits of a random word. */
    uint8_t mask_hides, zeroes_empty_rows;
    uint16_t rank;
    Tiling by_queries, by_keys;
    Decoding decoding;
    HeadAxis axes[SPACE_AXES]; /* From the innermost outwards. */
} AttentionArguments;

/* The examples from `batch` up to `capacity` are padding. */
typedef struct LengthArguments {
    int32_t *query_lengths, *key_lengths;
    int32_t batch, capacity, queries, keys;
} LengthArguments;
