/* Every primitive, listed once. This header is plain macros and enums, for plug-ins too. */
#pragma once

/* Name, spelling, number of inputs, the dtypes that a device is asked to compute in, and the result's dtype.
 *
 *   ALL       every dtype                          SAME   that of the inputs
 *   NUMBERS   all but bool                         BOOL   bool
 *   ORDERED   all but complex                      PART   that of a complex input's parts, else the same
 *   REALS     integers and floats                  OTHER  see the row
 *   BITS      bool and integers
 *   FLOATS    the four floats
 *   INEXACT   floats and complex
 *   COMPLEXES complex
 *
 * All inputs have one dtype, but for SELECT's first. Values are NumPy's: integers wrap, and give 0 when divided by 0;
 * MAXIMUM, MINIMUM and RELU pass NaN on; ROUND goes to even. The 16-bit floats are computed in float32, and rounded
 * after every step. */
#define ELEMENTWISE_PRIMITIVES(X)                                                                                      \
    X(COPY, "copy", 1, ALL, SAME)                                                                                      \
    X(CAST, "cast", 1, ALL, OTHER) /* To any dtype. A float goes to an integer through int64, and wraps. */            \
    X(NEGATIVE, "negative", 1, NUMBERS, SAME)                                                                          \
    X(ABS, "abs", 1, NUMBERS, PART)                                                                                    \
    X(SIGN, "sign", 1, REALS, SAME)                                                                                    \
    X(SQUARE, "square", 1, NUMBERS, SAME)                                                                              \
    X(RELU, "relu", 1, REALS, SAME)                                                                                    \
    X(SQRT, "sqrt", 1, INEXACT, SAME)                                                                                  \
    X(RSQRT, "rsqrt", 1, INEXACT, SAME)                                                                                \
    X(EXP, "exp", 1, INEXACT, SAME)                                                                                    \
    X(EXPM1, "expm1", 1, INEXACT, SAME)                                                                                \
    X(LOG, "log", 1, INEXACT, SAME)                                                                                    \
    X(LOG1P, "log1p", 1, INEXACT, SAME)                                                                                \
    X(LOG2, "log2", 1, FLOATS, SAME)                                                                                   \
    X(LOG10, "log10", 1, FLOATS, SAME)                                                                                 \
    X(SIN, "sin", 1, INEXACT, SAME)                                                                                    \
    X(COS, "cos", 1, INEXACT, SAME)                                                                                    \
    X(TAN, "tan", 1, INEXACT, SAME)                                                                                    \
    X(ASIN, "asin", 1, INEXACT, SAME)                                                                                  \
    X(ACOS, "acos", 1, INEXACT, SAME)                                                                                  \
    X(ATAN, "atan", 1, INEXACT, SAME)                                                                                  \
    X(SINH, "sinh", 1, INEXACT, SAME)                                                                                  \
    X(COSH, "cosh", 1, INEXACT, SAME)                                                                                  \
    X(TANH, "tanh", 1, INEXACT, SAME)                                                                                  \
    X(ASINH, "asinh", 1, INEXACT, SAME)                                                                                \
    X(ACOSH, "acosh", 1, INEXACT, SAME)                                                                                \
    X(ATANH, "atanh", 1, INEXACT, SAME)                                                                                \
    X(SIGMOID, "sigmoid", 1, INEXACT, SAME)                                                                            \
    X(ERF, "erf", 1, FLOATS, SAME)                                                                                     \
    X(ERFC, "erfc", 1, FLOATS, SAME)                                                                                   \
    X(ERFINV, "erfinv", 1, FLOATS, SAME)                                                                               \
    X(LGAMMA, "lgamma", 1, FLOATS, SAME)                                                                               \
    X(FLOOR, "floor", 1, FLOATS, SAME)                                                                                 \
    X(CEIL, "ceil", 1, FLOATS, SAME)                                                                                   \
    X(ROUND, "round", 1, FLOATS, SAME)                                                                                 \
    X(TRUNC, "trunc", 1, FLOATS, SAME)                                                                                 \
    X(INVERT, "invert", 1, BITS, SAME) /* On bool, logical not. */                                                     \
    X(IS_NAN, "isnan", 1, INEXACT, BOOL)                                                                               \
    X(IS_INF, "isinf", 1, INEXACT, BOOL)                                                                               \
    X(IS_FINITE, "isfinite", 1, INEXACT, BOOL)                                                                         \
    X(REAL, "real", 1, COMPLEXES, PART)                                                                                \
    X(IMAG, "imag", 1, COMPLEXES, PART)                                                                                \
    X(CONJ, "conj", 1, COMPLEXES, SAME)                                                                                \
    X(ADD, "add", 2, ALL, SAME) /* On bool, or. */                                                                     \
    X(SUBTRACT, "subtract", 2, NUMBERS, SAME)                                                                          \
    X(MULTIPLY, "multiply", 2, ALL, SAME)                                                                              \
    X(DIVIDE, "divide", 2, INEXACT, SAME)                                                                              \
    X(FLOOR_DIVIDE, "floor_divide", 2, REALS, SAME)                                                                    \
    X(TRUNC_DIVIDE, "trunc_divide", 2, REALS, SAME)                                                                    \
    X(REMAINDER, "remainder", 2, REALS, SAME) /* With the divisor's sign. */                                           \
    X(FMOD, "fmod", 2, REALS, SAME)           /* With the dividend's sign. */                                          \
    X(POWER, "power", 2, NUMBERS, SAME)       /* An integer to a negative power is truncated. */                       \
    X(MAXIMUM, "maximum", 2, ORDERED, SAME)                                                                            \
    X(MINIMUM, "minimum", 2, ORDERED, SAME)                                                                            \
    X(ATAN2, "atan2", 2, FLOATS, SAME)                                                                                 \
    X(COPYSIGN, "copysign", 2, FLOATS, SAME)                                                                           \
    X(POLYGAMMA, "polygamma", 2, FLOATS, SAME) /* Of order a, at b. Order 0 is digamma. */                             \
    X(AND, "bitwise_and", 2, BITS, SAME)                                                                               \
    X(OR, "bitwise_or", 2, BITS, SAME)                                                                                 \
    X(XOR, "bitwise_xor", 2, BITS, SAME)                                                                               \
    X(SHIFT_LEFT, "left_shift", 2, BITS, SAME) /* A count outside the width shifts every bit out. */                   \
    X(SHIFT_RIGHT, "right_shift", 2, BITS, SAME)                                                                       \
    X(EQUAL, "equal", 2, ALL, BOOL)                                                                                    \
    X(NOT_EQUAL, "not_equal", 2, ALL, BOOL)                                                                            \
    X(LESS, "less", 2, ORDERED, BOOL)                                                                                  \
    X(LESS_EQUAL, "less_equal", 2, ORDERED, BOOL)                                                                      \
    X(GREATER, "greater", 2, ORDERED, BOOL)                                                                            \
    X(GREATER_EQUAL, "greater_equal", 2, ORDERED, BOOL)                                                                \
    X(COMPLEX, "complex", 2, FLOATS, OTHER)                   /* a + bi, from float32 or float64 only. */              \
    X(RELU_GRADIENT, "relu_gradient", 2, REALS, SAME)         /* a > 0 ? b : 0 */                                      \
    X(TANH_GRADIENT, "tanh_gradient", 2, INEXACT, SAME)       /* b * (1 - a * a) */                                    \
    X(SIGMOID_GRADIENT, "sigmoid_gradient", 2, INEXACT, SAME) /* b * a * (1 - a) */                                    \
    X(SELECT, "select", 3, ALL, SAME)                         /* a ? b : c, where a is bool. */

/* A primitive of ANY_ARITY alone may have more than MAX_INPUTS. */
enum { ANY_ARITY = 255, MAX_INPUTS = 8, MAX_RESULTS = 3 };

/* The other primitives that every device runs: name, spelling, number of inputs and number of results.
 * attributes.h says what each is given and must do, and where the last input may be left out. */
#define KERNEL_PRIMITIVES(X)                                                                                           \
    X(REDUCE, reduce, 1, 1)                                                                                            \
    X(ARG_REDUCE, arg_reduce, 1, 1)                                                                                    \
    X(SCAN, scan, 1, 1)                                                                                                \
    X(ARGSORT, argsort, 1, 1)                                                                                          \
    X(TOP_K, top_k, 1, 2)                                                                                              \
    X(SEARCH_SORTED, search_sorted, 2, 1)                                                                              \
    X(GATHER, gather, 2, 1)                                                                                            \
    X(SCATTER, scatter, 3, 1)                                                                                          \
    X(CHECK_INDEX, check_index, 1, 1)                                                                                  \
    X(IOTA, iota, 0, 1)                                                                                                \
    X(RANDOM, random, 0, 1)                                                                                            \
    X(MATMUL, matmul, 3, 1)                                                                                            \
    X(ATTENTION, attention, 5, 2)                                                                                      \
    X(ATTENTION_GRADIENT, attention_gradient, 8, 3)                                                                    \
    X(QUANTIZED_MATMUL, quantized_matmul, 2, 1)                                                                        \
    X(DEQUANTIZE, dequantize, 1, 1)                                                                                    \
    X(CONVOLVE, convolve, 3, 1)                                                                                        \
    X(CONVOLVE_TRANSPOSED, convolve_transposed, 2, 1)                                                                  \
    X(CONVOLVE_WEIGHT, convolve_weight, 2, 1)                                                                          \
    X(WINDOW_PICK, window_pick, 2, 1)                                                                                  \
    X(WINDOW_PLACE, window_place, 2, 1)                                                                                \
    X(WINDOW_SUM, window_sum, 1, 1)                                                                                    \
    X(WINDOW_SPREAD, window_spread, 1, 1)

/* Factorizations and linear systems. */
#define MATRIX_PRIMITIVES(X)                                                                                           \
    X(LU, lu, 1, 3)                                                                                                    \
    X(CHOLESKY, cholesky, 1, 1)                                                                                        \
    X(QR, qr, 1, 2)                                                                                                    \
    X(SOLVE, solve, 2, 2)                                                                                              \
    X(SOLVE_TRIANGULAR, solve_triangular, 2, 1)                                                                        \
    X(LEAST_SQUARES, least_squares, 3, 2)                                                                              \
    X(EIGH, eigh, 1, 2)                                                                                                \
    X(EIG, eig, 1, 2)                                                                                                  \
    X(SVD, svd, 1, 3)

/* Those that only the CPU must have a kernel for. Under another device they run on the CPU, unless it `takes` them. */
#define HOST_PRIMITIVES(X) X(FFT, fft, 1, 1) MATRIX_PRIMITIVES(X)

/* Those that no device sees: their descriptors say how they are done. */
#define DERIVED_PRIMITIVES(X)                                                                                          \
    X(VIEW, view, 1, 1)                                                                                                \
    X(BITCAST, bitcast, 1, 1)                                                                                          \
    X(UPDATE, update, 2, 1)                                                                                            \
    X(CONCATENATE, concatenate, ANY_ARITY, 1)                                                                          \
    X(SOFTMAX, softmax, 1, 1)                                                                                          \
    X(LOG_SOFTMAX, log_softmax, 1, 1)                                                                                  \
    X(NORMALIZE, normalize, 3, 3)                                                                                      \
    X(CROSS_ENTROPY, cross_entropy, 2, 3)                                                                              \
    X(RESULT, result, 1, 1)                                                                                            \
    X(HARDTANH, hardtanh, 1, 1)                                                                                        \
    X(GELU, gelu, 1, 1)                                                                                                \
    X(MATMUL_AND_GELU, matmul_and_gelu, 3, 2) /* Only a GPU sees it: see composites.c. */                              \
    X(COLLECTIVE, collective, 1, 1)

#define OTHER_PRIMITIVES(X) KERNEL_PRIMITIVES(X) HOST_PRIMITIVES(X) DERIVED_PRIMITIVES(X)

#define PRIMITIVE_ENUMERATOR(name, ...) PRIMITIVE_##name,

typedef enum __attribute__((packed)) Primitive {
    ELEMENTWISE_PRIMITIVES(PRIMITIVE_ENUMERATOR) OTHER_PRIMITIVES(PRIMITIVE_ENUMERATOR) PRIMITIVE_COUNT
} Primitive;

enum { ELEMENTWISE_COUNT = PRIMITIVE_REDUCE };

/* How many inputs it takes. */
static inline int primitive_arity(Primitive primitive) {
#define X(name, spelling, arity, ...) arity,
    static const unsigned char arities[] = {ELEMENTWISE_PRIMITIVES(X) OTHER_PRIMITIVES(X)};
#undef X
    return arities[primitive];
}

static inline int primitive_result_count(Primitive primitive) {
#define X(name, spelling, arity, results) [PRIMITIVE_##name] = (results)-1,
    static const unsigned char further_results[] = {OTHER_PRIMITIVES(X)};
#undef X
    return 1 + further_results[primitive];
}

static inline _Bool primitive_is_host_only(Primitive primitive) {
#define X(name, ...) primitive == PRIMITIVE_##name ||
    return HOST_PRIMITIVES(X) primitive == PRIMITIVE_COUNT;
#undef X
}

typedef enum DtypeDomain {
    DOMAIN_ALL,
    DOMAIN_NUMBERS,
    DOMAIN_ORDERED,
    DOMAIN_REALS,
    DOMAIN_BITS,
    DOMAIN_FLOATS,
    DOMAIN_INEXACT,
    DOMAIN_COMPLEXES,
} DtypeDomain;
