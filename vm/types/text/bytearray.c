#include "vm/types/collection/sequence.h"
#include "vm/types/text/binary.h"

/* A zeroed instance has no allocator yet. */
static Buffer *buffer_of(VM *vm, Value self) {
    Buffer *buffer = &((ByteArray *)self.object)->buffer;
    buffer->allocator = &vm->allocator;
    return buffer;
}

Value bytearray_from_buffer(VM *vm, Buffer *buffer) {
    ByteArray *array = buffer_check(vm, buffer) ? object_new(vm, &bytearray_type) : NULL;
    if (array) {
        array->buffer = *buffer;
        *buffer = vm_buffer(vm);
    }
    buffer_free(buffer);
    return value_object(array);
}

Value bytearray_new(VM *vm, const void *bytes, size_t length) {
    Buffer buffer = vm_buffer(vm);
    char *room = buffer_extend(&buffer, length);
    if (room && bytes)
        memcpy(room, bytes, length);
    else if (room)
        memset(room, 0, length);
    return bytearray_from_buffer(vm, &buffer);
}

static void bytearray_destroy(VM *vm, Object *self) {
    buffer_free(buffer_of(vm, value_object(self)));
}

/* Puts `length` bytes, which must lie elsewhere, in place of the `removed` ones at `start`. */
static bool splice(VM *vm, Value self, size_t start, size_t removed, const char *bytes, size_t length) {
    Buffer *buffer = buffer_of(vm, self);
    size_t tail = buffer->length - start - removed;
    if (!buffer_extend(buffer, length > removed ? length - removed : 0)) {
        buffer->failed = false;
        vm_raise_out_of_memory(vm);
        return false;
    }
    memmove(buffer->bytes + start + length, buffer->bytes + start + removed, tail);
    memcpy(buffer->bytes + start, bytes, length);
    buffer->bytes[buffer->length = start + length + tail] = 0;
    return true;
}

/* The same, up to the end, with `owned` bytes that may be empty for failure. */
static bool replace_tail(VM *vm, Value self, size_t start, Value owned) {
    size_t length = text_count(self);
    start = start < length ? start : length;
    bool replaced = !value_is_empty(owned) &&
                    splice(vm, self, start, length - start, as_bytes(owned)->bytes, as_bytes(owned)->length);
    value_release(vm, owned);
    return replaced;
}

static bool delete_picked(VM *vm, Value self, SliceIndices picked) {
    Buffer *buffer = buffer_of(vm, self);
    size_t next = picked.step > 0 ? picked.start : picked.start + (picked.count - 1) * picked.step, kept = 0;
    for (size_t i = 0; i < buffer->length; i++) {
        if (picked.count > 0 && i == next) {
            next += picked.step > 0 ? picked.step : -picked.step;
            picked.count--;
        } else {
            buffer->bytes[kept++] = buffer->bytes[i];
        }
    }
    return splice(vm, self, kept, buffer->length - kept, "", 0);
}

static bool replace_picked(VM *vm, Value self, SliceIndices picked, const Bytes *source) {
    slice_fit(&picked, (int64_t)text_count(self));
    if (picked.step == 1)
        return splice(vm, self, picked.start, picked.count, source->bytes, source->length);
    if (source->length == 0)
        return delete_picked(vm, self, picked);
    if (source->length != (size_t)picked.count)
        return vm_fail(vm, ValueError, "attempt to assign bytes of size %zu to extended slice of size %zu",
                       source->length, (size_t)picked.count);
    for (int64_t i = 0; i < picked.count; i++)
        buffer_of(vm, self)->bytes[picked.start + i * picked.step] = source->bytes[i];
    return true;
}

static bool bytearray_set_item(VM *vm, Value self, Value key, Value value) {
    if (value_is_slice(key)) {
        SliceIndices picked;
        if (!slice_unpack(vm, as_slice(key), &picked))
            return false;
        Value source = value_is_empty(value) ? bytes_new(vm, "", 0) : bytes_from_value(vm, value);
        bool replaced = !value_is_empty(source) && replace_picked(vm, self, picked, as_bytes(source));
        value_release(vm, source);
        return replaced;
    }
    int64_t index;
    char byte = 0;
    if (!subscript_read(vm, key, "bytearray indices must be integers or slices, not %s", &index) ||
        (!value_is_empty(value) && !value_to_byte(vm, value, "byte", &byte)))
        return false;
    if (!index_fit(&index, text_count(self)))
        return vm_fail(vm, IndexError, "bytearray index out of range");
    buffer_of(vm, self)->bytes[index] = byte;
    return !value_is_empty(value) || splice(vm, self, index, 1, "", 0);
}

static Value bytearray_binary(VM *vm, BinaryOperator operation, Value left, Value right) {
    return text_binary(vm, &bytearray_type, operation, left, right);
}

static Value bytearray_in_place(VM *vm, BinaryOperator operation, Value self, Value other) {
    if (operation == BINARY_ADD && !text_is_compatible(self, other))
        return VALUE_NOT_IMPLEMENTED;
    if (operation == BINARY_ADD)
        return replace_tail(vm, self, SIZE_MAX, bytes_from_value(vm, other)) ? value_retain(self) : VALUE_EMPTY;
    if (!value_has_unary(vm, UNARY_INDEX, other))
        return VALUE_NOT_IMPLEMENTED;
    Value product = bytearray_binary(vm, operation, self, other);
    bool replaced = !value_is_empty(product) && replace_tail(vm, self, 0, bytes_from_value(vm, product));
    value_release(vm, product);
    return replaced ? value_retain(self) : VALUE_EMPTY;
}

NATIVE(method_init) {
    return value_none_if(replace_tail(vm, self, 0, bytes_from_arguments(vm, args, "bytearray")));
}

static Value insert(VM *vm, Value self, int64_t index, Value item) {
    char byte;
    return value_none_if(value_to_byte(vm, item, "byte", &byte) &&
                         splice(vm, self, bound_fit(index, text_count(self)), 0, &byte, 1));
}

NATIVE(method_append) {
    return insert(vm, self, INT64_MAX, args[0]);
}

NATIVE(method_insert) {
    return insert(vm, self, args[0].integer, args[1]);
}

NATIVE(method_extend) {
    return value_none_if(replace_tail(vm, self, SIZE_MAX, bytes_from_value(vm, args[0])));
}

NATIVE(method_clear) {
    buffer_free(buffer_of(vm, self));
    return VALUE_NONE;
}

NATIVE(method_copy) {
    return bytearray_new(vm, text_of(self).bytes, text_count(self));
}

NATIVE(method_pop) {
    Text text = text_of(self);
    int64_t index = args[0].integer;
    if (!index_fit(&index, text.length))
        return vm_raise(vm, IndexError, text.length ? "pop index out of range" : "pop from empty bytearray");
    Value byte = value_int((uint8_t)text.bytes[index]);
    return splice(vm, self, index, 1, "", 0) ? byte : VALUE_EMPTY;
}

NATIVE(method_remove) {
    char byte;
    if (!value_to_byte(vm, args[0], "byte", &byte))
        return VALUE_EMPTY;
    Text text = text_of(self);
    const char *found = memchr(text.bytes, byte, text.length);
    if (!found)
        return vm_raise(vm, ValueError, "value not found in bytearray");
    return value_none_if(splice(vm, self, found - text.bytes, 1, "", 0));
}

NATIVE(method_reverse) {
    char *bytes = buffer_of(vm, self)->bytes;
    for (size_t low = 0, high = text_count(self); low + 1 < high; low++) {
        char byte = bytes[low];
        bytes[low] = bytes[--high];
        bytes[high] = byte;
    }
    return VALUE_NONE;
}

static const NativeSpec methods[] = {
    {"__init__", method_init, BYTES_CONSTRUCTOR_SIGNATURE},
    {"append", method_append, "item, /"},
    {"clear", method_clear, ""},
    {"copy", method_copy, ""},
    {"extend", method_extend, "iterable_of_ints, /"},
    {"insert", method_insert, "index: int, item, /"},
    {"pop", method_pop, "index: int = -1, /"},
    {"remove", method_remove, "value, /"},
    {"reverse", method_reverse, ""},
    BINARY_METHODS,
    {0},
};

const TypeSpec bytearray_type = {
    .name = "bytearray",
    .size = sizeof(ByteArray),
    .flags = TYPE_SEQUENCE,
    .binary_operators = TEXT_OPERATORS,
    .in_place_operators = OPERATOR(BINARY_ADD) | OPERATOR(BINARY_MULTIPLY),
    .slots = {TEXT_SLOTS, .destroy = bytearray_destroy, .repr = bytes_repr, .binary = bytearray_binary,
              .in_place = bytearray_in_place, .set_item = bytearray_set_item},
    .methods = methods,
};
