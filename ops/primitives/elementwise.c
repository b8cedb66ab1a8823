/* The elementwise primitives: their dtype rules, and their descriptors. */
#include "ops/dispatch/dispatch.h"
#include "ops/primitives/elementwise_gradients.h"
#include "ops/primitives/numbers.h"
#include "ops/primitives/shorthand.h"
#include "ops/tensor/data.h"

typedef enum ResultRule { RESULT_SAME, RESULT_BOOL, RESULT_PART, RESULT_OTHER } ResultRule;

static const struct Signature {
    uint8_t domain, result;
} signatures[] = {
#define X(name, spelling, arity, domain, result) {DOMAIN_##domain, RESULT_##result},
    ELEMENTWISE_PRIMITIVES(X)
#undef X
};

static inline bool domain_has(DtypeDomain domain, Dtype dtype) {
    enum {
        BOOLS = 1 << KIND_BOOL,
        INTEGERS = 1 << KIND_UNSIGNED | 1 << KIND_SIGNED,
        FLOATS = 1 << KIND_FLOAT,
        COMPLEXES = 1 << KIND_COMPLEX
    };
    static const uint8_t kinds[] = {
        [DOMAIN_ALL] = BOOLS | INTEGERS | FLOATS | COMPLEXES,
        [DOMAIN_NUMBERS] = INTEGERS | FLOATS | COMPLEXES,
        [DOMAIN_ORDERED] = BOOLS | INTEGERS | FLOATS,
        [DOMAIN_REALS] = INTEGERS | FLOATS,
        [DOMAIN_BITS] = BOOLS | INTEGERS,
        [DOMAIN_FLOATS] = FLOATS,
        [DOMAIN_INEXACT] = FLOATS | COMPLEXES,
        [DOMAIN_COMPLEXES] = COMPLEXES,
    };
    return kinds[domain] >> dtype_kind(dtype) & 1;
}

__attribute__((noinline)) static bool broadcast_inputs(Runtime *runtime, Call *call) {
    for (int i = 1; i < call->input_count; i++) {
        const Shape *shape = &call->inputs[i]->shape;
        if (LIKELY(shape->rank == 0 || shape_equal(&call->shape, shape)))
            continue;
        if (!shape_broadcast(&call->shape, shape))
            return error_set(&runtime->error, ERROR_VALUE, "%s: shapes %s and %s cannot be broadcast together",
                             primitive_name(call->primitive), shape_text(&call->shape).text, shape_text(shape).text);
        if (!shape_check(&call->shape, &runtime->error))
            return false;
    }
    return true;
}

/* CAST's attribute is the dtype that it gives. */
static bool infer(Runtime *runtime, Call *call) {
    const struct Signature *signature = &signatures[call->primitive];
    Dtype dtype = call->inputs[call->input_count - 1]->dtype;
    if (UNLIKELY(!domain_has(signature->domain, dtype)))
        return error_set(&runtime->error, ERROR_TYPE, "%s: %s tensors are not supported",
                         primitive_name(call->primitive), dtype_name(dtype));
    if (signature->result == RESULT_SAME)
        call->dtype = dtype;
    else if (signature->result == RESULT_BOOL)
        call->dtype = DTYPE_BOOL;
    else if (signature->result == RESULT_PART)
        call->dtype = dtype_real(dtype);
    else
        call->dtype = call->primitive == PRIMITIVE_CAST ? *(const Dtype *)call->attributes
                                                        : dtype_promote(dtype, DTYPE_COMPLEX64);
    call->shape = call->inputs[0]->shape;
    const Shape *last = &call->inputs[call->input_count - 1]->shape;
    bool keeps_first_shape = call->input_count <= 2 && (last->rank == 0 || shape_equal(&call->shape, last));
    return LIKELY(keeps_first_shape) || broadcast_inputs(runtime, call);
}

const Descriptor elementwise_descriptors[] = {
#define X(NAME, spelling, ...)                                                                                         \
    {.name = (spelling),                                                                                               \
     .fusion = FUSION_ELEMENTWISE,                                                                                     \
     .infer = infer,                                                                                                   \
     .gradient = elementwise_gradient,                                                                                 \
     .needs_for = elementwise_needs,                                                                                   \
     .batch = batch_by_broadcasting,                                                                                   \
     .takes_strides = true},
    ELEMENTWISE_PRIMITIVES(X)
#undef X
};

/* The dtype in which to compute, for inputs that promote to `dtype`. If there is none, the shape rule says so. */
static inline Dtype computing_dtype(Primitive primitive, Dtype dtype) {
    DtypeDomain domain = signatures[primitive].domain;
    if (primitive == PRIMITIVE_COMPLEX && dtype_is_half(dtype))
        return DTYPE_FLOAT32;
    if (LIKELY(domain_has(domain, dtype)) || dtype_kind(dtype) >= KIND_FLOAT)
        return dtype;
    if (domain == DOMAIN_FLOATS || domain == DOMAIN_INEXACT)
        return DTYPE_FLOAT32;
    return primitive == PRIMITIVE_SUBTRACT || primitive == PRIMITIVE_NEGATIVE ? dtype : DTYPE_INT8;
}

Tensor *tensor_cast(Runtime *runtime, Tensor *x, Dtype dtype) {
    if (!x || x->dtype != dtype)
        return apply(runtime, PRIMITIVE_CAST, 1, &x, &dtype, sizeof dtype);
    /* Sharing is as good as copying only while no one outside can write. */
    return x->data->exposed ? apply(runtime, PRIMITIVE_COPY, 1, &x, NULL, 0) : tensor_retain(x);
}

Tensor *tensor_dense(Runtime *runtime, Tensor *x) {
    return !x || layout_is_dense(&x->layout) ? tensor_retain(x) : apply(runtime, PRIMITIVE_COPY, 1, &x, NULL, 0);
}

/* The last `count` inputs are cast to `dtype`. */
static Tensor *apply_in(Runtime *runtime, Primitive primitive, Dtype dtype, Tensor *inputs[], int count) {
    size_t mark = temporaries_mark(runtime);
    int arity = primitive_arity(primitive);
    for (int i = arity - count; i < arity; i++)
        if (UNLIKELY(inputs[i]->dtype != dtype))
            inputs[i] = CAST(inputs[i], dtype);
    Tensor *result = apply(runtime, primitive, arity, inputs, NULL, 0);
    temporaries_release(runtime, mark);
    return result;
}

static Tensor *outside_domain(Runtime *runtime, Primitive primitive, Tensor *x) {
    bool exact = dtype_kind(x->dtype) < KIND_FLOAT;
    switch (primitive) {
    case PRIMITIVE_REAL:
    case PRIMITIVE_CONJ: return tensor_cast(runtime, x, x->dtype);
    case PRIMITIVE_IMAG: return tensor_inherit_tag(tensor_full(runtime, x->dtype, &x->shape, SCALAR(0)), x);
    case PRIMITIVE_IS_NAN:
    case PRIMITIVE_IS_INF:
    case PRIMITIVE_IS_FINITE:
        return tensor_inherit_tag(tensor_full(runtime, DTYPE_BOOL, &x->shape, SCALAR(primitive == PRIMITIVE_IS_FINITE)),
                                  x);
    case PRIMITIVE_ABS:
    case PRIMITIVE_SIGN:
    case PRIMITIVE_SQUARE:
    case PRIMITIVE_RELU:
    case PRIMITIVE_FLOOR:
    case PRIMITIVE_CEIL:
    case PRIMITIVE_ROUND:
    case PRIMITIVE_TRUNC:
        if (exact)
            return tensor_cast(runtime, x, x->dtype);
        __attribute__((fallthrough));
    default: return apply_in(runtime, primitive, computing_dtype(primitive, x->dtype), &x, 1);
    }
}

Tensor *tensor_unary(Runtime *runtime, Primitive primitive, Tensor *x) {
    if (UNLIKELY(x && !domain_has(signatures[primitive].domain, x->dtype)))
        return outside_domain(runtime, primitive, x);
    return apply(runtime, primitive, 1, &x, NULL, 0);
}

Tensor *tensor_binary(Runtime *runtime, Primitive primitive, Tensor *a, Tensor *b) {
    if (UNLIKELY(!a || !b))
        return NULL;
    Dtype dtype = LIKELY(a->dtype == b->dtype) ? a->dtype : dtype_promote(a->dtype, b->dtype);
    return apply_in(runtime, primitive, computing_dtype(primitive, dtype), (Tensor *[]){a, b}, 2);
}

static inline Tensor *apply_with_number(Runtime *runtime, const NumberOperation *operation, Tensor *x) {
    Tensor *other = tensor_scalar(runtime, operation->dtype, operation->number);
    Tensor *inputs[] = {operation->reflected ? other : x, operation->reflected ? x : other};
    Tensor *result = other ? apply_in(runtime, operation->primitive, operation->dtype, inputs, 2) : NULL;
    tensor_release(runtime, other);
    return result;
}

/* In a wider dtype than the result's. As a graph, it passes over the tensor once. */
static Tensor *apply_widely(Runtime *runtime, const NumberOperation *operation, Tensor *x, Dtype dtype) {
    runtime_enter_graph(runtime);
    Tensor *wide = apply_with_number(runtime, operation, x);
    Tensor *result = tensor_cast(runtime, wide, dtype);
    tensor_release(runtime, wide);
    return leave_graph_with(runtime, result);
}

Tensor *tensor_binary_number(Runtime *runtime, Primitive primitive, Tensor *x, Scalar number, bool reflected) {
    if (UNLIKELY(!x))
        return NULL;
    Dtype dtype = computing_dtype(primitive, dtype_promote_with_number(x->dtype, number.kind));
    if (primitive == PRIMITIVE_POWER && !reflected && dtype == x->dtype && number.kind != KIND_COMPLEX &&
        scalar_to_double(number) == 2)
        return tensor_unary(runtime, PRIMITIVE_SQUARE, x);
    NumberOperation operation = {primitive, reflected, x->dtype, dtype, number};
    if (LIKELY(x->dtype == dtype && number_suits(number, dtype)))
        return apply_with_number(runtime, &operation, x);
    if (!number_fit(&operation, &runtime->error))
        return NULL;
    bool is_widened = operation.dtype != dtype && !primitive_is_comparison(primitive);
    return is_widened ? apply_widely(runtime, &operation, x, dtype) : apply_with_number(runtime, &operation, x);
}

Tensor *tensor_select(Runtime *runtime, Tensor *condition, Tensor *if_true, Tensor *if_false) {
    if (!condition || !if_true || !if_false)
        return NULL;
    Tensor *mask = tensor_cast(runtime, condition, DTYPE_BOOL);
    Tensor *result = apply_in(runtime, PRIMITIVE_SELECT, dtype_promote(if_true->dtype, if_false->dtype),
                              (Tensor *[]){mask, if_true, if_false}, 2);
    tensor_release(runtime, mask);
    return result;
}
