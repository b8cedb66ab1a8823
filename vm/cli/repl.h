/* The interactive loop. */
#pragma once

#include "tensorc.h"

#include <stdbool.h>

/* Runs until the input ends or a statement exits, and gives the exit code. */
int repl_run(tc_vm *vm, bool greets);
