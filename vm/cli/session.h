/* What the command and its REPL do with a VM. */
#pragma once

#include "tensorc.h"

#include <stdbool.h>

/* Calls `module.function(*texts)`. A NULL ends `texts`. */
tc_status session_call(tc_vm *vm, const char *module, const char *function, const char *const *texts, tc_value *result);

/* Shows the VM's error if `status` is one, and gives the process's exit code for it. */
int session_report(tc_vm *vm, tc_status status);

/* From now on Ctrl-C interrupts `vm`; or, if that is NULL, ends the process. */
void session_catch_interrupts(tc_vm *vm);
