/* The `_cpython` module: all that the library holds of the bridge to CPython. It checks the grant, loads the plug-in,
 * and runs the plug-in's scripts. */
#include "ops/device/plugin.h"
#include "stdlib/_bridge/interface.h"
#include "vm/interpreter/import.h"
#include "vm/object/layout.h"

static const Core core = {
#define X(name) .name = (name),
    CORE_FUNCTIONS(X)
#undef X
        .str_type = &str_type,
    .bytes_type = &bytes_type,
    .tuple_type = &tuple_type,
};

typedef struct Loader {
    const Bridge *bridge; /* Once this VM has claimed it. */
    bool is_ready;
} Loader;

static Loader *loader_of(Value module) {
    return (Loader *)((Module *)module.object)->state;
}

/* As library code, so that tracebacks pass over its frames. */
static bool run_script(VM *vm, const BridgeModule *script) {
    Buffer image = vm_buffer(vm);
    Error error = {0};
    CompileOptions options = {.filename = script->name, .is_library = true, .stack_floor = vm->c_stack_floor};
    if (!compile_source(&image, &error, script->source, strlen(script->source), &options)) {
        buffer_free(&image);
        return value_discard(vm, vm_raise_error(vm, &error));
    }
    Code *code = code_from_buffer(vm, &image);
    Str *name = code ? vm_intern_text(vm, script->name) : NULL;
    Module *module = name ? module_new(vm, name) : NULL;
    bool has_run = module && dict_set_str(vm, vm->modules, name, value_object(module)) &&
                   value_discard(vm, code_run(vm, code, module->globals, VALUE_EMPTY));
    object_release(vm, module);
    object_release(vm, code);
    return has_run;
}

static bool refuse(VM *vm, const Str *name, const char *reason) {
    vm_raise(vm, ModuleNotFoundError, "No module named '%s': it needs CPython, and %s", name->bytes, reason);
    exception_annotate(vm, "name", value_or_none(name));
    return false;
}

static bool load_bridge(VM *vm, Value self, const Str *wanted) {
    Loader *loader = loader_of(self);
    if (!loader->bridge) {
        Error error = {0};
        const Bridge *bridge = plugin_symbol(BRIDGE_PLUGIN, BRIDGE_SYMBOL, &error);
        if (!bridge)
            return refuse(vm, wanted, error.message);
        if (!bridge->claim(vm, &core))
            return refuse(vm, wanted, "another VM of this process has taken that");
        loader->bridge = bridge;
    }
    for (const NativeSpec *function = loader->bridge->functions; function->name; function++)
        if (!module_add(vm, (Module *)self.object, function->name, native_new(vm, function, self)))
            return false;
    for (const BridgeModule *script = loader->bridge->modules; script->name; script++)
        if (script->sides & IN_TENSORC && !run_script(vm, script))
            return false;
    return loader->is_ready = true;
}

static Value call_bridge(VM *vm, const char *name, const Value *args, size_t count) {
    Value function = vm_import_from(vm, "_bridge.in_tensorc", name);
    return value_is_empty(function) ? function
                                    : after_releasing(vm, function, value_call(vm, function, args, count, NULL));
}

NATIVE(import_from_python) {
    const unsigned needed = GRANT_CPYTHON | GRANT_PACKAGES | GRANT_FILES;
    if ((vm->grants & needed) != needed)
        return value_none_if(refuse(vm, as_str(args[0]), "--no-python or the host rules that out"));
    bool is_ready = loader_of(self)->is_ready || load_bridge(vm, self, as_str(args[0]));
    return is_ready ? call_bridge(vm, "import_module", args, count) : VALUE_EMPTY;
}

NATIVE(is_proxy) {
    return loader_of(self)->is_ready ? call_bridge(vm, "is_proxy", args, count) : VALUE_FALSE;
}

static void finish(VM *vm, Module *module) {
    const Loader *loader = loader_of(value_object(module));
    if (loader->bridge)
        loader->bridge->finish(vm);
}

const ModuleSpec cpython_module = {
    .name = "_cpython",
    .functions = (const NativeSpec[]){{"import_module", import_from_python, "name: str, file: str? = None"},
                                      {"is_proxy", is_proxy, "value"},
                                      {0}},
    .state_size = sizeof(Loader),
    .finish = finish,
};
