/* The forward discrete Fourier transform of one line of complex doubles, of any length, in O(n log n). */
#pragma once

#include "ops/cpu/stopping.h"

/* The real and the imaginary part. */
typedef double Point __attribute__((vector_size(16)));

static inline Point conjugate(Point a) {
    return a * (Point){1, -1};
}

static inline Point times_minus_i(Point a) {
    return (Point){a[1], -a[0]};
}

static inline Point point_times(Point a, Point b) {
    return a * b[0] - times_minus_i(a) * b[1];
}

/* The powers of exp(-2 pi i / order), below `count`. Those on the axes are exact. */
void dft_fill_roots(Point *roots, int64_t count, int64_t order);

/* What all the lines of one length share. */
typedef struct Dft {
    int64_t length;
    int64_t padded;             /* What is really transformed: more than `length`, if that has a large prime factor. */
    Point *roots;               /* Of order `padded`. */
    Point *chirp, *chirp_taken; /* If it is padded: Bluestein's chirp, and the transform of its conjugate. */
} Dft;

/* Chooses `padded`, and gives the number of points that the tables take. */
int64_t dft_plan(Dft *dft, int64_t length);

/* `lines`, here and below, is room for two lines of `padded` points. */
void dft_fill_tables(Dft *dft, Point *tables, Point *lines, Cpu *cpu);

/* Transforms the first of the lines, and gives the one that holds the result. */
Point *dft_run(const Dft *dft, Point *lines, Pacer *pacer);

/* The same for a real line of odd length, but only the first length / 2 + 1 points of the result are there. */
Point *dft_run_real(const Dft *dft, Point *lines, Pacer *pacer);
