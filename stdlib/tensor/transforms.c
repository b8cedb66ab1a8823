/* Gradients and vmap. Each level opens and closes within one native call, so that no script can misnest them. */
#include "stdlib/tensor/bindings.h"

#include "ops/transform/batch.h"
#include "ops/transform/tape.h"

/* ---- Lists of tensors, which own their items. An item may be NULL. ---- */

void tensors_free(VM *vm, Tensors *tensors) {
    for (size_t i = 0; i < tensors->count; i++)
        tensor_release(vm_runtime(vm), tensors->items[i]);
    array_free(&vm->allocator, tensors);
}

/* Consumes `owned`. */
static bool tensors_push_optional(VM *vm, Tensors *tensors, Tensor *owned) {
    if (array_push(&vm->allocator, tensors, owned))
        return true;
    tensor_release(vm_runtime(vm), owned);
    vm_raise_out_of_memory(vm);
    return false;
}

/* The same, where NULL is a failure. */
static bool tensors_push(VM *vm, Tensors *tensors, Tensor *owned) {
    if (!owned)
        raise_runtime_error(vm);
    return owned && tensors_push_optional(vm, tensors, owned);
}

bool tensors_extend(VM *vm, Tensors *tensors, Value iterable, bool optional) {
    Value items = tuple_from_iterable(vm, iterable);
    bool filled = !value_is_empty(items);
    for (size_t i = 0; filled && i < as_tuple(items)->count; i++) {
        Value item = as_tuple(items)->items[i];
        filled = optional && value_is_none(item)
                     ? tensors_push_optional(vm, tensors, NULL)
                     : tensors_push(vm, tensors, value_to_tensor(vm, item, FLAVOUR_DEFAULT, NULL));
    }
    value_release(vm, items);
    return filled;
}

static Flavour flavour_of_items(Value sequence) {
    ValueSpan items = value_is_list_or_tuple(sequence) ? sequence_items(sequence) : (ValueSpan){0};
    return tensor_flavour_of(items.items, items.count);
}

static Value tuple_of_tensors(VM *vm, Flavour flavour, Tensor *const tensors[], size_t count) {
    Tuple *tuple = tuple_new(vm, count);
    for (size_t i = 0; tuple && i < count; i++)
        if (value_is_empty(tuple->items[i] = flavour_wrap(vm, flavour, tensor_retain(tensors[i])))) {
            object_release(vm, tuple);
            return VALUE_EMPTY;
        }
    return value_object(tuple);
}

/* ---- Gradient rules written in scripts ---- */

/* The collector cannot see into the history, and a node may die in the middle of an operation, where no script code may
 * run. So a rule that the history may hold is `kept` in a list, and its function is released by a later sweep. */
typedef struct Rule {
    VM *vm;
    size_t references, input_count, output_count;
    Value function;
    Flavour flavour;
    struct Rule *next, **link; /* NULL unless it is kept. */
} Rule;

static Rule *rule_new(VM *vm, Value function, Flavour flavour, size_t input_count, size_t output_count) {
    Rule *rule = vm_allocate(vm, sizeof *rule);
    if (!rule)
        return NULL;
    *rule = (Rule){vm, 1, input_count, output_count, value_retain(function), flavour};
    if (vm_runtime(vm)->history.state) {
        rule->link = &tensor_state(vm)->kept_rules;
        if ((rule->next = *rule->link))
            rule->next->link = &rule->next;
        *rule->link = rule;
    }
    return rule;
}

static void rule_free(Rule *rule) {
    VM *vm = rule->vm;
    Value function = rule->function;
    vm_deallocate(vm, rule, sizeof *rule);
    value_release(vm, function);
}

void kept_rules_traverse(Visitor *visitor) {
    TensorState *state = tensor_state(visitor->vm);
    /* A visit may release a function, and with it other rules. None is freed before the sweep. */
    bool was_sweeping = state->is_sweeping;
    state->is_sweeping = true;
    for (Rule *rule = state->kept_rules; rule;) {
        visit_value(visitor, &rule->function);
        rule = rule->references > 0 ? rule->next : state->kept_rules;
    }
    for (Rule *rule = state->dead_rules; rule; rule = rule->next)
        visit_value(visitor, &rule->function);
    state->is_sweeping = was_sweeping;
}

void kept_rules_sweep(VM *vm) {
    TensorState *state = tensor_state(vm);
    if (state->is_sweeping)
        return;
    state->is_sweeping = true;
    for (Rule *rule; (rule = state->dead_rules);) {
        state->dead_rules = rule->next;
        rule_free(rule);
    }
    state->is_sweeping = false;
}

static void rule_retain(void *payload) {
    ((Rule *)payload)->references++;
}

static void rule_release(void *payload) {
    Rule *rule = payload;
    if (--rule->references > 0)
        return;
    if (!rule->link) {
        rule_free(rule);
        return;
    }
    if ((*rule->link = rule->next))
        rule->next->link = rule->link;
    rule->next = tensor_state(rule->vm)->dead_rules;
    tensor_state(rule->vm)->dead_rules = rule;
}

static bool rule_call(void *payload, Tensor *const inputs[], Tensor *const outputs[], Tensor *const output_gradients[],
                      Tensor *input_gradients[]) {
    const Rule *rule = payload;
    VM *vm = rule->vm;
    Value arguments = TUPLE_OF_OWNED(vm, tuple_of_tensors(vm, rule->flavour, inputs, rule->input_count),
                                     tuple_of_tensors(vm, rule->flavour, outputs, rule->output_count),
                                     tuple_of_tensors(vm, rule->flavour, output_gradients, rule->output_count));
    Value result =
        value_is_empty(arguments) ? arguments : value_call(vm, rule->function, as_tuple(arguments)->items, 3, NULL);
    Tensors given = {0};
    bool done =
        !value_is_empty(result) && tensors_extend(vm, &given, result, true) &&
        (given.count == rule->input_count ||
         vm_fail(vm, TypeError, "a gradient rule gave %zu gradients for %zu inputs", given.count, rule->input_count));
    for (size_t i = 0; done && i < given.count; i++)
        input_gradients[i] = tensor_retain(given.items[i]);
    tensors_free(vm, &given);
    value_release(vm, result);
    value_release(vm, arguments);
    return done || error_set(&vm_runtime(vm)->error, ERROR_PENDING, "a gradient rule failed");
}

NATIVE(attach) {
    Tensors inputs = {0}, outputs = {0};
    Rule *rule = NULL;
    Value result = VALUE_EMPTY;
    if (tensors_extend(vm, &inputs, args[1], false) && tensors_extend(vm, &outputs, args[2], false) &&
        (rule = rule_new(vm, args[0], flavour_of_items(args[2]), inputs.count, outputs.count))) {
        Foreign foreign = {rule_call, rule_retain, rule_release, rule};
        result = tape_attach(vm_runtime(vm), &foreign, inputs.count, inputs.items, outputs.count, outputs.items)
                     ? tuple_of_tensors(vm, rule->flavour, outputs.items, outputs.count)
                     : raise_runtime_error(vm);
        rule_release(rule);
    }
    tensors_free(vm, &inputs);
    tensors_free(vm, &outputs);
    return result;
}

Tensor *followed_value(VM *vm, Value value) {
    if (value_is_tensor(value))
        return array_value(vm, value);
    vm_raise(vm, TypeError, "only a Tensor has a gradient, not %s", value_type_name(vm, value));
    return NULL;
}

NATIVE(add_hook) {
    const Tensor *tensor = followed_value(vm, args[1]);
    Rule *rule = tensor ? rule_new(vm, args[0], tensor_flavour(args[1]), 1, 1) : NULL;
    if (!rule)
        return VALUE_EMPTY;
    bool added = tape_add_hook(vm_runtime(vm), &(Foreign){rule_call, rule_retain, rule_release, rule}, tensor);
    rule_release(rule);
    return added ? VALUE_NONE : raise_runtime_error(vm);
}

static bool pass_gradient(void *payload UNUSED, Tensor *const inputs[] UNUSED, Tensor *const outputs[] UNUSED,
                          Tensor *const output_gradients[], Tensor *input_gradients[]) {
    input_gradients[0] = tensor_retain(output_gradients[0]);
    return true;
}

static void keep_nothing(void *payload UNUSED) {}

Tensor *tensor_in_place_of(Runtime *runtime, Tensor *old, Tensor *value) {
    static const Foreign rule = {pass_gradient, keep_nothing, keep_nothing};
    Tensor *result = old ? tensor_detach(runtime, value) : NULL;
    if (!result || !tensor_is_watched(runtime, old) || tape_attach(runtime, &rule, 1, &old, 1, &result))
        return result;
    tensor_release(runtime, result);
    return NULL;
}

/* ---- Tapes ---- */

typedef struct TapeObject {
    Object header;
    Tape *tape;            /* NULL once it has been run for the last time. */
    Tensors inputs;        /* No two are the same. */
    Array(size_t) results; /* For each gradient that was asked for, its place in `inputs`. */
    Flavour flavour;       /* Of the tensors that it follows. */
    bool busy;
} TapeObject;

static void visit_rule(void *payload, void *visitor) {
    Rule *rule = payload;
    /* A rule that several tapes hold has one reference to its function, which none of them can answer for. */
    if (rule && rule->references == 1 && !rule->link)
        visit_value(visitor, &rule->function);
}

static void tape_object_traverse(Object *self, Visitor *visitor) {
    const TapeObject *object = (TapeObject *)self;
    if (object->tape && !object->busy)
        tape_traverse(object->tape, visit_rule, visitor);
}

static void tape_object_clear(VM *vm, Object *self) {
    TapeObject *object = (TapeObject *)self;
    Tape *tape = object->tape;
    object->tape = NULL;
    tensors_free(vm, &object->inputs);
    array_free(&vm->allocator, &object->results);
    if (tape)
        tape_free(vm_runtime(vm), tape);
}

static Value run_backward(VM *vm, TapeObject *object, const Tensors *outputs, const Tensors *seeds, bool last) {
    Tensors gradients = {0};
    size_t count = object->inputs.count;
    if (!array_reserve(&vm->allocator, &gradients, count))
        return vm_raise_out_of_memory(vm);
    Pullback pullback = {outputs->count,       outputs->items,  seeds->items, count,
                         object->inputs.items, gradients.items, last};
    object->busy = true;
    Tuple *result = NULL;
    Autocast autocast = autocast_pause(vm_runtime(vm)); /* Gradients follow the dtypes of the forward pass. */
    bool pulled = tape_backward(vm_runtime(vm), object->tape, &pullback);
    vm_runtime(vm)->autocast = autocast;
    if (pulled) {
        gradients.count = count;
        result = tuple_new(vm, object->results.count);
    }
    for (size_t i = 0; result && i < result->count; i++)
        if (value_is_empty(result->items[i] = flavour_wrap(vm, object->flavour,
                                                           tensor_retain(gradients.items[object->results.items[i]])))) {
            object_release(vm, result);
            result = NULL;
        }
    if (!result)
        raise_runtime_error(vm);
    object->busy = false;
    tensors_free(vm, &gradients);
    if (last)
        tape_object_clear(vm, &object->header);
    return value_object(result);
}

NATIVE(tape_object_backward) {
    TapeObject *object = (TapeObject *)self.object;
    Tensors outputs = {0}, seeds = {0};
    Value result = VALUE_EMPTY;
    if (tensors_extend(vm, &outputs, args[0], false) &&
        (value_is_none(args[1]) || tensors_extend(vm, &seeds, args[1], true))) {
        if (!object->tape || object->busy)
            vm_raise(vm, RuntimeError, "this gradient is being computed, or its tape has been released");
        else if (!value_is_none(args[1]) && seeds.count != outputs.count)
            vm_raise(vm, ValueError, "%zu sensitivities were given for %zu outputs", seeds.count, outputs.count);
        else
            result = run_backward(vm, object, &outputs, &seeds, args[2].integer);
    }
    tensors_free(vm, &outputs);
    tensors_free(vm, &seeds);
    return result;
}

static const NativeSpec tape_methods[] = {
    {"backward", tape_object_backward, "outputs, seeds = None, last: bool = True"}, {0}};

const TypeSpec tape_type = {
    .name = "_tensor.Tape",
    .size = sizeof(TapeObject),
    .flags = TYPE_FINAL,
    .slots = {.traverse = tape_object_traverse, .destroy = tape_object_clear},
    .methods = tape_methods,
};

static bool add_result(VM *vm, TapeObject *object, size_t input) {
    if (array_push(&vm->allocator, &object->results, input))
        return true;
    vm_raise_out_of_memory(vm);
    return false;
}

/* A new input of the tape, borrowed. */
static Tensor *watch(VM *vm, TapeObject *object, Tensor *value) {
    Tensor *watched = value ? tape_watch(vm_runtime(vm), object->tape, value) : NULL;
    return tensors_push(vm, &object->inputs, watched) && add_result(vm, object, object->inputs.count - 1) ? watched
                                                                                                          : NULL;
}

static bool substitute(VM *vm, Value tensor, Tensor *watched) {
    if (watched && variable_substitute(vm_runtime(vm), &((ArrayObject *)tensor.object)->variable, watched))
        return true;
    raise_runtime_error(vm);
    return false;
}

/* A plain Tensor is replaced, so that each argument has a gradient of its own. An instance of a subclass, such as a
 * Parameter, stays itself where it first appears, so that it keeps its attributes and can be written to. */
static bool watch_arguments(VM *vm, TapeObject *object, Tuple *arguments, const Tuple *positions) {
    for (size_t i = 0; i < positions->count; i++) {
        Value position = positions->items[i];
        if (position.tag != TAG_INT || (uint64_t)position.integer >= arguments->count)
            return vm_fail(vm, IndexError, "a gradient position is out of range for %zu arguments", arguments->count);
        if (!watch(vm, object, followed_value(vm, arguments->items[position.integer])))
            return false;
    }
    for (size_t i = 0; i < positions->count; i++) {
        Value *argument = &arguments->items[positions->items[i].integer];
        Tensor *watched = object->inputs.items[i], *value = array_value(vm, *argument);
        if (!value)
            return false;
        if (value_is_parameter(vm, *argument) && value->level != watched->level) {
            if (!substitute(vm, *argument, watched))
                return false;
            continue;
        }
        Value replacement = flavour_wrap(vm, tensor_flavour(*argument), tensor_retain(watched));
        if (value_is_empty(replacement))
            return false;
        value_replace(vm, argument, replacement);
    }
    return true;
}

static bool watch_parameter(VM *vm, TapeObject *object, Value parameter) {
    Tensor *value = followed_value(vm, parameter);
    if (value && object->inputs.count && value->level == object->inputs.items[0]->level)
        for (size_t i = 0; i < object->inputs.count; i++)
            if (object->inputs.items[i] == value)
                return add_result(vm, object, i);
    return substitute(vm, parameter, watch(vm, object, value));
}

static Value call_recorded(VM *vm, TapeObject *object, const Value *args, Tuple *arguments) {
    const Tuple *parameters = as_tuple(args[4]);
    bool watched = watch_arguments(vm, object, arguments, as_tuple(args[3]));
    for (size_t i = 0; watched && i < parameters->count; i++)
        watched = watch_parameter(vm, object, parameters->items[i]);
    if (!watched)
        return VALUE_EMPTY;
    return value_call_with_dict(vm, args[0], arguments->items, arguments->count,
                                value_is_none(args[2]) ? NULL : as_dict(args[2]));
}

NATIVE(record) {
    const Tuple *given = as_tuple(args[1]);
    Tuple *arguments = tuple_new(vm, given->count);
    TapeObject *object = arguments ? object_new(vm, &tape_type) : NULL;
    Value output = VALUE_EMPTY;
    if (object && (object->tape = tape_begin(vm_runtime(vm)))) {
        for (size_t i = 0; i < given->count; i++)
            arguments->items[i] = value_retain(given->items[i]);
        object->flavour = flavour_of_items(as_tuple(args[4])->count ? args[4] : args[1]);
        object->busy = true;
        output = call_recorded(vm, object, args, arguments);
        tape_end(vm_runtime(vm), object->tape);
        object->busy = false;
    }
    if (value_is_empty(output))
        raise_runtime_error(vm);
    object_release(vm, arguments);
    return TUPLE_OF_OWNED(vm, output, value_object(object));
}

NATIVE(is_watched) {
    if (!value_is_tensor(args[0]) || !vm_runtime(vm)->level)
        return VALUE_FALSE;
    const Tensor *value = array_value(vm, args[0]);
    return value ? value_bool(tensor_is_watched(vm_runtime(vm), value)) : VALUE_EMPTY;
}

NATIVE(is_batched) {
    if (!value_is_array(args[0]))
        return VALUE_FALSE;
    const Tensor *value = array_value(vm, args[0]);
    if (!value)
        return VALUE_EMPTY;
    while (value && !value->batched)
        value = value->beneath;
    return value_bool(value);
}

NATIVE(is_transforming) {
    return value_bool(runtime_is_transforming(vm_runtime(vm)));
}

NATIVE(pause_tapes) {
    tapes_pause(vm_runtime(vm), args[0].integer);
    return VALUE_NONE;
}

NATIVE(recomputed) {
    if (!tapes_begin_recomputing(vm_runtime(vm)))
        return raise_runtime_error(vm);
    Value result = value_call(vm, args[0], args + 1, count - 1, NULL);
    tapes_end_recomputing(vm_runtime(vm));
    return result;
}

/* ---- vmap ---- */

typedef Tensor *Crossing(Runtime *runtime, Batch *batch, Tensor *tensor, int64_t axis);

/* Takes tensors into or out of the batch, each along its axis. */
static Value cross(VM *vm, Batch *batch, Crossing *crossing, Value items, Value axes) {
    Tensors tensors = {0}, crossed = {0};
    bool done = tensors_extend(vm, &tensors, items, false) &&
                ((value_is_tuple(axes) && as_tuple(axes)->count == tensors.count) ||
                 vm_fail(vm, ValueError, "vmap: each tensor needs one axis"));
    for (size_t i = 0; done && i < tensors.count; i++) {
        int64_t axis;
        done = value_to_int(vm, as_tuple(axes)->items[i], &axis) &&
               tensors_push(vm, &crossed, crossing(vm_runtime(vm), batch, tensors.items[i], axis));
    }
    Value result = done ? tuple_of_tensors(vm, flavour_of_items(items), crossed.items, crossed.count) : VALUE_EMPTY;
    tensors_free(vm, &tensors);
    tensors_free(vm, &crossed);
    return result;
}

NATIVE(run_batched) {
    Batch *batch = batch_begin(vm_runtime(vm), args[3].integer, args[4].integer);
    if (!batch)
        return raise_runtime_error(vm);
    Value examples = cross(vm, batch, batch_enter, args[1], args[2]), result = VALUE_EMPTY;
    Value pair = value_is_empty(examples)
                     ? examples
                     : value_call(vm, args[0], as_tuple(examples)->items, as_tuple(examples)->count, NULL);
    if (value_is_tuple(pair) && as_tuple(pair)->count == 2)
        result = cross(vm, batch, batch_leave, as_tuple(pair)->items[0], as_tuple(pair)->items[1]);
    else if (!value_is_empty(pair))
        vm_raise(vm, TypeError, "vmap: expected outputs and their axes");
    batch_end(vm_runtime(vm), batch);
    value_release(vm, pair);
    value_release(vm, examples);
    return result;
}

const NativeSpec transform_functions[] = {
    {"record", record, "function: callable, args: tuple, options: dict?, positions: tuple, parameters: tuple"},
    {"attach", attach, "rule: callable, inputs, outputs"},
    {"add_hook", add_hook, "rule: callable, x"},
    {"recomputed", recomputed, "function: callable, *args"},
    {"is_watched", is_watched, "x"},
    {"is_batched", is_batched, "x"},
    {"is_transforming", is_transforming, ""},
    {"pause_tapes", pause_tapes, "paused: bool"},
    {"batch", run_batched, "function: callable, inputs, axes: tuple, size: int, draws_apart: bool = False"},
    {0},
};
