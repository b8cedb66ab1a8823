/* `bytes`, and what `bytearray` shares with it alone. */
#include "vm/types/collection/item.h"
#include "vm/types/collection/tuple.h"
#include "vm/types/text/binary.h"

static Bytes *allocate(VM *vm, Type *type, size_t length) {
    if (length > PTRDIFF_MAX / 2) {
        vm_raise_out_of_memory(vm);
        return NULL;
    }
    Bytes *bytes = type ? object_new_unfilled(vm, type, length + 1) : NULL;
    if (bytes) {
        bytes->length = length;
        bytes->hash = 0;
        bytes->bytes[length] = 0;
    }
    return bytes;
}

static Value copy_as(VM *vm, Type *type, const void *source, size_t length) {
    Bytes *bytes = allocate(vm, type, length);
    if (bytes && length > 0)
        memcpy(bytes->bytes, source, length);
    return value_object(bytes);
}

Bytes *bytes_allocate(VM *vm, size_t length) {
    return allocate(vm, vm_type(vm, &bytes_type), length);
}

Value bytes_new(VM *vm, const void *bytes, size_t length) {
    return copy_as(vm, vm_type(vm, &bytes_type), bytes, length);
}

Value bytes_from_buffer(VM *vm, Buffer *buffer) {
    Value bytes = buffer_check(vm, buffer) ? bytes_new(vm, buffer->bytes, buffer->length) : VALUE_EMPTY;
    buffer_free(buffer);
    return bytes;
}

bool value_as_byte_span(Value value, ByteSpan *span) {
    if (value_is_bytes(value)) {
        *span = (ByteSpan){as_bytes(value)->bytes, as_bytes(value)->length};
        return true;
    }
    if (value_is_exactly(value, &memoryview_type))
        return memoryview_span(value, span);
    if (!value_is(value, &bytearray_type))
        return false;
    const Buffer *buffer = &((ByteArray *)value.object)->buffer;
    *span = (ByteSpan){buffer->bytes ? buffer->bytes : "", buffer->length};
    return true;
}

bool value_to_byte_span(VM *vm, Value value, ByteSpan *span) {
    if (value_as_byte_span(value, span))
        return true;
    vm_raise(vm, TypeError, "a bytes-like object is required, not '%s'", value_type_name(vm, value));
    return false;
}

bool value_to_byte(VM *vm, Value value, const char *what, char *byte) {
    int64_t number = -1;
    if (!value_to_int(vm, value, &number) && !vm_catch(vm, OverflowError))
        return false;
    *byte = (char)number;
    return (uint64_t)number <= UINT8_MAX || vm_fail(vm, ValueError, "%s must be in range(0, 256)", what);
}

static int append_byte(VM *vm, void *buffer, Value item) {
    char byte;
    if (!value_to_byte(vm, item, "bytes", &byte))
        return -1;
    buffer_append_byte(buffer, byte);
    return buffer_check(vm, buffer) ? 0 : -1;
}

/* What __bytes__ gives, or an array's tobytes, which stands in for the buffer protocol. Empty, with no exception
 * pending, if there is neither. */
static Value by_special_method(VM *vm, Value value) {
    static const char *const names[] = {"__bytes__", "tobytes"};
    Value bytes = value_is_exactly(value, &bytes_type) ? value_retain(value) : VALUE_EMPTY;
    for (size_t i = 0; i < COUNT_OF(names) && value_is_empty(bytes) && !vm_failed(vm); i++) {
        Str *name = vm_intern_text(vm, names[i]);
        bytes = name ? value_call_special(vm, value, name, NULL, 0) : VALUE_EMPTY;
        if (!value_is_empty(bytes) && !value_is_bytes(bytes))
            value_replace(
                vm, &bytes,
                vm_raise(vm, TypeError, "%s returned non-bytes (type %s)", names[i], value_type_name(vm, bytes)));
    }
    return bytes;
}

static Value from_items(VM *vm, Value value, const char *type_name) {
    ByteSpan span;
    if (value_as_byte_span(value, &span))
        return bytes_new(vm, span.bytes, span.length);
    if (value_is_str(value) || !value_is_iterable(vm, value))
        return vm_raise(vm, TypeError, "cannot convert '%s' object to %s", value_type_name(vm, value), type_name);
    Buffer buffer = vm_buffer(vm);
    for_each_item(vm, value, append_byte, &buffer);
    return bytes_from_buffer(vm, &buffer);
}

Value bytes_from_value(VM *vm, Value value) {
    Value bytes = by_special_method(vm, value);
    return !value_is_empty(bytes) || vm_failed(vm) ? bytes : from_items(vm, value, "bytes");
}

static Value zeros(VM *vm, Value size) {
    int64_t length;
    if (!value_to_int(vm, size, &length))
        return VALUE_EMPTY;
    if (length < 0)
        return vm_raise(vm, ValueError, "negative count");
    Bytes *bytes = bytes_allocate(vm, length);
    if (bytes)
        memset(bytes->bytes, 0, length);
    return value_object(bytes);
}

Value bytes_from_arguments(VM *vm, const Value *args, const char *type_name) {
    Value source = args[0], encoding = args[1], errors = args[2];
    if (value_is_str(source) && !value_is_empty(encoding))
        return str_encode(vm, as_str(source), as_str(encoding)->bytes,
                          value_is_empty(errors) ? NULL : as_str(errors)->bytes);
    if (value_is_str(source))
        return vm_raise(vm, TypeError, "string argument without an encoding");
    if (!value_is_empty(encoding) || !value_is_empty(errors))
        return vm_raise(vm, TypeError, "%s without a string argument",
                        value_is_empty(encoding) ? "errors" : "encoding");
    if (value_is_empty(source))
        return bytes_new(vm, "", 0);
    Value bytes = by_special_method(vm, source);
    if (!value_is_empty(bytes) || vm_failed(vm))
        return bytes;
    return value_has_unary(vm, UNARY_INDEX, source) ? zeros(vm, source) : from_items(vm, source, type_name);
}

NATIVE(bytes_construct) {
    Value bytes = bytes_from_arguments(vm, args, "bytes");
    if (!value_is_empty(bytes) && bytes.object->type != (Type *)self.object)
        value_replace(vm, &bytes, copy_as(vm, (Type *)self.object, as_bytes(bytes)->bytes, as_bytes(bytes)->length));
    return bytes;
}

Value bytes_repr(VM *vm, Value self) {
    bool is_array = !value_is_bytes(self);
    Buffer buffer = vm_buffer(vm);
    buffer_append_text(&buffer, is_array ? value_type_name(vm, self) : "");
    buffer_append_text(&buffer, is_array ? "(b" : "b");
    text_append_quoted(&buffer, text_of(self));
    buffer_append(&buffer, ")", is_array);
    return str_from_buffer(vm, &buffer);
}

static bool bytes_hash(VM *vm UNUSED, Value self, uint64_t *hash) {
    Bytes *bytes = as_bytes(self);
    *hash = bytes->hash ? bytes->hash : (bytes->hash = hash_bytes(bytes->bytes, bytes->length));
    return true;
}

static Value bytes_binary(VM *vm, BinaryOperator operation, Value left, Value right) {
    return text_binary(vm, &bytes_type, operation, left, right);
}

Value bytes_method_decode(NATIVE_PARAMETERS) {
    Text text = text_of(self);
    return str_decode(vm, text.bytes, text.length, value_is_empty(args[0]) ? NULL : as_str(args[0])->bytes,
                      value_is_empty(args[1]) ? NULL : as_str(args[1])->bytes);
}

#define HEX_DIGITS "0123456789abcdef"

Value bytes_method_hex(NATIVE_PARAMETERS) {
    Text text = text_of(self), separator = text_of(args[0]);
    int64_t group = value_is_empty(args[0]) ? 0 : args[1].integer;
    if (!value_is_empty(args[0]) && !value_is_str(args[0]) && !value_is_bytes(args[0]))
        return vm_raise(vm, TypeError, "sep must be str or bytes.");
    if (!value_is_empty(args[0]) && (separator.length != 1 || separator.bytes[0] & 0x80))
        return vm_raise(vm, ValueError, "sep must be one ASCII character");
    Buffer buffer = vm_buffer(vm);
    for (size_t i = 0; i < text.length; i++) {
        /* Groups are counted from the end, unless their size is negative. */
        if (i > 0 && group != 0 && (int64_t)(group > 0 ? text.length - i : i) % group == 0)
            buffer_append_byte(&buffer, separator.bytes[0]);
        buffer_append(&buffer, (char[]){HEX_DIGITS[text.bytes[i] >> 4 & 15], HEX_DIGITS[text.bytes[i] & 15]}, 2);
    }
    return str_from_buffer(vm, &buffer);
}

static int hex_value(char digit) {
    const char *found = digit >= '0' ? strchr(HEX_DIGITS, digit | 0x20) : NULL;
    return found ? (int)(found - HEX_DIGITS) : -1;
}

Value bytes_method_from_hex(NATIVE_PARAMETERS) {
    const Str *text = as_str(args[0]);
    Buffer buffer = vm_buffer(vm);
    for (size_t i = 0; !vm_failed(vm) && (i += strspn(text->bytes + i, " \t\n\v\f\r")) < text->length; i += 2) {
        int high = hex_value(text->bytes[i]), low = hex_value(text->bytes[i + 1]);
        if (high < 0 || low < 0)
            vm_raise(vm, ValueError, "non-hexadecimal number found in fromhex() arg at position %zu", i + (high >= 0));
        buffer_append_byte(&buffer, (char)(high * 16 + low));
    }
    Value bytes = bytes_from_buffer(vm, &buffer);
    if (!value_is_empty(bytes))
        value_replace(vm, &bytes, value_call(vm, self, &bytes, 1, NULL));
    return bytes;
}

Value bytes_method_make_table(NATIVE_PARAMETERS) {
    ByteSpan from, to;
    if (!value_to_byte_span(vm, args[0], &from) || !value_to_byte_span(vm, args[1], &to))
        return VALUE_EMPTY;
    if (from.length != to.length)
        return vm_raise(vm, ValueError, "maketrans arguments must have same length");
    char table[UINT8_MAX + 1];
    for (size_t i = 0; i < sizeof table; i++)
        table[i] = (char)i;
    for (size_t i = 0; i < from.length; i++)
        table[(uint8_t)from.bytes[i]] = to.bytes[i];
    return bytes_new(vm, table, sizeof table);
}

Value bytes_method_translate(NATIVE_PARAMETERS) {
    ByteSpan table = {0}, unwanted = {0};
    if ((!value_is_none(args[0]) && !value_to_byte_span(vm, args[0], &table)) ||
        (!value_is_empty(args[1]) && !value_to_byte_span(vm, args[1], &unwanted)))
        return VALUE_EMPTY;
    if (table.bytes && table.length != UINT8_MAX + 1)
        return vm_raise(vm, ValueError, "translation table must be 256 characters long");
    bool dropped[UINT8_MAX + 1] = {0};
    for (size_t i = 0; i < unwanted.length; i++)
        dropped[(uint8_t)unwanted.bytes[i]] = true;
    Text text = text_of(self);
    Buffer buffer = vm_buffer(vm);
    for (size_t i = 0; i < text.length; i++)
        if (!dropped[(uint8_t)text.bytes[i]])
            buffer_append(&buffer, table.bytes ? table.bytes + (uint8_t)text.bytes[i] : text.bytes + i, 1);
    return text_from_buffer(vm, self, &buffer);
}

NATIVE(method_bytes) {
    return bytes_new(vm, as_bytes(self)->bytes, as_bytes(self)->length);
}

NATIVE(method_new_arguments) {
    return TUPLE_OF_OWNED(vm, method_bytes(vm, self, args, count, keywords));
}

static const NativeSpec methods[] = {
    {"__new__", bytes_construct, BYTES_CONSTRUCTOR_SIGNATURE},
    {"__bytes__", method_bytes, ""},
    {"__getnewargs__", method_new_arguments, ""},
    BINARY_METHODS,
    {0},
};

const TypeSpec bytes_type = {
    .name = "bytes",
    .size = sizeof(Bytes),
    .flags = TYPE_SEQUENCE,
    .binary_operators = TEXT_OPERATORS,
    .slots = {TEXT_SLOTS, .repr = bytes_repr, .hash = bytes_hash, .binary = bytes_binary},
    .methods = methods,
};
