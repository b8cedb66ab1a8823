/* Dot products of bytes, four to each 32-bit lane, and the loads that feed them. */
#pragma once

#include "ops/cpu/vector/halves.h"

#if defined HAS_AVX512 && defined __AVX512VNNI__
#define HAS_VNNI 1
#endif

/* A loop of dot products is worth unrolling only where each is one instruction. */
#ifdef HAS_VNNI
#define STEPS_UNROLLED UNROLLED
#else
#define STEPS_UNROLLED _Pragma("GCC unroll 1")
#endif

/* The instructions take unsigned bytes on one side, so a weight comes to dot_bytes with this added. */
INLINE uint32_t weight_bias(int bits) {
#ifdef HAS_VNNI
    return bits == 4 ? 8 : 128;
#else
    return bits == 4 ? 8 : 0;
#endif
}

INLINE Bits every_byte(uint32_t byte) {
    return (Bits){0} + byte * 0x01010101u;
}

/* Adds to each lane the four products of its bytes. The codes are from -127 to 127. */
INLINE Mask dot_bytes(Mask sums, Bits weights, Bits codes, __attribute__((unused)) int bits) {
#ifdef HAS_VNNI
    return (Mask)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)weights, (__m512i)codes);
#elif defined HAS_AVX2
    /* Two products are added in 16 bits, which a bias of 128 would overflow. So the sign moves to the other side. */
    __m256i sizes = bits == 4 ? (__m256i)weights : _mm256_abs_epi8((__m256i)weights);
    __m256i factors = bits == 4 ? (__m256i)codes : _mm256_sign_epi8((__m256i)codes, (__m256i)weights);
    return sums + (Mask)_mm256_madd_epi16(_mm256_maddubs_epi16(sizes, factors), _mm256_set1_epi16(1));
#else
    typedef int16_t Shorts __attribute__((vector_size(VECTOR_BYTES)));
    typedef uint16_t UnsignedShorts __attribute__((vector_size(VECTOR_BYTES)));
    Shorts even = ((Shorts)((UnsignedShorts)weights << 8) >> 8) * ((Shorts)((UnsignedShorts)codes << 8) >> 8);
    Bits pairs = (Bits)(even + ((Shorts)weights >> 8) * ((Shorts)codes >> 8));
    return sums + ((Mask)(pairs << 16) >> 16) + ((Mask)pairs >> 16);
#endif
}

/* Sixteen bytes into each part, from addresses `stride` apart. */
INLINE Bits gather_parts(const void *first, __attribute__((unused)) int64_t stride) {
#define PART(number) _mm_loadu_si128((const __m128i *)((const char *)first + (number)*stride))
#ifdef HAS_AVX512
    __m512i two = _mm512_inserti32x4(_mm512_castsi128_si512(PART(0)), PART(1), 1);
    return (Bits)_mm512_inserti32x4(_mm512_inserti32x4(two, PART(2), 2), PART(3), 3);
#elif defined HAS_AVX2
    return (Bits)_mm256_inserti128_si256(_mm256_castsi128_si256(PART(0)), PART(1), 1);
#else
    return (Bits)load(first);
#endif
#undef PART
}

INLINE uint16_t half_at(const uint8_t *address) {
    uint16_t half;
    memcpy(&half, address, sizeof half);
    return half;
}

/* In all the lanes of each part, the float16 that starts one of some neighbouring blocks, of 18 or 34 bytes. */
INLINE Vector spread_scales(const uint8_t *first, int block_bytes) {
#ifdef HAS_AVX512
#define LANE_PLACE(lane) ((lane) / PART_LANES * block_bytes / 2)
    __m512i places = _mm512_zextsi256_si512((__m256i)(Halves){EACH_LANE(LANE_PLACE)}), low = _mm512_loadu_si512(first);
    bool are_in_one_vector = (PARTS - 1) * block_bytes < VECTOR_BYTES;
    __m512i scales = are_in_one_vector
                         ? _mm512_permutexvar_epi16(places, low)
                         : _mm512_permutex2var_epi16(low, places, _mm512_loadu_si512(first + VECTOR_BYTES));
    return from_float16((Halves)_mm512_castsi512_si256(scales));
#elif defined HAS_AVX2
    __m128i low = _mm_set1_epi16((short)half_at(first)), high = _mm_set1_epi16((short)half_at(first + block_bytes));
    return from_float16((Halves)_mm_unpacklo_epi64(low, high));
#else
    (void)block_bytes;
    return from_float16((Halves){0} + half_at(first));
#endif
}
