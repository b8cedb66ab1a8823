/* The pieces that the interpreter's loop is made of. Only interpreter.c includes this. */
#pragma once

#include "vm/interpreter/frame.h"

INLINE void register_set(VM *vm, Value *place, Value owned) {
    if (LIKELY(place->tag != TAG_OBJECT)) {
        value_store(place, owned);
        return;
    }
    Object *old = place->object;
    value_store(place, owned);
    if (--old->references == 0)
        object_destroy(vm, old);
}

/* An operand as an owned value: moved out of a temporary that is spent, and else shared. */
INLINE Value register_own(Value *place, bool spent) {
    Value value = value_load(place);
    if (!spent)
        return value_retain(value);
    place->tag = TAG_EMPTY;
    return value;
}

static __attribute__((noinline)) bool collect_and_refuel(VM *vm) {
    if (collection_is_due(vm))
        collect_as_due(vm);
    return vm_refuel(vm);
}

INLINE bool both_are(const Value *left, const Value *right, Tag tag) {
    return left->tag == tag && right->tag == tag;
}

/* A float, or an integer small enough to be one exactly. */
INLINE bool as_number(const Value *value, double *number) {
    if (LIKELY(value->tag == TAG_FLOAT)) {
        *number = value->number;
        return true;
    }
    *number = (double)value->integer;
    return value->tag == TAG_INT && (uint64_t)value->integer + (UINT64_C(1) << 53) <= UINT64_C(1) << 54;
}

/* For a positive divisor. Many processors divide 32 bits much faster than 64. */
INLINE int64_t floor_divide(int64_t left, int64_t right) {
    if (LIKELY((uint64_t)(left | right) <= UINT32_MAX))
        return (uint32_t)left / (uint32_t)right;
    return left / right - (left % right < 0);
}

INLINE int64_t floor_modulo(int64_t left, int64_t right) {
    if (LIKELY((uint64_t)(left | right) <= UINT32_MAX))
        return (uint32_t)left % (uint32_t)right;
    return left % right + (left % right < 0 ? right : 0);
}

/* The place of `sequence[key]` in an exact list or tuple, or NULL. */
INLINE Value *item_place(const VM *vm, const Value *sequence, const Value *key, bool may_be_tuple) {
    if (key->tag != TAG_INT || sequence->tag != TAG_OBJECT)
        return NULL;
    const Type *type = sequence->object->type;
    if (type != vm->list_class && !(may_be_tuple && type == vm->tuple_class))
        return NULL;
    List *list = (List *)sequence->object;
    Tuple *tuple = (Tuple *)sequence->object;
    size_t count = type == vm->list_class ? list->count : tuple->count;
    size_t index = (size_t)key->integer + (key->integer < 0 ? count : 0);
    return index >= count ? NULL : type == vm->list_class ? &list->items[index] : &tuple->items[index];
}

INLINE bool class_matches(const Value *self, const Cache *cache) {
    return LIKELY(self->tag == TAG_OBJECT && self->object->type->version == cache->version);
}

/* The value of the attribute in the instance dict, if it is where the cache says. */
INLINE Value *own_attribute(const Value *self, const Cache *cache) {
    if (!class_matches(self, cache))
        return NULL;
    const Dict *dict = object_extras(self->object)->dict;
    if (UNLIKELY(!dict || (size_t)cache->value.integer >= dict->used))
        return NULL;
    DictEntry *entry = &dict->entries[cache->value.integer];
    return LIKELY(entry->key.object == &cache->name->header) ? &entry->value : NULL;
}

/* Whether the class's attribute in the cache is the right one, and the instance dict does not hide it. */
INLINE bool shared_attribute_shows(const Value *self, Cache *cache) {
    if (!class_matches(self, cache))
        return false;
    const Dict *dict = object_dict_if_any(self->object);
    if (!dict || LIKELY(dict->stamp == cache->stamp))
        return true;
    if (dict_find_str(dict, cache->name))
        return false;
    cache->stamp = dict->stamp;
    return true;
}

/* The place that a step will store its R[a] in, if that is known and the store cannot fail; or NULL. */
static const Value *store_place(const VM *vm, const Frame *frame, const Step *step) {
    const Cache *cache = step_relative(step, step->c);
    const Value *holder = frame_register(frame, step->b);
    switch (step->opcode) {
    case OP_SET_GLOBAL: return cache->version == frame->function->globals->stamp ? cache->slot : NULL;
    case OP_SET_CELL: return &((Cell *)holder->object)->value;
    case OP_SET_FREE: return &frame->function->cells[step->b]->value;
    case OP_SET_OWN: return own_attribute(holder, cache);
    case OP_SET_ITEM: {
        Value key = step_operand_c(frame, step);
        if (!value_has_class(*holder, vm->dict_class) || !value_has_class(key, vm->str_class))
            return item_place(vm, holder, &key, false);
        const DictEntry *entry = dict_find_str(as_dict(*holder), as_str(key));
        return entry ? &entry->value : NULL;
    }
    default: return NULL;
    }
}

/* Whether nothing can see the object in R[b] once this step's result is stored, by this step or by the next. */
static __attribute__((noinline)) bool left_operand_dies(const VM *vm, const Frame *frame, const Step *step) {
    const Object *left = frame_register(frame, step->b)->object;
    if (step->a != step->b && !(step->flags & SPENDS_B))
        return false;
    if (left->references != 2 || step[1].a != step->a || !(step[1].flags & SPENDS_A))
        return left->references == 1;
    const Value *place = store_place(vm, frame, step + 1);
    return place && place->tag == TAG_OBJECT && place->object == left;
}

/* The script function that a special method is, borrowed, or NULL. */
static Function *special_function(VM *vm, Type *type, NameId name) {
    Value found = type_lookup(vm, type, vm->names[name]);
    return value_has_class(found, vm->function_class) ? (Function *)found.object : NULL;
}

/* The script function that a call of the instance comes down to, borrowed, or NULL. */
INLINE Function *function_of_instance(VM *vm, Type *type, Value instance) {
    if (OVERRIDES(type, __call__))
        return special_function(vm, type, NAME___call__);
    Str *name = type->slots.call_target ? type->slots.call_target(vm, instance) : NULL;
    return name ? find_plain_method(vm, instance, name) : NULL;
}

/* Whether a call of the function can be a frame in this loop. Else it is a generator, or has yet to be loaded. */
INLINE bool runs_in_line(const Function *function) {
    return function && function->code->steps && !(function->code->info.flags & CODE_GENERATOR);
}

/* Pushes a frame for CALL_SPREAD if the callee is a script's function, method or callable instance. */
static __attribute__((noinline)) Frame *push_spread(VM *vm, Value callee, const Tuple *args, const Dict *options) {
    Value self = VALUE_EMPTY;
    if (value_has_class(callee, vm->method_class)) {
        self = ((Method *)callee.object)->self;
        callee = ((Method *)callee.object)->function;
    } else if (!value_has_class(callee, vm->function_class)) {
        self = callee;
        callee = value_object(function_of_instance(vm, value_type(vm, callee), callee));
    }
    Function *function = (Function *)callee.object;
    if (!value_has_class(callee, vm->function_class) || !runs_in_line(function))
        return NULL;
    Value few[8];
    if ((!options || !options->count) && args->count < COUNT_OF(few)) {
        size_t count = !value_is_empty(few[0] = self);
        for (size_t i = 0; i < args->count; i++)
            few[count++] = value_load(&args->items[i]);
        return frame_push(vm, function, few, count, NULL);
    }
    Tuple *all, *keywords;
    Frame *frame = spread_arguments(vm, self, args->items, args->count, options, &all, &keywords)
                       ? frame_push(vm, function, all->items, all->count - keyword_count(keywords), keywords)
                       : NULL;
    object_release(vm, all);
    object_release(vm, keywords);
    return frame;
}

/* What the second of a loop's registers holds as its tag. For a range the three are next, left and step. */
enum { OVER_RANGE = TAG_INT, OVER_LIST = TAG_FLOAT, OVER_TUPLE = TAG_BOOL, OVER_ITERATOR = TAG_NONE };

/* Consumes `iterable`. */
static __attribute__((noinline)) bool start_loop(VM *vm, Value *loop, Value iterable) {
    if (value_has_class(iterable, vm->list_class) || value_has_class(iterable, vm->tuple_class)) {
        loop[0] = iterable;
        loop[1] = (Value){.tag = iterable.object->type == vm->list_class ? OVER_LIST : OVER_TUPLE};
        return true;
    }
    if (value_is_exactly(iterable, &range_type)) {
        const Range *range = (Range *)iterable.object;
        loop[0] = value_int(range->start);
        loop[1] = (Value){.tag = OVER_RANGE, .integer = (int64_t)range->count};
        loop[2] = value_int(range->step);
    } else {
        loop[0] = value_iterate(vm, iterable);
        loop[1] = (Value){.tag = OVER_ITERATOR};
    }
    value_release(vm, iterable);
    return !value_is_empty(loop[0]);
}
