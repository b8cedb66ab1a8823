#include "lang/base/arena.h"

#include <string.h>

enum { CHUNK_SIZE = 16 * 1024, ALIGNMENT = 8 };

typedef struct ArenaChunk {
    struct ArenaChunk *previous;
    size_t size;
    char bytes[];
} ArenaChunk;

static char *add_chunk(Arena *arena, size_t room) {
    ArenaChunk *chunk = memory_allocate(arena->allocator, sizeof(ArenaChunk) + room);
    if (!chunk)
        return NULL;
    *chunk = (ArenaChunk){.previous = arena->chunks, .size = sizeof(ArenaChunk) + room};
    arena->chunks = chunk;
    return chunk->bytes;
}

void *arena_allocate(Arena *arena, size_t count, size_t size) {
    size_t total;
    if (__builtin_mul_overflow(count, size, &total) || total > PTRDIFF_MAX)
        return NULL;
    total = (total + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (total > CHUNK_SIZE / 4) {
        char *alone = add_chunk(arena, total);
        return alone ? memset(alone, 0, total) : NULL;
    }
    if (!arena->next || (size_t)(arena->end - arena->next) < total) {
        char *bytes = add_chunk(arena, CHUNK_SIZE);
        if (!bytes)
            return NULL;
        arena->next = bytes;
        arena->end = bytes + CHUNK_SIZE;
    }
    arena->next += total;
    return memset(arena->next - total, 0, total);
}

void arena_free(Arena *arena) {
    while (arena->chunks) {
        ArenaChunk *chunk = arena->chunks;
        arena->chunks = chunk->previous;
        memory_free(arena->allocator, chunk, chunk->size);
    }
    arena->next = arena->end = NULL;
}
