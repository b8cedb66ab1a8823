/* The kernels that work along an axis: reductions, scans, sorts and indexing. */
#include "tests/unit/cpu/fixture.h"

static double complex combined(Combine combine, double complex a, double complex b) {
    switch (combine) {
    case COMBINE_ADD: return a + b;
    case COMBINE_MULTIPLY: return a * b;
    case COMBINE_MAXIMUM: return isnan(creal(a)) || creal(a) > creal(b) ? a : b;
    case COMBINE_MINIMUM: return isnan(creal(a)) || creal(a) < creal(b) ? a : b;
    default: return b;
    }
}

static Dtype random_dtype(int count) {
    return random_below(2) ? DTYPE_FLOAT32 : (Dtype)random_below(count);
}

static int random_shape(int64_t sizes[4], bool is_large) {
    int rank = 1 + (int)random_below(4);
    for (int axis = 0; axis < rank; axis++)
        sizes[axis] = rank > 2 ? ONE_OF(1, 2, 3, 9) : ONE_OF(1, 3, 17, 70);
    if (is_large)
        sizes[random_below(rank)] = 1, sizes[random_below(rank)] = larger(130, 70000 / product_of(sizes, rank));
    return rank;
}

/* Products are of ones and minus ones, which stay exact. */
static Combine prepare_values(const Sample *sample) {
    Combine combine = 1 + random_below(dtype_is_complex(sample->dtype) ? 2 : 4);
    for (int64_t n = 0; combine == COMBINE_MULTIPLY && n < count_of(sample); n++)
        set_value(sample->dtype, nth_element(sample, n), dtype_kind(sample->dtype) > KIND_UNSIGNED ? ONE_OF(-1, 1) : 1);
    if (dtype_is_float(sample->dtype) && combine > COMBINE_MULTIPLY && random_below(2))
        set_value(sample->dtype, nth_element(sample, random_below(count_of(sample))), NAN);
    return combine;
}

TEST(reductions_match_a_plain_loop) {
    for (int round = 0; round < 700; round++) {
        int64_t sizes[4], kept[4], index[MAX_RANK] = {0};
        int rank = random_shape(sizes, round % 14 == 0);
        Sample input = sample_of(random_dtype(DTYPE_COUNT), rank, sizes, random_below(3));
        ReduceAttributes attributes = {(AxisSet)random_below(1 << rank), prepare_values(&input), true, input.dtype};
        for (int axis = 0; axis < rank; axis++)
            kept[axis] = attributes.axes >> axis & 1 ? 1 : sizes[axis];
        Sample output = sample_of(input.dtype, rank, kept, DENSE),
               wanted = sample_of(DTYPE_COMPLEX128, rank, kept, DENSE);
        RUN(PRIMITIVE_REDUCE, &attributes, &output, input);
        for (int64_t n = 0; n < count_of(&input); n++, index_advance(index, sizes, rank)) {
            int64_t place[MAX_RANK];
            for (int axis = 0; axis < rank; axis++)
                place[axis] = index[axis] % kept[axis];
            double complex *total = (double complex *)element_at(&wanted, place),
                           value = value_at(input.dtype, element_at(&input, index));
            *total = memcmp(place, index, (size_t)rank * sizeof *index) ? combined(attributes.combine, *total, value)
                                                                        : value;
        }
        for (int64_t n = 0; n < count_of(&output); n++)
            assert_element(&output, n, value_at(wanted.dtype, nth_element(&wanted, n)), 0);
        free_samples();
    }
}

TEST(empty_sums_are_zero_and_empty_products_one) {
    Sample input = sample_of(DTYPE_FLOAT16, 2, (int64_t[]){3, 0}, DENSE),
           output = sample_of(DTYPE_FLOAT16, 1, input.sizes, DENSE);
    for (Combine combine = COMBINE_ADD; combine <= COMBINE_MULTIPLY; combine++) {
        RUN(PRIMITIVE_REDUCE, &((ReduceAttributes){2, combine, false, output.dtype}), &output, input);
        assert_element(&output, 2, combine == COMBINE_MULTIPLY, 0);
    }
}

TEST(long_sums_stay_accurate) {
    for (int64_t width = 1; width <= 2; width++) {
        Sample input = sample_of(DTYPE_FLOAT32, 2, (int64_t[]){1 << 20, width}, DENSE);
        Sample output = sample_of(DTYPE_FLOAT32, 1, &width, DENSE);
        for (int64_t n = 0; n < count_of(&input); n++)
            ((float *)input.address)[n] = 0.1f;
        RUN(PRIMITIVE_REDUCE, &((ReduceAttributes){1, COMBINE_ADD, false, output.dtype}), &output, input);
        assert_element(&output, 0, 0.1f * (1 << 20), 1e-6);
    }
}

TEST(scans_match_a_plain_loop) {
    for (int round = 0; round < 200; round++) {
        int64_t sizes[4];
        int rank = random_shape(sizes, round % 50 == 0);
        Sample input = sample_of(random_dtype(DTYPE_COUNT), rank, sizes, DENSE),
               output = sample_of(input.dtype, rank, sizes, DENSE);
        AxisAttributes attributes = {(int)random_below(rank), prepare_values(&input), random_below(2), 0};
        RUN(PRIMITIVE_SCAN, &attributes, &output, input);
        int64_t length = sizes[attributes.axis], stride = input.strides[attributes.axis];
        for (int64_t start = 0; start < count_of(&input); start++) {
            double complex total = 0;
            for (int64_t i = 0; i < length && start / stride % length == 0; i++) {
                int64_t n = start + (attributes.reverse ? length - 1 - i : i) * stride;
                double complex value = value_at(input.dtype, nth_element(&input, n));
                total = i ? combined(attributes.combine, total, value) : value;
                assert_element(&output, n, total, 0);
            }
        }
        free_samples();
    }
}

static int compare(double a, double b) {
    return isnan(a) || isnan(b) ? !!isnan(a) - !!isnan(b) : (a > b) - (a < b);
}

TEST(sorts_are_stable_and_extremes_come_first) {
    for (int round = 0; round < 200; round++) {
        int64_t sizes[4], kept[4];
        int rank = random_shape(sizes, round % 50 == 0);
        Sample input = sample_of(random_dtype(DTYPE_COMPLEX64), rank, sizes, DENSE);
        for (int64_t k = 0; dtype_is_float(input.dtype) && k < count_of(&input) / 2; k++)
            set_value(input.dtype, nth_element(&input, 2 * k),
                      random_below(50) ? (double)(random_below(2001) - 1000) / -7 : NAN);
        AxisAttributes attributes = {.axis = (int)random_below(rank), .reverse = random_below(2)};
        memcpy(kept, sizes, sizeof kept);
        kept[attributes.axis] = 1;
        Sample order = sample_of(DTYPE_INT64, rank, sizes, DENSE), extremes = sample_of(DTYPE_INT64, rank, kept, DENSE);
        RUN(PRIMITIVE_ARGSORT, &attributes, &order, input);
        RUN(PRIMITIVE_ARG_REDUCE, &attributes, &extremes, input);
        int64_t length = sizes[attributes.axis], stride = input.strides[attributes.axis],
                sign = attributes.reverse ? -1 : 1;
        for (int64_t line = 0; line < count_of(&extremes); line++) {
            int64_t start = line / stride * stride * length + line % stride, best = 0;
            for (int64_t i = 1; i < length; i++) {
                int64_t before = (int64_t)nth_real(&order, start + (i - 1) * stride),
                        after = (int64_t)nth_real(&order, start + i * stride);
                assert_in_range(after, 0, length - 1);
                int64_t step =
                    sign * compare(nth_real(&input, start + after * stride), nth_real(&input, start + before * stride));
                assert_true(step > 0 || (step == 0 && after > before));
                double value = nth_real(&input, start + i * stride), record = nth_real(&input, start + best * stride);
                best = !isnan(record) && (isnan(value) || sign * compare(value, record) > 0) ? i : best;
            }
            assert_element(&extremes, line, (double)best, 0);
        }
        free_samples();
    }
}

TEST(searches_find_either_end_of_equal_values) {
    Sample sorted = sample_of(DTYPE_FLOAT32, 2, (int64_t[]){2, 4}, DENSE),
           values = sample_of(DTYPE_FLOAT32, 2, (int64_t[]){2, 3}, DENSE);
    Sample places = sample_of(DTYPE_INT64, 2, values.sizes, DENSE);
    memcpy(sorted.address, (float[]){-1, 0, 0, NAN, 5, 6, 7, 8}, 8 * sizeof(float));
    memcpy(values.address, (float[]){-0.0f, INFINITY, NAN, 4, 6, 9}, 6 * sizeof(float));
    RUN(PRIMITIVE_SEARCH_SORTED, &((AxisAttributes){.reverse = false}), &places, sorted, values);
    assert_memory_equal(places.address, ((int64_t[]){1, 3, 3, 0, 1, 4}), 6 * sizeof(int64_t));
    RUN(PRIMITIVE_SEARCH_SORTED, &((AxisAttributes){.reverse = true}), &places, sorted, values);
    assert_memory_equal(places.address, ((int64_t[]){3, 3, 4, 0, 2, 4}), 6 * sizeof(int64_t));
}

TEST(gathers_and_scatters_match_a_plain_loop) {
    for (int round = 0; round < 400; round++) {
        int64_t sizes[4], picks[4], index[MAX_RANK] = {0};
        int rank = random_shape(sizes, round % 100 == 0), axis = (int)random_below(rank);
        memcpy(picks, sizes, sizeof picks);
        picks[axis] = ONE_OF(1, 2, 11);
        Dtype dtype = random_dtype(DTYPE_COUNT);
        Sample table = sample_of(dtype, rank, sizes, random_below(3)),
               indices = sample_of(ONE_OF(DTYPE_INT32, DTYPE_INT64), rank, picks, BROADCAST);
        for (int64_t n = 0; n < count_of(&indices); n++)
            set_value(indices.dtype, nth_element(&indices, n), (double)(random_below(2 * sizes[axis]) - sizes[axis]));
        Sample gathered = sample_of(dtype, rank, picks, DENSE),
               updates = sample_of(dtype, rank, picks, random_below(3));
        Sample scattered = sample_of(dtype, rank, sizes, DENSE),
               wanted = sample_of(DTYPE_COMPLEX128, rank, sizes, DENSE);
        AxisAttributes attributes = {axis, random_below(4) ? prepare_values(&updates) : COMBINE_SET, false, 0};
        RUN(PRIMITIVE_CAST, NULL, &wanted, scattered);
        RUN(PRIMITIVE_GATHER, &attributes, &gathered, table, indices);
        RUN(PRIMITIVE_SCATTER, &attributes, &scattered, table, indices, updates);
        for (int64_t n = 0; n < count_of(&indices); n++, index_advance(index, picks, rank)) {
            int64_t place[MAX_RANK];
            memcpy(place, index, sizeof place);
            place[axis] = ((int64_t)real_at(&indices, index) + sizes[axis]) % sizes[axis];
            assert_element(&gathered, n, value_at(dtype, element_at(&table, place)), 0);
            double complex *total = (double complex *)element_at(&wanted, place);
            *total = combined(attributes.combine, *total, value_at(dtype, element_at(&updates, index)));
        }
        for (int64_t n = 0; n < count_of(&scattered); n++)
            assert_element(&scattered, n, value_at(wanted.dtype, nth_element(&wanted, n)), 0);
        free_samples();
    }
}

TEST(a_bad_index_is_named) {
    Sample indices = sample_of(DTYPE_INT32, 1, (int64_t[]){3}, DENSE),
           output = sample_of(DTYPE_INT64, 1, indices.sizes, DENSE);
    memcpy(indices.address, (int32_t[]){1, -4, 3}, 3 * sizeof(int32_t));
    RUN(PRIMITIVE_CHECK_INDEX, &((IndexAttributes){4, 0}), &output, indices);
    assert_memory_equal(output.address, ((int64_t[]){1, 0, 3}), 3 * sizeof(int64_t));
    assert_true(try_task(PRIMITIVE_IOTA, NULL, &output, 0, NULL));
    assert_false(try_task(PRIMITIVE_SCATTER, &(AxisAttributes){0}, &output, 3, (Sample[]){output, indices, output}));
    assert_int_equal(error.kind, ERROR_INDEX);
    assert_string_equal(error.message, "index -4 is out of bounds for axis 0 with size 3");
    assert_memory_equal(output.address, ((int64_t[]){0, 1, 2}), 3 * sizeof(int64_t));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DEVICE_TEST(reductions_match_a_plain_loop),
        DEVICE_TEST(empty_sums_are_zero_and_empty_products_one),
        DEVICE_TEST(long_sums_stay_accurate),
        DEVICE_TEST(scans_match_a_plain_loop),
        DEVICE_TEST(sorts_are_stable_and_extremes_come_first),
        DEVICE_TEST(searches_find_either_end_of_equal_values),
        DEVICE_TEST(gathers_and_scatters_match_a_plain_loop),
        DEVICE_TEST(a_bad_index_is_named),
    };
    return run_on_each_set(tests, COUNT_OF(tests));
}
