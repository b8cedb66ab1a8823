#include "vm/interpreter/tracing.h"

#include "vm/interpreter/frame.h"

static bool returns(const Step *step) {
    return step_opcode(step) == OP_RETURN || step_opcode(step) == OP_RETURN_CONSTANT;
}

void code_arm(Code *code) {
    ImageReader reader = code->spans;
    SourceSpan span = {0};
    for (uint32_t i = 0, line = 0; i < code->info.instruction_count; i++, line = span.line) {
        Step *step = &code->steps[i];
        span = image_read_span(&reader, span);
        if (returns(step) || (span.line != line && step->opcode != OP_MAKE_CELL && step->opcode != OP_JUMP))
            step->opcode |= TRAP;
    }
}

static void disarm(Code *code) {
    for (uint32_t i = 0; i < code->info.instruction_count; i++)
        code->steps[i].opcode &= ~TRAP;
}

void vm_trace(VM *vm, Value tracer) {
    bool changes = value_is_empty(tracer) != value_is_empty(vm->tracer);
    for (size_t i = 0; changes && i < vm->code_places.count; i++) {
        Code *code = vm->code_places.items[i].code;
        if (code && code->steps)
            (value_is_empty(tracer) ? disarm : code_arm)(code);
    }
    value_replace(vm, &vm->tracer, value_retain(tracer));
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

static void call_tracer(VM *vm, const Frame *frame) {
    Value tracer = value_retain(vm->tracer);
    Value result = returns(frame->step) ? value_retain(step_operand_c(frame, frame->step)) : VALUE_EMPTY;
    vm->is_in_tracer = true;
    value_release(vm, value_call(vm, tracer, &result, !value_is_empty(result), NULL));
    vm->is_in_tracer = false;
    value_release(vm, result);
    value_release(vm, tracer);
}

/* A loop's test is at its bottom, and is first reached from the start of the same line. */
static bool continues_line(const VM *vm, const Frame *frame) {
    const Code *code = frame->function->code;
    return step_opcode(frame->step) == OP_FOR_NEXT && code_at_site(vm, vm->disarmed) == code &&
           code_span(code, (uint32_t)(vm->disarmed - code->site)).line == code_span(code, frame_position(frame)).line;
}

bool frame_trap(VM *vm, Frame *frame) {
    if (!vm->is_in_tracer && !continues_line(vm, frame))
        call_tracer(vm, frame);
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
