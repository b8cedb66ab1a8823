/* Gradients without a gradient call: leaves, aliases that have no history, and the backward pass. */
#include "stdlib/tensor/bindings.h"

#include "ops/transform/history.h"

#include <stddef.h>

NATIVE(record_history) {
    return history_set_recording(vm_runtime(vm), args[0].integer) ? VALUE_NONE : raise_runtime_error(vm);
}

NATIVE(switch_recording) {
    Runtime *runtime = vm_runtime(vm);
    bool was = history_is_recording(runtime), records = args[0].integer;
    if (records == was)
        return value_bool(was);
    if (!history_set_recording(runtime, records))
        return raise_runtime_error(vm);
    tapes_pause(runtime, !records);
    return value_bool(was);
}

NATIVE(is_recording_history) {
    return value_bool(history_is_recording(vm_runtime(vm)));
}

NATIVE(has_history) {
    const Tensor *value = followed_value(vm, args[0]);
    return value ? value_bool(tensor_mark(value).node) : VALUE_EMPTY;
}

NATIVE(is_leaf) {
    return value_bool(value_is_tensor(args[0]) && variable_is_leaf(own_variable(args[0])));
}

/* Makes `x` an alias of `source` that has the mark, or with `is_leaf` and no mark, a new leaf. */
static Value adopt(VM *vm, Value x, Value source, Mark mark, bool is_leaf) {
    Runtime *runtime = vm_runtime(vm);
    const Tensor *value = followed_value(vm, source);
    if (!value)
        return VALUE_EMPTY;
    if (!runtime->history.state || !value_is_tensor(x))
        return vm_raise(vm, RuntimeError, "only a Tensor has a history, and only once that is being recorded");
    if (tensor_is_transformed(runtime, value))
        return vm_raise(vm, RuntimeError, "a tensor that grad or vmap follows cannot be given another history");
    if (is_leaf && dtype_kind(value->dtype) < KIND_FLOAT)
        return vm_raise(vm, RuntimeError, "only Tensors of floating point and complex dtype can require gradients");
    mark = is_leaf && !mark.node ? history_new_leaf(runtime, value) : mark_retain(mark);
    bool done =
        (mark.node || !is_leaf) && variable_adopt(runtime, own_variable(x), own_variable(source), mark, is_leaf);
    mark_release(runtime, mark);
    return done ? value_retain(x) : raise_runtime_error(vm);
}

NATIVE(start_history) {
    bool thaws =
        args[2].integer && value_is_tensor(args[0]) && value_is_tensor(args[1]) && args[0].object == args[1].object;
    return adopt(vm, args[0], args[1], thaws ? variable_frozen_leaf(own_variable(args[0])) : (Mark){0},
                 args[2].integer);
}

NATIVE(set_data) {
    const Variable *source = followed_value(vm, args[1]) ? own_variable(args[1]) : NULL;
    const Tensor *old = source ? followed_value(vm, args[0]) : NULL;
    if (!old)
        return VALUE_EMPTY;
    bool fits = old->dtype == variable_dtype(source) && shape_equal(&old->shape, variable_shape(source));
    bool is_leaf = variable_is_leaf(own_variable(args[0]));
    if (!fits && !is_leaf && tensor_mark(old).node)
        return vm_raise(vm, RuntimeError, "the data of a computed tensor must keep its shape and its dtype");
    return adopt(vm, args[0], args[1], fits ? tensor_mark(old) : (Mark){0}, is_leaf);
}

NATIVE(take_place) {
    Variable *variable = operand_variable(vm, args[0], "take_place");
    Variable *source = variable ? operand_variable(vm, args[1], "take_place") : NULL, fresh = {0};
    if (!source)
        return VALUE_EMPTY;
    if (variable_is_leaf(variable))
        return vm_raise(vm, RuntimeError, "a leaf Variable that requires grad cannot change its shape in place");
    if (!variable_view(vm_runtime(vm), source, NULL, &fresh))
        return raise_runtime_error(vm);
    variable_clear(vm_runtime(vm), variable);
    *variable = fresh;
    return value_retain(args[0]);
}

typedef struct Receiver {
    VM *vm;
    Flavour flavour;
    List *gradients;
} Receiver;

static bool receive(void *context, void *owner, Tensor *gradient) {
    const Receiver *receiver = context;
    VM *vm = receiver->vm;
    Value leaf = owner ? value_retain(value_object((char *)owner - offsetof(ArrayObject, variable))) : VALUE_NONE;
    Value value = gradient ? flavour_wrap(vm, receiver->flavour, tensor_retain(gradient)) : VALUE_NONE;
    return list_append_owned(vm, receiver->gradients, owner ? TUPLE_OF_OWNED(vm, leaf, value) : value);
}

NATIVE(backward) {
    Runtime *runtime = vm_runtime(vm);
    Tensors outputs = {0}, seeds = {0}, inputs = {0};
    Receiver receiver = {vm, tensor_flavour_of(as_tuple(args[0])->items, as_tuple(args[0])->count), list_new(vm, 0)};
    bool done = receiver.gradients && tensors_extend(vm, &outputs, args[0], false) &&
                tensors_extend(vm, &seeds, args[1], true) && tensors_extend(vm, &inputs, args[2], false) &&
                (seeds.count == outputs.count ||
                 vm_fail(vm, RuntimeError, "%zu gradients were given for %zu outputs", seeds.count, outputs.count));
    HistoryPullback pullback = {outputs.count,   inputs.count,    outputs.items, seeds.items, inputs.items,
                                args[3].integer, args[4].integer, receive,       &receiver};
    Autocast autocast = autocast_pause(runtime);
    done = done && history_backward(runtime, &pullback);
    runtime->autocast = autocast;
    if (!done)
        raise_runtime_error(vm);
    tensors_free(vm, &outputs);
    tensors_free(vm, &seeds);
    tensors_free(vm, &inputs);
    kept_rules_sweep(vm);
    if (done)
        return value_object(receiver.gradients);
    object_release(vm, receiver.gradients);
    return VALUE_EMPTY;
}

const NativeSpec history_functions[] = {
    {"record_history", record_history, "records: bool"},
    {"switch_recording", switch_recording, "records: bool"},
    {"is_recording_history", is_recording_history, ""},
    {"has_history", has_history, "x"},
    {"is_leaf", is_leaf, "x"},
    {"start_history", start_history, "x, source, as_leaf: bool"},
    {"set_data", set_data, "x, source"},
    {"take_place", take_place, "x, view"},
    {"backward", backward, "outputs: tuple, seeds, inputs, retains: bool, records: bool"},
    {0},
};
