/* Shows AddressSanitizer the bounds of memory that is kept for reuse, all of which it would take to be in use. */
#pragma once

#include <stddef.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#endif

/* Of a block of `size` bytes, only the first `usable` may be touched from now on. Gives the block, which may be NULL.
 */
static inline void *poison_beyond(void *block, size_t usable, size_t size) {
    if (block) {
        ASAN_POISON_MEMORY_REGION(block, size);
        ASAN_UNPOISON_MEMORY_REGION(block, usable);
    }
    return block;
}
