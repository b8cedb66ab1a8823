#include "ops/lapack/solvers.h"

#include "ops/lapack/routines.h"

#include <float.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

/* LU, Cholesky and triangular solves are single BLAS calls in OpenBLAS, which could not be stopped. So they are given
 * to it in panels of so many columns. */
enum { PANEL = 512 };

/* As a length of workspace, this asks a routine only to say, in the workspace, how much it wants. */
enum { QUERY = -1 };

static const double one[2] = {1}, minus_one[2] = {-1};

#define EITHER(real_routine, complex_routine) (problem->is_complex ? (complex_routine) : (real_routine))

static size_t element_size(const MatrixProblem *problem) {
    return sizeof(double) << problem->is_complex;
}

static int inner_size(const MatrixProblem *problem) {
    return MIN(problem->rows, problem->columns);
}

static double *element(const MatrixProblem *problem, void *matrix, int stride, int row, int column) {
    return (double *)((char *)matrix + ((size_t)column * (size_t)stride + (size_t)row) * element_size(problem));
}

static double *a_at(const MatrixProblem *problem, int row, int column) {
    return element(problem, problem->a, problem->rows, row, column);
}

/* Applies the row exchanges of the steps from `first` to `end` to some columns of a matrix as tall as `a`. */
static void exchange_rows(const MatrixProblem *problem, void *matrix, int columns, int first, int end) {
    EITHER(dlaswp_, zlaswp_)
    (&columns, matrix, &problem->rows, &(int){first + 1}, &end, problem->integer_work, &(int){1});
}

/* Leaves L and U in `a`, and the pivots, which count from 1, in the integer workspace. */
static void factor_lu(MatrixProblem *problem) {
    int rows = problem->rows, info, *pivots = problem->integer_work;
    for (int first = 0; first < inner_size(problem); first += PANEL) {
        int width = MIN(PANEL, inner_size(problem) - first), end = first + width;
        int below = rows - end, beside = problem->columns - end;
        double *panel = a_at(problem, first, first), *upper = a_at(problem, first, end);
        EITHER(dgetrf_, zgetrf_)(&(int){rows - first}, &width, panel, &rows, pivots + first, &info);
        for (int step = first; step < end; step++)
            pivots[step] += first;
        exchange_rows(problem, problem->a, first, first, end);
        if (beside == 0)
            break;
        exchange_rows(problem, a_at(problem, 0, end), beside, first, end);
        EITHER(dtrsm_, ztrsm_)("L", "L", "N", "U", &width, &beside, one, panel, &rows, upper, &rows);
        Gemm *gemm = EITHER(dgemm_, zgemm_);
        gemm("N", "N", &below, &beside, &width, minus_one, a_at(problem, end, first), &rows, upper, &rows, one,
             a_at(problem, end, end), &rows);
    }
}

static void substitute(MatrixProblem *problem, bool lower, bool unit_diagonal) {
    int size = problem->rows;
    Trsm *trsm = EITHER(dtrsm_, ztrsm_);
    for (int first = 0; first < problem->sides; first += PANEL)
        trsm("L", lower ? "L" : "U", "N", unit_diagonal ? "U" : "N", &size, &(int){MIN(PANEL, problem->sides - first)},
             one, problem->a, &size, element(problem, problem->b, size, 0, first), &size);
}

static void solve_by_lu(MatrixProblem *problem) {
    factor_lu(problem);
    exchange_rows(problem, problem->b, problem->sides, 0, problem->rows);
    substitute(problem, true, true);
    substitute(problem, false, false);
}

static int factor_cholesky(MatrixProblem *problem) {
    int size = problem->rows, info = 0;
    for (int first = 0; first < size; first += PANEL) {
        int width = MIN(PANEL, size - first), end = first + width, below = size - end;
        double *corner = a_at(problem, first, first), *panel = a_at(problem, end, first);
        EITHER(dpotrf_, zpotrf_)("L", &width, corner, &size, &info, 1);
        if (info != 0 || below == 0)
            break;
        EITHER(dtrsm_, ztrsm_)("R", "L", "C", "N", &below, &width, one, corner, &size, panel, &size);
        EITHER(dsyrk_, zherk_)("L", "N", &below, &width, minus_one, panel, &size, one, a_at(problem, end, end), &size);
    }
    return info;
}

/* ---- These take workspace, and answer a QUERY. Each gives LAPACK's `info` ---- */

static void copy_upper_triangle(const MatrixProblem *problem, void *r) {
    int inner = inner_size(problem);
    memset(r, 0, (size_t)inner * (size_t)problem->columns * element_size(problem));
    for (int column = 0; column < problem->columns; column++)
        memcpy(element(problem, r, inner, 0, column), a_at(problem, 0, column),
               (size_t)MIN(column + 1, inner) * element_size(problem));
}

static int factor_qr(MatrixProblem *problem) {
    int rows = problem->rows, inner = inner_size(problem), info, *work_count = &problem->work_count;
    void *a = problem->a, *scales = problem->options.packed ? problem->results[1] : problem->real_work;
    EITHER(dgeqrf_, zgeqrf_)(&rows, &problem->columns, a, &rows, scales, problem->work, work_count, &info);
    problem->results[0] = a;
    /* Forming Q wants no more workspace than factoring does. */
    if (problem->options.packed || *work_count == QUERY)
        return info;
    copy_upper_triangle(problem, problem->results[1]);
    EITHER(dorgqr_, zungqr_)(&rows, &inner, &inner, a, &rows, scales, problem->work, work_count, &info);
    return info;
}

static int decompose_hermitian(MatrixProblem *problem) {
    int size = problem->rows, info;
    Letter job = problem->options.vectors ? "V" : "N";
    if (problem->is_complex)
        zheevd_(job, "L", &size, problem->a, &size, problem->results[0], problem->work, &problem->work_count,
                problem->real_work, &problem->real_count, problem->integer_work, &problem->integer_count, &info, 1, 1);
    else
        dsyevd_(job, "L", &size, problem->a, &size, problem->results[0], problem->work, &problem->work_count,
                problem->integer_work, &problem->integer_count, &info, 1, 1);
    problem->results[1] = problem->a;
    return info;
}

/* Of a real matrix, LAPACK gives the real and the imaginary parts of the values apart. For a conjugate pair of values,
 * it gives the two parts of the first one's vector in two columns. */
static void join_eigenpairs(MatrixProblem *problem, const double *real, const double *imaginary, const double *parts) {
    size_t size = (size_t)problem->rows;
    double(*values)[2] = problem->results[0], (*vectors)[2] = problem->results[1];
    for (size_t column = 0; column < size; column++) {
        values[column][0] = real[column];
        values[column][1] = imaginary[column];
        bool is_second = imaginary[column] < 0, is_real = imaginary[column] == 0;
        const double *first = parts + (column - is_second) * size, *second = first + size;
        for (size_t row = 0; problem->options.vectors && row < size; row++) {
            vectors[column * size + row][0] = first[row];
            vectors[column * size + row][1] = is_real ? 0 : is_second ? -second[row] : second[row];
        }
    }
}

static int decompose_general(MatrixProblem *problem) {
    int size = problem->rows, info;
    Letter job = problem->options.vectors ? "V" : "N";
    if (problem->is_complex) {
        zgeev_("N", job, &size, problem->a, &size, problem->results[0], NULL, &size, problem->results[1], &size,
               problem->work, &problem->work_count, problem->real_work, &info, 1, 1);
        return info;
    }
    bool is_query = problem->work_count == QUERY;
    double *real = problem->real_work, *imaginary = is_query ? real : real + size;
    double *parts = is_query ? real : imaginary + size;
    dgeev_("N", job, &size, problem->a, &size, real, imaginary, NULL, &size, parts, &size, problem->work,
           &problem->work_count, &info, 1, 1);
    if (!is_query && info == 0)
        join_eigenpairs(problem, real, imaginary, parts);
    return info;
}

/* The two steps that the general routine would come to: a reflector makes it triangular, and two rotations diagonal. */
static void decompose_two_by_two(MatrixProblem *problem) {
    double *a = problem->a, *values = problem->results[0], scale, right_sine, right_cosine, left_sine, left_cosine;
    dlarfg_(&(int){2}, &a[0], &a[1], &(int){1}, &scale);
    double tail = a[1], along = scale * (a[2] + tail * a[3]);
    dlasv2_(&a[0], &(double){a[2] - along}, &(double){a[3] - tail * along}, &values[1], &values[0], &right_sine,
            &right_cosine, &left_sine, &left_cosine);
    const double left[2][2] = {{left_cosine, left_sine}, {-left_sine, left_cosine}};
    const double right[2][2] = {{right_cosine, right_sine}, {-right_sine, right_cosine}};
    double(*u)[2] = problem->results[1], (*vh)[2] = problem->results[2];
    for (int i = 0; i < 2; i++) {
        double sign = copysign(1, values[i]);
        values[i] *= sign;
        if (!problem->options.vectors)
            continue;
        along = scale * (left[i][0] + tail * left[i][1]);
        u[i][0] = left[i][0] - along;
        u[i][1] = left[i][1] - tail * along;
        vh[0][i] = sign * right[i][0];
        vh[1][i] = sign * right[i][1];
    }
}

static int decompose_singular(MatrixProblem *problem) {
    int rows = problem->rows, columns = problem->columns, info;
    if (rows == 2 && columns == 2 && !problem->is_complex && problem->work_count != QUERY) {
        decompose_two_by_two(problem);
        return 0;
    }
    int vh_rows = problem->options.complete ? columns : inner_size(problem);
    Letter job = !problem->options.vectors ? "N" : problem->options.complete ? "A" : "S";
    void **results = problem->results;
    if (problem->is_complex)
        zgesdd_(job, &rows, &columns, problem->a, &rows, results[0], results[1], &rows, results[2], &vh_rows,
                problem->work, &problem->work_count, problem->real_work, problem->integer_work, &info, 1);
    else
        dgesdd_(job, &rows, &columns, problem->a, &rows, results[0], results[1], &rows, results[2], &vh_rows,
                problem->work, &problem->work_count, problem->integer_work, &info, 1);
    return info;
}

static int solve_least_squares(MatrixProblem *problem) {
    int rows = problem->rows, columns = problem->columns, sides = MAX(problem->sides, 1), rank, info;
    /* LAPACK would take a cutoff of 0, or of 1 or more, for its own epsilon. */
    double cutoff = fmax(problem->cutoff, DBL_MIN);
    if (problem->is_complex)
        zgelsd_(&rows, &columns, &sides, problem->a, &rows, problem->b, &problem->b_stride, problem->results[1],
                &cutoff, &rank, problem->work, &problem->work_count, problem->real_work, problem->integer_work, &info);
    else
        dgelsd_(&rows, &columns, &sides, problem->a, &rows, problem->b, &problem->b_stride, problem->results[1],
                &cutoff, &rank, problem->work, &problem->work_count, problem->integer_work, &info);
    for (int side = 0; problem->work_count != QUERY && side < problem->sides; side++) {
        void *x = element(problem, problem->results[0], columns, 0, side);
        if (cutoff < 1)
            memcpy(x, element(problem, problem->b, problem->b_stride, 0, side),
                   (size_t)columns * element_size(problem));
        else
            memset(x, 0, (size_t)columns * element_size(problem));
    }
    return info;
}

bool solve_problem(MatrixProblem *problem) {
    switch (problem->primitive) {
    case PRIMITIVE_LU: factor_lu(problem); return true;
    case PRIMITIVE_SOLVE: solve_by_lu(problem); return true;
    case PRIMITIVE_SOLVE_TRIANGULAR:
        substitute(problem, problem->options.lower, problem->options.unit_diagonal);
        return true;
    case PRIMITIVE_CHOLESKY: return factor_cholesky(problem) == 0;
    case PRIMITIVE_QR: return factor_qr(problem) == 0;
    case PRIMITIVE_EIGH: return decompose_hermitian(problem) == 0;
    case PRIMITIVE_EIG: return decompose_general(problem) == 0;
    case PRIMITIVE_SVD: return decompose_singular(problem) == 0;
    default: return solve_least_squares(problem) == 0;
    }
}

/* The lengths that no QUERY gives are those of each routine's manual. */
void measure_problem(MatrixProblem *problem) {
    double work[2] = {0}, real_work = 0;
    int integer_work = 0, inner = inner_size(problem), outer = MAX(problem->rows, problem->columns);
    MatrixProblem query = *problem;
    query.work = work;
    query.real_work = &real_work;
    query.integer_work = &integer_work;
    query.work_count = query.real_count = query.integer_count = QUERY;
    bool vectors = problem->options.vectors;
    switch (problem->primitive) {
    case PRIMITIVE_QR:
        factor_qr(&query);
        real_work = 2 * inner;
        break;
    case PRIMITIVE_EIGH: decompose_hermitian(&query); break;
    case PRIMITIVE_EIG:
        decompose_general(&query);
        real_work = 2 * inner + (vectors && !problem->is_complex ? inner * inner : 0);
        break;
    case PRIMITIVE_SVD:
        decompose_singular(&query);
        integer_work = 8 * inner;
        if (problem->is_complex)
            real_work = vectors ? inner * MAX(5 * inner + 7, 2 * outer + 2 * inner + 1) : 7 * inner;
        break;
    case PRIMITIVE_LEAST_SQUARES: solve_least_squares(&query); break;
    default: integer_work = inner;
    }
    problem->work_count = (int)work[0];
    problem->real_count = (int)real_work;
    problem->integer_count = integer_work;
}
