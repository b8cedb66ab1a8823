/* Primitives on single elements, where even a loop's set-up would be most of the cost. */
#include "ops/cpu/loops/dense.h"
#include "ops/device/device.h"
#include "ops/device/formulas.h"

#define COMMON_PRIMITIVES(X)                                                                                           \
    X(ADD, float) X(SUBTRACT, float) X(MULTIPLY, float) X(DIVIDE, float) X(LESS, bool) X(GREATER, bool)

static bool gives_bool(Primitive primitive) {
    return (primitive >= PRIMITIVE_IS_NAN && primitive <= PRIMITIVE_IS_FINITE) ||
           (primitive >= PRIMITIVE_EQUAL && primitive <= PRIMITIVE_GREATER_EQUAL);
}

__attribute__((noinline)) static void compute_any(Primitive primitive, Dtype dtype, void *result,
                                                  const void *const inputs[]) {
    Dtype family = dtype_family(dtype);
    DenseLoop *loop = dense_loop(primitive, family);
    if (family == dtype) {
        loop(result, inputs, 1);
        return;
    }
    _Alignas(uint32_t) char wide[4][sizeof(uint32_t)];
    const void *widened[] = {wide[1], wide[2], wide[3]};
    for (int input = 0; input < primitive_arity(primitive); input++)
        if (input == 0 && primitive == PRIMITIVE_SELECT)
            widened[input] = inputs[input];
        else
            dense_cast(family, dtype)(wide[input + 1], &inputs[input], 1);
    loop(gives_bool(primitive) ? result : wide[0], widened, 1);
    if (!gives_bool(primitive))
        dense_cast(dtype, family)(result, (const void *[]){wide[0]}, 1);
}

void cpu_compute_one(Primitive primitive, Dtype dtype, void *result, const void *const inputs[]) {
    if (dtype == DTYPE_FLOAT32) {
        switch (primitive) {
#define X(name, Result)                                                                                                \
    case PRIMITIVE_##name:                                                                                             \
        *(Result *)result = formula_##name##_float32(*(const float *)inputs[0], *(const float *)inputs[1]);            \
        return;
            COMMON_PRIMITIVES(X)
#undef X
        default: break;
        }
    }
    compute_any(primitive, dtype, result, inputs);
}
