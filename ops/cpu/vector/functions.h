/* Elementary functions on vectors. Each is within 4 units in the last place, as the unit tests check. */
#pragma once

#include "ops/cpu/vector/vector.h"

#include <float.h>

enum { FRACTION_BITS = BY_TYPE(23, 52), EXPONENT_BIAS = BY_TYPE(127, 1023) };

/* Adding this to a small number rounds it, and leaves it as an integer in the sum's low bits. */
#define ROUNDER ((Real)BY_TYPE(0x1.8p23, 0x1.8p52))

/* ln 2 in two parts. The first has so few digits that its product with any exponent is exact. */
#define LN2_HIGH ((Real)BY_TYPE(0x1.62e4p-1, 0x1.62e42fefp-1))
#define LN2_LOW ((Real)BY_TYPE(0x1.7f7d1cf79abcap-20, 0x1.473de6af278edp-34))

/* The polynomial with these first `count` coefficients, the constant first. */
INLINE Vector polynomial(Vector x, const double *coefficients, int count) {
    Vector value = splat((Real)coefficients[count - 1]);
    UNROLLED for (int i = count - 2; i >= 0; i--) value = value * x + (Real)coefficients[i];
    return value;
}

/* 2^n, for a whole n that a normal number's exponent can be. */
INLINE Vector power_of_two(Vector n) {
    return (Vector)((Bits)(n + (ROUNDER + EXPONENT_BIAS)) << FRACTION_BITS);
}

INLINE Vector nearest_small(Vector x) {
    return x + ROUNDER - ROUNDER;
}

/* Splits x into n ln 2 + r, and gives e^r - 1. */
INLINE Vector exp_reduced(Vector x, Vector *n) {
    static const double inverse_factorials[] = {1 / 2.0,       1 / 6.0,        1 / 24.0,        1 / 120.0,
                                                1 / 720.0,     1 / 5040.0,     1 / 40320.0,     1 / 362880.0,
                                                1 / 3628800.0, 1 / 39916800.0, 1 / 479001600.0, 1 / 6227020800.0};
    *n = nearest_small(x * (Real)M_LOG2E);
    Vector r = x - *n * LN2_HIGH - *n * LN2_LOW;
    return r * r * polynomial(r, inverse_factorials, BY_TYPE(6, 12)) + r;
}

INLINE Vector vector_exp(Vector x) {
    /* Masked scores are far below zero, and some processors take a hundred cycles over each underflow. */
    Mask vanishes = x < (Real)BY_TYPE(-104, -746);
    x = vector_min(splat(BY_TYPE(89, 710)), choose(vanishes, splat(0), x));
    Vector n, fraction = exp_reduced(x, &n) + 1;
#ifdef HAS_AVX512
    Vector value = NATIVE(scalef)(fraction, n);
#else
    Vector half = nearest_small(n * (Real)0.5), value = fraction * power_of_two(half) * power_of_two(n - half);
#endif
    return choose(vanishes, splat(0), value);
}

/* e^x - 1, for |x| <= 40. */
INLINE Vector expm1_moderate(Vector x) {
    Vector n, rest = exp_reduced(x, &n), scale = power_of_two(n);
    return rest * scale + (scale - 1);
}

INLINE Vector vector_expm1(Vector x) {
    Vector value = choose(x == 0, x, expm1_moderate(vector_min(splat(40), vector_max(splat(-40), x))));
    return any(x > 40) ? choose(x > 40, vector_exp(x), value) : value;
}

/* e^x as scale * (even + odd) / (even - odd), by a Padé approximant. A function that must divide anyway gets its
 * exponential so in half the dependent steps, and it is their latency that bounds a loop. */
typedef struct Quotient {
    Vector scale, even, odd;
} Quotient;

/* The scale is 2^shrinking times too small, and is infinite if its exponent is just past the greatest. */
INLINE Quotient exp_quotient(Vector x, int shrinking) {
    static const double even[] = {1, BY_TYPE(1 / 10.0, 5 / 44.0), 1 / 792.0, 1 / 665280.0};
    static const double odd[] = {1 / 2.0, BY_TYPE(1 / 120.0, 1 / 66.0), 1 / 15840.0};
    Real offset = ROUNDER + (Real)(EXPONENT_BIAS - shrinking);
    Vector exponent = x * (Real)M_LOG2E + offset, n = exponent - offset;
    Vector r = x - n * LN2_HIGH - n * LN2_LOW, square = r * r;
    return (Quotient){(Vector)((Bits)exponent << FRACTION_BITS), polynomial(square, even, BY_TYPE(2, 4)),
                      r * polynomial(square, odd, BY_TYPE(2, 3))};
}

INLINE Vector vector_tanh(Vector x) {
    Quotient power = exp_quotient(vector_min(splat(40), 2 * magnitude(x)), 1);
    Vector common = (power.scale - (Real)0.5) * (power.even + power.odd);
    return with_sign((common + power.odd) / (common + power.even), sign_of(x));
}

/* e^x / 2, for x so large that e^x itself may overflow. */
INLINE Vector half_exp_large(Vector x) {
    Vector root = vector_exp(x / 2);
    return root / 2 * root;
}

INLINE Vector vector_sinh(Vector x) {
    Vector size = magnitude(x), rise = expm1_moderate(vector_min(splat(40), size)),
           value = (rise + rise / (rise + 1)) / 2;
    return with_sign(any(size > 40) ? choose(size > 40, half_exp_large(size), value) : value, sign_of(x));
}

INLINE Vector vector_cosh(Vector x) {
    Vector size = magnitude(x), power = vector_exp(size), value = (power + 1 / power) / 2;
    return any(size > 40) ? choose(size > 40, half_exp_large(size), value) : value;
}

/* Both sides of the fraction are shrunk, so that e^-x overflows only where the result is zero. */
INLINE Vector vector_sigmoid(Vector x) {
    Quotient power = exp_quotient(vector_min(splat(BY_TYPE(133, 754)), vector_max(splat(-40), -x)), 64);
    Vector one = (power.even - power.odd) * (Real)0x1p-64;
    return one / (power.scale * (power.even + power.odd) + one);
}

/* With x = 2^n (1 + f) and s = f / (2 + f), ln(1 + f) is 2 atanh s, whose series is short. */
INLINE Vector vector_log(Vector x) {
    static const double series[] = {2 / 3.0,  2 / 5.0,  2 / 7.0,  2 / 9.0,  2 / 11.0,
                                    2 / 13.0, 2 / 15.0, 2 / 17.0, 2 / 19.0, 2 / 21.0};
    Mask is_tiny = x < BY_TYPE(FLT_MIN, DBL_MIN);
    Bits bits = (Bits)choose(is_tiny, x * (Real)0x1p60, x), root_half = (Bits)splat((Real)M_SQRT1_2);
    Bits exponent = (bits + ((Bits)splat(1) - root_half)) >> FRACTION_BITS;
    Vector f = (Vector)(bits - (exponent << FRACTION_BITS) + (Bits)splat(1)) - 1;
    Vector n =
        (Vector)(exponent | (Bits)splat(ROUNDER)) - (ROUNDER + EXPONENT_BIAS) - choose(is_tiny, splat(60), splat(0));
    Vector s = f / (2 + f), square = s * s;
    Vector value = n * LN2_HIGH + (f - (s * (f - square * polynomial(square, series, BY_TYPE(4, 10))) - n * LN2_LOW));
    value = choose(x < (Real)INFINITY, value, x);
    return choose(x <= 0, choose(x == 0, splat(-INFINITY), splat(NAN)), value);
}

/* The second term puts back what was lost in rounding 1 + x. */
INLINE Vector vector_log1p(Vector x) {
    Vector sum = 1 + x, value = vector_log(sum);
    value = choose(magnitude(value) < (Real)INFINITY, value + (x - (sum - 1)) / sum, value);
    return choose(x == 0, x, value);
}

/* Numbers this large are whole already. */
INLINE Vector vector_round(Vector x) {
    Vector size = magnitude(x), whole = splat((Real)BY_TYPE(0x1p23, 0x1p52));
    return with_sign(choose(size < whole, size + whole - whole, size), sign_of(x));
}

INLINE Vector vector_floor(Vector x) {
    Vector nearest = vector_round(x);
    return choose(nearest > x, nearest - 1, nearest);
}

/* sin(x + quarters * pi / 2). Arguments too large for three parts of pi / 2 go to `exact`. */
INLINE Vector sine_shifted(Vector x, Natural quarters, Real exact(Real)) {
    static const double sine[] = {-1 / 6.0,        1 / 120.0,        -1 / 5040.0,          1 / 362880.0,
                                  -1 / 39916800.0, 1 / 6227020800.0, -1 / 1307674368000.0, 1 / 355687428096000.0};
    static const double cosine[] = {-1 / 2.0,       1 / 24.0,        -1 / 720.0,         1 / 40320.0,
                                    -1 / 3628800.0, 1 / 479001600.0, -1 / 87178291200.0, 1 / 20922789888000.0};
    typedef VECTOR_OF(double) Doubles;
    Vector rounded = x * (Real)M_2_PI + ROUNDER;
    Doubles n = __builtin_convertvector(rounded - ROUNDER, Doubles);
    Doubles rest = __builtin_convertvector(x, Doubles) - n * 0x1.921fb544p0 - n * 0x1.0b4611a6p-34;
    Vector r = __builtin_convertvector(rest - n * 0x1.3198a2e037073p-69, Vector), square = r * r;
    Bits quadrant = (Bits)rounded + quarters;
    Vector value = choose((Mask)(quadrant & 1) != 0, square * polynomial(square, cosine, BY_TYPE(5, 8)) + 1,
                          r * (square * polynomial(square, sine, BY_TYPE(4, 8)) + 1));
    value = with_sign(value, quadrant >> 1 << (REAL_BITS - 1));
    if (any(magnitude(x) > 100000))
        for (int lane = 0; lane < LANES; lane++)
            if (fabs((double)x[lane]) > 100000)
                value[lane] = exact(x[lane]);
    return value;
}

#if REAL_BITS == 32
/* Minimax fits: of erf(x) / x - 1 in x^2 below 1, and of ln erfc(x) in x - 1 from there to 4. */
INLINE Vector vector_erf(Vector x) {
    static const double near[] = {0.128379166,   -0.376126271,    0.112836002,   -0.0268544447,
                                  0.00518953549, -0.000802084244, 7.88912297e-05};
    static const double far[] = {-1.84960552,   -2.63896682,    -0.843118336, -0.0415006891,
                                 0.00989089319, -0.00182616409, 0.00018557422};
    Vector size = vector_min(splat(4), magnitude(x));
    Vector n, rest = exp_reduced(polynomial(size - 1, far, 7), &n), scale = power_of_two(n);
    Vector value = choose(size < 1, size * polynomial(size * size, near, 7) + size, (1 - scale) - rest * scale);
    return with_sign(value, sign_of(x));
}
#endif
