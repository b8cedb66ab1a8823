/* Any file must load, or be refused with an ordinary error. readers.tc has the readers, and makes the first inputs. */
#include "tensorc.h"
#include "tests/fuzz/fuzzer.h"

#include <stdio.h>

static void check(tc_vm *vm, tc_status status) {
    if (status != TC_OK) {
        fputs(tc_error_traceback(vm), stderr);
        abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static tc_vm *vm;
    static tc_value read;
    if (!vm) {
        if (tc_open(&vm) != TC_OK)
            abort();
        check(vm, tc_configure(vm, TC_OPTION_FILES, 1));
        check(vm, tc_configure(vm, TC_OPTION_MEMORY_LIMIT, 256 << 20));
        check(vm, tc_run_file(vm, "tests/fuzz/readers.tc"));
        check(vm, tc_get_global(vm, "read", &read));
    }
    tc_value contents, result;
    check(vm, tc_new_bytes(vm, data, (int64_t)size, &contents));
    check(vm, tc_call(vm, read, &contents, 1, &result));
    check(vm, tc_release(vm, contents));
    check(vm, tc_release(vm, result));
    return 0;
}
