/* The distributions of numpy.random. Each uses up random words exactly as NumPy's legacy generator does, so that a seed
 * gives the same numbers here as there. */
#pragma once

#include "stdlib/numpy/random/twister.h"

#include <stdbool.h>

typedef struct RandomStream {
    Twister twister;
    bool has_spare; /* Normal numbers come in pairs. */
    double spare;
} RandomStream;

/* Each with the number of its parameters, which the caller has checked. */
#define RANDOM_DISTRIBUTIONS(X)                                                                                        \
    X(uniform, 2)                                                                                                      \
    X(normal, 2) X(lognormal, 2) X(exponential, 1) X(gamma, 2) X(beta, 2) X(f, 2) X(student, 1) X(cauchy, 0)           \
        X(laplace, 2) X(gumbel, 2) X(logistic, 2) X(poisson, 1) X(binomial, 2) X(geometric, 1) X(negative_binomial, 2)

typedef double Sampler(RandomStream *stream, double first, double second);

#define X(name, parameters) Sampler sample_##name;
RANDOM_DISTRIBUTIONS(X)
#undef X

/* What is left of a word that is being cut into narrow integers. Zero at first. */
typedef struct SpareBits {
    uint32_t bits;
    int count;
} SpareBits;

/* In [0, limit], for an integer type `width` bits wide. */
uint64_t sample_up_to(RandomStream *stream, uint64_t limit, int width, SpareBits *spare);
