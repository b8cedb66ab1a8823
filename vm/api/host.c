#include "vm/api/host.h"

enum { HANDLE_LIMIT = INT32_MAX };

bool handle_new(VM *vm, Value owned, tc_value *handle) {
    Host *host = vm_host(vm);
    *handle = TC_NONE;
    if (owned.tag <= TAG_NONE)
        return value_is_none(owned);
    if (!host->vacant) {
        if (host->slots.count == HANDLE_LIMIT || !array_push(&vm->allocator, &host->slots, (HandleSlot){0})) {
            value_release(vm, owned);
            vm_raise_out_of_memory(vm);
            return false;
        }
        host->vacant = host->slots.count;
    }
    uint32_t index = host->vacant - 1;
    HandleSlot *slot = &host->slots.items[index];
    host->vacant = slot->next_vacant;
    slot->value = owned;
    *handle = ((uint64_t)slot->generation << 32 | index) ^ host->key;
    return true;
}

HandleSlot *handle_find(const Host *host, tc_value handle) {
    uint64_t bits = handle ^ host->key;
    HandleSlot *slot = (uint32_t)bits < host->slots.count ? &host->slots.items[(uint32_t)bits] : NULL;
    return slot && slot->generation == bits >> 32 && !value_is_empty(slot->value) ? slot : NULL;
}

Value handle_take(Host *host, HandleSlot *slot) {
    if (++slot->generation) { /* A slot whose count has wrapped is retired, so that no old handle comes back to life. */
        slot->next_vacant = host->vacant;
        host->vacant = slot - host->slots.items + 1;
    }
    return value_take(&slot->value);
}

bool call_begin(Call *call, VM *vm) {
    if (!vm || vm_host(vm)->closing)
        return false;
    call->vm = vm;
    call->status = TC_OK;
    call->held_count = 0;
    if (vm_host(vm)->depth++ == 0) {
        __atomic_store_n(&vm->interrupted, false, __ATOMIC_RELAXED);
        vm->out_of_steps = false;
        vm_mark_stack(vm);
    }
    return true;
}

void host_forget_error(VM *vm) {
    Host *host = vm_host(vm);
    ExceptionObject *error = host->error;
    host->error = NULL;
    buffer_free(&host->message);
    buffer_free(&host->traceback);
    host->message = host->traceback = vm_buffer(vm);
    object_release(vm, error);
}

static tc_status status_of_exception(const VM *vm) {
    if (__atomic_load_n(&vm->interrupted, __ATOMIC_RELAXED) || vm_exception_is(vm, KeyboardInterrupt))
        return TC_INTERRUPTED;
    if (vm->out_of_steps)
        return TC_OUT_OF_STEPS;
    return vm_exception_is(vm, MemoryError) ? TC_NO_MEMORY : vm_exception_is(vm, SystemExit) ? TC_EXIT : TC_ERROR;
}

tc_status call_end(Call *call) {
    VM *vm = call->vm;
    Host *host = vm_host(vm);
    tc_status status = TC_OK;
    while (call->held_count)
        value_release(vm, call->held[--call->held_count]);
    if (UNLIKELY(vm_failed(vm))) {
        status = call->status ?: status_of_exception(vm);
        ExceptionObject *error = vm_take_exception(vm);
        while (host->error) /* Releasing one can run a __del__ that makes another. */
            host_forget_error(vm);
        host->error = error;
        host->error_count++;
    }
    host->depth--;
    return status;
}

tc_status call_give(Call *call, Value owned, tc_value *result) {
    if (result)
        (void)!handle_new(call->vm, owned, result);
    else
        value_release(call->vm, owned);
    return call_end(call);
}

bool call_require(Call *call, bool condition, const char *complaint) {
    if (!condition && call_may_go_on(call)) {
        call->status = TC_MISUSE;
        vm_raise(call->vm, SystemError, "%s", complaint);
    }
    return call_may_go_on(call);
}

Value call_owned_value(Call *call, tc_value handle) {
    const HandleSlot *slot = handle_find(vm_host(call->vm), handle);
    if (!call_require(call, slot || handle == TC_NONE, "the handle was released, or belongs to another VM"))
        return VALUE_EMPTY;
    return slot ? value_retain(slot->value) : VALUE_NONE;
}

Value call_value(Call *call, tc_value handle) {
    return call->held[call->held_count++] = call_owned_value(call, handle);
}

Str *call_text(Call *call, const char *text) {
    if (!call_require(call, text, "a text is NULL"))
        return NULL;
    Value decoded = call->held[call->held_count++] = str_decode(call->vm, text, strlen(text), NULL, "surrogateescape");
    return value_is_empty(decoded) ? NULL : vm_prefer_interned(call->vm, as_str(decoded));
}

Value callback_outcome(VM *vm, const char *name, tc_status status, tc_value result, uint64_t error_count_before) {
    Host *host = vm_host(vm);
    HandleSlot *slot = handle_find(host, result);
    Value value = slot ? handle_take(host, slot) : VALUE_NONE;
    if (status == TC_OK && !slot && result != TC_NONE)
        return vm_raise(vm, SystemError, "%s gave a handle that was released, or belongs to another VM", name);
    if (status == TC_OK)
        return value;
    value_release(vm, value);
    if (host->error && host->error_count != error_count_before)
        return vm_raise_value(vm, value_object(host->error));
    return vm_raise(vm, RuntimeError, "%s failed with status %d", name, status);
}
