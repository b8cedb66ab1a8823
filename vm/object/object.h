/* Heap objects and their types.
 *
 * A native type is a constant TypeSpec. Each VM makes a Type from it on first use, and fills that Type's dict on the
 * first look-up. Scripts can subclass native types and, with TYPE_OPEN, set methods on them, operators included. */
#pragma once

#include "vm/object/native.h"

#include "lang/bytecode/operators.h"

typedef enum UnaryOperator {
    UNARY_NEGATIVE,
    UNARY_POSITIVE,
    UNARY_INVERT,
    UNARY_ABSOLUTE,
    UNARY_INDEX, /* __index__, __int__ and __float__ */
    UNARY_INT,
    UNARY_FLOAT,
    UNARY_COUNT,
} UnaryOperator;

/* For the operator masks of a TypeSpec: `OPERATOR(BINARY_ADD) | OPERATOR(BINARY_MULTIPLY)`. */
#define OPERATOR(operator) (1u << (operator))
#define ALL_OPERATORS 0xFFFFu

/* Is shown each reference that an object owns. It may empty the field: `destroy` is then the only call to follow. */
typedef struct Visitor {
    VM *vm;
    bool (*visit)(struct Visitor *visitor, Object *object); /* True if it took the reference over. */
    bool takes;                                             /* Whether it ever does. */
} Visitor;

static inline void visit_value(Visitor *visitor, Value *field) {
    if (field->tag == TAG_OBJECT) {
        Value value = value_take(field);
        if (!visitor->visit(visitor, value.object))
            *field = value;
    }
}

/* `field` is the address of a pointer to any heap object, or to NULL. */
#define visit_object(visitor, field)                                                                                   \
    do {                                                                                                               \
        __typeof__(*(field)) visited_ = *(field);                                                                      \
        *(field) = NULL;                                                                                               \
        if (visited_ && !(visitor)->visit(visitor, (Object *)visited_))                                                \
            *(field) = visited_;                                                                                       \
    } while (0)

/* What a type does in C. Each slot may be NULL, is inherited, and also appears to scripts as its dunder method.
 * Any other special method, such as __new__, __init__, __getattr__ or __enter__, is a row of the method table. */
typedef struct Slots {
    /* Shows each owned reference to the visitor, and does nothing else. Types that can be in a cycle need it. */
    void (*traverse)(Object *self, Visitor *visitor);
    /* Releases all that the object owns, but not the object. It must cope with fields that are still zero.
     * If it is NULL, what `traverse` shows is released. */
    void (*destroy)(VM *vm, Object *self);

    Value (*repr)(VM *vm, Value self);
    Value (*str)(VM *vm, Value self);
    bool (*hash)(VM *vm, Value self, uint64_t *hash); /* A type with `compare` and no `hash` is unhashable. */
    int (*truth)(VM *vm, Value self);

    /* These give VALUE_NOT_IMPLEMENTED for operands that they do not know. In `binary`, either may be of this type. */
    Value (*compare)(VM *vm, CompareOperator operation, Value self, Value other);
    Value (*binary)(VM *vm, BinaryOperator operation, Value left, Value right);
    Value (*in_place)(VM *vm, BinaryOperator operation, Value self, Value other);
    Value (*unary)(VM *vm, UnaryOperator operation, Value self);

    int64_t (*length)(VM *vm, Value self);
    Value (*get_item)(VM *vm, Value self, Value key);
    bool (*set_item)(VM *vm, Value self, Value key, Value value); /* An empty `value` means `del`. */
    int (*contains)(VM *vm, Value self, Value item);
    Value (*iterate)(VM *vm, Value self); /* May be left out by a type that has `next`. */
    Value (*next)(VM *vm, Value self);    /* At the end: empty, with no exception pending. */

    NativeFunction *call; /* Unchecked, as with a NULL signature. */
    /* The name of a method, if `call` would only call that just now; else NULL. It then runs with no C stack. */
    Str *(*call_target)(VM *vm, Value self);

    /* These replace the whole attribute look-up. With `missing`, an absent attribute sets it and raises nothing. */
    Value (*get_attribute)(VM *vm, Value self, Str *name, bool *missing);
    bool (*set_attribute)(VM *vm, Value self, Str *name, Value value);

    /* For descriptors. `instance` is empty when the look-up is on the class. */
    Value (*bind)(VM *vm, Value self, Value instance, Type *owner);
    bool (*assign)(VM *vm, Value self, Value instance, Value value);
} Slots;

enum {
    TYPE_FINAL = 1,    /* Cannot be subclassed. */
    TYPE_HAS_DICT = 2, /* Instances take attributes (the dict is made on first use) and weak references. */
    TYPE_OPEN = 4,     /* Scripts may set attributes on the type itself. */
    TYPE_SEQUENCE = 8, /* Its `binary` slot concatenates and repeats, and so is tried after the other operand's. */
};

typedef struct TypeSpec {
    const char *name;            /* "list", or with its module, "numpy.ndarray". */
    const struct TypeSpec *base; /* NULL for `object`. */
    size_t size;                 /* Of an instance's struct. Zero takes the base's. */
    unsigned flags;
    uint16_t binary_operators, in_place_operators, unary_operators; /* Those for which each slot is called. */
    Slots slots;
    /* Calling the type runs the rows __new__ (with the class as `self`) and __init__. If there is only __init__, it
     * gets a zeroed instance. With neither, scripts cannot make instances. */
    const NativeSpec *methods;
    const GetterSpec *getters;
    const char *doc;
} TypeSpec;

/* A class: a TypeSpec's incarnation in one VM, or the result of a `class` statement. */
struct Type {
    Object header;
    const TypeSpec *spec;  /* Its own, or its nearest native base's. */
    const TypeSpec *exact; /* Its own, or NULL if a script made it. */
    uint64_t version;      /* Changes when it or a base does; inline caches hold it. Never zero. */
    uint32_t flags;
    uint32_t instance_size, prefix_size;
    uint64_t overridden[2]; /* A bit for each Special that is found in a dict, not in `slots`. */
    uint16_t binary_operators, in_place_operators, unary_operators;
    uint8_t tag; /* For its native base to use. A class starts with that of its base. */
    Slots slots;

    const char *name; /* Without its module. */
    Str *name_text, *qualified_name;
    Dict *dict;       /* NULL until first needed: see type_dict. */
    Type **ancestors; /* The method resolution order. All but the first, the type itself, are owned. */
    uint32_t ancestor_count;
    Tuple *bases;
    struct Native *constructor, *initializer; /* Of a native type that cannot change, once it has been called. */
    uint64_t native[2];                       /* A bit for each Special that its own TypeSpec has a slot for. */
    uint64_t defined[2];                      /* A bit for each Special in `dict` that does not just call a slot. */
    struct {
        Type **items;
        size_t count, capacity;
    } subclasses; /* Borrowed. */
};

extern const TypeSpec object_type, type_type, none_type, ellipsis_type, not_implemented_type, module_type;
extern const TypeSpec super_type, property_type, classmethod_type, staticmethod_type;
extern const TypeSpec function_type, method_type, native_type, generator_type, code_type, weakref_type;
extern const TypeSpec alias_type, union_type; /* Of `list[int]`, and of `int | None`. */

/* The VM's Type for `spec`, borrowed. NULL only if it had yet to be made and memory is out. */
Type *vm_type(VM *vm, const TypeSpec *spec);

/* A new instance, zeroed after its header. `extra` bytes follow its struct, for a flexible array member. */
MUST_CHECK void *object_new(VM *vm, const TypeSpec *spec);
MUST_CHECK void *object_new_sized(VM *vm, const TypeSpec *spec, size_t extra);
/* The same for any class, as a __new__ needs: `object_new_of(vm, (Type *)self.object, 0)`. */
MUST_CHECK void *object_new_of(VM *vm, Type *type, size_t extra);
/* The same again, but the `extra` bytes are left as they come. */
MUST_CHECK void *object_new_unfilled(VM *vm, Type *type, size_t extra);

/* The `extra` with which it was made. */
size_t object_extra_size(const Object *object);

/* Tells the collector to pass over an object that can never be in a cycle, such as a tuple of numbers. */
void object_untrack(Object *object);

bool type_is_subtype(const Type *type, const Type *base);
bool type_inherits_spec(const Type *type, const TypeSpec *spec);

/* Whether `value` is a heap object of that native type or of a subclass, and so starts with its struct. */
static inline bool value_is(Value value, const TypeSpec *spec) {
    if (value.tag != TAG_OBJECT)
        return false;
    const Type *type = value.object->type;
    return type->spec == spec || (type->spec->base && type_inherits_spec(type, spec));
}

/* The same, without subclasses. */
static inline bool value_is_exactly(Value value, const TypeSpec *spec) {
    return value.tag == TAG_OBJECT && value.object->type->exact == spec;
}

/* The instance dict, borrowed, and made if need be. The object's type must have TYPE_HAS_DICT. */
Dict *object_dict(VM *vm, Object *object);

/* The class's own dict, borrowed. Change it only through value_set_attribute. */
Dict *type_dict(VM *vm, Type *type);

/* Finds `name` along the method resolution order, without binding it. Borrowed; empty if it is absent, or if memory
 * ran out, which leaves an exception pending. */
Value type_lookup(VM *vm, Type *type, Str *name);

/* `generator.send(sent)`. Unlike value_next, it raises StopIteration at the end, with what was returned. */
Value generator_send(VM *vm, Value generator, Value sent);

/* A weak reference to an object with TYPE_HAS_DICT. `callback` may be empty. */
Value weakref_new(VM *vm, Value target, Value callback);
/* What it refers to, borrowed; empty once that has died. */
Value weakref_target(Value reference);

/* Frees unreachable cycles, and gives the number of objects that were in them. */
size_t vm_collect(VM *vm);
