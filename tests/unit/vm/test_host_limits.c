#include "tests/unit/vm/hosting.h"

#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static const char stubborn_loop[] = "while True:\n"
                                    "    try:\n"
                                    "        while True: pass\n"
                                    "    except BaseException: pass\n";

TEST(files_and_the_environment_are_off_until_granted) {
    const char *reads = "open('" __FILE__ "').close()", *looks = "import os\nassert 'PATH' in os.environ";
    assert_raises(tc_run(vm, reads), "PermissionError");
    assert_ok(tc_add_path(vm, "tests/syntax"));
    assert_raises(tc_import(vm, "corpus", NULL), "ModuleNotFoundError");
    assert_raises(tc_run(vm, "import mindspore as ms\nms.save_checkpoint(ms.nn.Dense(1, 1), 'absent/a.ckpt')"),
                  "PermissionError");
    assert_ok(tc_configure(vm, TC_OPTION_FILES, 1) || tc_run(vm, reads));
    assert_raises(tc_run(vm, looks), "AssertionError");
    assert_ok(tc_close(vm) || tc_open(&vm) || tc_configure(vm, TC_OPTION_ENVIRONMENT, 1) || tc_run(vm, looks));
}

TEST(installed_packages_and_descriptors_are_off_until_granted) {
    assert_raises(tc_run(vm, "import os\nos.read(0, 1)"), "PermissionError");
    assert_ok(tc_configure(vm, TC_OPTION_FILES, 1));
    assert_raises(tc_run(vm, "os.close(2)"), "OSError");
    assert_raises(tc_run(vm, "import _installation\n_installation.ask()"), "PermissionError");
    assert_ok(tc_run(vm, "from importlib import _site\nassert not _site.installation().package_folders"));
}

TEST(the_memory_limit_holds_and_can_be_recovered_from) {
    assert_ok(tc_configure(vm, TC_OPTION_MEMORY_LIMIT, 4 << 20) || tc_run(vm, "x = 'a' * 2_000_000"));
    assert_in_range(tc_memory_used(vm), 2000000, 4 << 20);
    assert_int_equal(tc_run(vm, "y = 'a' * 3_000_000"), TC_NO_MEMORY);
    assert_int_equal(tc_run(vm, "def hoard(x):\n  while True: x = [x]\nhoard(0)"), TC_NO_MEMORY);
    assert_non_null(strstr(tc_error_traceback(vm), "MemoryError"));
    assert_shows(evaluate("len(x) + len('b' * 1_000_000)"), "3000000");
}

static const char swallowing_loop[] = "try:\n  while True: pass\nexcept BaseException: pass";

TEST(the_step_budget_cannot_be_caught) {
    const char *const scripts[] = {stubborn_loop,
                                   swallowing_loop,
                                   "try:\n  while True: pass\nexcept BaseException: raise ValueError",
                                   "import itertools\nsum(itertools.count())",
                                   "import time\ntime.sleep(1000)",
                                   "sum(range(10**18))"};
    for (size_t i = 0; i < sizeof scripts / sizeof *scripts; i++) {
        assert_ok(tc_configure(vm, TC_OPTION_STEP_BUDGET, 10000));
        assert_int_equal(tc_run(vm, scripts[i]), TC_OUT_OF_STEPS);
        assert_non_null(strstr(tc_error_traceback(vm), "used up its step budget"));
    }
    assert_string_equal(tc_error_message(vm), "the script has used up its step budget");
    assert_raises(tc_get_global(vm, "absent", NULL), "NameError");
    assert_int_equal(tc_run(vm, "for i in range(9): pass"), TC_OUT_OF_STEPS);
    assert_ok(tc_configure(vm, TC_OPTION_STEP_BUDGET, 10000) || tc_run(vm, "for i in range(9000): pass"));
    assert_int_equal(tc_run(vm, "for i in range(2000): pass"), TC_OUT_OF_STEPS);
    assert_ok(tc_configure(vm, TC_OPTION_STEP_BUDGET, 0) || tc_run(vm, "for i in range(50000): pass"));
}

static void interrupt(int signal_number __attribute__((unused))) {
    tc_interrupt(vm); // NOLINT(bugprone-signal-handler)
}

static tc_status run_until_alarm(const char *script) {
    signal(SIGALRM, interrupt);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200000}, {0, 200000}}, NULL);
    tc_status status = tc_run(vm, script);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    return status;
}

TEST(an_interrupt_cannot_be_caught_unless_allowed) {
    assert_int_equal(run_until_alarm(stubborn_loop), TC_INTERRUPTED);
    assert_int_equal(run_until_alarm(swallowing_loop), TC_INTERRUPTED);
    assert_int_equal(run_until_alarm("import time\ntime.sleep(1000)"), TC_INTERRUPTED);
    tc_interrupt(vm);
    assert_ok(tc_run(vm, "for i in range(100000): pass"));
    assert_ok(tc_configure(vm, TC_OPTION_CATCHABLE_INTERRUPTS, 1));
    assert_ok(run_until_alarm(swallowing_loop));
}

static const char long_kernels[] = "import mindspore as ms\n"
                                   "x, weight = ms.ops.ones((300000, 100000)), ms.Parameter(0.0)\n"
                                   "fused = ms.jit(lambda: (x.tanh() * 2).sum(1))\n"
                                   "@ms.jit\n"
                                   "def step(): weight.add_(x[:1500].tanh().max().ceil())\n";

TEST(limits_hold_inside_a_kernel) {
    const char *const scripts[] = {"result = x.sum()", "result = fused()"};
    assert_ok(tc_run(vm, long_kernels) || tc_run(vm, "result = None"));
    for (size_t i = 0; i < sizeof scripts / sizeof *scripts; i++) {
        assert_ok(tc_configure(vm, TC_OPTION_STEP_BUDGET, 5000));
        assert_int_equal(tc_run(vm, scripts[i]), TC_OUT_OF_STEPS);
        assert_ok(tc_configure(vm, TC_OPTION_STEP_BUDGET, 0));
        assert_int_equal(run_until_alarm(scripts[i]), TC_INTERRUPTED);
        assert_shows(evaluate("result, x[:30].sum().item()"), "(None, 3000000.0)");
    }
}

/* Each would take minutes, on data of a few megabytes, and is few items or one to its kernel's threads. */
TEST(limits_hold_inside_one_item_of_a_kernel) {
    assert_ok(tc_configure(vm, TC_OPTION_THREADS, 2));
    assert_ok(tc_configure(vm, TC_OPTION_MEMORY_LIMIT, (int64_t)2 << 30)); /* Unfolded, the images would take more. */
    assert_ok(tc_run(vm, "import _tensor, mindspore as ms\n"
                         "def ones(*shape, dtype=ms.float32): return ms.ops.ones(shape, dtype).contiguous() * 1\n"
                         "def window(size, image, groups=1):\n"
                         "    sizes = [size] * 2, [1, 1], [1, 1], [0, 0], [image] * 2, [image - size + 1] * 2\n"
                         "    return _tensor.Window(*sizes, groups)\n"
                         "wide, image, half = window(1000, 2000), ones(1, 1, 2000, 2000), ones(1, 1, 1001, 1001)\n"
                         "deep, channels = ones(1, 32, 600, 600), ones(1, 32, 301, 301)\n"
                         "line = _tensor.Window([10**6], [1], [1], [0], [2 * 10**6], [10**6 + 1])\n"
                         "square = ones(3000, 3000)"));
    const char *const scripts[] = {
        "wide.sum(image)",
        "wide.spread(half)",
        "wide.pick(image, image)",
        "wide.place(image, half)",
        "wide.pick(image.int(), image.int())",
        "line.sum(ones(1, 1, 2 * 10**6))",
        "wide.convolve(image, ones(1, 1, 1000, 1000))",
        "wide.convolve_transposed(half, ones(1, 1, 1000, 1000))",
        "wide.convolve_weight(image, half)",
        "window(300, 600).convolve_weight(deep, channels)",
        "window(300, 600).convolve_transposed(channels, ones(32, 32, 300, 300))",
        "window(300, 600, 32).convolve(deep, ones(32, 1, 300, 300))",
        "square.broadcast_to((10, 3000, 3000)) @ square",
        "square.long().broadcast_to((4, 3000, 3000)) @ square.long()",
    };
    for (size_t i = 0; i < sizeof scripts / sizeof *scripts; i++) {
        assert_ok(tc_configure(vm, TC_OPTION_STEP_BUDGET, 100000));
        assert_int_equal(tc_run(vm, scripts[i]), TC_OUT_OF_STEPS);
        assert_ok(tc_configure(vm, TC_OPTION_STEP_BUDGET, 0));
        assert_int_equal(run_until_alarm(scripts[i]), TC_INTERRUPTED);
    }
    assert_shows(evaluate("window(2, 3).sum(ones(1, 1, 3, 3)).sum().item()"), "16.0");
}

TEST(a_forked_child_computes_without_its_parents_threads) {
    assert_ok(tc_configure(vm, TC_OPTION_THREADS, 3));
    const char *convolves = "import mindspore as ms\n"
                            "x, weight = ms.ops.ones((8, 128, 7, 7)) + 0, ms.ops.ones((128, 128, 3, 3)) + 0\n"
                            "gradient = ms.grad(lambda w: ms.ops.conv2d(x, w, pad_mode='same'))(weight)\n"
                            "assert (gradient[:, :, 1, 1] == 8 * 49).all()";
    assert_ok(tc_run(vm, convolves));
    pid_t child = fork();
    if (child == 0) {
        signal(SIGALRM, SIG_DFL);
        alarm(60);
        _exit(tc_run(vm, convolves) || tc_close(vm));
    }
    int status;
    assert_true(waitpid(child, &status, 0) == child && status == 0);
}

TEST(a_catchable_interrupt_lets_a_write_finish) {
    assert_ok(tc_run(vm, long_kernels) || tc_configure(vm, TC_OPTION_CATCHABLE_INTERRUPTS, 1));
    assert_int_equal(run_until_alarm("while True: step()"), TC_INTERRUPTED);
    assert_shows(evaluate("weight.item().is_integer()"), "True");
}

TEST(the_step_budget_holds_inside_a_built_in_function) {
    const char *const scripts[] = {"sorted(numbers)",
                                   "repr(numbers)",
                                   "[0] * 10**6",
                                   "list(range(10**6))",
                                   "text.split()",
                                   "text.title()",
                                   "text.count('a')",
                                   "text.replace('a', '')",
                                   "array.tolist()",
                                   "pow(3, big, big + 2)",
                                   "re.match('(a*)*\\\\1b', 'a' * 99 + 'cb')"};
    assert_ok(tc_run(vm, "import re, numpy\n"
                         "numbers, text, big = list(range(10**6)), 'a ' * 10**6, 7**2000\n"
                         "array = numpy.zeros(10**6)\n"
                         "re.compile('(a*)*\\\\1b')"));
    for (size_t i = 0; i < sizeof scripts / sizeof *scripts; i++) {
        assert_ok(tc_configure(vm, TC_OPTION_STEP_BUDGET, 500));
        if (tc_run(vm, scripts[i]) != TC_OUT_OF_STEPS)
            fail_msg("%s was not stopped", scripts[i]);
    }
}

static void *recurse_deeply(void *statuses) {
    const char *const scripts[] = {
        "x = []\nfor i in range(100000): x = [x]\nrepr(x)",
        "eval('1' + '+x' * 2500)",
        "class A:\n  def __repr__(self): return repr(self)\nrepr(A())",
    };
    for (size_t i = 0; i < sizeof scripts / sizeof *scripts; i++)
        *(int *)statuses += tc_run(vm, scripts[i]) == TC_ERROR && strcmp(tc_error_kind(vm), "RecursionError") == 0;
    return NULL;
}

TEST(a_vm_moves_to_a_thread_with_a_small_stack) {
    pthread_attr_t small;
    pthread_t thread;
    int refusals = 0;
    assert_ok(tc_run(vm, "pass"));
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 192 << 10);
    assert_int_equal(pthread_create(&thread, &small, recurse_deeply, &refusals) || pthread_join(thread, NULL), 0);
    assert_int_equal(refusals, 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        HOSTED(files_and_the_environment_are_off_until_granted),
        HOSTED(installed_packages_and_descriptors_are_off_until_granted),
        HOSTED(the_memory_limit_holds_and_can_be_recovered_from),
        HOSTED(the_step_budget_cannot_be_caught),
        HOSTED(an_interrupt_cannot_be_caught_unless_allowed),
        HOSTED(limits_hold_inside_a_kernel),
        HOSTED(limits_hold_inside_one_item_of_a_kernel),
        HOSTED(a_forked_child_computes_without_its_parents_threads),
        HOSTED(a_catchable_interrupt_lets_a_write_finish),
        HOSTED(the_step_budget_holds_inside_a_built_in_function),
        HOSTED(a_vm_moves_to_a_thread_with_a_small_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
