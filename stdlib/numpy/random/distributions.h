/* The distributions of numpy.random. Each uses up random words exactly as NumPy does, so that a seed
 * gives the same numbers here as there. */
#pragma once

#include "stdlib/numpy/random/ziggurat.h"
#include "stdlib/python/native/mersenne.h"

#include <stdbool.h>

typedef struct RandomStream {
    Twister twister;
    bool has_spare; /* Normal numbers come in pairs. */
    double spare;

    bool is_pcg; /* It is a Generator's, which uses these in place of the above. */
    Pcg pcg;
    Ziggurat normal, exponential;
} RandomStream;

/* Each takes up to two parameters, which the caller has checked. */
/* clang-format off */
#define RANDOM_DISTRIBUTIONS(X) \
    X(uniform) X(normal) X(single_normal) X(lognormal) X(exponential) X(gamma) X(beta) X(f) X(student) X(cauchy) X(laplace) \
    X(gumbel) X(logistic) X(poisson) X(binomial) X(geometric) X(negative_binomial)
/* clang-format on */

typedef double Sampler(RandomStream *stream, double first, double second);

#define X(name) Sampler sample_##name;
RANDOM_DISTRIBUTIONS(X)
#undef X

/* What is left of a word that is being cut into narrow integers. Zero at first. */
typedef struct SpareBits {
    uint32_t bits;
    int count;
} SpareBits;

/* In [0, limit], for an integer type `width` bits wide. */
uint64_t sample_up_to(RandomStream *stream, uint64_t limit, int width, SpareBits *spare);

/* The same, as a shuffle draws it. */
uint64_t sample_place(RandomStream *stream, uint64_t limit);
