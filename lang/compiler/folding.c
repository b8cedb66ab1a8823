#include "lang/compiler/folding.h"

static bool integer_power(int64_t base, int64_t exponent, int64_t *result) {
    if (exponent < 0 || exponent > 62)
        return false;
    for (*result = 1; exponent > 0; exponent--)
        if (__builtin_mul_overflow(*result, base, result))
            return false;
    return true;
}

static bool fold_integers(BinaryOperator operation, int64_t left, int64_t right, int64_t *result) {
    switch (operation) {
    case BINARY_ADD: return !__builtin_add_overflow(left, right, result);
    case BINARY_SUBTRACT: return !__builtin_sub_overflow(left, right, result);
    case BINARY_MULTIPLY: return !__builtin_mul_overflow(left, right, result);
    case BINARY_POWER: return integer_power(left, right, result);
    case BINARY_SHIFT_LEFT: return integer_power(2, right, result) && !__builtin_mul_overflow(left, *result, result);
    default: return false;
    }
}

void fold_constants(Node *node) {
    int64_t integer;
    if (node->kind == NODE_NEGATIVE && node->operand->kind == NODE_FLOAT) {
        node->number = -node->operand->number;
        node->kind = NODE_FLOAT;
    } else if ((node->kind == NODE_NEGATIVE && node->operand->kind == NODE_INTEGER &&
                fold_integers(BINARY_SUBTRACT, 0, node->operand->integer, &integer)) ||
               (node->kind == NODE_BINARY && node->left->kind == NODE_INTEGER && node->right->kind == NODE_INTEGER &&
                fold_integers(node->detail, node->left->integer, node->right->integer, &integer))) {
        node->integer = integer;
        node->kind = NODE_INTEGER;
    } else if (node->kind == NODE_TUPLE) {
        node->detail = true;
        for (EACH_NODE(item, node->items))
            node->detail &= node_is_constant(item);
    }
}
