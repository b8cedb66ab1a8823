/* A growable array of any type. `Array(int) numbers = {0}` is empty and owns nothing.
 * The macros evaluate `array` more than once. Those that grow it give false, and change nothing, when memory is out. */
#pragma once

#include "lang/base/allocator.h"

#define Array(Item)                                                                                                    \
    struct {                                                                                                           \
        Item *items;                                                                                                   \
        size_t count, capacity;                                                                                        \
    }

/* Makes room for `extra` more items. */
#define array_reserve(allocator, array, extra)                                                                         \
    (LIKELY((array)->capacity - (array)->count >= (size_t)(extra)) ||                                                  \
     array_grow(allocator, &(array)->items, &(array)->capacity, (array)->count, extra, sizeof *(array)->items))

#define array_push(allocator, array, ...)                                                                              \
    (array_reserve(allocator, array, 1) && ((array)->items[(array)->count] = (__VA_ARGS__), (array)->count++, true))

#define array_free(allocator, array)                                                                                   \
    (memory_free(allocator, (array)->items, (array)->capacity * sizeof *(array)->items), (array)->items = NULL,        \
     (void)((array)->count = (array)->capacity = 0))

MUST_CHECK bool array_grow(Allocator *allocator, void *items_address, size_t *capacity, size_t count, size_t extra,
                           size_t item_size);
