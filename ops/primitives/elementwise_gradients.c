#include "ops/primitives/elementwise_gradients.h"

#include "ops/primitives/shorthand.h"

#include <math.h>

enum { NONE = FLOWS, A = FLOWS | SAVE_A, B = FLOWS | SAVE_B, OUT = FLOWS | SAVE_OUT };

/* The primitive, which input, the values that the rule reads, and the rule, in which g is the result's gradient.
 * An input with no row has no gradient. */
// clang-format off
#define RULES(X)                                                                                                       \
    X(COPY, 0, NONE, g)                                                                                                \
    X(CAST, 0, NONE, g)                                                                                                \
    X(NEGATIVE, 0, NONE, NEGATE(g))                                                                                    \
    X(ABS, 0, A, TIMES(g, direction(runtime, a)))                                                                      \
    X(SQUARE, 0, A, TIMES(g, ADD(a, a)))                                                                               \
    X(RELU, 0, OUT, BINARY(RELU_GRADIENT, out, g))                                                                     \
    X(SQRT, 0, OUT, OVER(g, ADD(out, out)))                                                                            \
    X(RSQRT, 0, OUT, TIMES(WITH(MULTIPLY, g, -0.5), TIMES(out, SQUARE(out))))                                          \
    X(EXP, 0, OUT, TIMES(g, out))                                                                                      \
    X(EXPM1, 0, A, TIMES(g, UNARY(EXP, a)))                                                                            \
    X(LOG, 0, A, OVER(g, a))                                                                                           \
    X(LOG1P, 0, A, OVER(g, WITH(ADD, a, 1)))                                                                           \
    X(LOG2, 0, A, OVER(g, WITH(MULTIPLY, a, M_LN2)))                                                                   \
    X(LOG10, 0, A, OVER(g, WITH(MULTIPLY, a, M_LN10)))                                                                 \
    X(SIN, 0, A, TIMES(g, UNARY(COS, a)))                                                                              \
    X(COS, 0, A, NEGATE(TIMES(g, UNARY(SIN, a))))                                                                      \
    X(TAN, 0, OUT, TIMES(g, WITH(ADD, SQUARE(out), 1)))                                                                \
    X(ASIN, 0, A, TIMES(g, UNARY(RSQRT, FROM(SUBTRACT, 1, SQUARE(a)))))                                                \
    X(ACOS, 0, A, NEGATE(TIMES(g, UNARY(RSQRT, FROM(SUBTRACT, 1, SQUARE(a))))))                                        \
    X(ATAN, 0, A, OVER(g, WITH(ADD, SQUARE(a), 1)))                                                                    \
    X(SINH, 0, A, TIMES(g, UNARY(COSH, a)))                                                                            \
    X(COSH, 0, A, TIMES(g, UNARY(SINH, a)))                                                                            \
    X(TANH, 0, OUT, BINARY(TANH_GRADIENT, out, g))                                                                     \
    X(ASINH, 0, OUT, OVER(g, UNARY(COSH, out)))                                                                        \
    X(ACOSH, 0, OUT, OVER(g, UNARY(SINH, out)))                                                                        \
    X(ATANH, 0, A, OVER(g, FROM(SUBTRACT, 1, SQUARE(a))))                                                              \
    X(SIGMOID, 0, OUT, BINARY(SIGMOID_GRADIENT, out, g))                                                               \
    X(ERF, 0, A, TIMES(WITH(MULTIPLY, g, M_2_SQRTPI), UNARY(EXP, NEGATE(SQUARE(a)))))                                  \
    X(ERFC, 0, A, TIMES(WITH(MULTIPLY, g, -M_2_SQRTPI), UNARY(EXP, NEGATE(SQUARE(a)))))                                \
    X(ERFINV, 0, OUT, TIMES(WITH(DIVIDE, g, M_2_SQRTPI), UNARY(EXP, SQUARE(out))))                                     \
    X(LGAMMA, 0, A, TIMES(g, FROM(POLYGAMMA, 0, a)))                                                                   \
    X(REAL, 0, NONE, g)                                                                                                \
    X(IMAG, 0, NONE, FROM(COMPLEX, 0, g))                                                                              \
    X(CONJ, 0, NONE, UNARY(CONJ, g))                                                                                   \
    X(ADD, 0, NONE, g)                                                                                                 \
    X(ADD, 1, NONE, g)                                                                                                 \
    X(SUBTRACT, 0, NONE, g)                                                                                            \
    X(SUBTRACT, 1, NONE, NEGATE(g))                                                                                    \
    X(MULTIPLY, 0, B, TIMES(g, b))                                                                                     \
    X(MULTIPLY, 1, A, TIMES(g, a))                                                                                     \
    X(DIVIDE, 0, B, OVER(g, b))                                                                                        \
    X(DIVIDE, 1, B | OUT, NEGATE(TIMES(OVER(g, b), out)))                                                              \
    X(REMAINDER, 0, NONE, g)                                                                                           \
    X(REMAINDER, 1, A | B, NEGATE(TIMES(g, BINARY(FLOOR_DIVIDE, a, b))))                                               \
    X(FMOD, 0, NONE, g)                                                                                                \
    X(FMOD, 1, A | B, NEGATE(TIMES(g, BINARY(TRUNC_DIVIDE, a, b))))                                                    \
    X(POWER, 0, A | B, TIMES(TIMES(g, b), BINARY(POWER, base_unless_both_zero(runtime, a, b), WITH(SUBTRACT, b, 1))))  \
    X(POWER, 1, A | OUT, TIMES(TIMES(g, out), UNARY(LOG, base_with_logarithm(runtime, a))))                            \
    X(MAXIMUM, 0, A | B, share(runtime, g, a, b))                                                                      \
    X(MAXIMUM, 1, A | B, share(runtime, g, b, a))                                                                      \
    X(MINIMUM, 0, A | B, share(runtime, g, b, a))                                                                      \
    X(MINIMUM, 1, A | B, share(runtime, g, a, b))                                                                      \
    X(ATAN2, 0, A | B, OVER(TIMES(g, b), nonzero_square_radius(runtime, a, b)))                                                   \
    X(ATAN2, 1, A | B, NEGATE(OVER(TIMES(g, a), nonzero_square_radius(runtime, a, b))))                                           \
    X(COPYSIGN, 0, A | OUT, TIMES(g, TIMES(UNARY(SIGN, a), UNARY(SIGN, out))))                                         \
    X(POLYGAMMA, 1, A | B, TIMES(g, BINARY(POLYGAMMA, WITH(ADD, a, 1), b)))                                            \
    X(COMPLEX, 0, NONE, UNARY(REAL, g))                                                                                \
    X(COMPLEX, 1, NONE, UNARY(IMAG, g))                                                                                \
    X(RELU_GRADIENT, 1, A, BINARY(RELU_GRADIENT, a, g))                                                                \
    X(TANH_GRADIENT, 0, A | B, TIMES(WITH(MULTIPLY, g, -2), TIMES(a, b)))                                              \
    X(TANH_GRADIENT, 1, A, BINARY(TANH_GRADIENT, a, g))                                                                \
    X(SIGMOID_GRADIENT, 0, A | B, TIMES(TIMES(g, b), FROM(SUBTRACT, 1, ADD(a, a))))                                    \
    X(SIGMOID_GRADIENT, 1, A, BINARY(SIGMOID_GRADIENT, a, g))                                                          \
    X(SELECT, 1, A, WHERE(a, g, CONSTANT(g->dtype, 0)))                                                                \
    X(SELECT, 2, A, WHERE(a, CONSTANT(g->dtype, 0), g))
// clang-format on

/* x / |x|, and 0 at 0. */
static Tensor *direction(Runtime *runtime, Tensor *x) {
    if (!dtype_is_complex(x->dtype))
        return UNARY(SIGN, x);
    return OVER(x, ADD(UNARY(ABS, x), WITH(EQUAL, x, 0)));
}

/* The angle has no slope at the origin, where its gradient is taken to be 0. */
static Tensor *nonzero_square_radius(Runtime *runtime, Tensor *a, Tensor *b) {
    Tensor *square = ADD(SQUARE(a), SQUARE(b));
    return ADD(square, WITH(EQUAL, square, 0));
}

/* The slope of a ** 0 is 0 even at 0. Changing the base, not the result, keeps mixed second derivatives right. */
static Tensor *base_unless_both_zero(Runtime *runtime, Tensor *a, Tensor *b) {
    return WHERE(BINARY(AND, WITH(EQUAL, a, 0), WITH(EQUAL, b, 0)), CONSTANT(a->dtype, 1), a);
}

/* Where a real base has no logarithm, the exponent gets no gradient. */
static Tensor *base_with_logarithm(Runtime *runtime, Tensor *a) {
    return WHERE(dtype_is_complex(a->dtype) ? WITH(EQUAL, a, 0) : WITH(LESS_EQUAL, a, 0), CONSTANT(a->dtype, 1), a);
}

/* All of `g` where `high` is above `low`, and half where they tie. */
static Tensor *share(Runtime *runtime, Tensor *g, Tensor *high, Tensor *low) {
    Tensor *tied = WHERE(BINARY(EQUAL, high, low), WITH(MULTIPLY, g, 0.5), g);
    return WHERE(BINARY(LESS, high, low), CONSTANT(g->dtype, 0), tied);
}

Needs elementwise_needs(const Call *call, int input) {
    static const Needs needs[ELEMENTWISE_COUNT][NAMED_INPUTS] = {
#define X(name, input, values, rule) [PRIMITIVE_##name][input] = (values),
        RULES(X)
#undef X
    };
    return needs[call->primitive][input];
}

Tensor *elementwise_gradient(Runtime *runtime, Backward *backward) {
    Tensor *g = backward->gradient, *a = backward->a, *b = backward->b, *out = backward->out;
    switch (backward->primitive * NAMED_INPUTS + backward->input) {
#define X(name, input, values, rule)                                                                                   \
    case PRIMITIVE_##name *NAMED_INPUTS + (input): return rule;
        RULES(X) // NOLINT(bugprone-branch-clone)
#undef X
    default: return REFUSE(RUNTIME, "%s has no gradient", primitive_name(backward->primitive));
    }
}
