/* The `_row_draws` module: random numbers that are pure functions of a seed and a place. See row_draws.tc. */
#include "stdlib/tensor/array.h"

/* Output `number` of the generator SplitMix64. */
static uint64_t derive(uint64_t seed, uint64_t number) {
    uint64_t bits = seed + (number + 1) * 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
}

NATIVE(draws_derive) {
    return value_int((int64_t)derive(args[0].integer, args[1].integer));
}

NATIVE(draws_uniform) {
    uint64_t bits = derive(derive(args[0].integer, args[1].integer), args[2].integer);
    return value_float((double)(bits >> 11) * 0x1p-53);
}

/* Fisher and Yates's shuffle, from the inside out. */
NATIVE(draws_permutation) {
    Type *type = (Type *)args[0].object;
    int64_t seed = args[1].integer, length = args[2].integer;
    if (!type_inherits_spec(type, &array_type))
        return vm_raise(vm, TypeError, "permutation: expected a class of arrays");
    if (length < 0)
        return vm_raise(vm, ValueError, "permutation: the length cannot be negative");
    void *elements;
    Tensor *tensor = tensor_new(vm_runtime(vm), DTYPE_INT64, &(Shape){1, {length}}, &elements);
    int64_t *order = tensor ? elements : NULL;
    for (int64_t i = 0; order && i < length; i++) {
        int64_t other = (int64_t)((unsigned __int128)derive(seed, i) * (uint64_t)(i + 1) >> 64);
        order[i] = other == i ? i : order[other];
        order[other] = i;
    }
    return array_wrap(vm, type, tensor);
}

static bool initialize(VM *vm, Module *module) {
    return module_add(vm, module, "_tensor", vm_import(vm, "_tensor"));
}

const ModuleSpec row_draws_module = {
    .name = "_row_draws",
    .functions = (const NativeSpec[]){{"derive", draws_derive, "seed: int, number: int"},
                                      {"uniform", draws_uniform, "seed: int, row: int, draw: int"},
                                      {"permutation", draws_permutation, "cls: type, seed: int, length: int"},
                                      {0}},
    .initialize = initialize,
};
