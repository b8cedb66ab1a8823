#include "vm/cli/bundle.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

/* The copy has its first letter changed. So the command reads no file to learn what it is, and a bundle that has been
 * cut short says so, where it would otherwise become the command. */
static const volatile char role[] = "Command: the role of this copy of tensorc";

bool is_bundle(void) {
    return role[0] != 'C';
}

static const char *own_path(void) {
    static const char link[] = "/proc/self/exe";
    return access(link, R_OK) == 0 ? link : (const char *)getauxval(AT_EXECFN);
}

/* ---- Making one ---- */

/* The file that the loader would take for a library's name, as bytes; or None. */
static tc_status locate_library(tc_vm *vm, void *context, const tc_value *arguments, int count, tc_value *result) {
    (void)context;
    const char *name;
    tc_status status = tc_to_string(vm, count ? arguments[0] : TC_NONE, &name, NULL);
    void *library = status == TC_OK ? dlopen(name, RTLD_LAZY | RTLD_LOCAL) : NULL;
    struct link_map *map;
    return library && dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 ? tc_new_bytes(vm, map->l_name, -1, result) : status;
}

tc_status bundle_make(tc_vm *vm) {
    char mark[sizeof role];
    for (size_t i = 0; i < sizeof role; i++)
        mark[i] = role[i];
    tc_value module, function, arguments[3];
    return tc_import(vm, "_command.bundle", &module)                                            ?:
           tc_get_attribute(vm, module, "main", &function)                                      ?:
           tc_new_bytes(vm, own_path(), -1, &arguments[0])                                      ?:
           tc_new_bytes(vm, mark, -1, &arguments[1])                                            ?:
           tc_new_function(vm, "locate_library", locate_library, NULL, NULL, &arguments[2])     ?:
           tc_call(vm, function, arguments, 3, NULL);
}

/* ---- Being one ----
 * Once a library is loaded, the loader knows it by its name, so tensorc's own `dlopen` finds it. */

static bool write_all(int descriptor, const char *bytes, int64_t length) {
    for (ssize_t written; length > 0; bytes += written, length -= written)
        if ((written = write(descriptor, bytes, length)) <= 0)
            return false;
    return true;
}

/* The descriptor stays open, since the loader would take a path that it has seen for the same library. */
static bool load_from_memory(const char *bytes, int64_t length) {
    char path[32];
    int descriptor = memfd_create("tensorc", MFD_CLOEXEC);
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    if (access(path, R_OK) == 0 && write_all(descriptor, bytes, length) && dlopen(path, RTLD_LAZY | RTLD_LOCAL))
        return true;
    close(descriptor);
    return false;
}

static bool load_through_folder(const char *folder, const char *bytes, int64_t length) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/.tensorc-XXXXXX", folder);
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor < 0)
        return false;
    bool is_loaded = write_all(descriptor, bytes, length) && dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    unlink(path);
    close(descriptor);
    return is_loaded;
}

/* The loader takes only a path. With no /proc, that must be of a real file, which is removed at once. */
static bool load_library(const char *bytes, int64_t length) {
    const char *folders[] = {getenv("TMPDIR") ?: "/tmp", "/dev/shm", "."};
    bool is_loaded = load_from_memory(bytes, length);
    for (size_t i = 0; !is_loaded && i < sizeof folders / sizeof *folders; i++)
        is_loaded = load_through_folder(folders[i], bytes, length);
    return is_loaded;
}

tc_status bundle_start(tc_vm *vm) {
    const void *list = NULL, *library;
    int64_t list_length = 0, length;
    tc_status status = tc_open_bundle(vm, own_path()) ?: tc_get_bundled_file(vm, "/.bundle/load", &list, &list_length);
    for (const char *path = list, *end; status == TC_OK && (end = memchr(path, 0, list_length)); path = end + 1) {
        list_length -= end + 1 - path;
        status = tc_get_bundled_file(vm, path, &library, &length);
        if (status == TC_OK && !load_library(library, length))
            fprintf(stderr, "tensorc: cannot load the bundle's %s: %s\n", basename(path),
                    dlerror() ?: "that needs /proc, or a folder to write in");
    }
    return status;
}
