/* The formulas on bool: see ../formulas.h. */

#define FAMILY boolean
#define T bool

#include "ops/device/formulas/ordered.h"

UNARY(T, INVERT, !a)
BINARY(T, ADD, a | b)
BINARY(T, MULTIPLY, (a & b))
BINARY(T, MAXIMUM, a | b)
BINARY(T, MINIMUM, (a & b))
BINARY(T, AND, (a & b))
BINARY(T, OR, a | b)
BINARY(T, XOR, a != b)
BINARY(T, SHIFT_LEFT, a && !b)
BINARY(T, SHIFT_RIGHT, a && !b)

#undef FAMILY
#undef T
