#include "vm/types/collection/reversed.h"

#include "vm/types/collection/list.h"

typedef struct Reversed {
    Object header;
    Value sequence;
    int64_t left;
} Reversed;

Value reversed_new(VM *vm, Value sequence, int64_t length) {
    Reversed *reversed = object_new(vm, &reversed_type);
    if (reversed) {
        reversed->sequence = value_retain(sequence);
        reversed->left = length;
    }
    return value_object(reversed);
}

NATIVE(reversed_construct) {
    Type *type = value_type(vm, args[0]);
    Value method = type_lookup(vm, type, NAME(vm, __reversed__));
    if (value_is_given(method))
        return value_call_special(vm, args[0], NAME(vm, __reversed__), NULL, 0);
    if (vm_failed(vm))
        return VALUE_EMPTY;
    if (value_is_none(method) || !value_is_given(type_lookup(vm, type, NAME(vm, __getitem__))))
        return vm_failed(vm) ? VALUE_EMPTY : vm_raise(vm, TypeError, "'%s' object is not reversible", type->name);
    int64_t length = value_length(vm, args[0]);
    return length < 0 ? VALUE_EMPTY : reversed_new(vm, args[0], length);
}

static void reversed_traverse(Object *self, Visitor *visitor) {
    visit_value(visitor, &((Reversed *)self)->sequence);
}

static Value reversed_next(VM *vm, Value self) {
    Reversed *reversed = (Reversed *)self.object;
    if (reversed->left == 0)
        return VALUE_EMPTY;
    int64_t index = --reversed->left;
    Value item = VALUE_EMPTY;
    if (!value_is_list(reversed->sequence))
        item = value_get_item(vm, reversed->sequence, value_int(index));
    else if ((size_t)index < as_list(reversed->sequence)->count)
        item = value_retain(as_list(reversed->sequence)->items[index]);
    if (value_is_empty(item)) {
        reversed->left = 0;
        if (!vm_catch(vm, IndexError))
            vm_catch(vm, StopIteration);
    }
    return item;
}

const TypeSpec reversed_type = {
    .name = "reversed",
    .size = sizeof(Reversed),
    .flags = TYPE_FINAL,
    .slots = {.traverse = reversed_traverse, .next = reversed_next},
    .methods = (const NativeSpec[]){{"__new__", reversed_construct, "sequence, /"}, {0}},
};
