/* One group of one axis, run on several sets of operands. This follows group.cuh, and the definitions of ITEMS and of
 * TRANSFERS: how many of the operands lie in memory. */
#pragma once

struct Item {
    BatchItem share;
    int64_t offsets[TRANSFERS]; /* From each of the first item's operands to its own. */
};

struct BatchArguments {
    GroupArguments first;
    int64_t count;
    Item items[ITEMS];
};

/* The one that this block works on. */
DEVICE const Item &find_item(const BatchArguments &a) {
    int low = 0, high = (int)a.count - 1;
    while (low < high) {
        const int middle = (low + high + 1) >> 1;
        if (a.items[middle].share.first_block <= blockIdx.x)
            low = middle;
        else
            high = middle - 1;
    }
    return a.items[low];
}

#define FOR_EACH_IN_ITEM(point, share)                                                                                 \
    for (Index point = (Index)(blockIdx.x - share.first_block) * BLOCK_THREADS + (Index)threadIdx.x;                   \
         point < share.points; point += (Index)share.blocks * BLOCK_THREADS)
