/* The module `_tensor`: the runtime of one VM, its settings and its counters. */
#include "stdlib/tensor/bindings.h"

#include "ops/device/derived.h"
#include "ops/graph/journal.h"
#include "vm/include/tensorc.h"

Value raise_runtime_error(VM *vm) {
    return vm_failed(vm) ? VALUE_EMPTY : vm_raise_error(vm, &vm_runtime(vm)->error);
}

/* ---- Hooks. They run in the middle of an operation, so they run no script code and drop what they cannot store. */

static Site find_site(void *owner) {
    return vm_site(((TensorState *)owner)->vm);
}

static VM *vm_of_host(const DeviceHost *host) {
    return ((TensorState *)((const Runtime *)host)->hooks.owner)->vm;
}

/* What was recorded before an exception still runs while that is pending. A commit may spend more than is left. */
static bool charge(DeviceHost *host, uint64_t steps) {
    VM *vm = vm_of_host(host);
    if (((Runtime *)host)->is_committing && steps > vm->steps_left)
        steps = vm->steps_left;
    return vm_failed(vm) || vm_spend_steps(vm, steps);
}

/* Work that ends soon is left to end. So is any write, if the script may go on and use what is written. */
static bool must_stop(DeviceHost *host) {
    const Runtime *runtime = (Runtime *)host;
    const VM *vm = vm_of_host(host);
    if (LIKELY(!vm_interrupt_is_overdue(vm)) || runtime->is_committing)
        return false;
    return !(vm->interrupt_once && runtime->is_writing);
}

static bool report_stop(DeviceHost *host) {
    if (!vm_failed(vm_of_host(host)))
        vm_refuel(vm_of_host(host));
    return error_set(host->error, ERROR_PENDING, "the operation was stopped");
}

/* A loop of a few steps can leave gigabytes in cycles before the interpreter would next look. */
static void note_growth(DeviceHost *host) {
    vm_hasten_collection(vm_of_host(host));
}

static const struct Overseer overseer = {charge, must_stop, report_stop, note_growth};

static void count_flush(void *owner) {
    TensorState *state = owner;
    VM *vm = state->vm;
    const char *filename = "<library>";
    SourceSpan span = {0};
    Site site = vm_site(vm);
    if (!state->flushes || vm_failed(vm) || (site && !vm_locate_site(vm, site, &filename, &span)))
        return;
    Value place = str_printf(vm, "%s:%u", filename, span.line);
    if (value_is_empty(place) || !dict_set_str(vm, state->flushes, as_str(place),
                                               value_int(dict_get_str(state->flushes, as_str(place)).integer + 1)))
        vm_clear_exception(vm);
    value_release(vm, place);
}

/* ---- Settings and counters ---- */

static int granted_threads(const VM *vm) {
    return vm->tensor_options.threads > 1 ? vm->tensor_options.threads : 1;
}

NATIVE(configure) {
    Runtime *runtime = vm_runtime(vm);
    if (value_is_given(args[0]))
        tensor_state(vm)->graph_mode = args[0].integer;
    if (value_is_given(args[4]) && !runtime_choose_gpu(runtime, (int)(args[4].integer & INT32_MAX)))
        return raise_runtime_error(vm);
    if (value_is_given(args[1]) && !runtime_use_gpu(runtime, args[1].integer))
        return raise_runtime_error(vm);
    if (value_is_given(args[2]) && !runtime_set_fusion(runtime, args[2].integer))
        return raise_runtime_error(vm);
    if (value_is_given(args[3])) {
        if (args[3].integer < 1)
            return vm_raise(vm, ValueError, "the number of threads must be positive");
        runtime->host.threads = args[3].integer < granted_threads(vm) ? (int)args[3].integer : granted_threads(vm);
    }
    GpuOptions *options = &runtime->host.gpu_options;
    bool *const switches[] = {&options->matmul_tf32, &options->convolution_tf32, &options->deterministic,
                              &options->blocking};
    for (size_t i = 0; i < COUNT_OF(switches); i++) {
        Value wanted = args[5 + i];
        if (!value_is_given(wanted) || *switches[i] == (bool)wanted.integer)
            continue;
        if (!runtime_flush(runtime)) /* What has been recorded runs as was asked then. */
            return raise_runtime_error(vm);
        *switches[i] = wanted.integer;
    }
    return VALUE_NONE;
}

static Value finish_dict(VM *vm, Dict *dict, bool filled) {
    if (filled)
        return value_object(dict);
    object_release(vm, dict);
    return VALUE_EMPTY;
}

NATIVE(settings) {
    const Runtime *runtime = vm_runtime(vm);
    Dict *dict = dict_new(vm);
    bool filled =
        dict && dict_set_text(vm, dict, "graph_mode", value_bool(tensor_state(vm)->graph_mode)) &&
        dict_set_text(vm, dict, "gpu", value_bool(runtime->device != runtime->cpu)) &&
        dict_set_text(vm, dict, "fusion", value_bool(runtime->fusion)) &&
        dict_set_text(vm, dict, "threads", value_int(runtime->host.threads)) &&
        dict_set_text(vm, dict, "gpu_number",
                      value_int(runtime->gpu ? runtime->gpu->number : runtime->host.gpu_number)) &&
        dict_set_text(vm, dict, "gpu_count", value_int(runtime->gpu ? runtime->gpu->count : 0)) &&
        dict_set_text(vm, dict, "start_graph_mode", value_bool(vm->tensor_options.graph_mode)) &&
        dict_set_text(vm, dict, "granted_threads", value_int(granted_threads(vm))) &&
        dict_set_text(vm, dict, "device_is_forced", value_bool(vm->tensor_options.device != TC_DEVICE_OF_SCRIPT));
    return finish_dict(vm, dict, filled);
}

NATIVE(stats) {
    const Counters counters = vm_runtime(vm)->counters;
    const Allocator allocator = vm->allocator;
    Dict *dict = dict_new(vm);
    bool filled = dict;
#define X(name) filled = filled && dict_set_text(vm, dict, #name, value_int((int64_t)counters.name));
    RUNTIME_COUNTERS(X)
#undef X
    int64_t allocations = (int64_t)(allocator.system_allocations + counters.device_allocations);
    filled = filled && dict_set_text(vm, dict, "allocations", value_int(allocations)) &&
             dict_set_text(vm, dict, "bytes_moved", value_int((int64_t)vm_runtime(vm)->host.bytes_moved)) &&
             dict_set_text(vm, dict, "live_bytes", value_int((int64_t)allocator.live_bytes)) &&
             dict_set_text(vm, dict, "peak_bytes", value_int((int64_t)allocator.peak_bytes));
    for (size_t i = 0; filled && i < COUNT_OF(counters.of_devices) && counters.of_devices[i].name; i++)
        filled = dict_set_text(vm, dict, counters.of_devices[i].name, value_int((int64_t)counters.of_devices[i].value));
    vm->allocator.system_allocations = allocator.system_allocations; /* Reading the counters does not count. */
    return finish_dict(vm, dict, filled);
}

static Pool *current_pool(VM *vm) {
    Runtime *runtime = vm_runtime(vm);
    return runtime->device == runtime->cpu ? &runtime->host_pool : &runtime->device_pool;
}

NATIVE(pool_bytes) {
    const Pool *pool = current_pool(vm);
    int64_t counts[] = {(int64_t)pool->used_bytes, (int64_t)pool->most_used_bytes, (int64_t)pool->cached_bytes};
    return tuple_from_integers(vm, counts, COUNT_OF(counts));
}

NATIVE(reset_pool_peak) {
    current_pool(vm)->most_used_bytes = current_pool(vm)->used_bytes;
    return VALUE_NONE;
}

NATIVE(trim_pool) {
    derived_trim(current_pool(vm));
    pool_trim(current_pool(vm));
    return VALUE_NONE;
}

NATIVE(flushes) {
    const Dict *counts = tensor_state(vm)->flushes;
    return value_object(counts ? dict_copy(vm, counts) : dict_new(vm));
}

/* ---- The state's life ---- */

static void keeper_traverse(Object *self UNUSED, Visitor *visitor) {
    TensorState *state = tensor_state(visitor->vm);
    for (int flavour = 0; flavour < MAX_FLAVOURS; flavour++) {
        visit_object(visitor, &state->policies[flavour].tensor_class);
        visit_object(visitor, &state->policies[flavour].dtypes);
        visit_object(visitor, &state->policies[flavour].shape_class);
    }
    kept_rules_traverse(visitor);
    visit_object(visitor, &state->observer);
    visit_object(visitor, &state->flushes);
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
        visit_object(visitor, &state->dtypes[dtype]);
}

static bool release_visited(Visitor *visitor, Object *object) {
    object_release(visitor->vm, object);
    return true;
}

static void keeper_destroy(VM *vm, Object *self) {
    tensor_state(vm)->keeper = NULL;
    keeper_traverse(self, &(Visitor){vm, release_visited});
}

static const TypeSpec keeper_type = {
    .name = "_tensor.Keeper",
    .size = sizeof(Object),
    .flags = TYPE_FINAL,
    .slots = {.traverse = keeper_traverse, .destroy = keeper_destroy},
};

static void finish_runtime(VM *vm) {
    TensorState *state = tensor_state(vm);
    kept_rules_sweep(vm);
    runtime_free(vm_runtime(vm));
    vm_deallocate(vm, state, sizeof *state);
    vm->runtime = NULL;
}

static bool start_runtime(VM *vm) {
    Str *forward = vm_intern_text(vm, "forward"), *guarded = vm_intern_text(vm, "_call_guarded");
    Str *size = vm_intern_text(vm, "_size");
    TensorState *state = forward && guarded && size ? vm_allocate(vm, sizeof *state) : NULL;
    if (!state)
        return false;
    Error error;
    Runtime *runtime = runtime_new(&vm->allocator, &error);
    if (!runtime) {
        vm_deallocate(vm, state, sizeof *state);
        vm_raise_error(vm, &error);
        return false;
    }
    *state = (TensorState){
        .vm = vm,
        .graph_mode = vm->tensor_options.graph_mode,
        .cell_entries = {forward},
        .guarded_name = guarded,
        .size_name = size,
        .policies = {[FLAVOUR_DEFAULT] = default_policy(DTYPE_FLOAT32), [FLAVOUR_HOST] = default_policy(DTYPE_FLOAT64)},
    };
    runtime->hooks = (RuntimeHooks){state, find_site, vm->tensor_options.stats ? count_flush : NULL};
    runtime->host.threads = granted_threads(vm);
    runtime->host.overseer = &overseer;
    vm->runtime = runtime;
    vm->finish_runtime = finish_runtime;
    return true;
}

static bool add_constants(VM *vm, Module *module) {
    static const struct {
        const char *name;
        int value;
    } constants[] = {
        {"SET", COMBINE_SET},
        {"ADD", COMBINE_ADD},
        {"MULTIPLY", COMBINE_MULTIPLY},
        {"MAXIMUM", COMBINE_MAXIMUM},
        {"MINIMUM", COMBINE_MINIMUM},
        {"STEP", TRANSACTION_PLAIN},
        {"GRADIENT", TRANSACTION_GRADIENT},
        {"UPDATE", TRANSACTION_UPDATE},
        {"BITS", DISTRIBUTION_BITS},
        {"UNIFORM", DISTRIBUTION_UNIFORM},
        {"NORMAL", DISTRIBUTION_NORMAL},
    };
    for (size_t i = 0; i < COUNT_OF(constants); i++)
        if (!module_add(vm, module, constants[i].name, value_int(constants[i].value)))
            return false;
    Tuple *all = tuple_new(vm, DTYPE_COUNT);
    for (int dtype = 0; !vm_failed(vm) && dtype < DTYPE_COUNT; dtype++) {
        all->items[dtype] = dtype_value(vm, dtype);
        if (!module_add(vm, module, dtype == DTYPE_BOOL ? "bool_" : dtype_name(dtype), value_retain(all->items[dtype])))
            break;
    }
    bool added = !vm_failed(vm) && module_add(vm, module, "DTYPES", value_retain(value_object(all)));
    object_release(vm, all);
    return added;
}

static bool initialize(VM *vm, Module *module) {
    if (!vm->runtime && !start_runtime(vm))
        return false;
    TensorState *state = tensor_state(vm);
    state->keeper = state->keeper ? object_retain(state->keeper) : object_new(vm, &keeper_type);
    if (!module_add(vm, module, "_keeper", value_object(state->keeper)) || !add_constants(vm, module))
        return false;
    if (vm->tensor_options.stats && !state->flushes && !(state->flushes = dict_new(vm)))
        return false;

    static const NativeSpec *const tables[] = {
        conversion_functions, creation_functions,  elementwise_functions, view_functions,
        axis_functions,       writing_functions,   transform_functions,   graph_functions,
        update_functions,     precision_functions, attention_functions,   front_end_functions,
        linalg_functions,     history_functions,   capture_functions,     strictness_functions};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const NativeSpec *row = tables[i]; row->name; row++)
            if (!module_add(vm, module, row->name, native_new(vm, row, value_object(module))))
                return false;
    if (vm->tensor_options.device == TC_DEVICE_GPU && !runtime_use_gpu(vm_runtime(vm), true)) {
        raise_runtime_error(vm);
        return false;
    }
    return true;
}

static const NativeSpec functions[] = {
    {"configure", configure,
     "*, graph_mode: bool? = None, gpu: bool? = None, fusion: bool? = None, threads: int? = None, "
     "gpu_number: int? = None, matmul_tf32: bool? = None, convolution_tf32: bool? = None, "
     "deterministic: bool? = None, blocking: bool? = None"},
    {"settings", settings, ""},
    {"stats", stats, ""},
    {"pool_bytes", pool_bytes, ""},
    {"reset_pool_peak", reset_pool_peak, ""},
    {"trim_pool", trim_pool, ""},
    {"flushes", flushes, ""},
    {0},
};

static const TypeSpec *const types[] = {
    &dtype_type,    &array_type,       &tensor_type,    &window_type,     &tape_type,
    &compiled_type, &transaction_type, &cell_base_type, &mode_scope_type, NULL};

const ModuleSpec tensor_module = {.name = "_tensor", .functions = functions, .types = types, .initialize = initialize};
