/* The two 16-bit float formats, as bit patterns. Conversions round to nearest, ties to even. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline uint32_t bits_of_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_of_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float float_from_bfloat16(uint16_t bits) {
    return float_of_bits((uint32_t)bits << 16);
}

static inline uint16_t bfloat16_from_float(float value) {
    uint32_t bits = bits_of_float(value);
    if (value != value)
        return (uint16_t)(bits >> 16 | 0x40);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static inline float float_from_float16(uint16_t bits) {
    uint32_t sign = (uint32_t)(bits & 0x8000) << 16, rest = (uint32_t)(bits & 0x7fff) << 13;
    if ((bits & 0x7c00) == 0x7c00)
        return float_of_bits(sign | 0x7f800000 | rest);
    /* Scaling moves the exponent's bias, and normalises a subnormal. */
    return float_of_bits(sign | bits_of_float(float_of_bits(rest) * 0x1p112f));
}

static inline uint16_t float16_from_float(float value) {
    uint32_t sign = bits_of_float(value) >> 16 & 0x8000, rest = bits_of_float(value) & 0x7fffffff;
    if (rest >= bits_of_float(65536.0f))
        return (uint16_t)(sign | (rest > 0x7f800000 ? 0x7e00 : 0x7c00));
    /* Next to 0.5, floats are spaced as float16's subnormals are, so the addition does the rounding. */
    if (rest < bits_of_float(0x1p-14f))
        return (uint16_t)(sign | (bits_of_float(float_of_bits(rest) + 0.5f) - bits_of_float(0.5f)));
    return (uint16_t)(sign | (rest - (112u << 23) + 0xfff + (rest >> 13 & 1)) >> 13);
}
