/* The operators of `str`, `bytes` and `bytearray`. */
#include "vm/types/text/text.h"

#include "vm/types/collection/sequence.h"
#include "vm/types/format/format.h"
#include "vm/types/text/unicode.h"

bool text_argument(VM *vm, Value self, Value value, const char *complaint, Text *text) {
    if (!text_is_compatible(self, value)) {
        complaint = !value_is_str(self) ? "a bytes-like object is required, not '%s'"
                    : complaint         ? complaint
                                        : "must be str, not %s";
        vm_raise(vm, TypeError, complaint, value_type_name(vm, value));
        return false;
    }
    *text = text_of(value);
    return true;
}

Value text_part(VM *vm, Value self, const char *start, const char *end) {
    size_t length = end - start;
    if (!value_is_str(self))
        return value_is_bytes(self) ? bytes_new(vm, start, length) : bytearray_new(vm, start, length);
    if (length == as_str(self)->length && self.object->type == vm->str_class)
        return value_retain(self);
    return str_is_ascii(as_str(self)) ? str_new_counted(vm, start, length, length) : str_new(vm, start, length);
}

Value text_from_buffer(VM *vm, Value self, Buffer *buffer) {
    if (value_is_str(self))
        return str_from_buffer(vm, buffer);
    return value_is_bytes(self) ? bytes_from_buffer(vm, buffer) : bytearray_from_buffer(vm, buffer);
}

void text_append_escape(Buffer *buffer, uint32_t character) {
    buffer_printf(buffer, character <= 0xFF ? "\\x%02x" : character <= 0xFFFF ? "\\u%04x" : "\\U%08x", character);
}

void text_append_quoted(Buffer *buffer, Text text) {
    char quote = memchr(text.bytes, '\'', text.length) && !memchr(text.bytes, '"', text.length) ? '"' : '\'';
    buffer_append_byte(buffer, quote);
    const char *copied = text.bytes, *end = text.bytes + text.length;
    for (const char *cursor = text.bytes; cursor < end;) {
        const char *start = cursor;
        uint32_t character = text_next(&text, &cursor);
        bool printable = character < 0x7F ? character >= ' ' : text.is_wide && unicode_is_printable(character);
        if (printable && character != '\\' && character != (uint32_t)quote)
            continue;
        buffer_append(buffer, copied, start - copied);
        copied = cursor;
        int letter = printable           ? *start
                     : character == '\n' ? 'n'
                     : character == '\r' ? 'r'
                     : character == '\t' ? 't'
                                         : 0;
        if (letter)
            buffer_append(buffer, (char[]){'\\', (char)letter}, 2);
        else
            text_append_escape(buffer, character);
    }
    buffer_append(buffer, copied, end - copied);
    buffer_append_byte(buffer, quote);
}

int64_t text_length(VM *vm UNUSED, Value self) {
    return (int64_t)text_count(self);
}

Value text_compare(VM *vm UNUSED, CompareOperator operation, Value self, Value other) {
    if (!text_is_compatible(self, other))
        return VALUE_NOT_IMPLEMENTED;
    Text left = text_of(self), right = text_of(other);
    int by_length = (left.length > right.length) - (left.length < right.length);
    if (by_length && (operation == COMPARE_EQUAL || operation == COMPARE_NOT_EQUAL))
        return value_bool(operation == COMPARE_NOT_EQUAL);
    int order = memcmp(left.bytes, right.bytes, by_length < 0 ? left.length : right.length);
    return value_bool(order_satisfies(operation, order ? order : by_length));
}

/* A value of the same kind as `model`, whose bytes the caller fills. */
static Value allocate_like(VM *vm, Value model, size_t length, size_t count, char **bytes) {
    Value result;
    if (value_is_str(model))
        result = value_object(str_allocate(vm, length, count));
    else
        result = value_is_bytes(model) ? value_object(bytes_allocate(vm, length)) : bytearray_new(vm, NULL, length);
    *bytes = value_is_empty(result) ? NULL : (char *)text_of(result).bytes;
    return result;
}

static Value concatenate(VM *vm, Value left, Value right) {
    Text first = text_of(left), second = text_of(right);
    char *bytes;
    Value result = allocate_like(vm, left, first.length + second.length, text_count(left) + text_count(right), &bytes);
    if (bytes)
        memcpy(mempcpy(bytes, first.bytes, first.length), second.bytes, second.length);
    return result;
}

static Value repeat(VM *vm, Value self, size_t times) {
    Text text = text_of(self);
    size_t length;
    char *bytes;
    if (!repetition_size(vm, text.length, times, 1, &length))
        return VALUE_EMPTY;
    Value result = allocate_like(vm, self, length, text_count(self) * times, &bytes);
    if (bytes && length > 0) {
        memcpy(bytes, text.bytes, text.length);
        for (size_t done = text.length; done < length; done *= 2)
            memcpy(bytes + done, bytes, done < length - done ? done : length - done);
    }
    return result;
}

Value text_binary(VM *vm, const TypeSpec *spec, BinaryOperator operation, Value left, Value right) {
    bool on_left = value_is(left, spec);
    if (operation == BINARY_MODULO)
        return on_left ? format_percent(vm, left, right) : VALUE_NOT_IMPLEMENTED;
    if (operation == BINARY_ADD && !on_left)
        return VALUE_NOT_IMPLEMENTED;
    if (operation == BINARY_ADD && text_is_compatible(left, right))
        return concatenate(vm, left, right);
    if (operation == BINARY_ADD && spec != &str_type)
        return vm_raise(vm, TypeError, "can't concat %s to %s", value_type_name(vm, right), value_type_name(vm, left));
    Value self;
    size_t times;
    int found = operation == BINARY_MULTIPLY ? repetition_read(vm, spec, left, right, &self, &times) : 0;
    return found < 0 ? VALUE_EMPTY
           : found   ? repeat(vm, self, times)
                     : sequence_refuse(vm, spec, operation, left, right);
}

static const char *character_at(Value self, const Text *text, size_t index) {
    return text->bytes + (text->is_wide ? str_offset(as_str(self), index) : index);
}

static Value get_slice(VM *vm, Value self, const Slice *slice) {
    SliceIndices picked;
    if (!slice_unpack(vm, slice, &picked))
        return VALUE_EMPTY;
    slice_fit(&picked, (int64_t)text_count(self));
    Text text = text_of(self);
    if (picked.step == 1)
        return text_part(vm, self, character_at(self, &text, picked.start),
                         character_at(self, &text, picked.start + picked.count));
    Buffer buffer = vm_buffer(vm);
    char *narrow = text.is_wide ? NULL : buffer_extend(&buffer, picked.count);
    for (int64_t i = 0; i < picked.count; i++) {
        const char *character = character_at(self, &text, picked.start + i * picked.step);
        if (narrow)
            narrow[i] = *character;
        else
            buffer_append(&buffer, character, utf8_width(*character));
    }
    return text_from_buffer(vm, self, &buffer);
}

/* The item that starts at `character`. */
static Value item_at(VM *vm, Value self, const char *character) {
    if (value_is_str(self))
        return str_new_counted(vm, character, utf8_width(*character), 1);
    return value_int((unsigned char)*character);
}

Value text_get_item(VM *vm, Value self, Value key) {
    if (value_is_slice(key))
        return get_slice(vm, self, as_slice(key));
    bool is_str = value_is_str(self), is_bytes = value_is_bytes(self);
    const char *complaint = is_str     ? "string indices must be integers, not '%s'"
                            : is_bytes ? "byte indices must be integers or slices, not %s"
                                       : "bytearray indices must be integers or slices, not %s";
    int64_t index;
    if (!subscript_read(vm, key, complaint, &index))
        return VALUE_EMPTY;
    if (!index_fit(&index, text_count(self)))
        return vm_raise(vm, IndexError, "%sindex out of range", is_str ? "string " : is_bytes ? "" : "bytearray ");
    Text text = text_of(self);
    return item_at(vm, self, character_at(self, &text, index));
}

typedef struct TextIterator {
    Object header;
    Value text; /* Empty at the end. */
    size_t offset;
} TextIterator;

static void iterator_traverse(Object *self, Visitor *visitor) {
    visit_value(visitor, &((TextIterator *)self)->text);
}

static Value iterator_next(VM *vm, Value self) {
    TextIterator *iterator = (TextIterator *)self.object;
    Text text = text_of(iterator->text);
    if (iterator->offset >= text.length) {
        value_replace(vm, &iterator->text, VALUE_EMPTY);
        return VALUE_EMPTY;
    }
    const char *character = text.bytes + iterator->offset;
    iterator->offset += text.is_wide ? utf8_width(*character) : 1;
    return item_at(vm, iterator->text, character);
}

#define TEXT_ITERATOR(type_name)                                                                                       \
    {                                                                                                                  \
        .name = type_name, .size = sizeof(TextIterator), .flags = TYPE_FINAL,                                          \
        .slots = {.traverse = iterator_traverse, .next = iterator_next},                                               \
    }

Value text_iterate(VM *vm, Value self) {
    static const TypeSpec str_iterator = TEXT_ITERATOR("str_iterator"),
                          bytes_iterator = TEXT_ITERATOR("bytes_iterator");
    TextIterator *iterator = object_new(vm, value_is_str(self) ? &str_iterator : &bytes_iterator);
    if (iterator)
        iterator->text = value_retain(self);
    return value_object(iterator);
}
