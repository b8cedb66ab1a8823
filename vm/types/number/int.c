/* What scripts see of `int` and `bool`. */
#include "vm/types/collection/tuple.h"
#include "vm/types/format/format.h"
#include "vm/types/number/big_int.h"
#include "vm/types/number/numeral.h"
#include "vm/types/text/bytes.h"
#include "vm/types/text/str.h"

static Value from_numeral(VM *vm, Value numeral, int base) {
    Buffer text = vm_buffer(vm);
    Value integer = numeral_read(vm, numeral, &text) ? int_parse(vm, text.bytes, text.length, base) : VALUE_EMPTY;
    buffer_free(&text);
    if (!value_is_none(integer))
        return integer;
    Value shown = value_repr(vm, numeral);
    if (!value_is_empty(shown))
        vm_raise(vm, ValueError, "invalid literal for int() with base %d: %.*s", base,
                 (int)str_offset(as_str(shown), as_str(shown)->count < 200 ? as_str(shown)->count : 200),
                 as_str(shown)->bytes);
    value_release(vm, shown);
    return VALUE_EMPTY;
}

static Value from_value(VM *vm, Value value) {
    if (value.tag == TAG_FLOAT)
        return int_from_double(vm, value.number);
    if (value_has_unary(vm, UNARY_INT, value))
        return value_unary(vm, UNARY_INT, value);
    if (value_has_unary(vm, UNARY_INDEX, value))
        return value_unary(vm, UNARY_INDEX, value);
    if (value_is_numeral(value))
        return from_numeral(vm, value, 10);
    return vm_raise(vm, TypeError, "int() argument must be a string, a bytes-like object or a real number, not '%s'",
                    value_type_name(vm, value));
}

/* Consumes `integer`. */
static Value as_instance_of(VM *vm, Value integer, Type *type) {
    if (!value_is_empty(integer) && value_type(vm, integer) != type)
        value_replace(vm, &integer,
                      type->exact == &bool_type ? value_bool(int_sign(integer))
                                                : int_as_instance_of(vm, integer, type));
    return integer;
}

NATIVE(int_construct) {
    Type *type = (Type *)self.object;
    if (type->exact == &bool_type)
        return vm_raise(vm, TypeError, "int.__new__(bool) is not safe, use bool.__new__()");
    if (value_is_empty(args[1]))
        return as_instance_of(vm, value_is_empty(args[0]) ? value_int(0) : from_value(vm, args[0]), type);
    if (value_is_empty(args[0]))
        return vm_raise(vm, TypeError, "int() missing string argument");
    if (args[1].integer < 0 || args[1].integer == 1 || args[1].integer > 36)
        return vm_raise(vm, ValueError, "int() base must be >= 2 and <= 36, or 0");
    if (!value_is_numeral(args[0]))
        return vm_raise(vm, TypeError, "int() can't convert non-string with explicit base");
    return as_instance_of(vm, from_numeral(vm, args[0], (int)args[1].integer), type);
}

static Value int_repr(VM *vm, Value self) {
    Buffer buffer = vm_buffer(vm);
    buffer_append(&buffer, "-", int_sign(self) < 0);
    int_append_digits(vm, &buffer, self, 10);
    return str_from_buffer(vm, &buffer);
}

static bool int_hash_slot(VM *vm UNUSED, Value self, uint64_t *hash) {
    *hash = int_hash(self);
    return true;
}

static int int_truth(VM *vm UNUSED, Value self) {
    return int_sign(self) != 0;
}

static Value int_compare(VM *vm UNUSED, CompareOperator operation, Value self, Value other) {
    return value_is_int(other) ? value_bool(order_satisfies(operation, int_order(self, other))) : VALUE_NOT_IMPLEMENTED;
}

static Value int_unary(VM *vm, UnaryOperator operation, Value self) {
    double number;
    if (operation == UNARY_FLOAT)
        return int_to_double(vm, self, &number) ? value_float(number) : VALUE_EMPTY;
    if (operation == UNARY_INVERT)
        return int_binary(vm, BINARY_SUBTRACT, value_int(-1), self);
    if (operation == UNARY_NEGATIVE || (operation == UNARY_ABSOLUTE && int_sign(self) < 0))
        return int_binary(vm, BINARY_SUBTRACT, value_int(0), self);
    return int_exact(vm, self);
}

NATIVE(method_itself) {
    return int_exact(vm, self);
}

NATIVE(method_new_arguments) {
    return TUPLE_OF_OWNED(vm, int_exact(vm, self));
}

NATIVE(method_round) {
    if (!value_is_given(args[0]) || args[0].integer >= 0)
        return int_exact(vm, self);
    if (-(uint64_t)args[0].integer > int_bit_length(self))
        return value_int(0);
    /* Adding half a unit and rounding down takes a tie up; it comes back down if that made it odd. */
    Value unit = int_binary(vm, BINARY_POWER, value_int(10), value_int(-args[0].integer)), pair = value_retain(unit);
    int_update(vm, &pair, BINARY_SHIFT_RIGHT, value_int(1));
    int_update(vm, &pair, BINARY_ADD, self);
    int_update(vm, &pair, BINARY_DIVMOD, unit);
    Value result = value_is_empty(pair) ? VALUE_EMPTY : value_retain(as_tuple(pair)->items[0]);
    if (!value_is_empty(pair) && int_sign(as_tuple(pair)->items[1]) == 0)
        int_update(vm, &result, BINARY_AND, value_int(-2));
    int_update(vm, &result, BINARY_MULTIPLY, unit);
    value_release(vm, pair);
    value_release(vm, unit);
    return result;
}

NATIVE(method_as_integer_ratio) {
    return TUPLE_OF_OWNED(vm, int_exact(vm, self), value_int(1));
}

NATIVE(method_bit_length) {
    return value_int((int64_t)int_bit_length(self));
}

NATIVE(method_bit_count) {
    IntView view;
    const mp_int *number = int_view(self, &view);
    int64_t ones = 0;
    for (int i = 0; i < number->used; i++)
        ones += __builtin_popcountl(number->dp[i]);
    return value_int(ones);
}

static bool read_byte_order(VM *vm, Value order, bool *little_endian) {
    *little_endian = str_equals_text(as_str(order), "little");
    return *little_endian || str_equals_text(as_str(order), "big") ||
           vm_fail(vm, ValueError, "byteorder must be either 'little' or 'big'");
}

NATIVE(method_to_bytes) {
    bool little_endian;
    if (!read_byte_order(vm, args[1], &little_endian))
        return VALUE_EMPTY;
    if (args[0].integer < 0)
        return vm_raise(vm, ValueError, "length argument must be non-negative");
    Bytes *bytes = bytes_allocate(vm, args[0].integer);
    if (bytes && int_to_bytes(vm, self, bytes->bytes, bytes->length, little_endian, args[2].integer))
        return value_object(bytes);
    object_release(vm, bytes);
    return VALUE_EMPTY;
}

NATIVE(method_from_bytes) {
    bool little_endian;
    Value result = read_byte_order(vm, args[1], &little_endian) ? bytes_from_value(vm, args[0]) : VALUE_EMPTY;
    if (!value_is_empty(result))
        value_replace(
            vm, &result,
            int_from_bytes(vm, as_bytes(result)->bytes, as_bytes(result)->length, little_endian, args[2].integer));
    if (!value_is_empty(result) && (Type *)self.object != value_type(vm, result))
        value_replace(vm, &result, value_call(vm, self, &result, 1, NULL));
    return result;
}

GETTER(get_itself) {
    return int_exact(vm, self);
}

GETTER(get_constant) {
    return value_int(vm->variant);
}

static const NativeSpec methods[] = {
    {"__new__", int_construct, "x = _, /, base: int = _"},
    {"__ceil__", method_itself, ""},
    {"__floor__", method_itself, ""},
    {"__format__", format_method, "format_spec: str, /"},
    {"__getnewargs__", method_new_arguments, ""},
    {"__round__", method_round, "ndigits: int? = None, /"},
    {"__trunc__", method_itself, ""},
    {"as_integer_ratio", method_as_integer_ratio, ""},
    {"bit_count", method_bit_count, ""},
    {"bit_length", method_bit_length, ""},
    {"conjugate", method_itself, ""},
    {"from_bytes", method_from_bytes, "bytes, byteorder: str = 'big', *, signed: bool = False", NATIVE_CLASS_METHOD},
    {"to_bytes", method_to_bytes, "length: int = 1, byteorder: str = 'big', *, signed: bool = False"},
    {0},
};

static const GetterSpec getters[] = {
    {"real", get_itself},
    {"imag", get_constant, .variant = 0},
    {"numerator", get_itself},
    {"denominator", get_constant, .variant = 1},
    {0},
};

const TypeSpec int_type = {
    .name = "int",
    .size = sizeof(BigInt),
    .binary_operators = ALL_OPERATORS & ~OPERATOR(BINARY_MATMUL),
    .unary_operators = ALL_OPERATORS,
    .slots = {.repr = int_repr,
              .hash = int_hash_slot,
              .truth = int_truth,
              .compare = int_compare,
              .binary = int_binary,
              .unary = int_unary},
    .methods = methods,
    .getters = getters,
};

NATIVE(bool_construct) {
    return args[0];
}

static Value bool_repr(VM *vm, Value self) {
    return str_from_text(vm, self.integer ? "True" : "False");
}

const TypeSpec bool_type = {
    .name = "bool",
    .base = &int_type,
    .flags = TYPE_FINAL,
    .slots = {.repr = bool_repr},
    .methods = (const NativeSpec[]){{"__new__", bool_construct, "x: bool = False, /"}, {0}},
};
