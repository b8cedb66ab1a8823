#include "vm/types/number/float.h"

#include "vm/types/collection/tuple.h"
#include "vm/types/format/format.h"
#include "vm/types/number/complex.h"
#include "vm/types/number/float_text.h"
#include "vm/types/number/int.h"
#include "vm/types/number/numeral.h"
#include "vm/types/text/str.h"

#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>

/* The remainder has the divisor's sign, and the quotient is whole and agrees with it. */
static double floor_divide(double left, double right, double *remainder) {
    *remainder = fmod(left, right);
    double quotient = (left - *remainder) / right;
    if (*remainder == 0) {
        *remainder = copysign(0, right);
    } else if ((*remainder < 0) != (right < 0)) {
        *remainder += right;
        quotient -= 1;
    }
    if (quotient == 0)
        return copysign(0, left / right);
    return floor(quotient) + (quotient - floor(quotient) > 0.5);
}

static Value power(VM *vm, double base, double exponent) {
    bool finite = isfinite(base) && isfinite(exponent);
    if (finite && base == 0 && exponent < 0)
        return vm_raise(vm, ZeroDivisionError, "0.0 cannot be raised to a negative power");
    if (finite && base < 0 && exponent != floor(exponent))
        return complex_power(vm, (ComplexNumber){base, 0}, (ComplexNumber){exponent, 0});
    double result = pow(base, exponent);
    if (!finite || !isinf(result))
        return value_float(result);
    Value details = TUPLE_OF_OWNED(vm, value_int(ERANGE), str_from_text(vm, "Numerical result out of range"));
    if (!value_is_empty(details)) {
        vm_raise_with(vm, OverflowError, VALUE_EMPTY);
        if (vm_exception_is(vm, OverflowError)) {
            object_release(vm, vm->exception->args);
            vm->exception->args = object_retain(details.object);
        }
    }
    value_release(vm, details);
    return VALUE_EMPTY;
}

Value float_arithmetic(VM *vm, BinaryOperator operation, double left, double right) {
    static const char *const divisions[BINARY_COUNT] = {[BINARY_DIVIDE] = "division by zero",
                                                        [BINARY_FLOOR_DIVIDE] = "floor division by zero",
                                                        [BINARY_MODULO] = "modulo",
                                                        [BINARY_DIVMOD] = "divmod()"};
    if (right == 0 && divisions[operation])
        return vm_raise(vm, ZeroDivisionError, "float %s", divisions[operation]);
    double quotient, remainder;
    switch (operation) {
    case BINARY_ADD: return value_float(left + right);
    case BINARY_SUBTRACT: return value_float(left - right);
    case BINARY_MULTIPLY: return value_float(left * right);
    case BINARY_DIVIDE: return value_float(left / right);
    case BINARY_POWER: return power(vm, left, right);
    case BINARY_FLOOR_DIVIDE: return value_float(floor_divide(left, right, &remainder));
    case BINARY_MODULO: floor_divide(left, right, &remainder); return value_float(remainder);
    case BINARY_DIVMOD:
        quotient = floor_divide(left, right, &remainder);
        return TUPLE_OF_OWNED(vm, value_float(quotient), value_float(remainder));
    default: return VALUE_NOT_IMPLEMENTED;
    }
}

int real_operand(VM *vm, Value value, double *number) {
    if (value_is_float(value))
        *number = as_double(value);
    else if (!value_is_int(value))
        return 0;
    else if (!int_to_double(vm, value, number))
        return -1;
    return 1;
}

static Value float_binary(VM *vm, BinaryOperator operation, Value left, Value right) {
    double first, second;
    int known = real_operand(vm, left, &first);
    if (known > 0)
        known = real_operand(vm, right, &second);
    return known > 0 ? float_arithmetic(vm, operation, first, second) : known < 0 ? VALUE_EMPTY : VALUE_NOT_IMPLEMENTED;
}

static Value float_unary(VM *vm, UnaryOperator operation, Value self) {
    double number = as_double(self);
    if (operation == UNARY_INT)
        return int_from_double(vm, number);
    return value_float(operation == UNARY_NEGATIVE ? -number : operation == UNARY_ABSOLUTE ? fabs(number) : number);
}

static Value float_compare(VM *vm UNUSED, CompareOperator operation, Value self, Value other) {
    bool with_int = value_is_int(other);
    if (!with_int && !value_is_float(other))
        return VALUE_NOT_IMPLEMENTED;
    double left = as_double(self), right = with_int ? 0 : as_double(other);
    if (isunordered(left, right))
        return value_bool(operation == COMPARE_NOT_EQUAL);
    return value_bool(
        order_satisfies(operation, with_int ? -int_order_double(other, left) : (left > right) - (left < right)));
}

uint64_t hash_double(double number) {
    if (!isfinite(number))
        return isnan(number) ? 0 : hash_signed_residue(314159, number < 0);
    /* Two to the 61 leaves a residue of one, so scaling by a power of two rotates 61 bits. */
    int exponent;
    uint64_t mantissa = (uint64_t)ldexp(frexp(fabs(number), &exponent), DBL_MANT_DIG);
    int turn = ((exponent - DBL_MANT_DIG) % 61 + 61) % 61;
    return hash_signed_residue((mantissa << turn & HASH_MODULUS) | mantissa >> (61 - turn), number < 0);
}

static bool float_hash(VM *vm UNUSED, Value self, uint64_t *hash) {
    *hash = hash_double(as_double(self));
    return true;
}

static int float_truth(VM *vm UNUSED, Value self) {
    return as_double(self) != 0;
}

static Value float_repr(VM *vm, Value self) {
    Buffer buffer = vm_buffer(vm);
    float_append_repr(&buffer, as_double(self));
    return str_from_buffer(vm, &buffer);
}

static bool read_number(VM *vm, Value value, double *number) {
    if (value_has_unary(vm, UNARY_FLOAT, value)) {
        Value result = value_unary(vm, UNARY_FLOAT, value);
        bool converted = !value_is_empty(result) && value_to_float(vm, result, number);
        value_release(vm, result);
        return converted;
    }
    if (value_has_unary(vm, UNARY_INDEX, value))
        return value_to_float(vm, value, number);
    if (!value_is_numeral(value))
        return vm_fail(vm, TypeError, "float() argument must be a string or a real number, not '%s'",
                       value_type_name(vm, value));
    Buffer text = vm_buffer(vm);
    if (numeral_read(vm, value, &text)) {
        numeral_drop_underscores(&text);
        if (text.length == 0 || float_scan(text.bytes, text.bytes + text.length, number) != text.bytes + text.length)
            vm_raise_repr(vm, ValueError, "could not convert string to float: %s", value);
    }
    buffer_free(&text);
    return !vm_failed(vm);
}

NATIVE(float_construct) {
    double number = 0;
    if (!value_is_empty(args[0]) && !read_number(vm, args[0], &number))
        return VALUE_EMPTY;
    if (((Type *)self.object)->exact == &float_type)
        return value_float(number);
    FloatObject *object = object_new_of(vm, (Type *)self.object, 0);
    if (object)
        object->number = number;
    return value_object(object);
}

enum { TOWARD_ZERO, DOWNWARD, UPWARD };

NATIVE(method_to_whole) {
    double number = as_double(self);
    return int_from_double(vm, vm->variant == DOWNWARD ? floor(number) : vm->variant == UPWARD ? ceil(number) : number);
}

NATIVE(method_round) {
    double number = as_double(self);
    if (!value_is_given(args[0]))
        return int_from_double(vm, nearbyint(number));
    double rounded = float_round_decimal(number, args[0].integer);
    if (isinf(rounded) && !isinf(number))
        return vm_raise(vm, OverflowError, "rounded value too large to represent");
    return value_float(rounded);
}

NATIVE(method_new_arguments) {
    return TUPLE_OF_OWNED(vm, value_float(as_double(self)));
}

NATIVE(method_conjugate) {
    return value_float(as_double(self));
}

NATIVE(method_is_integer) {
    return value_bool(isfinite(as_double(self)) && floor(as_double(self)) == as_double(self));
}

NATIVE(method_as_integer_ratio) {
    double number = as_double(self);
    if (isnan(number))
        return vm_raise(vm, ValueError, "cannot convert NaN to integer ratio");
    if (isinf(number))
        return vm_raise(vm, OverflowError, "cannot convert Infinity to integer ratio");
    int64_t doublings = 0;
    for (; number != floor(number); doublings++)
        number *= 2;
    return TUPLE_OF_OWNED(vm, int_from_double(vm, number),
                          int_binary(vm, BINARY_SHIFT_LEFT, value_int(1), value_int(doublings)));
}

NATIVE(method_hex) {
    double number = as_double(self);
    if (!isfinite(number))
        return float_repr(vm, self);
    const char *sign = signbit(number) ? "-" : "";
    if (number == 0)
        return str_printf(vm, "%s0x0.0p+0", sign);
    uint64_t bits = value_float(fabs(number)).integer;
    int field = (int)(bits >> 52);
    return str_printf(vm, "%s0x%d.%013" PRIx64 "p%+d", sign, field != 0, bits << 12 >> 12, (field ? field : 1) - 1023);
}

/* strtod wants the "0x" that Python lets one leave out. */
static bool scan_hexadecimal(VM *vm, const Buffer *text, double *number) {
    const char *digits = text->bytes + (text->bytes[0] == '-' || text->bytes[0] == '+');
    if ((*digits | 0x20) == 'i' || (*digits | 0x20) == 'n')
        return float_scan(text->bytes, text->bytes + text->length, number) == text->bytes + text->length;
    Buffer whole = vm_buffer(vm);
    buffer_append_text(&whole, strncasecmp(digits, "0x", 2) == 0 ? "" : "0x");
    buffer_append(&whole, digits, text->bytes + text->length - digits);
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    char *end = NULL;
    if (whole.failed || !plain)
        vm_raise_out_of_memory(vm);
    else
        *number = copysign(strtod_l(whole.bytes, &end, plain), text->bytes[0] == '-' ? -1 : 1);
    bool scanned = end && end == whole.bytes + whole.length;
    if (plain)
        freelocale(plain);
    buffer_free(&whole);
    return scanned &&
           (!isinf(*number) || vm_fail(vm, OverflowError, "hexadecimal value too large to represent as a float"));
}

NATIVE(method_from_hex) {
    Buffer text = vm_buffer(vm);
    double number = 0;
    bool scanned = numeral_read(vm, args[0], &text) && scan_hexadecimal(vm, &text, &number);
    buffer_free(&text);
    if (!scanned)
        return vm_failed(vm) ? VALUE_EMPTY : vm_raise(vm, ValueError, "invalid hexadecimal floating-point string");
    return value_call(vm, self, (Value[]){value_float(number)}, 1, NULL);
}

GETTER(get_real) {
    return value_float(as_double(self));
}

GETTER(get_imaginary) {
    return value_float(0);
}

static const NativeSpec methods[] = {
    {"__new__", float_construct, "x = _, /"},
    {"__ceil__", method_to_whole, "", .variant = UPWARD},
    {"__floor__", method_to_whole, "", .variant = DOWNWARD},
    {"__format__", format_method, "format_spec: str, /"},
    {"__getnewargs__", method_new_arguments, ""},
    {"__round__", method_round, "ndigits: int? = None, /"},
    {"__trunc__", method_to_whole, "", .variant = TOWARD_ZERO},
    {"as_integer_ratio", method_as_integer_ratio, ""},
    {"conjugate", method_conjugate, ""},
    {"fromhex", method_from_hex, "string: str, /", NATIVE_CLASS_METHOD},
    {"hex", method_hex, ""},
    {"is_integer", method_is_integer, ""},
    {0},
};

const TypeSpec float_type = {
    .name = "float",
    .size = sizeof(FloatObject),
    .binary_operators =
        FIELD_OPERATORS | OPERATOR(BINARY_FLOOR_DIVIDE) | OPERATOR(BINARY_MODULO) | OPERATOR(BINARY_DIVMOD),
    .unary_operators = SIGN_OPERATORS | OPERATOR(UNARY_INT) | OPERATOR(UNARY_FLOAT),
    .slots = {.repr = float_repr,
              .hash = float_hash,
              .truth = float_truth,
              .compare = float_compare,
              .binary = float_binary,
              .unary = float_unary},
    .methods = methods,
    .getters = (const GetterSpec[]){{"real", get_real}, {"imag", get_imaginary}, {0}},
};
