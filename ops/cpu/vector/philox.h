/* The generator of ops/device/formulas/random.h, for a vector of blocks at a time. Lanes are 64 bits wide, and hold
 * a word in their low half. */
#pragma once

#include "ops/cpu/vector/vector.h"
#include "ops/device/formulas/random.h"

#define LANE_OF_FIRST_HALVES(lane) ((lane) / 2 + (lane) % 2 * LANES)
#define LANE_OF_SECOND_HALVES(lane) (LANE_OF_FIRST_HALVES(lane) + LANES / 2)

static void fill_random(uint64_t *words, uint64_t seed, uint64_t draw, uint64_t first, int64_t count) {
    Bits index = (Bits){EACH_LANE(LANE_ITSELF)} + first;
    for (; count > 0; count -= LANES, index += LANES, words += 2 * LANES) {
        Bits a = index, b = index >> 32, c = (Bits){0} + draw, d = c >> 32;
        UNROLLED for (uint64_t round = 0; round < PHILOX_ROUNDS; round++) {
            Bits left = (Bits)MULTIPLY_LOW_HALVES(a, (Bits){0} + PHILOX_FIRST_MULTIPLIER);
            Bits right = (Bits)MULTIPLY_LOW_HALVES(c, (Bits){0} + PHILOX_SECOND_MULTIPLIER);
            a = right >> 32 ^ b ^ (seed + round * PHILOX_FIRST_KEY_STEP);
            b = right;
            c = left >> 32 ^ d ^ ((seed >> 32) + round * PHILOX_SECOND_KEY_STEP);
            d = left;
        }
        Bits low = (a & UINT32_MAX) | b << 32, high = (c & UINT32_MAX) | d << 32;
        store((Real *)words, (Vector)SHUFFLE(LANE_OF_FIRST_HALVES, low, high));
        store((Real *)words + LANES, (Vector)SHUFFLE(LANE_OF_SECOND_HALVES, low, high));
    }
}
