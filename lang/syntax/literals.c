#include "lang/syntax/literals.h"

#include "lang/base/buffer.h"

#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

enum { DECIMAL_DIGIT_LIMIT = 4300 };

static Node *leaf_at(Tree *tree, NodeKind kind, Token token) {
    return tree_leaf(tree, kind, &(Node){.range = token.range}, NULL);
}

static Text *take_text(Tree *tree, Buffer *buffer) {
    if (buffer->failed && !tree_failed(tree))
        error_out_of_memory(tree->source.error);
    Text *text = tree_text(tree, buffer->bytes, buffer->length);
    buffer_free(buffer);
    return text;
}

static bool is_name_character(int32_t character, bool first) {
    switch (utf8proc_category(character)) {
    case UTF8PROC_CATEGORY_LU ... UTF8PROC_CATEGORY_LO:
    case UTF8PROC_CATEGORY_NL: return true;
    case UTF8PROC_CATEGORY_MN:
    case UTF8PROC_CATEGORY_MC:
    case UTF8PROC_CATEGORY_ND:
    case UTF8PROC_CATEGORY_PC: return !first || character == '_';
    default: return character == 0x2118 || character == 0x212e || (!first && (character == 0xb7 || character == 0x387));
    }
}

static bool check_name(const Source *source, Extent range) {
    for (uint32_t at = range.start, size; at < range.end; at += size) {
        int32_t character;
        size = utf8proc_iterate((const uint8_t *)source->text + at, range.end - at, &character);
        if (is_name_character(character, at == range.start))
            continue;
        Extent here = {at, at + size};
        if (utf8proc_category(character) >= UTF8PROC_CATEGORY_ZS)
            return syntax_error(source, here, "invalid non-printable character U+%04X", character);
        return syntax_error(source, here, "invalid character '%.*s' (U+%04X)", size, source->text + at, character);
    }
    return true;
}

Text *literal_name(Tree *tree, Token token) {
    const uint8_t *bytes = (const uint8_t *)tree->source.text + token.range.start;
    size_t length = token.range.end - token.range.start, ascii = 0;
    while (ascii < length && bytes[ascii] < 0x80)
        ascii++;
    if (ascii == length || !check_name(&tree->source, token.range))
        return tree_text(tree, (const char *)bytes, length);
    utf8proc_option_t nfkc = UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_COMPAT;
    utf8proc_ssize_t count = utf8proc_decompose(bytes, length, NULL, 0, nfkc);
    int32_t *characters = tree_allocate(tree, count + 1, sizeof *characters);
    if (!characters)
        return NULL;
    count = utf8proc_decompose(bytes, length, characters, count, nfkc);
    return tree_text(tree, (const char *)characters, utf8proc_reencode(characters, count, nfkc));
}

static void read_integer(Tree *tree, Node *node, Text *digits) {
    int mark = digits->key[0] == '0' ? tolower(digits->key[1]) : 0;
    int base = mark == 'x' ? 16 : mark == 'o' ? 8 : mark == 'b' ? 2 : 10;
    errno = 0;
    node->integer = strtoll(digits->key + (base == 10 ? 0 : 2), NULL, base);
    if (errno != ERANGE)
        return;
    if (base == 10 && digits->length > DECIMAL_DIGIT_LIMIT)
        syntax_error(&tree->source, node->range,
                     "Exceeds the limit (%d digits) for integer string conversion: value has %u digits",
                     DECIMAL_DIGIT_LIMIT, digits->length);
    node->kind = NODE_BIG_INTEGER;
    node->text = digits;
}

Node *literal_number(Tree *tree, Token token) {
    Buffer buffer = {.allocator = tree->source.allocator};
    for (uint32_t at = token.range.start; at < token.range.end; at++)
        if (tree->source.text[at] != '_')
            buffer_append_byte(&buffer, tree->source.text[at]);
    Text *digits = take_text(tree, &buffer);
    Node *node = leaf_at(tree, NODE_INTEGER, token);
    if (tree_failed(tree))
        return node;
    if (token.kind == TOKEN_INTEGER) {
        read_integer(tree, node, digits);
    } else {
        locale_t plain = newlocale(LC_ALL_MASK, "C", NULL); /* A host's locale may have a decimal comma. */
        node->kind = token.kind == TOKEN_FLOAT ? NODE_FLOAT : NODE_IMAGINARY;
        node->number = strtod_l(digits->key, NULL, plain);
        freelocale(plain);
    }
    return node;
}

typedef struct Unescaper {
    const Source *source;
    Extent whole;
    const char *at, *end;
    bool is_bytes;
    Buffer result;
} Unescaper;

static void append_character(Unescaper *reader, int32_t character) {
    uint8_t bytes[4] = {character};
    buffer_append(&reader->result, bytes, reader->is_bytes ? 1 : utf8proc_encode_char(character, bytes));
}

static bool read_hexadecimal(Unescaper *reader, char letter, int digit_count) {
    char digits[9] = {0};
    for (int i = 0; i < digit_count; i++) {
        if (reader->at == reader->end || !isxdigit((unsigned char)*reader->at))
            return syntax_error(reader->source, reader->whole, "(unicode error) truncated \\%c%.*s escape", letter,
                                digit_count, "XXXXXXXX");
        digits[i] = *reader->at++;
    }
    long character = strtol(digits, NULL, 16);
    if (character > 0x10ffff)
        return syntax_error(reader->source, reader->whole, "(unicode error) illegal Unicode character");
    append_character(reader, character);
    return true;
}

/* Reads what follows a backslash. One that starts no escape stands for itself. */
static bool read_escape(Unescaper *reader) {
    static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    char letter = *reader->at++;
    const char *simple = strchr(letters, letter);
    if (simple) {
        buffer_append_byte(&reader->result, meanings[simple - letters]);
    } else if (letter >= '0' && letter <= '7') {
        int32_t character = letter - '0';
        for (int i = 0; i < 2 && reader->at < reader->end && *reader->at >= '0' && *reader->at <= '7'; i++)
            character = character * 8 + *reader->at++ - '0';
        append_character(reader, character);
    } else if (letter == 'x' || (!reader->is_bytes && (letter == 'u' || letter == 'U'))) {
        return read_hexadecimal(reader, letter, letter == 'x' ? 2 : letter == 'u' ? 4 : 8);
    } else if (letter == 'N' && !reader->is_bytes) {
        return syntax_error(reader->source, reader->whole,
                            "tensorc does not support '\\N{...}' escapes: write the character, or its '\\u' code");
    } else if (letter != '\n') {
        buffer_append_byte(&reader->result, '\\');
        reader->at--;
    }
    return true;
}

Node *literal_string(Tree *tree, Token token) {
    const char *text = tree->source.text;
    Unescaper reader = {&tree->source, token.range, text + token.range.start, text + token.range.end,
                        .result = {.allocator = tree->source.allocator}};
    bool in_fstring = token.kind == TOKEN_FSTRING_TEXT, raw = token.detail;
    if (!in_fstring) {
        for (; *reader.at != '"' && *reader.at != '\''; reader.at++) {
            raw |= tolower(*reader.at) == 'r';
            reader.is_bytes |= tolower(*reader.at) == 'b';
        }
        int quotes = reader.end - reader.at >= 6 && reader.at[1] == reader.at[0] ? 3 : 1;
        reader.at += quotes;
        reader.end -= quotes;
    }
    while (reader.at < reader.end) {
        char byte = *reader.at++;
        if (byte == '\\' && !raw && reader.at < reader.end) {
            if (!read_escape(&reader))
                break;
            continue;
        }
        if (reader.is_bytes && (byte & 0x80))
            syntax_error(&tree->source, token.range, "bytes can only contain ASCII literal characters");
        reader.at += in_fstring && (byte == '{' || byte == '}'); /* The lexer lets a brace through only doubled. */
        buffer_append_byte(&reader.result, byte);
    }
    Node *node = leaf_at(tree, reader.is_bytes ? NODE_BYTES : NODE_STRING, token);
    node->text = take_text(tree, &reader.result);
    return node;
}

/* Folds the literals that follow `first` into it. */
static void merge_run(Tree *tree, Node *first) {
    Buffer buffer = {.allocator = tree->source.allocator};
    Node *part = first;
    for (; part && part->kind == first->kind; part = part->next)
        buffer_append(&buffer, part->text->key, part->text->length);
    first->text = take_text(tree, &buffer);
    first->next = part;
}

Node *literal_join(Tree *tree, uint32_t start, Node *parts, bool is_formatted) {
    if (tree_failed(tree))
        return &tree->spare;
    Extent whole = {start, tree->position};
    for (EACH_NODE(part, parts)) {
        if (part->kind != NODE_FIELD && part->next && part->next->kind == part->kind)
            merge_run(tree, part);
        if (part->kind == NODE_BYTES && (is_formatted || part != parts || part->next))
            syntax_error(&tree->source, whole, "cannot mix bytes and nonbytes literals");
    }
    if (is_formatted)
        return tree_node(tree, NODE_FSTRING, start, (Node *[NODE_MAX_CHILDREN]){parts});
    parts->range = whole;
    return parts;
}
