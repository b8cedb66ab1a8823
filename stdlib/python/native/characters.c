/* The `_characters` module: utf8proc's data, under `unicodedata`. */
#include "vm/types/text/unicode.h"
#include "vm/types/types.h"

#include <utf8proc.h>

NATIVE(characters_properties) {
    int32_t code = args[0].integer >= 0 && args[0].integer <= 0x10FFFF ? (int32_t)args[0].integer : 0;
    const utf8proc_property_t *found = utf8proc_get_property(code);
    return TUPLE_OF_OWNED(vm, str_from_text(vm, utf8proc_category_string(code)), value_int(found->combining_class),
                          value_int(found->bidi_class), value_int(found->bidi_mirrored), value_int(found->charwidth),
                          value_int(unicode_decimal_value((uint32_t)code)));
}

NATIVE(characters_normalize) {
    const uint8_t *text = (const uint8_t *)as_str(args[0])->bytes;
    utf8proc_ssize_t length = (utf8proc_ssize_t)as_str(args[0])->length;
    utf8proc_option_t options = UTF8PROC_STABLE | (args[1].integer ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
                                (args[2].integer ? UTF8PROC_COMPAT : 0);
    utf8proc_ssize_t total = utf8proc_decompose(text, length, NULL, 0, options);
    if (total < 0)
        return vm_raise(vm, ValueError, "the text cannot be normalized: %s", utf8proc_errmsg(total));
    size_t size = (size_t)(total + 1) * sizeof(int32_t);
    int32_t *codes = vm_allocate(vm, size);
    if (!codes)
        return VALUE_EMPTY;
    length = utf8proc_reencode(codes, utf8proc_decompose(text, length, codes, total, options), options);
    Value result = str_new(vm, (const char *)codes, (size_t)length);
    vm_deallocate(vm, codes, size);
    return result;
}

static bool initialize(VM *vm, Module *module) {
    return module_add(vm, module, "version", str_from_text(vm, utf8proc_unicode_version()));
}

const ModuleSpec characters_module = {
    .name = "_characters",
    .functions = (const NativeSpec[]){{"properties", characters_properties, "code: int"},
                                      {"normalize", characters_normalize, "text: str, composes: bool, is_loose: bool"},
                                      {0}},
    .initialize = initialize,
};
