#include "vm/object/layout.h"

enum { FIRST_CAPACITY = 1024 };

/* clang-format off */
const char *const name_texts[NAME_COUNT] = {
#define X(name, symbol, stem)                                                                                          \
    [NAME_FIRST_BINARY + BINARY_##name] = "__" #stem "__",                                                             \
    [NAME_FIRST_REFLECTED + BINARY_##name] = "__r" #stem "__",                                                         \
    [NAME_FIRST_IN_PLACE + BINARY_##name] = "__i" #stem "__",
    BINARY_OPERATORS(X)
#undef X
    [NAME_FIRST_BINARY + BINARY_DIVMOD] = "__divmod__",
    [NAME_FIRST_REFLECTED + BINARY_DIVMOD] = "__rdivmod__",
#define X(name) [NAME_##name] = #name,
    SPECIAL_NAMES(X)
    OTHER_NAMES(X)
#undef X
};
/* clang-format on */

static Str **find_place(const VM *vm, const char *bytes, size_t length, uint64_t hash) {
    for (size_t at = hash;; at++) {
        Str **place = &vm->interned[at & vm->interned_mask], *text = *place;
        if (!text || (text->hash == hash && text->length == length && !memcmp(text->bytes, bytes, length)))
            return place;
    }
}

static bool resize(VM *vm, size_t capacity) {
    Str **old = vm->interned, **table = memory_allocate_zeroed(&vm->allocator, capacity, sizeof *table);
    if (!table) {
        vm_raise_out_of_memory(vm);
        return false;
    }
    size_t old_capacity = old ? vm->interned_mask + 1 : 0;
    vm->interned = table;
    vm->interned_mask = capacity - 1;
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i])
            *find_place(vm, old[i]->bytes, old[i]->length, old[i]->hash) = old[i];
    vm_deallocate(vm, old, old_capacity * sizeof *old);
    return true;
}

Str *vm_intern(VM *vm, const char *bytes, size_t length) {
    uint64_t hash = hash_bytes(bytes, length);
    Str *text = *find_place(vm, bytes, length, hash);
    if (text)
        return text;
    if (vm->interned_count > vm->interned_mask / 2 && !resize(vm, 2 * (vm->interned_mask + 1)))
        return NULL;
    if (!(text = as_str(str_new(vm, bytes, length))))
        return NULL;
    text->hash = hash;
    text->header.bits |= OBJECT_INTERNED;
    vm->interned_count++;
    return *find_place(vm, bytes, length, hash) = text;
}

Str *vm_intern_text(VM *vm, const char *text) {
    return vm_intern(vm, text, strlen(text));
}

Str *vm_prefer_interned(const VM *vm, Str *text) {
    if (text->header.bits & OBJECT_INTERNED)
        return text;
    Str *twin = *find_place(vm, text->bytes, text->length, str_hash(text));
    return twin ? twin : text;
}

bool names_init(VM *vm) {
    if (!resize(vm, FIRST_CAPACITY))
        return false;
    for (size_t i = 0; i < NAME_COUNT; i++)
        if (!(vm->names[i] = vm_intern_text(vm, name_texts[i])))
            return false;
    return true;
}

void names_finish(VM *vm) {
    if (!vm->interned)
        return;
    for (size_t i = 0; i <= vm->interned_mask; i++)
        object_release(vm, vm->interned[i]);
    vm_deallocate(vm, vm->interned, (vm->interned_mask + 1) * sizeof *vm->interned);
}
