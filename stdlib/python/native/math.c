/* The `math` module: the C library's functions, with Python's errors. The exact ones are in _exact_math.tc. */
#include "vm/types/types.h"

#include <math.h>

static Value domain_error(VM *vm) {
    return vm_raise(vm, ValueError, "math domain error");
}

/* An infinity from finite arguments is an overflow, unless the function has a pole there. */
static Value checked(VM *vm, double result, double x, double y, bool at_pole) {
    if (LIKELY(isfinite(result)))
        return value_float(result);
    if (isnan(result))
        return isnan(x) || isnan(y) ? value_float(result) : domain_error(vm);
    if (isinf(x) || isinf(y))
        return value_float(result);
    return at_pole ? domain_error(vm) : vm_raise(vm, OverflowError, "math range error");
}

/* Each function's name, its formula, and when an infinite result is a pole. */
#define UNARY_FUNCTIONS(X)                                                                                             \
    X(acos, acos(x), false)                                                                                            \
    X(acosh, acosh(x), false)                                                                                          \
    X(asin, asin(x), false)                                                                                            \
    X(asinh, asinh(x), false)                                                                                          \
    X(atan, atan(x), false)                                                                                            \
    X(atanh, atanh(x), true)                                                                                           \
    X(cbrt, cbrt(x), false)                                                                                            \
    X(cos, cos(x), false)                                                                                              \
    X(cosh, cosh(x), false)                                                                                            \
    X(degrees, (x) * (180 / M_PI), false)                                                                              \
    X(erf, erf(x), false)                                                                                              \
    X(erfc, erfc(x), false)                                                                                            \
    X(exp, exp(x), false)                                                                                              \
    X(exp2, exp2(x), false)                                                                                            \
    X(expm1, expm1(x), false)                                                                                          \
    X(fabs, fabs(x), false)                                                                                            \
    X(gamma, tgamma(x), x == 0)                                                                                        \
    X(lgamma, lgamma_r(x, &(int){0}), x <= 0)                                                                          \
    X(log1p, log1p(x), true)                                                                                           \
    X(radians, (x) * (M_PI / 180), false)                                                                              \
    X(sin, sin(x), false)                                                                                              \
    X(sinh, sinh(x), false)                                                                                            \
    X(sqrt, sqrt(x), false)                                                                                            \
    X(tan, tan(x), false)                                                                                              \
    X(tanh, tanh(x), false)                                                                                            \
    X(ulp, isinf(x) ? INFINITY : nextafter(fabs(x), INFINITY) - fabs(x), false)

#define BINARY_FUNCTIONS(X)                                                                                            \
    X(atan2, atan2(x, y), false)                                                                                       \
    X(copysign, copysign(x, y), false)                                                                                 \
    X(fmod, fmod(x, y), false)                                                                                         \
    X(nextafter, nextafter(x, y), false)                                                                               \
    X(pow, pow(x, y), x == 0)                                                                                          \
    X(remainder, remainder(x, y), false)

#define X(name, formula, at_pole)                                                                                      \
    NATIVE(math_##name) {                                                                                              \
        double x = args[0].number, y = args[count - 1].number;                                                         \
        return checked(vm, formula, x, y, at_pole);                                                                    \
    }
UNARY_FUNCTIONS(X)
BINARY_FUNCTIONS(X)
#undef X

/* An integer too large for a double still has a logarithm: its low bits are shifted off, and counted back in. */
static bool logarithm(VM *vm, double (*function)(double), Value value, double *result) {
    double x;
    int64_t shift = value_is_int(value) && int_bit_length(value) > 1000 ? int_bit_length(value) - 64 : 0;
    Value scaled = shift ? int_binary(vm, BINARY_SHIFT_RIGHT, value, value_int(shift)) : value_retain(value);
    bool converted = !value_is_empty(scaled) && value_to_float(vm, scaled, &x);
    value_release(vm, scaled);
    if (!converted)
        return false;
    *result = shift ? function(x) + shift * function(2) : function(x);
    return x > 0 || isnan(x) || !value_is_empty(domain_error(vm));
}

NATIVE(math_log) {
    double (*function)(double) = vm->variant == 2 ? log2 : vm->variant == 10 ? log10 : log;
    double result, base;
    if (!logarithm(vm, function, args[0], &result))
        return VALUE_EMPTY;
    if (count == 1 || value_is_empty(args[1]))
        return value_float(result);
    return logarithm(vm, log, args[1], &base) ? float_arithmetic(vm, BINARY_DIVIDE, result, base) : VALUE_EMPTY;
}

static const struct {
    const char *special;
    double (*function)(double);
} roundings[] = {{"__floor__", floor}, {"__ceil__", ceil}, {"__trunc__", trunc}};

NATIVE(math_round) {
    int which = vm->variant;
    double x;
    if (args[0].tag == TAG_OBJECT) {
        Str *name = vm_intern_text(vm, roundings[which].special);
        Value result = name ? value_call_special(vm, args[0], name, NULL, 0) : VALUE_EMPTY;
        if (!value_is_empty(result) || vm_failed(vm))
            return result;
    }
    if (value_is_int(args[0]))
        return value_unary(vm, UNARY_INT, args[0]);
    return value_to_float(vm, args[0], &x) ? int_from_double(vm, roundings[which].function(x)) : VALUE_EMPTY;
}

NATIVE(math_isnan) {
    return value_bool(isnan(args[0].number));
}

NATIVE(math_isinf) {
    return value_bool(isinf(args[0].number));
}

NATIVE(math_isfinite) {
    return value_bool(isfinite(args[0].number));
}

NATIVE(math_isclose) {
    double a = args[0].number, b = args[1].number, relative = args[2].number, absolute = args[3].number;
    if (relative < 0 || absolute < 0)
        return vm_raise(vm, ValueError, "tolerances must be non-negative");
    double allowed = fmax(relative * fmax(fabs(a), fabs(b)), absolute);
    return value_bool(a == b || (!isinf(a) && !isinf(b) && fabs(a - b) <= allowed));
}

NATIVE(math_frexp) {
    int exponent = 0;
    double fraction = frexp(args[0].number, &exponent);
    return TUPLE_OF_OWNED(vm, value_float(fraction), value_int(exponent));
}

NATIVE(math_ldexp) {
    return checked(vm, scalbln(args[0].number, args[1].integer), args[0].number, 0, false);
}

NATIVE(math_modf) {
    double whole, fraction = modf(args[0].number, &whole);
    return TUPLE_OF_OWNED(vm, value_float(fraction), value_float(whole));
}

NATIVE(math_hypot) {
    long double length = 0;
    for (size_t i = 0; i < count; i++) {
        double x;
        if (!value_to_float(vm, args[i], &x))
            return VALUE_EMPTY;
        length = hypotl(length, x);
    }
    return value_float(length);
}

NATIVE(math_prod) {
    Value factors = value_iterate(vm, args[0]), product = value_retain(args[1]), factor;
    while (!vm_failed(vm) && vm_poll(vm) && !value_is_empty(factor = value_next(vm, factors))) {
        value_replace(vm, &product, value_binary(vm, BINARY_MULTIPLY, product, factor));
        value_release(vm, factor);
    }
    value_release(vm, factors);
    if (vm_failed(vm))
        value_replace(vm, &product, VALUE_EMPTY);
    return product;
}

NATIVE(math_getattr) {
    static const char *const names[] = {"comb", "dist", "factorial", "fsum", "gcd", "isqrt", "lcm", "perm"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (str_equals_text(as_str(args[0]), names[i])) {
            Value function = vm_import_from(vm, "_exact_math", names[i]);
            return module_add(vm, (Module *)self.object, names[i], function) ? value_retain(function) : VALUE_EMPTY;
        }
    }
    if (str_equals_text(as_str(args[0]), "__all__"))
        return vm_import_from(vm, "_exact_math", "ALL_OF_MATH");
    return vm_raise(vm, AttributeError, "module 'math' has no attribute '%s'", as_str(args[0])->bytes);
}

static bool initialize(VM *vm, Module *module) {
    return module_add(vm, module, "pi", value_float(M_PI)) && module_add(vm, module, "tau", value_float(2 * M_PI)) &&
           module_add(vm, module, "e", value_float(M_E)) && module_add(vm, module, "inf", value_float(INFINITY)) &&
           module_add(vm, module, "nan", value_float(NAN));
}

#define UNARY_ROW(name, formula, at_pole) {#name, math_##name, "x: float, /"},
#define BINARY_ROW(name, formula, at_pole) {#name, math_##name, "x: float, y: float, /"},

static const NativeSpec functions[] = {
    {"log", math_log, "x, base = _, /"},
    {"log2", math_log, "x, /", .variant = 2},
    {"log10", math_log, "x, /", .variant = 10},
    {"floor", math_round, "x, /", .variant = 0},
    {"ceil", math_round, "x, /", .variant = 1},
    {"trunc", math_round, "x, /", .variant = 2},
    {"isnan", math_isnan, "x: float, /"},
    {"isinf", math_isinf, "x: float, /"},
    {"isfinite", math_isfinite, "x: float, /"},
    {"isclose", math_isclose, "a: float, b: float, *, rel_tol: float = 1e-9, abs_tol: float = 0.0"},
    {"frexp", math_frexp, "x: float, /"},
    {"ldexp", math_ldexp, "x: float, i: int, /"},
    {"modf", math_modf, "x: float, /"},
    {"hypot", math_hypot, "*coordinates"},
    {"prod", math_prod, "iterable, /, *, start = 1"},
    {"__getattr__", math_getattr, "name: str, /"},
    UNARY_FUNCTIONS(UNARY_ROW) BINARY_FUNCTIONS(BINARY_ROW){0},
};

const ModuleSpec math_module = {
    .name = "math",
    .functions = functions,
    .initialize = initialize,
};
