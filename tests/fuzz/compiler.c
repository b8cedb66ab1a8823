/* Any text must compile or give an error, in each mode, and leak nothing. */
#include "lang/compiler/compiler.h"
#include "tests/fuzz/fuzzer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Allocator allocator;
    allocator_init(&allocator, false);
    allocator.limit = 256 << 20;
    bool incomplete;
    CompileOptions options = {.filename = "fuzz.tc",
                              .mode = size % 8 <= COMPILE_INTERACTIVE ? size % 8 : COMPILE_MODULE,
                              .is_library = size % 8 == 7,
                              .stack_floor = (uintptr_t)__builtin_frame_address(0) - (4 << 20),
                              .incomplete = &incomplete};
    Buffer image = {.allocator = &allocator};
    Error error = {0};
    bool compiled = compile_source(&image, &error, (const char *)data, size, &options);
    buffer_free(&image);
    if (compiled != (error.kind == ERROR_NONE) || allocator.live_bytes)
        abort();
    allocator_finish(&allocator);
    return 0;
}
