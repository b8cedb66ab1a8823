/* Short spellings for writing rules as formulas. Each uses the `runtime` in scope, gives a temporary (tensor/state.h),
 * and passes a NULL on. */
#pragma once

#include "ops/primitives/batching.h"
#include "ops/primitives/overwrite.h"

#define KEEP(owned) temporary(runtime, owned)

#define UNARY(name, x) KEEP(tensor_unary(runtime, PRIMITIVE_##name, x))
#define BINARY(name, a, b) KEEP(tensor_binary(runtime, PRIMITIVE_##name, a, b))

/* With a number on the right, or on the left. A whole number leaves an integer tensor's dtype as it is. */
#define WITH(name, x, number) KEEP(tensor_binary_number(runtime, PRIMITIVE_##name, x, SCALAR(number), false))
#define FROM(name, number, x) KEEP(tensor_binary_number(runtime, PRIMITIVE_##name, x, SCALAR(number), true))
#define SCALAR(number) _Generic((number), double : scalar_real, default : scalar_integer)(number)

#define ADD(a, b) BINARY(ADD, a, b)
#define SUBTRACT(a, b) BINARY(SUBTRACT, a, b)
#define TIMES(a, b) BINARY(MULTIPLY, a, b)
#define OVER(a, b) BINARY(DIVIDE, a, b)
#define NEGATE(x) UNARY(NEGATIVE, x)
#define SQUARE(x) UNARY(SQUARE, x)

#define CONSTANT(dtype, number) KEEP(tensor_scalar(runtime, dtype, SCALAR(number)))
#define FULL(dtype, shape, number) KEEP(tensor_full(runtime, dtype, shape, SCALAR(number)))
#define WHERE(condition, a, b) KEEP(tensor_select(runtime, condition, a, b))
#define CAST(x, dtype) KEEP(tensor_cast(runtime, x, dtype))
#define WIDEN(x) widen(runtime, x)
#define RESHAPE(x, shape) KEEP(tensor_reshape(runtime, x, shape))
#define BROADCAST(x, shape) KEEP(tensor_broadcast(runtime, x, shape))

/* These keep the reduced axes. */
#define REDUCE(combine, x, axes) KEEP(tensor_reduce(runtime, x, COMBINE_##combine, axes, true))
#define MEAN(x, axes) KEEP(tensor_mean(runtime, x, axes, true))

/* A 16-bit float as float32, and anything else as it is. */
static inline Tensor *widen(Runtime *runtime, Tensor *x) {
    return x && dtype_is_half(x->dtype) ? CAST(x, DTYPE_FLOAT32) : x;
}

/* Ends a function that has made temporaries since `mark`, and gives `result` to its caller. */
static inline Tensor *give(Runtime *runtime, size_t mark, Tensor *result) {
    tensor_retain(result);
    temporaries_release(runtime, mark);
    return result;
}

/* The same for a function with several results, which are the caller's if it is `done`. */
static inline bool give_several(Runtime *runtime, size_t mark, bool done, int count, Tensor *results[]) {
    for (int i = 0; i < count; i++)
        done = done && results[i];
    for (int i = 0; i < count; i++)
        results[i] = done ? tensor_retain(results[i]) : NULL;
    temporaries_release(runtime, mark);
    return done;
}

/* runtime_leave_graph, for a function that is about to give the owned `result`. */
static inline Tensor *leave_graph_with(Runtime *runtime, Tensor *result) {
    if (runtime_leave_graph(runtime))
        return result;
    tensor_release(runtime, result);
    return NULL;
}

/* For `return REFUSE(VALUE, ...)` from a function that gives a tensor. */
#define REFUSE(kind, ...) (error_set(&runtime->error, ERROR_##kind, __VA_ARGS__), (Tensor *)NULL)
