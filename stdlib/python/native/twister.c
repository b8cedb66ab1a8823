/* The `_twister` module: the generator under `random`. */
#include "stdlib/python/native/mersenne.h"
#include "vm/types/types.h"

typedef struct TwisterObject {
    Object header;
    Twister twister;
} TwisterObject;

static Twister *twister_of(Value self) {
    return &((TwisterObject *)self.object)->twister;
}

NATIVE(twister_init) {
    twister_seed(twister_of(self), 0);
    return VALUE_NONE;
}

NATIVE(twister_random) {
    return value_float(twister_fraction(twister_of(self)));
}

NATIVE(twister_getrandbits) {
    int64_t bits = args[0].integer;
    if (bits < 0 || bits > INT_MAX_BITS)
        return vm_raise(vm, ValueError, "number of bits must be from 0 to %d", INT_MAX_BITS);
    if (bits <= 32)
        return value_int(bits ? twister_word(twister_of(self)) >> (32 - bits) : 0);
    size_t length = (bits + 31) / 32;
    uint32_t *words = vm_allocate(vm, length * sizeof *words);
    if (!words)
        return VALUE_EMPTY;
    for (size_t i = 0; i < length; i++)
        words[i] = twister_word(twister_of(self));
    words[length - 1] >>= -bits & 31;
    Value result = int_from_bytes(vm, words, length * sizeof *words, true, false);
    vm_deallocate(vm, words, length * sizeof *words);
    return result;
}

NATIVE(twister_reseed) {
    const Bytes *key = as_bytes(args[0]);
    if (key->length < sizeof(uint32_t))
        return vm_raise(vm, ValueError, "the key is too short");
    twister_seed_with_key(twister_of(self), (const uint32_t *)key->bytes, key->length / sizeof(uint32_t));
    return VALUE_NONE;
}

/* The words, then the position. */
NATIVE(twister_state) {
    Tuple *state = tuple_new(vm, TWISTER_WORDS + 1);
    for (size_t i = 0; state && i <= TWISTER_WORDS; i++)
        state->items[i] = value_int(i < TWISTER_WORDS ? twister_of(self)->words[i] : twister_of(self)->position);
    return value_object(state);
}

NATIVE(twister_set_state) {
    const Tuple *state = as_tuple(args[0]);
    Twister twister;
    for (size_t i = 0; i <= TWISTER_WORDS; i++) {
        if (state->count != TWISTER_WORDS + 1 || state->items[i].tag != TAG_INT)
            return vm_raise(vm, ValueError, "a state is %d integers", TWISTER_WORDS + 1);
        *(i < TWISTER_WORDS ? &twister.words[i] : &twister.position) = state->items[i].integer;
    }
    *twister_of(self) = twister;
    return VALUE_NONE;
}

static const TypeSpec twister_type = {
    .name = "_twister.Twister",
    .size = sizeof(TwisterObject),
    .methods = (const NativeSpec[]){{"__init__", twister_init, ""},
                                    {"random", twister_random, ""},
                                    {"getrandbits", twister_getrandbits, "k: int, /"},
                                    {"_seed", twister_reseed, "key: bytes, /"},
                                    {"_state", twister_state, ""},
                                    {"_set_state", twister_set_state, "state: tuple, /"},
                                    {0}},
};

const ModuleSpec twister_module = {
    .name = "_twister",
    .types = (const TypeSpec *const[]){&twister_type, NULL},
};
