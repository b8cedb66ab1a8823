/* Element types, and how they combine. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* In the order of promotion: a later kind absorbs an earlier one. */
typedef enum DtypeKind { KIND_BOOL, KIND_UNSIGNED, KIND_SIGNED, KIND_FLOAT, KIND_COMPLEX } DtypeKind;

/* Name, spelling, kind, size in bytes. A bool is a byte that holds 0 or 1. */
#define DTYPES(X)                                                                                                      \
    X(BOOL, "bool", BOOL, 1)                                                                                           \
    X(UINT8, "uint8", UNSIGNED, 1)                                                                                     \
    X(UINT16, "uint16", UNSIGNED, 2)                                                                                   \
    X(UINT32, "uint32", UNSIGNED, 4)                                                                                   \
    X(UINT64, "uint64", UNSIGNED, 8)                                                                                   \
    X(INT8, "int8", SIGNED, 1)                                                                                         \
    X(INT16, "int16", SIGNED, 2)                                                                                       \
    X(INT32, "int32", SIGNED, 4)                                                                                       \
    X(INT64, "int64", SIGNED, 8)                                                                                       \
    X(FLOAT16, "float16", FLOAT, 2)                                                                                    \
    X(BFLOAT16, "bfloat16", FLOAT, 2)                                                                                  \
    X(FLOAT32, "float32", FLOAT, 4)                                                                                    \
    X(FLOAT64, "float64", FLOAT, 8)                                                                                    \
    X(COMPLEX64, "complex64", COMPLEX, 8)                                                                              \
    X(COMPLEX128, "complex128", COMPLEX, 16)

typedef enum __attribute__((packed)) Dtype {
#define X(name, spelling, kind, size) DTYPE_##name,
    DTYPES(X)
#undef X
} Dtype;

enum { DTYPE_COUNT = DTYPE_COMPLEX128 + 1, DTYPE_MAX_SIZE = 16 };

#define DTYPE_SPELLING_OF(name, spelling, kind, size) spelling,
#define DTYPE_KIND_OF(name, spelling, kind, size) KIND_##kind,
#define DTYPE_SIZE_OF(name, spelling, kind, size) size,

static inline const char *dtype_name(Dtype dtype) {
    static const char names[][12] = {DTYPES(DTYPE_SPELLING_OF)};
    return names[dtype];
}

static inline DtypeKind dtype_kind(Dtype dtype) {
    static const uint8_t kinds[] = {DTYPES(DTYPE_KIND_OF)};
    return (DtypeKind)kinds[dtype];
}

static inline int64_t dtype_size(Dtype dtype) {
    static const uint8_t sizes[] = {DTYPES(DTYPE_SIZE_OF)};
    return sizes[dtype];
}

static inline bool dtype_is_integer(Dtype dtype) {
    return dtype >= DTYPE_UINT8 && dtype <= DTYPE_INT64;
}

static inline bool dtype_is_float(Dtype dtype) {
    return dtype >= DTYPE_FLOAT16 && dtype <= DTYPE_FLOAT64;
}

static inline bool dtype_is_half(Dtype dtype) {
    return dtype == DTYPE_FLOAT16 || dtype == DTYPE_BFLOAT16;
}

static inline bool dtype_is_complex(Dtype dtype) {
    return dtype >= DTYPE_COMPLEX64;
}

/* The type of a complex number's parts; any other dtype is its own. */
static inline Dtype dtype_real(Dtype dtype) {
    return dtype == DTYPE_COMPLEX64 ? DTYPE_FLOAT32 : dtype == DTYPE_COMPLEX128 ? DTYPE_FLOAT64 : dtype;
}

/* MindSpore's rule for two tensors: any float beats any integer. */
Dtype dtype_promote(Dtype a, Dtype b);

/* MindSpore's rule for a tensor and a Python number, which matters only if it is of a higher kind. */
Dtype dtype_promote_with_number(Dtype tensor, DtypeKind number);
