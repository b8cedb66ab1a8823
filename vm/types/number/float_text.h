/* Doubles to and from decimal text, correctly rounded, whatever locale the host has set. */
#pragma once

#include "lang/base/buffer.h"

enum { SHORTEST_DIGITS_SIZE = 18 };

/* Writes the fewest digits that read back as the finite `magnitude`, and a zero byte. The number is then
 * d.ddd times ten to the power given. */
int float_shortest_digits(double magnitude, char digits[SHORTEST_DIGITS_SIZE]);

typedef struct FloatStyle {
    char type;         /* 'e', 'f', 'g', their capitals, or 'r' for the shortest form that reads back. */
    int64_t precision; /* Not used by 'r'. */
    bool alternate;    /* Keeps the point, and the trailing zeros of 'g'. */
    bool dot_zero;     /* A whole number gets ".0", as in repr. */
} FloatStyle;

/* Appends the magnitude of `number`: the sign is the caller's. */
void float_append_magnitude(Buffer *buffer, double number, FloatStyle style);

/* Appends what `repr` gives. */
void float_append_repr(Buffer *buffer, double number);

/* Reads a sign and then a decimal number, "inf", "infinity" or "nan". Gives the end of it, or `start` if none is there.
 */
const char *float_scan(const char *start, const char *end, double *number);

/* `number` rounded to `places` decimal places, half to even on its exact value. May give an infinity. */
double float_round_decimal(double number, int64_t places);
