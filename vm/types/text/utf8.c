#include "vm/types/text/utf8.h"

#include <string.h>

#define HIGH_BITS UINT64_C(0x8080808080808080)

static uint64_t load_word(const char *bytes) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

size_t utf8_encode(uint32_t code_point, char bytes[UTF8_MAX_WIDTH]) {
    if (code_point < 0x80) {
        bytes[0] = (char)code_point;
        return 1;
    }
    size_t width = code_point < 0x800 ? 2 : code_point < 0x10000 ? 3 : 4;
    for (size_t i = width - 1; i > 0; i--, code_point >>= 6)
        bytes[i] = (char)(0x80 | (code_point & 0x3F));
    bytes[0] = (char)(0xFF00 >> width | code_point);
    return width;
}

void utf8_append(Buffer *buffer, uint32_t code_point) {
    char bytes[UTF8_MAX_WIDTH];
    buffer_append(buffer, bytes, utf8_encode(code_point, bytes));
}

size_t utf8_count(const char *bytes, size_t length) {
    size_t continuations = 0, i = 0;
    for (; i + 8 <= length; i += 8) {
        uint64_t word = load_word(bytes + i);
        uint64_t marks = (word & ~(word << 1) & HIGH_BITS) >> 7;
        continuations += marks * UINT64_C(0x0101010101010101) >> 56;
    }
    for (; i < length; i++)
        continuations += utf8_is_continuation(bytes[i]);
    return length - continuations;
}

size_t utf8_offset(const char *bytes, size_t length, size_t index) {
    size_t offset = 0;
    for (; index > 0 && offset < length; index--)
        offset += utf8_width(bytes[offset]);
    return offset;
}

Utf8Fault utf8_check(const char *bytes, size_t length) {
    for (size_t i = 0; i < length;) {
        if (i + 8 <= length && !(load_word(bytes + i) & HIGH_BITS)) {
            i += 8;
            continue;
        }
        unsigned char lead = bytes[i];
        if (lead >= 0x80 && (lead < 0xC2 || lead > 0xF4))
            return (Utf8Fault){i, i + 1, "invalid start byte"};
        /* The second byte's range rules out overlong forms, surrogates and what lies past the last code point. */
        unsigned char low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
        unsigned char high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
        size_t end = i + utf8_width((char)lead);
        for (size_t next = i + 1; next < end; next++, low = 0x80, high = 0xBF) {
            if (next == length)
                return (Utf8Fault){i, next, "unexpected end of data"};
            if ((unsigned char)bytes[next] < low || (unsigned char)bytes[next] > high)
                return (Utf8Fault){i, next, "invalid continuation byte"};
        }
        i = end;
    }
    return (Utf8Fault){length, length, NULL};
}
