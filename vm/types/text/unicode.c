#include "vm/types/text/unicode.h"

#include "vm/types/text/utf8.h"

#include <utf8proc.h>

#define CATEGORY(name) (1u << UTF8PROC_CATEGORY_##name)
#define LETTERS (CATEGORY(LU) | CATEGORY(LL) | CATEGORY(LT) | CATEGORY(LM) | CATEGORY(LO))
#define NUMBERS (CATEGORY(ND) | CATEGORY(NL) | CATEGORY(NO))
#define IN_RANGES(code_point, ranges) in_ranges(code_point, ranges, COUNT_OF(ranges))

typedef struct CodeRange {
    uint32_t first, last;
} CodeRange;

/* Properties of the Unicode Character Database that utf8proc does not carry. */
static const CodeRange other_digits[] = {
    {0xB2, 0xB3},     {0xB9, 0xB9},       {0x1369, 0x1371},   {0x19DA, 0x19DA},   {0x2070, 0x2070},
    {0x2074, 0x2079}, {0x2080, 0x2089},   {0x2460, 0x2468},   {0x2474, 0x247C},   {0x2488, 0x2490},
    {0x24EA, 0x24EA}, {0x24F5, 0x24FD},   {0x24FF, 0x24FF},   {0x2776, 0x277E},   {0x2780, 0x2788},
    {0x278A, 0x2792}, {0x10A40, 0x10A43}, {0x10E60, 0x10E68}, {0x11052, 0x1105A}, {0x1F100, 0x1F10A},
};
static const CodeRange numeric_ideographs[] = {
    {0x3405, 0x3405},   {0x3483, 0x3483},   {0x382A, 0x382A},   {0x3B4D, 0x3B4D},   {0x4E00, 0x4E00},
    {0x4E03, 0x4E03},   {0x4E07, 0x4E07},   {0x4E09, 0x4E09},   {0x4E5D, 0x4E5D},   {0x4E8C, 0x4E8C},
    {0x4E94, 0x4E94},   {0x4E96, 0x4E96},   {0x4EBF, 0x4EC0},   {0x4EDF, 0x4EDF},   {0x4EE8, 0x4EE8},
    {0x4F0D, 0x4F0D},   {0x4F70, 0x4F70},   {0x5104, 0x5104},   {0x5146, 0x5146},   {0x5169, 0x5169},
    {0x516B, 0x516B},   {0x516D, 0x516D},   {0x5341, 0x5341},   {0x5343, 0x5345},   {0x534C, 0x534C},
    {0x53C1, 0x53C4},   {0x56DB, 0x56DB},   {0x58F1, 0x58F1},   {0x58F9, 0x58F9},   {0x5E7A, 0x5E7A},
    {0x5EFE, 0x5EFF},   {0x5F0C, 0x5F0E},   {0x5F10, 0x5F10},   {0x62FE, 0x62FE},   {0x634C, 0x634C},
    {0x67D2, 0x67D2},   {0x6F06, 0x6F06},   {0x7396, 0x7396},   {0x767E, 0x767E},   {0x8086, 0x8086},
    {0x842C, 0x842C},   {0x8CAE, 0x8CAE},   {0x8CB3, 0x8CB3},   {0x8D30, 0x8D30},   {0x9621, 0x9621},
    {0x9646, 0x9646},   {0x964C, 0x964C},   {0x9678, 0x9678},   {0x96F6, 0x96F6},   {0xF96B, 0xF96B},
    {0xF973, 0xF973},   {0xF978, 0xF978},   {0xF9B2, 0xF9B2},   {0xF9D1, 0xF9D1},   {0xF9D3, 0xF9D3},
    {0xF9FD, 0xF9FD},   {0x20001, 0x20001}, {0x20064, 0x20064}, {0x200E2, 0x200E2}, {0x20121, 0x20121},
    {0x2092A, 0x2092A}, {0x20983, 0x20983}, {0x2098C, 0x2098C}, {0x2099C, 0x2099C}, {0x20AEA, 0x20AEA},
    {0x20AFD, 0x20AFD}, {0x20B19, 0x20B19}, {0x22390, 0x22390}, {0x22998, 0x22998}, {0x23B1B, 0x23B1B},
    {0x2626D, 0x2626D}, {0x2F890, 0x2F890},
};
static const CodeRange other_lowercase[] = {
    {0xAA, 0xAA},     {0xBA, 0xBA},     {0x2B0, 0x2B8},     {0x2C0, 0x2C1},     {0x2E0, 0x2E4},     {0x345, 0x345},
    {0x37A, 0x37A},   {0x1D2C, 0x1D6A}, {0x1D78, 0x1D78},   {0x1D9B, 0x1DBF},   {0x2071, 0x2071},   {0x207F, 0x207F},
    {0x2090, 0x209C}, {0x2170, 0x217F}, {0x24D0, 0x24E9},   {0x2C7C, 0x2C7D},   {0xA69C, 0xA69D},   {0xA770, 0xA770},
    {0xA7F8, 0xA7F9}, {0xAB5C, 0xAB5F}, {0x10780, 0x10780}, {0x10783, 0x10785}, {0x10787, 0x107B0}, {0x107B2, 0x107BA},
};
static const CodeRange other_uppercase[] = {
    {0x2160, 0x216F}, {0x24B6, 0x24CF}, {0x1F130, 0x1F149}, {0x1F150, 0x1F169}, {0x1F170, 0x1F189},
};

static const CodeRange other_starts[] = {{0x1885, 0x1886}, {0x2118, 0x2118}, {0x212E, 0x212E}};
static const CodeRange other_continuations[] = {{0xB7, 0xB7},     {0x387, 0x387},   {0xE33, 0xE33},  {0xEB3, 0xEB3},
                                                {0x1369, 0x1371}, {0x19DA, 0x19DA}, {0xFF9E, 0xFF9F}};
static const CodeRange letters_that_cannot_start[] = {
    {0x37A, 0x37A},   {0xE33, 0xE33},   {0xEB3, 0xEB3},   {0x2E2F, 0x2E2F}, {0xFC5E, 0xFC63},
    {0xFDFA, 0xFDFB}, {0xFE70, 0xFE70}, {0xFE72, 0xFE72}, {0xFE74, 0xFE74}, {0xFE76, 0xFE76},
    {0xFE78, 0xFE78}, {0xFE7A, 0xFE7A}, {0xFE7C, 0xFE7C}, {0xFE7E, 0xFE7E}, {0xFF9E, 0xFF9F}};

static bool in_ranges(uint32_t code_point, const CodeRange *ranges, size_t count) {
    for (size_t i = 0; i < count && ranges[i].first <= code_point; i++)
        if (code_point <= ranges[i].last)
            return true;
    return false;
}

static bool in_categories(uint32_t code_point, uint32_t categories) {
    return 1u << utf8proc_category((int32_t)code_point) & categories;
}

bool unicode_is_alpha(uint32_t code_point) {
    return code_point < 0x80 ? (code_point | 0x20) - 'a' < 26 : in_categories(code_point, LETTERS);
}

bool unicode_is_alphanumeric(uint32_t code_point) {
    return unicode_is_alpha(code_point) || unicode_is_numeric(code_point);
}

bool unicode_is_decimal(uint32_t code_point) {
    return code_point < 0x80 ? code_point - '0' < 10 : in_categories(code_point, CATEGORY(ND));
}

bool unicode_is_digit(uint32_t code_point) {
    return unicode_is_decimal(code_point) || IN_RANGES(code_point, other_digits);
}

bool unicode_is_numeric(uint32_t code_point) {
    if (code_point < 0x80)
        return code_point - '0' < 10;
    return in_categories(code_point, NUMBERS) || IN_RANGES(code_point, numeric_ideographs);
}

bool unicode_is_space(uint32_t code_point) {
    if (code_point < 0x80)
        return code_point - '\t' < 5 || code_point - 0x1C < 5;
    return code_point == 0x85 || in_categories(code_point, CATEGORY(ZS) | CATEGORY(ZL) | CATEGORY(ZP));
}

bool unicode_is_line_break(uint32_t code_point) {
    return code_point - '\n' < 4 || code_point - 0x1C < 3 || code_point == 0x85 || code_point - 0x2028 < 2;
}

bool unicode_is_printable(uint32_t code_point) {
    if (code_point < 0x80)
        return code_point >= ' ' && code_point != 0x7F;
    return !in_categories(code_point, CATEGORY(CC) | CATEGORY(CF) | CATEGORY(CS) | CATEGORY(CO) | CATEGORY(CN) |
                                          CATEGORY(ZL) | CATEGORY(ZP) | CATEGORY(ZS));
}

bool unicode_is_lower(uint32_t code_point) {
    if (code_point < 0x80)
        return code_point - 'a' < 26;
    return in_categories(code_point, CATEGORY(LL)) || IN_RANGES(code_point, other_lowercase);
}

bool unicode_is_upper(uint32_t code_point) {
    if (code_point < 0x80)
        return code_point - 'A' < 26;
    return in_categories(code_point, CATEGORY(LU)) || IN_RANGES(code_point, other_uppercase);
}

bool unicode_is_title(uint32_t code_point) {
    return code_point >= 0x80 && in_categories(code_point, CATEGORY(LT));
}

bool unicode_is_cased(uint32_t code_point) {
    return unicode_is_lower(code_point) || unicode_is_upper(code_point) || unicode_is_title(code_point);
}

bool unicode_is_case_ignorable(uint32_t code_point) {
    return code_point == '\'' || code_point == '.' || code_point == ':' || code_point == 0xB7 || code_point == 0x2019 ||
           in_categories(code_point, CATEGORY(MN) | CATEGORY(ME) | CATEGORY(CF) | CATEGORY(LM) | CATEGORY(SK));
}

bool unicode_starts_identifier(uint32_t code_point) {
    return code_point == '_' || IN_RANGES(code_point, other_starts) ||
           (in_categories(code_point, LETTERS | CATEGORY(NL)) && !IN_RANGES(code_point, letters_that_cannot_start));
}

bool unicode_continues_identifier(uint32_t code_point) {
    return unicode_starts_identifier(code_point) || IN_RANGES(code_point, other_continuations) ||
           in_categories(code_point, CATEGORY(MN) | CATEGORY(MC) | CATEGORY(ND) | CATEGORY(PC));
}

int unicode_decimal_value(uint32_t code_point) {
    if (!unicode_is_decimal(code_point))
        return -1;
    /* Unicode promises that decimal digits come in runs of ten, from zero to nine. */
    uint32_t first = code_point;
    while (unicode_is_decimal(first - 1))
        first--;
    return (int)((code_point - first) % 10);
}

void unicode_append_in_case(Buffer *buffer, uint32_t code_point, LetterCase letter_case) {
    bool lowers = letter_case == CASE_LOWER || letter_case == CASE_FOLDED;
    if (code_point < 0x80) {
        uint32_t flip = code_point - (lowers ? 'A' : 'a') < 26 ? 0x20 : 0;
        buffer_append_byte(buffer, (char)(code_point ^ flip));
        return;
    }
    if (code_point == 0x130) { /* The dotted capital I keeps its dot. */
        buffer_append_text(buffer, lowers ? "i\u0307" : "\u0130");
        return;
    }
    int32_t character = (int32_t)code_point, folded[4];
    ptrdiff_t count = 0;
    if (letter_case != CASE_LOWER && !(letter_case == CASE_TITLE && unicode_is_title(utf8proc_totitle(character))))
        count = utf8proc_decompose_char(character, folded, COUNT_OF(folded), UTF8PROC_CASEFOLD, NULL);
    if (letter_case == CASE_FOLDED && count > 0) {
        for (ptrdiff_t i = 0; i < count; i++)
            utf8_append(buffer, folded[i]);
    } else if (count > 1 && code_point != 0x1E9E) {
        /* A letter with no capital of its own, such as a ligature, takes the capitals of the letters it folds to. */
        for (ptrdiff_t i = 0; i < count; i++)
            utf8_append(buffer, i == 0 || letter_case == CASE_UPPER ? utf8proc_toupper(folded[i]) : folded[i]);
    } else {
        utf8_append(buffer, lowers                      ? utf8proc_tolower(character)
                            : letter_case == CASE_UPPER ? utf8proc_toupper(character)
                                                        : utf8proc_totitle(character));
    }
}
