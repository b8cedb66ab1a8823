#include "cuda/runtime/compiler.h"

#include "cuda/runtime/hash.h"

#include <inttypes.h>
#include <stdio.h>

/* The build lists the headers as HEADER(symbol, path), and the assembler brings in their text. */
#define HEADER(symbol, path)                                                                                           \
    __asm__(".pushsection .rodata\n" #symbol ": .incbin \"" path "\"\n.byte 0\n.popsection");                          \
    extern const char symbol[] __attribute__((visibility("hidden")));
#include "cuda/kernel_headers.h"
#undef HEADER

static const char *const header_paths[] = {
#define HEADER(symbol, path) path,
#include "cuda/kernel_headers.h"
#undef HEADER
};

static const char *const header_texts[] = {
#define HEADER(symbol, path) symbol,
#include "cuda/kernel_headers.h"
#undef HEADER
};

/* With no contraction, a fused group rounds as its steps do when they run one by one. */
#define OPTIONS "--std=c++17", "--fmad=false", "--device-as-default-execution-space", "--ptxas-options=--verbose"

void compiler_write_key(const Compiler *compiler, const char *source, Buffer *key) {
    static const char *const options[] = {OPTIONS};
    uint64_t headers = 0;
    for (size_t i = 0; i < COUNT_OF(header_texts); i++)
        headers = hash_more(headers, header_texts[i], strlen(header_texts[i]));
    buffer_printf(key, "NVRTC %d.%d sm_%d headers %016" PRIx64, compiler->nvrtc.major, compiler->nvrtc.minor,
                  compiler->architecture, headers);
    for (size_t i = 0; i < COUNT_OF(options); i++)
        buffer_printf(key, " %s", options[i]);
    buffer_printf(key, "\n%s", source);
}

static void append_log(const Nvrtc *nvrtc, nvrtcProgram program, Buffer *log) {
    size_t size = 0;
    if (nvrtc->nvrtcGetProgramLogSize(program, &size) != NVRTC_SUCCESS || size <= 1)
        return;
    char *text = buffer_extend(log, size - 1); /* The size counts the final zero, which a buffer has room for. */
    if (text)
        nvrtc->nvrtcGetProgramLog(program, text);
}

static bool explain(const Compiler *compiler, nvrtcProgram program, nvrtcResult result, Allocator *allocator,
                    Error *error) {
    const Nvrtc *nvrtc = &compiler->nvrtc;
    if (result == NVRTC_ERROR_OUT_OF_MEMORY)
        return error_out_of_memory(error);
    if (result == NVRTC_ERROR_INVALID_OPTION)
        return error_set(error, ERROR_RUNTIME,
                         "NVRTC %d.%d cannot compile for this GPU: install a CUDA Toolkit that supports sm_%d",
                         nvrtc->major, nvrtc->minor, compiler->architecture);
    Buffer log = {.allocator = allocator};
    if (program)
        append_log(nvrtc, program, &log);
    error_set(error, ERROR_RUNTIME, "a CUDA kernel did not compile (%s): %s", nvrtc->nvrtcGetErrorString(result),
              log.bytes ? log.bytes : "");
    buffer_free(&log);
    return false;
}

static bool compile(const Compiler *compiler, const char *source, bool all_registers, Buffer *cubin, Buffer *report,
                    Error *error) {
    cubin->length = report->length = 0;
    const Nvrtc *nvrtc = &compiler->nvrtc;
    char architecture[48];
    snprintf(architecture, sizeof architecture, "--gpu-architecture=sm_%d", compiler->architecture);
    const char *options[8] = {architecture, OPTIONS};
    int count = 1 + COUNT_OF(((const char *[]){OPTIONS}));
    if (nvrtc->major > 12 || nvrtc->minor >= 4)
        options[count++] = "--minimal"; /* It saves parsing built-ins that no kernel uses. */
    if (all_registers)
        options[count++] = "--define-macro=ALL_REGISTERS";

    nvrtcProgram program = NULL;
    size_t size = 0;
    nvrtcResult result =
        nvrtc->nvrtcCreateProgram(&program, source, "kernel.cu", COUNT_OF(header_paths), header_texts, header_paths);
    if (result == NVRTC_SUCCESS)
        result = nvrtc->nvrtcCompileProgram(program, count, options);
    if (result == NVRTC_SUCCESS)
        result = nvrtc->nvrtcGetCUBINSize(program, &size);
    if (result == NVRTC_SUCCESS) {
        char *bytes = buffer_extend(cubin, size);
        result = bytes ? nvrtc->nvrtcGetCUBIN(program, bytes) : NVRTC_ERROR_OUT_OF_MEMORY;
    }
    if (result == NVRTC_SUCCESS)
        append_log(nvrtc, program, report);
    bool compiled = result == NVRTC_SUCCESS || explain(compiler, program, result, cubin->allocator, error);
    if (program)
        nvrtc->nvrtcDestroyProgram(&program);
    return compiled;
}

bool compiler_reports_spills(const Buffer *report) {
    for (const char *at = report->bytes; at && (at = strstr(at, " bytes spill stores")); at++)
        if (at[-1] != '0' || at[-2] != ' ')
            return true;
    return false;
}

/* Left to itself, the assembler sometimes spills a little to fit one more block on a multiprocessor. Telling it always
 * that one block is enough would cost registers in the many kernels that need no more. */
bool compiler_run(const Compiler *compiler, const char *source, Buffer *cubin, Buffer *report, Error *error) {
    return compile(compiler, source, false, cubin, report, error) &&
           (!compiler_reports_spills(report) || compile(compiler, source, true, cubin, report, error));
}
