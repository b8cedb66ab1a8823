/* The quantised matmul's inner kernels. The build gives the table's name and the width of a vector.
 *
 * A block of x is rounded to 8 bits too, so that its dot product with a block of weights is one of integers, which is
 * exact. Only then does it become a float. With blocks of 2:
 *
 *     weights  0.5 * (3, -2)      x  (1.0, 0.25), which rounds to 1/127 * (127, 32)
 *     their product is 0.5 * 1/127 * (3 * 127 - 2 * 32)
 *
 * Weights come to the instruction unsigned, as (11, 6) with a bias of 8. So the sum starts from a correction that
 * depends on x alone: -8 * (127 + 32).
 *
 * One row of x meets the weights where they lie: a vector is half of each of a few neighbouring blocks. For many rows,
 * a panel of weights is first turned, so that each lane is one column of the output, and nothing is added across. */
#ifndef QUANTIZED_TABLE
#define QUANTIZED_TABLE quantized_baseline
#define VECTOR_BYTES 16
#endif
#define REAL_BITS 32

#include "ops/cpu/vector/quantized.h"

#include "ops/cpu/vector/bytes.h"
#include "ops/layout/half.h"

enum { HALF_BLOCK = QUANTIZED_BLOCK / 2, BLOCK_VECTORS = QUANTIZED_BLOCK / LANES };

INLINE Vector floats_of(Mask integers) {
    return __builtin_convertvector(integers, Vector);
}

/* ---- Rounding x ---- */

/* As integers, so that NaN is the largest. */
INLINE Vector larger_magnitude(Vector a, Vector b) {
    return choose((Mask)a > (Mask)b, a, b);
}

INLINE void store_codes(int8_t *codes, Mask integers) {
#ifdef HAS_AVX512
    _mm_storeu_si128((__m128i *)codes, _mm512_cvtepi32_epi8((__m512i)integers));
#else
    Bools bytes = __builtin_convertvector(__builtin_convertvector(integers, VECTOR_OF(int16_t)), Bools);
    memcpy(codes, &bytes, sizeof bytes);
#endif
}

/* Gives the codes' sums, lane by lane. An infinity or a NaN shows in the scale, whatever the codes are. */
INLINE Vector round_block(RoundedBlock *rounded, const float *x, float largest) {
    const float rounder = 0x1.8p23f, inverse = largest > 0x1p-120f ? 127 / largest : 0;
    Vector sums = splat(0);
    rounded->scale = largest / 127;
    UNROLLED for (int i = 0; i < BLOCK_VECTORS; i++) {
        /* Next to `rounder` floats are whole numbers, and their low bits are the code. */
        Vector shifted = load(x + i * LANES) * inverse + rounder;
        store_codes(rounded->codes + i * LANES, (Mask)shifted);
        sums += floats_of((Mask)((Bits)shifted << 24) >> 24);
    }
    return sums;
}

/* Four at a time, which share their folds. */
static void round_blocks(RoundedBlock *rounded, const float *x, int64_t count, int bits) {
    for (int64_t first = 0; first < count; first += 4) {
        int64_t places[4];
        Vector lanes[4];
        float largest[4], sums[4];
        UNROLLED for (int j = 0; j < 4; j++) {
            places[j] = first + j < count ? first + j : first;
            const float *block = x + places[j] * QUANTIZED_BLOCK;
            lanes[j] = magnitude(load(block));
            UNROLLED for (int i = 1; i < BLOCK_VECTORS; i++) lanes[j] =
                larger_magnitude(lanes[j], magnitude(load(block + i * LANES)));
        }
        fold_four(larger_magnitude, lanes, largest);
        UNROLLED for (int j = 0; j < 4; j++) lanes[j] =
            round_block(&rounded[places[j]], x + places[j] * QUANTIZED_BLOCK, largest[j]);
        fold_four(sum_of, lanes, sums);
        UNROLLED for (int j = 0; j < 4; j++) rounded[places[j]].correction =
            -(int32_t)weight_bias(bits) * (int32_t)sums[j];
    }
}

/* The biased weights of one block in each part: the first 16, and the last. */
INLINE void load_weights(Bits halves[2], const uint8_t *block, int64_t stride, int bits) {
    Bits first = gather_parts(block + QUANTIZED_SCALE_BYTES, stride);
    if (bits == 4) {
        halves[0] = first & every_byte(15);
        halves[1] = first >> 4 & every_byte(15);
    } else {
        halves[0] = first ^ every_byte(weight_bias(bits));
        halves[1] = gather_parts(block + QUANTIZED_SCALE_BYTES + HALF_BLOCK, stride) ^ every_byte(weight_bias(bits));
    }
}

/* ---- One row ---- */

/* One block of x in each part. */
typedef struct Group {
    Bits halves[2];
    Mask corrections;
    Vector scales;
} Group;

enum { STREAMS = 4 };

/* The last group steps back to end with the row. The blocks that it has in common with the one before weigh nothing. */
INLINE int64_t group_start(int64_t wanted, int64_t blocks) {
    return wanted + PARTS <= blocks ? wanted : blocks - PARTS;
}

static void spread_row(void *spread, const RoundedBlock *row, int64_t blocks, int bits) {
    Group *group = spread;
    for (int64_t wanted = 0; wanted < blocks; wanted += PARTS, group++) {
        const int64_t start = group_start(wanted, blocks);
        Mask biases = {0};
        for (int half = 0; half < 2; half++) {
            group->halves[half] = gather_parts(row[start].codes + half * HALF_BLOCK, sizeof *row);
            biases = dot_bytes(biases, every_byte(weight_bias(bits)), group->halves[half], bits);
        }
        group->corrections = -biases;
#define LANE_SCALE(lane) row[start + (lane) / PART_LANES].scale
        group->scales = choose(first_lanes((wanted - start) * PART_LANES), splat(0), (Vector){EACH_LANE(LANE_SCALE)});
    }
}

INLINE Vector add_group(Vector sums, const Group *x, const uint8_t *blocks, int bits) {
    Bits halves[2];
    load_weights(halves, blocks, quantized_block_bytes(bits), bits);
    Mask dots = dot_bytes(dot_bytes(x->corrections, halves[0], x->halves[0], bits), halves[1], x->halves[1], bits);
    return sums + floats_of(dots) * (spread_scales(blocks, quantized_block_bytes(bits)) * x->scales);
}

/* As in dots.h, it takes one column from each quarter, so that memory is read as four long streams. */
INLINE void multiply_spread_row(const QuantizedGemm *gemm, const Group *x, float *output, int bits) {
    const int64_t blocks = gemm->blocks, row_bytes = blocks * quantized_block_bytes(bits), columns = gemm->columns;
    const int64_t quarter = (columns + STREAMS - 1) / STREAMS;
    for (int64_t first = 0; first < quarter; first++) {
        int64_t places[STREAMS];
        Vector sums[STREAMS] = {0};
        UNROLLED for (int j = 0; j < STREAMS; j++) places[j] =
            first + j * quarter < columns ? first + j * quarter : first;
        const Group *group = x;
        for (int64_t wanted = 0; wanted < blocks; wanted += PARTS, group++) {
            const uint8_t *start = gemm->weight + group_start(wanted, blocks) * quantized_block_bytes(bits);
            UNROLLED for (int j = 0; j < STREAMS; j++) sums[j] =
                add_group(sums[j], group, start + places[j] * row_bytes, bits);
        }
        float results[STREAMS];
        fold_four(sum_of, sums, results);
        UNROLLED for (int j = 0; j < STREAMS; j++) output[places[j]] = results[j];
    }
}

static void multiply_spread(const QuantizedGemm *gemm) {
    const int64_t groups = (gemm->blocks + PARTS - 1) / PARTS;
    for (int64_t row = 0; row < gemm->rows; row++) {
        const Group *x = (const Group *)gemm->x + row * groups;
        if (gemm->bits == 4)
            multiply_spread_row(gemm, x, gemm->output + row * gemm->output_stride, 4);
        else
            multiply_spread_row(gemm, x, gemm->output + row * gemm->output_stride, 8);
    }
}

/* ---- Many rows ---- */

/* A tile keeps an integer sum and a float sum for each of its vectors, in the 32 or 16 registers. */
enum { PANEL_VECTORS = 2, PANEL_WIDTH = PANEL_VECTORS * LANES, STRIP_HEIGHT = VECTOR_BYTES == 64 ? 6 : 3 };
enum { BLOCK_STEPS = QUANTIZED_BLOCK / 4 };

/* One block of each column. A step is four weights in each lane. */
typedef struct PanelBlock {
    Bits steps[BLOCK_STEPS][PANEL_VECTORS];
    Vector scales[PANEL_VECTORS];
} PanelBlock;

/* Transposes each part of four vectors. */
INLINE void turn_parts(PanelBlock *packed, int first_step, int vector, Bits lines[4][2], int half) {
    Bits even[2], odd[2];
    UNROLLED for (int i = 0; i < 2; i++) {
        even[i] = SHUFFLE(NEAR_EVEN, lines[2 * i][half], lines[2 * i + 1][half]);
        odd[i] = SHUFFLE(NEAR_ODD, lines[2 * i][half], lines[2 * i + 1][half]);
    }
    packed->steps[first_step][vector] = SHUFFLE(NEAR_EVEN, even[0], even[1]);
    packed->steps[first_step + 1][vector] = SHUFFLE(NEAR_EVEN, odd[0], odd[1]);
    packed->steps[first_step + 2][vector] = SHUFFLE(NEAR_ODD, even[0], even[1]);
    packed->steps[first_step + 3][vector] = SHUFFLE(NEAR_ODD, odd[0], odd[1]);
}

INLINE void pack_panel(PanelBlock *packed, const uint8_t *weight, int64_t blocks, int bits) {
    const int64_t row_bytes = blocks * quantized_block_bytes(bits);
    for (int vector = 0; vector < PANEL_VECTORS; vector++) {
        const uint8_t *first = weight + vector * LANES * row_bytes;
        for (int64_t block = 0; block < blocks; block++, first += quantized_block_bytes(bits)) {
            Bits lines[4][2];
            UNROLLED for (int i = 0; i < 4; i++) load_weights(lines[i], first + i * row_bytes, 4 * row_bytes, bits);
            turn_parts(&packed[block], 0, vector, lines, 0);
            turn_parts(&packed[block], BLOCK_STEPS / 2, vector, lines, 1);
#define LANE_HALF(lane) half_at(first + (lane)*row_bytes)
            packed[block].scales[vector] = from_float16((Halves){EACH_LANE(LANE_HALF)});
        }
    }
}

INLINE void add_block(Vector sums[][PANEL_VECTORS], const RoundedBlock *x, int64_t x_stride, const PanelBlock *weights,
                      int height, int bits) {
    Mask dots[STRIP_HEIGHT][PANEL_VECTORS];
    UNROLLED for (int i = 0; i < height; i++) {
        UNROLLED for (int j = 0; j < PANEL_VECTORS; j++) dots[i][j] = (Mask){0} + x[i * x_stride].correction;
    }
    STEPS_UNROLLED for (int step = 0; step < BLOCK_STEPS; step++) {
        UNROLLED for (int i = 0; i < height; i++) {
            uint32_t codes;
            memcpy(&codes, x[i * x_stride].codes + 4 * step, sizeof codes);
            UNROLLED for (int j = 0; j < PANEL_VECTORS; j++) dots[i][j] =
                dot_bytes(dots[i][j], weights->steps[step][j], (Bits){0} + codes, bits);
        }
    }
    UNROLLED for (int i = 0; i < height; i++) {
        UNROLLED for (int j = 0; j < PANEL_VECTORS; j++) sums[i][j] +=
            floats_of(dots[i][j]) * (weights->scales[j] * x[i * x_stride].scale);
    }
}

/* Meanwhile it fetches the next panel's weights, from `ahead` on, and gives how far it got. */
INLINE int64_t multiply_strip(const QuantizedGemm *gemm, const PanelBlock *packed, int64_t row, int64_t ahead,
                              int height, int bits) {
    enum { LINE_BYTES = 64, LINES_PER_BLOCK = 2 };
    const int64_t blocks = gemm->blocks, panel_bytes = PANEL_WIDTH * blocks * quantized_block_bytes(bits);
    const RoundedBlock *x = (const RoundedBlock *)gemm->x + row * blocks;
    Vector sums[STRIP_HEIGHT][PANEL_VECTORS] = {0};
    for (int64_t block = 0; block < blocks; block++) {
        for (int line = 0; line < LINES_PER_BLOCK && ahead < panel_bytes; line++, ahead += LINE_BYTES)
            __builtin_prefetch(gemm->weight + panel_bytes + ahead, 0, 2);
        add_block(sums, x + block, blocks, packed + block, height, bits);
    }
    UNROLLED for (int i = 0; i < height; i++) {
        float *output = gemm->output + (row + i) * gemm->output_stride;
        UNROLLED for (int j = 0; j < PANEL_VECTORS; j++) {
            int64_t left = gemm->columns - j * LANES;
            if (left >= LANES)
                store(output + j * LANES, sums[i][j]);
            else if (left > 0)
                store_part(output + j * LANES, sums[i][j], left);
        }
    }
    return ahead;
}

INLINE void multiply_strips(const QuantizedGemm *shared, PanelBlock *packed, int bits) {
    const QuantizedGemm gemm = *shared;
    pack_panel(packed, gemm.weight, gemm.blocks, bits);
    int64_t row = 0, ahead = 0;
    for (; row + STRIP_HEIGHT <= gemm.rows; row += STRIP_HEIGHT)
        ahead = multiply_strip(&gemm, packed, row, ahead, STRIP_HEIGHT, bits);
    for (; row + 2 <= gemm.rows; row += 2)
        ahead = multiply_strip(&gemm, packed, row, ahead, 2, bits);
    if (row < gemm.rows)
        multiply_strip(&gemm, packed, row, ahead, 1, bits);
}

static void multiply_panel(const QuantizedGemm *gemm, void *packed) {
    if (gemm->bits == 4)
        multiply_strips(gemm, packed, 4);
    else
        multiply_strips(gemm, packed, 8);
}

static void dequantize(float *restrict values, const uint8_t *restrict blocks, int64_t count, int bits) {
    for (; count > 0; count--, values += QUANTIZED_BLOCK, blocks += quantized_block_bytes(bits)) {
        const float scale = float_from_float16(half_at(blocks));
        const uint8_t *codes = blocks + QUANTIZED_SCALE_BYTES;
        if (bits == 8) {
            for (int i = 0; i < QUANTIZED_BLOCK; i++)
                values[i] = scale * (float)(int8_t)codes[i];
            continue;
        }
        for (int i = 0; i < HALF_BLOCK; i++) {
            values[i] = scale * (float)((codes[i] & 15) - 8);
            values[HALF_BLOCK + i] = scale * (float)((codes[i] >> 4) - 8);
        }
    }
}

const QuantizedKernels QUANTIZED_TABLE = {
    .group_blocks = PARTS,
    .group_bytes = sizeof(Group),
    .panel_width = PANEL_WIDTH,
    .panel_block_bytes = sizeof(PanelBlock),
    .round_blocks = round_blocks,
    .spread_row = spread_row,
    .multiply_spread = multiply_spread,
    .multiply_panel = multiply_panel,
    .dequantize = dequantize,
};
