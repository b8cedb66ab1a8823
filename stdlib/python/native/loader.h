/* Shared libraries that only some scripts need, and so are loaded when their module is imported. */
#pragma once

#include "vm/vm.h"

/* Fills `functions`, a struct of function pointers, from `names`, which NULL ends. The library stays loaded. */
MUST_CHECK bool library_load(VM *vm, const char *file, const char *const *names, void *functions);

/* The VM's allocator, for libraries that do not say a block's size when they free it. */
void *library_allocate(size_t size, void *allocator);
void library_free(void *block, void *allocator);

/* From a list `#define FUNCTIONS(X) X(inflate) X(crc32)`, these make the struct's members and the names. */
#define LIBRARY_MEMBER(name) __typeof__(name) *name;
#define LIBRARY_NAME(name) #name,
