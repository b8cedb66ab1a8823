/* The methods of `str`, `bytes` and `bytearray` that classify characters and change their case.
 * In bytes, only ASCII counts as anything. */
#include "vm/types/text/text.h"
#include "vm/types/text/unicode.h"

enum { CAPITAL_SIGMA = 0x3A3, FINAL_SIGMA = 0x3C2 };

/* Stands in for a byte that is not ASCII: it is in no class. */
static uint32_t next_letter(const Text *text, const char **cursor) {
    uint32_t character = text_next(text, cursor);
    return text->is_wide || character < 0x80 ? character : 0x80;
}

static bool is_ascii(uint32_t character) {
    return character < 0x80;
}

static bool is_byte_space(uint32_t character) {
    return character == ' ' || character - '\t' < 5;
}

Value text_method_is_all(NATIVE_PARAMETERS) {
    static bool (*const tests[])(uint32_t) = {
        [IS_ALPHANUMERIC] = unicode_is_alphanumeric, [IS_ALPHA] = unicode_is_alpha, [IS_ASCII] = is_ascii,
        [IS_DECIMAL] = unicode_is_decimal,           [IS_DIGIT] = unicode_is_digit, [IS_NUMERIC] = unicode_is_numeric,
        [IS_PRINTABLE] = unicode_is_printable,       [IS_SPACE] = unicode_is_space,
    };
    bool (*test)(uint32_t) = vm->variant == IS_SPACE && !value_is_str(self) ? is_byte_space : tests[vm->variant];
    Text text = text_of(self);
    for (const char *cursor = text.bytes; cursor < text.bytes + text.length;)
        if (!test(next_letter(&text, &cursor)))
            return VALUE_FALSE;
    return value_bool(text.length > 0 || vm->variant == IS_ASCII || vm->variant == IS_PRINTABLE);
}

Value text_method_is_in_case(NATIVE_PARAMETERS) {
    Text text = text_of(self);
    bool any_cased = false, after_cased = false;
    for (const char *cursor = text.bytes; cursor < text.bytes + text.length;) {
        uint32_t character = next_letter(&text, &cursor);
        bool cased = unicode_is_cased(character);
        bool fits = vm->variant == TO_UPPER   ? unicode_is_upper(character)
                    : vm->variant == TO_LOWER ? unicode_is_lower(character)
                                              : unicode_is_lower(character) == after_cased;
        if (cased && !fits)
            return VALUE_FALSE;
        any_cased |= after_cased = cased;
    }
    return value_bool(any_cased);
}

/* Whether the nearest character from `cursor` toward `limit`, passing over marks and apostrophes, is a cased one. */
static bool meets_cased(const char *cursor, const char *limit) {
    while (cursor != limit) {
        uint32_t character = cursor < limit ? utf8_next(&cursor) : utf8_previous(&cursor);
        if (!unicode_is_case_ignorable(character))
            return unicode_is_cased(character);
    }
    return false;
}

static LetterCase case_for(int change, uint32_t character, bool is_first, bool after_cased) {
    switch (change) {
    case TO_LOWER: return CASE_LOWER;
    case TO_UPPER: return CASE_UPPER;
    case TO_FOLDED: return CASE_FOLDED;
    case TO_TITLE: return after_cased ? CASE_LOWER : CASE_TITLE;
    case TO_CAPITALIZED: return is_first ? CASE_TITLE : CASE_LOWER;
    default: return unicode_is_upper(character) ? CASE_LOWER : unicode_is_lower(character) ? CASE_UPPER : CASE_TITLE;
    }
}

Value text_method_change_case(NATIVE_PARAMETERS) {
    int change = vm->variant;
    Text text = text_of(self);
    Buffer buffer = vm_buffer(vm);
    if (!text.is_wide && (change == TO_LOWER || change == TO_UPPER)) {
        char *out = buffer_extend(&buffer, text.length), first = change == TO_LOWER ? 'A' : 'a';
        for (size_t i = 0; out && i < text.length; i++)
            out[i] = (char)(text.bytes[i] ^ ((uint8_t)(text.bytes[i] - first) < 26 ? 0x20 : 0));
        return text_from_buffer(vm, self, &buffer);
    }
    bool after_cased = false;
    size_t turn = 0;
    for (const char *cursor = text.bytes, *end = cursor + text.length; cursor < end && vm_poll_seldom(vm, turn++);) {
        const char *start = cursor;
        uint32_t character = next_letter(&text, &cursor);
        LetterCase letter_case = case_for(change, character, start == text.bytes, after_cased);
        if (character == 0x80)
            buffer_append(&buffer, start, cursor - start);
        else if (character == CAPITAL_SIGMA && letter_case == CASE_LOWER && meets_cased(start, text.bytes) &&
                 !meets_cased(cursor, end))
            utf8_append(&buffer, FINAL_SIGMA);
        else
            unicode_append_in_case(&buffer, character, letter_case);
        after_cased = change == TO_TITLE && unicode_is_cased(character);
    }
    return text_from_buffer(vm, self, &buffer);
}

bool str_is_identifier(const Str *text) {
    for (const char *cursor = text->bytes; cursor < text->bytes + text->length;) {
        bool is_first = cursor == text->bytes;
        if (!(is_first ? unicode_starts_identifier : unicode_continues_identifier)(utf8_next(&cursor)))
            return false;
    }
    return text->length > 0;
}
