/* Turns source text into tokens, with NEWLINE, INDENT and DEDENT for its layout.
 * An f-string is lexed in modes: its text, the code in a replacement field, and a field's format specification. */
#pragma once

#include "lang/syntax/grammar.h"
#include "lang/syntax/source.h"

enum { TOKEN_END = 0, INDENT_LIMIT = 100, BRACKET_LIMIT = 200 };

typedef struct Token {
    Extent range;
    uint8_t kind;
    uint8_t detail; /* The BinaryOperator of an augmented assignment; for f-string text, whether it is raw. */
} Token;

typedef enum NestingKind { NESTING_BRACKET, NESTING_FSTRING, NESTING_FIELD, NESTING_SPECIFICATION } NestingKind;

/* Something that is open. The innermost one decides the mode. */
typedef struct Nesting {
    uint32_t start;
    uint8_t kind;
    char opener; /* A bracket, or the quote of the enclosing f-string. */
    bool triple, raw;
} Nesting;

/* Tabs are measured as 8 columns and as 1; indentation whose meaning depends on which is an error. */
typedef struct Indentation {
    uint32_t wide, narrow;
} Indentation;

typedef struct Lexer {
    const Source *source;
    const unsigned char *cursor, *token_start;
    bool at_line_start;
    bool ran_out; /* The text ended inside a bracket, a string or a continued line. */
    int pending_dedents, indent_count, nesting_count;
    Indentation indents[INDENT_LIMIT + 1];
    Nesting nestings[BRACKET_LIMIT];
} Lexer;

void lexer_init(Lexer *lexer, const Source *source, uint32_t start);
MUST_CHECK bool lexer_next(Lexer *lexer, Token *token);
