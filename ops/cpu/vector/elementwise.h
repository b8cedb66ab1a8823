/* The elementwise loops. Each gives what its formula gives, but for the last places of the elementary functions. */
#pragma once

#include "ops/cpu/vector/functions.h"
#include "ops/cpu/vector/kernels.h"

/* Bools travel as masks. `function` is SLEEF's for the primitive, or NULL. */
typedef Vector Operation(Vector a, Vector b, Vector c, void *function);

typedef struct Signature {
    int arity;
    bool takes_bool, gives_bool; /* Only the first input can be a bool. */
    void *function;
} Signature;

INLINE void elementwise_vector(Operation *operation, Signature signature, char *output, const char *const inputs[3],
                               int64_t count) {
    Vector values[3] = {0};
    UNROLLED for (int k = 0; k < signature.arity; k++) values[k] = k == 0 && signature.takes_bool
                                                                       ? (Vector)load_bools(inputs[k], count)
                                                                       : load_some((const Real *)inputs[k], count);
    Vector result = operation(values[0], values[1], values[2], signature.function);
    if (signature.gives_bool)
        store_bools(output, (Mask)result, count);
    else
        store_some((Real *)output, result, count);
}

/* An input that is constant along a row is read from a vector of its copies, with a step of zero. So one loop serves
 * every pattern of broadcasting. */
INLINE void elementwise_block(Operation *operation, Signature signature, const Call *call, int64_t rows,
                              int64_t columns) {
    int64_t output_size = signature.gives_bool ? 1 : sizeof(Real);
    for (int64_t row = 0; row < rows; row++) {
        Vector copies[3];
        const char *inputs[3] = {0};
        int64_t steps[3] = {0};
        UNROLLED for (int k = 0; k < signature.arity; k++) {
            const Stream *stream = &call->streams[k + 1];
            int64_t size = k == 0 && signature.takes_bool ? 1 : sizeof(Real);
            inputs[k] = stream->address + row * stream->row_stride * size;
            steps[k] = stream->column_stride * LANES * size;
            if (steps[k] == 0) {
                copies[k] = size == 1 ? (Vector)((Mask){0} - *inputs[k]) : splat(*(const Real *)inputs[k]);
                inputs[k] = (const char *)&copies[k];
            }
        }
        char *output = call->streams[0].address + row * call->streams[0].row_stride * output_size;
        int64_t left = columns;
        for (; left >= LANES; left -= LANES, output += LANES * output_size) {
            elementwise_vector(operation, signature, output, inputs, LANES);
            UNROLLED for (int k = 0; k < signature.arity; k++) inputs[k] += steps[k];
        }
        if (left)
            elementwise_vector(operation, signature, output, inputs, left);
    }
}

INLINE Vector vector_power(Vector a, Vector b, Vector (*function)(Vector, Vector)) {
    if (!any(b != 2))
        return a * a;
    if (!any(b != 3))
        return a * a * a;
    if (!any(b != 1))
        return a;
    if (function)
        return choose(b == 2, a * a, function(a, b));
    for (int lane = 0; lane < LANES; lane++)
        a[lane] = b[lane] == 2 ? a[lane] * a[lane] : BY_TYPE(powf, pow)(a[lane], b[lane]);
    return a;
}

/* Name, number of inputs, whether the result is a bool, and its value. */
#define SHARED_LOOPS(X)                                                                                                \
    X(COPY, 1, false, a)                                                                                               \
    X(NEGATIVE, 1, false, -a)                                                                                          \
    X(ABS, 1, false, magnitude(a))                                                                                     \
    X(SIGN, 1, false, choose(a == 0, splat(0), choose(a > 0, splat(1), choose(a < 0, splat(-1), a))))                  \
    X(SQUARE, 1, false, (a * a))                                                                                       \
    X(RELU, 1, false, choose(a <= 0, splat(0), a))                                                                     \
    X(SQRT, 1, false, square_root(a))                                                                                  \
    X(RSQRT, 1, false, 1 / square_root(a))                                                                             \
    X(EXP, 1, false, vector_exp(a))                                                                                    \
    X(EXPM1, 1, false, vector_expm1(a))                                                                                \
    X(LOG, 1, false, vector_log(a))                                                                                    \
    X(LOG1P, 1, false, vector_log1p(a))                                                                                \
    X(SIN, 1, false, sine_shifted(a, 0, BY_TYPE(sinf, sin)))                                                           \
    X(COS, 1, false, sine_shifted(a, 1, BY_TYPE(cosf, cos)))                                                           \
    X(SINH, 1, false, vector_sinh(a))                                                                                  \
    X(COSH, 1, false, vector_cosh(a))                                                                                  \
    X(TANH, 1, false, vector_tanh(a))                                                                                  \
    X(SIGMOID, 1, false, vector_sigmoid(a))                                                                            \
    X(FLOOR, 1, false, vector_floor(a))                                                                                \
    X(CEIL, 1, false, -vector_floor(-a))                                                                               \
    X(ROUND, 1, false, vector_round(a))                                                                                \
    X(TRUNC, 1, false, with_sign(vector_floor(magnitude(a)), sign_of(a)))                                              \
    X(IS_NAN, 1, true, ~(magnitude(a) <= (Real)INFINITY))                                                              \
    X(IS_FINITE, 1, true, magnitude(a) < (Real)INFINITY)                                                               \
    X(ADD, 2, false, a + b)                                                                                            \
    X(SUBTRACT, 2, false, a - b)                                                                                       \
    X(MULTIPLY, 2, false, (a * b))                                                                                     \
    X(DIVIDE, 2, false, a / b)                                                                                         \
    X(POWER, 2, false, vector_power(a, b, (Vector(*)(Vector, Vector))function))                                        \
    X(MAXIMUM, 2, false, maximum_of(a, b))                                                                             \
    X(MINIMUM, 2, false, minimum_of(a, b))                                                                             \
    X(EQUAL, 2, true, a == b)                                                                                          \
    X(NOT_EQUAL, 2, true, a != b)                                                                                      \
    X(LESS, 2, true, a < b)                                                                                            \
    X(LESS_EQUAL, 2, true, a <= b)                                                                                     \
    X(GREATER, 2, true, a > b)                                                                                         \
    X(GREATER_EQUAL, 2, true, a >= b)                                                                                  \
    X(RELU_GRADIENT, 2, false, choose(a > 0, b, splat(0)))                                                             \
    X(TANH_GRADIENT, 2, false, (1 - a * a) * b)                                                                        \
    X(SIGMOID_GRADIENT, 2, false, (b * a) * (1 - a))                                                                   \
    X(SELECT, 3, false, choose((Mask)a, b, c))

#if REAL_BITS == 32
#define FLOAT_LOOPS(X) SHARED_LOOPS(X) X(ERF, 1, false, vector_erf(a))
#else
#define FLOAT_LOOPS(X) SHARED_LOOPS(X)
#endif

#define INTEGER_LOOPS(X)                                                                                               \
    X(ADD, 2, false, (Bits)a + (Bits)b)                                                                                \
    X(SUBTRACT, 2, false, (Bits)a - (Bits)b)                                                                           \
    X(MULTIPLY, 2, false, ((Bits)a * (Bits)b))                                                                         \
    X(MAXIMUM, 2, false, choose((Mask)a > (Mask)b, a, b))                                                              \
    X(MINIMUM, 2, false, choose((Mask)a < (Mask)b, a, b))                                                              \
    X(EQUAL, 2, true, (Mask)a == (Mask)b)                                                                              \
    X(NOT_EQUAL, 2, true, (Mask)a != (Mask)b)                                                                          \
    X(LESS, 2, true, (Mask)a < (Mask)b)                                                                                \
    X(LESS_EQUAL, 2, true, (Mask)a <= (Mask)b)                                                                         \
    X(GREATER, 2, true, (Mask)a > (Mask)b)                                                                             \
    X(GREATER_EQUAL, 2, true, (Mask)a >= (Mask)b)

#define FUNCTION_OF(call) (call)->vectors->functions[BY_TYPE(0, 1)][(call)->primitive]

#define DEFINE_LOOP(name, arity, gives_bool, value)                                                                    \
    INLINE Vector operation_##name(Vector a, __attribute__((unused)) Vector b, __attribute__((unused)) Vector c,       \
                                   __attribute__((unused)) void *function) {                                           \
        return (Vector)(value);                                                                                        \
    }                                                                                                                  \
    static void elementwise_##name(const Call *call, int64_t rows, int64_t columns) {                                  \
        elementwise_block(operation_##name, (Signature){arity, arity == 3, gives_bool, FUNCTION_OF(call)}, call, rows, \
                          columns);                                                                                    \
    }
#define DEFINE_INTEGER_LOOP(name, ...) DEFINE_LOOP(integer_##name, __VA_ARGS__)
FLOAT_LOOPS(DEFINE_LOOP)
INTEGER_LOOPS(DEFINE_INTEGER_LOOP)
DEFINE_LOOP(unary, 1, false, ((Vector(*)(Vector))function)(a))
DEFINE_LOOP(binary, 2, false, ((Vector(*)(Vector, Vector))function)(a, b))

static void elementwise_function(const Call *call, int64_t rows, int64_t columns) {
    (primitive_arity(call->primitive) == 1 ? elementwise_unary : elementwise_binary)(call, rows, columns);
}

static Loop *choose_elementwise(Primitive primitive) {
    switch (primitive) {
#define X(name, arity, gives_bool, value)                                                                              \
    case PRIMITIVE_##name: return elementwise_##name;
        FLOAT_LOOPS(X)
#undef X
    default: return NULL;
    }
}

static Loop *choose_integer_elementwise(Primitive primitive) {
    switch (primitive) {
#define X(name, arity, gives_bool, value)                                                                              \
    case PRIMITIVE_##name: return elementwise_integer_##name;
        INTEGER_LOOPS(X)
#undef X
    default: return NULL;
    }
}
