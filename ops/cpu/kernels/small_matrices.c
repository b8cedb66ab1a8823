#include "ops/cpu/kernels/small_matrices.h"

#include <math.h>
#include <string.h>

enum { LARGEST_SMALL_SIZE = 8 };

bool is_small_problem(const MatrixProblem *problem) {
    Primitive primitive = problem->primitive;
    bool has_loop = primitive == PRIMITIVE_LU || primitive == PRIMITIVE_SOLVE || primitive == PRIMITIVE_CHOLESKY ||
                    primitive == PRIMITIVE_SOLVE_TRIANGULAR;
    bool has_shape = primitive == PRIMITIVE_QR || (has_loop && problem->rows == problem->columns);
    return has_shape && !problem->is_complex && problem->rows <= LARGEST_SMALL_SIZE &&
           problem->columns <= LARGEST_SMALL_SIZE;
}

static inline void exchange_rows(double *matrix, int64_t size, int64_t columns, int64_t row, int64_t other) {
    for (double *column = matrix; column < matrix + columns * size; column += size) {
        double held = column[row];
        column[row] = column[other];
        column[other] = held;
    }
}

/* The rows of `b` are exchanged along with those of `a`. */
static inline void factor_lu(MatrixProblem *problem, int64_t size) {
    double *a = problem->a;
    for (int64_t step = 0; step < size; step++) {
        double *column = a + step * size;
        int64_t pivot = step;
        for (int64_t row = step + 1; row < size; row++)
            pivot = fabs(column[row]) > fabs(column[pivot]) ? row : pivot;
        problem->integer_work[step] = (int)pivot + 1;
        exchange_rows(a, size, size, step, pivot);
        exchange_rows(problem->b, size, problem->sides, step, pivot);
        for (int64_t row = step + 1; row < size && column[step] != 0; row++)
            column[row] /= column[step];
        for (double *later = column + size; later < a + size * size; later += size)
            for (int64_t row = step + 1; row < size; row++)
                later[row] -= column[row] * later[step];
    }
}

static inline void substitute(const MatrixProblem *problem, int64_t size, bool lower, bool unit_diagonal) {
    const double *a = problem->a;
    for (int64_t step = 0; step < size; step++) {
        int64_t known = lower ? step : size - 1 - step, first = lower ? known + 1 : 0, end = lower ? size : known;
        const double *column = a + known * size;
        for (int64_t side = 0; side < problem->sides; side++) {
            double *x = (double *)problem->b + side * size;
            if (!unit_diagonal)
                x[known] /= column[known];
            for (int64_t row = first; row < end; row++)
                x[row] -= column[row] * x[known];
        }
    }
}

static inline bool factor_cholesky(double *a, int64_t size) {
    for (int64_t step = 0; step < size; step++) {
        double *column = a + step * size;
        if (!(column[step] > 0))
            return false;
        column[step] = sqrt(column[step]);
        for (int64_t row = step + 1; row < size; row++)
            column[row] /= column[step];
        for (int64_t later = step + 1; later < size; later++)
            for (int64_t row = later; row < size; row++)
                a[later * size + row] -= column[row] * column[later];
    }
    return true;
}

/* Makes the reflector that clears x after its head. The head becomes what is left, and the tail that of a vector whose
 * own head is 1. Gives the reflector's scale. The signs are LAPACK's. */
static inline double make_reflector(double *x, int64_t length) {
    double tail = 0, squares = 0;
    for (int64_t i = 1; i < length; i++)
        tail += fabs(x[i]);
    if (tail == 0)
        return 0;
    double head = x[0], unit = tail + fabs(head);
    for (int64_t i = 0; i < length; i++)
        squares += (x[i] / unit) * (x[i] / unit);
    x[0] = -copysign(unit * sqrt(squares), head);
    for (int64_t i = 1; i < length; i++)
        x[i] /= head - x[0];
    return (x[0] - head) / x[0];
}

/* Reflects rows `step` and later, of the columns from `first` to `end`, by the reflector that `packed` has there. */
static inline void reflect(const double *packed, int64_t rows, int64_t step, double scale, double *matrix,
                           int64_t first, int64_t end) {
    const double *vector = packed + step * rows;
    for (double *x = matrix + first * rows; scale != 0 && x < matrix + end * rows; x += rows) {
        double along = x[step];
        for (int64_t row = step + 1; row < rows; row++)
            along += vector[row] * x[row];
        x[step] -= scale * along;
        for (int64_t row = step + 1; row < rows; row++)
            x[row] -= scale * along * vector[row];
    }
}

static void factor_qr(MatrixProblem *problem) {
    int64_t rows = problem->rows, columns = problem->columns, inner = rows < columns ? rows : columns;
    double own_scales[LARGEST_SMALL_SIZE], q[LARGEST_SMALL_SIZE * LARGEST_SMALL_SIZE];
    double *a = problem->a, *r = problem->results[1], *scales = problem->options.packed ? r : own_scales;
    for (int64_t step = 0; step < inner; step++) {
        scales[step] = make_reflector(a + step * rows + step, rows - step);
        reflect(a, rows, step, scales[step], a, step + 1, columns);
    }
    problem->results[0] = a;
    if (problem->options.packed)
        return;
    for (int64_t column = 0; column < columns; column++)
        for (int64_t row = 0; row < inner; row++)
            r[column * inner + row] = row <= column ? a[column * rows + row] : 0;
    for (int64_t step = inner; step-- > 0;) {
        for (int64_t row = 0; row < rows; row++)
            q[step * rows + row] = row == step;
        reflect(a, rows, step, scales[step], q, step, inner);
    }
    memcpy(a, q, (size_t)(rows * inner) * sizeof *q);
}

bool solve_small_problem(MatrixProblem *problem) {
    int64_t size = problem->rows;
    if (problem->primitive == PRIMITIVE_QR) {
        factor_qr(problem);
        return true;
    }
    if (problem->primitive == PRIMITIVE_CHOLESKY)
        return factor_cholesky(problem->a, size);
    if (problem->primitive == PRIMITIVE_SOLVE_TRIANGULAR) {
        substitute(problem, size, problem->options.lower, problem->options.unit_diagonal);
        return true;
    }
    factor_lu(problem, size);
    if (problem->sides > 0) {
        substitute(problem, size, true, true);
        substitute(problem, size, false, false);
    }
    return true;
}
