#include "vm/types/number/float_text.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The C library does the arithmetic. Only digits and exponents pass to and from it, never the locale's decimal point.
 * A double has at most 767 significant digits, 309 before its point and 1074 after: past those come only zeros. */
enum { MAX_SIGNIFICANT = 780, MAX_PLACES = 1080, DECIMAL_SIZE = 1420 };

/* d.ddd times ten to the `exponent`, with no trailing zeros: zero has no digits. */
typedef struct Decimal {
    int count, exponent;
    char digits[DECIMAL_SIZE];
} Decimal;

static const double powers_of_ten[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                       1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

static bool is_digit(char character) {
    return character >= '0' && character <= '9';
}

static void drop_trailing_zeros(Decimal *decimal) {
    while (decimal->count > 0 && decimal->digits[decimal->count - 1] == '0')
        decimal->count--;
    if (decimal->count == 0)
        decimal->exponent = 0;
}

/* Takes apart what printf left in `digits`. */
static void read_printed(Decimal *decimal) {
    const char *cursor = decimal->digits;
    decimal->exponent = (int)strspn(cursor, "0123456789") - 1;
    decimal->count = 0;
    for (; *cursor && *cursor != 'e'; cursor++) {
        if (*cursor == '0' && decimal->count == 0)
            decimal->exponent--;
        else if (is_digit(*cursor))
            decimal->digits[decimal->count++] = *cursor;
    }
    if (*cursor)
        decimal->exponent += (int)strtol(cursor + 1, NULL, 10);
    drop_trailing_zeros(decimal);
}

/* `whole` times ten to the power of minus `places`. */
static void set_scaled(Decimal *decimal, uint64_t whole, int places) {
    char reversed[20];
    int count = 0;
    for (; whole; whole /= 10)
        reversed[count++] = (char)('0' + whole % 10);
    for (int i = 0; i < count; i++)
        decimal->digits[i] = reversed[count - 1 - i];
    decimal->count = count;
    decimal->exponent = count - 1 - places;
    drop_trailing_zeros(decimal);
}

/* A double times a power of ten, worked out exactly in 128 bits: the quick way for numbers of everyday size. */
typedef struct Scaled {
    uint64_t floor, nearest;
    bool reads_back; /* `nearest` is known to be nearer to this double than to any other. */
} Scaled;

static bool scale(double magnitude, int64_t places, Scaled *scaled) {
    int exponent;
    uint64_t mantissa = (uint64_t)(frexp(magnitude, &exponent) * 0x1p53), fives = 1;
    int64_t shift = DBL_MANT_DIG - exponent - places;
    if (places < 0 || places > 27 || shift < 1 || shift > 126)
        return false;
    for (int64_t i = 0; i < places; i++)
        fives *= 5;
    unsigned __int128 product = (unsigned __int128)mantissa * fives, unit = (unsigned __int128)1 << shift;
    unsigned __int128 below = product & (unit - 1), whole = product >> shift;
    bool up = 2 * below + (whole & 1) > unit;
    /* In these units the neighbouring doubles are `fives` away, but the one under a power of two only half that. */
    bool narrow = !up && mantissa == UINT64_C(1) << 52;
    *scaled = (Scaled){(uint64_t)whole, (uint64_t)whole + up, (up ? unit - below : below) << (1 + narrow) < fives};
    return whole < INT64_MAX;
}

/* Leaves the result in `decimal`, unless the quick way does not serve. */
static bool scale_to_digits(Decimal *decimal, double magnitude, int64_t digits, Scaled *scaled) {
    if (magnitude == 0 || digits > DBL_DECIMAL_DIG)
        return false;
    int64_t places = digits - 1 - (int64_t)floor(log10(magnitude));
    if (!scale(magnitude, places, scaled) || scaled->floor < (uint64_t)powers_of_ten[digits - 1] ||
        scaled->floor >= (uint64_t)powers_of_ten[digits])
        return false;
    set_scaled(decimal, scaled->nearest, (int)places);
    return true;
}

static void round_to_digits(Decimal *decimal, double magnitude, int64_t digits) {
    if (scale_to_digits(decimal, magnitude, digits, &(Scaled){0}))
        return;
    snprintf(decimal->digits, DECIMAL_SIZE, "%.*e", (int)(digits < MAX_SIGNIFICANT ? digits : MAX_SIGNIFICANT) - 1,
             magnitude);
    read_printed(decimal);
}

static void round_to_places(Decimal *decimal, double magnitude, int64_t places) {
    Scaled scaled;
    if (scale(magnitude, places, &scaled)) {
        set_scaled(decimal, scaled.nearest, (int)places);
        return;
    }
    snprintf(decimal->digits, DECIMAL_SIZE, "%.*f", (int)(places < MAX_PLACES ? places : MAX_PLACES), magnitude);
    read_printed(decimal);
}

/* The value of `count` digits, with room after them, times ten to the `exponent`. */
static double digits_value(char *digits, int count, int64_t exponent) {
    if (count <= DBL_DIG && llabs(exponent) < (int64_t)COUNT_OF(powers_of_ten)) {
        /* Both factors are exact, so the one operation rounds correctly. */
        int64_t whole = 0;
        for (int i = 0; i < count; i++)
            whole = whole * 10 + (digits[i] - '0');
        return exponent < 0 ? (double)whole / powers_of_ten[-exponent] : (double)whole * powers_of_ten[exponent];
    }
    snprintf(digits + count, DECIMAL_SIZE - count, "e%" PRId64, exponent);
    return strtod(digits, NULL);
}

static double decimal_value(Decimal *decimal) {
    return digits_value(decimal->digits, decimal->count, decimal->exponent + 1 - decimal->count);
}

/* Adds one in the last of the first `digits` places. */
static void step_up(Decimal *decimal, int digits) {
    for (; decimal->count < digits; decimal->count++)
        decimal->digits[decimal->count] = '0';
    for (decimal->count = digits; decimal->count > 0 && decimal->digits[decimal->count - 1] == '9';)
        decimal->count--;
    if (decimal->count > 0) {
        decimal->digits[decimal->count - 1]++;
    } else {
        decimal->digits[decimal->count++] = '1';
        decimal->exponent++;
    }
}

static void round_to_shortest(Decimal *decimal, double magnitude) {
    /* Any 15 digits survive a trip through a normal double, so if they read back, they hold the shortest form. */
    int digits = magnitude < DBL_MIN ? 1 : DBL_DIG;
    int exponent;
    bool power_of_two = frexp(magnitude, &exponent) == 0.5;
    for (Scaled scaled; scale_to_digits(decimal, magnitude, digits, &scaled); digits++) {
        if (scaled.reads_back)
            return;
        if (power_of_two)
            break;
    }
    for (;; digits++) {
        round_to_digits(decimal, magnitude, digits);
        if (digits == DBL_DECIMAL_DIG || decimal_value(decimal) == magnitude)
            return;
        if (power_of_two) { /* The gap above is twice the gap below, so the farther neighbour may still read back. */
            step_up(decimal, digits);
            if (decimal_value(decimal) == magnitude)
                return;
        }
    }
}

int float_shortest_digits(double magnitude, char digits[SHORTEST_DIGITS_SIZE]) {
    Decimal decimal;
    round_to_shortest(&decimal, magnitude);
    if (decimal.count == 0)
        decimal.digits[decimal.count++] = '0';
    memcpy(digits, decimal.digits, decimal.count);
    digits[decimal.count] = 0;
    return decimal.exponent;
}

/* Digits outside those stored are zeros. */
static void append_digits(Buffer *buffer, const Decimal *decimal, int64_t first, int64_t count) {
    char *room = buffer_extend(buffer, count);
    for (int64_t i = first; room && i < first + count; i++)
        *room++ = i >= 0 && i < decimal->count ? decimal->digits[i] : '0';
}

void float_append_magnitude(Buffer *buffer, double number, FloatStyle style) {
    bool capital = style.type < 'a';
    if (!isfinite(number)) {
        buffer_append_text(buffer, isnan(number) ? (capital ? "NAN" : "nan") : (capital ? "INF" : "inf"));
        return;
    }
    Decimal decimal;
    char type = (char)(style.type | 0x20);
    bool scientific = type == 'e';
    int64_t places = style.precision;
    if (type == 'f') {
        round_to_places(&decimal, fabs(number), places);
    } else if (type == 'e') {
        round_to_digits(&decimal, fabs(number), places + 1);
    } else {
        int64_t digits = style.precision > 0 ? style.precision : 1;
        if (type == 'r')
            round_to_shortest(&decimal, fabs(number));
        else
            round_to_digits(&decimal, fabs(number), digits);
        scientific = decimal.exponent < -4 || decimal.exponent >= (type == 'r' ? 16 : digits - style.dot_zero);
        places = (style.alternate && type == 'g' ? digits : decimal.count) - 1 - (scientific ? 0 : decimal.exponent);
        if (places <= 0)
            places = style.dot_zero && !scientific;
    }
    int64_t point = scientific ? 1 : decimal.exponent + 1;
    append_digits(buffer, &decimal, point > 0 ? 0 : -1, point > 0 ? point : 1);
    if (places > 0 || style.alternate)
        buffer_append_byte(buffer, '.');
    append_digits(buffer, &decimal, point, places);
    if (scientific) {
        int size = abs(decimal.exponent);
        char figures[] = {(char)('0' + size / 100), (char)('0' + size / 10 % 10), (char)('0' + size % 10)};
        buffer_append(buffer, (char[]){capital ? 'E' : 'e', decimal.exponent < 0 ? '-' : '+'}, 2);
        buffer_append(buffer, figures + (size < 100), 2 + (size >= 100));
    }
}

void float_append_repr(Buffer *buffer, double number) {
    if (signbit(number) && !isnan(number))
        buffer_append_byte(buffer, '-');
    float_append_magnitude(buffer, number, (FloatStyle){.type = 'r', .dot_zero = true});
}

static bool skip_word(const char **cursor, const char *end, const char *word) {
    size_t length = strlen(word);
    if ((size_t)(end - *cursor) < length)
        return false;
    for (size_t i = 0; i < length; i++)
        if (((*cursor)[i] | 0x20) != word[i])
            return false;
    *cursor += length;
    return true;
}

static int skip_sign(const char **cursor, const char *end) {
    if (*cursor == end || (**cursor != '+' && **cursor != '-'))
        return 1;
    return *(*cursor)++ == '-' ? -1 : 1;
}

static int64_t scan_exponent(const char **cursor, const char *end) {
    const char *next = *cursor;
    if (!skip_word(&next, end, "e"))
        return 0;
    int sign = skip_sign(&next, end);
    int64_t exponent = 0;
    for (; next < end && is_digit(*next); *cursor = ++next)
        if (exponent < INT64_MAX / 100)
            exponent = exponent * 10 + (*next - '0');
    return sign * exponent;
}

const char *float_scan(const char *start, const char *end, double *number) {
    const char *cursor = start;
    int sign = skip_sign(&cursor, end);
    if (skip_word(&cursor, end, "infinity") || skip_word(&cursor, end, "inf")) {
        *number = copysign(INFINITY, sign);
        return cursor;
    }
    if (skip_word(&cursor, end, "nan")) {
        *number = copysign(NAN, sign);
        return cursor;
    }
    char text[DECIMAL_SIZE];
    text[0] = '0';
    int count = 1;
    int64_t exponent = 0;
    bool seen_digit = false, seen_point = false;
    for (; cursor < end && (is_digit(*cursor) || (*cursor == '.' && !seen_point)); cursor++) {
        if (*cursor == '.') {
            seen_point = true;
            continue;
        }
        seen_digit = true;
        exponent -= seen_point;
        if (count > MAX_SIGNIFICANT) { /* Further digits can only break a tie. */
            exponent++;
            text[count - 1] = *cursor == '0' ? text[count - 1] : '1';
        } else if (count > 1 || *cursor != '0') {
            text[count++] = *cursor;
        }
    }
    if (!seen_digit)
        return start;
    *number = copysign(digits_value(text, count, exponent + scan_exponent(&cursor, end)), sign);
    return cursor;
}

double float_round_decimal(double number, int64_t places) {
    if (!isfinite(number) || places > MAX_PLACES)
        return number;
    if (places < -DBL_MAX_10_EXP - 1)
        return copysign(0, number);
    Decimal decimal;
    if (places >= 0) {
        round_to_places(&decimal, fabs(number), places);
    } else {
        round_to_places(&decimal, fabs(number), MAX_PLACES);
        int kept = decimal.exponent + 1 + (int)places;
        if (kept < 0) {
            decimal.count = 0;
        } else if (kept < decimal.count) {
            bool odd = kept > 0 && decimal.digits[kept - 1] & 1;
            char next = decimal.digits[kept];
            if (next > '5' || (next == '5' && (odd || decimal.count > kept + 1)))
                step_up(&decimal, kept);
            else
                decimal.count = kept;
        }
    }
    return copysign(decimal_value(&decimal), number);
}
