/* The Mersenne Twister, MT19937. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { TWISTER_WORDS = 624 };

typedef struct Twister {
    uint32_t words[TWISTER_WORDS];
    uint32_t position; /* Of the next word to give. At TWISTER_WORDS, all are used. */
} Twister;

void twister_seed(Twister *twister, uint32_t seed);
/* `length` is not zero. */
void twister_seed_with_key(Twister *twister, const uint32_t *key, size_t length);
void twister_refill(Twister *twister);

static inline uint32_t twister_word(Twister *twister) {
    if (twister->position >= TWISTER_WORDS)
        twister_refill(twister);
    uint32_t word = twister->words[twister->position++];
    word ^= word >> 11;
    word ^= word << 7 & 0x9d2c5680;
    word ^= word << 15 & 0xefc60000;
    return word ^ word >> 18;
}

/* In [0, 1), with 53 random bits. */
static inline double twister_fraction(Twister *twister) {
    uint64_t high = twister_word(twister) >> 5, low = twister_word(twister) >> 6;
    return (double)(int64_t)(high << 26 | low) * 0x1p-53;
}
