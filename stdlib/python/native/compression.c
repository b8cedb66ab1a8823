/* The `_compression` module: libbz2 and liblzma, under `bz2` and `lzma`. Its coders run as those of `_deflate` do. */
#include "stdlib/python/native/loader.h"
#include "vm/types/types.h"

#include <bzlib.h>
#include <lzma.h>

/* clang-format off */
#define BZIP2_FUNCTIONS(X)                                                                                             \
    X(BZ2_bzCompressInit) X(BZ2_bzCompress) X(BZ2_bzCompressEnd) X(BZ2_bzDecompressInit) X(BZ2_bzDecompress)           \
    X(BZ2_bzDecompressEnd)
#define XZ_FUNCTIONS(X) X(lzma_easy_encoder) X(lzma_auto_decoder) X(lzma_code) X(lzma_end)
/* clang-format on */

typedef enum Progress { GOING, ENDED, OUT_OF_MEMORY, CORRUPT } Progress;

typedef struct Coder {
    Object header;
    bool compresses, is_xz, is_open;
    Progress progress;
    struct {
        BZIP2_FUNCTIONS(LIBRARY_MEMBER)
    } bzip2;
    struct {
        XZ_FUNCTIONS(LIBRARY_MEMBER)
    } xz;
    bz_stream bzip2_state;
    lzma_stream xz_state;
    lzma_allocator xz_allocator;
} Coder;

/* What is left of the input and of the room for output. */
typedef struct Piece {
    const char *input;
    char *output;
    size_t input_left, output_left;
    bool is_last;
} Piece;

enum { CHUNK = 1 << 18 };

static Progress step_bzip2(Coder *coder, Piece *piece) {
    bz_stream *state = &coder->bzip2_state;
    state->next_in = (char *)piece->input, state->avail_in = piece->input_left;
    state->next_out = piece->output, state->avail_out = piece->output_left;
    int status = coder->compresses ? coder->bzip2.BZ2_bzCompress(state, piece->is_last ? BZ_FINISH : BZ_RUN)
                                   : coder->bzip2.BZ2_bzDecompress(state);
    piece->input_left = state->avail_in, piece->output_left = state->avail_out;
    bool had_no_work = status == BZ_PARAM_ERROR;
    return status == BZ_STREAM_END      ? ENDED
           : status >= 0 || had_no_work ? GOING
           : status == BZ_MEM_ERROR     ? OUT_OF_MEMORY
                                        : CORRUPT;
}

static Progress step_xz(Coder *coder, Piece *piece) {
    lzma_stream *state = &coder->xz_state;
    state->next_in = (const uint8_t *)piece->input, state->avail_in = piece->input_left;
    state->next_out = (uint8_t *)piece->output, state->avail_out = piece->output_left;
    lzma_ret status = coder->xz.lzma_code(state, piece->is_last ? LZMA_FINISH : LZMA_RUN);
    piece->input_left = state->avail_in, piece->output_left = state->avail_out;
    bool goes_on = status == LZMA_OK || status == LZMA_BUF_ERROR;
    return status == LZMA_STREAM_END ? ENDED : goes_on ? GOING : status == LZMA_MEM_ERROR ? OUT_OF_MEMORY : CORRUPT;
}

/* Feeds the data from `start` through, until it is used up, the stream ends or the output has `limit` bytes. */
NATIVE(coder_run) {
    Coder *coder = (Coder *)self.object;
    const Bytes *data = as_bytes(args[0]);
    size_t position = (size_t)args[1].integer < data->length ? (size_t)args[1].integer : data->length;
    size_t limit = args[3].integer > 0 ? (size_t)args[3].integer : SIZE_MAX;
    Buffer output = vm_buffer(vm);
    while (coder->progress == GOING && output.length < limit && vm_poll(vm)) {
        size_t left = data->length - position, given = left < CHUNK ? left : CHUNK;
        size_t room = limit - output.length < CHUNK ? limit - output.length : CHUNK;
        Piece piece = {data->bytes + position, buffer_extend(&output, room), given, room,
                       args[2].integer && given == left};
        if (!piece.output)
            break;
        coder->progress = (coder->is_xz ? step_xz : step_bzip2)(coder, &piece);
        position += given - piece.input_left;
        output.length -= piece.output_left;
        if (position == data->length && piece.output_left > 0)
            break;
    }
    if (coder->progress == OUT_OF_MEMORY)
        vm_raise_out_of_memory(vm);
    else if (coder->progress == CORRUPT)
        vm_raise(vm, ValueError, "Invalid data stream");
    return TUPLE_OF_OWNED(vm, bytes_from_buffer(vm, &output), value_int(position),
                          value_bool(coder->progress == ENDED));
}

static void coder_destroy(VM *vm UNUSED, Object *self) {
    Coder *coder = (Coder *)self;
    if (coder->is_open && coder->is_xz)
        coder->xz.lzma_end(&coder->xz_state);
    else if (coder->is_open)
        (coder->compresses ? coder->bzip2.BZ2_bzCompressEnd : coder->bzip2.BZ2_bzDecompressEnd)(&coder->bzip2_state);
}

static const TypeSpec coder_type = {
    .name = "_compression.Coder",
    .size = sizeof(Coder),
    .flags = TYPE_FINAL,
    .slots = {.destroy = coder_destroy},
    .methods =
        (const NativeSpec[]){{"run", coder_run, "data: bytes, start: int = 0, flush: int = 0, limit: int = 0"}, {0}},
};

static void *allocate_for_xz(void *allocator, size_t count, size_t size) {
    return library_allocate(count * size, allocator);
}

static void *allocate_for_bzip2(void *allocator, int count, int size) {
    return allocate_for_xz(allocator, (size_t)count, (size_t)size);
}

static void release(void *allocator, void *block) {
    library_free(block, allocator);
}

static bool open_bzip2(VM *vm, Coder *coder, int level) {
    bz_stream *state = &coder->bzip2_state;
    *state = (bz_stream){.bzalloc = allocate_for_bzip2, .bzfree = release, .opaque = &vm->allocator};
    return library_load(vm, "libbz2.so.1", (const char *const[]){BZIP2_FUNCTIONS(LIBRARY_NAME) NULL}, &coder->bzip2) &&
           (coder->compresses ? coder->bzip2.BZ2_bzCompressInit(state, level, 0, 0)
                              : coder->bzip2.BZ2_bzDecompressInit(state, 0, 0)) == BZ_OK;
}

static bool open_xz(VM *vm, Coder *coder, int level) {
    lzma_stream *state = &coder->xz_state;
    coder->xz_allocator = (lzma_allocator){allocate_for_xz, release, &vm->allocator};
    state->allocator = &coder->xz_allocator;
    return library_load(vm, "liblzma.so.5", (const char *const[]){XZ_FUNCTIONS(LIBRARY_NAME) NULL}, &coder->xz) &&
           (coder->compresses ? coder->xz.lzma_easy_encoder(state, (uint32_t)level, LZMA_CHECK_CRC64)
                              : coder->xz.lzma_auto_decoder(state, UINT64_MAX, 0)) == LZMA_OK;
}

/* With no level, it decompresses. */
NATIVE(coder_new) {
    bool is_xz = vm->variant, compresses = !value_is_none(args[0]);
    if (compresses && (args[0].integer < !is_xz || args[0].integer > 9))
        return vm_raise(vm, ValueError, "the level of compression must be from %d to 9", !is_xz);
    Coder *coder = object_new(vm, &coder_type);
    if (!coder)
        return VALUE_EMPTY;
    coder->is_xz = is_xz, coder->compresses = compresses;
    if ((coder->is_open = (is_xz ? open_xz : open_bzip2)(vm, coder, (int)args[0].integer)))
        return value_object(coder);
    object_release(vm, coder);
    return vm_failed(vm) ? VALUE_EMPTY : vm_raise_out_of_memory(vm);
}

const ModuleSpec compression_module = {
    .name = "_compression",
    .functions = (const NativeSpec[]){{"bzip2", coder_new, "level: int? = None", .variant = false},
                                      {"xz", coder_new, "level: int? = None", .variant = true},
                                      {0}},
};
