/* The random numbers of every device. Like ../formulas.h, whose needs it shares.
 *
 * Block `i` of a draw is `philox(seed, draw, i)`. It gives elements 4i to 4i + 3 of a float32 output, or elements 2i
 * and 2i + 1 of a 64-bit one: `lane` is the element's place in its block. */
#pragma once

#include "ops/device/formulas.h"

#define PHILOX_ROUNDS 10
#define PHILOX_FIRST_MULTIPLIER 0xD2511F53u
#define PHILOX_SECOND_MULTIPLIER 0xCD9E8D57u
#define PHILOX_FIRST_KEY_STEP 0x9E3779B9u
#define PHILOX_SECOND_KEY_STEP 0xBB67AE85u

typedef struct RandomBlock {
    uint32_t words[4];
} RandomBlock;

/* Philox4x32-10. */
FORMULA RandomBlock philox(uint64_t seed, uint64_t draw, uint64_t index) {
    uint32_t a = (uint32_t)index, b = (uint32_t)(index >> 32), c = (uint32_t)draw, d = (uint32_t)(draw >> 32);
    uint32_t first_key = (uint32_t)seed, second_key = (uint32_t)(seed >> 32);
    for (int round = 0; round < PHILOX_ROUNDS; round++) {
        uint64_t first = (uint64_t)PHILOX_FIRST_MULTIPLIER * a, second = (uint64_t)PHILOX_SECOND_MULTIPLIER * c;
        a = (uint32_t)(second >> 32) ^ b ^ first_key;
        b = (uint32_t)second;
        c = (uint32_t)(first >> 32) ^ d ^ second_key;
        d = (uint32_t)first;
        first_key += PHILOX_FIRST_KEY_STEP;
        second_key += PHILOX_SECOND_KEY_STEP;
    }
    RandomBlock block = {{a, b, c, d}};
    return block;
}

FORMULA uint64_t random_bits(RandomBlock block, int lane) {
    return (uint64_t)block.words[2 * lane + 1] << 32 | block.words[2 * lane];
}

FORMULA float random_uniform_float32(RandomBlock block, int lane) {
    return (float)(block.words[lane] >> 8) / 16777216.0f;
}

FORMULA double random_uniform_float64(RandomBlock block, int lane) {
    return (double)(random_bits(block, lane) >> 11) / 9007199254740992.0;
}

/* Box and Muller's transform: a pair of lanes is a radius and an angle. */
FORMULA float random_normal_float32(RandomBlock block, int lane) {
    float radius = sqrtf(-2 * logf(1 - random_uniform_float32(block, lane & 2)));
    float angle = (float)(2 * SPECIAL_PI) * random_uniform_float32(block, lane | 1);
    return radius * (lane & 1 ? sinf(angle) : cosf(angle));
}

FORMULA double random_normal_float64(RandomBlock block, int lane) {
    double radius = sqrt(-2 * log(1 - random_uniform_float64(block, 0)));
    double angle = 2 * SPECIAL_PI * random_uniform_float64(block, 1);
    return radius * (lane ? sin(angle) : cos(angle));
}
