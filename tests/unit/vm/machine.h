/* A bare VM, with no library, for the tests of its insides. */
#pragma once

#include "tests/unit/unit.h"
#include "vm/interpreter/import.h"
#include "vm/types/types.h"

static inline VM *machine_new(void) {
    Allocator allocator;
    allocator_init(&allocator, false);
    VM *vm = vm_new(&allocator, NULL);
    assert_non_null(vm);
    return vm;
}

/* Runs the text in fresh globals. On failure the exception is left pending. */
static inline bool machine_run(VM *vm, const char *text) {
    Code *code = vm_compile(vm, text, strlen(text), "test.tc", COMPILE_MODULE);
    Dict *globals = code ? dict_new(vm) : NULL;
    if (globals)
        value_release(vm, code_run(vm, code, globals, VALUE_EMPTY));
    object_release(vm, globals);
    object_release(vm, code);
    return !vm_failed(vm);
}

static inline void machine_expect_success(VM *vm, const char *text) {
    if (machine_run(vm, text))
        return;
    Value shown = value_repr(vm, value_object(vm_take_exception(vm)));
    fail_msg("%s", value_is_empty(shown) ? "an exception with no text" : as_str(shown)->bytes);
}

static inline void machine_expect_error(VM *vm, const char *text, ExceptionKind kind) {
    assert_false(machine_run(vm, text));
    assert_true(vm_catch(vm, kind));
}
