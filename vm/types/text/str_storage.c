/* Making, hashing and indexing Strs. */
#include "vm/types/number/float_text.h"
#include "vm/types/number/int.h"
#include "vm/types/text/text.h"

enum { MARK_SPACING = 16 };

static bool has_marks(size_t length, size_t count) {
    return length != count && count > 2 * MARK_SPACING;
}

/* The offset of every MARK_SPACING-th character. The first would be zero, and says instead that the rest are there. */
static size_t *marks_of(const Str *text) {
    return (size_t *)(text->bytes + (text->length / sizeof(size_t) + 1) * sizeof(size_t));
}

/* What follows the struct. */
static size_t room_for(size_t length, size_t count) {
    return length + (has_marks(length, count) ? (count / MARK_SPACING + 2) * sizeof(size_t) : 1);
}

static inline void set_size(Str *text, size_t length, size_t count) {
    text->length = length;
    text->count = count;
    text->hash = 0;
    text->bytes[length] = 0;
    if (has_marks(length, count))
        marks_of(text)[0] = false;
}

static inline Str *allocate(VM *vm, Type *type, size_t length, size_t count) {
    Str *text = object_new_unfilled(vm, type, length < PTRDIFF_MAX ? room_for(length, count) : PTRDIFF_MAX);
    if (text)
        set_size(text, length, count);
    return text;
}

Str *str_allocate(VM *vm, size_t length, size_t count) {
    return allocate(vm, vm->str_class, length, count);
}

static inline Str *copy_as(VM *vm, Type *type, const char *bytes, size_t length, size_t count) {
    Str *text = allocate(vm, type, length, count);
    if (text && length > 0)
        memcpy(text->bytes, bytes, length);
    return text;
}

Value str_new_counted(VM *vm, const char *bytes, size_t length, size_t count) {
    if (length > 1)
        return value_object(copy_as(vm, vm->str_class, bytes, length, count));
    Str **shared = length ? &vm->characters[*bytes & 0x7F] : &vm->empty_str;
    if (UNLIKELY(!*shared))
        *shared = copy_as(vm, vm->str_class, bytes, length, count);
    return value_object(object_retain(*shared));
}

Value str_new(VM *vm, const char *bytes, size_t length) {
    return str_new_counted(vm, bytes, length, utf8_count(bytes, length));
}

Value str_as_instance_of(VM *vm, const Str *text, Type *type) {
    if (type == vm->str_class && text->header.type == type)
        return value_retain(value_object(text));
    return value_object(copy_as(vm, type, text->bytes, text->length, text->count));
}

Value str_from_text(VM *vm, const char *text) {
    return str_new(vm, text, strlen(text));
}

Value str_from_code_point(VM *vm, uint32_t code_point) {
    char bytes[UTF8_MAX_WIDTH];
    return str_new_counted(vm, bytes, utf8_encode(code_point, bytes), 1);
}

Value str_printf(VM *vm, const char *format, ...) {
    Buffer buffer = vm_buffer(vm);
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&buffer, format, arguments);
    va_end(arguments);
    Value text =
        buffer.failed ? vm_raise_out_of_memory(vm) : str_decode(vm, buffer.bytes, buffer.length, NULL, "replace");
    buffer_free(&buffer);
    return text;
}

bool buffer_check(VM *vm, const Buffer *buffer) {
    if (buffer->failed && !vm_failed(vm))
        vm_raise_out_of_memory(vm);
    return !vm_failed(vm);
}

Value str_from_buffer(VM *vm, Buffer *buffer) {
    Value text = buffer_check(vm, buffer) ? str_new(vm, buffer->bytes, buffer->length) : VALUE_EMPTY;
    buffer_free(buffer);
    return text;
}

static bool append_converted(VM *vm, Buffer *buffer, Value value, Value (*convert)(VM *, Value)) {
    if (value.tag == TAG_INT) {
        if (value.integer < 0)
            buffer_append_byte(buffer, '-');
        return int_append_digits(vm, buffer, value, 10);
    }
    if (value.tag == TAG_FLOAT) {
        float_append_repr(buffer, value.number);
        return true;
    }
    /* The value may be borrowed from a container that its own __repr__ empties. */
    Value text = buffer_check(vm, buffer) && vm_poll(vm) ? value_retain(value) : VALUE_EMPTY;
    if (!value_is_empty(text))
        value_replace(vm, &text, convert(vm, value));
    if (value_is_empty(text))
        return false;
    buffer_append(buffer, as_str(text)->bytes, as_str(text)->length);
    value_release(vm, text);
    return true;
}

bool buffer_append_repr(VM *vm, Buffer *buffer, Value value) {
    if (!value_is_exactly(value, &str_type))
        return append_converted(vm, buffer, value, value_repr);
    text_append_quoted(buffer, text_of(value));
    return true;
}

bool buffer_append_str(VM *vm, Buffer *buffer, Value value) {
    if (!value_is_exactly(value, &str_type))
        return append_converted(vm, buffer, value, value_str);
    buffer_append(buffer, as_str(value)->bytes, as_str(value)->length);
    return true;
}

static inline uint64_t stir(uint64_t state) {
    unsigned __int128 product = (unsigned __int128)state * UINT64_C(0x9E3779B97F4A7C15);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t load(const char *bytes, size_t size) {
    uint64_t word = 0;
    memcpy(&word, bytes, size);
    return word;
}

uint64_t hash_bytes(const char *bytes, size_t length) {
    uint64_t state = (length + 1) * UINT64_C(0xC2B2AE3D27D4EB4F), tail = 0;
    for (size_t at = 0; at + 8 < length; at += 8)
        state = stir(state ^ load(bytes + at, 8));
    /* The last pieces may overlap. */
    if (length >= 8)
        tail = load(bytes + length - 8, 8);
    else if (length >= 4)
        tail = load(bytes, 4) << 32 | load(bytes + length - 4, 4);
    else if (length > 0)
        tail = load(bytes, 1) << 16 | load(bytes + length / 2, 1) << 8 | load(bytes + length - 1, 1);
    state = stir(stir(state ^ tail));
    return state + (state == 0);
}

int str_order(const Str *left, const Str *right) {
    int by_length = (left->length > right->length) - (left->length < right->length);
    int order = memcmp(left->bytes, right->bytes, by_length < 0 ? left->length : right->length);
    return order ? order : by_length;
}

size_t str_offset(const Str *text, size_t index) {
    if (str_is_ascii(text) || index == text->count)
        return index == text->count ? text->length : index;
    if (index < MARK_SPACING || !has_marks(text->length, text->count))
        return utf8_offset(text->bytes, text->length, index);
    size_t *marks = marks_of(text);
    if (!marks[0]) {
        for (size_t i = 1, offset = 0; i <= text->count / MARK_SPACING; i++)
            marks[i] = offset += utf8_offset(text->bytes + offset, text->length - offset, MARK_SPACING);
        marks[0] = true;
    }
    size_t mark = marks[index / MARK_SPACING];
    return mark + utf8_offset(text->bytes + mark, text->length - mark, index % MARK_SPACING);
}

Value str_join_array(VM *vm, const Str *separator, const Value *parts, size_t count) {
    if (count <= 1)
        return count ? str_as_instance_of(vm, as_str(parts[0]), vm->str_class) : str_new(vm, "", 0);
    size_t gap = separator ? separator->length : 0;
    unsigned __int128 length = (unsigned __int128)gap * (count - 1);
    size_t characters = gap ? separator->count * (count - 1) : 0;
    for (size_t i = 0; i < count; i++) {
        length += as_str(parts[i])->length;
        characters += as_str(parts[i])->count;
    }
    Str *text = str_allocate(vm, length < SIZE_MAX ? (size_t)length : SIZE_MAX, characters);
    char *out = text ? text->bytes : NULL;
    for (size_t i = 0; out && i < count; i++) {
        if (i > 0 && gap > 0)
            out = mempcpy(out, separator->bytes, gap);
        out = mempcpy(out, as_str(parts[i])->bytes, as_str(parts[i])->length);
    }
    return value_object(text);
}

Value str_concatenate_all(VM *vm, const Value *parts, size_t count) {
    return str_join_array(vm, NULL, parts, count);
}

Value str_concatenate(VM *vm, const Str *left, const Str *right) {
    Str *text = str_allocate(vm, left->length + right->length, left->count + right->count);
    if (text)
        memcpy(mempcpy(text->bytes, left->bytes, left->length), right->bytes, right->length);
    return value_object(text);
}

Value str_append(VM *vm, Str *text, const Str *tail) {
    size_t length = text->length + tail->length, count = text->count + tail->count, room = room_for(length, count);
    Str *grown;
    if (room <= object_extra_size(&text->header))
        grown = object_retain(text);
    else if ((grown = object_new_unfilled(vm, vm->str_class, room + room / 4)))
        memcpy(grown->bytes, text->bytes, text->length);
    else
        return VALUE_EMPTY;
    memcpy(grown->bytes + text->length, tail->bytes, tail->length);
    set_size(grown, length, count);
    return value_object(grown);
}
