/* Integers to and from machine numbers and bytes. */
#include "vm/types/number/big_int.h"

#include <float.h>
#include <math.h>
#include <string.h>

_Static_assert(MP_DIGIT_BIT == 60, "two digits hold 64 bits, and three hold 128");

const mp_int *int_view(Value integer, IntView *view) {
    if (integer.tag == TAG_OBJECT) {
        BigInt *big = (BigInt *)integer.object;
        view->number = (mp_int){big->count, big->count, big->negative ? MP_NEG : MP_ZPOS, big->digits};
    } else {
        uint64_t magnitude = integer.integer < 0 ? -(uint64_t)integer.integer : (uint64_t)integer.integer;
        view->digits[0] = magnitude & MP_MASK;
        view->digits[1] = magnitude >> MP_DIGIT_BIT;
        view->number =
            (mp_int){view->digits[1] ? 2 : magnitude != 0, 2, integer.integer < 0 ? MP_NEG : MP_ZPOS, view->digits};
    }
    return &view->number;
}

uint64_t magnitude_bits(const mp_int *number, uint64_t position) {
    uint64_t index = position / MP_DIGIT_BIT, bits = 0;
    for (int shift = -(int)(position % MP_DIGIT_BIT); shift < 64 && index < (uint64_t)number->used;
         shift += MP_DIGIT_BIT, index++)
        bits |= shift < 0 ? number->dp[index] >> -shift : number->dp[index] << shift;
    return bits;
}

static uint64_t bit_length(const mp_int *number) {
    return number->used ? (number->used - 1) * MP_DIGIT_BIT + 64 - __builtin_clzl(number->dp[number->used - 1]) : 0;
}

static bool fits_signed(const mp_int *number, int64_t *result) {
    uint64_t magnitude = magnitude_bits(number, 0);
    if (bit_length(number) > 64 || magnitude > (uint64_t)INT64_MAX + mp_isneg(number))
        return false;
    *result = (int64_t)(mp_isneg(number) ? -magnitude : magnitude);
    return true;
}

bool int_check_size(VM *vm, uint64_t bits) {
    return bits <= INT_MAX_BITS || vm_fail(vm, OverflowError, "an integer is limited to %d bits", INT_MAX_BITS);
}

BigInt *big_int_allocate(VM *vm, uint64_t bits) {
    int count = (int)(bits / MP_DIGIT_BIT + 1);
    BigInt *big = object_new_of(vm, vm->immediate_types[TAG_INT], count * sizeof(mp_digit));
    if (big)
        big->count = count;
    return big;
}

Value big_int_finish(VM *vm, BigInt *big) {
    if (!big)
        return VALUE_EMPTY;
    while (big->count > 0 && big->digits[big->count - 1] == 0)
        big->count--;
    IntView view;
    const mp_int *number = int_view(value_object(big), &view);
    int64_t small = 0;
    bool is_small = big->count <= 2 && fits_signed(number, &small);
    if (!is_small && int_check_size(vm, bit_length(number)))
        return value_object(big);
    object_release(vm, big);
    return is_small ? value_int(small) : VALUE_EMPTY;
}

Value int_from_wide(VM *vm, Wide integer) {
    if (LIKELY(integer == (int64_t)integer))
        return value_int((int64_t)integer);
    BigInt *big = big_int_allocate(vm, 128);
    if (big) {
        big->negative = integer < 0;
        big->count = 0;
        for (UnsignedWide rest = integer < 0 ? -(UnsignedWide)integer : (UnsignedWide)integer; rest;
             rest >>= MP_DIGIT_BIT)
            big->digits[big->count++] = (mp_digit)rest & MP_MASK;
    }
    return value_object(big);
}

Value int_from_unsigned(VM *vm, uint64_t integer) {
    return int_from_wide(vm, integer);
}

Value int_as_instance_of(VM *vm, Value integer, Type *type) {
    IntView view;
    const mp_int *number = int_view(integer, &view);
    BigInt *big = object_new_of(vm, type, (number->used + 1) * sizeof(mp_digit));
    if (big) {
        big->count = number->used;
        big->negative = mp_isneg(number);
        memcpy(big->digits, number->dp, number->used * sizeof(mp_digit));
    }
    return type->exact == &int_type ? big_int_finish(vm, big) : value_object(big);
}

Value int_exact(VM *vm, Value integer) {
    int64_t small;
    if (int_fits_signed(integer, &small))
        return value_int(small);
    if (value_is_exactly(integer, &int_type))
        return value_retain(integer);
    return int_as_instance_of(vm, integer, vm->immediate_types[TAG_INT]);
}

bool int_fits_signed(Value integer, int64_t *result) {
    IntView view;
    if (integer.tag == TAG_OBJECT)
        return fits_signed(int_view(integer, &view), result);
    *result = integer.integer;
    return true;
}

bool int_fits_unsigned(Value integer, uint64_t *result) {
    if (int_sign(integer) < 0 || int_bit_length(integer) > 64)
        return false;
    *result = int_low_bits(integer);
    return true;
}

uint64_t int_low_bits(Value integer) {
    IntView view;
    const mp_int *number = int_view(integer, &view);
    return mp_isneg(number) ? -magnitude_bits(number, 0) : magnitude_bits(number, 0);
}

int int_sign(Value integer) {
    IntView view;
    const mp_int *number = int_view(integer, &view);
    return mp_isneg(number) ? -1 : number->used > 0;
}

int int_order(Value left, Value right) {
    if (left.tag != TAG_OBJECT && right.tag != TAG_OBJECT)
        return (left.integer > right.integer) - (left.integer < right.integer);
    IntView views[2];
    return mp_cmp(int_view(left, &views[0]), int_view(right, &views[1]));
}

uint64_t int_bit_length(Value integer) {
    IntView view;
    return bit_length(int_view(integer, &view));
}

uint64_t int_hash(Value integer) {
    if (integer.tag != TAG_OBJECT)
        return hash_integer(integer.integer);
    const BigInt *big = (const BigInt *)integer.object;
    uint64_t residue = 0;
    for (int i = big->count - 1; i >= 0; i--)
        residue = (uint64_t)(((UnsignedWide)residue << MP_DIGIT_BIT | big->digits[i]) % HASH_MODULUS);
    return hash_signed_residue(residue, big->negative);
}

/* The top 64 bits of a magnitude of `length` bits, the last of them set if any bit below is. */
static uint64_t leading_bits(const mp_int *number, uint64_t length) {
    if (length <= 64)
        return magnitude_bits(number, 0) << (64 - length);
    return magnitude_bits(number, length - 64) | ((uint64_t)mp_cnt_lsb(number) < length - 64);
}

int int_order_double(Value left, double right) {
    int sign = int_sign(left), right_sign = (right > 0) - (right < 0), exponent;
    if (isinf(right))
        return -right_sign;
    if (sign != right_sign || sign == 0)
        return (sign > right_sign) - (sign < right_sign);
    uint64_t mantissa = (uint64_t)ldexp(frexp(fabs(right), &exponent), 64);
    int64_t length = (int64_t)int_bit_length(left);
    if (length != exponent)
        return length > exponent ? sign : -sign;
    IntView view;
    uint64_t leading = leading_bits(int_view(left, &view), length);
    return sign * ((leading > mantissa) - (leading < mantissa));
}

bool int_to_double(VM *vm, Value integer, double *number) {
    int64_t small;
    if (int_fits_signed(integer, &small)) {
        *number = (double)small;
        return true;
    }
    IntView view;
    uint64_t length = int_bit_length(integer);
    *number = int_sign(integer) * ldexp((double)leading_bits(int_view(integer, &view), length), (int)length - 64);
    return isfinite(*number) || vm_fail(vm, OverflowError, "int too large to convert to float");
}

Value int_from_double(VM *vm, double number) {
    if (LIKELY(fabs(number) < 0x1p63))
        return value_int((int64_t)number);
    if (isnan(number))
        return vm_raise(vm, ValueError, "cannot convert float NaN to integer");
    if (isinf(number))
        return vm_raise(vm, OverflowError, "cannot convert float infinity to integer");
    int exponent;
    int64_t mantissa = (int64_t)ldexp(frexp(number, &exponent), DBL_MANT_DIG);
    return int_binary(vm, BINARY_SHIFT_LEFT, value_int(mantissa), value_int(exponent - DBL_MANT_DIG));
}

Value int_from_bytes(VM *vm, const void *bytes, size_t length, bool little_endian, bool is_signed) {
    if (length == 0)
        return value_int(0);
    const uint8_t *least = (const uint8_t *)bytes + (little_endian ? 0 : length - 1);
    ptrdiff_t step = little_endian ? 1 : -1, count = (ptrdiff_t)length;
    /* A negative number is read as its complement, which is not negative. */
    uint8_t flip = is_signed && least[(count - 1) * step] >= 0x80 ? 0xFF : 0;
    while (count > 0 && least[(count - 1) * step] == flip)
        count--;
    BigInt *big = int_check_size(vm, count * UINT64_C(8)) ? big_int_allocate(vm, count * 8 + MP_DIGIT_BIT) : NULL;
    for (ptrdiff_t i = 0; big && i < count; i++) {
        mp_digit byte = least[i * step] ^ flip, *digit = &big->digits[i * 8 / MP_DIGIT_BIT];
        digit[0] |= byte << i * 8 % MP_DIGIT_BIT & MP_MASK;
        digit[1] |= byte >> (MP_DIGIT_BIT - i * 8 % MP_DIGIT_BIT);
    }
    Value result = big_int_finish(vm, big);
    if (flip)
        int_update(vm, &result, BINARY_XOR, value_int(-1));
    return result;
}

bool int_to_bytes(VM *vm, Value integer, void *bytes, size_t length, bool little_endian, bool is_signed) {
    bool negative = int_sign(integer) < 0;
    if (negative && !is_signed)
        return vm_fail(vm, OverflowError, "can't convert negative int to unsigned");
    Value magnitude = int_binary(vm, BINARY_XOR, integer, value_int(-negative));
    if (value_is_empty(magnitude))
        return false;
    uint64_t bits = int_bit_length(magnitude);
    bool fits = bits == 0 || (bits + is_signed + 7) / 8 <= length;
    IntView view;
    const mp_int *number = int_view(magnitude, &view);
    for (size_t i = 0; fits && i < length; i++)
        ((uint8_t *)bytes)[little_endian ? i : length - 1 - i] = (uint8_t)(magnitude_bits(number, i * 8) ^ -negative);
    value_release(vm, magnitude);
    return fits || vm_fail(vm, OverflowError, "int too big to convert");
}
