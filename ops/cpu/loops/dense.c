#include "ops/cpu/loops/dense.h"

#include "ops/device/formulas.h"

/* WHEN(kind, domain, code) keeps the code if a family of that kind is in that domain. */
#define KEEP(...) __VA_ARGS__
#define DROP(...)
#define AS_BOOL(bool_, integer, real, complex) bool_
#define AS_INTEGER(bool_, integer, real, complex) integer
#define AS_REAL(bool_, integer, real, complex) real
#define AS_COMPLEX(bool_, integer, real, complex) complex
#define IN_ALL(kind) kind(KEEP, KEEP, KEEP, KEEP)
#define IN_NUMBERS(kind) kind(DROP, KEEP, KEEP, KEEP)
#define IN_ORDERED(kind) kind(KEEP, KEEP, KEEP, DROP)
#define IN_REALS(kind) kind(DROP, KEEP, KEEP, DROP)
#define IN_BITS(kind) kind(KEEP, KEEP, DROP, DROP)
#define IN_FLOATS(kind) kind(DROP, DROP, KEEP, DROP)
#define IN_INEXACT(kind) kind(DROP, DROP, KEEP, KEEP)
#define IN_COMPLEXES(kind) kind(DROP, DROP, DROP, KEEP)
#define WHEN(kind, domain, ...) IN_##domain(kind)(__VA_ARGS__)

#define INPUTS_1 const T *a = inputs[0]
#define INPUTS_2 const T *a = inputs[0], *b = inputs[1]
#define INPUTS_3                                                                                                       \
    const uint8_t *a = inputs[0];                                                                                      \
    const T *b = inputs[1], *c = inputs[2]
#define ARGUMENTS_1 a[i]
#define ARGUMENTS_2 a[i], b[i]
#define ARGUMENTS_3 a[i], b[i], c[i]

/* The empty asm keeps complex loops scalar: with some options, GCC 12 vectorises their nested products wrongly. */
#define DEFINE_LOOP(name, arity)                                                                                       \
    static void LOCAL(name)(void *output, const void *const inputs[], int64_t count) {                                 \
        INPUTS_##arity;                                                                                                \
        _Pragma("GCC ivdep") for (int64_t i = 0; i < count; i++) {                                                     \
            ((__typeof__(OF(name)(ARGUMENTS_##arity)) *)output)[i] = OF(name)(ARGUMENTS_##arity);                      \
            KIND(, , , __asm__(""));                                                                                   \
        }                                                                                                              \
    }

#define COMBINING_PRIMITIVES(X) X(ADD, ALL) X(MULTIPLY, ALL) X(MAXIMUM, ORDERED) X(MINIMUM, ORDERED)

typedef struct Combiners {
    DenseFold *fold;
    DenseScan *scan;
} Combiners;

#define COMBINERS(name) ((Combiners){LOCAL(fold_##name), LOCAL(scan_##name)})

#define DEFINE_FOLD(name)                                                                                              \
    static void LOCAL(fold_##name)(void *output, const void *input, int64_t rows, int64_t columns) {                   \
        const T *items = input;                                                                                        \
        for (int64_t row = 0; row < rows; row++, items += columns) {                                                   \
            T total = items[0];                                                                                        \
            for (int64_t i = 1; i < columns; i++)                                                                      \
                total = OF(name)(total, items[i]);                                                                     \
            ((T *)output)[row] = total;                                                                                \
        }                                                                                                              \
    }

#define DEFINE_SCAN(name)                                                                                              \
    static void LOCAL(scan_##name)(void *output, const void *input, int64_t count, int64_t stride) {                   \
        const T *items = input;                                                                                        \
        T *totals = output, total = totals[0] = items[0];                                                              \
        for (int64_t i = 1; i < count; i++)                                                                            \
            totals[i * stride] = total = OF(name)(total, items[i * stride]);                                           \
    }

#define FAMILY boolean
#define T uint8_t
#define KIND AS_BOOL
#include "ops/cpu/loops/family.h"

#define FAMILY int32
#define T int32_t
#define KIND AS_INTEGER
#include "ops/cpu/loops/family.h"

#define FAMILY uint32
#define T uint32_t
#define KIND AS_INTEGER
#include "ops/cpu/loops/family.h"

#define FAMILY int64
#define T int64_t
#define KIND AS_INTEGER
#include "ops/cpu/loops/family.h"

#define FAMILY uint64
#define T uint64_t
#define KIND AS_INTEGER
#include "ops/cpu/loops/family.h"

#define FAMILY float32
#define T float
#define KIND AS_REAL
#include "ops/cpu/loops/family.h"

#define FAMILY float64
#define T double
#define KIND AS_REAL
#include "ops/cpu/loops/family.h"

#define FAMILY complex64
#define T Complex64
#define KIND AS_COMPLEX
#include "ops/cpu/loops/family.h"

#define FAMILY complex128
#define T Complex128
#define KIND AS_COMPLEX
#include "ops/cpu/loops/family.h"

#define FAMILIES(X)                                                                                                    \
    X(BOOL, boolean)                                                                                                   \
    X(INT32, int32)                                                                                                    \
    X(UINT32, uint32)                                                                                                  \
    X(INT64, int64)                                                                                                    \
    X(UINT64, uint64)                                                                                                  \
    X(FLOAT32, float32)                                                                                                \
    X(FLOAT64, float64)                                                                                                \
    X(COMPLEX64, complex64)                                                                                            \
    X(COMPLEX128, complex128)

DenseLoop *dense_loop(Primitive primitive, Dtype family) {
    switch (family) {
#define X(name, family)                                                                                                \
    case DTYPE_##name: return FORMULA_NAME(choose_loop, family)(primitive);
        FAMILIES(X)
#undef X
    default: return NULL;
    }
}

static Combiners combiners(Primitive primitive, Dtype family) {
    switch (family) {
#define X(name, family)                                                                                                \
    case DTYPE_##name: return FORMULA_NAME(choose_combiners_loop, family)(primitive);
        FAMILIES(X)
#undef X
    default: return (Combiners){0};
    }
}

DenseFold *dense_fold(Primitive primitive, Dtype family) {
    return combiners(primitive, family).fold;
}

/* The total is kept in double precision, so that its error does not grow with the length. Each add to it waits for the
 * one before, so it takes two items at a time. */
static void scan_sum_float32(void *output, const void *input, int64_t count, int64_t stride) {
    const float *items = input;
    float *totals = output;
    double total = -0.0;
    int64_t i = 0;
    for (; i + 2 <= count; i += 2) {
        double first = items[i * stride], both = first + items[(i + 1) * stride];
        totals[i * stride] = (float)(total + first);
        total += both;
        totals[(i + 1) * stride] = (float)total;
    }
    if (i < count)
        totals[i * stride] = (float)(total + items[i * stride]);
}

DenseScan *dense_scan(Primitive primitive, Dtype family) {
    return primitive == PRIMITIVE_ADD && family == DTYPE_FLOAT32 ? scan_sum_float32 : combiners(primitive, family).scan;
}
