/* usage: sweep SCRIPT STRIDE [gpu]
 *
 * Runs the script, and then each of its functions `case_*` again and again, with every STRIDEth allocation failing in
 * turn, once and lastingly. A case must raise MemoryError or finish, must then work, and must leak nothing. Each trial
 * is a forked process, so that all start from the same state.
 *
 * If the script has a function `check(case, raised)`, that is called after each trial in place of a second run, and its
 * cases are also stopped at every STRIDEth step: by the budget, by an interrupt, and by one that is overdue. */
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

typedef enum Failure { ONE_ALLOCATION, ALL_ALLOCATIONS, BUDGET, INTERRUPT, OVERDUE_INTERRUPT, FAILURE_COUNT } Failure;

static const char *const failure_names[] = {"allocation", "all allocations from", "the budget at step",
                                            "an interrupt at step", "an overdue interrupt at step"};

static void arm(VM *vm, Failure failure, uint64_t nth) {
    if (failure <= ALL_ALLOCATIONS) {
        allocator_fail_at(&vm->allocator, nth, failure == ALL_ALLOCATIONS);
    } else if (failure == BUDGET) {
        vm_set_step_budget(vm, nth);
    } else {
        vm->interrupt_once = true;
        vm_interrupt(vm);
        vm->fuel = (int32_t)nth;
        vm->interrupt_time = failure == OVERDUE_INTERRUPT ? 0 : INT64_MAX;
    }
}

/* False if the case raised something else than the failure calls for. */
static bool disarm(VM *vm, Failure failure) {
    allocator_fail_at(&vm->allocator, 0, false);
    vm_set_step_budget(vm, UINT64_MAX);
    vm->interrupted = false;
    ExceptionKind expected = failure == BUDGET ? TimeoutError : failure > BUDGET ? KeyboardInterrupt : MemoryError;
    return !vm_failed(vm) || vm_catch(vm, expected);
}

static Value find_check(VM *vm, Dict *globals) {
    return dict_get_str(globals, vm_intern_text(vm, "check"));
}

static int run_trial(VM *vm, Dict *globals, Value function, Failure failure, uint64_t nth) {
    Value check = find_check(vm, globals);
    uint64_t before = vm->allocator.system_allocations;
    arm(vm, failure, nth);
    value_release(vm, value_call(vm, function, NULL, 0, NULL));
    bool raised = vm_failed(vm);
    bool reached = failure <= ALL_ALLOCATIONS ? raised || vm->allocator.system_allocations - before >= nth : raised;
    if (!disarm(vm, failure))
        return report(vm, "another exception");
    Value arguments[] = {function, value_bool(raised)};
    value_release(vm, value_is_empty(check) ? value_call(vm, function, NULL, 0, NULL)
                                            : value_call(vm, check, arguments, 2, NULL));
    if (vm_failed(vm))
        return report(vm, "the next run failed");
    object_release(vm, globals);
    size_t leaked = vm_free(vm);
    if (leaked)
        printf("%zu bytes leaked\n", leaked);
    return leaked ? FAULT : reached ? SURVIVED : NOT_REACHED;
}

/* An overdue interrupt stops the first kernel, however late it is set for. */
enum { LAST_OVERDUE_STEP = 200 };

static bool sweep(VM *vm, Dict *globals, const DictEntry *entry, uint64_t stride) {
    const char *name = as_str(entry->key)->bytes;
    Failure end = value_is_empty(find_check(vm, globals)) ? BUDGET : FAILURE_COUNT;
    int faults = 0, trials = 0;
    for (Failure failure = ONE_ALLOCATION; failure < end; failure++) {
        bool reached = true;
        for (uint64_t nth = 1; reached && faults < MOST_FAULTS; nth += stride, trials++) {
            if (fork() == 0) {
                alarm(60);
                _exit(run_trial(vm, globals, entry->value, failure, nth));
            }
            int status = -1;
            wait(&status);
            reached = !WIFEXITED(status) || WEXITSTATUS(status) != NOT_REACHED;
            if (reached && status != 0)
                faults += printf("FAILED %s, with %s %zu\n", name, failure_names[failure], (size_t)nth) > 0;
            reached &= failure != OVERDUE_INTERRUPT || nth < LAST_OVERDUE_STEP;
        }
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
