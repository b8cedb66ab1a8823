#include "lang/compiler/listing.h"

#include "lang/base/arena.h"

#include <inttypes.h>

enum { SHOWN_TEXT_LIMIT = 40, SHOWN_TUPLE_DEPTH = 2 };

typedef struct Listing {
    Buffer *out;
    CodeHeader header;
    ByteSpan *local_names;
    Constant *constants;
} Listing;

static void list_text(Buffer *out, ByteSpan text) {
    buffer_append_byte(out, '\'');
    for (size_t i = 0; i < text.length && i < SHOWN_TEXT_LIMIT; i++) {
        unsigned char byte = text.bytes[i];
        buffer_printf(out, byte < ' ' || byte > '~' || byte == '\'' || byte == '\\' ? "\\x%02x" : "%c", byte);
    }
    buffer_append_text(out, text.length > SHOWN_TEXT_LIMIT ? "'..." : "'");
}

static void list_constant(const Listing *listing, uint32_t index, int depth) {
    static const char *const words[] = {"None", "False", "True", "..."};
    const Constant *constant = &listing->constants[index];
    Buffer *out = listing->out;
    switch (constant->kind) {
    case CONSTANT_INT: buffer_printf(out, "%" PRId64, constant->integer); break;
    case CONSTANT_FLOAT: buffer_printf(out, "%#g", constant->number); break;
    case CONSTANT_IMAGINARY: buffer_printf(out, "%gj", constant->number); break;
    case CONSTANT_BIG_INT: buffer_append(out, constant->text.bytes, constant->text.length); break;
    case CONSTANT_BYTES: buffer_append_byte(out, 'b'); __attribute__((fallthrough));
    case CONSTANT_STRING: list_text(out, constant->text); break;
    case CONSTANT_TUPLE:
        buffer_append_text(out, depth < SHOWN_TUPLE_DEPTH ? "(" : "(...");
        for (size_t i = 0; depth < SHOWN_TUPLE_DEPTH && i < constant->tuple.count; i++) {
            buffer_append_text(out, i ? ", " : "");
            list_constant(listing, constant->tuple.items[i], depth + 1);
        }
        buffer_append_byte(out, ')');
        break;
    default: buffer_append_text(out, words[constant->kind]); break;
    }
}

static void list_operand(const Listing *listing, OperandKind kind, uint32_t operand) {
    if (operand == NO_OPERAND)
        buffer_append_byte(listing->out, '-');
    else if (kind == OPERAND_CONSTANT)
        list_constant(listing, operand, 0);
    else if (kind == OPERAND_TARGET || kind == OPERAND_NUMBER)
        buffer_printf(listing->out, kind == OPERAND_TARGET ? "to %u" : "%u", operand);
    else if (operand < listing->header.local_count)
        buffer_append_text(listing->out, listing->local_names[operand].bytes);
    else
        buffer_printf(listing->out, "%%%u", operand);
}

static void list_instruction(const Listing *listing, Instruction instruction) {
    static const char *const opcodes[] = {
#define X(name, a, b, c, d) #name,
        OPCODES(X)
#undef X
    };
    static const char *const flags[] = {"keep a", "keep b", "keep c", NULL, "negate", "in place", "quiet"};
    const uint32_t operands[] = {instruction.a, instruction.b, instruction.c, instruction.d};
    const char *separator = " ";
    buffer_printf(listing->out, "%-21s", opcodes[instruction.opcode]);
    for (size_t i = 0; i < COUNT_OF(operands); i++) {
        OperandKind kind = opcode_operands[instruction.opcode][i];
        if (kind == OPERAND__)
            continue;
        buffer_append_text(listing->out, separator);
        separator = ", ";
        list_operand(listing, kind == OPERAND_EITHER && instruction.flags & CONSTANT_C ? OPERAND_CONSTANT : kind,
                     operands[i]);
    }
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (flags[i] && instruction.flags >> i & 1)
            buffer_printf(listing->out, " [%s]", flags[i]);
}

static void *allocate(Buffer *out, Arena *arena, size_t count, size_t size) {
    void *block = arena_allocate(arena, count + 1, size);
    out->failed |= !block;
    return block;
}

static void read_constants(Listing *listing, Arena *arena, ImageReader *reader) {
    for (uint32_t i = 0; i < listing->header.constant_count; i++) {
        Constant *constant = &listing->constants[i];
        *constant = image_read_constant(reader);
        if (constant->kind != CONSTANT_TUPLE)
            continue;
        uint32_t *items = allocate(listing->out, arena, constant->tuple.count, sizeof *items);
        if (!items)
            return;
        for (size_t j = 0; j < constant->tuple.count; j++)
            items[j] = image_read_index(reader);
        constant->tuple.items = items;
    }
}

static void list_body(const Listing *listing, ImageReader reader) {
    const CodeHeader *header = &listing->header;
    Buffer *out = listing->out;
    for (uint32_t i = 0; i < header->region_count; i++) {
        Region region = image_read_region(&reader);
        buffer_printf(out, "  region %u in %u: exception in %%%u", i + 1, region.parent, region.exception_register);
        buffer_printf(out, region.target == NO_OPERAND ? ", being handled\n" : ", goes to %u\n", region.target);
    }
    ImageReader regions = reader;
    for (uint32_t i = 0; i < header->instruction_count; i++)
        image_read_instruction(&regions);
    ImageReader spans = regions;
    for (uint32_t i = 0; header->region_count && i < header->instruction_count; i++)
        image_read_index(&spans);
    SourceSpan span = {0};
    for (uint32_t i = 0; i < header->instruction_count; i++) {
        uint32_t last_line = span.line, region = header->region_count ? image_read_index(&regions) : 0;
        span = image_read_span(&spans, span);
        buffer_printf(out, "%6.0u %5u  ", span.line == last_line ? 0 : span.line, i);
        list_instruction(listing, image_read_instruction(&reader));
        buffer_printf(out, region ? "  (region %u)\n" : "\n", region);
    }
}

static void list_code(Buffer *out, Arena *arena, ImageReader reader) {
    Listing listing = {.out = out};
    const CodeHeader *header = &listing.header;
    image_read_header(&reader, &listing.header);
    buffer_printf(out, "%s, line %u: %u registers\n", header->qualified_name.bytes, header->line,
                  header->register_count);
    for (uint32_t i = 0; i < header->capture_count; i++)
        buffer_printf(out, "  capture %u: %s\n", i, image_read_capture(&reader).name.bytes);
    listing.local_names = allocate(out, arena, header->local_count, sizeof *listing.local_names);
    listing.constants = allocate(out, arena, header->constant_count, sizeof *listing.constants);
    if (out->failed)
        return;
    for (uint32_t i = 0; i < header->local_count; i++)
        listing.local_names[i] = image_read_local_name(&reader);
    ImageReader children = reader;
    for (uint32_t i = 0; i < header->child_count; i++)
        image_read_child(&reader);
    read_constants(&listing, arena, &reader);
    if (!out->failed)
        list_body(&listing, reader);
    for (uint32_t i = 0; i < header->child_count && !out->failed; i++) {
        buffer_append_byte(out, '\n');
        list_code(out, arena, image_read_child(&children));
    }
}

void list_image(Buffer *out, const Image *image) {
    Arena arena = {.allocator = out->allocator};
    ImageHeader header;
    list_code(out, &arena, image_open(image, &header));
    arena_free(&arena);
}
