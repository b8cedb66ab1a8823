/* The built-in functions on numbers, and between numbers and text. */
#include "vm/builtins/tables.h"
#include "vm/types/format/fields.h"

NATIVE(builtin_abs) {
    return value_unary(vm, UNARY_ABSOLUTE, args[0]);
}

NATIVE(builtin_divmod) {
    return value_binary(vm, BINARY_DIVMOD, args[0], args[1]);
}

NATIVE(builtin_pow) {
    if (value_is_none(args[2]))
        return value_binary(vm, BINARY_POWER, args[0], args[1]);
    Type *type = value_type(vm, args[0]);
    if (type_overrides(type, NAME_FIRST_BINARY + BINARY_POWER))
        return value_call_special(vm, args[0], vm->names[NAME_FIRST_BINARY + BINARY_POWER], args + 1, 2);
    if (!value_is_int(args[0]) || !value_is_int(args[1]) || !value_is_int(args[2]))
        return vm_raise(vm, TypeError, "pow() 3rd argument not allowed unless all arguments are integers");
    return int_power_modulo(vm, args[0], args[1], args[2]);
}

NATIVE(builtin_round) {
    Str *name = vm_intern_text(vm, "__round__");
    Value result = name ? value_call_special(vm, args[0], name, args + 1, !value_is_none(args[1])) : VALUE_EMPTY;
    if (value_is_empty(result) && !vm_failed(vm))
        return vm_raise(vm, TypeError, "type %s doesn't define __round__ method", value_type_name(vm, args[0]));
    return result;
}

NATIVE(builtin_in_base) {
    FormatSpec spec = {.type = vm->variant, .alternate = true, .precision = -1};
    Value integer = value_unary(vm, UNARY_INDEX, args[0]);
    Buffer buffer = vm_buffer(vm);
    if (!value_is_empty(integer))
        format_integer(vm, &buffer, integer, &spec);
    return after_releasing(vm, integer, str_from_buffer(vm, &buffer));
}

NATIVE(builtin_chr) {
    if ((uint64_t)args[0].integer > CODE_POINT_MAX)
        return vm_raise(vm, ValueError, "chr() arg not in range(0x110000)");
    return str_from_code_point(vm, args[0].integer);
}

NATIVE(builtin_ord) {
    if (!value_is_str(args[0]) && !value_as_byte_span(args[0], &(ByteSpan){0}))
        return vm_raise(vm, TypeError, "ord() expected string of length 1, but %s found", value_type_name(vm, args[0]));
    if (text_count(args[0]) != 1)
        return vm_raise(vm, TypeError, "ord() expected a character, but string of length %zu found",
                        text_count(args[0]));
    Text text = text_of(args[0]);
    return value_int(text_next(&text, &text.bytes));
}

NATIVE(builtin_format) {
    return value_format(vm, args[0], value_is_empty(args[1]) ? NULL : as_str(args[1]));
}

const NativeSpec number_builtins[] = {
    {"abs", builtin_abs, "x, /"},
    {"bin", builtin_in_base, "number, /", .variant = 'b'},
    {"chr", builtin_chr, "i: int, /"},
    {"divmod", builtin_divmod, "x, y, /"},
    {"format", builtin_format, "value, format_spec: str = _, /"},
    {"hex", builtin_in_base, "number, /", .variant = 'x'},
    {"oct", builtin_in_base, "number, /", .variant = 'o'},
    {"ord", builtin_ord, "c, /"},
    {"pow", builtin_pow, "base, exp, mod = None"},
    {"round", builtin_round, "number, ndigits = None"},
    {0},
};
