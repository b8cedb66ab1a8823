/* The `_debugging` module: what `pdb`, `pytest` and export need of the VM. */
#include "vm/interpreter/frame.h"
#include "vm/interpreter/tracing.h"

static List **replaced_values(Module *module) {
    return (List **)module->state;
}

NATIVE(debugging_trace) {
    vm_trace(vm, value_is_none(args[0]) ? VALUE_EMPTY : args[0]);
    return VALUE_NONE;
}

NATIVE(debugging_trace_tests) {
    return vm_call_tracing_tests(vm, args[0], args[1]);
}

/* The old value is kept until the VM closes, since a step that is under way may have borrowed it. */
NATIVE(debugging_assign) {
    Frame *frame = frame_of_record(vm, args[0]);
    Value *place = frame && !value_is_exactly(args[2], &cell_type) ? frame_variable(frame, as_str(args[1])) : NULL;
    if (place && place->tag == TAG_OBJECT && !list_append(vm, *replaced_values((Module *)self.object), *place))
        return VALUE_EMPTY;
    if (place)
        value_replace(vm, place, value_retain(args[2]));
    return value_bool(place);
}

NATIVE(debugging_first_line) {
    if (!value_is(args[0], &code_type))
        return vm_raise(vm, TypeError, "expected code, not %s", value_type_name(vm, args[0]));
    Code *code = (Code *)args[0].object;
    if (!code_load(vm, code))
        return VALUE_EMPTY;
    uint32_t first = 0;
    while (step_opcode(&code->steps[first]) == OP_MAKE_CELL)
        first++;
    return value_int(code_span(code, first).line);
}

NATIVE(debugging_keep_locals) {
    vm->keeps_locals = true;
    return VALUE_NONE;
}

NATIVE(debugging_show_assertions) {
    vm->shows_assertions = args[0].integer;
    return VALUE_NONE;
}

static bool initialize(VM *vm, Module *module) {
    return (*replaced_values(module) = list_new(vm, 0)) != NULL;
}

static void finish(VM *vm, Module *module) {
    object_release(vm, *replaced_values(module));
}

const ModuleSpec debugging_module = {
    .name = "_debugging",
    .functions = (const NativeSpec[]){{"trace", debugging_trace, "tracer: callable?"},
                                      {"trace_tests", debugging_trace_tests, "function: callable, tracer: callable"},
                                      {"assign", debugging_assign, "frame, name: str, value"},
                                      {"first_line", debugging_first_line, "code"},
                                      {"keep_locals", debugging_keep_locals, ""},
                                      {"show_assertions", debugging_show_assertions, "shows: bool"},
                                      {0}},
    .initialize = initialize,
    .state_size = sizeof(List *),
    .finish = finish,
};
