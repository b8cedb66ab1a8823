/* Describes an exception as CPython 3.11 prints one. Neither function leaves an exception pending. */
#pragma once

#include "vm/types/types.h"

/* Appends its causes, its frames with their source lines underlined, and its message with a suggestion if there is one.
 * The library's frames are left out unless they are asked for. */
void describe_exception(VM *vm, Buffer *out, ExceptionObject *exception, bool with_library_frames);

/* Appends `str(exception)`. */
void describe_message(VM *vm, Buffer *out, ExceptionObject *exception);
