/* How C code declares functions, methods, attributes and modules: as constant tables, each ended by `{0}`.
 *
 *     NATIVE(str_split) { ... args[0] is None or a str, args[1].integer is the limit ... }
 *     static const NativeSpec methods[] = {{"split", str_split, "sep: str? = None, maxsplit: int = -1"}, {0}};
 *
 * A signature is written as in Python, without `self`, and with `/`, `*`, `*rest` and `**options` as there. The
 * function gets one checked entry of `args` for each named parameter, in order, however the caller passed it.
 *
 *     Types     int (by __index__, and within 64 bits: read `.integer`), float (any real number: read `.number`),
 *               bool (any value's truth: read `.integer`), str, bytes, tuple, list, dict, type, callable.
 *               A `?` after the type lets None through. With no type, anything passes.
 *     Defaults  None, True, False, an integer, a float, 'text', or `_` for the empty value.
 *     **options takes one entry, in its place as the last named parameter: a Dict, or empty if there were none.
 *     *rest     follows all those entries, and `count` includes it.
 *
 * With a NULL signature nothing is checked: `args` holds `count` positional values, then one for each Str in
 * `keywords`, which is NULL if there are none. That is also the form in which all calls are made. */
#pragma once

#include "vm/object/value.h"

#define UNUSED __attribute__((unused))

/* `self` is the receiver of a method, already checked to be of the table's type; the class, for __new__ and class
 * methods; and the module, for a module's functions. */
typedef Value NativeFunction(VM *vm, Value self, const Value *args, size_t count, const Tuple *keywords);

#define NATIVE_PARAMETERS                                                                                              \
    VM *vm UNUSED, Value self UNUSED, const Value *args UNUSED, size_t count UNUSED, const Tuple *keywords UNUSED
#define NATIVE(name) static Value name(NATIVE_PARAMETERS)

enum { NATIVE_MAX_PARAMETERS = 24 };

typedef enum NativeKind { NATIVE_PLAIN, NATIVE_CLASS_METHOD, NATIVE_STATIC_METHOD } NativeKind;

/* Rows may leave out the trailing members of these tables. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

typedef struct NativeSpec {
    const char *name;
    NativeFunction *function;
    const char *signature;
    NativeKind kind;
    int variant; /* Lets many rows share one function, which reads this from `vm->variant` before any other call. */
} NativeSpec;

#define GETTER(name) static Value name(VM *vm UNUSED, Value self UNUSED)
#define SETTER(name) static bool name(VM *vm UNUSED, Value self UNUSED, Value value UNUSED)

/* A computed attribute. Without `set` it is read-only; `set` gets the empty value for `del`. */
typedef struct GetterSpec {
    const char *name;
    Value (*get)(VM *vm, Value self);
    bool (*set)(VM *vm, Value self, Value value);
    int variant; /* As in NativeSpec. */
} GetterSpec;

typedef struct Module {
    Object header;
    Dict *globals; /* Borrowed from the instance dict, which a module always has. */
    const struct ModuleSpec *spec;
    _Alignas(16) char state[]; /* `spec->state_size` bytes, zero at first. */
} Module;

typedef struct ModuleSpec {
    const char *name;
    const NativeSpec *functions;
    const struct TypeSpec *const *types; /* Ended by NULL. Each is added under the last part of its name. */
    bool (*initialize)(VM *vm, Module *module);
    size_t state_size;
    void (*finish)(VM *vm, Module *module); /* Frees what `state` holds. Also runs if `initialize` failed. */
} ModuleSpec;

/* Sets a global of the module. Consumes `owned`, and fails if that is empty, so that a constructor can be passed. */
bool module_add(VM *vm, Module *module, const char *name, Value owned);

/* A callable that runs `spec`, which must outlive it, with any value as its `self`. */
Value native_new(VM *vm, const NativeSpec *spec, Value self);
