/* The common casts to and from float32. The baseline leaves them all to the dense loops. */
#pragma once

#include "ops/cpu/vector/halves.h"
#include "ops/cpu/vector/kernels.h"
#include "ops/device/formulas.h"
#include "ops/layout/half.h"

#if REAL_BITS == 32 && (defined HAS_AVX512 || defined HAS_AVX2)
#define DEFINE_CAST(name, To, From, vector_value, scalar_function)                                                     \
    static void name(void *output, const void *const inputs[], int64_t count) {                                        \
        const From *from = inputs[0];                                                                                  \
        To *to = output;                                                                                               \
        for (; count >= LANES; count -= LANES, from += LANES, to += LANES) {                                           \
            VECTOR_OF(From) a;                                                                                         \
            memcpy(&a, from, sizeof a);                                                                                \
            VECTOR_OF(To) value = (VECTOR_OF(To))(vector_value);                                                       \
            memcpy(to, &value, sizeof value);                                                                          \
        }                                                                                                              \
        for (int64_t i = 0; i < count; i++)                                                                            \
            to[i] = scalar_function(from[i]);                                                                          \
    }

/* Numbers beyond int32 wrap, which no instruction does. */
INLINE Mask to_int32(Vector a) {
    Mask whole = __builtin_convertvector(a, Mask);
    if (any(~(magnitude(a) < 0x1p31f)))
        for (int lane = 0; lane < LANES; lane++)
            whole[lane] = (int32_t)formula_int64_from_real(a[lane]);
    return whole;
}

#define WIDENED(bytes) __builtin_convertvector(__builtin_convertvector(bytes, Halves), Mask)

DEFINE_CAST(float_from_byte, float, uint8_t, __builtin_convertvector(WIDENED(a), Vector), (float))
DEFINE_CAST(float_from_int32, float, int32_t, __builtin_convertvector(a, Vector), (float))
DEFINE_CAST(float_from_int64, float, int64_t, __builtin_convertvector(a, Vector), (float))
DEFINE_CAST(int32_from_float, int32_t, float, to_int32(a), (int32_t)formula_int64_from_real)
DEFINE_CAST(widen_float16, float, uint16_t, from_float16(a), float_from_float16)
DEFINE_CAST(narrow_float16, uint16_t, float, to_float16(a), float16_from_float)
DEFINE_CAST(widen_bfloat16, float, uint16_t, from_bfloat16(a), float_from_bfloat16)
DEFINE_CAST(narrow_bfloat16, uint16_t, float, to_bfloat16(a), bfloat16_from_float)

static DenseLoop *choose_cast(Dtype to, Dtype from) {
    switch (to == DTYPE_FLOAT32 ? from : DTYPE_FLOAT32) {
    case DTYPE_BOOL:
    case DTYPE_UINT8: return float_from_byte;
    case DTYPE_INT32: return float_from_int32;
    case DTYPE_INT64: return float_from_int64;
    case DTYPE_FLOAT16: return widen_float16;
    case DTYPE_BFLOAT16: return widen_bfloat16;
    default: break;
    }
    switch (from == DTYPE_FLOAT32 ? to : DTYPE_FLOAT32) {
    case DTYPE_INT32: return int32_from_float;
    case DTYPE_FLOAT16: return narrow_float16;
    case DTYPE_BFLOAT16: return narrow_bfloat16;
    default: return NULL;
    }
}
#else
static DenseLoop *choose_cast(__attribute__((unused)) Dtype to, __attribute__((unused)) Dtype from) {
    return NULL;
}
#endif
