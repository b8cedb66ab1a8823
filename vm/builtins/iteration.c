/* `iter`, `next`, and the built-in iterators that draw on others. */
#include "vm/builtins/tables.h"
#include "vm/types/collection/item.h"

/* The one layout of all the iterators here. */
typedef struct Adapter {
    Object header;
    Value state; /* The function; or enumerate's count; or whether a zip is strict. */
    Value spare; /* See tuple_recycled. */
    size_t count;
    Value sources[];
} Adapter;

static Adapter *as_adapter(Value value) {
    return (Adapter *)value.object;
}

static void adapter_traverse(Object *self, Visitor *visitor) {
    Adapter *adapter = (Adapter *)self;
    visit_value(visitor, &adapter->state);
    visit_value(visitor, &adapter->spare);
    for (size_t i = 0; i < adapter->count; i++)
        visit_value(visitor, &adapter->sources[i]);
}

static Value adapter_new(VM *vm, Value type, Value state, const Value *iterables, size_t count) {
    Adapter *adapter = object_new_of(vm, as_type(type), count * sizeof(Value));
    if (!adapter)
        return VALUE_EMPTY;
    adapter->state = value_retain(state);
    for (; adapter->count < count; adapter->count++) {
        Value iterator = value_iterate(vm, iterables[adapter->count]);
        if (value_is_empty(iterator))
            return after_releasing(vm, value_object(adapter), VALUE_EMPTY);
        adapter->sources[adapter->count] = iterator;
    }
    return value_object(adapter);
}

static inline Value draw(VM *vm, Value self, size_t source) {
    Value item = value_next(vm, as_adapter(self)->sources[source]);
    if (UNLIKELY(value_is_empty(item)))
        value_replace(vm, &as_adapter(self)->spare, VALUE_EMPTY);
    return item;
}

/* Calls a function for an iterator's next item, which StopIteration ends. */
static Value call_for_item(VM *vm, Value function, const Value *args, size_t count) {
    Value result = value_call(vm, function, args, count, NULL);
    if (value_is_empty(result))
        vm_catch(vm, StopIteration);
    return result;
}

NATIVE(enumerate_construct) {
    Value start = value_unary(vm, UNARY_INDEX, args[1]);
    return value_is_empty(start) ? start : after_releasing(vm, start, adapter_new(vm, self, start, args, 1));
}

static Value enumerate_next(VM *vm, Value self) {
    Value item = draw(vm, self, 0), *count = &as_adapter(self)->state, number = *count;
    if (value_is_empty(item))
        return VALUE_EMPTY;
    Value following = LIKELY(number.tag == TAG_INT && number.integer < INT64_MAX)
                          ? value_int(number.integer + 1)
                          : int_binary(vm, BINARY_ADD, number, value_int(1));
    if (value_is_empty(following))
        return after_releasing(vm, item, VALUE_EMPTY);
    *count = following;
    return tuple_recycled(vm, &as_adapter(self)->spare, (Value[]){number, item}, 2);
}

NATIVE(filter_construct) {
    return adapter_new(vm, self, args[0], args + 1, 1);
}

static Value filter_next(VM *vm, Value self) {
    Value function = as_adapter(self)->state, item;
    while (vm_poll(vm) && !value_is_empty(item = draw(vm, self, 0))) {
        int wanted =
            value_is_none(function) ? value_truth(vm, item) : truth_of_owned(vm, call_for_item(vm, function, &item, 1));
        if (wanted > 0)
            return item;
        value_release(vm, item);
        if (wanted < 0)
            break;
    }
    return VALUE_EMPTY;
}

NATIVE(map_construct) {
    if (count < 2)
        return vm_raise(vm, TypeError, "map() must have at least two arguments.");
    return adapter_new(vm, self, args[0], args + 1, count - 1);
}

/* An item from each source in turn, until one has none. Gives the number drawn. */
static inline size_t draw_row(VM *vm, Value self, Value *row) {
    size_t drawn = 0;
    while (drawn < as_adapter(self)->count && !value_is_empty(row[drawn] = draw(vm, self, drawn)))
        drawn++;
    return drawn;
}

static Value map_next(VM *vm, Value self) {
    Scratch row;
    if (!scratch_init(vm, &row, as_adapter(self)->count))
        return VALUE_EMPTY;
    size_t drawn = draw_row(vm, self, row.values);
    Value result = drawn == row.count ? call_for_item(vm, as_adapter(self)->state, row.values, drawn) : VALUE_EMPTY;
    values_release(vm, row.values, drawn);
    scratch_free(vm, &row);
    return result;
}

NATIVE(zip_construct) {
    return adapter_new(vm, self, args[0], args + 1, count - 1);
}

/* The source with index `ended` has run out: so must all the others, in the same row. */
static void check_lengths(VM *vm, Value self, size_t ended) {
    size_t odd = ended;
    if (ended == 0) {
        do
            odd++;
        while (odd < as_adapter(self)->count && !value_discard(vm, draw(vm, self, odd)) && !vm_failed(vm));
    }
    if (odd < as_adapter(self)->count && !vm_failed(vm))
        vm_raise(vm, ValueError, "zip() argument %zu is %s than argument%s%zu", odd + 1, ended ? "shorter" : "longer",
                 odd == 1 ? " " : "s 1-", odd);
}

static Value zip_next(VM *vm, Value self) {
    Scratch row;
    if (as_adapter(self)->count == 0 || !scratch_init(vm, &row, as_adapter(self)->count))
        return VALUE_EMPTY;
    size_t drawn = draw_row(vm, self, row.values);
    Value result = drawn == row.count ? tuple_recycled(vm, &as_adapter(self)->spare, row.values, drawn) : VALUE_EMPTY;
    if (drawn < row.count) {
        values_release(vm, row.values, drawn);
        if (as_adapter(self)->state.integer && !vm_failed(vm))
            check_lengths(vm, self, drawn);
    }
    scratch_free(vm, &row);
    return result;
}

#define ADAPTER(type_name, signature)                                                                                  \
    {                                                                                                                  \
        .name = #type_name, .size = sizeof(Adapter),                                                                   \
        .slots = {.traverse = adapter_traverse, .next = type_name##_next},                                             \
        .methods = (const NativeSpec[]){{"__new__", type_name##_construct, signature}, {0}},                           \
    }

const TypeSpec enumerate_type = ADAPTER(enumerate, "iterable, start = 0");
const TypeSpec filter_type = ADAPTER(filter, "function, iterable, /");
const TypeSpec map_type = ADAPTER(map, "*arguments");
const TypeSpec zip_type = ADAPTER(zip, "*iterables, strict: bool = False");

/* Its one source is the sentinel, and its function is dropped at the end. */
static Value caller_next(VM *vm, Value self) {
    Value function = value_retain(as_adapter(self)->state);
    if (value_is_empty(function))
        return VALUE_EMPTY;
    Value item = after_releasing(vm, function, call_for_item(vm, function, NULL, 0));
    if (!value_is_empty(item) && value_equal(vm, as_adapter(self)->sources[0], item) == 0)
        return item;
    if (!vm_failed(vm))
        value_replace(vm, &as_adapter(self)->state, VALUE_EMPTY);
    return after_releasing(vm, item, VALUE_EMPTY);
}

static const TypeSpec caller_type = {
    .name = "callable_iterator",
    .size = sizeof(Adapter),
    .flags = TYPE_FINAL,
    .slots = {.traverse = adapter_traverse, .next = caller_next},
};

NATIVE(builtin_iter) {
    if (value_is_empty(args[1]))
        return value_iterate(vm, args[0]);
    if (!value_is_callable(vm, args[0]))
        return vm_raise(vm, TypeError, "iter(v, w): v must be callable");
    Adapter *caller = object_new_sized(vm, &caller_type, sizeof(Value));
    if (caller) {
        caller->state = value_retain(args[0]);
        caller->sources[caller->count++] = value_retain(args[1]);
    }
    return value_object(caller);
}

NATIVE(builtin_next) {
    if (!value_is_iterator(vm, args[0]))
        return vm_raise(vm, TypeError, "'%s' object is not an iterator", value_type_name(vm, args[0]));
    /* These two ways keep the StopIteration that was raised, with its value. */
    if (value_is_empty(args[1]) && value_is_exactly(args[0], &generator_type))
        return generator_send(vm, args[0], VALUE_NONE);
    if (value_is_empty(args[1]) && OVERRIDES(args[0].object->type, __next__))
        return value_call_special(vm, args[0], NAME(vm, __next__), NULL, 0);
    Value item = value_next(vm, args[0]);
    if (!value_is_empty(item) || vm_failed(vm))
        return item;
    return value_is_empty(args[1]) ? vm_raise_with(vm, StopIteration, VALUE_EMPTY) : value_retain(args[1]);
}

const NativeSpec iteration_builtins[] = {
    {"iter", builtin_iter, "object, sentinel = _, /"},
    {"next", builtin_next, "iterator, default = _, /"},
    {0},
};
