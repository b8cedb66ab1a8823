#include "ops/layout/scalar.h"

#include "ops/layout/half.h"

#define LOAD(type, index)                                                                                              \
    ({                                                                                                                 \
        type loaded;                                                                                                   \
        memcpy(&loaded, (const char *)address + (index) * sizeof loaded, sizeof loaded);                               \
        loaded;                                                                                                        \
    })
#define STORE(type, index, value) memcpy((char *)address + (index) * sizeof(type), &(type){(type)(value)}, sizeof(type))

static Scalar natural(uint64_t value) {
    return (Scalar){.kind = KIND_UNSIGNED, .natural = value};
}

Scalar scalar_load(Dtype dtype, const void *address) {
    switch (dtype) {
    case DTYPE_BOOL: return (Scalar){.kind = KIND_BOOL, .integer = LOAD(uint8_t, 0) != 0};
    case DTYPE_UINT8: return natural(LOAD(uint8_t, 0));
    case DTYPE_UINT16: return natural(LOAD(uint16_t, 0));
    case DTYPE_UINT32: return natural(LOAD(uint32_t, 0));
    case DTYPE_UINT64: return natural(LOAD(uint64_t, 0));
    case DTYPE_INT8: return scalar_integer(LOAD(int8_t, 0));
    case DTYPE_INT16: return scalar_integer(LOAD(int16_t, 0));
    case DTYPE_INT32: return scalar_integer(LOAD(int32_t, 0));
    case DTYPE_INT64: return scalar_integer(LOAD(int64_t, 0));
    case DTYPE_FLOAT16: return scalar_real(float_from_float16(LOAD(uint16_t, 0)));
    case DTYPE_BFLOAT16: return scalar_real(float_from_bfloat16(LOAD(uint16_t, 0)));
    case DTYPE_FLOAT32: return scalar_real(LOAD(float, 0));
    case DTYPE_FLOAT64: return scalar_real(LOAD(double, 0));
    case DTYPE_COMPLEX64: return (Scalar){.kind = KIND_COMPLEX, .real = LOAD(float, 0), .imaginary = LOAD(float, 1)};
    case DTYPE_COMPLEX128: break;
    }
    return (Scalar){.kind = KIND_COMPLEX, .real = LOAD(double, 0), .imaginary = LOAD(double, 1)};
}

double scalar_to_double(Scalar value) {
    if (value.kind >= KIND_FLOAT)
        return value.real;
    return value.kind == KIND_UNSIGNED ? (double)value.natural : (double)value.integer;
}

bool scalar_is_nonzero(Scalar value) {
    if (value.kind < KIND_FLOAT)
        return value.integer != 0;
    return value.real != 0 || (value.kind == KIND_COMPLEX && value.imaginary != 0);
}

/* What no 64-bit integer holds, NaN included, becomes the lowest int64, as on x86. */
static uint64_t integer_bits(Scalar value, bool unsigned_64) {
    if (value.kind < KIND_FLOAT)
        return value.natural;
    if (value.real >= -0x1p63 && value.real < 0x1p63)
        return (uint64_t)(int64_t)value.real;
    return unsigned_64 && value.real >= 0 && value.real < 0x1p64 ? (uint64_t)value.real : (uint64_t)INT64_MIN;
}

void scalar_store(Scalar value, Dtype dtype, void *address) {
    double imaginary = value.kind == KIND_COMPLEX ? value.imaginary : 0;
    switch (dtype) {
    case DTYPE_BOOL: STORE(uint8_t, 0, scalar_is_nonzero(value)); break;
    case DTYPE_UINT8:
    case DTYPE_INT8: STORE(uint8_t, 0, integer_bits(value, false)); break;
    case DTYPE_UINT16:
    case DTYPE_INT16: STORE(uint16_t, 0, integer_bits(value, false)); break;
    case DTYPE_UINT32:
    case DTYPE_INT32: STORE(uint32_t, 0, integer_bits(value, false)); break;
    case DTYPE_UINT64:
    case DTYPE_INT64: STORE(uint64_t, 0, integer_bits(value, dtype == DTYPE_UINT64)); break;
    case DTYPE_FLOAT16: STORE(uint16_t, 0, float16_from_float((float)scalar_to_double(value))); break;
    case DTYPE_BFLOAT16: STORE(uint16_t, 0, bfloat16_from_float((float)scalar_to_double(value))); break;
    case DTYPE_COMPLEX64: STORE(float, 1, imaginary); __attribute__((fallthrough));
    case DTYPE_FLOAT32: STORE(float, 0, scalar_to_double(value)); break;
    case DTYPE_COMPLEX128: STORE(double, 1, imaginary); __attribute__((fallthrough));
    case DTYPE_FLOAT64: STORE(double, 0, scalar_to_double(value)); break;
    }
}
