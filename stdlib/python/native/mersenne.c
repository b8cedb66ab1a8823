#include "stdlib/python/native/mersenne.h"

enum { MIDDLE = 397 };

static uint32_t folded(uint32_t word) {
    return word ^ word >> 30;
}

void twister_seed(Twister *twister, uint32_t seed) {
    twister->words[0] = seed;
    for (uint32_t i = 1; i < TWISTER_WORDS; i++)
        twister->words[i] = 1812433253 * folded(twister->words[i - 1]) + i;
    twister->position = TWISTER_WORDS;
}

/* Seeding walks the words in a ring that leaves out the first, which mirrors the last. */
static uint32_t next_in_ring(uint32_t *words, uint32_t at) {
    if (at + 1 < TWISTER_WORDS)
        return at + 1;
    words[0] = words[at];
    return 1;
}

void twister_seed_with_key(Twister *twister, const uint32_t *key, size_t length) {
    uint32_t *words = twister->words, at = 1;
    twister_seed(twister, 19650218);
    for (size_t step = 0; step < length || step < TWISTER_WORDS; step++, at = next_in_ring(words, at))
        words[at] = (words[at] ^ folded(words[at - 1]) * 1664525) + key[step % length] + (uint32_t)(step % length);
    for (size_t step = 1; step < TWISTER_WORDS; step++, at = next_in_ring(words, at))
        words[at] = (words[at] ^ folded(words[at - 1]) * 1566083941) - at;
    words[0] = 0x80000000;
}

static uint32_t twisted(uint32_t word, uint32_t next, uint32_t distant) {
    uint32_t joined = (word & 0x80000000) | (next & 0x7fffffff);
    return distant ^ joined >> 1 ^ (-(joined & 1) & 0x9908b0df);
}

void twister_refill(Twister *twister) {
    uint32_t *words = twister->words;
    int i = 0;
    for (; i < TWISTER_WORDS - MIDDLE; i++)
        words[i] = twisted(words[i], words[i + 1], words[i + MIDDLE]);
    for (; i < TWISTER_WORDS - 1; i++)
        words[i] = twisted(words[i], words[i + 1], words[i + MIDDLE - TWISTER_WORDS]);
    words[i] = twisted(words[i], words[0], words[MIDDLE - 1]);
    twister->position = 0;
}
