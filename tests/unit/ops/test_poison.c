/* AddressSanitizer must see the bounds of pooled memory, or it would miss every overrun of a tensor. */
#include "tests/unit/ops/fixture.h"

#include "lang/base/poison.h"

TEST(a_block_is_usable_up_to_its_size_until_it_is_given_back) {
#ifdef __SANITIZE_ADDRESS__
    Pool *pool = &((Runtime *)*state)->host_pool;
    for (size_t size = 1020; size >= 1000; size -= 10) {
        Block *block = pool_take(pool, size);
        char *bytes = block->address;
        assert_ptr_equal(__asan_region_is_poisoned(bytes, pool_block_size(block)), bytes + size);
        pool_give(pool, block);
        assert_true(__asan_address_is_poisoned(bytes));
    }
#else
    skip();
#endif
}

int main(void) {
    const struct CMUnitTest tests[] = {WITH_RUNTIME(a_block_is_usable_up_to_its_size_until_it_is_given_back)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
