/* In the comments, X' is the adjoint of X, gX is its gradient, and X / T is X times the inverse of T. */
#include "ops/primitives/linalg_gradients.h"

#include "ops/primitives/shorthand.h"

#include <float.h>

#define MATMUL(a, b) KEEP(tensor_matmul(runtime, a, b, NULL))
#define ADJOINT(x) UNARY(CONJ, KEEP(tensor_move_axis(runtime, x, -1, -2)))
#define AS_ROW(vector) KEEP(tensor_insert_axis(runtime, vector, -2))
#define AS_COLUMN(vector) KEEP(tensor_insert_axis(runtime, vector, -1))
#define ROWS(x, start, length) KEEP(tensor_narrow(runtime, x, -2, start, length))
#define COLUMNS(x, start, length) KEEP(tensor_narrow(runtime, x, -1, start, length))
#define JOIN(a, b, axis) join(runtime, a, b, axis)
#define HALF(x) WITH(MULTIPLY, x, 0.5)

/* A part of each matrix, with zeros elsewhere. */
#define LOWER(x) masked(runtime, x, PRIMITIVE_GREATER_EQUAL)
#define BELOW(x) masked(runtime, x, PRIMITIVE_GREATER)
#define UPPER(x) masked(runtime, x, PRIMITIVE_LESS_EQUAL)
#define ABOVE(x) masked(runtime, x, PRIMITIVE_LESS)
#define DIAGONAL(x) masked(runtime, x, PRIMITIVE_EQUAL)

static int64_t rows_of(const Tensor *x) {
    return x->shape.sizes[x->shape.rank - 2];
}

static int64_t columns_of(const Tensor *x) {
    return x->shape.sizes[x->shape.rank - 1];
}

static Tensor *join(Runtime *runtime, Tensor *a, Tensor *b, int axis) {
    return a && b ? KEEP(tensor_concatenate(runtime, 2, (Tensor *[]){a, b}, axis)) : NULL;
}

/* Keeps the elements whose row and column compare so. */
static Tensor *masked(Runtime *runtime, Tensor *x, Primitive comparison) {
    if (!x)
        return NULL;
    Tensor *rows = KEEP(tensor_iota(runtime, &(Shape){2, {rows_of(x), 1}}));
    Tensor *columns = KEEP(tensor_iota(runtime, &(Shape){1, {columns_of(x)}}));
    return WHERE(KEEP(tensor_binary(runtime, comparison, rows, columns)), x, CONSTANT(x->dtype, 0));
}

/* x / divisor, or 0 where that is 0. Where two values tie their vectors have no derivative, and get none. */
static Tensor *over_or_zero(Runtime *runtime, Tensor *x, Tensor *divisor) {
    Tensor *is_zero = WITH(EQUAL, divisor, 0);
    return TIMES(x, OVER(UNARY(INVERT, is_zero), ADD(divisor, is_zero)));
}

/* values[j] - values[i], in row i and column j. */
static Tensor *gaps_between(Runtime *runtime, Tensor *values) {
    return SUBTRACT(AS_ROW(values), AS_COLUMN(values));
}

static Tensor *skew(Runtime *runtime, Tensor *x) {
    return SUBTRACT(x, ADJOINT(x));
}

/* Stores the results as temporaries. */
static bool run(Runtime *runtime, Primitive primitive, Tensor *const inputs[], MatrixAttributes options,
                Tensor *results[MAX_RESULTS]) {
    if (!tensor_matrix_primitive(runtime, primitive, inputs, &options, results))
        return false;
    bool done = true;
    for (int i = 0; i < primitive_result_count(primitive); i++)
        done &= (results[i] = KEEP(results[i])) != NULL;
    return done;
}

static Tensor *solution(Runtime *runtime, Primitive primitive, Tensor *a, Tensor *b, MatrixAttributes options) {
    Tensor *results[MAX_RESULTS];
    return run(runtime, primitive, (Tensor *[]){a, b}, options, results) ? results[0] : NULL;
}

#define SOLVE(a, b) solution(runtime, PRIMITIVE_SOLVE, a, b, (MatrixAttributes){0})
#define SUBSTITUTE(a, b, ...) solution(runtime, PRIMITIVE_SOLVE_TRIANGULAR, a, b, (MatrixAttributes){__VA_ARGS__})

/* x / upper' */
static Tensor *over_adjoint_of_upper(Runtime *runtime, Tensor *x, Tensor *upper) {
    return ADJOINT(SUBSTITUTE(upper, ADJOINT(x), .lower = false));
}

static Tensor *gradient_or_zeros(Runtime *runtime, const JointBackward *backward, int result) {
    const Tensor *value = backward->results[result];
    return backward->result_gradients[result] ? backward->result_gradients[result]
                                              : FULL(value->dtype, &value->shape, 0);
}

static bool give_gradient(JointBackward *backward, int input, Tensor *gradient) {
    backward->gradients[input] = gradient;
    return gradient != NULL;
}

/* ---- Linear systems: gB = A' \ gX, and gA = -gB X' ---- */

bool solve_gradient(Runtime *runtime, JointBackward *backward) {
    if (!backward->result_gradients[0])
        return true;
    Tensor *of_b = SOLVE(ADJOINT(backward->inputs[0]), backward->result_gradients[0]);
    if (backward->is_wanted[0] && !give_gradient(backward, 0, NEGATE(MATMUL(of_b, ADJOINT(backward->results[0])))))
        return false;
    return !backward->is_wanted[1] || give_gradient(backward, 1, of_b);
}

bool solve_triangular_gradient(Runtime *runtime, JointBackward *backward) {
    const MatrixAttributes *options = backward->attributes;
    bool lower = options->lower, unit = options->unit_diagonal;
    Tensor *of_b =
        SUBSTITUTE(ADJOINT(backward->inputs[0]), backward->result_gradients[0], .lower = !lower, .unit_diagonal = unit);
    if (backward->is_wanted[0]) {
        Tensor *of_a = NEGATE(MATMUL(of_b, ADJOINT(backward->results[0])));
        Tensor *of_triangle = lower ? (unit ? BELOW(of_a) : LOWER(of_a)) : (unit ? ABOVE(of_a) : UPPER(of_a));
        if (!give_gradient(backward, 0, of_triangle))
            return false;
    }
    return !backward->is_wanted[1] || give_gradient(backward, 1, of_b);
}

/* ---- Triangular factors ---- */

/* Of a square matrix, gA = L' \ (below(L' gL) + upper(gU U')) / U'. What lies below or beside the square is a
 * triangular solve with its U or its L, and adds to their gradients first. */
bool lu_gradient(Runtime *runtime, JointBackward *backward) {
    Tensor *packed = backward->results[0], *g = backward->result_gradients[0];
    if (!g)
        return true;
    int64_t rows = rows_of(packed), columns = columns_of(packed), inner = rows < columns ? rows : columns;
    Tensor *square = ROWS(COLUMNS(packed, 0, inner), 0, inner), *of_square = ROWS(COLUMNS(g, 0, inner), 0, inner);
    Tensor *turned = ADJOINT(square), *of_rest = NULL;
    if (rows > inner) {
        of_rest = over_adjoint_of_upper(runtime, ROWS(g, inner, rows - inner), square);
        of_square = SUBTRACT(of_square, UPPER(MATMUL(ADJOINT(ROWS(packed, inner, rows - inner)), of_rest)));
    } else if (columns > inner) {
        of_rest = SUBSTITUTE(turned, COLUMNS(g, inner, columns - inner), .unit_diagonal = true);
        of_square = SUBTRACT(of_square, BELOW(MATMUL(of_rest, ADJOINT(COLUMNS(packed, inner, columns - inner)))));
    }
    Tensor *of_lower = BELOW(of_square);
    Tensor *from_lower = BELOW(ADD(of_lower, MATMUL(ABOVE(turned), of_lower)));
    Tensor *from_upper = UPPER(MATMUL(UPPER(of_square), LOWER(turned)));
    Tensor *middle = over_adjoint_of_upper(runtime, ADD(from_lower, from_upper), square);
    Tensor *of_ordered = SUBSTITUTE(turned, middle, .unit_diagonal = true);
    if (rows != columns)
        of_ordered = JOIN(of_ordered, of_rest, rows > inner ? -2 : -1);
    Tensor *places = KEEP(tensor_argsort(runtime, backward->results[2], -1, false));
    return give_gradient(backward, 0, KEEP(tensor_gather(runtime, of_ordered, -2, AS_COLUMN(places))));
}

/* The Hermitian matrix that has this lower triangle. */
static Tensor *mirrored(Runtime *runtime, Tensor *x) {
    Tensor *below = BELOW(x);
    return ADD(ADD(below, ADJOINT(below)), UNARY(REAL, DIAGONAL(x)));
}

/* gA = L' \ mirrored(L' gL) / 2 / L, which is Hermitian, as A is taken to be. */
bool cholesky_gradient(Runtime *runtime, JointBackward *backward) {
    Tensor *upper = ADJOINT(backward->results[0]);
    Tensor *middle = HALF(mirrored(runtime, MATMUL(upper, LOWER(backward->result_gradients[0]))));
    return give_gradient(backward, 0, over_adjoint_of_upper(runtime, SUBSTITUTE(upper, middle, .lower = false), upper));
}

/* A column that depends on those before it leaves only rounding on R's diagonal, and its column of Q is arbitrary. With
 * 1 there instead, the gradient is finite, and is right for a loss that does not use that column. */
static Tensor *with_full_rank(Runtime *runtime, Tensor *r) {
    if (!r)
        return NULL;
    Tensor *sizes = UNARY(ABS, r);
    Tensor *rounding = WITH(MULTIPLY, REDUCE(ADD, sizes, 1u << (r->shape.rank - 2)), DBL_EPSILON);
    return ADD(r, DIAGONAL(BINARY(LESS_EQUAL, sizes, rounding)));
}

/* gA = (gQ + Q mirrored(R gR' - gQ' Q)) / R'. Of a wide matrix, the columns past the square are Q times those of R. */
bool qr_gradient(Runtime *runtime, JointBackward *backward) {
    Tensor *q = backward->results[0], *r = backward->results[1];
    Tensor *of_q = gradient_or_zeros(runtime, backward, 0), *of_r = UPPER(gradient_or_zeros(runtime, backward, 1));
    int64_t inner = rows_of(r), beside = columns_of(r) - inner;
    Tensor *square = COLUMNS(r, 0, inner), *of_rest = COLUMNS(of_r, inner, beside);
    if (beside > 0)
        of_q = ADD(of_q, MATMUL(q, MATMUL(COLUMNS(r, inner, beside), ADJOINT(of_rest))));
    Tensor *middle = SUBTRACT(MATMUL(square, ADJOINT(COLUMNS(of_r, 0, inner))), MATMUL(ADJOINT(of_q), q));
    Tensor *of_a = over_adjoint_of_upper(runtime, ADD(of_q, MATMUL(q, mirrored(runtime, middle))),
                                         with_full_rank(runtime, square));
    return give_gradient(backward, 0, beside > 0 ? JOIN(of_a, MATMUL(q, of_rest), -1) : of_a);
}

/* ---- Spectra. A loss must not depend on the phase of a complex vector, which is arbitrary ---- */

/* The gradient of the values needs the vectors. If the call did not ask for them, they are found now. */
static bool find_vectors(Runtime *runtime, JointBackward *backward) {
    if (((const MatrixAttributes *)backward->attributes)->vectors)
        return true;
    for (int i = 1; i < MAX_RESULTS; i++)
        backward->result_gradients[i] = NULL;
    return run(runtime, backward->primitive, backward->inputs, (MatrixAttributes){.vectors = true}, backward->results);
}

/* gA = V (diag(gW) + skew(V' gV) / 2 gaps) V' */
bool eigh_gradient(Runtime *runtime, JointBackward *backward) {
    if (!find_vectors(runtime, backward))
        return false;
    Tensor *v = backward->results[1], *of_v = backward->result_gradients[1];
    Tensor *left = TIMES(v, AS_ROW(gradient_or_zeros(runtime, backward, 0)));
    if (of_v) {
        Tensor *turn = HALF(skew(runtime, MATMUL(ADJOINT(v), of_v)));
        left = ADD(left, MATMUL(v, over_or_zero(runtime, turn, gaps_between(runtime, backward->results[0]))));
    }
    return give_gradient(backward, 0, MATMUL(left, ADJOINT(v)));
}

/* gA = V' \ (diag(gW) + V' gV / conj(gaps)) V', once gV has lost its part along V, whose columns keep a length of 1. */
bool eig_gradient(Runtime *runtime, JointBackward *backward) {
    if (!find_vectors(runtime, backward))
        return false;
    Tensor *v = backward->results[1], *of_v = backward->result_gradients[1], *turned = ADJOINT(v);
    Tensor *right = TIMES(AS_COLUMN(gradient_or_zeros(runtime, backward, 0)), turned);
    if (of_v) {
        Tensor *along = UNARY(REAL, REDUCE(ADD, TIMES(UNARY(CONJ, v), of_v), 1u << (v->shape.rank - 2)));
        Tensor *turn = MATMUL(turned, SUBTRACT(of_v, TIMES(v, along)));
        Tensor *gaps = UNARY(CONJ, gaps_between(runtime, backward->results[0]));
        right = ADD(right, MATMUL(over_or_zero(runtime, turn, gaps), turned));
    }
    return give_gradient(backward, 0, SOLVE(turned, right));
}

/* One side of a singular value decomposition: U, or V. */
typedef struct Side {
    Tensor *vectors; /* Those that have a value. */
    Tensor *turn;    /* skew(U' gU): how the loss turns them among themselves. */
    Tensor *outward; /* The part of gU outside their span, over the values. */
} Side;

/* Further vectors are only some basis of what is left, so they move just enough to stay orthogonal to the first. */
static Side side_of(Runtime *runtime, Tensor *all, Tensor *of_all, Tensor *values) {
    if (!all || !of_all || !values)
        return (Side){0};
    int64_t inner = columns_of(values), further = columns_of(all) - inner;
    Tensor *u = COLUMNS(all, 0, inner), *g = COLUMNS(of_all, 0, inner);
    if (further > 0)
        g = SUBTRACT(g, MATMUL(COLUMNS(all, inner, further), MATMUL(ADJOINT(COLUMNS(of_all, inner, further)), u)));
    Tensor *within = MATMUL(ADJOINT(u), g);
    Tensor *outward = rows_of(all) > inner ? over_or_zero(runtime, SUBTRACT(g, MATMUL(u, within)), AS_ROW(values))
                                           : FULL(all->dtype, &all->shape, 0);
    return (Side){u, skew(runtime, within), outward};
}

/* With J and K the turns of U and V: gA = U (diag(gS) + (J + K) / 2 gaps + (J - K) / 2 sums) V', and what goes outward.
 */
bool svd_gradient(Runtime *runtime, JointBackward *backward) {
    if (!find_vectors(runtime, backward))
        return false;
    Tensor *values = backward->results[0], *u = backward->results[1], *vh = backward->results[2];
    int64_t inner = columns_of(values);
    Tensor *stretched = TIMES(COLUMNS(u, 0, inner), AS_ROW(gradient_or_zeros(runtime, backward, 0)));
    if (!backward->result_gradients[1] && !backward->result_gradients[2])
        return give_gradient(backward, 0, MATMUL(stretched, ROWS(vh, 0, inner)));
    /* A value that is mere rounding counts as 0, so that nothing is divided by it. */
    values = TIMES(values, BINARY(GREATER, values, WITH(MULTIPLY, COLUMNS(values, 0, inner > 0), DBL_EPSILON)));
    Side left = side_of(runtime, u, gradient_or_zeros(runtime, backward, 1), values);
    Side right = side_of(runtime, ADJOINT(vh), ADJOINT(gradient_or_zeros(runtime, backward, 2)), values);
    Tensor *together = over_or_zero(runtime, ADD(left.turn, right.turn), gaps_between(runtime, values));
    Tensor *apart = over_or_zero(runtime, SUBTRACT(left.turn, right.turn), ADD(AS_ROW(values), AS_COLUMN(values)));
    Tensor *moved = ADD(ADD(stretched, left.outward), MATMUL(left.vectors, HALF(ADD(together, apart))));
    Tensor *of_a = ADD(MATMUL(moved, ADJOINT(right.vectors)), MATMUL(left.vectors, ADJOINT(right.outward)));
    return give_gradient(backward, 0, of_a);
}

/* ---- Least squares ---- */

static Tensor *fit(Runtime *runtime, const JointBackward *backward, Tensor *a, Tensor *b) {
    Tensor *inputs[] = {a, b, backward->inputs[2]}, *results[MAX_RESULTS];
    return run(runtime, PRIMITIVE_LEAST_SQUARES, inputs, (MatrixAttributes){0}, results) ? results[0] : NULL;
}

/* With P the pseudo-inverse, whose rank is taken to stay as it is: gA = -gB X' + (B - A X) (P gB)' + P' X (gX - A'
 * gB)'. No gap between singular values comes into it, so it holds where they tie. */
static Tensor *least_squares_matrix_gradient(Runtime *runtime, const JointBackward *backward, Tensor *of_b) {
    Tensor *a = backward->inputs[0], *x = backward->results[0], *turned = ADJOINT(a);
    Tensor *residual = SUBTRACT(backward->inputs[1], MATMUL(a, x));
    Tensor *unreached = SUBTRACT(backward->result_gradients[0], MATMUL(turned, of_b));
    Tensor *by_residual = MATMUL(residual, ADJOINT(fit(runtime, backward, a, of_b)));
    Tensor *by_null_space = MATMUL(fit(runtime, backward, turned, x), ADJOINT(unreached));
    return SUBTRACT(ADD(by_residual, by_null_space), MATMUL(of_b, ADJOINT(x)));
}

bool least_squares_gradient(Runtime *runtime, JointBackward *backward) {
    Tensor *a = backward->inputs[0], *of_x = backward->result_gradients[0], *of_values = backward->result_gradients[1];
    if (of_x) {
        Tensor *of_b = fit(runtime, backward, ADJOINT(a), of_x);
        if (backward->is_wanted[1] && !give_gradient(backward, 1, of_b))
            return false;
        if (backward->is_wanted[0] &&
            !give_gradient(backward, 0, least_squares_matrix_gradient(runtime, backward, of_b)))
            return false;
    }
    if (!of_values || !backward->is_wanted[0])
        return true;
    Tensor *factors[MAX_RESULTS];
    if (!run(runtime, PRIMITIVE_SVD, &a, (MatrixAttributes){.vectors = true}, factors))
        return false;
    Tensor *by_values = MATMUL(TIMES(factors[1], AS_ROW(of_values)), factors[2]);
    return give_gradient(backward, 0, of_x ? ADD(backward->gradients[0], by_values) : by_values);
}
