/* The module `_nan_watch`, whose import is `--detect-nan`: the user's line fails if it makes a NaN from none.
 *
 * The library's formulas often compute both sides of a `where`, and drop the side that has a NaN. So a NaN that is made
 * inside the library is only a *suspect*, as is each result that it reaches. The verdict comes when the library returns
 * to the user's code: the line fails if any suspect is still in use. */
#include "ops/transform/nan_watch.h"
#include "ops/dispatch/dispatch.h"
#include "ops/tensor/data.h"
#include "stdlib/tensor/array.h"
#include "vm/interpreter/tracing.h"

typedef struct Watch {
    Array(Data *) suspects; /* Owned. */
    Error charge;           /* What made the first of them, and where. */
} Watch;

extern const ModuleSpec nan_watch_module;

static Watch *watch_of(const VM *vm) {
    size_t i = 0;
    while (vm->native_modules.items[i]->spec != &nan_watch_module)
        i++;
    return (Watch *)vm->native_modules.items[i]->state;
}

static void release_suspects(Runtime *runtime, Watch *watch, bool even_in_use) {
    size_t kept = 0;
    for (size_t i = 0; i < watch->suspects.count; i++) {
        Data *suspect = watch->suspects.items[i];
        if (suspect->references > 1 && !even_in_use)
            watch->suspects.items[kept++] = suspect;
        else
            data_release(runtime, suspect);
    }
    watch->suspects.count = kept;
}

static bool convict(Runtime *runtime, Watch *watch) {
    runtime->error = watch->charge;
    release_suspects(runtime, watch, true);
    return false;
}

/* The tracer, for the step after the one that called the library. The error belongs to that one. */
NATIVE(give_verdict) {
    Watch *watch = watch_of(vm);
    vm_trace(vm, VALUE_EMPTY);
    release_suspects(vm_runtime(vm), watch, false);
    if (!watch->suspects.count)
        return VALUE_NONE;
    if (vm_site(vm) == watch->charge.site + 1)
        vm_step_back(vm);
    convict(vm_runtime(vm), watch);
    return vm_raise_error(vm, &watch->charge);
}

/* While a debugger traces, the verdict waits for the next operation on another line. */
static bool await_verdict(VM *vm) {
    static const NativeSpec verdict = {"give_verdict", give_verdict};
    return vm_trace_return(vm, &verdict) || error_set(&vm_runtime(vm)->error, ERROR_PENDING, "out of memory");
}

static bool suspect(VM *vm, Watch *watch, Data *data) {
    for (size_t i = 0; i < watch->suspects.count; i++)
        if (watch->suspects.items[i] == data)
            return true;
    if (!array_push(&vm->allocator, &watch->suspects, data))
        return error_out_of_memory(&vm_runtime(vm)->error);
    data->references++;
    return true;
}

static bool judge_result(VM *vm, const Call *call, Tensor *result) {
    Runtime *runtime = vm_runtime(vm);
    Watch *watch = watch_of(vm);
    bool has_nan = false, had_nan = !call->input_count || call->consumes; /* These make one only when told to. */
    if (!tensor_find_nan(runtime, result, &has_nan))
        return false;
    if (!has_nan)
        return true;
    if (watch->suspects.count)
        return suspect(vm, watch, result->data);
    for (int i = 0; i < call->input_count; i++)
        if (!tensor_find_nan(runtime, call->inputs[i], &had_nan))
            return false;
    if (had_nan)
        return true;
    error_set(&watch->charge, ERROR_FLOATING_POINT, "%s made a NaN, in a result of shape %s",
              primitive_name(call->primitive), shape_text(&result->shape).text);
    watch->charge.site = vm_site(vm);
    if (!vm_is_in_library(vm))
        return convict(runtime, watch);
    return await_verdict(vm) && suspect(vm, watch, result->data);
}

static Tensor *watch_call(Runtime *runtime, Call *call) {
    VM *vm = ((TensorState *)runtime->hooks.owner)->vm;
    Watch *watch = watch_of(vm);
    release_suspects(runtime, watch, false);
    if (watch->suspects.count && vm_site(vm) != watch->charge.site && !convict(runtime, watch))
        return NULL; /* The library has called the user's code. */
    runtime->nan_watch = NULL;
    Tensor *result = dispatch_checked(runtime, call);
    bool passes = result && judge_result(vm, call, result);
    for (int i = 0; passes && i < call->further_count; i++)
        passes = judge_result(vm, call, call->further[i].tensor);
    runtime->nan_watch = watch_call;
    if (passes || !result)
        return result;
    tensor_release(runtime, result);
    return call_drop_further(runtime, call);
}

static bool initialize(VM *vm, Module *module UNUSED) {
    value_release(vm, vm_import(vm, "_tensor"));
    if (vm_failed(vm) || !vm->runtime)
        return !vm_failed(vm) && vm_fail(vm, ImportError, "--detect-nan needs the built-in module _tensor");
    vm_runtime(vm)->never_fuse = true;
    vm_runtime(vm)->nan_watch = watch_call;
    return true;
}

static void finish(VM *vm, Module *module) {
    Watch *watch = (Watch *)module->state;
    if (vm->runtime) {
        vm_runtime(vm)->nan_watch = NULL;
        release_suspects(vm_runtime(vm), watch, true);
    }
    array_free(&vm->allocator, &watch->suspects);
}

const ModuleSpec nan_watch_module = {
    .name = "_nan_watch", .initialize = initialize, .state_size = sizeof(Watch), .finish = finish};
