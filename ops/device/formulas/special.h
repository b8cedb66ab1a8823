/* The special functions that <math.h> lacks, in double precision: see ../formulas.h. */
#pragma once

#define SPECIAL_PI 3.14159265358979323846

FORMULA double special_lgamma(double x) {
#ifdef __USE_MISC
    int sign; /* Plain lgamma would write it to a global. */
    return lgamma_r(x, &sign);
#else
    return lgamma(x);
#endif
}

/* A closed form good to three digits, then Halley's method. In the tails it solves for erfc, which loses no digits. */
FORMULA double special_erfinv(double y) {
    double size = fabs(y);
    if (!(size < 1))
        return size == 1 ? y * INFINITY : NAN;
    double logarithm = log1p(-size * size), middle = 2 / (SPECIAL_PI * 0.147) + logarithm / 2;
    double x = size < 0.01 ? size * 0.886226925452758 : sqrt(sqrt(middle * middle - logarithm / 0.147) - middle);
    for (int round = 0; round < 3; round++) {
        double excess = size < 0.5 ? erf(x) - size : (1 - size) - erfc(x);
        x -= excess / (1.1283791670955126 * exp(-x * x) + x * excess);
    }
    return copysign(x, y);
}

/* The sum over k >= 1 of B(2k) / (2k)! * s (s + 1) ... (s + 2k - 2) / x^(2k - 1): Euler and Maclaurin's correction. */
FORMULA double special_bernoulli_tail(double s, double x) {
    const double weights[] = {
        1.0 / 12, -1.0 / 720, 1.0 / 30240, -1.0 / 1209600, 1.0 / 47900160, -691.0 / 1307674368000.0, 1 / 74724249600.0};
    double sum = 0, term = s / x;
    for (int k = 0; k < 7; k++) {
        sum += weights[k] * term;
        term *= (s + 2 * k + 1) * (s + 2 * k + 2) / (x * x);
    }
    return sum;
}

FORMULA double special_digamma(double x) {
    double sum = 0;
    if (x == 0)
        return -1 / x;
    if (x < 0) {
        if (x == floor(x))
            return NAN;
        sum = -SPECIAL_PI / tan(SPECIAL_PI * (x - rint(x)));
        x = 1 - x;
    }
    while (x < 12)
        sum -= 1 / x++;
    return sum + log(x) - (0.5 + special_bernoulli_tail(1, x)) / x;
}

/* The sum over k >= 0 of (x + k)^-s, for s > 1 and x > 0. */
FORMULA double special_hurwitz_zeta(double s, double x) {
    double sum = 0;
    for (int k = 0; k < 200 && x < 12 + s; k++)
        sum += pow(x++, -s);
    return x == INFINITY ? sum : sum + pow(x, -s) * (x / (s - 1) + 0.5 + special_bernoulli_tail(s, x));
}

FORMULA double special_polygamma(double order, double x) {
    if (order == 0)
        return special_digamma(x);
    if (!(order > 0) || order != floor(order))
        return NAN;
    double s = order + 1, sign = fmod(order, 2) == 1 ? 1 : -1;
    if (x <= 0 && x == floor(x))
        return sign * INFINITY;
    /* Below zero, the negative terms are those of the mirrored series, less its far end. */
    double part = x - floor(x);
    double zeta = x < 0 ? special_hurwitz_zeta(s, part) +
                              sign * (special_hurwitz_zeta(s, 1 - part) - special_hurwitz_zeta(s, 1 - x))
                        : special_hurwitz_zeta(s, x);
    return sign * tgamma(s) * zeta;
}
