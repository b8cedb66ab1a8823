/* Hot formulas that count as primitives, so that the tape keeps little for them and PyNative mode fuses them too.
 * They have no kernels of their own: each is recorded as a small graph. 16-bit floats are widened throughout. */
#include "ops/dispatch/dispatch.h"
#include "ops/graph/recording.h"
#include "ops/primitives/logical.h"
#include "ops/primitives/shorthand.h"

#include <math.h>

/* GELU is x times this gate. The approximation, (1 + tanh(u)) / 2, is the sigmoid of 2u. */
static const double GATE_SLOPE = 2 * M_2_SQRTPI * M_SQRT1_2, GATE_CUBIC = 0.044715;

static Tensor *gate(Runtime *runtime, Tensor *x, bool approximate) {
    if (approximate)
        return UNARY(SIGMOID, TIMES(WITH(ADD, WITH(MULTIPLY, SQUARE(x), GATE_SLOPE * GATE_CUBIC), GATE_SLOPE), x));
    return WITH(MULTIPLY, WITH(ADD, UNARY(ERF, WITH(MULTIPLY, x, M_SQRT1_2)), 1), 0.5);
}

static Tensor *gelu_slope(Runtime *runtime, Tensor *x, bool approximate) {
    Tensor *open = gate(runtime, x, approximate), *opening;
    if (approximate)
        opening = BINARY(SIGMOID_GRADIENT, open,
                         WITH(ADD, WITH(MULTIPLY, SQUARE(x), 3 * GATE_SLOPE * GATE_CUBIC), GATE_SLOPE));
    else
        opening = WITH(MULTIPLY, UNARY(EXP, WITH(MULTIPLY, SQUARE(x), -0.5)), M_2_SQRTPI * M_SQRT1_2 / 2);
    return ADD(TIMES(opening, x), open);
}

static Tensor *formula(Runtime *runtime, Primitive primitive, const Composite *composite, Tensor *x) {
    if (primitive == PRIMITIVE_GELU)
        return TIMES(gate(runtime, x, composite->approximate), x);
    if (primitive == PRIMITIVE_HARDTANH)
        return WITH(MINIMUM, WITH(MAXIMUM, x, composite->low), composite->high);
    Tensor *shifted = SUBTRACT(x, REDUCE(MAXIMUM, x, composite->axes)), *raised = UNARY(EXP, shifted);
    Tensor *total = REDUCE(ADD, raised, composite->axes);
    return primitive == PRIMITIVE_SOFTMAX ? TIMES(raised, FROM(DIVIDE, 1, total))
                                          : SUBTRACT(shifted, UNARY(LOG, total));
}

static Tensor *composite_gradient(Runtime *runtime, Backward *backward) {
    const Composite *composite = backward->attributes;
    AxisSet axes = composite->axes;
    Tensor *g = WIDEN(backward->gradient), *x = WIDEN(backward->a), *out = WIDEN(backward->out);
    if (backward->primitive == PRIMITIVE_GELU)
        return TIMES(gelu_slope(runtime, x, composite->approximate), g);
    if (backward->primitive == PRIMITIVE_HARDTANH) {
        Tensor *below_high = BINARY(RELU_GRADIENT, FROM(SUBTRACT, composite->high, out), g);
        return BINARY(RELU_GRADIENT, composite->low == 0 ? out : WITH(SUBTRACT, out, composite->low), below_high);
    }
    if (backward->primitive == PRIMITIVE_SOFTMAX)
        return TIMES(SUBTRACT(g, REDUCE(ADD, TIMES(g, out), axes)), out);
    return SUBTRACT(g, TIMES(UNARY(EXP, out), REDUCE(ADD, g, axes)));
}

static bool infer_composite(Runtime *runtime, Call *call) {
    call->dtype = call->inputs[0]->dtype;
    call->shape = call->inputs[0]->shape;
    return dtype_is_float(call->dtype) || error_set(&runtime->error, ERROR_TYPE, "%s: %s tensors are not supported",
                                                    primitive_name(call->primitive), dtype_name(call->dtype));
}

/* cuBLASLt can store GELU beside a matmul's result, which the gradient needs. Its tanh is good to about 11 bits. */
static bool rides_on_matmul(const Runtime *runtime, const Call *call) {
    bool suits = call->primitive == PRIMITIVE_GELU && ((const Composite *)call->attributes)->approximate &&
                 dtype_is_half(call->dtype);
    bool may_fuse = runtime->recording_depth > 0 && runtime->fusion && !runtime->never_fuse;
    return suits && may_fuse && runtime->device != runtime->cpu &&
           is_latest_result(runtime, call->inputs[0], PRIMITIVE_MATMUL);
}

static Tensor *add_to_matmul(Runtime *runtime, const Call *call) {
    FurtherResult activated = {.tensor = tensor_promise(runtime, call->dtype, &call->shape)};
    Call both = {
        .primitive = PRIMITIVE_MATMUL_AND_GELU, .dtype = call->dtype, .further_count = 1, .further = &activated};
    return activated.tensor && record_instead(runtime, &both) ? activated.tensor : call_drop_further(runtime, &both);
}

const Descriptor matmul_and_gelu_descriptor = {.name = "matmul_and_gelu"};

static Tensor *perform_composite(Runtime *runtime, const Call *call) {
    Tensor *x = call->inputs[0];
    if (tensor_count(x) == 0)
        return tensor_full(runtime, x->dtype, &x->shape, SCALAR(0));
    if (rides_on_matmul(runtime, call))
        return add_to_matmul(runtime, call);
    size_t mark = temporaries_mark(runtime);
    runtime_enter_graph(runtime);
    Tensor *result = CAST(formula(runtime, call->primitive, call->attributes, WIDEN(x)), x->dtype);
    return leave_graph_with(runtime, give(runtime, mark, result));
}

static Tensor *batch_composite(Runtime *runtime, const Batching *batching) {
    Composite composite = *(const Composite *)batching->call->attributes;
    composite.axes <<= 1;
    return KEEP(apply(runtime, batching->call->primitive, 1, batching->inputs, &composite, sizeof composite));
}

#define COMPOSITE_DESCRIPTOR(spelling, saved)                                                                          \
    {                                                                                                                  \
        .name = (spelling), .infer = infer_composite, .gradient = composite_gradient, .needs = {FLOWS | (saved)},      \
        .fused_gradient = true, .batch = batch_composite, .perform = perform_composite                                 \
    }

const Descriptor softmax_descriptor = COMPOSITE_DESCRIPTOR("softmax", SAVE_OUT);
const Descriptor log_softmax_descriptor = COMPOSITE_DESCRIPTOR("log_softmax", SAVE_OUT);
const Descriptor gelu_descriptor = COMPOSITE_DESCRIPTOR("gelu", SAVE_A);
const Descriptor hardtanh_descriptor = COMPOSITE_DESCRIPTOR("hardtanh", SAVE_OUT);

static Tensor *apply_composite(Runtime *runtime, Primitive primitive, Tensor *x, Composite composite) {
    return apply(runtime, primitive, 1, &x, &composite, sizeof composite);
}

Tensor *tensor_softmax(Runtime *runtime, Primitive primitive, Tensor *x, AxisSet axes) {
    return apply_composite(runtime, primitive, x, (Composite){.axes = axes});
}

Tensor *tensor_gelu(Runtime *runtime, Tensor *x, bool approximate) {
    return apply_composite(runtime, PRIMITIVE_GELU, x, (Composite){.approximate = approximate});
}

static double rounded_to(Dtype dtype, double number) {
    _Alignas(DTYPE_MAX_SIZE) char element[DTYPE_MAX_SIZE];
    scalar_store(scalar_real(number), dtype, element);
    return scalar_to_double(scalar_load(dtype, element));
}

/* The gradient finds the bounds in the result, so they must be numbers that it can hold. */
Tensor *tensor_hardtanh(Runtime *runtime, Tensor *x, double low, double high) {
    Dtype dtype = x && dtype_is_float(x->dtype) ? x->dtype : DTYPE_FLOAT64;
    Composite bounds = {.low = rounded_to(dtype, low), .high = rounded_to(dtype, high)};
    return apply_composite(runtime, PRIMITIVE_HARDTANH, x, bounds);
}
