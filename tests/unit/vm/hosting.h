/* What the tests of the public header share. Each test gets a fresh VM, which must close with nothing leaked. */
#pragma once

#include "tensorc.h"
#include "tests/unit/unit.h"

#include <stdio.h>
#include <string.h>

static tc_vm *vm;

static inline int open_vm(void **state __attribute__((unused))) {
    return tc_open(&vm);
}

static inline int close_vm(void **state __attribute__((unused))) {
    return tc_close(vm);
}

#define HOSTED(test) cmocka_unit_test_setup_teardown(test, open_vm, close_vm)

#define assert_ok(call)                                                                                                \
    do {                                                                                                               \
        if ((call) != TC_OK)                                                                                           \
            fail_msg("%s failed:\n%s", #call, tc_error_traceback(vm));                                                 \
    } while (0)

#define assert_raises(call, kind) (assert_int_equal(call, TC_ERROR), assert_string_equal(tc_error_kind(vm), kind))
#define assert_misuse(call) assert_int_equal(call, TC_MISUSE)

static inline tc_value evaluate(const char *expression) {
    tc_value result;
    assert_ok(tc_evaluate(vm, expression, &result));
    return result;
}

static inline const char *text_of(tc_value value) {
    const char *text;
    assert_ok(tc_call(vm, evaluate("repr"), &value, 1, &value));
    assert_ok(tc_to_string(vm, value, &text, NULL));
    return text;
}

#define assert_shows(value, text) assert_string_equal(text_of(value), text)

static inline void count_release(void *counter) {
    ++*(int *)counter;
}

static inline void define(const char *name, tc_function *function, void *context) {
    tc_value value;
    assert_ok(tc_new_function(vm, name, function, context, NULL, &value));
    assert_ok(tc_set_global(vm, name, value));
}
