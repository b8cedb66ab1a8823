/* Vectors of VECTOR_BYTES bytes, of floats of REAL_BITS bits. Only this file knows the instruction sets. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

#if REAL_BITS == 32
typedef float Real;
typedef int32_t Integer;
typedef uint32_t Natural;
#define BY_TYPE(float32, float64) float32
#else
typedef double Real;
typedef int64_t Integer;
typedef uint64_t Natural;
#define BY_TYPE(float32, float64) float64
#endif

#define LANES (VECTOR_BYTES * 8 / REAL_BITS)
#define LINE_ITEMS (512 / REAL_BITS) /* In a cache line. */
#define VECTOR_OF(Item) Item __attribute__((vector_size(LANES * sizeof(Item))))

typedef VECTOR_OF(Real) Vector;
typedef VECTOR_OF(Integer) Mask; /* What a comparison gives: all ones or all zeros in each lane. */
typedef VECTOR_OF(Natural) Bits;
typedef VECTOR_OF(int8_t) Bools;

#if VECTOR_BYTES == 64 && defined __AVX512F__
#include <immintrin.h>
#define HAS_AVX512 1
#define SLEEF_SUFFIX "avx512f"
#define MULTIPLY_LOW_HALVES(a, b) _mm512_mul_epu32((__m512i)(a), (__m512i)(b))
#define NATIVE(name) BY_TYPE(_mm512_##name##_ps, _mm512_##name##_pd)
#elif VECTOR_BYTES == 32 && defined __AVX2__
#include <immintrin.h>
#define HAS_AVX2 1
#define SLEEF_SUFFIX "avx2"
#define MULTIPLY_LOW_HALVES(a, b) _mm256_mul_epu32((__m256i)(a), (__m256i)(b))
#define NATIVE(name) BY_TYPE(_mm256_##name##_ps, _mm256_##name##_pd)
#elif VECTOR_BYTES == 16 && defined __SSE2__
#include <emmintrin.h>
#define SLEEF_SUFFIX "sse2"
#define MULTIPLY_LOW_HALVES(a, b) _mm_mul_epu32((__m128i)(a), (__m128i)(b))
#define NATIVE(name) BY_TYPE(_mm_##name##_ps, _mm_##name##_pd)
#else
#define SLEEF_SUFFIX NULL
#define MULTIPLY_LOW_HALVES(a, b) (((a)&UINT32_MAX) * ((b)&UINT32_MAX))
#endif

#if LANES == 2
#define EACH_LANE(f) f(0), f(1)
#elif LANES == 4
#define EACH_LANE(f) f(0), f(1), f(2), f(3)
#elif LANES == 8
#define EACH_LANE(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)
#else
#define EACH_LANE(f)                                                                                                   \
    f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7), f(8), f(9), f(10), f(11), f(12), f(13), f(14), f(15)
#endif

#define LANE_ITSELF(lane) (lane)
#define LANE_EVEN(lane) (2 * (lane))

/* The even lanes of `a` and then of `b`. */
INLINE Vector evens(Vector a, Vector b) {
    return __builtin_shufflevector(a, b, EACH_LANE(LANE_EVEN));
}

/* Shuffles are cheapest within parts of 16 bytes, or of whole parts. These take the even or odd lanes of `a` and then
 * of `b`, in each part by itself; and the even or odd parts of `a` and then of `b`. */
#define PART_LANES (128 / REAL_BITS)
#define PARTS (VECTOR_BYTES / 16)
#define NEAR_EVEN(lane)                                                                                                \
    ((lane) / PART_LANES * PART_LANES + 2 * (lane) % PART_LANES + (lane) % PART_LANES / (PART_LANES / 2) * LANES)
#define NEAR_ODD(lane) (NEAR_EVEN(lane) + 1)
#define FAR_EVEN(lane) ((lane) / PART_LANES * 2 * PART_LANES + (lane) % PART_LANES)
#define FAR_ODD(lane) (FAR_EVEN(lane) + PART_LANES)
#define SHUFFLE(pattern, a, b) __builtin_shufflevector(a, b, EACH_LANE(pattern))

INLINE Vector splat(Real value) {
#define LANE_VALUE(lane) value
    return (Vector){EACH_LANE(LANE_VALUE)};
}

/* The step of a dot product. */
INLINE Vector multiply_add(Vector sum, Vector a, Vector b) {
#ifdef REALS_ARE_PAIRS
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
#else
    return sum + a * b;
#endif
}

INLINE Mask first_lanes(int64_t count) {
    return (Mask){EACH_LANE(LANE_ITSELF)} < (Integer)count;
}

INLINE Vector choose(Mask mask, Vector yes, Vector no) {
    return (Vector)((mask & (Mask)yes) | (~mask & (Mask)no));
}

INLINE bool any(Mask mask) {
#ifdef HAS_AVX512
    return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask) != 0;
#elif defined NATIVE
    return NATIVE(movemask)((Vector)mask) != 0;
#else
    Integer all = 0;
    for (int lane = 0; lane < LANES; lane++)
        all |= mask[lane];
    return all != 0;
#endif
}

INLINE Vector load(const Real *address) {
    Vector value;
    memcpy(&value, address, sizeof value);
    return value;
}

INLINE void store(Real *address, Vector value) {
    memcpy(address, &value, sizeof value);
}

/* For memory that will not be read soon. The address is aligned, and finish_bypassing must follow. */
INLINE void store_bypassing(Real *address, Vector value) {
#ifdef NATIVE
    NATIVE(stream)(address, value);
#else
    store(address, value);
#endif
}

INLINE void finish_bypassing(void) {
#ifdef NATIVE
    _mm_sfence();
#endif
}

/* These touch only the first `count` lanes' memory, for a count of at most LANES. Other lanes load as zero. */
INLINE Vector load_part(const Real *address, int64_t count) {
#ifdef HAS_AVX512
    return NATIVE(maskz_loadu)((1u << count) - 1, address);
#elif defined HAS_AVX2
    return NATIVE(maskload)(address, (__m256i)first_lanes(count));
#else
    Vector value = {0};
    for (int lane = 0; lane < LANES; lane++)
        if (lane < count)
            value[lane] = address[lane];
    return value;
#endif
}

INLINE void store_part(Real *address, Vector value, int64_t count) {
#ifdef HAS_AVX512
    NATIVE(mask_storeu)(address, (1u << count) - 1, value);
#elif defined HAS_AVX2
    NATIVE(maskstore)(address, (__m256i)first_lanes(count), value);
#else
    for (int lane = 0; lane < LANES; lane++)
        if (lane < count)
            address[lane] = value[lane];
#endif
}

/* For a count that is often known to be LANES when the code is compiled. */
INLINE Vector load_some(const Real *address, int64_t count) {
    return __builtin_constant_p(count) && count == LANES ? load(address) : load_part(address, count);
}

INLINE void store_some(Real *address, Vector value, int64_t count) {
    if (__builtin_constant_p(count) && count == LANES)
        store(address, value);
    else
        store_part(address, value, count);
}

INLINE Mask load_bools(const void *address, int64_t count) {
#ifdef HAS_AVX512
    __m128i bytes = _mm_maskz_loadu_epi8((1u << count) - 1, address);
    return (Mask)BY_TYPE(_mm512_cvtepu8_epi32, _mm512_cvtepu8_epi64)(bytes) != 0;
#else
    Bools bools = {0};
    memcpy(&bools, address, (size_t)count);
    return __builtin_convertvector(__builtin_convertvector(bools, VECTOR_OF(int16_t)), Mask) != 0;
#endif
}

INLINE void store_bools(void *address, Mask mask, int64_t count) {
#ifdef HAS_AVX512
    _mm_mask_storeu_epi8(address, (1u << count) - 1,
                         BY_TYPE(_mm512_cvtepi32_epi8, _mm512_cvtepi64_epi8)((__m512i)(mask & 1)));
#else
    Bools bools = __builtin_convertvector(__builtin_convertvector(mask & 1, VECTOR_OF(int16_t)), Bools);
    memcpy(address, &bools, (size_t)count);
#endif
}

/* a > b ? a : b, and a < b ? a : b. So a NaN in either gives b. */
INLINE Vector vector_max(Vector a, Vector b) {
#ifdef NATIVE
    return NATIVE(max)(a, b);
#else
    return choose(a > b, a, b);
#endif
}

INLINE Vector vector_min(Vector a, Vector b) {
#ifdef NATIVE
    return NATIVE(min)(a, b);
#else
    return choose(a < b, a, b);
#endif
}

INLINE Vector square_root(Vector a) {
#ifdef NATIVE
    return NATIVE(sqrt)(a);
#else
    for (int lane = 0; lane < LANES; lane++)
        a[lane] = BY_TYPE(sqrtf, sqrt)(a[lane]);
    return a;
#endif
}

INLINE Bits sign_of(Vector a) {
    return (Bits)a & (Bits)splat(-0.0f);
}

INLINE Vector magnitude(Vector a) {
    return (Vector)((Bits)a & ~(Bits)splat(-0.0f));
}

/* Flips the sign of `a` where `sign` has its top bit. */
INLINE Vector with_sign(Vector a, Bits sign) {
    return (Vector)((Bits)a ^ sign);
}

INLINE Vector sum_of(Vector a, Vector b) {
    return a + b;
}

/* These pass NaN on. */
INLINE Vector maximum_of(Vector a, Vector b) {
    return choose(a != a, a, vector_max(a, b)); // NOLINT(misc-redundant-expression)
}

INLINE Vector minimum_of(Vector a, Vector b) {
    return choose(a != a, a, vector_min(a, b)); // NOLINT(misc-redundant-expression)
}

typedef Vector Combiner(Vector a, Vector b);

/* Combines the parts of `a` into its first. */
INLINE Vector fold_parts(Combiner *combine, Vector a) {
    UNROLLED for (int parts = PARTS; parts > 1; parts /= 2) a =
        combine(SHUFFLE(FAR_EVEN, a, a), SHUFFLE(FAR_ODD, a, a));
    return a;
}

/* Combines the lanes of each of four vectors, sharing the shuffles among them. */
INLINE void fold_four(Combiner *combine, const Vector values[4], Real results[4]) {
    Vector low = combine(SHUFFLE(NEAR_EVEN, values[0], values[1]), SHUFFLE(NEAR_ODD, values[0], values[1]));
    Vector high = combine(SHUFFLE(NEAR_EVEN, values[2], values[3]), SHUFFLE(NEAR_ODD, values[2], values[3]));
#if REAL_BITS == 32
    low = fold_parts(combine, combine(SHUFFLE(NEAR_EVEN, low, high), SHUFFLE(NEAR_ODD, low, high)));
#else
    low = fold_parts(combine, low);
    high = fold_parts(combine, high);
    memcpy(results + 2, &high, 16);
#endif
    memcpy(results, &low, 16);
}
