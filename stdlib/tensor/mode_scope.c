/* A context manager that switches a mode, such as the recording of gradients, and then switches it back.
 *
 * It is native so that leaving it needs no memory and runs no script. Otherwise the MemoryError or the interrupt that
 * ends a block could also stop its `__exit__`, and leave the mode switched for good. */
#include "stdlib/tensor/bindings.h"

#include "vm/object/layout.h"

typedef struct ModeScope {
    Object header;
    Value setter; /* A native function that takes a mode, and gives the one before it. */
    Value mode;
    List *outer; /* The mode before each entry that has not been left. */
} ModeScope;

static void mode_scope_traverse(Object *self, Visitor *visitor) {
    ModeScope *scope = (ModeScope *)self;
    visit_value(visitor, &scope->setter);
    visit_value(visitor, &scope->mode);
    visit_object(visitor, &scope->outer);
}

NATIVE(mode_scope_new) {
    return value_object(object_new_of(vm, (Type *)self.object, 0));
}

NATIVE(mode_scope_initialize) {
    ModeScope *scope = (ModeScope *)self.object;
    if (!scope->outer && !(scope->outer = list_new(vm, 1)))
        return VALUE_EMPTY;
    value_replace(vm, &scope->setter, value_retain(args[0]));
    value_replace(vm, &scope->mode, value_retain(args[1]));
    return VALUE_NONE;
}

static Value switch_to(VM *vm, const ModeScope *scope, Value owned_mode) {
    Value setter = value_retain(scope->setter), was = value_call(vm, setter, &owned_mode, 1, NULL);
    value_release(vm, setter);
    value_release(vm, owned_mode);
    return was;
}

NATIVE(mode_scope_enter) {
    const ModeScope *scope = (const ModeScope *)self.object;
    if (!scope->outer)
        return vm_raise(vm, RuntimeError, "this %s has not been initialized", value_type_name(vm, self));
    bool entered = list_reserve(vm, scope->outer, 1) &&
                   list_append_owned(vm, scope->outer, switch_to(vm, scope, value_retain(scope->mode)));
    return entered ? VALUE_NONE : VALUE_EMPTY;
}

NATIVE(mode_scope_exit) {
    const ModeScope *scope = (const ModeScope *)self.object;
    List *outer = scope->outer;
    if (!outer || outer->count == 0)
        return vm_raise(vm, RuntimeError, "this %s has not been entered", value_type_name(vm, self));
    return value_discard(vm, switch_to(vm, scope, outer->items[--outer->count])) ? VALUE_NONE : VALUE_EMPTY;
}

static const NativeSpec methods[] = {
    {"__new__", mode_scope_new},
    {"__init__", mode_scope_initialize, "setter: callable, mode"},
    {"__enter__", mode_scope_enter, ""},
    {"__exit__", mode_scope_exit, "kind, error, trace"},
    {0},
};

const TypeSpec mode_scope_type = {
    .name = "_tensor.ModeScope",
    .size = sizeof(ModeScope),
    .flags = TYPE_HAS_DICT,
    .slots = {.traverse = mode_scope_traverse},
    .methods = methods,
};
