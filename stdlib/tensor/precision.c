/* A formula on 16-bit floats computes in float32, and rounds once.
 *
 * `widening(formula)` is a callable that looks through its arguments, and through the tuples and lists among them. If
 * no tensor there is of a 16-bit float, it only passes the call on. Otherwise the formula gets float32 copies of those,
 * and its float32 results are rounded back. */
#include "stdlib/tensor/bindings.h"

#include "vm/object/layout.h"

enum { MAX_NESTING = 4 }; /* Sequences that lie deeper are data, such as a list of lists of numbers. */

typedef struct Widening {
    Object header;
    Value formula;
    bool like_first; /* Results take the dtype of the first float operand, whatever the others have. */
} Widening;

/* The dtypes of the float and complex tensors among the arguments. */
typedef struct Survey {
    bool found, mixed, has_narrow;
    Dtype first;
} Survey;

static bool is_narrow(Dtype dtype) {
    return dtype == DTYPE_FLOAT16 || dtype == DTYPE_BFLOAT16;
}

static bool is_plain_sequence(Value value, int depth) {
    return value.tag == TAG_OBJECT && depth < MAX_NESTING &&
           (value.object->type->exact == &tuple_type || value.object->type->exact == &list_type);
}

static bool survey_value(VM *vm, Value value, int depth, Survey *survey) {
    if (value_is_array(value)) {
        const Variable *variable = array_variable(vm, value);
        if (!variable)
            return false;
        Dtype dtype = variable_dtype(variable);
        if (dtype_kind(dtype) < KIND_FLOAT)
            return true;
        survey->first = survey->found ? survey->first : dtype;
        survey->found = true;
        survey->mixed |= dtype != survey->first;
        survey->has_narrow |= is_narrow(dtype);
        return true;
    }
    for (size_t i = 0; is_plain_sequence(value, depth) && i < sequence_items(value).count; i++) {
        Value item = value_retain(sequence_items(value).items[i]);
        bool surveyed = survey_value(vm, item, depth + 1, survey);
        value_release(vm, item);
        if (!surveyed)
            return false;
    }
    return true;
}

static Value convert(VM *vm, Value value, int depth, Dtype target);

/* Appends each item of a tuple or a list to `converted`. */
static bool convert_items(VM *vm, Value sequence, int depth, Dtype target, List *converted) {
    for (size_t i = 0; i < sequence_items(sequence).count; i++) {
        Value item = value_retain(sequence_items(sequence).items[i]);
        bool appended = list_append_owned(vm, converted, convert(vm, item, depth, target));
        value_release(vm, item);
        if (!appended)
            return false;
    }
    return true;
}

/* With float32 as `target`, 16-bit floats are widened. With a 16-bit one, float32 is rounded. */
static Value convert(VM *vm, Value value, int depth, Dtype target) {
    if (value_is_array(value)) {
        const Variable *variable = array_variable(vm, value);
        if (!variable)
            return VALUE_EMPTY;
        Dtype dtype = variable_dtype(variable);
        bool changes = is_narrow(target) ? dtype == DTYPE_FLOAT32 : is_narrow(dtype);
        return changes ? array_cast(vm, value, target) : value_retain(value);
    }
    if (!is_plain_sequence(value, depth))
        return value_retain(value);
    List *items = list_new(vm, sequence_items(value).count);
    Value result = VALUE_EMPTY;
    if (items && convert_items(vm, value, depth + 1, target, items))
        result = value_is(value, &list_type) ? value_retain(value_object(items))
                                             : tuple_from_iterable(vm, value_object(items));
    object_release(vm, items);
    return result;
}

static Value call_widened(VM *vm, Value self, const Value *args, size_t count, const Tuple *keywords, bool may_round) {
    const Widening *widening = (const Widening *)self.object;
    size_t total = count + (keywords ? keywords->count : 0);
    Survey survey = {0};
    for (size_t i = 0; i < total; i++)
        if (args[i].tag == TAG_OBJECT && !survey_value(vm, args[i], 0, &survey))
            return VALUE_EMPTY;
    if (LIKELY(!survey.has_narrow))
        return value_call(vm, widening->formula, args, count, keywords);

    List *wide = list_new(vm, total);
    bool widened = wide;
    for (size_t i = 0; widened && i < total; i++)
        widened = list_append_owned(vm, wide, convert(vm, args[i], 0, DTYPE_FLOAT32));
    Value result = widened ? value_call(vm, widening->formula, wide->items, count, keywords) : VALUE_EMPTY;
    object_release(vm, wide);
    bool rounds = may_round && is_narrow(survey.first) && (widening->like_first || !survey.mixed);
    if (rounds && !value_is_empty(result))
        value_replace(vm, &result, convert(vm, result, 0, survey.first));
    return result;
}

/* Under automatic mixed precision these are the formulas that stay in float32: nothing narrows in them or after. */
NATIVE(widening_call) {
    Autocast autocast = autocast_pause(vm_runtime(vm));
    Value result = call_widened(vm, self, args, count, keywords, !autocast.is_on);
    vm_runtime(vm)->autocast = autocast;
    return result;
}

static void widening_traverse(Object *self, Visitor *visitor) {
    visit_value(visitor, &((Widening *)self)->formula);
}

static const char *const borrowed_names[] = {"__name__", "__qualname__", "__module__", "__doc__"};

GETTER(get_borrowed) {
    Str *name = vm_intern_text(vm, borrowed_names[vm->variant]);
    return name ? value_get_attribute(vm, ((Widening *)self.object)->formula, name) : VALUE_EMPTY;
}

GETTER(get_wrapped) {
    return value_retain(((Widening *)self.object)->formula);
}

static const GetterSpec getters[] = {
    {"__name__", get_borrowed, NULL, 0},   {"__qualname__", get_borrowed, NULL, 1},
    {"__module__", get_borrowed, NULL, 2}, {"__doc__", get_borrowed, NULL, 3},
    {"__wrapped__", get_wrapped},          {0},
};

static const TypeSpec widening_type = {
    .name = "_tensor.Widening",
    .size = sizeof(Widening),
    .flags = TYPE_FINAL | TYPE_HAS_DICT,
    .slots = {.traverse = widening_traverse, .call = widening_call, .bind = bind_as_method},
    .getters = getters,
};

NATIVE(widening_new) {
    Widening *widening = object_new(vm, &widening_type);
    if (widening) {
        widening->formula = value_retain(args[0]);
        widening->like_first = args[1].integer;
    }
    return value_object(widening);
}

static bool read_narrow(VM *vm, Value given, Dtype *narrow) {
    return value_to_dtype(vm, given, narrow) &&
           (is_narrow(*narrow) ||
            vm_fail(vm, ValueError, "autocast: expected a 16-bit float, not %s", dtype_name(*narrow)));
}

typedef enum AutocastOf { OF_DEVICE_IN_USE, OF_CPU, OF_GPU } AutocastOf;

static Autocast *autocast_of(VM *vm, AutocastOf device) {
    Runtime *runtime = vm_runtime(vm);
    AutocastOf idle = runtime->device == runtime->cpu ? OF_GPU : OF_CPU;
    return device == idle ? &tensor_state(vm)->idle_autocast : &runtime->autocast;
}

static Value autocast_value(VM *vm, const Autocast *autocast) {
    return autocast->is_on ? dtype_value(vm, autocast->narrow) : VALUE_NONE;
}

NATIVE(autocast_dtype) {
    AutocastOf device = value_is_none(args[0]) ? OF_DEVICE_IN_USE : args[0].integer ? OF_GPU : OF_CPU;
    return autocast_value(vm, autocast_of(vm, device));
}

NATIVE(switch_autocast) {
    Autocast *held = autocast_of(vm, (AutocastOf)vm->variant), wanted = {!value_is_none(args[0])};
    if (wanted.is_on && !read_narrow(vm, args[0], &wanted.narrow))
        return VALUE_EMPTY;
    Value was = autocast_value(vm, held);
    if (!value_is_empty(was))
        *held = wanted;
    return was;
}

NATIVE(autocast) {
    Runtime *runtime = vm_runtime(vm);
    Dtype narrow;
    if (!read_narrow(vm, args[0], &narrow))
        return VALUE_EMPTY;
    Autocast outer = runtime->autocast;
    runtime->autocast = (Autocast){true, narrow};
    Value result = value_call(vm, args[1], NULL, 0, NULL);
    runtime->autocast = outer;
    return result;
}

const NativeSpec precision_functions[] = {
    {"autocast", autocast, "dtype, function: callable"},
    {"autocast_dtype", autocast_dtype, "of_gpu: bool? = None"},
    {"switch_autocast", switch_autocast, "dtype", NATIVE_PLAIN, OF_DEVICE_IN_USE},
    {"switch_cpu_autocast", switch_autocast, "dtype", NATIVE_PLAIN, OF_CPU},
    {"switch_gpu_autocast", switch_autocast, "dtype", NATIVE_PLAIN, OF_GPU},
    {"widening", widening_new, "formula: callable, like_first: bool = False"},
    {0},
};
