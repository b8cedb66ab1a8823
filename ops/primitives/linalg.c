/* The matrix primitives: factorizations and linear systems. */
#include "ops/dispatch/dispatch.h"
#include "ops/primitives/linalg_gradients.h"
#include "ops/primitives/shorthand.h"

#include <math.h>

/* LAPACK counts in 32 bits, and some of its workspaces are five times the matrix. */
enum { MAX_MATRIX_ELEMENTS = 1 << 28 };

enum { ABSENT = -1 };

/* The type of a result that has, for each matrix of `a`, another matrix, a vector or a single value. */
static FurtherResult for_each_matrix(const Tensor *a, Dtype dtype, int64_t rows, int64_t columns) {
    FurtherResult result = {.dtype = dtype, .shape = a->shape};
    result.shape.sizes[a->shape.rank - 2] = rows;
    result.shape.sizes[a->shape.rank - 1] = columns;
    result.shape.rank -= (rows == ABSENT) + (columns == ABSENT);
    return result;
}

static void describe_results(const Call *call, FurtherResult results[MAX_RESULTS]) {
    const MatrixAttributes *options = call->attributes;
    const Tensor *a = call->inputs[0];
    int last = a->shape.rank - 1;
    int64_t rows = a->shape.sizes[last - 1], columns = a->shape.sizes[last], inner = rows < columns ? rows : columns;
    int64_t sides = call->input_count > 1 ? call->inputs[1]->shape.sizes[last] : 0;
    int64_t vectors = options->vectors ? inner : 0;
    bool is_complete = options->vectors && options->complete;
    Dtype dtype = a->dtype;
    FurtherResult like_a = for_each_matrix(a, dtype, rows, columns),
                  solution = for_each_matrix(a, dtype, columns, sides);
    FurtherResult real_values = for_each_matrix(a, DTYPE_FLOAT64, inner, ABSENT);
    switch (call->primitive) {
    case PRIMITIVE_LU:
        results[0] = like_a;
        results[1] = for_each_matrix(a, DTYPE_INT64, inner, ABSENT);
        results[2] = for_each_matrix(a, DTYPE_INT64, rows, ABSENT);
        break;
    case PRIMITIVE_CHOLESKY: results[0] = like_a; break;
    case PRIMITIVE_QR:
        results[0] = options->packed ? like_a : for_each_matrix(a, dtype, rows, inner);
        results[1] = for_each_matrix(a, dtype, inner, options->packed ? ABSENT : columns);
        break;
    case PRIMITIVE_EIGH:
        results[0] = real_values;
        results[1] = for_each_matrix(a, dtype, rows, vectors);
        break;
    case PRIMITIVE_EIG:
        results[0] = for_each_matrix(a, DTYPE_COMPLEX128, rows, ABSENT);
        results[1] = for_each_matrix(a, DTYPE_COMPLEX128, rows, vectors);
        break;
    case PRIMITIVE_SVD:
        results[0] = real_values;
        results[1] = for_each_matrix(a, dtype, rows, is_complete ? rows : vectors);
        results[2] = for_each_matrix(a, dtype, is_complete ? columns : vectors, columns);
        break;
    default:
        results[0] = solution;
        results[1] = call->primitive == PRIMITIVE_SOLVE ? for_each_matrix(a, DTYPE_BOOL, ABSENT, ABSENT) : real_values;
    }
}

static bool check_size(Runtime *runtime, Primitive primitive, const Shape *shape) {
    const int64_t *sizes = shape->sizes + shape->rank - 2;
    if (fmax((double)sizes[0], 1) * fmax((double)sizes[1], 1) <= MAX_MATRIX_ELEMENTS)
        return true;
    return error_set(&runtime->error, ERROR_VALUE, "%s: a matrix of %lld by %lld has more than %d elements",
                     primitive_name(primitive), (long long)sizes[0], (long long)sizes[1], MAX_MATRIX_ELEMENTS);
}

static bool infer_matrix_primitive(Runtime *runtime, Call *call) {
    Primitive primitive = call->primitive;
    const Shape *shape = &call->inputs[0]->shape;
    bool takes_any = primitive == PRIMITIVE_LU || primitive == PRIMITIVE_QR || primitive == PRIMITIVE_SVD ||
                     primitive == PRIMITIVE_LEAST_SQUARES;
    if (!takes_any && shape->sizes[shape->rank - 2] != shape->sizes[shape->rank - 1])
        return error_set(&runtime->error, ERROR_VALUE, "%s: the matrices of shape %s are not square",
                         primitive_name(primitive), shape_text(shape).text);
    FurtherResult results[MAX_RESULTS] = {0};
    describe_results(call, results);
    call->dtype = results[0].dtype;
    call->shape = results[0].shape;
    for (int i = 0; i < call->further_count; i++)
        call->further[i] = results[1 + i];
    bool fits = check_size(runtime, primitive, shape);
    if (call->input_count > 1)
        fits = fits && check_size(runtime, primitive, &call->inputs[1]->shape);
    for (int i = 0; i <= call->further_count; i++)
        fits = fits && (results[i].shape.rank < shape->rank || check_size(runtime, primitive, &results[i].shape));
    return fits;
}

static Needs matrix_needs(const Call *call, int input) {
    const MatrixAttributes *options = call->attributes;
    switch (call->primitive) {
    case PRIMITIVE_LU:
    case PRIMITIVE_CHOLESKY: return FLOWS | SAVE_OUT;
    case PRIMITIVE_QR: return options->packed ? 0 : FLOWS | SAVE_OUT;
    case PRIMITIVE_SOLVE:
    case PRIMITIVE_SOLVE_TRIANGULAR: return FLOWS | SAVE_A | SAVE_OUT;
    case PRIMITIVE_LEAST_SQUARES: return input < 2 ? FLOWS | SAVE_A | SAVE_B | SAVE_C | SAVE_OUT : 0;
    default: return FLOWS | (options->vectors ? SAVE_OUT : SAVE_A);
    }
}

#define X(primitive, spelling, ...)                                                                                    \
    const Descriptor spelling##_descriptor = {.name = #spelling,                                                       \
                                              .infer = infer_matrix_primitive,                                         \
                                              .joint_gradient = spelling##_gradient,                                   \
                                              .needs_for = matrix_needs,                                               \
                                              .batch = batch_in_front,                                                 \
                                              .takes_strides = true};
MATRIX_PRIMITIVES(X)
#undef X

/* The third input, a cutoff, has one value for each matrix. */
static int own_axes(int input) {
    return input < 2 ? 2 : 0;
}

/* Finds the batch to which the inputs broadcast. */
static bool find_batch(Runtime *runtime, Primitive primitive, Tensor *const inputs[], Shape *batch) {
    const Shape *a = &inputs[0]->shape;
    *batch = (Shape){0};
    for (int i = 0; i < primitive_arity(primitive); i++) {
        const Shape *shape = &inputs[i]->shape;
        if (shape->rank < own_axes(i))
            return error_set(&runtime->error, ERROR_VALUE, "%s: shape %s does not hold matrices",
                             primitive_name(primitive), shape_text(shape).text);
        Shape own = *shape;
        own.rank -= own_axes(i);
        bool rows_differ = i == 1 && shape->sizes[own.rank] != a->sizes[a->rank - 2];
        if (rows_differ || !shape_broadcast(batch, &own))
            return error_set(&runtime->error, ERROR_VALUE, "%s: the shapes %s and %s do not fit",
                             primitive_name(primitive), shape_text(a).text, shape_text(shape).text);
    }
    return rank_check(batch->rank + 2, &runtime->error);
}

bool tensor_matrix_primitive(Runtime *runtime, Primitive primitive, Tensor *const inputs[],
                             const MatrixAttributes *options, Tensor *results[]) {
    int count = primitive_arity(primitive);
    Dtype dtype = DTYPE_FLOAT64;
    for (int i = 0; i < count; i++) {
        if (!inputs[i])
            return false;
        if (own_axes(i) && dtype_is_complex(inputs[i]->dtype))
            dtype = DTYPE_COMPLEX128;
    }
    Shape batch;
    if (!find_batch(runtime, primitive, inputs, &batch))
        return false;
    size_t mark = temporaries_mark(runtime);
    Tensor *ready[NAMED_INPUTS];
    for (int i = 0; i < count; i++) {
        Shape shape = batch;
        for (int axis = inputs[i]->shape.rank - own_axes(i); axis < inputs[i]->shape.rank; axis++)
            shape.sizes[shape.rank++] = inputs[i]->shape.sizes[axis];
        ready[i] = BROADCAST(CAST(inputs[i], own_axes(i) ? dtype : DTYPE_FLOAT64), &shape);
    }
    bool done = apply_several(runtime, primitive, count, ready, options, sizeof *options, results);
    return give_several(runtime, mark, done, primitive_result_count(primitive), results);
}
