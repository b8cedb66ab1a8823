/* cuSOLVER: the routines for one column-major matrix of doubles, by the plainest methods. Each must be given the work
 * area that it asked for, and spoils that. The iterative ones refuse what is not finite, and the SVD a wide matrix. */
#include "tests/emulator/library/emulator.h"

#pragma GCC visibility push(default)
#include <cusolverDn.h>
#pragma GCC visibility pop

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SWEEPS = 60, POISON = 0xff };

struct cusolverDnContext {
    Object object;
    cudaStream_t stream;
};

typedef struct Matrix {
    double *address;
    int rows, columns, leading;
} Matrix;

#define AT(matrix, row, column) (matrix).address[(int64_t)(column) * (matrix).leading + (row)]

typedef struct Routine {
    Work work;
    int (*compute)(const struct Routine *routine); /* Gives the info. */
    Matrix a, b, c, vector, work_area;             /* Those that it lacks are empty. */
    int *pivots, *info;
    bool vectors;
} Routine;

#define INVALID(...) refuse(CUSOLVER_STATUS_INVALID_VALUE, "cuSOLVER: " __VA_ARGS__)

#define WITH_HANDLE(handle)                                                                                            \
    LOCKED;                                                                                                            \
    if (check_context(__func__) != CUDA_SUCCESS || object_check(handle, SOLVER_HANDLE, __func__) != CUDA_SUCCESS ||    \
        forbid_capture(__func__) != CUDA_SUCCESS)                                                                      \
    return CUSOLVER_STATUS_NOT_INITIALIZED

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t *handle) {
    LOCKED;
    if (check_context(__func__) != CUDA_SUCCESS || forbid_capture(__func__) != CUDA_SUCCESS)
        return CUSOLVER_STATUS_NOT_INITIALIZED;
    *handle = object_new(SOLVER_HANDLE, sizeof **handle);
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnDestroy(cusolverDnHandle_t handle) {
    WITH_HANDLE(handle);
    object_end(handle);
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream) {
    WITH_HANDLE(handle);
    handle->stream = stream;
    return CUSOLVER_STATUS_SUCCESS;
}

/* ---- The arithmetic ---- */

static void swap(double *a, double *b) {
    double first = *a;
    *a = *b;
    *b = first;
}

static double dot_of_columns(Matrix x, int i, int j, int first_row) {
    double sum = 0;
    for (int row = first_row; row < x.rows; row++)
        sum += AT(x, row, i) * AT(x, row, j);
    return sum;
}

static int cholesky(const Routine *routine) {
    const Matrix a = routine->a;
    for (int j = 0; j < a.rows; j++) {
        for (int l = 0; l < j; l++)
            for (int i = j; i < a.rows; i++)
                AT(a, i, j) -= AT(a, i, l) * AT(a, j, l);
        if (!(AT(a, j, j) > 0))
            return j + 1;
        const double root = sqrt(AT(a, j, j));
        for (int i = j; i < a.rows; i++)
            AT(a, i, j) /= root;
    }
    return 0;
}

static int eliminate(const Routine *routine) {
    const Matrix a = routine->a;
    int info = 0;
    for (int step = 0; step < a.rows && step < a.columns; step++) {
        int best = step;
        for (int i = step; i < a.rows; i++)
            best = fabs(AT(a, i, step)) > fabs(AT(a, best, step)) ? i : best;
        routine->pivots[step] = best + 1;
        for (int j = 0; j < a.columns; j++)
            swap(&AT(a, step, j), &AT(a, best, j));
        if (AT(a, step, step) == 0) {
            info = info ?: step + 1;
            continue;
        }
        for (int i = step + 1; i < a.rows; i++)
            AT(a, i, step) /= AT(a, step, step);
        for (int j = step + 1; j < a.columns; j++)
            for (int i = step + 1; i < a.rows; i++)
                AT(a, i, j) -= AT(a, i, step) * AT(a, step, j);
    }
    return info;
}

static int substitute(const Routine *routine) {
    const Matrix a = routine->a, b = routine->b;
    for (int side = 0; side < b.columns; side++) {
        double *x = &AT(b, 0, side);
        for (int j = 0; j < a.rows; j++)
            swap(&x[j], &x[routine->pivots[j] - 1]);
        for (int j = 0; j < a.rows; j++)
            for (int i = j + 1; i < a.rows; i++)
                x[i] -= AT(a, i, j) * x[j];
        for (int j = a.rows; j-- > 0;) {
            x[j] /= AT(a, j, j);
            for (int i = 0; i < j; i++)
                x[i] -= AT(a, i, j) * x[j];
        }
    }
    return 0;
}

/* Applies the reflector that lies under the diagonal of column `step` to the later columns. */
static void reflect(Matrix a, int step, double scale) {
    for (int j = step + 1; j < a.columns; j++) {
        const double along = scale * (AT(a, step, j) + dot_of_columns(a, step, j, step + 1));
        AT(a, step, j) -= along;
        for (int i = step + 1; i < a.rows; i++)
            AT(a, i, j) -= along * AT(a, i, step);
    }
}

static int find_reflectors(const Routine *routine) {
    const Matrix a = routine->a;
    for (int step = 0; step < routine->vector.rows; step++) {
        const double first = AT(a, step, step), rest = dot_of_columns(a, step, step, step + 1);
        const double diagonal = rest == 0 ? first : -copysign(sqrt(first * first + rest), first);
        routine->vector.address[step] = rest == 0 ? 0 : (diagonal - first) / diagonal;
        for (int i = step + 1; rest != 0 && i < a.rows; i++)
            AT(a, i, step) /= first - diagonal;
        AT(a, step, step) = diagonal;
        reflect(a, step, routine->vector.address[step]);
    }
    return 0;
}

static int multiply_reflectors(const Routine *routine) {
    const Matrix a = routine->a;
    for (int step = a.columns; step-- > 0;) {
        const double scale = routine->vector.address[step];
        reflect(a, step, scale);
        for (int i = 0; i < a.rows; i++)
            AT(a, i, step) = i < step ? 0 : i == step ? 1 - scale : -scale * AT(a, i, step);
    }
    return 0;
}

static Matrix new_matrix(int rows, int columns) {
    return (Matrix){allocate_or_exit((size_t)rows * columns * sizeof(double)), rows, columns, rows};
}

static void rotate_columns(Matrix x, int i, int j, double cosine, double sine) {
    for (int row = 0; row < x.rows; row++) {
        const double first = AT(x, row, i), second = AT(x, row, j);
        AT(x, row, i) = cosine * first - sine * second;
        AT(x, row, j) = sine * first + cosine * second;
    }
}

/* Jacobi's method: turns a's columns until they are orthogonal, the longest first, and gives the product of the turns.
 */
static Matrix orthogonalise(Matrix a) {
    const Matrix turns = new_matrix(a.columns, a.columns);
    for (int i = 0; i < a.columns; i++)
        AT(turns, i, i) = 1;
    bool turned = true;
    for (int sweep = 0; turned && sweep < MOST_SWEEPS; sweep++) {
        turned = false;
        for (int i = 0; i < a.columns; i++)
            for (int j = i + 1; j < a.columns; j++) {
                const double first = dot_of_columns(a, i, i, 0), second = dot_of_columns(a, j, j, 0),
                             both = dot_of_columns(a, i, j, 0);
                if (first >= second && fabs(both) <= 1e-14 * sqrt(first * second))
                    continue;
                const double angle = atan2(-2 * both, first - second) / 2;
                rotate_columns(a, i, j, cos(angle), sin(angle));
                rotate_columns(turns, i, j, cos(angle), sin(angle));
                turned = true;
            }
    }
    return turns;
}

static double norm_if_finite(Matrix a) {
    double squares = 0;
    for (int j = 0; j < a.columns; j++)
        squares += dot_of_columns(a, j, j, 0);
    if (!isfinite(squares))
        lose_context(CUDA_ERROR_LAUNCH_FAILED, "cuSOLVER: an iteration was given numbers that are not finite");
    return sqrt(squares);
}

/* Shifted by its norm, the matrix has no negative eigenvalue, so that they are its singular values. */
static int diagonalise(const Routine *routine) {
    const Matrix a = routine->a;
    const int n = a.rows;
    for (int j = 0; j < n; j++)
        for (int i = 0; i < j; i++)
            AT(a, i, j) = AT(a, j, i);
    const double shift = norm_if_finite(a);
    for (int j = 0; j < n; j++)
        AT(a, j, j) += shift;
    const Matrix turns = orthogonalise(a);
    for (int j = 0; j < n; j++)
        routine->vector.address[n - 1 - j] = sqrt(dot_of_columns(a, j, j, 0)) - shift;
    for (int j = 0; j < n; j++)
        for (int i = 0; i < n; i++)
            AT(a, i, j) = routine->vectors ? AT(turns, i, n - 1 - j) : NAN;
    free(turns.address);
    return 0;
}

/* U is the Q of the orthogonal columns, which completes it where there are too few. */
static int decompose(const Routine *routine) {
    const Matrix a = routine->a, u = routine->b;
    norm_if_finite(a);
    const Matrix turns = orthogonalise(a), scales = new_matrix(a.rows, 1);
    for (int j = 0; j < a.columns; j++)
        routine->vector.address[j] = sqrt(dot_of_columns(a, j, j, 0));
    for (int j = 0; j < u.columns; j++)
        for (int i = 0; i < u.rows; i++)
            AT(u, i, j) = j < a.columns ? AT(a, i, j) : 0;
    const Routine of_u = {.a = u, .vector = {scales.address, u.columns, 1, a.rows}};
    find_reflectors(&of_u);
    for (int j = 0; j < routine->c.columns; j++)
        for (int i = 0; i < a.columns; i++)
            AT(routine->c, i, j) = AT(u, i, i) < 0 ? -AT(turns, j, i) : AT(turns, j, i);
    multiply_reflectors(&of_u);
    free(turns.address);
    free(scales.address);
    return 0;
}

/* ---- The calls ---- */

static size_t bytes_of(Matrix matrix) {
    return matrix.columns > 0 ? ((size_t)(matrix.columns - 1) * matrix.leading + matrix.rows) * sizeof(double) : 0;
}

static void run_routine(const Work *work) {
    const Routine *routine = (const Routine *)work;
    const Matrix matrices[] = {routine->a, routine->b, routine->c, routine->vector, routine->work_area};
    const int steps = routine->a.rows < routine->a.columns ? routine->a.rows : routine->a.columns;
    bool is_valid = is_device_memory(routine->info, sizeof(int)) &&
                    (!routine->pivots || is_device_memory(routine->pivots, steps * sizeof(int)));
    for (size_t i = 0; i < sizeof matrices / sizeof *matrices; i++)
        is_valid &= bytes_of(matrices[i]) == 0 || is_device_memory(matrices[i].address, bytes_of(matrices[i]));
    if (!is_valid) {
        lose_context(CUDA_ERROR_ILLEGAL_ADDRESS, "cuSOLVER: an array lies outside device memory");
        return;
    }
    if (routine->work_area.address)
        memset(routine->work_area.address, POISON, bytes_of(routine->work_area));
    *routine->info = routine->compute(routine);
}

static int work_size(int m, int n) {
    return m * n + 7;
}

static cusolverStatus_t submit(cusolverDnHandle_t handle, Routine routine, double *work, int size) {
    WITH_HANDLE(handle);
    const Matrix a = routine.a;
    if (a.rows < 1 || a.columns < 1 || a.leading < a.rows || routine.b.leading < routine.b.rows ||
        routine.c.leading < routine.c.rows)
        return INVALID("a matrix has a bad layout");
    if (routine.compute != substitute && size < work_size(a.rows, a.columns))
        return INVALID("the work area is smaller than was asked for");
    routine.work = (Work){run_routine, sizeof routine};
    routine.work_area = (Matrix){work, size, size > 0, size};
    return stream_submit(handle->stream, &routine.work, __func__) == CUDA_SUCCESS ? CUSOLVER_STATUS_SUCCESS
                                                                                  : CUSOLVER_STATUS_EXECUTION_FAILED;
}

static cusolverStatus_t ask_for_work(cusolverDnHandle_t handle, int m, int n, int leading, int *size) {
    WITH_HANDLE(handle);
    *size = work_size(m, n);
    return leading < m ? INVALID("a matrix has a bad layout") : CUSOLVER_STATUS_SUCCESS;
}

static Matrix vector_of(const double *address, int length) {
    return (Matrix){(double *)address, length, 1, length};
}

/* The real ones' queries do not read these either. */
#define UNREAD __attribute__((unused))

cusolverStatus_t cusolverDnDpotrf_bufferSize(cusolverDnHandle_t handle, UNREAD cublasFillMode_t triangle, int n,
                                             UNREAD double *a, int lda, int *size) {
    return ask_for_work(handle, n, n, lda, size);
}

cusolverStatus_t cusolverDnDpotrf(cusolverDnHandle_t handle, cublasFillMode_t triangle, int n, double *a, int lda,
                                  double *work, int size, int *info) {
    if (triangle != CUBLAS_FILL_MODE_LOWER)
        return INVALID("only the lower triangle is emulated");
    return submit(handle, (Routine){.compute = cholesky, .a = {a, n, n, lda}, .info = info}, work, size);
}

cusolverStatus_t cusolverDnDgetrf_bufferSize(cusolverDnHandle_t handle, int m, int n, UNREAD double *a, int lda,
                                             int *size) {
    return ask_for_work(handle, m, n, lda, size);
}

cusolverStatus_t cusolverDnDgetrf(cusolverDnHandle_t handle, int m, int n, double *a, int lda, double *work,
                                  int *pivots, int *info) {
    if (!pivots)
        return INVALID("elimination without pivots is not emulated");
    return submit(handle, (Routine){.compute = eliminate, .a = {a, m, n, lda}, .pivots = pivots, .info = info}, work,
                  work_size(m, n));
}

cusolverStatus_t cusolverDnDgetrs(cusolverDnHandle_t handle, cublasOperation_t operation, int n, int sides,
                                  const double *a, int lda, const int *pivots, double *b, int ldb, int *info) {
    if (operation != CUBLAS_OP_N || sides < 1)
        return INVALID("only some sides, and no transpose, are emulated");
    const Routine routine = {.compute = substitute,
                             .a = {(double *)a, n, n, lda},
                             .b = {b, n, sides, ldb},
                             .pivots = (int *)pivots,
                             .info = info};
    return submit(handle, routine, NULL, 0);
}

cusolverStatus_t cusolverDnDgeqrf_bufferSize(cusolverDnHandle_t handle, int m, int n, UNREAD double *a, int lda,
                                             int *size) {
    return ask_for_work(handle, m, n, lda, size);
}

cusolverStatus_t cusolverDnDgeqrf(cusolverDnHandle_t handle, int m, int n, double *a, int lda, double *scales,
                                  double *work, int size, int *info) {
    const Routine routine = {
        .compute = find_reflectors, .a = {a, m, n, lda}, .vector = vector_of(scales, m < n ? m : n), .info = info};
    return submit(handle, routine, work, size);
}

cusolverStatus_t cusolverDnDorgqr_bufferSize(cusolverDnHandle_t handle, int m, int n, UNREAD int k,
                                             UNREAD const double *a, int lda, UNREAD const double *scales, int *size) {
    return ask_for_work(handle, m, n, lda, size);
}

cusolverStatus_t cusolverDnDorgqr(cusolverDnHandle_t handle, int m, int n, int k, double *a, int lda,
                                  const double *scales, double *work, int size, int *info) {
    if (n > m || k != n)
        return INVALID("Q must have a reflector for each column, and no more columns than rows");
    return submit(
        handle,
        (Routine){.compute = multiply_reflectors, .a = {a, m, n, lda}, .vector = vector_of(scales, k), .info = info},
        work, size);
}

cusolverStatus_t cusolverDnDsyevd_bufferSize(cusolverDnHandle_t handle, UNREAD cusolverEigMode_t mode,
                                             UNREAD cublasFillMode_t triangle, int n, UNREAD const double *a, int lda,
                                             UNREAD const double *values, int *size) {
    return ask_for_work(handle, n, n, lda, size);
}

cusolverStatus_t cusolverDnDsyevd(cusolverDnHandle_t handle, cusolverEigMode_t mode, cublasFillMode_t triangle, int n,
                                  double *a, int lda, double *values, double *work, int size, int *info) {
    if (triangle != CUBLAS_FILL_MODE_LOWER)
        return INVALID("only the lower triangle is emulated");
    const Routine routine = {.compute = diagonalise,
                             .a = {a, n, n, lda},
                             .vector = vector_of(values, n),
                             .info = info,
                             .vectors = mode == CUSOLVER_EIG_MODE_VECTOR};
    return submit(handle, routine, work, size);
}

cusolverStatus_t cusolverDnDgesvd_bufferSize(cusolverDnHandle_t handle, int m, int n, int *size) {
    return ask_for_work(handle, m, n, m, size);
}

cusolverStatus_t cusolverDnDgesvd(cusolverDnHandle_t handle, signed char job_u, signed char job_vt, int m, int n,
                                  double *a, int lda, double *values, double *u, int ldu, double *vt, int ldvt,
                                  double *work, int size, UNREAD double *unconverged, int *info) {
    if (m < n || job_u != job_vt || (job_u != 'N' && job_u != 'S' && job_u != 'A'))
        return INVALID("the matrix is wide, or these jobs are not emulated");
    const Routine routine = {.compute = decompose,
                             .a = {a, m, n, lda},
                             .b = {u, m,
                                   job_u == 'N'   ? 0
                                   : job_u == 'A' ? m
                                                  : n,
                                   ldu},
                             .c = {vt, n, job_u == 'N' ? 0 : n, ldvt},
                             .vector = vector_of(values, n),
                             .info = info};
    return submit(handle, routine, work, size);
}
