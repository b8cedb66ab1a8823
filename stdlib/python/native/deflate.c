/* The `_deflate` module: zlib, under `zlib`, `gzip` and `zipfile`. Bad data is a ValueError. */
#include "stdlib/python/native/loader.h"
#include "vm/types/types.h"

#define ZLIB_CONST
#include <zlib.h>

#define FUNCTIONS(X)                                                                                                   \
    X(deflateInit2_) X(deflate) X(deflateEnd) X(inflateInit2_) X(inflate) X(inflateEnd) X(crc32_z) X(adler32_z)

typedef struct Zlib {
    FUNCTIONS(LIBRARY_MEMBER)
} Zlib;

enum { CHUNK = 1 << 18, MEMORY_LEVEL = 8 };

static const Zlib *zlib_of(Value module) {
    return (const Zlib *)((Module *)module.object)->state;
}

static void *allocate(void *allocator, unsigned count, unsigned size) {
    return library_allocate((size_t)count * size, allocator);
}

static void release(void *allocator, void *block) {
    library_free(block, allocator);
}

/* Feeds `input` through until the stream ends, and gives the output with the number of bytes that were used. */
static Value pump(VM *vm, z_stream *stream, int status, int (*step)(z_stream *, int), ByteSpan input) {
    Buffer output = vm_buffer(vm);
    while (status == Z_OK && vm_poll(vm)) {
        size_t left = input.length - stream->total_in;
        stream->next_in = (const Bytef *)input.bytes + stream->total_in;
        stream->avail_in = left < CHUNK ? left : CHUNK;
        stream->avail_out = CHUNK;
        if (!(stream->next_out = (Bytef *)buffer_extend(&output, CHUNK)))
            break;
        status = step(stream, left <= CHUNK ? Z_FINISH : Z_NO_FLUSH);
        output.length -= stream->avail_out;
        if (status == Z_BUF_ERROR && stream->avail_out == 0)
            status = Z_OK;
    }
    if (status == Z_MEM_ERROR)
        vm_raise_out_of_memory(vm);
    else if (status == Z_BUF_ERROR)
        vm_raise(vm, EOFError, "incomplete or truncated stream");
    else if (status != Z_OK && status != Z_STREAM_END)
        vm_raise(vm, ValueError, "%s", stream->msg ? stream->msg : "bad compression level or window size");
    return TUPLE_OF_OWNED(vm, bytes_from_buffer(vm, &output), value_int(stream->total_in));
}

NATIVE(deflate_compress) {
    const Zlib *zlib = zlib_of(self);
    z_stream stream = {.zalloc = allocate, .zfree = release, .opaque = &vm->allocator};
    int status = zlib->deflateInit2_(&stream, args[1].integer, Z_DEFLATED, args[2].integer, MEMORY_LEVEL,
                                     Z_DEFAULT_STRATEGY, ZLIB_VERSION, sizeof stream);
    const Bytes *data = as_bytes(args[0]);
    Value result = pump(vm, &stream, status, zlib->deflate, (ByteSpan){data->bytes, data->length});
    zlib->deflateEnd(&stream);
    return result;
}

NATIVE(deflate_decompress) {
    const Zlib *zlib = zlib_of(self);
    const Bytes *data = as_bytes(args[0]);
    size_t start = (size_t)args[2].integer < data->length ? (size_t)args[2].integer : data->length;
    z_stream stream = {.zalloc = allocate, .zfree = release, .opaque = &vm->allocator};
    int status = zlib->inflateInit2_(&stream, args[1].integer, ZLIB_VERSION, sizeof stream);
    Value result = pump(vm, &stream, status, zlib->inflate, (ByteSpan){data->bytes + start, data->length - start});
    zlib->inflateEnd(&stream);
    return result;
}

NATIVE(deflate_checksum) {
    __typeof__(crc32_z) *checksum = vm->variant ? zlib_of(self)->adler32_z : zlib_of(self)->crc32_z;
    ByteSpan data;
    if (!value_to_byte_span(vm, args[0], &data))
        return VALUE_EMPTY;
    return value_int(checksum((uint32_t)args[1].integer, (const Bytef *)(data.length ? data.bytes : ""), data.length));
}

static bool initialize(VM *vm, Module *module) {
    return library_load(vm, "libz.so.1", (const char *const[]){FUNCTIONS(LIBRARY_NAME) NULL}, module->state);
}

const ModuleSpec deflate_module = {
    .name = "_deflate",
    .functions = (const NativeSpec[]){{"compress", deflate_compress, "data: bytes, level: int, wbits: int"},
                                      {"decompress", deflate_decompress, "data: bytes, wbits: int, start: int"},
                                      {"crc32", deflate_checksum, "data, value: int = 0, /", .variant = 0},
                                      {"adler32", deflate_checksum, "data, value: int = 1, /", .variant = 1},
                                      {0}},
    .initialize = initialize,
    .state_size = sizeof(Zlib),
};
