/* The operators of `int`: in 128 bits where the numbers allow, and else by libtommath. */
#include "vm/types/collection/tuple.h"
#include "vm/types/number/big_int.h"
#include "vm/types/number/float.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { WIDE_BITS = 127 };

void int_update(VM *vm, Value *place, BinaryOperator operation, Value right) {
    bool ready = !value_is_empty(*place) && !value_is_empty(right);
    value_replace(vm, place, ready ? int_binary(vm, operation, *place, right) : VALUE_EMPTY);
}

static inline bool fits_wide(Value integer, Wide *wide) {
    if (integer.tag != TAG_OBJECT) {
        *wide = integer.integer;
        return true;
    }
    const BigInt *big = (const BigInt *)integer.object;
    if (big->count > 3 || (big->count == 3 && big->digits[2] >> (WIDE_BITS - 2 * MP_DIGIT_BIT)))
        return false;
    *wide = 0;
    for (int i = big->count - 1; i >= 0; i--)
        *wide = *wide << MP_DIGIT_BIT | big->digits[i];
    *wide = big->negative ? -*wide : *wide;
    return true;
}

static bool wide_power(Wide base, Wide exponent, Wide *result) {
    for (*result = 1; exponent; exponent >>= 1)
        if ((exponent & 1 && __builtin_mul_overflow(*result, base, result)) ||
            (exponent > 1 && __builtin_mul_overflow(base, base, &base)))
            return false;
    return true;
}

/* False if the result does not fit. */
static inline bool wide_binary(BinaryOperator operation, Wide left, Wide right, Wide *result) {
    switch (operation) {
    case BINARY_ADD: return !__builtin_add_overflow(left, right, result);
    case BINARY_SUBTRACT: return !__builtin_sub_overflow(left, right, result);
    case BINARY_AND: *result = left & right; return true;
    case BINARY_OR: *result = left | right; return true;
    case BINARY_XOR: *result = left ^ right; return true;
    case BINARY_MULTIPLY: return !__builtin_mul_overflow(left, right, result);
    case BINARY_POWER: return wide_power(left, right, result);
    case BINARY_SHIFT_LEFT: return right < WIDE_BITS && !__builtin_mul_overflow(left, (Wide)1 << right, result);
    case BINARY_SHIFT_RIGHT: *result = left >> (right < WIDE_BITS ? right : WIDE_BITS); return true;
    default: break;
    }
    Wide quotient = left / right, remainder = left - quotient * right;
    bool rounded_up = remainder != 0 && (remainder < 0) != (right < 0);
    *result = operation == BINARY_MODULO ? remainder + (rounded_up ? right : 0) : quotient - rounded_up;
    return true;
}

/* Divides magnitudes a piece of the dividend at a time, since one call of the library cannot be interrupted. */
static mp_err divide_in_pieces(VM *vm, const mp_int *left, mp_int divisor, mp_int *quotient, mp_int *remainder) {
    enum { PIECE_DIGITS = 128 };
    mp_int part;
    mp_err error = mp_init(&part);
    divisor.sign = MP_ZPOS;
    for (int end = left->used, count = divisor.used + PIECE_DIGITS; end && !error; count = PIECE_DIGITS) {
        count = count < end ? count : end;
        end -= count;
        mp_int piece = {.used = count, .alloc = count, .sign = MP_ZPOS, .dp = left->dp + end};
        mp_clamp(&piece);
        if (!vm_poll(vm) || mp_lshd(remainder, count) || mp_add(remainder, &piece, remainder) ||
            mp_div(remainder, &divisor, &part, remainder) || mp_lshd(quotient, count) ||
            mp_add(quotient, &part, quotient))
            error = MP_ERR;
    }
    mp_clear(&part);
    return error;
}

/* Gives the floor of the quotient, or the remainder that goes with it. `result` starts as zero. */
static mp_err floor_divide(VM *vm, const mp_int *left, const mp_int *right, bool wants_remainder, mp_int *result) {
    mp_int other, *quotient = wants_remainder ? &other : result, *remainder = wants_remainder ? result : &other;
    bool failed = mp_init(&other) || divide_in_pieces(vm, left, *right, quotient, remainder) ||
                  (mp_isneg(left) && mp_neg(remainder, remainder));
    if (!failed && left->sign != right->sign)
        failed = (!mp_iszero(remainder) && (mp_add_d(quotient, 1, quotient) || mp_add(remainder, right, remainder))) ||
                 mp_neg(quotient, quotient);
    mp_clear(&other);
    return failed ? MP_ERR : MP_OKAY;
}

/* `count` is the right operand of a shift or a power. */
static mp_err run_library(VM *vm, BinaryOperator operation, const mp_int *left, const mp_int *right, int count,
                          mp_int *result) {
    switch (operation) {
    case BINARY_ADD: return mp_add(left, right, result);
    case BINARY_SUBTRACT: return mp_sub(left, right, result);
    case BINARY_AND: return mp_and(left, right, result);
    case BINARY_OR: return mp_or(left, right, result);
    case BINARY_XOR: return mp_xor(left, right, result);
    case BINARY_MULTIPLY: return mp_mul(left, right, result);
    case BINARY_POWER: return mp_expt_u32(left, count, result);
    case BINARY_SHIFT_LEFT: return mp_mul_2d(left, count, result);
    case BINARY_SHIFT_RIGHT: return mp_signed_rsh(left, count, result);
    default: return floor_divide(vm, left, right, operation == BINARY_MODULO, result);
    }
}

static Value big_binary(VM *vm, BinaryOperator operation, Value left, Value right) {
    int64_t count = INT32_MAX;
    if (int_fits_signed(right, &count) && (uint64_t)count > INT32_MAX)
        count = INT32_MAX;
    /* The result has at least `bits` bits, if that can pass the limit, and at most about twice as many. */
    uint64_t left_bits = int_bit_length(left), right_bits = int_bit_length(right);
    uint64_t bits = left_bits > right_bits ? left_bits : right_bits;
    if (left_bits <= 1 && operation == BINARY_POWER)
        return value_int(int_low_bits(right) & 1 ? int_sign(left) : left_bits != 0);
    if (left_bits == 0 && operation == BINARY_SHIFT_LEFT)
        return value_int(0);
    if (operation == BINARY_MULTIPLY)
        bits = left_bits + right_bits - 1;
    else if (operation == BINARY_POWER)
        bits = (left_bits - 1) * count;
    else if (operation == BINARY_SHIFT_LEFT)
        bits = left_bits + count;
    else if (operation == BINARY_SHIFT_RIGHT && (uint64_t)count >= left_bits)
        return value_int(-(int_sign(left) < 0));
    if (!int_check_size(vm, bits) || !vm_poll(vm))
        return VALUE_EMPTY;
    /* The library calls malloc for the result and its temporaries: a byte for each bit covers them. */
    if (!memory_charge(&vm->allocator, bits))
        return vm_raise_out_of_memory(vm);
    IntView views[2];
    mp_int result = {0};
    BigInt *big = NULL;
    if (mp_init(&result) != MP_OKAY || run_library(vm, operation, int_view(left, &views[0]), int_view(right, &views[1]),
                                                   (int)count, &result) != MP_OKAY) {
        if (!vm_failed(vm))
            vm_raise_out_of_memory(vm);
    } else if ((big = big_int_allocate(vm, (uint64_t)result.used * MP_DIGIT_BIT))) {
        big->negative = mp_isneg(&result);
        memcpy(big->digits, result.dp, result.used * sizeof(mp_digit));
    }
    mp_clear(&result);
    memory_refund(&vm->allocator, bits);
    return big_int_finish(vm, big);
}

static Value magnitude_shifted(VM *vm, Value integer, int64_t shift) {
    Value result = int_binary(vm, BINARY_MULTIPLY, integer, value_int(int_sign(integer)));
    int_update(vm, &result, BINARY_SHIFT_LEFT, value_int(shift > 0 ? shift : 0));
    return result;
}

/* Divides to two or three bits more than the result keeps, notes whether anything was left over, and rounds once. */
static Value divide_exactly(VM *vm, Value left, Value right) {
    int64_t excess = (int64_t)int_bit_length(left) - (int64_t)int_bit_length(right);
    double sign = (int_sign(left) < 0) == (int_sign(right) < 0) ? 1 : -1, magnitude = INFINITY;
    if (excess < DBL_MIN_EXP - DBL_MANT_DIG - 1 || int_sign(left) == 0)
        return value_float(sign * 0);
    if (excess <= DBL_MAX_EXP) {
        int exponent = (int)(excess > DBL_MIN_EXP ? excess : DBL_MIN_EXP) - DBL_MANT_DIG - 2;
        Value pair = magnitude_shifted(vm, left, -exponent), divisor = magnitude_shifted(vm, right, exponent);
        int_update(vm, &pair, BINARY_DIVMOD, divisor);
        value_release(vm, divisor);
        if (value_is_empty(pair))
            return VALUE_EMPTY;
        uint64_t quotient = as_tuple(pair)->items[0].integer | int_sign(as_tuple(pair)->items[1]);
        uint64_t half = quotient >> (DBL_MANT_DIG + 2) ? 4 : 2;
        value_release(vm, pair);
        if (quotient & half && quotient & (3 * half - 1))
            quotient += half;
        magnitude = ldexp((double)(quotient & ~(2 * half - 1)), exponent);
    }
    if (isinf(magnitude))
        return vm_raise(vm, OverflowError, "integer division result too large for a float");
    return value_float(sign * magnitude);
}

static Value divide(VM *vm, Value left, Value right) {
    if (int_sign(right) == 0)
        return vm_raise(vm, ZeroDivisionError, "division by zero");
    if (int_bit_length(left) > DBL_MANT_DIG || int_bit_length(right) > DBL_MANT_DIG)
        return divide_exactly(vm, left, right);
    return value_float((double)(int64_t)int_low_bits(left) / (double)(int64_t)int_low_bits(right));
}

static Value power_as_float(VM *vm, Value base, Value exponent) {
    double left, right;
    if (!int_to_double(vm, base, &left) || !int_to_double(vm, exponent, &right))
        return VALUE_EMPTY;
    return float_arithmetic(vm, BINARY_POWER, left, right);
}

Value int_binary(VM *vm, BinaryOperator operation, Value left, Value right) {
    if (!value_is_int(left) || !value_is_int(right))
        return VALUE_NOT_IMPLEMENTED;
    int64_t sign = right.tag == TAG_OBJECT ? int_sign(right) : right.integer;
    switch (operation) {
    case BINARY_MATMUL: return VALUE_NOT_IMPLEMENTED;
    case BINARY_DIVIDE: return divide(vm, left, right);
    case BINARY_POWER:
        if (sign < 0)
            return power_as_float(vm, left, right);
        break;
    case BINARY_SHIFT_LEFT:
    case BINARY_SHIFT_RIGHT:
        if (sign < 0)
            return vm_raise(vm, ValueError, "negative shift count");
        break;
    case BINARY_MODULO:
    case BINARY_FLOOR_DIVIDE:
    case BINARY_DIVMOD:
        if (sign == 0)
            return vm_raise(vm, ZeroDivisionError, "integer %smodulo by zero",
                            operation == BINARY_MODULO ? "" : "division or ");
        if (operation == BINARY_DIVMOD)
            return TUPLE_OF_OWNED(vm, int_binary(vm, BINARY_FLOOR_DIVIDE, left, right),
                                  int_binary(vm, BINARY_MODULO, left, right));
        break;
    default: break;
    }
    Wide wide_left, wide_right, result = 0;
    if (!fits_wide(left, &wide_left) || !fits_wide(right, &wide_right) ||
        !wide_binary(operation, wide_left, wide_right, &result))
        return big_binary(vm, operation, left, right);
    if (left.tag == TAG_BOOL && right.tag == TAG_BOOL && operation >= BINARY_AND)
        return value_bool(result);
    return int_from_wide(vm, result);
}

/* Euclid's algorithm, keeping the multiple of `number` that each remainder is. */
static Value inverse(VM *vm, Value number, Value modulus) {
    Value remainders[] = {value_retain(modulus), int_binary(vm, BINARY_MODULO, number, modulus)};
    Value factors[] = {value_int(0), value_int(1)};
    int last = 1;
    for (; !vm_failed(vm) && int_sign(remainders[last]) != 0; last = !last) {
        Value step = int_binary(vm, BINARY_FLOOR_DIVIDE, remainders[!last], remainders[last]);
        int_update(vm, &step, BINARY_MULTIPLY, factors[last]);
        int_update(vm, &factors[!last], BINARY_SUBTRACT, step);
        int_update(vm, &remainders[!last], BINARY_MODULO, remainders[last]);
        value_release(vm, step);
    }
    if (!vm_failed(vm) && int_bit_length(remainders[!last]) != 1)
        vm_raise(vm, ValueError, "base is not invertible for the given modulus");
    Value result = vm_failed(vm) ? VALUE_EMPTY : int_binary(vm, BINARY_MULTIPLY, factors[!last], remainders[!last]);
    for (int i = 0; i < 2; i++) {
        value_release(vm, remainders[i]);
        value_release(vm, factors[i]);
    }
    return result;
}

Value int_power_modulo(VM *vm, Value base, Value exponent, Value modulus) {
    if (int_sign(modulus) == 0)
        return vm_raise(vm, ValueError, "pow() 3rd argument cannot be 0");
    Value square = int_sign(exponent) < 0 ? inverse(vm, base, modulus) : value_retain(base);
    Value result = int_binary(vm, BINARY_MODULO, value_int(1), modulus);
    IntView view;
    const mp_int *bits = int_view(exponent, &view);
    for (uint64_t i = 0, length = int_bit_length(exponent); i < length && !vm_failed(vm); i++) {
        if (i > 0)
            int_update(vm, &square, BINARY_MULTIPLY, square);
        int_update(vm, &square, BINARY_MODULO, modulus);
        if (magnitude_bits(bits, i) & 1) {
            int_update(vm, &result, BINARY_MULTIPLY, square);
            int_update(vm, &result, BINARY_MODULO, modulus);
        }
    }
    value_release(vm, square);
    if (vm_failed(vm))
        value_replace(vm, &result, VALUE_EMPTY);
    return result;
}
