/* Opening a bundle, and running its script. */
#include "vm/api/host.h"
#include "vm/files/bundle.h"

#include <errno.h>

/* It holds the folders for `sys.path`, each with a zero byte after it. */
static const char search_path_file[] = "/.bundle/path";

static bool extend_search_path(VM *vm) {
    const BundledFile *file = bundle_find(vm->bundle, search_path_file);
    ByteSpan list = file ? file->contents : (ByteSpan){0};
    for (const char *end; list.length && (end = memchr(list.bytes, 0, list.length));) {
        char whole[PATH_MAX];
        if (bundle_resolve(vm->bundle, list.bytes, whole) &&
            !list_append_owned(vm, vm->path,
                               str_decode(vm, *whole ? whole : "/", strlen(whole) ?: 1, NULL, "surrogateescape")))
            return false;
        list = (ByteSpan){end + 1, list.length - (end + 1 - list.bytes)};
    }
    return true;
}

tc_status tc_open_bundle(tc_vm *vm, const char *path) {
    BEGIN_CALL(call, vm);
    Str *shown = call_text(&call, path);
    if (shown && call_require(&call, !vm->bundle, "the VM has a bundle already") && bundle_open(vm, shown) &&
        !extend_search_path(vm))
        bundle_close(vm);
    return call_end(&call);
}

tc_status tc_run_bundle(tc_vm *vm) {
    BEGIN_CALL(call, vm);
    if (!call_require(&call, vm->bundle, "the VM has no bundle"))
        return call_end(&call);
    const BundledFile *script = &vm->bundle->script;
    return call_run_script(&call, script->contents, script->name, script->path);
}

tc_status tc_get_bundled_file(tc_vm *vm, const char *path, const void **bytes, int64_t *length) {
    BEGIN_CALL(call, vm);
    Str *shown = call_text(&call, path);
    const BundledFile *file = shown ? bundle_find(vm->bundle, path) : NULL;
    if (shown && !file)
        vm_raise_errno(vm, ENOENT, value_object(shown));
    STORE(bytes, file ? file->contents.bytes : NULL);
    STORE(length, file ? (int64_t)file->contents.length : 0);
    return call_end(&call);
}
