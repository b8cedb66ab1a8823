/* Module objects. */
#include "vm/interpreter/import.h"
#include "vm/object/layout.h"

static Module *allocate(VM *vm, Type *type, size_t state_size) {
    Module *module = type ? object_new_of(vm, type, state_size) : NULL;
    if (module && !(module->globals = object_dict(vm, &module->header))) {
        object_release(vm, module);
        return NULL;
    }
    return module;
}

static bool describe(VM *vm, Module *module, Value name, Value doc) {
    return dict_set_str(vm, module->globals, NAME(vm, __name__), name) &&
           dict_set_str(vm, module->globals, NAME(vm, __doc__), doc) &&
           dict_set_str(vm, module->globals, NAME(vm, __package__), VALUE_NONE);
}

static Module *make(VM *vm, Str *name, size_t state_size) {
    Module *module = name ? allocate(vm, vm_type(vm, &module_type), state_size) : NULL;
    if (module && !describe(vm, module, value_object(name), VALUE_NONE)) {
        object_release(vm, module);
        return NULL;
    }
    return module;
}

Module *module_new(VM *vm, Str *name) {
    return make(vm, name, 0);
}

bool module_add(VM *vm, Module *module, const char *name, Value owned) {
    return dict_set_text(vm, module->globals, name, owned);
}

static bool fill(VM *vm, Module *module, const ModuleSpec *spec) {
    /* The collector cannot see into `state`, so the VM holds such a module until the end, and then finishes it. */
    if (spec->finish) {
        if (!array_push(&vm->allocator, &vm->native_modules, module))
            return value_discard(vm, vm_raise_out_of_memory(vm));
        object_retain(module);
    }
    module->spec = spec;
    for (const NativeSpec *row = spec->functions; row && row->name; row++)
        if (!module_add(vm, module, row->name, native_new(vm, row, value_object(module))))
            return false;
    for (const TypeSpec *const *row = spec->types; row && *row; row++) {
        Type *type = vm_type(vm, *row);
        if (!type || !dict_set_str(vm, module->globals, type->name_text, value_object(type)))
            return false;
    }
    return !spec->initialize || spec->initialize(vm, module);
}

Module *module_from_spec(VM *vm, const ModuleSpec *spec) {
    Module *module = make(vm, vm_intern_text(vm, spec->name), spec->state_size);
    if (module && !fill(vm, module, spec)) {
        object_release(vm, module);
        return NULL;
    }
    return module;
}

static Dict *globals_of(Value module) {
    return ((Module *)module.object)->globals;
}

NATIVE(module_construct) {
    return value_object(allocate(vm, as_type(self), 0));
}

NATIVE(module_init) {
    return value_none_if(describe(vm, (Module *)self.object, args[0], args[1]));
}

static Value module_get_attribute(VM *vm, Value self, Str *name, bool *missing) {
    bool absent = false;
    Value value = object_get_attribute(vm, self, name, &absent);
    if (!absent)
        return value;
    Value fallback = value_retain(dict_get_str(globals_of(self), NAME(vm, __getattr__))), key = value_object(name);
    if (value_is_empty(fallback))
        return attribute_is_missing(vm, self, name, missing);
    return after_releasing(vm, fallback, value_call(vm, fallback, &key, 1, NULL));
}

NATIVE(module_dir) {
    Value own = value_retain(dict_get_str(globals_of(self), NAME(vm, __dir__)));
    return value_is_empty(own) ? dict_key_list(vm, globals_of(self))
                               : after_releasing(vm, own, value_call(vm, own, NULL, 0, NULL));
}

static Value module_repr(VM *vm, Value self) {
    Value name = dict_get_str(globals_of(self), NAME(vm, __name__)),
          file = dict_get_str(globals_of(self), NAME(vm, __file__));
    const char *text = value_is_str(name) ? as_str(name)->bytes : "?";
    if (value_is_str(file))
        return str_printf(vm, "<module '%s' from '%s'>", text, as_str(file)->bytes);
    return str_printf(vm, "<module '%s'%s>", text, ((Module *)self.object)->spec ? " (built-in)" : "");
}

static const NativeSpec module_methods[] = {
    {"__new__", module_construct},
    {"__init__", module_init, "name: str, doc = None"},
    {"__dir__", module_dir, ""},
    {0},
};

const TypeSpec module_type = {
    .name = "module",
    .size = sizeof(Module),
    .flags = TYPE_HAS_DICT,
    .slots = {.repr = module_repr, .get_attribute = module_get_attribute},
    .methods = module_methods,
};
