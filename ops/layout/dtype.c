#include "ops/layout/dtype.h"

static Dtype wider(Dtype a, Dtype b) {
    return dtype_size(a) >= dtype_size(b) ? a : b;
}

Dtype dtype_promote(Dtype a, Dtype b) {
    if (a == b)
        return a;
    Dtype low = a < b ? a : b, high = a < b ? b : a;
    if (dtype_kind(low) == KIND_UNSIGNED && dtype_kind(high) == KIND_SIGNED)
        return wider(high, low == DTYPE_UINT8 ? DTYPE_INT16 : low == DTYPE_UINT16 ? DTYPE_INT32 : DTYPE_INT64);
    if (low == DTYPE_FLOAT16 && high == DTYPE_BFLOAT16)
        return DTYPE_FLOAT32;
    if (low == DTYPE_FLOAT64 && high == DTYPE_COMPLEX64)
        return DTYPE_COMPLEX128;
    return high;
}

Dtype dtype_promote_with_number(Dtype tensor, DtypeKind number) {
    if (number == KIND_COMPLEX)
        return dtype_promote(tensor, DTYPE_COMPLEX64);
    if (number == KIND_FLOAT)
        return dtype_kind(tensor) < KIND_FLOAT ? DTYPE_FLOAT32 : tensor;
    return number != KIND_BOOL && tensor == DTYPE_BOOL ? DTYPE_INT64 : tensor;
}
