/* `print`, `exit`, and the built-in functions that live in a module, which their first call imports. */
#include "vm/builtins/tables.h"
#include "vm/types/text/utf8.h"

#include <stdio.h>

typedef struct Printer {
    VM *vm;
    Value file; /* Empty for the VM's own output. */
    Buffer pending;
} Printer;

static bool write_directly(VM *vm, const char *bytes, size_t length) {
    if (!utf8_check(bytes, length).reason) {
        vm_write(vm, STREAM_OUTPUT, bytes, length);
        return true;
    }
    Value text = str_new(vm, bytes, length);
    if (!value_is_empty(text))
        value_replace(vm, &text, str_encode(vm, as_str(text), NULL, "surrogateescape"));
    if (!value_is_empty(text))
        vm_write(vm, STREAM_OUTPUT, as_bytes(text)->bytes, as_bytes(text)->length);
    return value_discard(vm, text);
}

static bool send_pending(Printer *printer) {
    VM *vm = printer->vm;
    size_t length = printer->pending.length;
    printer->pending.length = 0;
    if (!buffer_check(vm, &printer->pending))
        return false;
    if (value_is_empty(printer->file))
        return length == 0 || write_directly(vm, printer->pending.bytes, length);
    Value text = str_new(vm, printer->pending.bytes, length);
    return !value_is_empty(text) &&
           value_discard(vm,
                         after_releasing(vm, text, value_call_method(vm, printer->file, NAME(vm, write), &text, 1)));
}

/* Pieces are gathered into one write, except where a script could tell: its own file, or its own __str__. */
static bool print_piece(Printer *printer, Value value, const char *instead_of_none) {
    bool is_plain = value.tag != TAG_OBJECT || value_is_exactly(value, &str_type);
    if (!is_plain && printer->pending.length > 0 && !send_pending(printer))
        return false;
    if (instead_of_none && value_is_none(value))
        buffer_append_text(&printer->pending, instead_of_none);
    else if (!buffer_append_str(printer->vm, &printer->pending, value))
        return false;
    return printer->file.tag != TAG_OBJECT || printer->file.object->type->exact || send_pending(printer);
}

/* Until `sys` is imported, no script can have replaced sys.stdout. */
static Value standard_output(VM *vm) {
    Value sys = dict_get_text(vm->modules, "sys");
    if (!value_is(sys, &module_type))
        return VALUE_EMPTY;
    Value file = value_retain(dict_get_text(((Module *)sys.object)->globals, "stdout"));
    if (!value_is_empty(file))
        return file;
    Str *name = vm_intern_text(vm, "stdout");
    return name ? value_find_attribute(vm, sys, name) : VALUE_EMPTY;
}

static bool flush(VM *vm, Value file) {
    if (value_is_empty(file)) {
        if (!vm->write)
            fflush(stdout);
        return true;
    }
    Str *name = vm_intern_text(vm, "flush");
    return name && value_discard(vm, value_call_method(vm, file, name, NULL, 0));
}

NATIVE(builtin_print) {
    enum { SEPARATOR, END, FILE_OBJECT, FLUSH, FIRST_VALUE };
    for (int i = SEPARATOR; i <= END; i++)
        if (!value_is_none(args[i]) && !value_is_str(args[i]))
            return vm_raise(vm, TypeError, "%s must be None or a string, not %s", i == END ? "end" : "sep",
                            value_type_name(vm, args[i]));
    Value file = value_is_none(args[FILE_OBJECT]) ? standard_output(vm) : value_retain(args[FILE_OBJECT]);
    if (value_is_none(file) || vm_failed(vm))
        return file;
    Printer printer = {vm, file, vm_buffer(vm)};
    bool printed = true;
    for (size_t i = FIRST_VALUE; printed && i < count; i++)
        printed =
            (i == FIRST_VALUE || print_piece(&printer, args[SEPARATOR], " ")) && print_piece(&printer, args[i], NULL);
    printed = printed && print_piece(&printer, args[END], "\n") && buffer_check(vm, &printer.pending) &&
              (printer.pending.length == 0 || send_pending(&printer)) && (!args[FLUSH].integer || flush(vm, file));
    buffer_free(&printer.pending);
    return after_releasing(vm, file, value_none_if(printed));
}

NATIVE(builtin_exit) {
    return vm_raise_with(vm, SystemExit, args[0]);
}

enum { DEFERRED_BREAKPOINT, DEFERRED_HELP, DEFERRED_INPUT, DEFERRED_OPEN };

NATIVE(builtin_deferred) {
    static const char *const places[][2] = {
        [DEFERRED_BREAKPOINT] = {"pdb", "_breakpoint"},
        [DEFERRED_HELP] = {"_command.manual", "help"},
        [DEFERRED_INPUT] = {"io", "_input"},
        [DEFERRED_OPEN] = {"io", "open"},
    };
    Value function = vm_import_from(vm, places[vm->variant][0], places[vm->variant][1]);
    return value_is_empty(function) ? function
                                    : after_releasing(vm, function, value_call(vm, function, args, count, keywords));
}

const NativeSpec console_builtins[] = {
    {"breakpoint", builtin_deferred, NULL, .variant = DEFERRED_BREAKPOINT},
    {"exit", builtin_exit, "code = None"},
    {"help", builtin_deferred, NULL, .variant = DEFERRED_HELP},
    {"input", builtin_deferred, NULL, .variant = DEFERRED_INPUT},
    {"open", builtin_deferred, NULL, .variant = DEFERRED_OPEN},
    {"print", builtin_print, "*values, sep = None, end = None, file = None, flush: bool = False"},
    {"quit", builtin_exit, "code = None"},
    {0},
};
