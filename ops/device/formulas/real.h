/* The formulas on floats. A template: see ../formulas.h. */

#include "ops/device/formulas/ordered.h"

UNARY(bool, IS_NAN, a != a)
UNARY(bool, IS_INF, MATH(fabs)(a) == (T)INFINITY)
UNARY(bool, IS_FINITE, MATH(fabs)(a) < (T)INFINITY)

UNARY(T, NEGATIVE, -a)
UNARY(T, ABS, MATH(fabs)(a))
UNARY(T, SIGN, a != a ? a : (T)((a > 0) - (a < 0)))
UNARY(T, SQUARE, (a * a))
UNARY(T, RELU, a <= 0 ? 0 : a)
UNARY(T, SQRT, MATH(sqrt)(a))
UNARY(T, RSQRT, 1 / MATH(sqrt)(a))
UNARY(T, EXP, MATH(exp)(a))
UNARY(T, EXPM1, MATH(expm1)(a))
UNARY(T, LOG, MATH(log)(a))
UNARY(T, LOG1P, MATH(log1p)(a))
UNARY(T, LOG2, MATH(log2)(a))
UNARY(T, LOG10, MATH(log10)(a))
UNARY(T, SIN, MATH(sin)(a))
UNARY(T, COS, MATH(cos)(a))
UNARY(T, TAN, MATH(tan)(a))
UNARY(T, ASIN, MATH(asin)(a))
UNARY(T, ACOS, MATH(acos)(a))
UNARY(T, ATAN, MATH(atan)(a))
UNARY(T, SINH, MATH(sinh)(a))
UNARY(T, COSH, MATH(cosh)(a))
UNARY(T, TANH, MATH(tanh)(a))
UNARY(T, ASINH, MATH(asinh)(a))
UNARY(T, ACOSH, MATH(acosh)(a))
UNARY(T, ATANH, MATH(atanh)(a))
UNARY(T, ERF, MATH(erf)(a))
UNARY(T, ERFC, MATH(erfc)(a))
UNARY(T, ERFINV, (T)special_erfinv(a))
UNARY(T, LGAMMA, (T)special_lgamma(a))
UNARY(T, FLOOR, MATH(floor)(a))
UNARY(T, CEIL, MATH(ceil)(a))
UNARY(T, ROUND, MATH(rint)(a))
UNARY(T, TRUNC, MATH(trunc)(a))

FORMULA T OF(SIGMOID)(T a) {
    T decay = MATH(exp)(-MATH(fabs)(a));
    return (a < 0 ? decay : 1) / (1 + decay);
}

BINARY(T, ADD, a + b)
BINARY(T, SUBTRACT, a - b)
BINARY(T, MULTIPLY, (a * b))
BINARY(T, DIVIDE, a / b)
BINARY(T, TRUNC_DIVIDE, MATH(trunc)(a / b))
BINARY(T, FMOD, MATH(fmod)(a, b))
BINARY(T, POWER, b == 2 ? a * a : MATH(pow)(a, b))
BINARY(T, MAXIMUM, a > b || a != a ? a : b)
BINARY(T, MINIMUM, a < b || a != a ? a : b)
BINARY(T, ATAN2, MATH(atan2)(a, b))
BINARY(T, COPYSIGN, MATH(copysign)(a, b))
BINARY(T, POLYGAMMA, (T)special_polygamma(a, b))
BINARY(T, RELU_GRADIENT, a > 0 ? b : 0)
BINARY(T, TANH_GRADIENT, (1 - a * a) * b)
BINARY(T, SIGMOID_GRADIENT, (b * a) * (1 - a))

FORMULA T OF(REMAINDER)(T a, T b) {
    T rest = MATH(fmod)(a, b);
    if (rest == 0)
        return MATH(copysign)((T)0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

/* The quotient that goes with REMAINDER: floor(a / b) would make 1 // 0.1 ten. */
FORMULA T OF(FLOOR_DIVIDE)(T a, T b) {
    if (b == 0)
        return a / b;
    T rest = MATH(fmod)(a, b);
    T whole = MATH(rint)((a - rest) / b) - (T)(rest != 0 && (rest < 0) != (b < 0));
    return whole == 0 ? MATH(copysign)((T)0, a / b) : whole;
}

FORMULA PAIR OF(COMPLEX)(T a, T b) {
    PAIR result = {a, b};
    return result;
}

#undef FAMILY
#undef T
#undef PAIR
#undef MATH
