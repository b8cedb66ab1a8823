/* The discrete Fourier transform. */
#include "ops/dispatch/dispatch.h"
#include "ops/primitives/shorthand.h"

static bool infer_fft(Runtime *runtime, Call *call) {
    const FftAttributes *options = call->attributes;
    const Tensor *x = call->inputs[0];
    int64_t length = options->length, half = length / 2 + 1;
    int64_t given = options->form == FFT_TO_REAL ? half : length;
    if (length < 1 || x->shape.rank == 0 || x->shape.sizes[x->shape.rank - 1] != given)
        return error_set(&runtime->error, ERROR_VALUE, "fft: shape %s does not hold transforms of length %lld",
                         shape_text(&x->shape).text, (long long)length);
    if (options->form == FFT_FROM_REAL && dtype_is_complex(x->dtype))
        return error_set(&runtime->error, ERROR_TYPE, "fft: a real transform cannot take %s", dtype_name(x->dtype));
    call->dtype = options->form == FFT_TO_REAL ? dtype_real(x->dtype) : dtype_promote(x->dtype, DTYPE_COMPLEX64);
    call->shape = x->shape;
    call->shape.sizes[x->shape.rank - 1] = options->form == FFT_FROM_REAL ? half : length;
    return true;
}

/* How many points of the whole spectrum each point of its first half stands for: 1 at either end, and otherwise 2. */
static Tensor *multiplicities(Runtime *runtime, int64_t length, Dtype dtype) {
    Tensor *places = KEEP(tensor_iota(runtime, &(Shape){1, {length / 2 + 1}}));
    Tensor *is_own_mirror = WITH(EQUAL, WITH(REMAINDER, WITH(MULTIPLY, places, 2), length), 0);
    return FROM(SUBTRACT, 2, CAST(is_own_mirror, dtype));
}

/* The adjoint of a transform is the one in the other direction, with the same scale. */
static bool fft_gradient(Runtime *runtime, JointBackward *backward) {
    FftAttributes adjoint = *(const FftAttributes *)backward->attributes;
    FftForm form = adjoint.form;
    adjoint.inverse = !adjoint.inverse;
    if (form != FFT_COMPLEX)
        adjoint.form = form == FFT_FROM_REAL ? FFT_TO_REAL : FFT_FROM_REAL;
    Tensor *g = backward->result_gradients[0];
    Tensor *counts = form == FFT_COMPLEX ? NULL : multiplicities(runtime, adjoint.length, dtype_real(g->dtype));
    g = KEEP(tensor_fft(runtime, form == FFT_FROM_REAL ? OVER(g, counts) : g, &adjoint));
    backward->gradients[0] = form == FFT_TO_REAL ? TIMES(g, counts) : g;
    return backward->gradients[0] != NULL;
}

const Descriptor fft_descriptor = {
    .name = "fft", .infer = infer_fft, .joint_gradient = fft_gradient, .needs = {FLOWS}, .batch = batch_in_front};

Tensor *tensor_fft(Runtime *runtime, Tensor *x, const FftAttributes *options) {
    if (!x)
        return NULL;
    size_t mark = temporaries_mark(runtime);
    Dtype least = options->form == FFT_FROM_REAL ? DTYPE_FLOAT32 : DTYPE_COMPLEX64;
    Tensor *points = CAST(x, dtype_promote(x->dtype, least));
    return give(runtime, mark, KEEP(apply(runtime, PRIMITIVE_FFT, 1, &points, options, sizeof *options)));
}
