#include "lang/syntax/table.h"

#include <string.h>

static uint32_t hash_key(const char *key, size_t length) {
    uint64_t hash = length;
    for (size_t at = 0; at < length; at += 8) {
        uint64_t word = 0;
        memcpy(&word, key + at, length - at < 8 ? length - at : 8);
        hash = (hash ^ word) * 0x9e3779b97f4a7c15;
        hash ^= hash >> 32;
    }
    return hash * 0x9e3779b97f4a7c15 >> 32;
}

static TableEntry *find_hashed(const Table *table, const void *key, size_t length, uint32_t hash) {
    TableEntry *entry = table->count ? table->buckets[hash & (table->capacity - 1)] : NULL;
    while (entry && (entry->hash != hash || entry->length != length || memcmp(entry->key, key, length) != 0))
        entry = entry->next;
    return entry;
}

TableEntry *table_find(const Table *table, const void *key, size_t length) {
    return find_hashed(table, key, length, hash_key(key, length));
}

static void link_entry(Table *table, TableEntry *entry) {
    TableEntry **bucket = &table->buckets[entry->hash & (table->capacity - 1)];
    entry->next = *bucket;
    *bucket = entry;
    table->count++;
}

static bool grow(Table *table, Arena *arena) {
    Table larger = {.capacity = table->capacity ? 4 * table->capacity : 16};
    larger.buckets = arena_allocate(arena, larger.capacity, sizeof *larger.buckets);
    if (!larger.buckets)
        return false;
    for (uint32_t i = 0; i < table->capacity; i++)
        for (TableEntry *entry = table->buckets[i], *next; entry; entry = next) {
            next = entry->next;
            link_entry(&larger, entry);
        }
    *table = larger;
    return true;
}

TableEntry *table_enter(Table *table, Arena *arena, const void *key, size_t length) {
    uint32_t hash = hash_key(key, length);
    TableEntry *entry = find_hashed(table, key, length, hash);
    if (entry)
        return entry;
    if (table->count == table->capacity && !grow(table, arena))
        return NULL;
    entry = arena_allocate(arena, 1, sizeof *entry + length + 1);
    if (!entry)
        return NULL;
    entry->hash = hash;
    entry->length = length;
    memcpy(entry->key, key, length);
    link_entry(table, entry);
    return entry;
}
