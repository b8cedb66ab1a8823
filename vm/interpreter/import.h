/* Modules, and running source text.
 *
 * A module is looked for in `vm->modules`, among the library's native modules, among its embedded ones, and then, if
 * the host grants files, as `name.tc`, `name.py` or a package's folder along `vm->path`. The other finders of
 * `sys.meta_path`, and the installed packages, are the business of the library's `importlib._finders`. */
#pragma once

#include "lang/compiler/compiler.h"
#include "vm/interpreter/code.h"

/* Raises SyntaxError for text that does not compile. */
Code *vm_compile(VM *vm, const char *text, size_t length, const char *filename, CompileMode mode);
/* The same for the expression of a lazy name, which is the library's code and no script's. */
Code *vm_compile_lazy_name(VM *vm, const char *expression);

/* The module `name` after `level` leading dots, relative to the module with those globals, which may be NULL if
 * `level` is zero. For `a.b` it is b. */
Value import_module(VM *vm, Str *name, int64_t level, const Dict *globals);
/* `from module import name` */
Value import_from(VM *vm, Value module, Str *name);
/* `from module import *`, into a mapping. */
bool import_star(VM *vm, Value module, Value names);

/* NULL if the library has no such script module. */
const EmbeddedModule *find_embedded(const VM *vm, const char *name);

/* A new instance of a native module, not yet in `vm->modules`. */
Module *module_from_spec(VM *vm, const ModuleSpec *spec);
