/* The `_files` module: buffered files of bytes, under `io`. */
#include "stdlib/python/native/file.h"
#include "stdlib/python/native/path.h"
#include "vm/files/bundle.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

typedef enum Use { USE_POSITION, USE_READ, USE_WRITE } Use;

typedef struct File {
    Object header;
    FILE *stream; /* NULL once closed. */
    bool readable, writable;
    Use last_use;
    Mapping *mapping; /* If it is mapped, or lies in a bundle. */
    ByteSpan contents;
    off64_t position; /* In a bundle. */
} File;

enum { READ_CHUNK = 1 << 16, BULK_CHUNK = 1 << 22, WRITING = O_WRONLY | O_RDWR | O_CREAT | O_TRUNC };

static const TypeSpec file_type;

static File *as_file(Value value) {
    return (File *)value.object;
}

static Value raise_errno(VM *vm) {
    int number = errno;
    return number == EINTR && !vm_poll(vm) ? VALUE_EMPTY : vm_raise_errno(vm, number, VALUE_EMPTY);
}

static void raise_unsupported(VM *vm, const char *message) {
    Value kind = vm_import_from(vm, "io", "UnsupportedOperation");
    Value text = value_is_empty(kind) ? kind : str_from_text(vm, message);
    Value error = value_is_empty(text) ? text : value_call(vm, kind, &text, 1, NULL);
    if (!value_is_empty(error))
        vm_raise_value(vm, error);
    value_release(vm, error);
    value_release(vm, text);
    value_release(vm, kind);
}

/* The stream, ready for that use, or NULL. */
static FILE *prepare(VM *vm, Value self, Use use) {
    File *file = as_file(self);
    if (!file->stream) {
        vm_raise(vm, ValueError, "I/O operation on closed file.");
        return NULL;
    }
    if ((use == USE_READ && !file->readable) || (use == USE_WRITE && !file->writable)) {
        raise_unsupported(vm, use == USE_READ ? "not readable" : "not writable");
        return NULL;
    }
    if (use != USE_POSITION) {
        if (file->last_use != USE_POSITION && file->last_use != use)
            fseeko(file->stream, 0, SEEK_CUR); /* C asks for this between reading and writing. */
        file->last_use = use;
    }
    clearerr(file->stream);
    return file->stream;
}

static bool close_stream(File *file) {
    FILE *stream = file->stream;
    file->stream = NULL;
    mapping_release(file->mapping);
    file->mapping = NULL;
    return !stream || stream == stdin || fclose(stream) == 0;
}

static void file_destroy(VM *vm UNUSED, Object *self) {
    close_stream((File *)self);
}

static ssize_t read_bundled(void *cookie, char *bytes, size_t length) {
    File *file = cookie;
    size_t left = (size_t)file->position < file->contents.length ? file->contents.length - file->position : 0;
    length = length < left ? length : left;
    if (length)
        memcpy(bytes, file->contents.bytes + file->position, length);
    file->position += length;
    return length;
}

static int seek_bundled(void *cookie, off64_t *offset, int whence) {
    File *file = cookie;
    off64_t origin = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? file->position : (off64_t)file->contents.length;
    if (__builtin_add_overflow(origin, *offset, offset) || *offset < 0) {
        errno = EINVAL;
        return -1;
    }
    file->position = *offset;
    return 0;
}

static Value open_bundled(VM *vm, File *file, const BundledFile *bundled) {
    close_stream(file);
    file->readable = true, file->writable = false;
    file->mapping = mapping_retain(vm->bundle->mapping);
    file->contents = bundled->contents;
    file->position = 0;
    file->stream = fopencookie(file, "r", (cookie_io_functions_t){.read = read_bundled, .seek = seek_bundled});
    return file->stream ? VALUE_NONE : raise_errno(vm);
}

/* Why a path may not be opened on the disk, as an error number; or zero. */
static int hindrance(const VM *vm, const char *path, int flags) {
    if (bundle_find(vm->bundle, path))
        return flags & O_EXCL ? EEXIST : EROFS;
    if (bundle_has_folder(vm->bundle, path) && !(flags & O_DIRECTORY))
        return EISDIR;
    if (!(vm->grants & GRANT_FILES))
        return ENOENT;
    return flags & WRITING && path_is_mapped(vm, path) ? ETXTBSY : 0;
}

/* Gives -1 for a failure, and also for a file of the bundle, which it stores. */
static int open_path(VM *vm, Value source, int flags, mode_t permissions, const BundledFile **bundled) {
    Bytes *path = flags & WRITING ? path_from_value(vm, source) : readable_path_from_value(vm, source);
    if (!path || (!(flags & WRITING) && (*bundled = bundle_find(vm->bundle, path->bytes)))) {
        object_release(vm, path);
        return -1;
    }
    int descriptor = -1, number = hindrance(vm, path->bytes, flags);
    if (!number) {
        if (flags & O_CREAT)
            bundle_make_folders(vm->bundle, path->bytes);
        descriptor = open(path->bytes, flags | O_CLOEXEC, permissions);
        number = errno;
    }
    object_release(vm, path);
    struct stat status;
    bool may_be_folder = flags & O_DIRECTORY;
    if (descriptor >= 0 && !may_be_folder && fstat(descriptor, &status) == 0 && S_ISDIR(status.st_mode)) {
        close(descriptor);
        descriptor = -1, number = EISDIR;
    }
    if (descriptor < 0)
        vm_raise_errno(vm, number, source);
    return descriptor;
}

/* A script gets only a copy of a descriptor, so it cannot close one of the host's. By number it gets only the standard
 * streams and ordinary files, which the grant covers, and no socket. */
static int copy_descriptor(VM *vm, Value source) {
    if (!require_files(vm))
        return -1;
    const FILE *stream = source.tag == TAG_INT ? NULL : as_file(source)->stream;
    int original = stream                                                           ? fileno((FILE *)stream)
                   : source.tag == TAG_INT && source.integer == (int)source.integer ? (int)source.integer
                                                                                    : -1;
    struct stat status;
    bool is_allowed = stream || original <= STDERR_FILENO || (fstat(original, &status) == 0 && S_ISREG(status.st_mode));
    int descriptor = fcntl(is_allowed ? original : -1, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (descriptor < 0)
        raise_errno(vm);
    return descriptor;
}

/* The source is a path, a descriptor, another file, or None for the standard input. The flags are those of `open`. */
NATIVE(file_init) {
    File *file = as_file(self);
    int flags = (int)args[1].integer;
    bool is_input = value_is_none(args[0]) && vm->grants & GRANT_FILES,
         is_copy = args[0].tag == TAG_INT || value_is(args[0], &file_type);
    const BundledFile *bundled = NULL;
    int descriptor = is_input  ? STDIN_FILENO
                     : is_copy ? copy_descriptor(vm, args[0])
                               : open_path(vm, args[0], flags, (mode_t)args[3].integer, &bundled);
    if (descriptor < 0)
        return bundled ? open_bundled(vm, file, bundled) : VALUE_EMPTY;
    close_stream(file);
    file->readable = (flags & O_ACCMODE) != O_WRONLY;
    file->writable = (flags & O_ACCMODE) != O_RDONLY;
    const char *mode = flags & O_APPEND && file->writable ? file->readable ? "a+" : "a"
                       : file->writable                   ? file->readable ? "r+" : "w"
                                                          : "r";
    if (!(file->stream = is_input ? stdin : fdopen(descriptor, mode))) {
        raise_errno(vm);
        close(descriptor);
        return VALUE_EMPTY;
    }
    if (!args[2].integer)
        setvbuf(file->stream, NULL, _IONBF, 0);
    if (flags & O_APPEND)
        fseeko(file->stream, 0, SEEK_END);
    return VALUE_NONE;
}

static size_t read_limit(Value size) {
    return value_is_none(size) || size.integer < 0 ? SIZE_MAX : (size_t)size.integer;
}

/* How many bytes follow the position in an ordinary file; zero if that cannot be told. */
static size_t bytes_left(FILE *stream) {
    struct stat status;
    off_t position = ftello(stream);
    bool known = position >= 0 && fstat(fileno(stream), &status) == 0 && S_ISREG(status.st_mode);
    return known && status.st_size > position ? status.st_size - position : 0;
}

NATIVE(file_read) {
    FILE *stream = prepare(vm, self, USE_READ);
    if (!stream)
        return VALUE_EMPTY;
    size_t limit = read_limit(args[0]), left = limit > READ_CHUNK ? bytes_left(stream) : 0;
    if (left > READ_CHUNK) {
        Bytes *whole = bytes_allocate(vm, left < limit ? left : limit);
        if (whole && !stream_read_exactly(vm, self, whole->bytes, whole->length)) {
            object_release(vm, whole);
            return VALUE_EMPTY;
        }
        return value_object(whole);
    }
    Buffer data = vm_buffer(vm);
    while (data.length < limit && !feof(stream) && vm_poll(vm)) {
        size_t wanted = limit - data.length < READ_CHUNK ? limit - data.length : READ_CHUNK;
        char *room = buffer_extend(&data, wanted);
        if (!room)
            break;
        data.length -= wanted - fread(room, 1, wanted, stream);
        if (ferror(stream)) {
            raise_errno(vm);
            break;
        }
    }
    return bytes_from_buffer(vm, &data);
}

NATIVE(file_readline) {
    FILE *stream = prepare(vm, self, USE_READ);
    if (!stream)
        return VALUE_EMPTY;
    Buffer line = vm_buffer(vm);
    size_t limit = read_limit(args[0]);
    for (int byte = 0; byte != '\n' && line.length < limit && !line.failed && (byte = getc_unlocked(stream)) != EOF;) {
        buffer_append_byte(&line, byte);
        if (line.length % READ_CHUNK == 0 && !vm_poll(vm))
            break;
    }
    if (ferror(stream))
        raise_errno(vm);
    return bytes_from_buffer(vm, &line);
}

static Value call_named(VM *vm, Value receiver, const char *name, const Value *args, size_t count) {
    Str *interned = vm_intern_text(vm, name);
    return interned ? value_call_method(vm, receiver, interned, args, count) : VALUE_EMPTY;
}

/* Reads at most `length` bytes, and gives their number: zero at the end, or having raised. */
static size_t read_some(VM *vm, Value stream, char *bytes, size_t length) {
    if (value_is(stream, &file_type)) {
        FILE *file = prepare(vm, stream, USE_READ);
        size_t got = file ? fread(bytes, 1, length, file) : 0;
        if (file && ferror(file)) {
            raise_errno(vm);
            return 0;
        }
        return got;
    }
    Value data = call_named(vm, stream, "read", (Value[]){value_int(length)}, 1);
    ByteSpan span;
    bool fits = !value_is_empty(data) && value_to_byte_span(vm, data, &span) && span.length && span.length <= length;
    if (fits)
        memcpy(bytes, span.bytes, span.length);
    value_release(vm, data);
    return fits ? span.length : 0;
}

bool stream_read_exactly(VM *vm, Value stream, void *bytes, size_t length) {
    for (size_t filled = 0; filled < length;) {
        size_t wanted = length - filled < BULK_CHUNK ? length - filled : BULK_CHUNK;
        size_t got = vm_poll(vm) ? read_some(vm, stream, (char *)bytes + filled, wanted) : 0;
        if (!got)
            return !vm_failed(vm) &&
                   vm_fail(vm, EOFError, "the file ends too soon: %zu of %zu bytes are there", filled, length);
        filled += got;
    }
    return true;
}

bool stream_seek(VM *vm, Value stream, int64_t offset) {
    value_release(vm, call_named(vm, stream, "seek", (Value[]){value_int(offset)}, 1));
    return !vm_failed(vm);
}

Mapping *stream_mapping(Value stream, ByteSpan *contents) {
    if (!value_is(stream, &file_type))
        return NULL;
    *contents = as_file(stream)->contents;
    return as_file(stream)->mapping;
}

/* From now on, tensors that are loaded from the file lie in its own pages. */
NATIVE(file_map) {
    File *file = as_file(self);
    FILE *stream = prepare(vm, self, USE_READ);
    if (stream && !file->mapping && (file->mapping = mapping_new(vm, fileno(stream), VALUE_EMPTY)))
        file->contents = file->mapping->contents;
    return value_none_if(!vm_failed(vm));
}

static bool write_span(VM *vm, Value self, ByteSpan span) {
    FILE *file = prepare(vm, self, USE_WRITE);
    if (file && span.length && fwrite(span.bytes, 1, span.length, file) < span.length)
        raise_errno(vm);
    return !vm_failed(vm);
}

/* An array is written as its `tobytes()`. */
NATIVE(file_write) {
    ByteSpan span;
    Str *name = vm_intern_text(vm, "tobytes");
    Value converted = name ? value_call_special(vm, args[0], name, NULL, 0) : VALUE_EMPTY;
    bool written = !vm_failed(vm) && value_to_byte_span(vm, value_is_empty(converted) ? args[0] : converted, &span) &&
                   write_span(vm, self, span);
    value_release(vm, converted);
    return written ? value_int(span.length) : VALUE_EMPTY;
}

NATIVE(file_tell) {
    FILE *stream = prepare(vm, self, USE_POSITION);
    if (!stream)
        return VALUE_EMPTY;
    off_t position = ftello(stream);
    return position < 0 ? raise_errno(vm) : value_int(position);
}

NATIVE(file_seek) {
    FILE *stream = prepare(vm, self, USE_POSITION);
    if (!stream)
        return VALUE_EMPTY;
    return fseeko(stream, args[0].integer, args[1].integer) == 0 ? file_tell(vm, self, NULL, 0, NULL) : raise_errno(vm);
}

NATIVE(file_truncate) {
    FILE *stream = prepare(vm, self, USE_WRITE);
    if (!stream)
        return VALUE_EMPTY;
    off_t size = value_is_none(args[0]) ? ftello(stream) : args[0].integer;
    return fflush(stream) == 0 && ftruncate(fileno(stream), size) == 0 ? value_int(size) : raise_errno(vm);
}

/* As `sync`, it also waits until the bytes are on the disk. */
NATIVE(file_flush) {
    bool to_disk = vm->variant;
    FILE *stream = prepare(vm, self, USE_POSITION);
    if (!stream)
        return VALUE_EMPTY;
    return fflush(stream) == 0 && (!to_disk || fsync(fileno(stream)) == 0) ? VALUE_NONE : raise_errno(vm);
}

NATIVE(file_close) {
    return close_stream(as_file(self)) ? VALUE_NONE : raise_errno(vm);
}

enum { ASK_FILENO, ASK_ISATTY, ASK_READABLE, ASK_WRITABLE, ASK_SEEKABLE };

NATIVE(file_ask) {
    int question = vm->variant;
    FILE *stream = prepare(vm, self, USE_POSITION);
    if (!stream)
        return VALUE_EMPTY;
    switch (question) {
    case ASK_FILENO: return value_int(fileno(stream));
    case ASK_ISATTY: return value_bool(isatty(fileno(stream)));
    case ASK_READABLE: return value_bool(as_file(self)->readable);
    case ASK_WRITABLE: return value_bool(as_file(self)->writable);
    default: return value_bool(ftello(stream) >= 0);
    }
}

GETTER(file_closed) {
    return value_bool(!as_file(self)->stream);
}

static const NativeSpec methods[] = {
    {"__init__", file_init, "source, flags: int, buffered: bool, permissions: int = 438"},
    {"read", file_read, "size: int? = -1, /"},
    {"readline", file_readline, "size: int? = -1, /"},
    {"write", file_write, "data, /"},
    {"tell", file_tell, ""},
    {"seek", file_seek, "offset: int, whence: int = 0, /"},
    {"truncate", file_truncate, "size: int? = None, /"},
    {"flush", file_flush, "", .variant = false},
    {"sync", file_flush, "", .variant = true},
    {"map", file_map, ""},
    {"close", file_close, ""},
    {"fileno", file_ask, "", .variant = ASK_FILENO},
    {"isatty", file_ask, "", .variant = ASK_ISATTY},
    {"readable", file_ask, "", .variant = ASK_READABLE},
    {"writable", file_ask, "", .variant = ASK_WRITABLE},
    {"seekable", file_ask, "", .variant = ASK_SEEKABLE},
    {0},
};

static const TypeSpec file_type = {
    .name = "_files.File",
    .size = sizeof(File),
    .slots = {.destroy = file_destroy},
    .methods = methods,
    .getters = (const GetterSpec[]){{"closed", file_closed}, {0}},
};

static bool initialize(VM *vm, Module *module) {
#define FLAG(name)                                                                                                     \
    { #name, name }
    static const struct {
        const char *name;
        int value;
    } flags[] = {FLAG(O_RDONLY), FLAG(O_WRONLY),  FLAG(O_RDWR),      FLAG(O_APPEND),   FLAG(O_CREAT),    FLAG(O_EXCL),
                 FLAG(O_TRUNC),  FLAG(O_CLOEXEC), FLAG(O_DIRECTORY), FLAG(O_NOFOLLOW), FLAG(O_NONBLOCK), FLAG(O_SYNC)};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (!module_add(vm, module, flags[i].name, value_int(flags[i].value)))
            return false;
    return true;
}

const ModuleSpec files_module = {
    .name = "_files",
    .types = (const TypeSpec *const[]){&file_type, NULL},
    .initialize = initialize,
};
