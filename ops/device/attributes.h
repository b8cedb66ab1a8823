/* The attributes of the kernel primitives, and with them the contract of each between dispatch and a device.
 *
 * Shapes and dtypes have been checked. Outputs are dense and never all empty, though inputs may be. Inputs are dense
 * and of the output's dtype unless said otherwise. Sums of 16-bit floats accumulate in float32, and long float sums are
 * blocked or pairwise, so that their error does not grow with their length. */
#pragma once

#include "ops/layout/dtype.h"
#include "ops/layout/layout.h"

typedef enum Combine { COMBINE_SET, COMBINE_ADD, COMBINE_MULTIPLY, COMBINE_MAXIMUM, COMBINE_MINIMUM } Combine;

/* REDUCE(x): x has any strides. An empty sum is 0 and an empty product 1; the others never see an empty axis.
 * The output may have a wider dtype than x, of 32 or 64 bits. Each element is then converted as it is read. */
typedef struct ReduceAttributes {
    AxisSet axes;
    Combine combine; /* Not COMBINE_SET. */
    bool keep_axes;
    Dtype dtype; /* Of the output. */
} ReduceAttributes;

/* ARG_REDUCE(x): the int64 index of the first maximum along `axis`, or with `reverse` the first minimum. NaN wins.
 *                The axis is dropped.
 * SCAN(x):       the running, inclusive `combine` along `axis`, from its end if `reverse`.
 * ARGSORT(x):    the int64 indices of a stable sort along `axis`, descending if `reverse`. NaN is the largest value.
 * TOP_K(x):      the first `count` elements of that sort, and their indices. A GPU is asked for MOST_GPU_TOP_K at most.
 * SEARCH_SORTED(sorted, values): for shapes (..., n) and (..., m), the int64 place of each value in its row: before its
 *                equals, or with `reverse` after them.
 * GATHER(x, index): out[.., i, ..] = x[.., index[.., i, ..], ..] along `axis`. Both have any strides, and the same
 *                sizes on the other axes; index has the output's shape. Taking whole rows shows as strides of 0 in it.
 * SCATTER(x, index, updates): the output already holds x. Then out[.., index[.., i, ..], ..] is combined with
 *                updates[.., i, ..]; of several COMBINE_SETs to one place the last wins. Layouts are as for GATHER.
 * An index is int32 or int64, and counts from the end if negative. One out of range is ERROR_INDEX. */
typedef struct AxisAttributes {
    int axis;
    Combine combine;
    bool reverse;
    int64_t count;
} AxisAttributes;

enum { MOST_GPU_TOP_K = 512 };

/* CHECK_INDEX(index): the same index as int64, counted from the start; ERROR_INDEX if not in [-size, size).
 * Class labels never count from the end. */
typedef struct IndexAttributes {
    int64_t size;
    int axis; /* For the message, or one of these, on which no index counts from the end: */
} IndexAttributes;

enum { CLASS_AXIS = -1, UNSIGNED_AXIS = -2 };

static inline bool refuse_index(Error *error, int64_t index, int axis, int64_t size) {
    if (axis == CLASS_AXIS)
        return error_set(error, ERROR_INDEX, "label %lld is out of bounds for %lld classes", (long long)index,
                         (long long)size);
    if (axis == UNSIGNED_AXIS)
        return error_set(error, ERROR_INDEX, "index %lld is out of bounds: it must be in [0, %lld)", (long long)index,
                         (long long)size);
    return error_set(error, ERROR_INDEX, "index %lld is out of bounds for axis %d with size %lld", (long long)index,
                     axis, (long long)size);
}

/* IOTA(): 0, 1, 2, ... as int64. The attributes are the Shape. */

typedef enum Distribution {
    DISTRIBUTION_BITS,    /* int64, every bit random. */
    DISTRIBUTION_UNIFORM, /* float32 or float64, in [0, 1). */
    DISTRIBUTION_NORMAL,  /* float32 or float64. */
} Distribution;

/* RANDOM(): Philox4x32-10 under the key `seed`. One half of its counter is `draw`, and the other counts through the
 * output, so that an element depends on nothing but these and its own place, on every device. */
typedef struct RandomAttributes {
    uint64_t seed, draw;
    Distribution distribution;
    uint8_t dtype;
    Shape shape;
} RandomAttributes;

/* MATMUL(a, b[, addend]): (..., m, k) by (..., k, n), plus the addend; any dtype but bool.
 * All have the output's rank and batch sizes, and the addend its whole shape, by strides of 0 where they are broadcast.
 * Each matrix of a and b is row-major or column-major: a stride of 1 on one axis, and on the other a stride of at
 * least that axis's size. The stride of an axis of size 1 means nothing. The attributes may be NULL. */
typedef struct MatmulAttributes {
    bool gelu; /* The result goes through GELU's tanh form before it is rounded. Only on a GPU, in 16-bit floats. */
} MatmulAttributes;

/* MATMUL_AND_GELU(a, b[, addend]) -> what MATMUL gives, and GELU's tanh form of that. */

/* Quantised weights are ggml's Q8_0 and Q4_0: a uint8 tensor whose last axis is the 34 or 18 bytes of a block. That is
 * a float16 scale, and then the codes that it multiplies to give 32 weights. An 8-bit code is a signed byte. With 4
 * bits, byte i has code i in its low half and code i + 16 in its high half, each with 8 added.
 *
 * DEQUANTIZE(blocks): (..., n, bytes) -> float32 (..., 32 n).
 * QUANTIZED_MATMUL(x, blocks): float32 (..., 32 n) by the transpose of the dequantised (columns, n, bytes). A device
 *     may first round each 32 elements of x to multiples of 1/127 of their largest magnitude. n is not 0. */
enum { QUANTIZED_BLOCK = 32, QUANTIZED_SCALE_BYTES = 2 };

static inline int quantized_block_bytes(int bits) {
    return QUANTIZED_SCALE_BYTES + QUANTIZED_BLOCK * bits / 8;
}

/* 0 if no block has so many bytes. */
static inline int quantized_bits(int64_t block_bytes) {
    return block_bytes == quantized_block_bytes(8) ? 8 : block_bytes == quantized_block_bytes(4) ? 4 : 0;
}

/* ATTENTION(query, key, value, bias, mask) -> output, statistics. For queries (..., m, d), keys (..., n, d) and values
 * (..., n, e), the output (..., m, e) is dropout(softmax(scores)) @ value. The scores are scale * query @ key.T + bias,
 * but `fill` where the mask hides them, and minus infinity outside the band. The statistics (..., m, 2) are each row's
 * log-sum-exp, in two parts so that neither rounds the other away: its highest score, and the sum of exp(score - that).
 *
 * ATTENTION_GRADIENT(those five, statistics, g, deltas) -> the gradients of query, key and value. g is the output's,
 * and deltas (..., m) the sums of g * output. The keys are cut into `parts`, for threads to share; if there are
 * several, the first result has a term for each, along one more axis in front. That is the CPU's form. A GPU's is
 * `takes_output`: the output, of any strides, stands in for the deltas, and the gradients are whole and of its dtype.
 *
 * No input is empty. All have the same leading sizes, and the first five and g have any strides. A bias is of any float
 * dtype and a mask is bool; both are (..., m, n), and are not read unless the attributes say so. Statistics, deltas and
 * the CPU's gradients are float32 at least. A device may split a log-sum-exp in another way, as with a sum of 1. */
typedef struct Attention {
    double scale, fill;
    bool has_bias, has_mask;
    bool mask_hides;        /* Whether true in the mask hides a key, or shows it. */
    bool zeroes_empty_rows; /* Whether a query that sees no key gives zeros, or NaN as softmax does. */
    bool takes_output;
    /* The band: query i sees the keys from i - lookback to i + lookahead. Causal attention has a lookahead of 0. */
    int64_t lookback, lookahead;
    /* A weight is kept, and scaled, where RANDOM's uniform float32 number for its place is at least the rate. */
    struct Dropout {
        double rate, scale;
        uint64_t seed, draw;
    } dropout;
    int64_t parts;
} Attention;

enum {
    ATTENTION_QUERY,
    ATTENTION_KEY,
    ATTENTION_VALUE,
    ATTENTION_BIAS,
    ATTENTION_MASK,
    ATTENTION_STATISTICS,
    ATTENTION_OUTPUT_GRADIENT,
    ATTENTION_DELTAS,
};

/* Every key, with no scaling and no dropout. */
#define PLAIN_ATTENTION                                                                                                \
    ((Attention){.scale = 1,                                                                                           \
                 .fill = -__builtin_inf(),                                                                             \
                 .lookback = MAX_ELEMENTS,                                                                             \
                 .lookahead = MAX_ELEMENTS,                                                                            \
                 .dropout.scale = 1})

/* The matrix primitives take float64 or complex128 matrices, in the last two axes of inputs with any strides and one
 * batch. `a` is m by n, and k is the smaller of those. Where there is no answer every result is NaN: if an iteration
 * fails, or would be given a NaN or an infinity. Vectors that are not asked for are left out, as an axis of size 0.
 *
 * LU(a) -> L and U in one matrix; the row that each of k steps exchanged its own with; the order of a's rows in L U.
 * CHOLESKY(a) -> L, from the lower triangle. NaN unless `a` is positive definite.
 * QR(a) -> Q (m, k) and R (k, n); or, with no gradient, the `packed` reflectors (m, n) and their scales (k).
 * SOLVE(a, b) -> x, and whether `a` is singular, in which case x holds infinities or NaN.
 * SOLVE_TRIANGULAR(a, b) -> x, from one triangle.
 * LEAST_SQUARES(a, b, cutoff) -> the x of least norm, and the singular values. Those of them up to `cutoff`, a float64
 *     for each matrix, times the largest count as zero.
 * EIGH(a) -> the rising eigenvalues and the eigenvectors, from the lower triangle.
 * EIG(a) -> the eigenvalues and the eigenvectors, both complex.
 * SVD(a) -> the falling singular values, U (m, k) and the adjoint of V (k, n); if `complete`, those are square. */
typedef struct MatrixAttributes {
    double zero_pivot; /* What LU gives in place of a pivot of 0. */
    bool packed, lower, unit_diagonal, vectors, complete;
    bool unused[3]; /* Attributes are compared by their bytes, so there is no padding. */
} MatrixAttributes;

/* A real side has `length` points, and the other side then has the first length / 2 + 1 of a Hermitian sequence. */
typedef enum FftForm { FFT_COMPLEX, FFT_FROM_REAL, FFT_TO_REAL } FftForm;

/* FFT(x): out[k] = scale * sum of x[j] exp(-2 pi i j k / length) along the last axis, with +2 if `inverse`.
 * Parts are float32 or float64, and are computed in float64. */
typedef struct FftAttributes {
    int64_t length;
    double scale;
    FftForm form;
    int inverse;
} FftAttributes;

enum { MAX_WINDOW_RANK = 3 };

/* A window that slides over the last `rank` axes of an image (batch, channels, ...), giving a feature map of the same
 * form. Its position p covers image positions p * stride - padding + i * dilation, for i below size. Positions outside
 * the image, on either side, add nothing and are never picked. Floats only, but for WINDOW_PICK and WINDOW_PLACE.
 *
 * CONVOLVE(image, weight[, bias]) -> feature_map; weight is (feature channels, image channels / groups, size...).
 * CONVOLVE_TRANSPOSED(feature_map, weight) -> image, and CONVOLVE_WEIGHT(image, feature_map) -> weight: its adjoints.
 * WINDOW_PICK(image, source) -> feature_map: the element of `source` where the window of `image` has its first maximum
 *     (NaN wins), or 0 for a window wholly outside. `source` may be `image` itself, or be int64 whatever `image` is.
 * WINDOW_PLACE(image, feature_map) -> image: the adjoint, which adds each element of `feature_map` at that place.
 * WINDOW_SUM(image) -> feature_map, and its adjoint WINDOW_SPREAD(feature_map) -> image.
 *
 * With `channels_last`, which only dispatch sets, every image and feature map lies as (batch, ..., channels), the
 * output too. Its sizes keep their order, and its strides tell. No input is then empty, and a `source` is the image
 * itself. */
typedef struct Window {
    int rank;
    bool channels_last;
    int64_t groups;
    int64_t size[MAX_WINDOW_RANK], stride[MAX_WINDOW_RANK], dilation[MAX_WINDOW_RANK], padding[MAX_WINDOW_RANK];
    int64_t image[MAX_WINDOW_RANK], feature_map[MAX_WINDOW_RANK]; /* Their sizes on those axes. */
} Window;
