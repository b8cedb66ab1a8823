/* Keeps freed tensor memory for reuse, by size class: fresh pages cost more than most kernels that fill them. */
#pragma once

#include "ops/device/device.h"
#include "ops/device/pages.h"

typedef struct Block {
    void *address;
    struct Block *next;
    struct Block *other;     /* A cached block of a device has two children: see pool.c. */
    struct Derived *derived; /* What has been made of its present bytes: see derived.h. */
    int size_class;
    bool is_of_pages;
} Block;

enum { POOL_CLASS_COUNT = 8 * 56 };

/* Starts as `(Pool){.host = host}` for host memory; for a device's, `device` and `allocations` are set too. */
typedef struct Pool {
    DeviceHost *host;
    Device *device;
    uint64_t *allocations;
    size_t used_bytes, most_used_bytes, cached_bytes;
    Block *cached[POOL_CLASS_COUNT];
    Pages pages;

    struct Derived *derived;
    size_t derived_bytes;
    uint64_t kernel; /* Goes up as each kernel that could use them ends. */
} Pool;

/* At least `size` bytes, aligned for vectors, or NULL with the host's error filled. */
Block *pool_take(Pool *pool, size_t size);

size_t pool_block_size(const Block *block);

/* Whether `pool_take` would give such a block for that size. */
bool pool_block_fits(const Block *block, size_t size);

/* `block` may be NULL. */
void pool_give(Pool *pool, Block *block);

/* Gives all cached memory back to the system. */
void pool_trim(Pool *pool);
