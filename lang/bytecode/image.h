/* A compiled file as one run of bytes: compact, read-only, position-independent and with no alignment.
 *
 * The library's images are constant data in the executable, and are used where they lie. A function's header can be
 * read without its body, and its body without its spans. Only our own compiler writes images, so they are trusted. */
#pragma once

#include "lang/base/buffer.h"
#include "lang/bytecode/prototype.h"

/* Never defined: a pointer to one is the address of the first byte. */
typedef struct Image Image;

typedef struct ImageHeader {
    ByteSpan filename;
    ByteSpan source; /* For tracebacks. May be empty. */
    bool is_library; /* Its frames are folded out of tracebacks, and are never a Site. */
} ImageHeader;

/* Texts that lie before an image in memory, as the library's commonest names do. */
typedef struct SharedTexts {
    /* How many bytes before the image's start image_write_text has put this one, or 0. */
    size_t (*find)(struct SharedTexts *shared, ByteSpan text);
} SharedTexts;

void image_write_text(Buffer *out, ByteSpan text);

/* Fills the empty `out` with an image. Memory ran out if `out->failed`. `shared` may be NULL. */
void image_write(Buffer *out, const ImageHeader *header, const Prototype *top, SharedTexts *shared);

/* A place in an image. Reading moves it on. */
typedef struct ImageReader {
    const uint8_t *next;
    uint32_t repeats; /* How many strings follow, among constants; or how many more instructions have the last span. */
} ImageReader;

/* Gives the place of the top level's code. Each text that is read from an image is followed by a zero byte. */
ImageReader image_open(const Image *image, ImageHeader *header);

/* A piece of code is read in the order of these functions, each called as many times as its header says. */
void image_read_header(ImageReader *reader, CodeHeader *header);
Capture image_read_capture(ImageReader *reader);
ByteSpan image_read_local_name(ImageReader *reader);
ImageReader image_read_child(ImageReader *reader);
Constant image_read_constant(ImageReader *reader); /* For a tuple, `count` calls of image_read_index follow. */
Region image_read_region(ImageReader *reader);
Instruction image_read_instruction(ImageReader *reader);
uint32_t image_read_index(ImageReader *reader); /* The region of each instruction, if there are regions. */
SourceSpan image_read_span(ImageReader *reader, SourceSpan previous); /* The first follows a zeroed one. */

/* The span of an instruction, given the place where the spans begin. Takes time in proportion to `index`. */
SourceSpan image_find_span(ImageReader reader, uint32_t index);
