#include "tests/unit/vm/hosting.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static const char fixture[] = "tests/formats/fixtures/tensorc-0.2.bundle";

TEST(a_bundle_runs_with_no_grant_and_gives_none) {
    assert_misuse(tc_run_bundle(vm));
    assert_ok(tc_open_bundle(vm, fixture) || tc_run_bundle(vm) || tc_run(vm, "import os"));
    assert_shows(evaluate("answer, os.getcwd(), sorted(os.listdir()), os.path.exists('Makefile'), os.listdir('/')"),
                 "(42.0, '/bundle/bundle', ['main.tc', 'notes'], False, ['.bundle', 'bundle'])");
    char *outside = realpath("Makefile", NULL);
    tc_value path;
    assert_ok(tc_new_string(vm, outside, -1, &path) || tc_set_global(vm, "outside", path));
    free(outside);
    assert_raises(tc_run(vm, "open(outside)"), "FileNotFoundError");
    assert_raises(tc_run(vm, "os.stat(outside)"), "FileNotFoundError");
    assert_raises(tc_run(vm, "os.listdir(os.path.dirname(outside))"), "FileNotFoundError");
    assert_raises(tc_run(vm, "import sys\nsys.path.append(os.path.dirname(outside))\nimport docs"),
                  "ModuleNotFoundError");
    assert_raises(tc_run(vm, "open('notes/b.txt', 'w')"), "PermissionError");
    assert_raises(tc_run(vm, "os.mkdir('notes')"), "PermissionError");
    assert_misuse(tc_open_bundle(vm, fixture));

    const void *bytes;
    int64_t length;
    assert_ok(tc_get_bundled_file(vm, "./notes/a.txt", &bytes, &length));
    assert_true(length == 3 && memcmp(bytes, "abc", 3) == 0);
    assert_raises(tc_get_bundled_file(vm, "notes", &bytes, &length), "FileNotFoundError");
}

TEST(any_damaged_byte_of_the_index_opens_or_is_refused) {
    enum { INDEX_BYTES = 256 };
    char whole[4096], path[] = "/tmp/bundle-XXXXXX";
    FILE *file = fopen(fixture, "rb");
    size_t length = fread(whole, 1, sizeof whole, file), refusals = 0;
    fclose(file);
    int copy = mkstemp(path);
    for (size_t at = length - INDEX_BYTES; at < length; at++) {
        whole[at] ^= 0x40;
        assert_int_equal(pwrite(copy, whole, length, 0), length);
        whole[at] ^= 0x40;
        tc_vm *other;
        assert_int_equal(tc_open(&other), TC_OK);
        refusals += tc_open_bundle(other, path) == TC_ERROR && strcmp(tc_error_kind(other), "ValueError") == 0;
        assert_int_equal(tc_close(other), TC_OK);
    }
    close(copy);
    unlink(path);
    assert_in_range(refusals, 100, INDEX_BYTES - 1);
    assert_raises(tc_open_bundle(vm, "Makefile"), "ValueError");
    assert_raises(tc_open_bundle(vm, "tests"), "IsADirectoryError");
}

TEST(constant_memory_is_shared_until_a_script_writes) {
    enum { COUNT = 1024 };
    float *memory = mmap(NULL, COUNT * sizeof *memory, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int releases = 0;
    tc_value tensor;
    assert_ok(tc_wrap_constant_tensor(vm, TC_FLOAT32, 2, (int64_t[]){32, 32}, (int64_t[]){1, 32}, memory, count_release,
                                      &releases, &tensor));
    assert_ok(tc_set_global(vm, "x", tensor) || tc_release(vm, tensor) || tc_run(vm, "x[0, 1] = 5"));
    assert_shows(evaluate("x.sum().item()"), "5.0");
    assert_int_equal(releases, 1);

    assert_ok(tc_wrap_constant_tensor(vm, TC_FLOAT32, 2, (int64_t[]){32, 32}, NULL, memory, count_release, &releases,
                                      &tensor));
    assert_ok(tc_set_global(vm, "x", tensor) || tc_release(vm, tensor));
    assert_ok(tc_run(vm, "import mindspore as ms\nnet = ms.nn.Dense(32, 32)\nnet.weight.set_data(x)\ndel x"));
    assert_int_equal(releases, 1);
    assert_ok(tc_run(vm, "ms.ops.assign_add(net.weight, ms.ops.ones((32, 32)))\nassert net.weight.sum() == 1024"));
    assert_int_equal(releases, 2);
    munmap(memory, COUNT * sizeof *memory);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        HOSTED(a_bundle_runs_with_no_grant_and_gives_none),
        HOSTED(any_damaged_byte_of_the_index_opens_or_is_refused),
        HOSTED(constant_memory_is_shared_until_a_script_writes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
