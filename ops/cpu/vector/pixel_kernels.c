/* The build gives the table's name, the width of a vector and the width of a float; or asks for the GEMM on pairs. */
#ifndef VECTOR_BYTES
#define PIXEL_TABLE pixels_baseline_32
#define VECTOR_BYTES 16
#define REAL_BITS 32
#endif

#include "ops/cpu/vector/pixel_gemm.h"

#ifdef REALS_ARE_PAIRS
void pixels_multiply_pairs(const PixelGemm *gemm) {
    multiply(gemm);
}
#else
#include "ops/cpu/vector/pixel_depthwise.h"
#include "ops/cpu/vector/pixel_packing.h"
#include "ops/cpu/vector/pixel_pooling.h"
#if REAL_BITS == 32
#include "ops/cpu/vector/pixel_winograd.h"
#endif

const PixelKernels PIXEL_TABLE = {
    .lanes = LANES,
    .panel_width = TILE_WIDTH,
    .multiply = multiply,
    .unfold = unfold,
    .pack_filters = pack_filters,
    .convolve_channels = convolve_channels,
#ifdef HAS_PATCHES
    .convolve_patches = convolve_patches,
#endif
    .sum_channel_products = sum_channel_products,
#if REAL_BITS == 32
    .transform_filters = transform_filters,
    .transform_images = transform_images,
    .transform_sums = transform_sums,
    .spread_sums = spread_sums,
    .gather_filter = gather_filter,
#endif
    .pool = pool,
};
#endif
