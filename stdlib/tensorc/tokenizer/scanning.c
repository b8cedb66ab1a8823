/* The `_scanning` module: the passes of a tokenizer that look at every character or id. None needs a regular
 * expression, so the usual tokenizers load no library. */
#include "vm/types/text/unicode.h"
#include "vm/types/text/utf8.h"
#include "vm/types/types.h"

#include <utf8proc.h>

static Value finish_list(VM *vm, List *list) {
    if (!vm_failed(vm))
        return value_object(list);
    object_release(vm, list);
    return VALUE_EMPTY;
}

static bool add_word(VM *vm, List *words, const char *start, const char *end) {
    return vm_poll_seldom(vm, words->count) && list_append_owned(vm, words, str_new(vm, start, end - start));
}

/* `marks` has an ASCII letter for each character of the text. A run of one letter is a word, but a character marked
 * "!" stands alone, and one marked " " is dropped. So "Hi, you" with "ww! www" gives "Hi", "," and "you". */
NATIVE(scanning_cut) {
    const Str *text = as_str(args[0]), *marks = as_str(args[1]);
    if (marks->length != text->count)
        return vm_raise(vm, ValueError, "each character needs one mark");
    List *words = list_new(vm, 0);
    if (!words)
        return VALUE_EMPTY;
    const char *start = text->bytes, *at = start;
    for (size_t i = 0; i < marks->length; i++) {
        char mark = marks->bytes[i];
        at += utf8_width(*at);
        if (mark != '!' && i + 1 < marks->length && marks->bytes[i + 1] == mark)
            continue;
        if (mark != ' ' && !add_word(vm, words, start, at))
            break;
        start = at;
    }
    return finish_list(vm, words);
}

typedef enum Kind { LETTER, NUMBER, SPACE, OTHER } Kind;

static Kind kind_at(const char *at) {
    uint32_t code_point = utf8_next(&at);
    bool is_separator_control = code_point >= 0x1C && code_point <= 0x1F; /* Space to Python, but not to Unicode. */
    if (unicode_is_space(code_point) && !is_separator_control)
        return SPACE;
    utf8proc_category_t category = utf8proc_category((int32_t)code_point);
    if (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO)
        return LETTER;
    return category >= UTF8PROC_CATEGORY_ND && category <= UTF8PROC_CATEGORY_NO ? NUMBER : OTHER;
}

static size_t contraction_length(const char *at) {
    static const char *const endings[] = {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"};
    for (size_t i = 0; *at == '\'' && i < COUNT_OF(endings); i++)
        if (strncmp(at, endings[i], strlen(endings[i])) == 0)
            return strlen(endings[i]);
    return 0;
}

static const char *end_of_gpt2_word(const char *start, const char *end) {
    size_t contraction = contraction_length(start);
    if (contraction)
        return start + contraction;
    const char *at = start + (*start == ' ' && start + 1 < end), *last = at;
    Kind kind = kind_at(at);
    for (; at < end && kind_at(at) == kind; at += utf8_width(*at))
        last = at;
    bool leaves_a_space = kind == SPACE && at < end && last > start;
    return leaves_a_space ? last : at;
}

/* GPT-2's words: a contraction; a run of letters, of numbers or of other signs, with the blank before it; or a run of
 * white space, less its last character if a word follows. */
NATIVE(scanning_gpt2_words) {
    List *words = list_new(vm, 0);
    if (!words)
        return VALUE_EMPTY;
    for (const char *at = as_str(args[0])->bytes, *end = at + as_str(args[0])->length, *next; at < end; at = next) {
        next = end_of_gpt2_word(at, end);
        if (!add_word(vm, words, at, next))
            break;
    }
    return finish_list(vm, words);
}

/* A printable byte stands for itself. The others, in order, take the characters from U+0100 on. */
static uint32_t letter_for(uint8_t byte) {
    if (byte <= ' ')
        return 0x100 + byte;
    if (byte >= 0x7F && byte <= 0xA0)
        return 0x121 + (byte - 0x7F);
    return byte == 0xAD ? 0x143 : byte;
}

/* One character for each byte, as a byte-level vocabulary spells it: " é" is "ĠÃ©". */
NATIVE(scanning_spell_bytes) {
    ByteSpan source = {0};
    if (value_is_str(args[0]))
        source = (ByteSpan){as_str(args[0])->bytes, as_str(args[0])->length};
    else if (!value_to_byte_span(vm, args[0], &source))
        return VALUE_EMPTY;
    Buffer letters = vm_buffer(vm);
    for (size_t i = 0; i < source.length; i++)
        utf8_append(&letters, letter_for((uint8_t)source.bytes[i]));
    return str_from_buffer(vm, &letters);
}

/* SentencePiece's table of replacements: a double-array trie of 32-bit units, whose leaves are offsets of texts. */
typedef struct CharacterMap {
    ByteSpan units, texts;
} CharacterMap;

static uint32_t unit_at(const CharacterMap *map, size_t index) {
    uint32_t unit = 0;
    if (index < map->units.length / sizeof unit)
        memcpy(&unit, map->units.bytes + index * sizeof unit, sizeof unit);
    return unit;
}

static uint32_t unit_offset(uint32_t unit) {
    return unit >> 10 << (unit & 0x200 ? 8 : 0);
}

/* Appends the replacement of the shortest key that the bytes start with, if there is one. */
static bool append_replacement(const CharacterMap *map, const char *at, const char *end, Buffer *result) {
    const uint32_t label_bits = 0x800000FF, has_leaf = 0x100;
    for (uint32_t node = unit_offset(unit_at(map, 0)); at < end && *at; at++) {
        node ^= (uint8_t)*at;
        uint32_t unit = unit_at(map, node);
        if ((unit & label_bits) != (uint8_t)*at)
            break;
        node ^= unit_offset(unit);
        if (!(unit & has_leaf))
            continue;
        size_t offset = unit_at(map, node) & INT32_MAX;
        if (offset >= map->texts.length)
            break;
        buffer_append(result, map->texts.bytes + offset,
                      strnlen(map->texts.bytes + offset, map->texts.length - offset));
        return true;
    }
    return false;
}

static const char *end_of_grapheme(const char *at, const char *end, int32_t *state) {
    for (uint32_t before = utf8_next(&at); at < end; before = utf8_next(&at)) {
        const char *ahead = at;
        if (utf8proc_grapheme_break_stateful((int32_t)before, (int32_t)utf8_next(&ahead), state))
            break;
    }
    return at;
}

/* As Hugging Face applies the table: to a short grapheme as a whole, or failing that to each of its characters. */
NATIVE(scanning_map_characters) {
    enum { SHORT_GRAPHEME_BYTES = 5 };
    CharacterMap map;
    if (!value_to_byte_span(vm, args[1], &map.units) || !value_to_byte_span(vm, args[2], &map.texts))
        return VALUE_EMPTY;
    Buffer result = vm_buffer(vm);
    const char *at = as_str(args[0])->bytes, *end = at + as_str(args[0])->length;
    for (size_t turn = 0; at < end && vm_poll_seldom(vm, turn); turn++) {
        const char *next = end_of_grapheme(at, end, &(int32_t){0});
        if (next - at <= SHORT_GRAPHEME_BYTES && append_replacement(&map, at, next, &result))
            at = next;
        for (; at < next; at += utf8_width(*at))
            if (!append_replacement(&map, at, at + utf8_width(*at), &result))
                buffer_append(&result, at, utf8_width(*at));
    }
    /* A damaged table may point into the middle of a character. */
    Value text = buffer_check(vm, &result)
                     ? str_decode(vm, result.length ? result.bytes : "", result.length, NULL, NULL)
                     : VALUE_EMPTY;
    buffer_free(&result);
    return text;
}

/* The tokens of the ids that have one. */
NATIVE(scanning_look_up) {
    const List *ids = as_list(args[0]);
    List *tokens = list_new(vm, ids->count);
    if (!tokens)
        return VALUE_EMPTY;
    for (size_t i = 0; i < ids->count && !vm_failed(vm) && vm_poll_seldom(vm, i); i++) {
        Value item = value_retain(ids->items[i]);
        int64_t id;
        bool is_id = value_to_int(vm, item, &id) &&
                     (id >= 0 || vm_fail(vm, ValueError, "an id cannot be negative, as %lld is", (long long)id));
        value_release(vm, item);
        Value token = is_id ? dict_get(vm, as_dict(args[1]), value_int(id)) : VALUE_EMPTY;
        if (!value_is_empty(token) && !list_append(vm, tokens, token))
            break;
    }
    return finish_list(vm, tokens);
}

/* `[memo[key] for key in keys]` */
NATIVE(scanning_recall) {
    const List *keys = as_list(args[0]);
    List *values = list_new(vm, keys->count);
    if (!values)
        return VALUE_EMPTY;
    for (size_t i = 0; i < keys->count && vm_poll_seldom(vm, i); i++) {
        Value key = value_retain(keys->items[i]), value = value_retain(dict_get(vm, as_dict(args[1]), key));
        if (value_is_empty(value) && !vm_failed(vm))
            value = value_get_item(vm, args[1], key);
        value_release(vm, key);
        if (!list_append_owned(vm, values, value))
            break;
    }
    return finish_list(vm, values);
}

const ModuleSpec scanning_module = {
    .name = "_scanning",
    .functions =
        (const NativeSpec[]){{"cut", scanning_cut, "text: str, marks: str"},
                             {"gpt2_words", scanning_gpt2_words, "text: str"},
                             {"look_up", scanning_look_up, "ids: list, tokens: dict"},
                             {"recall", scanning_recall, "keys: list, memo: dict"},
                             {"spell_bytes", scanning_spell_bytes, "data"},
                             {"map_characters", scanning_map_characters, "text: str, units: bytes, texts: bytes"},
                             {0}},
};
