/* Tracing, for a debugger. It costs nothing while it is off, since the interpreter never asks whether it is on.
 *
 * To turn it on is to *arm* steps of the user's code: the first of each line, and each return. An armed step has TRAP
 * in its opcode, which sends the interpreter here. Many steps read or change their own opcode as they run, so a step
 * is disarmed before it does, and armed again at the next trap. */
#pragma once

#include "vm/interpreter/frame.h"

/* From now on, calls `tracer()` before each line of the user's code and `tracer(result)` before each return, though
 * not for the code that the tracer itself runs. An empty `tracer` ends that. */
void vm_trace(VM *vm, Value tracer);

void code_arm(Code *code);
/* For an armed step that is about to run. */
MUST_CHECK bool frame_trap(VM *vm, Frame *frame);

/* The frame of a record from vm_frame_record, or NULL if that is no longer running or is no such record. */
Frame *frame_of_record(const VM *vm, Value record);
/* Assigns to a function's variable. False if it has none of that name. */
bool frame_assign(VM *vm, Frame *frame, const Str *name, Value value);
