/* What the methods of `str` ask about a character. The data is utf8proc's; ASCII is answered without touching it. */
#pragma once

#include "lang/base/buffer.h"

bool unicode_is_alpha(uint32_t code_point);
bool unicode_is_alphanumeric(uint32_t code_point);
bool unicode_is_decimal(uint32_t code_point);
bool unicode_is_digit(uint32_t code_point);
bool unicode_is_numeric(uint32_t code_point);
bool unicode_is_space(uint32_t code_point);
bool unicode_is_line_break(uint32_t code_point);
bool unicode_is_printable(uint32_t code_point);
bool unicode_is_lower(uint32_t code_point);
bool unicode_is_upper(uint32_t code_point);
bool unicode_is_title(uint32_t code_point);
bool unicode_is_cased(uint32_t code_point);
bool unicode_is_case_ignorable(uint32_t code_point);
bool unicode_starts_identifier(uint32_t code_point);
bool unicode_continues_identifier(uint32_t code_point);

/* 0 to 9 for a decimal digit of any script, or -1. */
int unicode_decimal_value(uint32_t code_point);

typedef enum LetterCase { CASE_LOWER, CASE_UPPER, CASE_TITLE, CASE_FOLDED } LetterCase;

/* Appends the character in another case, which may take several characters: "ß" becomes "SS". */
void unicode_append_in_case(Buffer *buffer, uint32_t code_point, LetterCase letter_case);
