/* The format specification mini-language, `[[fill]align][sign][z][#][0][width][grouping][.precision][type]`,
 * and the layout that it asks for. `%` formatting fills the same record. Nothing here knows about values. */
#pragma once

#include "lang/base/buffer.h"
#include "lang/base/error.h"

typedef struct FormatSpec {
    uint32_t fill, type;      /* The type is 0 if none was given. */
    char align, sign;         /* The sign is 0 if none was given. */
    char grouping;            /* ',', '_' or 0. */
    bool alternate;           /* '#' */
    bool no_negative_zero;    /* 'z' */
    int64_t width, precision; /* The precision is -1 if none was given. */
} FormatSpec;

/* `type_name` is for messages. */
MUST_CHECK bool format_spec_parse(FormatSpec *spec, const char *text, size_t length, char default_type,
                                  char default_align, const char *type_name, Error *error);

/* Pads the text of `count` characters that lies from `start` to the end of the buffer. */
void format_pad(Buffer *buffer, size_t start, size_t count, const FormatSpec *spec);

/* Turns the unsigned number that lies from `start` to the end of the buffer into its final form: sign, prefix,
 * grouped digits and padding. */
void format_lay_out_number(Buffer *buffer, size_t start, bool negative, const char *prefix, const FormatSpec *spec);

/* These take the types "", e, E, f, F, g, G, n, and for a real number %. */
void format_double(Buffer *buffer, double number, const FormatSpec *spec);
void format_complex(Buffer *buffer, double real, double imaginary, const FormatSpec *spec);
