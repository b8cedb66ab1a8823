/* The inside of a class: making it from a TypeSpec, finding attributes along its ancestors, and keeping the caches of
 * those look-ups true. What scripts see of classes is in class.c and metaclass.c. */
#include "vm/object/layout.h"

typedef struct NativeTypeEntry {
    const TypeSpec *spec;
    Type *type;
} NativeTypeEntry;

typedef struct LookupEntry {
    uint64_t version;
    const Str *name;
    Value value; /* Borrowed: any change to the class gives it a new version. */
} LookupEntry;

enum {
    FIRST_NATIVE_TYPES = 512,
    INHERITED_FLAGS = TYPE_HAS_DICT | TYPE_SEQUENCE | TYPE_IS_METACLASS | TYPE_IS_EXCEPTION | TYPE_STARTS_ZEROED,
};

static void set_bit(uint64_t bits[2], unsigned index, bool on) {
    bits[index >> 6] = (bits[index >> 6] & ~(UINT64_C(1) << (index & 63))) | (uint64_t)on << (index & 63);
}

/* The NameId of a special method, or -1. */
static int special_of(const char *name) {
    if (name[0] == '_' && name[1] == '_')
        for (int i = 0; i < SPECIAL_COUNT; i++)
            if (name[2] == name_texts[i][2] && name[3] == name_texts[i][3] && !strcmp(name, name_texts[i]))
                return i;
    return -1;
}

bool type_is_subtype(const Type *type, const Type *base) {
    for (uint32_t i = 0; i < type->ancestor_count; i++)
        if (type->ancestors[i] == base)
            return true;
    return false;
}

bool type_inherits_spec(const Type *type, const TypeSpec *spec) {
    for (const TypeSpec *own = type->spec; own; own = own->base)
        if (own == spec)
            return true;
    return false;
}

/* A slot serves for a special method unless the first ancestor to have that method holds it in its dict, or is a
 * native type from which this one takes no slots. */
static void find_overrides(Type *type) {
    uint64_t overridden[2] = {0, 0};
    for (uint32_t i = type->ancestor_count; i--;) {
        const Type *ancestor = type->ancestors[i];
        bool foreign = ancestor->exact && ancestor->exact != &object_type && !type_inherits_spec(type, ancestor->exact);
        for (int word = 0; word < 2; word++)
            overridden[word] =
                (foreign ? overridden[word] | ancestor->native[word] : overridden[word] & ~ancestor->native[word]) |
                ancestor->defined[word];
    }
    memcpy(type->overridden, overridden, sizeof overridden);
}

static void inherit(Type *type, const Type *base) {
    type->flags |= base->flags & INHERITED_FLAGS;
    type->instance_size = base->instance_size;
    type->slots = base->slots;
    memcpy(type->overridden, base->overridden, sizeof type->overridden);
    type->binary_operators = base->binary_operators;
    type->in_place_operators = base->in_place_operators;
    type->unary_operators = base->unary_operators;
}

static void lay_out(Type *type) {
    if (type->slots.traverse || !type->exact)
        type->flags |= TYPE_BORN_TRACKED;
    if (type->flags & (TYPE_BORN_TRACKED | TYPE_HAS_DICT))
        type->flags |= TYPE_HAS_LINK;
    type->prefix_size =
        (type->flags & TYPE_HAS_LINK ? sizeof(Link) : 0) + (type->flags & TYPE_HAS_DICT ? sizeof(Extras) : 0);
}

/* Every ancestor lists the type, so that a change to one reaches all of its descendants without recursion. */
static bool join_ancestors(VM *vm, Type *type) {
    type->version = ++vm->type_version;
    find_overrides(type);
    for (uint32_t i = 1; i < type->ancestor_count; i++) {
        if (!array_push(&vm->allocator, &type->ancestors[i]->subclasses, type)) {
            vm_raise_out_of_memory(vm);
            return false;
        }
    }
    return true;
}

bool type_complete(VM *vm, Type *type, const Type *base) {
    inherit(type, base);
    lay_out(type);
    DictEntry *entry;
    for (size_t at = 0; (entry = dict_next(type->dict, &at));) {
        int special = value_is_str(entry->key) ? special_of(as_str(entry->key)->bytes) : -1;
        if (special >= 0)
            set_bit(type->defined, special, true);
    }
    return join_ancestors(vm, type);
}

static void apply_spec(Type *type, const TypeSpec *spec) {
    type->spec = type->exact = spec;
    const char *dot = strrchr(spec->name, '.');
    type->name = dot ? dot + 1 : spec->name;
    type->flags |= spec->flags;
    if (spec->size)
        type->instance_size = (uint32_t)spec->size;
    /* Slots holds nothing but pointers to functions. */
    for (size_t at = 0; at < sizeof(Slots); at += sizeof(void *)) {
        void *slot;
        memcpy(&slot, (const char *)&spec->slots + at, sizeof slot);
        if (slot)
            memcpy((char *)&type->slots + at, &slot, sizeof slot);
    }
    if (spec->slots.compare && !spec->slots.hash)
        type->slots.hash = NULL;
    if (spec->slots.traverse && !spec->slots.destroy)
        type->slots.destroy = NULL;
    if (spec->slots.binary)
        type->binary_operators = spec->binary_operators;
    if (spec->slots.in_place)
        type->in_place_operators = spec->in_place_operators;
    if (spec->slots.unary)
        type->unary_operators = spec->unary_operators;
    lay_out(type);

    spec_list_slots(spec, type->native);
    for (const NativeSpec *row = spec->methods; spec != &object_type && row && row->name; row++) {
        int special = special_of(row->name);
        if (special >= 0 && !(spec == &type_type && special == NAME___instancecheck__))
            set_bit(type->defined, special, true);
    }
    bool has_new = type->defined[NAME___new__ >> 6] >> (NAME___new__ & 63) & 1;
    bool has_init = type->defined[NAME___init__ >> 6] >> (NAME___init__ & 63) & 1;
    if (spec != &object_type && (has_new || !spec->base))
        type->flags = (type->flags & ~(uint32_t)TYPE_STARTS_ZEROED) | (has_init && !has_new ? TYPE_STARTS_ZEROED : 0);
    else if (has_init && !OVERRIDES(type, __new__))
        type->flags |= TYPE_STARTS_ZEROED;
}

static NativeTypeEntry *find_entry(const VM *vm, const TypeSpec *spec) {
    for (size_t at = (uintptr_t)spec * UINT64_C(0x9E3779B97F4A7C15) >> 40;; at++) {
        NativeTypeEntry *entry = &vm->native_types[at & vm->native_type_mask];
        if (LIKELY(entry->spec == spec) || !entry->spec)
            return entry;
    }
}

static bool resize_table(VM *vm, size_t capacity) {
    NativeTypeEntry *old = vm->native_types, *table = memory_allocate_zeroed(&vm->allocator, capacity, sizeof *table);
    if (!table) {
        vm_raise_out_of_memory(vm);
        return false;
    }
    size_t old_capacity = old ? vm->native_type_mask + 1 : 0;
    vm->native_types = table;
    vm->native_type_mask = capacity - 1;
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i].spec)
            *find_entry(vm, old[i].spec) = old[i];
    vm_deallocate(vm, old, old_capacity * sizeof *old);
    return true;
}

static bool give_name(VM *vm, Type *type) {
    type->name_text = object_retain(vm_intern_text(vm, type->name));
    type->qualified_name = object_retain(type->name_text);
    return type->name_text != NULL;
}

/* Native types are not counted by their instances or tracked by the collector: the VM frees them last of all. */
typedef struct NativeTypeBlock {
    Extras extras;
    Link link;
    Type type;
} NativeTypeBlock;

static void free_native_type(VM *vm, Type *type) {
    array_free(&vm->allocator, &type->subclasses);
    vm_deallocate(vm, type->ancestors, type->ancestor_count * sizeof(Type *));
    vm_deallocate(vm, (char *)type - offsetof(NativeTypeBlock, type), sizeof(NativeTypeBlock));
}

static void leave_ancestors(Type *type) {
    for (uint32_t i = 1; i < type->ancestor_count; i++) {
        __auto_type list = &type->ancestors[i]->subclasses;
        for (size_t at = list->count; at--;) {
            if (list->items[at] == type) {
                memmove(list->items + at, list->items + at + 1, (--list->count - at) * sizeof(Type *));
                break;
            }
        }
    }
}

static Type *make_native_type(VM *vm, const TypeSpec *spec) {
    Type *base = NULL;
    if (spec != &object_type && !(base = vm_type(vm, spec->base ? spec->base : &object_type)))
        return NULL;
    if (vm->native_type_count > vm->native_type_mask / 2 && !resize_table(vm, 2 * (vm->native_type_mask + 1)))
        return NULL;
    NativeTypeBlock *block = vm_allocate(vm, sizeof *block);
    if (!block)
        return NULL;
    *block = (NativeTypeBlock){.type.header = {1, 0, vm->type_class}};
    Type *type = &block->type;
    if (base)
        inherit(type, base);
    apply_spec(type, spec);
    type->ancestor_count = base ? base->ancestor_count + 1 : 1;
    if ((type->ancestors = vm_allocate(vm, type->ancestor_count * sizeof(Type *)))) {
        type->ancestors[0] = type;
        if (base)
            memcpy(type->ancestors + 1, base->ancestors, base->ancestor_count * sizeof(Type *));
        if (join_ancestors(vm, type) && (!vm->interned || give_name(vm, type))) {
            *find_entry(vm, spec) = (NativeTypeEntry){spec, type};
            vm->native_type_count++;
            return type;
        }
        leave_ancestors(type);
    }
    free_native_type(vm, type);
    return NULL;
}

Type *vm_type(VM *vm, const TypeSpec *spec) {
    Type *type = find_entry(vm, spec)->type;
    return LIKELY(type) ? type : make_native_type(vm, spec);
}

bool types_init(VM *vm) {
    vm->lookups = memory_allocate_zeroed(&vm->allocator, LOOKUP_CACHE_SIZE, sizeof *vm->lookups);
    if (!vm->lookups || !resize_table(vm, FIRST_NATIVE_TYPES) || !(vm->type_class = vm_type(vm, &type_type)))
        return false;
    vm->object_class = vm_type(vm, &object_type);
    vm->type_class->header.type = vm->object_class->header.type = vm->type_class;
    if (!(vm->str_class = vm_type(vm, &str_type)) || !names_init(vm) || !give_name(vm, vm->type_class) ||
        !give_name(vm, vm->object_class) || !give_name(vm, vm->str_class))
        return false;
    const struct {
        Type **place;
        const TypeSpec *spec;
    } kept[] = {
        {&vm->tuple_class, &tuple_type},
        {&vm->list_class, &list_type},
        {&vm->dict_class, &dict_type},
        {&vm->function_class, &function_type},
        {&vm->method_class, &method_type},
        {&vm->immediate_types[TAG_NONE], &none_type},
        {&vm->immediate_types[TAG_BOOL], &bool_type},
        {&vm->immediate_types[TAG_INT], &int_type},
        {&vm->immediate_types[TAG_FLOAT], &float_type},
        {&vm->immediate_types[TAG_NOT_IMPLEMENTED], &not_implemented_type},
        {&vm->immediate_types[TAG_ELLIPSIS], &ellipsis_type},
    };
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (!(*kept[i].place = vm_type(vm, kept[i].spec)))
            return false;
    return true;
}

void types_release_contents(VM *vm) {
    for (size_t i = 0; vm->native_types && i <= vm->native_type_mask; i++) {
        Type *type = vm->native_types[i].type;
        if (type) {
            type->version = ++vm->type_version;
            object_assign(vm, &type->dict, NULL);
            object_assign(vm, &type->name_text, NULL);
            object_assign(vm, &type->qualified_name, NULL);
        }
    }
}

void types_finish(VM *vm) {
    vm_deallocate(vm, vm->lookups, LOOKUP_CACHE_SIZE * sizeof *vm->lookups);
    if (!vm->native_types)
        return;
    for (size_t i = 0; i <= vm->native_type_mask; i++)
        if (vm->native_types[i].type)
            free_native_type(vm, vm->native_types[i].type);
    vm_deallocate(vm, vm->native_types, (vm->native_type_mask + 1) * sizeof *vm->native_types);
}

/* The ancestors are never taken: they cannot make a cycle by themselves, and type_destroy needs them. */
void type_traverse(Object *self, Visitor *visitor) {
    Type *type = (Type *)self;
    visit_object(visitor, &type->dict);
    visit_object(visitor, &type->bases);
    for (uint32_t i = 1; !visitor->takes && i < type->ancestor_count; i++)
        visitor->visit(visitor, &type->ancestors[i]->header);
}

void type_destroy(VM *vm, Object *self) {
    Type *type = (Type *)self;
    leave_ancestors(type);
    object_release(vm, type->dict);
    object_release(vm, type->bases);
    object_release(vm, type->name_text);
    object_release(vm, type->qualified_name);
    for (uint32_t i = 1; i < type->ancestor_count; i++)
        object_release(vm, type->ancestors[i]);
    array_free(&vm->allocator, &type->subclasses);
    vm_deallocate(vm, type->ancestors, type->ancestor_count * sizeof(Type *));
}

NATIVE(construct_zeroed) {
    return instance_new(vm, as_type(self));
}

/* Unlike object's, this __new__ lets the arguments pass, which are meant for __init__. */
static const NativeSpec zeroed_constructor = {"__new__", construct_zeroed};

static bool fill_dict(VM *vm, Type *type, Dict *dict) {
    const TypeSpec *spec = type->spec;
    for (int name = 0; name < SPECIAL_COUNT; name++)
        if (type->native[name >> 6] >> (name & 63) & 1 &&
            !dict_set_text(vm, dict, name_texts[name],
                           name == NAME___hash__ && !spec->slots.hash ? VALUE_NONE : slot_wrapper_new(vm, type, name)))
            return false;
    for (const NativeSpec *row = spec->methods; row && row->name; row++)
        if (!dict_set_text(vm, dict, row->name, native_method_new(vm, type, row)))
            return false;
    if (type->flags & TYPE_STARTS_ZEROED && !spec->base && spec != &object_type &&
        !dict_set_text(vm, dict, "__new__", native_method_new(vm, type, &zeroed_constructor)))
        return false;
    for (const GetterSpec *row = spec->getters; row && row->name; row++)
        if (!dict_set_text(vm, dict, row->name, getter_new(vm, type, row)))
            return false;
    return dict_find_str(dict, NAME(vm, __doc__)) ||
           dict_set_text(vm, dict, "__doc__", spec->doc ? str_from_text(vm, spec->doc) : VALUE_NONE);
}

Dict *type_dict(VM *vm, Type *type) {
    if (LIKELY(type->dict))
        return type->dict;
    Dict *dict = dict_new(vm);
    if (dict && fill_dict(vm, type, dict))
        return type->dict = dict;
    object_release(vm, dict);
    return NULL;
}

Value type_lookup_from(VM *vm, Type *type, uint32_t first, const Str *name) {
    for (uint32_t i = first; i < type->ancestor_count; i++) {
        const Dict *dict = type_dict(vm, type->ancestors[i]);
        if (!dict)
            break;
        const DictEntry *entry = dict_find_str(dict, name);
        if (entry)
            return entry->value;
    }
    return VALUE_EMPTY;
}

Value type_lookup(VM *vm, Type *type, Str *name) {
    LookupEntry *entry = &vm->lookups[(type->version * 31 + ((uintptr_t)name >> 4)) % LOOKUP_CACHE_SIZE];
    if (LIKELY(entry->version == type->version && entry->name == name))
        return entry->value;
    Value found = type_lookup_from(vm, type, 0, name);
    if (name->header.bits & OBJECT_INTERNED && !vm_failed(vm))
        *entry = (LookupEntry){type->version, name, found};
    return found;
}

bool type_store(VM *vm, Type *type, Str *name, Value value) {
    Dict *dict = type_dict(vm, type);
    if (!dict)
        return false;
    /* The old value outlives the caches that borrow it. */
    Value old = value_retain(dict_get_str(dict, name));
    if (value_is_empty(value))
        value_release(vm, dict_pop_str(vm, dict, name));
    else if (!dict_set_str(vm, dict, name, value))
        return value_release(vm, old), false;

    int special = special_of(name->bytes);
    if (special >= 0)
        set_bit(type->defined, special, !value_is_empty(value));
    for (size_t i = 0; i <= type->subclasses.count; i++) {
        Type *changed = i ? type->subclasses.items[i - 1] : type;
        changed->version = ++vm->type_version;
        if (special >= 0)
            find_overrides(changed);
    }
    value_release(vm, old);
    return true;
}

void buffer_append_type_name(VM *vm, Buffer *buffer, Type *type) {
    if (type->exact) {
        buffer_append_text(buffer, type->exact->name);
        return;
    }
    Value module = dict_get_str(type->dict, NAME(vm, __module__));
    if (value_is_str(module) && !str_equals_text(as_str(module), "builtins"))
        buffer_printf(buffer, "%s.", as_str(module)->bytes);
    buffer_append(buffer, type->qualified_name->bytes, type->qualified_name->length);
}
