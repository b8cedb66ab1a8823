#include "lang/syntax/parser.h"

#include "lang/syntax/automaton.h"
#include "lang/syntax/literals.h"

#include <string.h>

/* What is known of the text before a token that the grammar rejects, to choose the message by. */
typedef struct Context {
    Token previous;
    Token first, last;  /* Of the logical line; at the start of one, of the line before. */
    size_t token_count; /* In this line. */
    bool has_colon;     /* Outside brackets. */
    uint32_t open_if;   /* Where the line's latest `if` is, if no `else` has followed and it is not the first token. */
    uint32_t item_starts[BRACKET_LIMIT + 1]; /* Where the current item of each open bracket begins. */
    Token openers[INDENT_LIMIT + 2];         /* The first token of the latest line at each depth. */
    int depth, brackets;
} Context;

static bool is_layout(int kind) {
    return kind == TOKEN_NEWLINE || kind == TOKEN_INDENT || kind == TOKEN_DEDENT || kind == TOKEN_END;
}

static bool is_opening(int kind) {
    return kind == TOKEN_LEFT_PAREN || kind == TOKEN_LEFT_BRACKET || kind == TOKEN_LEFT_BRACE;
}

static bool is_closing(int kind) {
    return kind == TOKEN_RIGHT_PAREN || kind == TOKEN_RIGHT_BRACKET || kind == TOKEN_RIGHT_BRACE;
}

static bool is_operand(int kind) {
    return kind == TOKEN_NAME || kind == TOKEN_INTEGER || kind == TOKEN_FLOAT || kind == TOKEN_IMAGINARY ||
           kind == TOKEN_STRING || kind == TOKEN_NONE || kind == TOKEN_TRUE || kind == TOKEN_FALSE;
}

/* What a message calls the statement that this keyword starts; NULL if it has no block. */
static const char *block_name(int kind) {
    switch (kind) {
    case TOKEN_DEF: return "function definition";
    case TOKEN_CLASS: return "class definition";
    case TOKEN_IF: return "'if' statement";
    case TOKEN_ELIF: return "'elif' statement";
    case TOKEN_ELSE: return "'else' statement";
    case TOKEN_FOR: return "'for' statement";
    case TOKEN_WHILE: return "'while' statement";
    case TOKEN_TRY: return "'try' statement";
    case TOKEN_EXCEPT: return "'except' statement";
    case TOKEN_FINALLY: return "'finally' statement";
    case TOKEN_WITH: return "'with' statement";
    case TOKEN_ASYNC: return "'async' statement";
    case TOKEN_MATCH: return "'match' statement";
    case TOKEN_CASE: return "'case' statement";
    default: return NULL;
    }
}

static bool is_word(const Source *source, Token token, const char *word) {
    return token.kind == TOKEN_NAME && token.range.end - token.range.start == strlen(word) &&
           memcmp(source->text + token.range.start, word, strlen(word)) == 0;
}

static void remember(Context *context, Token token) {
    int previous = context->previous.kind;
    context->previous = token;
    if (is_layout(token.kind)) {
        context->depth += (token.kind == TOKEN_INDENT) - (token.kind == TOKEN_DEDENT);
        context->token_count = context->open_if = context->has_colon = 0;
        return;
    }
    if (context->token_count++ == 0)
        context->first = context->openers[context->depth] = token;
    else if (token.kind == TOKEN_IF || token.kind == TOKEN_ELSE || token.kind == TOKEN_FOR)
        context->open_if = token.kind == TOKEN_IF ? context->item_starts[context->brackets] + 1 : 0;
    if (context->token_count == 1 || is_opening(previous) || previous == TOKEN_COMMA || previous == TOKEN_COLON ||
        previous == TOKEN_ASSIGN || previous == TOKEN_RETURN)
        context->item_starts[context->brackets] = token.range.start;
    context->brackets += is_opening(token.kind) - is_closing(token.kind);
    context->has_colon |= token.kind == TOKEN_COLON && !context->brackets;
    context->open_if = is_closing(token.kind) ? 0 : context->open_if;
    context->last = token;
}

/* Reads on from `token` to the end of the logical line. */
static bool line_ends_in_colon(Lexer *lexer, Token token) {
    int last = TOKEN_END;
    while (!is_layout(token.kind)) {
        last = token.kind;
        if (!lexer_next(lexer, &token))
            return false;
    }
    return last == TOKEN_COLON;
}

/* `match` is a keyword where it starts a line that ends in a colon, and `case` where it starts one in such a block. */
static int kind_in_context(const Lexer *lexer, const Context *context, Token token) {
    if (context->token_count)
        return token.kind;
    if (context->depth && context->openers[context->depth - 1].kind == TOKEN_MATCH)
        return is_word(lexer->source, token, "case") ? TOKEN_CASE : token.kind;
    if (!is_word(lexer->source, token, "match"))
        return token.kind;
    Lexer ahead = *lexer;
    Source quiet = *lexer->source; /* A fault that lies ahead is reported when the parser reaches it. */
    quiet.error = &(Error){0};
    ahead.source = &quiet;
    return line_ends_in_colon(&ahead, token) ? TOKEN_MATCH : token.kind;
}

static bool explain_at_line_start(Tree *tree, const Context *context, Token token) {
    const Source *source = &tree->source;
    Extent place = token.kind == TOKEN_END || !source->text[token.range.start]
                       ? (Extent){tree->position, tree->position}
                       : token.range;
    tree->incomplete = !source->text[token.range.start];
    if (token.kind == TOKEN_INDENT)
        return source_fail(source, ERROR_INDENTATION, place, "unexpected indent");
    if (context->previous.kind == TOKEN_NEWLINE && context->last.kind == TOKEN_COLON)
        return source_fail(source, ERROR_INDENTATION, (Extent){place.start, place.start},
                           "expected an indented block after %s on line %u", block_name(context->first.kind),
                           source_line(source, context->first.range.start));
    if (context->openers[context->depth].kind == TOKEN_TRY && context->previous.kind != TOKEN_INDENT)
        return syntax_error(source, place, "expected 'except' or 'finally' block");
    return syntax_error(source, place, "invalid syntax");
}

static bool explain(Tree *tree, Lexer *lexer, const Context *context, Token token) {
    const Source *source = &tree->source;
    const Token suspects[] = {context->previous, token};
    for (size_t i = 0; i < COUNT_OF(suspects); i++) /* Any character outside ASCII is lexed as part of a name. */
        if (suspects[i].kind == TOKEN_NAME)
            literal_name(tree, suspects[i]);
    if (!context->token_count)
        return explain_at_line_start(tree, context, token);
    int first = context->first.kind, previous = context->previous.kind;
    bool in_field =
        lexer->nesting_count > context->brackets + is_opening(token.kind) + (token.kind == TOKEN_FSTRING_START);
    bool after_operand = is_operand(previous) || is_closing(previous) || previous == TOKEN_FSTRING_END;
    line_ends_in_colon(lexer, token); /* The rest may show the true fault: a bracket that is never closed. */
    Extent place = token.range, item = {context->item_starts[context->brackets], token.range.end};

    if (previous == TOKEN_EXCEPT && token.kind == TOKEN_STAR)
        return syntax_error(source, range_join(context->first.range, place), "tensorc does not support 'except*'");
    if (context->token_count == 1 && is_word(source, context->first, "print") && token.kind != TOKEN_NEWLINE)
        return syntax_error(source, item, "Missing parentheses in call to 'print'. Did you mean print(...)?");
    if (previous == TOKEN_FIELD_START && (token.kind == TOKEN_FIELD_END || token.kind == TOKEN_SPECIFICATION))
        return syntax_error(source, place, "f-string: empty expression not allowed");
    if (in_field || token.kind == TOKEN_FIELD_END)
        return syntax_error(source, place, "f-string: invalid syntax");
    if (first == TOKEN_EXCEPT && token.kind == TOKEN_COMMA && !context->brackets)
        return syntax_error(source, place, "multiple exception types must be parenthesized");
    if (first == TOKEN_DEF && context->token_count == 2)
        return syntax_error(source, place, "expected '('");
    if (first == TOKEN_FROM && previous == TOKEN_COMMA && token.kind == TOKEN_NEWLINE)
        return syntax_error(source, place, "trailing comma not allowed without surrounding parentheses");
    bool wants_colon =
        context->token_count == 1 && (first == TOKEN_ELSE || first == TOKEN_TRY || first == TOKEN_FINALLY);
    if (wants_colon || (block_name(first) && !context->has_colon && token.kind == TOKEN_NEWLINE &&
                        (after_operand || previous == TOKEN_EXCEPT)))
        return syntax_error(source, place, "expected ':'");
    if (token.kind == TOKEN_ASSIGN && after_operand && (context->brackets || block_name(first)))
        return syntax_error(source, place, "invalid syntax. Maybe you meant '==' or ':=' instead of '='?");
    if (context->brackets && after_operand && (is_operand(token.kind) || token.kind == TOKEN_LEFT_BRACE))
        return syntax_error(source, item, "invalid syntax. Perhaps you forgot a comma?");
    if (context->open_if && after_operand && (token.kind == TOKEN_NEWLINE || is_closing(token.kind)))
        return syntax_error(source, ((Extent){context->open_if - 1, tree->position}),
                            "expected 'else' after 'if' expression");
    return syntax_error(source, place, "invalid syntax");
}

bool parse(Tree *tree, bool expression_only) {
    Allocator *allocator = tree->source.allocator;
    struct Parser {
        Lexer lexer;
        Context context;
        _Alignas(16) char automaton[];
    } *parser = memory_allocate(allocator, sizeof *parser + automaton_size());
    if (!parser)
        return error_out_of_memory(tree->source.error);
    lexer_init(&parser->lexer, &tree->source, expression_only ? strspn(tree->source.text, " \t") : 0);
    parser->context = (Context){0};
    grammarInit(parser->automaton, tree);

    Token token = {.kind = TOKEN_EXPRESSION_ONLY};
    if (expression_only)
        grammar(parser->automaton, token.kind, token);
    while (token.kind != TOKEN_END && tree_may_go_on(tree) && lexer_next(&parser->lexer, &token)) {
        token.kind = kind_in_context(&parser->lexer, &parser->context, token);
        grammar(parser->automaton, token.kind, token);
        if (tree->rejected && !explain(tree, &parser->lexer, &parser->context, token))
            break;
        remember(&parser->context, token);
        if (!is_layout(token.kind))
            tree->position = token.range.end;
    }
    tree->incomplete |= parser->lexer.ran_out && !tree->rejected;
    memory_free(allocator, parser, sizeof *parser + automaton_size());
    return !tree_failed(tree);
}
