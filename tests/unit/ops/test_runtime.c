/* The tensor layer alone: failed allocations, ownership of memory, and long tapes and graphs. */
#include "tests/unit/ops/fixture.h"

#include "ops/primitives/shorthand.h"
#include "ops/transform/batch.h"
#include "ops/transform/tape.h"
#include "ops/variable/variable.h"

#include <pthread.h>

static Tensor *ramp(Runtime *runtime, Shape shape) {
    return CAST(KEEP(tensor_iota(runtime, &shape)), DTYPE_FLOAT32);
}

/* A little of everything. */
static Tensor *model(Runtime *runtime, Tensor *x, Tensor *weight) {
    Tensor *hidden = UNARY(TANH, WITH(MULTIPLY, KEEP(tensor_linear(runtime, x, weight, NULL)), 0.01));
    Tensor *parts[] = {hidden, KEEP(tensor_narrow(runtime, hidden, 1, 1, 2))};
    Tensor *joined = KEEP(tensor_concatenate(runtime, 2, parts, 1));
    Tensor *picked = KEEP(tensor_take(runtime, joined, 1, KEEP(tensor_iota(runtime, &(Shape){1, {5}}))));
    return REDUCE(ADD, SQUARE(KEEP(tensor_softmax(runtime, PRIMITIVE_SOFTMAX, picked, 2))), 3);
}

static Tensor *gradient_of_model(Runtime *runtime, Tensor *x, Tensor *weight) {
    Tape *tape = x && weight ? tape_begin(runtime) : NULL;
    if (!tape)
        return NULL;
    Tensor *watched = KEEP(tape_watch(runtime, tape, weight)), *loss = model(runtime, x, watched), *gradient = NULL;
    bool done = loss && tape_backward(runtime, tape, &(Pullback){1, &loss, NULL, 1, &watched, &gradient, true});
    tape_free(runtime, tape);
    return done ? KEEP(gradient) : NULL;
}

static bool train(Runtime *runtime, Scalar *result) {
    Variable weight = {.value = tensor_retain(ramp(runtime, (Shape){2, {4, 3}}))}, row = {0};
    Batch *batch = weight.value ? batch_begin(runtime, 2, false) : NULL;
    Tensor *gradients = NULL;
    if (batch) {
        Tensor *x = KEEP(batch_enter(runtime, batch, ramp(runtime, (Shape){3, {2, 6, 3}}), 0));
        gradients = KEEP(batch_leave(runtime, batch, gradient_of_model(runtime, x, weight.value), 0));
        batch_end(runtime, batch);
    }
    View first_row = {.kind = VIEW_SLICE, .axes = {1}, .shape = {1, {3}}, .steps = {1}};
    bool done = gradients && variable_view(runtime, &weight, &first_row, &row) &&
                variable_write(runtime, &weight, NULL, REDUCE(ADD, gradients, 1), COMBINE_ADD) &&
                variable_write(runtime, &row, NULL, SQUARE(variable_value(runtime, &row)), COMBINE_SET) &&
                tensor_item(runtime, REDUCE(ADD, variable_value(runtime, &weight), 3), result);
    variable_clear(runtime, &weight);
    variable_clear(runtime, &row);
    temporaries_release(runtime, 0);
    return done;
}

static bool train_in_mode(Runtime *runtime, bool graph, Scalar *result) {
    if (graph)
        runtime_enter_graph(runtime);
    bool done = train(runtime, result);
    return (!graph || runtime_leave_graph(runtime)) && done;
}

TEST(each_allocation_may_fail_and_the_runtime_goes_on) {
    double expected = 0;
    for (int graph = 0; graph < 2; graph++) {
        for (uint64_t nth = 0, failures = 1; nth < 2 || failures > 0; nth++) {
            Allocator allocator;
            allocator_init(&allocator, false);
            Runtime *runtime = runtime_new(&allocator, &(Error){0});
            Scalar result = {0};
            allocator_fail_at(&allocator, nth, true);
            failures = !train_in_mode(runtime, graph, &result);
            assert_true(!failures || runtime->error.kind == ERROR_MEMORY);
            assert_true(failures || nth == 0 || nth > 100);
            allocator_fail_at(&allocator, 0, false);
            assert_true(train_in_mode(runtime, graph, &result));
            expected = expected ? expected : result.real;
            assert_float_equal(result.real, expected, 1e-4);
            runtime_free(runtime);
            assert_int_equal(allocator.live_bytes, 0);
            allocator_finish(&allocator);
        }
    }
}

static double total(Runtime *runtime, Tensor *tensor) {
    Scalar sum;
    assert_true(tensor_item(runtime, REDUCE(ADD, tensor, all_axes(MAX_RANK)), &sum));
    return sum.real;
}

TEST(pinned_memory_stays_put_and_earlier_readers_keep_the_old_value) {
    Runtime *runtime = *state;
    float memory[8] = {1, 1, 1, 1, 1, 1, 1, 1};
    Variable variable = {.value = tensor_over_memory(runtime, DTYPE_FLOAT32, &(Shape){1, {8}}, memory, NULL, NULL)};
    Layout layout;
    assert_ptr_equal(variable_elements(runtime, &variable, true, &layout), memory);
    runtime_enter_graph(runtime);
    Tensor *doubled = WITH(MULTIPLY, variable_value(runtime, &variable), 2);
    Tensor *before = KEEP(tensor_retain(variable_value(runtime, &variable)));
    assert_true(variable_write(runtime, &variable, NULL, CONSTANT(DTYPE_FLOAT32, 5), COMBINE_ADD));
    assert_true(runtime_leave_graph(runtime));
    assert_float_equal(memory[7], 6, 0);
    assert_float_equal(total(runtime, doubled), 16, 0);
    assert_float_equal(total(runtime, before), 8, 0);
    variable_clear(runtime, &variable);
}

TEST(a_write_to_an_unshared_variable_reuses_its_memory) {
    Runtime *runtime = *state;
    Variable variable = {.value = tensor_iota(runtime, &(Shape){1, {1000}})};
    const void *address = tensor_read(runtime, variable.value);
    View element = {.kind = VIEW_SLICE, .starts = {3}};
    for (int graph = 0; graph < 2; graph++) {
        runtime->recording_depth = graph;
        assert_true(variable_write(runtime, &variable, &element, CONSTANT(DTYPE_INT64, 10), COMBINE_ADD));
        assert_ptr_equal(tensor_read(runtime, variable.value), address);
    }
    assert_int_equal(((const int64_t *)address)[3], 23);
    variable_clear(runtime, &variable);
}

enum { STEPS = 1000000 };

static void *differentiate_a_long_chain(void *opaque) {
    Runtime *runtime = opaque;
    Tape *tape = tape_begin(runtime);
    Tensor *x = KEEP(tape_watch(runtime, tape, CAST(ramp(runtime, (Shape){1, {2}}), DTYPE_FLOAT64)));
    Tensor *y = tensor_retain(x), *gradient = NULL;
    for (int step = 1; step < STEPS; step++) {
        Tensor *next = tensor_binary(runtime, PRIMITIVE_ADD, y, x);
        tensor_release(runtime, y);
        y = next;
    }
    bool done = KEEP(y) && tape_backward(runtime, tape, &(Pullback){1, &y, NULL, 1, &x, &gradient, true});
    tape_free(runtime, tape);
    return done && tensor_read(runtime, KEEP(gradient)) ? gradient : NULL;
}

TEST(a_million_steps_need_no_stack_in_either_mode) {
    Runtime *runtime = *state;
    pthread_attr_t small_stack;
    pthread_attr_init(&small_stack);
    pthread_attr_setstacksize(&small_stack, (size_t)256 << 10);
    for (runtime->recording_depth = 0; runtime->recording_depth < 2; runtime->recording_depth++) {
        pthread_t thread;
        void *gradient;
        assert_int_equal(pthread_create(&thread, &small_stack, differentiate_a_long_chain, runtime), 0);
        pthread_join(thread, &gradient);
        assert_float_equal(total(runtime, gradient), 2 * STEPS, 0);
    }
    pthread_attr_destroy(&small_stack);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_allocation_may_fail_and_the_runtime_goes_on),
        WITH_RUNTIME(pinned_memory_stays_put_and_earlier_readers_keep_the_old_value),
        WITH_RUNTIME(a_write_to_an_unshared_variable_reuses_its_memory),
        WITH_RUNTIME(a_million_steps_need_no_stack_in_either_mode),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
