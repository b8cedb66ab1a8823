/* The quantised matmul, against a plain loop over the blocks. */
#include "tests/unit/cpu/fixture.h"

static Sample random_blocks(int bits, int64_t columns, int64_t blocks) {
    const int64_t block_bytes = quantized_block_bytes(bits);
    Sample weight = sample_of(DTYPE_UINT8, 3, (int64_t[]){columns, blocks, block_bytes}, DENSE);
    for (char *block = weight.address; block < weight.address + count_of(&weight); block += block_bytes) {
        set_value(DTYPE_FLOAT16, block, (double)(random_below(5) - 2) / 2);
        for (int64_t i = QUANTIZED_SCALE_BYTES; i < block_bytes; i++)
            block[i] = (char)ONE_OF(random_below(256), random_below(256), 128, 127);
    }
    return weight;
}

static double weight_at(const Sample *weight, int64_t column, int64_t k) {
    const char *block = element_at(weight, (int64_t[]){column, k / QUANTIZED_BLOCK, 0});
    const uint8_t *codes = (const uint8_t *)block + QUANTIZED_SCALE_BYTES;
    int64_t place = k % QUANTIZED_BLOCK;
    int code = weight->sizes[2] == 34 ? (int8_t)codes[place] : (codes[place % 16] >> place / 16 * 4 & 15) - 8;
    return creal(value_at(DTYPE_FLOAT16, block)) * code;
}

/* Whole numbers that reach 127 in each block are their own codes. A quarter more must round away. */
static Sample random_x(int64_t rows, int64_t depth) {
    Sample x = sample_of(DTYPE_FLOAT32, 2, (int64_t[]){rows, depth}, DENSE);
    float *values = (float *)x.address;
    for (int64_t i = 0; i < rows * depth; i++)
        values[i] = (float)ONE_OF(random_below(9) - 4, random_below(253) - 126) + (float)(random_below(3) - 1) / 4;
    for (int64_t i = 0; i < rows * depth; i += QUANTIZED_BLOCK)
        values[i + random_below(QUANTIZED_BLOCK)] = (float)ONE_OF(127, -127);
    return x;
}

static void check_product(int bits, int64_t rows, int64_t columns, int64_t blocks) {
    const int64_t depth = blocks * QUANTIZED_BLOCK;
    Sample weight = random_blocks(bits, columns, blocks), x = random_x(rows, depth);
    Sample output = sample_of(DTYPE_FLOAT32, 2, (int64_t[]){rows, columns}, DENSE);
    RUN(PRIMITIVE_QUANTIZED_MATMUL, NULL, &output, x, weight);
    for (int64_t n = rows * columns - 1; n >= 0; n -= 1 + random_below(1 + rows * columns * depth / 10000)) {
        double sum = 0;
        for (int64_t k = 0; k < depth; k++)
            sum += round(nth_real(&x, n / columns * depth + k)) * weight_at(&weight, n % columns, k);
        assert_element(&output, n, sum, 0);
    }
    free_samples();
}

TEST(products_are_exact_once_x_is_rounded) {
    for (int round = 0; round < 150; round++)
        check_product((int)ONE_OF(4, 8), ONE_OF(1, 1, 2, 3, 4, 7, 17), ONE_OF(1, 3, 16, 33, 70), 1 + random_below(9));
    for (int bits = 4; bits <= 8; bits += 4) {
        check_product(bits, 1, 1001, 18);
        check_product(bits, 400, 70, 5);
    }
}

TEST(a_nan_or_an_infinity_spoils_its_own_row_alone) {
    for (int64_t rows = 3; rows <= 6; rows += 3) {
        Sample weight = random_blocks(8, 5, 6), x = random_x(rows, (int64_t)6 * QUANTIZED_BLOCK);
        Sample output = sample_of(DTYPE_FLOAT32, 2, (int64_t[]){rows, 5}, DENSE);
        set_value(DTYPE_FLOAT32, element_at(&x, (int64_t[]){0, 77}), NAN);
        set_value(DTYPE_FLOAT32, element_at(&x, (int64_t[]){1, 190}), -INFINITY);
        RUN(PRIMITIVE_QUANTIZED_MATMUL, NULL, &output, x, weight);
        for (int64_t n = 0; n < rows * 5; n++)
            assert_int_equal(isfinite(nth_real(&output, n)) != 0, n >= 10);
    }
}

TEST(dequantizing_gives_each_weight) {
    for (int bits = 4; bits <= 8; bits += 4) {
        Sample weight = random_blocks(bits, 100, 3), values = sample_of(DTYPE_FLOAT32, 2, (int64_t[]){100, 96}, DENSE);
        RUN(PRIMITIVE_DEQUANTIZE, NULL, &values, weight);
        for (int64_t n = 0; n < count_of(&values); n++)
            assert_element(&values, n, weight_at(&weight, n / 96, n % 96), 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DEVICE_TEST(products_are_exact_once_x_is_rounded),
        DEVICE_TEST(a_nan_or_an_infinity_spoils_its_own_row_alone),
        DEVICE_TEST(dequantizing_gives_each_weight),
    };
    return run_on_each_set(tests, COUNT_OF(tests));
}
