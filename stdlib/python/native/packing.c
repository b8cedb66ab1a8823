/* The `_packing` module: floats as their bits, under `struct`. */
#include "vm/types/types.h"

#include <math.h>

NATIVE(float_to_bits) {
    double wide = args[0].number;
    if (args[1].integer == sizeof wide)
        return int_from_bytes(vm, &wide, sizeof wide, true, false);
    float narrow = wide;
    if (isinf(narrow) && !isinf(wide))
        return vm_raise(vm, OverflowError, "float too large to pack with f format");
    return int_from_bytes(vm, &narrow, sizeof narrow, true, false);
}

NATIVE(float_from_bits) {
    union {
        uint64_t bits;
        double wide;
        float narrow;
    } pun = {value_is_int(args[0]) ? int_low_bits(args[0]) : 0};
    return value_float(args[1].integer == sizeof pun.wide ? pun.wide : pun.narrow);
}

const ModuleSpec packing_module = {
    .name = "_packing",
    .functions = (const NativeSpec[]){{"float_to_bits", float_to_bits, "number: float, size: int"},
                                      {"float_from_bits", float_from_bits, "bits, size: int"},
                                      {0}},
};
