/* An open file of bytes: what `open(path, "rb")` gives. */
#pragma once

#include "vm/vm.h"

/* Read and write exactly `length` bytes at the position of any binary stream, or raise. A file on disk is reached
 * directly, so that a tensor's memory is filled or saved with no copy. */
MUST_CHECK bool stream_read_exactly(VM *vm, Value stream, void *bytes, size_t length);
MUST_CHECK bool stream_write(VM *vm, Value stream, const void *bytes, size_t length);
