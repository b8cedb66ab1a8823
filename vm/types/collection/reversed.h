/* `reversed`: an iterator over any sequence, from its end. */
#pragma once

#include "vm/vm.h"

extern const TypeSpec reversed_type;

Value reversed_new(VM *vm, Value sequence, int64_t length);
