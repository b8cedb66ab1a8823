#include "ops/cpu/loops/dense.h"

#include "ops/device/formulas.h"
#include "ops/layout/half.h"

#define DEFINE_CAST(name, To, From, value)                                                                             \
    void name(void *output, const void *const inputs[], int64_t count) {                                               \
        const From *items = inputs[0];                                                                                 \
        _Pragma("GCC ivdep") for (int64_t i = 0; i < count; i++) {                                                     \
            From a = items[i];                                                                                         \
            ((To *)output)[i] = value;                                                                                 \
        }                                                                                                              \
    }

DEFINE_CAST(dense_round_to_odd, float, double, formula_odd_float_from_real(a))

/* Name, C type, the real and imaginary parts of `a`, and how they become a signed and an unsigned integer. */
#define SOURCES(X)                                                                                                     \
    X(BOOL, uint8_t, a, 0, , )                                                                                         \
    X(INT32, int32_t, a, 0, , )                                                                                        \
    X(UINT32, uint32_t, a, 0, , )                                                                                      \
    X(INT64, int64_t, a, 0, , )                                                                                        \
    X(UINT64, uint64_t, a, 0, , )                                                                                      \
    X(FLOAT32, float, a, 0, formula_int64_from_real, formula_uint64_from_real)                                         \
    X(FLOAT64, double, a, 0, formula_int64_from_real, formula_uint64_from_real)                                        \
    X(COMPLEX64, Complex64, a.real, a.imaginary, formula_int64_from_real, formula_uint64_from_real)                    \
    X(COMPLEX128, Complex128, a.real, a.imaginary, formula_int64_from_real, formula_uint64_from_real)

#define TARGETS(X, name, From, real, imaginary, to_signed, to_unsigned)                                                \
    X(BOOL, name, uint8_t, From, real != 0 || imaginary)                                                               \
    X(INT32, name, int32_t, From, (int32_t)to_signed(real))                                                            \
    X(UINT32, name, uint32_t, From, (uint32_t)to_signed(real))                                                         \
    X(INT64, name, int64_t, From, (int64_t)to_signed(real))                                                            \
    X(UINT64, name, uint64_t, From, (uint64_t)to_unsigned(real))                                                       \
    X(FLOAT32, name, float, From, (float)real)                                                                         \
    X(FLOAT64, name, double, From, (double)real)                                                                       \
    X(COMPLEX64, name, Complex64, From, ((Complex64){(float)real, (float)imaginary}))                                  \
    X(COMPLEX128, name, Complex128, From, ((Complex128){(double)real, (double)imaginary}))

#define NARROW_CASTS(X)                                                                                                \
    X(UINT32, UINT8, uint32_t, uint8_t, a)                                                                             \
    X(UINT32, UINT16, uint32_t, uint16_t, a)                                                                           \
    X(INT32, INT8, int32_t, int8_t, (int32_t)a)                                                                        \
    X(INT32, INT16, int32_t, int16_t, a)                                                                               \
    X(FLOAT32, FLOAT16, float, uint16_t, float_from_float16(a))                                                        \
    X(FLOAT32, BFLOAT16, float, uint16_t, float_from_bfloat16(a))                                                      \
    X(UINT8, UINT32, uint8_t, uint32_t, (uint8_t)a)                                                                    \
    X(UINT16, UINT32, uint16_t, uint32_t, (uint16_t)a)                                                                 \
    X(INT8, INT32, int8_t, int32_t, (int8_t)a)                                                                         \
    X(INT16, INT32, int16_t, int32_t, (int16_t)a)                                                                      \
    X(FLOAT16, FLOAT32, uint16_t, float, float16_from_float(a))                                                        \
    X(BFLOAT16, FLOAT32, uint16_t, float, bfloat16_from_float(a))

#define FROM_SOURCE(...) TARGETS(CAST, __VA_ARGS__)

#define CAST(to, from, To, From, value) static DEFINE_CAST(cast_##to##_##from, To, From, value)
SOURCES(FROM_SOURCE)
NARROW_CASTS(CAST)
#undef CAST

DenseLoop *dense_cast(Dtype to, Dtype from) {
    switch (to * DTYPE_COUNT + from) {
#define CAST(to, from, To, From, value)                                                                                \
    case DTYPE_##to *DTYPE_COUNT + DTYPE_##from: return cast_##to##_##from;
        SOURCES(FROM_SOURCE)
        NARROW_CASTS(CAST)
#undef CAST
    default: return NULL;
    }
}
