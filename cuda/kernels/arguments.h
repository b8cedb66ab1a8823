/* The one argument of each kernel. The host reads this file as C, and the kernels as C++.
 * No struct has padding, so that two launches compare by their bytes. */
#pragma once

#ifdef __CUDACC_RTC__
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long long uint64_t;

/* What a kernel counts in. A GPU has no 64-bit arithmetic on integers, so most kernels are spared it. */
#ifdef LONG_INDEX
using Index = int64_t;
#else
using Index = int32_t;
#endif

/* A size or a distance: the host writes 64 bits, and a kernel reads an Index. */
struct Extent {
    int64_t written;
    __device__ __forceinline__ operator Index() const {
        return (Index)written;
    }
};
#else
#include <stdbool.h>
#include <stdint.h>
typedef int64_t Extent;
#endif

enum {
    BLOCK_THREADS_LOG = 8,
    BLOCK_THREADS = 1 << BLOCK_THREADS_LOG, /* Of every launch. Blocks and grids have one dimension. */
    WARP_THREADS = 32,
    SPACE_AXES = 12,
    WINDOW_AXES = 3,
    MATMUL_TILE = 16,
    SCAN_SEGMENT = 64,
    WARP_SCAN_SEGMENT = 512,
    SORT_RUN = 32,
    TOP_K_SLOTS = 2048, /* The candidates that a block holds. */
    TRANSPOSE_TILE = 64,
    MATVEC_RUN = 8, /* Neighbouring weights that a thread takes at a time. */
    MATVEC_MATRICES = 4,
    LARGEST_KERNEL_ARGUMENT = 4096,
};

/* A size, made quick to divide by: below 2^31, n / size is (n + (n * multiplier >> 32)) >> shift. */
typedef struct Divider {
    Extent size;
    uint32_t multiplier, shift; /* The multiplier is 0 if the size is too large for this. */
} Divider;

/* The first index out of range. Kernels never trap: they leave this for the host to read when it next waits. */
typedef struct Fault {
    int32_t raised, axis;
    int64_t index, size;
    uint64_t site;
} Fault;

typedef struct IndexCheck {
    Fault *fault;
    uint64_t site;
    int64_t size;
    int32_t axis, is_int64;
} IndexCheck;

/* How threads share the rows of a reduction. A team of 2^size_log threads of one block works on a row, and a long
 * row is split among `parts` teams in different blocks, which meet through `partials` between launches. */
typedef struct Teams {
    Extent rows, length;
    void *partials;
    uint32_t parts, tiles; /* A tile is the rows of one block. */
    uint8_t size_log;
    uint8_t across; /* Neighbouring threads take neighbouring rows, where those are what lie together in memory. */
    uint16_t pass;  /* Which launch of a split reduction this is. */
    uint32_t unused;
} Teams;

/* An operand's address, or an immediate's value. */
typedef union Slot {
    void *address;
    uint64_t words[2];
} Slot;

/* A group's argument is this, then a Slot for each operand, then SPACE_AXES axes from the innermost outwards, each a
 * Divider and a stride for each operand. With no reduction, each point is a row. */
typedef struct GroupHeader {
    Teams teams;
    int32_t rank, row_rank;
} GroupHeader;

/* Of the launch of a batch, what falls to one set of operands. */
typedef struct BatchItem {
    Extent points;
    uint32_t first_block, blocks;
} BatchItem;

/* A dense array of the shape (outer, length, inner). */
typedef struct Lines {
    Extent count;
    Divider length, inner;
} Lines;

typedef struct ArgReduceArguments {
    Teams teams;
    Divider inner;
    const void *input;
    int64_t *output;
} ArgReduceArguments;

typedef struct ScanArguments {
    Lines segments; /* Of SCAN_SEGMENT or WARP_SCAN_SEGMENT elements, in the order of the scan. */
    Extent length;
    int64_t reverse;
    const void *input;
    void *output, *totals; /* One total for each segment, or NULL if a line is one segment. */
} ScanArguments;

typedef struct SortArguments {
    Lines lines;
    Extent run; /* The length of the runs that are sorted already. */
    int64_t descending;
    const void *keys;
    const int64_t *places;
    void *sorted_keys;
    int64_t *sorted_places;
} SortArguments;

/* Each tile of a line is cut down to its first `count`. Candidates lie as (outer, length, inner), and so do results. */
typedef struct TopKArguments {
    Extent tile_count, length, count;
    Divider line_tiles, inner;
    int32_t tile_size, kept_size; /* Powers of two. The second is not below `count`. */
    int64_t descending;
    const void *keys;
    const int64_t *places; /* NULL in the first round. A negative one is no candidate. */
    void *best_keys;
    int64_t *best_places;
} TopKArguments;

typedef struct TransposeAxis {
    Divider size;
    Extent strides[2]; /* Of the input and of the output. */
} TransposeAxis;

/* The input's neighbours lie along `rows`, and the output's along `columns`. */
typedef struct TransposeArguments {
    Extent rows, columns, input_stride, output_stride; /* From column to column, and from row to row. */
    Divider row_tiles, column_tiles;
    const void *input;
    void *output;
    Extent rank;
    TransposeAxis axes[SPACE_AXES]; /* The others, from the innermost outwards. */
} TransposeArguments;

typedef struct SearchArguments {
    Extent count, length;
    int64_t after_equals;
    Divider row_values;
    const void *sorted, *values;
    int64_t *output;
} SearchArguments;

/* An index picks places in a table, and each of its elements is paired with one of the values. */
enum { INDEXED_TABLE, INDEXED_INDEX, INDEXED_VALUES, INDEXED_COUNT };

typedef struct IndexedAxis {
    Divider size;
    Extent strides[INDEXED_COUNT];
} IndexedAxis;

typedef struct IndexedArguments {
    IndexCheck check;
    Extent count, rank;
    void *table, *values;
    const void *index;
    IndexedAxis along; /* The axis that is indexed. */
    int64_t *winners;  /* Laid out as the table is. */
    int64_t pass;
    IndexedAxis axes[SPACE_AXES]; /* From the innermost outwards. */
} IndexedArguments;

typedef struct SequenceArguments {
    Extent count;
    void *output;
    uint64_t seed, draw;
} SequenceArguments;

typedef struct StridedMatrices {
    const void *address;
    Extent spacing, row_stride, column_stride;
} StridedMatrices;

typedef struct MatmulArguments {
    StridedMatrices left, right;
    void *output;
    Extent m, n, k;
    int64_t accumulate;
    Divider tile_columns, tile_rows;
} MatmulArguments;

typedef struct QuantizedArguments {
    Extent count;
    const void *weight;
    float *output;
} QuantizedArguments;

/* A weight of `columns` rows, each as long as a row of x. The output is dense. */
typedef struct MatvecMatrix {
    const void *weight, *addend;
    void *output;
    int64_t row_bytes, addend_row_stride, addend_column_stride;
    int32_t columns, end_block;
} MatvecMatrix;

typedef struct MatvecArguments {
    const void *x;
    int64_t x_stride;
    int32_t rows, depth, element_size, matrix_count;
    MatvecMatrix matrices[MATVEC_MATRICES];
} MatvecArguments;

typedef struct GeluArguments {
    Extent count;
    const void *input;
    void *output;
} GeluArguments;

/* Multiplies each part of some complex points by its own factor. */
typedef struct SpectrumArguments {
    Extent count;
    Divider line;
    Extent real_points[2]; /* The places in a line whose imaginary part becomes 0, or -1. */
    double real_factor, imaginary_factor;
    const void *input;
    void *output;
} SpectrumArguments;

/* What cuSOLVER said of a matrix, and whether it was given zeros in place of infinities or NaN. */
typedef struct MatrixStatus {
    int32_t info, was_not_finite;
} MatrixStatus;

typedef enum MatrixPart { WHOLE_MATRIX, LOWER_TRIANGLE, UPPER_TRIANGLE } MatrixPart;

/* Dense, row-major matrices. */
typedef struct FactorArguments {
    Extent count;
    Divider rows, columns;
    double *values;
    MatrixStatus *statuses;
    int32_t part; /* The rest becomes 0. */
    int32_t fails_as_nan;
    double zero_pivot;
} FactorArguments;

typedef struct PivotArguments {
    Extent count, rows, steps;
    const int32_t *pivots; /* Counted from 1. */
    const MatrixStatus *statuses;
    int64_t *swaps, *order; /* NULL, or LU's results. */
    bool *singular;         /* NULL, or SOLVE's. */
} PivotArguments;

typedef struct WindowAxis {
    Divider image, feature_map, size, stride;
    Extent dilation, padding;
} WindowAxis;

/* A plane is one channel of one sample, and a tap is one position in the window. */
typedef struct WindowArguments {
    Extent count;
    WindowAxis axes[WINDOW_AXES]; /* From the outermost inwards. */
    Divider image_plane, feature_plane, taps;
    Divider channels; /* How many planes are interleaved: 1, unless the channels are last. */
    const void *input, *source;
    void *output;
    Divider rows; /* Of an unfolded sample: channels times taps. */
    Extent sample_stride, row_stride;
} WindowArguments;
