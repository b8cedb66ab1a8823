/* The module `_observer`, which gathers what `--dump-graph`, `--profile` and a script's profiler show.
 * Its hooks run in the middle of an operation, so they run no script code, and drop what they cannot store. */
#include "stdlib/tensor/array.h"

#include <time.h>

enum { EVENT_LIMIT = 1000000 };

typedef struct Observer {
    Object header;
    Dict *places; /* A (file, line) for each Site that has been seen, since its code may be gone by the end. */
    Dict *totals, *graphs, *steps;
    List *events;
    List *rows, *numbers; /* Of the graph that is being described. */
    Value last_graph;
} Observer;

static void observer_traverse(Object *object, Visitor *visitor) {
    Observer *self = (Observer *)object;
    visit_object(visitor, &self->places);
    visit_object(visitor, &self->totals);
    visit_object(visitor, &self->graphs);
    visit_object(visitor, &self->steps);
    visit_object(visitor, &self->events);
    visit_object(visitor, &self->rows);
    visit_object(visitor, &self->numbers);
    visit_value(visitor, &self->last_graph);
}

static const TypeSpec observer_type = {"observer", .size = sizeof(Observer), .slots.traverse = observer_traverse};

static Value place_of(VM *vm, const Observer *observer, Site site) {
    Value key = value_int(site ?: vm_site(vm)), place = value_retain(dict_get(vm, observer->places, key));
    if (!value_is_empty(place))
        return place;
    const char *filename;
    SourceSpan span;
    if (!key.integer || !vm_locate_site(vm, key.integer, &filename, &span))
        filename = "<library>", span.line = 0;
    place =
        TUPLE_OF_OWNED(vm, str_decode(vm, filename, strlen(filename), NULL, "surrogateescape"), value_int(span.line));
    (void)(!value_is_empty(place) && dict_set(vm, observer->places, key, place));
    return place;
}

/* Consumes `key`, and adds to its (count, sum). */
static void tally(VM *vm, Dict *tallies, Value key, double amount) {
    if (value_is_empty(key))
        return;
    Value old = dict_get(vm, tallies, key);
    const Value *parts = value_is_empty(old) ? (Value[]){value_int(0), value_float(0)} : as_tuple(old)->items;
    Value sum = TUPLE_OF_OWNED(vm, value_int(parts[0].integer + 1), value_float(parts[1].number + amount));
    (void)(!value_is_empty(sum) && dict_set(vm, tallies, key, sum));
    value_release(vm, sum);
    value_release(vm, key);
}

static void note_kernel(void *owner, const char *kernel, Site site, double seconds) {
    VM *vm = ((TensorState *)owner)->vm;
    const Observer *observer = (Observer *)((TensorState *)owner)->observer;
    if (!observer || vm_failed(vm))
        return;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    Value key = TUPLE_OF_OWNED(vm, str_from_text(vm, kernel), place_of(vm, observer, site));
    if (observer->events && observer->events->count < EVENT_LIMIT)
        (void)!list_append_owned(vm, observer->events,
                                 TUPLE_OF_OWNED(vm, value_retain(key),
                                                value_float(now.tv_sec + now.tv_nsec * 1e-9 - seconds),
                                                value_float(seconds)));
    tally(vm, observer->totals, key, seconds);
    vm_clear_exception(vm);
}

/* Graphs that differ only in their numbers are kept once, with the numbers of the first. */
static void finish_graph(VM *vm, Observer *observer) {
    const List *rows = observer->rows, *numbers = observer->numbers;
    Value key = TUPLE_OF_OWNED(vm, tuple_from_array(vm, rows->items, rows->count), place_of(vm, observer, 0));
    Value known = value_is_empty(key) ? key : value_retain(dict_get(vm, observer->graphs, key));
    if (value_is_empty(known) && !vm_failed(vm)) {
        known = TUPLE_OF_OWNED(vm, value_int(observer->graphs->count + 1),
                               tuple_from_array(vm, numbers->items, numbers->count));
        (void)(!value_is_empty(known) && dict_set(vm, observer->graphs, key, known));
    }
    if (!vm_failed(vm)) {
        Value number = as_tuple(known)->items[0];
        tally(vm, observer->steps, TUPLE_OF_OWNED(vm, observer->last_graph, number), 0);
        observer->last_graph = number;
    }
    value_release(vm, known);
    value_release(vm, key);
    list_clear(vm, observer->rows);
    list_clear(vm, observer->numbers);
}

static void note_node(void *owner, const DumpedNode *node) {
    VM *vm = ((TensorState *)owner)->vm;
    Observer *observer = (Observer *)((TensorState *)owner)->observer;
    if (!observer || vm_failed(vm))
        return;
    if (!node)
        finish_graph(vm, observer);
    else if (list_append_owned(vm, observer->numbers, str_from_text(vm, node->numbers)))
        (void)!list_append_owned(vm, observer->rows,
                                 TUPLE_OF_OWNED(vm, value_int(node->number), value_int(node->kernel),
                                                str_from_text(vm, node->name), str_from_text(vm, node->type),
                                                str_from_text(vm, node->operands), value_bool(node->is_kept),
                                                str_from_text(vm, node->rewritten_from ?: ""),
                                                node->site ? place_of(vm, observer, node->site) : VALUE_NONE));
    vm_clear_exception(vm);
}

static Observer *observer_of(const VM *vm) {
    return (Observer *)tensor_state(vm)->observer;
}

NATIVE(watch_graphs) {
    vm_runtime(vm)->hooks.dump = note_node;
    return VALUE_NONE;
}

NATIVE(watch_kernels) {
    if (args[0].integer && !observer_of(vm)->events && !(observer_of(vm)->events = list_new(vm, 0)))
        return VALUE_EMPTY;
    bool was_watching = vm_runtime(vm)->hooks.ran != NULL;
    vm_runtime(vm)->hooks.ran = note_kernel;
    return value_bool(was_watching);
}

NATIVE(forget_kernels) {
    Observer *observer = observer_of(vm);
    vm_runtime(vm)->hooks.ran = NULL;
    dict_clear(vm, observer->totals);
    if (observer->events)
        list_clear(vm, observer->events);
    return VALUE_NONE;
}

NATIVE(seen_graphs) {
    const Observer *observer = observer_of(vm);
    return TUPLE_OF_OWNED(vm, value_object(dict_copy(vm, observer->graphs)),
                          value_object(dict_copy(vm, observer->steps)));
}

NATIVE(seen_kernels) {
    const Observer *observer = observer_of(vm);
    return TUPLE_OF_OWNED(vm, value_object(dict_copy(vm, observer->totals)), value_or_none(observer->events));
}

static bool initialize(VM *vm, Module *module UNUSED) {
    value_release(vm, vm_import(vm, "_tensor"));
    if (!vm_failed(vm) && !vm->runtime)
        return vm_fail(vm, ImportError, "the built-in module _tensor has been replaced");
    if (vm_failed(vm) || observer_of(vm))
        return !vm_failed(vm);
    Observer *self = object_new(vm, &observer_type);
    if (self && (self->places = dict_new(vm)) && (self->totals = dict_new(vm)) && (self->graphs = dict_new(vm)) &&
        (self->steps = dict_new(vm)) && (self->rows = list_new(vm, 0)) && (self->numbers = list_new(vm, 0))) {
        self->last_graph = value_int(0);
        tensor_state(vm)->observer = &self->header;
        return true;
    }
    object_release(vm, self);
    return false;
}

const ModuleSpec observer_module = {
    .name = "_observer",
    .functions = (const NativeSpec[]){{"watch_graphs", watch_graphs, ""},
                                      {"watch_kernels", watch_kernels, "with_events: bool"},
                                      {"forget_kernels", forget_kernels, ""},
                                      {"seen_graphs", seen_graphs, ""},
                                      {"seen_kernels", seen_kernels, ""},
                                      {0}},
    .initialize = initialize,
};
