/* What the plug-in libtensorc-python.so and the module `_cpython`, which loads it, know of each other.
 *
 * As with every plug-in, it imports no symbol from the core. It is handed the few functions that it needs. */
#pragma once

#include "stdlib/tensor/array.h"
#include "vm/api/host.h"

#define BRIDGE_PLUGIN "libtensorc-python.so"
#define BRIDGE_SYMBOL "tensorc_python_bridge"

#define CORE_FUNCTIONS(X)                                                                                              \
    X(object_destroy)                                                                                                  \
    X(tuple_new)                                                                                                       \
    X(str_new)                                                                                                         \
    X(bytes_new)                                                                                                       \
    X(value_call)                                                                                                      \
    X(vm_raise)                                                                                                        \
    X(vm_exception_is)                                                                                                 \
    X(vm_clear_exception)                                                                                              \
    X(vm_mark_stack)                                                                                                   \
    X(value_to_dtype)                                                                                                  \
    X(value_to_shape)                                                                                                  \
    X(tc_wrap_tensor)                                                                                                  \
    X(callback_outcome)

typedef struct Core {
#define X(name) __typeof__(name) *name;
    CORE_FUNCTIONS(X)
#undef X
    const TypeSpec *str_type, *bytes_type, *tuple_type;
} Core;

typedef enum Sides { IN_TENSORC = 1, IN_PYTHON = 2, IN_BOTH = 3 } Sides;

typedef struct BridgeModule {
    const char *name, *source;
    Sides sides;
} BridgeModule;

typedef struct Bridge {
    /* A process has one CPython, which cannot be started twice. So only the first VM to ask gets true. */
    bool (*claim)(VM *vm, const Core *core);
    void (*finish)(VM *vm);
    const NativeSpec *functions; /* For the module `_cpython`. */
    const BridgeModule *modules; /* In the order in which they run. A NULL name ends them. */
} Bridge;
