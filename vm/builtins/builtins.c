#include "vm/builtins/builtins.h"

#include "vm/builtins/tables.h"
#include "vm/types/collection/reversed.h"

static bool add_functions(VM *vm, Module *module, const NativeSpec *table) {
    for (const NativeSpec *row = table; row->name; row++)
        if (!module_add(vm, module, row->name, native_new(vm, row, value_object(module))))
            return false;
    return true;
}

static bool add_exception(VM *vm, Module *module, const char *name, ExceptionKind kind) {
    return module_add(vm, module, name, value_retain(value_object(vm_type(vm, &exception_types[kind]))));
}

static bool initialize(VM *vm, Module *module) {
    static const NativeSpec *const tables[] = {iteration_builtins,  reduction_builtins,  number_builtins,
                                               reflection_builtins, evaluation_builtins, console_builtins};
    if (!dict_reserve(vm, module->globals, 160))
        return false;
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        if (!add_functions(vm, module, tables[i]))
            return false;
    for (ExceptionKind kind = 0; kind < EXCEPTION_KIND_COUNT; kind++)
        if (!add_exception(vm, module, exception_types[kind].name, kind))
            return false;
    return add_exception(vm, module, "EnvironmentError", OSError) && add_exception(vm, module, "IOError", OSError) &&
           module_add(vm, module, "None", VALUE_NONE) && module_add(vm, module, "False", VALUE_FALSE) &&
           module_add(vm, module, "True", VALUE_TRUE) && module_add(vm, module, "__debug__", VALUE_TRUE) &&
           module_add(vm, module, "Ellipsis", VALUE_ELLIPSIS) &&
           module_add(vm, module, "NotImplemented", VALUE_NOT_IMPLEMENTED);
}

static const TypeSpec *const types[] = {
    &bool_type,   &bytearray_type, &bytes_type,     &classmethod_type, &complex_type, &dict_type,  &enumerate_type,
    &filter_type, &float_type,     &frozenset_type, &int_type,         &list_type,    &map_type,   &memoryview_type,
    &object_type, &property_type,  &range_type,     &reversed_type,    &set_type,     &slice_type, &staticmethod_type,
    &str_type,    &super_type,     &tuple_type,     &type_type,        &zip_type,     NULL,
};

const ModuleSpec builtins_module = {.name = "builtins", .types = types, .initialize = initialize};
