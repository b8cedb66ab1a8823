/* What the front ends hand to the bindings: a class of tensors with its policy, and the method that a cell's call runs.
 */
#include "stdlib/tensor/bindings.h"

#include "vm/object/layout.h"

/* numpy.float64 is the only native type that derives from `float`. */
static bool is_host_double(Value value) {
    return value.tag == TAG_OBJECT && value.object->type->spec->base == &float_type;
}

Flavour flavour_of_any(const Value *operands, size_t count) {
    Flavour flavour = FLAVOUR_DEFAULT;
    for (size_t i = 0; i < count; i++) {
        if (value_is_tensor(operands[i]))
            return tensor_flavour(operands[i]);
        if (value_is(operands[i], &array_type) || is_host_double(operands[i]))
            flavour = FLAVOUR_HOST;
    }
    return flavour;
}

Type *flavour_load_class(VM *vm, Flavour flavour) {
    TensorState *state = tensor_state(vm);
    Policy *policy = &state->policies[flavour];
    const char *package = flavour == FLAVOUR_HOST ? vm->library->host_array_package : vm->library->tensor_package;
    Value module = vm_import(vm, package);
    if (value_is_empty(module))
        return NULL;
    value_release(vm, module);
    if (flavour == FLAVOUR_HOST && state->host && !policy->tensor_class) {
        Type *type = vm_type(vm, state->host->type);
        policy->tensor_class = type ? object_retain(type) : NULL;
    }
    if (!policy->tensor_class && !vm_failed(vm))
        vm_raise(vm, ImportError, "the built-in package %s has been replaced", package);
    return policy->tensor_class;
}

static bool read_exception_kind(VM *vm, Value given, ExceptionKind *kind) {
    if (value_is_none(given))
        return true;
    for (*kind = 0; *kind < EXCEPTION_KIND_COUNT; ++*kind)
        if (((const Type *)given.object)->exact == &exception_types[*kind])
            return true;
    return vm_fail(vm, TypeError, "register_tensor_class: an error must be a built-in exception");
}

static bool check_dtype_objects(VM *vm, Value given) {
    bool is_valid = value_is_none(given) || as_tuple(given)->count == DTYPE_COUNT;
    for (int dtype = 0; is_valid && !value_is_none(given) && dtype < DTYPE_COUNT; dtype++) {
        Value item = as_tuple(given)->items[dtype];
        is_valid = value_is(item, &dtype_type) && ((const DtypeObject *)item.object)->dtype == dtype;
    }
    return is_valid || vm_fail(vm, TypeError, "register_tensor_class: 'dtypes' must have one for each of DTYPES");
}

/* A subclass takes its tag when it is made, so it would miss a later one. */
static bool check_can_be_tagged(VM *vm, const Type *type, const TypeSpec *base, bool has_room) {
    if (type->spec != base || type->exact || type->subclasses.count)
        return vm_fail(vm, TypeError, "expected a class that derives from %s, and has no subclass yet", base->name);
    return has_room || vm_fail(vm, RuntimeError, "there can be at most %d front ends", MAX_FLAVOURS);
}

/* The flavour that a class has been given, or else a new one. */
static bool choose_flavour(VM *vm, Type *type, bool is_default, Flavour *flavour) {
    const Policy *policies = tensor_state(vm)->policies;
    *flavour = type->tag;
    if (type->spec == &tensor_type && policies[*flavour].tensor_class == type)
        return true;
    *flavour = is_default ? FLAVOUR_DEFAULT : FLAVOUR_HOST + 1;
    while (!is_default && *flavour < MAX_FLAVOURS && policies[*flavour].tensor_class)
        ++*flavour;
    return check_can_be_tagged(vm, type, &tensor_type, *flavour < MAX_FLAVOURS);
}

NATIVE(register_tensor_class) {
    enum {
        CLASS,
        IS_DEFAULT,
        DEFAULT_FLOAT,
        WEAK_ZERO_RANK,
        IN_PLACE,
        INVERTS_BITS,
        DTYPES,
        MASK_ERROR,
        SIZE_ERROR,
        SHAPE_CLASS,
        SIMPLE_INDEXING,
        IS_STRICT
    };
    Policy policy = default_policy(DTYPE_FLOAT32);
    Flavour flavour;
    if (!value_to_dtype(vm, args[DEFAULT_FLOAT], &policy.default_float) || !check_dtype_objects(vm, args[DTYPES]) ||
        !read_exception_kind(vm, args[MASK_ERROR], &policy.mask_error) ||
        !read_exception_kind(vm, args[SIZE_ERROR], &policy.size_error) ||
        !choose_flavour(vm, (Type *)args[CLASS].object, args[IS_DEFAULT].integer, &flavour))
        return VALUE_EMPTY;
    if (!dtype_is_float(policy.default_float))
        return vm_raise(vm, TypeError, "the default float cannot be %s", dtype_name(policy.default_float));
    policy.tensor_class = object_retain(args[CLASS].object);
    policy.tensor_class->tag = flavour;
    policy.dtypes = value_is_none(args[DTYPES]) ? NULL : object_retain(args[DTYPES].object);
    policy.shape_class = value_is_none(args[SHAPE_CLASS]) ? NULL : object_retain(args[SHAPE_CLASS].object);
    policy.simple_indexing = args[SIMPLE_INDEXING].integer;
    policy.is_strict = args[IS_STRICT].integer;
    policy.weak_zero_rank = args[WEAK_ZERO_RANK].integer;
    policy.writes_in_place = args[IN_PLACE].integer;
    policy.inverts_bits = args[INVERTS_BITS].integer;

    Policy old = tensor_state(vm)->policies[flavour];
    tensor_state(vm)->policies[flavour] = policy;
    object_release(vm, old.tensor_class);
    object_release(vm, old.dtypes);
    object_release(vm, old.shape_class);
    return VALUE_NONE;
}

NATIVE(register_cell_class) {
    Type *type = (Type *)args[0].object;
    Str *name = vm_intern_text(vm, as_str(args[1])->bytes), **entries = tensor_state(vm)->cell_entries;
    uint8_t tag = 0;
    while (tag < MAX_FLAVOURS && entries[tag] && entries[tag] != name)
        tag++;
    if (!name || !check_can_be_tagged(vm, type, &cell_base_type, tag < MAX_FLAVOURS))
        return VALUE_EMPTY;
    entries[tag] = name;
    type->tag = tag;
    return VALUE_NONE;
}

/* ---- Keywords that all of a front end's functions take, at no cost to a call that has none of them ---- */

typedef struct WithKeywords {
    Object header;
    Value function, names, handler;
    bool binds;
} WithKeywords;

static void with_keywords_traverse(Object *self, Visitor *visitor) {
    visit_value(visitor, &((WithKeywords *)self)->function);
    visit_value(visitor, &((WithKeywords *)self)->names);
    visit_value(visitor, &((WithKeywords *)self)->handler);
}

NATIVE(with_keywords_call) {
    const WithKeywords *wrapper = (const WithKeywords *)self.object;
    const Tuple *names = as_tuple(wrapper->names);
    for (size_t given = 0; keywords && given < keywords->count; given++)
        for (size_t i = 0; i < names->count; i++)
            if (str_equals_text(as_str(keywords->items[given]), as_str(names->items[i])->bytes))
                return value_call_prepending(vm, wrapper->handler, wrapper->function, args, count, keywords);
    return value_call(vm, wrapper->function, args, count, keywords);
}

static Value with_keywords_bind(VM *vm, Value self, Value instance, Type *owner) {
    return ((const WithKeywords *)self.object)->binds ? bind_as_method(vm, self, instance, owner) : value_retain(self);
}

NATIVE(with_keywords_copy) {
    return value_retain(self);
}

static const NativeSpec with_keywords_methods[] = {
    {"__copy__", with_keywords_copy, ""}, {"__deepcopy__", with_keywords_copy, "memo"}, {0}};

static const TypeSpec with_keywords_type = {
    .name = "_tensor.Function",
    .size = sizeof(WithKeywords),
    .flags = TYPE_FINAL | TYPE_HAS_DICT,
    .slots = {.traverse = with_keywords_traverse, .call = with_keywords_call, .bind = with_keywords_bind},
    .methods = with_keywords_methods,
};

NATIVE(with_keywords) {
    for (size_t i = 0; i < as_tuple(args[1])->count; i++)
        if (!value_is_str(as_tuple(args[1])->items[i]))
            return vm_raise(vm, TypeError, "with_keywords: a keyword must be a str");
    WithKeywords *wrapper = object_new(vm, &with_keywords_type);
    if (wrapper) {
        wrapper->function = value_retain(args[0]);
        wrapper->names = value_retain(args[1]);
        wrapper->handler = value_retain(args[2]);
        wrapper->binds = args[3].integer;
    }
    return value_object(wrapper);
}

const NativeSpec front_end_functions[] = {
    {"register_tensor_class", register_tensor_class,
     "cls: type, *, is_default: bool = False, default_float = 'float32', weak_zero_rank: bool = False, "
     "writes_in_place: bool = False, inverts_bits: bool = False, dtypes: tuple? = None, mask_error: type? = None, "
     "size_error: type? = None, shape_class: type? = None, simple_indexing: bool = False, "
     "is_strict: bool = False"},
    {"with_keywords", with_keywords, "function: callable, names: tuple, handler: callable, binds: bool"},
    {"register_cell_class", register_cell_class, "cls: type, entry: str"},
    {0},
};
