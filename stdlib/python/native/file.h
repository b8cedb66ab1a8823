/* An open file of bytes: what `open(path, "rb")` gives. */
#pragma once

#include "vm/files/mapping.h"

/* Reads exactly `length` bytes at the position of any binary stream, or raises. A file on disk is reached directly, so
 * that a tensor's memory is filled with no copy. */
MUST_CHECK bool stream_read_exactly(VM *vm, Value stream, void *bytes, size_t length);
MUST_CHECK bool stream_seek(VM *vm, Value stream, int64_t offset);

/* If the stream is a file that is mapped, or lies in a bundle: what keeps its contents in memory, borrowed. Or NULL. */
Mapping *stream_mapping(Value stream, ByteSpan *contents);
