/* The methods of `str`, `bytes` and `bytearray` that widen a text. */
#include "vm/types/text/text.h"

static void append_repeated(Buffer *buffer, Text fill, size_t times) {
    size_t size;
    char *room = buffer_extend(buffer, __builtin_mul_overflow(fill.length, times, &size) ? SIZE_MAX : size);
    if (room && fill.length == 1)
        memset(room, fill.bytes[0], times);
    for (size_t i = 0; room && fill.length > 1 && i < times; i++)
        memcpy(room + i * fill.length, fill.bytes, fill.length);
}

static size_t shortfall(Value self, int64_t width) {
    return width > (int64_t)text_count(self) ? width - text_count(self) : 0;
}

Value text_method_justify(NATIVE_PARAMETERS) {
    Text text = text_of(self), fill = {" ", 1};
    if (!value_is_empty(args[1])) {
        if (!text_argument(vm, self, args[1], "The fill character must be a unicode character, not %s", &fill))
            return VALUE_EMPTY;
        if (text_count(args[1]) != 1)
            return vm_raise(vm, TypeError, "The fill character must be exactly one character long");
    }
    size_t padding = shortfall(self, args[0].integer);
    /* When centring, the odd one out goes in front only if the width is odd. */
    size_t before = vm->variant == AT_START ? padding
                    : vm->variant == AT_END ? 0
                                            : padding / 2 + (padding & args[0].integer & 1);
    Buffer buffer = vm_buffer(vm);
    append_repeated(&buffer, fill, before);
    buffer_append(&buffer, text.bytes, text.length);
    append_repeated(&buffer, fill, padding - before);
    return text_from_buffer(vm, self, &buffer);
}

Value text_method_zero_fill(NATIVE_PARAMETERS) {
    Text text = text_of(self);
    size_t sign = text.length > 0 && (text.bytes[0] == '+' || text.bytes[0] == '-');
    Buffer buffer = vm_buffer(vm);
    buffer_append(&buffer, text.bytes, sign);
    append_repeated(&buffer, (Text){"0", 1}, shortfall(self, args[0].integer));
    buffer_append(&buffer, text.bytes + sign, text.length - sign);
    return text_from_buffer(vm, self, &buffer);
}

Value text_method_expand_tabs(NATIVE_PARAMETERS) {
    Text text = text_of(self);
    Buffer buffer = vm_buffer(vm);
    size_t column = 0;
    for (const char *cursor = text.bytes; cursor < text.bytes + text.length;) {
        const char *start = cursor;
        uint32_t character = text_next(&text, &cursor);
        size_t width = character != '\t' ? 1 : args[0].integer > 0 ? args[0].integer - column % args[0].integer : 0;
        append_repeated(&buffer, character == '\t' ? (Text){" ", 1} : (Text){start, cursor - start}, width);
        column = character == '\n' || character == '\r' ? 0 : column + width;
    }
    return text_from_buffer(vm, self, &buffer);
}
