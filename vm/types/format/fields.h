/* Laying out one built-in value by a parsed specification, for both `format` and `%`. */
#pragma once

#include "vm/types/format/spec.h"
#include "vm/types/text/text.h"

/* Takes the types b, d, n, o, x and X. A precision is the least number of digits. */
bool format_integer(VM *vm, Buffer *buffer, Value integer, const FormatSpec *spec);

/* A precision is the greatest number of characters. */
void format_text(Buffer *buffer, Text text, const FormatSpec *spec);

/* The character with that number, if it is below `limit`. */
MUST_CHECK bool format_read_character(VM *vm, Value integer, uint32_t limit, uint32_t *character);
