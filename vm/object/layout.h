/* What only the VM's own parts need to know about objects and types.
 *
 * In front of an object's header lie, as its type asks: its size if that is huge, its Extras, and its Link. */
#pragma once

#include "vm/types/types.h"

/* Type flags beyond those that a TypeSpec may give. */
enum {
    TYPE_BINDS_SELF = 1 << 8,    /* Binding an instance only puts `self` in front of the arguments. */
    TYPE_HAS_LINK = 1 << 9,      /* Instances can be tracked by the collector. */
    TYPE_BORN_TRACKED = 1 << 10, /* And are from the start, not only once they have a dict. */
    TYPE_ONLY_SLOTS = 1 << 11,   /* The instance dict is hidden, and holds only what __slots__ names. */
    TYPE_IS_ABSTRACT = 1 << 12,  /* Its __abstractmethods__ is not empty. */
    TYPE_IS_METACLASS = 1 << 13, /* Its instances are Types. */
    TYPE_IS_EXCEPTION = 1 << 14,
    TYPE_STARTS_ZEROED = 1 << 15, /* A zeroed struct is a whole instance: see `methods` in TypeSpec. */
};

#define INLINE static inline __attribute__((always_inline))

typedef struct Extras {
    Dict *dict;
    struct WeakReference *weak_references;
} Extras;

static inline Link *object_link(const Object *object) {
    return (Link *)object - 1;
}

static inline Object *link_object(const Link *link) {
    return (Object *)(link + 1);
}

/* The object's type must have TYPE_HAS_DICT. */
static inline Extras *object_extras(const Object *object) {
    return (Extras *)object_link(object) - 1;
}

static inline void link_append(Link *list, Link *link) {
    link->previous = list->previous;
    link->next = list;
    list->previous->next = link;
    list->previous = link;
}

static inline void link_remove(Link *link) {
    link->previous->next = link->next;
    link->next->previous = link->previous;
    link->next = NULL;
}

/* The instance dict if there is one yet. Borrowed. */
static inline Dict *object_dict_if_any(const Object *object) {
    return object->type->flags & TYPE_HAS_DICT ? object_extras(object)->dict : NULL;
}

/* Runs __del__, if the object has one that has not run. True if it did. */
bool object_finalize(VM *vm, Object *object);
/* Shows and clears an exception that has no caller to go to. */
void vm_drop_unraisable(VM *vm);

/* Empties the object's weak references. Those with a callback are retained and chained on `*pending`. */
void weakrefs_detach(Object *object, struct WeakReference **pending);
void weakrefs_call_back(VM *vm, struct WeakReference *pending);

void collector_init(VM *vm);
static inline bool collection_is_due(const VM *vm) {
    return (vm->collection_credit < 0 || memory_in_use(&vm->allocator) > vm->collection_bytes) &&
           vm->collector_enabled && !vm->collecting;
}
/* Can run any script code, so only the interpreter calls it, between instructions. */
void collect_as_due(VM *vm);

/* The text of each NameId. */
extern const char *const name_texts[NAME_COUNT];
bool names_init(VM *vm);
void names_finish(VM *vm);

static inline bool value_is_type(Value value) {
    return value.tag == TAG_OBJECT && value.object->type->flags & TYPE_IS_METACLASS;
}

static inline Type *as_type(Value value) {
    return (Type *)value.object;
}

static inline bool value_has_class(Value value, const Type *type) {
    return value.tag == TAG_OBJECT && value.object->type == type;
}

/* Whether instances take any attribute, and have a `__dict__`. */
static inline bool type_shows_dict(const Type *type) {
    return (type->flags & (TYPE_HAS_DICT | TYPE_ONLY_SLOTS)) == TYPE_HAS_DICT;
}

/* Messages name a native type with its module, as in 'numpy.ndarray'. */
static inline const char *type_message_name(const Type *type) {
    return type->exact && !(type->flags & TYPE_OPEN) ? type->exact->name : type->name;
}

/* Copies word by word. One wide load of what two narrow stores have just written would stall the processor. */
static inline Value value_load(const Value *place) {
    return (Value){.tag = place->tag, .integer = place->integer};
}

static inline bool value_is_exception(Value value) {
    return value.tag == TAG_OBJECT && value.object->type->flags & TYPE_IS_EXCEPTION;
}

/* Whether the special method must be looked up and called, and the slot passed over. */
static inline bool type_overrides(const Type *type, NameId name) {
    return type->overridden[name >> 6] >> (name & 63) & 1;
}

#define OVERRIDES(type, name) type_overrides(type, NAME_##name)

bool types_init(VM *vm);
/* The two steps of freeing the native types: what scripts may have put in them, and the types themselves. */
void types_release_contents(VM *vm);
void types_finish(VM *vm);

/* Completes a class whose spec, ancestors and dict are set. `base` is the one whose layout it takes. */
MUST_CHECK bool type_complete(VM *vm, Type *type, const Type *base);
/* Sets or, with an empty value, deletes an entry of the class's dict, and tells all that depend on it. */
MUST_CHECK bool type_store(VM *vm, Type *type, Str *name, Value value);
void type_traverse(Object *self, Visitor *visitor);
void type_destroy(VM *vm, Object *self);
/* As type_lookup, but from the ancestor with that index on. */
Value type_lookup_from(VM *vm, Type *type, uint32_t first, const Str *name);
/* Appends `module.QualifiedName`, without `builtins.` */
void buffer_append_type_name(VM *vm, Buffer *buffer, Type *type);
/* What `type.__new__` does, and what a `class` statement calls. */
Value class_new(NATIVE_PARAMETERS);
extern const NativeSpec class_builder;

/* What `object.__new__` does. */
Value instance_new(VM *vm, Type *type);
/* Whether what __init__ gave is None, as it must be. Consumes it. */
bool check_init_result(VM *vm, Value owned);

/* Sets the bit of each special method for which a native type itself, not a base, has a slot. */
void spec_list_slots(const TypeSpec *spec, uint64_t bits[2]);
/* The special method that calls that slot of `owner`. */
Value slot_wrapper_new(VM *vm, Type *owner, NameId name);

/* A row of a NativeSpec table as a value: a function with its `self`, or a method that still wants one. */
typedef struct Native {
    Object header;
    const NativeSpec *spec;
    Value self;
    Type *owner;                 /* For a method. Borrowed, as native types live as long as the VM. */
    struct Signature *signature; /* Parsed on the first call. */
    uint32_t plain_arity;        /* With this many positional arguments there is nothing to check. */
} Native;

extern const TypeSpec native_method_type, getter_type, member_type;

/* What the dict of `owner` holds for a row of its tables, and for a name in its __slots__. */
Value native_method_new(VM *vm, Type *owner, const NativeSpec *spec);
Value getter_new(VM *vm, Type *owner, const GetterSpec *spec);
Value member_new(VM *vm, Str *name);
/* `spec` is `&classmethod_type` or `&staticmethod_type`. */
Value wrapper_new(VM *vm, const TypeSpec *spec, Value function);

typedef struct Getter {
    Object header;
    const GetterSpec *spec;
    Type *owner;
} Getter;

typedef struct Member {
    Object header;
    Str *name; /* Interned. */
} Member;

typedef enum PropertyPart {
    PROPERTY_GET,
    PROPERTY_SET,
    PROPERTY_DELETE,
    PROPERTY_DOC,
    PROPERTY_NAME,
    PROPERTY_PART_COUNT
} PropertyPart;

typedef struct Property {
    Object header;
    Value parts[PROPERTY_PART_COUNT];
} Property;

void signature_free(VM *vm, struct Signature *signature);
/* For messages: a constructor goes by the name of its type. */
const char *native_display_name(const Native *native);
Value native_check_and_run(VM *vm, Native *native, Value self, const Value *args, size_t count, const Tuple *keywords);

/* `self` has been checked. */
static inline Value native_run(VM *vm, Native *native, Value self, const Value *args, size_t count,
                               const Tuple *keywords) {
    if (count != native->plain_arity || keywords)
        return native_check_and_run(vm, native, self, args, count, keywords);
    vm->variant = native->spec->variant;
    return native->spec->function(vm, self, args, count, NULL);
}

/* What an attribute found in a class gives for `instance`, which is empty for the class itself. */
Value descriptor_bind(VM *vm, Value found, Value instance, Type *owner);
/* Sets or deletes through a data descriptor. */
bool descriptor_assign(VM *vm, Value found, Value self, Value value);
/* The `bind` slot of all that have TYPE_BINDS_SELF. */
Value bind_as_method(VM *vm, Value self, Value instance, Type *owner);
/* Calls such an attribute, without making a bound method if it can. */
Value descriptor_call(VM *vm, Value found, Value self, const Value *args, size_t count, const Tuple *keywords);

static inline bool type_is_descriptor(const Type *type) {
    return type->slots.bind || OVERRIDES(type, __get__);
}

static inline bool type_is_data_descriptor(const Type *type) {
    return type->slots.assign || OVERRIDES(type, __set__) || OVERRIDES(type, __delete__);
}

/* Sets `*missing`, or raises AttributeError if that is NULL. Gives the empty value. */
Value attribute_is_missing(VM *vm, Value self, Str *name, bool *missing);
/* A list of the keys of `own`, which may be NULL, and of the dicts of `type` and its ancestors. */
Value attribute_names(VM *vm, const Dict *own, Type *type);
/* Asks `self` alone, and so may give NotImplemented. */
Value compare_one_way(VM *vm, CompareOperator operation, Value self, Value other);
/* The truth of a result, which is consumed, and may be empty. */
int truth_of_owned(VM *vm, Value owned);
/* Lays out `first, *args, **options` as calls want them. `first` may be empty. The caller releases both tuples, even on
 * failure. */
bool spread_arguments(VM *vm, Value first, const Value *args, size_t count, const Dict *options, Tuple **all,
                      Tuple **keywords);

/* Raises an instance, setting its context. Does nothing more if `owned` is NULL. */
Value vm_raise_owned(VM *vm, ExceptionObject *owned);
/* Gives the pending exception an attribute. Consumes `owned`. */
void exception_annotate(VM *vm, const char *name, Value owned);
/* An instance of a built-in exception, not raised. An empty `argument` passes none. */
ExceptionObject *exception_new(VM *vm, ExceptionKind kind, Value argument);
/* `value` if it is an exception, or an instance of it if it is an exception class. `role` is for the message. */
ExceptionObject *exception_from_value(VM *vm, Value value, const char *role);
ExceptionKind exception_kind_of_errno(int64_t number);
/* Notes that the pending exception passed that instruction. Does nothing if memory is out. */
void traceback_add(VM *vm, struct Code *code, Dict *globals, uint32_t instruction);

/* `origin[arguments]` and `left | right`, for classes. */
Value alias_new(VM *vm, Value origin, Value arguments);
Value union_binary(VM *vm, BinaryOperator operation, Value left, Value right);

typedef struct GenericAlias {
    Object header;
    Value origin; /* Empty in a union. */
    Tuple *arguments;
} GenericAlias;

static inline size_t keyword_count(const Tuple *keywords) {
    return keywords ? keywords->count : 0;
}

/* Room for a number of values that is nearly always small. */
typedef struct Scratch {
    Value *values;
    size_t count;
    Value few[8];
} Scratch;

MUST_CHECK static inline bool scratch_init(VM *vm, Scratch *scratch, size_t count) {
    scratch->count = count;
    scratch->values = count <= COUNT_OF(scratch->few) ? scratch->few : vm_allocate(vm, count * sizeof(Value));
    return scratch->values != NULL;
}

static inline void scratch_free(VM *vm, Scratch *scratch) {
    if (scratch->values != scratch->few)
        vm_deallocate(vm, scratch->values, scratch->count * sizeof(Value));
}

/* Gives `result`, having released `spent`. */
static inline Value after_releasing(VM *vm, Value spent, Value result) {
    value_release(vm, spent);
    return result;
}

/* Whether a call succeeded. Its result is released. */
static inline bool value_discard(VM *vm, Value owned) {
    value_release(vm, owned);
    return !value_is_empty(owned);
}

/* Stores a new reference to `object`, which may be NULL, in a pointer field, and then releases what was there. */
#define object_assign(vm, field, object)                                                                               \
    do {                                                                                                               \
        const void *replaced_ = *(field);                                                                              \
        *(field) = object_retain(object);                                                                              \
        object_release(vm, replaced_);                                                                                 \
    } while (0)
