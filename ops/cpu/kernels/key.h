/* Elements of any ordered dtype as unsigned integers in the same order, so that one sort or search serves them all. */
#pragma once

#include "ops/layout/dtype.h"

#define KEY_OF_NAN UINT64_MAX

/* Both zeros have one key. */
static inline uint64_t key_of_float_bits(uint64_t bits, uint64_t sign, uint64_t infinity) {
    uint64_t size = bits & (sign - 1), negative = -(uint64_t)(bits >= sign);
    return (sign + ((size ^ negative) - negative)) | -(uint64_t)(size > infinity);
}

static inline __attribute__((always_inline)) uint64_t key_at(Dtype dtype, const void *items, int64_t i) {
    switch (dtype) {
    case DTYPE_UINT16: return ((const uint16_t *)items)[i];
    case DTYPE_UINT32: return ((const uint32_t *)items)[i];
    case DTYPE_UINT64: return ((const uint64_t *)items)[i];
    case DTYPE_INT8: return ((const uint8_t *)items)[i] ^ 0x80u;
    case DTYPE_INT16: return ((const uint16_t *)items)[i] ^ 0x8000u;
    case DTYPE_INT32: return ((const uint32_t *)items)[i] ^ 0x80000000u;
    case DTYPE_INT64: return ((const uint64_t *)items)[i] ^ 1ull << 63;
    case DTYPE_FLOAT16: return key_of_float_bits(((const uint16_t *)items)[i], 0x8000, 0x7c00);
    case DTYPE_BFLOAT16: return key_of_float_bits(((const uint16_t *)items)[i], 0x8000, 0x7f80);
    case DTYPE_FLOAT32: return key_of_float_bits(((const uint32_t *)items)[i], 0x80000000, 0x7f800000);
    case DTYPE_FLOAT64: return key_of_float_bits(((const uint64_t *)items)[i], 1ull << 63, 0x7ffull << 52);
    default: return ((const uint8_t *)items)[i];
    }
}
