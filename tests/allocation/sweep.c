/* usage: sweep SCRIPT STRIDE [gpu]
 *
 * Runs the script, and then each of its functions `case_*` again and again, with every STRIDEth allocation failing in
 * turn, once and lastingly. A case must raise MemoryError or finish, must then work, and must leak nothing. Each trial
 * is a forked process, so that all start from the same state. */
#include "vm/interpreter/import.h"
#include "vm/types/types.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

extern const Library standard_library;

enum { SURVIVED = 0, FAULT = 1, NOT_REACHED = 42, MOST_FAULTS = 3 };

static int report(VM *vm, const char *what) {
    ExceptionObject *exception = vm_take_exception(vm);
    for (const Traceback *at = exception->traceback; at; at = at->next)
        printf("  %s:%u\n", at->code->unit->header.filename.bytes, code_span(at->code, at->instruction).line);
    Value text = value_repr(vm, value_object(exception));
    printf("%s: %s\n", what, value_is_empty(text) ? "?" : as_str(text)->bytes);
    return FAULT;
}

static int run_trial(VM *vm, Dict *globals, Value function, uint64_t nth, bool lasting) {
    uint64_t before = vm->allocator.system_allocations;
    allocator_fail_at(&vm->allocator, nth, lasting);
    value_release(vm, value_call(vm, function, NULL, 0, NULL));
    bool reached = vm_failed(vm) || vm->allocator.system_allocations - before >= nth;
    allocator_fail_at(&vm->allocator, 0, false);
    if (vm_failed(vm) && !vm_catch(vm, MemoryError))
        return report(vm, "another exception");
    value_release(vm, value_call(vm, function, NULL, 0, NULL));
    if (vm_failed(vm))
        return report(vm, "the next run failed");
    object_release(vm, globals);
    size_t leaked = vm_free(vm);
    if (leaked)
        printf("%zu bytes leaked\n", leaked);
    return leaked ? FAULT : reached ? SURVIVED : NOT_REACHED;
}

static bool sweep(VM *vm, Dict *globals, const DictEntry *entry, uint64_t stride) {
    const char *name = as_str(entry->key)->bytes;
    int faults = 0, trials = 0;
    for (bool reached = true; reached && faults < MOST_FAULTS; trials++) {
        uint64_t nth = 1 + trials / 2 * stride;
        bool lasting = trials % 2;
        if (fork() == 0) {
            alarm(60);
            _exit(run_trial(vm, globals, entry->value, nth, lasting));
        }
        int status = -1;
        wait(&status);
        reached = !WIFEXITED(status) || WEXITSTATUS(status) != NOT_REACHED;
        if (reached && status != 0)
            faults += printf("FAILED %s, at allocation %zu%s\n", name, (size_t)nth, lasting ? " and on" : "") > 0;
    }
    printf("%s: %d trials\n", name, trials);
    return !faults;
}

int main(int count, char **arguments) {
    char *text = NULL;
    size_t capacity = 0;
    FILE *file = count >= 3 ? fopen(arguments[1], "r") : NULL;
    ssize_t length = file ? getdelim(&text, &capacity, 0, file) : -1;
    if (length < 0)
        return 2;
    fclose(file);
    setvbuf(stdout, NULL, _IONBF, 0);

    Allocator allocator;
    allocator_init(&allocator, false);
    VM *vm = vm_new(&allocator, &standard_library);
    vm->grants = GRANT_FILES | GRANT_ENVIRONMENT;
    vm->tensor_options.device = count > 3 ? 2 : 1;
    Dict *globals = dict_new(vm);
    Code *code = vm_compile(vm, text, (size_t)length, arguments[1], COMPILE_MODULE);
    free(text);
    if (!code || value_is_empty(code_run(vm, code, globals, VALUE_EMPTY)))
        return report(vm, arguments[1]);
    object_release(vm, code);

    bool passed = true;
    const DictEntry *entry;
    for (size_t at = 0; (entry = dict_next(globals, &at));)
        if (!strncmp(as_str(entry->key)->bytes, "case_", 5))
            passed &= sweep(vm, globals, entry, strtoul(arguments[2], NULL, 10));
    object_release(vm, globals);
    return vm_free(vm) || !passed;
}
