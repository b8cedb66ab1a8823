/* Random fused groups, against their steps run one by one. */
#include "tests/unit/cpu/fixture.h"

typedef struct Trial {
    Group group;
    GroupRun run;
    Sample values[GROUP_MAX_STEPS], operands[GROUP_MAX_OPERANDS];
    int64_t row_sizes[3];
    Dtype dtype;
} Trial;

/* Has the space's sizes either way. */
static Sample sample_for(Trial *trial, Dtype dtype, bool per_row, Arrangement arrangement) {
    int last = trial->run.rank - 1;
    Sample sample = sample_of(dtype, last + 1, per_row ? trial->row_sizes : trial->run.sizes, arrangement);
    sample.sizes[last] = trial->run.sizes[last];
    sample.strides[last] *= !per_row;
    return sample;
}

static int add_step(Trial *trial, Step step) {
    int index = trial->group.step_count++;
    trial->group.steps[index] = step;
    trial->values[index] = sample_for(trial, step.dtype, step.kind == STEP_REDUCE, DENSE);
    return index;
}

static uint8_t earlier_value(const Trial *trial) {
    for (;;) {
        int index = trial->group.step_count - 1 - (int)random_below(ONE_OF(1, trial->group.step_count));
        if (trial->group.steps[index].kind != STEP_STORE && trial->group.steps[index].dtype == trial->dtype)
            return (uint8_t)index;
    }
}

static int add_compute(Trial *trial, Primitive primitive, Dtype dtype, int first) {
    Step step = {.kind = STEP_COMPUTE, .primitive = primitive, .dtype = dtype, .per_row = true};
    Sample inputs[3];
    for (int k = 0; k < primitive_arity(primitive); k++) {
        step.arguments[k] = k == 0 ? (uint8_t)first : earlier_value(trial);
        step.per_row &= trial->group.steps[step.arguments[k]].per_row;
        inputs[k] = trial->values[step.arguments[k]];
    }
    int index = add_step(trial, step);
    assert_true(try_task(primitive, NULL, &trial->values[index], primitive_arity(primitive), inputs));
    return index;
}

/* Sums are of small whole numbers, so that their order does not matter. */
static void add_reduction(Trial *trial) {
    ReduceAttributes attributes = {1u << (trial->run.rank - 1), ONE_OF(COMBINE_ADD, COMBINE_MAXIMUM, COMBINE_MINIMUM),
                                   .keep_axes = true};
    int value = earlier_value(trial);
    if (attributes.combine == COMBINE_ADD)
        value = add_compute(trial, PRIMITIVE_CAST, trial->dtype, add_compute(trial, PRIMITIVE_LESS, DTYPE_BOOL, value));
    int index = add_step(
        trial, (Step){STEP_REDUCE, combining_primitive(attributes.combine), trial->dtype, true, .arguments = {value}});
    Sample totals = trial->values[index];
    totals.sizes[totals.rank - 1] = 1;
    RUN(PRIMITIVE_REDUCE, &attributes, &totals, trial->values[value]);
    trial->group.has_rows = true;
}

/* Sometimes over an input. */
static void add_store(Trial *trial, bool in_place) {
    uint8_t value = earlier_value(trial), operand = trial->group.input_count + trial->group.output_count;
    bool per_row = trial->group.steps[value].per_row;
    add_step(trial, (Step){STEP_STORE, 0, trial->dtype, per_row, .operand = operand, .arguments = {value}});
    trial->operands[operand] = in_place && !per_row && trial->group.output_count < 2
                                   ? trial->operands[trial->group.output_count]
                                   : sample_for(trial, trial->dtype, per_row, DENSE);
    trial->group.output_count++;
}

static void make_trial(Trial *trial, bool has_rows, bool in_place) {
    trial->group.input_count = (uint8_t)(2 + random_below(3));
    for (uint8_t operand = 0; operand < trial->group.input_count; operand++) {
        bool per_row = has_rows && operand == 3;
        trial->operands[operand] =
            sample_for(trial, trial->dtype, per_row, in_place && operand < 2 ? DENSE : random_below(3));
        int index = add_step(trial, (Step){STEP_LOAD, 0, trial->dtype, per_row, .operand = operand});
        RUN(PRIMITIVE_COPY, NULL, &trial->values[index], trial->operands[operand]);
    }
    if (has_rows)
        add_reduction(trial);
    for (int64_t left = 2 + random_below(10); left > 0; left--) {
        int64_t choice = random_below(8);
        if (choice == 0)
            add_store(trial, in_place);
        else if (choice == 1 && has_rows)
            add_reduction(trial);
        else if (choice == 2)
            add_compute(trial, PRIMITIVE_SELECT, trial->dtype,
                        add_compute(trial, PRIMITIVE_GREATER, DTYPE_BOOL, earlier_value(trial)));
        else
            add_compute(trial,
                        ONE_OF(PRIMITIVE_ADD, PRIMITIVE_SUBTRACT, PRIMITIVE_MULTIPLY, PRIMITIVE_MAXIMUM,
                               PRIMITIVE_NEGATIVE, dtype_is_float(trial->dtype) ? PRIMITIVE_TANH : PRIMITIVE_XOR),
                        trial->dtype, earlier_value(trial));
    }
    add_store(trial, in_place);
}

static void check_trial(int rank, const int64_t *sizes, bool has_rows) {
    Trial trial = {.run.rank = rank,
                   .dtype =
                       ONE_OF(DTYPE_FLOAT32, DTYPE_FLOAT32, DTYPE_FLOAT64, DTYPE_FLOAT16, DTYPE_INT8, DTYPE_INT64)};
    for (int axis = 0; axis < rank; axis++) {
        trial.run.sizes[axis] = sizes[axis];
        trial.row_sizes[axis] = axis < rank - 1 ? sizes[axis] : 1;
    }
    make_trial(&trial, has_rows, random_below(2));
    for (int operand = 0; operand < trial.group.input_count + trial.group.output_count; operand++) {
        trial.run.addresses[operand] = trial.operands[operand].address;
        memcpy(trial.run.strides[operand], trial.operands[operand].strides, sizeof trial.run.strides[0]);
    }
    void *compiled = device->compile(device, &trial.group);
    /* Runs on other memory, and then of other sizes, must leave nothing behind that the real one should not use. */
    GroupRun rehearsal = trial.run;
    for (int operand = trial.group.input_count; operand < trial.group.input_count + trial.group.output_count; operand++)
        rehearsal.addresses[operand] = sample_for(&trial, trial.dtype, false, DENSE).address;
    for (int64_t left = random_below(3); left > 0; left--) {
        assert_true(device->run_group(device, compiled, &rehearsal));
        int64_t *size = &rehearsal.sizes[random_below(rank)];
        *size = divide_up(*size, 2);
    }
    assert_true(device->run_group(device, compiled, &trial.run));
    device->discard(device, compiled);
    for (const Step *step = trial.group.steps; step < trial.group.steps + trial.group.step_count; step++)
        for (int64_t n = 0; step->kind == STEP_STORE && n < product_of(sizes, rank); n += 1 + n / 2000)
            assert_element(&trial.operands[step->operand], n, nth_real(&trial.values[step->arguments[0]], n), 0);
    free_samples();
}

TEST(groups_match_their_steps) {
    for (int round = 0; round < 600; round++) {
        int rank = 1 + (int)random_below(3);
        int64_t sizes[] = {ONE_OF(1, 2, 23), ONE_OF(1, 3, 40), ONE_OF(1, 2, 10, 33, 150)};
        check_trial(rank, sizes + 3 - rank, round % 2);
    }
}

TEST(large_groups_and_long_rows_match_their_steps) {
    for (int round = 0; round < 32; round++)
        check_trial(2, round % 4 == 3 ? (int64_t[]){1 + round / 16, 70001} : (int64_t[]){15, 2100}, round % 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DEVICE_TEST(groups_match_their_steps),
        DEVICE_TEST(large_groups_and_long_rows_match_their_steps),
    };
    return run_on_each_set(tests, COUNT_OF(tests));
}
