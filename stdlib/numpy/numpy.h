/* The native part of NumPy, the module `_numpy`: a second flavour of array (stdlib/tensor/array.h), its scalars and its
 * dtypes. A scalar is an array of rank 0 that is never written to, but for a float64, which is a Python float. */
#pragma once

#include "stdlib/tensor/array.h"

/* _scalars.tc derives a class for each dtype from `scalar_type`, and float64 from `double_type`. */
extern const TypeSpec ndarray_type, scalar_type, double_type, numpy_dtype_type;

/* The class of that dtype's scalars, borrowed. */
Type *scalar_class(VM *vm, Dtype dtype);
/* Consumes `owned`, and gives it back, but as a scalar if it is an ndarray of rank 0. */
Value scalar_if_rank_zero(VM *vm, Value owned);

Value numpy_dtype_new(VM *vm, Dtype dtype);
MUST_CHECK bool numpy_to_dtype(VM *vm, Value value, Dtype *dtype);

/* The smallest dtype that holds every value of both. */
Dtype numpy_promote(Dtype a, Dtype b);
/* The dtype in which tensors are combined. Next to an array of no lower kind, one of rank 0 counts by its value. */
bool numpy_result_type(Runtime *runtime, Tensor *const operands[], size_t count, Dtype *dtype);

Value numpy_unary(VM *vm, Primitive primitive, Value x);
Value numpy_binary(VM *vm, Primitive primitive, Value left, Value right);

/* The operator slots of all three types. */
Value numpy_binary_operator(VM *vm, BinaryOperator operation, Value left, Value right);
Value numpy_in_place_operator(VM *vm, BinaryOperator operation, Value self, Value other);
Value numpy_unary_operator(VM *vm, UnaryOperator operation, Value self);
Value numpy_compare(VM *vm, CompareOperator operation, Value self, Value other);
