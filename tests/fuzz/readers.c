/* Any file must load, or be refused with an ordinary error. readers.tc has the readers, and makes the first inputs. */
#include "tensorc.h"
#include "tests/fuzz/fuzzer.h"

#include <stdio.h>
#include <string.h>

enum { STEPS_PER_USE = 20000 };

/* All inputs share it, since the readers take seconds to start. */
static tc_vm *vm;

static void check(tc_status status) {
    if (status != TC_OK) {
        fputs(tc_error_traceback(vm), stderr);
        abort();
    }
}

/* LeakSanitizer can miss what a live VM has lost, but the VM counts it. */
static void check_for_leaks(void) {
    if (tc_close(vm) != TC_OK) {
        fputs("an input leaked\n", stderr);
        abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static tc_value read;
    if (!vm) {
        if (tc_open(&vm) != TC_OK || atexit(check_for_leaks) != 0)
            abort();
        check(tc_configure(vm, TC_OPTION_FILES, 1));
        check(tc_configure(vm, TC_OPTION_MEMORY_LIMIT, 256 << 20));
        check(tc_run_file(vm, "tests/fuzz/readers.tc"));
        check(tc_get_global(vm, "read", &read));
    }
    tc_value contents, use, result;
    check(tc_new_bytes(vm, data, (int64_t)size, &contents));
    check(tc_call(vm, read, &contents, 1, &use));
    check(tc_release(vm, contents));

    /* A damaged model that loads may raise anything when it runs, or never end. Only SystemError is a fault. */
    check(tc_configure(vm, TC_OPTION_STEP_BUDGET, STEPS_PER_USE));
    tc_status status = tc_call(vm, use, NULL, 0, &result);
    if (status == TC_OK)
        check(tc_release(vm, result));
    else if (strcmp(tc_error_kind(vm), "SystemError") == 0)
        check(status);
    check(tc_configure(vm, TC_OPTION_STEP_BUDGET, 0));
    check(tc_release(vm, use));
    return 0;
}
