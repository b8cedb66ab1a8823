#include "ops/primitives/numbers.h"

#include <inttypes.h>

static bool is_negative(Scalar number) {
    return number.kind == KIND_SIGNED ? number.integer < 0 : number.kind >= KIND_FLOAT && number.real < 0;
}

static Scalar stored_as(Dtype dtype, Scalar number) {
    char element[DTYPE_MAX_SIZE];
    scalar_store(number, dtype, element);
    return scalar_load(dtype, element);
}

/* ---- Integer tensors ---- */

static int magnitude_bits(Dtype dtype) {
    return (int)dtype_size(dtype) * 8 - (dtype_kind(dtype) == KIND_SIGNED);
}

static uint64_t greatest(Dtype dtype) {
    return UINT64_MAX >> (64 - magnitude_bits(dtype));
}

bool number_is_in_range(Scalar number, Dtype dtype) {
    bool is_signed = dtype_kind(dtype) == KIND_SIGNED;
    if (number.kind >= KIND_FLOAT) {
        double whole = trunc(number.real), limit = ldexp(1, magnitude_bits(dtype));
        return whole < limit && whole >= (is_signed ? -limit : 0);
    }
    return is_negative(number) ? is_signed && ~number.natural <= greatest(dtype) : number.natural <= greatest(dtype);
}

bool number_refuse(Scalar number, Dtype dtype, Error *error) {
    const char *name = dtype_name(dtype);
    if (number.kind >= KIND_FLOAT)
        return error_set(error, ERROR_OVERFLOW, "the number %g is out of range for %s", number.real, name);
    bool has_sign = is_negative(number);
    return error_set(error, ERROR_OVERFLOW, "the number %s%" PRIu64 " is out of range for %s", has_sign ? "-" : "",
                     has_sign ? -number.natural : number.natural, name);
}

static Scalar nearest_in_range(Scalar number, Dtype dtype) {
    if (!is_negative(number))
        return (Scalar){.kind = KIND_UNSIGNED, .natural = greatest(dtype)};
    return scalar_integer(dtype_kind(dtype) == KIND_SIGNED ? (int64_t)~greatest(dtype) : 0);
}

/* The number becomes an integer of the tensor's dtype, or else an infinity or a NaN, with the same verdicts. */
static void fit_integer_comparison(NumberOperation *operation) {
    Primitive primitive = operation->primitive;
    Scalar *number = &operation->number;
    if (number->kind == KIND_FLOAT && number->real != floor(number->real)) {
        bool splits_above = primitive == PRIMITIVE_LESS || primitive == PRIMITIVE_GREATER_EQUAL;
        if (primitive == PRIMITIVE_EQUAL || primitive == PRIMITIVE_NOT_EQUAL)
            number->real = NAN;
        else
            number->real = splits_above != operation->reflected ? ceil(number->real) : floor(number->real);
    }
    bool is_in_range = number_is_in_range(*number, operation->tensor_dtype);
    operation->dtype = is_in_range ? operation->tensor_dtype : DTYPE_FLOAT32;
    if (!is_in_range && !isnan(scalar_to_double(*number)))
        *number = scalar_real(is_negative(*number) ? -INFINITY : INFINITY);
}

/* For a number out of the dtype's range. False if a result could be out of it for that reason. */
static bool fit_integer_arithmetic(NumberOperation *operation) {
    Scalar number = operation->number;
    Dtype dtype = operation->dtype;
    bool is_signed = dtype_kind(dtype) == KIND_SIGNED, is_below = is_negative(number);
    bool divides_by_it = !operation->reflected && dtype != DTYPE_UINT64 && number.kind == KIND_SIGNED;
    switch (operation->primitive) {
    case PRIMITIVE_ADD:
    case PRIMITIVE_SUBTRACT: /* x + -1 is x - 1. */
        return !is_signed && is_below && -number.natural <= greatest(dtype) &&
               (operation->primitive == PRIMITIVE_ADD || !operation->reflected);
    case PRIMITIVE_AND:
    case PRIMITIVE_OR:
    case PRIMITIVE_XOR: { /* A pattern of as many bits as an element has, such as ~1 or 0xFFFFFFFF. */
        uint64_t bits = is_below ? ~number.natural : number.natural;
        bool only_masks = operation->primitive == PRIMITIVE_AND && !is_signed;
        return only_masks || (is_below != is_signed && bits >> is_signed <= greatest(dtype));
    }
    case PRIMITIVE_MINIMUM:
    case PRIMITIVE_MAXIMUM:
        operation->number = nearest_in_range(number, dtype);
        return is_below == (operation->primitive == PRIMITIVE_MAXIMUM);
    case PRIMITIVE_FLOOR_DIVIDE:
    case PRIMITIVE_TRUNC_DIVIDE: operation->dtype = DTYPE_INT64; return divides_by_it && (is_signed || !is_below);
    case PRIMITIVE_FMOD: operation->dtype = DTYPE_INT64; return divides_by_it;
    case PRIMITIVE_REMAINDER: operation->dtype = DTYPE_INT64; return divides_by_it && !is_signed && !is_below;
    default: return false;
    }
}

/* ---- Float tensors ---- */

/* Whether the dtype has no number of that size: it would become zero or an infinity. */
static bool is_lost(double given, double stored) {
    return isfinite(given) && (isinf(stored) || (stored == 0 && given != 0));
}

static bool needs_more_than(Dtype dtype, const NumberOperation *operation) {
    double given = scalar_to_double(operation->number), stored = stored_as(dtype, operation->number).real;
    if (stored == given || isnan(given))
        return false;
    /* A fraction is compared as the dtype has it, so that a tensor made from 0.1 equals 0.1. */
    if (primitive_is_comparison(operation->primitive))
        return operation->number.kind < KIND_FLOAT || is_lost(given, stored);
    return dtype_is_half(dtype) || is_lost(given, stored) || fabs(stored) < FLT_MIN;
}

static void fit_float(NumberOperation *operation) {
    /* These give one of their operands, so it is the same whether that is rounded before or after. */
    if (operation->primitive == PRIMITIVE_MINIMUM || operation->primitive == PRIMITIVE_MAXIMUM ||
        operation->primitive == PRIMITIVE_COMPLEX)
        return;
    if (dtype_is_half(operation->dtype) && needs_more_than(operation->dtype, operation))
        operation->dtype = DTYPE_FLOAT32;
    if (operation->dtype == DTYPE_FLOAT32 && needs_more_than(DTYPE_FLOAT32, operation))
        operation->dtype = DTYPE_FLOAT64;
}

static void fit_complex64(NumberOperation *operation) {
    Scalar given = operation->number, stored = stored_as(DTYPE_COMPLEX64, given);
    if (is_lost(scalar_to_double(given), stored.real) ||
        (given.kind == KIND_COMPLEX && is_lost(given.imaginary, stored.imaginary)))
        operation->dtype = DTYPE_COMPLEX128;
}

bool number_fit(NumberOperation *operation, Error *error) {
    const Scalar number = operation->number;
    const Dtype dtype = operation->dtype;
    if (dtype_is_integer(operation->tensor_dtype) && primitive_is_comparison(operation->primitive) &&
        number.kind != KIND_COMPLEX)
        fit_integer_comparison(operation);
    else if (dtype_is_float(dtype))
        fit_float(operation);
    else if (dtype == DTYPE_COMPLEX64)
        fit_complex64(operation);
    else if (dtype_is_integer(dtype) && !number_is_in_range(number, dtype))
        return fit_integer_arithmetic(operation) || number_refuse(number, dtype, error);
    return true;
}
