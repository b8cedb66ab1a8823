/* Elementwise tasks, and fused groups. */
#include "tests/gpu/compare/compare.h"

#include <stdio.h>

enum { SLACK = 64, POINTS = 400 };
typedef enum Result { RESULT_SAME, RESULT_BOOL, RESULT_PART, RESULT_OTHER } Result;

static const struct {
    int arity;
    DtypeDomain domain;
    Result result;
} table[] = {
#define X(name, spelling, arity, domain, result) {arity, DOMAIN_##domain, RESULT_##result},
    ELEMENTWISE_PRIMITIVES(X)
#undef X
};

static bool takes(Primitive primitive, Dtype dtype) {
    DtypeKind kind = dtype_kind(dtype);
    if (primitive == PRIMITIVE_CAST || primitive == PRIMITIVE_COMPLEX)
        return primitive == PRIMITIVE_COMPLEX && (dtype == DTYPE_FLOAT32 || dtype == DTYPE_FLOAT64);
    switch (table[primitive].domain) {
    case DOMAIN_ALL: return true;
    case DOMAIN_NUMBERS: return kind != KIND_BOOL;
    case DOMAIN_ORDERED: return kind != KIND_COMPLEX;
    case DOMAIN_REALS: return kind != KIND_BOOL && kind != KIND_COMPLEX;
    case DOMAIN_BITS: return kind < KIND_FLOAT;
    case DOMAIN_FLOATS: return kind == KIND_FLOAT;
    case DOMAIN_INEXACT: return kind >= KIND_FLOAT;
    default: return kind == KIND_COMPLEX;
    }
}

static Dtype result_of(Primitive primitive, Dtype dtype) {
    switch (table[primitive].result) {
    case RESULT_SAME: return dtype;
    case RESULT_BOOL: return DTYPE_BOOL;
    case RESULT_PART: return dtype_real(dtype);
    default: return dtype == DTYPE_FLOAT32 ? DTYPE_COMPLEX64 : DTYPE_COMPLEX128;
    }
}

static void compare_primitive(Primitive primitive, Dtype dtype) {
    Shape shape = SHAPE(POINTS);
    Sample inputs[3];
    for (int i = 0; i < table[primitive].arity; i++)
        inputs[i] = sample(primitive == PRIMITIVE_SELECT && i == 0 ? DTYPE_BOOL : dtype, shape,
                           primitive == PRIMITIVE_POLYGAMMA && i == 0 ? WHOLE : EXTREME);
    compare_task(primitive, NULL, SLACK, sample(result_of(primitive, dtype), shape, WHOLE), table[primitive].arity,
                 inputs);
}

static void compare_layouts(Dtype dtype) {
    Shape large = SHAPE(40, 512), deep = SHAPE(2, 3, 2, 3, 2, 2, 2, 2, 2, 2, 2, 2);
    Sample a = sample(dtype, large, ORDINARY), b = sample(dtype, large, ORDINARY), out = sample(dtype, large, WHOLE);
    COMPARE(ADD, NULL, 0, out, a, broadcast(b, 0, 40));
    COMPARE(ADD, NULL, 0, out, broadcast(a, 1, 512), b);
    COMPARE(ADD, NULL, 0, out, a, sliced(b, 1, 511, 512, -1));
    COMPARE(ADD, NULL, 0, a, a, immediate(dtype, large, ORDINARY));
    COMPARE(ADD, NULL, 0, sliced(out, 1, 1, 508, 1), sliced(a, 1, 2, 508, 1), sliced(b, 1, 4, 508, 1));
    COMPARE(COPY, NULL, 0, sliced(out, 1, 0, 256, 2), sliced(a, 1, 3, 256, 1));
    COMPARE(COPY, NULL, 0, sample(dtype, SHAPE(512, 40), WHOLE), swapped(a, 0, 1));
    COMPARE(COPY, NULL, 0, out, immediate(dtype, large, ORDINARY));
    Sample tangled = sample(dtype, deep, ORDINARY);
    for (int axis = 0; axis < deep.rank; axis += 2)
        tangled = sliced(tangled, axis, 1, 2, -1);
    COMPARE(COPY, NULL, 0, sample(dtype, deep, WHOLE), tangled);
}

void compare_elementwise(void) {
    FOR_EACH_DTYPE(dtype) {
        /* Every real primitive and cast is also met in the groups. */
        for (int primitive = 0; primitive < ELEMENTWISE_COUNT; primitive++)
            if (takes(primitive, dtype) && is_sampled(primitive, dtype, dtype_is_complex(dtype) ? 4 : 61))
                compare_primitive(primitive, dtype);
        FOR_EACH_DTYPE(to) {
            if (to != dtype && is_sampled(dtype, to, dtype_is_complex(dtype) || dtype_is_complex(to) ? 9 : 100))
                COMPARE(CAST, NULL, 0, sample(to, SHAPE(POINTS), WHOLE), sample(dtype, SHAPE(POINTS), EXTREME));
        }
        if (is_sampled(dtype, DTYPE_COUNT - DTYPE_FLOAT16, DTYPE_COUNT))
            compare_layouts(dtype);
    }
    /* More points than a grid has threads. */
    Shape many = SHAPE(2 * 256 * 256 + 77);
    COMPARE(COPY, NULL, 0, sample(DTYPE_INT16, many, WHOLE), sample(DTYPE_INT16, many, EXTREME));
}

/* A group under construction, over a space of `shape`. All inputs come before the first output. */
typedef struct Builder {
    Shape shape;
    Group group;
    Sample operands[GROUP_MAX_OPERANDS];
} Builder;

static int add_step(Builder *builder, Step step) {
    builder->group.steps[builder->group.step_count] = step;
    return builder->group.step_count++;
}

static int load(Builder *builder, Sample input, bool per_row) {
    builder->operands[builder->group.input_count] = input;
    return add_step(builder, (Step){.kind = STEP_LOAD,
                                    .dtype = input.dtype,
                                    .per_row = per_row,
                                    .immediate = input.immediate,
                                    .operand = builder->group.input_count++});
}

static int compute(Builder *builder, Primitive primitive, int a, int b, int c) {
    const Step *steps = builder->group.steps;
    Step step = {.kind = STEP_COMPUTE, .primitive = primitive, .per_row = true};
    for (int i = 0; i < table[primitive].arity; i++) {
        step.arguments[i] = i == 0 ? a : i == 1 ? b : c;
        step.per_row &= steps[step.arguments[i]].per_row;
        step.dtype = result_of(primitive, steps[step.arguments[i]].dtype);
    }
    return add_step(builder, step);
}

static int convert(Builder *builder, int value, Dtype dtype) {
    return add_step(builder, (Step){.kind = STEP_COMPUTE,
                                    .primitive = PRIMITIVE_CAST,
                                    .dtype = dtype,
                                    .per_row = builder->group.steps[value].per_row,
                                    .arguments = {value}});
}

static int reduce(Builder *builder, Primitive primitive, int value) {
    builder->group.has_rows = true;
    return add_step(builder, (Step){.kind = STEP_REDUCE,
                                    .primitive = primitive,
                                    .dtype = builder->group.steps[value].dtype,
                                    .per_row = true,
                                    .arguments = {value}});
}

static Sample row_values(Dtype dtype, Shape shape) {
    int last = shape.rank - 1;
    int64_t length = shape.sizes[last];
    shape.sizes[last] = 1;
    return broadcast(sample(dtype, shape, WHOLE), last, length);
}

static void store_to(Builder *builder, int value, Sample output) {
    Group *group = &builder->group;
    int operand = group->input_count + group->output_count++;
    builder->operands[operand] = output;
    add_step(builder, (Step){.kind = STEP_STORE,
                             .dtype = output.dtype,
                             .per_row = group->steps[value].per_row,
                             .operand = operand,
                             .arguments = {value}});
}

static void store(Builder *builder, int value) {
    const Step *step = &builder->group.steps[value];
    store_to(builder, value,
             step->per_row ? row_values(step->dtype, builder->shape) : sample(step->dtype, builder->shape, WHOLE));
}

/* Every primitive of a dtype and every cast from it, as many to a group as fit. */
static void compare_whole_table(Dtype dtype) {
    for (int next = 0, end = ELEMENTWISE_COUNT + DTYPE_COMPLEX64; next < end;) {
        char what[240];
        snprintf(what, sizeof what, "the group of %s primitives from number %d", dtype_name(dtype), next);
        Builder builder = {.shape = SHAPE(POINTS)};
        int a = load(&builder, sample(dtype, builder.shape, EXTREME), false);
        int b = load(&builder, sample(dtype, builder.shape, EXTREME), false);
        int order = load(&builder, sample(dtype, builder.shape, WHOLE), false);
        int choice = load(&builder, sample(DTYPE_BOOL, builder.shape, WHOLE), false);
        for (; next < end && builder.group.input_count + builder.group.output_count < GROUP_MAX_OPERANDS; next++) {
            if (next >= ELEMENTWISE_COUNT && next - ELEMENTWISE_COUNT != dtype)
                store(&builder, convert(&builder, a, next - ELEMENTWISE_COUNT));
            else if (next < ELEMENTWISE_COUNT && next != PRIMITIVE_COMPLEX && takes(next, dtype))
                store(&builder, compute(&builder, next,
                                        next == PRIMITIVE_SELECT      ? choice
                                        : next == PRIMITIVE_POLYGAMMA ? order
                                                                      : a,
                                        b, a));
        }
        if (builder.group.output_count > 0)
            compare_group(&builder.group, builder.operands, SLACK, what);
    }
}

/* In place, and with a per-row input that is also an output. */
static void compare_softmax(Dtype dtype, Sample input) {
    Builder builder = {.shape = input.layout.shape};
    Sample totals = row_values(dtype, builder.shape);
    int x = load(&builder, input, false), old_totals = load(&builder, totals, true);
    int shifted = compute(&builder, PRIMITIVE_SUBTRACT, x, reduce(&builder, PRIMITIVE_MAXIMUM, x), 0);
    int power = compute(&builder, PRIMITIVE_EXP, compute(&builder, PRIMITIVE_ADD, shifted, old_totals, 0), 0, 0);
    int total = reduce(&builder, PRIMITIVE_ADD, power);
    store_to(&builder, compute(&builder, PRIMITIVE_DIVIDE, power, total, 0),
             layout_is_dense(&input.layout) ? input : sample(dtype, builder.shape, WHOLE));
    store_to(&builder, total, totals);
    compare_group(&builder.group, builder.operands, 2 * SLACK, "softmax");
}

/* On integers, so that any order of summing gives the same result. */
static void compare_random_group(Shape shape, bool with_rows) {
    static const Primitive primitives[] = {PRIMITIVE_ADD, PRIMITIVE_SUBTRACT, PRIMITIVE_MULTIPLY, PRIMITIVE_MAXIMUM,
                                           PRIMITIVE_XOR};
    static const Primitive reductions[] = {PRIMITIVE_ADD, PRIMITIVE_MAXIMUM, PRIMITIVE_MINIMUM};
    Dtype dtype = DTYPE_UINT8 + random_below(DTYPE_INT64 - DTYPE_UINT8 + 1);
    Builder builder = {.shape = shape};
    load(&builder, sample(dtype, shape, EXTREME), false);
    load(&builder, broadcast(sample(dtype, shape, ORDINARY), 0, shape.sizes[0]), false);
    load(&builder, row_values(dtype, shape), with_rows);
    load(&builder, immediate(dtype, shape, ORDINARY), with_rows);
    if (with_rows)
        reduce(&builder, PRIMITIVE_ADD, 0);
    for (int count = builder.group.step_count; count < 16; count++) {
        int value = (int)random_below(count);
        if (with_rows && !builder.group.steps[value].per_row && random_below(3) == 0)
            reduce(&builder, reductions[random_below(COUNT_OF(reductions))], value);
        else
            compute(&builder, primitives[random_below(COUNT_OF(primitives))], count - 1, value, 0);
    }
    for (int outputs = 1 + (int)random_below(3), last = builder.group.step_count - 1; outputs-- > 0;)
        store(&builder, last - 4 * outputs);
    compare_group(&builder.group, builder.operands, 0, "a random group");
}

void compare_groups(void) {
    const Shape shapes[] = {SHAPE(1, 1),    SHAPE(300, 3),  SHAPE(5, 7, 33),
                            SHAPE(70, 260), SHAPE(2, 9001), SHAPE(1, 40000)};
    for (int dtype = 0; dtype < DTYPE_COMPLEX64; dtype++)
        if (is_sampled(dtype, 0, 2) || dtype_is_float(dtype))
            compare_whole_table(dtype);
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        compare_softmax(DTYPE_FLOAT32, sample(DTYPE_FLOAT32, shapes[i], ORDINARY));
        for (int round = 0; round < 12; round++)
            if (is_sampled(round, 0, 7))
                compare_random_group(shapes[i], round % 4 != 3 || i % 2);
    }
    compare_softmax(DTYPE_FLOAT32, swapped(sample(DTYPE_FLOAT32, SHAPE(700, 45), ORDINARY), 0, 1));
    compare_softmax(DTYPE_BFLOAT16, sample(DTYPE_BFLOAT16, SHAPE(9, 100), ORDINARY));
}
