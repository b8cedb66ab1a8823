/* `format(value, spec)`. */
#include "vm/types/format/format.h"

#include "vm/types/format/fields.h"
#include "vm/types/number/complex.h"
#include "vm/types/number/float.h"
#include "vm/types/number/int.h"

bool format_integer(VM *vm, Buffer *buffer, Value integer, const FormatSpec *spec) {
    int base = spec->type == 'b' ? 2 : spec->type == 'o' ? 8 : (spec->type | 0x20) == 'x' ? 16 : 10;
    size_t start = buffer->length;
    if (!int_append_digits(vm, buffer, integer, base))
        return false;
    for (size_t i = start; spec->type == 'X' && i < buffer->length; i++)
        buffer->bytes[i] -= buffer->bytes[i] >= 'a' ? 'a' - 'A' : 0;
    if (spec->precision > 0)
        format_pad(buffer, start, buffer->length - start, &(FormatSpec){.fill = '0', .width = spec->precision});
    char prefix[] = {spec->alternate && base != 10 ? '0' : 0, (char)spec->type, 0};
    format_lay_out_number(buffer, start, int_sign(integer) < 0, prefix, spec);
    return true;
}

void format_text(Buffer *buffer, Text text, const FormatSpec *spec) {
    size_t start = buffer->length, length = text.length;
    if (spec->precision >= 0 && (size_t)spec->precision < length)
        length = text.is_wide ? utf8_offset(text.bytes, length, spec->precision) : (size_t)spec->precision;
    buffer_append(buffer, text.bytes, length);
    if (spec->width > 0)
        format_pad(buffer, start, text.is_wide ? utf8_count(text.bytes, length) : length, spec);
}

bool format_read_character(VM *vm, Value integer, uint32_t limit, uint32_t *character) {
    uint64_t number = 0;
    bool fits = int_fits_unsigned(integer, &number) && number < limit;
    *character = (uint32_t)number;
    return fits ||
           vm_fail(vm, OverflowError, limit > 256 ? "%%c arg not in range(%#x)" : "%%c arg not in range(%u)", limit);
}

static bool has_type_among(const FormatSpec *spec, const char *types) {
    return spec->type < 0x80 && strchr(types, (int)spec->type);
}

static bool refuse_type(VM *vm, Value value, const FormatSpec *spec) {
    bool plain = spec->type > ' ' && spec->type < 0x80;
    return vm_fail(vm, ValueError,
                   plain ? "Unknown format code '%c' for object of type '%s'"
                         : "Unknown format code '\\x%x' for object of type '%s'",
                   spec->type, value_type_name(vm, value));
}

static bool append_str(VM *vm, Buffer *buffer, Value value, const FormatSpec *spec) {
    const char *refused = spec->sign == ' '        ? "Space"
                          : spec->sign             ? "Sign"
                          : spec->no_negative_zero ? "Negative zero coercion (z)"
                          : spec->alternate        ? "Alternate form (#)"
                          : spec->align == '='     ? "'=' alignment"
                                                   : NULL;
    if (spec->type != 's')
        return refuse_type(vm, value, spec);
    if (refused)
        return vm_fail(vm, ValueError, "%s not allowed in string format specifier", refused);
    format_text(buffer, text_of(value), spec);
    return true;
}

static bool append_real(VM *vm, Buffer *buffer, Value value, const FormatSpec *spec) {
    double number;
    if (!has_type_among(spec, "eEfFgGn%"))
        return refuse_type(vm, value, spec);
    if (real_operand(vm, value, &number) < 0)
        return false;
    format_double(buffer, number, spec);
    return true;
}

static bool append_int(VM *vm, Buffer *buffer, Value value, const FormatSpec *spec) {
    if (!has_type_among(spec, "bcdnoxX"))
        return append_real(vm, buffer, value, spec);
    if (spec->precision >= 0 || spec->no_negative_zero)
        return vm_fail(vm, ValueError, "%s not allowed in integer format specifier",
                       spec->precision >= 0 ? "Precision" : "Negative zero coercion (z)");
    if (spec->type != 'c')
        return format_integer(vm, buffer, value, spec);
    if (spec->sign || spec->alternate)
        return vm_fail(vm, ValueError, "%s not allowed with integer format specifier 'c'",
                       spec->sign ? "Sign" : "Alternate form (#)");
    uint32_t character;
    if (!format_read_character(vm, value, CODE_POINT_MAX + 1, &character))
        return false;
    char bytes[UTF8_MAX_WIDTH];
    format_text(buffer, (Text){bytes, utf8_encode(character, bytes), true}, spec);
    return true;
}

static bool append_complex(VM *vm, Buffer *buffer, Value value, const FormatSpec *spec) {
    if (!has_type_among(spec, "eEfFgGn"))
        return refuse_type(vm, value, spec);
    if (spec->fill == '0' || spec->align == '=')
        return vm_fail(vm, ValueError, "%s is not allowed in complex format specifier",
                       spec->fill == '0' ? "Zero padding" : "'=' alignment flag");
    format_complex(buffer, as_complex(value)->real, as_complex(value)->imaginary, spec);
    return true;
}

static bool append_builtin(VM *vm, Buffer *buffer, Value value, const char *text, size_t length) {
    if (length == 0)
        return buffer_append_str(vm, buffer, value);
    bool is_str = value_is_str(value), is_int = value_is_int(value);
    FormatSpec spec;
    Error error;
    if (!format_spec_parse(&spec, text, length,
                           is_str   ? 's'
                           : is_int ? 'd'
                                    : 0,
                           is_str ? '<' : '>', value_type_name(vm, value), &error))
        return vm_fail(vm, ValueError, "%s", error.message);
    if (!is_str && spec.precision > INT32_MAX)
        return vm_fail(vm, ValueError, "precision too big");
    return (is_str                  ? append_str
            : is_int                ? append_int
            : value_is_float(value) ? append_real
                                    : append_complex)(vm, buffer, value, &spec);
}

static Value format_builtin(VM *vm, Value value, const Str *spec) {
    Buffer buffer = vm_buffer(vm);
    append_builtin(vm, &buffer, value, spec->bytes, spec->length);
    return str_from_buffer(vm, &buffer);
}

Value format_method(NATIVE_PARAMETERS) {
    return format_builtin(vm, self, as_str(args[0]));
}

static bool is_formatted_here(Value value) {
    return value.tag == TAG_INT || value.tag == TAG_FLOAT || value_is_exactly(value, &str_type);
}

static Value call_format_method(VM *vm, Value value, const char *text, size_t length) {
    Value result = str_new(vm, text, length);
    if (!value_is_empty(result))
        value_replace(vm, &result, value_call_special(vm, value, NAME(vm, __format__), &result, 1));
    if (!vm_failed(vm) && !value_is_str(result)) {
        const char *type_name = value_is_empty(result) ? "nothing" : value_type_name(vm, result);
        value_replace(vm, &result, vm_raise(vm, TypeError, "__format__ must return a str, not %s", type_name));
    }
    return result;
}

Value value_format(VM *vm, Value value, const Str *spec) {
    if (!is_formatted_here(value))
        return call_format_method(vm, value, spec ? spec->bytes : "", spec ? spec->length : 0);
    return spec && spec->length > 0 ? format_builtin(vm, value, spec) : value_str(vm, value);
}

bool buffer_append_formatted(VM *vm, Buffer *buffer, Value value, const char *spec, size_t length) {
    if (is_formatted_here(value))
        return append_builtin(vm, buffer, value, spec, length);
    Value text = call_format_method(vm, value, spec, length);
    if (value_is_empty(text))
        return false;
    buffer_append(buffer, as_str(text)->bytes, as_str(text)->length);
    value_release(vm, text);
    return true;
}

Value value_convert(VM *vm, Value value, uint32_t conversion) {
    if (conversion == 's')
        return value_str(vm, value);
    if (conversion != 'r' && conversion != 'a')
        return vm_raise(vm, ValueError,
                        conversion - '!' < 94 ? "Unknown conversion specifier %c"
                                              : "Unknown conversion specifier \\x%x",
                        conversion);
    Value text = value_repr(vm, value);
    if (conversion == 'r' || value_is_empty(text) || str_is_ascii(as_str(text)))
        return text;
    value_replace(vm, &text, str_encode(vm, as_str(text), "ascii", "backslashreplace"));
    if (!value_is_empty(text))
        value_replace(vm, &text, str_new(vm, as_bytes(text)->bytes, as_bytes(text)->length));
    return text;
}
