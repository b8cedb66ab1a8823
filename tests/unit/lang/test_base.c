#include "tests/unit/unit.h"

#include "lang/base/arena.h"
#include "lang/base/array.h"
#include "lang/base/buffer.h"
#include "lang/base/error.h"

#include <string.h>

TEST(live_bytes_are_exact) {
    Allocator allocator;
    allocator_init(&allocator, true);
    char *block = memory_allocate(&allocator, 24);
    memcpy(block, "kept", 5);
    block = memory_resize(&allocator, block, 24, 4000);
    block = memory_resize(&allocator, block, 4000, 2000);
    assert_string_equal(block, "kept");
    assert_int_equal(allocator.live_bytes, 2000);
    memory_free(&allocator, block, 2000);
    allocator_finish(&allocator);
    assert_int_equal(allocator.live_bytes, 0);
    assert_int_equal(allocator.system_bytes, 0);
}

TEST(failure_comes_once_or_lasts) {
    Allocator allocator;
    allocator_init(&allocator, false);
    for (int lasting = 0; lasting < 2; lasting++) {
        allocator_fail_at(&allocator, 2, lasting);
        for (int nth = 1; nth <= 3; nth++) {
            void *block = memory_allocate(&allocator, 8);
            assert_int_equal(block == NULL, nth == 2 || (nth == 3 && lasting));
            memory_free(&allocator, block, 8);
        }
    }
}

TEST(limit_and_overflow_are_refused) {
    Allocator allocator;
    allocator_init(&allocator, false);
    assert_null(memory_allocate_zeroed(&allocator, SIZE_MAX / 2, 4));
    allocator.limit = 1000;
    assert_null(memory_allocate(&allocator, 1001));
    void *block = memory_allocate(&allocator, 1000);
    assert_non_null(block);
    memory_free(&allocator, block, 1000);
}

TEST(containers_grow_and_give_everything_back) {
    Allocator allocator;
    allocator_init(&allocator, false);
    Array(int) squares = {0};
    Arena arena = {.allocator = &allocator};
    for (int i = 0; i < 1000; i++) {
        assert_true(array_push(&allocator, &squares, i * i));
        assert_non_null(arena_allocate(&arena, i, 9));
    }
    assert_int_equal(squares.items[999], 998001);
    array_free(&allocator, &squares);
    arena_free(&arena);
    assert_int_equal(allocator.live_bytes, 0);
}

TEST(a_failed_buffer_stays_failed) {
    Allocator allocator;
    allocator_init(&allocator, false);
    Buffer buffer = {.allocator = &allocator};
    buffer_printf(&buffer, "%d items", 3);
    allocator_fail_at(&allocator, 1, false);
    buffer_printf(&buffer, "%1000s", "");
    buffer_append_byte(&buffer, '!');
    assert_true(buffer.failed);
    assert_string_equal(buffer.bytes, "3 items");
    buffer_free(&buffer);
}

TEST(a_long_message_is_cut_between_characters) {
    Error error;
    error_set(&error, ERROR_VALUE, "%*s\xC3\xA9", ERROR_MESSAGE_SIZE - 2, "");
    assert_int_equal(strlen(error.message), ERROR_MESSAGE_SIZE - 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(live_bytes_are_exact),           cmocka_unit_test(failure_comes_once_or_lasts),
        cmocka_unit_test(limit_and_overflow_are_refused), cmocka_unit_test(containers_grow_and_give_everything_back),
        cmocka_unit_test(a_failed_buffer_stays_failed),   cmocka_unit_test(a_long_message_is_cut_between_characters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
