/* Tracing, for the debugger and for export. It costs nothing while it is off, since the interpreter never asks whether
 * it is on.
 *
 * To turn it on is to *arm* steps of the user's code: the first of each line, and each return. An armed step has TRAP
 * in its opcode, which sends the interpreter here. Many steps read or change their own opcode as they run, so a step
 * is disarmed before it does, and armed again at the next trap. */
#pragma once

#include "vm/vm.h"

/* From now on, calls `tracer()` before each line of the user's code and `tracer(result)` before each return, though
 * not for the code that the tracer itself runs. An empty `tracer` ends that. */
void vm_trace(VM *vm, Value tracer);
/* Gives `function()`. Meanwhile, in place of any other tracing, calls `tracer(site, operator, left, right)` before each
 * *test* in the user's code: a comparison, an `in`, a `%`, or the truth of a value, which is `!= 0`. */
Value vm_call_tracing_tests(VM *vm, Value function, Value tracer);
/* Calls `check` once, when the library returns to the user's code, unless a tracer is set already. `check` must end the
 * tracing, and may give its error to the step that called the library with vm_step_back. */
MUST_CHECK bool vm_trace_return(VM *vm, const NativeSpec *check);
void vm_step_back(VM *vm);
/* Whether the function that is running is the library's. */
bool vm_is_in_library(const VM *vm);

void code_arm(const VM *vm, struct Code *code);
/* For an armed step that is about to run. */
MUST_CHECK bool frame_trap(VM *vm, struct Frame *frame);

/* The frame of a record from vm_frame_record, or NULL if that is no longer running or is no such record. */
struct Frame *frame_of_record(const VM *vm, Value record);
/* Where a variable of the user's function is, or NULL. The step that is running may have borrowed its value. */
Value *frame_variable(struct Frame *frame, const Str *name);
