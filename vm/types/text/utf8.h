/* UTF-8 as `str` stores it: always well formed, except that a lone surrogate is kept as its three-byte form.
 * Byte order is then code point order, and a byte search never matches inside a character. */
#pragma once

#include "lang/base/buffer.h"

enum { UTF8_MAX_WIDTH = 4, CODE_POINT_MAX = 0x10FFFF, REPLACEMENT_CHARACTER = 0xFFFD };

static inline bool utf8_is_continuation(char byte) {
    return (byte & 0xC0) == 0x80;
}

static inline bool is_surrogate(uint32_t code_point) {
    return code_point - 0xD800 < 0x800;
}

/* The width of the character that starts with `lead`. */
static inline size_t utf8_width(char lead) {
    unsigned char byte = lead;
    return byte < 0x80 ? 1 : byte < 0xE0 ? 2 : byte < 0xF0 ? 3 : 4;
}

/* Reads the character at `*cursor` and steps past it. */
static inline uint32_t utf8_next(const char **cursor) {
    const char *bytes = *cursor;
    size_t width = utf8_width(*bytes);
    *cursor += width;
    if (width == 1)
        return *bytes;
    uint32_t code_point = *bytes & (0x7F >> width);
    for (size_t i = 1; i < width; i++)
        code_point = code_point << 6 | (bytes[i] & 0x3F);
    return code_point;
}

/* Steps back to the character before `*cursor` and reads it. */
static inline uint32_t utf8_previous(const char **cursor) {
    while (utf8_is_continuation(*--*cursor)) {
    }
    const char *start = *cursor;
    return utf8_next(&start);
}

/* Gives the width written. */
size_t utf8_encode(uint32_t code_point, char bytes[UTF8_MAX_WIDTH]);
void utf8_append(Buffer *buffer, uint32_t code_point);

size_t utf8_count(const char *bytes, size_t length);

/* The byte offset of character `index`, or `length` if there are not that many. */
size_t utf8_offset(const char *bytes, size_t length, size_t index);

/* The first thing in some bytes that is not strict UTF-8. `reason` is NULL if there is none. */
typedef struct Utf8Fault {
    size_t start, end;
    const char *reason;
} Utf8Fault;

Utf8Fault utf8_check(const char *bytes, size_t length);
