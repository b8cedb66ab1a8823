/* The tables of the modules that are built in, and of their lazy names. The build lists them in stdlib/modules.def. */
#include "vm/vm.h"

__asm__(".pushsection .rodata\n"
        "library_images: .incbin \"" LIBRARY_IMAGES "\"\n"
        ".popsection");
extern const char library_images[] __attribute__((visibility("hidden")));

#define EMBEDDED(...)
#define LAZY_ROW(...)
#define LAZY_TEXT(text)
#define NATIVE_MODULE(spec) extern const ModuleSpec spec;
#include "stdlib/modules.def"

#undef NATIVE_MODULE
#define NATIVE_MODULE(spec) &spec,
static const ModuleSpec *const native[] = {
#include "stdlib/modules.def"
};
#undef NATIVE_MODULE
#define NATIVE_MODULE(spec)

#undef EMBEDDED
#define EMBEDDED(name, offset, ...) {name, (const struct Image *)(library_images + (offset)), __VA_ARGS__},
static const EmbeddedModule embedded[] = {
#include "stdlib/modules.def"
};
#undef EMBEDDED
#define EMBEDDED(...)

#undef LAZY_ROW
#define LAZY_ROW(...) {__VA_ARGS__},
static const LazyRow lazy_rows[] = {
#include "stdlib/modules.def"
};
#undef LAZY_ROW
#define LAZY_ROW(...)

#undef LAZY_TEXT
#define LAZY_TEXT(text) text "\0"
static const char lazy_texts[] =
#include "stdlib/modules.def"
    ;

extern const Library standard_library;
const Library standard_library = {
    .native = native,
    .native_count = COUNT_OF(native),
    .embedded = embedded,
    .embedded_count = COUNT_OF(embedded),
    .lazy_rows = lazy_rows,
    .lazy_texts = lazy_texts,
    .tensor_package = "mindspore",
    .host_array_package = "numpy",
};
