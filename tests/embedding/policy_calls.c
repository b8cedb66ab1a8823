/* Calls the network in docs/examples/policy.tc 100,000 times in each mode. Prints the time of a call, and fails if
 * anything in the process asks glibc for memory after the warm-up. */
#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <tensorc.h>
#include <time.h>

enum { WARM_UP = 100, ROUNDS = 1000, CALLS = 100 };

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

static long requests;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
void *malloc(size_t size) {
    return requests++, __libc_malloc(size);
}

void *calloc(size_t count, size_t size) {
    return requests++, __libc_calloc(count, size);
}

void *realloc(void *block, size_t size) {
    return requests++, __libc_realloc(block, size);
}

void *aligned_alloc(size_t alignment, size_t size) {
    return requests++, __libc_memalign(alignment, size);
}

int posix_memalign(void **block, size_t alignment, size_t size) {
    return (*block = aligned_alloc(alignment, size)) ? 0 : ENOMEM;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static double microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

static int call(tc_vm *vm, tc_value policy, tc_value input, float *observation, int times) {
    float scores[10];
    tc_value output;
    for (int i = 0; i < times; i++) {
        observation[i % 32] = i % 7;
        if (tc_call(vm, policy, &input, 1, &output) || tc_read_tensor(vm, output, TC_FLOAT32, scores, 10) ||
            tc_release(vm, output))
            return 1;
    }
    return 0;
}

static int measure(const char *script, int graph_mode) {
    float observation[32] = {0};
    tc_vm *vm;
    tc_value policy, input;
    int failed = tc_open(&vm) || tc_configure(vm, TC_OPTION_GRAPH_MODE, graph_mode) || tc_run_file(vm, script) ||
                 tc_get_global(vm, "policy", &policy) ||
                 tc_wrap_tensor(vm, TC_FLOAT32, 2, (int64_t[]){1, 32}, NULL, observation, NULL, NULL, &input) ||
                 call(vm, policy, input, observation, WARM_UP);
    long in_warm_up = requests;
    double best = 1e9;
    for (int round = 0; round < ROUNDS && !failed; round++) {
        double start = microseconds();
        failed = call(vm, policy, input, observation, CALLS);
        double each = (microseconds() - start) / CALLS;
        best = each < best ? each : best;
    }
    long later = requests - in_warm_up;
    if (failed)
        fputs(tc_error_traceback(vm), stderr);
    printf("%s: %.2f us a call, %ld allocations after warm-up\n", graph_mode ? "graph" : "pynative", best, later);
    return tc_close(vm) || failed || later || !in_warm_up;
}

int main(int argc, char **argv) {
    return argc != 2 || measure(argv[1], 0) || measure(argv[1], 1);
}
