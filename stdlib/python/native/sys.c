/* The `sys` module. */
#include "vm/types/types.h"

#include <stdio.h>
#include <unistd.h>

/* sys.stdout, sys.stderr and their `buffer`s: what they are given goes where the host sends the VM's output. */
typedef struct OutputStream {
    Object header;
    Stream stream;
    bool takes_bytes;
} OutputStream;

static const TypeSpec output_type;

static OutputStream *as_output(Value value) {
    return (OutputStream *)value.object;
}

static Value output_new(VM *vm, Stream stream, bool takes_bytes) {
    OutputStream *output = object_new(vm, &output_type);
    if (output) {
        output->stream = stream;
        output->takes_bytes = takes_bytes;
    }
    return value_object(output);
}

NATIVE(output_write) {
    ByteSpan span;
    if (as_output(self)->takes_bytes) {
        if (!value_to_byte_span(vm, args[0], &span))
            return VALUE_EMPTY;
        vm_write(vm, as_output(self)->stream, span.bytes, span.length);
        return value_int(span.length);
    }
    if (!value_is_str(args[0]))
        return vm_raise(vm, TypeError, "write() argument must be str, not %s", value_type_name(vm, args[0]));
    vm_write(vm, as_output(self)->stream, as_str(args[0])->bytes, as_str(args[0])->length);
    return value_int(as_str(args[0])->count);
}

NATIVE(output_writelines) {
    Value lines = value_iterate(vm, args[0]), line;
    while (!vm_failed(vm) && !value_is_empty(line = value_next(vm, lines))) {
        output_write(vm, self, &line, 1, NULL);
        value_release(vm, line);
    }
    value_release(vm, lines);
    return value_none_if(!vm_failed(vm));
}

NATIVE(output_flush) {
    if (!vm->write)
        fflush(as_output(self)->stream == STREAM_OUTPUT ? stdout : stderr);
    return VALUE_NONE;
}

NATIVE(output_isatty) {
    return value_bool(!vm->write && isatty(as_output(self)->stream));
}

NATIVE(output_fileno) {
    return value_int(as_output(self)->stream);
}

GETTER(output_buffer) {
    return output_new(vm, as_output(self)->stream, true);
}

GETTER(output_encoding) {
    return str_from_text(vm, "utf-8");
}

GETTER(output_name) {
    return str_from_text(vm, as_output(self)->stream == STREAM_OUTPUT ? "<stdout>" : "<stderr>");
}

GETTER(output_closed) {
    return VALUE_FALSE;
}

static const TypeSpec output_type = {
    .name = "sys.OutputStream",
    .size = sizeof(OutputStream),
    .flags = TYPE_FINAL,
    .methods = (const NativeSpec[]){{"write", output_write, "text, /"},
                                    {"writelines", output_writelines, "lines, /"},
                                    {"flush", output_flush, ""},
                                    {"isatty", output_isatty, ""},
                                    {"fileno", output_fileno, ""},
                                    {0}},
    .getters = (const GetterSpec[]){{"buffer", output_buffer},
                                    {"encoding", output_encoding},
                                    {"name", output_name},
                                    {"closed", output_closed},
                                    {0}},
};

NATIVE(sys_exit) {
    return vm_raise_with(vm, SystemExit, args[0]);
}

NATIVE(sys_exception) {
    return value_or_none(vm_handled_exception(vm));
}

NATIVE(sys_exc_info) {
    const ExceptionObject *handled = vm_handled_exception(vm);
    return TUPLE_OF_OWNED(vm, value_or_none(handled ? handled->header.type : NULL), value_or_none(handled),
                          value_or_none(handled ? handled->traceback : NULL));
}

NATIVE(sys_getrecursionlimit) {
    return value_int(vm->recursion_limit);
}

NATIVE(sys_setrecursionlimit) {
    if (args[0].integer < 1 || args[0].integer > INT32_MAX)
        return vm_raise(vm, ValueError, "recursion limit must be from 1 to %d", INT32_MAX);
    vm_set_recursion_limit(vm, args[0].integer);
    return VALUE_NONE;
}

NATIVE(sys_getrefcount) {
    return value_int(args[0].tag == TAG_OBJECT ? args[0].object->references : 1);
}

NATIVE(sys_intern) {
    Str *text = vm_intern(vm, as_str(args[0])->bytes, as_str(args[0])->length);
    return value_retain(value_object(text));
}

NATIVE(sys_encoding) {
    return str_from_text(vm, "utf-8");
}

NATIVE(sys_getframe) {
    return vm_frame_record(vm, args[0].integer < 0 ? 0 : args[0].integer);
}

static bool is_record(const Str *name) {
    static const char *const records[] = {"flags", "float_info", "implementation", "version_info"};
    for (size_t i = 0; i < COUNT_OF(records); i++)
        if (str_equals_text(name, records[i]))
            return true;
    return false;
}

/* Attributes that would make importing `sys` slower, if they were made at once. */
NATIVE(sys_getattr) {
    const Str *name = as_str(args[0]);
    Value made;
    if (str_equals_text(name, "stdin")) {
        Value opener = vm_import_from(vm, "io", "_standard_input");
        made = value_is_empty(opener) ? opener : value_call(vm, opener, NULL, 0, NULL);
        value_release(vm, opener);
    } else if (is_record(name)) {
        made = vm_import_from(vm, "_sys_records", name->bytes);
    } else if (str_equals_text(name, "meta_path")) {
        made = vm_import_from(vm, "importlib._finders", "meta_path");
    } else {
        return vm_raise(vm, AttributeError, "module 'sys' has no attribute '%s'", name->bytes);
    }
    return module_add(vm, (Module *)self.object, name->bytes, made) ? value_retain(made) : VALUE_EMPTY;
}

static bool add_stream(VM *vm, Module *module, const char *name, const char *original_name, Stream stream) {
    Value output = output_new(vm, stream, false);
    return module_add(vm, module, name, output) && module_add(vm, module, original_name, value_retain(output));
}

static bool initialize(VM *vm, Module *module) {
    return add_stream(vm, module, "stdout", "__stdout__", STREAM_OUTPUT) &&
           add_stream(vm, module, "stderr", "__stderr__", STREAM_ERROR) &&
           module_add(vm, module, "argv", value_or_none(vm->argv)) &&
           module_add(vm, module, "path", value_or_none(vm->path)) &&
           module_add(vm, module, "modules", value_or_none(vm->modules)) &&
           module_add(vm, module, "maxsize", value_int(INT64_MAX)) &&
           module_add(vm, module, "maxunicode", value_int(0x10FFFF)) &&
           module_add(vm, module, "hexversion", value_int(0x030B00F0)) &&
           module_add(vm, module, "version", str_from_text(vm, "3.11.0 (tensorc)")) &&
           module_add(vm, module, "platform", str_from_text(vm, "linux")) &&
           module_add(vm, module, "executable", str_from_text(vm, "")) &&
           module_add(vm, module, "byteorder", str_from_text(vm, "little"));
}

const ModuleSpec sys_module = {
    .name = "sys",
    .functions = (const NativeSpec[]){{"exit", sys_exit, "status = _, /"},
                                      {"exception", sys_exception, ""},
                                      {"exc_info", sys_exc_info, ""},
                                      {"getrecursionlimit", sys_getrecursionlimit, ""},
                                      {"setrecursionlimit", sys_setrecursionlimit, "limit: int, /"},
                                      {"getrefcount", sys_getrefcount, "object, /"},
                                      {"intern", sys_intern, "string: str, /"},
                                      {"getdefaultencoding", sys_encoding, ""},
                                      {"getfilesystemencoding", sys_encoding, ""},
                                      {"_getframe", sys_getframe, "depth: int = 0, /"},
                                      {"__getattr__", sys_getattr, "name: str, /"},
                                      {0}},
    .initialize = initialize,
};
