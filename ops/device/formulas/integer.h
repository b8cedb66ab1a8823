/* The formulas on integers. Arithmetic is done in UNSIGNED, where it wraps. A template: see ../formulas.h. */

#include "ops/device/formulas/ordered.h"

UNARY(T, NEGATIVE, (T)(0 - (UNSIGNED)a))
UNARY(T, ABS, IS_NEGATIVE(a) ? OF(NEGATIVE)(a) : a)
UNARY(T, SIGN, (T)((a > 0) - IS_NEGATIVE(a)))
UNARY(T, SQUARE, (T)((UNSIGNED)a *(UNSIGNED)a))
UNARY(T, RELU, a > 0 ? a : 0)
UNARY(T, INVERT, ~a)

BINARY(T, ADD, (T)((UNSIGNED)a + (UNSIGNED)b))
BINARY(T, SUBTRACT, (T)((UNSIGNED)a - (UNSIGNED)b))
BINARY(T, MULTIPLY, (T)((UNSIGNED)a *(UNSIGNED)b))
BINARY(T, MAXIMUM, a > b ? a : b)
BINARY(T, MINIMUM, a < b ? a : b)
BINARY(T, AND, (a & b))
BINARY(T, OR, a | b)
BINARY(T, XOR, a ^ b)
BINARY(T, SHIFT_LEFT, (UNSIGNED)b < 8 * sizeof a ? (T)((UNSIGNED)a << b) : 0)
BINARY(T, SHIFT_RIGHT, (UNSIGNED)b < 8 * sizeof a ? a >> b : IS_NEGATIVE(a) ? (T)-1 : 0)
BINARY(T, RELU_GRADIENT, a > 0 ? b : 0)

/* The least integer over -1 would trap. */
BINARY(T, TRUNC_DIVIDE, b == 0 ? 0 : IS_NEGATIVE(b) && ~b == 0 ? OF(NEGATIVE)(a) : a / b)
BINARY(T, FMOD, b == 0 || (IS_NEGATIVE(b) && ~b == 0) ? 0 : a % b)

FORMULA T OF(FLOOR_DIVIDE)(T a, T b) {
    return OF(TRUNC_DIVIDE)(a, b) - (T)(IS_NEGATIVE(a ^ b) && OF(FMOD)(a, b) != 0);
}

FORMULA T OF(REMAINDER)(T a, T b) {
    T rest = OF(FMOD)(a, b);
    return rest != 0 && IS_NEGATIVE(rest ^ b) ? rest + b : rest;
}

FORMULA T OF(POWER)(T a, T b) {
    if (IS_NEGATIVE(b) && OF(ABS)(a) != 1)
        return 0;
    UNSIGNED result = 1, base = (UNSIGNED)a;
    for (UNSIGNED rest = (UNSIGNED)b; rest; rest >>= 1, base *= base)
        if (rest & 1)
            result *= base;
    return (T)result;
}

#undef FAMILY
#undef T
#undef UNSIGNED
#undef IS_NEGATIVE
