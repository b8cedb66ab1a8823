/* `complex`. */
#pragma once

#include "vm/vm.h"

typedef struct Complex {
    Object header;
    double real, imaginary;
} Complex;

extern const TypeSpec complex_type;

static inline Complex *as_complex(Value value) {
    return (Complex *)value.object;
}

Value complex_new(VM *vm, double real, double imaginary);
/* By __complex__, __float__ or __index__. */
bool value_to_complex(VM *vm, Value value, double *real, double *imaginary);

typedef struct ComplexNumber {
    double real, imaginary;
} ComplexNumber;

Value complex_power(VM *vm, ComplexNumber base, ComplexNumber exponent);
