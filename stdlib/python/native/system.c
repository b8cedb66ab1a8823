/* The `_system` module: the calls to the operating system under `os`. */
#include "stdlib/python/native/path.h"
#include "vm/files/bundle.h"
#include "vm/object/layout.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/utsname.h>
#include <unistd.h>

NATIVE(system_fspath) {
    if (value_is_str(args[0]) || value_is_bytes(args[0]))
        return value_retain(args[0]);
    Str *name = vm_intern_text(vm, "__fspath__");
    Value path = name ? value_call_special(vm, args[0], name, NULL, 0) : VALUE_EMPTY;
    if (vm_failed(vm) || value_is_str(path) || value_is_bytes(path))
        return path;
    value_release(vm, path);
    return vm_raise(vm, TypeError, "expected str, bytes or os.PathLike object, not %s", value_type_name(vm, args[0]));
}

bool require_files(VM *vm) {
    return vm->grants & GRANT_FILES || vm_fail(vm, PermissionError, "the host has not granted access to files");
}

Bytes *path_from_value(VM *vm, Value value) {
    return require_files(vm) ? readable_path_from_value(vm, value) : NULL;
}

Bytes *readable_path_from_value(VM *vm, Value value) {
    Value path = vm->bundle || require_files(vm) ? system_fspath(vm, VALUE_NONE, &value, 1, NULL) : VALUE_EMPTY;
    if (value_is_str(path))
        value_replace(vm, &path, str_encode(vm, as_str(path), NULL, "surrogateescape"));
    if (!value_is_empty(path) && strlen(as_bytes(path)->bytes) != as_bytes(path)->length)
        value_replace(vm, &path, vm_raise(vm, ValueError, "embedded null byte"));
    return value_is_empty(path) ? NULL : as_bytes(path);
}

static Value system_text(VM *vm, const char *bytes, size_t length) {
    return str_decode(vm, bytes, length, NULL, "surrogateescape");
}

static Value list_folder(VM *vm, const char *path) {
    DIR *folder = opendir(path);
    if (!folder)
        return VALUE_EMPTY;
    Value names = value_object(list_new(vm, 0));
    for (struct dirent *entry; !value_is_empty(names) && (entry = readdir(folder));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        if (!list_append_owned(vm, as_list(names), system_text(vm, entry->d_name, strlen(entry->d_name))))
            value_replace(vm, &names, VALUE_EMPTY);
    }
    closedir(folder);
    return names;
}

static int64_t nanoseconds(struct timespec time) {
    return (uint64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static Value status_fields(VM *vm, struct stat s) {
    int64_t fields[] = {s.st_mode,
                        s.st_ino,
                        s.st_dev,
                        s.st_nlink,
                        s.st_uid,
                        s.st_gid,
                        s.st_size,
                        nanoseconds(s.st_atim),
                        nanoseconds(s.st_mtim),
                        nanoseconds(s.st_ctim)};
    return tuple_from_integers(vm, fields, COUNT_OF(fields));
}

static Value file_status(VM *vm, const char *path, bool follow) {
    struct stat status;
    return (follow ? stat(path, &status) : lstat(path, &status)) == 0 ? status_fields(vm, status) : VALUE_EMPTY;
}

static Value link_target(VM *vm, const char *path) {
    char target[PATH_MAX];
    ssize_t length = readlink(path, target, sizeof target);
    return length < 0 ? VALUE_EMPTY : system_text(vm, target, length);
}

static struct timeval to_timeval(double seconds) {
    double bounded = fmax(fmin(seconds, 1e12), -1e12);
    return (struct timeval){floor(bounded), (bounded - floor(bounded)) * 1e6};
}

typedef enum PathCall {
    CALL_ACCESS,
    CALL_LISTDIR,
    CALL_READLINK,
    CALL_STATUS,
    CALL_CHDIR, /* These change something. */
    CALL_CHMOD,
    CALL_MKDIR,
    CALL_RMDIR,
    CALL_SET_TIMES,
    CALL_UNLINK,
    CALL_RENAME, /* These take a second path. */
    CALL_SYMLINK,
} PathCall;

/* An empty result with no exception pending means that `errno` tells the cause. */
static Value call_with_paths(VM *vm, PathCall call, const char *path, const char *second, const Value *args) {
    switch (call) {
    case CALL_ACCESS: return value_bool(access(path, args[1].integer) == 0);
    case CALL_CHDIR: return value_none_if(chdir(path) == 0);
    case CALL_CHMOD: return value_none_if(chmod(path, args[1].integer) == 0);
    case CALL_LISTDIR: return list_folder(vm, path);
    case CALL_MKDIR: return value_none_if(mkdir(path, args[1].integer) == 0);
    case CALL_READLINK: return link_target(vm, path);
    case CALL_RMDIR: return value_none_if(rmdir(path) == 0);
    case CALL_SET_TIMES:
        return value_none_if(utimes(path, (struct timeval[]){to_timeval(args[1].number), to_timeval(args[2].number)}) ==
                             0);
    case CALL_STATUS: return file_status(vm, path, args[1].integer);
    case CALL_UNLINK: return value_none_if(unlink(path) == 0);
    case CALL_RENAME: return value_none_if(rename(path, second) == 0);
    case CALL_SYMLINK: return value_none_if(symlink(path, second) == 0);
    }
    return VALUE_EMPTY;
}

static Value fail_with(int number) {
    errno = number;
    return VALUE_EMPTY;
}

static Value call_on_bundled_file(VM *vm, PathCall call, const BundledFile *file, const Value *args) {
    struct stat status = {.st_mode = S_IFREG | 0444, .st_nlink = 1, .st_size = file->contents.length};
    status.st_ino = file->contents.bytes - vm->bundle->mapping->contents.bytes;
    switch (call) {
    case CALL_ACCESS: return value_bool(!(args[1].integer & (W_OK | X_OK)));
    case CALL_STATUS: return status_fields(vm, status);
    case CALL_READLINK: return fail_with(EINVAL);
    case CALL_LISTDIR:
    case CALL_CHDIR: return fail_with(ENOTDIR);
    case CALL_MKDIR: return fail_with(EEXIST);
    default: return fail_with(EROFS);
    }
}

/* What is asked about a folder of the bundle. `answer` is the disk's, which is taken over. */
static Value add_bundled_folder(VM *vm, PathCall call, const char *path, Value answer) {
    if (call == CALL_LISTDIR) {
        Value names = value_is_empty(answer) ? value_object(list_new(vm, 0)) : answer;
        bool is_listed = !value_is_empty(names) && bundle_extend_listing(vm, path, as_list(names));
        return is_listed ? names : after_releasing(vm, names, VALUE_EMPTY);
    }
    if (call == CALL_READLINK)
        return after_releasing(vm, answer, fail_with(EINVAL));
    /* A link or a file of that name on the disk does not count. */
    bool is_on_disk = call == CALL_STATUS && !value_is_empty(answer) && S_ISDIR(as_tuple(answer)->items[0].integer);
    if (call != CALL_STATUS || is_on_disk)
        return answer;
    return after_releasing(vm, answer, status_fields(vm, (struct stat){.st_mode = S_IFDIR | 0755, .st_nlink = 2}));
}

/* A bundle's files hide those on the disk, and its folders merge with them. With no grant there is no disk. */
static Value call_with_bundle(VM *vm, PathCall call, const char *path, const char *second, const Value *args) {
    Bundle *bundle = vm->bundle;
    const BundledFile *file = (call == CALL_SYMLINK ? NULL : bundle_find(bundle, path)) ?: bundle_find(bundle, second);
    if (file)
        return call_on_bundled_file(vm, call, file, args);
    bool has_disk = vm->grants & GRANT_FILES, is_folder = bundle_has_folder(bundle, path);
    if (call == CALL_ACCESS && (!has_disk || (is_folder && access(path, F_OK) != 0)))
        return value_bool(is_folder && (has_disk || !(args[1].integer & W_OK)));
    if (call >= CALL_CHDIR)
        bundle_make_folders(bundle, call >= CALL_RENAME ? second : path);
    Value answer = has_disk ? call_with_paths(vm, call, path, second, args) : fail_with(ENOENT);
    if (call == CALL_CHDIR && !value_is_empty(answer) && !getcwd(bundle->folder, sizeof bundle->folder))
        bundle->folder[0] = '\0';
    return is_folder && !vm_failed(vm) ? add_bundled_folder(vm, call, path, answer) : answer;
}

NATIVE(system_call) {
    PathCall call = vm->variant;
    Bytes *path = call < CALL_CHDIR ? readable_path_from_value(vm, args[0]) : path_from_value(vm, args[0]);
    Bytes *second = path && call >= CALL_RENAME ? path_from_value(vm, args[1]) : NULL;
    Value result = vm_failed(vm) ? VALUE_EMPTY
                   : vm->bundle  ? call_with_bundle(vm, call, path->bytes, second ? second->bytes : "", args)
                                 : call_with_paths(vm, call, path->bytes, second ? second->bytes : "", args);
    if (value_is_empty(result) && !vm_failed(vm)) {
        int number = errno;
        Value shown = system_text(vm, path->bytes, path->length);
        if (!value_is_empty(shown))
            vm_raise_errno(vm, number, shown);
        value_release(vm, shown);
    }
    object_release(vm, path);
    object_release(vm, second);
    return result;
}

NATIVE(system_getcwd) {
    char path[PATH_MAX];
    if (vm->bundle && !(vm->grants & GRANT_FILES))
        return system_text(vm, vm->bundle->folder, strlen(vm->bundle->folder));
    if (!require_files(vm))
        return VALUE_EMPTY;
    return getcwd(path, sizeof path) ? system_text(vm, path, strlen(path)) : vm_raise_errno(vm, errno, VALUE_EMPTY);
}

/* Without the grant, a script sees an empty environment, and its changes stay its own. */
NATIVE(system_variables) {
    Value pairs = value_object(list_new(vm, 0));
    for (char **entry = environ; !value_is_empty(pairs) && vm->grants & GRANT_ENVIRONMENT && entry && *entry; entry++) {
        const char *equals = strchr(*entry, '=');
        if (equals && !list_append_owned(vm, as_list(pairs),
                                         TUPLE_OF_OWNED(vm, system_text(vm, *entry, equals - *entry),
                                                        system_text(vm, equals + 1, strlen(equals + 1)))))
            value_replace(vm, &pairs, VALUE_EMPTY);
    }
    return pairs;
}

NATIVE(system_set_variable) {
    const char *name = as_str(args[0])->bytes;
    if (!(vm->grants & GRANT_ENVIRONMENT))
        return VALUE_NONE;
    int status = value_is_none(args[1]) ? unsetenv(name) : setenv(name, as_str(args[1])->bytes, true);
    return status == 0 ? VALUE_NONE : vm_raise_errno(vm, errno, VALUE_EMPTY);
}

NATIVE(system_getpid) {
    return value_int(getpid());
}

NATIVE(system_cpu_count) {
    return value_int(sysconf(_SC_NPROCESSORS_ONLN));
}

NATIVE(system_strerror) {
    char room[128];
    return str_printf(vm, "%s", strerror_r(args[0].integer, room, sizeof room));
}

NATIVE(system_urandom) {
    if (args[0].integer < 0)
        return vm_raise(vm, ValueError, "negative argument not allowed");
    Bytes *bytes = bytes_allocate(vm, args[0].integer);
    for (size_t done = 0; bytes && done < bytes->length;) {
        ssize_t got = getrandom(bytes->bytes + done, bytes->length - done, 0);
        if (got < 0) {
            vm_raise_errno(vm, errno, VALUE_EMPTY);
            object_release(vm, bytes);
            return VALUE_EMPTY;
        }
        done += got;
    }
    return value_object(bytes);
}

NATIVE(system_terminal_size) {
    struct winsize size;
    if (args[0].integer < 0 || args[0].integer > STDERR_FILENO || ioctl(args[0].integer, TIOCGWINSZ, &size) != 0)
        return vm_raise_errno(vm, ENOTTY, VALUE_EMPTY);
    return TUPLE_OF_OWNED(vm, value_int(size.ws_col), value_int(size.ws_row));
}

NATIVE(system_uname) {
    struct utsname names = {0};
    uname(&names);
    return TUPLE_OF_OWNED(vm, str_printf(vm, "%s", names.sysname),
                          str_printf(vm, "%s", vm->grants & GRANT_ENVIRONMENT ? names.nodename : ""),
                          str_printf(vm, "%s", names.release), str_printf(vm, "%s", names.version),
                          str_printf(vm, "%s", names.machine));
}

static const NativeSpec functions[] = {
    {"access", system_call, "path, mode: int", .variant = CALL_ACCESS},
    {"chdir", system_call, "path", .variant = CALL_CHDIR},
    {"chmod", system_call, "path, mode: int", .variant = CALL_CHMOD},
    {"listdir", system_call, "path = '.'", .variant = CALL_LISTDIR},
    {"mkdir", system_call, "path, mode: int = 511", .variant = CALL_MKDIR},
    {"readlink", system_call, "path", .variant = CALL_READLINK},
    {"rename", system_call, "src, dst", .variant = CALL_RENAME},
    {"rmdir", system_call, "path", .variant = CALL_RMDIR},
    {"set_times", system_call, "path, accessed: float, changed: float", .variant = CALL_SET_TIMES},
    {"status", system_call, "path, follow: bool", .variant = CALL_STATUS},
    {"symlink", system_call, "src, dst", .variant = CALL_SYMLINK},
    {"unlink", system_call, "path", .variant = CALL_UNLINK},
    {"fspath", system_fspath, "path"},
    {"getcwd", system_getcwd, ""},
    {"variables", system_variables, ""},
    {"set_variable", system_set_variable, "name: str, value: str?"},
    {"getpid", system_getpid, ""},
    {"cpu_count", system_cpu_count, ""},
    {"strerror", system_strerror, "code: int, /"},
    {"urandom", system_urandom, "size: int, /"},
    {"terminal_size", system_terminal_size, "fd: int"},
    {"uname", system_uname, ""},
    {0},
};

const ModuleSpec system_module = {
    .name = "_system",
    .functions = functions,
};
