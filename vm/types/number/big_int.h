/* The inside of `int`: its heap form, and how libtommath is shown any integer without a copy. */
#pragma once

#include "vm/types/number/int.h"

#include <tommath.h>

typedef __int128 Wide;
typedef unsigned __int128 UnsignedWide;

/* A sign and a magnitude, whose digits of MP_DIGIT_BIT bits start with the least. */
typedef struct BigInt {
    Object header;
    int count;
    bool negative;
    mp_digit digits[];
} BigInt;

typedef struct IntView {
    mp_int number;
    mp_digit digits[2];
} IntView;

/* Read-only, and valid while `integer` and `view` are. */
const mp_int *int_view(Value integer, IntView *view);

/* Zeroed digits for a magnitude of `bits`, within INT_MAX_BITS or a little over. */
BigInt *big_int_allocate(VM *vm, uint64_t bits);
/* Consumes `big`, which may be NULL, and gives the integer in its proper form. */
Value big_int_finish(VM *vm, BigInt *big);
/* Raises OverflowError past INT_MAX_BITS. */
MUST_CHECK bool int_check_size(VM *vm, uint64_t bits);

Value int_from_wide(VM *vm, Wide integer);
/* The same number as an instance of `type`, which is `int` or a subclass. */
Value int_as_instance_of(VM *vm, Value integer, Type *type);
/* The same number as a plain `int`. */
Value int_exact(VM *vm, Value integer);

/* The 64 bits of the magnitude from bit `position` up. */
uint64_t magnitude_bits(const mp_int *number, uint64_t position);

/* `*place = *place <operation> right`. Does nothing if either is empty, but leaves `*place` empty. */
void int_update(VM *vm, Value *place, BinaryOperator operation, Value right);
