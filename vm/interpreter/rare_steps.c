/* The steps that the interpreter's loop leaves to a call: they run seldom, or do much work each time. */
#include "vm/interpreter/frame.h"
#include "vm/interpreter/import.h"

Value vm_raise_undefined(VM *vm, Str *name) {
    vm_raise(vm, NameError, "name '%s' is not defined", name->bytes);
    exception_annotate(vm, "name", value_or_none(name));
    return VALUE_EMPTY;
}

Value vm_raise_unbound(VM *vm, const Frame *frame, const Step *step) {
    const Code *code = frame->function->code;
    bool is_captured = step->opcode == OP_GET_FREE || step->opcode == OP_DELETE_FREE;
    int32_t operand = step->opcode == OP_CHECK_BOUND ? step->a : step->b;
    const char *name = is_captured ? code_capture(code, (uint32_t)operand).name.bytes
                                   : code->local_names[frame_register(frame, operand) - frame->registers]->bytes;
    name += name[0] == '.';
    if (is_captured || step->flags & AS_FREE)
        return vm_raise(vm, NameError,
                        "cannot access free variable '%s' where it is not associated with a value in enclosing scope",
                        name);
    return vm_raise(vm, UnboundLocalError, "cannot access local variable '%s' where it is not associated with a value",
                    name);
}

static Value namespace_of(const Frame *frame) {
    return frame->function->code->info.flags & CODE_NAMESPACE ? frame->registers[0]
                                                              : value_object(frame->function->globals);
}

/* Empty, with no exception pending, if the name is absent. */
static Value find_name(VM *vm, Value names, Str *name) {
    if (value_has_class(names, vm->dict_class))
        return value_retain(dict_get_str(as_dict(names), name));
    Value value = value_get_item(vm, names, value_object(name));
    vm_catch(vm, KeyError);
    return value;
}

static Value get_name(VM *vm, const Frame *frame, Str *name) {
    Value value = find_name(vm, frame->registers[0], name);
    if (!value_is_empty(value) || vm_failed(vm))
        return value;
    if (value_is_empty(value = dict_get_str(frame->function->globals, name)))
        value = find_builtin(vm, frame->function->globals, name);
    return value_is_empty(value) ? vm_raise_undefined(vm, name) : value_retain(value);
}

/* A script's `import` heeds a replaced `__import__`, which is asked for the innermost module. The library's does not.
 */
static Value import_for(VM *vm, const Function *function, Str *name, int32_t level) {
    Value hook = find_builtin(vm, function->globals, NAME(vm, __import__));
    bool is_own = value_is_exactly(hook, &native_type) && !strcmp(((Native *)hook.object)->spec->name, "__import__");
    if (is_own || !function->code->site)
        return import_module(vm, name, level, function->globals);
    if (value_is_empty(hook))
        return vm_raise(vm, ImportError, "__import__ not found");
    value_retain(hook);
    Value names = TUPLE_OF_OWNED(vm, value_or_none(NAME(vm, __name__)));
    Value arguments[] = {value_object(name), value_object(function->globals), VALUE_NONE, names, value_int(level)};
    Value module = value_is_empty(names) ? names : value_call(vm, hook, arguments, COUNT_OF(arguments), NULL);
    return after_releasing(vm, hook, after_releasing(vm, names, module));
}

static bool delete_name(VM *vm, Value names, Str *name, bool quiet) {
    if (value_set_item(vm, names, value_object(name), VALUE_EMPTY))
        return true;
    return vm_catch(vm, KeyError) && (quiet || value_discard(vm, vm_raise_undefined(vm, name)));
}

static bool delete_variable(VM *vm, const Frame *frame, const Step *step, Cell *cell) {
    return value_discard(vm, value_take(&cell->value)) || step->flags & QUIET ||
           value_discard(vm, vm_raise_unbound(vm, frame, step));
}

static bool annotate(VM *vm, Value names, Str *name, Value annotation) {
    Value all = find_name(vm, names, NAME(vm, __annotations__));
    if (value_is_empty(all) && !vm_failed(vm) && !value_is_empty(all = value_object(dict_new(vm))))
        value_set_item(vm, names, value_object(NAME(vm, __annotations__)), all);
    bool done = !vm_failed(vm) && value_set_item(vm, all, value_object(name), annotation);
    value_release(vm, all);
    return done;
}

static bool make_cell(VM *vm, Value *place) {
    Cell *cell = object_new(vm, &cell_type);
    if (cell) {
        cell->value = value_is_empty(*place) ? VALUE_EMPTY : *place;
        *place = value_object(cell);
    }
    return cell != NULL;
}

static Value make_function(VM *vm, const Frame *frame, uint32_t child) {
    Code *code = code_child(vm, frame->function->code, child);
    Function *function = code ? function_new(vm, code, frame->function->globals) : NULL;
    if (!function)
        return VALUE_EMPTY;
    ImageReader reader = code->body;
    for (uint32_t i = 0; i < function->cell_count; i++) {
        Capture capture = image_read_capture(&reader);
        function->cells[i] = object_retain(capture.is_register ? (Cell *)frame->registers[capture.index].object
                                                               : frame->function->cells[capture.index]);
    }
    return value_object(function);
}

static Value make_set(VM *vm, const Value *items, size_t count) {
    Set *set = set_new(vm, &set_type);
    for (size_t i = 0; set && i < count; i++)
        if (!set_add(vm, set, items[i]))
            return after_releasing(vm, value_object(set), VALUE_EMPTY);
    return value_object(set);
}

static Value make_dict(VM *vm, const Value *items, size_t count) {
    Dict *dict = dict_new(vm);
    bool going = dict && (!count || dict_reserve(vm, dict, count / 2));
    for (size_t i = 0; going && i < count; i += 2)
        going = dict_set(vm, dict, items[i], items[i + 1]);
    return going ? value_object(dict) : after_releasing(vm, value_object(dict), VALUE_EMPTY);
}

static Value make_from_run(VM *vm, Opcode opcode, Value *items, size_t count) {
    Value made;
    switch (opcode) {
    case OP_MAKE_SET: made = make_set(vm, items, count); break;
    case OP_MAKE_DICT: made = make_dict(vm, items, count); break;
    case OP_MAKE_SLICE: made = slice_new(vm, items[0], items[1], count == 3 ? items[2] : VALUE_EMPTY); break;
    default: made = str_concatenate_all(vm, items, count); break;
    }
    registers_clear(vm, items, count);
    return made;
}

/* Raises a TypeError that starts with the callee's name, as in "print() argument after ...". */
static bool refuse_for_callee(VM *vm, Value callee, const char *complaint, const char *detail, const char *end) {
    Value name = value_find_attribute(vm, callee, NAME(vm, __qualname__));
    Value module = vm_failed(vm) ? VALUE_EMPTY : value_find_attribute(vm, callee, NAME(vm, __module__));
    bool qualified = value_is_str(name) && value_is_str(module) && !str_equals_text(as_str(module), "builtins");
    if (!vm_failed(vm))
        vm_raise(vm, TypeError, "%s%s%s() %s%s%s", qualified ? as_str(module)->bytes : "", qualified ? "." : "",
                 value_is_str(name) ? as_str(name)->bytes : value_type_name(vm, callee), complaint, detail, end);
    value_release(vm, name);
    value_release(vm, module);
    return false;
}

static bool merge_keywords(VM *vm, Dict *options, Value source, Value callee) {
    if (!value_is_dict(source) && !value_discard(vm, value_find_attribute(vm, source, NAME(vm, keys))))
        return !vm_failed(vm) && refuse_for_callee(vm, callee, "argument after ** must be a mapping, not ",
                                                   value_type_name(vm, source), "");
    Value duplicate = VALUE_EMPTY;
    if (dict_merge(vm, options, source, &duplicate))
        return true;
    if (value_is_str(duplicate))
        refuse_for_callee(vm, callee, "got multiple values for keyword argument '", as_str(duplicate)->bytes, "'");
    else if (!vm_failed(vm))
        vm_raise(vm, TypeError, "keywords must be strings");
    value_release(vm, duplicate);
    return false;
}

/* Makes a tuple of what follows the `*` in a call. */
static bool gather_spread(VM *vm, Value *callee) {
    if (!value_is_iterable(vm, callee[1]))
        return refuse_for_callee(vm, *callee, "argument after * must be an iterable, not ",
                                 value_type_name(vm, callee[1]), "");
    Value tuple = tuple_from_iterable(vm, callee[1]);
    value_replace(vm, &callee[1], tuple);
    return !value_is_empty(tuple);
}

static Value format(VM *vm, Value value, Value spec, uint32_t conversion) {
    Value converted = conversion ? value_convert(vm, value, conversion) : value_retain(value);
    if (value_is_empty(converted))
        return converted;
    return after_releasing(vm, converted, value_format(vm, converted, as_str(spec)->length ? as_str(spec) : NULL));
}

/* Takes what is left of the iterator as the starred list, less the last `after` items, which go beyond it. */
static bool unpack_rest(VM *vm, Value *targets, Value iterator, size_t before, size_t after) {
    if (value_is_empty(targets[before] = list_from_iterable(vm, iterator)))
        return false;
    List *rest = as_list(targets[before]);
    if (rest->count < after)
        return vm_fail(vm, ValueError, "not enough values to unpack (expected at least %zu, got %zu)", before + after,
                       before + rest->count);
    rest->count -= after;
    for (size_t i = 0; i < after; i++)
        targets[before + 1 + i] = rest->items[rest->count + i];
    return true;
}

static bool unpack(VM *vm, const Frame *frame, const Step *step) {
    Value *targets = frame_register(frame, step->a), source = *frame_register(frame, step->b);
    size_t wanted = (size_t)step->c, found = 0;
    bool starred = step->opcode == OP_UNPACK_STAR;
    if (!value_is_iterable(vm, source))
        return vm_fail(vm, TypeError, "cannot unpack non-iterable %s object", value_type_name(vm, source));
    Value iterator = value_iterate(vm, source);
    if (value_is_empty(iterator))
        return false;
    step_spend(vm, frame, step);
    while (found < wanted && !value_is_empty(targets[found] = value_next(vm, iterator)))
        found++;
    if (found < wanted && !vm_failed(vm))
        vm_raise(vm, ValueError, "not enough values to unpack (expected %s%zu, got %zu)", starred ? "at least " : "",
                 wanted + step->d, found);
    else if (found == wanted && starred)
        unpack_rest(vm, targets, iterator, wanted, step->d);
    else if (found == wanted && value_discard(vm, value_next(vm, iterator)))
        vm_raise(vm, ValueError, "too many values to unpack (expected %zu)", wanted);
    value_release(vm, iterator);
    return !vm_failed(vm);
}

static Value raise_from(VM *vm, Value raised, Value cause) {
    ExceptionObject *exception = exception_from_value(vm, raised, "exceptions");
    ExceptionObject *reason =
        exception && !value_is_none(cause) ? exception_from_value(vm, cause, "exception causes") : NULL;
    if (!exception || vm_failed(vm))
        return after_releasing(vm, value_object(exception), VALUE_EMPTY);
    object_assign(vm, &exception->cause, reason);
    object_release(vm, reason);
    exception->suppress_context = true;
    return vm_raise_owned(vm, exception);
}

static bool fail_assertion(VM *vm, const Step *step, const Value *message) {
    vm_raise_with(vm, AssertionError, step->c ? *message : VALUE_EMPTY);
    if (step->d)
        exception_annotate(vm, "_values", value_retain(message[-1]));
    return false;
}

static int exception_matches(VM *vm, Value exception, Value classes) {
    ValueSpan choices = value_is_tuple(classes) ? sequence_items(classes) : (ValueSpan){&classes, 1};
    bool matches = false;
    for (size_t i = 0; i < choices.count; i++) {
        if (!value_is_type(choices.items[i]) || !(as_type(choices.items[i])->flags & TYPE_IS_EXCEPTION))
            return vm_raise(vm, TypeError, "catching classes that do not inherit from BaseException is not allowed"),
                   -1;
        matches |= type_is_subtype(exception.object->type, as_type(choices.items[i]));
    }
    return matches;
}

/* Gives what __enter__ returns, and the bound __exit__ in `*exit`. */
static Value enter_context(VM *vm, Value manager, Value *exit) {
    Type *type = value_type(vm, manager);
    bool has_enter = !value_is_empty(type_lookup(vm, type, NAME(vm, __enter__)));
    Value found = type_lookup(vm, type, NAME(vm, __exit__));
    if (vm_failed(vm))
        return VALUE_EMPTY;
    if (!has_enter || value_is_empty(found))
        return vm_raise(vm, TypeError, "'%s' object does not support the context manager protocol%s",
                        type_message_name(type), has_enter ? " (missed __exit__ method)" : "");
    *exit = descriptor_bind(vm, found, manager, type);
    return value_is_empty(*exit) ? *exit : value_call_special(vm, manager, NAME(vm, __enter__), NULL, 0);
}

static int exit_suppresses(VM *vm, Value exit, Value exception) {
    const Value args[] = {value_or_none(exception.object->type), exception,
                          value_or_none(((ExceptionObject *)exception.object)->traceback)};
    int truth = truth_of_owned(vm, value_call(vm, exit, args, COUNT_OF(args), NULL));
    value_release(vm, args[0]);
    value_release(vm, args[2]);
    return truth;
}

static bool display(VM *vm, Value value) {
    if (value_is_none(value))
        return true;
    Value text = value_repr(vm, value);
    if (value_is_empty(text))
        return false;
    vm_write(vm, STREAM_OUTPUT, as_str(text)->bytes, as_str(text)->length);
    vm_write(vm, STREAM_OUTPUT, "\n", 1);
    value_release(vm, text);
    return dict_set_text(vm, vm->builtins, "_", value_retain(value));
}

#define A (*frame_register(frame, step->a))
#define B (*frame_register(frame, step->b))
#define C (*frame_register(frame, step->c))
#define EITHER_C step_operand_c(frame, step)
#define NAME_C as_str(*(Value *)step_relative(step, step->c))

/* The steps whose result goes to R[a]. */
static Value compute(VM *vm, Frame *frame, Step *step) {
    switch (step_opcode(step)) {
    case OP_GET_NAME: return get_name(vm, frame, NAME_C);
    case OP_POSITIVE: return value_unary(vm, UNARY_POSITIVE, B);
    case OP_INVERT: return value_unary(vm, UNARY_INVERT, B);
    case OP_IN: {
        int found = value_contains(vm, EITHER_C, B);
        return found < 0 ? VALUE_EMPTY : value_bool(found != ((step->flags & NEGATE) != 0));
    }
    case OP_ITERATE: return value_iterate(vm, B);
    case OP_MAKE_SET ... OP_MAKE_STRING: return make_from_run(vm, step->opcode, &B, (size_t)step->c);
    case OP_LIST_TO_TUPLE: return tuple_from_array(vm, as_list(B)->items, as_list(B)->count);
    case OP_FORMAT: return format(vm, B, EITHER_C, step->d);
    case OP_MAKE_FUNCTION: return make_function(vm, frame, (uint32_t)step->b);
    case OP_CLASS_BUILDER:
        if (!vm->class_builder)
            vm->class_builder = native_new(vm, &class_builder, VALUE_NONE).object;
        return value_retain(value_object(vm->class_builder));
    case OP_WITH_ENTER: {
        Value exit = VALUE_EMPTY, manager = value_retain(C);
        step_spend(vm, frame, step);
        Value entered = after_releasing(vm, manager, enter_context(vm, manager, &exit));
        value_replace(vm, &B, exit);
        return entered;
    }
    case OP_IMPORT: return import_for(vm, frame->function, NAME_C, step->b);
    case OP_IMPORT_FROM: return import_from(vm, B, NAME_C);
    default: return vm_raise(vm, SystemError, "unknown opcode %d", step->opcode);
    }
}

/* The steps that have no result. */
static bool perform(VM *vm, Frame *frame, Step *step) {
    switch (step->opcode) {
    case OP_SET_NAME: return value_set_item(vm, frame->registers[0], value_object(NAME_C), A);
    case OP_DELETE_NAME: return delete_name(vm, frame->registers[0], NAME_C, step->flags & QUIET);
    case OP_DELETE_GLOBAL: return delete_name(vm, value_object(frame->function->globals), NAME_C, step->flags & QUIET);
    case OP_MAKE_CELL: return make_cell(vm, &A);
    case OP_DELETE_CELL: return delete_variable(vm, frame, step, (Cell *)B.object);
    case OP_DELETE_FREE: return delete_variable(vm, frame, step, frame->function->cells[step->b]);
    case OP_ANNOTATE: return annotate(vm, namespace_of(frame), NAME_C, A);
    case OP_DELETE_ATTRIBUTE: return value_set_attribute(vm, B, NAME_C, VALUE_EMPTY);
    case OP_DELETE_ITEM: return value_set_item(vm, B, EITHER_C, VALUE_EMPTY);
    case OP_LIST_EXTEND:
        return value_is_iterable(vm, B)
                   ? list_extend(vm, as_list(A), B)
                   : vm_fail(vm, TypeError, "Value after * must be an iterable, not %s", value_type_name(vm, B));
    case OP_SET_ADD: return set_add(vm, as_set(A), B);
    case OP_SET_UPDATE: return set_update(vm, as_set(A), B);
    case OP_DICT_SET: return dict_set(vm, as_dict(A), B, C);
    case OP_DICT_UPDATE: return dict_merge(vm, as_dict(A), B, NULL);
    case OP_MERGE_KEYWORDS: return merge_keywords(vm, as_dict(A), B, C);
    case OP_SET_FUNCTION: return function_set_part(vm, (Function *)A.object, step->c, B);
    case OP_RAISE: return value_discard(vm, vm_raise_value(vm, B));
    case OP_RAISE_FROM: return value_discard(vm, raise_from(vm, B, C));
    case OP_RAISE_ASSERTION: return fail_assertion(vm, step, &B);
    case OP_WITH_EXIT:
        return value_discard(vm, value_call(vm, B, (Value[]){VALUE_NONE, VALUE_NONE, VALUE_NONE}, 3, NULL));
    case OP_IMPORT_STAR: return import_star(vm, B, namespace_of(frame));
    case OP_DISPLAY: return display(vm, B);
    default: return vm_fail(vm, SystemError, "unknown opcode %d", step->opcode);
    }
}

int step_run_rare(VM *vm, Frame *frame, Step *step) {
    Opcode opcode = step_opcode(step);
    if (opcode == OP_CALL_SPREAD)
        return gather_spread(vm, &B) ? 0 : -1;
    if (opcode == OP_UNPACK || opcode == OP_UNPACK_STAR)
        return unpack(vm, frame, step) ? 0 : -1;
    if (opcode_operands[opcode][0] == OPERAND_OUT) {
        Value result = compute(vm, frame, step);
        if (value_is_empty(result))
            return -1;
        if (opcode != OP_WITH_ENTER)
            step_spend(vm, frame, step);
        value_replace(vm, &A, result);
        return 0;
    }
    int answer = opcode == OP_JUMP_IF_MATCH        ? exception_matches(vm, B, C)
                 : opcode == OP_JUMP_IF_SUPPRESSED ? exit_suppresses(vm, B, C)
                                                   : perform(vm, frame, step) - 1;
    if (answer < 0)
        return -1;
    step_spend(vm, frame, step);
    return opcode_operands[opcode][0] == OPERAND_TARGET && answer != ((step->flags & NEGATE) != 0);
}
