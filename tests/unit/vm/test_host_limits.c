#include "tests/unit/vm/hosting.h"

#include <pthread.h>
#include <signal.h>
#include <sys/time.h>

static const char stubborn_loop[] = "while True:\n"
                                    "    try:\n"
                                    "        while True: pass\n"
                                    "    except BaseException: pass\n";

TEST(files_and_the_environment_are_off_until_granted) {
    const char *reads = "open('" __FILE__ "').close()", *looks = "import os\nassert 'PATH' in os.environ";
    assert_raises(tc_run(vm, reads), "PermissionError");
    assert_ok(tc_add_path(vm, "tests/syntax"));
    assert_raises(tc_import(vm, "corpus", NULL), "ModuleNotFoundError");
    assert_ok(tc_configure(vm, TC_OPTION_FILES, 1) || tc_run(vm, reads));
    assert_raises(tc_run(vm, looks), "AssertionError");
    assert_ok(tc_close(vm) || tc_open(&vm) || tc_configure(vm, TC_OPTION_ENVIRONMENT, 1) || tc_run(vm, looks));
}

TEST(the_memory_limit_holds_and_can_be_recovered_from) {
    assert_ok(tc_configure(vm, TC_OPTION_MEMORY_LIMIT, 4 << 20) || tc_run(vm, "x = 'a' * 2_000_000"));
    assert_int_equal(tc_run(vm, "y = 'a' * 3_000_000"), TC_NO_MEMORY);
    assert_int_equal(tc_run(vm, "def hoard(x):\n  while True: x = [x]\nhoard(0)"), TC_NO_MEMORY);
    assert_non_null(strstr(tc_error_traceback(vm), "MemoryError"));
    assert_shows(evaluate("len(x) + len('b' * 1_000_000)"), "3000000");
}

TEST(the_step_budget_cannot_be_caught) {
    const char *const scripts[] = {stubborn_loop, "import itertools\nsum(itertools.count())", "sum(range(10**18))"};
    for (size_t i = 0; i < sizeof scripts / sizeof *scripts; i++) {
        assert_ok(tc_configure(vm, TC_OPTION_STEP_BUDGET, 10000));
        assert_int_equal(tc_run(vm, scripts[i]), TC_OUT_OF_STEPS);
    }
    assert_ok(tc_configure(vm, TC_OPTION_STEP_BUDGET, 10000) || tc_run(vm, "for i in range(9000): pass"));
    assert_int_equal(tc_run(vm, "for i in range(2000): pass"), TC_OUT_OF_STEPS);
    assert_ok(tc_configure(vm, TC_OPTION_STEP_BUDGET, 0) || tc_run(vm, "for i in range(50000): pass"));
}

static void interrupt(int signal_number __attribute__((unused))) {
    tc_interrupt(vm);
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
    assert_int_equal(run_until_alarm("import time\ntime.sleep(1000)"), TC_INTERRUPTED);
    tc_interrupt(vm);
    assert_ok(tc_run(vm, "for i in range(100000): pass"));
    assert_ok(tc_configure(vm, TC_OPTION_CATCHABLE_INTERRUPTS, 1));
    assert_ok(run_until_alarm("try:\n  while True: pass\nexcept KeyboardInterrupt: pass"));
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
        HOSTED(the_memory_limit_holds_and_can_be_recovered_from),
        HOSTED(the_step_budget_cannot_be_caught),
        HOSTED(an_interrupt_cannot_be_caught_unless_allowed),
        HOSTED(a_vm_moves_to_a_thread_with_a_small_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
