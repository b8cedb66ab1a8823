/* Reading 16-bit floats, which are widened in registers. */
#pragma once

#include "ops/cpu/vector/vector.h"
#include "ops/layout/dtype.h"

#define REAL_DTYPE BY_TYPE(DTYPE_FLOAT32, DTYPE_FLOAT64)

#if REAL_BITS == 32
typedef VECTOR_OF(uint16_t) Halves;

INLINE Bits bits_of_halves(Halves halves) {
#ifdef HAS_AVX512
    return (Bits)_mm512_cvtepu16_epi32((__m256i)halves);
#elif defined HAS_AVX2
    return (Bits)_mm256_cvtepu16_epi32((__m128i)halves);
#else
    return __builtin_convertvector(halves, Bits);
#endif
}

INLINE Vector from_bfloat16(Halves halves) {
    return (Vector)(bits_of_halves(halves) << 16);
}

INLINE Vector from_float16(Halves halves) {
#ifdef HAS_AVX512
    return _mm512_cvtph_ps((__m256i)halves);
#elif defined HAS_AVX2
    return _mm256_cvtph_ps((__m128i)halves);
#else
    Bits bits = bits_of_halves(halves), rest = (bits & 0x7fff) << 13;
    /* Scaling moves the exponent's bias, and normalises a subnormal. */
    Vector size = choose((bits & 0x7c00) == 0x7c00, (Vector)(rest | 0x7f800000), (Vector)rest * 0x1p112f);
    return with_sign(size, (bits & 0x8000) << 16);
#endif
}

INLINE Halves load_halves(const void *address, int64_t count) {
    Halves halves = {0};
#ifdef HAS_AVX512
    if (!__builtin_constant_p(count) || count != LANES)
        return (Halves)_mm256_maskz_loadu_epi16((1u << count) - 1, address);
#endif
    memcpy(&halves, address, (size_t)count * sizeof(uint16_t));
    return halves;
}
#endif

/* The kernels that take a `stored` dtype are built for each that they are called with: REAL_DTYPE, or a 16-bit float.
 */
INLINE const void *stored_at(Dtype stored, const void *address, int64_t place) {
    return (const char *)address + place * (int64_t)(stored == REAL_DTYPE ? sizeof(Real) : sizeof(uint16_t));
}

/* As load_some, from `place` elements past `address`. */
INLINE Vector load_stored(Dtype stored, const void *address, int64_t place, int64_t count) {
    address = stored_at(stored, address, place);
#if REAL_BITS == 32
    if (stored != REAL_DTYPE)
        return (stored == DTYPE_FLOAT16 ? from_float16 : from_bfloat16)(load_halves(address, count));
#endif
    return load_some(address, count);
}
