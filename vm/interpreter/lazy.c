#include "vm/interpreter/lazy.h"

#include "vm/interpreter/import.h"
#include "vm/object/layout.h"

#include <string.h>

/* A module's rows, which are sorted by name and then by kind. */
typedef struct Rows {
    const LazyRow *first, *end;
    const char *texts;
} Rows;

static Dict *globals_of(Value module) {
    return ((Module *)module.object)->globals;
}

static Rows rows_of(VM *vm, Value module) {
    Value name = value_is(module, &module_type) ? dict_get_str(globals_of(module), NAME(vm, __name__)) : VALUE_EMPTY;
    const EmbeddedModule *embedded = value_is_str(name) ? find_embedded(vm, as_str(name)->bytes) : NULL;
    if (!embedded)
        return (Rows){0};
    const LazyRow *first = vm->library->lazy_rows + embedded->first_lazy_row;
    return (Rows){first, first + embedded->lazy_row_count, vm->library->lazy_texts};
}

/* The first row of that name whose kind is `lowest` or later. */
static const LazyRow *find_row(Rows rows, const char *name, LazyKind lowest) {
    const LazyRow *low = rows.first, *high = rows.end;
    while (low != high) {
        const LazyRow *middle = low + (high - low) / 2;
        int order = strcmp(rows.texts + middle->name, name);
        if (order < 0 || (order == 0 && middle->kind < lowest))
            low = middle + 1;
        else
            high = middle;
    }
    return low != rows.end && strcmp(rows.texts + low->name, name) == 0 ? low : NULL;
}

const char *lazy_path(VM *vm, Value parent, const char *name) {
    Rows rows = rows_of(vm, parent);
    const LazyRow *row = find_row(rows, name, LAZY_PATH);
    return row ? rows.texts + row->module : NULL;
}

static Value evaluate(VM *vm, Value module, const char *expression) {
    Code *code = vm_compile_lazy_name(vm, expression);
    Value value = code ? code_run(vm, code, globals_of(module), VALUE_EMPTY) : VALUE_EMPTY;
    object_release(vm, code);
    return value;
}

static Value row_value(VM *vm, Value module, Rows rows, const LazyRow *row) {
    switch ((LazyKind)row->kind) {
    case LAZY_IMPORT:
    case LAZY_HIDDEN: return vm_import_from(vm, rows.texts + row->module, rows.texts + row->original);
    case LAZY_EXPRESSION: return evaluate(vm, module, rows.texts + row->original);
    default: return vm_import(vm, rows.texts + row->module);
    }
}

/* What the module's `__adapt__` makes of a value, if it has one. */
static Value adapted(VM *vm, Value module, Value owned) {
    Value adapt = value_is_empty(owned) ? owned : value_retain(dict_get_str(globals_of(module), NAME(vm, __adapt__)));
    if (!value_is_empty(adapt))
        value_replace(vm, &owned, value_call(vm, adapt, &owned, 1, NULL));
    return after_releasing(vm, adapt, owned);
}

/* Adds a name to `names`, unless `import *` is to leave it out. `unlisted` may be empty. */
static bool add_public(VM *vm, Set *names, Value name, Rows rows, Value unlisted) {
    if (!value_is_str(name) || as_str(name)->bytes[0] == '_')
        return true;
    const LazyRow *row = find_row(rows, as_str(name)->bytes, LAZY_IMPORT);
    if (row && row->kind == LAZY_MODULE)
        return true;
    int is_unlisted = value_is_empty(unlisted) ? 0 : value_contains(vm, unlisted, name);
    return is_unlisted > 0 || (is_unlisted == 0 && set_add(vm, names, name));
}

/* The module's globals and its lazy names, sorted: for `dir`, or with `only_public` for `__all__`. */
static Value list_names(VM *vm, Value module, bool only_public) {
    Rows rows = rows_of(vm, module);
    Value listed = dict_key_list(vm, globals_of(module));
    if (value_is_empty(listed))
        return listed;
    for (const LazyRow *row = rows.first; row != rows.end && !vm_failed(vm); row++) {
        if (row->kind < LAZY_HIDDEN &&
            !list_append_owned(vm, as_list(listed), str_from_text(vm, rows.texts + row->name)))
            break;
    }
    Value unlisted = value_retain(dict_get_str(globals_of(module), NAME(vm, __unlisted__)));
    Set *names = vm_failed(vm) ? NULL : set_new(vm, &set_type);
    for (size_t i = 0; names && i < as_list(listed)->count; i++) {
        Value name = as_list(listed)->items[i];
        if (!(only_public ? add_public(vm, names, name, rows, unlisted) : set_add(vm, names, name)))
            break;
    }
    value_replace(vm, &listed, vm_failed(vm) ? VALUE_EMPTY : list_from_iterable(vm, value_object(names)));
    value_release(vm, unlisted);
    object_release(vm, names);
    bool sorted = !value_is_empty(listed) && list_sort(vm, as_list(listed), VALUE_NONE, false);
    return sorted ? listed : after_releasing(vm, listed, VALUE_EMPTY);
}

NATIVE(lazy_get_attribute) {
    Str *name = as_str(args[0]);
    if (str_equals_text(name, "__all__"))
        return list_names(vm, self, true);
    Rows rows = rows_of(vm, self);
    const LazyRow *row = strlen(name->bytes) == name->length ? find_row(rows, name->bytes, LAZY_IMPORT) : NULL;
    if (!row)
        return attribute_is_missing(vm, self, name, NULL);
    Value value = adapted(vm, self, row_value(vm, self, rows, row));
    if (row->kind == LAZY_HIDDEN)
        return value;
    bool kept = !value_is_empty(value) && dict_set_str(vm, globals_of(self), vm_prefer_interned(vm, name), value);
    return kept ? value : after_releasing(vm, value, VALUE_EMPTY);
}

NATIVE(lazy_dir) {
    return list_names(vm, self, false);
}

bool lazy_install(VM *vm, Module *module) {
    static const NativeSpec hooks[] = {{"__getattr__", lazy_get_attribute, "name: str"}, {"__dir__", lazy_dir, ""}};
    Rows rows = rows_of(vm, value_object(module));
    for (size_t i = 0; rows.first != rows.end && i < COUNT_OF(hooks); i++)
        if (!module_add(vm, module, hooks[i].name, native_new(vm, &hooks[i], value_object(module))))
            return false;
    return true;
}
