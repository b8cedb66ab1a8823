/* The methods of `str`, `bytes` and `bytearray` that look for one text in another. */
#include "vm/types/collection/sequence.h"
#include "vm/types/text/text.h"

const char *text_find(const char *start, const char *end, Text needle) {
    return needle.length == 1 ? memchr(start, needle.bytes[0], end - start)
                              : memmem(start, end - start, needle.bytes, needle.length);
}

/* Rabin and Karp's rolling hash keeps this linear. */
const char *text_find_last(const char *start, const char *end, Text needle) {
    if (needle.length > (size_t)(end - start))
        return NULL;
    if (needle.length <= 1)
        return needle.length ? memrchr(start, needle.bytes[0], end - start) : end;
    const uint64_t base = 0x100000001B3;
    const char *place = end - needle.length;
    uint64_t wanted = 0, seen = 0, weight_past_end = 1;
    for (size_t i = needle.length; i-- > 0; weight_past_end *= base) {
        wanted = wanted * base + needle.bytes[i];
        seen = seen * base + place[i];
    }
    while (seen != wanted || memcmp(place, needle.bytes, needle.length) != 0) {
        if (place == start)
            return NULL;
        place--;
        seen = seen * base + place[0] - weight_past_end * place[needle.length];
    }
    return place;
}

/* In bytes, a number stands for that one byte, which is kept in `*byte`. */
static bool read_needle(VM *vm, Value self, Value value, const char *complaint, char *byte, Text *needle) {
    if (value_is_str(self) || !value_has_unary(vm, UNARY_INDEX, value))
        return text_argument(vm, self, value, complaint, needle);
    *needle = (Text){byte, 1, false};
    return value_to_byte(vm, value, "byte", byte);
}

int text_contains(VM *vm, Value self, Value item) {
    char byte;
    Text needle;
    if (!read_needle(vm, self, item, "'in <string>' requires string as left operand, not %s", &byte, &needle))
        return -1;
    Text text = text_of(self);
    return text_find(text.bytes, text.bytes + text.length, needle) != NULL;
}

/* The characters that the arguments `start` and `end` pick. */
typedef struct Window {
    int64_t first, last;
    const char *start, *end; /* NULL if `first` is past `last`: not even the empty text lies there. */
} Window;

static bool window_read(VM *vm, const Value *bounds, Window *window) {
    *window = (Window){.last = INT64_MAX};
    return slice_read_bound(vm, bounds[0], &window->first) && slice_read_bound(vm, bounds[1], &window->last);
}

static void window_fit(Window *window, Value self) {
    Text text = text_of(self);
    size_t count = text_count(self);
    window->first = window->first < 0 ? (int64_t)bound_fit(window->first, count) : window->first;
    window->last = (int64_t)bound_fit(window->last, count);
    if (window->first <= window->last) {
        window->start = text.bytes + (text.is_wide ? str_offset(as_str(self), window->first) : (size_t)window->first);
        window->end = text.bytes + (text.is_wide ? str_offset(as_str(self), window->last) : (size_t)window->last);
    }
}

static bool read_search(VM *vm, Value self, const Value *args, char *byte, Text *needle, Window *window) {
    if (!value_is_str(self) && !text_is_compatible(self, args[0]) && !value_has_unary(vm, UNARY_INDEX, args[0])) {
        vm_raise(vm, TypeError, "argument should be integer or bytes-like object, not '%s'",
                 value_type_name(vm, args[0]));
        return false;
    }
    if (!window_read(vm, args + 1, window) || !read_needle(vm, self, args[0], NULL, byte, needle))
        return false;
    window_fit(window, self);
    return true;
}

Value text_method_find(NATIVE_PARAMETERS) {
    int variant = vm->variant;
    char byte;
    Text needle;
    Window window;
    if (!read_search(vm, self, args, &byte, &needle, &window))
        return VALUE_EMPTY;
    const char *found =
        !window.start ? NULL : (variant & AT_END ? text_find_last : text_find)(window.start, window.end, needle);
    if (!found && variant & MUST_EXIST)
        return vm_raise(vm, ValueError, "%s not found", value_is_str(self) ? "substring" : "subsection");
    if (!found)
        return value_int(-1);
    if (!text_of(self).is_wide)
        return value_int(window.first + (found - window.start));
    return value_int(variant & AT_END ? window.last - (int64_t)utf8_count(found, window.end - found)
                                      : window.first + (int64_t)utf8_count(window.start, found - window.start));
}

Value text_method_count(NATIVE_PARAMETERS) {
    char byte;
    Text needle;
    Window window;
    if (!read_search(vm, self, args, &byte, &needle, &window))
        return VALUE_EMPTY;
    if (!window.start || needle.length == 0)
        return value_int(window.start ? window.last - window.first + 1 : 0);
    int64_t total = 0;
    for (const char *found = window.start; (found = text_find(found, window.end, needle)); found += needle.length)
        if (!vm_poll_seldom(vm, total++))
            return VALUE_EMPTY;
    return value_int(total);
}

static bool has_affix(const char *start, const char *end, Text affix, int side) {
    return start && affix.length <= (size_t)(end - start) &&
           memcmp(side == AT_START ? start : end - affix.length, affix.bytes, affix.length) == 0;
}

Value text_method_has_affix(NATIVE_PARAMETERS) {
    int side = vm->variant;
    const char *name = side == AT_START ? "startswith" : "endswith", *kind = value_is_str(self) ? "str" : "bytes";
    Window window;
    if (!window_read(vm, args + 1, &window))
        return VALUE_EMPTY;
    window_fit(&window, self);
    bool several = value_is_tuple(args[0]);
    for (size_t i = 0; i < (several ? as_tuple(args[0])->count : 1); i++) {
        Value affix = several ? as_tuple(args[0])->items[i] : args[0];
        if (!text_is_compatible(self, affix) && several)
            return vm_raise(vm, TypeError, "tuple for %s must only contain %s, not %s", name, kind,
                            value_type_name(vm, affix));
        if (!text_is_compatible(self, affix))
            return vm_raise(vm, TypeError, "%s first arg must be %s or a tuple of %s, not %s", name, kind, kind,
                            value_type_name(vm, affix));
        if (has_affix(window.start, window.end, text_of(affix), side))
            return VALUE_TRUE;
    }
    return VALUE_FALSE;
}

Value text_method_remove_affix(NATIVE_PARAMETERS) {
    int side = vm->variant;
    Text text = text_of(self), affix;
    const char *start = text.bytes, *end = start + text.length;
    const char *complaint = side == AT_START ? "removeprefix() argument must be str, not %s"
                                             : "removesuffix() argument must be str, not %s";
    if (!text_argument(vm, self, args[0], complaint, &affix))
        return VALUE_EMPTY;
    size_t cut = has_affix(start, end, affix, side) ? affix.length : 0;
    return side == AT_START ? text_part(vm, self, start + cut, end) : text_part(vm, self, start, end - cut);
}

Value text_method_replace(NATIVE_PARAMETERS) {
    Text text = text_of(self), old, new;
    if (!text_argument(vm, self, args[0], "replace() argument 1 must be str, not %s", &old) ||
        !text_argument(vm, self, args[1], "replace() argument 2 must be str, not %s", &new))
        return VALUE_EMPTY;
    Buffer buffer = vm_buffer(vm);
    const char *copied = text.bytes, *end = text.bytes + text.length, *found = text.bytes;
    for (uint64_t left = args[2].integer; left > 0 && !buffer.failed && (found = text_find(found, end, old)); left--) {
        if (!vm_poll_seldom(vm, args[2].integer - left))
            return text_from_buffer(vm, self, &buffer);
        buffer_append(&buffer, copied, found - copied);
        buffer_append(&buffer, new.bytes, new.length);
        copied = found += old.length;
        if (old.length == 0 && found == end)
            break;
        if (old.length == 0)
            text_next(&text, &found);
    }
    if (!buffer.bytes && !buffer.failed)
        return text_part(vm, self, text.bytes, end);
    buffer_append(&buffer, copied, end - copied);
    return text_from_buffer(vm, self, &buffer);
}

Value text_method_partition(NATIVE_PARAMETERS) {
    bool from_end = vm->variant == AT_END;
    Text text = text_of(self), separator;
    if (!text_argument(vm, self, args[0], NULL, &separator))
        return VALUE_EMPTY;
    if (separator.length == 0)
        return vm_raise(vm, ValueError, "empty separator");
    const char *start = text.bytes, *end = start + text.length;
    const char *found = (from_end ? text_find_last : text_find)(start, end, separator);
    const char *before = found ? found : from_end ? start : end, *after = found ? found + separator.length : before;
    return TUPLE_OF_OWNED(vm, text_part(vm, self, start, before), text_part(vm, self, before, after),
                          text_part(vm, self, after, end));
}
