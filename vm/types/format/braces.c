/* `str.format`: templates with fields in braces, `{name.attribute[key]!conversion:spec}`. */
#include "vm/types/collection/tuple.h"
#include "vm/types/format/format.h"
#include "vm/types/text/text.h"

typedef struct Filler {
    VM *vm;
    const Value *args;
    size_t count;
    const Tuple *keywords;
    Value mapping; /* For format_map, in place of the three above. */
    size_t next_automatic;
    bool numbered_by_hand;
} Filler;

/* The first of `stops` from `cursor`, or `end`. */
static const char *scan_to(const char *cursor, const char *end, const char *stops) {
    for (; cursor < end; cursor++)
        for (const char *stop = stops; *stop; stop++)
            if (*cursor == *stop)
                return cursor;
    return end;
}

/* A number if the text is all digits, and else a str. */
static Value key_from(VM *vm, const char *start, const char *end) {
    int64_t number = 0;
    for (const char *cursor = start; cursor < end; cursor++) {
        if (*cursor < '0' || *cursor > '9')
            return str_new(vm, start, end - start);
        if (__builtin_mul_overflow(number, 10, &number) || __builtin_add_overflow(number, *cursor - '0', &number))
            return vm_raise(vm, ValueError, "Too many decimal digits in format string");
    }
    return value_int(number);
}

static Value positional_argument(Filler *filler, size_t index, bool automatic) {
    VM *vm = filler->vm;
    if (automatic && filler->numbered_by_hand)
        return vm_raise(vm, ValueError, "cannot switch from manual field specification to automatic field numbering");
    if (!automatic && filler->next_automatic > 0)
        return vm_raise(vm, ValueError, "cannot switch from automatic field numbering to manual field specification");
    filler->numbered_by_hand = !automatic;
    index = automatic ? filler->next_automatic++ : index;
    if (!value_is_empty(filler->mapping))
        return vm_raise(vm, ValueError, "Format string contains positional fields");
    if (index >= filler->count)
        return vm_raise(vm, IndexError, "Replacement index %zu out of range for positional args tuple", index);
    return value_retain(filler->args[index]);
}

static Value named_argument(Filler *filler, Value name) {
    if (!value_is_empty(filler->mapping))
        return value_get_item(filler->vm, filler->mapping, name);
    for (size_t i = 0; filler->keywords && i < filler->keywords->count; i++)
        if (str_equal(as_str(filler->keywords->items[i]), as_str(name)))
            return value_retain(filler->args[filler->count + i]);
    return vm_raise_with(filler->vm, KeyError, name);
}

/* Follows the `.attribute` or `[key]` at `*cursor`. */
static Value follow(VM *vm, Value value, const char **cursor, const char *end) {
    bool is_item = **cursor == '[';
    if (!is_item && **cursor != '.')
        return vm_raise(vm, ValueError, "Only '.' or '[' may follow ']' in format field specifier");
    const char *start = *cursor + 1, *stop = scan_to(start, end, is_item ? "]" : ".[");
    if (is_item && stop == end)
        return vm_raise(vm, ValueError, "Missing ']' in format string");
    if (start == stop)
        return vm_raise(vm, ValueError, "Empty attribute in format string");
    *cursor = stop + is_item;
    Value result = is_item ? key_from(vm, start, stop) : str_new(vm, start, stop - start);
    if (!value_is_empty(result))
        value_replace(vm, &result,
                      is_item ? value_get_item(vm, value, result) : value_get_attribute(vm, value, as_str(result)));
    return result;
}

static Value field_value(Filler *filler, const char *start, const char *end) {
    VM *vm = filler->vm;
    const char *cursor = scan_to(start, end, ".[");
    Value value = key_from(vm, start, cursor);
    if (value.tag == TAG_INT)
        value = positional_argument(filler, value.integer, cursor == start);
    else if (!value_is_empty(value))
        value_replace(vm, &value, named_argument(filler, value));
    while (cursor < end && !value_is_empty(value))
        value_replace(vm, &value, follow(vm, value, &cursor, end));
    return value;
}

typedef struct Field {
    const char *name, *name_end, *spec, *end; /* `end` is at the closing brace. */
    uint32_t conversion;
    bool has_conversion, nested;
} Field;

static bool parse_field(VM *vm, const char *cursor, const char *end, Field *field) {
    *field = (Field){.name = cursor};
    while ((cursor = scan_to(cursor, end, "}:![{")) < end && *cursor == '[')
        cursor = scan_to(cursor, end, "]");
    if (cursor == end || *cursor == '{')
        return vm_fail(vm, ValueError,
                       cursor == end ? "expected '}' before end of string" : "unexpected '{' in field name");
    field->name_end = cursor;
    if ((field->has_conversion = *cursor == '!')) {
        if (++cursor == end)
            return vm_fail(vm, ValueError, "end of string while looking for conversion specifier");
        field->conversion = utf8_next(&cursor);
        if (cursor < end && *cursor != '}' && *cursor != ':')
            return vm_fail(vm, ValueError, "expected ':' after conversion specifier");
    }
    field->spec = cursor += cursor < end && *cursor == ':';
    for (size_t open = 1; (cursor = scan_to(cursor, end, "}{")) < end; cursor++) {
        field->nested |= *cursor == '{';
        if ((open += *cursor == '{' ? 1 : -1) == 0) {
            field->end = cursor;
            return true;
        }
    }
    return vm_fail(vm, ValueError, "unmatched '{' in format spec");
}

static bool fill(Filler *filler, Buffer *buffer, const char *cursor, const char *end, int depth);

static bool fill_field(Filler *filler, Buffer *buffer, const Field *field, int depth) {
    VM *vm = filler->vm;
    Value value = field_value(filler, field->name, field->name_end);
    if (field->has_conversion && !value_is_empty(value))
        value_replace(vm, &value, value_convert(vm, value, field->conversion));
    if (value_is_empty(value))
        return false;
    bool filled;
    if (field->nested) {
        Buffer spec = vm_buffer(vm);
        filled = fill(filler, &spec, field->spec, field->end, depth + 1) && buffer_check(vm, &spec) &&
                 buffer_append_formatted(vm, buffer, value, spec.bytes, spec.length);
        buffer_free(&spec);
    } else {
        filled = buffer_append_formatted(vm, buffer, value, field->spec, field->end - field->spec);
    }
    value_release(vm, value);
    return filled;
}

static bool fill(Filler *filler, Buffer *buffer, const char *cursor, const char *end, int depth) {
    VM *vm = filler->vm;
    if (depth > 1)
        return vm_fail(vm, ValueError, "Max string recursion exceeded");
    while (cursor < end) {
        const char *brace = scan_to(cursor, end, "{}");
        bool doubled = end - brace > 1 && brace[1] == brace[0];
        buffer_append(buffer, cursor, brace - cursor + doubled);
        Field field;
        if (brace == end || doubled)
            cursor = brace + 2 * doubled;
        else if (*brace == '}' || brace + 1 == end)
            return vm_fail(vm, ValueError, "Single '%c' encountered in format string", *brace);
        else if (parse_field(vm, brace + 1, end, &field) && fill_field(filler, buffer, &field, depth))
            cursor = field.end + 1;
        else
            return false;
    }
    return true;
}

static Value fill_template(Filler *filler, const Str *template) {
    Buffer buffer = vm_buffer(filler->vm);
    fill(filler, &buffer, template->bytes, template->bytes + template->length, 0);
    return str_from_buffer(filler->vm, &buffer);
}

Value str_format(NATIVE_PARAMETERS) {
    return fill_template(&(Filler){vm, args, count, keywords}, as_str(self));
}

Value str_format_map(NATIVE_PARAMETERS) {
    return fill_template(&(Filler){vm, .mapping = args[0]}, as_str(self));
}
