/* Shows a line of source, with the part that an error is about underlined. */
#pragma once

#include "lang/base/buffer.h"
#include "lang/base/error.h"

/* The line of that number, without its end; empty if there is none. */
ByteSpan excerpt_find_line(ByteSpan source, uint32_t number);

/* Appends the line, indented, and beneath it carets from one byte offset to the other.
 * With `for_frame`, an underline of the whole line is left out, and an operator or a subscript stands out in its. */
void excerpt_append(Buffer *out, ByteSpan line, size_t start, size_t end, bool for_frame);
