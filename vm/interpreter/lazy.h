/* The names of a built-in module that are bound on first use. stdlib/core/lazy.tc says how a module declares them. */
#pragma once

#include "vm/vm.h"

/* Gives a module that has such names its `__getattr__` and its `__dir__`. */
MUST_CHECK bool lazy_install(VM *vm, Module *module);

/* The module that `parent.name` imports as, if that path has no file of its own. NULL if there is none. */
const char *lazy_path(VM *vm, Value parent, const char *name);
