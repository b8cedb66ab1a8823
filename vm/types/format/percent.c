/* `template % arguments`: `%[(key)][flags][width][.precision]type`, for text and for bytes. */
#include "vm/types/collection/tuple.h"
#include "vm/types/format/fields.h"
#include "vm/types/format/format.h"
#include "vm/types/number/int.h"

typedef struct Filler {
    VM *vm;
    Value template; /* A str or a bytes. */
    const char *cursor, *end;
    Value mapping; /* Empty unless the arguments can be one. */
    Value keyed;   /* What the latest key gave, which is then the only argument. */
    const Value *next, *last;
    Buffer output;
} Filler;

static bool accept(Filler *filler, char wanted) {
    bool found = filler->cursor < filler->end && *filler->cursor == wanted;
    filler->cursor += found;
    return found;
}

/* Borrowed. */
static Value next_argument(Filler *filler) {
    if (filler->next == filler->last)
        return vm_raise(filler->vm, TypeError, "not enough arguments for format string");
    return *filler->next++;
}

static bool read_key(Filler *filler) {
    VM *vm = filler->vm;
    if (value_is_empty(filler->mapping))
        return vm_fail(vm, TypeError, "format requires a mapping");
    const char *start = filler->cursor;
    for (size_t open = 1; open > 0; filler->cursor++) {
        if (filler->cursor == filler->end)
            return vm_fail(vm, ValueError, "incomplete format key");
        open += (*filler->cursor == '(') - (*filler->cursor == ')');
    }
    Value key = text_part(vm, filler->template, start, filler->cursor - 1);
    value_replace(vm, &filler->keyed, value_is_empty(key) ? key : value_get_item(vm, filler->mapping, key));
    value_release(vm, key);
    filler->next = &filler->keyed;
    filler->last = filler->next + 1;
    return !value_is_empty(filler->keyed);
}

/* Digits, or a star that takes the next argument. */
static bool read_size(Filler *filler, const char *what, int64_t limit, int64_t *size) {
    bool fits = true;
    *size = 0;
    if (accept(filler, '*')) {
        Value argument = next_argument(filler);
        if (!value_is_int(argument))
            return !vm_failed(filler->vm) && vm_fail(filler->vm, TypeError, "* wants int");
        fits = int_fits_signed(argument, size) && *size != INT64_MIN;
    } else {
        while (fits && filler->cursor < filler->end && (unsigned)(*filler->cursor - '0') < 10)
            fits = !__builtin_mul_overflow(*size, 10, size) &&
                   !__builtin_add_overflow(*size, *filler->cursor++ - '0', size);
    }
    return (fits && *size <= limit) || vm_fail(filler->vm, ValueError, "%s too big", what);
}

static bool read_spec(Filler *filler, FormatSpec *spec) {
    *spec = (FormatSpec){.fill = ' ', .align = '>', .precision = -1};
    bool zeros = false;
    for (; filler->cursor < filler->end && *filler->cursor && strchr("-+ #0", *filler->cursor); filler->cursor++) {
        switch (*filler->cursor) {
        case '-': spec->align = '<'; break;
        case '#': spec->alternate = true; break;
        case '0': zeros = true; break;
        default: spec->sign = spec->sign == '+' ? '+' : *filler->cursor;
        }
    }
    if (!read_size(filler, "width", INT64_MAX, &spec->width))
        return false;
    if (spec->width < 0) {
        spec->width = -spec->width;
        spec->align = '<';
    }
    if (accept(filler, '.')) {
        if (!read_size(filler, "precision", INT32_MAX, &spec->precision))
            return false;
        spec->precision = spec->precision < 0 ? 0 : spec->precision;
    }
    (void)(accept(filler, 'h') || accept(filler, 'l') || accept(filler, 'L'));
    if (filler->cursor == filler->end)
        return vm_fail(filler->vm, ValueError, "incomplete format");
    Text template = text_of(filler->template);
    spec->type = text_next(&template, &filler->cursor);
    if (zeros && spec->align == '>' && spec->type < 0x80 && !strchr("abcrs", (int)spec->type)) {
        spec->fill = '0';
        spec->align = '=';
    }
    return true;
}

static Value as_binary(VM *vm, Value value) {
    Str *name = vm_intern_text(vm, "__bytes__");
    if (name &&
        (value_as_byte_span(value, &(ByteSpan){0}) || value_is_given(type_lookup(vm, value_type(vm, value), name))))
        return bytes_from_value(vm, value);
    return vm_failed(vm)
               ? VALUE_EMPTY
               : vm_raise(vm, TypeError,
                          "%%b requires a bytes-like object, or an object that implements __bytes__, not '%s'",
                          value_type_name(vm, value));
}

static bool append_text(Filler *filler, Value value, const FormatSpec *spec) {
    VM *vm = filler->vm;
    Value text = value_is_str(filler->template)           ? value_convert(vm, value, spec->type)
                 : spec->type == 's' || spec->type == 'b' ? as_binary(vm, value)
                                                          : value_convert(vm, value, 'a');
    if (value_is_empty(text))
        return false;
    format_text(&filler->output, text_of(text), spec);
    value_release(vm, text);
    return true;
}

static bool append_character(Filler *filler, Value value, FormatSpec *spec) {
    VM *vm = filler->vm;
    bool in_str = value_is_str(filler->template);
    spec->precision = -1;
    if (text_is_compatible(filler->template, value) && text_count(value) == 1) {
        format_text(&filler->output, text_of(value), spec);
        return true;
    }
    if (!value_has_unary(vm, UNARY_INDEX, value))
        return vm_fail(vm, TypeError,
                       in_str ? "%%c requires int or char" : "%%c requires an integer in range(256) or a single byte");
    Value integer = value_unary(vm, UNARY_INDEX, value);
    uint32_t character = 0;
    bool read =
        !value_is_empty(integer) && format_read_character(vm, integer, in_str ? CODE_POINT_MAX + 1 : 256, &character);
    value_release(vm, integer);
    char bytes[UTF8_MAX_WIDTH] = {(char)character};
    if (read)
        format_text(&filler->output, (Text){bytes, in_str ? utf8_encode(character, bytes) : 1, in_str}, spec);
    return read;
}

static bool append_integer(Filler *filler, Value value, const FormatSpec *spec) {
    VM *vm = filler->vm;
    if (value_is_int(value))
        return format_integer(vm, &filler->output, value, spec);
    bool decimal = strchr("diu", (int)spec->type);
    UnaryOperator conversion = decimal && value_has_unary(vm, UNARY_INT, value) ? UNARY_INT : UNARY_INDEX;
    if (!value_has_unary(vm, conversion, value))
        return vm_fail(vm, TypeError, "%%%c format: %s is required, not %s", spec->type,
                       decimal ? "a real number" : "an integer", value_type_name(vm, value));
    Value integer = value_unary(vm, conversion, value);
    bool appended = !value_is_empty(integer) && format_integer(vm, &filler->output, integer, spec);
    value_release(vm, integer);
    return appended;
}

static bool fill_field(Filler *filler) {
    FormatSpec spec;
    if ((accept(filler, '(') && !read_key(filler)) || !read_spec(filler, &spec))
        return false;
    Value value = next_argument(filler);
    if (value_is_empty(value))
        return false;
    int type = spec.type > 0 && spec.type < 0x7F ? (int)spec.type : '?';
    if (strchr(value_is_str(filler->template) ? "sra" : "srab", type))
        return append_text(filler, value, &spec);
    if (strchr("diuoxX", type))
        return append_integer(filler, value, &spec);
    if (type == 'c')
        return append_character(filler, value, &spec);
    if (!strchr("feEFgG", type)) {
        Text template = text_of(filler->template);
        size_t offset = filler->cursor - template.bytes;
        return vm_fail(filler->vm, ValueError, "unsupported format character '%c' (0x%x) at index %zu",
                       type < 0x1F ? '?' : type, spec.type,
                       (template.is_wide ? utf8_count(template.bytes, offset) : offset) - 1);
    }
    double number;
    if (!value_to_float(filler->vm, value, &number))
        return false;
    format_double(&filler->output, number, &spec);
    return true;
}

static void fill(Filler *filler) {
    const char *percent;
    while ((percent = memchr(filler->cursor, '%', filler->end - filler->cursor))) {
        buffer_append(&filler->output, filler->cursor, percent - filler->cursor);
        filler->cursor = percent + 1;
        if (accept(filler, '%'))
            buffer_append_byte(&filler->output, '%');
        else if (!fill_field(filler))
            return;
    }
    buffer_append(&filler->output, filler->cursor, filler->end - filler->cursor);
    if (filler->next != filler->last && value_is_empty(filler->mapping))
        vm_raise(filler->vm, TypeError, "not all arguments converted during %s formatting",
                 value_is_str(filler->template) ? "string" : "bytes");
}

Value format_percent(VM *vm, Value template, Value arguments) {
    /* A bytearray is copied, since an argument's methods could change it. */
    Text text = text_of(template);
    Value fixed = value_is(template, &bytearray_type) ? bytes_new(vm, text.bytes, text.length) : value_retain(template);
    if (value_is_empty(fixed))
        return VALUE_EMPTY;
    text = text_of(fixed);
    Filler filler = {vm,
                     fixed,
                     text.bytes,
                     text.bytes + text.length,
                     .next = &arguments,
                     .last = &arguments + 1,
                     .output = vm_buffer(vm)};
    if (value_is_tuple(arguments)) {
        filler.next = as_tuple(arguments)->items;
        filler.last = filler.next + as_tuple(arguments)->count;
    } else if (arguments.tag == TAG_OBJECT && !value_is_str(arguments) && !text_is_compatible(template, arguments) &&
               value_is_given(type_lookup(vm, arguments.object->type, NAME(vm, __getitem__)))) {
        filler.mapping = arguments;
    }
    if (!vm_failed(vm))
        fill(&filler);
    value_release(vm, filler.keyed);
    value_release(vm, fixed);
    return text_from_buffer(vm, template, &filler.output);
}
