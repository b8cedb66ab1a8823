/* What the public functions share: the host's side of a VM, its handles, and the frame of one call.
 *
 *     tc_status tc_length(tc_vm *vm, tc_value container, int64_t *length) {
 *         BEGIN_CALL(call, vm);
 *         Value self = call_value(&call, container);
 *         ...if (call_may_go_on(&call)) do the work, which raises if it fails...
 *         return call_end(&call);
 *     }
 */
#pragma once

#include "tensorc.h"
#include "vm/types/types.h"

typedef struct HandleSlot {
    Value value; /* Empty while the slot is vacant. */
    uint32_t generation, next_vacant;
} HandleSlot;

typedef struct Host {
    /* A handle is a slot's generation and index, scrambled by a key that no other VM has. */
    Array(HandleSlot) slots;
    uint32_t vacant; /* The index of a vacant slot, plus one. */
    uint64_t key;

    Module *main;
    int depth; /* Of calls into the VM. */
    bool closing, shows_library_frames;

    ExceptionObject *error; /* Of the latest call that failed. */
    uint64_t error_count;
    Buffer message, traceback; /* Made on demand. */

    tc_writer *writer;
    tc_importer *importer;
    void *writer_context, *importer_context;

    /* From the tensor functions, once one has been used. `close_tensors` runs before the handles are released. */
    struct Export *exports;
    void (*close_tensors)(VM *vm);
} Host;

static inline Host *vm_host(const VM *vm) {
    return vm->host;
}

/* Consumes `owned`. Fails, with zero in `*handle`, if that is empty or memory is out. */
MUST_CHECK bool handle_new(VM *vm, Value owned, tc_value *handle);
/* NULL if the handle is not live in this VM. TC_NONE has no slot. */
HandleSlot *handle_find(const Host *host, tc_value handle);
/* Ends the handle, and gives its value. */
Value handle_take(Host *host, HandleSlot *slot);

/* Stores through a pointer that may be NULL. */
#define STORE(pointer, value) ((pointer) ? (void)(*(pointer) = (value)) : (void)0)

typedef struct Call {
    VM *vm;
    tc_status status; /* If not TC_OK, what a failure is to be reported as. */
    int held_count;
    Value held[3];
} Call;

#define BEGIN_CALL(call, vm)                                                                                           \
    Call call;                                                                                                         \
    if (!call_begin(&call, vm))                                                                                        \
    return TC_MISUSE

bool call_begin(Call *call, VM *vm);
/* Moves a pending exception to the host's error, and gives the status. */
tc_status call_end(Call *call);
/* The same, storing a handle to `owned` first. */
tc_status call_give(Call *call, Value owned, tc_value *result);

static inline bool call_may_go_on(const Call *call) {
    return !vm_failed(call->vm);
}

/* Whether an interrupt or the step budget is ending the call, which a script has no say in. */
static inline bool is_halted(const VM *vm) {
    return vm->out_of_steps || (__atomic_load_n(&vm->interrupted, __ATOMIC_RELAXED) && !vm->interrupt_once);
}

/* Whether the call may go on. Unless `condition` holds it may not, and ends with TC_MISUSE. */
bool call_require(Call *call, bool condition, const char *complaint);
/* A new reference to a handle's value, or empty after a misuse. */
Value call_owned_value(Call *call, tc_value handle);
/* The same, held until the call ends, since a callback may release the handle. */
Value call_value(Call *call, tc_value handle);
/* The same for a text as a Str. NULL on failure. */
Str *call_text(Call *call, const char *text);

/* Runs a script in `__main__`, and ends the call. `name` is for tracebacks, and `path` for `__file__`. */
tc_status call_run_script(Call *call, ByteSpan source, const char *name, const char *path);

/* Makes the result of a host's callback a script's: the value of `result`, which it releases, or the host's error. */
Value callback_outcome(VM *vm, const char *name, tc_status status, tc_value result, uint64_t error_count_before);

void host_forget_error(VM *vm);
