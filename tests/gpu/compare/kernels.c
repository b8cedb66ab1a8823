/* The kernel primitives. Most values are small whole numbers, so that sums are exact in any order. */
#include "tests/gpu/compare/compare.h"

#include <stdlib.h>
#include <string.h>

/* float32 always, and a sample of the others that differs with `salt`. */
static bool is_chosen(Dtype dtype, int salt) {
    return dtype == DTYPE_FLOAT32 || is_sampled(dtype, salt, 7);
}

static bool can_combine(Dtype dtype, Combine combine) {
    return combine <= COMBINE_MULTIPLY || !dtype_is_complex(dtype);
}

static Values values_for(Combine combine) {
    return combine == COMBINE_MULTIPLY ? SIGNS : combine == COMBINE_ADD ? WHOLE : WITH_NAN;
}

static Shape without(const Shape *shape, AxisSet axes) {
    Shape rest = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        if (!(axes >> axis & 1))
            rest.sizes[rest.rank++] = shape->sizes[axis];
    return rest;
}

static void compare_reduce(Sample input, AxisSet axes, Combine combine, double slack) {
    COMPARE(REDUCE, (&(ReduceAttributes){axes, combine, .keep_axes = false}), slack,
            sample(input.dtype, without(&input.layout.shape, axes), WHOLE), input);
}

void compare_reductions(void) {
    FOR_EACH_DTYPE(dtype) {
        for (Combine combine = COMBINE_ADD; combine <= COMBINE_MINIMUM; combine++) {
            if (!can_combine(dtype, combine) || !is_chosen(dtype, 2 * (int)combine))
                continue;
            Sample block = sample(dtype, SHAPE(5, 37, 18), values_for(combine));
            for (AxisSet axes = 1; axes < 8; axes++)
                compare_reduce(block, axes, combine, 0);
            compare_reduce(sliced(swapped(block, 0, 2), 1, 36, 18, -2), 5, combine, 0);
            compare_reduce(sliced(block, 1, 0, 1, 1), 2, combine, 0);
            compare_reduce(sample(dtype, SHAPE(9001), values_for(combine)), 1, combine, 0);
            compare_reduce(sample(dtype, SHAPE(3001, 3), values_for(combine)), 1, combine, 0);
            if (combine <= COMBINE_MULTIPLY)
                compare_reduce(sample(dtype, SHAPE(4, 0), WHOLE), 2, combine, 0);
        }
    }
    compare_reduce(sample(DTYPE_FLOAT32, SHAPE(6, 20, 256), WHOLE), 5, COMBINE_ADD, 0);
    compare_reduce(sample(DTYPE_FLOAT32, SHAPE(600, 70), WHOLE), 1, COMBINE_ADD, 0);
    compare_reduce(broadcast(sample(DTYPE_FLOAT32, SHAPE(1), ORDINARY), 0, 1000001), 1, COMBINE_ADD, 256);
}

static int ascending(const void *a, const void *b) {
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

static void compare_search(Dtype dtype, int64_t length) {
    Sample ordered = sample(DTYPE_FLOAT32, SHAPE(3, length), WHOLE), sorted = sample(dtype, SHAPE(3, length), WHOLE);
    float *values = (float *)ordered.memory;
    for (int64_t i = 0; i < 3 * length; i++)
        values[i] = values[i] < 0 ? -values[i] : values[i];
    for (int row = 0; row < 3; row++)
        qsort(values + row * length, length, sizeof *values, ascending);
    Operand from = operand_at(&ordered, ordered.memory);
    if (dtype == DTYPE_FLOAT32)
        sorted = ordered;
    else if (length > 0)
        EXPECT(cpu->run(cpu, &(Task){PRIMITIVE_CAST, 1, &from, .output = operand_at(&sorted, sorted.memory)}));
    for (int after = 0; after < 2; after++)
        COMPARE(SEARCH_SORTED, (&(AxisAttributes){.axis = 1, .reverse = after}), 0,
                sample(DTYPE_INT64, SHAPE(3, 70), WHOLE), sorted, sample(dtype, SHAPE(3, 70), WITH_NAN));
}

static void compare_top_k(Dtype dtype, Shape shape, AxisAttributes along) {
    Sample input = sample(dtype, shape, EXTREME);
    shape.sizes[along.axis] = along.count;
    const Sample samples[] = {input, sample(dtype, shape, WHOLE), sample(DTYPE_INT64, shape, WHOLE)};
    Operand on_cpu[3], on_gpu[3];
    for (int i = 0; i < 3; i++) {
        on_cpu[i] = operand_at(&samples[i], samples[i].memory);
        on_gpu[i] = operand_at(&samples[i], device_copy(&samples[i]));
    }
    EXPECT(cpu->run(cpu, &(Task){PRIMITIVE_TOP_K, 1, on_cpu, on_cpu[1], &along, .further_outputs = &on_cpu[2]}));
    EXPECT(gpu->run(gpu, &(Task){PRIMITIVE_TOP_K, 1, on_gpu, on_gpu[1], &along, .further_outputs = &on_gpu[2]}));
    for (int i = 0; i < 3; i++) {
        expect_same(&samples[i], on_gpu[i].address, 0, "top-k");
        gpu->deallocate(gpu, on_gpu[i].address, samples[i].size);
    }
}

static void compare_along(Dtype dtype, Shape shape, AxisAttributes along) {
    for (along.combine = COMBINE_ADD; along.combine <= COMBINE_MINIMUM; along.combine++)
        if (can_combine(dtype, along.combine) && is_sampled(dtype, along.combine, 4))
            COMPARE(SCAN, &along, 0, sample(dtype, shape, WHOLE), sample(dtype, shape, values_for(along.combine)));
    if (dtype_is_complex(dtype))
        return;
    for (Values values = WHOLE; values <= WITH_NAN; values++)
        COMPARE(ARG_REDUCE, &along, 0, sample(DTYPE_INT64, without(&shape, 1u << along.axis), WHOLE),
                sample(dtype, shape, values));
    COMPARE(ARGSORT, &along, 0, sample(DTYPE_INT64, shape, WHOLE), sample(dtype, shape, EXTREME));
    int64_t length = shape.sizes[along.axis];
    along.count = length > MOST_GPU_TOP_K ? (along.reverse ? 50 : MOST_GPU_TOP_K)
                  : along.reverse         ? (length + 3) / 4
                                          : length;
    compare_top_k(dtype, shape, along);
}

void compare_lines(void) {
    const Shape shapes[] = {SHAPE(3, 1, 2), SHAPE(40, 10, 1), SHAPE(2, 65, 5), SHAPE(1, 8300, 1)};
    FOR_EACH_DTYPE(dtype) {
        if (!is_chosen(dtype, 5))
            continue;
        for (size_t i = 0; i < 2 * COUNT_OF(shapes); i++)
            compare_along(dtype, shapes[i / 2], (AxisAttributes){.axis = 1, .reverse = i % 2});
        for (int64_t length = 0; length < 50 && !dtype_is_complex(dtype); length += 23)
            compare_search(dtype, length);
    }
    compare_top_k(DTYPE_FLOAT32, SHAPE(2, 2100, 2), (AxisAttributes){.axis = 1, .reverse = true, .count = 1});
    for (int64_t length = 32; length < 2000; length = length * 4 + 1)
        COMPARE(SCAN, (&(AxisAttributes){1, COMBINE_ADD, length % 3, 0}), 0,
                sample(DTYPE_FLOAT32, SHAPE(3, length), WHOLE), sample(DTYPE_FLOAT32, SHAPE(3, length), WHOLE));
}

static void compare_scatter(Dtype dtype, Combine combine, Sample index) {
    Sample output = sample(dtype, SHAPE(3, 9, 4), values_for(combine));
    COMPARE(SCATTER, (&(AxisAttributes){.axis = 1, .combine = combine}), 0, output, output, index,
            sliced(sample(dtype, index.layout.shape, values_for(combine)), 2, 3, 4, -1));
}

void compare_indexed(void) {
    FOR_EACH_DTYPE(dtype) {
        Dtype index_dtype = dtype % 2 ? DTYPE_INT32 : DTYPE_INT64;
        Sample few = indices(index_dtype, SHAPE(3, 7, 4), 9),
               many = broadcast(indices(index_dtype, SHAPE(3, 90, 1), 9), 2, 4);
        Sample table = swapped(sample(dtype, SHAPE(4, 9, 3), EXTREME), 0, 2);
        COMPARE(GATHER, &(AxisAttributes){.axis = 1}, 0, sample(dtype, few.layout.shape, WHOLE), table, few);
        COMPARE(GATHER, &(AxisAttributes){.axis = 1}, 0, sample(dtype, many.layout.shape, WHOLE), table, many);
        for (Combine combine = COMBINE_SET; combine <= COMBINE_MINIMUM; combine++) {
            if (!can_combine(dtype, combine) ||
                !(is_sampled(dtype, 3 * (int)combine, 12) || (dtype == DTYPE_FLOAT32 && combine <= COMBINE_ADD)))
                continue;
            compare_scatter(dtype, combine, few);
            compare_scatter(dtype, combine, many);
            compare_scatter(dtype, combine, sliced(few, 1, 0, 0, 1));
        }
    }
    for (int dtype = DTYPE_INT32; dtype <= DTYPE_INT64; dtype++)
        COMPARE(CHECK_INDEX, (&(IndexAttributes){11, 0}), 0, sample(DTYPE_INT64, SHAPE(300), WHOLE),
                indices(dtype, SHAPE(300), 11));
}

void compare_sequences(void) {
    Shape shape = SHAPE(1001);
    compare_task(PRIMITIVE_IOTA, &shape, 0, sample(DTYPE_INT64, shape, WHOLE), 0, NULL);
    const RandomAttributes draws[] = {
        {1, 2, DISTRIBUTION_BITS, DTYPE_INT64, shape},
        {0xfedcba9876543210, 0x123456789a, DISTRIBUTION_UNIFORM, DTYPE_FLOAT32, shape},
        {3, 4, DISTRIBUTION_UNIFORM, DTYPE_FLOAT64, shape},
        {5, 6, DISTRIBUTION_NORMAL, DTYPE_FLOAT32, shape},
        {7, 8, DISTRIBUTION_NORMAL, DTYPE_FLOAT64, shape},
    };
    for (size_t i = 0; i < COUNT_OF(draws); i++)
        compare_task(PRIMITIVE_RANDOM, &draws[i], draws[i].distribution == DISTRIBUTION_NORMAL ? 32 : 0,
                     sample(draws[i].dtype, shape, WHOLE), 0, NULL);
}

static Sample matrices(Dtype dtype, int64_t rows, int64_t columns, int layout) {
    switch (layout) {
    case 0: return sample(dtype, SHAPE(2, 3, rows, columns), WHOLE);
    case 1: return swapped(sample(dtype, SHAPE(2, 3, columns, rows), WHOLE), 2, 3);
    case 2: return sliced(sample(dtype, SHAPE(2, 3, rows, columns + 3), WHOLE), 3, 1, columns, 1);
    case 3: return broadcast(broadcast(sample(dtype, SHAPE(1, 1, rows, columns), WHOLE), 0, 2), 1, 3);
    case 4: return swapped(sample(dtype, SHAPE(2, rows, 3, columns), WHOLE), 1, 2);
    default: return sliced(sliced(sample(dtype, SHAPE(2, 3, rows, columns), WHOLE), 0, 1, 2, -1), 1, 2, 3, -1);
    }
}

static void compare_matmuls(Dtype dtype, int64_t m, int64_t k, int64_t n) {
    for (int layout = 0; layout < 6; layout++) {
        Sample output = matrices(dtype, m, n, 0), a = matrices(dtype, m, k, layout),
               b = matrices(dtype, k, n, (layout + 3) % 6);
        const Sample addends[] = {broadcast(matrices(dtype, 1, n, 3), 2, m), matrices(dtype, m, n, 0),
                                  broadcast(matrices(dtype, m, 1, 0), 3, n)};
        COMPARE(MATMUL, NULL, 0, output, a, b);
        COMPARE(MATMUL, NULL, 0, output, a, b, addends[layout % 3]);
    }
}

/* Scales of 1/4, and a 127 in each block of x, which the CPU then rounds to itself: so every sum is exact. */
static void compare_quantized(int bits, int64_t rows, int64_t blocks, int64_t columns) {
    const int64_t block_bytes = quantized_block_bytes(bits), depth = blocks * QUANTIZED_BLOCK;
    Sample weight = sample(DTYPE_UINT8, SHAPE(columns, blocks, block_bytes), WHOLE);
    for (int64_t i = 0; i < columns * blocks * block_bytes; i++)
        weight.memory[i] = (char)(i % block_bytes == 0 ? 0 : i % block_bytes == 1 ? 0x34 : random_below(256));
    Sample x = sample(DTYPE_FLOAT32, SHAPE(rows, depth), WHOLE);
    for (int64_t block = 0; block < rows * blocks; block++)
        ((float *)x.memory)[block * QUANTIZED_BLOCK + random_below(QUANTIZED_BLOCK)] = 127;
    COMPARE(DEQUANTIZE, NULL, 0, sample(DTYPE_FLOAT32, SHAPE(columns, depth), WHOLE), weight);
    COMPARE(QUANTIZED_MATMUL, NULL, 0, sample(DTYPE_FLOAT32, SHAPE(rows, columns), WHOLE), x, weight);
}

/* A few rows by a weight whose rows lie along the sum, with each sort of addend. */
static void compare_matvec(Dtype dtype, int64_t rows, int64_t depth, int64_t columns) {
    Sample x = sliced(sample(dtype, SHAPE(rows, depth + 8), SIGNS), 1, 8, depth, 1);
    Sample weight = swapped(sliced(sample(dtype, SHAPE(columns, depth + 16), SIGNS), 1, 8, depth, 1), 0, 1);
    Sample output = sample(dtype, SHAPE(rows, columns), WHOLE);
    uint64_t calls = counter("cuda_blas_calls");
    COMPARE(MATMUL, NULL, 0, output, x, weight);
    COMPARE(MATMUL, NULL, 0, output, x, weight, broadcast(sample(dtype, SHAPE(1, columns), WHOLE), 0, rows));
    COMPARE(MATMUL, NULL, 0, output, x, weight, swapped(sample(dtype, SHAPE(columns, rows), WHOLE), 0, 1));
    EXPECT(counter("cuda_blas_calls") == calls || getenv("TENSORC_CUDA_DISABLE"));
}

void compare_matvecs(void) {
    for (int dtype = DTYPE_FLOAT16; dtype <= DTYPE_BFLOAT16; dtype++)
        for (int64_t rows = 1; rows <= 4; rows++)
            if (is_sampled(2 * dtype, (int)rows + 1, 4))
                compare_matvec(dtype, rows, rows == 1 ? 1096 : 40, 13);
    for (int bits = 4; bits <= 8; bits += 4) {
        compare_quantized(bits, 7, 19, 11);
        compare_quantized(bits, 33, 2, 20);
        for (int64_t rows = 1; rows <= 2 && takes_all(); rows++)
            compare_quantized(bits, rows, 70, 9);
    }
}

/* Tiles are whole and partial, in batches, and read or written with gaps. */
void compare_transposes(void) {
    FOR_EACH_DTYPE(dtype) {
        if (dtype != DTYPE_BFLOAT16 && !takes_all())
            continue;
        Sample input = swapped(sliced(sample(dtype, SHAPE(2, 131, 3, 30), EXTREME), 3, 1, 29, 1), 1, 3);
        COMPARE(COPY, NULL, 0, sliced(sample(dtype, SHAPE(2, 29, 3, 140), WHOLE), 3, 2, 131, 1), input);
        COMPARE(COPY, NULL, 0, swapped(sample(dtype, SHAPE(128, 130), WHOLE), 0, 1),
                sample(dtype, SHAPE(130, 128), EXTREME));
    }
}

void compare_matmul(void) {
    FOR_EACH_DTYPE(dtype) {
        if (dtype == DTYPE_BOOL || (dtype_is_integer(dtype) && !is_chosen(dtype, 0)))
            continue;
        compare_matmuls(dtype, 5, 19, 18);
        compare_matmuls(dtype, 1, 7, 1);
        if (dtype_is_float(dtype))
            compare_matmuls(dtype, 16, 32, 8);
    }
    compare_matmuls(DTYPE_FLOAT32, 3, 1, 4);
    compare_matmuls(DTYPE_FLOAT32, 3, 0, 4);

    /* More matrices than cuBLASLt takes at once, and a bias that is less aligned the second time. */
    Shape many = SHAPE(66000, 1, 2);
    COMPARE(MATMUL, NULL, 0, sample(DTYPE_FLOAT32, many, WHOLE), sample(DTYPE_FLOAT32, many, WHOLE),
            sample(DTYPE_FLOAT32, SHAPE(66000, 2, 2), WHOLE), sample(DTYPE_FLOAT32, many, WHOLE));
    for (int64_t start = 0; start <= 4; start += 4)
        COMPARE(MATMUL, NULL, 0, sample(DTYPE_FLOAT32, SHAPE(8, 8), WHOLE), sample(DTYPE_FLOAT32, SHAPE(8, 8), WHOLE),
                sample(DTYPE_FLOAT32, SHAPE(8, 8), WHOLE),
                broadcast(sliced(sample(DTYPE_FLOAT32, SHAPE(1, 12), WHOLE), 1, start, 8, 1), 0, 8));

    /* TF32 would be a thousand roundings out. */
    Sample a = sample(DTYPE_FLOAT32, SHAPE(64, 16), ORDINARY), b = sample(DTYPE_FLOAT32, SHAPE(16, 64), ORDINARY);
    COMPARE(MATMUL, NULL, 200, sample(DTYPE_FLOAT32, SHAPE(64, 64), WHOLE), a, b);
    host.gpu_options.matmul_tf32 = true;
    COMPARE(MATMUL, NULL, 1e6, sample(DTYPE_FLOAT32, SHAPE(64, 64), WHOLE), a, b);
    host.gpu_options.matmul_tf32 = false;
}

static Sample planes(Dtype dtype, int64_t samples, int64_t channels, int rank, const int64_t *sizes, Values values) {
    Shape shape = {rank + 2, {samples, channels}};
    memcpy(shape.sizes + 2, sizes, rank * sizeof *sizes);
    return sample(dtype, shape, values);
}

static void compare_window(Dtype dtype, const Window *window, int64_t samples) {
    int rank = window->rank;
    int64_t channels = 2 * window->groups, filters = 3 * window->groups;
    Sample image = planes(dtype, samples, channels, rank, window->image, WHOLE);
    Sample feature_map = planes(dtype, samples, filters, rank, window->feature_map, WHOLE);
    Sample weight = planes(dtype, filters, 2, rank, window->size, WHOLE);
    COMPARE(CONVOLVE_WEIGHT, window, 0, planes(dtype, filters, 2, rank, window->size, WHOLE), image, feature_map);
    if (samples == 0)
        return;
    COMPARE(CONVOLVE_TRANSPOSED, window, 0, planes(dtype, samples, channels, rank, window->image, WHOLE), feature_map,
            weight);
    COMPARE(CONVOLVE, window, 0, feature_map, image, weight);
    COMPARE(CONVOLVE, window, 0, feature_map, image, weight, sample(dtype, SHAPE(filters), WHOLE));

    Sample with_nan = planes(dtype, samples, channels, rank, window->image, WITH_NAN);
    Sample pooled = planes(dtype, samples, channels, rank, window->feature_map, WHOLE);
    COMPARE(WINDOW_SUM, window, 0, planes(dtype, samples, channels, rank, window->feature_map, WHOLE), image);
    COMPARE(WINDOW_SPREAD, window, 0, image, pooled);
    COMPARE(WINDOW_PLACE, window, 0, image, with_nan, pooled);
    COMPARE(WINDOW_PICK, window, 0, pooled, with_nan, with_nan);
    COMPARE(WINDOW_PICK, window, 0, planes(DTYPE_INT64, samples, channels, rank, window->feature_map, WHOLE), with_nan,
            planes(DTYPE_INT64, samples, channels, rank, window->image, EXTREME));
}

void compare_windows(void) {
    /* rank, channels_last, groups, size, stride, dilation, padding, image, feature_map */
    static const Window windows[] = {
        {1, false, 1, {3}, {2}, {1}, {4}, {11}, {10}},
        {2, false, 1, {3, 2}, {1, 1}, {1, 1}, {1, 0}, {6, 7}, {6, 6}},
        {2, false, 2, {2, 3}, {2, 1}, {1, 2}, {0, 2}, {7, 6}, {3, 6}},
        {2, false, 3, {1, 1}, {1, 1}, {1, 1}, {0, 0}, {4, 5}, {4, 5}},
        {3, false, 1, {2, 2, 2}, {1, 2, 3}, {2, 1, 1}, {1, 0, 1}, {4, 4, 5}, {4, 2, 2}},
    };
    for (int dtype = DTYPE_FLOAT16; dtype <= DTYPE_FLOAT64; dtype++)
        for (size_t i = 0; is_chosen(dtype, 5) && i < COUNT_OF(windows); i++)
            compare_window(dtype, &windows[i], i == 0 ? 1 : 3);
    compare_window(DTYPE_FLOAT32, &windows[1], 0);
    FOR_EACH_DTYPE(dtype) {
        if (!dtype_is_integer(dtype) || !is_chosen(dtype, 2))
            continue;
        Sample image = planes(dtype, 2, 2, 2, windows[1].image, EXTREME),
               feature_map = planes(dtype, 2, 2, 2, windows[1].feature_map, WHOLE);
        COMPARE(WINDOW_PLACE, &windows[1], 0, planes(dtype, 2, 2, 2, windows[1].image, WHOLE), image, feature_map);
        COMPARE(WINDOW_PICK, &windows[1], 0, feature_map, image, image);
    }
}
