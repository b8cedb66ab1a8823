#include "lang/base/array.h"

#include <string.h>

bool array_grow(Allocator *allocator, void *items_address, size_t *capacity, size_t count, size_t extra,
                size_t item_size) {
    size_t needed, bytes;
    if (__builtin_add_overflow(count, extra, &needed))
        return false;
    size_t grown = *capacity < 4 ? 4 : *capacity * 2;
    if (grown < needed)
        grown = needed;
    if (__builtin_mul_overflow(grown, item_size, &bytes))
        return false;

    void *items;
    memcpy(&items, items_address, sizeof items);
    items = memory_resize(allocator, items, *capacity * item_size, bytes);
    if (!items)
        return false;
    memcpy(items_address, &items, sizeof items);
    *capacity = grown;
    return true;
}
