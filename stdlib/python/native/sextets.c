/* The `_sextets` module: the two loops of base 64, under `binascii`. */
#include "vm/types/types.h"

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/* Without padding. */
NATIVE(sextets_encode) {
    const Bytes *data = as_bytes(args[0]);
    Bytes *text = bytes_allocate(vm, (data->length * 4 + 2) / 3);
    for (size_t i = 0; text && i < text->length; i++) {
        size_t first = i * 6 / 8;
        unsigned pair =
            (uint8_t)data->bytes[first] << 8 | (first + 1 < data->length ? (uint8_t)data->bytes[first + 1] : 0);
        text->bytes[i] = alphabet[pair >> (10 - i * 6 % 8) & 63];
    }
    return value_object(text);
}

/* The text has only letters of the alphabet. */
NATIVE(sextets_decode) {
    const Bytes *text = as_bytes(args[0]);
    uint8_t values[256] = {0};
    for (uint8_t i = 0; i < 64; i++)
        values[(uint8_t)alphabet[i]] = i;
    Bytes *data = bytes_allocate(vm, text->length * 3 / 4);
    for (size_t i = 0; data && i < data->length; i++) {
        const uint8_t *letters = (const uint8_t *)text->bytes + i * 8 / 6;
        data->bytes[i] = (char)((values[letters[0]] << 6 | values[letters[1]]) >> (4 - i * 8 % 6));
    }
    return value_object(data);
}

static bool initialize(VM *vm, Module *module) {
    return module_add(vm, module, "alphabet", bytes_new(vm, alphabet, sizeof alphabet - 1));
}

const ModuleSpec sextets_module = {
    .name = "_sextets",
    .functions =
        (const NativeSpec[]){{"encode", sextets_encode, "data: bytes"}, {"decode", sextets_decode, "text: bytes"}, {0}},
    .initialize = initialize,
};
