#include "lang/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Drops the last character if it is not ASCII, since the cut may have split it. */
static void mend_cut(char *message) {
    size_t end = strlen(message);
    while (end > 0 && (message[end - 1] & 0xC0) == 0x80)
        end--;
    if (end > 0 && (message[end - 1] & 0x80))
        end--;
    message[end] = '\0';
}

__attribute__((format(printf, 4, 0))) static void fill(Error *error, ErrorKind kind, SourceSpan span,
                                                       const char *format, va_list arguments) {
    Error filled = {.kind = kind, .span = span}; /* An argument may point into the old message. */
    if (vsnprintf(filled.message, sizeof filled.message, format, arguments) >= ERROR_MESSAGE_SIZE)
        mend_cut(filled.message);
    *error = filled;
}

bool error_set(Error *error, ErrorKind kind, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fill(error, kind, (SourceSpan){0}, format, arguments);
    va_end(arguments);
    return false;
}

bool error_set_at(Error *error, ErrorKind kind, SourceSpan span, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fill(error, kind, span, format, arguments);
    va_end(arguments);
    return false;
}

bool error_out_of_memory(Error *error) {
    return error_set(error, ERROR_MEMORY, "out of memory");
}
