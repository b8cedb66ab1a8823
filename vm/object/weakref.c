/* Weak references. Those to one object are chained from its Extras, newest first. */
#include "vm/object/layout.h"

typedef struct WeakReference {
    Object header;
    Object *target;
    struct WeakReference *next, **place; /* `place` is the pointer that leads here. */
    Value callback;
    uint64_t hash;
    bool has_hash;
} WeakReference;

static void unchain(WeakReference *reference) {
    if (!reference->target)
        return;
    *reference->place = reference->next;
    if (reference->next)
        reference->next->place = reference->place;
    reference->target = NULL;
}

void weakrefs_detach(Object *object, WeakReference **pending) {
    for (WeakReference *reference; (reference = object_extras(object)->weak_references);) {
        unchain(reference);
        /* A reference that is itself dying tells no one. */
        if (value_is_given(reference->callback) && reference->header.references &&
            !(reference->header.bits & OBJECT_UNREACHED)) {
            reference->next = *pending;
            *pending = object_retain(reference);
            pending = &reference->next;
        }
    }
}

void weakrefs_call_back(VM *vm, WeakReference *pending) {
    ExceptionObject *exception = vm_take_exception(vm);
    while (pending) {
        Value reference = value_object(pending), callback = value_take(&pending->callback);
        pending = pending->next;
        if (!vm->finishing && !value_discard(vm, value_call(vm, callback, &reference, 1, NULL)))
            vm_drop_unraisable(vm);
        value_release(vm, callback);
        value_release(vm, reference);
    }
    vm_restore_exception(vm, exception);
}

static Value make(VM *vm, Type *type, Value target, Value callback) {
    if (!(value_type(vm, target)->flags & TYPE_HAS_DICT))
        return vm_raise(vm, TypeError, "cannot create weak reference to '%s' object", value_type_name(vm, target));
    WeakReference **first = &object_extras(target.object)->weak_references, *newest = *first;
    if (newest && type->exact && newest->header.type == type && newest->header.references &&
        !(newest->header.bits & OBJECT_UNREACHED) && !value_is_given(newest->callback) && !value_is_given(callback))
        return value_retain(value_object(newest));
    WeakReference *reference = object_new_of(vm, type, 0);
    if (!reference)
        return VALUE_EMPTY;
    reference->target = target.object;
    reference->callback = value_retain(callback);
    reference->place = first;
    if ((reference->next = newest))
        newest->place = &reference->next;
    *first = reference;
    return value_object(reference);
}

Value weakref_new(VM *vm, Value target, Value callback) {
    Type *type = vm_type(vm, &weakref_type);
    return type ? make(vm, type, target, callback) : VALUE_EMPTY;
}

Value weakref_target(Value reference) {
    Object *target = ((WeakReference *)reference.object)->target;
    return value_object(target && target->references && !(target->bits & OBJECT_UNREACHED) ? target : NULL);
}

NATIVE(weakref_construct) {
    return make(vm, as_type(self), args[0], args[1]);
}

NATIVE(weakref_init) {
    return VALUE_NONE;
}

NATIVE(weakref_call) {
    if (count || keywords)
        return vm_raise(vm, TypeError, "a weak reference is called with no arguments");
    return value_or_none(weakref_target(self).object);
}

static bool weakref_hash(VM *vm, Value self, uint64_t *hash) {
    WeakReference *reference = (WeakReference *)self.object;
    if (!reference->has_hash) {
        Value target = value_retain(weakref_target(self));
        if (value_is_empty(target))
            return vm_fail(vm, TypeError, "weak object has gone away");
        reference->has_hash = value_hash(vm, target, &reference->hash);
        value_release(vm, target);
    }
    *hash = reference->hash;
    return reference->has_hash;
}

static Value weakref_compare(VM *vm, CompareOperator operation, Value self, Value other) {
    if ((operation != COMPARE_EQUAL && operation != COMPARE_NOT_EQUAL) || !value_is(other, &weakref_type))
        return VALUE_NOT_IMPLEMENTED;
    Value left = weakref_target(self), right = weakref_target(other);
    if (value_is_empty(left) || value_is_empty(right))
        return value_bool(value_identical(self, other) == (operation == COMPARE_EQUAL));
    Value result = value_compare(vm, operation, value_retain(left), value_retain(right));
    value_release(vm, left);
    return after_releasing(vm, right, result);
}

static Value weakref_repr(VM *vm, Value self) {
    Value target = weakref_target(self);
    if (value_is_empty(target))
        return str_printf(vm, "<weakref at %p; dead>", (void *)self.object);
    return str_printf(vm, "<weakref at %p; to '%s' at %p>", (void *)self.object, value_type_name(vm, target),
                      (void *)target.object);
}

static void weakref_traverse(Object *self, Visitor *visitor) {
    visit_value(visitor, &((WeakReference *)self)->callback);
}

static void weakref_destroy(VM *vm, Object *self) {
    unchain((WeakReference *)self);
    value_release(vm, ((WeakReference *)self)->callback);
}

const TypeSpec weakref_type = {
    .name = "weakref.ReferenceType",
    .size = sizeof(WeakReference),
    .slots = {.traverse = weakref_traverse,
              .destroy = weakref_destroy,
              .repr = weakref_repr,
              .hash = weakref_hash,
              .compare = weakref_compare,
              .call = weakref_call},
    .methods = (const NativeSpec[]){{"__new__", weakref_construct, "object, callback = None, /, **options"},
                                    {"__init__", weakref_init, "object, callback = None, /"},
                                    {0}},
};
