/* The formulas that bool, the integers and the floats share. A template: see ../formulas.h. */

UNARY(T, COPY, a)
BINARY(bool, EQUAL, a == b)
BINARY(bool, NOT_EQUAL, a != b)
BINARY(bool, LESS, a < b)
BINARY(bool, LESS_EQUAL, a <= b)
BINARY(bool, GREATER, a > b)
BINARY(bool, GREATER_EQUAL, a >= b)

FORMULA T OF(SELECT)(bool a, T b, T c) {
    return a ? b : c;
}
