/* The module `_team`: teams of processes and their exchanges, for mindspore.communication. */
#include "stdlib/tensor/bindings.h"

#include "ops/distributed/team.h"
#include "vm/interpreter/import.h"

typedef struct TeamObject {
    Object header;
    Team *team;
} TeamObject;

static const TypeSpec team_type;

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

NATIVE(new_team) {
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
    Team *team = valid && own >= 0 ? team_new(vm_runtime(vm), ranks, (int)given->count, own) : NULL;
    memory_free(vm_runtime(vm)->allocator, ranks, given->count * sizeof *ranks);
    if (!valid || own < 0)
        return vm_raise(vm, ValueError, "a group must list ranks below %d, this process's %d among them", place->size,
                        place->rank);
    if (!team)
        return raise_runtime_error(vm);
    TeamObject *object = object_new(vm, &team_type);
    if (object)
        object->team = team;
    return value_object(object);
}

NATIVE(exchange) {
    Exchange kind = (Exchange)vm->variant;
    Combine combine = COMBINE_ADD;
    int64_t root = kind == EXCHANGE_BROADCAST ? args[1].integer : 0;
    if (count > 1 && kind != EXCHANGE_BROADCAST && !value_to_combine(vm, args[1], &combine))
        return VALUE_EMPTY;
    Scope scope = scope_enter(vm, FLAVOUR_TENSOR);
    Tensor *x = scope_operand(&scope, args[0]);
    return scope_result(&scope, tensor_exchange(scope.runtime, ((TeamObject *)self.object)->team, kind, x, combine,
                                                root == (int)root ? (int)root : -1));
}

static const NativeSpec methods[] = {
    {"all_reduce", exchange, "x, combine: int", NATIVE_PLAIN, EXCHANGE_ALL_REDUCE},
    {"all_gather", exchange, "x", NATIVE_PLAIN, EXCHANGE_ALL_GATHER},
    {"reduce_scatter", exchange, "x, combine: int", NATIVE_PLAIN, EXCHANGE_REDUCE_SCATTER},
    {"broadcast", exchange, "x, root: int", NATIVE_PLAIN, EXCHANGE_BROADCAST},
    {0},
};

static const TypeSpec team_type = {
    .name = "_team.Team", .size = sizeof(TeamObject), .flags = TYPE_FINAL, .methods = methods};

static bool initialize(VM *vm, Module *module UNUSED) {
    Value tensors = vm_import(vm, "_tensor");
    value_release(vm, tensors);
    return !value_is_empty(tensors);
}

static const NativeSpec functions[] = {{"join", join, ""}, {"new_team", new_team, "ranks: tuple"}, {0}};

const ModuleSpec team_module = {.name = "_team", .functions = functions, .initialize = initialize};
