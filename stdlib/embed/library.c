/* The table of the modules that are built in. The build lists them in stdlib/modules.def. */
#include "vm/vm.h"

__asm__(".pushsection .rodata\n"
        "library_images: .incbin \"" LIBRARY_IMAGES "\"\n"
        ".popsection");
extern const char library_images[] __attribute__((visibility("hidden")));

#define EMBEDDED(name, offset, is_package)
#define NATIVE_MODULE(spec) extern const ModuleSpec spec;
#include "stdlib/modules.def"
#undef NATIVE_MODULE

#define NATIVE_MODULE(spec) &spec,
static const ModuleSpec *const native[] = {
#include "stdlib/modules.def"
};
#undef NATIVE_MODULE
#undef EMBEDDED

#define NATIVE_MODULE(spec)
#define EMBEDDED(name, offset, is_package) {name, (const struct Image *)(library_images + (offset)), is_package},
static const EmbeddedModule embedded[] = {
#include "stdlib/modules.def"
};

extern const Library standard_library;
const Library standard_library = {native, COUNT_OF(native), embedded, COUNT_OF(embedded)};
