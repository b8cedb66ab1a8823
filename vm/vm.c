/* Making and freeing a VM, and the limits that a host sets on it. */
#include "vm/builtins/builtins.h"
#include "vm/files/bundle.h"
#include "vm/interpreter/frame.h"
#include "vm/interpreter/import.h"
#include "vm/interpreter/tracing.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum {
    FUEL_PER_FILL = 256,
    GRACE_MILLISECONDS = 30,
    STACK_RESERVE = 96 * 1024, /* For the deepest native call that makes no check of its own. */
    FALLBACK_STACK = 192 * 1024,
    MOST_STACK = 64 << 20,
};

static bool populate(VM *vm) {
    if (!types_init(vm) || !(vm->out_of_memory = exception_new(vm, MemoryError, VALUE_EMPTY)) ||
        !(vm->modules = dict_new(vm)) || !(vm->former_classes = dict_new(vm)) || !(vm->path = list_new(vm, 0)) ||
        !(vm->argv = list_new(vm, 0)))
        return false;
    Module *builtins = module_from_spec(vm, &builtins_module);
    if (!builtins)
        return false;
    vm->builtins = object_retain(builtins->globals);
    return dict_set_text(vm, vm->modules, "builtins", value_object(builtins));
}

VM *vm_new(const Allocator *allocator, const Library *library) {
    Allocator own = *allocator;
    VM *vm = memory_allocate_zeroed(&own, 1, sizeof *vm);
    if (!vm) {
        allocator_finish(&own);
        return NULL;
    }
    vm->allocator = own;
    vm->library = library;
    vm->steps_left = UINT64_MAX;
    vm->depth_left = vm->recursion_limit = DEFAULT_RECURSION_LIMIT;
    collector_init(vm);
    vm_mark_stack(vm);
    if (populate(vm))
        return vm;
    vm_free(vm);
    return NULL;
}

/* Finalizers run while what they are likely to use still stands: first the main script's, then the modules'. */
static void release_modules(VM *vm) {
    vm_clear_exception(vm);
    vm->interrupted = false;
    vm_trace(vm, VALUE_EMPTY);
    if (!vm->builtins)
        return;
    Value main = value_retain(dict_get_text(vm->modules, "__main__"));
    if (value_is(main, &module_type)) {
        Str *name = vm_intern_text(vm, "__main__");
        value_release(vm, name ? dict_pop_str(vm, vm->modules, name) : VALUE_EMPTY);
        vm_clear_exception(vm);
    }
    value_release(vm, main);
    vm_collect(vm);
    dict_clear(vm, vm->modules);
    vm_collect(vm);
}

static void release_objects(VM *vm) {
    vm->finishing = true;
    vm_trace(vm, VALUE_EMPTY); /* A finalizer may have set one. */
    for (size_t i = vm->native_modules.count; i--;) {
        Module *module = vm->native_modules.items[i];
        module->spec->finish(vm, module);
        object_release(vm, module);
    }
    array_free(&vm->allocator, &vm->native_modules);
    const void *held[] = {vm_take_exception(vm), vm->modules,        vm->builtins,      vm->path,      vm->argv,
                          vm->out_of_memory,     vm->former_classes, vm->class_builder, vm->empty_str, vm->empty_tuple};
    for (size_t i = 0; i < COUNT_OF(held); i++)
        object_release(vm, held[i]);
    for (size_t i = 0; i < COUNT_OF(vm->characters); i++)
        object_release(vm, vm->characters[i]);
    types_release_contents(vm);
    while (vm_collect(vm))
        continue;
}

size_t vm_free(VM *vm) {
    vm_mark_stack(vm);
    release_modules(vm);
    release_objects(vm);
    if (vm->finish_runtime)
        vm->finish_runtime(vm);
    bundle_close(vm);
    names_finish(vm);
    types_finish(vm);
    stack_finish(vm);
    array_free(&vm->allocator, &vm->code_places);
    Allocator allocator = vm->allocator;
    memory_free(&allocator, vm, sizeof *vm);
    allocator_finish(&allocator);
    return allocator.live_bytes;
}

/* The lowest address of the calling thread's stack, or zero. For the main thread the C library would read a file. */
static uintptr_t find_stack_bottom(uintptr_t here) {
    struct rlimit limit;
    uintptr_t top = getauxval(AT_EXECFN);
    if (gettid() == getpid() && getrlimit(RLIMIT_STACK, &limit) == 0) {
        uintptr_t size = limit.rlim_cur < MOST_STACK ? limit.rlim_cur : MOST_STACK;
        return here < top && top - here < size ? top - size + 2 * 4096 : 0;
    }
    pthread_attr_t attributes;
    void *bottom = NULL;
    size_t size = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &bottom, &size);
        pthread_attr_destroy(&attributes);
    }
    return here - (uintptr_t)bottom < size ? (uintptr_t)bottom : 0;
}

void vm_mark_stack(VM *vm) {
    uintptr_t here = (uintptr_t)__builtin_frame_address(0), thread = (uintptr_t)pthread_self();
    if (vm->c_stack_thread != thread || here < vm->c_stack_bottom || here - vm->c_stack_bottom > MOST_STACK) {
        vm->c_stack_thread = thread;
        vm->c_stack_bottom = find_stack_bottom(here);
    }
    size_t room = vm->c_stack_bottom ? here - vm->c_stack_bottom : FALLBACK_STACK;
    if (vm->c_stack_limit && (vm->c_stack_limit < room || !vm->c_stack_bottom))
        room = vm->c_stack_limit;
    vm->c_stack_floor = here - room + (room / 2 < STACK_RESERVE ? room / 2 : STACK_RESERVE);
}

/* While a collection is due, no fuel is given, so that the interpreter's next poll comes here too, and runs it. */
bool vm_refuel(VM *vm) {
    __atomic_store_n(&vm->fuel, 0, __ATOMIC_RELAXED);
    if (__atomic_load_n(&vm->interrupted, __ATOMIC_RELAXED)) {
        __atomic_store_n(&vm->interrupted, !vm->interrupt_once, __ATOMIC_RELAXED);
        return value_discard(vm, vm_raise_with(vm, KeyboardInterrupt, VALUE_EMPTY));
    }
    if (!vm->steps_left) {
        vm->out_of_steps = true;
        return vm_fail(vm, TimeoutError, "the script has used up its step budget");
    }
    uint64_t fill = collection_is_due(vm) ? 1 : vm->steps_left < FUEL_PER_FILL ? vm->steps_left : FUEL_PER_FILL;
    if (vm->steps_left != UINT64_MAX)
        vm->steps_left -= fill;
    __atomic_store_n(&vm->fuel, (int32_t)fill - 1, __ATOMIC_RELAXED);
    return true;
}

void vm_hasten_collection(VM *vm) {
    if (!collection_is_due(vm))
        return;
    int32_t unspent = __atomic_exchange_n(&vm->fuel, 0, __ATOMIC_RELAXED);
    if (unspent > 0 && vm->steps_left != UINT64_MAX)
        vm->steps_left += (uint64_t)unspent;
}

bool vm_spend_steps(VM *vm, uint64_t steps) {
    if (vm->steps_left == UINT64_MAX)
        return true;
    if (steps > vm->steps_left) {
        vm_set_step_budget(vm, 0);
        return vm_refuel(vm);
    }
    vm->steps_left -= steps;
    return true;
}

static int64_t milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000) + now.tv_nsec / 1000000;
}

/* A poll under way may overwrite the fuel, and then the flag is seen one fill later. */
void vm_interrupt(VM *vm) {
    if (!__atomic_load_n(&vm->interrupted, __ATOMIC_RELAXED))
        __atomic_store_n(&vm->interrupt_time, milliseconds(), __ATOMIC_RELAXED);
    __atomic_store_n(&vm->interrupted, true, __ATOMIC_RELEASE);
    __atomic_store_n(&vm->fuel, 0, __ATOMIC_RELAXED);
}

bool vm_interrupt_is_overdue(const VM *vm) {
    return UNLIKELY(__atomic_load_n(&vm->interrupted, __ATOMIC_ACQUIRE)) &&
           milliseconds() - __atomic_load_n(&vm->interrupt_time, __ATOMIC_RELAXED) > GRACE_MILLISECONDS;
}

void vm_set_step_budget(VM *vm, uint64_t steps) {
    vm->steps_left = steps;
    vm->out_of_steps = false;
    __atomic_store_n(&vm->fuel, 0, __ATOMIC_RELAXED);
}

void vm_set_recursion_limit(VM *vm, int32_t limit) {
    vm->depth_left += limit - vm->recursion_limit;
    vm->recursion_limit = limit;
}

void vm_write(VM *vm, Stream stream, const char *bytes, size_t length) {
    if (vm->write) {
        vm->write(vm->write_context, stream, bytes, length);
        return;
    }
    if (stream == STREAM_ERROR)
        fflush(stdout);
    fwrite(bytes, 1, length, stream == STREAM_ERROR ? stderr : stdout);
}
