/* The module `_distributed`: process groups and their collectives, for mindspore.communication. */
#include "stdlib/tensor/bindings.h"

#include "ops/distributed/process_group.h"
#include "vm/interpreter/import.h"

typedef struct ProcessGroupObject {
    Object header;
    ProcessGroup *process_group;
} ProcessGroupObject;

static const TypeSpec process_group_type;

/* A launcher speaks to its processes through the environment, files and sockets. */
NATIVE(join) {
    const unsigned needed = GRANT_FILES | GRANT_ENVIRONMENT;
    if ((vm->grants & needed) != needed)
        return vm_raise(vm, PermissionError,
                        "joining other processes needs the host to grant files and the environment");
    if (!job_join(vm_runtime(vm)))
        return raise_runtime_error(vm);
    Place place = vm_runtime(vm)->place;
    return tuple_from_integers(vm, (int64_t[]){place.rank, place.size, place.local_rank, place.local_size}, 4);
}

NATIVE(new_process_group) {
    const Tuple *given = (const Tuple *)args[0].object;
    if (!vm_runtime(vm)->place.size)
        return vm_raise(vm, RuntimeError, "this process has joined no job");
    const Place *place = &vm_runtime(vm)->place;
    int *ranks = memory_allocate_zeroed(vm_runtime(vm)->allocator, given->count, sizeof *ranks), own = -1;
    if (!ranks)
        return vm_raise_out_of_memory(vm);
    bool valid = given->count <= (size_t)place->size;
    for (size_t i = 0; valid && i < given->count; i++) {
        Value rank = given->items[i];
        valid = rank.tag == TAG_INT && rank.integer >= 0 && rank.integer < place->size;
        ranks[i] = (int)rank.integer;
        own = ranks[i] == place->rank ? (int)i : own;
    }
    ProcessGroup *process_group =
        valid && own >= 0 ? process_group_new(vm_runtime(vm), ranks, (int)given->count, own) : NULL;
    memory_free(vm_runtime(vm)->allocator, ranks, given->count * sizeof *ranks);
    if (!valid || own < 0)
        return vm_raise(vm, ValueError, "a group must list ranks below %d, this process's %d among them", place->size,
                        place->rank);
    if (!process_group)
        return raise_runtime_error(vm);
    ProcessGroupObject *object = object_new(vm, &process_group_type);
    if (object)
        object->process_group = process_group;
    return value_object(object);
}

NATIVE(run_collective) {
    CollectiveKind kind = (CollectiveKind)vm->variant;
    Combine combine = COMBINE_ADD;
    int64_t root = kind == COLLECTIVE_BROADCAST ? args[1].integer : 0;
    if (count > 1 && kind != COLLECTIVE_BROADCAST && !value_to_combine(vm, args[1], &combine))
        return VALUE_EMPTY;
    Scope scope = scope_enter(vm, tensor_flavour_of(args, count));
    Tensor *x = scope_operand(&scope, args[0]);
    return scope_result(&scope, tensor_collective(scope.runtime, ((ProcessGroupObject *)self.object)->process_group,
                                                  kind, x, combine, root == (int)root ? (int)root : -1));
}

static const NativeSpec methods[] = {
    {"all_reduce", run_collective, "x, combine: int", NATIVE_PLAIN, COLLECTIVE_ALL_REDUCE},
    {"all_gather", run_collective, "x", NATIVE_PLAIN, COLLECTIVE_ALL_GATHER},
    {"reduce_scatter", run_collective, "x, combine: int", NATIVE_PLAIN, COLLECTIVE_REDUCE_SCATTER},
    {"broadcast", run_collective, "x, root: int", NATIVE_PLAIN, COLLECTIVE_BROADCAST},
    {0},
};

static const TypeSpec process_group_type = {
    .name = "_distributed.ProcessGroup", .size = sizeof(ProcessGroupObject), .flags = TYPE_FINAL, .methods = methods};

static bool initialize(VM *vm, Module *module UNUSED) {
    Value tensors = vm_import(vm, "_tensor");
    value_release(vm, tensors);
    return !value_is_empty(tensors);
}

static const NativeSpec functions[] = {
    {"join", join, ""}, {"new_process_group", new_process_group, "ranks: tuple"}, {0}};

const ModuleSpec distributed_module = {.name = "_distributed", .functions = functions, .initialize = initialize};
