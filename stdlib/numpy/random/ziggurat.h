/* Marsaglia and Tsang's ziggurat: a falling density is covered by layers of equal area, and nearly every draw is one
 * multiplication inside a layer. Bits are used up as numpy.random.Generator uses them. */
#pragma once

#include "stdlib/numpy/random/pcg.h"

enum { ZIGGURAT_LAYERS = 256 };

/* Layer 0 is the base with the tail, and layer 1 the top. It starts as zeros, and is filled when first used. */
typedef struct Ziggurat {
    double widths[ZIGGURAT_LAYERS], heights[ZIGGURAT_LAYERS];
    double inner_shares[ZIGGURAT_LAYERS]; /* Of each width, how much lies wholly under the density. */
} Ziggurat;

/* With `is_single`, from 32 bits. */
double ziggurat_normal(Ziggurat *ziggurat, Pcg *pcg, bool is_single);
double ziggurat_exponential(Ziggurat *ziggurat, Pcg *pcg);
