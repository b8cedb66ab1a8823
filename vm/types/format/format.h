/* The three ways to format values: `format`, `str.format` and `%`. */
#pragma once

#include "lang/base/buffer.h"
#include "vm/vm.h"

/* `format(value, spec)`. `spec` may be NULL, for none. */
Value value_format(VM *vm, Value value, const Str *spec);
/* The same, appended to a buffer: for the built-in types no Str is made. */
bool buffer_append_formatted(VM *vm, Buffer *buffer, Value value, const char *spec, size_t length);

/* What `!s`, `!r` and `!a` give, by that letter. */
Value value_convert(VM *vm, Value value, uint32_t conversion);

/* `template % arguments`, where `template` is a str, a bytes or a bytearray. */
Value format_percent(VM *vm, Value template, Value arguments);

/* The methods `str.format`, `str.format_map`, and `__format__` of str, int, float and complex. */
Value str_format(NATIVE_PARAMETERS);
Value str_format_map(NATIVE_PARAMETERS);
Value format_method(NATIVE_PARAMETERS);
