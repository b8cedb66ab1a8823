/* Stockham's algorithm. A pass of radix r turns each transform of length r * m into r transforms of length m, and
 * writes them interleaved into the other line, so that the result ends in order with no shuffle. For 6 = 2 * 3:
 *
 *     x0 x1 x2 x3 x4 x5  ->  x0+x3  x0-x3  x1+x4  (x1-x4)w  x2+x5  (x2-x5)w^2        w = exp(-2 pi i / 6)
 *
 * The even places now hold a line whose transform is X0 X2 X4, and the odd places one whose transform is X1 X3 X5.
 *
 * A length with a large prime factor is done as Bluestein did: since 2jk = j^2 + k^2 - (k-j)^2, the transform is a
 * convolution with the chirp exp(pi i j^2 / n), and a convolution can be padded to a length with small factors. */
#include "ops/cpu/kernels/dft.h"

#include "ops/device/sizes.h"

#include <math.h>
#include <string.h>

/* A pass costs its radix for each point. Past this, Bluestein's two longer transforms cost less. */
enum { LARGEST_RADIX = 61 };

#define EACH_POINT(j)                                                                                                  \
    _Pragma("GCC unroll 13") for (int j = 0; j < radix; j++) /* NOLINT(bugprone-macro-parentheses)                     \
                                                              */

/* The angle is taken from the nearest axis, which keeps it small and exact. */
static Point root_of_unity(int64_t power, int64_t order) {
    int64_t quarters = (8 * power + order) / (2 * order);
    double angle = M_PI_2 * (double)(4 * power - quarters * order) / (double)order;
    Point root = {cos(angle), -sin(angle)};
    for (int64_t turn = 0; turn < quarters % 4; turn++)
        root = times_minus_i(root);
    return root;
}

/* Most are the product of two that were worked out in full. */
void dft_fill_roots(Point *roots, int64_t count, int64_t order) {
    enum { BLOCK = 64 };
    for (int64_t power = 0; power < count; power++) {
        int64_t rest = power % BLOCK;
        if (2 * power > order)
            roots[power] = conjugate(roots[order - power]);
        else if (power < BLOCK || rest == 0 || 4 * power == order || 2 * power == order)
            roots[power] = root_of_unity(power, order);
        else
            roots[power] = point_times(roots[power - rest], roots[rest]);
    }
}

/* Each of these transforms `radix` points in place. */

static inline void butterfly_2(Point *x) {
    Point sum = x[0] + x[1];
    x[1] = x[0] - x[1];
    x[0] = sum;
}

static inline void butterfly_4(Point *x) {
    Point even_sum = x[0] + x[2], even_gap = x[0] - x[2];
    Point odd_sum = x[1] + x[3], odd_gap = times_minus_i(x[1] - x[3]);
    x[0] = even_sum + odd_sum;
    x[1] = even_gap + odd_gap;
    x[2] = even_sum - odd_sum;
    x[3] = even_gap - odd_gap;
}

/* Points j and radix - j meet conjugate roots: so their sum takes the cosine, and their difference the sine. */
static inline __attribute__((always_inline)) void butterfly_odd(Point *x, int radix, const Point *roots) {
    Point sums[LARGEST_RADIX / 2 + 1], gaps[LARGEST_RADIX / 2 + 1], first = x[0];
#pragma GCC unroll 6
    for (int j = 1; j <= radix / 2; j++) {
        sums[j] = x[j] + x[radix - j];
        gaps[j] = times_minus_i(x[j] - x[radix - j]);
        x[0] += sums[j];
    }
#pragma GCC unroll 6
    for (int k = 1; k <= radix / 2; k++) {
        Point cosines = first, sines = {0, 0};
        int power = 0;
#pragma GCC unroll 6
        for (int j = 1; j <= radix / 2; j++) {
            power += power + k < radix ? k : k - radix;
            cosines += sums[j] * roots[power][0];
            sines += gaps[j] * roots[power][1];
        }
        x[k] = cosines - sines;
        x[radix - k] = cosines + sines;
    }
}

static inline __attribute__((always_inline)) void butterfly(Point *x, int radix, const Point *roots) {
    if (radix == 2)
        butterfly_2(x);
    else if (radix == 4)
        butterfly_4(x);
    else
        butterfly_odd(x, radix, roots);
}

/* So many lines of one length, interleaved. */
typedef struct Lines {
    int64_t count, length;
} Lines;

/* It is inlined so that each common radix gets loops of its own. */
static inline __attribute__((always_inline)) void run_pass_of(const Dft *dft, int radix, Lines lines,
                                                              const Point *restrict from, Point *restrict to) {
    const Point *roots = dft->roots;
    int64_t count = lines.count, rest = lines.length / radix, apart = count * rest, step = dft->padded / lines.length;
    Point own_roots[LARGEST_RADIX], x[LARGEST_RADIX], cosines[LARGEST_RADIX], sines[LARGEST_RADIX];
    for (int j = 0; j < radix; j++)
        own_roots[j] = roots[j * rest * step];
    for (int64_t line = 0; line < count; line++) {
        EACH_POINT(j) x[j] = from[line + j * apart];
        butterfly(x, radix, own_roots);
        EACH_POINT(j) to[line + j * count] = x[j];
    }
    /* After the first place, each result is turned by a root. */
    for (int64_t place = 1; place < rest; place++) {
        from += count;
        to += count * radix;
        EACH_POINT(j) {
            Point root = roots[j * place * step];
            cosines[j] = (Point){root[0], root[0]};
            sines[j] = (Point){-root[1], root[1]};
        }
        for (int64_t line = 0; line < count; line++) {
            EACH_POINT(j) x[j] = from[line + j * apart];
            butterfly(x, radix, own_roots);
            EACH_POINT(j) to[line + j * count] = j ? x[j] * cosines[j] + (Point){x[j][1], x[j][0]} * sines[j] : x[j];
        }
    }
}

static void run_pass(const Dft *dft, int radix, Lines lines, const Point *from, Point *to) {
    switch (radix) {
    case 2: run_pass_of(dft, 2, lines, from, to); break;
    case 3: run_pass_of(dft, 3, lines, from, to); break;
    case 4: run_pass_of(dft, 4, lines, from, to); break;
    case 5: run_pass_of(dft, 5, lines, from, to); break;
    case 7: run_pass_of(dft, 7, lines, from, to); break;
    case 11: run_pass_of(dft, 11, lines, from, to); break;
    case 13: run_pass_of(dft, 13, lines, from, to); break;
    default: run_pass_of(dft, radix, lines, from, to);
    }
}

/* The radix of the next pass, or 0 if the length has no factor that is small enough. */
static int radix_for(int64_t length) {
    if (length % 2 == 0)
        return length % 4 == 0 ? 4 : 2;
    for (int radix = 3; radix <= LARGEST_RADIX; radix += 2)
        if (length % radix == 0)
            return radix;
    return 0;
}

/* Gives whichever of `from` and `to` ends up with the transforms. */
static Point *transform_lines(const Dft *dft, Lines lines, Point *from, Point *to, Pacer *pacer) {
    while (lines.length > 1 && pacer_allows(pacer, 4 * dft->padded)) {
        int radix = radix_for(lines.length);
        run_pass(dft, radix, lines, from, to);
        lines = (Lines){lines.count * radix, lines.length / radix};
        Point *written = to;
        to = from;
        from = written;
    }
    return from;
}

static Point *run_passes(const Dft *dft, Point *lines, Pacer *pacer) {
    return transform_lines(dft, (Lines){1, dft->padded}, lines, lines + dft->padded, pacer);
}

/* The least product of twos, threes and fives that is at least `least`. */
static int64_t smooth_length(int64_t least) {
    int64_t best = INT64_MAX;
    for (int64_t fives = 1; fives < 2 * least; fives *= 5)
        for (int64_t odd = fives; odd < 2 * least; odd *= 3) {
            int64_t length = odd;
            while (length < least)
                length *= 2;
            best = smaller(best, length);
        }
    return best;
}

int64_t dft_plan(Dft *dft, int64_t length) {
    int64_t rest = length;
    for (int radix; (radix = radix_for(rest)) != 0;)
        rest /= radix;
    *dft = (Dft){.length = length, .padded = rest == 1 ? length : smooth_length(2 * length - 1)};
    return rest == 1 ? length : 2 * dft->padded + length;
}

void dft_fill_tables(Dft *dft, Point *tables, Point *lines, Cpu *cpu) {
    int64_t length = dft->length, padded = dft->padded;
    dft->roots = tables;
    dft_fill_roots(dft->roots, padded, padded);
    if (padded == length)
        return;
    dft->chirp_taken = tables + padded;
    dft->chirp = tables + 2 * padded;
    dft_fill_roots(lines, 2 * length, 2 * length);
    for (int64_t j = 0, square = 0; j < length; j++) {
        dft->chirp[j] = lines[square];
        square += 2 * j + 1;
        square -= square < 2 * length ? 0 : 2 * length;
    }
    memset(lines, 0, (size_t)padded * sizeof *lines);
    for (int64_t j = 0; j < length; j++)
        lines[j] = lines[j ? padded - j : 0] = conjugate(dft->chirp[j]) / (double)padded;
    Pacer pacer = pacer_of(cpu);
    memcpy(dft->chirp_taken, run_passes(dft, lines, &pacer), (size_t)padded * sizeof *lines);
}

Point *dft_run(const Dft *dft, Point *lines, Pacer *pacer) {
    int64_t length = dft->length, padded = dft->padded;
    if (padded == length)
        return run_passes(dft, lines, pacer);
    for (int64_t j = 0; j < length; j++)
        lines[j] = point_times(lines[j], dft->chirp[j]);
    memset(lines + length, 0, (size_t)(padded - length) * sizeof *lines);
    const Point *spectrum = run_passes(dft, lines, pacer);
    /* An inverse transform is the forward one between two conjugations. */
    for (int64_t j = 0; j < padded; j++)
        lines[j] = conjugate(point_times(spectrum[j], dft->chirp_taken[j]));
    Point *result = run_passes(dft, lines, pacer);
    for (int64_t j = 0; j < length; j++)
        result[j] = point_times(conjugate(result[j]), dft->chirp[j]);
    return result;
}

/* Of the lines that the first pass makes, the later ones mirror the earlier, and are dropped. */
Point *dft_run_real(const Dft *dft, Point *lines, Pacer *pacer) {
    int64_t length = dft->length;
    int radix = radix_for(length), kept = radix / 2 + 1;
    if (dft->padded != length || radix == 0 || radix == length)
        return dft_run(dft, lines, pacer);
    int64_t rest = length / radix;
    Point *other = lines + length;
    run_pass(dft, radix, (Lines){1, length}, lines, other);
    for (int64_t place = 0; place < rest; place++)
        for (int j = 0; j < kept; j++)
            lines[place * kept + j] = other[place * radix + j];
    const Point *taken = transform_lines(dft, (Lines){kept, rest}, lines, other, pacer);
    Point *result = taken == lines ? other : lines;
    for (int64_t place = 0; 2 * place < rest; place++)
        for (int j = 0; j < radix; j++)
            result[place * radix + j] =
                j < kept ? taken[place * kept + j] : conjugate(taken[(rest - 1 - place) * kept + radix - j]);
    return result;
}
