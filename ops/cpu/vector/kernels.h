/* The float32 and float64 kernels. kernels.c is built for each of the two types and for each instruction set. */
#pragma once

#include "ops/cpu/loops/dense.h"
#include "ops/cpu/stopping.h"
#include "ops/cpu/vector/quantized.h"
#include "ops/device/window.h"

/* c = addend + a b, where a is `rows` by `depth`. Strides count elements. */
typedef struct Gemm {
    int64_t rows, columns, depth;
    const void *a;
    int64_t a_row_stride, a_depth_stride;
    /* b is made of dense lines. Line i starts at `b_offsets[i]`, or without those at `i * b_stride`. */
    const void *b;
    const int64_t *b_offsets;
    int64_t b_stride, b_panel_stride;
    /* Whether b comes from memory. `multiply` then fetches as many rows again, which follow, for the next GEMM. */
    bool b_is_far;
    void *c;
    int64_t c_row_stride;
    Stream addend; /* Its address may be NULL, or that of c. Its column stride is 0 or 1. */
    Cpu *cpu;      /* If not NULL, a long GEMM is left undone once this must stop. */
} Gemm;

/* clang-format off */
#define CHAINED_PRIMITIVES(UNARY, BINARY) \
    UNARY(COPY) UNARY(NEGATIVE) UNARY(ABS) UNARY(SQUARE) UNARY(RELU) UNARY(SQRT) UNARY(RSQRT) UNARY(EXP) \
    UNARY(LOG) UNARY(TANH) UNARY(SIGMOID) UNARY(ERF) BINARY(ADD) BINARY(SUBTRACT) BINARY(MULTIPLY) BINARY(DIVIDE) \
    BINARY(MAXIMUM) BINARY(MINIMUM) BINARY(RELU_GRADIENT) BINARY(TANH_GRADIENT) BINARY(SIGMOID_GRADIENT)
/* clang-format on */

/* One number for a step's primitive and the form of its inputs, so that one jump finds its code. `running` is as below,
 * and `is_uniform` says that the other input has one value along a row. */
#define CHAIN_ACTION(primitive, running, is_uniform) (4 * (primitive) + 2 * ((running)-1) + (is_uniform))

/* A call, and its part in a chain of them that hand a running value on. */
typedef struct ChainStep {
    Call call;
    uint8_t length; /* Of the chain that starts here. */
    bool is_chained, is_binary;
    uint16_t action;
    bool prepares;      /* It loads, fetches, accumulates or widens, as most steps do not. */
    bool widens;        /* Its inputs are 16-bit floats, */
    bool rounds;        /* or its result is. */
    bool accumulates;   /* It adds the running value to its output, and leaves that value as it is. */
    uint8_t running;    /* Which stream is the running value. Its column stride is 1. */
    bool loads, stores; /* Whether that is read from memory, and whether the result is written to it. */
    uint8_t fetches;    /* Bit i asks for stream i to be brought into the cache ahead of its use. */
    bool bypasses;      /* Whether the result goes past the caches, where its address is aligned. */
    uint8_t extent;     /* For the caller. */
} ChainStep;

typedef struct Pooling {
    Cpu *cpu;
    const void *images;
    int64_t image_size, element_count; /* Of a plane, and of them all. */
    Slide slides[MAX_WINDOW_RANK];
    int64_t steps[MAX_WINDOW_RANK];     /* In a plane, between a window's elements. */
    const Span *spans[MAX_WINDOW_RANK]; /* What each window has inside the image: its offset there, and its count. */
} Pooling;

/* A tile of attention's query-key products, and what turns them into scores. Its rows are `stride` apart, and have
 * room for a whole number of vectors. */
typedef struct ScoreTile {
    const Attention *attention;
    int64_t rows, columns, stride;
    int64_t diagonal; /* The place of its first query, less that of its first key. */
    void *values;
    Stream bias, mask;     /* Their rows are dense. An address is NULL if there is none. */
    const uint32_t *draws; /* For dropout, a random word for each value; or NULL. */
    void *statistics;      /* Two for each row. */
} ScoreTile;

/* Like their namesakes below, but `from`, `rows` and b hold 16-bit floats. */
typedef struct HalfKernels {
    void (*transpose)(void *to, int64_t to_stride, const void *from, int64_t from_stride, int64_t rows,
                      int64_t columns);
    void (*pack)(const Gemm *gemm, const void *rows, int64_t stride);
    void (*multiply_by_dots)(const Gemm *gemm);
    /* c += a b, for a few dense rows of a. The lines of b are its whole rows. */
    void (*add_rows)(const Gemm *gemm);
} HalfKernels;

typedef struct VectorKernels {
    int lanes, panel_width, chain_width;
    const char *sleef_suffix; /* NULL if SLEEF has no functions on these vectors. */

    /* These give NULL for what they leave to the dense loops. */
    Loop *(*elementwise)(Primitive primitive);         /* Column strides are 1, or for an input 0. */
    Loop *(*integer_elementwise)(Primitive primitive); /* Likewise, for signed integers as wide as the floats. */
    Loop *(*reduce_along)(Primitive primitive);        /* The input's column stride is 1. */
    Loop *(*reduce_across)(Primitive primitive);       /* Its row stride is 1. */
    DenseLoop *(*cast)(Dtype to, Dtype from);
    Loop *elementwise_function; /* Like those of `elementwise`, by the set's function for the primitive. */

    /* to[row * to_stride + column] = from[column * from_stride + row] */
    void (*transpose)(void *to, int64_t to_stride, const void *from, int64_t from_stride, int64_t rows,
                      int64_t columns);

    /* The lines of b are its rows. They come in panels of `panel_width` columns, `b_panel_stride` apart, and are read
     * up to a whole number of vectors. */
    void (*multiply)(const Gemm *gemm);
    /* Fills such a b from a matrix whose rows are dense and `stride` apart. */
    void (*pack)(const Gemm *gemm, const void *rows, int64_t stride);
    /* The lines of b are its columns, and the rows of a are dense. */
    void (*multiply_by_dots)(const Gemm *gemm);

    /* Each window's first maximum and its place in the plane, as an integer of the same width; or 0 and -1. */
    void (*find_maxima)(const Pooling *pooling, int64_t plane, void *maxima, void *places);
    void (*sum_windows)(const Pooling *pooling, int64_t plane, void *sums);
    /* The place of the first of `count` elements that is `value`, where NaN is NaN. There is one. */
    int64_t (*find_value)(const void *items, int64_t count, const void *value);

    /* One step of the online softmax. Turns the products into weights relative to each row's highest score so far,
     * brings the statistics up to date, and rescales each row's `width` weighted sums to match. */
    void (*weigh_scores)(const ScoreTile *tile, void *sums, int64_t width);
    /* After the last step, divides each row's sums by its total weight. Of the tile, it reads no value. */
    void (*normalize_sums)(const ScoreTile *tile, void *sums, int64_t width);
    /* With final statistics, turns the products into weights, and the weights' `gradients` into the products'. */
    void (*differentiate_scores)(const ScoreTile *tile, void *gradients, const void *deltas);

    /* float32 only. `columns` is a multiple of `chain_width`. */
    void (*run_chain)(const ChainStep *steps, int64_t rows, int64_t columns);
    HalfKernels float16, bfloat16;
    /* float64 only. Writes Philox blocks from number `first` on: `count`, rounded up to a multiple of `lanes`. */
    void (*fill_random)(uint64_t *words, uint64_t seed, uint64_t draw, uint64_t first, int64_t count);
} VectorKernels;

struct PixelGemm;

struct VectorSet {
    const VectorKernels *float32, *float64;
    const QuantizedKernels *quantized;
    const struct PixelKernels *pixels, *pixels64;
    /* SLEEF's functions, for float32 and for float64. */
    void *functions[2][ELEMENTWISE_COUNT];
    bool is_sought[2][ELEMENTWISE_COUNT];
    /* NULL, or makes the GEMMs of a float32 table take each element of a and b as two bfloat16s. */
    void (*use_bfloat16_pairs)(VectorKernels *kernels);
    void (*multiply_pixel_pairs)(const struct PixelGemm *gemm); /* Likewise. */
};

/* NULL for the other dtypes. */
static inline const VectorKernels *vector_kernels(const VectorSet *vectors, Dtype dtype) {
    return dtype == DTYPE_FLOAT32 ? vectors->float32 : dtype == DTYPE_FLOAT64 ? vectors->float64 : NULL;
}

static inline const HalfKernels *half_kernels(const VectorSet *vectors, Dtype dtype) {
    return dtype == DTYPE_FLOAT16 ? &vectors->float32->float16 : &vectors->float32->bfloat16;
}

void vectors_load_function(VectorSet *vectors, Primitive primitive, Dtype family);

/* To be called, by one thread, before any call of an elementwise primitive on inputs of `dtype` is prepared. */
static inline void vectors_require(VectorSet *vectors, Primitive primitive, Dtype dtype) {
    if (dtype_is_float(dtype) && !vectors->is_sought[dtype == DTYPE_FLOAT64][primitive])
        vectors_load_function(vectors, primitive, dtype_family(dtype));
}

extern const VectorKernels vector_baseline_32, vector_baseline_64;
extern const VectorKernels vector_avx2_32, vector_avx2_64;
extern const VectorKernels vector_avx512_32, vector_avx512_64;
void vector_use_bfloat16_pairs(VectorKernels *kernels);
