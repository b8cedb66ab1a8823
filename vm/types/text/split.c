/* The methods of `str`, `bytes` and `bytearray` that cut a text into pieces, and that join pieces. */
#include "vm/types/collection/list.h"
#include "vm/types/text/text.h"
#include "vm/types/text/unicode.h"

/* What is left of a text, as it is eaten from one end. */
typedef struct Rest {
    Text text;
    bool in_str;
    const char *start, *end;
} Rest;

static Rest rest_of(Value self) {
    Text text = text_of(self);
    return (Rest){text, value_is_str(self), text.bytes, text.bytes + text.length};
}

static inline bool is_space(uint32_t character, bool in_str) {
    if (character >= 0x80)
        return in_str && unicode_is_space(character);
    return character == ' ' || character - '\t' < 5 || (in_str && character - 0x1C < 4);
}

/* Eats characters while they are, or with `wanted` false are not, among `choices`. NULL stands for white space. */
static inline void eat(Rest *rest, int side, const Text *choices, bool wanted) {
    const char **edge = side == AT_START ? &rest->start : &rest->end;
    while (rest->start < rest->end) {
        const char *next = *edge;
        uint32_t character = side == AT_START ? text_next(&rest->text, &next) : text_previous(&rest->text, &next);
        Text one = side == AT_START ? (Text){*edge, next - *edge} : (Text){next, *edge - next};
        bool among = choices ? text_find(choices->bytes, choices->bytes + choices->length, one) != NULL
                             : is_space(character, rest->in_str);
        if (among != wanted)
            return;
        *edge = next;
    }
}

Value text_method_strip(NATIVE_PARAMETERS) {
    int sides = vm->variant;
    Text choices;
    if (value_is_str(self) && !value_is_none(args[0]) && !value_is_str(args[0]))
        return vm_raise(vm, TypeError, "%sstrip arg must be None or str",
                        sides == AT_START ? "l"
                        : sides == AT_END ? "r"
                                          : "");
    if (!value_is_none(args[0]) && !text_argument(vm, self, args[0], NULL, &choices))
        return VALUE_EMPTY;
    Rest rest = rest_of(self);
    for (int side = AT_START; side <= AT_END; side++)
        if (sides & side)
            eat(&rest, side, value_is_none(args[0]) ? NULL : &choices, true);
    return text_part(vm, self, rest.start, rest.end);
}

static bool add_piece(VM *vm, List *pieces, Value self, const char *start, const char *end) {
    return vm_poll_seldom(vm, pieces->count) && list_append_owned(vm, pieces, text_part(vm, self, start, end));
}

static inline bool split_at_spaces(VM *vm, List *pieces, Value self, int side, uint64_t cuts) {
    for (Rest rest = rest_of(self);; cuts--) {
        eat(&rest, side, NULL, true);
        const char *start = rest.start, *end = rest.end;
        if (start == end || cuts == 0)
            return start == end || add_piece(vm, pieces, self, start, end);
        eat(&rest, side, NULL, false);
        if (!add_piece(vm, pieces, self, side == AT_START ? start : rest.end, side == AT_START ? rest.start : end))
            return false;
    }
}

static bool split_at_separator(VM *vm, List *pieces, Value self, int side, uint64_t cuts, Value argument) {
    Text separator;
    if (!text_argument(vm, self, argument, "must be str or None, not %s", &separator))
        return false;
    if (separator.length == 0)
        return vm_fail(vm, ValueError, "empty separator");
    Rest rest = rest_of(self);
    const char *found;
    for (; side == AT_START && cuts > 0 && (found = text_find(rest.start, rest.end, separator)); cuts--) {
        if (!add_piece(vm, pieces, self, rest.start, found))
            return false;
        rest.start = found + separator.length;
    }
    for (; side == AT_END && cuts > 0 && (found = text_find_last(rest.start, rest.end, separator)); cuts--) {
        if (!add_piece(vm, pieces, self, found + separator.length, rest.end))
            return false;
        rest.end = found;
    }
    return add_piece(vm, pieces, self, rest.start, rest.end);
}

Value text_method_split(NATIVE_PARAMETERS) {
    int side = vm->variant;
    uint64_t cuts = args[1].integer;
    List *pieces = list_new(vm, 0);
    bool split = pieces && (!value_is_none(args[0]) ? split_at_separator(vm, pieces, self, side, cuts, args[0])
                            : side == AT_START      ? split_at_spaces(vm, pieces, self, AT_START, cuts)
                                                    : split_at_spaces(vm, pieces, self, AT_END, cuts));
    if (!split)
        object_release(vm, pieces);
    else if (side == AT_END)
        list_reverse(pieces);
    return value_object(split ? pieces : NULL);
}

Value text_method_split_lines(NATIVE_PARAMETERS) {
    List *lines = list_new(vm, 0);
    Rest rest = rest_of(self);
    for (const char *cursor = rest.start; lines && cursor < rest.end;) {
        const char *line_end = cursor;
        uint32_t character = text_next(&rest.text, &cursor);
        bool breaks = rest.in_str ? character - ' ' > 0x5F && unicode_is_line_break(character)
                                  : character == '\n' || character == '\r';
        if (!breaks && cursor < rest.end)
            continue;
        cursor += character == '\r' && cursor < rest.end && *cursor == '\n';
        if (!add_piece(vm, lines, self, rest.start, breaks && !args[0].integer ? line_end : cursor)) {
            object_release(vm, lines);
            return VALUE_EMPTY;
        }
        rest.start = cursor;
    }
    return value_object(lines);
}

static Value join_items(VM *vm, Value self, ValueSpan pieces) {
    for (size_t i = 0; i < pieces.count; i++)
        if (!text_is_compatible(self, pieces.items[i]))
            return vm_raise(vm, TypeError, "sequence item %zu: expected %s, %s found", i,
                            value_is_str(self) ? "str instance" : "a bytes-like object",
                            value_type_name(vm, pieces.items[i]));
    if (value_is_str(self))
        return str_join_array(vm, as_str(self), pieces.items, pieces.count);
    Buffer buffer = vm_buffer(vm);
    Text separator = text_of(self);
    for (size_t i = 0; i < pieces.count; i++) {
        Text piece = text_of(pieces.items[i]);
        buffer_append(&buffer, separator.bytes, i ? separator.length : 0);
        buffer_append(&buffer, piece.bytes, piece.length);
    }
    return text_from_buffer(vm, self, &buffer);
}

static Value join(VM *vm, Value self, Value iterable) {
    if (value_is_exactly(iterable, &list_type) || value_is_exactly(iterable, &tuple_type))
        return join_items(vm, self, sequence_items(iterable));
    if (!value_is_iterable(vm, iterable))
        return vm_raise(vm, TypeError, "can only join an iterable");
    Value result = list_from_iterable(vm, iterable);
    if (!value_is_empty(result))
        value_replace(vm, &result, join_items(vm, self, sequence_items(result)));
    return result;
}

Value str_join(VM *vm, const Str *separator, Value iterable) {
    return join(vm, value_object(separator), iterable);
}

Value text_method_join(NATIVE_PARAMETERS) {
    return join(vm, self, args[0]);
}
