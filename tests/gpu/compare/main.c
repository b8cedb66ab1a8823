/* usage: gpu-compare [--all] [SUITE...]      --all takes every dtype of every primitive, where the default is a sample
 *        gpu-compare --list */
#include "lang/base/arena.h"
#include "ops/device/plugin.h"
#include "tests/gpu/compare/compare.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_REPORTS = 20 };

static const struct {
    const char *name;
    void (*run)(void);
} suites[] = {
#define X(name) {#name, compare_##name},
    SUITES(X)
#undef X
};

static struct {
    const char *name;
    uint64_t value;
} counters[32];

static Allocator allocator;
static Error error;
static Arena arena = {.allocator = &allocator};
static DeviceOpener *open_gpu;
static bool all;
static int checks, failures;
static uint64_t random_state;

static uint64_t *counter_named(const char *name) {
    size_t i = 0;
    while (counters[i].name && strcmp(counters[i].name, name) != 0)
        i++;
    counters[i].name = name;
    return &counters[i].value;
}

static void count(DeviceHost *counting __attribute__((unused)), const char *name, uint64_t amount) {
    *counter_named(name) += amount;
}

Device *cpu, *gpu;
DeviceHost host = {.allocator = &allocator, .error = &error, .threads = 1, .count = count};

uint64_t counter(const char *name) {
    return *counter_named(name);
}

bool is_sampled(int first, int second, int spacing) {
    return all || (first + second) % spacing == 0;
}

bool takes_all(void) {
    return all;
}

void reopen_gpu(const char *part) {
    char parts[256];
    snprintf(parts, sizeof parts, "%s,%s", part, getenv("TENSORC_CUDA_DISABLE") ?: "");
    setenv("TENSORC_CUDA_DISABLE", parts, true);
    gpu->close(gpu);
    gpu = open_gpu(&host);
    setenv("TENSORC_CUDA_DISABLE", strchr(parts, ',') + 1, true);
    if (!expect(gpu, "%s", error.message))
        exit(EXIT_FAILURE);
}

bool expect(bool passed, const char *format, ...) {
    checks++;
    if (!passed && failures++ < MOST_REPORTS) {
        va_list arguments;
        va_start(arguments, format);
        fputs("FAILED ", stdout);
        vprintf(format, arguments);
        putchar('\n');
        va_end(arguments);
    }
    return passed;
}

int64_t random_below(int64_t limit) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (int64_t)((random_state >> 24) % (uint64_t)limit);
}

void *temporary_memory(size_t size) {
    char *memory = arena_allocate(&arena, size + MEMORY_VECTOR_ALIGNMENT, 1);
    if (!memory)
        abort();
    return memory + (-(uintptr_t)memory & (MEMORY_VECTOR_ALIGNMENT - 1));
}

static bool run_suite(size_t index) {
    uint64_t compiled = counter("cuda_compilations");
    checks = failures = 0;
    random_state = index;
    cpu = cpu_open(&host);
    gpu = open_gpu(&host);
    if (expect(cpu && gpu, "%s", error.message))
        suites[index].run();
    if (gpu)
        gpu->close(gpu);
    if (cpu)
        cpu->close(cpu);
    arena_free(&arena);
    expect(allocator.live_bytes == 0, "%zu bytes of the host's memory were leaked", allocator.live_bytes);
    printf("gpu-compare %s: %d of %d checks passed, %d kernels compiled\n", suites[index].name, checks - failures,
           checks, (int)(counter("cuda_compilations") - compiled));
    return failures == 0;
}

int main(int argument_count, char **arguments) {
    uint32_t chosen = 0;
    for (int i = 1; i < argument_count; i++) {
        size_t suite = 0;
        while (suite < COUNT_OF(suites) && strcmp(arguments[i], suites[suite].name) != 0)
            suite++;
        if (suite < COUNT_OF(suites)) {
            chosen |= 1u << suite;
        } else if (strcmp(arguments[i], "--all") == 0) {
            all = true;
        } else {
            for (suite = 0; suite < COUNT_OF(suites); suite++)
                puts(suites[suite].name);
            return strcmp(arguments[i], "--list") == 0 ? EXIT_SUCCESS : 2;
        }
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    open_gpu = plugin_symbol("libtensorc-cuda.so", DEVICE_OPENER_NAME, &error);
    if (!expect(open_gpu, "%s", error.message))
        return EXIT_FAILURE;
    allocator_init(&allocator, false);
    bool passed = true;
    for (size_t suite = 0; suite < COUNT_OF(suites); suite++)
        if (!chosen || chosen >> suite & 1)
            passed &= run_suite(suite);
    allocator_finish(&allocator);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
