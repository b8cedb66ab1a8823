/* What every kernel starts with. NVRTC has no standard headers, and none of the toolkit's are used. */
#pragma once

#include "cuda/kernels/arguments.h"

#define DEVICE static __device__ __forceinline__
#define FORMULA static __device__ inline
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)

#include "ops/device/formulas.h"

#ifdef ALL_REGISTERS
#define LAUNCH_BOUNDS __launch_bounds__(BLOCK_THREADS, 1)
#else
#define LAUNCH_BOUNDS __launch_bounds__(BLOCK_THREADS)
#endif

/* The argument stays in constant memory, even where it is indexed or passed by reference. */
#define KERNEL(name, Arguments) extern "C" __global__ void LAUNCH_BOUNDS name(const Arguments __grid_constant__ a)

/* Shares the items below `count` among all the threads of the grid. */
#define FOR_EACH(item, count)                                                                                          \
    for (Index item = (Index)blockIdx.x * BLOCK_THREADS + (Index)threadIdx.x; item < (count);                          \
         item += (Index)gridDim.x * BLOCK_THREADS)

#define UNROLL _Pragma("unroll")
#define UNROLL_BY_FOUR _Pragma("unroll 4")
#define NO_UNROLL _Pragma("unroll 1")

struct Float16 {
    uint16_t bits;
};

struct Bfloat16 {
    uint16_t bits;
};

#ifdef __CUDA_ARCH__
DEVICE float float_from_float16(uint16_t bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

DEVICE uint16_t float16_from_float(float value) {
    uint16_t bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}
#endif

template <typename A, typename B> constexpr bool is_same = false;
template <typename A> constexpr bool is_same<A, A> = true;
template <typename T> constexpr bool is_half = is_same<T, Float16> || is_same<T, Bfloat16>;
template <typename T> constexpr bool is_float = is_same<T, float> || is_same<T, double>;
template <typename T> constexpr bool is_complex = is_same<T, Complex64> || is_same<T, Complex128>;

/* A stored value, in the type that its dtype is computed in. */
template <typename T> DEVICE auto widen(T value) {
    if constexpr (is_same<T, Float16>)
        return float_from_float16(value.bits);
    else if constexpr (is_same<T, Bfloat16>)
        return __uint_as_float((uint32_t)value.bits << 16);
    else if constexpr (is_same<T, int8_t> || is_same<T, int16_t>)
        return (int32_t)value;
    else if constexpr (is_same<T, uint8_t> || is_same<T, uint16_t>)
        return (uint32_t)value;
    else
        return value;
}

template <typename T> using Wide = decltype(widen(T()));

/* Rounds or wraps a computed value to its dtype. */
template <typename T> DEVICE T narrow(Wide<T> value) {
    if constexpr (is_same<T, Float16>) {
        return {float16_from_float(value)};
    } else if constexpr (is_same<T, Bfloat16>) {
        uint32_t bits = __float_as_uint(value);
        return {(uint16_t)(value != value ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
    } else {
        return (T)value;
    }
}

/* PRIMITIVE_CAST, from a widened value. */
template <typename To, typename From> DEVICE To cast(From value) {
    if constexpr (is_complex<To>) {
        using Part = decltype(To().real);
        if constexpr (is_complex<From>)
            return {(Part)value.real, (Part)value.imaginary};
        else
            return {(Part)value, 0};
    } else if constexpr (is_complex<From>) {
        if constexpr (is_same<To, bool>)
            return value.real != 0 || value.imaginary != 0;
        else
            return cast<To>(value.real);
    } else if constexpr (is_half<To>) {
        return narrow<To>(is_same<From, float> ? (float)value : formula_odd_float_from_real((double)value));
    } else if constexpr (!is_float<From> || is_float<To> || is_same<To, bool>) {
        return (To)value;
    } else if constexpr (is_same<To, uint64_t>) {
        return formula_uint64_from_real(value);
    } else {
        return (To)formula_int64_from_real(value);
    }
}

template <typename To, typename From> DEVICE To from_bytes(const From &from) {
    To to = {};
    memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}

/* Gives `*index / divider.size`, and leaves the remainder in `*index`. The index is not negative. */
DEVICE Index divide(Index *index, const Divider &divider) {
    Index quotient;
    if (sizeof(Index) == 4 || (*index >> 31 == 0 && divider.multiplier))
        quotient = (__umulhi((uint32_t)*index, divider.multiplier) + (uint32_t)*index) >> divider.shift;
    else
        quotient = (Index)((uint64_t)*index / (uint64_t)divider.size);
    *index -= quotient * divider.size;
    return quotient;
}

/* Where each of some strided operands has a point. */
template <int COUNT> struct Place { Index offsets[COUNT]; };

/* Moves `place` on to point `index` of some axes, the innermost first. There is at least one. */
template <int COUNT, typename Axis>
DEVICE Place<COUNT> locate(Place<COUNT> place, const Axis *axes, int rank, Index index) {
    Index rest = rank > 1 ? divide(&index, axes[0].size) : 0;
    UNROLL for (int operand = 0; operand < COUNT; operand++) {
        place.offsets[operand] += index * axes[0].strides[operand];
    }
    NO_UNROLL for (int axis = 1; axis < rank; axis++) {
        index = rest;
        rest = axis + 1 < rank ? divide(&index, axes[axis].size) : 0;
        UNROLL for (int operand = 0; operand < COUNT; operand++) {
            place.offsets[operand] += index * axes[axis].strides[operand];
        }
    }
    return place;
}

/* An item of some Lines: its three coordinates. */
struct LinePoint {
    Index outer, position, inner;
};

DEVICE LinePoint line_point(const Lines &lines, Index item) {
    Index position = divide(&item, lines.inner);
    Index outer = divide(&position, lines.length);
    return {outer, position, item};
}
