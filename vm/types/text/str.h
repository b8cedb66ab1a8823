/* `str`: immutable text, stored as UTF-8 (see utf8.h) with a zero byte after it. */
#pragma once

#include "lang/base/buffer.h"
#include "vm/vm.h"

#include <string.h>

/* In a long Str that is not ASCII, a table of offsets follows the bytes, so that indexing takes constant time. */
struct Str {
    Object header;
    size_t length; /* In bytes. */
    size_t count;  /* In characters. */
    uint64_t hash; /* Zero until str_hash is asked. */
    char bytes[];
};

extern const TypeSpec str_type;

static inline bool value_is_str(Value value) {
    return value.tag == TAG_OBJECT && value.object->type->spec == &str_type;
}

static inline Str *as_str(Value value) {
    return (Str *)value.object;
}

static inline bool str_is_ascii(const Str *text) {
    return text->length == text->count;
}

/* These take text that is known to be well formed. */
Value str_new(VM *vm, const char *bytes, size_t length);
Value str_new_counted(VM *vm, const char *bytes, size_t length, size_t count);
Value str_from_text(VM *vm, const char *text);
Value str_from_code_point(VM *vm, uint32_t code_point);
/* Room for the caller to write `count` characters in `length` bytes. */
Str *str_allocate(VM *vm, size_t length, size_t count);

/* Bytes that are not UTF-8, as where a precision cuts a character, become U+FFFD. */
__attribute__((format(printf, 2, 3))) Value str_printf(VM *vm, const char *format, ...);

/* `bytes.decode` and `str.encode`, for text from and to the outside. NULL stands for "utf-8" and for "strict". */
Value str_decode(VM *vm, const char *bytes, size_t length, const char *encoding, const char *errors);
Value str_encode(VM *vm, const Str *text, const char *encoding, const char *errors);

static inline Buffer vm_buffer(VM *vm) {
    return (Buffer){.allocator = &vm->allocator};
}

/* False if an exception is pending, or if the buffer failed, which raises MemoryError. */
MUST_CHECK bool buffer_check(VM *vm, const Buffer *buffer);
/* Frees the buffer and gives its text, if it passes that check. */
Value str_from_buffer(VM *vm, Buffer *buffer);

/* Append `repr(value)` and `str(value)`. False if those raise. */
bool buffer_append_repr(VM *vm, Buffer *buffer, Value value);
bool buffer_append_str(VM *vm, Buffer *buffer, Value value);

/* The same text as an instance of `type`, which is `str` or a subclass. */
Value str_as_instance_of(VM *vm, const Str *text, Type *type);

/* Never zero. */
uint64_t hash_bytes(const char *bytes, size_t length);

static inline uint64_t str_hash(const Str *text) {
    return LIKELY(text->hash) ? text->hash : (((Str *)text)->hash = hash_bytes(text->bytes, text->length));
}

static inline bool str_equal(const Str *left, const Str *right) {
    return left == right || (left->length == right->length && memcmp(left->bytes, right->bytes, left->length) == 0);
}

static inline bool str_equals_text(const Str *left, const char *right) {
    return left->length == strlen(right) && memcmp(left->bytes, right, left->length) == 0;
}

/* Negative, zero or positive. */
int str_order(const Str *left, const Str *right);

/* The byte offset of character `index`, which is at most `count`. */
size_t str_offset(const Str *text, size_t index);

Value str_concatenate(VM *vm, const Str *left, const Str *right);
/* The same for a plain Str whose only reference is about to be dropped. It may grow in place, and else is given room to
 * do so next time, so that a loop of `text += piece` takes linear time. */
Value str_append(VM *vm, Str *text, const Str *tail);
/* The Strs in `parts` end to end, as an f-string needs. */
Value str_concatenate_all(VM *vm, const Value *parts, size_t count);
/* `separator.join(iterable)`, and the same for an array of Strs, where `separator` may be NULL. */
Value str_join_array(VM *vm, const Str *separator, const Value *parts, size_t count);
Value str_join(VM *vm, const Str *separator, Value iterable);
bool str_is_identifier(const Str *text);
