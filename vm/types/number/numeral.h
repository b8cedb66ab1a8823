/* The text that `int`, `float` and `complex` read. */
#pragma once

#include "lang/base/buffer.h"
#include "vm/vm.h"

/* Whether `value` is a str, a bytes or a bytearray. */
bool value_is_numeral(Value value);

/* Fills an empty buffer with such a value's text in ASCII, without the space around it. Digits of other scripts become
 * plain ones, and what is otherwise not ASCII becomes '?'. False if memory is out. */
MUST_CHECK bool numeral_read(VM *vm, Value value, Buffer *text);

/* Removes each underscore that stands between two decimal digits. */
void numeral_drop_underscores(Buffer *text);

/* As int_from_text, but gives None for text that is not an integer. */
Value int_parse(VM *vm, const char *text, size_t length, int base);
