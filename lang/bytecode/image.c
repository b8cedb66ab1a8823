/* Numbers are written seven bits to a byte. A text is written in full once, or not at all if it is shared, and after
 * that as the distance back to it. Children come before their parent, which also refers to them by distance. */
#include "lang/bytecode/image.h"

#include "lang/base/array.h"

#include <string.h>

const uint8_t opcode_operands[OPCODE_COUNT][4] = {
#define X(name, a, b, c, d) {OPERAND_##a, OPERAND_##b, OPERAND_##c, OPERAND_##d},
    OPCODES(X)
#undef X
};

enum { HAS_FLAGS = 0x80, RECENT_TEXTS = 1024 };
enum { HALF_BYTE = 4, LARGE = 15 }; /* The most that half a byte holds. */
_Static_assert((int)OPCODE_COUNT <= (int)HAS_FLAGS, "an opcode shares its byte with HAS_FLAGS");

typedef struct RecentText {
    ByteSpan text;
    size_t place; /* Where it was first written. */
} RecentText;

typedef struct Writer {
    Buffer *out;
    SharedTexts *shared;
    RecentText *recent; /* By hash. */
    Array(size_t) children;
} Writer;

static uint64_t read_number(ImageReader *reader) {
    uint64_t number = *reader->next++;
    if (LIKELY(number < 0x80))
        return number;
    number &= 0x7F;
    for (unsigned shift = 7;; shift += 7) {
        uint8_t byte = *reader->next++;
        number |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            return number;
    }
}

static void write_number(Writer *writer, uint64_t number) {
    char bytes[10];
    size_t length = 0;
    for (; number >= 0x80; number >>= 7)
        bytes[length++] = (char)(number | 0x80);
    bytes[length++] = (char)number;
    buffer_append(writer->out, bytes, length);
}

static int64_t read_signed(ImageReader *reader) {
    uint64_t number = read_number(reader);
    return (int64_t)(number >> 1 ^ -(number & 1));
}

static void write_signed(Writer *writer, int64_t number) {
    write_number(writer, (uint64_t)number << 1 ^ (uint64_t)(number >> 63));
}

static ByteSpan read_text(ImageReader *reader) {
    const uint8_t *start = reader->next;
    uint64_t number = read_number(reader);
    ImageReader text = *reader;
    if (!(number & 1))
        reader->next += (number >> 1) + 1;
    while (number & 1) {
        text.next = start -= number >> 1;
        number = read_number(&text);
    }
    return (ByteSpan){(const char *)text.next, number >> 1};
}

void image_write_text(Buffer *out, ByteSpan text) {
    write_number(&(Writer){.out = out}, text.length << 1);
    if (text.length)
        buffer_append(out, text.bytes, text.length);
    buffer_append_byte(out, 0);
}

static void write_text(Writer *writer, ByteSpan text) {
    Buffer *out = writer->out;
    if (text.length <= 1) {
        image_write_text(out, text);
        return;
    }
    uint32_t hash = 2166136261u;
    for (size_t i = 0; i < text.length && i < 64; i++)
        hash = (hash ^ (uint8_t)text.bytes[i]) * 16777619u;
    RecentText *recent = &writer->recent[hash % RECENT_TEXTS];
    if (recent->text.length == text.length && !memcmp(recent->text.bytes, text.bytes, text.length)) {
        write_number(writer, (out->length - recent->place) << 1 | 1);
        return;
    }
    *recent = (RecentText){text, out->length};
    size_t before_image = writer->shared ? writer->shared->find(writer->shared, text) : 0;
    if (before_image)
        write_number(writer, (out->length + before_image) << 1 | 1);
    else
        image_write_text(out, text);
}

#define HEADER_NUMBERS(X)                                                                                              \
    X(line)                                                                                                            \
    X(register_count)                                                                                                  \
    X(instruction_count)                                                                                               \
    X(constant_count)                                                                                                  \
    X(lookup_count)                                                                                                    \
    X(flags)                                                                                                           \
    X(local_count)                                                                                                     \
    X(positional_count)                                                                                                \
    X(child_count)                                                                                                     \
    X(capture_count)                                                                                                   \
    X(keyword_only_count)                                                                                              \
    X(region_count)                                                                                                    \
    X(positional_only_count)

/* Many of a header's numbers are 0. It starts with a bit for each, which says whether it follows. */
void image_read_header(ImageReader *reader, CodeHeader *header) {
    uint64_t present = read_number(reader);
#define X(field) header->field = present & 1 ? (uint32_t)read_number(reader) : 0, present >>= 1;
    HEADER_NUMBERS(X)
#undef X
    header->name = read_text(reader);
    header->qualified_name = read_text(reader);
    header->doc = header->flags & CODE_HAS_DOC ? read_text(reader) : (ByteSpan){0};
}

static void write_header(Writer *writer, const CodeHeader *header) {
#define X(field) header->field,
    const uint32_t numbers[] = {HEADER_NUMBERS(X)};
#undef X
    uint64_t present = 0;
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        present |= (uint64_t)(numbers[i] != 0) << i;
    write_number(writer, present);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (numbers[i])
            write_number(writer, numbers[i]);
    write_text(writer, header->name);
    write_text(writer, header->qualified_name);
    if (header->flags & CODE_HAS_DOC)
        write_text(writer, header->doc);
}

Capture image_read_capture(ImageReader *reader) {
    uint64_t place = read_number(reader);
    return (Capture){read_text(reader), (uint32_t)(place >> 1), place & 1};
}

ByteSpan image_read_local_name(ImageReader *reader) {
    return read_text(reader);
}

ImageReader image_read_child(ImageReader *reader) {
    const uint8_t *start = reader->next;
    return (ImageReader){.next = start - read_number(reader)};
}

uint32_t image_read_index(ImageReader *reader) {
    return (uint32_t)read_number(reader);
}

/* Most constants are strings. So a kind shares its byte with a count of the strings that follow, which have none. */
static ConstantKind read_kind(ImageReader *reader) {
    if (reader->repeats > 0) {
        reader->repeats--;
        return CONSTANT_STRING;
    }
    uint8_t pair = *reader->next++;
    reader->repeats = pair >> HALF_BYTE;
    return pair & LARGE;
}

Constant image_read_constant(ImageReader *reader) {
    Constant constant = {.kind = read_kind(reader)};
    switch (constant.kind) {
    case CONSTANT_INT: constant.integer = read_signed(reader); break;
    case CONSTANT_FLOAT:
    case CONSTANT_IMAGINARY:
        memcpy(&constant.number, reader->next, sizeof(double));
        reader->next += sizeof(double);
        break;
    case CONSTANT_BIG_INT:
    case CONSTANT_STRING:
    case CONSTANT_BYTES: constant.text = read_text(reader); break;
    case CONSTANT_TUPLE: constant.tuple.count = read_number(reader); break;
    default: break;
    }
    return constant;
}

static void write_constant(Writer *writer, const Constant *constant) {
    switch (constant->kind) {
    case CONSTANT_INT: write_signed(writer, constant->integer); break;
    case CONSTANT_FLOAT:
    case CONSTANT_IMAGINARY: buffer_append(writer->out, &constant->number, sizeof(double)); break;
    case CONSTANT_BIG_INT:
    case CONSTANT_STRING:
    case CONSTANT_BYTES: write_text(writer, constant->text); break;
    case CONSTANT_TUPLE:
        write_number(writer, constant->tuple.count);
        for (size_t i = 0; i < constant->tuple.count; i++)
            write_number(writer, constant->tuple.items[i]);
        break;
    default: break;
    }
}

static void write_constants(Writer *writer, const Constant *next, const Constant *end) {
    while (next < end) {
        int strings = 0;
        while (strings < LARGE && next + 1 + strings < end && next[1 + strings].kind == CONSTANT_STRING)
            strings++;
        buffer_append_byte(writer->out, (char)(next->kind | strings << HALF_BYTE));
        for (int i = 0; i <= strings; i++)
            write_constant(writer, next++);
    }
}

/* An operand is stored plus one, so that NO_OPERAND is small. */
static uint32_t read_operand(ImageReader *reader) {
    return (uint32_t)read_number(reader) - 1;
}

static void write_operand(Writer *writer, uint32_t operand) {
    write_number(writer, (uint32_t)(operand + 1));
}

Region image_read_region(ImageReader *reader) {
    Region region;
    region.parent = read_operand(reader);
    region.exception_register = read_operand(reader);
    region.target = read_operand(reader);
    return region;
}

/* Most operands of an instruction are small, so two share a byte. LARGE there says that the excess follows. */
enum { MOST_OPERANDS = 4 };

Instruction image_read_instruction(ImageReader *reader) {
    uint8_t first = *reader->next++;
    uint8_t opcode = first & ~HAS_FLAGS, flags = first & HAS_FLAGS ? *reader->next++ : 0;
    uint32_t operands[MOST_OPERANDS] = {0};
    unsigned pair = 0, count = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < MOST_OPERANDS; i++) {
        if (!opcode_operands[opcode][i])
            continue;
        pair = count++ % 2 ? pair >> HALF_BYTE : *reader->next++;
        uint32_t stored = pair & LARGE;
        if (stored == LARGE)
            stored += (uint32_t)read_number(reader);
        operands[i] = stored - 1;
    }
    return (Instruction){opcode, flags, (uint16_t)operands[3], operands[0], operands[1], operands[2]};
}

static void write_pair(Writer *writer, const uint32_t stored[2]) {
    uint32_t low = stored[0] < LARGE ? stored[0] : LARGE, high = stored[1] < LARGE ? stored[1] : LARGE;
    buffer_append_byte(writer->out, (char)(low | high << HALF_BYTE));
    for (size_t i = 0; i < 2; i++)
        if (stored[i] >= LARGE)
            write_number(writer, stored[i] - LARGE);
}

static void write_instruction(Writer *writer, Instruction instruction) {
    buffer_append_byte(writer->out, (char)(instruction.opcode | (instruction.flags ? HAS_FLAGS : 0)));
    if (instruction.flags)
        buffer_append_byte(writer->out, (char)instruction.flags);
    const uint32_t operands[MOST_OPERANDS] = {instruction.a, instruction.b, instruction.c, instruction.d};
    uint32_t stored[MOST_OPERANDS] = {0};
    size_t count = 0;
    for (size_t i = 0; i < MOST_OPERANDS; i++)
        if (opcode_operands[instruction.opcode][i])
            stored[count++] = operands[i] + 1;
    for (size_t i = 0; i < count; i += 2)
        write_pair(writer, stored + i);
}

/* A span starts with one number: its distance from the line before, how many more instructions share it, and a bit that
 * says whether more than the line is kept. So a line of the library takes about one byte. */
enum { MOST_REPEATS = 7, LINE_SHIFT = 4 };

SourceSpan image_read_span(ImageReader *reader, SourceSpan previous) {
    if (reader->repeats > 0) {
        reader->repeats--;
        return previous;
    }
    int64_t first = read_signed(reader);
    reader->repeats = first >> 1 & MOST_REPEATS;
    SourceSpan span = {.line = previous.line + (uint32_t)(first >> LINE_SHIFT)};
    span.end_line = span.line;
    if (first & 1) {
        span.end_line += image_read_index(reader);
        span.column = image_read_index(reader);
        span.end_column = image_read_index(reader);
    }
    return span;
}

SourceSpan image_find_span(ImageReader reader, uint32_t index) {
    SourceSpan span = {0};
    for (uint32_t i = 0; i <= index; i++)
        span = image_read_span(&reader, span);
    return span;
}

static void write_spans(Writer *writer, const Prototype *code, bool with_columns) {
    int64_t line = 0;
    for (uint32_t i = 0, count = code->header.instruction_count; i < count; i++) {
        SourceSpan span = code->spans[i];
        int64_t repeats = 0;
        for (; !with_columns && repeats < MOST_REPEATS && i + 1 < count && code->spans[i + 1].line == span.line; i++)
            repeats++;
        write_signed(writer, (span.line - line) * (1 << LINE_SHIFT) + repeats * 2 + with_columns);
        line = span.line;
        if (with_columns) {
            write_number(writer, (uint32_t)(span.end_line - span.line));
            write_number(writer, span.column);
            write_number(writer, span.end_column);
        }
    }
}

/* Gives the code's offset. The compiler's limit on nesting bounds the recursion. */
static size_t write_code(Writer *writer, const Prototype *code, bool with_columns) {
    const CodeHeader *header = &code->header;
    Buffer *out = writer->out;
    size_t first_child = writer->children.count;
    for (uint32_t i = 0; i < header->child_count; i++) {
        size_t child = write_code(writer, code->children[i], with_columns);
        if (out->failed || !array_push(out->allocator, &writer->children, child)) {
            out->failed = true;
            return 0;
        }
    }
    size_t start = out->length;
    write_header(writer, header);
    for (uint32_t i = 0; i < header->capture_count; i++) {
        write_number(writer, (uint64_t)code->captures[i].index << 1 | code->captures[i].is_register);
        write_text(writer, code->captures[i].name);
    }
    for (uint32_t i = 0; i < header->local_count; i++)
        write_text(writer, code->local_names[i]);
    for (uint32_t i = 0; i < header->child_count; i++)
        write_number(writer, out->length - writer->children.items[first_child + i]);
    writer->children.count = first_child;
    if (header->constant_count)
        write_constants(writer, code->constants, code->constants + header->constant_count);
    for (uint32_t i = 0; i < header->region_count; i++) {
        write_operand(writer, code->regions[i].parent);
        write_operand(writer, code->regions[i].exception_register);
        write_operand(writer, code->regions[i].target);
    }
    for (uint32_t i = 0; i < header->instruction_count; i++)
        write_instruction(writer, code->instructions[i]);
    for (uint32_t i = 0; header->region_count && i < header->instruction_count; i++)
        write_number(writer, code->instruction_regions[i]);
    write_spans(writer, code, with_columns);
    return start;
}

void image_write(Buffer *out, const ImageHeader *header, const Prototype *top, SharedTexts *shared) {
    Writer writer = {.out = out,
                     .shared = shared,
                     .recent = memory_allocate_zeroed(out->allocator, RECENT_TEXTS, sizeof(RecentText))};
    if (!writer.recent) {
        out->failed = true;
        return;
    }
    uint64_t start = 0;
    buffer_append(out, &start, sizeof start);
    write_number(&writer, header->is_library);
    write_text(&writer, header->filename);
    write_text(&writer, header->source);
    /* Columns only serve to underline the source. */
    start = write_code(&writer, top, header->source.length > 0);
    if (!out->failed)
        memcpy(out->bytes, &start, sizeof start);
    array_free(out->allocator, &writer.children);
    memory_free(out->allocator, writer.recent, RECENT_TEXTS * sizeof(RecentText));
}

ImageReader image_open(const Image *image, ImageHeader *header) {
    const uint8_t *bytes = (const uint8_t *)image;
    uint64_t start;
    memcpy(&start, bytes, sizeof start);
    ImageReader reader = {.next = bytes + sizeof start};
    header->is_library = read_number(&reader);
    header->filename = read_text(&reader);
    header->source = read_text(&reader);
    return (ImageReader){.next = bytes + start};
}
