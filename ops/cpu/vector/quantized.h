/* The inner kernels of the quantised matmul. quantized.c is built once for each kind of integer dot product. */
#pragma once

#include "ops/device/attributes.h"

/* A block of x, rounded to 8 bits: its values are near `codes` times `scale`. */
typedef struct RoundedBlock {
    int8_t codes[QUANTIZED_BLOCK];
    float scale;
    int32_t correction; /* What takes the weights' bias out of a dot product with these codes. */
} RoundedBlock;

/* Some rows of x against some rows of the weight, which give as many columns of the output. */
typedef struct QuantizedGemm {
    int bits;
    int64_t rows, columns, blocks; /* A row of either has `blocks` blocks. */
    const void *x;
    const uint8_t *weight;
    float *output;
    int64_t output_stride;
} QuantizedGemm;

typedef struct QuantizedKernels {
    int group_blocks, group_bytes; /* A spread row is made of groups of blocks. */
    int panel_width, panel_block_bytes;

    void (*round_blocks)(RoundedBlock *rounded, const float *x, int64_t count, int bits);

    /* For a row or two, of at least one group: lays a row out as the weight's blocks are read, and multiplies it. */
    void (*spread_row)(void *spread, const RoundedBlock *row, int64_t blocks, int bits);
    void (*multiply_spread)(const QuantizedGemm *gemm);

    /* For rows of RoundedBlocks, and one panel of columns, which it first packs. It reads a whole panel's weights. */
    void (*multiply_panel)(const QuantizedGemm *gemm, void *packed);

    void (*dequantize)(float *values, const uint8_t *blocks, int64_t count, int bits);
} QuantizedKernels;

extern const QuantizedKernels quantized_baseline, quantized_avx2, quantized_vnni;
