/* The host's functions, as scripts see them. */
#include "ops/runtime.h"
#include "vm/api/host.h"

typedef struct HostFunction {
    Object header;
    Str *name;
    tc_function *function;
    tc_releaser *release;
    void *context;
} HostFunction;

static void host_function_destroy(VM *vm, Object *object) {
    HostFunction *self = (HostFunction *)object;
    if (self->release)
        self->release(self->context);
    object_release(vm, self->name);
}

static Value host_function_repr(VM *vm, Value self) {
    return str_printf(vm, "<host function %s>", ((HostFunction *)self.object)->name->bytes);
}

static Value call_with_handles(VM *vm, const HostFunction *callee, const tc_value *handles, size_t count) {
    uint64_t error_count = vm_host(vm)->error_count;
    tc_value result = TC_NONE;
    tc_status status = callee->function(vm, callee->context, handles, count, &result);
    return callback_outcome(vm, callee->name->bytes, status, result, error_count);
}

NATIVE(host_function_call) {
    const HostFunction *callee = (HostFunction *)self.object;
    Host *host = vm_host(vm);
    if (keywords && keywords->count)
        return vm_raise(vm, TypeError, "%s() takes no keyword arguments", callee->name->bytes);
    if (host->closing)
        return vm_raise(vm, RuntimeError, "%s() cannot be called while the VM is closing", callee->name->bytes);
    Runtime *runtime = vm->runtime;
    if (runtime && !runtime_flush(runtime)) /* The host may write to memory that recorded work has yet to read. */
        return vm_failed(vm) ? VALUE_EMPTY : vm_raise_error(vm, &runtime->error);
    tc_value *handles = vm_check_stack(vm) ? vm_allocate(vm, count * sizeof *handles) : NULL;
    if (!handles)
        return VALUE_EMPTY;
    size_t made = 0;
    while (made < count && handle_new(vm, value_retain(args[made]), &handles[made]))
        made++;
    Value result = made == count ? call_with_handles(vm, callee, handles, count) : VALUE_EMPTY;
    while (made) {
        HandleSlot *slot = handle_find(host, handles[--made]);
        if (slot)
            value_release(vm, handle_take(host, slot));
    }
    vm_deallocate(vm, handles, count * sizeof *handles);
    return result;
}

GETTER(host_function_name) {
    return value_or_none(((HostFunction *)self.object)->name);
}

static const TypeSpec host_function_type = {
    .name = "host_function",
    .size = sizeof(HostFunction),
    .flags = TYPE_FINAL,
    .slots = {.destroy = host_function_destroy, .repr = host_function_repr, .call = host_function_call},
    .getters = (const GetterSpec[]){{"__name__", host_function_name}, {"__qualname__", host_function_name}, {0}},
};

tc_status tc_new_function(tc_vm *vm, const char *name, tc_function *function, void *context, tc_releaser *release,
                          tc_value *result) {
    BEGIN_CALL(call, vm);
    Str *text = call_text(&call, name);
    bool is_valid = call_require(&call, function && result, "the function or the result pointer is NULL");
    HostFunction *self = is_valid ? object_new(vm, &host_function_type) : NULL;
    if (self) {
        self->name = object_retain(text);
        self->function = function;
        self->context = context;
    }
    tc_status status = call_give(&call, value_object(self), result);
    if (self && status == TC_OK)
        self->release = release;
    return status;
}
