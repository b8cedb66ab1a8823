#include "vm/files/bundle.h"

#include "vm/types/types.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FORMAT_VERSION = 1 };

/* The last bytes of the file. Like all its numbers, these are little-endian. */
typedef struct Trailer {
    uint64_t index_offset;
    uint32_t count, version;
    char magic[8];
} Trailer;

/* In the index, each is followed by a name and a zero byte. */
typedef struct Place {
    uint64_t offset, length;
} Place;

bool bundle_resolve(const Bundle *bundle, const char *path, char whole[PATH_MAX]) {
    if (!bundle || !path[0])
        return false;
    const char *pieces[] = {path[0] == '/' ? "" : bundle->folder, path};
    size_t length = 0;
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        for (const char *name = pieces[i]; *(name += strspn(name, "/"));) {
            size_t size = strcspn(name, "/");
            bool is_dots = strspn(name, ".") == size;
            if (is_dots && size == 2) {
                const char *slash = memrchr(whole, '/', length);
                length = slash ? (size_t)(slash - whole) : 0;
            } else if (!is_dots || size > 2) {
                if (length + size + 3 > PATH_MAX)
                    return false;
                whole[length++] = '/';
                memcpy(whole + length, name, size);
                length += size;
            }
            name += size;
        }
    }
    whole[length] = '\0';
    return true;
}

/* ---- Opening ---- */

static bool refuse(VM *vm, const Str *path, const char *fault) {
    return vm_fail(vm, ValueError, "cannot open the bundle '%s': %s", path->bytes, fault);
}

static bool read_index(VM *vm, Bundle *bundle, const Str *path) {
    ByteSpan whole = bundle->mapping->contents;
    Trailer trailer = {0};
    if (whole.length >= sizeof trailer)
        memcpy(&trailer, whole.bytes + whole.length - sizeof trailer, sizeof trailer);
    if (memcmp(trailer.magic, "TCBUNDLE", sizeof trailer.magic) != 0)
        return refuse(vm, path, "it is cut short, or is not a bundle");
    if (trailer.version != FORMAT_VERSION)
        return refuse(vm, path, "it needs a later release of tensorc");
    size_t end = whole.length - sizeof trailer, next = trailer.index_offset;
    if (next > end || trailer.count == 0 || trailer.count > (end - next) / sizeof(Place))
        return refuse(vm, path, "its index is damaged");
    if (!(bundle->files = arena_allocate(&bundle->arena, trailer.count, sizeof *bundle->files)))
        return !value_is_empty(vm_raise_out_of_memory(vm));

    for (; bundle->count < trailer.count && end - next > sizeof(Place); bundle->count++) {
        Place place;
        memcpy(&place, whole.bytes + next, sizeof place);
        next += sizeof place;
        const char *name = whole.bytes + next, *name_end = memchr(name, 0, end - next);
        if (!name_end || place.offset > trailer.index_offset || place.length > trailer.index_offset - place.offset)
            break;
        bundle->files[bundle->count] =
            (BundledFile){.name = name, .contents = {whole.bytes + place.offset, place.length}};
        next += name_end + 1 - name;
    }
    return (bundle->count == trailer.count && next == end) || refuse(vm, path, "its index is damaged");
}

/* A VM with no grant is not told where the process is. It gets a folder that is deep enough for every `../`. */
static void choose_folder(const VM *vm, Bundle *bundle) {
    static const char step[] = "/bundle", up[] = "../";
    if (vm->grants & GRANT_FILES && getcwd(bundle->folder, sizeof bundle->folder))
        return;
    size_t depth = 0;
    for (size_t i = 0; i < bundle->count; i++) {
        size_t ups = 0;
        for (const char *name = bundle->files[i].name; strncmp(name, up, strlen(up)) == 0; name += strlen(up))
            ups++;
        depth = ups > depth ? ups : depth;
    }
    for (size_t i = 0; i <= depth && (i + 1) * strlen(step) < sizeof bundle->folder; i++)
        memcpy(bundle->folder + i * strlen(step), step, sizeof step);
}

static int compare_paths(const void *left, const void *right) {
    return strcmp(((const BundledFile *)left)->path, ((const BundledFile *)right)->path);
}

static bool place_files(VM *vm, Bundle *bundle, const Str *path) {
    choose_folder(vm, bundle);
    for (BundledFile *file = bundle->files; file < bundle->files + bundle->count; file++) {
        char whole[PATH_MAX];
        if (!bundle_resolve(bundle, file->name, whole))
            return refuse(vm, path, "a name in it is empty or too long");
        char *copy = arena_allocate(&bundle->arena, strlen(whole) + 1, 1);
        if (!copy)
            return !value_is_empty(vm_raise_out_of_memory(vm));
        file->path = memcpy(copy, whole, strlen(whole) + 1);
    }
    bundle->script = bundle->files[0];
    qsort(bundle->files, bundle->count, sizeof *bundle->files, compare_paths);
    for (const BundledFile *file = bundle->files + 1; file < bundle->files + bundle->count; file++)
        if (compare_paths(file - 1, file) == 0 && file[-1].contents.bytes != file->contents.bytes)
            return refuse(vm, path, "from this folder, two of its files would have one path");
    return true;
}

bool bundle_open(VM *vm, Str *path) {
    int descriptor = open(path->bytes, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return !value_is_empty(vm_raise_errno(vm, errno, value_object(path)));
    Mapping *mapping = mapping_new(vm, descriptor, value_object(path));
    close(descriptor);
    Bundle *bundle = vm->bundle = mapping ? vm_allocate(vm, sizeof *bundle) : NULL;
    if (!bundle) {
        mapping_release(mapping);
        return false;
    }
    *bundle = (Bundle){.mapping = mapping, .arena = {.allocator = &vm->allocator}};
    if (!read_index(vm, bundle, path) || !place_files(vm, bundle, path))
        bundle_close(vm);
    return vm->bundle;
}

void bundle_close(VM *vm) {
    if (!vm->bundle)
        return;
    mapping_release(vm->bundle->mapping);
    arena_free(&vm->bundle->arena);
    vm_deallocate(vm, vm->bundle, sizeof *vm->bundle);
    vm->bundle = NULL;
}

/* ---- Looking in it ---- */

const BundledFile *bundle_find(const Bundle *bundle, const char *path) {
    char whole[PATH_MAX];
    if (!bundle_resolve(bundle, path, whole))
        return NULL;
    return bsearch(&(BundledFile){.path = whole}, bundle->files, bundle->count, sizeof *bundle->files, compare_paths);
}

static bool lies_under(const Bundle *bundle, size_t index, const char *prefix) {
    return index < bundle->count && strncmp(bundle->files[index].path, prefix, strlen(prefix)) == 0;
}

/* Whether there are files beneath a folder. They start at `*first`, and their paths with `prefix`. */
static bool find_folder(const Bundle *bundle, const char *path, char prefix[PATH_MAX], size_t *first) {
    if (!bundle_resolve(bundle, path, prefix))
        return false;
    memcpy(prefix + strlen(prefix), "/", sizeof "/");
    *first = 0;
    for (size_t end = bundle->count; *first < end;) {
        size_t middle = (*first + end) / 2;
        if (strcmp(bundle->files[middle].path, prefix) < 0)
            *first = middle + 1;
        else
            end = middle;
    }
    return lies_under(bundle, *first, prefix);
}

bool bundle_has_folder(const Bundle *bundle, const char *path) {
    char prefix[PATH_MAX];
    size_t first;
    return find_folder(bundle, path, prefix, &first);
}

bool bundle_extend_listing(VM *vm, const char *path, List *names) {
    char prefix[PATH_MAX];
    size_t index;
    if (!find_folder(vm->bundle, path, prefix, &index))
        return true;
    Dict *seen = dict_new(vm);
    bool going = seen;
    for (size_t i = 0; going && i < names->count; i++)
        going = dict_set(vm, seen, names->items[i], VALUE_NONE);
    for (; going && lies_under(vm->bundle, index, prefix); index++) {
        const char *rest = vm->bundle->files[index].path + strlen(prefix);
        Value name = str_decode(vm, rest, strcspn(rest, "/"), NULL, "surrogateescape");
        going = !value_is_empty(name);
        if (going && value_is_empty(dict_get(vm, seen, name)))
            going = dict_set(vm, seen, name, VALUE_NONE) && list_append(vm, names, name);
        value_release(vm, name);
    }
    object_release(vm, seen);
    return going;
}

void bundle_make_folders(const Bundle *bundle, const char *path) {
    char whole[PATH_MAX];
    if (!bundle_resolve(bundle, path, whole))
        return;
    for (char *end = whole; *end;) {
        end = strchrnul(end + 1, '/');
        char separator = *end;
        *end = '\0';
        if (!bundle_has_folder(bundle, whole))
            return;
        mkdir(whole, 0777); /* If this fails, so will what the script asked for. */
        *end = separator;
    }
}
