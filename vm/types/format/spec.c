#include "vm/types/format/spec.h"

#include "vm/types/number/float_text.h"
#include "vm/types/text/utf8.h"

#include <math.h>
#include <string.h>

static bool is_one_of(uint32_t character, const char *choices) {
    return character && character < 0x80 && strchr(choices, (int)character);
}

/* Steps past the next character if it is one of `choices`, and gives it, or 0. */
static char accept(const char **cursor, const char *end, const char *choices) {
    return *cursor < end && is_one_of((unsigned char)**cursor, choices) ? *(*cursor)++ : 0;
}

static bool parse_size(const char **cursor, const char *end, int64_t *size, Error *error) {
    *size = 0;
    for (; *cursor < end && **cursor >= '0' && **cursor <= '9'; ++*cursor)
        if (__builtin_mul_overflow(*size, 10, size) || __builtin_add_overflow(*size, **cursor - '0', size))
            return error_set(error, ERROR_VALUE, "Too many decimal digits in format string");
    return true;
}

static bool check_grouping(const FormatSpec *spec, Error *error) {
    if (!spec->grouping || !spec->type || is_one_of(spec->type, spec->grouping == '_' ? "deEfFgG%boxX" : "deEfFgG%"))
        return true;
    if (spec->type > ' ' && spec->type < 0x80)
        return error_set(error, ERROR_VALUE, "Cannot specify '%c' with '%c'.", spec->grouping, (char)spec->type);
    return error_set(error, ERROR_VALUE, "Cannot specify '%c' with '\\x%x'.", spec->grouping, spec->type);
}

bool format_spec_parse(FormatSpec *spec, const char *text, size_t length, char default_type, char default_align,
                       const char *type_name, Error *error) {
    *spec = (FormatSpec){.fill = ' ', .type = default_type, .precision = -1};
    const char *cursor = text, *end = text + length;
    bool has_fill = length > 0 && utf8_width(*text) < length && is_one_of(text[utf8_width(*text)], "<>=^");
    if (has_fill)
        spec->fill = utf8_next(&cursor);
    spec->align = accept(&cursor, end, "<>=^");
    spec->sign = accept(&cursor, end, "+- ");
    spec->no_negative_zero = accept(&cursor, end, "z");
    spec->alternate = accept(&cursor, end, "#");
    if (!has_fill && accept(&cursor, end, "0")) {
        spec->fill = '0';
        default_align = default_align == '>' ? '=' : default_align;
    }
    if (!spec->align)
        spec->align = default_align;
    if (!parse_size(&cursor, end, &spec->width, error))
        return false;
    spec->grouping = accept(&cursor, end, ",_");
    if (spec->grouping && accept(&cursor, end, spec->grouping == ',' ? "_" : ","))
        return error_set(error, ERROR_VALUE, "Cannot specify both ',' and '_'.");
    if (accept(&cursor, end, ".")) {
        const char *digits = cursor;
        if (!parse_size(&cursor, end, &spec->precision, error))
            return false;
        if (cursor == digits)
            return error_set(error, ERROR_VALUE, "Format specifier missing precision");
    }
    if (cursor < end)
        spec->type = utf8_next(&cursor);
    if (cursor < end)
        return error_set(error, ERROR_VALUE, "Invalid format specifier '%.*s' for object of type '%s'",
                         (int)utf8_offset(text, length, 80), text, type_name);
    return check_grouping(spec, error);
}

/* Opens a gap of `size` bytes at `at`, and gives its address, or NULL. */
static char *open_gap(Buffer *buffer, size_t at, size_t size) {
    size_t tail = buffer->length - at;
    if (size == 0 || !buffer_extend(buffer, size))
        return NULL;
    memmove(buffer->bytes + at + size, buffer->bytes + at, tail);
    return buffer->bytes + at;
}

static void insert_fill(Buffer *buffer, size_t at, uint32_t fill, size_t count) {
    char bytes[UTF8_MAX_WIDTH];
    size_t width = utf8_encode(fill, bytes), size;
    char *gap = open_gap(buffer, at, __builtin_mul_overflow(width, count, &size) ? SIZE_MAX : size);
    if (gap && width == 1)
        memset(gap, bytes[0], count);
    for (size_t i = 0; gap && width > 1 && i < count; i++)
        memcpy(gap + i * width, bytes, width);
}

void format_pad(Buffer *buffer, size_t start, size_t count, const FormatSpec *spec) {
    if ((size_t)spec->width <= count)
        return;
    size_t padding = spec->width - count;
    size_t before = spec->align == '<' ? 0 : spec->align == '^' ? padding / 2 : padding;
    insert_fill(buffer, start, spec->fill, before);
    insert_fill(buffer, buffer->length, spec->fill, padding - before);
}

/* Puts separators among the leading digits, after adding zeros until the number is `least_width` wide. */
static void group_digits(Buffer *buffer, size_t start, int64_t least_width, const FormatSpec *spec) {
    bool by_fours = is_one_of(spec->type, "boxX");
    size_t group = by_fours ? 4 : 3, length = buffer->length - start;
    size_t digits = by_fours ? length : strspn(buffer->bytes + start, "0123456789");
    if (digits == 0)
        return;
    size_t width = digits + (digits - 1) / group;
    if (least_width > 0 && (size_t)least_width > width + (length - digits))
        width = least_width - (length - digits);
    width += width % (group + 1) == 0; /* A number never starts with a separator. */
    char *first = open_gap(buffer, start, width - digits);
    for (size_t i = 0, zeros = width - width / (group + 1) - digits, read = width - digits; first && i < width; i++) {
        if ((width - i) % (group + 1) == 0)
            first[i] = spec->grouping;
        else
            first[i] = zeros ? (zeros--, '0') : first[read++];
    }
}

void format_lay_out_number(Buffer *buffer, size_t start, bool negative, const char *prefix, const FormatSpec *spec) {
    if (buffer->failed)
        return;
    char sign = negative ? '-' : spec->sign == '-' ? 0 : spec->sign;
    size_t prefix_length = strlen(prefix), head = (sign != 0) + prefix_length;
    if (spec->grouping)
        group_digits(buffer, start, spec->fill == '0' && spec->align == '=' ? spec->width - (int64_t)head : 0, spec);
    size_t count = head + utf8_count(buffer->bytes + start, buffer->length - start);
    if (spec->align == '=')
        format_pad(buffer, start, count, spec);
    char *gap = open_gap(buffer, start, head);
    if (gap && sign)
        *gap++ = sign;
    for (size_t i = 0; gap && i < prefix_length; i++)
        gap[i] = prefix[i];
    if (spec->align != '=')
        format_pad(buffer, start, count, spec);
}

static void format_real_part(Buffer *buffer, double number, const FormatSpec *spec, bool dot_zero) {
    FloatStyle style = {(char)spec->type, spec->precision < 0 ? 6 : spec->precision, spec->alternate, false};
    switch (spec->type) {
    case 0:
        style.type = spec->precision < 0 ? 'r' : 'g';
        style.dot_zero = dot_zero;
        break;
    case 'n': style.type = 'g'; break;
    case '%':
        style.type = 'f';
        number *= 100;
        break;
    }
    size_t start = buffer->length;
    float_append_magnitude(buffer, number, style);
    if (spec->type == '%')
        buffer_append_byte(buffer, '%');
    bool negative = signbit(number) && !isnan(number);
    if (spec->no_negative_zero && isfinite(number) && !buffer->failed) {
        char after_zeros = buffer->bytes[start + strspn(buffer->bytes + start, "0.")];
        negative &= after_zeros >= '1' && after_zeros <= '9';
    }
    format_lay_out_number(buffer, start, negative, "", spec);
}

void format_double(Buffer *buffer, double number, const FormatSpec *spec) {
    format_real_part(buffer, number, spec, true);
}

void format_complex(Buffer *buffer, double real, double imaginary, const FormatSpec *spec) {
    FormatSpec part = *spec;
    part.width = 0;
    size_t start = buffer->length;
    bool shows_real = spec->type || real != 0 || signbit(real), parentheses = shows_real && !spec->type;
    buffer_append_text(buffer, parentheses ? "(" : "");
    if (shows_real) {
        format_real_part(buffer, real, &part, false);
        part.sign = '+';
    }
    format_real_part(buffer, imaginary, &part, false);
    buffer_append_text(buffer, parentheses ? "j)" : "j");
    format_pad(buffer, start, buffer->length - start, spec);
}
