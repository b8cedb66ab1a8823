/* A whole file, mapped to be read. Every VM and process that maps a file shares its pages. */
#pragma once

#include "lang/base/buffer.h"
#include "vm/vm.h"

#include <sys/types.h>

typedef struct Mapping {
    size_t references;
    VM *vm;
    struct Mapping *next, **link; /* Among the VM's. */
    dev_t device;
    ino_t inode;
    ByteSpan contents;
} Mapping;

/* NULL, having raised, on failure. The descriptor may then be closed. `shown` names the file in an error. */
Mapping *mapping_new(VM *vm, int descriptor, Value shown);

static inline Mapping *mapping_retain(Mapping *mapping) {
    mapping->references++;
    return mapping;
}

/* Takes a Mapping or NULL, in the form in which a tensor gives back lent memory. */
void mapping_release(void *owner);

/* Whether the VM has mapped that file, which its scripts then may not write to: a cut would crash the process. */
bool path_is_mapped(const VM *vm, const char *path);
