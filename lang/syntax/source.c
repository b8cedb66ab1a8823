#include "lang/syntax/source.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

static bool starts_with(const char *text, size_t length, const char *prefix) {
    return length >= strlen(prefix) && memcmp(text, prefix, strlen(prefix)) == 0;
}

static bool copy_lines(Source *source, const char *text, size_t length) {
    for (size_t at = 0; at < length;) {
        unsigned char byte = text[at];
        Extent here = {source->length, source->length + 1};
        if (byte == '\r' || byte == '\n') {
            at += starts_with(text + at, length - at, "\r\n") ? 2 : 1;
            source->text[source->length++] = '\n';
            if (!array_push(source->allocator, &source->line_starts, source->length))
                return error_out_of_memory(source->error);
        } else if (byte >= 0x80) {
            utf8proc_int32_t character;
            utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)text + at, length - at, &character);
            if (size < 0)
                return syntax_error(source, here, "byte 0x%02x is not valid UTF-8: save the file as UTF-8", byte);
            memcpy(source->text + source->length, text + at, size);
            source->length += size;
            at += size;
        } else if (byte == 0) {
            return syntax_error(source, here, "source code cannot contain null bytes");
        } else {
            source->text[source->length++] = text[at++];
        }
    }
    source->text[source->length] = 0;
    return true;
}

bool source_init(Source *source, Allocator *allocator, Error *error, const char *text, size_t length) {
    *source = (Source){.allocator = allocator, .error = error, .capacity = length + 1};
    if (length > SOURCE_SIZE_LIMIT)
        return error_set(error, ERROR_SYNTAX, "source code is longer than %d bytes", SOURCE_SIZE_LIMIT);
    source->text = memory_allocate(allocator, source->capacity);
    if (!source->text || !array_push(allocator, &source->line_starts, 0))
        return error_out_of_memory(error);
    if (starts_with(text, length, "\xff\xfe") || starts_with(text, length, "\xfe\xff"))
        return syntax_error(source, (Extent){0}, "the source is UTF-16: save the file as UTF-8");
    size_t mark = starts_with(text, length, "\xef\xbb\xbf") ? 3 : 0;
    return copy_lines(source, text + mark, length - mark);
}

void source_free(Source *source) {
    memory_free(source->allocator, source->text, source->capacity);
    array_free(source->allocator, &source->line_starts);
}

uint32_t source_line(const Source *source, uint32_t offset) {
    size_t low = 0, high = source->line_starts.count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        if (source->line_starts.items[middle] <= offset)
            low = middle;
        else
            high = middle;
    }
    return low + 1;
}

SourceSpan source_span(const Source *source, Extent range) {
    const uint32_t *starts = source->line_starts.items;
    uint32_t line = source_line(source, range.start), end_line = line;
    if (line < source->line_starts.count && range.end > starts[line])
        end_line = source_line(source, range.end - 1);
    return (SourceSpan){line, range.start - starts[line - 1], end_line, range.end - starts[end_line - 1]};
}

bool source_fail(const Source *source, ErrorKind kind, Extent range, const char *format, ...) {
    if (source->error->kind != ERROR_NONE)
        return false;
    char message[ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return error_set_at(source->error, kind, source_span(source, range), "%s", message);
}
