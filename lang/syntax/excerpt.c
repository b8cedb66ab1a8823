#include "lang/syntax/excerpt.h"

#include "lang/syntax/parser.h"

#include <ctype.h>
#include <string.h>
#include <utf8proc.h>

ByteSpan excerpt_find_line(ByteSpan source, uint32_t number) {
    if (!source.length || !number)
        return (ByteSpan){"", 0};
    const char *start = source.bytes, *end = start + source.length, *line_end;
    for (; (line_end = memchr(start, '\n', end - start)) && number > 1; number--)
        start = line_end + 1;
    return (ByteSpan){start, number > 1 ? 0 : (line_end ?: end) - start};
}

/* The part of an expression that gets carets, while the rest gets tildes. */
static Extent find_anchor(Allocator *allocator, const char *text, uint32_t length) {
    Error error = {.kind = ERROR_NONE};
    Tree tree = {.arena = {.allocator = allocator}};
    Extent anchor = {0, length};
    if (source_init(&tree.source, allocator, &error, text, length) && parse(&tree, true)) {
        const Node *node = tree.root->operand;
        if (node->kind == NODE_BINARY || node->kind == NODE_SUBSCRIPT)
            anchor.start = node->left->range.end + strspn(tree.source.text + node->left->range.end, " \t)");
        if (node->kind == NODE_BINARY)
            anchor.end = anchor.start +
                         (text[anchor.start + 1] == text[anchor.start] && strchr("*/<>", text[anchor.start]) ? 2 : 1);
    }
    tree_free(&tree);
    return anchor;
}

void excerpt_append(Buffer *out, ByteSpan line, size_t start, size_t end, bool for_frame) {
    size_t first = 0, last = line.length;
    while (first < last && isspace((unsigned char)line.bytes[first]))
        first++;
    while (first < last && isspace((unsigned char)line.bytes[last - 1]))
        last--;
    if (first == last)
        return;
    buffer_append_text(out, "    ");
    buffer_append(out, line.bytes + first, last - first);
    buffer_append_byte(out, '\n');
    start = start > last ? last : start;
    end = end > last ? last : end;
    if (start < first || (for_frame && start >= end))
        return;
    Extent anchor = for_frame ? find_anchor(out->allocator, line.bytes + start, end - start) : (Extent){0, UINT32_MAX};
    if (for_frame && start == first && end == last && !anchor.start)
        return;
    buffer_append_text(out, "    ");
    for (size_t at = first, size; at < end || at <= start; at += size) {
        int32_t character = ' ';
        utf8proc_ssize_t read =
            at < last ? utf8proc_iterate((const uint8_t *)line.bytes + at, last - at, &character) : 1;
        size = read > 0 ? read : 1;
        char mark = at - start >= anchor.start && at - start < anchor.end ? '^' : '~';
        if (at < start)
            mark = character == '\t' ? '\t' : ' ';
        buffer_append_byte(out, mark);
        if (read > 0 && utf8proc_charwidth(character) == 2)
            buffer_append_byte(out, mark);
    }
    buffer_append_byte(out, '\n');
}
