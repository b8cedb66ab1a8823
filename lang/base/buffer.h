/* Text or bytes, built piece by piece.
 * A failed allocation sticks: later appends do nothing, so that the writer checks `failed` once, at the end. */
#pragma once

#include "lang/base/allocator.h"

#include <stdarg.h>

/* Borrowed bytes, which a zero need not follow. */
typedef struct ByteSpan {
    const char *bytes;
    size_t length;
} ByteSpan;

/* Starts as `(Buffer){.allocator = allocator}`. Once `bytes` is not NULL, a zero byte follows the last one. */
typedef struct Buffer {
    Allocator *allocator;
    char *bytes;
    size_t length, capacity;
    bool failed;
} Buffer;

/* Lengthens the buffer by `length` bytes for the caller to fill, and gives their address, or NULL. */
char *buffer_extend(Buffer *buffer, size_t length);

void buffer_append(Buffer *buffer, const void *bytes, size_t length);
void buffer_append_byte(Buffer *buffer, char byte);
void buffer_append_text(Buffer *buffer, const char *text);
__attribute__((format(printf, 2, 3))) void buffer_printf(Buffer *buffer, const char *format, ...);
__attribute__((format(printf, 2, 0))) void buffer_vprintf(Buffer *buffer, const char *format, va_list arguments);
void buffer_free(Buffer *buffer);
