/* The `_strings` module: picks strings out of a column that holds them end to end. In bytecode, the slicing of each
 * string took half the time of an epoch over a table of text. */
#include "vm/types/types.h"

static bool is_between_characters(const Str *text, uint64_t offset) {
    return offset == text->length || (offset < text->length && (text->bytes[offset] & 0xC0) != 0x80);
}

static Value string_at(VM *vm, const Str *text, const Bytes *bounds, Value place) {
    size_t count = bounds->length / sizeof(uint64_t);
    if (place.tag != TAG_INT || place.integer < 0 || (uint64_t)place.integer + 1 >= count)
        return vm_raise(vm, IndexError, "an index is outside the column");
    uint64_t start, end;
    memcpy(&start, bounds->bytes + place.integer * sizeof start, sizeof start);
    memcpy(&end, bounds->bytes + (place.integer + 1) * sizeof end, sizeof end);
    if (start > end || !is_between_characters(text, start) || !is_between_characters(text, end))
        return vm_raise(vm, ValueError, "the bounds do not fit the text");
    return str_new(vm, text->bytes + start, end - start);
}

NATIVE(strings_at) {
    const List *places = as_list(args[2]);
    List *strings = list_new(vm, places->count);
    for (size_t i = 0; strings && i < places->count; i++)
        if (!list_append_owned(vm, strings, string_at(vm, as_str(args[0]), as_bytes(args[1]), places->items[i]))) {
            object_release(vm, strings);
            return VALUE_EMPTY;
        }
    return value_object(strings);
}

const ModuleSpec strings_module = {
    .name = "_strings",
    .functions = (const NativeSpec[]){{"strings_at", strings_at, "text: str, bounds: bytes, places: list"}, {0}},
};
