/* A quick hash for the tables of kernels and for the disk cache. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline uint64_t hash_word(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 32;
}

static inline uint64_t hash_more(uint64_t hash, const void *bytes, size_t size) {
    const char *next = bytes;
    uint64_t word;
    for (hash = hash_word(hash, size); size >= sizeof word; size -= sizeof word, next += sizeof word) {
        memcpy(&word, next, sizeof word);
        hash = hash_word(hash, word);
    }
    word = 0;
    memcpy(&word, next, size);
    return hash_word(hash, word);
}
