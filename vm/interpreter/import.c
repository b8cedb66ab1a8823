#include "vm/interpreter/import.h"

#include "vm/files/bundle.h"
#include "vm/interpreter/lazy.h"
#include "vm/object/layout.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* A package that has a second name, as its submodules then do. */
static const char package_alias[] = "tensorc", aliased_package[] = "mindspore";

static Code *compile_text(VM *vm, const char *text, size_t length, const char *filename, CompileMode mode,
                          bool is_library) {
    Buffer image = vm_buffer(vm);
    Error error = {0};
    CompileOptions options = {.filename = filename,
                              .mode = mode,
                              .is_library = is_library,
                              .shows_assertions = vm->shows_assertions,
                              .stack_floor = vm->c_stack_floor,
                              .stop = &vm->interrupted};
    if (compile_source(&image, &error, text, length, &options))
        return code_from_buffer(vm, &image);
    buffer_free(&image);
    if (error.kind != ERROR_RUNTIME || vm_refuel(vm))
        vm_raise_source_error(vm, &error, filename, text, length);
    return NULL;
}

Code *vm_compile(VM *vm, const char *text, size_t length, const char *filename, CompileMode mode) {
    return compile_text(vm, text, length, filename, mode, false);
}

Code *vm_compile_lazy_name(VM *vm, const char *expression) {
    return compile_text(vm, expression, strlen(expression), "<lazy name>", COMPILE_EXPRESSION, true);
}

/* The length of the name's package, up to its last dot; zero if it has none. */
static size_t parent_length(const char *name, size_t length) {
    const char *dot = memrchr(name, '.', length);
    return dot ? (size_t)(dot - name) : 0;
}

static const char *last_part(const Str *name) {
    size_t length = parent_length(name->bytes, name->length);
    return name->bytes + length + (length > 0);
}

static Value spec_of_file(VM *vm, Str *name, Value file) {
    if (!find_embedded(vm, "importlib.machinery"))
        return VALUE_NONE;
    Value make = vm_import_from(vm, "importlib.machinery", "_spec_of_file");
    return value_is_empty(make)
               ? make
               : after_releasing(vm, make, value_call(vm, make, (Value[]){value_object(name), file}, 2, NULL));
}

/* Makes the module and runs its code, which is consumed, and is NULL for a folder with no __init__. `file` and, for a
 * package, its `__path__` may be empty. */
static Value run_module(VM *vm, Str *name, Code *code, Value file, Value path) {
    Module *module = vm_failed(vm) ? NULL : module_new(vm, name);
    size_t package_length = value_is_empty(path) ? parent_length(name->bytes, name->length) : name->length;
    bool listed = module && module_add(vm, module, "__package__", str_new(vm, name->bytes, package_length)) &&
                  (value_is_empty(file) || module_add(vm, module, "__file__", value_retain(file))) &&
                  (value_is_empty(file) || module_add(vm, module, "__spec__", spec_of_file(vm, name, file))) &&
                  (value_is_empty(path) || module_add(vm, module, "__path__", value_retain(path))) &&
                  lazy_install(vm, module) && dict_set_str(vm, vm->modules, name, value_object(module));
    if (listed && code && !value_discard(vm, code_run(vm, code, module->globals, VALUE_EMPTY)))
        value_release(vm, dict_pop_str(vm, vm->modules, name));
    /* A module may have put something else in its place. */
    Value result = vm_failed(vm) ? VALUE_EMPTY : dict_get_str(vm->modules, name);
    result = value_retain(value_is_empty(result) && !vm_failed(vm) ? value_object(module) : result);
    object_release(vm, module);
    object_release(vm, code);
    return result;
}

static int compare_embedded(const void *name, const void *module) {
    return strcmp(name, ((const EmbeddedModule *)module)->name);
}

const EmbeddedModule *find_embedded(const VM *vm, const char *name) {
    const Library *library = vm->library;
    if (!library || !library->embedded_count)
        return NULL;
    return bsearch(name, library->embedded, library->embedded_count, sizeof(EmbeddedModule), compare_embedded);
}

/* This and the other loaders give empty, with no exception pending, if there is no such module. */
static Value load_from_library(VM *vm, Str *name) {
    const Library *library = vm->library;
    for (size_t i = 0; library && i < library->native_count; i++) {
        if (str_equals_text(name, library->native[i]->name)) {
            Value module = value_object(module_from_spec(vm, library->native[i]));
            bool listed = !value_is_empty(module) && dict_set_str(vm, vm->modules, name, module);
            return listed ? module : after_releasing(vm, module, VALUE_EMPTY);
        }
    }
    const EmbeddedModule *found = find_embedded(vm, name->bytes);
    if (!found)
        return VALUE_EMPTY;
    Value path = value_object(found->is_package ? list_new(vm, 0) : NULL);
    return after_releasing(vm, path, run_module(vm, name, code_from_image(vm, found->image), VALUE_EMPTY, path));
}

static Value load_from_host(VM *vm, Str *name) {
    Value found = vm->find_module ? vm->find_module(vm, name) : VALUE_NONE;
    if (!value_is_given(found))
        return VALUE_EMPTY;
    if (!value_is_str(found))
        return dict_set_str(vm, vm->modules, name, found) ? found : after_releasing(vm, found, VALUE_EMPTY);
    Value file = str_printf(vm, "<%s>", name->bytes), path = value_object(list_new(vm, 0));
    Code *code = vm_failed(vm)
                     ? NULL
                     : vm_compile(vm, as_str(found)->bytes, as_str(found)->length, as_str(file)->bytes, COMPILE_MODULE);
    value_release(vm, file);
    value_release(vm, found);
    return after_releasing(vm, path, run_module(vm, name, code, VALUE_EMPTY, path));
}

static Value load_without_files(VM *vm, Str *name) {
    Value module = load_from_library(vm, name);
    return value_is_empty(module) && !vm_failed(vm) ? load_from_host(vm, name) : module;
}

static Code *compile_file(VM *vm, Value file) {
    const BundledFile *bundled = bundle_find(vm->bundle, as_str(file)->bytes);
    if (bundled)
        return vm_compile(vm, bundled->contents.bytes, bundled->contents.length, as_str(file)->bytes, COMPILE_MODULE);
    Buffer text = vm_buffer(vm);
    int descriptor = open(as_str(file)->bytes, O_RDONLY | O_CLOEXEC);
    ssize_t length = -1;
    char piece[4096];
    while (descriptor >= 0 && !text.failed && (length = read(descriptor, piece, sizeof piece)) > 0)
        buffer_append(&text, piece, (size_t)length);
    if (length < 0)
        vm_raise_errno(vm, errno, file);
    else if (text.failed)
        vm_raise_out_of_memory(vm);
    if (descriptor >= 0)
        close(descriptor);
    Code *code = vm_failed(vm)
                     ? NULL
                     : vm_compile(vm, text.bytes ? text.bytes : "", text.length, as_str(file)->bytes, COMPILE_MODULE);
    buffer_free(&text);
    return code;
}

/* It looks in the bundle, if given one, and otherwise on the disk. */
static bool path_is(const Bundle *bundle, Value path, mode_t kind) {
    if (value_is_empty(path) || strlen(as_str(path)->bytes) != as_str(path)->length)
        return false;
    if (bundle)
        return kind == S_IFDIR ? bundle_has_folder(bundle, as_str(path)->bytes)
                               : bundle_find(bundle, as_str(path)->bytes) != NULL;
    struct stat status;
    return stat(as_str(path)->bytes, &status) == 0 && (status.st_mode & S_IFMT) == kind;
}

/* `stem` is the module's path without a suffix. */
static Value load_from_stem(VM *vm, Str *name, const Bundle *bundle, Value stem) {
    static const char *const endings[] = {"/__init__.tc", "/__init__.py", ".tc", ".py"};
    Value module = VALUE_EMPTY;
    for (size_t i = 0; i < COUNT_OF(endings) && value_is_empty(module) && !vm_failed(vm); i++) {
        Value file = str_printf(vm, "%s%s", as_str(stem)->bytes, endings[i]);
        if (path_is(bundle, file, S_IFREG)) {
            Code *code = compile_file(vm, file);
            Value path = code && endings[i][0] == '/' ? list_from_array(vm, &stem, 1) : VALUE_EMPTY;
            module = after_releasing(vm, path, run_module(vm, name, code, file, path));
        }
        value_release(vm, file);
    }
    return module;
}

/* Adds to `portions` each plain folder of that name. */
static Value load_from_folders(VM *vm, Str *name, Value search_path, List *portions) {
    if (strchr(name->bytes, '/') || !*last_part(name))
        return VALUE_EMPTY;
    Value folders = tuple_from_iterable(vm, search_path), module = VALUE_EMPTY;
    for (size_t i = 0; !vm_failed(vm) && value_is_empty(module) && i < as_tuple(folders)->count; i++) {
        Value folder = as_tuple(folders)->items[i];
        if (!value_is_str(folder))
            continue;
        /* What lies on the disk beside a bundle's modules cannot take their place. */
        const char *place = as_str(folder)->length ? as_str(folder)->bytes : ".";
        const Bundle *bundle = bundle_has_folder(vm->bundle, place) ? vm->bundle : NULL;
        if (!bundle && !(vm->grants & GRANT_FILES))
            continue;
        Value stem = str_printf(vm, "%s/%s", place, last_part(name));
        if (!value_is_empty(stem))
            module = load_from_stem(vm, name, bundle, stem);
        if (value_is_empty(module) && !vm_failed(vm) && path_is(bundle, stem, S_IFDIR) &&
            !list_append(vm, portions, stem))
            module = VALUE_EMPTY;
        value_release(vm, stem);
    }
    return after_releasing(vm, folders, module);
}

/* `sys.meta_path` is made when a script first reads it. */
static bool has_own_finders(const VM *vm) {
    Value sys = dict_get_text(vm->modules, "sys");
    return value_is(sys, &module_type) && !value_is_empty(dict_get_text(((Module *)sys.object)->globals, "meta_path"));
}

/* Asks the finders of `sys.meta_path` that come before the folders, or those that come after. */
static Value load_by_finders(VM *vm, Str *name, bool early) {
    if (!has_own_finders(vm) && (early || !(vm->grants & GRANT_PACKAGES || vm->bundle)))
        return VALUE_EMPTY;
    Value load = vm_import_from(vm, "importlib._finders", "load");
    Value module =
        value_is_empty(load) ? load : value_call(vm, load, (Value[]){value_object(name), value_bool(early)}, 2, NULL);
    return after_releasing(vm, load, value_is_none(module) ? VALUE_EMPTY : module);
}

static bool holds_scripts(const List *folders) {
    bool found = false;
    for (size_t i = 0; i < folders->count; i++) {
        DIR *folder = opendir(as_str(folders->items[i])->bytes);
        for (const struct dirent *entry; folder && !found && (entry = readdir(folder));) {
            const char *ending = strrchr(entry->d_name, '.') ?: "";
            found = strcmp(ending, ".py") == 0 || strcmp(ending, ".tc") == 0;
        }
        if (folder)
            closedir(folder);
    }
    return found;
}

/* A plain folder is a namespace package. One with no scripts, such as `yaml/`, does not hide an installed package. */
static Value load_by_search(VM *vm, Str *name, Value search_path) {
    Value module = load_by_finders(vm, name, true);
    List *portions = value_is_empty(module) && !vm_failed(vm) ? list_new(vm, 0) : NULL;
    if (!portions)
        return module;
    module = load_from_folders(vm, name, search_path, portions);
    if (value_is_empty(module) && !vm_failed(vm) && !holds_scripts(portions))
        module = load_by_finders(vm, name, false);
    if (value_is_empty(module) && !vm_failed(vm) && portions->count)
        module = run_module(vm, name, NULL, VALUE_EMPTY, value_object(portions));
    return after_releasing(vm, value_object(portions), module);
}

static Value refuse_module(VM *vm, Str *name, const char *reason) {
    if (!vm_failed(vm)) {
        vm_raise(vm, ModuleNotFoundError, "No module named '%s'%s", name->bytes, reason);
        exception_annotate(vm, "name", value_or_none(name));
    }
    return VALUE_EMPTY;
}

static Value find_module(VM *vm, Str *name);

static Value require_module(VM *vm, Value owned_name) {
    if (value_is_empty(owned_name))
        return owned_name;
    Value module = find_module(vm, as_str(owned_name));
    return after_releasing(vm, owned_name, value_is_empty(module) ? refuse_module(vm, as_str(owned_name), "") : module);
}

/* The parent gets no attribute, which could hide a function of that name. */
static Value load_under_other_name(VM *vm, Str *name, const char *real_name) {
    Value module = vm_import(vm, real_name);
    bool listed = !value_is_empty(module) && dict_set_str(vm, vm->modules, name, module);
    return listed ? module : after_releasing(vm, module, VALUE_EMPTY);
}

static Value load_submodule(VM *vm, Str *name, Value parent) {
    Value module = value_retain(dict_get_str(vm->modules, name));
    if (!value_is_empty(module))
        return module;
    module = load_without_files(vm, name);
    if (value_is_empty(module) && !vm_failed(vm)) {
        const char *real_name = lazy_path(vm, parent, last_part(name));
        if (real_name)
            return load_under_other_name(vm, name, real_name);
        Value path = value_is_exactly(parent, &module_type)
                         ? value_retain(dict_get_str(((Module *)parent.object)->globals, NAME(vm, __path__)))
                         : value_find_attribute(vm, parent, NAME(vm, __path__));
        if (!value_is_empty(path))
            module = after_releasing(vm, path, load_by_search(vm, name, path));
    }
    if (value_is_empty(module))
        return module;
    Str *part = vm_intern_text(vm, last_part(name));
    return part && value_set_attribute(vm, parent, part, module) ? module : after_releasing(vm, module, VALUE_EMPTY);
}

static Value find_module(VM *vm, Str *name) {
    Value module = dict_get_str(vm->modules, name);
    if (!value_is_empty(module))
        return value_is_none(module) ? refuse_module(vm, name, ": it is None in sys.modules") : value_retain(module);
    if (!vm_check_stack(vm) || strlen(name->bytes) != name->length)
        return VALUE_EMPTY;
    size_t alias_length = sizeof package_alias - 1, length = parent_length(name->bytes, name->length);
    if (strcspn(name->bytes, ".") == alias_length && !memcmp(name->bytes, package_alias, alias_length)) {
        Value real = str_printf(vm, "%s%s", aliased_package, name->bytes + alias_length);
        return value_is_empty(real) ? real : after_releasing(vm, real, find_module(vm, as_str(real)));
    }
    if (length) {
        Value parent = require_module(vm, str_new(vm, name->bytes, length));
        return value_is_empty(parent) ? parent : after_releasing(vm, parent, load_submodule(vm, name, parent));
    }
    module = load_without_files(vm, name);
    return value_is_empty(module) && !vm_failed(vm) ? load_by_search(vm, name, value_object(vm->path)) : module;
}

static Value resolve_relative(VM *vm, const Str *name, int64_t level, const Dict *globals) {
    Value package = globals ? dict_get_str(globals, NAME(vm, __package__)) : VALUE_EMPTY;
    size_t length = value_is_str(package) ? as_str(package)->length : 0;
    if (!length)
        return vm_raise(vm, ImportError, "attempted relative import with no known parent package");
    while (length && --level)
        length = parent_length(as_str(package)->bytes, length);
    if (!length)
        return vm_raise(vm, ImportError, "attempted relative import beyond top-level package");
    return str_printf(vm, "%.*s%s%s", (int)length, as_str(package)->bytes, name->length ? "." : "", name->bytes);
}

Value import_module(VM *vm, Str *name, int64_t level, const Dict *globals) {
    if (level < 0 || (!level && !name->length))
        return vm_raise(vm, ValueError, level ? "level must be >= 0" : "Empty module name");
    return require_module(vm, level ? resolve_relative(vm, name, level, globals) : value_or_none(name));
}

static Value refuse_name(VM *vm, Value module, Value module_name, const Str *name) {
    Value file = value_is(module, &module_type) ? dict_get_str(((Module *)module.object)->globals, NAME(vm, __file__))
                                                : VALUE_EMPTY;
    vm_raise(vm, ImportError, "cannot import name '%s' from '%s' (%s)", name->bytes,
             value_is_str(module_name) ? as_str(module_name)->bytes : "<unknown module name>",
             value_is_str(file) ? as_str(file)->bytes : "built into tensorc");
    exception_annotate(vm, "name", value_is_str(module_name) ? value_retain(module_name) : VALUE_NONE);
    return VALUE_EMPTY;
}

Value import_from(VM *vm, Value module, Str *name) {
    Value value = value_find_attribute(vm, module, name);
    if (!value_is_empty(value) || vm_failed(vm))
        return value;
    Value module_name = value_find_attribute(vm, module, NAME(vm, __name__));
    Value full =
        value_is_str(module_name) ? str_printf(vm, "%s.%s", as_str(module_name)->bytes, name->bytes) : VALUE_EMPTY;
    if (!value_is_empty(full))
        value = after_releasing(vm, full, load_submodule(vm, as_str(full), module));
    if (value_is_empty(value) && !vm_failed(vm))
        refuse_name(vm, module, module_name, name);
    return after_releasing(vm, module_name, value);
}

bool import_star(VM *vm, Value module, Value names) {
    Value listed = value_find_attribute(vm, module, NAME(vm, __all__));
    bool has_all = !value_is_empty(listed);
    if (!has_all && !vm_failed(vm))
        listed = value_get_attribute(vm, module, NAME(vm, __dict__));
    Value all = value_is_empty(listed) ? listed : after_releasing(vm, listed, tuple_from_iterable(vm, listed));
    for (size_t i = 0; !vm_failed(vm) && i < as_tuple(all)->count; i++) {
        Value name = as_tuple(all)->items[i];
        if (!value_is_str(name)) {
            vm_raise(vm, TypeError, "a name to import must be str, not %s", value_type_name(vm, name));
        } else if (has_all || as_str(name)->bytes[0] != '_') {
            Value value = import_from(vm, module, as_str(name));
            if (!value_is_empty(value))
                value_set_item(vm, names, value_object(vm_prefer_interned(vm, as_str(name))), value);
            value_release(vm, value);
        }
    }
    value_release(vm, all);
    return !vm_failed(vm);
}

Value vm_import(VM *vm, const char *name) {
    Str *text = vm_intern_text(vm, name);
    return text ? import_module(vm, text, 0, NULL) : VALUE_EMPTY;
}

Value vm_import_from(VM *vm, const char *module, const char *name) {
    Str *text = vm_intern_text(vm, name);
    Value imported = text ? vm_import(vm, module) : VALUE_EMPTY;
    return value_is_empty(imported) ? imported : after_releasing(vm, imported, import_from(vm, imported, text));
}
