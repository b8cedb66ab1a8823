/* `bytes`, `bytearray` and `memoryview`. */
#pragma once

#include "lang/base/buffer.h"
#include "vm/vm.h"

/* A zero byte follows the last one. */
typedef struct Bytes {
    Object header;
    size_t length;
    uint64_t hash; /* Zero until it is asked for. */
    char bytes[];
} Bytes;

typedef struct ByteArray {
    Object header;
    Buffer buffer;
} ByteArray;

extern const TypeSpec bytes_type, bytearray_type, memoryview_type;

static inline bool value_is_bytes(Value value) {
    return value.tag == TAG_OBJECT && value.object->type->spec == &bytes_type;
}

static inline Bytes *as_bytes(Value value) {
    return (Bytes *)value.object;
}

Value bytes_new(VM *vm, const void *bytes, size_t length);
/* Room for the caller to fill. */
Bytes *bytes_allocate(VM *vm, size_t length);
/* Frees the buffer and gives its bytes. Fails if the buffer did, or if an exception is pending. */
Value bytes_from_buffer(VM *vm, Buffer *buffer);
/* With NULL for `bytes`, it is filled with zeros. */
Value bytearray_new(VM *vm, const void *bytes, size_t length);
/* As bytes_from_buffer, but takes the buffer's memory over. */
Value bytearray_from_buffer(VM *vm, Buffer *buffer);
/* `bytes(value)`, for anything but a count or a str: by __bytes__, or from its bytes or its items. */
Value bytes_from_value(VM *vm, Value value);

/* The contents of any of the three. For anything else the first gives false, and the second raises TypeError.
 * Those of a bytearray stay where they are only until script code next runs. */
bool value_as_byte_span(Value value, ByteSpan *span);
bool value_to_byte_span(VM *vm, Value value, ByteSpan *span);
