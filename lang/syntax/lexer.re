#include "lang/syntax/lexer.h"

#include "lang/bytecode/operators.h"

#include <string.h>

/*!re2c
    re2c:yyfill:enable = 0;
    re2c:define:YYCTYPE = "unsigned char";
    re2c:define:YYCURSOR = lexer->cursor;
    re2c:define:YYMARKER = marker;

    end = "\x00";
    letter = [a-zA-Z_\x80-\xff];
    name = letter (letter | [0-9])*;
    digits = [0-9] ("_"? [0-9])*;
    decimal = [1-9] ("_"? [0-9])* | "0" ("_"? "0")*;
    based = '0x' ("_"? [0-9a-fA-F])+ | '0o' ("_"? [0-7])+ | '0b' ("_"? [01])+;
    fraction = digits? "." digits | digits ".";
    exponent = 'e' [+-]? digits;
    real = fraction exponent? | digits exponent;
    quote = ["'] | ["]{3} | [']{3};
    comment = "#" [^\n\x00]*;
*/

/* What a scanner gives in place of a token's kind. */
enum { FAILED = -1, NOTHING = -2 };

void lexer_init(Lexer *lexer, const Source *source, uint32_t start) {
    *lexer = (Lexer){.source = source, .cursor = (const unsigned char *)source->text + start, .at_line_start = true};
}

static uint32_t offset_of(const Lexer *lexer, const unsigned char *place) {
    return (const char *)place - lexer->source->text;
}

static Extent token_range(const Lexer *lexer) {
    return (Extent){offset_of(lexer, lexer->token_start), offset_of(lexer, lexer->cursor)};
}

#define fail_at(lexer, kind, range, ...) (source_fail((lexer)->source, kind, range, __VA_ARGS__), FAILED)
#define fail(lexer, ...) fail_at(lexer, ERROR_SYNTAX, token_range(lexer), __VA_ARGS__)

static Nesting *innermost(Lexer *lexer) {
    return lexer->nesting_count ? &lexer->nestings[lexer->nesting_count - 1] : NULL;
}

static bool is_inside(Lexer *lexer, NestingKind kind) {
    return lexer->nesting_count && innermost(lexer)->kind == kind;
}

static int nest(Lexer *lexer, Nesting nesting, int token) {
    if (lexer->nesting_count == BRACKET_LIMIT)
        return fail(lexer, "too many nested parentheses");
    nesting.start = offset_of(lexer, lexer->token_start);
    lexer->nestings[lexer->nesting_count++] = nesting;
    return token;
}

static int open_bracket(Lexer *lexer, int token) {
    return nest(lexer, (Nesting){.kind = NESTING_BRACKET, .opener = lexer->cursor[-1]}, token);
}

static int close_bracket(Lexer *lexer, char opener, int token) {
    const Nesting *open = innermost(lexer);
    char closer = lexer->cursor[-1];
    if (is_inside(lexer, NESTING_FIELD) && closer == '}')
        token = TOKEN_FIELD_END;
    else if (!is_inside(lexer, NESTING_BRACKET))
        return fail(lexer, "%sunmatched '%c'", open ? "f-string: " : "", closer);
    else if (open->opener != opener) {
        uint32_t line = source_line(lexer->source, open->start);
        if (line == source_line(lexer->source, token_range(lexer).start))
            return fail(lexer, "closing parenthesis '%c' does not match opening parenthesis '%c'", closer,
                        open->opener);
        return fail(lexer, "closing parenthesis '%c' does not match opening parenthesis '%c' on line %u", closer,
                    open->opener, line);
    }
    lexer->nesting_count--;
    return token;
}

/* Reads the prefix and the opening quotes that the lexer has just passed. */
static Nesting opened_string(const Lexer *lexer) {
    size_t prefix = strcspn((const char *)lexer->token_start, "'\"");
    return (Nesting){.start = offset_of(lexer, lexer->token_start),
                     .kind = NESTING_FSTRING,
                     .opener = lexer->cursor[-1],
                     .triple = lexer->cursor - lexer->token_start - prefix == 3,
                     .raw = memchr(lexer->token_start, 'r', prefix) || memchr(lexer->token_start, 'R', prefix)};
}

static size_t closing_quotes(const Nesting *string, const unsigned char *at) {
    if (at[0] != string->opener)
        return 0;
    return !string->triple ? 1 : at[1] == at[0] && at[2] == at[0] ? 3 : 0;
}

static bool cuts_string(const Nesting *string, unsigned char byte) {
    return byte == 0 || (byte == '\n' && !string->triple);
}

static int unterminated_string(Lexer *lexer, const Nesting *string) {
    Extent opening = {string->start, string->start + 1};
    if (is_inside(lexer, NESTING_FIELD) || is_inside(lexer, NESTING_SPECIFICATION))
        return fail_at(lexer, ERROR_SYNTAX, opening, "f-string: expecting '}'");
    lexer->ran_out = string->triple || (*lexer->cursor == 0 && lexer->cursor[-1] == '\n');
    return fail_at(lexer, ERROR_SYNTAX, opening, "unterminated %sstring literal (detected at line %u)",
                   string->triple ? "triple-quoted " : "",
                   source_line(lexer->source, offset_of(lexer, lexer->cursor) - 1));
}

static int scan_string(Lexer *lexer) {
    Nesting string = opened_string(lexer);
    while (!closing_quotes(&string, lexer->cursor)) {
        if (cuts_string(&string, *lexer->cursor))
            return unterminated_string(lexer, &string);
        lexer->cursor += lexer->cursor[0] == '\\' && lexer->cursor[1] ? 2 : 1;
    }
    lexer->cursor += closing_quotes(&string, lexer->cursor);
    return TOKEN_STRING;
}

/* The text of an f-string or of a format specification, up to a brace or the closing quote. */
static int scan_fstring(Lexer *lexer, Token *token) {
    Nesting string = *innermost(lexer);
    bool in_specification = string.kind == NESTING_SPECIFICATION;
    lexer->token_start = lexer->cursor;
    for (;;) {
        const unsigned char *at = lexer->cursor;
        if (cuts_string(&string, *at))
            return unterminated_string(lexer, &string);
        if (closing_quotes(&string, at))
            break;
        /*!re2c
            "{{" | "}}"      { if (!in_specification) continue; lexer->cursor = at; break; }
            "{" | "}"        { lexer->cursor = at; break; }
            "\\N{"           { lexer->cursor -= string.raw; continue; }
            "\\" [^{}\x00]   { continue; }
            *                { continue; }
        */
    }
    token->detail = string.raw;
    if (lexer->cursor > lexer->token_start)
        return TOKEN_FSTRING_TEXT;
    size_t quotes = closing_quotes(&string, lexer->cursor);
    lexer->cursor += quotes ? quotes : 1;
    if (*lexer->token_start == '{') {
        string.kind = NESTING_FIELD;
        return nest(lexer, string, TOKEN_FIELD_START);
    }
    if (in_specification == (quotes != 0))
        return fail(lexer, quotes ? "f-string: expecting '}'" : "f-string: single '}' is not allowed");
    lexer->nesting_count--;
    return quotes ? TOKEN_FSTRING_END : TOKEN_FIELD_END;
}

static int colon(Lexer *lexer, int token) {
    if (!is_inside(lexer, NESTING_FIELD))
        return token;
    lexer->cursor = lexer->token_start + 1;
    innermost(lexer)->kind = NESTING_SPECIFICATION;
    return TOKEN_SPECIFICATION;
}

/* A keyword may touch a number, as in `1if x else 2`; nothing else may. */
static int number(Lexer *lexer, int token) {
    const unsigned char *marker, *number_end = lexer->cursor;
    /*!re2c
        [a-zA-Z0-9_] {
            const unsigned char *text = lexer->token_start;
            int base = text[0] == '0' ? text[1] | 0x20 : 0;
            return fail(lexer, "invalid %s literal",
                        base == 'x' ? "hexadecimal" : base == 'o' ? "octal" : base == 'b' ? "binary" : "decimal");
        }
        "and" | "else" | "for" | "if" | "in" | "is" | "not" | "or" | "" { lexer->cursor = number_end; return token; }
    */
}

static int end_of_text(Lexer *lexer) {
    lexer->cursor = lexer->token_start;
    const Nesting *open = innermost(lexer);
    if (open) {
        lexer->ran_out = true;
        return fail_at(lexer, ERROR_SYNTAX, ((Extent){open->start, open->start + 1}), "'%c' was never closed",
                       lexer->source->text[open->start]);
    }
    lexer->at_line_start = true;
    return TOKEN_NEWLINE;
}

static int augmented(Token *token, BinaryOperator operation) {
    token->detail = operation;
    return TOKEN_AUGMENTED;
}

static int scan_code(Lexer *lexer, Token *token) {
    const unsigned char *marker;
    lexer->token_start = lexer->cursor;
    /*!re2c
        [ \t\f]+ | comment | "\\\n" { return NOTHING; }
        "\\\n" end { lexer->ran_out = true; lexer->cursor -= 2; return fail(lexer, "unexpected EOF while parsing"); }
        "\\"       { return fail(lexer, "unexpected character after line continuation character"); }
        "\n"       { lexer->at_line_start = !lexer->nesting_count; return lexer->nesting_count ? NOTHING : TOKEN_NEWLINE; }
        end        { return end_of_text(lexer); }

        "False"    { return TOKEN_FALSE; }
        "None"     { return TOKEN_NONE; }
        "True"     { return TOKEN_TRUE; }
        "and"      { return TOKEN_AND; }
        "as"       { return TOKEN_AS; }
        "assert"   { return TOKEN_ASSERT; }
        "async"    { return TOKEN_ASYNC; }
        "await"    { return TOKEN_AWAIT; }
        "break"    { return TOKEN_BREAK; }
        "class"    { return TOKEN_CLASS; }
        "continue" { return TOKEN_CONTINUE; }
        "def"      { return TOKEN_DEF; }
        "del"      { return TOKEN_DEL; }
        "elif"     { return TOKEN_ELIF; }
        "else"     { return TOKEN_ELSE; }
        "except"   { return TOKEN_EXCEPT; }
        "finally"  { return TOKEN_FINALLY; }
        "for"      { return TOKEN_FOR; }
        "from"     { return TOKEN_FROM; }
        "global"   { return TOKEN_GLOBAL; }
        "if"       { return TOKEN_IF; }
        "import"   { return TOKEN_IMPORT; }
        "in"       { return TOKEN_IN; }
        "is"       { return TOKEN_IS; }
        "lambda"   { return TOKEN_LAMBDA; }
        "nonlocal" { return TOKEN_NONLOCAL; }
        "not"      { return TOKEN_NOT; }
        "or"       { return TOKEN_OR; }
        "pass"     { return TOKEN_PASS; }
        "raise"    { return TOKEN_RAISE; }
        "return"   { return TOKEN_RETURN; }
        "try"      { return TOKEN_TRY; }
        "while"    { return TOKEN_WHILE; }
        "with"     { return TOKEN_WITH; }
        "yield"    { return TOKEN_YIELD; }
        name       { return TOKEN_NAME; }

        decimal | based     { return number(lexer, TOKEN_INTEGER); }
        real                { return number(lexer, TOKEN_FLOAT); }
        (real | digits) 'j' { return number(lexer, TOKEN_IMAGINARY); }
        digits {
            return fail(lexer, "leading zeros in decimal integer literals are not permitted; "
                               "use an 0o prefix for octal integers");
        }
        ('r' | 'u' | 'b' | 'br' | 'rb')? quote { return scan_string(lexer); }
        ('f' | 'fr' | 'rf') quote              { return nest(lexer, opened_string(lexer), TOKEN_FSTRING_START); }

        "("   { return open_bracket(lexer, TOKEN_LEFT_PAREN); }
        "["   { return open_bracket(lexer, TOKEN_LEFT_BRACKET); }
        "{"   { return open_bracket(lexer, TOKEN_LEFT_BRACE); }
        ")"   { return close_bracket(lexer, '(', TOKEN_RIGHT_PAREN); }
        "]"   { return close_bracket(lexer, '[', TOKEN_RIGHT_BRACKET); }
        "}"   { return close_bracket(lexer, '{', TOKEN_RIGHT_BRACE); }
        ":"   { return colon(lexer, TOKEN_COLON); }
        ":="  { return colon(lexer, TOKEN_WALRUS); }
        "!"   { return TOKEN_BANG; }
        ","   { return TOKEN_COMMA; }
        ";"   { return TOKEN_SEMICOLON; }
        "."   { return TOKEN_DOT; }
        "..." { return TOKEN_ELLIPSIS; }
        "->"  { return TOKEN_ARROW; }
        "="   { return TOKEN_ASSIGN; }
        "+"   { return TOKEN_PLUS; }
        "-"   { return TOKEN_MINUS; }
        "*"   { return TOKEN_STAR; }
        "**"  { return TOKEN_DOUBLE_STAR; }
        "/"   { return TOKEN_SLASH; }
        "//"  { return TOKEN_DOUBLE_SLASH; }
        "%"   { return TOKEN_PERCENT; }
        "@"   { return TOKEN_AT; }
        "&"   { return TOKEN_AMPERSAND; }
        "|"   { return TOKEN_BAR; }
        "^"   { return TOKEN_CARET; }
        "~"   { return TOKEN_TILDE; }
        "<<"  { return TOKEN_SHIFT_LEFT; }
        ">>"  { return TOKEN_SHIFT_RIGHT; }
        "<"   { return TOKEN_LESS; }
        "<="  { return TOKEN_LESS_EQUAL; }
        ">"   { return TOKEN_GREATER; }
        ">="  { return TOKEN_GREATER_EQUAL; }
        "=="  { return TOKEN_EQUAL; }
        "!="  { return TOKEN_NOT_EQUAL; }
        "+="  { return augmented(token, BINARY_ADD); }
        "-="  { return augmented(token, BINARY_SUBTRACT); }
        "*="  { return augmented(token, BINARY_MULTIPLY); }
        "/="  { return augmented(token, BINARY_DIVIDE); }
        "//=" { return augmented(token, BINARY_FLOOR_DIVIDE); }
        "%="  { return augmented(token, BINARY_MODULO); }
        "**=" { return augmented(token, BINARY_POWER); }
        "@="  { return augmented(token, BINARY_MATMUL); }
        "&="  { return augmented(token, BINARY_AND); }
        "|="  { return augmented(token, BINARY_OR); }
        "^="  { return augmented(token, BINARY_XOR); }
        "<<=" { return augmented(token, BINARY_SHIFT_LEFT); }
        ">>=" { return augmented(token, BINARY_SHIFT_RIGHT); }

        [$?`] { return fail(lexer, "invalid syntax"); }
        *     { return fail(lexer, "invalid non-printable character U+%04X", *lexer->token_start); }
    */
}

/* Passes blank lines and comments, and measures the first line that has code. */
static Indentation measure_indentation(Lexer *lexer) {
    Indentation width = {0};
    for (;;) {
        const unsigned char *at = lexer->cursor;
        /*!re2c
            " "                   { width.wide++, width.narrow++; continue; }
            "\t"                  { width.wide += 8 - width.wide % 8, width.narrow++; continue; }
            [\f\n] | comment      { width = (Indentation){0}; continue; }
            end                   { lexer->cursor = at; return (Indentation){0}; }
            *                     { lexer->cursor = at; return width; }
        */
    }
}

static int scan_line_start(Lexer *lexer) {
    Indentation width = measure_indentation(lexer);
    Extent margin = {offset_of(lexer, lexer->cursor) - width.narrow, offset_of(lexer, lexer->cursor)};
    lexer->token_start = lexer->cursor;
    lexer->at_line_start = *lexer->cursor == 0;
    while (width.wide < lexer->indents[lexer->indent_count].wide)
        lexer->indent_count--, lexer->pending_dedents++;
    Indentation block = lexer->indents[lexer->indent_count];
    bool deeper = width.wide > block.wide;
    if (deeper && lexer->pending_dedents)
        return fail_at(lexer, ERROR_INDENTATION, margin, "unindent does not match any outer indentation level");
    if (deeper ? width.narrow <= block.narrow : width.narrow != block.narrow)
        return fail_at(lexer, ERROR_TAB, margin, "inconsistent use of tabs and spaces in indentation");
    if (!deeper)
        return lexer->at_line_start && !lexer->pending_dedents ? TOKEN_END : NOTHING;
    if (lexer->indent_count == INDENT_LIMIT)
        return fail_at(lexer, ERROR_INDENTATION, margin, "too many levels of indentation");
    lexer->indents[++lexer->indent_count] = width;
    return TOKEN_INDENT;
}

bool lexer_next(Lexer *lexer, Token *token) {
    int kind = NOTHING;
    token->detail = 0;
    while (kind == NOTHING) {
        if (lexer->pending_dedents) {
            lexer->pending_dedents--;
            kind = TOKEN_DEDENT;
        } else if (lexer->at_line_start) {
            kind = scan_line_start(lexer);
        } else if (is_inside(lexer, NESTING_FSTRING) || is_inside(lexer, NESTING_SPECIFICATION)) {
            kind = scan_fstring(lexer, token);
        } else {
            kind = scan_code(lexer, token);
        }
    }
    token->kind = kind;
    token->range = token_range(lexer);
    return kind != FAILED;
}
