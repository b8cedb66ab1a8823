/* Compiles kernel text with the host's C++ compiler. A program holds one kernel, defined by KERNEL(name, ...). */
#include "cuda/runtime/hash.h"
#include "tests/emulator/library/emulator.h"
#include "tests/emulator/library/image.h"

#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* The build makes this from device.cuh. */
static const char device_text[] = {
#include "tests/emulator/device_text.h"
};

typedef struct Contents {
    char *bytes;
    size_t size;
} Contents;

struct _nvrtcProgram {
    char folder[64], precompiled[PATH_MAX];
    unsigned architecture;
    Contents log, library;
};

static FILE *open_in(nvrtcProgram program, const char *name, const char *mode) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", program->folder, name);
    for (char *slash = strchr(path + strlen(program->folder) + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    return fopen(path, mode);
}

static bool write_file(nvrtcProgram program, const char *name, const char *text) {
    FILE *file = open_in(program, name, "we");
    return file && (fputs(text, file) >= 0) + (fclose(file) == 0) == 2;
}

static Contents read_file(nvrtcProgram program, const char *name) {
    struct stat status = {0};
    FILE *file = open_in(program, name, "re");
    if (file)
        fstat(fileno(file), &status);
    Contents contents = {allocate_or_exit(status.st_size), 0};
    if (file) {
        contents.size = fread(contents.bytes, 1, status.st_size, file);
        fclose(file);
    }
    return contents;
}

/* Keeps each program, so that the real NVRTC can be given it later. */
static void keep_source(const char *source) {
    const char *folder = getenv("TENSORC_EMULATOR_SOURCES");
    char path[PATH_MAX];
    if (!folder)
        return;
    snprintf(path, sizeof path, "%s/%016lx.cu", folder, hash_more(0, source, strlen(source)));
    FILE *file = fopen(path, "wxe");
    if (file) {
        fputs(source, file);
        fclose(file);
    }
}

nvrtcResult nvrtcVersion(int *major, int *minor) {
    *major = CUDA_VERSION / 1000;
    *minor = is_dry() ? 998 : 999; /* No real release shares a cache entry with this one. */
    return NVRTC_SUCCESS;
}

const char *nvrtcGetErrorString(nvrtcResult result) {
    return result == NVRTC_ERROR_COMPILATION ? "NVRTC_ERROR_COMPILATION" : "an error of the emulated NVRTC";
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *result, const char *source, const char *name __attribute__((unused)),
                               int header_count, const char *const *headers, const char *const *header_names) {
    nvrtcProgram program = *result = allocate_or_exit(sizeof *program);
    strcpy(program->folder, P_tmpdir "/tensorc-nvrtc-XXXXXX");
    const char *definition = strstr(source, "\nKERNEL(");
    char kernel[64], whole[256];
    if (!mkdtemp(program->folder) || !definition || sscanf(definition, "\nKERNEL(%63[^,]", kernel) != 1)
        return NVRTC_ERROR_PROGRAM_CREATION_FAILURE;
    keep_source(source);
    if (is_dry())
        return NVRTC_SUCCESS;
    snprintf(whole, sizeof whole, "#include \"device.cuh\"\n#include \"kernel.cu\"\nEMULATOR_DESCRIBE(%s)\n", kernel);
    bool written = write_file(program, "whole.cc", whole) && write_file(program, "device.cuh", device_text) &&
                   write_file(program, "kernel.cu", source) &&
                   write_file(program, "common.h", "#include \"device.cuh\"\n#include \"cuda/kernels/combine.cuh\"\n");
    uint64_t hash = hash_more(0, device_text, sizeof device_text);
    for (int i = 0; written && i < header_count; i++) {
        written = write_file(program, header_names[i], headers[i]);
        hash = hash_more(hash, headers[i], strlen(headers[i]));
    }
    const char *sources = getenv("TENSORC_EMULATOR_SOURCES");
    if (sources && strstr(source, "LANES = 1,") && !strstr(source, "#define"))
        snprintf(program->precompiled, sizeof program->precompiled, "%s/.headers-%016lx", sources, hash);
    return written ? NVRTC_SUCCESS : NVRTC_ERROR_PROGRAM_CREATION_FAILURE;
}

/* Most kernels are groups that run a few times on small arrays, and cost more to compile than to run. Those are not
 * optimised, and share their headers, precompiled beside the sources. */
static bool run_compiler(nvrtcProgram program) {
    static char script[] =
        "cd \"$0\" && exec >log 2>&1 || exit\n"
        "g='g++ -pipe -std=c++17 -I. -nostdinc -fPIC -fvisibility=hidden -fno-weak -fno-exceptions -fno-stack-protector"
        " -fno-asynchronous-unwind-tables -fno-strict-aliasing -ffp-contract=off -fno-math-errno"
        " -fsanitize=kernel-address,alignment --param asan-instrumentation-with-call-threshold=0"
        " --param asan-stack=0 --param asan-globals=0'\n"
        "link='whole.cc -o library -shared -nostdlib -s -Wl,-z,noseparate-code'\n"
        "[ \"$1\" ] || exec $g -O1 $link\n"
        "[ -f \"$1.gch\" ] || { $g -x c++-header common.h -o \"$1.$$\" && mv \"$1.$$\" \"$1.gch\"; }\n"
        "exec $g -include \"$1\" $link";
    char *arguments[] = {"sh", "-c", script, program->folder, program->precompiled, NULL};
    pid_t child;
    int status;
    return posix_spawn(&child, "/bin/sh", NULL, NULL, arguments, environ) == 0 &&
           TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int option_count, const char *const *options) {
    static const char known[] =
        " --std=c++17 --fmad=false --device-as-default-execution-space --minimal --ptxas-options=--verbose ";
    for (int i = 0; i < option_count; i++) {
        char word[64];
        snprintf(word, sizeof word, " %s ", options[i]);
        if (strstr(options[i], "--gpu-architecture=sm_"))
            program->architecture = strtoul(strchr(options[i], '_') + 1, NULL, 10);
        else if (!strstr(known, word))
            return refuse(NVRTC_ERROR_INVALID_OPTION, "the option %s is not emulated", options[i]);
    }
    if (program->architecture < 75 || program->architecture > 121)
        return NVRTC_ERROR_INVALID_OPTION;
    if (is_dry()) {
        program->library = (Contents){allocate_or_exit(1), 1};
        return NVRTC_SUCCESS;
    }
    bool compiled = run_compiler(program);
    program->log = read_file(program, "log");
    program->library = read_file(program, "library");
    if (compiled)
        return NVRTC_SUCCESS;
    Contents source = read_file(program, "kernel.cu");
    refuse(0, "a kernel did not compile:\n%s\n%s", source.bytes, program->log.bytes);
    free(source.bytes);
    return NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t *size) {
    *size = program->log.size + 1;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char *log) {
    memcpy(log, program->log.bytes ? program->log.bytes : "", program->log.size + 1);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t *size) {
    *size = sizeof(ImageHeader) + program->library.size;
    return program->library.size > 0 ? NVRTC_SUCCESS : NVRTC_ERROR_INVALID_PROGRAM;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *cubin) {
    ImageHeader header = {.architecture = program->architecture, .size = program->library.size};
    memcpy(header.magic, IMAGE_MAGIC, sizeof header.magic);
    memcpy(cubin, &header, sizeof header);
    memcpy(cubin + sizeof header, program->library.bytes, program->library.size);
    return NVRTC_SUCCESS;
}

static int remove_entry(const char *path, const struct stat *status __attribute__((unused)),
                        int kind __attribute__((unused)), struct FTW *place __attribute__((unused))) {
    return remove(path);
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) {
    nftw((*program)->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free((*program)->log.bytes);
    free((*program)->library.bytes);
    free(*program);
    *program = NULL;
    return NVRTC_SUCCESS;
}
