#include "lang/base/buffer.h"

#include "lang/base/array.h"

#include <stdio.h>
#include <string.h>

char *buffer_extend(Buffer *buffer, size_t length) {
    if (!buffer->failed && buffer->capacity - buffer->length <= length)
        buffer->failed = length == SIZE_MAX || !array_grow(buffer->allocator, &buffer->bytes, &buffer->capacity,
                                                           buffer->length, length < 32 ? 32 : length + 1, 1);
    if (buffer->failed)
        return NULL;
    buffer->length += length;
    buffer->bytes[buffer->length] = '\0';
    return buffer->bytes + buffer->length - length;
}

void buffer_append(Buffer *buffer, const void *bytes, size_t length) {
    char *room = buffer_extend(buffer, length);
    if (room && length)
        memcpy(room, bytes, length);
}

void buffer_append_byte(Buffer *buffer, char byte) {
    buffer_append(buffer, &byte, 1);
}

void buffer_append_text(Buffer *buffer, const char *text) {
    buffer_append(buffer, text, strlen(text));
}

void buffer_vprintf(Buffer *buffer, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, arguments);
    char *room = buffer_extend(buffer, length < 0 ? SIZE_MAX : (size_t)length);
    if (room)
        vsnprintf(room, (size_t)length + 1, format, again);
    va_end(again);
}

void buffer_printf(Buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}

void buffer_free(Buffer *buffer) {
    memory_free(buffer->allocator, buffer->bytes, buffer->capacity);
    *buffer = (Buffer){.allocator = buffer->allocator};
}
