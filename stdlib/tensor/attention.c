/* Attention, and its weights. */
#include "stdlib/tensor/bindings.h"

enum { QUERY, KEY, VALUE, SCALE, BIAS, MASK, MASK_HIDES, LOOKBACK, LOOKAHEAD, DROPOUT, SEED, DRAW };

static int64_t reach_of(Value reach) {
    if (value_is_none(reach) || reach.integer > MAX_ELEMENTS)
        return MAX_ELEMENTS;
    return reach.integer < -MAX_ELEMENTS ? -MAX_ELEMENTS : reach.integer;
}

NATIVE(attention) {
    double rate = args[DROPOUT].number;
    if (!(rate >= 0 && rate <= 1))
        return vm_raise(vm, ValueError, "attention: the dropout rate must be from 0 to 1, not %g", rate);
    Attention attention = PLAIN_ATTENTION;
    attention.scale = args[SCALE].number;
    attention.mask_hides = args[MASK_HIDES].integer;
    attention.zeroes_empty_rows = true;
    attention.lookback = reach_of(args[LOOKBACK]);
    attention.lookahead = reach_of(args[LOOKAHEAD]);
    attention.dropout = (struct Dropout){(float)rate, rate < 1 ? 1 / (1 - rate) : 0, (uint64_t)args[SEED].integer,
                                         (uint64_t)args[DRAW].integer};

    bool gives_weights = vm->variant;
    Scope scope = scope_enter(vm, flavour_of(args, 3));
    AttentionOperands operands = {.query = scope_operand(&scope, args[QUERY])};
    operands.key = scope_operand(&scope, args[KEY]);
    operands.value = scope_operand(&scope, args[VALUE]);
    operands.bias = value_is_none(args[BIAS]) ? NULL : scope_operand(&scope, args[BIAS]);
    operands.mask = value_is_none(args[MASK]) ? NULL : scope_operand(&scope, args[MASK]);
    if (vm_failed(vm))
        return scope_result(&scope, NULL);
    return scope_result(
        &scope, (gives_weights ? tensor_attention_weights : tensor_attention)(scope.runtime, &operands, attention));
}

#define SIGNATURE                                                                                                      \
    "query, key, value, scale: float, bias = None, mask = None, mask_hides: bool = False, lookback: int? = None, "     \
    "lookahead: int? = None, dropout: float = 0.0, seed: int = 0, draw: int = 0"

const NativeSpec attention_functions[] = {
    {"attention", attention, SIGNATURE, NATIVE_PLAIN, false},
    {"attention_weights", attention, SIGNATURE, NATIVE_PLAIN, true},
    {0},
};
