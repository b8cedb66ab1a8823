/* Reading numbers from text, and writing integers. */
#include "vm/types/number/numeral.h"

#include "vm/types/number/big_int.h"
#include "vm/types/text/bytes.h"
#include "vm/types/text/str.h"
#include "vm/types/text/unicode.h"
#include "vm/types/text/utf8.h"

bool value_is_numeral(Value value) {
    return value_is_str(value) || value_as_byte_span(value, &(ByteSpan){0});
}

bool numeral_read(VM *vm, Value value, Buffer *text) {
    ByteSpan span;
    bool is_bytes = value_as_byte_span(value, &span);
    if (!is_bytes)
        span = (ByteSpan){as_str(value)->bytes, as_str(value)->length};
    char *out = buffer_extend(text, span.length);
    if (!out) {
        vm_raise_out_of_memory(vm);
        return false;
    }
    size_t length = text->length = 0;
    for (const char *cursor = span.bytes, *end = cursor + span.length; cursor < end;) {
        uint32_t character = is_bytes ? (unsigned char)*cursor++ : utf8_next(&cursor);
        bool foreign = character >= 0x80;
        if (foreign ? !is_bytes && unicode_is_space(character) : character == ' ' || character - '\t' < 5) {
            out[length] = ' ';
            length += length > 0;
            continue;
        }
        int digit = foreign && !is_bytes ? unicode_decimal_value(character) : -1;
        out[length++] = (char)(digit >= 0 ? '0' + digit : foreign ? '?' : (int)character);
        text->length = length;
    }
    out[text->length] = 0;
    return true;
}

static int digit_value(char character) {
    unsigned digit = character - '0', letter = (character | 0x20) - 'a';
    return digit < 10 ? (int)digit : letter < 26 ? (int)letter + 10 : 36;
}

void numeral_drop_underscores(Buffer *text) {
    char *bytes = text->bytes, previous = 0;
    size_t kept = 0;
    for (size_t i = 0; i < text->length; previous = bytes[i++])
        if (bytes[i] != '_' || digit_value(previous) > 9 || digit_value(bytes[i + 1]) > 9)
            bytes[kept++] = bytes[i];
    bytes[text->length = kept] = 0;
}

static void multiply_and_add(BigInt *big, uint64_t factor, uint64_t carry) {
    for (int i = 0; i < big->count; i++) {
        UnsignedWide product = (UnsignedWide)big->digits[i] * factor + carry;
        big->digits[i] = (mp_digit)product & MP_MASK;
        carry = (uint64_t)(product >> MP_DIGIT_BIT);
    }
    if (carry)
        big->digits[big->count++] = carry;
}

/* Takes digits and underscores that are known to be in order. */
static Value read_digits(VM *vm, const char *cursor, const char *end, size_t count, int base, bool negative) {
    BigInt *big = NULL;
    uint64_t chunk = 0, scale = 1, bits_each = 63 - __builtin_clzl(base);
    for (; cursor < end; cursor++) {
        if (*cursor == '_')
            continue;
        if (scale > MP_MASK / 36) {
            if (!big && int_check_size(vm, (count - 1) * bits_each) &&
                (big = big_int_allocate(vm, count * (bits_each + 1))))
                big->count = 0;
            if (!big || !vm_poll(vm)) {
                object_release(vm, big);
                return VALUE_EMPTY;
            }
            multiply_and_add(big, scale, chunk);
            chunk = 0;
            scale = 1;
        }
        chunk = chunk * base + digit_value(*cursor);
        scale *= base;
    }
    if (!big)
        return value_int(negative ? -(int64_t)chunk : (int64_t)chunk);
    multiply_and_add(big, scale, chunk);
    big->negative = negative;
    return big_int_finish(vm, big);
}

Value int_parse(VM *vm, const char *text, size_t length, int base) {
    const char *end = text + length;
    bool negative = length > 0 && *text == '-';
    text += negative || (length > 0 && *text == '+');
    char letter = (char)(end - text > 2 && text[0] == '0' ? text[1] | 0x20 : 0);
    int marked = letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 0;
    if (marked && (base == 0 || base == marked)) {
        base = marked;
        text += 2 + (text[2] == '_');
    } else if (base == 0) {
        base = text < end && *text == '0' ? 1 : 10; /* A literal may start with zero only if it is all zeros. */
    }
    const char *first = NULL;
    size_t count = 0;
    for (const char *cursor = text; cursor < end; cursor++) {
        if (*cursor == '_' ? cursor == text || cursor + 1 == end || cursor[1] == '_' : digit_value(*cursor) >= base)
            return VALUE_NONE;
        if (!first && *cursor != '0' && *cursor != '_')
            first = cursor;
        count += first && *cursor != '_';
    }
    return text == end ? VALUE_NONE : first ? read_digits(vm, first, end, count, base, negative) : value_int(0);
}

Value int_from_text(VM *vm, const char *text, size_t length, int base) {
    Value integer = int_parse(vm, text, length, base);
    if (!value_is_none(integer))
        return integer;
    return vm_raise(vm, ValueError, "invalid literal for int() with base %d: '%.*s'", base,
                    (int)(length < 200 ? length : 200), text);
}

/* Writes backward from `end`, at least `width` digits, and gives the start. */
static char *write_decimal(char *end, uint64_t number, int width) {
    for (; number || width > 0; number /= 10, width--)
        *--end = (char)('0' + number % 10);
    return end;
}

static bool append_big_decimal(VM *vm, Buffer *buffer, const mp_int *number) {
    const uint64_t chunk = UINT64_C(1000000000000000000);
    size_t size = number->used * sizeof(mp_digit), room = (size_t)number->used * 19 + 19;
    mp_digit *digits = vm_allocate(vm, size);
    char *first = digits ? buffer_extend(buffer, room) : NULL;
    if (first) {
        memcpy(digits, number->dp, size);
        char *start = first + room;
        for (int count = number->used; count > 0 && vm_poll(vm);) {
            uint64_t remainder = 0;
            for (int i = count - 1; i >= 0; i--) {
                UnsignedWide part = (UnsignedWide)remainder << MP_DIGIT_BIT | digits[i];
                digits[i] = (mp_digit)(part / chunk);
                remainder = (uint64_t)part - digits[i] * chunk;
            }
            count -= digits[count - 1] == 0;
            start = write_decimal(start, remainder, count > 0 ? 18 : 1);
        }
        memmove(first, start, first + room - start + 1);
        buffer->length -= start - first;
    }
    vm_deallocate(vm, digits, size);
    return !vm_failed(vm);
}

bool int_append_digits(VM *vm, Buffer *buffer, Value integer, int base) {
    IntView view;
    const mp_int *number = int_view(integer, &view);
    uint64_t bits = int_bit_length(integer);
    if (base == 10 && bits > 64)
        return append_big_decimal(vm, buffer, number);
    if (base == 10) {
        char digits[20], *start = write_decimal(digits + sizeof digits, magnitude_bits(number, 0), 1);
        buffer_append(buffer, start, digits + sizeof digits - start);
        return true;
    }
    size_t bits_each = __builtin_ctz(base), count = bits ? (bits + bits_each - 1) / bits_each : 1;
    char *out = buffer_extend(buffer, count);
    for (size_t i = 0; out && i < count; i++)
        out[count - 1 - i] = "0123456789abcdef"[magnitude_bits(number, i * bits_each) & (base - 1)];
    return true;
}
