/* The module `_legacy_random`: the streams beneath numpy.random's RandomState and Generator, which check all
 * parameters. */
#include "stdlib/numpy/numpy.h"
#include "stdlib/numpy/random/distributions.h"

typedef struct StreamObject {
    Object header;
    RandomStream stream;
} StreamObject;

static RandomStream *stream_of(Value self) {
    return &((StreamObject *)self.object)->stream;
}

/* A generator that gives only zeros would never leave a rejection loop, so a new one is seeded. */
NATIVE(stream_construct) {
    StreamObject *object = object_new_of(vm, (Type *)self.object, 0);
    if (object)
        twister_seed(&object->stream.twister, (uint32_t)args[0].integer);
    return value_object(object);
}

NATIVE(stream_seed_with_key) {
    const Bytes *key = as_bytes(args[0]);
    if (key->length < sizeof(uint32_t))
        return vm_raise(vm, ValueError, "Seed must be non-empty");
    twister_seed_with_key(&stream_of(self)->twister, (const void *)key->bytes, key->length / sizeof(uint32_t));
    return VALUE_NONE;
}

NATIVE(stream_get_state) {
    const RandomStream *stream = stream_of(self);
    return TUPLE_OF_OWNED(vm, bytes_new(vm, stream->twister.words, sizeof stream->twister.words),
                          value_int(stream->twister.position), value_int(stream->has_spare),
                          value_float(stream->spare));
}

NATIVE(stream_set_state) {
    RandomStream state = {.has_spare = args[2].integer, .spare = args[3].number};
    if (as_bytes(args[0])->length != sizeof state.twister.words || (uint64_t)args[1].integer > TWISTER_WORDS)
        return vm_raise(vm, ValueError, "the state must be %d words and a position among them", TWISTER_WORDS);
    memcpy(state.twister.words, as_bytes(args[0])->bytes, sizeof state.twister.words);
    state.twister.position = (uint32_t)args[1].integer;
    uint32_t bits = state.twister.words[0] >> 31;
    for (int i = 1; i < TWISTER_WORDS; i++)
        bits |= state.twister.words[i];
    if (!bits)
        return vm_raise(vm, ValueError, "the state must not be all zeros");
    *stream_of(self) = state;
    return VALUE_NONE;
}

NATIVE(stream_get_pcg) {
    return bytes_new(vm, &stream_of(self)->pcg, sizeof(Pcg));
}

NATIVE(stream_set_pcg) {
    RandomStream *stream = stream_of(self);
    if (as_bytes(args[0])->length != sizeof(Pcg))
        return vm_raise(vm, ValueError, "the state of PCG64 must be %zu bytes", sizeof(Pcg));
    memcpy(&stream->pcg, as_bytes(args[0])->bytes, sizeof(Pcg));
    stream->pcg.increment[0] |= 1; /* With an even one, it might give only zeros. */
    stream->is_pcg = true;
    return VALUE_NONE;
}

/* Walks a parameter, which is broadcast to the shape that is drawn. */
typedef struct Cursor {
    Tensor *tensor;
    const void *first;
    int64_t offset, index[MAX_RANK];
    bool constant;
} Cursor;

/* Makes the result, and a cursor for each of two parameters. All are of `dtype`, whose size is 8. */
static Tensor *prepare(Scope *scope, const Value args[3], Dtype dtype, Cursor cursors[2], void **elements) {
    Runtime *runtime = scope->runtime;
    Shape shape;
    if (!value_to_shape(scope->vm, args[0], &shape))
        return NULL;
    for (int i = 0; i < 2; i++) {
        Tensor *given = temporary(runtime, value_to_tensor(scope->vm, args[1 + i], FLAVOUR_HOST, &dtype));
        if (!given)
            return NULL;
        cursors[i] = (Cursor){.tensor = temporary(runtime, tensor_broadcast(runtime, given, &shape)),
                              .constant = tensor_count(given) == 1};
    }
    Tensor *result = temporary(runtime, tensor_new(runtime, dtype, &shape, elements));
    for (int i = 0; i < 2 && result && tensor_count(result); i++)
        if (!cursors[i].tensor || !(cursors[i].first = tensor_read(runtime, cursors[i].tensor)))
            return NULL;
    return result;
}

static int64_t advance(Cursor *cursor) {
    int64_t offset = cursor->offset;
    if (!cursor->constant)
        cursor->offset += layout_advance(&cursor->tensor->layout, cursor->index);
    return offset;
}

enum { POLL_INTERVAL = 1 << 12 };

NATIVE(stream_sample) {
    static Sampler *const samplers[] = {
#define X(name) sample_##name,
        RANDOM_DISTRIBUTIONS(X)
#undef X
    };
    Sampler *sampler = samplers[vm->variant];
    Scope scope = scope_enter(vm, FLAVOUR_HOST);
    Cursor cursors[2];
    double *numbers;
    Tensor *result = prepare(&scope, args, DTYPE_FLOAT64, cursors, (void **)&numbers);
    for (int64_t i = 0, total = result ? tensor_count(result) : 0; i < total; i++) {
        if (i % POLL_INTERVAL == 0 && !vm_poll(vm))
            return scope_result(&scope, NULL);
        const double *first = cursors[0].first, *second = cursors[1].first;
        numbers[i] = sampler(stream_of(self), first[advance(&cursors[0])], second[advance(&cursors[1])]);
    }
    return scope_result(&scope, tensor_retain(result));
}

NATIVE(stream_integers) {
    int width = (int)args[3].integer;
    if (width != 1 && width != 8 && width != 16 && width != 32 && width != 64)
        return vm_raise(vm, ValueError, "no integer type is %d bits wide", width);
    Scope scope = scope_enter(vm, FLAVOUR_HOST);
    Cursor cursors[2];
    SpareBits spare = {0};
    uint64_t *numbers;
    Tensor *result = prepare(&scope, args, DTYPE_UINT64, cursors, (void **)&numbers);
    for (int64_t i = 0, total = result ? tensor_count(result) : 0; i < total; i++) {
        const uint64_t *lows = cursors[0].first, *highs = cursors[1].first;
        uint64_t low = lows[advance(&cursors[0])], high = highs[advance(&cursors[1])];
        numbers[i] = low + sample_up_to(stream_of(self), high - low, width, &spare);
    }
    return scope_result(&scope, tensor_retain(result));
}

NATIVE(stream_permutation) {
    Scope scope = scope_enter(vm, FLAVOUR_HOST);
    int64_t *order, length = args[0].integer < 0 ? 0 : args[0].integer;
    Tensor *result = tensor_new(scope.runtime, DTYPE_INT64, &(Shape){1, {length}}, (void **)&order);
    for (int64_t i = 0; result && i < length; i++)
        order[i] = i;
    for (int64_t i = length - 1; result && i > 0; i--) {
        uint64_t other = sample_place(stream_of(self), (uint64_t)i);
        int64_t moved = order[other];
        order[other] = order[i];
        order[i] = moved;
    }
    return scope_result(&scope, result);
}

enum {
#define X(name) VARIANT_##name,
    RANDOM_DISTRIBUTIONS(X)
#undef X
};

#define SAMPLER_ROW(name) {#name, stream_sample, "shape, first = 0, second = 0", .variant = VARIANT_##name},

static const NativeSpec stream_methods[] = {
    {"__new__", stream_construct, "seed: int"},
    {"seed_with_key", stream_seed_with_key, "words: bytes"},
    {"get_state", stream_get_state, ""},
    {"set_state", stream_set_state, "words: bytes, position: int, has_spare: bool, spare: float"},
    {"get_pcg", stream_get_pcg, ""},
    {"set_pcg", stream_set_pcg, "state: bytes"},
    {"integers", stream_integers, "shape, low, high, width: int"},
    {"permutation", stream_permutation, "length: int"},
    RANDOM_DISTRIBUTIONS(SAMPLER_ROW){0},
};

static const TypeSpec stream_type = {
    .name = "_legacy_random.Stream",
    .size = sizeof(StreamObject),
    .methods = stream_methods,
};

static bool initialize(VM *vm, Module *module UNUSED) {
    Value numpy = vm_import(vm, "numpy");
    value_release(vm, numpy);
    return !value_is_empty(numpy);
}

const ModuleSpec legacy_random_module = {
    .name = "_legacy_random",
    .types = (const TypeSpec *const[]){&stream_type, NULL},
    .initialize = initialize,
};
