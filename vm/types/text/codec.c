/* Encodings. The UTFs, ASCII and Latin-1 are done here, those of backslashes by `codecs`, and all others by iconv.
 * That loads modules, which a static program or a bare root lacks, so no file format may depend on it. */
#include "vm/types/collection/dict.h"
#include "vm/types/text/text.h"

#include <errno.h>
#include <iconv.h>

typedef enum Scheme {
    SCHEME_UTF8,
    SCHEME_UTF8_MARKED,
    SCHEME_ASCII,
    SCHEME_LATIN1,
    SCHEME_UTF16,
    SCHEME_UTF32,
    SCHEME_OTHER
} Scheme;

typedef struct Codec {
    VM *vm;
    Scheme scheme;
    const char *name, *errors;
    char bare_name[32]; /* In lower case, with only its letters and digits. */
    bool is_big_endian;
    iconv_t converter;
    const char *input, *end;
    Buffer output;
} Codec;

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

static Codec codec_new(VM *vm, const char *encoding, const char *errors, const char *input, size_t length) {
    static const struct {
        const char *bare_name, *name;
        Scheme scheme;
    } known[] = {
        {"utf8", "utf-8", SCHEME_UTF8},         {"utf8sig", "utf-8", SCHEME_UTF8_MARKED},
        {"ascii", "ascii", SCHEME_ASCII},       {"usascii", "ascii", SCHEME_ASCII},
        {"latin1", "latin-1", SCHEME_LATIN1},   {"iso88591", "latin-1", SCHEME_LATIN1},
        {"utf16", "utf-16", SCHEME_UTF16},      {"utf32", "utf-32", SCHEME_UTF32},
        {"utf16le", "utf-16-le", SCHEME_UTF16}, {"utf32le", "utf-32-le", SCHEME_UTF32},
        {"utf16be", "utf-16-be", SCHEME_UTF16}, {"utf32be", "utf-32-be", SCHEME_UTF32},
    };
    Codec codec = {vm,
                   SCHEME_OTHER,
                   encoding ? encoding : "utf-8",
                   errors ? errors : "strict",
                   .input = input,
                   .end = input + length,
                   .output = vm_buffer(vm)};
    size_t kept = 0;
    for (const char *letter = codec.name; *letter && kept + 1 < sizeof codec.bare_name; letter++)
        if ((unsigned)(*letter - '0') < 10 || (unsigned)((*letter | 0x20) - 'a') < 26)
            codec.bare_name[kept++] = (char)(*letter | 0x20);
    for (size_t i = 0; i < COUNT_OF(known) && codec.scheme == SCHEME_OTHER; i++) {
        if (strcmp(codec.bare_name, known[i].bare_name) == 0) {
            codec.scheme = known[i].scheme;
            codec.name = known[i].name;
            codec.is_big_endian = strstr(codec.name, "-be");
        }
    }
    return codec;
}

static bool handles_by(const Codec *codec, const char *handler) {
    return strcmp(codec->errors, handler) == 0;
}

/* Raises for a fault that no handler took. `message` and `object` are consumed. */
static bool fail(Codec *codec, ExceptionKind kind, Value message, Value object, size_t start, size_t end,
                 const char *reason) {
    VM *vm = codec->vm;
    if (!handles_by(codec, "strict") && strncmp(codec->errors, "surrogate", 9) != 0)
        vm_raise(vm, LookupError, "unknown error handler name '%s'", codec->errors);
    else if (!vm_failed(vm))
        vm_raise_with(vm, kind, message);
    if (vm_exception_is(vm, kind)) {
        ExceptionObject *exception = vm_take_exception(vm);
        Dict *details = object_dict(vm, &exception->header);
        if (details && dict_set_text(vm, details, "encoding", str_printf(vm, "%s", codec->name)) &&
            dict_set_text(vm, details, "object", value_retain(object)) &&
            dict_set_text(vm, details, "start", value_int((int64_t)start)) &&
            dict_set_text(vm, details, "end", value_int((int64_t)end)) &&
            dict_set_text(vm, details, "reason", str_from_text(vm, reason)))
            vm_restore_exception(vm, exception);
        else
            object_release(vm, exception);
    }
    value_release(vm, message);
    value_release(vm, object);
    return false;
}

/* Deals with `length` bytes at `*cursor` that do not decode, and steps past them. */
static bool recover_decoding(Codec *codec, const char **cursor, size_t length, const char *reason) {
    const unsigned char *bad = (const unsigned char *)*cursor;
    size_t start = *cursor - codec->input;
    if (handles_by(codec, "surrogatepass") && codec->scheme <= SCHEME_UTF8_MARKED && codec->end - *cursor >= 3 &&
        bad[0] == 0xED && utf8_is_continuation((char)bad[1]) && utf8_is_continuation((char)bad[2])) {
        buffer_append(&codec->output, bad, length = 3);
    } else if (handles_by(codec, "replace")) {
        utf8_append(&codec->output, REPLACEMENT_CHARACTER);
    } else if (handles_by(codec, "surrogateescape")) {
        for (size_t i = 0; i < length; i++)
            utf8_append(&codec->output, 0xDC00 + bad[i]);
    } else if (handles_by(codec, "backslashreplace")) {
        for (size_t i = 0; i < length; i++)
            text_append_escape(&codec->output, bad[i]);
    } else if (!handles_by(codec, "ignore")) {
        VM *vm = codec->vm;
        Value message = length == 1 ? str_printf(vm, "'%s' codec can't decode byte 0x%02x in position %zu: %s",
                                                 codec->name, *bad, start, reason)
                                    : str_printf(vm, "'%s' codec can't decode bytes in position %zu-%zu: %s",
                                                 codec->name, start, start + length - 1, reason);
        return fail(codec, UnicodeDecodeError, message, bytes_new(vm, codec->input, codec->end - codec->input), start,
                    start + length, reason);
    }
    *cursor += length;
    return true;
}

/* Converts from `*cursor` until the end, which gives 0, or a fault, which gives its errno. */
static int convert(Codec *codec, const char **cursor, const char *end) {
    size_t input_left = end - *cursor;
    for (;;) {
        char block[1024], *out = block;
        size_t room = sizeof block;
        int fault = iconv(codec->converter, (char **)cursor, &input_left, &out, &room) == (size_t)-1 ? errno : 0;
        buffer_append(&codec->output, block, out - block);
        if (fault != E2BIG)
            return fault;
    }
}

static bool open_converter(Codec *codec, bool decoding) {
    /* Only the bare name is safe to pass on: iconv reads options after a slash, and takes "" for the locale's own. */
    const char *name = strcmp(codec->bare_name, "shiftjis") == 0 ? "sjis" : codec->bare_name;
    if (strncmp(name, "windows", strlen("windows")) == 0)
        name = memcpy(codec->bare_name + strlen("windows") - 2, "cp", 2);
    codec->converter = iconv_open(decoding ? "UTF-8" : name, decoding ? name : "UTF-8");
    if ((intptr_t)codec->converter != -1 && *name)
        return true;
    if ((intptr_t)codec->converter != -1)
        iconv_close(codec->converter);
    return vm_fail(codec->vm, LookupError, "unknown encoding: %s", codec->name);
}

static void decode_other(Codec *codec) {
    if (!open_converter(codec, true))
        return;
    const char *cursor = codec->input;
    for (int fault; (fault = convert(codec, &cursor, codec->end));)
        if (fault == EINVAL ? !recover_decoding(codec, &cursor, codec->end - cursor, "incomplete multibyte sequence")
                            : !recover_decoding(codec, &cursor, 1, "illegal multibyte sequence"))
            break;
    iconv_close(codec->converter);
    if (!vm_failed(codec->vm) && utf8_check(codec->output.bytes, codec->output.length).reason)
        vm_raise(codec->vm, UnicodeError, "'%s' codec gave a character outside Unicode", codec->name);
}

/* ---- UTF-16 and UTF-32 ---- */

enum {
    MARK_UNIT = 0xFEFF,
    HIGH_SURROGATES = 0xD800,
    LOW_SURROGATES = 0xDC00,
    SURROGATE_BITS = 10,
    FIRST_PAIRED = 0x10000
};

/* Zero for the other schemes. */
static int unit_bytes(const Codec *codec) {
    return codec->scheme == SCHEME_UTF16 ? 2 : codec->scheme == SCHEME_UTF32 ? 4 : 0;
}

/* A name with no byte order stands for text that starts with a mark. */
static bool has_marked_units(const Codec *codec) {
    return unit_bytes(codec) && strlen(codec->bare_name) == strlen("utf16");
}

static uint32_t unit_at(const Codec *codec, const char *bytes) {
    uint32_t unit = 0;
    for (int size = unit_bytes(codec), i = 0; i < size; i++)
        unit = unit << 8 | (unsigned char)bytes[codec->is_big_endian ? i : size - 1 - i];
    return unit;
}

static void append_unit(Codec *codec, uint32_t unit) {
    for (int size = unit_bytes(codec), i = 0; i < size; i++)
        buffer_append_byte(&codec->output, (char)(unit >> 8 * (codec->is_big_endian ? size - 1 - i : i)));
}

static void append_units(Codec *codec, uint32_t character) {
    if (codec->scheme == SCHEME_UTF16 && character >= FIRST_PAIRED) {
        append_unit(codec, HIGH_SURROGATES + ((character - FIRST_PAIRED) >> SURROGATE_BITS));
        character = LOW_SURROGATES + character % (1 << SURROGATE_BITS);
    }
    append_unit(codec, character);
}

/* Gives where the text starts. */
static const char *read_mark(Codec *codec) {
    if (!has_marked_units(codec) || codec->end - codec->input < unit_bytes(codec))
        return codec->input;
    for (int order = 0; order < 2; order++) {
        codec->is_big_endian = order;
        if (unit_at(codec, codec->input) == MARK_UNIT)
            return codec->input + unit_bytes(codec);
    }
    codec->is_big_endian = false;
    return codec->input;
}

static bool decode_unit(Codec *codec, const char **cursor) {
    const size_t size = unit_bytes(codec), left = codec->end - *cursor;
    if (left < size)
        return recover_decoding(codec, cursor, left, "truncated data");
    uint32_t character = unit_at(codec, *cursor), next = left >= 2 * size ? unit_at(codec, *cursor + size) : 0;
    bool opens_pair = codec->scheme == SCHEME_UTF16 && is_surrogate(character) && character < LOW_SURROGATES;
    if (opens_pair && is_surrogate(next) && next >= LOW_SURROGATES) {
        character = FIRST_PAIRED + ((character - HIGH_SURROGATES) << SURROGATE_BITS) + (next - LOW_SURROGATES);
        *cursor += size;
    } else if (character > CODE_POINT_MAX) {
        return recover_decoding(codec, cursor, size, "code point not in range(0x110000)");
    } else if (is_surrogate(character) && !handles_by(codec, "surrogatepass")) {
        return opens_pair && left < 2 * size ? recover_decoding(codec, cursor, left, "unexpected end of data")
                                             : recover_decoding(codec, cursor, size, "illegal surrogate");
    }
    utf8_append(&codec->output, character);
    *cursor += size;
    return true;
}

static void decode_units(Codec *codec) {
    for (const char *cursor = read_mark(codec); cursor < codec->end && decode_unit(codec, &cursor);) {
    }
}

/* ---- Any encoding ---- */

static void decode_single_bytes(Codec *codec) {
    for (const char *cursor = codec->input; cursor < codec->end;) {
        if (codec->scheme == SCHEME_LATIN1 || (unsigned char)*cursor < 0x80)
            utf8_append(&codec->output, (unsigned char)*cursor++);
        else if (!recover_decoding(codec, &cursor, 1, "ordinal not in range(128)"))
            return;
    }
}

static Value decode_utf8(Codec *codec) {
    if (codec->scheme == SCHEME_UTF8_MARKED && codec->end - codec->input >= 3 &&
        !memcmp(codec->input, BYTE_ORDER_MARK, 3))
        codec->input += 3;
    for (const char *cursor = codec->input;;) {
        Utf8Fault fault = utf8_check(cursor, codec->end - cursor);
        if (!fault.reason && cursor == codec->input)
            return str_new(codec->vm, cursor, fault.start);
        buffer_append(&codec->output, cursor, fault.start);
        cursor += fault.start;
        if (!fault.reason || !recover_decoding(codec, &cursor, fault.end - fault.start, fault.reason))
            break;
    }
    return str_from_buffer(codec->vm, &codec->output);
}

static bool is_escaping(const Codec *codec) {
    return codec->scheme == SCHEME_OTHER &&
           (!strcmp(codec->bare_name, "unicodeescape") || !strcmp(codec->bare_name, "rawunicodeescape"));
}

/* Calls the function of `codecs` that gives a value of that type. Consumes `input`. */
static Value escape_by_library(const Codec *codec, const char *function, Value input, const TypeSpec *wanted) {
    VM *vm = codec->vm;
    Value convert = value_is_empty(input) ? input : vm_import_from(vm, "codecs", function);
    Value result = value_is_empty(convert)
                       ? convert
                       : value_call(vm, convert, (Value[]){input, value_bool(codec->bare_name[0] == 'r')}, 2, NULL);
    if (!value_is_empty(result) && !value_is(result, wanted))
        value_replace(vm, &result, vm_raise(vm, TypeError, "codecs.%s did not give a %s", function, wanted->name));
    value_release(vm, convert);
    value_release(vm, input);
    return result;
}

Value str_decode(VM *vm, const char *bytes, size_t length, const char *encoding, const char *errors) {
    Codec codec = codec_new(vm, encoding, errors, length ? bytes : "", length);
    if (codec.scheme <= SCHEME_UTF8_MARKED)
        return decode_utf8(&codec);
    if (is_escaping(&codec))
        return escape_by_library(&codec, "_unescape", bytes_new(vm, codec.input, length), &str_type);
    (codec.scheme == SCHEME_OTHER ? decode_other : unit_bytes(&codec) ? decode_units : decode_single_bytes)(&codec);
    return str_from_buffer(vm, &codec.output);
}

static bool can_encode(const Codec *codec, uint32_t character) {
    return codec->scheme == SCHEME_ASCII    ? character < 0x80
           : codec->scheme == SCHEME_LATIN1 ? character < 0x100
                                            : !is_surrogate(character);
}

static bool fail_encoding(Codec *codec, const Str *text, const char *bad) {
    VM *vm = codec->vm;
    const char *reason = codec->scheme == SCHEME_ASCII    ? "ordinal not in range(128)"
                         : codec->scheme == SCHEME_LATIN1 ? "ordinal not in range(256)"
                         : codec->scheme == SCHEME_OTHER  ? "illegal multibyte sequence"
                                                          : "surrogates not allowed";
    size_t start = utf8_count(text->bytes, bad - text->bytes), end = start + 1;
    Buffer message = vm_buffer(vm);
    uint32_t character = utf8_next(&bad);
    while (bad < codec->end && !can_encode(codec, utf8_next(&bad)))
        end++;
    if (end > start + 1) {
        buffer_printf(&message, "'%s' codec can't encode characters in position %zu-%zu", codec->name, start, end - 1);
    } else {
        buffer_printf(&message, "'%s' codec can't encode character '", codec->name);
        text_append_escape(&message, character);
        buffer_printf(&message, "' in position %zu", start);
    }
    buffer_printf(&message, ": %s", reason);
    return fail(codec, UnicodeEncodeError, str_from_buffer(vm, &message), value_or_none(text), start, end, reason);
}

/* Deals with the character at `*cursor`, which the encoding lacks, and steps past it. */
static bool recover_encoding(Codec *codec, const Str *text, const char **cursor) {
    const char *bad = *cursor;
    uint32_t character = utf8_next(cursor);
    Buffer stand_in = vm_buffer(codec->vm);
    if (handles_by(codec, "surrogateescape") && character - 0xDC80 < 0x80 && !unit_bytes(codec))
        buffer_append_byte(&codec->output, (char)character);
    else if (handles_by(codec, "surrogatepass") && codec->scheme <= SCHEME_UTF8_MARKED)
        utf8_append(&codec->output, character);
    else if (handles_by(codec, "surrogatepass") && unit_bytes(codec))
        append_unit(codec, character);
    else if (handles_by(codec, "replace"))
        buffer_append_byte(&stand_in, '?');
    else if (handles_by(codec, "backslashreplace"))
        text_append_escape(&stand_in, character);
    else if (handles_by(codec, "xmlcharrefreplace"))
        buffer_printf(&stand_in, "&#%u;", character);
    else if (!handles_by(codec, "ignore"))
        return fail_encoding(codec, text, bad);
    codec->output.failed |= stand_in.failed;
    if (codec->scheme == SCHEME_OTHER && stand_in.bytes)
        convert(codec, &(const char *){stand_in.bytes}, stand_in.bytes + stand_in.length);
    else if (unit_bytes(codec))
        for (size_t i = 0; i < stand_in.length; i++)
            append_unit(codec, (unsigned char)stand_in.bytes[i]);
    else
        buffer_append(&codec->output, stand_in.bytes, stand_in.length);
    buffer_free(&stand_in);
    return true;
}

/* Encodes from `*cursor`, and says whether it stopped at a character that the encoding lacks. */
static bool encode_stretch(Codec *codec, const char **cursor) {
    if (codec->scheme == SCHEME_OTHER)
        return convert(codec, cursor, codec->end);
    if (codec->scheme <= SCHEME_UTF8_MARKED) {
        size_t length = utf8_check(*cursor, codec->end - *cursor).start;
        buffer_append(&codec->output, *cursor, length);
        *cursor += length;
        return *cursor < codec->end;
    }
    for (const char *next = *cursor; *cursor < codec->end; *cursor = next) {
        uint32_t character = utf8_next(&next);
        if (!can_encode(codec, character))
            return true;
        if (unit_bytes(codec))
            append_units(codec, character);
        else
            buffer_append_byte(&codec->output, (char)character);
    }
    return false;
}

Value str_encode(VM *vm, const Str *text, const char *encoding, const char *errors) {
    Codec codec = codec_new(vm, encoding, errors, text->bytes, text->length);
    if (str_is_ascii(text) && codec.scheme <= SCHEME_LATIN1 && codec.scheme != SCHEME_UTF8_MARKED)
        return bytes_new(vm, text->bytes, text->length);
    if (is_escaping(&codec))
        return escape_by_library(&codec, "_escape", value_or_none(text), &bytes_type);
    if (codec.scheme == SCHEME_OTHER && !open_converter(&codec, false))
        return VALUE_EMPTY;
    buffer_append_text(&codec.output, codec.scheme == SCHEME_UTF8_MARKED ? BYTE_ORDER_MARK : "");
    if (has_marked_units(&codec))
        append_unit(&codec, MARK_UNIT);
    for (const char *cursor = text->bytes;
         encode_stretch(&codec, &cursor) && recover_encoding(&codec, text, &cursor);) {
    }
    if (codec.scheme == SCHEME_OTHER)
        iconv_close(codec.converter);
    return bytes_from_buffer(vm, &codec.output);
}
