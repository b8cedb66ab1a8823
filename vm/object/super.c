/* `super`. */
#include "vm/interpreter/frame.h"

typedef struct Super {
    Object header;
    Type *start, *whole; /* The search goes along the ancestors of `whole`, from after `start`. */
    Value self;
} Super;

/* What `super()` leaves unsaid: the class whose body holds the running function, and its first argument. */
static bool find_implicit(VM *vm, Value *class, Value *self) {
    const Frame *frame = vm->frame;
    const Function *function = frame ? frame->function : NULL;
    if (!function || !function->code->info.positional_count || function->code->info.flags & CODE_NAMESPACE)
        return vm_fail(vm, RuntimeError, "super(): no arguments");
    *self = frame_local(frame, 0);
    if (value_is_empty(*self))
        return vm_fail(vm, RuntimeError, "super(): arg[0] deleted");
    if (!function->code->class_capture)
        return vm_fail(vm, RuntimeError, "super(): __class__ cell not found");
    *class = function->cells[function->code->class_capture - 1]->value;
    return !value_is_empty(*class) || vm_fail(vm, RuntimeError, "super(): empty __class__ cell");
}

NATIVE(super_construct) {
    Value class = args[0], instance = args[1];
    if (value_is_empty(class) && !find_implicit(vm, &class, &instance))
        return VALUE_EMPTY;
    if (!value_is_type(class))
        return vm_raise(vm, TypeError, "super() argument 1 must be a type, not %s", value_type_name(vm, class));
    Type *whole = NULL;
    if (value_is_given(instance)) {
        bool is_subclass = value_is_type(instance) && type_is_subtype(as_type(instance), as_type(class));
        whole = is_subclass ? as_type(instance) : value_type(vm, instance);
        if (!type_is_subtype(whole, as_type(class)))
            return vm_raise(vm, TypeError, "super(type, obj): obj must be an instance or subtype of type");
    }
    Super *super = object_new_of(vm, as_type(self), 0);
    if (super) {
        super->start = object_retain(class.object);
        super->whole = object_retain(whole);
        super->self = value_retain(instance);
    }
    return value_object(super);
}

static Value find_after(VM *vm, Type *whole, const Type *start, const Str *name) {
    uint32_t position = 0;
    while (position < whole->ancestor_count && whole->ancestors[position] != start)
        position++;
    return type_lookup_from(vm, whole, position + 1, name);
}

Value super_find_method(VM *vm, const Str *name, Value *self) {
    Value class = VALUE_EMPTY;
    if (!find_implicit(vm, &class, self) || !value_is_type(class) || value_is_type(*self))
        return VALUE_EMPTY;
    Value found = find_after(vm, value_type(vm, *self), as_type(class), name);
    return found.tag == TAG_OBJECT && found.object->type->flags & TYPE_BINDS_SELF ? found : VALUE_EMPTY;
}

static Value super_get_attribute(VM *vm, Value self, Str *name, bool *missing) {
    const Super *super = (Super *)self.object;
    Type *whole = super->whole;
    if (whole && name != NAME(vm, __class__)) {
        Value found = find_after(vm, whole, super->start, name);
        if (!value_is_empty(found))
            return descriptor_bind(
                vm, found, value_identical(super->self, value_object(whole)) ? VALUE_EMPTY : super->self, whole);
        if (vm_failed(vm))
            return VALUE_EMPTY;
    }
    return object_get_attribute(vm, self, name, missing);
}

static Value super_repr(VM *vm, Value self) {
    const Super *super = (Super *)self.object;
    return super->whole ? str_printf(vm, "<super: <class '%s'>, <%s object>>", super->start->name, super->whole->name)
                        : str_printf(vm, "<super: <class '%s'>, NULL>", super->start->name);
}

static void super_traverse(Object *self, Visitor *visitor) {
    Super *super = (Super *)self;
    visit_object(visitor, &super->start);
    visit_object(visitor, &super->whole);
    visit_value(visitor, &super->self);
}

const TypeSpec super_type = {
    .name = "super",
    .size = sizeof(Super),
    .slots = {.traverse = super_traverse, .repr = super_repr, .get_attribute = super_get_attribute},
    .methods = (const NativeSpec[]){{"__new__", super_construct, "type = _, object = _, /"}, {0}},
};
