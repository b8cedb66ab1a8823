#include "stdlib/numpy/random/distributions.h"

#include <math.h>

#define SAMPLER(name, first, second)                                                                                   \
    double sample_##name(RandomStream *stream, double first __attribute__((unused)),                                   \
                         double second __attribute__((unused)))

static double fraction(RandomStream *stream) {
    return stream->is_pcg ? pcg_fraction(&stream->pcg) : twister_fraction(&stream->twister);
}

static double nonzero_fraction(RandomStream *stream) {
    for (;;) {
        double u = fraction(stream);
        if (u > 0)
            return u;
    }
}

static double unit_exponential(RandomStream *stream) {
    return stream->is_pcg ? ziggurat_exponential(&stream->exponential, &stream->pcg) : -log(1 - fraction(stream));
}

/* Marsaglia's polar method. */
static double polar_normal(RandomStream *stream) {
    if (stream->has_spare) {
        double spare = stream->spare;
        stream->has_spare = false;
        stream->spare = 0;
        return spare;
    }
    for (;;) {
        double x = 2 * fraction(stream) - 1, y = 2 * fraction(stream) - 1, square = x * x + y * y;
        if (square < 1 && square > 0) {
            double scale = sqrt(-2 * log(square) / square);
            stream->spare = scale * x;
            stream->has_spare = true;
            return scale * y;
        }
    }
}

static double unit_normal(RandomStream *stream) {
    return stream->is_pcg ? ziggurat_normal(&stream->normal, &stream->pcg, false) : polar_normal(stream);
}

/* By rejection from a Weibull density, for a shape below 1. */
static double small_gamma(RandomStream *stream, double shape) {
    for (;;) {
        double u = fraction(stream), bound = unit_exponential(stream);
        if (u > 1 - shape) {
            double tail = -log((1 - u) / shape);
            u = 1 - shape + shape * tail;
            bound += tail;
        }
        double x = pow(u, 1 / shape);
        if (x <= bound)
            return x;
    }
}

/* Marsaglia and Tsang's method. */
static double unit_gamma(RandomStream *stream, double shape) {
    if (shape == 0 || !isfinite(shape))
        return shape;
    if (shape <= 1)
        return shape == 1 ? unit_exponential(stream) : small_gamma(stream, shape);
    double d = shape - 1.0 / 3, c = 1 / sqrt(9 * d);
    for (;;) {
        double x = unit_normal(stream), v = 1 + c * x;
        if (v <= 0)
            continue;
        v = v * v * v;
        double u = fraction(stream);
        if (u < 1 - 0.0331 * (x * x) * (x * x) || log(u) < 0.5 * x * x + d * (1 - v + log(v)))
            return d * v;
    }
}

SAMPLER(uniform, low, span) {
    return low + span * fraction(stream);
}

SAMPLER(normal, mean, deviation) {
    return mean + deviation * unit_normal(stream);
}

SAMPLER(single_normal, unused, also_unused) {
    return stream->is_pcg ? ziggurat_normal(&stream->normal, &stream->pcg, true) : polar_normal(stream);
}

SAMPLER(lognormal, mean, deviation) {
    return exp(sample_normal(stream, mean, deviation));
}

SAMPLER(exponential, scale, unused) {
    return scale * unit_exponential(stream);
}

SAMPLER(gamma, shape, scale) {
    return scale * unit_gamma(stream, shape);
}

SAMPLER(beta, a, b) {
    if (!(a <= 1 && b <= 1)) {
        double x = unit_gamma(stream, a);
        return x / (x + unit_gamma(stream, b));
    }
    for (;;) { /* Jöhnk's method. */
        double u = fraction(stream), v = fraction(stream), x = pow(u, 1 / a), y = pow(v, 1 / b);
        if (x + y == 0)
            return 1 / (1 + exp(log(v) / b - log(u) / a));
        if (x + y <= 1)
            return x / (x + y);
    }
}

SAMPLER(f, numerator, denominator) {
    double x = 2 * unit_gamma(stream, numerator / 2) * denominator;
    return x / (2 * unit_gamma(stream, denominator / 2) * numerator);
}

SAMPLER(student, freedom, unused) {
    double x = sqrt(freedom / 2) * unit_normal(stream);
    return x / sqrt(unit_gamma(stream, freedom / 2));
}

SAMPLER(cauchy, unused, also_unused) {
    double x = unit_normal(stream);
    return x / unit_normal(stream);
}

SAMPLER(laplace, centre, scale) {
    double u = nonzero_fraction(stream);
    return u < 0.5 ? centre + scale * log(u + u) : centre - scale * log(2 - u - u);
}

SAMPLER(gumbel, centre, scale) {
    return centre - scale * log(-log(1 - nonzero_fraction(stream)));
}

SAMPLER(logistic, centre, scale) {
    double u = nonzero_fraction(stream);
    return centre + scale * log(u / (1 - u));
}

static double log_factorial(double n) {
    int sign;
    return lgamma_r(n + 1, &sign);
}

/* Hörmann's transformed rejection. */
static double large_poisson(RandomStream *stream, double mean) {
    double b = 0.931 + 2.53 * sqrt(mean), a = -0.059 + 0.02483 * b;
    double scale = 1.1239 + 1.1328 / (b - 3.4), squeeze = 0.9277 - 3.6224 / (b - 2);
    for (;;) {
        double u = fraction(stream) - 0.5, v = fraction(stream), edge = 0.5 - fabs(u);
        double k = floor((2 * a / edge + b) * u + mean + 0.43);
        if (edge >= 0.07 && v <= squeeze)
            return k;
        if (k >= 0 && (edge >= 0.013 || v <= edge) &&
            log(v) + log(scale) - log(a / (edge * edge) + b) <= k * log(mean) - mean - log_factorial(k))
            return k;
    }
}

SAMPLER(poisson, mean, unused) {
    if (mean == 0 || !isfinite(mean))
        return mean;
    if (mean >= 10)
        return large_poisson(stream, mean);
    double bound = exp(-mean), product = fraction(stream);
    int64_t count = 0;
    for (; product > bound; count++)
        product *= fraction(stream);
    return (double)count;
}

static double binomial_by_inversion(RandomStream *stream, double n, double p) {
    double q = 1 - p, bound = floor(fmin(n, n * p + 10 * sqrt(n * p * q + 1)));
    for (;;) {
        double u = fraction(stream), mass = exp(n * log(q)), k = 0;
        while (u > mass && ++k <= bound) {
            u -= mass;
            mass = (n - k + 1) * p * mass / (k * q);
        }
        if (k <= bound)
            return k;
    }
}

static double stirling_term(double x) {
    double square = x * x;
    return (13680 - (462 - (132 - (99 - 140 / square) / square) / square) / square) / x / 166320;
}

/* Whether `height` lies under the density at `k`, relative to that at the mode. */
static bool binomial_accepts(double n, double p, double mode, double k, double height) {
    double q = 1 - p, variance = n * p * q, distance = fabs(k - mode);
    if (distance <= 20 || distance >= variance / 2 - 1) {
        double odds = p / q, ratio = 1;
        for (int64_t step = 1; step <= (int64_t)distance; step++) {
            double factor = odds * (n + 1) / (fmin(k, mode) + (double)step) - odds;
            ratio = k > mode ? ratio * factor : ratio / factor;
        }
        return height <= ratio;
    }
    double margin = distance / variance * ((distance * (distance / 3 + 0.625) + 1.0 / 6) / variance + 0.5);
    double estimate = -distance * distance / (2 * variance), level = log(height);
    if (fabs(level - estimate) > margin)
        return level < estimate;
    double below = mode + 1, above = n + 1 - mode, taken = k + 1, left = n - k + 1;
    return level <= (mode + 0.5) * log(below / taken) + (n - mode + 0.5) * log(above / left) +
                        (k - mode) * log(left * p / (taken * q)) + stirling_term(below) + stirling_term(above) +
                        stirling_term(taken) + stirling_term(left);
}

/* Kachitvichyanukul and Schmeiser's BTPE: rejection from a triangle, two parallelograms and two exponential tails. */
static double binomial_by_rejection(RandomStream *stream, double n, double p) {
    double q = 1 - p, peak = n * p + p, mode = floor(peak), centre = mode + 0.5;
    double triangle = floor(2.195 * sqrt(n * p * q) - 4.6 * q) + 0.5, left = centre - triangle,
           right = centre + triangle;
    double c = 0.134 + 20.5 / (15.3 + mode);
    double left_slope = (peak - left) / (peak - left * p), right_slope = (right - peak) / (right * q);
    double left_rate = left_slope * (1 + left_slope / 2), right_rate = right_slope * (1 + right_slope / 2);
    double body = triangle * (1 + 2 * c), with_left = body + c / left_rate, whole = with_left + c / right_rate;
    for (;;) {
        double u = fraction(stream) * whole, v = fraction(stream), x;
        if (u <= triangle)
            return floor(centre - triangle * v + u);
        if (u <= body) {
            x = left + (u - triangle) / c;
            v = v * c + 1 - fabs(mode - x + 0.5) / triangle;
            if (v > 1)
                continue;
        } else if (u <= with_left) {
            x = left + log(v) / left_rate;
            v = v * (u - body) * left_rate;
        } else {
            x = right - log(v) / right_rate;
            v = v * (u - with_left) * right_rate;
        }
        if (x >= 0 && floor(x) <= n && binomial_accepts(n, p, mode, floor(x), v))
            return floor(x);
    }
}

SAMPLER(binomial, n, p) {
    if (stream->is_pcg && (n == 0 || p == 0))
        return 0;
    double rarer = p <= 0.5 ? p : 1 - p;
    double count = rarer * n <= 30 ? binomial_by_inversion(stream, n, rarer) : binomial_by_rejection(stream, n, rarer);
    return p <= 0.5 ? count : n - count;
}

SAMPLER(geometric, p, unused) {
    if (stream->is_pcg && p < 1.0 / 3)
        return ceil(-unit_exponential(stream) / log1p(-p));
    double u = fraction(stream);
    if (p < 1.0 / 3)
        return ceil(log1p(-u) / log(1 - p));
    double mass = p, total = p;
    int64_t trials = 1;
    for (; u > total && mass > 0; trials++) {
        mass *= 1 - p;
        total += mass;
    }
    return (double)trials;
}

SAMPLER(negative_binomial, n, p) {
    return sample_poisson(stream, sample_gamma(stream, n, (1 - p) / p), 0);
}

static uint32_t next_word(RandomStream *stream) {
    return stream->is_pcg ? pcg_word(&stream->pcg) : twister_word(&stream->twister);
}

/* So many random bits, which divides 64. */
static uint64_t next_bits(RandomStream *stream, int width, SpareBits *spare) {
    if (width == 64 && stream->is_pcg)
        return pcg_next(&stream->pcg);
    if (width >= 32) {
        uint64_t bits = next_word(stream);
        return width == 32 ? bits : bits << 32 | next_word(stream);
    }
    if (spare->count == 0)
        *spare = (SpareBits){next_word(stream), 32};
    uint32_t bits = spare->bits & ((1u << width) - 1);
    *spare = (SpareBits){spare->bits >> width, spare->count - width};
    return bits;
}

static uint64_t by_masking(RandomStream *stream, uint64_t limit, int width, SpareBits *spare) {
    uint64_t mask = UINT64_MAX >> __builtin_clzll(limit);
    for (;;) {
        uint64_t bits = next_bits(stream, width, spare) & mask;
        if (bits <= limit)
            return bits;
    }
}

/* Lemire's method: the upper half of a product, unless its lower half is among the few that would favour it. */
static uint64_t by_multiplying(RandomStream *stream, uint64_t limit, int width, SpareBits *spare) {
    uint64_t largest = UINT64_MAX >> (64 - width);
    if (limit >= largest)
        return next_bits(stream, width, spare);
    for (;;) {
        unsigned __int128 product = (unsigned __int128)next_bits(stream, width, spare) * (limit + 1);
        uint64_t lower = (uint64_t)product & largest;
        if (lower > limit || lower >= (largest - limit) % (limit + 1))
            return (uint64_t)(product >> width);
    }
}

uint64_t sample_up_to(RandomStream *stream, uint64_t limit, int width, SpareBits *spare) {
    if (width >= 32)
        width = limit > UINT32_MAX ? 64 : 32;
    return limit ? (stream->is_pcg ? by_multiplying : by_masking)(stream, limit, width, spare) : 0;
}

uint64_t sample_place(RandomStream *stream, uint64_t limit) {
    SpareBits none = {0};
    return limit ? by_masking(stream, limit, limit > UINT32_MAX ? 64 : 32, &none) : 0;
}
