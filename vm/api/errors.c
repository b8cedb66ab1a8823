/* The error that a failed call leaves on the VM. Its texts are made when they are first asked for. */
#include "vm/api/host.h"
#include "vm/api/traceback.h"

const char *tc_error_kind(tc_vm *vm) {
    return vm && vm_host(vm)->error ? vm_host(vm)->error->header.type->name : "";
}

static const char *error_text(VM *vm, bool whole) {
    Call call;
    if (!vm || !vm_host(vm)->error || !call_begin(&call, vm))
        return "";
    Host *host = vm_host(vm);
    Buffer *kept = whole ? &host->traceback : &host->message;
    if (!kept->bytes) {
        /* Describing an error runs its __str__, which may make calls that fail. */
        ExceptionObject *error = object_retain(host->error);
        Buffer text = vm_buffer(vm);
        if (whole)
            describe_exception(vm, &text, error, host->shows_library_frames);
        else
            describe_message(vm, &text, error);
        while (host->error && host->error != error)
            host_forget_error(vm);
        object_release(vm, host->error);
        host->error = error;
        buffer_free(kept);
        *kept = text;
    }
    call_end(&call);
    return kept->failed ? "(there is no memory left to describe the error)\n" : kept->bytes ?: "";
}

const char *tc_error_message(tc_vm *vm) {
    return error_text(vm, false);
}

const char *tc_error_traceback(tc_vm *vm) {
    return error_text(vm, true);
}

tc_status tc_error_value(tc_vm *vm, tc_value *exception) {
    BEGIN_CALL(call, vm);
    return call_give(&call, value_or_none(vm_host(vm)->error), exception);
}

tc_status tc_raise(tc_vm *vm, const char *kind, const char *message) {
    BEGIN_CALL(call, vm);
    ExceptionKind found = BaseException;
    while (kind && found < EXCEPTION_KIND_COUNT && strcmp(exception_types[found].name, kind) != 0)
        found++;
    Str *text = call_text(&call, message);
    if (call_require(&call, kind && found < EXCEPTION_KIND_COUNT, "there is no such built-in exception"))
        vm_raise_with(vm, found, value_object(text));
    return call_end(&call);
}
