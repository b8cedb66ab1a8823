/* The `_digests` module: OpenSSL's hash functions, under `hashlib`. */
#include "stdlib/python/native/loader.h"
#include "vm/types/types.h"

#include <openssl/evp.h>

/* clang-format off */
#define FUNCTIONS(X)                                                                                                   \
    X(EVP_get_digestbyname) X(EVP_MD_CTX_new) X(EVP_MD_CTX_free) X(EVP_MD_CTX_copy_ex) X(EVP_DigestInit_ex)            \
    X(EVP_DigestUpdate) X(EVP_DigestFinal_ex)
/* clang-format on */

typedef struct Crypto {
    FUNCTIONS(LIBRARY_MEMBER)
} Crypto;

typedef struct Digest {
    Object header;
    Crypto crypto;
    EVP_MD_CTX *context;
} Digest;

enum { CHUNK = 1 << 20 };

static const TypeSpec digest_type;

/* A fresh one of that kind, or else a copy of `original`. */
static Value digest_new(VM *vm, const Crypto *crypto, const EVP_MD *kind, const Digest *original) {
    Digest *digest = object_new(vm, &digest_type);
    if (!digest)
        return VALUE_EMPTY;
    digest->crypto = *crypto;
    EVP_MD_CTX *context = digest->context = crypto->EVP_MD_CTX_new();
    if (context && (kind ? crypto->EVP_DigestInit_ex(context, kind, NULL)
                         : crypto->EVP_MD_CTX_copy_ex(context, original->context)))
        return value_object(digest);
    object_release(vm, digest);
    return context && kind ? vm_raise(vm, ValueError, "the system's OpenSSL has turned this hash off")
                           : vm_raise_out_of_memory(vm);
}

NATIVE(digests_new) {
    const Crypto *crypto = (const Crypto *)((Module *)self.object)->state;
    const EVP_MD *kind = crypto->EVP_get_digestbyname(as_str(args[0])->bytes);
    return kind ? digest_new(vm, crypto, kind, NULL)
                : vm_raise(vm, ValueError, "unsupported hash type %s", as_str(args[0])->bytes);
}

NATIVE(digest_copy) {
    const Digest *digest = (Digest *)self.object;
    return digest_new(vm, &digest->crypto, NULL, digest);
}

NATIVE(digest_update) {
    const Digest *digest = (Digest *)self.object;
    ByteSpan data;
    if (!value_to_byte_span(vm, args[0], &data))
        return VALUE_EMPTY;
    for (size_t done = 0; done < data.length && vm_poll(vm); done += CHUNK)
        digest->crypto.EVP_DigestUpdate(digest->context, data.bytes + done,
                                        data.length - done < CHUNK ? data.length - done : CHUNK);
    return value_none_if(!vm_failed(vm));
}

NATIVE(digest_result) {
    Value copy = digest_copy(vm, self, NULL, 0, NULL);
    if (value_is_empty(copy))
        return copy;
    const Digest *digest = (Digest *)copy.object;
    unsigned char bytes[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    bool done = digest->crypto.EVP_DigestFinal_ex(digest->context, bytes, &length);
    value_release(vm, copy);
    return done ? bytes_new(vm, bytes, length) : vm_raise(vm, ValueError, "OpenSSL could not finish the hash");
}

static void digest_destroy(VM *vm UNUSED, Object *self) {
    ((Digest *)self)->crypto.EVP_MD_CTX_free(((Digest *)self)->context);
}

static const TypeSpec digest_type = {
    .name = "_digests.Digest",
    .size = sizeof(Digest),
    .flags = TYPE_FINAL,
    .slots = {.destroy = digest_destroy},
    .methods =
        (const NativeSpec[]){
            {"update", digest_update, "data, /"}, {"result", digest_result, ""}, {"copy", digest_copy, ""}, {0}},
};

static bool initialize(VM *vm, Module *module) {
    return library_load(vm, "libcrypto.so.3", (const char *const[]){FUNCTIONS(LIBRARY_NAME) NULL}, module->state);
}

const ModuleSpec digests_module = {
    .name = "_digests",
    .functions = (const NativeSpec[]){{"new", digests_new, "name: str"}, {0}},
    .initialize = initialize,
    .state_size = sizeof(Crypto),
};
