#include "vm/types/number/complex.h"

#include "vm/types/collection/tuple.h"
#include "vm/types/format/format.h"
#include "vm/types/format/spec.h"
#include "vm/types/number/float.h"
#include "vm/types/number/float_text.h"
#include "vm/types/number/int.h"
#include "vm/types/number/numeral.h"
#include "vm/types/text/str.h"

#include <math.h>

static Value instance_new(VM *vm, Type *type, ComplexNumber number) {
    Complex *object = type ? object_new_of(vm, type, 0) : NULL;
    if (object) {
        object->real = number.real;
        object->imaginary = number.imaginary;
    }
    return value_object(object);
}

static Value box(VM *vm, ComplexNumber number) {
    return instance_new(vm, vm_type(vm, &complex_type), number);
}

static ComplexNumber unbox(Value value) {
    return (ComplexNumber){as_complex(value)->real, as_complex(value)->imaginary};
}

Value complex_new(VM *vm, double real, double imaginary) {
    return box(vm, (ComplexNumber){real, imaginary});
}

/* C's own operators treat infinities otherwise than Python does. */
static ComplexNumber multiply(ComplexNumber a, ComplexNumber b) {
    return (ComplexNumber){a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
}

/* Smith's method, which scales by the divisor's larger part. */
static ComplexNumber divide(ComplexNumber a, ComplexNumber b) {
    if (fabs(b.real) >= fabs(b.imaginary)) {
        double ratio = b.imaginary / b.real, scale = b.real + b.imaginary * ratio;
        return (ComplexNumber){(a.real + a.imaginary * ratio) / scale, (a.imaginary - a.real * ratio) / scale};
    }
    double ratio = b.real / b.imaginary, scale = b.real * ratio + b.imaginary;
    return (ComplexNumber){(a.real * ratio + a.imaginary) / scale, (a.imaginary * ratio - a.real) / scale};
}

static bool is_zero(ComplexNumber number) {
    return number.real == 0 && number.imaginary == 0;
}

Value complex_power(VM *vm, ComplexNumber base, ComplexNumber exponent) {
    if (is_zero(base) && (exponent.imaginary != 0 || exponent.real < 0))
        return vm_raise(vm, ZeroDivisionError, "0.0 to a negative or complex power");
    ComplexNumber one = {1, 0}, result = one;
    if (exponent.imaginary == 0 && exponent.real == floor(exponent.real) && fabs(exponent.real) <= 100) {
        for (int bits = (int)fabs(exponent.real); bits; bits >>= 1, base = multiply(base, base))
            result = bits & 1 ? multiply(result, base) : result;
        if (exponent.real < 0 && is_zero(result))
            return vm_raise(vm, ZeroDivisionError, "0.0 to a negative or complex power");
        result = exponent.real < 0 ? divide(one, result) : result;
    } else if (is_zero(base)) {
        result.real = 0;
    } else {
        double radius = hypot(base.real, base.imaginary), angle = atan2(base.imaginary, base.real);
        double length = pow(radius, exponent.real), phase = angle * exponent.real;
        if (exponent.imaginary != 0) {
            length /= exp(angle * exponent.imaginary);
            phase += exponent.imaginary * log(radius);
        }
        result = (ComplexNumber){length * cos(phase), length * sin(phase)};
    }
    if (isinf(result.real) || isinf(result.imaginary))
        return vm_raise(vm, OverflowError, "complex exponentiation");
    return box(vm, result);
}

static int read_operand(VM *vm, Value value, ComplexNumber *number) {
    bool is_complex = value_is(value, &complex_type);
    *number = is_complex ? unbox(value) : (ComplexNumber){0, 0};
    return is_complex ? 1 : real_operand(vm, value, &number->real);
}

static Value complex_binary(VM *vm, BinaryOperator operation, Value left, Value right) {
    ComplexNumber a, b;
    int known = read_operand(vm, left, &a);
    if (known <= 0 || (known = read_operand(vm, right, &b)) <= 0)
        return known < 0 ? VALUE_EMPTY : VALUE_NOT_IMPLEMENTED;
    switch (operation) {
    case BINARY_ADD: return complex_new(vm, a.real + b.real, a.imaginary + b.imaginary);
    case BINARY_SUBTRACT: return complex_new(vm, a.real - b.real, a.imaginary - b.imaginary);
    case BINARY_MULTIPLY: return box(vm, multiply(a, b));
    case BINARY_POWER: return complex_power(vm, a, b);
    default: return is_zero(b) ? vm_raise(vm, ZeroDivisionError, "complex division by zero") : box(vm, divide(a, b));
    }
}

static Value complex_unary(VM *vm, UnaryOperator operation, Value self) {
    ComplexNumber number = unbox(self);
    if (operation != UNARY_ABSOLUTE)
        return box(vm, operation == UNARY_NEGATIVE ? (ComplexNumber){-number.real, -number.imaginary} : number);
    double length = hypot(number.real, number.imaginary);
    if (isinf(length) && isfinite(number.real) && isfinite(number.imaginary))
        return vm_raise(vm, OverflowError, "absolute value too large");
    return value_float(length);
}

static Value complex_compare(VM *vm UNUSED, CompareOperator operation, Value self, Value other) {
    if (operation != COMPARE_EQUAL && operation != COMPARE_NOT_EQUAL)
        return VALUE_NOT_IMPLEMENTED;
    ComplexNumber number = unbox(self);
    bool equal;
    if (value_is(other, &complex_type))
        equal = number.real == as_complex(other)->real && number.imaginary == as_complex(other)->imaginary;
    else if (value_is_float(other))
        equal = number.imaginary == 0 && number.real == as_double(other);
    else if (value_is_int(other))
        equal = number.imaginary == 0 && !isnan(number.real) && int_order_double(other, number.real) == 0;
    else
        return VALUE_NOT_IMPLEMENTED;
    return value_bool(equal == (operation == COMPARE_EQUAL));
}

static bool complex_hash(VM *vm UNUSED, Value self, uint64_t *hash) {
    *hash = hash_double(as_complex(self)->real) + 1000003 * hash_double(as_complex(self)->imaginary);
    return true;
}

static int complex_truth(VM *vm UNUSED, Value self) {
    return !is_zero(unbox(self));
}

static Value complex_repr(VM *vm, Value self) {
    Buffer buffer = vm_buffer(vm);
    format_complex(&buffer, as_complex(self)->real, as_complex(self)->imaginary, &(FormatSpec){.precision = -1});
    return str_from_buffer(vm, &buffer);
}

/* What __complex__ gives, or else `value` itself. */
static Value converted(VM *vm, Value value) {
    if (value.tag != TAG_OBJECT || value_is_exactly(value, &complex_type))
        return value_retain(value);
    Str *name = vm_intern_text(vm, "__complex__");
    Value result = name ? value_call_special(vm, value, name, NULL, 0) : VALUE_EMPTY;
    if (value_is_empty(result))
        return vm_failed(vm) ? VALUE_EMPTY : value_retain(value);
    if (!value_is(result, &complex_type))
        value_replace(
            vm, &result,
            vm_raise(vm, TypeError, "__complex__ returned non-complex (type %s)", value_type_name(vm, result)));
    return result;
}

/* `complaint` may be NULL, for the usual one. */
static bool read_argument(VM *vm, Value value, const char *complaint, ComplexNumber *number, bool *is_complex) {
    Value plain = converted(vm, value);
    *is_complex = value_is(plain, &complex_type);
    *number = *is_complex ? unbox(plain) : (ComplexNumber){0, 0};
    value_release(vm, plain);
    if (value_is_empty(plain) || *is_complex)
        return *is_complex;
    if (complaint && !value_has_unary(vm, UNARY_FLOAT, value) && !value_has_unary(vm, UNARY_INDEX, value))
        return vm_fail(vm, TypeError, complaint, value_type_name(vm, value));
    return value_to_float(vm, value, &number->real);
}

bool value_to_complex(VM *vm, Value value, double *real, double *imaginary) {
    ComplexNumber number;
    bool is_complex, read = read_argument(vm, value, NULL, &number, &is_complex);
    *real = number.real;
    *imaginary = number.imaginary;
    return read;
}

/* Reads "2j", "-j" and their like, up to `end`. */
static bool scan_imaginary(const char *start, const char *end, double *number) {
    if (start == end || (*--end | 0x20) != 'j')
        return false;
    *number = *start == '-' ? -1 : 1;
    return start + (*start == '-' || *start == '+') == end || float_scan(start, end, number) == end;
}

static bool scan(const char *start, const char *end, ComplexNumber *number) {
    if (end - start > 2 && *start == '(' && end[-1] == ')') {
        start += 1 + strspn(start + 1, " ");
        for (end--; end > start && end[-1] == ' ';)
            end--;
    }
    if (scan_imaginary(start, end, &number->imaginary))
        return true;
    number->imaginary = 0;
    const char *rest = float_scan(start, end, &number->real);
    return rest > start &&
           (rest == end || ((*rest == '+' || *rest == '-') && scan_imaginary(rest, end, &number->imaginary)));
}

static bool read_text(VM *vm, Value numeral, ComplexNumber *number) {
    Buffer text = vm_buffer(vm);
    if (numeral_read(vm, numeral, &text)) {
        numeral_drop_underscores(&text);
        if (!scan(text.bytes, text.bytes + text.length, number))
            vm_raise(vm, ValueError, "complex() arg is a malformed string");
    }
    buffer_free(&text);
    return !vm_failed(vm);
}

NATIVE(complex_construct) {
    ComplexNumber first = {0, 0}, second;
    bool first_is_complex, second_is_complex, has_second = !value_is_empty(args[1]);
    if (value_is_str(args[0]) && has_second)
        return vm_raise(vm, TypeError, "complex() can't take second arg if first is a string");
    if (value_is_str(args[1]))
        return vm_raise(vm, TypeError, "complex() second arg can't be a string");
    if (value_is_str(args[0]))
        return read_text(vm, args[0], &first) ? instance_new(vm, (Type *)self.object, first) : VALUE_EMPTY;
    if (!read_argument(vm, args[0], "complex() first argument must be a string or a number, not '%s'", &first,
                       &first_is_complex))
        return VALUE_EMPTY;
    if (has_second) {
        if (!read_argument(vm, args[1], "complex() second argument must be a number, not '%s'", &second,
                           &second_is_complex))
            return VALUE_EMPTY;
        /* Parts that are not there are not added, which would lose the sign of a zero. */
        first.real = second_is_complex ? first.real - second.imaginary : first.real;
        first.imaginary = first_is_complex ? first.imaginary + second.real : second.real;
    }
    return instance_new(vm, (Type *)self.object, first);
}

NATIVE(method_complex) {
    return box(vm, unbox(self));
}

NATIVE(method_conjugate) {
    return complex_new(vm, as_complex(self)->real, -as_complex(self)->imaginary);
}

NATIVE(method_new_arguments) {
    return TUPLE_OF_OWNED(vm, value_float(as_complex(self)->real), value_float(as_complex(self)->imaginary));
}

GETTER(get_real) {
    return value_float(as_complex(self)->real);
}

GETTER(get_imaginary) {
    return value_float(as_complex(self)->imaginary);
}

static const NativeSpec methods[] = {
    {"__new__", complex_construct, "real = 0, imag = _"},
    {"__complex__", method_complex, ""},
    {"__format__", format_method, "format_spec: str, /"},
    {"__getnewargs__", method_new_arguments, ""},
    {"conjugate", method_conjugate, ""},
    {0},
};

const TypeSpec complex_type = {
    .name = "complex",
    .size = sizeof(Complex),
    .binary_operators = FIELD_OPERATORS,
    .unary_operators = SIGN_OPERATORS,
    .slots = {.repr = complex_repr,
              .hash = complex_hash,
              .truth = complex_truth,
              .compare = complex_compare,
              .binary = complex_binary,
              .unary = complex_unary},
    .methods = methods,
    .getters = (const GetterSpec[]){{"real", get_real}, {"imag", get_imaginary}, {0}},
};
