/* `int` and `bool`. An integer that fits 64 bits lives in its Value. A larger one, or an instance of a subclass, is a
 * heap object of `int_type`, whose layout is private. The functions here take any of these. */
#pragma once

#include "lang/base/buffer.h"
#include "vm/vm.h"

/* A larger result raises OverflowError: the arithmetic library cannot be interrupted. */
enum { INT_MAX_BITS = 1 << 21 };

extern const TypeSpec int_type, bool_type;

/* `isinstance(value, int)` */
static inline bool value_is_int(Value value) {
    return value.tag == TAG_INT || value.tag == TAG_BOOL ||
           (value.tag == TAG_OBJECT && value.object->type->spec == &int_type);
}

Value int_from_unsigned(VM *vm, uint64_t integer);
/* Rounds toward zero. Raises for an infinity or a NaN. */
Value int_from_double(VM *vm, double number);
/* `int(text, base)`. Base 0 reads a literal, with its prefix and underscores. */
Value int_from_text(VM *vm, const char *text, size_t length, int base);
Value int_from_bytes(VM *vm, const void *bytes, size_t length, bool little_endian, bool is_signed);

/* False, with nothing raised, if the integer does not fit. */
bool int_fits_signed(Value integer, int64_t *result);
bool int_fits_unsigned(Value integer, uint64_t *result);
/* The low 64 bits of its two's complement. */
uint64_t int_low_bits(Value integer);
/* Correctly rounded. Raises OverflowError past the largest double. */
bool int_to_double(VM *vm, Value integer, double *number);
/* Raises OverflowError if it does not fit. */
bool int_to_bytes(VM *vm, Value integer, void *bytes, size_t length, bool little_endian, bool is_signed);

/* -1, 0 or 1. */
int int_sign(Value integer);
int int_order(Value left, Value right);
/* The same against a double that is not a NaN, exactly. */
int int_order_double(Value left, double right);
uint64_t int_bit_length(Value integer);
uint64_t int_hash(Value integer);

/* The `binary` slot: all that an inline fast path leaves over, overflow and division by zero included. */
Value int_binary(VM *vm, BinaryOperator operation, Value left, Value right);
Value int_power_modulo(VM *vm, Value base, Value exponent, Value modulus);

/* Appends the digits of the magnitude in base 2, 8, 10 or 16. */
bool int_append_digits(VM *vm, Buffer *buffer, Value integer, int base);

/* Numbers hash to their residue by this prime, so that equal numbers of different types hash alike. */
#define HASH_MODULUS ((UINT64_C(1) << 61) - 1)

static inline uint64_t hash_signed_residue(uint64_t residue, bool negative) {
    return !negative ? residue : residue == 1 ? (uint64_t)-2 : -residue;
}

static inline uint64_t hash_integer(int64_t integer) {
    if (LIKELY((uint64_t)integer < HASH_MODULUS))
        return (uint64_t)integer;
    return hash_signed_residue((integer < 0 ? -(uint64_t)integer : (uint64_t)integer) % HASH_MODULUS, integer < 0);
}
