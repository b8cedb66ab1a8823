/* Our own kernels for attention, across the edges of their tiles. */
#include "tests/gpu/compare/attention.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { INPUTS = ATTENTION_DELTAS + 1, STATISTICS = 1 };

static Shape with_matrix(Shape shape, int64_t rows, int64_t columns) {
    shape.sizes[shape.rank - 2] = rows;
    shape.sizes[shape.rank - 1] = columns;
    return shape;
}

static int64_t rows_of(const Sample *x) {
    return x->layout.shape.sizes[x->layout.shape.rank - 2];
}

static int64_t columns_of(const Sample *x) {
    return x->layout.shape.sizes[x->layout.shape.rank - 1];
}

AttentionCase attention_case(const char *name, Dtype dtype, Shape queries, int64_t keys, int64_t value_width) {
    int64_t width = queries.sizes[queries.rank - 1];
    AttentionCase c = {name, sample(dtype, queries, ORDINARY),
                       sample(dtype, with_matrix(queries, keys, width), ORDINARY),
                       sample(dtype, with_matrix(queries, keys, value_width), ORDINARY), .attention = PLAIN_ATTENTION};
    c.attention.scale = 0.25 / sqrt((double)width);
    c.attention.zeroes_empty_rows = true;
    c.attention.parts = 1;
    return c;
}

Sample over_scores(const AttentionCase *c, Dtype dtype, AxisSet axes) {
    Shape scores = with_matrix(c->query.layout.shape, rows_of(&c->query), rows_of(&c->key)), own = scores;
    for (int axis = 0; axis < own.rank; axis++)
        own.sizes[axis] = axes >> axis & 1 ? own.sizes[axis] : 1;
    Sample result = sample(dtype, own, WHOLE);
    for (int axis = 0; axis < own.rank; axis++)
        result = axes >> axis & 1 ? result : broadcast(result, axis, scores.sizes[axis]);
    return result;
}

Sample converted(const Sample *x, Dtype dtype) {
    Sample result = sample(dtype, x->layout.shape, WHOLE);
    Operand input = operand_at(x, x->memory);
    Primitive primitive = dtype == x->dtype ? PRIMITIVE_COPY : PRIMITIVE_CAST;
    EXPECT(cpu->run(cpu, &(Task){primitive, 1, &input, .output = operand_at(&result, result.memory)}));
    return result;
}

static Sample downloaded(Sample x, const void *memory) {
    x.memory = temporary_memory(x.size);
    EXPECT(gpu->download(gpu, x.memory, memory, x.size));
    return x;
}

static double *values_of(const Sample *x) {
    return (double *)converted(x, DTYPE_FLOAT64).memory;
}

static void expect_values(const double *expected, const double *actual, int64_t count, double tolerance,
                          const char *what) {
    double largest = 1; /* A smaller result is what is left of terms that cancel. */
    int64_t i;
    for (i = 0; i < count; i++)
        largest = isfinite(expected[i]) ? fmax(largest, fabs(expected[i])) : largest;
    for (i = 0; i < count; i++)
        if (expected[i] != actual[i] && !(isnan(expected[i]) && isnan(actual[i])) &&
            !(fabs(expected[i] - actual[i]) <= tolerance * largest))
            break;
    expect(i == count, "%s: element %lld is %g on the CPU, and %g on the GPU", what, (long long)i, expected[i % count],
           actual[i % count]);
}

void expect_close(const Sample *expected, const Sample *layout, const void *memory, double tolerance,
                  const char *what) {
    Sample actual = downloaded(*layout, memory);
    expect_values(values_of(expected), values_of(&actual), shape_count(&layout->layout.shape), tolerance, what);
}

double tolerance_for(Dtype dtype) {
    if (dtype == DTYPE_FLOAT16 || host.gpu_options.matmul_tf32 || host.gpu_options.convolution_tf32)
        return 4e-3;
    return dtype == DTYPE_BFLOAT16 ? 2e-2 : dtype == DTYPE_FLOAT32 ? 2e-5 : 1e-13;
}

/* The two parts of a log-sum-exp may be split in any way, so what is compared is how far it is above the CPU's peak. */
static void expect_statistics(const Sample *expected, const void *memory, double tolerance, const char *what) {
    Sample downloaded_statistics = downloaded(*expected, memory);
    double *wanted = values_of(expected), *actual = values_of(&downloaded_statistics);
    int64_t rows = shape_count(&expected->layout.shape) / 2;
    for (int64_t i = 0; i < rows; i++) {
        actual[i] = (actual[2 * i] == wanted[2 * i] ? 0 : actual[2 * i] - wanted[2 * i]) + log(actual[2 * i + 1]);
        wanted[i] = log(wanted[2 * i + 1]);
    }
    expect_values(wanted, actual, rows, tolerance, what);
}

/* The operands of one task on one device: inputs, and then results. */
typedef struct Operands {
    Sample samples[INPUTS + MAX_RESULTS];
    void *memory[INPUTS + MAX_RESULTS];
} Operands;

static void put(Operands *operands, Device *device, int place, Sample x) {
    operands->samples[place] = x;
    operands->memory[place] = device == gpu ? device_copy(&x) : x.memory;
}

static void run(Device *device, Primitive primitive, const Operands *operands, const Attention *attention) {
    Operand all[INPUTS + MAX_RESULTS];
    for (size_t i = 0; i < COUNT_OF(all); i++)
        all[i] = operand_at(&operands->samples[i], operands->memory[i]);
    Task task = {primitive, primitive_arity(primitive),         all, all[INPUTS],
                 attention, .further_outputs = all + INPUTS + 1};
    EXPECT(device->run(device, &task));
}

static void attend(Device *device, Operands *operands, const AttentionCase *c) {
    const Sample absent = over_scores(c, DTYPE_BOOL, 0);
    const Sample inputs[] = {c->query, c->key, c->value, c->bias.memory ? c->bias : absent,
                             c->mask.memory ? c->mask : absent};
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        put(operands, device, (int)i, inputs[i]);
    Shape queries = c->query.layout.shape;
    put(operands, device, INPUTS,
        sample(c->query.dtype, with_matrix(queries, rows_of(&c->query), columns_of(&c->value)), WHOLE));
    put(operands, device, INPUTS + STATISTICS,
        sample(dtype_promote(c->query.dtype, DTYPE_FLOAT32), with_matrix(queries, rows_of(&c->query), 2), WHOLE));
    run(device, PRIMITIVE_ATTENTION, operands, &c->attention);
}

static Sample deltas_of(const Sample *output, const Sample *gradient) {
    Shape rows = with_matrix(output->layout.shape, rows_of(output), 1);
    Sample deltas = sample(DTYPE_FLOAT64, rows, WHOLE);
    const double *left = values_of(output), *right = values_of(gradient);
    memset(deltas.memory, 0, deltas.size);
    for (int64_t i = 0; i < shape_count(&output->layout.shape); i++)
        ((double *)deltas.memory)[i / columns_of(output)] += left[i] * right[i];
    return converted(&deltas, dtype_promote(output->dtype, DTYPE_FLOAT32));
}

/* Each device goes on from its own results. */
static void differentiate(Device *device, Operands *operands, Attention attention, Sample gradient) {
    attention.takes_output = device == gpu;
    for (int i = 0; i < 2; i++) {
        int place = i == STATISTICS ? ATTENTION_STATISTICS : ATTENTION_DELTAS;
        operands->samples[place] = operands->samples[INPUTS + i];
        operands->memory[place] = operands->memory[INPUTS + i];
    }
    if (!attention.takes_output)
        put(operands, device, ATTENTION_DELTAS, deltas_of(&operands->samples[INPUTS], &gradient));
    put(operands, device, ATTENTION_OUTPUT_GRADIENT, gradient);
    Dtype dtype = attention.takes_output ? gradient.dtype : dtype_promote(gradient.dtype, DTYPE_FLOAT32);
    for (int i = 0; i < MAX_RESULTS; i++)
        put(operands, device, INPUTS + i, sample(dtype, operands->samples[i].layout.shape, WHOLE));
    run(device, PRIMITIVE_ATTENTION_GRADIENT, operands, &attention);
}

static void compare_case(AttentionCase c, bool has_gradient) {
    static const char *const results[] = {"the output", "the statistics", "the queries' gradient", "the keys' gradient",
                                          "the values' gradient"};
    char what[COUNT_OF(results)][500];
    for (size_t i = 0; i < COUNT_OF(results); i++)
        snprintf(what[i], sizeof what[i], "%s of %s attention, %s, %s by %lld keys", results[i],
                 dtype_name(c.query.dtype), c.name, shape_text(&c.query.layout.shape).text, (long long)rows_of(&c.key));
    c.attention.has_bias = c.bias.memory != NULL;
    c.attention.has_mask = c.mask.memory != NULL;
    const double tolerance = tolerance_for(c.query.dtype);
    Operands ours = {0}, theirs = {0};
    attend(cpu, &ours, &c);
    attend(gpu, &theirs, &c);
    expect_close(&ours.samples[INPUTS], &theirs.samples[INPUTS], theirs.memory[INPUTS], tolerance, what[0]);
    expect_statistics(&ours.samples[INPUTS + STATISTICS], theirs.memory[INPUTS + STATISTICS], fmin(tolerance, 2e-3),
                      what[1]);
    if (has_gradient) {
        Sample gradient = sample(c.query.dtype, ours.samples[INPUTS].layout.shape, ORDINARY);
        differentiate(cpu, &ours, c.attention, gradient);
        differentiate(gpu, &theirs, c.attention, gradient);
        for (int i = INPUTS; i < INPUTS + MAX_RESULTS; i++)
            expect_close(&ours.samples[i], &theirs.samples[i], theirs.memory[i], tolerance, what[2 + i - INPUTS]);
    }
    for (size_t i = 0; i < COUNT_OF(theirs.memory); i++)
        if (theirs.memory[i])
            gpu->deallocate(gpu, theirs.memory[i], 0);
}

void compare_attention_forward(AttentionCase c) {
    compare_case(c, false);
}

void compare_attention_both_ways(AttentionCase c) {
    compare_case(c, true);
}

static void compare_attributes(Dtype dtype, int64_t queries, int64_t keys, int64_t width, int64_t value_width) {
    const AttentionCase plain = attention_case("plain", dtype, SHAPE(2, 1, queries, width), keys, value_width);
    compare_attention_both_ways(plain);

    AttentionCase c = plain;
    c.name = "with a bias, a band and dropout";
    c.bias = over_scores(&c, dtype, QUERIES | KEYS);
    c.attention.lookback = -2;
    c.attention.lookahead = keys / 2 + 3;
    c.attention.dropout = (struct Dropout){0.25, 4.0 / 3, 5, 6};
    compare_attention_both_ways(c);

    /* One example sees nothing, and the other only its first keys. */
    c = plain;
    c.mask = over_scores(&c, DTYPE_BOOL, EXAMPLES | KEYS);
    memset(c.mask.memory, true, c.mask.size);
    memset(c.mask.memory + keys, false, keys / 3 + 1);
    c.attention.mask_hides = true;
    const double fills[] = {-INFINITY, -1e9, -3};
    for (size_t i = 0; i < COUNT_OF(fills); i++) {
        c.name = i == 0 ? "with a mask" : "with a finite fill";
        c.attention.fill = fills[i];
        compare_attention_both_ways(c);
    }
    c.name = "with rows of NaN";
    c.attention.fill = -INFINITY;
    c.attention.zeroes_empty_rows = false;
    compare_attention_forward(c);
}

static void compare_layouts(Dtype dtype, int64_t queries, int64_t keys) {
    AttentionCase c = attention_case("with grouped heads", dtype, SHAPE(1, 2, 3, queries, 16), keys, 24);
    c.key = broadcast(sample(dtype, SHAPE(1, 2, 1, keys, 16), ORDINARY), 2, 3);
    c.value = broadcast(swapped(sample(dtype, SHAPE(1, keys, 1, 2, 24), ORDINARY), 1, 3), 2, 3);
    c.mask = over_scores(&c, DTYPE_BOOL, 4 | 8 | 16);
    c.attention.lookahead = keys - queries;
    compare_attention_both_ways(c);

    c = attention_case("with strides", dtype, SHAPE(queries, 5), keys, 3);
    c.query = swapped(sample(dtype, SHAPE(5, queries), ORDINARY), 0, 1);
    c.key = sliced(sample(dtype, SHAPE(2 * keys, 5), ORDINARY), 0, 2 * keys - 1, keys, -2);
    c.value = sliced(c.value, 1, 2, 3, -1);
    compare_attention_both_ways(c);
}

void compare_attention(void) {
    reopen_gpu("cudnn");
    for (int dtype = DTYPE_FLOAT16; dtype <= DTYPE_FLOAT64; dtype++) {
        if (dtype != DTYPE_FLOAT32 && !takes_all())
            continue;
        compare_attributes(dtype, 70, 131, 35, 9);
        compare_attributes(dtype, 1, 600, 8, 16);
        compare_attributes(dtype, 5, 3, 3, 1);
        compare_layouts(dtype, 2, 300);
        compare_layouts(dtype, 11, 20);
        if (takes_all())
            compare_attention_both_ways(attention_case("wide", dtype, SHAPE(3, 130), 70, 260));
    }
    /* Rows of whole vectors take 16-bit floats to tensor cores. */
    for (int dtype = DTYPE_BFLOAT16; dtype >= (takes_all() ? DTYPE_FLOAT16 : DTYPE_BFLOAT16); dtype--) {
        compare_attributes(dtype, 135, 200, 72, 24);
        compare_attention_both_ways(
            attention_case("on tensor cores", dtype, SHAPE(2, 9, 8), 70, takes_all() ? 136 : 64));
    }
    for (int dtype = DTYPE_FLOAT16; dtype <= DTYPE_FLOAT64 && takes_all(); dtype++) {
        AttentionCase c = attention_case("with another bias", DTYPE_BFLOAT16, SHAPE(2, 1, 9, 8), 12, 8);
        c.bias = over_scores(&c, dtype, EXAMPLES | KEYS);
        compare_attention_both_ways(c);
    }
}
