/* O'Neill's PCG64, the generator beneath numpy.random.Generator: a 128-bit congruential state, folded and rotated. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct Pcg {
    uint64_t state[2], increment[2]; /* The low half first. */
    uint32_t has_half, half;         /* What is left of a number that was cut into two words. */
} Pcg;

static inline uint64_t pcg_next(Pcg *pcg) {
    const unsigned __int128 multiplier = (unsigned __int128)0x2360ED051FC65DA4u << 64 | 0x4385DF649FCCF645u;
    unsigned __int128 state = (unsigned __int128)pcg->state[1] << 64 | pcg->state[0];
    state = state * multiplier + ((unsigned __int128)pcg->increment[1] << 64 | pcg->increment[0]);
    pcg->state[0] = (uint64_t)state;
    pcg->state[1] = (uint64_t)(state >> 64);
    uint64_t folded = pcg->state[0] ^ pcg->state[1], turn = pcg->state[1] >> 58;
    return folded >> turn | folded << (-turn & 63);
}

static inline uint32_t pcg_word(Pcg *pcg) {
    if (pcg->has_half) {
        pcg->has_half = false;
        return pcg->half;
    }
    uint64_t bits = pcg_next(pcg);
    pcg->has_half = true;
    pcg->half = (uint32_t)(bits >> 32);
    return (uint32_t)bits;
}

/* In [0, 1). */
static inline double pcg_fraction(Pcg *pcg) {
    return (double)(pcg_next(pcg) >> 11) * 0x1p-53;
}
