#include "stdlib/python/native/loader.h"

#include <dlfcn.h>
#include <string.h>

bool library_load(VM *vm, const char *file, const char *const *names, void *functions) {
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL), *function = library;
    for (size_t i = 0; function && names[i]; i++) {
        function = dlsym(library, names[i]);
        memcpy((char *)functions + i * sizeof function, &function, sizeof function);
    }
    return function || vm_fail(vm, ImportError, "this module needs %s: %s", file, dlerror());
}

void *library_allocate(size_t size, void *allocator) {
    size_t *block = size < SIZE_MAX - MEMORY_GRAIN ? memory_allocate(allocator, size + MEMORY_GRAIN) : NULL;
    if (!block)
        return NULL;
    *block = size + MEMORY_GRAIN;
    return (char *)block + MEMORY_GRAIN;
}

void library_free(void *block, void *allocator) {
    if (block) {
        size_t *start = (size_t *)((char *)block - MEMORY_GRAIN);
        memory_free(allocator, start, *start);
    }
}
