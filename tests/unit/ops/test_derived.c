/* What is derived from a tensor's memory: when it is kept, and when it goes. */
#include "tests/unit/ops/fixture.h"

#include "ops/device/derived.h"
#include "ops/primitives/shorthand.h"
#include "ops/tensor/data.h"
#include "ops/variable/variable.h"

enum { SIZE = 1 << 20 };

static Derived *find(Runtime *runtime, Tensor *source, int64_t key) {
    assert_non_null(tensor_read(runtime, source));
    return derived_find(&runtime->host_pool, source->data->host_block, &key, 1, SIZE);
}

TEST(it_is_kept_from_the_second_request_until_a_write) {
    Runtime *runtime = *state;
    Variable variable = {.value = tensor_iota(runtime, &(Shape){1, {1000}})};
    View element = {.kind = VIEW_SLICE, .starts = {3}};
    for (runtime->recording_depth = 0; runtime->recording_depth < 2; runtime->recording_depth++) {
        const void *address = tensor_read(runtime, variable.value);
        assert_null(find(runtime, variable.value, 1));
        assert_null(find(runtime, variable.value, 2));
        find(runtime, variable.value, 1)->is_filled = true;
        assert_true(find(runtime, variable.value, 1)->is_filled);
        assert_false(find(runtime, variable.value, 2)->is_filled);

        assert_true(variable_write(runtime, &variable, &element, CONSTANT(DTYPE_INT64, 10), COMBINE_ADD));
        assert_ptr_equal(tensor_read(runtime, variable.value), address);
        assert_int_equal(runtime->host_pool.derived_bytes, 0);
    }
    variable_clear(runtime, &variable);
}

TEST(it_gives_way_under_the_limit_unless_the_running_kernel_has_it) {
    Runtime *runtime = *state;
    Allocator *allocator = runtime->allocator;
    Tensor *source = KEEP(tensor_iota(runtime, &(Shape){1, {1000}}));
    find(runtime, source, 1);
    size_t in_use = memory_in_use(allocator);
    find(runtime, source, 1)->is_filled = true;
    assert_in_range(memory_in_use(allocator), in_use, in_use + sizeof(Block)); /* Its record counts. */

    allocator->limit = allocator->system_bytes + SIZE / 2;
    assert_null(pool_take(&runtime->host_pool, SIZE));
    assert_true(find(runtime, source, 1)->is_filled);
    runtime->host_pool.kernel++;
    Block *block = pool_take(&runtime->host_pool, SIZE);
    assert_non_null(block);
    assert_null(find(runtime, source, 1));
    pool_give(&runtime->host_pool, block);
}

TEST(one_source_keeps_only_a_few) {
    Runtime *runtime = *state;
    Tensor *source = KEEP(tensor_iota(runtime, &(Shape){1, {1000}}));
    for (int64_t key = 0; key < 100; key++, runtime->host_pool.kernel++) {
        find(runtime, source, key);
        assert_non_null(find(runtime, source, key));
    }
    assert_int_equal(runtime->host_pool.derived_bytes, 8 * SIZE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_RUNTIME(it_is_kept_from_the_second_request_until_a_write),
        WITH_RUNTIME(it_gives_way_under_the_limit_unless_the_running_kernel_has_it),
        WITH_RUNTIME(one_source_keeps_only_a_few),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
