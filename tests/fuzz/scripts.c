/* Any script, under a host's limits, must end, and leave a VM that frees without a leak. */
#include "tests/fuzz/fuzzer.h"
#include "vm/interpreter/import.h"
#include "vm/types/types.h"

static void discard_output(void *context UNUSED, Stream stream UNUSED, const char *bytes UNUSED, size_t length UNUSED) {
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Allocator allocator;
    allocator_init(&allocator, false);
    allocator.limit = 4 << 20;
    VM *vm = vm_new(&allocator, NULL);
    if (!vm)
        abort();
    vm->write = discard_output;
    /* Instrumented and unoptimised, one frame of the interpreter is more than its reserve. */
    vm->c_stack_limit = 4 << 20;
    vm_mark_stack(vm);
    vm_set_step_budget(vm, 5000);
    vm_set_recursion_limit(vm, 100);
    Code *code = vm_compile(vm, (const char *)data, size, "fuzz.tc", COMPILE_MODULE);
    Dict *globals = code ? dict_new(vm) : NULL;
    /* Some inputs also meet an allocation that fails. */
    if (size % 4 == 0 && size)
        allocator_fail_at(&vm->allocator, 1 + data[size / 2] + size % 256, size % 8 == 0);
    if (globals) {
        Value result = code_run(vm, code, globals, VALUE_EMPTY);
        if (value_is_empty(result) != vm_failed(vm) || vm->frame || vm->depth_left != vm->recursion_limit)
            abort();
        value_release(vm, result);
    }
    object_release(vm, globals);
    object_release(vm, code);
    if (vm_free(vm))
        abort();
    return 0;
}
