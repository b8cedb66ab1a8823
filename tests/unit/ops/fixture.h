/* A runtime for each test, which must leak nothing. */
#pragma once

#include "tests/unit/unit.h"

#include "ops/runtime.h"

static inline int open_runtime(void **state) {
    static Allocator allocator;
    allocator_init(&allocator, true);
    return (*state = runtime_new(&allocator, &(Error){0})) == NULL;
}

static inline int close_runtime(void **state) {
    Allocator *allocator = ((Runtime *)*state)->allocator;
    runtime_free(*state);
    bool leaked = allocator->live_bytes != 0 || allocator->idle_bytes != 0;
    allocator_finish(allocator);
    return leaked;
}

#define WITH_RUNTIME(test) cmocka_unit_test_setup_teardown(test, open_runtime, close_runtime)
