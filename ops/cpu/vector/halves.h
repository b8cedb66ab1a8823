/* Reading and writing 16-bit floats, which are widened and narrowed in registers. */
#pragma once

#include "ops/cpu/vector/vector.h"
#include "ops/layout/dtype.h"
#include "ops/layout/half.h"

#define REAL_DTYPE BY_TYPE(DTYPE_FLOAT32, DTYPE_FLOAT64)

/* Whether to move `count` lanes under a mask. Only AVX-512's masks cost less than a branch. */
#ifdef HAS_AVX512
#define ARE_FEW(count) (!__builtin_constant_p(count) || (count) != LANES)
#else
#define ARE_FEW(count) __builtin_expect((count) != LANES, 0)
#endif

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

#ifdef HAS_AVX512
INLINE Halves load_few_halves(const void *address, int64_t count) {
    return (Halves)_mm256_maskz_loadu_epi16((1u << count) - 1, address);
}

INLINE void store_few_halves(void *address, Halves halves, int64_t count) {
    _mm256_mask_storeu_epi16(address, (1u << count) - 1, (__m256i)halves);
}
#else
__attribute__((noinline, unused)) static Halves load_few_halves(const void *address, int64_t count) {
    Halves halves = {0};
    for (int lane = 0; lane < LANES && lane < count; lane++)
        halves[lane] = ((const uint16_t *)address)[lane];
    return halves;
}

__attribute__((noinline, unused)) static void store_few_halves(void *address, Halves halves, int64_t count) {
    for (int lane = 0; lane < LANES && lane < count; lane++)
        ((uint16_t *)address)[lane] = halves[lane];
}
#endif

INLINE Halves load_halves(const void *address, int64_t count) {
    if (ARE_FEW(count))
        return load_few_halves(address, count);
    Halves halves;
    memcpy(&halves, address, sizeof halves);
    return halves;
}

INLINE Halves to_bfloat16(Vector a) {
    Bits bits = (Bits)a, rounded = bits + 0x7fff + (bits >> 16 & 1);
    Vector kept = choose(magnitude(a) <= INFINITY, (Vector)rounded, (Vector)(bits | 0x400000));
    return __builtin_convertvector((Bits)kept >> 16, Halves);
}

#ifdef HAS_AVX512
INLINE Halves to_float16(Vector a) {
    return (Halves)_mm512_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT);
}
#elif defined HAS_AVX2
INLINE Halves to_float16(Vector a) {
    return (Halves)_mm256_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT);
}
#else
__attribute__((noinline, unused)) static Halves to_float16(Vector a) {
    Halves halves;
    for (int lane = 0; lane < LANES; lane++)
        halves[lane] = float16_from_float(a[lane]);
    return halves;
}
#endif

INLINE void store_halves(void *address, Halves halves, int64_t count) {
    if (ARE_FEW(count))
        store_few_halves(address, halves, count);
    else
        memcpy(address, &halves, sizeof halves);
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
    return ARE_FEW(count) ? load_part(address, count) : load(address);
}

INLINE void store_stored(Dtype stored, void *address, int64_t place, Vector value, int64_t count) {
    address = (void *)stored_at(stored, address, place);
#if REAL_BITS == 32
    if (stored != REAL_DTYPE) {
        store_halves(address, stored == DTYPE_FLOAT16 ? to_float16(value) : to_bfloat16(value), count);
        return;
    }
#endif
    if (ARE_FEW(count))
        store_part(address, value, count);
    else
        store(address, value);
}
