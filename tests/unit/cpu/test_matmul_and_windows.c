/* Matmuls, convolutions and pooling. The samples' values make every sum exact, in any order. */
#include "tests/unit/cpu/fixture.h"

/* Row-major or column-major matrices, perhaps with gaps, perhaps the same throughout the batch. */
static Sample random_matrices(Dtype dtype, int64_t batch, int64_t rows, int64_t columns) {
    bool is_transposed = random_below(2);
    int64_t gap = ONE_OF(0, 0, 3),
            sizes[] = {batch, is_transposed ? columns : rows, (is_transposed ? rows : columns) + gap};
    Sample sample = sample_of(dtype, 3, sizes, DENSE);
    sample.sizes[1] = rows;
    sample.sizes[2] = columns;
    sample.strides[0] *= random_below(2);
    sample.strides[1] = rows == 1 ? 99 : is_transposed ? 1 : sizes[2];
    sample.strides[2] = columns == 1 ? 77 : is_transposed ? sizes[2] : 1;
    return sample;
}

static void check_matmul(Dtype dtype, int64_t batch, int64_t rows, int64_t columns, int64_t depth) {
    int64_t sizes[] = {batch, rows, columns};
    Sample inputs[] = {random_matrices(dtype, batch, rows, depth), random_matrices(dtype, batch, depth, columns),
                       sample_of(dtype, 3, sizes, BROADCAST)};
    Sample output = sample_of(dtype, 3, sizes, DENSE);
    int count = 2 + (int)random_below(2);
    assert_true(try_task(PRIMITIVE_MATMUL, NULL, &output, count, inputs));
    for (int64_t n = count_of(&output) - 1; n >= 0; n -= 1 + random_below(1 + count_of(&output) * depth / 20000)) {
        int64_t at[3];
        index_from_place(at, n, sizes, 3);
        double complex sum = count == 3 ? value_at(dtype, element_at(&inputs[2], at)) : 0;
        for (int64_t k = 0; k < depth; k++)
            sum += value_at(dtype, element_at(&inputs[0], (int64_t[]){at[0], at[1], k})) *
                   value_at(dtype, element_at(&inputs[1], (int64_t[]){at[0], k, at[2]}));
        assert_element(&output, n, sum, 0);
    }
    free_samples();
}

TEST(small_matmuls_match_a_plain_loop) {
    for (int round = 0; round < 900; round++)
        check_matmul(ONE_OF(DTYPE_FLOAT32, DTYPE_FLOAT64, 1 + random_below(DTYPE_COUNT - 1)), ONE_OF(1, 1, 3),
                     1 + random_below(ONE_OF(2, 14, 20)), ONE_OF(1, 3, 10, 16, 33, 64, 70), ONE_OF(0, 1, 2, 7, 32, 67));
    for (int round = 0; round < 200; round++) /* As a dense layer has for one sample. */
        check_matmul(ONE_OF(DTYPE_FLOAT32, DTYPE_FLOAT64), 1, 1, ONE_OF(4, 10, 64), ONE_OF(16, 64));
}

TEST(large_matmuls_match_a_plain_loop) {
    for (int round = 0; round < 60; round++)
        check_matmul(ONE_OF(DTYPE_FLOAT32, DTYPE_FLOAT32, DTYPE_FLOAT64, DTYPE_BFLOAT16, DTYPE_FLOAT16),
                     ONE_OF(1, 1, 2), ONE_OF(1, 5, 12, 101, 256), ONE_OF(1, 6, 128, 300, 1100), ONE_OF(40, 128, 530));
}

TEST(few_rows_by_a_large_matrix_match_a_plain_loop) {
    for (int round = 0; round < 40; round++)
        check_matmul(ONE_OF(DTYPE_FLOAT32, DTYPE_FLOAT64, DTYPE_BFLOAT16, DTYPE_FLOAT16), ONE_OF(1, 1, 2),
                     ONE_OF(1, 3, 13, 32, 45, 70), ONE_OF(320, 333), ONE_OF(420, 800, 1101));
    for (int round = 0; round < 300; round++)
        check_matmul(ONE_OF(DTYPE_BFLOAT16, DTYPE_FLOAT16), ONE_OF(1, 1, 3), ONE_OF(1, 2, 3, 7, 30, 600),
                     ONE_OF(1, 3, 16, 33, 70), ONE_OF(0, 1, 7, 32, 67));
}

typedef struct Scene {
    Window window;
    Slide slides[MAX_WINDOW_RANK];
    Sample image, feature_map, weight;
    int64_t taps, image_plane, feature_plane;
} Scene;

/* The last three are channels-last. */
typedef enum SceneKind { SMALL, LARGE, MANY_CHANNELS, THREE_BY_THREE, SQUARE_DEPTHWISE } SceneKind;

static Sample image_of(Dtype dtype, const Window *window, const int64_t *sizes) {
    Sample sample = sample_of(dtype, window->rank + 2, sizes, DENSE);
    for (int axis = 1; window->channels_last && axis < sample.rank; axis++)
        sample.strides[axis] = axis == 1 ? 1 : sample.strides[axis] * sizes[1];
    return sample;
}

static Scene random_scene(Dtype dtype, SceneKind kind, bool pools) {
    bool is_large = kind == LARGE, is_pointwise = kind != SMALL && kind < THREE_BY_THREE && random_below(5) == 0;
    Scene scene = {.window = {.rank = is_large ? (int)ONE_OF(1, 2, 2) : 1 + (int)random_below(3)}};
    Window *window = &scene.window;
    int64_t batch = ONE_OF(1, 2, 5), image_channels = pools ? 1 : ONE_OF(1, 2, 7),
            feature_channels = pools ? 1 : ONE_OF(1, 3, 8);
    window->groups = ONE_OF(1, 1, 3);
    if (kind == MANY_CHANNELS) {
        window->groups = pools ? ONE_OF(12, 37) : ONE_OF(1, 1, 1, 2, 16, 37);
        image_channels = window->groups > 2 ? 1 : is_pointwise ? ONE_OF(16, 35, 1100) : ONE_OF(3, 16, 35);
        feature_channels = window->groups > 2 ? 1 : ONE_OF(13, 32, 70);
        batch = image_channels > 1000 ? 1 : ONE_OF(1, 2, 5);
    } else if (kind >= THREE_BY_THREE) {
        window->rank = 2;
        window->groups = kind == SQUARE_DEPTHWISE ? ONE_OF(16, 80) : 1;
        image_channels = kind == SQUARE_DEPTHWISE ? 1 : ONE_OF(32, 35);
        feature_channels = kind == SQUARE_DEPTHWISE ? 1 : ONE_OF(32, 70);
        batch = ONE_OF(1, 4);
    }
    window->channels_last = kind >= MANY_CHANNELS;
    int64_t image[5] = {batch, window->groups * image_channels},
            feature_map[5] = {batch, window->groups * feature_channels};
    int64_t weight[5] = {feature_map[1], image_channels};
    for (int k = 0; k < window->rank; k++) {
        weight[k + 2] = window->size[k] = window->rank == 3 ? ONE_OF(1, 2, 3) : ONE_OF(1, 2, 3, 5);
        window->stride[k] = ONE_OF(1, 1, 2, 2, 3);
        window->dilation[k] = ONE_OF(1, 1, 1, 2, 4);
        window->padding[k] = ONE_OF(0, 0, 1, 3);
        if (is_pointwise) {
            weight[k + 2] = window->size[k] = window->stride[k] = 1;
            window->padding[k] = 0;
        }
        image[k + 2] = window->image[k] = !is_large           ? 1 + random_below(36 / window->rank / window->rank + 1)
                                          : window->rank == 1 ? 2500
                                                              : 52;
        if (kind >= THREE_BY_THREE) {
            weight[k + 2] = window->size[k] = kind == THREE_BY_THREE ? 3 : k ? window->size[0] : ONE_OF(3, 5, 7);
            window->stride[k] = kind == THREE_BY_THREE ? 1 : k ? window->stride[0] : ONE_OF(1, 2);
            window->dilation[k] = 1;
            image[k + 2] = window->image[k] = 11 + random_below(7);
        }
        int64_t room = window->image[k] + window->padding[k] + (is_pointwise ? 0 : ONE_OF(0, 0, 2)) -
                       (window->size[k] - 1) * window->dilation[k];
        feature_map[k + 2] = window->feature_map[k] = larger(0, room - 1) / window->stride[k] + 1;
    }
    memcpy(scene.slides, window_geometry(window).slides, sizeof scene.slides);
    scene.image = image_of(dtype, window, image);
    scene.feature_map = image_of(dtype, window, feature_map);
    scene.weight = sample_of(dtype, window->rank + 2, weight, DENSE);
    scene.taps = product_of(window->size, window->rank);
    scene.image_plane = product_of(window->image, window->rank);
    scene.feature_plane = product_of(window->feature_map, window->rank);
    return scene;
}

/* The place in an image's plane that a tap covers at a feature position, or -1. */
static int64_t covered(const Scene *scene, int64_t position, int64_t tap) {
    int64_t place = 0, scale = 1;
    for (int k = MAX_WINDOW_RANK; k-- > 0;) {
        const Slide *slide = &scene->slides[k];
        int64_t at =
            position % slide->feature_map * slide->stride - slide->padding + tap % slide->size * slide->dilation;
        if (at < 0 || at >= slide->image)
            return -1;
        place += at * scale;
        scale *= slide->image;
        position /= slide->feature_map;
        tap /= slide->size;
    }
    return place;
}

static Sample like(const Sample *sample) {
    Sample other = sample_of(sample->dtype, sample->rank, sample->sizes, DENSE);
    memcpy(other.strides, sample->strides, sizeof other.strides);
    return other;
}

static double *doubles_like(const Sample *sample, bool is_copy) {
    double *values = (double *)sample_of(DTYPE_FLOAT64, sample->rank, sample->sizes, DENSE).address;
    for (int64_t n = 0; n < count_of(sample); n++)
        values[n] = is_copy ? nth_real(sample, n) : 0;
    return values;
}

#define assert_elements(sample, wanted)                                                                                \
    for (int64_t n = 0, count = count_of(sample); n < count; n++)                                                      \
    assert_element(sample, n, (wanted)[n], 0)

/* Winograd's transforms round. */
static void assert_close(const Sample *sample, const double *wanted) {
    for (int64_t n = 0, count = count_of(sample); n < count; n++)
        assert_true(fabs(nth_real(sample, n) - wanted[n]) <= 1e-3 + fabs(wanted[n]) * unit_roundoff(sample->dtype));
}

static void check_convolutions(Dtype dtype, SceneKind kind, bool has_bias) {
    Scene scene = random_scene(dtype, kind, false);
    if (kind == THREE_BY_THREE) { /* Or the plain sum would be taken. */
        set_value(dtype, scene.image.address, 0.001);
        set_value(dtype, scene.weight.address, 0.001);
    }
    Sample image = like(&scene.image), feature_map = like(&scene.feature_map), weight = like(&scene.weight);
    Sample bias = sample_of(feature_map.dtype, 1, &feature_map.sizes[1], DENSE);
    assert_true(try_task(PRIMITIVE_CONVOLVE, &scene.window, &feature_map, 2 + has_bias,
                         (Sample[]){scene.image, scene.weight, bias}));
    RUN(PRIMITIVE_CONVOLVE_TRANSPOSED, &scene.window, &image, scene.feature_map, scene.weight);
    RUN(PRIMITIVE_CONVOLVE_WEIGHT, &scene.window, &weight, scene.image, scene.feature_map);
    double *x = doubles_like(&scene.image, true), *y = doubles_like(&scene.feature_map, true),
           *w = doubles_like(&scene.weight, true);
    double *images = doubles_like(&image, false), *feature_maps = doubles_like(&feature_map, false),
           *weights = doubles_like(&weight, false);
    for (int64_t m = 0; m < count_of(&feature_map); m++) {
        int64_t channel = m / scene.feature_plane % feature_map.sizes[1], channels = weight.sizes[1];
        int64_t first = m / scene.feature_plane / feature_map.sizes[1] * image.sizes[1] +
                        channel / (feature_map.sizes[1] / scene.window.groups) * channels;
        feature_maps[m] = has_bias ? nth_real(&bias, channel) : 0;
        for (int64_t tap = 0; tap < scene.taps; tap++) {
            for (int64_t c = 0, place = covered(&scene, m % scene.feature_plane, tap); c < channels && place >= 0;
                 c++) {
                int64_t i = (first + c) * scene.image_plane + place, k = (channel * channels + c) * scene.taps + tap;
                feature_maps[m] += x[i] * w[k];
                images[i] += y[m] * w[k];
                weights[k] += x[i] * y[m];
            }
        }
    }
    if (kind == THREE_BY_THREE) {
        assert_close(&feature_map, feature_maps);
        assert_close(&image, images);
        assert_close(&weight, weights);
    } else {
        assert_elements(&feature_map, feature_maps);
        assert_elements(&image, images);
        assert_elements(&weight, weights);
    }
    free_samples();
}

TEST(convolutions_match_a_plain_loop) {
    for (int round = 0; round < 250; round++)
        check_convolutions(ONE_OF(DTYPE_FLOAT32, DTYPE_FLOAT32, DTYPE_FLOAT64, DTYPE_FLOAT16),
                           round % 16 ? SMALL : LARGE, round % 2);
}

TEST(channels_last_convolutions_match_a_plain_loop) {
    for (int round = 0; round < 128; round++)
        check_convolutions(ONE_OF(DTYPE_FLOAT32, DTYPE_FLOAT32, DTYPE_FLOAT64, DTYPE_FLOAT16, DTYPE_BFLOAT16),
                           round % 16 == 0  ? THREE_BY_THREE
                           : round % 4 == 1 ? SQUARE_DEPTHWISE
                                            : MANY_CHANNELS,
                           round % 3 == 0);
}

/* Where the processor can, these are summed in pairs. */
TEST(bfloat16_matches_a_plain_loop) {
    for (int round = 0; round < 300; round++)
        check_matmul(DTYPE_BFLOAT16, ONE_OF(1, 3), ONE_OF(1, 2, 20, 64), ONE_OF(1, 2, 33, 64), ONE_OF(1, 2, 3, 32, 67));
    for (int round = 0; round < 120; round++)
        check_convolutions(DTYPE_BFLOAT16, round % 16 ? SMALL : LARGE, round % 3 == 0);
}

TEST(pooling_matches_a_plain_loop) {
    for (int round = 0; round < 300; round++) {
        Dtype dtype = ONE_OF(DTYPE_FLOAT32, DTYPE_FLOAT32, DTYPE_FLOAT64, DTYPE_FLOAT16, DTYPE_INT16);
        bool is_float = dtype_is_float(dtype), has_channels_last = is_float && round % 4 == 1;
        Scene scene = random_scene(dtype, has_channels_last ? MANY_CHANNELS : round % 16 ? SMALL : LARGE, true);
        for (int k = 0; is_float && k < round % 3; k++)
            set_value(scene.image.dtype, nth_element(&scene.image, random_below(count_of(&scene.image))),
                      k ? NAN : -INFINITY);
        Sample source = sample_of(DTYPE_INT64, scene.image.rank, scene.image.sizes, DENSE);
        Sample picked = sample_of(DTYPE_INT64, scene.feature_map.rank, scene.feature_map.sizes, DENSE),
               largest = like(&scene.feature_map);
        Sample placed = like(&scene.image), summed = like(&scene.feature_map), spread = like(&scene.image);
        if (!has_channels_last)
            RUN(PRIMITIVE_WINDOW_PICK, &scene.window, &picked, scene.image, source);
        RUN(PRIMITIVE_WINDOW_PICK, &scene.window, &largest, scene.image, scene.image);
        RUN(PRIMITIVE_WINDOW_PLACE, &scene.window, &placed, scene.image, scene.feature_map);
        if (is_float) {
            RUN(PRIMITIVE_WINDOW_SUM, &scene.window, &summed, scene.image);
            RUN(PRIMITIVE_WINDOW_SPREAD, &scene.window, &spread, scene.feature_map);
        }
        double *x = doubles_like(&scene.image, true), *y = doubles_like(&scene.feature_map, true);
        double *places = doubles_like(&placed, false), *spreads = doubles_like(&spread, false);
        for (int64_t m = 0; m < count_of(&scene.feature_map); m++) {
            int64_t best = -1;
            double sum = 0;
            for (int64_t tap = 0; tap < scene.taps; tap++) {
                int64_t place = covered(&scene, m % scene.feature_plane, tap),
                        i = m / scene.feature_plane * scene.image_plane + place;
                if (place < 0)
                    continue;
                best = best < 0 || (!isnan(x[best]) && !(x[i] <= x[best])) ? i : best;
                sum += x[i];
                spreads[i] += y[m];
            }
            if (!has_channels_last)
                assert_element(&picked, m, best < 0 ? 0 : nth_real(&source, best), 0);
            assert_element(&largest, m, best < 0 ? 0 : x[best], 0);
            if (best >= 0)
                places[best] += y[m];
            if (is_float)
                assert_element(&summed, m, sum, 0);
        }
        assert_elements(&placed, places);
        if (is_float)
            assert_elements(&spread, spreads);
        free_samples();
    }
}

TEST(a_lack_of_memory_is_reported_and_survived) {
    Sample a = sample_of(DTYPE_INT16, 2, (int64_t[]){200, 200}, DENSE), c = like(&a), again = like(&a);
    int failures = 0;
    for (; allocator_fail_at(&allocator, 1 + (failures > 0), true),
           !try_task(PRIMITIVE_MATMUL, NULL, &c, 2, (Sample[]){a, a});
         failures++)
        assert_int_equal(error.kind, ERROR_MEMORY);
    assert_true(failures >= 2);
    allocator_fail_at(&allocator, 0, false);
    RUN(PRIMITIVE_MATMUL, NULL, &again, a, a);
    assert_memory_equal(c.address, again.address, 200 * 200 * 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DEVICE_TEST(small_matmuls_match_a_plain_loop),
        DEVICE_TEST(large_matmuls_match_a_plain_loop),
        DEVICE_TEST(convolutions_match_a_plain_loop),
        DEVICE_TEST(pooling_matches_a_plain_loop),
        DEVICE_TEST(few_rows_by_a_large_matrix_match_a_plain_loop),
        DEVICE_TEST(channels_last_convolutions_match_a_plain_loop),
        DEVICE_TEST(a_lack_of_memory_is_reported_and_survived),
        DEVICE_TEST(bfloat16_matches_a_plain_loop),
    };
    return run_on_each_set(tests, COUNT_OF(tests));
}
