#include "vm/files/mapping.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* Gives an error number, or zero. */
static int map_whole(Mapping *mapping, int descriptor) {
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return errno;
    if (!S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? EISDIR : ENODEV;
    const void *bytes = status.st_size ? mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0) : "";
    if (bytes == MAP_FAILED)
        return errno;
    mapping->device = status.st_dev;
    mapping->inode = status.st_ino;
    mapping->contents = (ByteSpan){bytes, status.st_size};
    return 0;
}

Mapping *mapping_new(VM *vm, int descriptor, Value shown) {
    Mapping *mapping = vm_allocate(vm, sizeof *mapping);
    if (!mapping)
        return NULL;
    *mapping = (Mapping){.references = 1, .vm = vm, .next = vm->mappings, .link = &vm->mappings};
    int fault = map_whole(mapping, descriptor);
    if (fault) {
        vm_deallocate(vm, mapping, sizeof *mapping);
        vm_raise_errno(vm, fault, shown);
        return NULL;
    }
    if (mapping->next)
        mapping->next->link = &mapping->next;
    return vm->mappings = mapping;
}

void mapping_release(void *owner) {
    Mapping *mapping = owner;
    if (!mapping || --mapping->references > 0)
        return;
    if ((*mapping->link = mapping->next))
        mapping->next->link = mapping->link;
    if (mapping->contents.length)
        munmap((void *)mapping->contents.bytes, mapping->contents.length);
    vm_deallocate(mapping->vm, mapping, sizeof *mapping);
}

bool path_is_mapped(const VM *vm, const char *path) {
    struct stat status;
    if (!vm->mappings || stat(path, &status) != 0)
        return false;
    for (const Mapping *mapping = vm->mappings; mapping; mapping = mapping->next)
        if (mapping->device == status.st_dev && mapping->inode == status.st_ino)
            return true;
    return false;
}
