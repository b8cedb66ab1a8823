/* What each elementwise primitive computes, written once for every device.
 *
 * `formula_ADD_float32(a, b)` is PRIMITIVE_ADD on float32. There is one for each primitive but CAST, in each family of
 * its domain: boolean, int32, uint32, int64, uint64, float32, float64, complex64 and complex128. A narrower dtype is
 * computed in the 32-bit family of its kind, and wrapped or rounded after each step.
 *
 * This is C that is also C++. A compiler with no standard headers defines FORMULA as its functions' qualifiers, and
 * first supplies int32_t, uint32_t, int64_t, uint64_t, INFINITY, NAN, and <math.h>'s functions under their C names. */
#pragma once

#ifndef FORMULA
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#define FORMULA static inline
#endif

#include "ops/device/formulas/special.h"

typedef struct Complex64 {
    float real, imaginary;
} Complex64;

typedef struct Complex128 {
    double real, imaginary;
} Complex128;

/* CAST is C's conversion, but for these. A complex number gives its real part, and to bool whether it is not zero. */

/* To every integer dtype but uint64, which then wraps. NaN and what is out of range give the least int64. */
FORMULA int64_t formula_int64_from_real(double a) {
    return fabs(a) < 9223372036854775808.0 ? (int64_t)a : -9223372036854775807LL - 1;
}

FORMULA uint64_t formula_uint64_from_real(double a) {
    return a >= 0 && a < 18446744073709551616.0 ? (uint64_t)a : (uint64_t)formula_int64_from_real(a);
}

/* On the way to a 16-bit float. An inexact result is made odd, so that rounding it again is as good as rounding once.
 */
FORMULA float formula_odd_float_from_real(double a) {
    union {
        float value;
        uint32_t bits;
    } nearest = {(float)a};
    if (a == a && nearest.value != a)
        nearest.bits = (nearest.bits - (fabs((double)nearest.value) > fabs(a))) | 1;
    return nearest.value;
}

/* The files below are templates over FAMILY and its C type T. Each undefines its parameters. */
#define FORMULA_PASTE(name, family) formula_##name##_##family
#define FORMULA_NAME(name, family) FORMULA_PASTE(name, family)
#define OF(name) FORMULA_NAME(name, FAMILY)
#define UNARY(Result, name, value)                                                                                     \
    FORMULA Result OF(name)(T a) {                                                                                     \
        return value;                                                                                                  \
    }
#define BINARY(Result, name, value)                                                                                    \
    FORMULA Result OF(name)(T a, T b) {                                                                                \
        return value;                                                                                                  \
    }

#include "ops/device/formulas/bool.h"

#define FAMILY int32
#define T int32_t
#define UNSIGNED uint32_t
#define IS_NEGATIVE(a) ((a) < 0)
#include "ops/device/formulas/integer.h"

#define FAMILY uint32
#define T uint32_t
#define UNSIGNED uint32_t
#define IS_NEGATIVE(a) false
#include "ops/device/formulas/integer.h"

#define FAMILY int64
#define T int64_t
#define UNSIGNED uint64_t
#define IS_NEGATIVE(a) ((a) < 0)
#include "ops/device/formulas/integer.h"

#define FAMILY uint64
#define T uint64_t
#define UNSIGNED uint64_t
#define IS_NEGATIVE(a) false
#include "ops/device/formulas/integer.h"

#define FAMILY float32
#define T float
#define PAIR Complex64
#define MATH(name) name##f
#include "ops/device/formulas/real.h"

#define FAMILY float64
#define T double
#define PAIR Complex128
#define MATH(name) name
#include "ops/device/formulas/real.h"

#define FAMILY complex64
#define T Complex64
#define PART float
#define PART_OF(name) FORMULA_NAME(name, float32)
#define MATH(name) name##f
#include "ops/device/formulas/complex.h"

#define FAMILY complex128
#define T Complex128
#define PART double
#define PART_OF(name) FORMULA_NAME(name, float64)
#define MATH(name) name
#include "ops/device/formulas/complex.h"

#undef OF
#undef UNARY
#undef BINARY
