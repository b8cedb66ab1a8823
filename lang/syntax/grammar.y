/* The grammar. Targets are parsed as expressions, and checked when scopes are resolved. */

%name grammar
%token_prefix TOKEN_
%token_type {Token}
%default_type {Node *}
%extra_context {Tree *tree}
%stack_size 2500
%start_symbol input

%include {
#define NDEBUG
#define grammar_ENGINEALWAYSONSTACK
#define YYNOERRORRECOVERY
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wunused-variable"
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

#include "lang/syntax/actions.h"
#include "lang/syntax/automaton.h"

static uint32_t token_start(Token token) { return token.range.start; }
static uint32_t node_start(const Node *node) { return node->outer_start; }
static uint32_t list_start(NodeList list) { return list.first->outer_start; }
#define START(first) _Generic(first, Token: token_start, Node *: node_start, NodeList: list_start)(first)

/* A node that runs from `first` to the end of the rule. */
#define NODE(kind, first, ...) tree_node(tree, NODE_##kind, START(first), (Node *[NODE_MAX_CHILDREN]){__VA_ARGS__})
#define BINARY(operation, left, right) detailed(NODE(BINARY, left, left, right), BINARY_##operation)
#define PARAMETER(kind, first, ...) detailed(NODE(PARAMETER, first, __VA_ARGS__), PARAMETER_##kind)
#define NO_NODES ((NodeList){0})

static Node *detailed(Node *node, int detail) { node->detail = detail; return node; }
static Node *named(Node *node, Text *text) { node->text = text; return node; }

typedef struct Strings { NodeList parts; uint32_t start; bool is_formatted; } Strings;
}

%code {
size_t automaton_size(void) { return sizeof(yyParser); }
}

%syntax_error { tree->rejected = true; }
%stack_overflow {
    syntax_error(&tree->source, ((Extent){tree->position, tree->position}), "the code is nested too deeply");
}

input ::= block_items(B).                                   { tree->root = B.first; }
input ::= .
input ::= EXPRESSION_ONLY expressions(E) NEWLINE.           { tree->root = NODE(RETURN, E, E); }

/* Statements */

%type block_items {NodeList}
block_items(A) ::= statement(A).
block_items(A) ::= block_items(A) statement(S).             { A = list_join(A, S); }

%type statement {NodeList}
statement(A) ::= line(A).
statement(A) ::= compound(S).                               { A = list_of(S); }

%type line {NodeList}
line(A) ::= simples(A) NEWLINE.
line(A) ::= simples(A) SEMICOLON NEWLINE.

%type simples {NodeList}
simples(A) ::= simple(S).                                   { A = list_of(S); }
simples(A) ::= simples(A) SEMICOLON simple(S).              { A = list_with(A, S); }

simple(A) ::= value(E).                                     { A = NODE(EXPRESSION, E, E); }
simple(A) ::= assigned(T) value(E).                         { A = NODE(ASSIGN, T, T.first, E); }
simple(A) ::= value(T) AUGMENTED(O) value(E).               { A = detailed(NODE(AUGMENTED, T, T, E), O.detail); }
simple(A) ::= value(T) COLON expression(N).                 { A = NODE(ANNOTATED, T, T, NULL, N); }
simple(A) ::= value(T) COLON expression(N) ASSIGN value(E). { A = NODE(ANNOTATED, T, T, E, N); }
simple(A) ::= DEL(K) expressions(T).                        { A = NODE(DELETE, K, T); }
simple(A) ::= PASS(K).                                      { A = NODE(PASS, K); }
simple(A) ::= BREAK(K).                                     { A = NODE(BREAK, K); }
simple(A) ::= CONTINUE(K).                                  { A = NODE(CONTINUE, K); }
simple(A) ::= RETURN(K).                                    { A = NODE(RETURN, K); }
simple(A) ::= RETURN(K) expressions(E).                     { A = NODE(RETURN, K, E); }
simple(A) ::= RAISE(K).                                     { A = NODE(RAISE, K); }
simple(A) ::= RAISE(K) expression(E).                       { A = NODE(RAISE, K, E); }
simple(A) ::= RAISE(K) expression(E) FROM expression(C).    { A = NODE(RAISE, K, E, C); }
simple(A) ::= ASSERT(K) expression(E).                      { A = NODE(ASSERT, K, E); }
simple(A) ::= ASSERT(K) expression(E) COMMA expression(M).  { A = NODE(ASSERT, K, E, M); }
simple(A) ::= GLOBAL(K) names(N).                           { A = NODE(GLOBAL, K, N.first); }
simple(A) ::= NONLOCAL(K) names(N).                         { A = NODE(NONLOCAL, K, N.first); }
simple(A) ::= IMPORT(K) modules(M).                         { A = NODE(IMPORT, K, M.first); }
simple(A) ::= FROM(K) dots(D) origin(O) IMPORT members(M).  { A = named(detailed(NODE(IMPORT_FROM, K, M), D), O); }

%type assigned {NodeList}
assigned(A) ::= value(T) ASSIGN.                            { A = list_of(T); }
assigned(A) ::= assigned(A) value(T) ASSIGN.                { A = list_with(A, T); }

name(A) ::= NAME(N).                                        { A = action_name(tree, NODE_NAME, N, NULL); }

%type names {NodeList}
names(A) ::= name(N).                                       { A = list_of(N); }
names(A) ::= names(A) COMMA name(N).                        { A = list_with(A, N); }

/* Imports */

%type dots {int}
dots(A) ::= .                                               { A = 0; }
dots(A) ::= dots(A) DOT.                                    { A += A < UINT8_MAX; }
dots(A) ::= dots(A) ELLIPSIS.                               { A += A < UINT8_MAX ? 3 : 0; }

%type origin {Text *}
origin(A) ::= .                                             { A = tree_text(tree, "", 0); }
origin(A) ::= path(P).                                      { A = P->text; }

path(A) ::= name(A).
path(A) ::= path(A) DOT NAME(N).                            { A->text = action_dotted(tree, A->text, N); }

alias(A) ::= .                                              { A = NULL; }
alias(A) ::= AS name(N).                                    { A = N; }

module(A) ::= path(P) alias(N).                             { A = action_imported(tree, START(P), P->text, N); }
member(A) ::= name(P) alias(N).                             { A = action_imported(tree, START(P), P->text, N); }

%type modules {NodeList}
modules(A) ::= module(M).                                   { A = list_of(M); }
modules(A) ::= modules(A) COMMA module(M).                  { A = list_with(A, M); }

%type member_list {NodeList}
member_list(A) ::= member(M).                               { A = list_of(M); }
member_list(A) ::= member_list(A) COMMA member(M).          { A = list_with(A, M); }

members(A) ::= STAR.                                        { A = NULL; }
members(A) ::= member_list(M).                              { A = M.first; }
members(A) ::= LEFT_PAREN member_list(M) comma RIGHT_PAREN. { A = M.first; }

comma ::= .
comma ::= COMMA.

/* Compound statements */

block(A) ::= COLON line(B).                                 { A = B.first; }
block(A) ::= COLON NEWLINE INDENT block_items(B) DEDENT.    { A = B.first; }

otherwise(A) ::= .                                          { A = NULL; }
otherwise(A) ::= ELSE block(B).                             { A = B; }

finally(A) ::= .                                            { A = NULL; }
finally(A) ::= FINALLY block(B).                            { A = B; }

compound(A) ::= branches(B) otherwise(O).                   { A = NODE(IF, B, B.first, O); }
compound(A) ::= WHILE(K) named(T) block(B) otherwise(O).    { A = NODE(WHILE, K, T, B, O); }
compound(A) ::= TRY(K) block(B) FINALLY block(F).           { A = NODE(TRY, K, B, NULL, NULL, F); }
compound(A) ::= TRY(K) block(B) handlers(H) otherwise(O) finally(F). { A = NODE(TRY, K, B, H.first, O, F); }
compound(A) ::= MATCH(K) subject(S) COLON NEWLINE INDENT cases(C) DEDENT. { A = NODE(MATCH, K, S, C.first); }
compound(A) ::= awaitable(A).
compound(A) ::= ASYNC(K) awaitable(S).                      { A = NODE(ASYNC, K, S); }
compound(A) ::= definition(A).
compound(A) ::= decorators(D) definition(F).                { A = F; A->definition.decorators = D.first; }

awaitable(A) ::= FOR(K) targets(T) IN expressions(E) block(B) otherwise(O). { A = NODE(FOR, K, T, E, B, O); }
awaitable(A) ::= WITH(K) managers(M) block(B).              { A = NODE(WITH, K, action_with_items(tree, M.first), B); }

%type branches {NodeList}
branches(A) ::= IF(K) named(T) block(B).                    { A = list_of(NODE(BRANCH, K, T, B)); }
branches(A) ::= branches(A) ELIF(K) named(T) block(B).      { A = list_with(A, NODE(BRANCH, K, T, B)); }

%type handlers {NodeList}
handlers(A) ::= handler(H).                                 { A = list_of(H); }
handlers(A) ::= handlers(A) handler(H).                     { A = list_with(A, H); }

handler(A) ::= EXCEPT(K) block(B).                          { A = NODE(HANDLER, K, NULL, NULL, B); }
handler(A) ::= EXCEPT(K) expression(E) alias(N) block(B).   { A = NODE(HANDLER, K, E, N, B); }

%type managers {NodeList}
managers(A) ::= manager(M).                                 { A = list_of(M); }
managers(A) ::= managers(A) COMMA manager(M).               { A = list_with(A, M); }

manager(A) ::= expression(A).
manager(A) ::= expression(E) AS target(T).                  { A = NODE(WITH_ITEM, E, E, T); }

/* Patterns. Most borrow the nodes of the expressions that they look like. */

subject(A) ::= expressions(A).
subject(A) ::= expression(T) WALRUS expression(E).          { A = NODE(WALRUS, T, T, E); }

%type cases {NodeList}
cases(A) ::= case(C).                                       { A = list_of(C); }
cases(A) ::= cases(A) case(C).                              { A = list_with(A, C); }

case(A) ::= CASE(K) open_pattern(P) guard(G) block(B).      { A = NODE(CASE, K, P, G, B); }

guard(A) ::= .                                              { A = NULL; }
guard(A) ::= IF named(E).                                   { A = E; }

open_pattern(A) ::= pattern(A).
open_pattern(A) ::= subpatterns(L) COMMA.                   { A = NODE(LIST, L, L.first); }
open_pattern(A) ::= subpatterns(L) COMMA subpattern(P).     { A = NODE(LIST, L, list_with(L, P).first); }

%type subpatterns {NodeList}
subpatterns(A) ::= subpattern(P).                           { A = list_of(P); }
subpatterns(A) ::= subpatterns(A) COMMA subpattern(P).      { A = list_with(A, P); }

subpattern(A) ::= pattern(A).
subpattern(A) ::= STAR(K) capture(N).                       { A = NODE(STARRED, K, N); }

pattern(A) ::= choice(A).
pattern(A) ::= choice(P) AS capture(N).                     { A = NODE(AS_PATTERN, P, P, N); }

choice(A) ::= closed(A).
choice(A) ::= choices(L) closed(P).                         { A = NODE(OR_PATTERN, L, list_with(L, P).first); }

%type choices {NodeList}
choices(A) ::= closed(P) BAR.                               { A = list_of(P); }
choices(A) ::= choices(A) closed(P) BAR.                    { A = list_with(A, P); }

capture(A) ::= name(N).                                     { A = action_capture(tree, N); }

closed(A) ::= capture(A).
closed(A) ::= compared(A).
closed(A) ::= LEFT_PAREN open_pattern(P) RIGHT_PAREN.       { A = P; }
closed(A) ::= LEFT_PAREN(K) RIGHT_PAREN.                    { A = NODE(LIST, K); }
closed(A) ::= LEFT_BRACKET(K) RIGHT_BRACKET.                { A = NODE(LIST, K); }
closed(A) ::= LEFT_BRACKET(K) subpatterns(L) comma RIGHT_BRACKET. { A = NODE(LIST, K, L.first); }
closed(A) ::= LEFT_BRACE(K) RIGHT_BRACE.                    { A = NODE(DICT, K); }
closed(A) ::= LEFT_BRACE(K) keyed_list(L) comma RIGHT_BRACE. { A = NODE(DICT, K, L.first); }
closed(A) ::= qualified(C) LEFT_PAREN RIGHT_PAREN.          { A = NODE(CLASS_PATTERN, C, C); }
closed(A) ::= qualified(C) LEFT_PAREN attributes(L) comma RIGHT_PAREN. { A = NODE(CLASS_PATTERN, C, C, L.first); }

compared(A) ::= literal(A).
compared(A) ::= dotted(A).
compared(A) ::= signed(A).
compared(A) ::= signed(L) PLUS number(R).                   { A = BINARY(ADD, L, R); }
compared(A) ::= signed(L) MINUS number(R).                  { A = BINARY(SUBTRACT, L, R); }

signed(A) ::= number(A).
signed(A) ::= MINUS(K) number(E).                           { A = NODE(NEGATIVE, K, E); }

qualified(A) ::= name(A).
qualified(A) ::= dotted(A).

dotted(A) ::= qualified(E) DOT NAME(N).                     { A = named(NODE(ATTRIBUTE, E, E), literal_name(tree, N)); }

keyed(A) ::= compared(K) COLON pattern(P).                  { A = NODE(PAIR, K, K, P); }
keyed(A) ::= DOUBLE_STAR(K) capture(N).                     { A = NODE(DOUBLE_STARRED, K, N); }

%type keyed_list {NodeList}
keyed_list(A) ::= keyed(P).                                 { A = list_of(P); }
keyed_list(A) ::= keyed_list(A) COMMA keyed(P).             { A = list_with(A, P); }

attribute(A) ::= pattern(A).
attribute(A) ::= name(N) ASSIGN(S) pattern(P).              { A = action_keyword(tree, N, S, P); }

%type attributes {NodeList}
attributes(A) ::= attribute(P).                             { A = list_of(P); }
attributes(A) ::= attributes(A) COMMA attribute(P).         { A = list_with(A, P); }

/* Definitions */

%type decorators {NodeList}
decorators(A) ::= AT named(E) NEWLINE.                      { A = list_of(E); }
decorators(A) ::= decorators(A) AT named(E) NEWLINE.        { A = list_with(A, E); }

function(A) ::= DEF(K) name(N) LEFT_PAREN parameters(P) RIGHT_PAREN returns(R) block(B).
                                                            { A = NODE(FUNCTION, K, N, P, R, B); }

definition(A) ::= function(A).
definition(A) ::= ASYNC function(F).                        { A = detailed(F, true); }
definition(A) ::= CLASS(K) name(N) block(B).                { A = NODE(CLASS, K, N, NULL, NULL, B); }
definition(A) ::= CLASS(K) name(N) arguments(P) block(B).   { A = NODE(CLASS, K, N, P, NULL, B); }

returns(A) ::= .                                            { A = NULL; }
returns(A) ::= ARROW expression(E).                         { A = E; }

annotation(A) ::= .                                         { A = NULL; }
annotation(A) ::= COLON expression(E).                      { A = E; }

default(A) ::= .                                            { A = NULL; }
default(A) ::= ASSIGN expression(E).                        { A = E; }

bare_parameter(A) ::= name(N).                              { A = PARAMETER(PLAIN, N, N); }
bare_parameter(A) ::= STAR(K) name(N).                      { A = PARAMETER(STAR, K, N); }
bare_parameter(A) ::= DOUBLE_STAR(K) name(N).               { A = PARAMETER(DOUBLE_STAR, K, N); }

marker(A) ::= STAR(K).                                      { A = PARAMETER(STAR, K, NULL); }
marker(A) ::= SLASH(K).                                     { A = PARAMETER(SLASH, K, NULL); }

parameter(A) ::= marker(A).
parameter(A) ::= bare_parameter(A) annotation(N) default(D). { A->assignment.annotation = N; A->assignment.value = D; }

lambda_parameter(A) ::= marker(A).
lambda_parameter(A) ::= bare_parameter(A) default(D).       { A->assignment.value = D; }

%type parameter_list {NodeList}
parameter_list(A) ::= parameter(P).                         { A = list_of(P); }
parameter_list(A) ::= parameter_list(A) COMMA parameter(P). { A = list_with(A, P); }

%type lambda_list {NodeList}
lambda_list(A) ::= lambda_parameter(P).                     { A = list_of(P); }
lambda_list(A) ::= lambda_list(A) COMMA lambda_parameter(P). { A = list_with(A, P); }

parameters(A) ::= .                                         { A = NULL; }
parameters(A) ::= parameter_list(P) comma.                  { A = action_parameters(tree, P.first); }

lambda_parameters(A) ::= .                                  { A = NULL; }
lambda_parameters(A) ::= lambda_list(P) comma.              { A = action_parameters(tree, P.first); }

/* Expressions, from the loosest binding to the tightest */

value(A) ::= expressions(A).
value(A) ::= yield(A).

yield(A) ::= YIELD(K).                                      { A = NODE(YIELD, K); }
yield(A) ::= YIELD(K) expressions(E).                       { A = NODE(YIELD, K, E); }
yield(A) ::= YIELD(K) FROM expression(E).                   { A = NODE(YIELD_FROM, K, E); }

starred(A) ::= STAR(K) union(E).                            { A = NODE(STARRED, K, E); }

item(A) ::= expression(A).
item(A) ::= starred(A).

%type item_list {NodeList}
item_list(A) ::= item(E) COMMA.                             { A = list_of(E); }
item_list(A) ::= item_list(A) item(E) COMMA.                { A = list_with(A, E); }

expressions(A) ::= item(A).
expressions(A) ::= item_list(L).                            { A = NODE(TUPLE, L, L.first); }
expressions(A) ::= item_list(L) item(E).                    { A = NODE(TUPLE, L, list_with(L, E).first); }

target(A) ::= union(A).
target(A) ::= starred(A).

%type target_list {NodeList}
target_list(A) ::= target(E) COMMA.                         { A = list_of(E); }
target_list(A) ::= target_list(A) target(E) COMMA.          { A = list_with(A, E); }

targets(A) ::= target(A).
targets(A) ::= target_list(L).                              { A = NODE(TUPLE, L, L.first); }
targets(A) ::= target_list(L) target(E).                    { A = NODE(TUPLE, L, list_with(L, E).first); }

named(A) ::= expression(A).
named(A) ::= expression(T) WALRUS expression(E).            { A = NODE(WALRUS, T, T, E); }

expression(A) ::= disjunction(A).
expression(A) ::= disjunction(B) IF disjunction(T) ELSE expression(O). { A = NODE(CONDITIONAL, B, T, B, O); }
expression(A) ::= LAMBDA(K) lambda_parameters(P) COLON expression(E).
                                                            { A = NODE(LAMBDA, K, NULL, P, NULL, NODE(RETURN, E, E)); }

disjunction(A) ::= conjunction(A).
disjunction(A) ::= disjunction(L) OR conjunction(R).        { A = NODE(OR, L, L, R); }

conjunction(A) ::= negation(A).
conjunction(A) ::= conjunction(L) AND negation(R).          { A = NODE(AND, L, L, R); }

negation(A) ::= comparison(A).
negation(A) ::= NOT(K) negation(E).                         { A = NODE(NOT, K, E); }

comparison(A) ::= union(A).
comparison(A) ::= union(L) relations(R).                    { A = NODE(COMPARE, L, L, R.first); }

%type relations {NodeList}
relations(A) ::= relation(O) union(E).                      { A = list_of(detailed(NODE(RELATION, E, E), O)); }
relations(A) ::= relations(A) relation(O) union(E).         { A = list_with(A, detailed(NODE(RELATION, E, E), O)); }

%type relation {int}
relation(A) ::= LESS.                                       { A = COMPARE_LESS; }
relation(A) ::= LESS_EQUAL.                                 { A = COMPARE_LESS_EQUAL; }
relation(A) ::= EQUAL.                                      { A = COMPARE_EQUAL; }
relation(A) ::= NOT_EQUAL.                                  { A = COMPARE_NOT_EQUAL; }
relation(A) ::= GREATER.                                    { A = COMPARE_GREATER; }
relation(A) ::= GREATER_EQUAL.                              { A = COMPARE_GREATER_EQUAL; }
relation(A) ::= IS.                                         { A = RELATION_IS; }
relation(A) ::= IS NOT.                                     { A = RELATION_IS_NOT; }
relation(A) ::= IN.                                         { A = RELATION_IN; }
relation(A) ::= NOT IN.                                     { A = RELATION_NOT_IN; }

union(A) ::= difference(A).
union(A) ::= union(L) BAR difference(R).                    { A = BINARY(OR, L, R); }

difference(A) ::= intersection(A).
difference(A) ::= difference(L) CARET intersection(R).      { A = BINARY(XOR, L, R); }

intersection(A) ::= shift(A).
intersection(A) ::= intersection(L) AMPERSAND shift(R).     { A = BINARY(AND, L, R); }

shift(A) ::= sum(A).
shift(A) ::= shift(L) SHIFT_LEFT sum(R).                    { A = BINARY(SHIFT_LEFT, L, R); }
shift(A) ::= shift(L) SHIFT_RIGHT sum(R).                   { A = BINARY(SHIFT_RIGHT, L, R); }

sum(A) ::= term(A).
sum(A) ::= sum(L) PLUS term(R).                             { A = BINARY(ADD, L, R); }
sum(A) ::= sum(L) MINUS term(R).                            { A = BINARY(SUBTRACT, L, R); }

term(A) ::= factor(A).
term(A) ::= term(L) STAR factor(R).                         { A = BINARY(MULTIPLY, L, R); }
term(A) ::= term(L) SLASH factor(R).                        { A = BINARY(DIVIDE, L, R); }
term(A) ::= term(L) DOUBLE_SLASH factor(R).                 { A = BINARY(FLOOR_DIVIDE, L, R); }
term(A) ::= term(L) PERCENT factor(R).                      { A = BINARY(MODULO, L, R); }
term(A) ::= term(L) AT factor(R).                           { A = BINARY(MATMUL, L, R); }

factor(A) ::= awaited(A).
factor(A) ::= awaited(L) DOUBLE_STAR factor(R).             { A = BINARY(POWER, L, R); }
factor(A) ::= MINUS(K) factor(E).                           { A = NODE(NEGATIVE, K, E); }
factor(A) ::= PLUS(K) factor(E).                            { A = NODE(POSITIVE, K, E); }
factor(A) ::= TILDE(K) factor(E).                           { A = NODE(INVERT, K, E); }

awaited(A) ::= primary(A).
awaited(A) ::= AWAIT(K) primary(E).                         { A = NODE(AWAIT, K, E); }

primary(A) ::= atom(A).
primary(A) ::= primary(E) DOT NAME(N).                      { A = named(NODE(ATTRIBUTE, E, E), literal_name(tree, N)); }
primary(A) ::= primary(E) arguments(L).                     { A = NODE(CALL, E, E, L); }
primary(A) ::= primary(E) LEFT_BRACKET index(I) RIGHT_BRACKET. { A = NODE(SUBSCRIPT, E, E, I); }

arguments(A) ::= LEFT_PAREN RIGHT_PAREN.                    { A = NULL; }
arguments(A) ::= LEFT_PAREN(O) argument_list(L) RIGHT_PAREN(C).       { A = action_arguments(tree, O, L.first, C); }
arguments(A) ::= LEFT_PAREN(O) argument_list(L) COMMA(C) RIGHT_PAREN. { A = action_arguments(tree, O, L.first, C); }

%type argument_list {NodeList}
argument_list(A) ::= argument(E).                           { A = list_of(E); }
argument_list(A) ::= argument_list(A) COMMA argument(E).    { A = list_with(A, E); }

argument(A) ::= named(A).
argument(A) ::= named(E) clauses(C).                        { A = NODE(GENERATOR, E, E, C.first); }
argument(A) ::= expression(N) ASSIGN(S) expression(E).      { A = action_keyword(tree, N, S, E); }
argument(A) ::= STAR(K) expression(E).                      { A = NODE(STARRED, K, E); }
argument(A) ::= DOUBLE_STAR(K) expression(E).               { A = NODE(DOUBLE_STARRED, K, E); }

%type slice_list {NodeList}
slice_list(A) ::= slice(E) COMMA.                           { A = list_of(E); }
slice_list(A) ::= slice_list(A) slice(E) COMMA.             { A = list_with(A, E); }

index(A) ::= slice(E).                                      { A = E->kind == NODE_STARRED ? NODE(TUPLE, E, E) : E; }
index(A) ::= slice_list(L).                                 { A = NODE(TUPLE, L, L.first); }
index(A) ::= slice_list(L) slice(E).                        { A = NODE(TUPLE, L, list_with(L, E).first); }

slice(A) ::= named(A).
slice(A) ::= STAR(K) expression(E).                         { A = NODE(STARRED, K, E); }
slice(A) ::= COLON(K) bound(U) step(S).                     { A = NODE(SLICE, K, NULL, U, S); }
slice(A) ::= expression(L) COLON bound(U) step(S).          { A = NODE(SLICE, L, L, U, S); }

bound(A) ::= .                                              { A = NULL; }
bound(A) ::= expression(A).

step(A) ::= .                                               { A = NULL; }
step(A) ::= COLON bound(E).                                 { A = E; }

/* Atoms */

literal(A) ::= NONE(K).                                     { A = NODE(NONE, K); }
literal(A) ::= TRUE(K).                                     { A = NODE(TRUE, K); }
literal(A) ::= FALSE(K).                                    { A = NODE(FALSE, K); }
literal(A) ::= strings(S).                          { A = literal_join(tree, S.start, S.parts.first, S.is_formatted); }

number(A) ::= INTEGER|FLOAT|IMAGINARY(N).                   { A = literal_number(tree, N); }

atom(A) ::= name(A).
atom(A) ::= literal(A).
atom(A) ::= number(A).
atom(A) ::= ELLIPSIS(K).                                    { A = NODE(ELLIPSIS, K); }
atom(A) ::= LEFT_PAREN(K) RIGHT_PAREN.                      { A = action_parentheses(tree, START(K), NODE(TUPLE, K)); }
atom(A) ::= LEFT_PAREN(K) group(E) RIGHT_PAREN.             { A = action_parentheses(tree, START(K), E); }
atom(A) ::= LEFT_BRACKET(K) RIGHT_BRACKET.                  { A = NODE(LIST, K); }
atom(A) ::= LEFT_BRACKET(K) elements(L) comma RIGHT_BRACKET. { A = NODE(LIST, K, L.first); }
atom(A) ::= LEFT_BRACKET(K) element(E) clauses(C) RIGHT_BRACKET.
                                    { A = action_comprehension(tree, NODE_LIST_COMPREHENSION, START(K), E, C.first); }
atom(A) ::= LEFT_BRACE(K) RIGHT_BRACE.                      { A = NODE(DICT, K); }
atom(A) ::= LEFT_BRACE(K) entries(L) comma RIGHT_BRACE.     { A = action_braces(tree, START(K), L.first); }
atom(A) ::= LEFT_BRACE(K) entry(E) clauses(C) RIGHT_BRACE.
                                    { A = action_comprehension(tree, NODE_SET_COMPREHENSION, START(K), E, C.first); }

group(A) ::= element(A).
group(A) ::= yield(A).
group(A) ::= element(E) clauses(C).         { A = action_comprehension(tree, NODE_GENERATOR, START(E), E, C.first); }
group(A) ::= elements(L) COMMA.                             { A = NODE(TUPLE, L, L.first); }
group(A) ::= elements(L) COMMA element(E).                  { A = NODE(TUPLE, L, list_with(L, E).first); }

element(A) ::= named(A).
element(A) ::= starred(A).
element(A) ::= expression(E) AS target(T).                  { A = NODE(WITH_ITEM, E, E, T); }

%type elements {NodeList}
elements(A) ::= element(E).                                 { A = list_of(E); }
elements(A) ::= elements(A) COMMA element(E).               { A = list_with(A, E); }

entry(A) ::= named(A).
entry(A) ::= starred(A).
entry(A) ::= expression(K) COLON expression(E).             { A = NODE(PAIR, K, K, E); }
entry(A) ::= DOUBLE_STAR(K) union(E).                       { A = NODE(DOUBLE_STARRED, K, E); }

%type entries {NodeList}
entries(A) ::= entry(E).                                    { A = list_of(E); }
entries(A) ::= entries(A) COMMA entry(E).                   { A = list_with(A, E); }

for_clause(A) ::= FOR(K) targets(T) IN disjunction(E).      { A = NODE(FOR_CLAUSE, K, T, E); }
for_clause(A) ::= ASYNC(K) FOR targets(T) IN disjunction(E). { A = detailed(NODE(FOR_CLAUSE, K, T, E), true); }

%type clauses {NodeList}
clauses(A) ::= for_clause(C).                               { A = list_of(C); }
clauses(A) ::= clauses(A) for_clause(C).                    { A = list_with(A, C); }
clauses(A) ::= clauses(A) IF(K) disjunction(E).             { A = list_with(A, NODE(IF_CLAUSE, K, E)); }

/* Strings */

%type strings {Strings}
strings(A) ::= string(A).
strings(A) ::= strings(A) string(S).        { A.parts = list_join(A.parts, S.parts); A.is_formatted |= S.is_formatted; }

%type string {Strings}
string(A) ::= STRING(T).                                { A = (Strings){list_of(literal_string(tree, T)), START(T), false}; }
string(A) ::= FSTRING_START(K) parts(P) FSTRING_END.        { A = (Strings){P, START(K), true}; }

%type parts {NodeList}
parts(A) ::= .                                              { A = NO_NODES; }
parts(A) ::= parts(A) FSTRING_TEXT(T).                      { A = list_with(A, literal_string(tree, T)); }
parts(A) ::= parts(A) FIELD_START(K) field(E) echo(S) conversion(C) specification(F) FIELD_END.
                                                            { A = list_join(A, action_field(tree, K, E, S, C, F)); }

field(A) ::= value(A).
field(A) ::= item(E) clauses(C).            { A = action_comprehension(tree, NODE_GENERATOR, START(E), E, C.first); }

%type echo {Token}
echo(A) ::= .                                               { A = (Token){0}; }
echo(A) ::= ASSIGN(A).

%type conversion {Token}
conversion(A) ::= .                                         { A = (Token){0}; }
conversion(A) ::= BANG NAME(N).                             { A = N; }

specification(A) ::= .                                      { A = NULL; }
specification(A) ::= SPECIFICATION(K) parts(P).             { A = literal_join(tree, START(K), P.first, true); }
