/* The PTX instructions ldmatrix.m8n8.x4 and mma.m16n8k16.row.col, with float32 sums. In both, a lane's number is 4
 * times its group plus its place in that group, and a register holds two 16-bit elements, the first in its low half. */
#include "ops/layout/half.h"
#include "tests/emulator/library/emulator.h"

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

typedef struct MatrixLoad {
    const uint16_t *row;
    bool transposes;
    uint32_t *pairs;
} MatrixLoad;

/* Lane 8m + r gives row r of matrix m. A lane gets, of each matrix, elements 2 place and 2 place + 1 of row `group`. */
static void load_matrices(void *const lanes[WARP]) {
    for (int lane = 0; lane < WARP; lane++) {
        const MatrixLoad *own = lanes[lane];
        for (int matrix = 0; matrix < 4; matrix++) {
            own->pairs[matrix] = 0;
            for (int half = 0; half < 2; half++) {
                int row = lane / 4, column = lane % 4 * 2 + half;
                const MatrixLoad *giver = lanes[8 * matrix + (own->transposes ? column : row)];
                own->pairs[matrix] |= (uint32_t)giver->row[own->transposes ? row : column] << 16 * half;
            }
        }
    }
}

EXPORT void emulator_ldmatrix(const void *row, bool transposes, uint32_t pairs[4]) {
    check_shared(row, 16);
    meet_warp(&(MatrixLoad){row, transposes, pairs}, load_matrices);
}

typedef struct Product {
    bool is_bfloat16;
    float *sums;
    const uint32_t *a;
    uint32_t b[2];
} Product;

static float element_of(const Product *own, const uint32_t *pairs, int i) {
    uint16_t bits = pairs[i / 2] >> 16 * (i % 2);
    return own->is_bfloat16 ? float_from_bfloat16(bits) : float_from_float16(bits);
}

static void multiply_matrices(void *const lanes[WARP]) {
    float a[16][16], b[16][8], c[16][8] = {{0}};
    for (int lane = 0; lane < WARP; lane++) {
        const Product *own = lanes[lane];
        int group = lane / 4, pair = lane % 4 * 2;
        for (int i = 0; i < 8; i++)
            a[group + (i & 2 ? 8 : 0)][pair + (i & 1) + (i & 4 ? 8 : 0)] = element_of(own, own->a, i);
        for (int i = 0; i < 4; i++)
            b[pair + (i & 1) + (i & 2 ? 8 : 0)][group] = element_of(own, own->b, i);
    }
    for (int row = 0; row < 16; row++)
        for (int k = 0; k < 16; k++)
            for (int column = 0; column < 8; column++)
                c[row][column] += a[row][k] * b[k][column];
    for (int lane = 0; lane < WARP; lane++)
        for (int i = 0; i < 4; i++)
            ((Product *)lanes[lane])->sums[i] += c[lane / 4 + (i & 2 ? 8 : 0)][lane % 4 * 2 + (i & 1)];
}

EXPORT void emulator_mma(bool is_bfloat16, float sums[4], const uint32_t a[4], uint32_t b0, uint32_t b1) {
    meet_warp(&(Product){is_bfloat16, sums, a, {b0, b1}}, multiply_matrices);
}
