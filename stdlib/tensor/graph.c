/* The two ways into Graph mode, a compiled function and a Cell under GRAPH_MODE, and calls that fail as a whole. */
#include "stdlib/tensor/bindings.h"

#include "vm/object/layout.h"

#include "ops/graph/journal.h"

typedef enum Fusion { FUSION_AS_SET = -1, FUSION_OFF, FUSION_ON } Fusion;

typedef struct GraphEntry {
    bool (*barrier)(VM *vm);
    bool fusion, restores_fusion;
    Transaction transaction;
    bool is_owner;
} GraphEntry;

static bool flush_fallible(VM *vm) {
    if (runtime_flush_fallible(vm_runtime(vm)))
        return true;
    vm_raise_error(vm, &vm_runtime(vm)->error);
    return false;
}

/* The outermost call decides on fusion. */
static bool enter_graph(VM *vm, Value owner, Fusion fusion, GraphEntry *entry) {
    Runtime *runtime = vm_runtime(vm);
    bool changes = fusion != FUSION_AS_SET && runtime->recording_depth == 0 && runtime->fusion != fusion;
    *entry = (GraphEntry){vm->barrier, runtime->fusion, changes};
    if (changes && !runtime_set_fusion(runtime, fusion)) {
        raise_runtime_error(vm);
        return false;
    }
    vm->barrier = flush_fallible;
    if ((entry->is_owner = !tensor_state(vm)->graph_owner))
        tensor_state(vm)->graph_owner = owner.object;
    entry->transaction = transaction_begin(runtime, TRANSACTION_PLAIN);
    runtime_enter_graph(runtime);
    return true;
}

/* Consumes `result`. An error in the recorded work came before any that the call raised, and so replaces it. */
static Value leave_graph(VM *vm, const GraphEntry *entry, Value result) {
    Runtime *runtime = vm_runtime(vm);
    vm->barrier = entry->barrier;
    if (entry->is_owner)
        tensor_state(vm)->graph_owner = NULL;
    bool returned = !value_is_empty(result);
    transaction_prepare(runtime, entry->transaction, returned);
    bool ran = runtime_leave_graph(runtime);
    if (UNLIKELY(entry->restores_fusion))
        ran = runtime_set_fusion(runtime, entry->fusion) && ran;
    bool succeeded = transaction_end(runtime, entry->transaction, returned && ran);
    if (LIKELY(succeeded) || (ran && !returned))
        return result;
    value_release(vm, result);
    if (runtime->error.kind != ERROR_PENDING)
        vm_clear_exception(vm);
    return raise_runtime_error(vm);
}

/* ---- Compiled functions ---- */

typedef struct Compiled {
    Object header;
    Value function;
    Fusion fusion;
    bool by_mode;
} Compiled;

static void compiled_traverse(Object *self, Visitor *visitor) {
    visit_value(visitor, &((Compiled *)self)->function);
}

NATIVE(compiled_new) {
    Compiled *compiled = object_new_of(vm, (Type *)self.object, 0);
    if (compiled) {
        compiled->function = value_retain(args[0]);
        compiled->fusion = value_is_none(args[1]) ? FUSION_AS_SET : args[1].integer ? FUSION_ON : FUSION_OFF;
        compiled->by_mode = args[2].integer;
    }
    return value_object(compiled);
}

NATIVE(compiled_call) {
    const Compiled *compiled = (const Compiled *)self.object;
    GraphEntry entry;
    if (compiled->by_mode && !tensor_state(vm)->graph_mode)
        return value_call(vm, compiled->function, args, count, keywords);
    bool is_of_cell = count > 0 && value_is(args[0], &cell_base_type);
    if (!enter_graph(vm, is_of_cell ? args[0] : self, compiled->fusion, &entry))
        return VALUE_EMPTY;
    return leave_graph(vm, &entry, value_call(vm, compiled->function, args, count, keywords));
}

static const NativeSpec compiled_methods[] = {
    {"__new__", compiled_new, "function: callable, fusion: bool? = None, by_mode: bool = False"}, {0}};

const TypeSpec compiled_type = {
    .name = "_tensor.Compiled",
    .size = sizeof(Compiled),
    .flags = TYPE_FINAL | TYPE_HAS_DICT,
    .slots = {.traverse = compiled_traverse, .call = compiled_call, .bind = bind_as_method},
    .methods = compiled_methods,
};

/* ---- Functions whose writes are rolled back if they raise, in either mode ---- */

typedef struct TransactionObject {
    Object header;
    Value function;
    TransactionKind kind;
} TransactionObject;

static void transaction_traverse(Object *self, Visitor *visitor) {
    visit_value(visitor, &((TransactionObject *)self)->function);
}

NATIVE(transaction_new) {
    if ((uint64_t)args[1].integer > TRANSACTION_UPDATE)
        return vm_raise(vm, ValueError, "a transaction's kind must be STEP, GRADIENT or UPDATE");
    TransactionObject *object = object_new_of(vm, (Type *)self.object, 0);
    if (object) {
        object->function = value_retain(args[0]);
        object->kind = (TransactionKind)args[1].integer;
    }
    return value_object(object);
}

NATIVE(transaction_call) {
    const TransactionObject *object = (const TransactionObject *)self.object;
    Runtime *runtime = vm_runtime(vm);
    Transaction transaction = transaction_begin(runtime, object->kind);
    Value result = value_call(vm, object->function, args, count, keywords);
    transaction_prepare(runtime, transaction, !value_is_empty(result));
    if (LIKELY(transaction_end(runtime, transaction, !value_is_empty(result))))
        return result;
    value_release(vm, result);
    return raise_runtime_error(vm);
}

static const NativeSpec transaction_methods[] = {{"__new__", transaction_new, "function: callable, kind: int"}, {0}};

const TypeSpec transaction_type = {
    .name = "_tensor.Transaction",
    .size = sizeof(TransactionObject),
    .flags = TYPE_FINAL | TYPE_HAS_DICT,
    .slots = {.traverse = transaction_traverse, .call = transaction_call, .bind = bind_as_method},
    .methods = transaction_methods,
};

/* ---- Cells ---- */

typedef struct CellBase {
    Object header;
    bool guarded; /* It has hooks, a `bprop`, declared inputs or the like, which `_call_guarded` sees to. */
} CellBase;

static Value call_method(VM *vm, Value self, Str *name, const Value *args, size_t count, const Tuple *keywords) {
    if (LIKELY(!keywords))
        return value_call_method(vm, self, name, args, count);
    Value method = value_get_attribute(vm, self, name);
    Value result = value_is_empty(method) ? method : value_call(vm, method, args, count, keywords);
    value_release(vm, method);
    return result;
}

static Str *cell_entry(const VM *vm, Value self) {
    return tensor_state(vm)->cell_entries[self.object->type->tag];
}

/* NULL if the call has to enter Graph mode first. */
static Str *cell_call_target(VM *vm, Value self) {
    const TensorState *state = tensor_state(vm);
    if (UNLIKELY(((const CellBase *)self.object)->guarded | state->guards_all[self.object->type->tag]))
        return state->guarded_name;
    return !state->graph_mode || vm_runtime(vm)->recording_depth > 0 ? cell_entry(vm, self) : NULL;
}

NATIVE(cell_call) {
    Str *target = cell_call_target(vm, self);
    GraphEntry entry;
    if (target)
        return call_method(vm, self, target, args, count, keywords);
    if (!enter_graph(vm, self, FUSION_AS_SET, &entry))
        return VALUE_EMPTY;
    return leave_graph(vm, &entry, call_method(vm, self, cell_entry(vm, self), args, count, keywords));
}

NATIVE(cell_new) {
    return value_object(object_new_of(vm, (Type *)self.object, 0));
}

GETTER(get_guarded) {
    return value_bool(((const CellBase *)self.object)->guarded);
}

SETTER(set_guarded) {
    ((CellBase *)self.object)->guarded = value.tag == TAG_BOOL && value.integer;
    return true;
}

static const NativeSpec cell_methods[] = {{"__new__", cell_new}, {0}};
static const GetterSpec cell_getters[] = {{"_guarded", get_guarded, set_guarded}, {0}};

const TypeSpec cell_base_type = {
    .name = "_tensor.CellBase",
    .size = sizeof(CellBase),
    .flags = TYPE_HAS_DICT,
    .slots = {.call = cell_call, .call_target = cell_call_target},
    .methods = cell_methods,
    .getters = cell_getters,
};

/* ---- The module's functions ---- */

NATIVE(is_recording) {
    return value_bool(vm_runtime(vm)->recording_depth > 0);
}

NATIVE(guard_all) {
    const Type *type = (const Type *)args[0].object;
    if (type->spec != &cell_base_type)
        return vm_raise(vm, TypeError, "guard_all: expected a class of cells");
    tensor_state(vm)->guards_all[type->tag] = args[1].integer;
    return VALUE_NONE;
}

NATIVE(graph_owner) {
    Object *owner = tensor_state(vm)->graph_owner;
    return owner ? value_retain(value_object(owner)) : VALUE_NONE;
}

NATIVE(synchronize) {
    return runtime_synchronize(vm_runtime(vm)) ? VALUE_NONE : raise_runtime_error(vm);
}

NATIVE(unrecorded) {
    Suspension suspension = runtime_suspend(vm_runtime(vm));
    Value result = value_call(vm, args[0], args + 1, count - 1, NULL);
    runtime_resume(vm_runtime(vm), suspension);
    return result;
}

const NativeSpec graph_functions[] = {
    {"is_recording", is_recording, ""},
    {"guard_all", guard_all, "cls: type, guards: bool"},
    {"graph_owner", graph_owner, ""},
    {"synchronize", synchronize, ""},
    {"unrecorded", unrecorded, "function: callable, *args"},
    {0},
};
