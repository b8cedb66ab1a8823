/* Many small blocks that all die together, such as the nodes of a syntax tree. */
#pragma once

#include "lang/base/allocator.h"

/* Starts as `(Arena){.allocator = allocator}`. */
typedef struct Arena {
    Allocator *allocator;
    struct ArenaChunk *chunks;
    char *next, *end;
} Arena;

/* `count * size` zero bytes, aligned for pointers and doubles, or NULL. */
MUST_CHECK void *arena_allocate(Arena *arena, size_t count, size_t size);

/* Frees every block. The arena can then be used again. */
void arena_free(Arena *arena);
