/* Source text in the one form that the lexer reads: valid UTF-8 with no byte order mark, "\n" line ends, and a zero
 * byte after the last. Places in it are byte offsets, which become lines and columns only when they are shown. */
#pragma once

#include "lang/base/array.h"
#include "lang/base/error.h"

enum { SOURCE_SIZE_LIMIT = 1 << 30 };

typedef struct Extent {
    uint32_t start, end;
} Extent;

typedef struct Source {
    Allocator *allocator;
    Error *error;
    char *text;
    uint32_t length;
    size_t capacity;
    Array(uint32_t) line_starts;
} Source;

/* Copies and checks `text`. The source must be freed whether or not this succeeds. */
MUST_CHECK bool source_init(Source *source, Allocator *allocator, Error *error, const char *text, size_t length);
void source_free(Source *source);

uint32_t source_line(const Source *source, uint32_t offset);
SourceSpan source_span(const Source *source, Extent range);

/* Records an error at `range`, unless one is recorded already, and gives false. */
__attribute__((format(printf, 4, 5), cold)) bool source_fail(const Source *source, ErrorKind kind, Extent range,
                                                             const char *format, ...);
#define syntax_error(source, ...) source_fail(source, ERROR_SYNTAX, __VA_ARGS__)

static inline Extent range_join(Extent first, Extent last) {
    return (Extent){first.start, last.end};
}
