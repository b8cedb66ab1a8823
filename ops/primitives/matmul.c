/* Matmuls. Above the device, batch axes broadcast and either matrix may be marked as transposed. */
#include "ops/dispatch/dispatch.h"
#include "ops/primitives/logical.h"
#include "ops/primitives/projections.h"
#include "ops/primitives/shorthand.h"

static Tensor *matmul(Runtime *runtime, Tensor *a, Tensor *b, Transposed transposed, Tensor *addend, bool adds) {
    return KEEP(apply(runtime, PRIMITIVE_MATMUL, 2 + adds, (Tensor *[]){a, b, addend}, &transposed, sizeof transposed));
}

static int64_t rows_of(const Shape *shape, bool transposed) {
    return shape->sizes[shape->rank - 2 + transposed];
}

static int64_t columns_of(const Shape *shape, bool transposed) {
    return rows_of(shape, !transposed);
}

static ShapeText as_multiplied(const Shape *shape, bool transposed) {
    Shape seen = *shape;
    seen.sizes[seen.rank - 2] = rows_of(shape, transposed);
    seen.sizes[seen.rank - 1] = columns_of(shape, transposed);
    return shape_text(&seen);
}

static bool infer_matmul(Runtime *runtime, Call *call) {
    const Transposed *transposed = call->attributes;
    const Shape *a = &call->inputs[0]->shape, *b = &call->inputs[1]->shape;
    call->dtype = call->inputs[0]->dtype;
    call->shape = *a;
    call->shape.rank -= 2;
    const char *problem = columns_of(a, transposed->a) != rows_of(b, transposed->b) ? "inner" : NULL;
    if (b->rank > 2) {
        Shape batch = *b;
        batch.rank -= 2;
        if (!shape_broadcast(&call->shape, &batch))
            problem = "batch";
    }
    if (problem)
        return error_set(&runtime->error, ERROR_VALUE, "matmul: %s sizes differ: %s and %s", problem,
                         as_multiplied(a, transposed->a).text, as_multiplied(b, transposed->b).text);
    call->shape.sizes[call->shape.rank++] = rows_of(a, transposed->a);
    call->shape.sizes[call->shape.rank++] = columns_of(b, transposed->b);
    if (call->input_count == 3 && !shape_broadcasts_to(&call->inputs[2]->shape, &call->shape))
        return error_set(&runtime->error, ERROR_VALUE, "matmul: cannot add shape %s to a product of shape %s",
                         shape_text(&call->inputs[2]->shape).text, shape_text(&call->shape).text);
    return shape_check(&call->shape, &runtime->error);
}

static bool is_major(int64_t outer_size, int64_t outer_stride, int64_t inner_size, int64_t inner_stride) {
    return (inner_size <= 1 || inner_stride == 1) && (outer_size <= 1 || outer_stride >= inner_size);
}

/* Fills `operand`, a tensor on the stack, with `matrix` as a kernel wants it. */
static bool lay_out(Runtime *runtime, Tensor *matrix, bool transposed, const Shape *result, Tensor *operand) {
    const int64_t *sizes = matrix->shape.sizes + matrix->shape.rank - 2,
                  *strides = matrix->strides + matrix->shape.rank - 2;
    if (!is_major(sizes[0], strides[0], sizes[1], strides[1]) &&
        !is_major(sizes[1], strides[1], sizes[0], strides[0])) {
        if (!(matrix = KEEP(tensor_dense(runtime, matrix))))
            return false;
        strides = matrix->strides + matrix->shape.rank - 2;
    }
    operand->data = matrix->data;
    operand->dtype = matrix->dtype;
    operand->shape = *result;
    layout_broadcast(&matrix->layout, &operand->layout);
    for (int i = 0; i < 2; i++) {
        operand->shape.sizes[result->rank - 2 + i] = sizes[i ^ transposed];
        operand->strides[result->rank - 2 + i] = strides[i ^ transposed];
    }
    return true;
}

static Tensor *perform_matmul(Runtime *runtime, const Call *call) {
    const Transposed *transposed = call->attributes;
    size_t mark = temporaries_mark(runtime);
    Tensor a, b, addend, *inputs[] = {&a, &b, &addend}, *result = NULL;
    if (call->input_count == 3) {
        addend.data = call->inputs[2]->data;
        addend.dtype = call->dtype;
        addend.shape = call->shape;
        layout_broadcast(&call->inputs[2]->layout, &addend.layout);
    }
    if (lay_out(runtime, call->inputs[0], transposed->a, &call->shape, &a) &&
        lay_out(runtime, call->inputs[1], transposed->b, &call->shape, &b)) {
        Call laid_out = *call;
        laid_out.inputs = inputs;
        static const MatmulAttributes plain;
        bool is_activated = call->attributes_size == sizeof(ActivatedMatmul);
        laid_out.attributes = is_activated ? &((const ActivatedMatmul *)call->attributes)->epilogue : &plain;
        laid_out.attributes_size = sizeof plain;
        bool may_be_in_loop = runtime->recording_depth > 0 && !is_activated;
        result = may_be_in_loop ? execute_projection(runtime, &laid_out) : execute(runtime, &laid_out);
    }
    temporaries_release(runtime, mark);
    return result;
}

static Tensor *stack_rows(Runtime *runtime, Tensor *x) {
    Shape leading = x->shape;
    leading.rank--;
    return RESHAPE(x, (&(Shape){2, {shape_count(&leading), x->shape.sizes[leading.rank]}}));
}

static Tensor *matmul_gradient(Runtime *runtime, Backward *backward) {
    Transposed was = *(const Transposed *)backward->attributes;
    Tensor *g = backward->gradient, *a = backward->a, *b = backward->b;
    if (backward->input == 2)
        return g;
    /* One matrix for the whole batch: summing over the batch is then part of a single matmul. */
    if (backward->input == 1 && backward->shape.rank == 2 && g->shape.rank > 2 && !was.a) {
        a = stack_rows(runtime, a);
        if (!(g = stack_rows(runtime, g)))
            return NULL;
    }
    Tensor *sum = backward->sum;
    bool adds = backward->accumulated = sum && g->shape.rank == 2;
    if (backward->input == 0)
        return was.a ? matmul(runtime, b, g, (Transposed){was.b, true}, sum, adds)
                     : matmul(runtime, g, b, (Transposed){false, !was.b}, sum, adds);
    return was.b ? matmul(runtime, g, a, (Transposed){true, was.a}, sum, adds)
                 : matmul(runtime, a, g, (Transposed){!was.a, false}, sum, adds);
}

static Tensor *batch_matmul(Runtime *runtime, const Batching *batching) {
    if (batching_has(batching, 0) || batching_has(batching, 1))
        return batch_by_broadcasting(runtime, batching);
    const Call *call = batching->call;
    Tensor *shared =
        matmul(runtime, batching->inputs[0], batching->inputs[1], *(const Transposed *)call->attributes, NULL, false);
    return ADD(shared, batching_input(runtime, batching, 2, call->shape.rank));
}

const Descriptor matmul_descriptor = {
    .name = "matmul",
    .infer = infer_matmul,
    .gradient = matmul_gradient,
    .needs = {FLOWS | SAVE_B, FLOWS | SAVE_A, FLOWS},
    .batch = batch_matmul,
    .perform = perform_matmul,
};

static Tensor *in_dtype(Runtime *runtime, Tensor *x, Dtype dtype) {
    return LIKELY(!x || x->dtype == dtype) ? x : CAST(x, dtype);
}

static Tensor *multiply_matrices(Runtime *runtime, Tensor *a, Tensor *b, bool b_transposed, Tensor *addend) {
    if (!a || !b)
        return NULL;
    Dtype dtype = dtype_promote(a->dtype, b->dtype);
    if (addend)
        dtype = dtype_promote(dtype, addend->dtype);
    Dtype computed = dtype == DTYPE_BOOL ? DTYPE_INT64 : dtype;
    Tensor *result = matmul(runtime, in_dtype(runtime, a, computed), in_dtype(runtime, b, computed),
                            (Transposed){false, b_transposed}, in_dtype(runtime, addend, computed), addend != NULL);
    return dtype == DTYPE_BOOL ? in_dtype(runtime, result, dtype) : result;
}

/* A vector stands for a matrix with one row on the left, or one column on the right, which the result then lacks. */
static Tensor *multiply(Runtime *runtime, Tensor *a, Tensor *b, bool b_transposed, Tensor *addend) {
    if (LIKELY(a->shape.rank >= 2 && b->shape.rank >= 2))
        return multiply_matrices(runtime, a, b, b_transposed, addend);
    if (a->shape.rank == 0 || b->shape.rank == 0)
        return REFUSE(VALUE, "matmul: cannot multiply shapes %s and %s", shape_text(&a->shape).text,
                      shape_text(&b->shape).text);
    bool row = a->shape.rank == 1, column = b->shape.rank == 1, adds_inside = !column && b->shape.rank == 2;
    Tensor *result = multiply_matrices(runtime, row ? KEEP(tensor_insert_axis(runtime, a, 0)) : a,
                                       column ? KEEP(tensor_insert_axis(runtime, b, b_transposed ? 0 : 1)) : b,
                                       b_transposed, adds_inside ? addend : NULL);
    if (!result)
        return NULL;
    Shape shape = result->shape;
    if (row)
        shape_remove_axis(&shape, shape.rank - 2);
    shape.rank -= column;
    result = RESHAPE(result, &shape);
    return addend && !adds_inside ? ADD(result, addend) : result;
}

Tensor *tensor_matmul(Runtime *runtime, Tensor *a, Tensor *b, Tensor *addend) {
    size_t mark = temporaries_mark(runtime);
    return a && b ? give(runtime, mark, multiply(runtime, a, b, false, addend)) : NULL;
}

Tensor *tensor_linear(Runtime *runtime, Tensor *x, Tensor *weight, Tensor *bias) {
    if (x && weight && x->shape.rank > 0 && weight->shape.rank == 2 &&
        x->shape.sizes[x->shape.rank - 1] != weight->shape.sizes[1])
        return REFUSE(VALUE, "dense: an input of %s has %lld features, but a weight of %s takes %lld",
                      shape_text(&x->shape).text, (long long)x->shape.sizes[x->shape.rank - 1],
                      shape_text(&weight->shape).text, (long long)weight->shape.sizes[1]);
    size_t mark = temporaries_mark(runtime);
    return x && weight ? give(runtime, mark, multiply(runtime, x, weight, true, bias)) : NULL;
}
