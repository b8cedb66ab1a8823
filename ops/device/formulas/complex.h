/* The formulas on complex numbers, with C's branch cuts. A template: see ../formulas.h. */

#define MAKE PART_OF(COMPLEX)

UNARY(T, COPY, a)
UNARY(PART, REAL, a.real)
UNARY(PART, IMAG, a.imaginary)
UNARY(PART, ABS, MATH(hypot)(a.real, a.imaginary))
UNARY(T, CONJ, MAKE(a.real, -a.imaginary))
UNARY(T, NEGATIVE, MAKE(-a.real, -a.imaginary))
UNARY(bool, IS_NAN, PART_OF(IS_NAN)(a.real) || PART_OF(IS_NAN)(a.imaginary))
UNARY(bool, IS_INF, PART_OF(IS_INF)(a.real) || PART_OF(IS_INF)(a.imaginary))
UNARY(bool, IS_FINITE, PART_OF(IS_FINITE)(a.real) && PART_OF(IS_FINITE)(a.imaginary))

BINARY(bool, EQUAL, a.real == b.real && a.imaginary == b.imaginary)
BINARY(bool, NOT_EQUAL, !OF(EQUAL)(a, b))
BINARY(T, ADD, MAKE(a.real + b.real, a.imaginary + b.imaginary))
BINARY(T, SUBTRACT, MAKE(a.real - b.real, a.imaginary - b.imaginary))

FORMULA T OF(MULTIPLY)(T a, T b) {
    return MAKE(a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real);
}

UNARY(T, SQUARE, OF(MULTIPLY)(a, a))

FORMULA T OF(SELECT)(bool a, T b, T c) {
    return a ? b : c;
}

UNARY(T, times_i, MAKE(-a.imaginary, a.real))
UNARY(T, over_i, MAKE(a.imaginary, -a.real))
UNARY(T, one_plus, MAKE(1 + a.real, a.imaginary))
UNARY(T, one_minus, MAKE(1 - a.real, -a.imaginary))

/* Scaled by the divisor's larger part, so that no square overflows. */
FORMULA T OF(DIVIDE)(T a, T b) {
    if (b.real == 0 && b.imaginary == 0)
        return MAKE(a.real / MATH(fabs)(b.real), a.imaginary / MATH(fabs)(b.real));
    if (MATH(fabs)(b.real) < MATH(fabs)(b.imaginary)) {
        a = OF(over_i)(a);
        b = OF(over_i)(b);
    }
    PART ratio = b.imaginary / b.real, scale = b.real + b.imaginary * ratio;
    return MAKE((a.real + a.imaginary * ratio) / scale, (a.imaginary - a.real * ratio) / scale);
}

FORMULA T OF(SQRT)(T a) {
    if (PART_OF(IS_INF)(a.imaginary))
        return MAKE((PART)INFINITY, a.imaginary);
    if (a.real == 0 && a.imaginary == 0)
        return MAKE(0, a.imaginary);
    PART larger = MATH(sqrt)(MATH(fabs)(a.real) / 2 + OF(ABS)(a) / 2), smaller = MATH(fabs)(a.imaginary) / (2 * larger);
    return MAKE(a.real < 0 ? smaller : larger, MATH(copysign)(a.real < 0 ? larger : smaller, a.imaginary));
}

FORMULA T OF(EXP)(T a) {
    PART size = MATH(exp)(a.real);
    return MAKE(size * MATH(cos)(a.imaginary), a.imaginary == 0 ? a.imaginary : size * MATH(sin)(a.imaginary));
}

FORMULA T OF(EXPM1)(T a) {
    PART half_sine = MATH(sin)(a.imaginary / 2);
    return MAKE(MATH(expm1)(a.real) * MATH(cos)(a.imaginary) - 2 * half_sine * half_sine, OF(EXP)(a).imaginary);
}

UNARY(T, LOG, MAKE(MATH(log)(OF(ABS)(a)), MATH(atan2)(a.imaginary, a.real)))

FORMULA T OF(LOG1P)(T a) {
    T result = OF(LOG)(OF(one_plus)(a));
    if (OF(ABS)(a) < (PART)0.5)
        result.real = MATH(log1p)(a.real * (2 + a.real) + a.imaginary * a.imaginary) / 2;
    return result;
}

UNARY(T, RSQRT, OF(DIVIDE)(MAKE(1, 0), OF(SQRT)(a)))
UNARY(T, SIGMOID, OF(DIVIDE)(MAKE(1, 0), OF(one_plus)(OF(EXP)(OF(NEGATIVE)(a)))))
UNARY(T, SINH, MAKE(MATH(sinh)(a.real) * MATH(cos)(a.imaginary), MATH(cosh)(a.real) * MATH(sin)(a.imaginary)))
UNARY(T, COSH, MAKE(MATH(cosh)(a.real) * MATH(cos)(a.imaginary), MATH(sinh)(a.real) * MATH(sin)(a.imaginary)))

FORMULA T OF(TANH)(T a) {
    PART hyperbolic = MATH(tanh)(a.real), circular = MATH(tan)(a.imaginary), product = hyperbolic * circular;
    PART scale = 1 + product * product, cosine = MATH(cosh)(a.real);
    return MAKE(hyperbolic * (1 + circular * circular) / scale, circular / scale / cosine / cosine);
}

/* The inverses are built from the roots of 1 - a and 1 + a, which keeps them accurate beside the cuts. */
FORMULA T OF(ASIN)(T a) {
    T minus = OF(SQRT)(OF(one_minus)(a)), plus = OF(SQRT)(OF(one_plus)(a));
    return MAKE(MATH(atan2)(a.real, OF(MULTIPLY)(minus, plus).real),
                MATH(asinh)(OF(MULTIPLY)(OF(CONJ)(minus), plus).imaginary));
}

FORMULA T OF(ACOS)(T a) {
    T minus = OF(SQRT)(OF(one_minus)(a)), plus = OF(SQRT)(OF(one_plus)(a));
    return MAKE(2 * MATH(atan2)(minus.real, plus.real), MATH(asinh)(OF(MULTIPLY)(OF(CONJ)(plus), minus).imaginary));
}

FORMULA T OF(ACOSH)(T a) {
    T angle = OF(ACOS)(a);
    return MAKE(MATH(fabs)(angle.imaginary), MATH(copysign)(angle.real, a.imaginary));
}

FORMULA T OF(ATANH)(T a) {
    T twice = OF(SUBTRACT)(OF(LOG1P)(a), OF(LOG1P)(OF(NEGATIVE)(a)));
    return MAKE(twice.real / 2, twice.imaginary / 2);
}

UNARY(T, SIN, OF(over_i)(OF(SINH)(OF(times_i)(a))))
UNARY(T, COS, OF(COSH)(OF(times_i)(a)))
UNARY(T, TAN, OF(over_i)(OF(TANH)(OF(times_i)(a))))
UNARY(T, ASINH, OF(over_i)(OF(ASIN)(OF(times_i)(a))))
UNARY(T, ATAN, OF(over_i)(OF(ATANH)(OF(times_i)(a))))

BINARY(T, TANH_GRADIENT, OF(MULTIPLY)(b, OF(one_minus)(OF(SQUARE)(a))))
BINARY(T, SIGMOID_GRADIENT, OF(MULTIPLY)(OF(MULTIPLY)(b, a), OF(one_minus)(a)))

/* Small whole powers are products, and so exact where they can be. */
FORMULA T OF(POWER)(T a, T b) {
    if (b.imaginary == 0 && MATH(fabs)(b.real) < 100 && b.real == MATH(trunc)(b.real)) {
        T result = MAKE(1, 0);
        for (int rest = (int)MATH(fabs)(b.real); rest; rest >>= 1, a = OF(SQUARE)(a))
            if (rest & 1)
                result = OF(MULTIPLY)(result, a);
        return b.real < 0 ? OF(DIVIDE)(MAKE(1, 0), result) : result;
    }
    if (a.real == 0 && a.imaginary == 0)
        return b.real > 0 ? MAKE(0, 0) : MAKE((PART)NAN, (PART)NAN);
    return OF(EXP)(OF(MULTIPLY)(b, OF(LOG)(a)));
}

#undef MAKE
#undef FAMILY
#undef T
#undef PART
#undef PART_OF
#undef MATH
