#include "vm/interpreter/tracing.h"

#include "vm/interpreter/frame.h"

static bool returns(const Step *step) {
    return step_opcode(step) == OP_RETURN || step_opcode(step) == OP_RETURN_CONSTANT;
}

/* NULL if the step is no test. None of these reads its own opcode's TRAP, so they stay armed as they run. */
static const char *operator_of_test(const Step *step) {
#define X(name, symbol, stem) symbol,
    static const char *const comparisons[] = {COMPARE_OPERATORS(X)};
#undef X
    switch (step_opcode(step)) {
    case OP_COMPARE:
    case OP_JUMP_IF_LESS ... OP_JUMP_IF_GREATER_EQUAL:
    case OP_JUMP_IF_LESS_INT ... OP_JUMP_IF_GREATER_EQUAL_INT: return comparisons[step->d];
    case OP_JUMP_IF: return "!=";
    case OP_IN:
    case OP_JUMP_IF_IN: return "in";
    case OP_MODULO:
    case OP_MODULO_INT: return "%";
    default: return NULL;
    }
}

static void arm_tests(Code *code) {
    for (uint32_t i = 0; i < code->info.instruction_count; i++)
        if (operator_of_test(&code->steps[i]))
            code->steps[i].opcode |= TRAP;
}

static void arm_lines(Code *code) {
    ImageReader reader = code->spans;
    SourceSpan span = {0};
    for (uint32_t i = 0, line = 0; i < code->info.instruction_count; i++, line = span.line) {
        Step *step = &code->steps[i];
        span = image_read_span(&reader, span);
        if (returns(step) || (span.line != line && step->opcode != OP_MAKE_CELL && step->opcode != OP_JUMP))
            step->opcode |= TRAP;
    }
}

void code_arm(const VM *vm, Code *code) {
    (vm->traces_tests ? arm_tests : arm_lines)(code);
}

static void disarm(Code *code) {
    for (uint32_t i = 0; i < code->info.instruction_count; i++)
        code->steps[i].opcode &= ~TRAP;
}

static void set_tracer(VM *vm, Value tracer, bool traces_tests) {
    bool changes = value_is_empty(tracer) != value_is_empty(vm->tracer) || traces_tests != vm->traces_tests;
    vm->traces_tests = traces_tests;
    for (size_t i = 0; changes && i < vm->code_places.count; i++) {
        Code *code = vm->code_places.items[i].code;
        if (!code || !code->steps)
            continue;
        disarm(code);
        if (!value_is_empty(tracer))
            code_arm(vm, code);
    }
    value_replace(vm, &vm->tracer, value_retain(tracer));
}

void vm_trace(VM *vm, Value tracer) {
    set_tracer(vm, tracer, false);
}

Value vm_call_tracing_tests(VM *vm, Value function, Value tracer) {
    Value earlier = value_retain(vm->tracer);
    bool traced_tests = vm->traces_tests;
    set_tracer(vm, tracer, true);
    Value result = value_call(vm, function, NULL, 0, NULL);
    if (vm->traces_tests) /* Or else the function has started a debugger, which goes on. */
        set_tracer(vm, earlier, traced_tests);
    return after_releasing(vm, earlier, result);
}

bool vm_trace_return(VM *vm, const NativeSpec *check) {
    const Frame *frame = vm->frame;
    while (frame && !frame->function->code->site)
        frame = frame->caller;
    if (!frame || !value_is_empty(vm->tracer) ||
        frame_position(frame) + 1 == frame->function->code->info.instruction_count)
        return true;
    if (value_is_empty(vm->tracer = native_new(vm, check, VALUE_NONE)))
        return false;
    vm->disarmed = 0;
    frame->step[1].opcode |= TRAP;
    return true;
}

void vm_step_back(VM *vm) {
    vm->frame->step--;
}

bool vm_is_in_library(const VM *vm) {
    return vm->frame && !vm->frame->function->code->site;
}

static void call_tracer(VM *vm, const Value *args, size_t count) {
    Value tracer = value_retain(vm->tracer);
    vm->is_in_tracer = true;
    value_release(vm, value_call(vm, tracer, args, count, NULL));
    vm->is_in_tracer = false;
    value_release(vm, tracer);
}

static void trace_line(VM *vm, const Frame *frame) {
    Value result = returns(frame->step) ? value_retain(step_operand_c(frame, frame->step)) : VALUE_EMPTY;
    call_tracer(vm, &result, !value_is_empty(result));
    value_release(vm, result);
}

static void trace_test(VM *vm, const Frame *frame) {
    const Step *step = frame->step;
    Value symbol = str_from_text(vm, operator_of_test(step));
    Value args[] = {value_int((int64_t)(frame->function->code->site + frame_position(frame))), symbol,
                    value_load(frame_register(frame, step->b)),
                    step_opcode(step) == OP_JUMP_IF ? value_int(0) : step_operand_c(frame, step)};
    if (!value_is_empty(symbol))
        call_tracer(vm, args, COUNT_OF(args));
    value_release(vm, symbol);
}

/* A loop's test is at its bottom, and is first reached from the start of the same line. */
static bool continues_line(const VM *vm, const Frame *frame) {
    const Code *code = frame->function->code;
    return step_opcode(frame->step) == OP_FOR_NEXT && code_at_site(vm, vm->disarmed) == code &&
           code_span(code, (uint32_t)(vm->disarmed - code->site)).line == code_span(code, frame_position(frame)).line;
}

bool frame_trap(VM *vm, Frame *frame) {
    if (vm->traces_tests) {
        if (!vm->is_in_tracer)
            trace_test(vm, frame);
        return !vm_failed(vm);
    }
    if (!vm->is_in_tracer && !continues_line(vm, frame))
        trace_line(vm, frame);
    Code *earlier = value_is_empty(vm->tracer) ? NULL : code_at_site(vm, vm->disarmed);
    if (earlier)
        earlier->steps[vm->disarmed - earlier->site].opcode |= TRAP;
    if (!returns(frame->step)) { /* A return stays armed, for a function of one line that is called again at once. */
        frame->step->opcode &= ~TRAP;
        vm->disarmed = frame->function->code->site + frame_position(frame);
    }
    return !vm_failed(vm);
}

Value *frame_variable(Frame *frame, const Str *name) {
    const Function *function = frame->function;
    const Code *code = function->code;
    if (!code->site || name->bytes[0] == '.')
        return NULL;
    Value *place = NULL;
    for (uint32_t i = 0; i < function->cell_count; i++)
        if (str_equals_text(name, code_capture(code, i).name.bytes))
            place = &function->cells[i]->value;
    for (uint32_t i = 0; i < code->info.local_count; i++) { /* A comprehension's variable hides the function's. */
        Value *local = &frame->registers[i];
        if (str_equal(name, code->local_names[i]) && (!place || !value_is_empty(*local)))
            place = value_is_exactly(*local, &cell_type) ? &((Cell *)local->object)->value : local;
    }
    return place;
}
