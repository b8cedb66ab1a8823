/* The `_json_text` module: reading JSON, and quoting its strings, under `json`. */
#include "vm/types/number/float_text.h"
#include "vm/types/text/utf8.h"
#include "vm/types/types.h"

#include <ctype.h>
#include <stdlib.h>

typedef struct Reader {
    VM *vm;
    const char *start, *at, *end; /* A zero byte is at `end`, so one byte can always be looked at. */
    Value fail, object_hook, pairs_hook, parse_float, parse_int, parse_constant;
    bool strict;
} Reader;

static Value read_value(Reader *reader);

/* `fail` is a function of the message and the position, which raises. */
static Value fail(Reader *reader, const char *message, const char *where) {
    Value args[] = {str_from_text(reader->vm, message), value_int(utf8_count(reader->start, where - reader->start))};
    if (!value_is_empty(args[0]))
        value_release(reader->vm, value_call(reader->vm, reader->fail, args, 2, NULL));
    value_release(reader->vm, args[0]);
    return vm_failed(reader->vm) ? VALUE_EMPTY : vm_raise(reader->vm, ValueError, "%s", message);
}

static char peek(Reader *reader) {
    reader->at += strspn(reader->at, " \t\n\r");
    return *reader->at;
}

static bool accept(Reader *reader, const char *word) {
    bool found = peek(reader) == *word && strncmp(reader->at, word, strlen(word)) == 0;
    reader->at += found ? strlen(word) : 0;
    return found;
}

/* Consumes `owned`. */
static Value through_hook(Reader *reader, Value hook, Value owned) {
    if (value_is_given(hook) && !value_is_empty(owned))
        value_replace(reader->vm, &owned, value_call(reader->vm, hook, &owned, 1, NULL));
    return owned;
}

/* The code unit of the `\uXXXX` at `text`, or -1. */
static int32_t code_unit(const char *text) {
    char digits[5] = "";
    if (text[0] != '\\' || text[1] != 'u' || strspn(text + 2, "0123456789abcdefABCDEF") < 4)
        return -1;
    return strtol(memcpy(digits, text + 2, 4), NULL, 16);
}

static const char escape_letters[] = "\"\\/bfnrt", escaped_bytes[] = "\"\\/\b\f\n\r\t";

static void read_escape(Reader *reader, Buffer *text) {
    const char *letter = reader->at[1] ? strchr(escape_letters, reader->at[1]) : NULL;
    int32_t unit = code_unit(reader->at);
    if (letter) {
        buffer_append_byte(text, escaped_bytes[letter - escape_letters]);
        reader->at += 2;
    } else if (unit < 0) {
        bool is_unit = reader->at[1] == 'u';
        fail(reader, is_unit ? "Invalid \\uXXXX escape" : "Invalid \\escape", reader->at + is_unit);
    } else {
        int32_t low = unit >> 10 == 0xD800 >> 10 ? code_unit(reader->at + 6) : -1;
        bool is_pair = low >> 10 == 0xDC00 >> 10;
        utf8_append(text, is_pair ? 0x10000 + ((unit & 0x3FF) << 10 | (low & 0x3FF)) : unit);
        reader->at += is_pair ? 12 : 6;
    }
}

static Value read_string(Reader *reader) {
    const char *opening = reader->at++;
    Buffer text = vm_buffer(reader->vm);
    while (!vm_failed(reader->vm)) {
        const char *run = reader->at;
        while (*reader->at != '"' && *reader->at != '\\' && (unsigned char)*reader->at >= ' ')
            reader->at++;
        buffer_append(&text, run, reader->at - run);
        if (*reader->at == '"') {
            reader->at++;
            break;
        }
        if (reader->at + (*reader->at == '\\') == reader->end)
            fail(reader, "Unterminated string starting at", opening);
        else if (*reader->at == '\\')
            read_escape(reader, &text);
        else if (reader->strict)
            fail(reader, "Invalid control character at", reader->at);
        else
            buffer_append_byte(&text, *reader->at++);
    }
    return str_from_buffer(reader->vm, &text);
}

static const char *after_digits(const char *text) {
    return text + strspn(text, "0123456789");
}

static Value read_float(Reader *reader, const char *start, Value hook) {
    double number;
    if (value_is_given(hook))
        return through_hook(reader, hook, str_new(reader->vm, start, reader->at - start));
    float_scan(start, reader->at, &number);
    return value_float(number);
}

static Value read_number(Reader *reader) {
    const char *start = reader->at, *digits = start + (*start == '-');
    if (accept(reader, "NaN") || accept(reader, "Infinity") || accept(reader, "-Infinity"))
        return read_float(reader, start, reader->parse_constant);
    const char *whole_end = *digits == '0' ? digits + 1 : after_digits(digits), *end = whole_end;
    if (whole_end == digits)
        return fail(reader, "Expecting value", start);
    if (*end == '.' && isdigit((unsigned char)end[1]))
        end = after_digits(end + 1);
    if (*end == 'e' || *end == 'E') {
        const char *exponent = end + 1 + (end[1] == '+' || end[1] == '-');
        end = isdigit((unsigned char)*exponent) ? after_digits(exponent) : end;
    }
    reader->at = end;
    if (end != whole_end)
        return read_float(reader, start, reader->parse_float);
    if (value_is_given(reader->parse_int))
        return through_hook(reader, reader->parse_int, str_new(reader->vm, start, end - start));
    return int_from_text(reader->vm, start, end - start, 10);
}

static bool read_element(Reader *reader, Value list) {
    return list_append_owned(reader->vm, as_list(list), read_value(reader));
}

static bool read_member(Reader *reader, Value holder) {
    VM *vm = reader->vm;
    if (peek(reader) != '"')
        return !value_is_empty(fail(reader, "Expecting property name enclosed in double quotes", reader->at));
    Value key = read_string(reader);
    if (value_is_empty(key))
        return false;
    Value value = accept(reader, ":") ? read_value(reader) : fail(reader, "Expecting ':' delimiter", reader->at);
    if (value_is_list(holder))
        return list_append_owned(vm, as_list(holder), TUPLE_OF_OWNED(vm, key, value));
    bool stored = !value_is_empty(value) && dict_set(vm, as_dict(holder), key, value);
    value_release(vm, key);
    value_release(vm, value);
    return stored;
}

/* Consumes `holder`, and gives it back filled. */
static Value read_items(Reader *reader, Value holder, bool (*read_item)(Reader *, Value), const char *closing) {
    if (value_is_empty(holder) || accept(reader, closing))
        return holder;
    while (read_item(reader, holder)) {
        if (accept(reader, closing))
            return holder;
        if (!accept(reader, ",")) {
            fail(reader, "Expecting ',' delimiter", reader->at);
            break;
        }
    }
    value_release(reader->vm, holder);
    return VALUE_EMPTY;
}

static Value read_value(Reader *reader) {
    VM *vm = reader->vm;
    if (!vm_check_stack(vm) || !vm_poll(vm))
        return VALUE_EMPTY;
    if (peek(reader) == '"')
        return read_string(reader);
    if (accept(reader, "["))
        return read_items(reader, value_object(list_new(vm, 0)), read_element, "]");
    if (accept(reader, "{")) {
        bool as_pairs = value_is_given(reader->pairs_hook);
        Value holder = as_pairs ? value_object(list_new(vm, 0)) : value_object(dict_new(vm));
        return through_hook(reader, as_pairs ? reader->pairs_hook : reader->object_hook,
                            read_items(reader, holder, read_member, "}"));
    }
    if (accept(reader, "null"))
        return VALUE_NONE;
    if (accept(reader, "true"))
        return VALUE_TRUE;
    return accept(reader, "false") ? VALUE_FALSE : read_number(reader);
}

/* The value that starts at an index, and the index after it. */
NATIVE(json_read) {
    const Str *text = as_str(args[0]);
    size_t index = (size_t)args[1].integer < text->count ? (size_t)args[1].integer : text->count;
    const char *first = text->bytes + str_offset(text, index);
    Reader reader = {vm,      text->bytes, first,          text->bytes + text->length,
                     args[2], args[3],     args[4],        args[5],
                     args[6], args[7],     args[8].integer};
    Value value = read_value(&reader);
    return TUPLE_OF_OWNED(vm, value, value_int(index + utf8_count(first, reader.at - first)));
}

NATIVE(json_quote) {
    const Str *text = as_str(args[0]);
    Buffer quoted = vm_buffer(vm);
    buffer_append_byte(&quoted, '"');
    for (const char *at = text->bytes; at < text->bytes + text->length;) {
        uint32_t point = utf8_next(&at);
        const char *escaped = point && point < 0x80 && point != '/' ? strchr(escaped_bytes, point) : NULL;
        if (escaped)
            buffer_printf(&quoted, "\\%c", escape_letters[escaped - escaped_bytes]);
        else if (point >= ' ' && (point < 0x7F || !args[1].integer))
            utf8_append(&quoted, point);
        else if (point < 0x10000)
            buffer_printf(&quoted, "\\u%04x", point);
        else
            buffer_printf(&quoted, "\\u%04x\\u%04x", 0xD800 + ((point - 0x10000) >> 10), 0xDC00 + (point & 0x3FF));
    }
    buffer_append_byte(&quoted, '"');
    return str_from_buffer(vm, &quoted);
}

const ModuleSpec json_text_module = {
    .name = "_json_text",
    .functions = (const NativeSpec[]){{"read", json_read,
                                       "text: str, index: int, fail, object_hook, pairs_hook, parse_float, parse_int, "
                                       "parse_constant, strict: bool"},
                                      {"quote", json_quote, "text: str, ascii_only: bool"},
                                      {0}},
};
