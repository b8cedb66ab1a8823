/* The `_deque` module: collections.deque, as a ring that doubles when it is full. */
#include "vm/types/types.h"

typedef struct Deque {
    Object header;
    Value *ring;
    size_t capacity, first, count; /* The capacity is a power of two, or zero. */
    bool bounded;
    size_t limit;
    uint64_t changes;
} Deque;

typedef struct DequeIterator {
    Object header;
    Deque *deque;
    size_t index;
    uint64_t changes;
} DequeIterator;

typedef enum End { RIGHT, LEFT } End;

static const TypeSpec deque_type, iterator_type;

static Deque *as_deque(Value value) {
    return (Deque *)value.object;
}

static Value *place(const Deque *deque, size_t index) {
    return &deque->ring[(deque->first + index) & (deque->capacity - 1)];
}

static Value take(Deque *deque, End end) {
    Value item = value_take(place(deque, end == LEFT ? 0 : deque->count - 1));
    deque->first += end == LEFT;
    deque->count--;
    deque->changes++;
    return item;
}

/* There must be room. */
static void put(Deque *deque, End end, Value owned) {
    deque->first -= end == LEFT;
    *place(deque, end == LEFT ? 0 : deque->count) = owned;
    deque->count++;
    deque->changes++;
}

static bool push(VM *vm, Deque *deque, End end, Value item) {
    if (deque->count == deque->capacity) {
        size_t capacity = deque->capacity ? 2 * deque->capacity : 8;
        Value *ring = vm_allocate(vm, capacity * sizeof(Value));
        if (!ring)
            return false;
        for (size_t i = 0; i < deque->count; i++)
            ring[i] = *place(deque, i);
        vm_deallocate(vm, deque->ring, deque->capacity * sizeof(Value));
        deque->ring = ring;
        deque->capacity = capacity;
        deque->first = 0;
    }
    put(deque, end, value_retain(item));
    if (deque->bounded && deque->count > deque->limit)
        value_release(vm, take(deque, end == LEFT ? RIGHT : LEFT));
    return true;
}

static void rotate(Deque *deque, int64_t steps) {
    for (steps %= deque->count ? (int64_t)deque->count : 1; steps; steps += steps < 0 ? 1 : -1)
        put(deque, steps > 0 ? LEFT : RIGHT, take(deque, steps > 0 ? RIGHT : LEFT));
}

static bool extend(VM *vm, Value self, End end, Value iterable) {
    Value source = value_identical(self, iterable) ? list_from_iterable(vm, iterable) : value_retain(iterable);
    Value items = value_is_empty(source) ? source : value_iterate(vm, source), item;
    while (!vm_failed(vm) && vm_poll(vm) && !value_is_empty(item = value_next(vm, items))) {
        push(vm, as_deque(self), end, item);
        value_release(vm, item);
    }
    value_release(vm, items);
    value_release(vm, source);
    return !vm_failed(vm);
}

NATIVE(deque_clear) {
    while (as_deque(self)->count)
        value_release(vm, take(as_deque(self), RIGHT));
    return VALUE_NONE;
}

NATIVE(deque_init) {
    if (!value_is_none(args[1]) && args[1].integer < 0)
        return vm_raise(vm, ValueError, "maxlen must be non-negative");
    deque_clear(vm, self, NULL, 0, NULL);
    as_deque(self)->bounded = !value_is_none(args[1]);
    as_deque(self)->limit = args[1].integer;
    return value_none_if(value_is_empty(args[0]) || extend(vm, self, RIGHT, args[0]));
}

NATIVE(deque_append) {
    return value_none_if(push(vm, as_deque(self), vm->variant, args[0]));
}

NATIVE(deque_extend) {
    return value_none_if(extend(vm, self, vm->variant, args[0]));
}

NATIVE(deque_pop) {
    End end = vm->variant;
    return as_deque(self)->count ? take(as_deque(self), end) : vm_raise(vm, IndexError, "pop from an empty deque");
}

NATIVE(deque_rotate) {
    rotate(as_deque(self), args[0].integer);
    return VALUE_NONE;
}

GETTER(deque_maxlen) {
    return as_deque(self)->bounded ? value_int(as_deque(self)->limit) : VALUE_NONE;
}

static int64_t deque_length(VM *vm UNUSED, Value self) {
    return as_deque(self)->count;
}

static bool find_index(VM *vm, Value self, Value key, int64_t *index) {
    if (!value_to_int(vm, key, index))
        return false;
    *index += *index < 0 ? as_deque(self)->count : 0;
    return (size_t)*index < as_deque(self)->count || vm_fail(vm, IndexError, "deque index out of range");
}

static Value deque_get(VM *vm, Value self, Value key) {
    int64_t index;
    return find_index(vm, self, key, &index) ? value_retain(*place(as_deque(self), index)) : VALUE_EMPTY;
}

static bool deque_set(VM *vm, Value self, Value key, Value value) {
    Deque *deque = as_deque(self);
    int64_t index;
    if (!find_index(vm, self, key, &index))
        return false;
    if (!value_is_empty(value)) {
        value_replace(vm, place(deque, index), value_retain(value));
        return true;
    }
    rotate(deque, -index);
    Value removed = take(deque, LEFT);
    rotate(deque, index);
    value_release(vm, removed);
    return true;
}

static void deque_traverse(Object *self, Visitor *visitor) {
    for (size_t i = 0; i < ((Deque *)self)->count; i++)
        visit_value(visitor, place((Deque *)self, i));
}

static void deque_destroy(VM *vm, Object *self) {
    deque_clear(vm, value_object(self), NULL, 0, NULL);
    vm_deallocate(vm, ((Deque *)self)->ring, ((Deque *)self)->capacity * sizeof(Value));
}

static Value deque_iterate(VM *vm, Value self) {
    DequeIterator *iterator = object_new(vm, &iterator_type);
    if (iterator) {
        iterator->deque = object_retain(self.object);
        iterator->changes = as_deque(self)->changes;
    }
    return value_object(iterator);
}

static Value iterator_next(VM *vm, Value self) {
    DequeIterator *iterator = (DequeIterator *)self.object;
    if (iterator->changes != iterator->deque->changes)
        return vm_raise(vm, RuntimeError, "deque mutated during iteration");
    return iterator->index < iterator->deque->count ? value_retain(*place(iterator->deque, iterator->index++))
                                                    : VALUE_EMPTY;
}

static void iterator_traverse(Object *self, Visitor *visitor) {
    visit_object(visitor, &((DequeIterator *)self)->deque);
}

static const TypeSpec iterator_type = {
    .name = "collections.deque_iterator",
    .size = sizeof(DequeIterator),
    .flags = TYPE_FINAL,
    .slots = {.traverse = iterator_traverse, .next = iterator_next},
};

/* collections.deque is a subclass, which adds the methods that take linear time anyway. */
static const TypeSpec deque_type = {
    .name = "_deque.Ring",
    .size = sizeof(Deque),
    .slots = {.traverse = deque_traverse,
              .destroy = deque_destroy,
              .length = deque_length,
              .get_item = deque_get,
              .set_item = deque_set,
              .iterate = deque_iterate},
    .methods = (const NativeSpec[]){{"__init__", deque_init, "iterable = _, maxlen: int? = None"},
                                    {"append", deque_append, "item, /", .variant = RIGHT},
                                    {"appendleft", deque_append, "item, /", .variant = LEFT},
                                    {"extend", deque_extend, "iterable, /", .variant = RIGHT},
                                    {"extendleft", deque_extend, "iterable, /", .variant = LEFT},
                                    {"pop", deque_pop, "", .variant = RIGHT},
                                    {"popleft", deque_pop, "", .variant = LEFT},
                                    {"rotate", deque_rotate, "n: int = 1, /"},
                                    {"clear", deque_clear, ""},
                                    {0}},
    .getters = (const GetterSpec[]){{"maxlen", deque_maxlen}, {0}},
};

const ModuleSpec deque_module = {
    .name = "_deque",
    .types = (const TypeSpec *const[]){&deque_type, NULL},
};
