/* usage: sweep SCRIPT STRIDE
 *
 * Runs a script that calls functions with arguments of every kind, under a memory limit and with no grants. Whatever
 * they raise, they must not crash, hang or leak. The script gets `contained(label, action)` and `stride`. */
#include "vm/interpreter/import.h"
#include "vm/types/types.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

extern const Library standard_library;

enum { STEPS_PER_CALL = 20000, SECONDS_PER_CALL = 60, MEMORY_LIMIT = 96 << 20 };

static char current[256];
static size_t call_count;

static void name_the_call(int number) {
    fprintf(stderr, "%s in %s\n", strsignal(number), current); // NOLINT(bugprone-signal-handler)
    _exit(1);
}

static void discard_output(void *context UNUSED, Stream stream UNUSED, const char *bytes UNUSED, size_t length UNUSED) {
}

/* Makes the call under a step budget, and drops any exception but the one that reports a fault of the VM's own. */
NATIVE(contained) {
    snprintf(current, sizeof current, "%s", as_str(args[0])->bytes);
    if (call_count++ % 64 == 0)
        alarm(SECONDS_PER_CALL);
    vm_set_step_budget(vm, STEPS_PER_CALL);
    Value result = value_call(vm, args[1], NULL, 0, NULL);
    bool faulty = value_is_empty(result) != vm_failed(vm) || vm_exception_is(vm, SystemError);
    value_release(vm, result);
    vm_clear_exception(vm);
    vm_set_step_budget(vm, UINT64_MAX);
    return faulty ? vm_raise(vm, SystemError, "%s failed without an exception", current) : VALUE_NONE;
}

int main(int count, char **arguments) {
    static const NativeSpec row = {"contained", contained, "label: str, action"};
    char *text = NULL;
    size_t capacity = 0;
    FILE *file = count == 3 ? fopen(arguments[1], "r") : NULL;
    ssize_t length = file ? getdelim(&text, &capacity, 0, file) : -1;
    if (length < 0)
        return 2;
    fclose(file);
    const int signals[] = {SIGALRM, SIGABRT, SIGFPE, SIGSEGV};
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        signal(signals[i], name_the_call);

    Allocator allocator;
    allocator_init(&allocator, true);
    allocator.limit = MEMORY_LIMIT;
    VM *vm = vm_new(&allocator, &standard_library);
    vm->write = discard_output;
    Dict *globals = dict_new(vm);
    Code *code = vm_compile(vm, text, (size_t)length, arguments[1], COMPILE_MODULE);
    free(text);
    bool passed = code && dict_set_text(vm, globals, row.name, native_new(vm, &row, VALUE_NONE)) &&
                  dict_set_text(vm, globals, "stride", value_int(strtol(arguments[2], NULL, 10))) &&
                  !value_is_empty(code_run(vm, code, globals, VALUE_EMPTY));
    if (!passed) {
        Value shown = value_repr(vm, value_object(vm_take_exception(vm)));
        printf("%s: %s\n", arguments[1], value_is_empty(shown) ? "failed" : as_str(shown)->bytes);
        return 1;
    }
    object_release(vm, code);
    object_release(vm, globals);
    size_t leaked = vm_free(vm);
    printf("%s: %zu calls, %zu bytes leaked\n", arguments[1], call_count, leaked);
    return leaked != 0;
}
