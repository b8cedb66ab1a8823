/* A bundle is a copy of this program with files after it. `_command.bundle` writes one. */
#pragma once

#include "tensorc.h"

#include <stdbool.h>

/* `tensorc bundle`, whose arguments are in `sys.argv`. */
tc_status bundle_make(tc_vm *vm);

/* Whether this program is such a copy. */
bool is_bundle(void);

/* Opens its files in the VM, and loads the libraries among them. */
tc_status bundle_start(tc_vm *vm);
