/* What goes to cuDNN: its results, how often it plans, and what happens when it is absent, declines or is wrong. */
#include "tests/gpu/compare/attention.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t calls(void) {
    return counter("cuda_cudnn_calls");
}

static uint64_t plans(void) {
    return counter("cuda_cudnn_plans") + counter("cuda_cudnn_cache_hits");
}

/* How many calls of cuDNN a statement makes. */
#define EXPECT_CALLS(count, statement)                                                                                 \
    do {                                                                                                               \
        uint64_t before = calls();                                                                                     \
        statement;                                                                                                     \
        expect(calls() - before == (count), "%s:%d: %d calls of cuDNN", __FILE__, __LINE__, (int)(calls() - before));  \
    } while (0)

/* Plays one of the emulator's settings, or with NULL stops. A GPU takes no notice. */
static void play(const char *name, const char *value) {
    char variable[64];
    snprintf(variable, sizeof variable, "TENSORC_EMULATOR_%s", name);
    EXPECT((value ? setenv(variable, value, true) : unsetenv(variable)) == 0);
}

/* ---- Convolution ---- */

typedef struct Layer {
    Window window;
    int64_t samples, channels, filters;
} Layer;

/* The fields of a Window in their order, and then the samples, channels and filters */
static const Layer plain_layer = {{2, false, 1, {3, 3}, {1, 1}, {1, 1}, {1, 1}, {7, 6}, {7, 6}}, 3, 8, 16};

static Sample planes(Dtype dtype, int64_t count, int64_t channels, int rank, const int64_t *sizes,
                     bool has_channels_last) {
    Shape shape = {rank + 2, {count, channels}};
    memcpy(shape.sizes + 2, sizes, rank * sizeof *sizes);
    Sample result = sample(dtype, shape, ORDINARY);
    for (int axis = 2; has_channels_last && axis < shape.rank; axis++)
        result.layout.strides[axis] *= channels;
    if (has_channels_last)
        result.layout.strides[1] = 1;
    return result;
}

static Sample dense_copy(const Sample *x) {
    return converted(x, x->dtype);
}

/* The CPU gets dense copies. */
static void compare_pass(Primitive primitive, const Window *window, Sample output, int count, const Sample *inputs) {
    Sample expected = dense_copy(&output), dense[3];
    Operand on_cpu[3], on_gpu[3];
    void *memory[3], *result = device_copy(&output);
    for (int i = 0; i < count; i++) {
        dense[i] = dense_copy(&inputs[i]);
        on_cpu[i] = operand_at(&dense[i], dense[i].memory);
        on_gpu[i] = operand_at(&inputs[i], memory[i] = device_copy(&inputs[i]));
    }
    EXPECT(
        cpu->run(cpu, &(Task){primitive, count, on_cpu, operand_at(&expected, expected.memory), .attributes = window}));
    EXPECT(gpu->run(gpu, &(Task){primitive, count, on_gpu, operand_at(&output, result), .attributes = window}));
    char what[400];
    snprintf(what, sizeof what, "pass %d of a %s convolution, to %s", primitive - PRIMITIVE_CONVOLVE,
             dtype_name(output.dtype), shape_text(&output.layout.shape).text);
    expect_close(&expected, &output, result, tolerance_for(output.dtype), what);
    for (int i = 0; i <= count; i++)
        gpu->deallocate(gpu, i < count ? memory[i] : result, 0);
}

typedef enum Layouts { CHANNELS_FIRST, CHANNELS_LAST, ALL_BUT_WEIGHT_LAST } Layouts;

/* Three calls. */
static void compare_layer(const Layer *layer, Dtype dtype, Layouts layouts) {
    const Window *window = &layer->window;
    Sample image = planes(dtype, layer->samples, layer->channels, window->rank, window->image, layouts);
    Sample feature_map = planes(dtype, layer->samples, layer->filters, window->rank, window->feature_map, layouts);
    Sample weight = planes(dtype, layer->filters, layer->channels / window->groups, window->rank, window->size,
                           layouts == CHANNELS_LAST);
    compare_pass(PRIMITIVE_CONVOLVE, window, feature_map, 3,
                 (Sample[]){image, weight, sample(dtype, SHAPE(layer->filters), ORDINARY)});
    compare_pass(PRIMITIVE_CONVOLVE_TRANSPOSED, window, image, 2, (Sample[]){feature_map, weight});
    compare_pass(PRIMITIVE_CONVOLVE_WEIGHT, window, weight, 2, (Sample[]){image, feature_map});
}

static void compare_convolutions(void) {
    static const Layer layers[] = {
        {{1, false, 1, {4}, {3}, {1}, {2}, {30}, {10}}, 2, 3, 10},
        {{2, false, 1, {3, 2}, {2, 1}, {1, 2}, {0, 1}, {14, 9}, {7, 9}}, 2, 24, 8},
        {{2, false, 2, {1, 1}, {2, 2}, {1, 1}, {0, 0}, {6, 8}, {3, 4}}, 1, 16, 32},
        {{2, false, 16, {3, 3}, {1, 1}, {1, 1}, {1, 1}, {9, 9}, {9, 9}}, 2, 16, 16},
        {{3, false, 1, {2, 2, 2}, {1, 2, 3}, {2, 1, 1}, {1, 0, 1}, {4, 4, 5}, {4, 2, 2}}, 2, 8, 8},
    };
    for (Layouts layouts = CHANNELS_FIRST; layouts <= ALL_BUT_WEIGHT_LAST; layouts++)
        EXPECT_CALLS(3, compare_layer(&plain_layer, DTYPE_BFLOAT16, layouts));
    for (size_t i = 0; i < COUNT_OF(layers); i++) {
        EXPECT_CALLS(3, compare_layer(&layers[i], DTYPE_FLOAT32, CHANNELS_FIRST));
        for (Dtype dtype = DTYPE_FLOAT16; dtype <= DTYPE_FLOAT32 && takes_all(); dtype++)
            EXPECT_CALLS(3, compare_layer(&layers[i], dtype, CHANNELS_LAST));
    }
    /* cuDNN has no padding that crops. */
    const Layer cropping = {{1, false, 1, {3}, {1}, {1}, {-1}, {12}, {6}}, 2, 4, 4};
    EXPECT_CALLS(0, compare_layer(&cropping, DTYPE_FLOAT32, CHANNELS_LAST));

    host.gpu_options.convolution_tf32 = true;
    EXPECT_CALLS(3, compare_layer(&plain_layer, DTYPE_FLOAT32, CHANNELS_LAST));
    host.gpu_options.convolution_tf32 = false;
}

/* Past a few sizes, a layer gets only engines that are quick to plan. */
static void compare_varying_images(void) {
    Layer layer = plain_layer;
    layer.filters = 8;
    for (int size = 8; size < 14; size++) {
        play("NO_COMPILING", size < 12 ? NULL : "1");
        layer.window.image[0] = layer.window.feature_map[0] = size;
        EXPECT_CALLS(3, compare_layer(&layer, DTYPE_BFLOAT16, CHANNELS_LAST));
    }
    play("NO_COMPILING", NULL);
}

/* ---- Attention ---- */

static AttentionCase half_case(const char *name, int64_t batch, int64_t queries, int64_t keys, int64_t width) {
    return attention_case(name, DTYPE_BFLOAT16, SHAPE(batch, 2, queries, width), keys, width);
}

/* Three views of one projection, as a transformer has them. */
static AttentionCase causal_case(void) {
    AttentionCase c = half_case("causal and packed", 2, 40, 40, 16);
    Sample packed = swapped(sample(DTYPE_BFLOAT16, SHAPE(2, 40, 6, 16), ORDINARY), 1, 2);
    c.query = sliced(packed, 1, 0, 2, 1);
    c.key = sliced(packed, 1, 2, 2, 1);
    c.value = sliced(packed, 1, 4, 2, 1);
    c.attention.lookahead = 0;
    return c;
}

/* Rows that see no key, or that a huge bias rounds away, are beyond cuDNN. */
static void compare_masks(void) {
    AttentionCase c = half_case("with a mask", 2, 70, 50, 8);
    c.mask = over_scores(&c, DTYPE_BOOL, EXAMPLES | QUERIES | KEYS);
    memset(c.mask.memory + 3 * 50, false, 2 * 50);
    EXPECT_CALLS(2, compare_attention_both_ways(c));
    c.name = "with a finite fill and a bias";
    c.attention.fill = -1e9;
    c.bias = over_scores(&c, DTYPE_BFLOAT16, HEADS | KEYS);
    EXPECT_CALLS(2, compare_attention_both_ways(c));

    c = half_case("with a huge bias", 2, 20, 50, 8);
    c.bias = over_scores(&c, DTYPE_BFLOAT16, EXAMPLES | KEYS);
    for (int key = 0; key < 60; key++)
        ((uint16_t *)c.bias.memory)[key] = 0xce6e; /* -1e9 */
    EXPECT_CALLS(2, compare_attention_both_ways(c));
}

static AttentionCase grouped_case(Dtype dtype, int64_t queries, int64_t capacity) {
    AttentionCase c = attention_case("with grouped heads", dtype, SHAPE(2, 2, 3, queries, 8), 1, 8);
    c.key = broadcast(sample(dtype, SHAPE(2, 2, 1, capacity, 8), ORDINARY), 2, 3);
    c.value = broadcast(sample(dtype, SHAPE(2, 2, 1, capacity, 8), ORDINARY), 2, 3);
    return c;
}

static AttentionCase with_length(AttentionCase c, int64_t length) {
    c.key = sliced(c.key, 3, 0, length, 1);
    c.value = sliced(c.value, 3, 0, length, 1);
    return c;
}

static void compare_decoding(void) {
    const AttentionCase cache = grouped_case(DTYPE_BFLOAT16, 1, 48);
    EXPECT_CALLS(1, compare_attention_forward(with_length(cache, 40)));
    uint64_t planned = plans();
    for (int64_t length = 41; length <= 48; length++)
        EXPECT_CALLS(1, compare_attention_forward(with_length(cache, length)));
    /* A cache that is concatenated moves at each step, and is left to our kernel. */
    for (int64_t length = 49; length < 53; length++)
        EXPECT_CALLS(0, compare_attention_forward(grouped_case(DTYPE_BFLOAT16, 1, length)));
    EXPECT(plans() == planned);
}

static void compare_varying_lengths(void) {
    uint64_t planned = 0;
    for (int step = 0; step < 8; step++) {
        AttentionCase c = half_case("of varying sizes", 3, 12 + step, 20 + 3 * step, 24);
        if (step == 7)
            c = half_case("of varying sizes", 4, 9, 10, 24);
        c.attention.lookahead = c.key.layout.shape.sizes[2] - c.query.layout.shape.sizes[2];
        EXPECT_CALLS(2, compare_attention_both_ways(c));
        planned = step == 3 ? plans() : planned;
    }
    EXPECT(plans() == planned);
}

static void compare_declined_attention(void) {
    AttentionCase c = causal_case();
    c.attention.dropout = (struct Dropout){0.5, 2, 1, 2};
    EXPECT_CALLS(0, compare_attention_both_ways(c));
    c = causal_case();
    c.attention.lookback = 5;
    EXPECT_CALLS(0, compare_attention_forward(c));
    EXPECT_CALLS(0, compare_attention_forward(half_case("with an odd head", 1, 20, 20, 20)));
    EXPECT_CALLS(0, compare_attention_forward(grouped_case(DTYPE_FLOAT32, 20, 30)));
}

static void compare_other_types(void) {
    AttentionCase c = grouped_case(DTYPE_FLOAT16, 20, 30);
    c.bias = over_scores(&c, DTYPE_FLOAT32, 4 | 8 | 16);
    EXPECT_CALLS(2, compare_attention_both_ways(c));
    c = half_case("with misaligned queries", 2, 20, 30, 8);
    c.query = sliced(sample(DTYPE_BFLOAT16, SHAPE(2, 2, 20, 9), ORDINARY), 3, 1, 8, 1);
    EXPECT_CALLS(2, compare_attention_both_ways(c));
    for (int64_t width = 64; width <= 256; width *= 2)
        EXPECT_CALLS(2, compare_attention_both_ways(half_case("wide", 1, 130, 200, width)));
    c = with_length(grouped_case(DTYPE_BFLOAT16, 4, 64), 33);
    c.attention.lookahead = 29;
    c.mask = over_scores(&c, DTYPE_BOOL, 1 | 16);
    EXPECT_CALLS(1, compare_attention_forward(c));

    host.gpu_options.matmul_tf32 = true;
    EXPECT_CALLS(1, compare_attention_both_ways(grouped_case(DTYPE_FLOAT32, 20, 30)));
    host.gpu_options.matmul_tf32 = false;
}

static void compare_attentions(void) {
    EXPECT_CALLS(2, compare_attention_both_ways(causal_case()));
    compare_masks();
    AttentionCase c = grouped_case(DTYPE_BFLOAT16, 20, 30);
    c.query = swapped(sample(DTYPE_BFLOAT16, SHAPE(2, 3, 2, 20, 8), ORDINARY), 1, 2);
    c.attention.lookahead = 0;
    EXPECT_CALLS(2, compare_attention_both_ways(c));
    compare_decoding();
    compare_varying_lengths();
    compare_declined_attention();
    if (takes_all())
        compare_other_types();
}

/* ---- Settings and machines ---- */

/* Five calls. */
static void compare_a_sample(void) {
    compare_layer(&plain_layer, DTYPE_BFLOAT16, CHANNELS_FIRST);
    compare_attention_both_ways(causal_case());
}

static void compare_deterministic(void) {
    host.gpu_options.deterministic = true;
    play("NO_ATOMICS", "1");
    uint64_t before = calls();
    compare_a_sample();
    EXPECT(calls() >= before + 4); /* Attention's gradient goes to cuDNN on sm_90 alone. */
    play("NO_ATOMICS", NULL);
    host.gpu_options.deterministic = false;
}

/* Another process finds the plans and the verdicts on the disk. */
static void compare_from_disk(void) {
    const char *disabled = getenv("TENSORC_CUDA_DISABLE");
    uint64_t planned = counter("cuda_cudnn_plans"), tried = counter("cuda_cudnn_trials");
    reopen_gpu("thresholds");
    EXPECT_CALLS(5, compare_a_sample());
    if (!disabled || !strstr(disabled, "cache"))
        EXPECT(counter("cuda_cudnn_plans") == planned && counter("cuda_cudnn_trials") == tried);
}

/* Each has a version of its own, so that its verdicts and plans are kept apart. */
static void play_machine(const char *version, const char *setting, const char *value) {
    play("CUDNN_VERSION", version);
    play(setting, value);
    reopen_gpu("thresholds");
}

static void compare_other_machines(void) {
    uint64_t mismatches = counter("cuda_cudnn_mismatches");
    for (int run = 0; run < 2; run++) {
        play_machine("99901", "CUDNN_FAULT", run == 0 ? "1" : NULL); /* The verdicts last. */
        EXPECT_CALLS(0, compare_a_sample());
    }
    play_machine("99902", "CUDNN_FAULT", "2");
    EXPECT_CALLS(0, compare_attention_forward(with_length(grouped_case(DTYPE_BFLOAT16, 1, 48), 40)));
    EXPECT(counter("cuda_cudnn_mismatches") == mismatches + 11);
    play("CUDNN_FAULT", NULL);

    play_machine("99903", "NO_ENGINE", "1");
    EXPECT_CALLS(0, compare_a_sample());
    play_machine("91100", "NO_ENGINE", NULL);
    EXPECT_CALLS(0, compare_a_sample());
    play_machine("91400", "NO_ENGINE", NULL); /* Its gradient is given lengths. */
    EXPECT_CALLS(2, compare_attention_both_ways(causal_case()));
    play_machine(NULL, "CUDNN_CUDA", "99000");
    EXPECT_CALLS(0, compare_a_sample());
    play("CUDNN_CUDA", NULL);
}

/* Each of the host's allocations fails in turn, from loading cuDNN to the end of a trial. */
static void fail_each_allocation(void) {
    Sample image = planes(DTYPE_FLOAT32, 3, 8, 2, plain_layer.window.image, false);
    Sample weight = planes(DTYPE_FLOAT32, 8, 8, 2, plain_layer.window.size, false);
    reopen_gpu("thresholds");
    Operand operands[] = {operand_at(&image, device_copy(&image)), operand_at(&weight, device_copy(&weight)),
                          operand_at(&image, device_copy(&image))};
    bool ran = false;
    for (uint64_t nth = 1; !ran && nth < 100; nth++) {
        allocator_fail_at(host.allocator, nth, true);
        ran = gpu->run(gpu, &(Task){PRIMITIVE_CONVOLVE, 2, operands, operands[2], .attributes = &plain_layer.window});
        allocator_fail_at(host.allocator, 0, false);
        EXPECT(ran || host.error->kind == ERROR_MEMORY);
    }
    EXPECT(ran);
    for (size_t i = 0; i < COUNT_OF(operands); i++)
        gpu->deallocate(gpu, operands[i].address, 0);
}

void compare_cudnn(void) {
    EXPECT_CALLS(0, compare_layer(&plain_layer, DTYPE_FLOAT32, CHANNELS_FIRST));
    reopen_gpu("thresholds");
    compare_layer(&plain_layer, DTYPE_FLOAT32, CHANNELS_FIRST);
    if (plans() + counter("cuda_cudnn_refusals") + counter("cuda_cudnn_mismatches") == 0) {
        puts("skipped: cuDNN 9.12 or later was not found, or is disabled");
        return;
    }
    compare_convolutions();
    compare_varying_images();
    compare_attentions();
    compare_deterministic();
    compare_from_disk();
    EXPECT(counter("cuda_cudnn_mismatches") == 0 && counter("cuda_cudnn_refusals") == 0);
    fail_each_allocation();
    if (getenv("TENSORC_EMULATOR_SOURCES"))
        compare_other_machines();
}
