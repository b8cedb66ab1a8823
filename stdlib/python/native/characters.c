/* The `_characters` module: utf8proc's data, under `unicodedata`. */
#include "vm/types/text/unicode.h"
#include "vm/types/text/utf8.h"
#include "vm/types/types.h"

#include <utf8proc.h>

NATIVE(characters_properties) {
    int32_t code = args[0].integer >= 0 && args[0].integer <= 0x10FFFF ? (int32_t)args[0].integer : 0;
    const utf8proc_property_t *found = utf8proc_get_property(code);
    return TUPLE_OF_OWNED(vm, str_from_text(vm, utf8proc_category_string(code)), value_int(found->combining_class),
                          value_int(found->bidi_class), value_int(found->bidi_mirrored), value_int(found->charwidth),
                          value_int(unicode_decimal_value((uint32_t)code)));
}

/* Gives the number of code points, and writes them if there is room. */
static utf8proc_ssize_t decompose(const Str *text, int32_t *codes, utf8proc_ssize_t room, utf8proc_option_t options) {
    utf8proc_ssize_t total = 0;
    for (const char *at = text->bytes, *end = at + text->length; at < end;) {
        int32_t code = (int32_t)utf8_next(&at);
        if (is_surrogate((uint32_t)code))
            return UTF8PROC_ERROR_INVALIDUTF8;
        total +=
            utf8proc_decompose_char(code, codes ? codes + total : NULL, codes ? room - total : 0, options, &(int){0});
    }
    return total;
}

static uint8_t combining_class(int32_t code) {
    return (uint8_t)utf8proc_get_property(code)->combining_class;
}

/* Sorts each run of marks by class, by counting. utf8proc's own sort is quadratic in a run's length. */
static void order_marks(int32_t *codes, size_t total, int32_t *scratch) {
    for (size_t start = 0, end; start < total; start = end + 1) {
        bool is_sorted = true;
        for (end = start; end < total && combining_class(codes[end]); end++)
            is_sorted &= end == start || combining_class(codes[end - 1]) <= combining_class(codes[end]);
        if (is_sorted)
            continue;
        size_t places[UINT8_MAX + 2] = {0};
        for (size_t i = start; i < end; i++)
            places[combining_class(codes[i]) + 1]++;
        for (size_t i = 1; i < COUNT_OF(places); i++)
            places[i] += places[i - 1];
        for (size_t i = start; i < end; i++)
            scratch[places[combining_class(codes[i])]++] = codes[i];
        memcpy(codes + start, scratch, (end - start) * sizeof *codes);
    }
}

NATIVE(characters_normalize) {
    utf8proc_option_t options = UTF8PROC_STABLE | (args[1].integer ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
                                (args[2].integer ? UTF8PROC_COMPAT : 0);
    utf8proc_ssize_t total = decompose(as_str(args[0]), NULL, 0, options);
    if (total < 0)
        return vm_raise(vm, ValueError, "the text cannot be normalized: %s", utf8proc_errmsg(total));
    size_t size = (size_t)(2 * total + 1) * sizeof(int32_t);
    int32_t *codes = vm_allocate(vm, size);
    if (!codes)
        return VALUE_EMPTY;
    decompose(as_str(args[0]), codes, total, options);
    order_marks(codes, (size_t)total, codes + total);
    Value result = str_new(vm, (const char *)codes, (size_t)utf8proc_reencode(codes, total, options));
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
