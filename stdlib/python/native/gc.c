/* The `gc` and `_weak` modules: the cycle collector's switches, and weak references. */
#include "vm/vm.h"

NATIVE(gc_collect) {
    return value_int(vm_collect(vm));
}

NATIVE(gc_switch) {
    vm->collector_enabled = vm->variant;
    return VALUE_NONE;
}

NATIVE(gc_isenabled) {
    return value_bool(vm->collector_enabled);
}

const ModuleSpec gc_module = {
    .name = "gc",
    .functions = (const NativeSpec[]){{"collect", gc_collect, "generation: int = 2"},
                                      {"enable", gc_switch, "", .variant = true},
                                      {"disable", gc_switch, "", .variant = false},
                                      {"isenabled", gc_isenabled, ""},
                                      {0}},
};

static bool add_reference_type(VM *vm, Module *module) {
    return module_add(vm, module, "ref", value_retain(value_object(vm_type(vm, &weakref_type))));
}

const ModuleSpec weak_module = {
    .name = "_weak",
    .initialize = add_reference_type,
};
