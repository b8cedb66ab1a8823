/* NumPy 1's rules for the dtype of a result. */
#include "stdlib/numpy/numpy.h"

#include <math.h>

static Dtype wider(Dtype a, Dtype b) {
    return a > b ? a : b;
}

static Dtype float_that_holds(Dtype dtype) {
    if (dtype_kind(dtype) >= KIND_FLOAT)
        return dtype_real(dtype);
    return dtype_size(dtype) == 1 ? DTYPE_FLOAT16 : dtype_size(dtype) == 2 ? DTYPE_FLOAT32 : DTYPE_FLOAT64;
}

Dtype numpy_promote(Dtype a, Dtype b) {
    Dtype low = a < b ? a : b, high = wider(a, b);
    if (low == high || low == DTYPE_BOOL)
        return high;
    if (dtype_is_complex(high))
        return float_that_holds(low) == DTYPE_FLOAT64 ? DTYPE_COMPLEX128 : high;
    if (dtype_is_float(high))
        return low == DTYPE_FLOAT16 && high == DTYPE_BFLOAT16 ? DTYPE_FLOAT32 : wider(float_that_holds(low), high);
    if (dtype_kind(low) == dtype_kind(high))
        return high;
    return low == DTYPE_UINT64 ? DTYPE_FLOAT64 : wider((Dtype)(DTYPE_INT16 + (low - DTYPE_UINT8)), high);
}

static bool fits_below(double number, double limit) {
    return !isfinite(number) || fabs(number) < limit;
}

/* The smallest dtype of its kind for a value. An integer that is not negative is taken as unsigned, unless it is to
 * meet a signed one. */
static Dtype smallest_dtype(Scalar value, Dtype partner) {
    if (value.kind == KIND_BOOL)
        return DTYPE_BOOL;
    if (value.kind == KIND_COMPLEX)
        return fits_below(value.real, 3.4e38) && fits_below(value.imaginary, 3.4e38) ? DTYPE_COMPLEX64
                                                                                     : DTYPE_COMPLEX128;
    if (value.kind == KIND_FLOAT) {
        Dtype half = partner == DTYPE_BFLOAT16 ? partner : DTYPE_FLOAT16;
        return fits_below(value.real, 65000) ? half : fits_below(value.real, 3.4e38) ? DTYPE_FLOAT32 : DTYPE_FLOAT64;
    }
    bool negative = value.kind == KIND_SIGNED && value.integer < 0;
    bool is_signed = negative || (dtype_kind(partner) == KIND_SIGNED && value.integer >= 0);
    uint64_t bits = (negative ? ~value.natural : value.natural) << is_signed;
    return (Dtype)((is_signed ? DTYPE_INT8 : DTYPE_UINT8) + (bits > UINT8_MAX) + (bits > UINT16_MAX) +
                   (bits > UINT32_MAX));
}

/* 0 for bool, 1 for integers and 2 for the rest. */
static int category(Dtype dtype) {
    return (dtype > DTYPE_BOOL) + (dtype_kind(dtype) >= KIND_FLOAT);
}

bool numpy_result_type(Runtime *runtime, Tensor *const operands[], size_t count, Dtype *dtype) {
    int array_category = -1, scalar_category = 0;
    *dtype = DTYPE_BOOL;
    for (size_t i = 0; i < count; i++) {
        if (!operands[i])
            return false;
        int *highest = operands[i]->shape.rank ? &array_category : &scalar_category;
        if (category(operands[i]->dtype) > *highest)
            *highest = category(operands[i]->dtype);
        if (operands[i]->shape.rank)
            *dtype = numpy_promote(*dtype, operands[i]->dtype);
    }
    for (size_t i = 0; i < count; i++) {
        if (operands[i]->shape.rank)
            continue;
        Dtype own = operands[i]->dtype;
        if (scalar_category <= array_category) {
            Scalar value;
            if (!tensor_item(runtime, operands[i], &value))
                return false;
            own = smallest_dtype(value, *dtype);
        }
        *dtype = numpy_promote(*dtype, own);
    }
    return true;
}
