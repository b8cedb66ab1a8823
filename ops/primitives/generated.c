/* The primitives that have no inputs. */
#include "ops/dispatch/dispatch.h"
#include "ops/primitives/shorthand.h"

static bool infer_iota(Runtime *runtime, Call *call) {
    call->dtype = DTYPE_INT64;
    call->shape = *(const Shape *)call->attributes;
    return shape_check(&call->shape, &runtime->error);
}

const Descriptor iota_descriptor = {.name = "iota", .infer = infer_iota};

Tensor *tensor_iota(Runtime *runtime, const Shape *shape) {
    return apply(runtime, PRIMITIVE_IOTA, 0, NULL, shape, sizeof *shape);
}

static bool infer_random(Runtime *runtime, Call *call) {
    const RandomAttributes *random = call->attributes;
    call->dtype = random->dtype;
    call->shape = random->shape;
    return shape_check(&call->shape, &runtime->error);
}

static Tensor *batch_random(Runtime *runtime, const Batching *batching) {
    RandomAttributes random = *(const RandomAttributes *)batching->call->attributes;
    if (!shape_insert_axis(&random.shape, 0, batching->size, &runtime->error))
        return NULL;
    return KEEP(apply(runtime, PRIMITIVE_RANDOM, 0, NULL, &random, sizeof random));
}

const Descriptor random_descriptor = {.name = "random", .infer = infer_random, .batch = batch_random, .draws = true};

Tensor *tensor_random(Runtime *runtime, Distribution distribution, Dtype dtype, const Shape *shape, uint64_t seed,
                      uint64_t draw) {
    if (distribution != DISTRIBUTION_BITS && !dtype_is_float(dtype)) {
        error_set(&runtime->error, ERROR_TYPE, "random: the dtype must be a float, not %s", dtype_name(dtype));
        return NULL;
    }
    Dtype drawn = distribution == DISTRIBUTION_BITS ? DTYPE_INT64 : dtype_promote(dtype, DTYPE_FLOAT32);
    RandomAttributes random = {seed, draw, distribution, drawn, *shape};
    size_t mark = temporaries_mark(runtime);
    Tensor *values = temporary(runtime, apply(runtime, PRIMITIVE_RANDOM, 0, NULL, &random, sizeof random));
    /* Rounding must not carry a uniform number up to 1. */
    if (distribution == DISTRIBUTION_UNIFORM && dtype_is_half(dtype)) {
        Scalar below_one = scalar_real(dtype == DTYPE_FLOAT16 ? 1 - 0x1p-11 : 1 - 0x1p-8);
        values = temporary(runtime, tensor_binary_number(runtime, PRIMITIVE_MINIMUM, values, below_one, false));
    }
    Tensor *result = tensor_cast(runtime, values, dtype);
    temporaries_release(runtime, mark);
    return result;
}
