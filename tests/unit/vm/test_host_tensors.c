#include "vm/vm.h"

#include "tests/unit/vm/hosting.h"

struct DLManagedTensorVersioned {
    uint64_t version, manager;
    void (*deleter)(struct DLManagedTensorVersioned *self);
    uint64_t flags, data;
    int32_t device_type, device_number;
};

static const int64_t two_by_three[] = {2, 3};

static void assert_holds(const char *expression, const char *text) {
    tc_value list;
    assert_ok(tc_get_attribute(vm, evaluate(expression), "tolist", &list) || tc_call(vm, list, NULL, 0, &list));
    assert_shows(list, text);
}

TEST(tensors_are_copied_in_and_out) {
    int16_t elements[] = {1, 2, 3, 4, 5, 6};
    tc_value tensor;
    assert_ok(tc_new_tensor(vm, TC_INT16, 2, two_by_three, elements, &tensor) || tc_set_global(vm, "x", tensor));
    elements[0] = 9;
    tc_dtype dtype;
    tc_type type;
    int rank;
    int64_t shape[TC_MAX_RANK];
    double read[6];
    assert_ok(tc_describe_tensor(vm, evaluate("x.T"), &dtype, &rank, shape) || tc_type_of(vm, tensor, &type));
    assert_true(dtype == TC_INT16 && rank == 2 && shape[0] == 3 && shape[1] == 2 && type == TC_TYPE_TENSOR);
    assert_ok(tc_read_tensor(vm, evaluate("x.T"), TC_FLOAT64, read, 6));
    assert_memory_equal(read, ((double[]){1, 4, 2, 5, 3, 6}), sizeof read);
    assert_ok(tc_write_tensor(vm, evaluate("x[:, 1]"), TC_FLOAT32, (float[]){7, 8}, 2));
    assert_holds("x", "[[1, 7, 3], [4, 8, 6]]");

    assert_raises(tc_read_tensor(vm, tensor, TC_FLOAT64, read, 5), "ValueError");
    assert_raises(tc_read_tensor(vm, evaluate("[1]"), TC_FLOAT64, read, 1), "TypeError");
    assert_misuse(tc_new_tensor(vm, 99, 0, NULL, read, &tensor));
    assert_misuse(tc_new_tensor(vm, TC_INT8, 2, (int64_t[]){INT64_MAX, 2}, read, &tensor));
    assert_misuse(tc_new_tensor(vm, TC_INT8, 1, (int64_t[]){-1}, read, &tensor));
    assert_misuse(tc_configure(vm, TC_OPTION_GRAPH_MODE, 1));
    assert_ok(tc_new_tensor(vm, TC_INT8, 1, (int64_t[]){0}, NULL, &tensor));
}

TEST(wrapped_memory_is_shared_both_ways) {
    float memory[] = {1, 2, 3, 4, 5, 6};
    int releases = 0;
    tc_value tensor;
    assert_ok(tc_wrap_tensor(vm, TC_FLOAT32, 2, two_by_three, NULL, memory, count_release, &releases, &tensor));
    assert_ok(tc_set_global(vm, "x", tensor) || tc_release(vm, tensor));
    assert_ok(tc_run(vm, "import mindspore as ms\nrow, doubled, copy = x[1], x * 2, ms.Tensor(x)\nx[0, 0] = 10"));
    assert_true(memory[0] == 10);
    memory[5] = 60;
    assert_ok(tc_run(vm, "assert row.tolist() == [4, 5, 60] and doubled[1, 2] == 12 and copy[1, 2] == 6\ndel x"));
    assert_int_equal(releases, 0);
    assert_ok(tc_run(vm, "del row"));
    assert_int_equal(releases, 1);
    assert_misuse(tc_wrap_tensor(vm, TC_FLOAT32, 0, NULL, NULL, (char *)memory + 1, count_release, &releases, &tensor));
    assert_int_equal(releases, 1);
}

TEST(strides_may_skip_and_run_backwards) {
    static int32_t memory[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
    tc_value tensor;
    assert_ok(tc_wrap_tensor(vm, TC_INT32, 2, two_by_three, (int64_t[]){-5, 2}, memory + 5, NULL, NULL, &tensor));
    assert_ok(tc_set_global(vm, "x", tensor));
    assert_holds("x", "[[5, 7, 9], [0, 2, 4]]");
    assert_ok(tc_run(vm, "x[1] = -1"));
    assert_memory_equal(memory, ((int32_t[]){-1, 1, -1, 3, -1, 5, 6, 7, 8, 9}), sizeof memory);
}

static tc_status overwrite(tc_vm *self, void *memory, const tc_value *arguments, int count, tc_value *result) {
    (void)self, (void)arguments, (void)count, (void)result;
    *(float *)memory = 100;
    return TC_OK;
}

TEST(recorded_work_runs_before_a_host_function) {
    static float memory[] = {1, 2};
    tc_value tensor;
    define("overwrite", overwrite, memory);
    assert_ok(tc_wrap_tensor(vm, TC_FLOAT32, 1, two_by_three, NULL, memory, NULL, NULL, &tensor));
    assert_ok(tc_set_global(vm, "x", tensor));
    assert_ok(tc_run(vm, "import mindspore as ms\n@ms.jit\ndef f(x):\n  y = x + 1\n  overwrite()\n  return y + x"));
    assert_holds("f(x)", "[102.0, 5.0]");
}

/* scaled_cube(x, k) = k * x**3, for two elements. */
static tc_status scaled_cube(tc_vm *self, void *context, const tc_value *arguments, int count, tc_value *result) {
    (void)context;
    float x[2], gradient[2];
    double scale;
    bool is_backward = count == 4;
    tc_status status = tc_read_tensor(self, arguments[0], TC_FLOAT32, x, 2) ?: tc_to_float(self, arguments[1], &scale);
    if (status || (is_backward && (status = tc_read_tensor(self, arguments[3], TC_FLOAT32, gradient, 2))))
        return status;
    for (int i = 0; i < 2; i++)
        x[i] = scale * x[i] * x[i] * (is_backward ? 3 * gradient[i] : x[i]);
    status = tc_new_tensor(self, TC_FLOAT32, 1, two_by_three, x, result);
    return status || !is_backward ? status : tc_new_tuple(self, (tc_value[]){*result, TC_NONE}, 2, result);
}

TEST(host_operations_have_gradients_in_both_modes) {
    tc_value operation;
    define("both", scaled_cube, NULL);
    assert_ok(tc_new_operation(vm, "cube", evaluate("both"), evaluate("both"), &operation) ||
              tc_set_global(vm, "cube", operation));
    assert_ok(tc_new_operation(vm, "blind", evaluate("both"), TC_NONE, &operation) ||
              tc_set_global(vm, "blind", operation));
    assert_ok(
        tc_run(vm, "import mindspore as ms\nx = ms.Tensor([1.0, 2.0])\ndef f(x): return (cube(x + 1, 2) * x).sum()"));
    assert_holds("ms.jit(f)(x)", "124.0");
    assert_holds("ms.grad(f)(x)", "[40.0, 162.0]");
    assert_holds("ms.jit(ms.grad(f))(x)", "[40.0, 162.0]");
    assert_raises(tc_run(vm, "ms.grad(ms.grad(f))(x)"), "NotImplementedError");
    assert_raises(tc_run(vm, "ms.grad(lambda x: blind(x, 1))(x)"), "NotImplementedError");
    assert_raises(tc_run(vm, "ms.jit(f)(ms.Tensor([1.0, 2.0, 3.0]))"), "ValueError");
    assert_raises(tc_run(vm, "ms.vmap(f)(ms.Tensor([[1.0, 2.0], [3.0, 4.0]]))"), "RuntimeError");
    assert_ok(tc_new_operation(vm, "short", evaluate("abs"), evaluate("lambda x, y, g: g[:1]"), &operation) ||
              tc_set_global(vm, "short", operation));
    assert_raises(tc_run(vm, "ms.grad(short)(x)"), "ValueError");
    assert_misuse(tc_new_operation(vm, "broken", TC_NONE, TC_NONE, &operation));
}

TEST(dlpack_joins_two_vms) {
    tc_vm *other;
    tc_value shared;
    struct DLManagedTensorVersioned *managed;
    assert_ok(tc_run(vm, "import mindspore as ms\nx = ms.Tensor([[1, 2], [3, 4]], ms.bfloat16)"));
    assert_ok(tc_to_dlpack(vm, evaluate("x.T"), &managed));
    assert_ok(tc_open(&other) || tc_from_dlpack(other, managed, &shared) || tc_set_global(other, "y", shared));
    assert_ok(tc_run(other, "assert y.tolist() == [[1, 3], [2, 4]] and str(y.dtype) == 'BFloat16'\ny[0, 1] = 9"));
    assert_holds("x", "[[1.0, 2.0], [9.0, 4.0]]");
    assert_ok(tc_close(other));
}

/* A loan that succeeds is repaid once, and one that fails never. Gives whether all went well. */
static bool use_everything(tc_value function, int *loans) {
    static float memory[10];
    tc_value made[6] = {0};
    struct DLManagedTensorVersioned *managed = NULL;
    bool lent =
        !tc_wrap_tensor(vm, TC_FLOAT32, 1, two_by_three, (int64_t[]){3}, memory, count_release, loans, &made[0]);
    bool kept = !tc_new_function(vm, "both", scaled_cube, loans, count_release, &made[1]);
    *loans -= lent + kept;
    bool done = lent && kept && !tc_new_operation(vm, "cube", made[1], made[1], &made[2]) &&
                !tc_call_with_keywords(vm, function, (tc_value[]){made[0], made[2]}, 2, (const char *[]){"cube"}, 1,
                                       &made[3]) &&
                !tc_write_tensor(vm, made[0], TC_INT8, "ab", 2) && !tc_to_dlpack(vm, made[3], &managed) &&
                !tc_from_dlpack(vm, managed, &made[4]) && !tc_new_list(vm, made, 5, &made[5]);
    if (!done)
        assert_non_null(strstr(tc_error_traceback(vm), "emory"));
    if (managed && !made[4])
        managed->deleter(managed);
    for (int i = 0; i < 6; i++)
        assert_ok(tc_release(vm, made[i]));
    return done;
}

/* Only blocks that come from the system can be refused, so this reaches furthest under the sanitizers. */
TEST(any_allocation_may_fail) {
    assert_ok(
        tc_run(vm, "import gc, mindspore as ms\ndef f(x, cube): return ms.jit(ms.grad(lambda x: cube(x, 2)))(x)"));
    tc_value function = evaluate("f");
    int loans = 0;
    assert_true(use_everything(function, &loans));
    for (uint64_t nth = 1, done = false; !done; nth++) {
        allocator_fail_at(&vm->allocator, nth, nth % 2);
        done = use_everything(function, &loans) && vm->allocator.failure_countdown > 1;
        allocator_fail_at(&vm->allocator, 0, false);
        assert_ok(tc_run(vm, "gc.collect()"));
    }
    assert_ok(tc_close(vm) || tc_open(&vm));
    assert_int_equal(loans, 0);
}

TEST(dlpack_stays_on_the_gpu) {
    struct DLManagedTensorVersioned *managed;
    tc_vm *other;
    tc_value copy;
    assert_ok(tc_run(vm, "import mindspore as ms\nx = ms.Tensor([[1, 2, 3], [4, 5, 6]]) * 2"));
    assert_ok(tc_to_dlpack(vm, evaluate("x.T[1:]"), &managed) || tc_run(vm, "x[0] = 0"));
    assert_true(managed->device_type == 2 && managed->flags == 1);
    assert_ok(tc_open(&other));
    assert_int_equal(tc_from_dlpack(other, managed, &copy), TC_ERROR);
    assert_ok(tc_close(other) || tc_open(&other) || tc_configure(other, TC_OPTION_DEVICE, TC_DEVICE_GPU));
    assert_ok(tc_from_dlpack(other, managed, &copy) || tc_set_global(other, "y", copy));
    assert_ok(tc_run(other, "assert (y + 1).tolist() == [[5, 11], [7, 13]]") || tc_close(other));
}

TEST(dlpack_names_the_gpu_and_outlasts_a_read) {
    struct DLManagedTensorVersioned *managed;
    tc_vm *other;
    tc_value copy;
    assert_ok(tc_run(vm, "import mindspore as ms\n"
                         "number = ms.hal.device_count('GPU') - 1\n"
                         "ms.set_device('GPU', number)\n"
                         "x = (ms.ops.arange(100000) * 2)[5:7]"));
    int64_t number;
    assert_ok(tc_to_int(vm, evaluate("number"), &number) || tc_to_dlpack(vm, evaluate("x"), &managed));
    assert_int_equal(managed->device_number, number);
    assert_ok(tc_run(vm, "assert x.tolist() == [10, 12]\ndel x\ny = ms.ops.arange(100000) * 3"));
    assert_ok(tc_open(&other) || tc_configure(other, TC_OPTION_DEVICE, TC_DEVICE_GPU));
    if (number > 0)
        assert_int_equal(tc_from_dlpack(other, managed, &copy), TC_ERROR);
    assert_ok(tc_close(other) || tc_from_dlpack(vm, managed, &copy));
    assert_shows(copy, "Tensor(shape=[2], dtype=Int64, value= [10, 12])");
}

static int open_on_gpu(void **state) {
    return open_vm(state) || tc_configure(vm, TC_OPTION_DEVICE, TC_DEVICE_GPU);
}

#define ON_GPU(test) cmocka_unit_test_setup_teardown(test, open_on_gpu, close_vm)

/* With the argument `gpu`, runs those that make sense there. */
int main(int argc, char **argv) {
    const struct CMUnitTest on_gpu[] = {ON_GPU(tensors_are_copied_in_and_out),
                                        ON_GPU(wrapped_memory_is_shared_both_ways),
                                        ON_GPU(strides_may_skip_and_run_backwards),
                                        ON_GPU(recorded_work_runs_before_a_host_function),
                                        ON_GPU(host_operations_have_gradients_in_both_modes),
                                        ON_GPU(dlpack_stays_on_the_gpu),
                                        HOSTED(dlpack_names_the_gpu_and_outlasts_a_read)};
    if (argc > 1 && strcmp(argv[1], "gpu") == 0)
        return cmocka_run_group_tests(on_gpu, NULL, NULL);
    const struct CMUnitTest tests[] = {
        HOSTED(tensors_are_copied_in_and_out),
        HOSTED(wrapped_memory_is_shared_both_ways),
        HOSTED(strides_may_skip_and_run_backwards),
        HOSTED(recorded_work_runs_before_a_host_function),
        HOSTED(host_operations_have_gradients_in_both_modes),
        HOSTED(dlpack_joins_two_vms),
        HOSTED(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
