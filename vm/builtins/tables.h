/* The parts of the `builtins` module, a table for each subject. */
#pragma once

#include "vm/object/layout.h"

extern const NativeSpec iteration_builtins[], reduction_builtins[], number_builtins[];
extern const NativeSpec reflection_builtins[], evaluation_builtins[], console_builtins[];
extern const TypeSpec enumerate_type, filter_type, map_type, zip_type;
