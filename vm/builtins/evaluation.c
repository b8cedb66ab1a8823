/* The built-in functions that compile, run and import code. */
#include "vm/builtins/tables.h"
#include "vm/interpreter/import.h"
#include "vm/types/text/text.h"

static Value compile(VM *vm, const char *caller, Value source, const char *filename, CompileMode mode, bool strip) {
    if (!value_is_str(source) && !value_as_byte_span(source, &(ByteSpan){0}))
        return vm_raise(vm, TypeError, "%s() arg 1 must be a string, bytes or code object", caller);
    Text text = text_of(source);
    size_t indent = 0;
    while (strip && indent < text.length && (text.bytes[indent] == ' ' || text.bytes[indent] == '\t'))
        indent++;
    return value_object(vm_compile(vm, text.bytes + indent, text.length - indent, filename, mode));
}

NATIVE(builtin_compile) {
    if (args[3].integer != 0 || args[5].integer > 0)
        return vm_raise(vm, NotImplementedError, "compile() takes no flags and no level of optimization");
    static const char *const modes[] = {
        [COMPILE_EXEC] = "exec", [COMPILE_EXPRESSION] = "eval", [COMPILE_INTERACTIVE] = "single"};
    CompileMode mode = COMPILE_EXEC;
    while (mode < COUNT_OF(modes) && !str_equals_text(as_str(args[2]), modes[mode]))
        mode++;
    if (mode == COUNT_OF(modes))
        return vm_raise(vm, ValueError, "compile() mode must be 'exec', 'eval' or 'single'");
    Value filename = value_str(vm, args[1]);
    if (value_is_empty(filename))
        return VALUE_EMPTY;
    return after_releasing(vm, filename, compile(vm, "compile", args[0], as_str(filename)->bytes, mode, false));
}

static Value run(VM *vm, Code *code, Value globals, Value locals) {
    if (!(code->info.flags & (CODE_MODULE | CODE_NAMESPACE)))
        return vm_raise(vm, TypeError, "only code from compile() can be run, not that of a function");
    Value scope = value_is_given(globals) ? value_retain(globals)
                  : vm_globals(vm)        ? value_or_none(vm_globals(vm))
                                          : value_object(dict_new(vm));
    Value names = value_is_given(locals) ? value_retain(locals) : value_is_given(globals) ? VALUE_EMPTY : vm_locals(vm);
    Value result = vm_failed(vm) ? VALUE_EMPTY : code_run(vm, code, as_dict(scope), names);
    value_release(vm, names);
    return after_releasing(vm, scope, result);
}

NATIVE(builtin_run) {
    CompileMode mode = vm->variant;
    const char *name = mode == COMPILE_EXEC ? "exec" : "eval";
    if (value_is_given(args[1]) && !value_is_dict(args[1]))
        return vm_raise(vm, TypeError, "%s() globals must be a dict, not %s", name, value_type_name(vm, args[1]));
    if (value_is_given(args[2]) && value_is_empty(type_lookup(vm, value_type(vm, args[2]), NAME(vm, __getitem__))))
        return vm_raise(vm, TypeError, "locals must be a mapping or None, not %s", value_type_name(vm, args[2]));
    Value code = value_is(args[0], &code_type)
                     ? value_retain(args[0])
                     : compile(vm, name, args[0], "<string>", mode, mode == COMPILE_EXPRESSION);
    if (value_is_empty(code))
        return VALUE_EMPTY;
    Value result = after_releasing(vm, code, run(vm, (Code *)code.object, args[1], args[2]));
    return mode == COMPILE_EXEC ? value_none_if(value_discard(vm, result)) : result;
}

/* Importing a name from a package loads the submodule, if that is what it is. */
static bool load_submodules(VM *vm, Value package, Value names) {
    Tuple *wanted = as_tuple(tuple_from_iterable(vm, names));
    for (size_t i = 0; wanted && i < wanted->count && !vm_failed(vm); i++)
        if (value_is_str(wanted->items[i]) && !value_discard(vm, import_from(vm, package, as_str(wanted->items[i]))))
            vm_catch(vm, ImportError);
    object_release(vm, wanted);
    return !vm_failed(vm);
}

NATIVE(builtin_import) {
    Str *name = as_str(args[0]);
    const Dict *globals = value_is_dict(args[1]) ? as_dict(args[1]) : NULL;
    int64_t level = args[4].integer;
    if (level < 0 || (level == 0 && name->length == 0))
        return vm_raise(vm, ValueError, level < 0 ? "level must be >= 0" : "Empty module name");
    if (level > 0 && !globals)
        return vm_raise(vm, TypeError, "globals must be a dict");
    int has_names = value_truth(vm, args[3]);
    Value module = has_names < 0 ? VALUE_EMPTY : import_module(vm, name, level, globals);
    if (value_is_empty(module) || has_names)
        return value_is_empty(module) || load_submodules(vm, module, args[3])
                   ? module
                   : after_releasing(vm, module, VALUE_EMPTY);
    Value first = after_releasing(vm, module, str_new(vm, name->bytes, strcspn(name->bytes, ".")));
    return value_is_empty(first) ? first : after_releasing(vm, first, import_module(vm, as_str(first), level, globals));
}

const NativeSpec evaluation_builtins[] = {
    {"__import__", builtin_import, "name: str, globals = None, locals = None, fromlist = None, level: int = 0"},
    {"compile", builtin_compile,
     "source, filename, mode: str, flags: int = 0, dont_inherit: bool = False, optimize: int = -1"},
    {"eval", builtin_run, "source, globals = None, locals = None, /", .variant = COMPILE_EXPRESSION},
    {"exec", builtin_run, "source, globals = None, locals = None, /", .variant = COMPILE_EXEC},
    {0},
};
