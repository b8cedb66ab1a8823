/* The binary and comparison operators, in the order that the compiler, the opcodes and the VM's types share. */
#pragma once

/* Each with its symbol and the stem of its special methods. */
#define BINARY_OPERATORS(X)                                                                                            \
    X(ADD, "+", add)                                                                                                   \
    X(SUBTRACT, "-", sub)                                                                                              \
    X(MULTIPLY, "*", mul)                                                                                              \
    X(DIVIDE, "/", truediv)                                                                                            \
    X(FLOOR_DIVIDE, "//", floordiv)                                                                                    \
    X(MODULO, "%", mod)                                                                                                \
    X(POWER, "**", pow)                                                                                                \
    X(MATMUL, "@", matmul)                                                                                             \
    X(SHIFT_LEFT, "<<", lshift)                                                                                        \
    X(SHIFT_RIGHT, ">>", rshift)                                                                                       \
    X(AND, "&", and)                                                                                                   \
    X(OR, "|", or)                                                                                                     \
    X(XOR, "^", xor)

#define COMPARE_OPERATORS(X)                                                                                           \
    X(LESS, "<", lt)                                                                                                   \
    X(LESS_EQUAL, "<=", le)                                                                                            \
    X(EQUAL, "==", eq)                                                                                                 \
    X(NOT_EQUAL, "!=", ne)                                                                                             \
    X(GREATER, ">", gt)                                                                                                \
    X(GREATER_EQUAL, ">=", ge)

typedef enum BinaryOperator {
#define X(name, symbol, stem) BINARY_##name,
    BINARY_OPERATORS(X)
#undef X
        BINARY_DIVMOD, /* Has no syntax. */
    BINARY_COUNT,
} BinaryOperator;

typedef enum CompareOperator {
#define X(name, symbol, stem) COMPARE_##name,
    COMPARE_OPERATORS(X)
#undef X
        COMPARE_COUNT,
} CompareOperator;
