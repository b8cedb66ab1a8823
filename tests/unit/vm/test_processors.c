#include "tests/unit/unit.h"

#include "vm/cli/processors.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static void write_file(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    assert_true(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static int quota_for(const char *membership) {
    write_file("membership", membership);
    return processor_quota("membership", ".");
}

TEST(the_strictest_quota_above_a_process_holds) {
    char root[] = "/tmp/tensorc-cgroup-XXXXXX";
    assert_true(mkdtemp(root) && chdir(root) == 0);
    assert_true(mkdir("pod", 0700) == 0 && mkdir("pod/job", 0700) == 0 && mkdir("cpu", 0700) == 0);
    assert_int_equal(processor_quota("absent", "."), INT_MAX);
    write_file("pod/job/cpu.max", "max 100000\n");
    assert_int_equal(quota_for("0::/pod/job\n"), INT_MAX);
    write_file("pod/cpu.max", "250000 100000\n");
    assert_int_equal(quota_for("0::/pod/job\n"), 3);
    write_file("cpu.max", "50000 100000\n");
    assert_int_equal(quota_for("0::/\n"), 1);

    write_file("cpu/cpu.cfs_period_us", "100000\n");
    write_file("cpu/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(quota_for("4:cpu,cpuacct:/\n"), INT_MAX);
    write_file("cpu/cpu.cfs_quota_us", "200000\n");
    assert_int_equal(quota_for("5:cpuset:/\n4:cpuacct,cpu:/docker/unseen\n"), 2);
    assert_int_equal(quota_for("5:cpuset:/\nnonsense\n"), INT_MAX);

    const char *const made[] = {
        "pod/job/cpu.max",      "pod/job", "pod/cpu.max", "pod", "cpu.max", "cpu/cpu.cfs_period_us",
        "cpu/cpu.cfs_quota_us", "cpu",     "membership",  root};
    for (size_t i = 0; i < sizeof made / sizeof *made; i++)
        assert_int_equal(remove(made[i]), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_strictest_quota_above_a_process_holds)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
