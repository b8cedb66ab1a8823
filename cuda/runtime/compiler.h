/* Turns kernel text into a cubin with NVRTC. This needs no GPU. */
#pragma once

#include "cuda/runtime/libraries.h"
#include "lang/base/buffer.h"

typedef struct Compiler {
    Nvrtc nvrtc;
    int architecture; /* 90 for sm_90. */
} Compiler;

/* `source` may include the headers of cuda/kernels, by their paths in the project; the plug-in holds their text.
 * `report` gets the assembler's account of registers and spills. */
bool compiler_run(const Compiler *compiler, const char *source, Buffer *cubin, Buffer *report, Error *error);

bool compiler_reports_spills(const Buffer *report);

/* Writes all that the cubin depends on. */
void compiler_write_key(const Compiler *compiler, const char *source, Buffer *key);
