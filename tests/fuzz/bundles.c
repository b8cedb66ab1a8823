/* Any file must open as a bundle or be refused, and all that an open one lists must be readable. */
#include "tensorc.h"
#include "tests/fuzz/fuzzer.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static const char path[] = "build/fuzz/input.bundle";
static const char reading[] = "import os\n"
                              "for folder, _, names in os.walk('/'):\n"
                              "    for path in [os.path.join(folder, name) for name in names]:\n"
                              "        assert len(open(path, 'rb').read()) == os.path.getsize(path)\n";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    FILE *file = fopen(path, "wb");
    tc_vm *vm;
    if (!file || fwrite(data, 1, size, file) != size || fclose(file) != 0 || tc_open(&vm) != TC_OK)
        abort();
    bool is_open = tc_open_bundle(vm, path) == TC_OK;
    if (is_open ? tc_run(vm, reading) && strcmp(tc_error_kind(vm), "RecursionError") != 0
                : strcmp(tc_error_kind(vm), "ValueError") != 0) {
        fputs(tc_error_traceback(vm), stderr);
        abort();
    }
    if (tc_close(vm) != TC_OK)
        abort();
    return 0;
}
