/* Opening, configuring and closing a VM. */
#include "ops/runtime.h"
#include "vm/api/host.h"
#include "vm/api/traceback.h"
#include "vm/interpreter/import.h"

#include <stdlib.h>
#include <time.h>

enum { THREAD_LIMIT = 1024 };

extern const Library standard_library;

const char *tc_version(void) {
    return TC_VERSION;
}

/* Differs between VMs, even at one address. No index has bit 31, so with that set no handle is zero. */
static uint64_t make_key(const Host *host) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t seeds[] = {(uintptr_t)host, now.tv_sec, now.tv_nsec}, key = 0;
    for (size_t i = 0; i < COUNT_OF(seeds); i++) {
        key = (key ^ seeds[i]) * 0x9e3779b97f4a7c15;
        key ^= key >> 32;
    }
    return key | UINT64_C(1) << 31;
}

static void report_unraisable(VM *vm) {
    if (is_halted(vm)) {
        vm_clear_exception(vm);
        return;
    }
    ExceptionObject *exception = vm_take_exception(vm);
    Buffer text = vm_buffer(vm);
    buffer_append_text(&text, "Exception ignored in a finalizer:\n");
    describe_exception(vm, &text, exception, vm_host(vm)->shows_library_frames);
    vm_write(vm, STREAM_ERROR, text.bytes ?: "", text.length);
    buffer_free(&text);
    object_release(vm, exception);
}

static Module *add_module(VM *vm, Str *name) {
    Module *module = name ? module_new(vm, name) : NULL;
    if (module && !dict_set_str(vm, vm->modules, name, value_object(module))) {
        object_release(vm, module);
        return NULL;
    }
    return module;
}

/* Makes "a.b" an attribute of a, as importing it would. */
static Value add_submodule(VM *vm, Str *name, const char *dot) {
    Value parent = str_new(vm, name->bytes, dot - name->bytes);
    if (!value_is_empty(parent))
        value_replace(vm, &parent, import_module(vm, as_str(parent), 0, NULL));
    Str *last = value_is_empty(parent) ? NULL : vm_intern_text(vm, dot + 1);
    Value module = value_object(last ? add_module(vm, name) : NULL);
    if (!value_is_empty(module) && !value_set_attribute(vm, parent, last, module))
        value_replace(vm, &module, VALUE_EMPTY);
    value_release(vm, parent);
    return module;
}

tc_status tc_new_module(tc_vm *vm, const char *name, tc_value *result) {
    BEGIN_CALL(call, vm);
    Str *text = call_text(&call, name);
    const char *dot = text ? strrchr(text->bytes, '.') : NULL;
    return call_give(&call, dot ? add_submodule(vm, text, dot) : value_object(add_module(vm, text)), result);
}

tc_status tc_open(tc_vm **result) {
    if (!result)
        return TC_MISUSE;
    Allocator allocator;
    allocator_init(&allocator, true);
    Host *host = calloc(1, sizeof *host); /* It outlives the VM's allocator, since finalizers may look at it. */
    VM *vm = *result = host ? vm_new(&allocator, &standard_library) : NULL;
    if (!vm) {
        free(host);
        return TC_NO_MEMORY;
    }
    host->key = make_key(host);
    host->message = host->traceback = vm_buffer(vm);
    vm->host = host;
    vm->report_unraisable = report_unraisable;
    host->main = add_module(vm, vm_intern_text(vm, "__main__"));
    if (host->main)
        return TC_OK;
    vm_clear_exception(vm);
    tc_close(vm);
    *result = NULL;
    return TC_NO_MEMORY;
}

static void run_exit_functions(VM *vm) {
    if (value_is_empty(dict_get_text(vm->modules, "atexit")))
        return;
    Value run = vm_import_from(vm, "atexit", "_run_exitfuncs");
    if (!value_is_empty(run))
        value_replace(vm, &run, value_call(vm, run, NULL, 0, NULL));
    value_release(vm, run);
    if (vm_failed(vm))
        report_unraisable(vm);
}

tc_status tc_close(tc_vm *vm) {
    if (!vm)
        return TC_OK;
    Host *host = vm_host(vm);
    BEGIN_CALL(call, vm);
    if (!call_require(&call, host->depth == 1, "a VM cannot be closed from its own callback"))
        return call_end(&call);
    run_exit_functions(vm);
    host->closing = true;
    if (host->close_tensors)
        host->close_tensors(vm);
    host_forget_error(vm);
    for (size_t i = 0; i < host->slots.count; i++)
        value_release(vm, value_take(&host->slots.items[i].value));
    array_free(&vm->allocator, &host->slots);
    object_release(vm, host->main);
    size_t leaked = vm_free(vm);
    free(host);
    return leaked ? TC_ERROR : TC_OK;
}

static void set_grant(VM *vm, unsigned grant, bool granted) {
    vm->grants = granted ? vm->grants | grant : vm->grants & ~grant;
}

static bool is_in_range(tc_option option, int64_t value) {
    switch (option) {
    case TC_OPTION_MEMORY_LIMIT ... TC_OPTION_STACK_LIMIT: return value >= 0;
    case TC_OPTION_THREADS: return value >= 1 && value <= THREAD_LIMIT;
    case TC_OPTION_DEVICE: return value >= TC_DEVICE_OF_SCRIPT && value <= TC_DEVICE_GPU;
    default: return value == 0 || value == 1;
    }
}

tc_status tc_configure(tc_vm *vm, tc_option option, int64_t value) {
    BEGIN_CALL(call, vm);
    bool is_late = vm->runtime && option >= TC_OPTION_DEVICE && option <= TC_OPTION_COUNT_FLUSHES;
    if (!call_require(&call, is_in_range(option, value), "the option's value is out of range") ||
        !call_require(&call, !is_late, "this option must be set before the VM first uses a tensor"))
        return call_end(&call);
    switch (option) {
    case TC_OPTION_MEMORY_LIMIT: vm->allocator.limit = value ? value : PTRDIFF_MAX; break;
    case TC_OPTION_STEP_BUDGET: vm_set_step_budget(vm, value ? (uint64_t)value : UINT64_MAX); break;
    case TC_OPTION_STACK_LIMIT: vm->c_stack_limit = value; break;
    case TC_OPTION_THREADS:
        vm->tensor_options.threads = value;
        if (vm->runtime)
            ((Runtime *)vm->runtime)->host.threads = value;
        break;
    case TC_OPTION_FILES: set_grant(vm, GRANT_FILES, value); break;
    case TC_OPTION_ENVIRONMENT: set_grant(vm, GRANT_ENVIRONMENT, value); break;
    case TC_OPTION_PACKAGES: set_grant(vm, GRANT_PACKAGES, value); break;
    case TC_OPTION_CPYTHON: set_grant(vm, GRANT_CPYTHON, value); break;
    case TC_OPTION_DEVICE: vm->tensor_options.device = value; break;
    case TC_OPTION_GRAPH_MODE: vm->tensor_options.graph_mode = value; break;
    case TC_OPTION_COUNT_FLUSHES: vm->tensor_options.stats = value; break;
    case TC_OPTION_LIBRARY_FRAMES: vm_host(vm)->shows_library_frames = value; break;
    case TC_OPTION_CATCHABLE_INTERRUPTS: vm->interrupt_once = value; break;
    default: call_require(&call, false, "there is no such option");
    }
    return call_end(&call);
}

int64_t tc_memory_used(tc_vm *vm) {
    return vm ? (int64_t)vm->allocator.system_bytes : 0;
}

void tc_interrupt(tc_vm *vm) {
    if (vm)
        vm_interrupt(vm);
}

static void write_to_host(void *context, Stream stream, const char *bytes, size_t length) {
    const Host *host = context;
    host->writer(host->writer_context, stream, bytes, length);
}

tc_status tc_set_writer(tc_vm *vm, tc_writer *writer, void *context) {
    BEGIN_CALL(call, vm);
    vm_host(vm)->writer = writer;
    vm_host(vm)->writer_context = context;
    vm->write = writer ? write_to_host : NULL;
    vm->write_context = vm->host;
    return call_end(&call);
}

static Value ask_importer(VM *vm, Str *name) {
    Host *host = vm_host(vm);
    if (host->closing)
        return VALUE_NONE;
    uint64_t error_count = host->error_count;
    tc_value module = TC_NONE;
    tc_status status = host->importer(vm, host->importer_context, name->bytes, &module);
    return callback_outcome(vm, "the host's importer", status, module, error_count);
}

tc_status tc_set_importer(tc_vm *vm, tc_importer *importer, void *context) {
    BEGIN_CALL(call, vm);
    vm_host(vm)->importer = importer;
    vm_host(vm)->importer_context = context;
    vm->find_module = importer ? ask_importer : NULL;
    return call_end(&call);
}

static tc_status append_text(Call *call, List *list, const char *text) {
    Str *item = call_text(call, text);
    (void)(item && list_append(call->vm, list, value_object(item)));
    return call_end(call);
}

tc_status tc_add_path(tc_vm *vm, const char *folder) {
    BEGIN_CALL(call, vm);
    return append_text(&call, vm->path, folder);
}

tc_status tc_add_argument(tc_vm *vm, const char *argument) {
    BEGIN_CALL(call, vm);
    return append_text(&call, vm->argv, argument);
}
