/* A hash table from byte strings to pointers or numbers, in an arena. The compiler uses it for names, symbols and
 * constants. */
#pragma once

#include "lang/base/arena.h"

typedef struct TableEntry {
    struct TableEntry *next;
    union {
        void *value;
        size_t index;
    };
    uint32_t hash, length;
    char key[]; /* A zero byte follows it. */
} TableEntry;

/* Starts as `{0}`, and dies with its arena. */
typedef struct Table {
    TableEntry **buckets;
    uint32_t count, capacity;
} Table;

TableEntry *table_find(const Table *table, const void *key, size_t length);

/* Finds the entry, or adds one whose value is zero. Entries never move. Gives NULL when memory is out. */
MUST_CHECK TableEntry *table_enter(Table *table, Arena *arena, const void *key, size_t length);
