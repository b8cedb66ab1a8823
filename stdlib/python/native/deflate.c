/* The `_deflate` module: zlib, under `zlib`, `gzip` and `zipfile`. Bad data is a ValueError. */
#include "stdlib/python/native/loader.h"
#include "vm/types/types.h"

#define ZLIB_CONST
#include <zlib.h>

/* clang-format off */
#define FUNCTIONS(X)                                                                                                   \
    X(deflateInit2_) X(deflate) X(deflateEnd) X(inflateInit2_) X(inflate) X(inflateEnd) X(crc32_z) X(adler32_z)        \
    X(crc32_combine)
/* clang-format on */

typedef struct Zlib {
    FUNCTIONS(LIBRARY_MEMBER)
} Zlib;

/* Data that is being compressed or decompressed, a piece at a time. */
typedef struct Coder {
    Object header;
    z_stream state;
    int (*step)(z_stream *, int);
    int (*end)(z_stream *);
} Coder;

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

static Value raise_status(VM *vm, const z_stream *state, int status) {
    if (status == Z_MEM_ERROR)
        return vm_raise_out_of_memory(vm);
    return vm_raise(vm, ValueError, "%s", state->msg ? state->msg : "a bad option, or the stream is finished");
}

static size_t at_most_a_chunk(size_t length) {
    return length < CHUNK ? length : CHUNK;
}

/* Feeds the data from `start` through, until it is used up, the stream ends or the output has `limit` bytes. */
NATIVE(stream_run) {
    Coder *stream = (Coder *)self.object;
    z_stream *state = &stream->state;
    const Bytes *data = as_bytes(args[0]);
    size_t position = (size_t)args[1].integer < data->length ? (size_t)args[1].integer : data->length;
    size_t limit = args[3].integer > 0 ? (size_t)args[3].integer : SIZE_MAX;
    Buffer output = vm_buffer(vm);
    int status = Z_OK;
    while (status == Z_OK && output.length < limit && vm_poll(vm)) {
        size_t left = data->length - position, given = at_most_a_chunk(left);
        state->next_in = (const Bytef *)data->bytes + position;
        state->avail_in = given;
        state->avail_out = at_most_a_chunk(limit - output.length);
        if (!(state->next_out = (Bytef *)buffer_extend(&output, state->avail_out)))
            break;
        status = stream->step(state, given == left ? (int)args[2].integer : Z_NO_FLUSH);
        position += given - state->avail_in;
        output.length -= state->avail_out;
        if (position == data->length && state->avail_out > 0)
            break;
    }
    bool wants_input = status == Z_BUF_ERROR;
    if (status != Z_OK && status != Z_STREAM_END && !wants_input)
        raise_status(vm, state, status);
    return TUPLE_OF_OWNED(vm, bytes_from_buffer(vm, &output), value_int(position), value_bool(status == Z_STREAM_END));
}

static void stream_destroy(VM *vm UNUSED, Object *self) {
    Coder *stream = (Coder *)self;
    if (stream->end)
        stream->end(&stream->state);
}

static const TypeSpec stream_type = {
    .name = "_deflate.Coder",
    .size = sizeof(Coder),
    .flags = TYPE_FINAL,
    .slots = {.destroy = stream_destroy},
    .methods =
        (const NativeSpec[]){{"run", stream_run, "data: bytes, start: int = 0, flush: int = 0, limit: int = 0"}, {0}},
};

NATIVE(stream_new) {
    bool compresses = vm->variant;
    const Zlib *zlib = zlib_of(self);
    Coder *stream = object_new(vm, &stream_type);
    if (!stream)
        return VALUE_EMPTY;
    z_stream *state = &stream->state;
    *state = (z_stream){.zalloc = allocate, .zfree = release, .opaque = &vm->allocator};
    int wbits = (int16_t)args[0].integer;
    int status = compresses ? zlib->deflateInit2_(state, args[1].integer, Z_DEFLATED, wbits, MEMORY_LEVEL,
                                                  Z_DEFAULT_STRATEGY, ZLIB_VERSION, sizeof *state)
                            : zlib->inflateInit2_(state, wbits, ZLIB_VERSION, sizeof *state);
    if (status != Z_OK) {
        raise_status(vm, state, status);
        object_release(vm, stream);
        return VALUE_EMPTY;
    }
    stream->step = compresses ? zlib->deflate : zlib->inflate;
    stream->end = compresses ? zlib->deflateEnd : zlib->inflateEnd;
    return value_object(stream);
}

NATIVE(deflate_combine) {
    if (args[2].integer < 0)
        return vm_raise(vm, ValueError, "a length cannot be negative");
    return value_int(
        zlib_of(self)->crc32_combine((uint32_t)args[0].integer, (uint32_t)args[1].integer, args[2].integer));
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
    .functions = (const NativeSpec[]){{"compressor", stream_new, "wbits: int, level: int", .variant = true},
                                      {"decompressor", stream_new, "wbits: int", .variant = false},
                                      {"crc32_combine", deflate_combine, "first: int, second: int, second_length: int"},
                                      {"crc32", deflate_checksum, "data, value: int = 0, /", .variant = 0},
                                      {"adler32", deflate_checksum, "data, value: int = 1, /", .variant = 1},
                                      {0}},
    .initialize = initialize,
    .state_size = sizeof(Zlib),
};
