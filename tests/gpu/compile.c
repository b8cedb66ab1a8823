/* Compiles kernels with the real NVRTC for sm_80 and sm_90, which needs no GPU. It fails on an error or a warning, and
 * on a kernel that spills registers, unless it is a group of more operands than hot ones have.
 * usage: gpu-compile SOURCE... */
#include "cuda/runtime/compiler.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_HOT_OPERANDS = 24 };

static bool is_hot(const char *source) {
    const char *count = strstr(source, "OPERANDS = ");
    return !count || strtol(strchr(count, '=') + 1, NULL, 10) <= MOST_HOT_OPERANDS;
}

static bool check(const Compiler *compiler, Allocator *allocator, const char *path, const char *source) {
    Error error = {0};
    Buffer cubin = {.allocator = allocator}, report = {.allocator = allocator};
    bool compiled = compiler_run(compiler, source, &cubin, &report, &error);
    bool good = compiled && report.bytes && strstr(report.bytes, "spill stores") &&
                !(is_hot(source) && compiler_reports_spills(&report)) && !strstr(report.bytes, "warning");
    if (!good || getenv("VERBOSE"))
        printf("%s for sm_%d:\n%s\n%s\n", path, compiler->architecture, source,
               compiled ? report.bytes : error.message);
    buffer_free(&cubin);
    buffer_free(&report);
    return good;
}

int main(int count, char **paths) {
    Allocator allocator;
    Compiler compiler;
    Error error = {0};
    if (!nvrtc_load(&compiler.nvrtc, CUDA_VERSION, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return EXIT_FAILURE;
    }
    allocator_init(&allocator, false);
    bool good = count > 1;
    for (int i = 1; i < count; i++) {
        char *source = NULL;
        size_t capacity = 0;
        FILE *file = fopen(paths[i], "re");
        if (!file || getdelim(&source, &capacity, '\0', file) < 0) {
            perror(paths[i]);
            return EXIT_FAILURE;
        }
        for (compiler.architecture = 80; compiler.architecture <= 90; compiler.architecture += 10)
            good &= check(&compiler, &allocator, paths[i], source);
        free(source);
        fclose(file);
    }
    allocator_finish(&allocator);
    return good ? EXIT_SUCCESS : EXIT_FAILURE;
}
