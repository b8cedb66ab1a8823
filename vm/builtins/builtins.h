/* The `builtins` module. */
#pragma once

#include "vm/vm.h"

/* Holds the built-in functions, types, constants and exceptions. Its globals become `vm->builtins`. */
extern const ModuleSpec builtins_module;
