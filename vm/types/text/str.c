/* What scripts see of `str`, beyond the methods that it shares with bytes. */
#include "vm/types/collection/dict.h"
#include "vm/types/collection/tuple.h"
#include "vm/types/format/format.h"
#include "vm/types/text/text.h"

static const char *optional_text(Value value) {
    return value_is_empty(value) ? NULL : as_str(value)->bytes;
}

static Value text_for(VM *vm, const Value *args) {
    if (value_is_empty(args[0]))
        return str_new(vm, "", 0);
    if (value_is_empty(args[1]) && value_is_empty(args[2]))
        return value_str(vm, args[0]);
    ByteSpan span;
    if (value_as_byte_span(args[0], &span))
        return str_decode(vm, span.bytes, span.length, optional_text(args[1]), optional_text(args[2]));
    if (value_is_str(args[0]))
        return vm_raise(vm, TypeError, "decoding str is not supported");
    return vm_raise(vm, TypeError, "decoding to str: need a bytes-like object, %s found", value_type_name(vm, args[0]));
}

NATIVE(str_construct) {
    Value text = text_for(vm, args);
    if (!value_is_empty(text) && (Type *)self.object != vm->str_class)
        value_replace(vm, &text, str_as_instance_of(vm, as_str(text), (Type *)self.object));
    return text;
}

static Value str_repr(VM *vm, Value self) {
    Buffer buffer = vm_buffer(vm);
    text_append_quoted(&buffer, text_of(self));
    return str_from_buffer(vm, &buffer);
}

static Value str_itself(VM *vm, Value self) {
    return str_as_instance_of(vm, as_str(self), vm->str_class);
}

static bool str_hash_slot(VM *vm UNUSED, Value self, uint64_t *hash) {
    *hash = str_hash(as_str(self));
    return true;
}

static Value str_binary(VM *vm, BinaryOperator operation, Value left, Value right) {
    return text_binary(vm, &str_type, operation, left, right);
}

NATIVE(method_new_arguments) {
    return TUPLE_OF_OWNED(vm, str_itself(vm, self));
}

NATIVE(method_encode) {
    return str_encode(vm, as_str(self), optional_text(args[0]), optional_text(args[1]));
}

NATIVE(method_is_identifier) {
    return value_bool(str_is_identifier(as_str(self)));
}

/* Maps each character of `from` to that of `to`, or without one to None. */
static bool map_characters(VM *vm, Dict *table, const Str *from, const Str *to) {
    const char *target = to ? to->bytes : NULL;
    for (const char *cursor = from->bytes; cursor < from->bytes + from->length;)
        if (!dict_set(vm, table, value_int(utf8_next(&cursor)), to ? value_int(utf8_next(&target)) : VALUE_NONE))
            return false;
    return true;
}

static bool map_keys(VM *vm, Dict *table, const Dict *source) {
    const DictEntry *entry;
    for (size_t at = 0; (entry = dict_next(source, &at));) {
        bool is_character = value_is_str(entry->key);
        if (!is_character && entry->key.tag != TAG_INT)
            return vm_fail(vm, TypeError, "keys in translate table must be strings or integers");
        if (is_character && as_str(entry->key)->count != 1)
            return vm_fail(vm, ValueError, "string keys in translate table must be of length 1");
        Value key = is_character ? value_int(utf8_next(&(const char *){as_str(entry->key)->bytes})) : entry->key;
        if (!dict_set(vm, table, key, entry->value))
            return false;
    }
    return true;
}

static bool fill_table(VM *vm, Dict *table, const Value *args) {
    if (value_is_empty(args[1]) && value_is_exactly(args[0], &dict_type))
        return map_keys(vm, table, as_dict(args[0]));
    if (value_is_empty(args[1]))
        return vm_fail(vm, TypeError, "if you give only one argument to maketrans it must be a dict");
    if (!value_is_str(args[0]))
        return vm_fail(vm, TypeError, "first maketrans argument must be a string if there is a second argument");
    if (as_str(args[0])->count != as_str(args[1])->count)
        return vm_fail(vm, ValueError, "the first two maketrans arguments must have equal length");
    return map_characters(vm, table, as_str(args[0]), as_str(args[1])) &&
           (value_is_empty(args[2]) || map_characters(vm, table, as_str(args[2]), NULL));
}

NATIVE(method_make_table) {
    Dict *table = dict_new(vm);
    if (table && fill_table(vm, table, args))
        return value_object(table);
    object_release(vm, table);
    return VALUE_EMPTY;
}

static void append_translation(VM *vm, Buffer *buffer, Value table, uint32_t character) {
    Value found = value_is_exactly(table, &dict_type) ? value_retain(dict_get(vm, as_dict(table), value_int(character)))
                                                      : value_get_item(vm, table, value_int(character));
    if (value_is_empty(found)) {
        vm_catch(vm, LookupError);
        utf8_append(buffer, character);
    } else if (value_is_str(found)) {
        buffer_append(buffer, as_str(found)->bytes, as_str(found)->length);
    } else if (found.tag == TAG_INT && (uint64_t)found.integer <= CODE_POINT_MAX) {
        utf8_append(buffer, found.integer);
    } else if (found.tag == TAG_INT) {
        vm_raise(vm, ValueError, "character mapping must be in range(0x110000)");
    } else if (!value_is_none(found)) {
        vm_raise(vm, TypeError, "character mapping must return integer, None or str");
    }
    value_release(vm, found);
}

NATIVE(method_translate) {
    Buffer buffer = vm_buffer(vm);
    for (const char *cursor = as_str(self)->bytes, *end = cursor + as_str(self)->length;
         cursor < end && !vm_failed(vm);)
        append_translation(vm, &buffer, args[0], utf8_next(&cursor));
    return str_from_buffer(vm, &buffer);
}

static const NativeSpec methods[] = {
    {"__new__", str_construct, "object = _, encoding: str = _, errors: str = _"},
    {"__format__", format_method, "format_spec: str, /"},
    {"__getnewargs__", method_new_arguments, ""},
    {"casefold", text_method_change_case, "", .variant = TO_FOLDED},
    {"encode", method_encode, "encoding: str = _, errors: str = _"},
    {"format", str_format, NULL},
    {"format_map", str_format_map, "mapping, /"},
    {"isdecimal", text_method_is_all, "", .variant = IS_DECIMAL},
    {"isidentifier", method_is_identifier, ""},
    {"isnumeric", text_method_is_all, "", .variant = IS_NUMERIC},
    {"isprintable", text_method_is_all, "", .variant = IS_PRINTABLE},
    {"maketrans", method_make_table, "x, y: str = _, z: str = _, /", NATIVE_STATIC_METHOD},
    {"translate", method_translate, "table, /"},
    TEXT_METHODS,
    {0},
};

const TypeSpec str_type = {
    .name = "str",
    .size = sizeof(Str),
    .flags = TYPE_SEQUENCE,
    .binary_operators = TEXT_OPERATORS,
    .slots = {TEXT_SLOTS, .repr = str_repr, .str = str_itself, .hash = str_hash_slot, .binary = str_binary},
    .methods = methods,
};
