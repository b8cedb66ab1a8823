/* What `str`, `bytes` and `bytearray` share: most of their methods are written once, on a view of any of the three. */
#pragma once

#include "vm/types/text/bytes.h"
#include "vm/types/text/str.h"
#include "vm/types/text/utf8.h"

/* A bytearray's view holds only until script code next runs, so a method reads its other arguments first. */
typedef struct Text {
    const char *bytes;
    size_t length;
    bool is_wide; /* A str that is not all ASCII. Else each byte is a character. */
} Text;

static inline Text text_of(Value value) {
    if (value_is_str(value))
        return (Text){as_str(value)->bytes, as_str(value)->length, !str_is_ascii(as_str(value))};
    ByteSpan span = {"", 0};
    value_as_byte_span(value, &span);
    return (Text){span.bytes, span.length, false};
}

static inline size_t text_count(Value value) {
    return value_is_str(value) ? as_str(value)->count : text_of(value).length;
}

static inline uint32_t text_next(const Text *text, const char **cursor) {
    return text->is_wide ? utf8_next(cursor) : (unsigned char)*(*cursor)++;
}

static inline uint32_t text_previous(const Text *text, const char **cursor) {
    return text->is_wide ? utf8_previous(cursor) : (unsigned char)*--*cursor;
}

/* Whether `value` can stand beside `self`: a str with a str, and either of the others with either. */
static inline bool text_is_compatible(Value self, Value value) {
    return value_is_str(self) ? value_is_str(value) : value_as_byte_span(value, &(ByteSpan){0});
}

/* The view of such an argument. `complaint` is a str's TypeError, with a `%s` for the type; NULL is the usual one. */
MUST_CHECK bool text_argument(VM *vm, Value self, Value value, const char *complaint, Text *text);

/* These give a value of the same kind as `self`. The first takes a stretch of `self`'s own bytes. */
Value text_part(VM *vm, Value self, const char *start, const char *end);
Value text_from_buffer(VM *vm, Value self, Buffer *buffer);

/* Appends the text between quotes, with the escapes of `repr`. */
void text_append_quoted(Buffer *buffer, Text text);
/* Appends `\xNN`, `\uNNNN` or `\UNNNNNNNN`. */
void text_append_escape(Buffer *buffer, uint32_t character);

/* The first, or the last, place where `needle` lies between `start` and `end`, or NULL. */
const char *text_find(const char *start, const char *end, Text needle);
const char *text_find_last(const char *start, const char *end, Text needle);

/* Slots. */
int64_t text_length(VM *vm, Value self);
Value text_compare(VM *vm, CompareOperator operation, Value self, Value other);
Value text_binary(VM *vm, const TypeSpec *spec, BinaryOperator operation, Value left, Value right);
Value text_get_item(VM *vm, Value self, Value key);
int text_contains(VM *vm, Value self, Value item);
Value text_iterate(VM *vm, Value self);
#define TEXT_OPERATORS (OPERATOR(BINARY_ADD) | OPERATOR(BINARY_MULTIPLY) | OPERATOR(BINARY_MODULO))
#define TEXT_SLOTS                                                                                                     \
    .length = text_length, .compare = text_compare, .get_item = text_get_item, .contains = text_contains,              \
    .iterate = text_iterate

/* Reads a byte's value, from 0 to 255, by __index__. `what` starts the message for one out of range. */
MUST_CHECK bool value_to_byte(VM *vm, Value value, const char *what, char *byte);

/* The variants of the methods. */
enum { AT_START = 1, AT_END = 2, MUST_EXIST = 4 };
enum { TO_LOWER, TO_UPPER, TO_TITLE, TO_FOLDED, TO_CAPITALIZED, TO_SWAPPED };
enum { IS_ALPHANUMERIC, IS_ALPHA, IS_ASCII, IS_DECIMAL, IS_DIGIT, IS_NUMERIC, IS_PRINTABLE, IS_SPACE };

NativeFunction text_method_find, text_method_count, text_method_has_affix, text_method_remove_affix;
NativeFunction text_method_replace, text_method_partition;
NativeFunction text_method_split, text_method_split_lines, text_method_strip, text_method_join;
NativeFunction text_method_change_case, text_method_is_in_case, text_method_is_all;
NativeFunction text_method_justify, text_method_zero_fill, text_method_expand_tabs;

/* clang-format off */
#define TEXT_METHODS                                                                                                   \
    {"capitalize", text_method_change_case, "", .variant = TO_CAPITALIZED},                                            \
    {"center", text_method_justify, "width: int, fillchar = _, /", .variant = AT_START | AT_END},                      \
    {"count", text_method_count, "sub, start = None, end = None, /"},                                                  \
    {"endswith", text_method_has_affix, "suffix, start = None, end = None, /", .variant = AT_END},                     \
    {"expandtabs", text_method_expand_tabs, "tabsize: int = 8"},                                                       \
    {"find", text_method_find, "sub, start = None, end = None, /", .variant = AT_START},                               \
    {"index", text_method_find, "sub, start = None, end = None, /", .variant = AT_START | MUST_EXIST},                 \
    {"isalnum", text_method_is_all, "", .variant = IS_ALPHANUMERIC},                                                   \
    {"isalpha", text_method_is_all, "", .variant = IS_ALPHA},                                                          \
    {"isascii", text_method_is_all, "", .variant = IS_ASCII},                                                          \
    {"isdigit", text_method_is_all, "", .variant = IS_DIGIT},                                                          \
    {"islower", text_method_is_in_case, "", .variant = TO_LOWER},                                                      \
    {"isspace", text_method_is_all, "", .variant = IS_SPACE},                                                          \
    {"istitle", text_method_is_in_case, "", .variant = TO_TITLE},                                                      \
    {"isupper", text_method_is_in_case, "", .variant = TO_UPPER},                                                      \
    {"join", text_method_join, "iterable, /"},                                                                         \
    {"ljust", text_method_justify, "width: int, fillchar = _, /", .variant = AT_END},                                  \
    {"lower", text_method_change_case, "", .variant = TO_LOWER},                                                       \
    {"lstrip", text_method_strip, "chars = None, /", .variant = AT_START},                                             \
    {"partition", text_method_partition, "sep, /", .variant = AT_START},                                               \
    {"removeprefix", text_method_remove_affix, "prefix, /", .variant = AT_START},                                      \
    {"removesuffix", text_method_remove_affix, "suffix, /", .variant = AT_END},                                        \
    {"replace", text_method_replace, "old, new, count: int = -1, /"},                                                  \
    {"rfind", text_method_find, "sub, start = None, end = None, /", .variant = AT_END},                                \
    {"rindex", text_method_find, "sub, start = None, end = None, /", .variant = AT_END | MUST_EXIST},                  \
    {"rjust", text_method_justify, "width: int, fillchar = _, /", .variant = AT_START},                                \
    {"rpartition", text_method_partition, "sep, /", .variant = AT_END},                                                \
    {"rsplit", text_method_split, "sep = None, maxsplit: int = -1", .variant = AT_END},                                \
    {"rstrip", text_method_strip, "chars = None, /", .variant = AT_END},                                               \
    {"split", text_method_split, "sep = None, maxsplit: int = -1", .variant = AT_START},                               \
    {"splitlines", text_method_split_lines, "keepends: int = 0"},                                                      \
    {"startswith", text_method_has_affix, "prefix, start = None, end = None, /", .variant = AT_START},                 \
    {"strip", text_method_strip, "chars = None, /", .variant = AT_START | AT_END},                                     \
    {"swapcase", text_method_change_case, "", .variant = TO_SWAPPED},                                                  \
    {"title", text_method_change_case, "", .variant = TO_TITLE},                                                       \
    {"upper", text_method_change_case, "", .variant = TO_UPPER},                                                       \
    {"zfill", text_method_zero_fill, "width: int, /"}
/* clang-format on */
